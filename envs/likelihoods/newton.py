"""Newton's method with step halving: the solver behind every fitted weight."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from compose.primitives.kinds import Array

if TYPE_CHECKING:
    from compose.envs.likelihoods.base import Likelihood

_MOST_TRIALS = 40  # a flawless rule, the slowest case, gains about one unit of log-odds a step
_BACK_OFF = 0.3  # of a step that overshot; in a logistic fit it is usually by much more than twice


class Fit(NamedTuple):
    coefficients: Array  # (outputs, intercepts + features)
    loss: float  # in nats, without the prior's penalty
    penalty: float  # minus the log prior, up to a constant
    scores: Array  # (logits, rows), offset included
    factors: Array  # (outputs, coefficients, coefficients): lower Cholesky factors of the Hessian


def newton(
    likelihood: Likelihood, features: Array, precision: Array, start: Array, heavy: int, tolerance: float
) -> Fit:
    """The posterior's mode under a normal prior, which is Cauchy for the last `heavy` features.

    It takes one more step once a step promises less than `tolerance` nats.
    """
    coefficients, step, best, last = start, start, None, False
    bar = np.inf
    for _ in range(_MOST_TRIALS):
        local, penalty = _cauchy(precision, coefficients, heavy) if heavy else (precision, None)
        scores, work, loss, normal = likelihood.evaluate(features, coefficients, local)
        penalty = normal if penalty is None else penalty
        if best is not None and last:
            return Fit(coefficients, loss, penalty, scores, best.factors) if loss + penalty <= bar else best
        if best is None or loss + penalty <= bar:
            step, promised, factors = likelihood.step(features, coefficients, local, work)
            best, last = Fit(coefficients, loss, penalty, scores, factors), not promised > tolerance
            bar = loss + penalty
        else:
            step = _BACK_OFF * step
        coefficients = best.coefficients + step
    assert best is not None
    return best


def _cauchy(precision: Array, coefficients: Array, heavy: int) -> tuple[Array, float]:
    """The precision of the normal prior that has the same slope here, and the true prior's penalty."""
    squares, local = 0.5 * precision * coefficients**2, precision.copy()
    local[:, -heavy:] /= 1 + squares[:, -heavy:]
    return local, float(squares[:, :-heavy].sum() + np.log1p(squares[:, -heavy:]).sum())
