"""Scores with intervals, cut-offs and confusion tables. `truth` is each row's position among the classes."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.primitives.links import both_sides

CONFIDENCE = 0.95
_SMALLEST_PROBABILITY = 1e-15
_NEWTON_STEPS = 100  # five are usual; classes that barely overlap take a few dozen


@dataclass(frozen=True)
class Estimate:
    """A score, and each row's share of its error (the influence function over the number of rows)."""

    value: float
    influence: Array
    fewest: int = 0  # the rows that the score rests on, for when the data show no spread at all

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence)

    @classmethod
    def of_mean(cls, values: Array) -> "Estimate":
        """The mean of values that lie between 0 and 1."""
        return cls(float(values.mean()), (values - values.mean()) / len(values), len(values))

    def interval(self, groups: Array | None = None) -> tuple[float, float]:
        """A 95% interval. Rows of one group count as one draw."""
        shares = self.influence if groups is None else np.bincount(groups, self.influence)
        variance = float(shares @ shares) * len(shares) / max(1, len(shares) - 1)
        z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
        if groups is not None:
            from scipy.special import stdtrit

            z = float(stdtrit(max(1, len(shares) - 1), (1 + CONFIDENCE) / 2))
        if not self.fewest:
            return self.value - z * math.sqrt(variance), self.value + z * math.sqrt(variance)
        # Wilson's interval, at the number of coin flips with this variance, stays honest near 0 and 1.
        spread = self.value * (1 - self.value)
        flips = spread / variance if min(spread, variance) > 1e-14 else min(self.fewest, len(shares))
        centre = self.value + z * z / (2 * flips)
        margin = z * math.sqrt(max(spread, 0) / flips + (z / (2 * flips)) ** 2)
        scale = 1 + z * z / flips
        return max(0.0, (centre - margin) / scale), min(1.0, (centre + margin) / scale)


def _share_below(values: Array, others: Array) -> Array:
    others = np.sort(others)
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / (
        2 * len(others)
    )


def auc(truth: Array, probability: Array, folds: Array | None = None) -> Estimate | None:
    """The area under the ROC curve, or None with one class. More classes: the mean of each against the rest.

    The influence is DeLong's. Rows are compared only within a fold, since each fold has its own model
    (LeDell, Petersen and van der Laan, 2015).
    """
    parts, classes = [], range(probability.shape[1]) if probability.shape[1] > 2 else [1]
    for rows in (
        [np.arange(len(truth))] if folds is None else map(np.flatnonzero, folds == np.unique(folds)[:, None])
    ):
        for position in classes:
            hit = truth[rows] == position
            if hit.any() and not hit.all():
                parts.append((position, rows[hit], rows[~hit]))
    if not parts:
        return None if folds is None else auc(truth, probability)
    rows_of_class = np.zeros(probability.shape[1])
    for position, hits, others in parts:
        rows_of_class[position] += len(hits) + len(others)
    value, influence = 0.0, np.zeros(len(truth))
    for position, hits, others in parts:
        weight = (len(hits) + len(others)) / rows_of_class[position] / np.count_nonzero(rows_of_class)
        wins = _share_below(probability[hits, position], probability[others, position])
        losses = 1 - _share_below(probability[others, position], probability[hits, position])
        value += weight * float(wins.mean())
        for rows, places in ((hits, wins), (others, losses)):
            influence[rows] += weight * (places - wins.mean()) / math.sqrt(len(rows) * max(1, len(rows) - 1))
    return Estimate(min(value, 1.0), influence, int(np.unique(truth, return_counts=True)[1].min()))


def decide(probability: Array, cutoff: float) -> Array:
    return (
        (probability[:, 1] > cutoff).astype(np.intp) if probability.shape[1] == 2 else probability.argmax(1)
    )


def log_loss(truth: Array, probability: Array) -> float:
    return float(-np.log(np.maximum(probability[np.arange(len(truth)), truth], _SMALLEST_PROBABILITY)).mean())


def brier(truth: Array, probability: Array) -> Estimate:
    """Half the squared error summed over the classes: with two, the usual score; always from 0 to 1."""
    errors = ((probability - np.eye(probability.shape[1])[truth]) ** 2).sum(axis=1) / 2
    return replace(Estimate.of_mean(errors), fewest=0)


def recalibration(truth: Array, probability: Array) -> tuple[Estimate | None, Estimate | None]:
    """The calibration intercept and slope of two classes, ideally 0 and 1 (Cox, 1958).

    The intercept is the shift in log-odds that fits the labels best. The slope is that of a logistic
    regression on the log-odds, which has no finite value if they separate the classes.
    """
    if probability.shape[1] > 2 or truth.min() == truth.max():
        return None, None
    logs = np.log(np.maximum(probability, _SMALLEST_PROBABILITY))
    log_odds, ones = logs[:, 1] - logs[:, 0], np.ones(len(truth))
    hits, others = log_odds[truth == 1], log_odds[truth == 0]
    overlap = hits.min() < others.max() and others.min() < hits.max()
    slope = _last_coefficient(np.array([ones, log_odds]), truth, 0.0) if overlap else None
    return _last_coefficient(ones[None], truth, log_odds), slope


def _last_coefficient(design: Array, truth: Array, offset: Array | float) -> Estimate:
    """Of an unpenalised logistic regression. The search's own solver would make `score` load numba."""

    def loss(coefficients: Array) -> float:
        return float(np.logaddexp(0, (1 - 2 * truth) * (offset + coefficients @ design)).sum())

    coefficients = np.zeros(len(design))
    for _ in range(_NEWTON_STEPS):
        no, yes = both_sides(offset + coefficients @ design)
        influence = np.linalg.pinv((design * (no * yes)) @ design.T) @ (design * (truth - yes))
        step, before = influence.sum(axis=1), loss(coefficients)
        while loss(coefficients + step) > before:
            step /= 2
        coefficients += step
        if np.abs(step).max() < 1e-7:
            break
    return Estimate(float(coefficients[-1]), influence[-1])


def scores(
    truth: Array, probability: Array, cutoff: float, folds: Array | None = None, groups: Array | None = None
) -> dict[str, Any]:
    """Each score with its interval, or None where these rows cannot give it; and the log loss."""
    intercept, slope = recalibration(truth, probability)
    estimates = {
        "auc": auc(truth, probability, folds),
        "accuracy": Estimate.of_mean(1.0 * (decide(probability, cutoff) == truth)),
        "brier": brier(truth, probability),
        "calibration_intercept": intercept,
        "calibration_slope": slope,
    }
    result: dict[str, Any] = {}
    for name, estimate in estimates.items():
        result[name] = estimate and estimate.value
        result[f"{name}_interval"] = estimate and list(estimate.interval(groups))
    result["brier_interval"] = np.clip(result["brier_interval"], 0, 1).tolist()
    return result | {"log_loss": log_loss(truth, probability)}


def confusion(truth: Array, probability: Array, cutoff: float) -> dict[str, Any]:
    """Counts by true class (rows) and predicted class; with two classes, the usual rates too."""
    size = probability.shape[1]
    table = np.bincount(truth * size + decide(probability, cutoff), minlength=size * size).reshape(size, size)
    result: dict[str, Any] = {"counts": table.tolist()}
    if size == 2:
        (rejected, alarms), (missed, caught) = result["counts"]
        rates = {
            "sensitivity": (caught, missed),
            "specificity": (rejected, alarms),
            "precision": (caught, alarms),
        }
        result |= {name: good / (good + bad) if good + bad else None for name, (good, bad) in rates.items()}
    return result


@dataclass(frozen=True)
class CutoffRule:
    """How to choose the probability above which a row is called positive."""

    cutoff: float | None = None
    sensitivity: float | None = None
    miss_cost: float | None = None
    false_alarm_cost: float | None = None

    def __post_init__(self) -> None:
        costs = [cost for cost in (self.miss_cost, self.false_alarm_cost) if cost is not None]
        if (self.cutoff is not None) + (self.sensitivity is not None) + bool(costs) > 1:
            raise ComposeError("Set the cut-off in one way: with --cutoff, --sensitivity or the two costs.")
        if costs and not (len(costs) == 2 and all(0 < cost < math.inf for cost in costs)):
            raise ComposeError("Give both --miss-cost and --false-alarm-cost, each above zero.")
        if self.cutoff is not None and not 0 < self.cutoff < 1:
            raise ComposeError(f"--cutoff is a probability between 0 and 1, not {self.cutoff:g}.")
        if self.sensitivity is not None and not 0 < self.sensitivity <= 1:
            raise ComposeError(f"--sensitivity is a share such as 0.95, not {self.sensitivity:g}.")

    @property
    def protects_a_class(self) -> bool:
        """Whether the rule speaks of misses, and so needs to know which class is the event."""
        return self.sensitivity is not None or self.miss_cost is not None

    def choose(self, truth: Array, probability: Array) -> float:
        if self.miss_cost and self.false_alarm_cost:
            return self.false_alarm_cost / (self.false_alarm_cost + self.miss_cost)
        if self.sensitivity is None or not (truth == 1).any():
            return self.cutoff or 0.5
        descending = np.sort(probability[truth == 1, 1])[::-1]
        last = float(descending[max(1, math.ceil(self.sensitivity * len(descending) - 1e-9)) - 1])
        if last < _SMALLEST_PROBABILITY:
            return 0.0
        # Just below the last row that must be caught, in few digits so that it can be printed in full.
        digits = 2 - math.floor(math.log10(max(min(last, 1 - last), 1e-12)))
        return round((math.ceil(last * 10**digits - 1e-6) - 1) / 10**digits, digits)

    def __str__(self) -> str:
        if self.miss_cost:
            return f"a miss costs {self.miss_cost:g} and a false alarm {self.false_alarm_cost:g}"
        if self.sensitivity:
            return f"for a sensitivity of at least {self.sensitivity:g}"
        return "as given" if self.cutoff else "the default"
