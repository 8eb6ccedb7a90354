"""The rules of the game: which applications are legal, and what each expression is charged."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from math import log, prod

from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Const, Expression, Input, Level, is_flag, nodes
from compose.primitives.kinds import Choices, Kind, Operand, Setting
from compose.primitives.library import Library
from compose.primitives.operators import DIVIDE, MULTIPLY
from compose.primitives.probe import Habits, check, habits, result_width
from compose.primitives.schema import Schema, plain
from compose.primitives.spec import Primitive
from compose.primitives.units import UnitClash, parse_unit, result_unit

# Charges are in nats: about the log of the number of alternatives that the search had at that node.
OPERATOR_CHARGE = 1.7
CONSTANT_CHARGE = 2.5
HINT_CHARGE = 0.5
THRESHOLD_CHARGE = 3.5  # for turning a term into a yes-or-no rule

CONSTANT = Kind()  # a constant takes whatever unit it needs
FLAG = Kind("flag", unit=())
_SETTINGS = 100  # parameter combinations tried for one primitive
_general_habits = cache(habits)  # the same in every fit


class Rules:
    def __init__(self, schema: Schema, library: Library, hints: Iterable[Expression] = ()) -> None:
        self.schema = schema
        self.hints = tuple(hints)
        self.column_charge = log(max(len(schema.fields), 2))
        self.unusable: dict[str, str] = {}  # a primitive that fits nothing in this table, and why
        self.primitives = [bound for spec in library.primitives.values() if (bound := self._bind(spec))]
        self.bound_inputs = {slot.column for spec in self.primitives for slot in spec.operands if slot.column}
        self._results: dict[object, Kind | None] = {}
        self._habits: dict[tuple[Primitive, int], Habits] = {}
        self._widths: dict[object, int | None] = {}
        self._kinds: dict[Expression, Kind] = {}
        self._charges: dict[Expression, float] = {}
        self._settings = {spec: _grid(spec) for spec in self.primitives}
        self._bound = {spec.name for spec in self.primitives if all(slot.column for slot in spec.operands)}
        free = [spec for spec in self.primitives if not spec.general and spec.name not in self._bound]
        # Neighbouring parameter values give much the same term, so they count for less than their number.
        self._move_charges = {
            spec.name: log(max(len(free) * (spec in free), 2)) + 0.7 * log(len(self._settings[spec]))
            for spec in self.primitives
            if not spec.general
        }
        # A tie-break: of equal rules, a*b/c reads better than c/a/b.
        self._move_charges.setdefault(DIVIDE.name, OPERATOR_CHARGE + 0.02)
        for hint in self.hints:
            for node in nodes(hint):
                if isinstance(node, Apply):
                    self._charges[node] = HINT_CHARGE if node == hint else self.column_charge
        tags = {None, *(field.tag for field in schema.fields), *(spec.result.tag for spec in self.primitives)}
        for spec in self.primitives:
            self._check_on_vectors(spec, built_in=spec.name in library.origins)
            for tag in (slot.tag for slot in spec.operands if slot.tag not in tags):
                self.unusable[spec.name] = f"no input has the type {tag!r} (see Column(type=))"
        for origin in dict.fromkeys(library.origins.values()):
            own = [n for n, o in library.origins.items() if o == origin and not library.primitives[n].general]
            if own and all(name in self.unusable for name in own):
                raise ComposeError(
                    f"No function of the {origin!r} library fits this table: {self.unusable[own[0]]}."
                )

    def _bind(self, primitive: Primitive) -> Primitive | None:
        """The primitive with its bound arguments tied to this table's inputs."""
        if not any(slot.column for slot in primitive.operands):
            return primitive
        fields = [field for field in self.schema.fields if field.role not in ("gap", "category")]
        names = {plain(field.columns[0]): field for field in fields if field.role != "vector"}
        names |= {plain(field.name): field for field in fields} | {field.name: field for field in fields}
        arguments = []
        for slot in primitive.arguments:
            if isinstance(slot, Operand) and slot.column:
                field = names.get(slot.column) or names.get(plain(slot.column))
                if field is None or field.shape != slot.shape:
                    self.unusable[primitive.name] = f"the table has no {slot.shape} input {slot.column!r}"
                    return None
                slot = Operand(slot.name, slot.shape, None, field.name)
            arguments.append(slot)
        return replace(primitive, arguments=tuple(arguments))

    def _check_on_vectors(self, primitive: Primitive, built_in: bool) -> None:
        """A primitive for vectors can only now be tried at the widths that matter."""
        widths = sorted({len(field.columns) for field in self.schema.fields if field.role == "vector"})
        if all(slot.shape != "vector" for slot in primitive.operands):
            return
        if not widths:
            self.unusable[primitive.name] = "it takes a Vector, and none was declared (see vectors=)"
        if built_in or not widths:
            return
        working = [
            w
            for w in widths
            if any(self._width(primitive, w, s) is not None for s in self.settings(primitive))
        ]
        for width in working or widths:
            if not working or result_width(primitive, width) is not None:
                check(primitive, width)

    def settings(self, primitive: Primitive) -> list[tuple[Setting, ...]]:
        return self._settings[primitive]

    def habits(self, primitive: Primitive, width: int = 0) -> Habits:
        if (primitive, width) not in self._habits:
            self._habits[primitive, width] = (_general_habits if primitive.general else habits)(
                primitive, width
            )
        return self._habits[primitive, width]

    def _width(self, primitive: Primitive, width: int, settings: tuple[Setting, ...]) -> int | None:
        if (primitive, width, settings) not in self._widths:
            self._widths[primitive, width, settings] = result_width(primitive, width, settings)
        return self._widths[primitive, width, settings]

    def result(
        self, primitive: Primitive, kinds: tuple[Kind, ...], settings: tuple[Setting, ...] = ()
    ) -> Kind | None:
        """The kind that a primitive makes of these operands; None if that is illegal."""
        key = (primitive, kinds, settings)
        try:
            return self._results[key]
        except KeyError:
            return self._results.setdefault(key, self._result(primitive, kinds, settings))

    def _result(
        self, primitive: Primitive, kinds: Sequence[Kind], settings: tuple[Setting, ...]
    ) -> Kind | None:
        for slot, kind in zip(primitive.operands, kinds, strict=True):
            shape = "scalar" if kind.shape == "flag" and primitive == MULTIPLY else kind.shape
            if shape != slot.shape or slot.tag not in (None, kind.tag):
                return None
        widths = {kind.width for kind in kinds if kind.width}
        if len(widths) > 1:
            return None
        given = widths.pop() if widths else 0
        width = self._width(primitive, given, settings) if given or primitive.result.shape == "vector" else 0
        if width is None:
            return None
        unit = None
        if any(kind.unit is not None for kind in kinds):
            try:
                unit = result_unit(self.habits(primitive, given), [kind.unit for kind in kinds])
            except UnitClash:
                # An expert's function is trusted with any unit: its constants may carry units of their own.
                if primitive.general:
                    return None
        if primitive.result.shape == "flag" or all(kind.shape == "flag" for kind in kinds):
            return FLAG
        return Kind(primitive.result.shape, width, primitive.result.tag, unit)

    def kind(self, expression: Expression) -> Kind:
        if isinstance(expression, Const):
            return CONSTANT
        if (kind := self._kinds.get(expression)) is None:
            kind = self._kinds[expression] = self._kind(expression)
        return kind

    def _kind(self, node: Input | Level | Apply) -> Kind:
        if is_flag(node):
            return FLAG
        if not isinstance(node, Apply):
            field = self.schema.by_name[node.name]
            unit = parse_unit(field.unit) if field.unit else None
            if field.role == "vector":
                return Kind("vector", len(field.columns), field.tag, unit)
            return Kind("scalar", 0, field.tag, unit)
        kinds: tuple[Kind, ...] = ()
        settings: tuple[Setting, ...] = ()
        for slot, argument in zip(node.primitive.arguments, node.arguments, strict=True):
            if isinstance(slot, Operand):
                kinds += (self.kind(argument),)
            elif isinstance(argument, Const):
                settings += (argument.value,)
        kind = self.result(node.primitive, kinds, settings)
        if kind is None:  # only a typed formula breaks the rules, and its author has the last word
            width = max(operand.width for operand in kinds)
            if (made := self._width(node.primitive, width, settings)) is None:
                raise ComposeError(
                    f"Primitive {node.primitive.name!r} does not work on vectors of width {width}."
                )
            return Kind(node.primitive.result.shape, made, node.primitive.result.tag)
        return kind

    def stated(self, expression: Expression) -> bool:
        """Whether the expert named this very term, as a hint or by binding a primitive to columns."""
        if not isinstance(expression, Apply):
            return False
        return expression in self.hints or expression.primitive.name in self._bound

    def move_charge(self, primitive: Primitive) -> float:
        return self._move_charges.get(primitive.name, OPERATOR_CHARGE)

    def charge(self, expression: Expression) -> float:
        """The gain that the best of all expressions like this one would reach by luck."""
        if not isinstance(expression, Apply):
            return CONSTANT_CHARGE if isinstance(expression, Const) else self.column_charge
        if (charge := self._charges.get(expression)) is None:
            primitive, charge = expression.primitive, 0.0
            for slot, argument in zip(primitive.arguments, expression.arguments, strict=True):
                if isinstance(slot, Operand) and not slot.column:
                    charge += self.charge(argument)
            charge = self._charges[expression] = self.move_charge(primitive) + charge
        return charge


def _grid(primitive: Primitive) -> list[tuple[Setting, ...]]:
    """Parameter values to try: every choice, and ranges as finely as the allowance then permits."""
    choices = [len(slot.domain.values) for slot in primitive.parameters if isinstance(slot.domain, Choices)]
    ranges = len(primitive.parameters) - len(choices)
    points = int(min(max((_SETTINGS / prod(choices)) ** (1 / max(ranges, 1)), 3), 41))
    combinations = list(product(*(parameter.grid(points) for parameter in primitive.parameters)))
    limit = max([_SETTINGS + 1, *(len(parameter.grid(2)) for parameter in primitive.parameters)])
    if len(combinations) <= limit:
        return combinations
    # A golden-ratio walk thins the grid without favouring any parameter.
    return [combinations[int(step * 0.6180339887 % 1 * len(combinations))] for step in range(limit)]
