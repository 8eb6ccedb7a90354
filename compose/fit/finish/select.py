"""Pick the few terms that best reproduce the reference model: forward selection, then a backward pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from compose.fit.finish.terms import Terms
from compose.primitives.kinds import Array

_EXPERTS_WORD = 4  # of near twins, the one that the expert named should be printed
_NOVELTY = 0.06  # the share of a term that the chosen ones must leave unexplained
MOST_TERMS = 100


class Prices(NamedTuple):
    """The nats that a term must be expected to gain, on as many new rows as there are training rows."""

    terms: Array
    sources: Array  # more, for the first term that uses each


def choosiness(room: float) -> float:
    """1 for a formula that is meant to be read, falling towards 0 as the room allowed says it is not."""
    return float(np.clip(50 / room, 0.15, 1) ** 2)


def select(
    terms: Terms,
    goal: Array,
    curvature: Array,
    room: float,
    first: Sequence[int],
    prices: Prices,
    ridge: float,
    boxes: bool,
) -> list[int]:
    """The terms `first`, then those that pay their price in a ridge regression on the scores `goal`."""
    ridges = np.full(len(terms), ridge)
    ridges[list(first)] *= 1e-3  # shrinking these would leave their remainder for junk to fit
    fit = _Regression(terms.values, goal, curvature, ridges)
    # Even an exact twin of a chosen term keeps up to twice the ridge as its norm.
    floors = choosiness(room) * (_NOVELTY * fit.squares + ridge * fit.squares / (fit.squares + ridge)) + ridge
    # A sum of two sources is no more than two terms with one weight, and a way for noise to ride along.
    eligible = terms.simple & (boxes | ~terms.boxes) & (terms.stated | ~terms.sums)
    # A shape that rests on a row or two, as exp(x) may, explodes on the next row beyond them.
    steady = terms.steps | terms.stated | (terms.kurtoses < len(goal) / 2)
    eligible &= steady | np.isin(range(len(terms)), terms.bare)
    favour = np.where(terms.stated, _EXPERTS_WORD, 1)

    def surpluses() -> Array:
        """What each term would gain beyond the price of its sources; 0 if it may not be added."""
        dues = np.append(prices.sources, 0)
        dues[terms.uses[:, fit.chosen]] = 0
        # A source that says nothing alone may still correct the terms that it overlaps, and so pays less.
        dues *= np.append(fit.norms / (fit.squares + ridge), 1)[terms.bare] ** 4
        surplus = fit.slopes**2 / (2 * np.maximum(fit.norms, 1e-6)) - dues[terms.uses].sum(axis=0)
        surplus[fit.chosen] = 0
        allowed = eligible & (terms.sizes <= room - terms.sizes[fit.chosen].sum()) & (fit.norms > floors)
        return surplus * (allowed & (fit.slopes * terms.signs >= 0) & (surplus > prices.terms))

    for index in first:
        fit.add(index, len(fit.chosen))
    # Gain for each node; but where there is room for boxes, a long term is as welcome as a short one.
    appeal = favour / (1 if boxes else terms.sizes)
    while len(fit.chosen) < MOST_TERMS and (surplus := surpluses()).any():
        fit.add(int((surplus * appeal).argmax()), len(fit.chosen))
    for index in fit.chosen[len(first) :]:  # in view of the later terms, another may do better, or none
        place = fit.remove(index)
        if (surplus := surpluses()).any():
            fit.add(int(((surplus - prices.terms) * favour * (surplus > 0)).argmax()), place)
    return fit.chosen


class _Regression:
    """Weighted ridge regression on the chosen terms, with what it leaves of each of the others."""

    def __init__(self, values: Array, goal: Array, weight: Array, ridges: Array) -> None:
        root = np.sqrt(weight).astype(np.float32)
        self._values = values - (values @ (weight / weight.sum()).astype(np.float32))[:, None]
        self._values *= root
        self._ridges, self._products = ridges, np.empty((0, len(values)))  # of the chosen terms with all
        self._first_slopes = (self._values @ (goal * root).astype(np.float32)).astype(np.float64)
        self.squares = np.einsum("tn,tn->t", self._values, self._values).astype(np.float64)
        self.slopes, self.norms = self._first_slopes.copy(), self.squares + ridges
        self.chosen: list[int] = []

    def add(self, index: int, place: int) -> None:
        self.chosen.insert(place, index)
        self._products = np.insert(self._products, place, self._values @ self._values[index], axis=0)
        self._account(place, 1)

    def remove(self, index: int) -> int:
        """Returns the place that it had."""
        self._account(place := self.chosen.index(index), -1)
        self._products = np.delete(self._products, place, axis=0)
        del self.chosen[place]
        return place

    def _account(self, place: int, sign: int) -> None:
        """Take from every term, or give back, the part that only this chosen term explains."""
        gram = self._products[:, self.chosen]
        gram += np.diag(self._ridges[self.chosen] + 1e-6 * gram.diagonal())  # the products were float32
        line = np.linalg.solve(gram, np.eye(len(gram))[place])
        line /= np.sqrt(line[place])
        parts = line @ self._products
        self.slopes -= sign * parts * (line @ self._first_slopes[self.chosen])
        self.norms -= sign * parts**2
