"""What the game is played for: log loss less a charge (the default), or the paper's accuracy."""

from __future__ import annotations

from copy import copy
from functools import lru_cache
from math import log
from typing import Protocol

import numpy as np

from compose.envs.likelihoods.logistic import fit_logistic, probability
from compose.envs.problem import Problem
from compose.envs.scoring import kernel
from compose.envs.scoring.kernel import VALUE, VIEWS
from compose.primitives.kinds import Array

_RIDGE = 0.02  # on standardised terms: just enough to keep a perfect rule's weight finite


class Objective(Protocol):
    """Scores candidates, given the values of the terms kept so far."""

    composes_freely: bool  # whether moves may bring in constants and ready-made operands
    charge_rate: float  # score lost for each nat of charge
    full_score: float  # the gain of a perfect program
    gain: float  # of the kept terms alone

    def __init__(self, problem: Problem, kept: Array) -> None: ...

    def nominate(self, block: Array, gains: Array) -> None:
        """Fill in quick gains for a whole block."""

    def examine(self, block: Array, gains: Array) -> Array:
        """Complete the gains of a few nominees. Returns three lines: their promise, a number that is equal
        for terms that the finishing step cannot tell apart, and one that is equal for equal outputs.
        """


class LogLoss:
    composes_freely = True
    charge_rate = 0.6

    def __init__(self, problem: Problem, kept: Array) -> None:
        null = fit_logistic(kept[:0], problem, 0.0)
        self.centres, self.scales = kept.mean(axis=1), kept.std(axis=1) + 1e-300
        standard = (kept - self.centres[:, None]) / self.scales[:, None]
        self.fit = fit_logistic(standard, problem, _RIDGE, null.coefficients) if len(kept) else null
        self.full_score, self.gain = max(null.loss, 1e-9), null.loss - self.fit.loss
        p = np.clip(probability(self.fit.log_odds), 1e-6, 1 - 1e-6)
        weight = problem.weight
        # A floor under the curvature keeps one confidently wrong row from dominating the gains.
        curvature = weight * (p * (1 - p) + (0.01 if len(kept) else 0.0))
        residual = weight * (problem.target - p)
        total = curvature.sum()
        residual = (residual - residual.sum() * curvature / total) / np.sqrt(2 * total)
        curvature /= total
        columns = [residual, curvature, _noise(len(p)), weight, weight * p, weight * problem.target]
        self._table = np.column_stack([*columns, residual**2 / (curvature + 1e-300) + 1e-12])
        self._totals = self._table.sum(axis=0)
        self.residual, self.curvature = residual.astype(np.float32), curvature.astype(np.float32)

    def focused(self, margin: Array, problem: Problem) -> LogLoss:
        """The same objective, but nominating by the rows near a rule's boundary, where `margin` is 0.

        Over all rows a near miss and the true rule correlate about equally with the labels. This is the
        loss to second order around the rule instead.
        """
        log_odds = (margin * (4 / (np.median(np.abs(margin)) + 1e-300))).clip(-8, 8)
        log_odds *= np.sign(self.residual @ log_odds)
        p = probability(log_odds)
        curvature = problem.weight * (p * (1 - p) + 0.003)
        centred = log_odds - curvature @ log_odds / curvature.sum()
        believed = np.minimum(1, 12 * p * (1 - p) + 0.2)  # a label far on the wrong side is likely flipped
        residual = curvature * centred + believed * problem.weight * (problem.target - p)
        curvature /= curvature.sum()
        residual -= residual.sum() * curvature
        # Scale the rule's own gain to half the full score, unless that lets other gains outgrow the labels.
        to_half = np.sqrt(0.5 * self.full_score * (curvature @ centred**2)) / abs(residual @ centred)
        residual *= np.fmin(to_half, np.sqrt(1.5 * self._totals[-1] / (residual**2 / curvature).sum()))
        focused = copy(self)
        focused.residual, focused.curvature = residual.astype(np.float32), curvature.astype(np.float32)
        return focused

    def nominate(self, block: Array, gains: Array) -> None:
        by_row = not block.flags.c_contiguous and len(block) <= kernel.BATCH
        (kernel.block_gains_by_row if by_row else kernel.block_gains)(
            block, self.residual, self.curvature, gains
        )

    def examine(self, block: Array, gains: Array) -> Array:
        keys, results = np.empty(block.shape, np.int64), np.empty((3, len(block)))
        kernel.sort_keys(block, keys)
        keys.sort(axis=1)
        kernel.ordered_gains(keys, self._table, self._totals, gains, results)
        return results


class Accuracy:
    """The share of rows whose output equals their label, -1 or +1, less 0.1 a move of Table 1."""

    composes_freely = False
    charge_rate = 0.1 / log(19)  # a move is charged the log of the library's size
    full_score = 1.0

    def __init__(self, problem: Problem, kept: Array) -> None:
        self._labels = np.where(problem.target > 0.5, 1, -1).astype(np.float32)
        self._weight = problem.weight / problem.weight.sum()
        self.gain = float(self._weight @ (kept.sum(axis=0) == self._labels))

    def nominate(self, block: Array, gains: Array) -> None:
        kernel.block_accuracy(block, self._labels, self._weight, gains)

    def examine(self, block: Array, gains: Array) -> Array:
        keys = np.round(block @ (_noise(block.shape[1]) + 0.1), 4)  # off centre, so that a shift shows
        return np.array([gains[:, VALUE], keys, keys])


OBJECTIVES: dict[str, type[Objective]] = {"log_loss": LogLoss, "paper": Accuracy}


def assess(objective: Objective, block: Array) -> Array:
    """The promise of every candidate in a small block; -inf for one that is undefined or constant."""
    block = np.require(block, np.float32, ["C", "W"])
    gains = np.zeros((len(block), VIEWS))
    objective.nominate(block, gains)
    return np.where(np.isfinite(gains[:, VALUE]), objective.examine(block, gains)[0], -np.inf)


@lru_cache(maxsize=8)
def _noise(rows: int) -> Array:
    """A fixed random direction with mean 0: equal outputs have equal products with it."""
    noise = np.random.default_rng(0).standard_normal(rows)
    return noise - noise.mean()
