"""Links: how scores, one line for each logit, become probabilities, one line for each class."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from compose.primitives.kinds import Array

Link: TypeAlias = Literal["logit", "softmax", "ordinal", "one_against_rest"]


def logit(scores: Array) -> Array:
    """Two classes, from the log-odds of the last."""
    both = np.concatenate([scores, -scores])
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
    below, above = logit(scores).reshape(2, *scores.shape)
    # The difference of two probabilities, in a form that keeps its digits when both are near 1.
    between = above[:-1] * below[1:] * -np.expm1(scores[1:] - scores[:-1])
    return np.concatenate([below[:1], between, above[-1:]])


def one_against_rest(scores: Array) -> Array:
    """Each class's own probability against the rest, over their sum. Only version-1 models use it."""
    return softmax(-np.logaddexp(0, -scores.clip(-1e300, None)))


LINKS: dict[Link, Callable[[Array], Array]] = {
    "logit": logit,
    "softmax": softmax,
    "ordinal": ordinal,
    "one_against_rest": one_against_rest,
}
