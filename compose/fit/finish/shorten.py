"""Pick the few terms that best reproduce the long program within a size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from compose.fit.finish.terms import Terms
from compose.primitives.kinds import Array

_EXPERTS_WORD = 4  # of near twins, the one that the expert named should be printed
_NOVELTY = 0.02  # the share of a term that the chosen ones must leave unexplained
MOST_TERMS = 100


class Manner(NamedTuple):
    """How a formula is put together."""

    ridge: float  # in choosing terms
    final_ridge: float  # in weighing them
    thrift: float  # the power of its size by which a term's gain is divided
    boxes: bool


READABLE = Manner(0.5, 0.8, 1.0, boxes=False)
SPRAWLING = Manner(10.0, 8.0, 0.0, boxes=True)  # many small weights err less than a few large ones


def choosiness(room: float) -> float:
    """1 for a formula that is meant to be read, falling towards 0 as the room allowed says it is not."""
    return float(np.clip(50 / room, 0.15, 1) ** 2)


def shorten(
    terms: Terms,
    goals: Array,
    curvature: Array,
    room: float,
    first: Sequence[int],
    least_gain: float,
    manner: Manner,
) -> list[list[int]]:
    """Forward selection by ridge least squares, for each line of `goals` (log-odds) at once.

    Each step takes the term with the most gain for each node, net of those already chosen. The first line
    begins with the terms `first`; the others are resamples, and choose freely.
    """
    ridge = manner.ridge
    root = np.sqrt(curvature).astype(np.float32)
    share = (curvature / curvature.sum()).astype(np.float32)
    values = (terms.values - (terms.values @ share)[:, None]) * root
    lines, sizes = np.arange(len(goals)), terms.sizes
    fits = (goals * root).astype(np.float32) @ values.T
    whole = np.einsum("tn,tn->t", values, values)
    norms = np.tile(whole + ridge, (len(goals), 1))
    norms[0, list(first)] -= 0.999 * ridge  # shrinking these would leave their remainder for junk to fit
    # Even an exact twin of a chosen term keeps up to twice the ridge as its norm.
    floors = choosiness(room) * (_NOVELTY * whole + ridge * whole / (whole + ridge)) + ridge
    eligible = terms.simple & (manner.boxes | ~terms.boxes)
    eligible[list(first)] = True
    appeal = np.where(terms.stated, _EXPERTS_WORD, 1) / sizes**manner.thrift
    rooms = np.full(len(goals), float(room))
    steps = int(min(MOST_TERMS, room // sizes.min(), len(terms)))
    factors = np.zeros((len(goals), steps, len(terms)), np.float32)  # a Cholesky factor, grown a line a step
    chosen: list[list[int]] = [[] for _ in goals]
    for step in range(steps):
        gains = fits * fits / (2 * np.maximum(norms, 1e-6))
        gains *= (
            (sizes <= rooms[:, None])
            & (norms > floors)
            & (gains > least_gain)
            & (fits * terms.signs >= 0)
            & eligible
        )
        best = (gains * appeal).argmax(axis=1)
        active = gains[lines, best] > 0
        if step < len(first):
            best[0], active[0] = first[step], True
        if not active.any():
            break
        overlaps = values[best] @ values.T - (factors[lines, :step, best][:, None] @ factors[:, :step])[:, 0]
        scale = active / np.sqrt(np.maximum(norms[lines, best], 1e-6))
        overlaps *= scale[:, None]
        factors[:, step] = overlaps
        fits -= overlaps * (fits[lines, best] * scale)[:, None]
        norms -= overlaps * overlaps
        fits[lines, best] *= ~active
        norms[lines[active], best[active]] = -np.inf
        rooms -= active * sizes[best]
        for line in np.flatnonzero(active):
            chosen[line].append(int(best[line]))
    return chosen
