"""What every likelihood offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from compose.envs.likelihoods.newton import Fit, newton
from compose.primitives.kinds import Array
from compose.primitives.links import LINKS, Link

Evaluation: TypeAlias = tuple[Array, Array, float, float]
TINY = 1e-300  # keeps a probability's log finite


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """The labels of some rows, as a function of their scores.

    Scores have the shape (logits, rows). A term has one weight for each output: one in all for two classes
    and for ordered classes, whose logits move together, and one for each class otherwise.
    """

    target: Array  # (classes, rows) probabilities: 0 or 1 for plain labels
    weight: Array  # (rows,): how many rows of evidence each row counts for
    offset: Array  # scores that are known beforehand; `fit` adds to them

    link: ClassVar[Link]

    @property
    def shares(self) -> Array:
        """(classes, rows): the probability that each row's label gives to each class."""
        return self.target

    @property
    def outputs(self) -> int:
        return 1

    @property
    def intercepts(self) -> int:
        """How many intercepts each output has."""
        return 1

    def predict(self, scores: Array) -> Array:
        """(classes, rows) probabilities."""
        return LINKS[self.link](scores)

    def loss(self, scores: Array) -> float:
        """Minus the log likelihood, in nats."""
        return float(self.losses(scores) @ self.weight)

    def losses(self, scores: Array) -> Array:
        """(rows,): each row's loss, before its weight."""
        return -(self.shares * np.log(self.predict(scores) + TINY)).sum(axis=0)

    @abstractmethod
    def gradient(self, scores: Array, target: Array | None = None) -> Array:
        """(outputs, rows): the log likelihood's slope, for its own labels or for a stack of drawn ones."""

    @abstractmethod
    def curvature(self, scores: Array) -> Array:
        """(outputs, rows): the Fisher information of each output on its own."""

    def draw(self, scores: Array, count: int, rng: np.random.Generator) -> Array:
        """`count` targets, stacked, with labels drawn at random from the scores' probabilities."""
        passed = rng.random((count, 1, len(self.weight))) < self.predict(scores).cumsum(axis=0)
        passed[:, -1] = True
        return np.diff(passed, axis=1, prepend=False)

    def expected(self, scores: Array) -> Array:
        """The soft target that these scores predict."""
        return self.predict(scores)

    def fit(
        self,
        features: Array,
        ridge: float | Array,
        start: Array | None = None,
        *,
        intercept_ridge: float = 1e-6,
        heavy: int = 0,
        tolerance: float = 5e-4,
    ) -> Fit:
        """Minimise loss + ridge * weight**2 / 2 over the weights of (features, rows), and the intercepts.

        `ridge` broadcasts to (outputs, features). `start` holds the coefficients of a fit to the first
        features. The last `heavy` features get Cauchy tails, so that a real law may grow as steep as it is.
        """
        first = self.intercepts
        precision = np.empty((self.outputs, first + len(features)))
        precision[:, :first], precision[:, first:] = intercept_ridge, ridge
        coefficients = np.zeros(precision.shape)
        start = self._origin() if start is None else start
        coefficients[:, : start.shape[-1]] = start
        return newton(self, features, precision, coefficients, heavy, tolerance)

    def _origin(self) -> Array:
        """Intercepts at which the loss is finite."""
        return np.zeros(1)

    def scores(self, features: Array, coefficients: Array) -> Array:
        first = self.intercepts
        return self.offset + coefficients[:, :first].reshape(-1, 1) + coefficients[:, first:] @ features

    def evaluate(self, features: Array, coefficients: Array, precision: Array) -> Evaluation:
        """For the solver: the scores, what `step` needs of them, their loss, and a normal prior's penalty."""
        scores = self.scores(features, coefficients)
        return scores, scores, self.loss(scores), 0.5 * float(np.vdot(precision * coefficients, coefficients))

    def step(
        self, features: Array, coefficients: Array, precision: Array, scores: Array
    ) -> tuple[Array, float, Array]:
        """For the solver: Newton's step, the nats that it promises, and the Hessian's factors."""
        slope, hessians = self._system(features, scores)
        slope -= precision * coefficients
        for hessian, diagonal in zip(hessians, precision, strict=True):
            # The damping keeps a Hessian that was summed in float32 positive definite.
            damping = 100 * np.finfo(features.dtype).eps * hessian.diagonal() + 1e-12
            hessian.flat[:: len(hessian) + 1] += diagonal + damping
            hessian[:] = dpotrf(hessian.T, lower=True, overwrite_a=True)[0]
        step = self._solve(features, precision, scores, hessians, slope)
        return step, 0.5 * float(np.vdot(step, slope)), hessians

    def _system(self, features: Array, scores: Array) -> tuple[Array, Array]:
        """The log likelihood's slope in the coefficients, and its Hessian within each output."""
        curvature, first = self.curvature(scores), self.intercepts
        hessians = np.empty((self.outputs, first + len(features), first + len(features)))
        for hessian, root in zip(hessians, np.sqrt(curvature).astype(features.dtype), strict=True):
            rooted = np.vstack([*[root] * first, features * root])
            hessian[:] = rooted @ rooted.T
        return self._back(features, self.gradient(scores)), hessians

    def _back(self, features: Array, by_row: Array) -> Array:
        """From slopes in each row's scores to slopes in the coefficients."""
        return np.hstack([*[by_row.sum(axis=1, keepdims=True)] * self.intercepts, by_row @ features.T])

    def _solve(self, features: Array, precision: Array, scores: Array, factors: Array, slope: Array) -> Array:
        """Exact where there is one output."""
        return np.array([dpotrs(factor.T, line)[0] for factor, line in zip(factors, slope, strict=True)])
