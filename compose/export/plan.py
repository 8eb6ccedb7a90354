"""A whole model as basic steps, from raw cells to probabilities. Every executable target prints these."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from compose.export.tracing.derived import above, both, either, exp, larger, negated, size, smaller
from compose.export.tracing.steps import FALSE, Step, lift, node, number, step, total, where
from compose.export.tracing.trace import Value, trace
from compose.model import UNDEFINED_RULE, Model
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Const, Expression, Input, fold
from compose.primitives.naming import NamedTerm
from compose.primitives.probe import quietly
from compose.primitives.program import Program
from compose.primitives.schema import Field
from compose.primitives.spec import Primitive
from compose.primitives.values import plain, read_categories

AVERAGE_RULE = "A term that is undefined for a row adds its training average."
_WIDEST_IN_COLUMNS = 64  # filling takes three columns for each value, and a chain as long as the curve
TEXT_ROLES = ("category", "ordered")
TIME_UNITS = {"date": ", in days since 1970-01-01", "duration": ", in days"}


class Match(NamedTuple):
    """What a "level" step looks for: a text column's cell, with its spaces tidied, equal to `key`."""

    column: int
    key: str
    any_case: bool


class Code(NamedTuple):
    """What a "code" step looks for: a text column's cell that holds this number."""

    column: int
    amounts: tuple[float, ...]  # the number, and what float32 makes of it if that differs
    any_spelling: bool  # text counts too, such as 01067 for 1067; otherwise only a cell that is a number


class Plan:
    """The leaves are "column" steps (a number, not finite for a gap), "level" steps and "code" steps."""

    def __init__(self, model: Model, only_text: bool = False, in_columns: bool = False) -> None:
        """With `only_text`, the target cannot tell whether a category's cell is a number.

        A target `in_columns` has no room to fill the gaps of a long curve, so such a row gets no result.
        """
        self._widest_filled, self._unfilled = _WIDEST_IN_COLUMNS if in_columns else math.inf, FALSE
        self.model, self.roles, self._only_text = model, column_roles(model), only_text
        self.texts = [c for c in model.columns_used if self.roles[c] in TEXT_ROLES]
        self.numbers = [c for c in model.columns_used if self.roles[c] not in (*TEXT_ROLES, "recording")]
        # The places of these follow the plain numbers. The target fills them, before any step.
        self.recordings: dict[Field, int] = {}
        self.number_count = len(self.numbers)
        for field in filter(is_prepared, model.used.fields):
            self.recordings[field] = self.number_count
            self.number_count += field.width
        self._places = {c: i for columns in (self.texts, self.numbers) for i, c in enumerate(columns)}
        self.inputs = {f.name: self._input(f) for f in model.used.fields if f.role != "category"}
        self.shares: list[tuple[Step, str]] = []  # each term, with its formula
        self._seen: dict[Expression, Any] = {}
        self.log_odds = [where(self._unfilled, math.nan, self._sum(program)) for program in model.programs]

    def cautions(self) -> dict[str, Step]:
        """Each of the model's marks for a blank input, with the condition that earns it."""
        marks = {
            text: columns for text, columns in self.model.blank_marks().items() if columns[0] in self._places
        }
        return {text: reduce(either, map(self._gap, columns)) for text, columns in marks.items()}

    def blank(self) -> Step:
        """Whether the row gives no input at all, and so gets no class."""
        empty = reduce(both, map(self._gap, self.model.columns_used), lift(bool(self.cautions())))
        return either(empty, self._unfilled)

    def _gap(self, column: str) -> Step:
        if column not in self._places:  # a recording, which is never empty
            return FALSE
        if column in self.texts:
            return node("level", detail=Match(self._places[column], "", True), flag=True)
        return negated(step("isfinite", node("column", detail=self._places[column])))

    def _input(self, field: Field) -> Value:
        if field.role == "gap":
            return number(self._gap(field.columns[0]))
        if field.role == "ordered":
            value = lift(field.fill[0])
            for rank, level in reversed(list(enumerate(field.levels))):
                value = where(self._level(field, level), float(rank), value)
            return value
        if (start := self.recordings.get(field)) is None:
            cells = [node("column", detail=self._places[column]) for column in field.columns]
        else:
            cells = [node("column", detail=start + place) for place in range(field.width)]
        if field.layout and field.layout.filling == "none":
            return [_known_or(cell, math.nan) for cell in cells]
        if field.in_cells:
            return cells
        if field.layout and start is None:
            if field.width <= self._widest_filled:
                return _bridged(cells, field.fill)
            self._unfilled = reduce(either, map(self._gap, field.columns), self._unfilled)
        cells = [step("finite_or", cell, fill) for cell, fill in zip(cells, field.fill, strict=True)]
        return cells if field.role == "vector" else cells[0]

    def _level(self, field: Field, level: str) -> Step:
        """The schema itself is asked which cells it reads as this level, so that no rule is stated twice."""
        place = self._places[field.columns[0]]

        def read(cell: str | float, levels: Iterable[str] = field.levels) -> str:
            return str(read_categories(pd.Series([cell]), levels, field.by_value)[0])

        def spelled(text: str) -> Step:
            any_case = read(text.casefold(), [text]) == read(text.casefold().upper(), [text])
            any_case = any_case or not text.isascii()
            key = plain(text) if any_case else " ".join(text.split())
            return node("level", detail=Match(place, key, any_case), flag=True)

        if read(level) != level:  # cells take the training's spelling, so none has this one
            return FALSE
        amount = float(pd.to_numeric(level, errors="coerce"))
        if not math.isfinite(amount) or read(amount) != level:
            return spelled(level)
        with quietly():
            amounts = tuple(x for x in dict.fromkeys([amount, float(np.float32(amount))]) if read(x) == level)
        code = node("code", detail=Code(place, amounts, field.by_value), flag=True)
        if field.by_value:
            return code
        spellings = dict.fromkeys([level, level.removesuffix(".0"), f"{level}.0"])
        return reduce(
            either,
            (spelled(text) for text in spellings if read(text) == level),
            FALSE if self._only_text else code,
        )

    def _indicator(self, field: Field, level: str) -> Step:
        return number(self._level(field, level))

    def _call(self, primitive: Primitive, arguments: list[Any]) -> Value:
        return trace(primitive, arguments)

    def _value(self, expression: Expression, inputs: Mapping[str, Any], seen: dict[Expression, Any]) -> Any:
        def visit(part: Expression, arguments: list[Any]) -> Any:
            if isinstance(part, Const):
                return part.value
            if isinstance(part, Input):
                return inputs[part.name]
            if not isinstance(part, Apply):
                return self._indicator(self.model.schema.by_name[part.name], part.level)
            function = part.primitive.function
            if isinstance(function, NamedTerm):
                given = [value if isinstance(value, list) else lift(value) for value in arguments]
                names = [slot.name for slot in part.primitive.operands]
                return self._value(function.expression, dict(zip(names, given, strict=True)), {})
            result = self._call(part.primitive, arguments)
            return list(map(number, result)) if isinstance(result, list) else number(result)

        return fold(expression, visit, seen)

    def _sum(self, program: Program) -> Step:
        result = lift(program.intercept)
        for term in program.terms:
            value = self._value(term.expression, self.inputs, self._seen)
            share = step("finite_or", term.weight * value, term.average)
            self.shares.append((share, str(term)))
            result += share
        return result


def is_prepared(field: Field) -> bool:
    """Whether making this vector needs a loop, which straight-line steps cannot hold."""
    return field.in_cells or (field.layout is not None and field.layout.filling == "stretch")


def refuse_recordings(model: Model, target: str) -> None:
    if field := next(filter(is_prepared, model.used.fields), None):
        raise ComposeError(f"{target} cannot hold the recordings of {field.name!r}. Export to C or Python.")


def _known_or(cell: Step, other: Any) -> Step:
    """A spreadsheet and SQL can put only a constant in a blank cell's place, hence the two steps."""
    return where(step("isfinite", cell), step("finite_or", cell, 0), other)


def _bridged(cells: list[Step], fills: Sequence[float]) -> list[Step]:
    """`filled`, without stretching. A row that is all gaps gets `fills`."""

    def nearest(row: list[Step]) -> list[tuple[Step, Step]]:
        """For each cell: the last known value up to it, and how far back that lies."""
        found = [(lift(0), lift(len(row)))]
        for cell in row:
            value, distance = found[-1]
            found.append((_known_or(cell, value), where(step("isfinite", cell), 0, distance + 1)))
        return found[1:]

    def between(cell: Step, fill: float, before: tuple[Step, Step], after: tuple[Step, Step]) -> Step:
        (left, back), (right, ahead) = before, after
        inner = where(above(ahead, len(cells)), left, (right - left) / larger(back + ahead, 1) * back + left)
        first = where(above(ahead, len(cells)), fill, right)
        return _known_or(cell, where(above(back, len(cells)), first, inner))

    return list(map(between, cells, fills, nearest(cells), nearest(cells[::-1])[::-1]))


def column_roles(model: Model) -> dict[str, str]:
    """What each column holds, even one of which the programs read only the gaps."""
    fields = sorted(model.schema.fields, key=lambda field: field.role != "gap")
    return {
        column: "recording" if field.in_cells else field.role for field in fields for column in field.columns
    }


def given_scores(model: Model) -> list[Step]:
    """Leaves that stand for the programs' values, once those are computed."""
    return [node("log_odds", detail=index) for index in range(len(model.programs))]


def probabilities(model: Model, scores: list[Step]) -> list[Step]:
    """One for each class, as `Model.predict_proba` gives them, and with no overflow on the way."""

    def sigmoid(log_odds: Step) -> Step:
        return 1 / (1 + exp(smaller(-log_odds, 700)))

    if len(scores) == 1:  # two classes are two ordered ones, cut at 0
        cuts = model.programs[0].cuts or (0.0,)
        shifted = [scores[0] - cut if cut else scores[0] for cut in cuts]
        between = (
            sigmoid(shifted[k]) * sigmoid(-shifted[k + 1]) * -math.expm1(cuts[k] - cuts[k + 1])
            for k in range(len(cuts) - 1)
        )
        return [sigmoid(-shifted[0]), *between, sigmoid(shifted[-1])]
    if model.link == "logit":
        scores = [smaller(z, 0) - step("log", 1 + exp(-size(z))) for z in scores]
    odds = [exp(smaller(value - reduce(larger, scores), 0)) for value in scores]
    return [value / larger(total(odds), 1) for value in odds]


def caution_text(marks: Iterable[str], conditions: Iterable[Step]) -> Step:
    """The marks whose conditions hold, for a target with the steps "join" and "drop_two" on text."""
    nothing = node("constant", detail="")
    pieces = (
        node("where", condition, node("constant", detail=f"; {mark}"), nothing)
        for mark, condition in zip(marks, conditions, strict=True)
    )
    return node("drop_two", reduce(partial(node, "join"), pieces))


def shown_classes(model: Model) -> list[Any]:
    """Those whose probability a table of results holds: of two, only the last."""
    return model.classes[int(len(model.classes) == 2) :].tolist()


def plain_classes(model: Model) -> list[bool | int | float | str]:
    return [label if isinstance(label, int | float) else str(label) for label in model.classes.tolist()]


def letters() -> Iterator[str]:
    return map(chr, range(0x1F000))  # no later one is a space or has a case


@cache
def _cased_letters() -> dict[str, str]:
    return {x: x.casefold() for x in letters() if not x.isascii() and x.casefold() != x}


def foldings(keys: Iterable[str]) -> dict[str, str]:
    """Each letter beyond ASCII whose folded form occurs in one of these categories, with that form."""
    known = "\n".join(keys)
    return {letter: folded for letter, folded in _cased_letters().items() if folded in known}


def visible(text: str) -> str:
    """The text on one line, with what cannot be printed spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def summary(model: Model) -> list[str]:
    """The formula and its legend, as lines for a comment."""
    return [visible(line) for line in model.describe().replace(UNDEFINED_RULE, AVERAGE_RULE).split("\n")]
