"""The long program: the mean of all sums of terms, each weighted by its posterior under a Gaussian prior.

Every simple term gets a little prior variance, so weak evidence is shared out rather than staked on one
term. A composed term gets a wide prior of its own, but only after it has paid for its search.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from compose.envs.logistic import probability
from compose.envs.problem import Problem
from compose.envs.rules import Rules
from compose.finish.terms import Terms
from compose.finish.weigh import log_loss
from compose.primitives.expression import Apply, Const, Expression, is_flag
from compose.primitives.kinds import Array

_RANK = 320  # directions kept of the simple terms' prior
_PAIR_SHARE = 0.3  # the prior variance of all terms in two sources, against 1 for all terms in one
_SPREADS = (0.01, 0.25, 1.0, 3.0, 9.0, 27.0, 81.0)  # prior variances of the simple terms' sum
_WIDE = 16.0  # of a term that has paid its way
_INTERCEPT = 50.0
_MARGIN = 1.0  # nats by which a composed term must beat its charge
_MOST_PROVEN = 6


@dataclass(frozen=True)
class Average:
    """The Laplace approximation to the posterior, given the prior."""

    design: Array  # (features, rows): the intercept, the simple terms' directions, then the proven terms
    proven: tuple[int, ...]
    spread: int  # an index into _SPREADS
    coefficients: Array
    factor: Array  # the Cholesky factor of the posterior's precision
    log_odds: Array  # of each row, offset included
    evidence: float  # the log marginal likelihood

    def resampled(self, problem: Problem, count: int, rng: np.random.Generator) -> Array:
        """(count, rows): the log-odds after one Newton step on each of `count` reweightings of the rows."""
        residual = np.sqrt(problem.weight) * (problem.target - probability(self.log_odds))
        gradients = self.design @ ((rng.exponential(size=(problem.rows, count)) - 1) * residual[:, None])
        return self.log_odds + cho_solve((self.factor, True), gradients, check_finite=False).T @ self.design


def average(terms: Terms, rules: Rules, problem: Problem, required: int, room: float) -> Average:
    """Choose the prior's spread, and the composed terms that pay, by the evidence."""
    design = np.vstack([np.ones(problem.rows), _directions(terms, rules, problem), terms.values[:required]])
    best = _best_spread(_posterior(design, tuple(range(required)), 3, problem, np.zeros(0)), problem)
    sizes = terms.sizes
    while len(best.proven) < required + _MOST_PROVEN:
        fits = sizes <= room - sizes[list(best.proven)].sum()
        fits[list(best.proven)] = False
        trials = []
        for index in _promising(best, terms, problem, fits & terms.contenders):
            design = np.vstack([best.design, terms.values[index]])
            # A term that explains nearly everything leaves the simple terms nothing to do.
            alone = terms.worth[index] > best.evidence + terms.null_loss - 10 and not best.proven
            trial = _posterior(
                design,
                (*best.proven, index),
                0 if alone else best.spread,
                problem,
                best.coefficients * (not alone),
            )
            trials.append(_best_spread(trial, problem) if alone else trial)
        paid = [trial.evidence - terms.charges[trial.proven[-1]] for trial in trials]
        if not trials or max(paid) < best.evidence + _MARGIN:
            break
        best = _best_spread(trials[int(np.argmax(paid))], problem)
    return best


def _promising(fitted: Average, terms: Terms, problem: Problem, allowed: Array) -> list[int]:
    """The few terms worth an exact trial: the best on their own, and the best net of the current sum."""
    indices = np.flatnonzero(allowed)
    if not len(indices):
        return []
    values, p = terms.values[indices], probability(fitted.log_odds)
    weighted = values * (problem.weight * p * (1 - p))
    shared = solve_triangular(fitted.factor, fitted.design @ weighted.T, lower=True, check_finite=False)
    curvature = np.einsum("tn,tn->t", weighted, values) - (shared**2).sum(axis=0) + 1 / _WIDE
    gradient = values @ (problem.weight * (problem.target - p))
    # Second order falls short of a strong term's gain, hence the benefit of the doubt.
    net = 1.5 * gradient**2 / (2 * curvature) - terms.charges[indices]
    net[gradient * terms.signs[indices] < 0] = -np.inf
    chosen = [indices[place] for place in np.argsort(-net)[:2] if net[place] > 0]
    if not fitted.proven:
        worth = terms.worth[indices] - (fitted.evidence + terms.null_loss)
        chosen += [indices[place] for place in np.argsort(-worth)[:2] if worth[place] > -3]
    return list(dict.fromkeys(map(int, chosen)))


def _best_spread(best: Average, problem: Problem) -> Average:
    for step in (1, -1):
        first = best.spread
        while 0 <= best.spread + step < len(_SPREADS):
            trial = _posterior(best.design, best.proven, best.spread + step, problem, best.coefficients)
            if trial.evidence <= best.evidence:
                break
            best = trial
        if best.spread != first:
            break
    return best


def _posterior(
    design: Array, proven: tuple[int, ...], spread: int, problem: Problem, start: Array
) -> Average:
    precision = np.full(len(design), 1 / _SPREADS[spread])
    precision[0], precision[len(design) - len(proven) :] = 1 / _INTERCEPT, 1 / _WIDE

    def objective(beta: Array) -> float:
        return log_loss(problem.offset + beta @ design, problem) + 0.5 * float(precision @ beta**2)

    beta = np.append(start, np.zeros(len(design) - len(start)))
    loss = objective(beta)
    for _ in range(30):
        p = probability(problem.offset + beta @ design)
        rooted = design * np.sqrt(problem.weight * p * (1 - p))
        hessian = rooted @ rooted.T
        hessian.flat[:: len(design) + 1] += precision
        factor = cholesky(hessian.T, lower=True, overwrite_a=True, check_finite=False)
        gradient = design @ (problem.weight * (problem.target - p)) - precision * beta
        step = cho_solve((factor, True), gradient, check_finite=False)
        for _ in range(20):
            if (lower := objective(beta + step)) <= loss:
                break
            step /= 2
        beta, loss, improvement = beta + step, lower, loss - lower
        if improvement < 0.1:
            break
    occam = np.log(factor.diagonal()).sum() - 0.5 * np.log(precision).sum()
    return Average(design, proven, spread, beta, factor, problem.offset + beta @ design, -loss - occam)


def _directions(terms: Terms, rules: Rules, problem: Problem) -> Array:
    """Features with unit prior variance whose sum has the same prior as the simple terms' sum."""
    variance = _prior(terms, rules, problem)
    features = terms.values[variance > 0] * np.sqrt(variance[variance > 0], dtype=np.float32)[:, None]
    anchors = min(problem.rows, _RANK)
    if len(features) <= anchors:
        return features
    # Nystrom's method, which is exact when every row is an anchor.
    rows = np.linspace(0, problem.rows - 1, anchors).astype(np.intp)
    covariance = ((features if anchors == problem.rows else features[:, rows]).T @ features).astype(
        np.float64
    )
    among = covariance[:, rows]
    factor = cholesky(
        among + 1e-5 * np.trace(among) / anchors**0.5 * np.eye(anchors), lower=True, check_finite=False
    )
    return solve_triangular(factor, covariance, lower=True, check_finite=False)


def _prior(terms: Terms, rules: Rules, problem: Problem) -> Array:
    """Each source (a column, or a vector's reduction) shares its variance among its reshapings."""
    sources = [_source(expression, rules) for expression in terms.expressions]
    numbers = {source: number for number, source in enumerate(dict.fromkeys([None, *sources]))}
    group = np.array([numbers[source] for source in sources])
    squares = terms.values * terms.values
    share = problem.weight / problem.weight.sum()
    # Long terms, steps and terms that rest on a few outlying rows all get less.
    weight = (
        terms.simple * np.exp(-0.15 * terms.charges) / np.sqrt((squares * squares) @ share.astype(np.float32))
    )
    weight *= [0.3 if isinstance(item, Apply) and is_flag(item) else 1.0 for item in terms.expressions]
    weight /= np.bincount(group, weight)[group] + 1e-300
    weight *= np.exp(
        -0.5 * np.array([0.0 if source is None else rules.charge(source) for source in numbers])
    )[group]
    single = group > 0
    weight[single] *= np.sqrt(0.5 + terms.gains[single])
    weight[single] /= weight[single].sum() + 1e-300
    weight[~single] *= _PAIR_SHARE
    return weight


def _source(expression: Expression, rules: Rules) -> Expression | None:
    """The one scalar that a term reshapes; None if it combines several."""
    if not isinstance(expression, Apply) or rules.stated(expression):
        return expression
    operands = [argument for argument in expression.arguments if not isinstance(argument, Const)]
    if any(slot.shape == "vector" for slot in expression.primitive.operands):
        return expression
    return _source(operands[0], rules) if len(operands) == 1 else None
