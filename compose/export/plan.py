"""A whole model as basic steps, from raw cells to probabilities. Every executable target prints these."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from compose.export.tracing.derived import both, either, exp, larger, negated, size, smaller
from compose.export.tracing.steps import FALSE, Step, lift, node, number, step, total, where
from compose.export.tracing.trace import Value, trace
from compose.model import UNDEFINED_RULE, Model
from compose.primitives.expression import Apply, Const, Expression, Input, fold
from compose.primitives.naming import NamedTerm
from compose.primitives.probe import quietly
from compose.primitives.program import Program
from compose.primitives.schema import Field
from compose.primitives.spec import Primitive
from compose.primitives.values import plain, read_categories

AVERAGE_RULE = "A term that is undefined for a row adds its training average."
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

    def __init__(self, model: Model, only_text: bool = False) -> None:
        """With `only_text`, the target cannot tell whether a category's cell is a number."""
        self.model, self.roles, self._only_text = model, column_roles(model), only_text
        self.texts = [c for c in model.columns_used if self.roles[c] in TEXT_ROLES]
        self.numbers = [c for c in model.columns_used if self.roles[c] not in TEXT_ROLES]
        self._places = {c: i for columns in (self.texts, self.numbers) for i, c in enumerate(columns)}
        self.inputs = {f.name: self._input(f) for f in model.used.fields if f.role != "category"}
        self.shares: list[tuple[Step, str]] = []  # each term, with its formula
        self._seen: dict[Expression, Any] = {}
        self.log_odds = [self._sum(program) for program in model.programs]

    def cautions(self) -> dict[str, Step]:
        """Each of the model's marks for a blank input, with the condition that earns it."""
        marks = self.model.blank_marks()
        return {text: reduce(either, map(self._gap, columns)) for text, columns in marks.items()}

    def blank(self) -> Step:
        """Whether the row gives no input at all, and so gets no class."""
        return reduce(both, map(self._gap, self.model.columns_used), lift(bool(self.cautions())))

    def _gap(self, column: str) -> Step:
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
        cells = [node("column", detail=self._places[column]) for column in field.columns]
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


def column_roles(model: Model) -> dict[str, str]:
    """What each column holds, even one of which the programs read only the gaps."""
    fields = sorted(model.schema.fields, key=lambda field: field.role != "gap")
    return {column: field.role for field in fields for column in field.columns}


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
