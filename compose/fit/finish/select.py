"""Pick the few terms that best reproduce the reference model: forward selection, then a backward pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from compose.fit.finish.terms import Terms
from compose.primitives.kinds import Array

_EXPERTS_WORD = 4  # of near twins, the one that the expert named should be printed
_NOVELTY = 0.02  # the share of a term that the chosen ones must leave unexplained
MOST_TERMS = 100


class Prices(NamedTuple):
    """The nats that a term must be expected to gain, on as many new rows as there are training rows."""

    term: float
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
    root = np.sqrt(curvature).astype(np.float32)
    values = terms.values - (terms.values @ (curvature / curvature.sum()).astype(np.float32))[:, None]
    values *= root
    slopes, whole = values @ (goal * root).astype(np.float32), np.einsum("tn,tn->t", values, values)
    ridges = np.full(len(terms), ridge, np.float32)
    ridges[list(first)] *= 1e-3  # shrinking these would leave their remainder for junk to fit
    # Even an exact twin of a chosen term keeps up to twice the ridge as its norm.
    floors = choosiness(room) * (_NOVELTY * whole + ridge * whole / (whole + ridge)) + ridge
    # A sum of two sources is no more than two terms with one weight, and a way for noise to ride along.
    eligible = terms.simple & (boxes | ~terms.boxes) & (terms.stated | ~terms.sums)
    # Gain for each node; but where there is room for boxes, a long term is as welcome as a short one.
    appeal = np.where(terms.stated, _EXPERTS_WORD, 1) / (1 if boxes else terms.sizes)
    factor = np.zeros(
        (int(min(max(MOST_TERMS, len(first)), room / terms.sizes.min())), len(terms)), np.float32
    )
    residuals, norms, dues = slopes.copy(), whole + ridges, np.append(prices.sources, 0)
    chosen: dict[int, float] = {}  # with what each paid for its sources
    for step in range(len(factor)):  # a Cholesky factor, grown a line a step
        # A source that says nothing alone may still correct the terms that it overlaps, and so pays less.
        novelty = np.append(norms / (whole + ridge), 1)[terms.bare]
        fees = (dues * novelty**2)[terms.uses].sum(axis=0)
        surplus = residuals**2 / (2 * np.maximum(norms, 1e-6)) - fees
        allowed = eligible & (terms.sizes <= room) & (norms > floors) & (residuals * terms.signs >= 0)
        allowed &= surplus > prices.term
        if step >= len(first) and not allowed.any():
            break
        best = first[step] if step < len(first) else int((surplus * appeal * allowed).argmax())
        scale = 1 / np.sqrt(max(norms[best], 1e-6))
        factor[step] = scale * (values @ values[best] - factor[:step, best] @ factor[:step])
        residuals -= factor[step] * (residuals[best] * scale)
        norms -= factor[step] ** 2
        chosen[best], eligible[best], dues[terms.uses[:, best]] = fees[best], False, 0
        room -= terms.sizes[best]
    while len(chosen) > max(len(first), 1):  # later terms may have made an earlier one needless
        indices = list(chosen)
        kept, uses = values[indices].astype(np.float64), terms.uses[:, indices]
        inverse = np.linalg.inv(kept @ kept.T + np.diag(ridges[indices]))
        sole = ((np.bincount(uses.ravel() + 1)[uses + 1] == 1) & (uses >= 0)).any(axis=0)
        surplus = (inverse @ slopes[indices]) ** 2 / (2 * inverse.diagonal()) - sole * list(chosen.values())
        weakest = len(first) + surplus[len(first) :].argmin()
        if surplus[weakest] > prices.term:
            break
        del chosen[indices[weakest]]
    return list(chosen)
