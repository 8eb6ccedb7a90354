"""The prior over the weights of the simple terms.

Its shares were tuned on thin public tables, where halving or doubling any one moves the AUC by about 0.001.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from compose.envs.problem import Problem
from compose.fit.finish.terms import Terms
from compose.primitives.kinds import Array
from compose.primitives.program import TERM_OVERHEAD

_RANK = 320  # directions kept: all of them for a thin table, and a Newton step costs their square
_RANK_EACH_CLASS = 128  # several classes pay that square each, and 100 predict as well as 200
# Shares of the variance, against 1 for all the reshapings of single sources:
_PLAIN_SHARE = 0.6  # plain columns, since one may matter only as a correction to another
_PAIR_SHARE = 0.3  # terms in several sources
_BOX_SHARE = 1.2  # random boxes, which stand in for all interactions
_STEP_SHARE = 0.6  # of a threshold against a smooth reshaping; nature is seldom abrupt
_LENGTH_RATE = 0.15  # a reshaping's log share falls by this much for each nat of its charge
_FEW_COLUMNS = 48  # past this, the pairs that the labels picked are mostly luck
_EFFECT = 4.0  # the variance of a real effect, in squared standard errors: thin tables have weak ones


@dataclass
class Prior:
    terms: Terms
    problem: Problem

    def directions(self, variance: Array) -> Array:
        """Features with unit prior variance whose sum has the same prior as terms of these variances."""
        count = self.problem.rows
        features = (
            self.terms.values[variance > 0] * np.sqrt(variance[variance > 0], dtype=np.float32)[:, None]
        )
        anchors = min(count, _RANK if self.problem.likelihood.outputs == 1 else _RANK_EACH_CLASS)
        if len(features) <= anchors:
            return features
        # Nystrom's method, which is exact when every row is an anchor.
        rows = np.linspace(0, count - 1, anchors).astype(np.intp)
        covariance = ((features if anchors == count else features[:, rows]).T @ features).astype(np.float64)
        among = covariance[:, rows]
        among += 1e-5 * np.trace(among) / anchors**0.5 * np.eye(anchors)
        factor = cholesky(among, lower=True, check_finite=False)
        return solve_triangular(factor, covariance, lower=True, check_finite=False).astype(np.float32)

    def focused(self, scale: float, slopes: Array, information: Array) -> Array:
        """The variances, moved towards the sources that a fit under `scale` times them made use of.

        One step of MacKay's update, from each term's score test. A source's squared weights are set against
        its degrees of freedom, with one more of each, so that a faint source keeps the prior it had.
        """
        count = len(self.terms.sources) + 1
        used, expected = (
            1 + np.bincount(self._groups, scale * self.variances * part.sum(axis=0), count)
            for part in (slopes**2, np.maximum(information, 0))
        )
        return self.variances * np.where(self._groups > 0, (used / expected)[self._groups], 1)

    def irrelevance(self) -> Array:
        """(outputs, sources): the probability, from even odds, that a source on its own says nothing."""
        factors = np.exp(np.minimum(self._gains * _EFFECT / (1 + _EFFECT), 50)) / np.sqrt(1 + _EFFECT)
        count = len(self.terms.sources) + 1
        return 1 / (1 + np.array([np.bincount(self._groups, self._shares * f, count)[1:] for f in factors]))

    @cached_property
    def _gains(self) -> Array:
        """(outputs, terms): of each term on its own, to second order."""
        likelihood, scores = self.problem.likelihood, self.problem.null.scores
        slopes = likelihood.gradient(scores).astype(np.float32) @ self.terms.values.T
        return slopes**2 / (2 * likelihood.curvature(scores).sum(axis=1, keepdims=True) + 1e-12)

    @cached_property
    def _groups(self) -> Array:
        """The source that each term reshapes, counted from 1; 0 if it combines several."""
        return np.where(self.terms.uses[1] < 0, self.terms.uses[0] + 1, 0)

    @cached_property
    def _shares(self) -> Array:
        """Each term's share of its group."""
        terms = self.terms
        weight = np.exp(-_LENGTH_RATE * terms.charges) * (terms.simple & ~terms.boxes) / terms.kurtoses
        weight[terms.steps] *= _STEP_SHARE
        return weight / (np.bincount(self._groups, weight)[self._groups] + 1e-300)

    @cached_property
    def variances(self) -> Array:
        """Of each term's weight, up to a common scale."""
        terms, groups, single = self.terms, self._groups, self._groups > 0
        weight = self._shares * np.exp(-0.5 * np.array([0, *(item.charge for item in terms.sources)]))[groups]
        weight *= 0.5 + self._gains.mean(axis=0)  # in step with the effect's square
        # What the expert named shares as much variance as all the rest.
        named = np.array([False, *(item.stated for item in terms.sources)])[groups]
        for part in (single & named, single & ~named, ~single):
            weight[part] /= weight[part].sum() + 1e-300
        weight[~single] *= _PAIR_SHARE * min(1, _FEW_COLUMNS / len(self.problem.schema.fields)) ** 2
        plain = (terms.simple & (terms.sizes == 1 + TERM_OVERHEAD)) / terms.kurtoses
        weight += _PLAIN_SHARE * plain / (plain.sum() + 1e-300)
        # Equal weights on the boxes as printed, so a small box counts for little.
        spans = np.ptp(terms.values[terms.boxes], axis=1) ** -2.0
        weight[terms.boxes] = _BOX_SHARE * spans / (spans.sum() + 1e-300)
        return weight
