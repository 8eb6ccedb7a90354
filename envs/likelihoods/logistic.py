"""The two-class fit in the form that envs/scoring still calls. It goes when they use `Problem.likelihood`."""

from typing import NamedTuple

from compose.envs.likelihoods import Binary
from compose.envs.likelihoods import probability as probability
from compose.envs.problem import Problem
from compose.primitives.kinds import Array


class Fit(NamedTuple):
    coefficients: Array
    loss: float
    log_odds: Array


def fit_logistic(
    features: Array, problem: Problem, ridge: float | Array, start: Array | None = None, flips: float = 0.0
) -> Fit:
    fit = Binary(problem.target, problem.weight, problem.offset, flips).fit(features, ridge, start)
    return Fit(fit.coefficients[0], fit.loss, fit.scores[0])
