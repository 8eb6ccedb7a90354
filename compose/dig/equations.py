"""Francone and Deschaine's equations, and the two orders of digging that follow from them."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compose.primitives.links import both_sides

Array: TypeAlias = NDArray[Any]
Amount: TypeAlias = Array | float


def expit(log_odds: Amount) -> Array:
    return both_sides(np.asarray(log_odds, np.float64))[1]


def logit(probability: Amount, margin: float = 1e-6) -> Array:
    held = np.clip(np.asarray(probability, dtype=np.float64), margin, 1 - margin)
    return np.log(held / (1 - held))


def information(p: Amount) -> Array:
    """Equation 1: p log(1/p), which is 0 at p = 0."""
    return -p * np.log(np.maximum(p, 1e-300))


def added_cost(p: Amount, dig_cost: Amount) -> Amount:
    """Equation 2: a target would be dug anyway, so only the chance of an empty hole adds cost."""
    return (1 - p) * dig_cost


def information_per_dollar(p: Amount, dig_cost: Amount) -> Array:
    """Equation 3. At p = 1 it is 0/0, and takes its limit of 1/cost."""
    p = np.minimum(p, 1 - 1e-12)
    return information(p) / added_cost(p, dig_cost)


def worth_digging(p: Amount, dig_cost: Amount, miss_cost: Amount) -> Array:
    """Equation 4: leaving the anomaly is expected to cost more than digging it."""
    return np.greater(p * miss_cost, dig_cost)


def uncertainty(p: Amount, dig_cost: Amount) -> Array:
    """The binary entropy. It peaks at 0.5, as the paper's text says; Equation 1 alone peaks at 1/e."""
    return information(p) + information(1 - p)


PRIORITIES: dict[str, Callable[[Amount, Amount], Array]] = {
    "information": information_per_dollar,
    "uncertainty": uncertainty,
}
