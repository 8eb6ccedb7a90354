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
    """A term is supported if in some output it gains more than the bar and its allowance.

    It is credited with the more of what it adds to the terms before it and to all the others, so that of two
    correlated terms the first keeps its due. A term in several inputs must also add to each of its operands,
    so that no input rides along. `used` is (outputs, terms), and `scores` are those of a good fit.
    """
    operands = [list(_operands(item)) if len(input_names(item)) > 1 else [] for item in expressions]
    values = problem.exact([*expressions, *(operand for own in operands for operand in own)])
    standardise(values, problem.weight)
    values = np.vstack([values, np.ones(problem.rows)])
    ends = len(expressions) + np.cumsum([0, *map(len, operands)])
    bars, supported = _BAR + allowances + np.log(len(used)), set()
    # Gains are to second order. About a nearly flawless fit they all vanish, so expand about the null too.
    for about in (scores, problem.null.scores):
        for mask, (gram, slopes) in zip(used, _systems(values, problem, about), strict=True):
            members = np.flatnonzero(mask).tolist()
            for place, index in enumerate(members):
                rivals = [[operand] for operand in range(ends[index], ends[index + 1])] or [[]]
                bases = ([-1, *members[:place]], [-1, *members[:place], *members[place + 1 :]])
                if index not in supported and all(
                    any(_gain(gram, slopes, [*base, *rival, index]) > bars[index] for base in bases)
                    for rival in rivals
                ):
                    supported.add(index)
    return ["supported" if index in supported else "tentative" for index in range(len(expressions))]


def _systems(values: Array, problem: Problem, scores: Array) -> Iterator[tuple[Array, Array]]:
    """For each output, the least-squares problem that matches the likelihood near these scores."""
    likelihood = problem.likelihood
    lines = (scores - problem.offset)[: likelihood.outputs]
    for line, gradient, curvature in zip(
        lines, likelihood.gradient(scores), likelihood.curvature(scores), strict=True
    ):
        yield (
            (values * curvature) @ values.T + 1e-6 * np.eye(len(values)),
            values @ (curvature * line + gradient),
        )


def _gain(gram: Array, slopes: Array, features: list[int]) -> float:
    """Of the last feature, given the others."""
    line = np.linalg.inv(gram[features][:, features])[-1]
    return float((line @ slopes[features]) ** 2 / (2 * line[-1]))


def _operands(node: Expression) -> Iterator[Expression]:
    """The scalar operands of the outermost call that takes several."""
    if isinstance(node, Apply) and all(slot.shape != "vector" for slot in node.primitive.operands):
        operands = [argument for argument in node.arguments if not isinstance(argument, Const)]
        yield from operands if len(operands) > 1 else _operands(operands[0])
