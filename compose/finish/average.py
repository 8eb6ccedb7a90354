"""The long program: a shrunk sum of many terms, which is the posterior mean under a Gaussian prior."""

from typing import NamedTuple

import numpy as np

from compose.envs.problem import Problem
from compose.finish.terms import Terms
from compose.finish.weigh import log_loss
from compose.primitives.kinds import Array


class Average(NamedTuple):
    log_odds: Array  # of each row, offset included
    evidence: float  # the log marginal likelihood


def average(terms: Terms, charges: Array, problem: Problem) -> Average:
    prior = np.exp(-0.5 * (charges - charges.min()))
    features = terms.values * np.sqrt(4 * prior / prior.sum())[:, None]
    if len(features) > problem.rows:
        features = np.linalg.cholesky(features.T @ features + 1e-6 * np.eye(problem.rows)).T
    design = np.vstack([np.full(problem.rows, 5.0), features])
    beta = np.zeros(len(design))
    for _ in range(6):
        p = 0.5 + 0.5 * np.tanh(0.5 * (problem.offset + beta @ design))
        hessian = (design * (problem.weight * p * (1 - p))) @ design.T + np.eye(len(design))
        beta += np.linalg.solve(hessian, design @ (problem.weight * (problem.target - p)) - beta)
    log_odds = problem.offset + beta @ design
    return Average(
        log_odds, -log_loss(log_odds, problem) - 0.5 * beta @ beta - 0.5 * np.linalg.slogdet(hessian)[1]
    )
