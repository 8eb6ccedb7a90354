"""One test of the whole table: do its inputs say anything at all about the labels?"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from compose.envs.problem import Problem
from compose.fit.finish.terms import standardise
from compose.primitives.expression import Apply, Expression
from compose.primitives.kinds import Array

LEVEL = 0.12
_DRAWS = 999


def p_value(stated: Sequence[Expression], problem: Problem, p: Array, rng: np.random.Generator) -> float:
    """Compare the labels with labels drawn at random with probabilities `p`.

    Only terms that were fixed before looking at the labels may take part: `stated`, and the components of
    vectors. A composed term that has paid its charge is evidence of its own, and needs no test.
    """
    vectors = [values.T for values in problem.inputs.values() if values.ndim == 2]
    ranks = pd.DataFrame(np.vstack([problem.exact(stated), *vectors]).T).rank().to_numpy().T.copy()
    curvature = problem.weight * p * (1 - p)
    standardise(ranks, curvature)
    bowls = np.abs(ranks)  # for risk that is high at both ends
    standardise(bowls, curvature)
    drawn = np.sqrt(problem.weight) * ((rng.random((_DRAWS, problem.rows)) < p) - p)
    residuals = np.vstack([problem.weight * (problem.target - p), drawn])
    residuals -= residuals.sum(axis=1, keepdims=True) * (curvature / curvature.sum())
    # As in a permutation test, a draw with more positives must not count for more.
    residuals[1:] *= np.sqrt(curvature.sum() / ((drawn**2).sum(axis=1, keepdims=True) + 1e-12))
    scores = (residuals.astype(np.float32) @ np.vstack([ranks, bowls]).T.astype(np.float32)) ** 2 / (
        2 * curvature.sum()
    )
    scores[:, len(ranks) :] -= 1.5
    # The log of a mean Bayes factor: it notices one strong column as well as many weak ones.
    scores[:, : len(stated)] += [
        np.log(len(ranks)) * isinstance(item, Apply) for item in stated
    ]  # the expert's own
    statistic = np.logaddexp.reduce(0.75 * scores, axis=1)
    return float((statistic >= statistic[0]).mean())
