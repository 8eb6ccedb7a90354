"""Places, widths and frequencies in the unit of a curve's axis: 1450 nm for 0.25, and back."""

import re
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Const, Expression, Input, evaluate, fold, input_names
from compose.primitives.formula import format_constant, parse, to_text
from compose.primitives.kinds import SPECTRUM, Choices, Parameter, Setting
from compose.primitives.probe import quietly
from compose.primitives.schema import Schema
from compose.primitives.spec import Primitive

_PER = {"s": "Hz", "ms": "kHz", "Hz": "s"}
_NUMBER = r"-?\d[\d.]*(?:e[+-]?\d+)?"


class Ruler(NamedTuple):
    """The axis of a vector."""

    first: float
    last: float
    unit: str
    width: int

    @property
    def rate(self) -> float:
        return (self.width - 1) / abs(self.last - self.first)

    def scale(self, meaning: str) -> tuple[float, float, str]:
        """A parameter's amount is the first number, plus the second times its value; and its unit."""
        if meaning == "position":
            return self.first, self.last - self.first, self.unit
        if meaning == "width":
            return 0.0, abs(self.last - self.first), self.unit
        return 0.0, self.rate, _per(self.unit)


def _per(unit: str) -> str:
    return _PER.get(unit, f"per {unit}")


class _Amount(str):
    def __repr__(self) -> str:
        return str(self)


def ruler(vector: Expression, schema: Schema) -> Ruler | None:
    """None if no axis was stated, or if a step has moved the values from their places."""
    if isinstance(vector, Input):
        layout = schema.by_name[vector.name].layout
        return Ruler(*layout.axis, layout.width) if layout and layout.axis else None
    if not isinstance(vector, Apply) or vector.primitive.result.shape != "vector":
        return None
    if (below := ruler(operand := _operand(vector), schema)) is None:
        return None
    # Three rows of faint noise, of which two have a spike.
    probe, spikes = (
        np.random.default_rng(0).uniform(1, 1.01, (1, below.width)).repeat(3, 0),
        np.array([0.3, 0.6]),
    )
    probe[[1, 2], (spikes * (below.width - 1)).round().astype(int)] += 1
    others = {
        name: np.resize(schema.by_name[name].fill, (3, schema.by_name[name].width))
        for name in input_names(vector)
    }
    with quietly():
        made = evaluate(
            vector, {name: np.squeeze(values) for name, values in others.items()}, {operand: probe}
        )
    if vector.primitive.result.tag == SPECTRUM:
        return Ruler(0.0, below.rate / 2, _per(below.unit), made.shape[1])
    lost, changes = (below.width - made.shape[1]) / 2, np.abs(made[1:] - made[0])
    places = ((changes > changes.max(axis=1, keepdims=True) / 2) * np.arange(made.shape[1])).sum(axis=1)
    places = lost + places / np.maximum((changes > changes.max(axis=1, keepdims=True) / 2).sum(axis=1), 1)
    if not np.allclose(places, spikes * (below.width - 1), atol=1 + 0.02 * below.width):
        return None
    margin = lost * (below.last - below.first) / (below.width - 1)
    return Ruler(below.first + margin, below.last - margin, below.unit, made.shape[1])


def _operand(call: Apply) -> Expression:
    """Its first vector, or else its first operand."""
    pairs = zip(call.primitive.arguments, call.arguments, strict=True)
    return next((item for slot, item in pairs if getattr(slot, "shape", None) == "vector"), call.arguments[0])


def _setting(slot: Parameter, own: Ruler, amount: float) -> Setting:
    """To three digits, as the search chooses them, or the choice that lies within a fiftieth."""
    origin, factor, _ = own.scale(str(slot.meaning))
    value = (amount - origin) / factor
    choices = slot.domain.values if isinstance(slot.domain, Choices) else ()
    near = (
        choice
        for choice in choices
        if not isinstance(choice, str) and abs(choice - value) <= 0.02 * abs(value)
    )
    return next(near, float(f"{value:.3g}"))


def in_units(expression: Expression, schema: Schema) -> Expression:
    """For printing: each amount has the fewest digits that read back as the parameter's value."""

    def amount(slot: Parameter, own: Ruler, value: Setting) -> Const:
        origin, factor, unit = own.scale(str(slot.meaning))
        rounded = (float(f"{origin + factor * float(value):.{digits}g}") for digits in range(3, 17))
        found = next((number for number in rounded if _setting(slot, own, number) == value), None)
        return Const(value if found is None else _Amount(f"{format_constant(found)} {unit}"))

    def visit(node: Expression, arguments: list[Expression]) -> Expression:
        if not isinstance(node, Apply):
            return node
        for place, (slot, item) in enumerate(zip(node.primitive.arguments, node.arguments, strict=True)):
            measured = isinstance(slot, Parameter) and slot.meaning
            if measured and isinstance(item, Const) and (own := ruler(_operand(node), schema)):
                arguments[place] = amount(slot, own, item.value)  # type: ignore[arg-type]
        return Apply(node.primitive, tuple(arguments))

    return fold(expression, visit)


def parse_in_units(text: str, primitives: Mapping[str, Primitive], schema: Schema) -> Expression:
    """`parse`, which also takes the amounts that `in_units` prints."""
    stated = {field.layout.axis[2] for field in schema.fields if field.layout and field.layout.axis}
    if units := "|".join(
        map(re.escape, stated | set(map(_per, stated)) | {_per(_per(unit)) for unit in stated})
    ):
        text = re.sub(rf"(?<=,)\s*({_NUMBER}) ?({units})(?=\s*[,)])", lambda m: repr(f"{m[1]} {m[2]}"), text)
    return parse(text, primitives, schema.shapes, measure=partial(_measured, schema))


def _measured(schema: Schema, call: Apply, slot: Parameter, text: str) -> Setting:
    number, _, unit = text.partition(" ")
    own = ruler(_operand(call), schema)
    if own is None or own.scale(str(slot.meaning))[2] != unit or not re.fullmatch(_NUMBER, number):
        raise ComposeError(
            f"{slot.name!r} of {call.primitive.name} cannot be {text} on {to_text(_operand(call))}."
        )
    return _setting(slot, own, float(number))
