"""The pool as a table of standardised values, and the way back from weights to a printed program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from compose.envs.problem import Problem
from compose.primitives.expression import Apply, Expression, evaluate, input_names, nodes
from compose.primitives.kinds import Array

_STORE_BYTES = 64 * 2**20
_MOST_UNDEFINED = 0.25


@dataclass(frozen=True)
class Terms:
    expressions: list[Expression]
    values: Array  # (terms, rows), with weighted mean 0 and variance 1; an undefined value counts as 0
    signs: Array  # the sign that a stated direction demands of the weight, or 0

    def __len__(self) -> int:
        return len(self.expressions)

    def take(self, indices: Sequence[int] | Array) -> Terms:
        return Terms(
            [self.expressions[index] for index in indices], self.values[indices], self.signs[indices]
        )


def values_of(expressions: Sequence[Expression], problem: Problem) -> Array:
    """float64 (expressions, rows)."""
    values = np.empty((len(expressions), problem.rows))
    widest = max((len(field.columns) for field in problem.schema.fields), default=1)
    seen: dict[Expression, Array] = {}
    for index, expression in enumerate(expressions):
        if len(seen) * 8 * problem.rows * widest > _STORE_BYTES:
            seen.clear()
        values[index] = evaluate(expression, problem.inputs, seen)
    return values


def standardise(values: Array, weight: Array) -> tuple[Array, Array]:
    """In place. Returns each line's mean and deviation; the deviation is 0 for a constant line."""
    share = weight / weight.sum()
    means = values @ share
    for line in np.flatnonzero(~np.isfinite(means)):
        known = np.isfinite(values[line])
        means[line] = np.average(values[line, known], weights=share[known]) if known.any() else 0.0
        values[line, ~known] = means[line]
    values -= means[:, None]
    # Dividing by the largest value first keeps the squares within range, whatever the units.
    peaks = np.maximum(values.max(axis=1), -values.min(axis=1))
    varied = peaks > 1e-13 * np.abs(means)
    values *= np.where(varied, 1 / peaks, 0.0)[:, None]
    deviations = np.sqrt(np.einsum("tn,tn,n->t", values, values, share))
    values *= np.where(varied, 1 / deviations, 0.0)[:, None]
    return means, np.where(varied, deviations * peaks, 0.0)


def tabulate(
    expressions: Sequence[Expression], problem: Problem, required: Sequence[Expression] = ()
) -> Terms:
    """The usable terms, with the required ones first. Of two that differ only in scale, the shorter stays."""
    expressions = [*required, *sorted(dict.fromkeys(expressions), key=lambda expression: expression.size)]
    values = values_of(expressions, problem)
    undefined = 1 - np.isfinite(values).mean(axis=1)
    _, deviations = standardise(values, problem.weight)
    signatures = np.abs(values @ np.cos(np.arange(problem.rows) ** 2.0)).round(5).tolist()
    directed = {field.name: field.direction for field in problem.schema.fields if field.direction}
    chosen: dict[object, int] = {index: index for index in range(len(required))}
    signs = np.zeros(len(expressions))
    for index in range(len(required), len(expressions)):
        expression = expressions[index]
        if not deviations[index] or (undefined[index] and not _excused(expression, undefined[index])):
            continue
        if directed and (sign := _demanded_sign(expression, problem, directed)) != 0:
            if sign is None:
                continue
            signs[index] = sign
        if signatures[index] not in signatures[: len(required)]:
            chosen.setdefault(str(signatures[index]), index)
    return Terms(expressions, values, signs).take(list(chosen.values()))


def _excused(expression: Expression, undefined: float) -> bool:
    """An expert's function may decline a few rows. A log of zero is just a poor term."""
    experts = any(isinstance(node, Apply) and not node.primitive.general for node in nodes(expression))
    return experts and undefined <= _MOST_UNDEFINED


def _demanded_sign(expression: Expression, problem: Problem, directed: dict[str, int]) -> int | None:
    """Sweep each directed column across and past its range. None if no weight could keep the directions."""
    names = input_names(expression)
    rows = np.linspace(0, problem.rows - 1, min(problem.rows, 256)).astype(np.intp)
    signs: set[int] = set()
    for name in (name for name in names if name in directed and problem.inputs[name].ndim == 1):
        field = problem.schema.by_name[name]
        low, high = field.low[0], field.high[0]
        below = low - (high - low) if low <= 0 else low / 4
        sweep = np.union1d(np.linspace(below, 2 * high - low, 25), problem.inputs[name][rows[::8]])
        inputs = {other: np.concatenate([problem.inputs[other][rows]] * len(sweep)) for other in names}
        inputs[name] = sweep.repeat(len(rows))
        steps = np.diff(evaluate(expression, inputs).reshape(len(sweep), -1), axis=0) * directed[name]
        if not np.isfinite(steps).all():
            return None
        signs |= {sign for sign in (1, -1) if (sign * steps > 0).any()}
    return None if len(signs) > 1 else sum(signs)
