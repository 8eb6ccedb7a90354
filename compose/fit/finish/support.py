"""One verdict for each term: do the labels support it, once the search is allowed for?"""

from collections.abc import Iterator, Sequence

import numpy as np

from compose.envs.problem import Problem
from compose.fit.finish.terms import standardise
from compose.primitives.expression import Apply, Const, Expression, input_names
from compose.primitives.kinds import Array
from compose.primitives.program import Verdict

_BAR = 1.92  # nats: the 5% level for a term that was stated beforehand
_SHAPE_RATE = 0.3  # reshapings of one source are near twins, so their charge overstates their luck


def allowance(charges: Array, source_charges: Array) -> Array:
    """The nats that terms gain by luck, given their own charges and those of their dearest sources."""
    return source_charges + _SHAPE_RATE * (charges - source_charges)


def verdicts(
    expressions: Sequence[Expression], used: Array, allowances: Array, problem: Problem, scores: Array
) -> list[Verdict]:
    """`used` is (outputs, terms), and `scores` are those of a good fit."""
    bars = _BAR + allowances + np.log(len(used))
    return ["supported" if met else "tentative" for met in _gains(expressions, used, problem, scores) > bars]


def _gains(expressions: Sequence[Expression], used: Array, problem: Problem, scores: Array) -> Array:
    """The nats that each term gains on the labels, in the output where it gains most.

    A term is credited with the more of what it adds to those before it and to all the others, so that of two
    correlated terms the first keeps its due. A term in several inputs must also add to each of its operands,
    so that no input rides along. All is to second order about `scores`.
    """
    parts = [list(_parts(item)) if len(input_names(item)) > 1 else [] for item in expressions]
    values = problem.exact([*expressions, *(part for own in parts for part in own)])
    standardise(values, problem.weight)
    values = np.vstack([values, np.ones(problem.rows)])
    ends = len(expressions) + np.cumsum([0, *map(len, parts)])
    likelihood, best = problem.likelihood, np.zeros(len(expressions))
    known = (scores - problem.offset)[: likelihood.outputs]
    lines = zip(used, known, likelihood.gradient(scores), likelihood.curvature(scores), strict=True)
    for mask, line, gradient, curvature in lines:
        gram, slopes = (values * curvature) @ values.T, values @ (curvature * line + gradient)
        gram += 1e-6 * np.eye(len(gram))
        members = np.flatnonzero(mask).tolist()
        for place, index in enumerate(members):
            rivals = [[part] for part in range(ends[index], ends[index + 1])] or [[]]
            bases = (members[:place], members[:place] + members[place + 1 :])
            gain = min(
                max(_gain(gram, slopes, [-1, *base, *rival, index]) for base in bases) for rival in rivals
            )
            best[index] = max(best[index], gain)
    return best


def _gain(gram: Array, slopes: Array, features: list[int]) -> float:
    """Of the last feature, given the others."""
    line = np.linalg.inv(gram[features][:, features])[-1]
    return float((line @ slopes[features]) ** 2 / (2 * line[-1]))


def _parts(node: Expression) -> Iterator[Expression]:
    """The scalar operands of the outermost call that takes several."""
    if isinstance(node, Apply) and all(slot.shape != "vector" for slot in node.primitive.operands):
        operands = [argument for argument in node.arguments if not isinstance(argument, Const)]
        yield from operands if len(operands) > 1 else _parts(operands[0])
