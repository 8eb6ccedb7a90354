"""One test of the whole table: do its inputs say anything at all about the labels?"""

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from compose.envs.problem import Problem
from compose.fit.finish.terms import Terms, standardise
from compose.primitives.expression import Apply
from compose.primitives.kinds import Array

# The level of the test, and the nats of evidence that need none. The level is lenient: a formula on a faint
# signal is still of use. The simple terms were ranked by the labels for free: among the thousands of
# reductions of a recording, that alone gives random labels up to about 21 nats.
_FOR_COLUMNS, _FOR_VECTORS = (0.15, 15.0), (0.1, 24.0)
_BEYOND_DOUBT_IF_PROVEN = 3.0
_DRAWS = 999
_DRAWN_VALUES = 2**22  # held at once
_BOWL_CHARGE = 1.5  # nats; risk that is high at both ends is rarer than a trend
_SHRINKAGE = 0.75  # a gain counts for this much under a prior of three times its own variance


def beaten(lead: float, proven: bool, terms: Terms, problem: Problem, rng: np.random.Generator) -> bool:
    """Whether to believe a model with this lead in evidence over the intercept, and maybe a proven term."""
    vectors = any(values.ndim > 1 for values in problem.inputs.values())
    level, beyond_doubt = _FOR_VECTORS if vectors else _FOR_COLUMNS
    return (
        lead > (_BEYOND_DOUBT_IF_PROVEN if proven else beyond_doubt) or p_value(terms, problem, rng) <= level
    )


def p_value(terms: Terms, problem: Problem, rng: np.random.Generator) -> float:
    """Compare the labels with labels drawn at random from the fit with no term.

    Only what was fixed before looking at the labels may take part: columns, the expert's terms, and the
    components of vectors. A composed term that has paid its charge is evidence of its own, and needs no test.
    """
    likelihood, scores = problem.likelihood, problem.null.scores
    fixed = terms.stated | [not isinstance(item, Apply) for item in terms.expressions]
    vectors = [values.T for values in problem.inputs.values() if values.ndim == 2]
    ranks = pd.DataFrame(np.vstack([terms.values[fixed], *vectors]).T).rank().to_numpy().T.copy()
    curvature = likelihood.curvature(scores)
    if not len(ranks):
        return 1.0
    standardise(ranks, curvature.sum(axis=0))
    bowls = np.abs(ranks)
    standardise(bowls, curvature.sum(axis=0))
    features = np.vstack([ranks, bowls]).T.astype(np.float32)
    log_prior = np.repeat([0, -_BOWL_CHARGE], len(ranks))
    log_prior[: fixed.sum()] += np.log(len(ranks)) * terms.stated[fixed]  # each weighs as all the rest
    information = curvature.sum(axis=1, keepdims=True)

    def statistics(gradients: Array, variances: Array) -> Array:
        """(draws, 2): a mean Bayes factor notices one strong column, and the sum of gains many weak ones."""
        slopes = gradients.reshape(-1, problem.rows).astype(np.float32) @ features
        gains = (slopes.reshape(*gradients.shape[:2], -1) ** 2 / (2 * variances + 1e-12)).sum(axis=1)
        return np.column_stack(
            [logsumexp(_SHRINKAGE * (gains + log_prior), axis=1), gains @ np.exp(log_prior)]
        )

    results = [statistics(likelihood.gradient(scores)[None], information)]
    batches = min(_DRAWS, 1 + _DRAWS * likelihood.shares.size // _DRAWN_VALUES)
    for batch in np.array_split(range(_DRAWS), batches):
        labels = likelihood.draw(scores, len(batch), rng)
        drawn = likelihood.gradient(scores, labels) / np.sqrt(problem.weight)  # a weight is so many rows
        # As in a permutation test, a draw with more of a rare class must not count for more.
        variances = np.maximum((drawn**2).sum(axis=2, keepdims=True), 0.25 * information)
        results.append(statistics(drawn, variances))
    # Fisher's combination of the two ranks, which is itself ranked among the draws.
    places = pd.DataFrame(np.vstack(results)).rank(ascending=False, method="max").prod(axis=1)
    return float((places <= places[0]).mean())
