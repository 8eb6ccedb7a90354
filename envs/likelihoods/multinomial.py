"""Several classes in no order: a score for each, and a softmax."""

import numpy as np

from compose.envs.likelihoods.base import Likelihood
from compose.primitives.kinds import Array

_MOST_ITERATIONS = 25
_RESIDUAL = 1e-3  # the share of its squared residual at which a step is close enough; Newton mends the rest


class Multinomial(Likelihood):
    link = "softmax"

    @property
    def outputs(self) -> int:
        return len(self.target)

    def gradient(self, scores: Array, target: Array | None = None) -> Array:
        return self.weight * ((self.target if target is None else target) - self.predict(scores))

    def curvature(self, scores: Array) -> Array:
        p = self.predict(scores)
        return self.weight * p * (1 - p)

    def _solve(self, features: Array, precision: Array, scores: Array, factors: Array, slope: Array) -> Array:
        """Conjugate gradients, preconditioned by each class's own Hessian.

        The whole Hessian would cost the square of the number of classes to form, and their cube to factor.
        """
        p, step, residual = self.predict(scores), np.zeros_like(slope), slope
        direction = super()._solve(features, precision, scores, factors, residual)
        size = first = np.vdot(residual, direction)
        for _ in range(_MOST_ITERATIONS):
            if not size > _RESIDUAL * first + 1e-12:
                break
            moved = direction[:, :1] + direction[:, 1:].astype(features.dtype) @ features
            response = self.weight * p * (moved - (p * moved).sum(axis=0))
            product = self._back(features, response.astype(features.dtype)) + precision * direction
            if not (bend := np.vdot(direction, product)) > 0:
                break
            step, residual = step + size / bend * direction, residual - size / bend * product
            conditioned = super()._solve(features, precision, scores, factors, residual)
            size, previous = np.vdot(residual, conditioned), size
            direction = conditioned + size / previous * direction
        return step
