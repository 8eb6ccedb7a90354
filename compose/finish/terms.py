"""The pool as a table of standardised values, and the way back from weights to a printed program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from compose.envs.finalists import Finalist, core
from compose.envs.logistic import Fit, probability
from compose.envs.pool import Pool
from compose.envs.problem import Problem
from compose.envs.rules import THRESHOLD_CHARGE, Rules
from compose.primitives.expression import Apply, Expression, evaluate, evaluate_all, input_names, nodes
from compose.primitives.kinds import Array
from compose.primitives.program import TERM_OVERHEAD

_STORE_BYTES = 64 * 2**20
_MOST_UNDEFINED = 0.25
_FOUND = 60  # composed terms taken from the pool


@dataclass(frozen=True)
class Terms:
    """Each array has one entry a term."""

    expressions: list[Expression]
    values: (
        Array  # float32 (terms, rows), with weighted mean 0 and variance 1; an undefined value counts as 0
    )
    sizes: Array  # the nodes that it adds to a program
    charges: Array
    signs: Array  # the sign that a stated direction demands of the weight, or 0
    simple: Array  # True for the terms that a game can start with
    stated: Array  # True for hints, and for primitives bound to columns
    gains: Array  # on its own, to second order
    worth: Array  # on its own, exactly and less its charge; -inf unless it was a finalist

    def __len__(self) -> int:
        return len(self.expressions)


def values_of(expressions: Sequence[Expression], problem: Problem) -> Array:
    """float64 (expressions, rows)."""
    return evaluate_all(expressions, problem.inputs, problem.rows)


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
    pool: Pool,
    finalists: Sequence[Finalist],
    required: Sequence[Expression],
    rules: Rules,
    problem: Problem,
    null: Fit,
) -> Terms:
    """The usable terms, with the required ones first. Of two that differ only in scale, the shorter stays."""
    worth = {}
    for finalist in finalists:
        worth[finalist.rule] = finalist.rule_gain - finalist.charge - THRESHOLD_CHARGE
        worth[finalist.term] = finalist.term_gain - finalist.charge
    charges = {
        finalist.rule: finalist.charge + THRESHOLD_CHARGE * (finalist.rule != finalist.term)
        for finalist in finalists
    }
    found = [
        entry.expression for kind in (False, True) for entry in pool.best(_FOUND, each=8, corrections=kind)
    ]
    offered = dict.fromkeys([*pool.basics, *worth, *map(core, found)])
    listed = [
        *required,
        *sorted(offered, key=lambda item: 0 if isinstance(item, Apply) and rules.stated(item) else item.size),
    ]
    values, usable = np.empty((len(listed), problem.rows), np.float32), np.empty(len(listed), bool)
    signatures: list[float] = []
    step = max(_STORE_BYTES // (8 * problem.rows), 1)
    for start in range(0, len(listed), step):
        chunk = listed[start : start + step]
        exact = values_of(chunk, problem)
        undefined = 1 - np.isfinite(exact).mean(axis=1)
        usable[start : start + step] = standardise(exact, problem.weight)[1] > 0
        for index in np.flatnonzero(undefined):
            usable[start + index] &= _excused(chunk[index], undefined[index])
        values[start : start + step] = exact
        signatures += np.abs(exact @ np.cos(np.arange(problem.rows) ** 2.0)).round(5).tolist()
    directed = {field.name: field.direction for field in problem.schema.fields if field.direction}
    signs, twins = np.zeros(len(listed), np.float32), dict.fromkeys(signatures[: len(required)], 0)
    kept = list(range(len(required)))
    for index in np.flatnonzero(usable).tolist():
        expression = listed[index]
        if signatures[index] in twins:
            twin = listed[twins[signatures[index]]]
            if expression in worth and twin not in worth:
                worth[twin] = worth[expression]
        elif (sign := _demanded_sign(expression, problem, directed) if directed else 0) is not None:
            signs[index], twins[signatures[index]] = sign, index
            kept.append(index)
    expressions, values = [listed[index] for index in kept], values[kept]
    p = probability(null.log_odds)
    gradients = values @ (problem.weight * (problem.target - p)).astype(np.float32)
    gains = gradients**2 / (2 * problem.weight @ (p * (1 - p)) + 1e-12)
    simple = np.array([expression in pool.basics for expression in expressions], bool)
    charged = np.array([charges.get(expression) or rules.charge(expression) for expression in expressions])
    worths = np.array([worth.get(expression, -np.inf) for expression in expressions])
    stated = np.array([isinstance(item, Apply) and rules.stated(item) for item in expressions], bool)
    return Terms(
        expressions, values, np.array([item.size + TERM_OVERHEAD for item in expressions], np.float32), charged,
        signs[kept], simple, stated, gains, worths,
    )  # fmt: skip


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
