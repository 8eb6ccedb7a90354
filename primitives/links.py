"""Links: how scores, one line for each logit, become probabilities, one line for each class."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from compose.primitives.kinds import Array

Link: TypeAlias = Literal["logit", "softmax", "ordinal"]


def logit(scores: Array) -> Array:
    """Two classes, from the log-odds of the last. Or each of more against the rest, over their sum."""
    if len(scores) > 1:  # only version-1 models
        return softmax(-np.logaddexp(0, -scores.clip(-1e300, None)))
    return both_sides(scores[0])


def both_sides(log_odds: Array) -> Array:
    """The probabilities against and for, stacked. Each keeps its digits when it is near 0."""
    both = np.stack([log_odds, -log_odds])
    with np.errstate(over="ignore"):
        np.exp(both, out=both)
    both += 1
    return np.reciprocal(both, out=both)


def softmax(scores: Array) -> Array:
    """Each class in proportion to the exponential of its score."""
    scores = scores.clip(-1e300, 1e300)
    odds = np.exp(scores - scores.max(axis=0))
    return odds / odds.sum(axis=0)


def ordinal(scores: Array) -> Array:
    """Ordered classes, from the log-odds of lying above each class but the last (McCullagh, 1980)."""
    scores = scores.clip(-1e300, 1e300)
    below, above = both_sides(scores)
    # The difference of two probabilities, in a form that keeps its digits when both are near 1.
    between = above[:-1] * below[1:] * -np.expm1(scores[1:] - scores[:-1])
    return np.concatenate([below[:1], between, above[-1:]])


LINKS: dict[Link, Callable[[Array], Array]] = {
    "logit": logit,
    "softmax": softmax,
    "ordinal": ordinal,
}
