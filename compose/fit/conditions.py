"""Exact rules of a few conditions, found directly by set cover (Haussler, 1988).

If a class is "a > 3 and route is Q or S", then the tightest bounds around its rows shut out every other row.
An "or" of conditions is an "and" for the other class. A weighted sum of the conditions can say either.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from compose.envs.problem import Problem
from compose.primitives.expression import Expression, Input, Level, apply
from compose.primitives.kinds import Array
from compose.primitives.operators import GREATER, LESS

_MOST_BOUNDS = 4  # for one class; with more, a small class is often fenced in by luck


class _Bound(NamedTuple):
    name: str
    side: int  # +1 above the class, -1 below it, 0 for the levels of a category
    outside: Array  # the rows that it shuts out


def exact_conditions(problem: Problem) -> list[Expression]:
    """Conditions on single columns that decide every label between them. Empty if there are none."""
    shares = problem.likelihood.shares
    if not ((shares == 0) | (shares == 1)).all():
        return []
    rules = [rule for line in shares if line.any() and (rule := _conditions(problem, line == 1))]
    needed = len(shares) - 1  # the last class is what remains
    found = sorted(rules, key=len)[:needed] if len(rules) >= needed else []
    return list(dict.fromkeys(condition for rule in found for condition in rule))


def _conditions(problem: Problem, inside: Array) -> list[Expression]:
    bounds = _bounds(problem, inside)
    outside = np.array([bound.outside for bound in bounds]).reshape(-1, problem.rows)
    chosen: list[int] = []
    while (left := ~inside & ~outside[chosen].any(axis=0)).any():
        if len(chosen) == _MOST_BOUNDS or not outside[:, left].any(axis=0).all():
            return []
        chosen.append(int((outside[:, left].sum(axis=1) + outside.mean(axis=1)).argmax()))
    conditions: list[Expression] = []
    for index in reversed(chosen):
        own = outside[index] & ~outside[[other for other in chosen if other != index]].any(axis=0)
        stated, outside[index] = _loosened(problem, bounds[index], inside, own) if own.any() else ([], False)
        conditions[:0] = stated
    return conditions


def _bounds(problem: Problem, inside: Array) -> list[_Bound]:
    bounds = []
    for name, values in problem.inputs.items():
        if values.dtype.kind != "f":
            bounds.append(_Bound(name, 0, ~pd.Series(values).isin(set(values[inside])).to_numpy()))
        elif values.ndim == 1:
            own = values[inside]
            bounds += [_Bound(name, 1, values > own.max()), _Bound(name, -1, values < own.min())]
    return bounds


def _loosened(problem: Problem, bound: _Bound, inside: Array, own: Array) -> tuple[list[Expression], Array]:
    """The bound, halfway to the rows that it alone shuts out. As conditions, and the rows outside."""
    values = problem.inputs[bound.name]
    if not bound.side:
        kept, barred = (sorted(set(values[rows])) for rows in (inside, bound.outside))
        levels = min(kept, barred, key=lambda side: ("" in side, len(side)))  # a gap cannot be named
        return [Level(bound.name, level) for level in levels], bound.outside
    signed = bound.side * values
    cut = 0.5 * signed[inside].max() + 0.5 * signed[own].min()
    return [apply(GREATER if bound.side > 0 else LESS, Input(bound.name), bound.side * cut)], signed > cut
