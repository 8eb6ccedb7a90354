"""Ordered classes: one formula, and an intercept for each cut between two classes (proportional odds)."""

import numpy as np

from compose.envs.likelihoods.base import TINY, Likelihood
from compose.primitives.kinds import Array
from compose.primitives.links import both_sides


class Ordinal(Likelihood):
    """Logit k is the log-odds of a class above the k-th. Every class needs a row with some weight."""

    link = "ordinal"

    @property
    def intercepts(self) -> int:
        return len(self.target) - 1

    def losses(self, scores: Array) -> Array:
        ordered = (scores[1:, 0] <= scores[:-1, 0]).all()
        return super().losses(scores) if ordered else np.full(len(self.weight), np.inf)

    def gradient(self, scores: Array, target: Array | None = None) -> Array:
        by_class = self._by_class(scores)
        return self.weight * ((self.target if target is None else target) * by_class).sum(-2, keepdims=True)

    def curvature(self, scores: Array) -> Array:
        return self.weight * (self.predict(scores) * self._by_class(scores) ** 2).sum(axis=0, keepdims=True)

    def _by_class(self, scores: Array) -> Array:
        """(classes, rows): the gradient if the row had that label, P(below it) - P(above it)."""
        p = self.predict(scores)
        return 2 * p.cumsum(axis=0) - p - 1

    def _origin(self) -> Array:
        if self.offset.ndim == 2:
            return np.zeros(1)  # the offset holds the cuts
        below = (self.target @ self.weight).cumsum()
        return np.log((below[-1] - below[:-1]) / below[:-1])

    def _system(self, features: Array, scores: Array) -> tuple[Array, Array]:
        slope, (hessian,) = super()._system(features, scores)
        cuts, p, by_class = self.intercepts, self.predict(scores) + TINY, self._by_class(scores)
        # Raising a logit moves probability, at this rate, from the class below its cut to the one above.
        flow = both_sides(scores).prod(axis=0)
        to_above, from_below = flow / p[1:], flow / p[:-1]
        slope[0, :cuts] = (self.target[1:] * to_above - self.target[:-1] * from_below) @ self.weight
        neighbours = np.diag(-(to_above[:-1] * flow[1:]) @ self.weight, 1)
        own = np.diag((flow * (to_above + from_below)) @ self.weight)
        hessian[:cuts, :cuts] = own + neighbours + neighbours.T
        hessian[:cuts, cuts:] = (self.weight * flow * np.diff(by_class, axis=0)) @ features.T
        hessian[cuts:, :cuts] = hessian[:cuts, cuts:].T
        return slope, hessian[None]
