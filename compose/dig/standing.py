"""Standing rules, such as "always dig where grade >= 0.5". They are parsed, and never run as Python."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce

import numpy as np
import pandas as pd

from compose.dig import grades
from compose.dig.equations import Array
from compose.dig.state import State
from compose.primitives.errors import ComposeError
from compose.primitives.library import Library
from compose.primitives.values import plain


def first_that_holds(state: State, table: pd.DataFrame, library: Library) -> Array:
    """For each anomaly, the position of the first rule that asks for it, or -1."""
    frame, assessments = table.copy(deep=False), state.layout["assessments"]
    for name in state.layout["carry"]:
        with suppress(ValueError, TypeError):  # carried columns are kept as typed
            frame[name] = pd.to_numeric(frame[name])
    for position, assessment in enumerate(assessments):
        for name in filter(None, (assessment.get("column"), "grade" * (position == 0))):
            frame[name] = frame.get(name, state.grades[:, position])
    ladder = next((assessment["words"] for assessment in assessments if "words" in assessment), ())
    first = np.full(len(frame), -1, np.int16)
    for position, rule in reversed(list(enumerate(state.rules.always))):
        holds = np.nan_to_num(
            grades.computed(_as_formula(rule, ladder), frame, library, state.layout["vectors"])
        )
        if not np.isin(holds, (0, 1)).all():
            raise ComposeError(
                f"The rule {rule!r} must be true or false for each anomaly, as in grade >= 0.5."
            )
        first[holds == 1] = position
    return first


def _as_formula(rule: str, ladder: Sequence[str]) -> str:
    """Formulas have no `and`, `or` or equal numbers, and know a grade in words by its place in the ladder."""

    class Arithmetic(ast.NodeTransformer):
        def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
            join = ast.Mult() if isinstance(node.op, ast.And) else ast.Add()
            joined = reduce(lambda left, right: ast.BinOp(left, join, right), map(self.visit, node.values))
            return ast.Compare(joined, [ast.Gt()], [ast.Constant(0)])

        def visit_Compare(self, node: ast.Compare) -> ast.expr:
            match node:
                case ast.Compare(comparators=[ast.Constant(str() as word)]) if plain(word) in ladder:
                    node.comparators = [ast.Constant(ladder.index(plain(word)))]
            match node:
                case ast.Compare(left, [ast.Eq()], [ast.Constant(int() | float()) as number]):
                    sides = (ast.Compare(left, [side], [number]) for side in (ast.GtE(), ast.LtE()))
                    return ast.BinOp(next(sides), ast.Mult(), next(sides))
            return node

    try:
        return ast.unparse(Arithmetic().visit(ast.parse(rule.strip(), mode="eval")))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return rule  # the formula's own reader says what is wrong
