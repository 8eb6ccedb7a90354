"""The rules of the game: which applications are legal, by shape, type and unit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from math import prod

from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Const, Expression, Input, Level, is_flag
from compose.primitives.kinds import RECORDING, Choices, Kind, Operand, Setting
from compose.primitives.library import Library
from compose.primitives.operators import MULTIPLY
from compose.primitives.probe import Habits, check, habits, result_width
from compose.primitives.schema import Schema, plain
from compose.primitives.spec import Primitive
from compose.primitives.units import UnitClash, parse_unit, result_unit

CONSTANT = Kind()  # a constant takes whatever unit it needs
FLAG = Kind("flag", unit=())
_SETTINGS = 100  # parameter combinations tried for one primitive
_general_habits = cache(habits)  # the same in every fit


class Rules:
    def __init__(self, schema: Schema, library: Library) -> None:
        self.schema = schema
        self.unusable: dict[str, str] = {}  # a primitive that fits nothing in this table, and why
        usable = [bound for spec in library.primitives.values() if (bound := self._bind(spec))]
        self.primitives = [spec for spec in usable if not spec.learner]
        self.learners = [spec for spec in usable if spec.learner]  # no moves, since they have no shape yet
        self.bound_inputs = {slot.column for spec in self.primitives for slot in spec.operands if slot.column}
        self._bound_slots = {
            spec.name: [
                (i, s.column) for i, s in enumerate(spec.arguments) if isinstance(s, Operand) and s.column
            ]
            for spec in self.primitives
        }
        self._results: dict[object, Kind | None] = {}
        self._habits: dict[tuple[Primitive, int], Habits] = {}
        self._widths: dict[object, int | None] = {}
        self._kinds: dict[Expression, Kind] = {}
        self._illegal: set[Expression] = set()
        self._settings = {spec: _grid(spec) for spec in self.primitives}
        tags = {None, *(field.tag for field in schema.fields), *(spec.result.tag for spec in self.primitives)}
        for spec in usable:
            self._check_on_vectors(spec, trusted=spec.name in library.origins or bool(spec.learner))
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
        names |= {field.name.removesuffix("_"): field for field in fields if field.role == "vector"}
        names |= {plain(field.name): field for field in fields} | {field.name: field for field in fields}
        arguments = []
        for slot in primitive.arguments:
            if isinstance(slot, Operand) and slot.column:
                column = f"{slot.column}_raw" if slot.tag == RECORDING else slot.column
                field = names.get(column) or names.get(plain(column))
                if field is None or field.shape != slot.shape:
                    self.unusable[primitive.name] = f"the table has no {slot.shape} input {slot.column!r}"
                    return None
                slot = Operand(
                    slot.name, slot.shape, RECORDING if slot.tag == RECORDING else None, field.name
                )
            arguments.append(slot)
        return replace(primitive, arguments=tuple(arguments))

    def _check_on_vectors(self, primitive: Primitive, trusted: bool) -> None:
        """A primitive for vectors can only now be tried at the widths that matter."""
        widths = sorted({field.width for field in self.schema.fields if field.role == "vector"})
        if all(slot.shape != "vector" for slot in primitive.operands):
            return
        if not widths:
            self.unusable[primitive.name] = "it takes a Vector, and none was declared (see vectors=)"
        if trusted or not widths:
            return
        working = [
            w
            for w in widths
            if any(self._width(primitive, w, s) is not None for s in self.settings(primitive))
        ]
        for width in working or widths:
            if not working or result_width(primitive, width) is not None:
                check(primitive, width)

    def admit(self, primitive: Primitive) -> None:
        """One more primitive, made of those that were checked."""
        self.primitives.append(primitive)
        self._settings[primitive] = _grid(primitive)

    def settings(self, primitive: Primitive) -> list[tuple[Setting, ...]]:
        """The fine grid of its parameters."""
        return self._settings[primitive]

    def forget(self) -> None:
        """Drop what is remembered about single expressions, which a long search makes without end."""
        self._kinds.clear()
        self._illegal.clear()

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
            if shape != slot.shape or slot.tag not in (None, kind.tag) or kind.tag == RECORDING != slot.tag:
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

    def legal(self, expression: Expression) -> bool:
        """Whether every application in it obeys the rules."""
        try:
            self.kind(expression)
        except ComposeError:
            return False
        return expression not in self._illegal

    def kind(self, expression: Expression) -> Kind:
        if isinstance(expression, Const):
            return CONSTANT
        if (kind := self._kinds.get(expression)) is None:
            kind = self._kinds[expression] = self._kind(expression)
        return kind

    def _unbound(self, node: Apply) -> bool:
        """Whether an argument that is tied to a column holds anything else."""
        slots = self._bound_slots.get(node.primitive.name, ())
        return any(node.arguments[place] != Input(column) for place, column in slots)

    def _kind(self, node: Input | Level | Apply) -> Kind:
        if is_flag(node):
            return FLAG
        if not isinstance(node, Apply):
            field = self.schema.by_name[node.name]
            unit = parse_unit(field.unit) if field.unit else None
            if field.role == "vector":
                return Kind("vector", field.width, field.tag, unit)
            return Kind("scalar", 0, field.tag, unit)
        kinds: tuple[Kind, ...] = ()
        settings: tuple[Setting, ...] = ()
        for slot, argument in zip(node.primitive.arguments, node.arguments, strict=True):
            if isinstance(slot, Operand):
                kinds += (self.kind(argument),)
            elif isinstance(argument, Const):
                settings += (argument.value,)
        kind = self.result(node.primitive, kinds, settings)
        if kind is None or not self._illegal.isdisjoint(node.arguments) or self._unbound(node):
            self._illegal.add(node)
        if kind is None:  # a typed formula may break the rules: its author has the last word
            width = max(operand.width for operand in kinds)
            if (made := self._width(node.primitive, width, settings)) is None:
                raise ComposeError(
                    f"Primitive {node.primitive.name!r} does not work on vectors of width {width}."
                )
            return Kind(node.primitive.result.shape, made, node.primitive.result.tag)
        return kind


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
