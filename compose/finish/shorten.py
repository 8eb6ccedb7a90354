"""Pick the few terms that best reproduce the long program within a size."""

import numpy as np

from compose.finish.terms import Terms
from compose.primitives.kinds import Array
from compose.primitives.program import TERM_OVERHEAD

_LEAST_GAIN = 0.05  # nats; a term that matters less only makes the formula longer


def shorten(terms: Terms, log_odds: Array, curvature: Array, room: float, required: int) -> list[int]:
    """Forward selection by weighted least squares. The first `required` terms are always chosen."""
    root = np.sqrt(curvature)
    sizes = np.array([expression.size + TERM_OVERHEAD for expression in terms.expressions])
    values = terms.values * root
    basis = [root / np.linalg.norm(root)]
    goal = log_odds * root
    overlap = values @ basis[0]
    norms = np.einsum("tn,tn->t", values, values)
    floors = 1e-3 * norms
    norms = norms - overlap**2
    fits = values @ goal - overlap * (basis[0] @ goal)
    chosen: list[int] = []
    while len(chosen) < 100:
        gains = 0.5 * fits**2 / np.maximum(norms, 1e-12)
        gains[(sizes > room) | (norms < floors) | (fits * terms.signs < 0) | (gains < _LEAST_GAIN)] = 0
        best = len(chosen) if len(chosen) < required else int((gains / sizes).argmax())
        if len(chosen) >= required and not gains[best]:
            break
        direction = values[best] - np.array(basis).T @ (np.array(basis) @ values[best])
        basis.append(direction / (np.linalg.norm(direction) + 1e-12))
        overlap = values @ basis[-1]
        norms -= overlap**2
        fits -= overlap * (basis[-1] @ goal)
        chosen.append(best)
        room -= sizes[best]
    return chosen
