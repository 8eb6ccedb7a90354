"""The reference model: the best prediction that the terms allow, however long its formula would be.

Every simple term gets a little prior variance, so weak evidence is shared out rather than staked on one
term. A term is proven once it raises the evidence by more than its charge, and then gets a wide prior of
its own. A law is a few proven terms with nothing beside them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from compose.envs.likelihoods import Fit, probability
from compose.envs.problem import Problem
from compose.fit.finish.prior import Prior
from compose.fit.finish.terms import Terms
from compose.primitives.expression import Apply
from compose.primitives.kinds import Array
from compose.primitives.program import TERM_OVERHEAD

_VARIANCES = (0.5, 1.0, 3.0, 9.0, 27.0, 81.0, 243.0)  # of the simple terms' sum; the evidence picks one
_WIDE = 16.0  # the squared scale of a proven term's Cauchy prior: odds ratios up to 50 a deviation are usual
_INTERCEPT_RIDGE = 1e-3
_TOLERANCE = 0.1  # nats; evidence is compared in whole ones
_EXACTNESS = 3.0  # nats; 6 recovers the same laws
_MARGIN = 1.0  # nats by which a term must beat its charge
_LEAD = 3.0  # nats by which a law must beat the shrunk sum; on public tables, luck gives it up to 2
_SLIPS = 0.15  # errors for each row outside the commonest class: 7% of the labels, if the classes are even
_PLAIN_LAW = 11.0  # the charge of about two operations on three columns
_MOST_PROVEN = 8  # bounds the time; more would not fit in a formula that is meant to be read


@dataclass(frozen=True)
class Reference:
    """The Laplace approximation to a posterior."""

    features: Array  # (features, rows): the simple terms' directions if any, then the proven terms
    proven: tuple[int, ...]
    shrinkage: int  # an index into _VARIANCES
    fit: Fit
    evidence: float  # the log marginal likelihood, less the charges of the proven terms

    @property
    def directions(self) -> Array:
        return self.features[: len(self.features) - len(self.proven)]

    @property
    def is_law(self) -> bool:
        return not len(self.directions)

    def whitened(self) -> Array:
        """(outputs, coefficients, rows): a row's score is off by its column times standard normal errors."""
        intercepts = self.fit.coefficients.shape[1] - len(self.features)
        design = np.pad(self.features, ((intercepts, 0), (0, 0)), constant_values=1 / intercepts)
        factors = self.fit.factors.astype(design.dtype)
        return np.array([solve_triangular(item, design, lower=True, check_finite=False) for item in factors])


@dataclass
class Chooser:
    """Chooses by the evidence: how much to shrink, which terms are proven, and whether those suffice."""

    terms: Terms
    problem: Problem
    required: int  # the first terms, which count as proven for free
    room: float  # nodes

    def best(self, prior: Prior) -> Reference:
        terms, given, directions = self.terms, tuple(range(self.required)), prior.directions(prior.variances)
        shrunk = self._best_shrinkage(self.fit(directions, given, 2))
        mixed = self._prove(shrunk, terms.stated | ~terms.simple | (terms.sizes > 1 + TERM_OVERHEAD))
        law = self._best_law(self.fit(directions[:0], given))
        if len(law.proven) == self.required:
            return self._focused(mixed, prior)
        lead, charge = law.evidence - shrunk.evidence, terms.charges[list(law.proven[self.required :])].sum()
        wrong, rare = errors(self.problem, law.fit.scores), minority(self.problem)
        # Getting a handful of rows right proves little, so a rare class allows only a shorter law.
        plain = charge <= min(_PLAIN_LAW, rare / 3) and lead > -2 * _LEAD
        if not wrong and (plain or (terms.exact.any() and lead > 0)):
            return law
        # One sharp rule that gets all but a few labels right is the better account, even of a near tie.
        slips = len(law.proven) == 1 and terms.steps[law.proven[0]] and 0 < wrong <= _SLIPS * rare
        outdone = mixed.evidence > max(law.evidence, shrunk.evidence) + _LEAD + _MARGIN
        if lead > (-_LEAD if slips else _LEAD) and not outdone:
            both = self._best_shrinkage(self.fit(directions, law.proven))
            return self._focused(both, prior) if both.evidence > law.evidence + 2 * _LEAD else law
        # In doubt, average by the evidence.
        share, mixed = probability(np.array(law.evidence - mixed.evidence)), self._focused(mixed, prior)
        scores = share * law.fit.scores + (1 - share) * mixed.fit.scores
        if lead > -_LEAD and mixed.proven == given and np.isin(law.proven[self.required :], terms.bare).all():
            # Plain columns say nearly all, so they come first. Else near twins of them would share the work.
            mixed = replace(self.fit(mixed.directions, law.proven, mixed.shrinkage), evidence=mixed.evidence)
        return replace(mixed, fit=mixed.fit._replace(scores=scores))

    def _focused(self, best: Reference, prior: Prior) -> Reference:
        """With less variance for the sources that it made little use of. The evidence stays as it was."""
        if best.is_law:
            return best
        variances = prior.focused(_VARIANCES[best.shrinkage], *self._score_test(best, self.terms.values))
        focused = self.fit(prior.directions(variances), best.proven, best.shrinkage)
        return replace(focused, evidence=best.evidence)

    def _best_law(self, start: Reference) -> Reference:
        terms = self.terms
        law = self._pruned(self._prove(start, np.ones(len(terms), bool)))
        columns = np.array([not isinstance(item, Apply) for item in terms.expressions])
        if not columns[list(law.proven[self.required :])].all():
            # One long term may have snatched what two plain columns say more cheaply.
            law = max(law, self._prove(start, columns), key=lambda item: item.evidence)
        exact = [index for index in np.flatnonzero(terms.exact).tolist() if index >= self.required]
        if not exact or terms.sizes[[*start.proven, *exact]].sum() > self.room:
            return law
        rule = self.fit(start.directions, (*start.proven, *exact))
        kept = (rule.fit.coefficients[-1, -len(exact) :] * terms.signs[exact] >= 0).all()
        if not (kept and flawless(self.problem, rule.fit.scores)):
            return law
        rivals = [law, rule] if flawless(self.problem, law.fit.scores) else [rule]
        return min(rivals, key=lambda item: (len(set(terms.uses[:, item.proven].flat)), -item.evidence))

    def _prove(self, best: Reference, eligible: Array) -> Reference:
        """Add terms while one pays its charge."""
        sizes = self.terms.sizes
        while len(best.proven) < self.required + _MOST_PROVEN:
            allowed = eligible & (sizes <= self.room - sizes[list(best.proven)].sum())
            allowed[list(best.proven)] = False
            trials = [
                self.fit(best.directions, (*best.proven, index), best.shrinkage, best.fit.coefficients)
                for index in self._promising(best, np.flatnonzero(allowed))
            ]
            trial = max(trials, key=self._merit, default=best)
            if trial.evidence < best.evidence + _MARGIN:
                break
            best = self._best_shrinkage(trial)
        return best

    def _merit(self, trial: Reference) -> float:
        """The evidence, and more for a flawless law: the prior on weights underrates exact labels."""
        return trial.evidence + _EXACTNESS * (trial.is_law and flawless(self.problem, trial.fit.scores))

    def _pruned(self, law: Reference) -> Reference:
        """The law without the terms that later ones have made needless."""
        for index in law.proven[self.required : -1]:
            trial = self.fit(law.directions, tuple(other for other in law.proven if other != index))
            law = trial if trial.evidence + _MARGIN > law.evidence else law
        return law

    def _promising(self, fitted: Reference, indices: Array) -> list[int]:
        """The few terms worth an exact trial: the best by a score test, and the best on their own."""
        terms, likelihood = self.terms, self.problem.likelihood
        slopes, information = self._score_test(fitted, terms.values[indices])
        gains = (slopes**2 / (2 * (information + 2 / _WIDE))).sum(axis=0) - 0.5 * (likelihood.outputs - 1)
        # Second order falls short of a strong term's gain, hence the benefit of the doubt.
        rankings = [1.3 * gains - _MARGIN]
        if fitted.is_law and len(fitted.proven) == self.required:
            rankings.append(terms.tuned_gains[indices])
        right = slopes[-1] * terms.signs[indices] >= 0
        surpluses = [np.where(right, ranking - terms.charges[indices], 0) for ranking in rankings]
        chosen = [
            int(indices[place])
            for surplus in surpluses
            for place in np.argsort(-surplus)[: 4 if fitted.is_law else 1]  # a law's trials are cheap
            if surplus[place] > 0
        ]
        return list(dict.fromkeys(chosen))

    def _score_test(self, fitted: Reference, values: Array) -> tuple[Array, Array]:
        """(outputs, terms): the likelihood's slope in each term, and its information beyond the fit."""
        likelihood, scores = self.problem.likelihood, fitted.fit.scores
        curvature = likelihood.curvature(scores).astype(np.float32)
        information = curvature @ (values**2).T
        for line, whitened, weight in zip(information, fitted.whitened(), curvature, strict=True):
            line -= (((whitened * weight).astype(np.float32) @ values.T) ** 2).sum(axis=0)
        return likelihood.gradient(scores).astype(np.float32) @ values.T, information

    def _best_shrinkage(self, best: Reference) -> Reference:
        first = best.shrinkage
        for step in () if best.is_law else (1, -1):
            while 0 <= best.shrinkage + step < len(_VARIANCES):
                trial = self.fit(best.directions, best.proven, best.shrinkage + step, best.fit.coefficients)
                if trial.evidence <= best.evidence:
                    break
                best = trial
            if best.shrinkage != first:
                break
        return best

    def fit(
        self, directions: Array, proven: tuple[int, ...], shrinkage: int = 0, start: Array | None = None
    ) -> Reference:
        likelihood, outputs = self.problem.likelihood, self.problem.likelihood.outputs
        features = np.vstack([directions, self.terms.values[list(proven)]])
        features = features if len(directions) else features.astype(np.float64)  # a law can be very steep
        ridge = np.repeat([1 / _VARIANCES[shrinkage], 2 / _WIDE], [len(directions), len(proven)])
        fit = likelihood.fit(
            features, ridge, start, intercept_ridge=_INTERCEPT_RIDGE, heavy=len(proven), tolerance=_TOLERANCE
        )
        # Occam's factor. The last part is a Cauchy density's constant, against the normal's with that ridge.
        occam = np.log(fit.factors.diagonal(axis1=1, axis2=2)).sum() / outputs
        occam += -0.5 * np.log(ridge).sum() + 0.5 * len(proven) * np.log(np.pi)
        free = max(outputs - 1, 1)  # a softmax ignores what all classes share
        charge = self.terms.charges[list(proven[self.required :])].sum()
        return Reference(features, proven, shrinkage, fit, -fit.loss - fit.penalty - free * occam - charge)


def minority(problem: Problem) -> float:
    """The rows that are not of the commonest class."""
    return float(problem.weight.sum() - (problem.likelihood.shares @ problem.weight).max())


def errors(problem: Problem, scores: Array) -> float:
    """How many rows these scores get wrong."""
    likeliest = problem.likelihood.predict(scores).argmax(axis=0)
    return float(problem.weight @ (1 - problem.likelihood.shares[likeliest, np.arange(problem.rows)]))


def flawless(problem: Problem, scores: Array) -> bool:
    return not errors(problem, scores)
