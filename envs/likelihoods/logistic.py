"""Small ridge logistic fits in float64: the exact scoring behind every decision."""

from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from compose.envs.compiled import compiled, inlined
from compose.envs.problem import Problem
from compose.primitives.kinds import Array


class Fit(NamedTuple):
    coefficients: Array  # the intercept first
    loss: float  # weighted log loss in nats, without the ridge
    log_odds: Array  # of each row, offset included


def probability(log_odds: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def fit_logistic(
    features: Array, problem: Problem, ridge: float | Array, start: Array | None = None, flips: float = 0.0
) -> Fit:
    """Minimise log loss + ridge * coefficient**2 / 2 over (features, rows) and a free intercept.

    `flips` is the share of labels taken to be wrong, which keeps a few of them from bending the fit.
    """
    count, rows = len(features) + 1, len(problem.target)
    design = np.empty((count, rows))
    design[0], design[1:] = 1.0, features
    penalty = np.empty(count)
    penalty[0], penalty[1:] = 1e-6, ridge
    coefficients = np.zeros(count)
    if start is not None:
        coefficients[: len(start)] = start
    work = np.empty((4, rows))
    loss = _newton(
        design,
        problem.target,
        problem.weight,
        problem.offset,
        penalty,
        flips + 1e-12,
        coefficients,
        work,
        np.empty((count + 2, count)),
    )
    return Fit(coefficients, loss, work[0])


@inlined
def _log_loss(p: Array, target: Array, weight: Array) -> float:
    """Plain rows multiply their likelihoods, and share one logarithm among many."""
    loss, product = 0.0, 1.0
    for j in range(len(p)):
        if weight[j] == 1.0 and target[j] * (1.0 - target[j]) == 0.0:
            product *= abs(1.0 - target[j] - p[j])
            if product < 1e-200:
                loss, product = loss - log(product), 1.0
        else:
            loss -= weight[j] * (target[j] * log(p[j]) + (1.0 - target[j]) * log(1.0 - p[j]))
    return loss - log(product)


@compiled
def _newton(
    design: Array,
    target: Array,
    weight: Array,
    offset: Array,
    penalty: Array,
    flips: float,
    beta: Array,
    work: Array,
    system: Array,
) -> float:
    """Fisher scoring with step halving. `system` is room for the Hessian, the step and the last point."""
    count, rows = design.shape
    step, good = count, count + 1
    best, loss, done = np.inf, 0.0, False
    for iteration in range(40):
        for j in range(rows):
            work[0, j] = offset[j]
        total = 0.0
        for a in range(count):
            total += 0.5 * penalty[a] * beta[a] * beta[a]
            for j in range(rows):
                work[0, j] += beta[a] * design[a, j]
        for j in range(rows):  # alone, so that the next loop can be vectorised
            work[1, j] = exp(-work[0, j])
        for j in range(rows):
            clean = 1.0 / (1.0 + work[1, j])
            p = flips + (1.0 - 2.0 * flips) * clean
            slope = (1.0 - 2.0 * flips) * clean * (1.0 - clean) + 1e-12
            ratio = weight[j] * slope / (p * (1.0 - p))
            work[1, j], work[2, j], work[3, j] = ratio * (target[j] - p), ratio * slope, p
        loss = _log_loss(work[3], target, weight)
        total += loss
        if done or iteration == 39:
            break
        if not total <= best:
            for a in range(count):
                beta[a] = 0.7 * system[good, a] + 0.3 * beta[a] if iteration < 38 else system[good, a]
            continue
        best = total
        for a in range(count):  # the Hessian's Cholesky factor and the forward solve, a line at a time
            gradient = -penalty[a] * beta[a]
            for j in range(rows):
                gradient += design[a, j] * work[1, j]
                work[3, j] = design[a, j] * work[2, j]
            for b in range(a + 1):
                entry = penalty[a] if a == b else 0.0
                for j in range(rows):
                    entry += work[3, j] * design[b, j]
                for c in range(b):
                    entry -= system[a, c] * system[b, c]
                system[a, b] = sqrt(abs(entry) + 1e-12) if a == b else entry / system[b, b]
            for c in range(a):
                gradient -= system[a, c] * system[step, c]
            system[step, a] = gradient / system[a, a]
        promised = 0.0
        for a in range(count - 1, -1, -1):
            promised += system[step, a] * system[step, a]
            for c in range(a + 1, count):
                system[step, a] -= system[c, a] * system[step, c]
            system[step, a] /= system[a, a]
            system[good, a] = beta[a]
            beta[a] += system[step, a]
        done = promised < 1e-3
    return loss
