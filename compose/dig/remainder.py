"""What the digs say of the ranking, and so of the targets that remain.

Every prediction is on record before its hole is dug. The ranking may be off in level and in slope, and some
targets may measure like any clutter. Each such error is a hypothesis, weighed by how well it foretold the
digs. Holes drawn at random from below the line are what tells them apart at the bottom of the list.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from compose.dig.equations import Array, expit, logit
from compose.dig.state import EMPTY, OPEN, TARGET, State

_PIVOT = -3.0  # a change of slope leaves these log-odds, near the usual stop line, as they are
_TELLING = 0.2  # holes likelier than this say little of the remainder
_LEVEL, _SLOPE = 0.5, 0.25  # prior deviations of the error in level, and in the log of the slope
_STEEPER = (
    1.25  # learners shrink towards the average, so the bottom of a list is usually emptier than it says
)
_DRIFT = 0.2  # how far the remainder's log-odds may differ from those of the holes dug, however many
# Targets that measure like clutter, as a share of those found, each with its prior probability.
_HIDDEN = {0.0: 0.65, 0.02: 0.18, 0.05: 0.09, 0.1: 0.05, 0.2: 0.02, 0.4: 0.01}
_DRAWS = 1000


class Remainder(NamedTuple):
    expected: float
    interval: tuple[int, int]  # 90%
    miss_cost: float  # expected


def _grouped(probability: Array, *weights: Array) -> tuple[Array, ...]:
    """Log-odds in steps of a quarter: each step's value, its count, and its sum of each of `weights`."""
    steps = np.round(4 * logit(probability)).astype(np.intp)
    low = steps.min(initial=0)
    counts = np.bincount(steps - low)
    used = np.flatnonzero(counts)
    return (used + low) / 4, counts[used], *(np.bincount(steps - low, w)[used] for w in weights)


def _log_likelihood(rates: Array, holes: Array, hits: Array) -> Array:
    rates = rates.clip(1e-12, 1 - 1e-12)
    return np.log(rates) @ hits + np.log1p(-rates) @ (holes - hits)


def _grid(*axes: Array) -> list[Array]:
    return [axis.reshape(-1, 1) for axis in np.meshgrid(*axes)]


@lru_cache(maxsize=2)
def remainder(state: State, among_open: bool = False) -> Remainder:
    """Of all that lies in the ground, or of what can still be dug. Seeds are left aside."""
    left = (state.having(OPEN) if among_open else ~state.having(EMPTY, TARGET)) & ~state.flags["qc"]
    probability, miss_cost, rng = state.probability[left], state.miss_cost[left], np.random.default_rng(0)
    log_odds, holes, costs = _grouped(probability, miss_cost)
    if state.rules.method == "paper":  # the learner's word is final
        rates = expit(log_odds + rng.normal(0, np.hypot(_LEVEL, (1 + state.found) ** -0.5), (_DRAWS, 1)))
        expected, cost = float(probability.sum()), float(probability @ miss_cost)
    else:
        rates = _rates(state, log_odds, rng)
        expected, cost = float(rates.mean(axis=0) @ holes), float(rates.mean(axis=0) @ costs)
    low, high = np.sort(rng.binomial(holes, rates).sum(axis=1))[[_DRAWS // 20, -1 - _DRAWS // 20]]
    return Remainder(
        expected, (min(int(low), int(expected)), max(int(high), int(np.ceil(expected - 1e-9)))), cost
    )


def _rates(state: State, log_odds: Array, rng: np.random.Generator) -> Array:
    """(draws, steps): the true share of targets at each step of the ranking, drawn from its posterior."""
    level, slope, kind = _grid(np.linspace(-4, 4, 25), np.linspace(-3, 3, 9), np.arange(len(_HIDDEN)))
    share, prior = np.array(list(_HIDDEN.items()))[kind[:, 0]].T
    hidden = (share * (state.found + 1) / len(state.ids))[:, None]

    def rates(at: Array, hypotheses: Array | slice, drift: Array | float = 0.0) -> Array:
        seen = (
            _PIVOT
            + _LEVEL * level[hypotheses]
            + _STEEPER * np.exp(_SLOPE * slope[hypotheses]) * (at - _PIVOT)
        )
        return 1 - (1 - expit(seen + drift)) * (1 - hidden[hypotheses])

    digs = state.digs
    telling = digs.probability < _TELLING
    said, holes, hits = _grouped(digs.probability[telling], digs.hit[telling])
    weight = _log_likelihood(rates(said, slice(None)), holes, hits) + np.log(prior)
    weight -= (level**2 + slope**2)[:, 0] / 2
    weight = np.exp(weight - weight.max()).cumsum()
    drawn = np.searchsorted(weight, (np.arange(_DRAWS) + 0.5) / _DRAWS * weight[-1])
    return rates(log_odds, drawn, rng.normal(0, _DRIFT, (_DRAWS, 1)))


def evidence_against_chance(probability: Array, hit: Array) -> float:
    """The log of an e-value: how much better these predictions, recalibrated, did than any one rate for all.

    If targets lie at random, it ever reaches k with a probability of at most 1/k, however often one looks
    (Wasserman, Ramdas and Balakrishnan's universal inference).
    """
    if not 0 < hit.sum() < len(hit):
        return 0.0
    said, holes, hits = _grouped(probability, hit)
    level, slope = _grid(np.linspace(-2, 2, 17), np.array([0.5, 0.75, 1, 1.4, 2]))
    mixture = _log_likelihood(expit(_PIVOT + level + slope * (said - _PIVOT)), holes, hits)
    chance = _log_likelihood(np.full(len(said), hit.mean()), holes, hits)
    return float(np.logaddexp.reduce(mixture) - np.log(len(mixture)) - chance)


def most_left(anomalies: int, digs: int, confidence: float) -> int:
    """The most targets that can be among these anomalies, if so many drawn at random are all empty."""
    targets = np.arange(max(anomalies - digs, 0))
    all_empty = np.cumprod((anomalies - digs - targets) / (anomalies - targets))  # with 1, 2, ... targets
    return int((all_empty > 1 - confidence).sum())
