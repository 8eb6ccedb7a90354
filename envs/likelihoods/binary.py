"""Two classes: the logistic likelihood. The search fits it hundreds of times, so its parts are compiled."""

from dataclasses import dataclass
from math import exp, log, sqrt

import numpy as np

from compose.envs.compiled import compiled
from compose.envs.likelihoods.base import Evaluation, Likelihood
from compose.primitives.kinds import Array

_FEW_FEATURES = 16  # past this, BLAS forms the Hessian sooner than plain loops do
_FLOOR = 1e-12  # under every probability, so that no label is impossible


def probability(log_odds: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


@dataclass(frozen=True, eq=False)
class Binary(Likelihood):
    """Its target has the shape (rows,), and is the probability of the last class."""

    flips: float = 0.0  # the share of labels taken to be wrong, which keeps a few from bending the fit

    link = "logit"

    @property
    def shares(self) -> Array:
        return np.array([1 - self.target, self.target])

    def predict(self, scores: Array) -> Array:
        return self.flips + (1 - 2 * self.flips) * super().predict(scores)

    def gradient(self, scores: Array, target: Array | None = None) -> Array:
        p, ratio, _ = self._parts(scores)
        return ratio * ((self.target if target is None else target) - p)

    def curvature(self, scores: Array) -> Array:
        _, ratio, slope = self._parts(scores)
        return ratio * slope

    def _parts(self, scores: Array) -> tuple[Array, Array, Array]:
        """The probability, the weighted slope of its log-odds, and its own slope."""
        clean = probability(scores)
        slope = clean * (1 - clean)
        if not self.flips:
            return clean, self.weight, slope
        p, slope = self.flips + (1 - 2 * self.flips) * clean, (1 - 2 * self.flips) * slope
        return p, self.weight * slope / (p * (1 - p)), slope

    def draw(self, scores: Array, count: int, rng: np.random.Generator) -> Array:
        return rng.random((count, 1, len(self.weight))) < self.expected(scores)

    def expected(self, scores: Array) -> Array:
        return self.predict(scores)[1]

    def evaluate(self, features: Array, coefficients: Array, precision: Array) -> Evaluation:
        if not _small(features):
            return super().evaluate(features, coefficients, precision)
        work = np.empty((4, len(self.weight)))
        loss, penalty = _evaluate(
            features, coefficients, precision, self.target, self.weight, self.offset.ravel(), self.flips, work
        )
        return work[:1], work, loss, penalty

    def step(
        self, features: Array, coefficients: Array, precision: Array, work: Array
    ) -> tuple[Array, float, Array]:
        if not _small(features):
            return super().step(features, coefficients, precision, work)
        count = len(features) + 1
        step, factors = np.empty((1, count)), np.zeros((1, count, count))
        return step, _step(features, coefficients, precision, work, step, factors), factors


def _small(features: Array) -> bool:
    """Whether the kernels take it. Any other type or layout would be compiled anew."""
    return len(features) <= _FEW_FEATURES and features.itemsize == 8 and features.flags.carray


@compiled
def _evaluate(
    features: Array,
    coefficients: Array,
    precision: Array,
    target: Array,
    weight: Array,
    offset: Array,
    flips: float,
    work: Array,
) -> tuple[float, float]:
    """The loss and the penalty. The lines of `work` get the scores, the gradient and the curvature."""
    rows, flips = len(target), flips + _FLOOR
    for j in range(rows):
        work[0, j] = offset[j] + coefficients[0, 0]
    penalty = 0.5 * precision[0, 0] * coefficients[0, 0] ** 2
    for a in range(1, len(features) + 1):
        coefficient = coefficients[0, a]
        penalty += 0.5 * precision[0, a] * coefficient**2
        for j in range(rows):
            work[0, j] += coefficient * features[a - 1, j]
    for j in range(rows):  # alone, so that the next loop can be vectorised
        work[1, j] = exp(-work[0, j])
    for j in range(rows):
        clean = 1.0 / (1.0 + work[1, j])
        p = flips + (1.0 - 2.0 * flips) * clean
        slope = (1.0 - 2.0 * flips) * clean * (1.0 - clean) + _FLOOR
        ratio = weight[j] * slope / (p * (1.0 - p))
        work[1, j], work[2, j], work[3, j] = ratio * (target[j] - p), ratio * slope, p
    loss, product = 0.0, 1.0
    for j in range(rows):  # plain rows multiply their likelihoods, and share one logarithm among many
        if weight[j] == 1.0 and target[j] * (1.0 - target[j]) == 0.0:
            product *= abs(1.0 - target[j] - work[3, j])
            if product < 1e-200:
                loss, product = loss - log(product), 1.0
        else:
            loss -= weight[j] * (target[j] * log(work[3, j]) + (1.0 - target[j]) * log(1.0 - work[3, j]))
    return loss - log(product), penalty


@compiled
def _step(
    features: Array, coefficients: Array, precision: Array, work: Array, step: Array, factors: Array
) -> float:
    """The nats promised. The Hessian's factor and the forward solve grow together, a line at a time."""
    count, rows, factor = len(features) + 1, work.shape[1], factors[0]
    for a in range(count):
        slope, total = -precision[0, a] * coefficients[0, a], 0.0
        for j in range(rows):
            value = features[a - 1, j] if a else 1.0
            slope += value * work[1, j]
            work[3, j] = value * work[2, j]
            total += work[3, j]
        for b in range(a + 1):
            entry = (precision[0, a] if a == b else 0.0) + (0.0 if b else total)
            for j in range(rows if b else 0):
                entry += work[3, j] * features[b - 1, j]
            for c in range(b):
                entry -= factor[a, c] * factor[b, c]
            factor[a, b] = sqrt(abs(entry) + 1e-12) if a == b else entry / factor[b, b]
        for c in range(a):
            slope -= factor[a, c] * step[0, c]
        step[0, a] = slope / factor[a, a]
    promised = 0.0
    for a in range(count - 1, -1, -1):
        promised += 0.5 * step[0, a] * step[0, a]
        for c in range(a + 1, count):
            step[0, a] -= factor[c, a] * step[0, c]
        step[0, a] /= factor[a, a]
    return promised
