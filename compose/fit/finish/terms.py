"""The pool as a table of standardised values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from compose.envs.likelihoods.logistic import Fit, probability
from compose.envs.pool import Pool
from compose.envs.problem import Problem
from compose.envs.rules import THRESHOLD_CHARGE, Rules
from compose.envs.scoring.finalists import Finalist, core
from compose.primitives.expression import Apply, Expression, evaluate, input_names, nodes
from compose.primitives.kinds import Array
from compose.primitives.program import TERM_OVERHEAD

_CHUNK_VALUES = 2**21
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
    boxes: Array  # True for the stock's random boxes
    stated: Array  # True for hints, and for primitives bound to columns
    gains: Array  # on its own, to second order
    worth: Array  # on its own, exactly and less its charge; -inf unless it was a finalist

    def __len__(self) -> int:
        return len(self.expressions)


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
    worth, charges = {}, {}
    for finalist in finalists:
        for term, gain, extra in (
            (finalist.rule, finalist.rule_gain, THRESHOLD_CHARGE),
            (finalist.term, finalist.term_gain, 0.0),
        ):
            charges[term] = finalist.charge + extra
            worth[term] = gain - charges[term]
    found = [entry for later in (False, True) for entry in pool.best(_FOUND, each=8, corrections=later)]
    offered = dict.fromkeys([*pool.basics, *worth, *(core(entry.expression) for entry in found)])
    listed = [*required, *sorted(offered, key=lambda item: 0 if rules.stated(item) else item.size)]
    values, usable, signatures = _standardised(listed, problem)
    directed = {field.name: field.direction for field in problem.schema.fields if field.direction}
    signs = dict.fromkeys(range(len(required)), 0)  # of the terms that stay
    firsts = dict(zip(signatures, required, strict=False))
    for index in usable:
        expression = listed[index]
        if (twin := firsts.get(signatures[index])) is not None:
            if expression in worth:
                worth.setdefault(twin, worth[expression])
        elif (sign := _demanded_sign(expression, problem, directed) if directed else 0) is not None:
            signs[index], firsts[signatures[index]] = sign, expression
    expressions, values = [listed[index] for index in signs], values[list(signs)]
    p = probability(null.log_odds)
    gradients = values @ (problem.weight * (problem.target - p)).astype(np.float32)
    return Terms(
        expressions,
        values,
        sizes=np.array([item.size + TERM_OVERHEAD for item in expressions], np.float32),
        charges=np.array([charges.get(item) or rules.charge(item) for item in expressions]),
        signs=np.array(list(signs.values()), np.float32),
        simple=np.array([item in pool.basics for item in expressions], bool),
        boxes=np.array([item in pool.boxes for item in expressions], bool),
        stated=np.array([rules.stated(item) for item in expressions], bool),
        gains=gradients**2 / (2 * problem.weight @ (p * (1 - p)) + 1e-12),
        worth=np.array([worth.get(item, -np.inf) for item in expressions]),
    )


def _standardised(
    expressions: Sequence[Expression], problem: Problem
) -> tuple[Array, list[int], list[float]]:
    """The values, the indices of the usable terms, and a number that is equal for terms equal up to scale."""
    values = np.empty((len(expressions), problem.rows), np.float32)
    usable: list[int] = []
    signatures: list[float] = []
    step = max(_CHUNK_VALUES // problem.rows, 1)
    for start in range(0, len(expressions), step):
        chunk = expressions[start : start + step]
        exact = problem.exact(chunk)
        undefined = (1 - np.isfinite(exact).mean(axis=1)).tolist()
        varied = np.flatnonzero(standardise(exact, problem.weight)[1] > 0).tolist()
        usable += [
            start + line for line in varied if not undefined[line] or _excused(chunk[line], undefined[line])
        ]
        values[start : start + step] = exact
        signatures += np.abs(exact @ np.cos(np.arange(problem.rows) ** 2.0)).round(7).tolist()
    return values, usable, signatures


def _excused(expression: Expression, undefined: float) -> bool:
    """An expert's function may decline a few rows. A log of zero is just a poor term."""
    experts = any(isinstance(node, Apply) and not node.primitive.general for node in nodes(expression))
    return experts and undefined <= _MOST_UNDEFINED


def _demanded_sign(expression: Expression, problem: Problem, directed: dict[str, int]) -> int | None:
    """Sweep each directed column across and past its range. None if no weight could keep the directions."""
    names = input_names(expression)
    rows = np.linspace(0, problem.rows - 1, min(problem.rows, 256)).astype(np.intp)
    signs: set[int] = set()
    for name in (name for name in names if name in directed):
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
