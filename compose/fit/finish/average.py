"""The long program: the mean of all sums of terms, each weighted by its posterior under a Gaussian prior.

Every simple term gets a little prior variance, so weak evidence is shared out rather than staked on one
term. A composed term gets a wide prior of its own, but only after it has paid for its search.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from compose.envs.likelihoods.logistic import probability
from compose.envs.problem import Problem
from compose.fit.finish.terms import Terms
from compose.fit.finish.weigh import log_loss
from compose.primitives.kinds import Array
from compose.primitives.program import TERM_OVERHEAD

_SPREADS = (0.5, 1.0, 3.0, 9.0, 27.0, 81.0, 243.0)  # prior variances of the simple terms' sum
_WIDE = 16.0  # the squared scale of the Cauchy prior of a term that has paid its way
_INTERCEPT = 50.0
_MARGIN = 1.0  # nats by which a term must beat its charge
_CLEAR_LEAD = 12.0  # nats by which a long law must beat the shrunk sum to stand alone; less if it is short
_PLAIN_LAW = 11.0  # the charge of about two operations on three columns
_MOST_PROVEN = 8


@dataclass(frozen=True)
class Average:
    """The Laplace approximation to the posterior, given the prior."""

    design: Array  # (features, rows): the intercept, the simple terms' directions if any, the proven terms
    proven: tuple[int, ...]
    spread: int  # an index into _SPREADS
    coefficients: Array
    factor: Array  # the Cholesky factor of the posterior's precision
    log_odds: Array  # of each row, offset included
    evidence: float  # the log marginal likelihood, less the charges of the proven terms
    lawful: bool  # whether it consists of proven terms alone

    def resampled(self, problem: Problem, count: int, rng: np.random.Generator) -> Array:
        """(count, rows): the log-odds after one Newton step on each of `count` reweightings of the rows."""
        residual = np.sqrt(problem.weight) * (problem.target - probability(self.log_odds))
        gradients = self.design @ ((rng.exponential(size=(problem.rows, count)) - 1) * residual[:, None])
        return self.log_odds + cho_solve((self.factor, True), gradients, check_finite=False).T @ self.design


@dataclass
class Averager:
    """Chooses by the evidence: how much to shrink, which terms have paid, and whether those suffice."""

    terms: Terms
    problem: Problem
    required: int  # the first terms, which count as proven for free
    room: float  # nodes

    def best(self, directions: Array) -> Average:
        terms, given = self.terms, tuple(range(self.required))
        shrunk = self._best_spread(self._fit(directions, given, 2))
        mixed = self._prove(shrunk, terms.stated | (terms.sizes > 1 + TERM_OVERHEAD))
        law = self._prove(self._fit(directions[:0], given, 0), np.ones(len(terms), bool))
        if len(law.proven) == self.required:
            return mixed
        lead, charge = law.evidence - shrunk.evidence, terms.charges[list(law.proven[self.required :])].sum()
        # Getting a handful of rows right proves little, so a rare class allows only a shorter law.
        rarer = min(
            self.problem.weight @ self.problem.target, self.problem.weight @ (1 - self.problem.target)
        )
        if charge <= min(_PLAIN_LAW, rarer / 3) and lead > -6 and self._flawless(law):
            return law
        if lead < 0 or mixed.evidence > law.evidence + _CLEAR_LEAD / 3:
            return mixed
        if lead < np.clip(0.6 * charge, _CLEAR_LEAD / 3, _CLEAR_LEAD):
            if terms.boxes.any():
                return mixed  # boxes already hedge towards steps
            # In doubt, hedge: a law alone ranks no rows within its steps, and may owe its lead to luck.
            share = probability(np.array((lead - 5) / 4))
            log_odds = share * law.log_odds + (1 - share) * shrunk.log_odds
            return replace(shrunk, proven=law.proven, log_odds=log_odds, evidence=law.evidence)
        both = self._best_spread(self._fit(directions, law.proven, 0))
        return both if both.evidence > law.evidence + _CLEAR_LEAD / 2 else law

    def _flawless(self, fitted: Average) -> bool:
        """Whether it gets every row right. Then no sum can do better, though one may be as likely."""
        right = np.where(fitted.log_odds > 0, self.problem.target, 1 - self.problem.target)
        return bool((right == 1).all())

    def _prove(self, best: Average, eligible: Array) -> Average:
        """Add terms while one pays its charge."""
        sizes = self.terms.sizes
        while len(best.proven) < self.required + _MOST_PROVEN:
            allowed = eligible & (sizes <= self.room - sizes[list(best.proven)].sum())
            allowed[list(best.proven)] = False
            directions = best.design[1 : len(best.design) - len(best.proven)]
            trials = [
                self._fit(directions, (*best.proven, index), best.spread, best.coefficients)
                for index in self._promising(best, np.flatnonzero(allowed))
            ]
            trial = max(trials, key=lambda trial: trial.evidence, default=best)
            if trial.evidence < best.evidence + _MARGIN:
                break
            best = trial if trial.lawful else self._best_spread(trial)
        return best

    def _promising(self, fitted: Average, indices: Array) -> list[int]:
        """The few terms worth an exact trial: the best net of the current sum, and the best on their own."""
        terms, problem, p = self.terms, self.problem, probability(fitted.log_odds)
        values = terms.values[indices]
        weighted = values * (problem.weight * p * (1 - p)).astype(np.float32)
        overlaps = fitted.design.astype(np.float32) @ weighted.T
        shared = solve_triangular(fitted.factor.astype(np.float32), overlaps, lower=True, check_finite=False)
        curvature = np.einsum("tn,tn->t", weighted, values) - (shared**2).sum(axis=0) + 0.1
        gradient = values @ (problem.weight * (problem.target - p)).astype(np.float32)
        # Second order falls short of a strong term's gain, hence the benefit of the doubt.
        rankings = [1.3 * gradient**2 / (2 * curvature) - terms.charges[indices] - _MARGIN]
        if fitted.lawful and len(fitted.proven) == self.required:
            rankings.append(terms.worth[indices])
        right = gradient * terms.signs[indices] >= 0
        chosen = [
            int(indices[place])
            for ranking in rankings
            for place in np.argsort(-ranking * right)[: 4 if fitted.lawful else 1]
            if ranking[place] * right[place] > 0
        ]
        return list(dict.fromkeys(chosen))

    def _best_spread(self, best: Average) -> Average:
        directions = best.design[1 : len(best.design) - len(best.proven)]
        for step in (1, -1):
            first = best.spread
            while 0 <= best.spread + step < len(_SPREADS):
                trial = self._fit(directions, best.proven, best.spread + step, best.coefficients)
                if trial.evidence <= best.evidence:
                    break
                best = trial
            if best.spread != first:
                break
        return best

    def _fit(
        self, directions: Array, proven: tuple[int, ...], spread: int, start: Array | None = None
    ) -> Average:
        """Newton's method. Cauchy tails let a proven term grow as steep as a real law needs."""
        problem = self.problem
        design = np.vstack([np.ones(problem.rows), directions, self.terms.values[list(proven)]])
        wide = len(design) - len(proven)
        precision = np.full(len(design), 1 / _SPREADS[spread])
        precision[0] = 1 / _INTERCEPT

        def objective(beta: Array) -> float:
            prior = 0.5 * precision[:wide] @ beta[:wide] ** 2 + np.log1p(beta[wide:] ** 2 / _WIDE).sum()
            return log_loss(problem.offset + beta @ design, problem) + float(prior)

        rough = design.astype(np.float32) if len(directions) else design  # enough for a step's direction
        beta = np.zeros(len(design))
        if start is not None:
            beta[: len(start)] = start
        loss = objective(beta)
        for _ in range(30):
            precision[wide:] = 2 / (_WIDE + beta[wide:] ** 2)
            p = probability(problem.offset + beta @ design)
            rooted = rough * np.sqrt(problem.weight * p * (1 - p)).astype(rough.dtype)
            hessian = (rooted @ rooted.T).astype(np.float64)
            hessian.flat[:: len(design) + 1] += precision + 1e-5 * hessian.diagonal()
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
        occam = np.log(factor.diagonal()).sum() - 0.5 * np.log(precision[:wide]).sum()
        occam += 0.5 * len(proven) * np.log(np.pi * _WIDE / 2)
        charged = self.terms.charges[list(proven[self.required :])].sum()
        return Average(
            design,
            proven,
            spread,
            beta,
            factor,
            problem.offset + beta @ design,
            -loss - occam - charged,
            not len(directions),
        )
