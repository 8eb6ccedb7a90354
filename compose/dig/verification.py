"""Random digs that support "at least this share of the targets is found", however often one looks.

With F targets found, the statement is false when m or more remain. Dig a random share q of the
remainder, and start again at any target. A look with r targets left comes up empty with a chance of
at most (1 - q)**r. Each look that fails removes a target, so no r is met twice, and q only falls as
F grows. The chance of ever passing wrongly is thus at most the sum over r >= m: (1 - q)**m / q.
"""

import math
from fractions import Fraction

import numpy as np

from compose.dig.equations import Array
from compose.dig.state import OPEN, Draw, State


def fewest_that_refute(found: int, recall: float) -> int:
    """The smallest number of targets left for which found / all is below `recall`."""
    share = Fraction(str(recall))  # exactly as typed: 19 of 20 is a recall of 0.95
    return math.floor(found * (1 - share) / share) + 1


def share_to_dig(found: int, recall: float, confidence: float) -> float:
    """The smallest q with (1 - q)**m / q <= 1 - confidence."""
    m, low, high = fewest_that_refute(found, recall), 0.0, 1.0
    for _ in range(50):  # bisection, since importing SciPy would double the time of `status`
        q = (low + high) / 2
        low, high = (q, high) if (1 - q) ** m / q > 1 - confidence else (low, q)
    return high


def sample_size(state: State, found: int, remainder: int) -> int:
    assert state.rules.recall is not None
    return math.ceil(share_to_dig(found, state.rules.recall, state.rules.confidence) * remainder)


def standing_draw(state: State) -> Draw | None:
    """The draw, if no target has been found since and it is large enough for today's statement."""
    draw = state.draw
    if draw is None or draw.found != state.found or state.finds[draw.rows].any():
        return None
    return draw if len(draw.rows) >= sample_size(state, draw.found, draw.remainder) else None


def new_draw(state: State) -> Draw:
    """The seed is fixed by the site and its count of targets, so `undo` cannot buy a luckier sample."""
    keys = np.random.default_rng([state.layout["seed"], state.found, 1]).random(len(state.ids))
    remainder = np.flatnonzero(state.having(OPEN) & ~state.flags["qc"])
    size = sample_size(state, state.found, len(remainder))
    return Draw(state.found, len(remainder), remainder[np.argsort(keys[remainder])[:size]].tolist())


def undug(state: State, draw: Draw) -> Array:
    drawn = np.zeros(len(state.ids), bool)
    drawn[draw.rows] = True
    return drawn & state.having(OPEN)
