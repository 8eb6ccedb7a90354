"""A whole model as basic steps, from raw cells to probabilities. Every executable target prints these."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import pandas as pd

from compose.export.tracing.derived import exp, larger, negated, size, smaller
from compose.export.tracing.steps import FALSE, Step, lift, node, number, step, total
from compose.export.tracing.trace import Value, trace
from compose.model import UNDEFINED_RULE, Model
from compose.primitives.expression import Apply, Const, Expression, Input, fold
from compose.primitives.naming import NamedTerm
from compose.primitives.program import Program
from compose.primitives.schema import Field, plain, read_categories

AVERAGE_RULE = "A term that is undefined for a row adds its training average."


class Match(NamedTuple):
    """What a "level" step looks for: a text column's cell, with its spaces tidied, equal to `key`."""

    column: int
    key: str
    any_case: bool


class Plan:
    """The leaves are "column" steps (a number, not finite for a gap) and "level" steps."""

    def __init__(self, model: Model) -> None:
        self.model = model
        roles = column_roles(model)
        self.texts = [c for c in model.columns_used if roles[c] == "category"]
        self.numbers = [c for c in model.columns_used if roles[c] != "category"]
        self.dates = [c for c in self.numbers if roles[c] == "date"]
        self._places = {c: i for columns in (self.texts, self.numbers) for i, c in enumerate(columns)}
        self.inputs = {f.name: self._input(f) for f in model.used.fields if f.role != "category"}
        self.shares: list[tuple[Step, str]] = []  # each term, with its formula
        self._seen: dict[Expression, Any] = {}
        self.log_odds = [self._sum(program) for program in model.programs]

    def _input(self, field: Field) -> Value:
        if field.role == "gap" and field.columns[0] in self.texts:
            return number(self._level(field, ""))
        cells = [node("column", detail=self._places[column]) for column in field.columns]
        if field.role == "gap":
            return number(negated(step("isfinite", cells[0])))
        cells = [step("finite_or", cell, fill) for cell, fill in zip(cells, field.fill, strict=True)]
        return cells if field.role == "vector" else cells[0]

    def _level(self, field: Field, level: str) -> Step:
        def read(text: str, levels: tuple[str, ...]) -> str:
            return str(read_categories(pd.Series([text]), levels)[0])

        if read(level, field.levels) != level:  # cells take the training's spelling, so none has this one
            return FALSE
        any_case = read(level.casefold(), (level,)) == read(level.casefold().upper(), (level,))
        any_case = any_case or not level.isascii()
        key = plain(level) if any_case else " ".join(level.split())
        return node("level", detail=Match(self._places[field.columns[0]], key, any_case), flag=True)

    def _value(self, expression: Expression, inputs: Mapping[str, Any], seen: dict[Expression, Any]) -> Any:
        def visit(part: Expression, arguments: list[Any]) -> Any:
            if isinstance(part, Const):
                return part.value
            if isinstance(part, Input):
                return inputs[part.name]
            if not isinstance(part, Apply):
                return number(self._level(self.model.schema.by_name[part.name], part.level))
            function = part.primitive.function
            if isinstance(function, NamedTerm):
                given = [value if isinstance(value, list) else lift(value) for value in arguments]
                names = [slot.name for slot in part.primitive.operands]
                return self._value(function.expression, dict(zip(names, given, strict=True)), {})
            result = trace(part.primitive, arguments)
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


def probabilities(log_odds: list[Step]) -> list[Step]:
    """One for each program, as `Model.predict_proba` gives them, and with no overflow on the way."""
    if len(log_odds) == 1:
        return [1 / (1 + exp(smaller(-log_odds[0], 700)))]
    logs = [smaller(z, 0) - step("log", 1 + exp(-size(z))) for z in log_odds]
    odds = [exp(smaller(value - reduce(larger, logs), 0)) for value in logs]
    return [value / larger(total(odds), 1) for value in odds]


def plain_classes(model: Model) -> list[bool | int | float | str]:
    return [label if isinstance(label, int | float) else str(label) for label in model.classes.tolist()]


def visible(text: str) -> str:
    """The text on one line, with what cannot be printed spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def summary(model: Model) -> list[str]:
    """The formula and its legend, as lines for a comment."""
    return [visible(line) for line in model.describe().replace(UNDEFINED_RULE, AVERAGE_RULE).split("\n")]
