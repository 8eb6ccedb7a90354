"""What the game is played for: the log loss that a term removes, given the terms kept so far."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import entr, logit

from compose.envs.likelihoods import Binary
from compose.envs.problem import Problem
from compose.envs.scoring import kernel
from compose.envs.scoring.kernel import CUT, LOG, RANK, VALUE, VIEWS
from compose.primitives.kinds import Array

CHARGE_RATE = 0.6  # many formulas give much the same output, so luck gains less than their charge
RIDGE = 0.02  # on standardised terms: just enough to keep a perfect rule's weight finite
_MARGIN = 0.01  # of terms that sort the rows equally well, prefer the one that parts the classes widely


class Slopes(NamedTuple):
    """A loss to second order in each row's score, in the form that the kernel takes."""

    residual: Array
    curvature: Array

    @staticmethod
    def of(residual: Array, curvature: Array) -> Slopes:
        total = curvature.sum()
        residual = (residual - residual.sum() * curvature / total) / np.sqrt(2 * total)
        return Slopes(residual.astype(np.float32), (curvature / total).astype(np.float32))


class Examined(NamedTuple):
    """Each array has one entry a candidate."""

    promise: Array  # the gain of its best monotone function; -inf if it is undefined or constant
    gains: Array  # (candidates, VIEWS)
    orders: Array  # equal for candidates that sort the rows alike; opposite for the reverse
    splits: Array  # the split of the classes that it tells apart best
    cuts: Array  # the row at that split's best threshold


class Objective:
    """Any likelihood is scored through two-class splits: each class against the rest, or, where the classes
    share one score, the classes above each place against those below.
    """

    def __init__(self, problem: Problem, kept: Array) -> None:
        likelihood, null = problem.likelihood, problem.null
        self.centres, self.scales = kept.mean(axis=1), kept.std(axis=1) + 1e-300
        standard = (kept - self.centres[:, None]) / self.scales[:, None]
        self.fit = likelihood.fit(standard, RIDGE, null.coefficients) if len(kept) else null
        shares, weight = likelihood.shares, problem.weight
        self.full_score = max(null.loss - entr(shares).sum(axis=0) @ weight, 1e-9)  # of a perfect program
        self.gain = null.loss - self.fit.loss  # of the kept terms alone
        parts = np.array([shares, likelihood.predict(self.fit.scores)])
        if likelihood.outputs == 1:
            parts = parts[:, :0:-1].cumsum(axis=1)
        targets, expected = parts[0].clip(0, 1), parts[1].clip(1e-6, 1 - 1e-6)
        self.splits = [Binary(target, weight, logit(p)) for target, p in zip(targets, expected, strict=True)]
        # The splits overlap, so their gains are scaled until perfection in all is the whole loss.
        losses = [s.loss(s.offset[None]) - entr(s.shares).sum(axis=0) @ weight for s in self.splits]
        self._share = (self.full_score - self.gain) / max(sum(losses), 1e-9) if len(losses) > 1 else 1.0
        # A floor under the curvature keeps one confidently wrong row from dominating the gains.
        curvatures = weight * (expected * (1 - expected) + (0.01 if len(kept) else 0.0))
        residuals = weight * (targets - expected)
        self.slopes = [Slopes.of(r * self._share**0.5, h) for r, h in zip(residuals, curvatures, strict=True)]
        self._tables = [
            np.column_stack([r, h, weight, weight * p, _noise(problem.rows)])
            for r, h, p in zip(residuals, curvatures, expected, strict=True)
        ]

    def nominate(self, block: Array, slopes: list[Slopes] | None = None) -> Array:
        """(candidates, VIEWS): the gains that take one pass. `slopes` may weigh the rows otherwise."""
        gains = np.zeros((len(block), VIEWS))
        for residual, curvature in slopes or self.slopes:
            kernel.block_gains(block, residual, curvature, gains)
        return gains

    def examine(self, block: Array) -> Examined:
        """Sort each candidate's rows, and fill in all its gains."""
        block = np.require(block, np.float32, ["C", "W"])
        gains, keys = self.nominate(block), np.empty(block.shape, np.int64)
        kernel.sort_keys(block, keys)
        keys.sort(axis=1)
        results = np.empty((len(self._tables), 4, len(block)))
        for table, result in zip(self._tables, results, strict=True):
            kernel.ordered_gains(keys, table, result)
        gains[:, RANK : CUT + 1] = self._share * results[:, :2].sum(axis=0).T
        promise = (1 - _MARGIN) * gains[:, RANK] + _MARGIN * np.maximum(gains[:, VALUE], gains[:, LOG])
        splits = results[:, 0].argmax(axis=0)
        cuts = results[splits, 2, np.arange(len(block))].astype(np.intp)
        return Examined(promise, gains, results[0, 3], splits, cuts)


@lru_cache(maxsize=8)
def _noise(rows: int) -> Array:
    """A fixed random direction with mean 0: equal outputs have equal products with it."""
    noise = np.random.default_rng(0).standard_normal(rows)
    return noise - noise.mean()
