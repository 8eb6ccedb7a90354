"""What a paper reports about some predictions: scores, calibration, net benefit, and scores by subgroup."""

from typing import Any

import numpy as np
import pandas as pd

from compose.fit import metrics
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.primitives.values import read_categories

MOST_SUBGROUPS = 50
_FEW_AMOUNTS = 12  # more different numbers than this are cut at their quartiles
_MOST_GROUPS, _FEWEST_ROWS = 10, 15  # of a calibration curve
_THRESHOLDS = np.arange(1, 100) / 100


def assess(
    truth: Array,
    probability: Array,
    cutoff: float,
    subgroups: pd.DataFrame | None = None,
    folds: Array | None = None,
    groups: Array | None = None,
) -> dict[str, Any]:
    """`subgroups` has one line for each prediction, and columns from `subgroups_of`."""
    binary = probability.shape[1] == 2
    return {
        "rows": len(truth),
        **metrics.scores(truth, probability, cutoff, folds, groups),
        "confusion": metrics.confusion(truth, probability, cutoff),
        "calibration_curves": [
            calibration_curve(probability[:, position], truth == position).tolist()
            for position in range(binary, probability.shape[1])
        ],
        "decision_curve": decision_curve(truth, probability[:, 1]) if binary else None,
        "subgroups": [
            {"column": name, "value": value, **_within(rows, truth, probability, cutoff, groups)}
            for name, column in (() if subgroups is None else subgroups.items())
            for value, rows in column.groupby(column, observed=True).indices.items()
        ],
    }


def _within(
    rows: Array, truth: Array, probability: Array, cutoff: float, groups: Array | None
) -> dict[str, Any]:
    """Folds are pooled: within one, a small subgroup has hardly a pair of rows to compare."""
    judged = truth[rows], probability[rows], cutoff
    units = None if groups is None else pd.factorize(groups[rows])[0]
    return {
        "rows": len(rows),
        **metrics.scores(*judged, groups=units),
        "confusion": metrics.confusion(*judged),
    }


def calibration_curve(probability: Array, happened: Array) -> Array:
    """For groups of rows with like probabilities: the mean, the observed share, and its 95% interval."""
    count = int(np.clip(len(happened) // _FEWEST_ROWS, 2, _MOST_GROUPS))
    groups = np.searchsorted(np.quantile(probability, np.arange(1, count) / count), probability)
    points = []
    for group in np.flatnonzero(np.bincount(groups)):
        share = metrics.Estimate.of_mean(1.0 * happened[groups == group])
        low, high = share.interval()
        points.append(
            (probability[groups == group].mean(), share.value, min(low, share.value), max(high, share.value))
        )
    return np.array(points)


def decision_curve(truth: Array, probability: Array) -> dict[str, list[float]]:
    """The net benefit of acting on rows above each threshold, and on all rows (Vickers and Elkin, 2006)."""
    odds = _THRESHOLDS / (1 - _THRESHOLDS)
    others, hits = (np.sort(probability[truth == position]) for position in (0, 1))
    alarms, caught = (len(side) - np.searchsorted(side, _THRESHOLDS, "right") for side in (others, hits))
    return {
        "thresholds": _THRESHOLDS.tolist(),
        "model": ((caught - alarms * odds) / len(truth)).tolist(),
        "all": ((len(hits) - len(others) * odds) / len(truth)).tolist(),
    }


def subgroups_of(columns: pd.DataFrame) -> pd.DataFrame:
    """Each row's subgroup in each column: its category, or the quarter that its amount lies in."""
    return pd.DataFrame({name: _subgroups(column) for name, column in columns.items()}, columns.index)


def _subgroups(column: pd.Series) -> pd.Categorical:
    column = column.reset_index(drop=True)
    if column.dtype.kind in "fiuMm" and column.nunique() > _FEW_AMOUNTS:
        edges = column.quantile([0.25, 0.5, 0.75], interpolation="lower").unique()
        quarter = pd.Series(np.sum([(column > edge).fillna(False) for edge in edges], axis=0)).where(
            column.notna()
        )
        low, high = (read_categories(column.groupby(quarter).transform(end), ()) for end in ("min", "max"))
        names = np.where(low == high, low, low + " to " + high)
    else:
        names = read_categories(column, ())
    names = np.where(names == "", "(empty)", names)
    sortable = column if column.dtype != object else pd.Series(names)
    in_order = pd.unique(names[sortable.sort_values().index])
    if len(in_order) > MOST_SUBGROUPS:
        raise ComposeError(
            f"Column {column.name!r} has {len(in_order):,} different values; the limit for subgroups is "
            f"{MOST_SUBGROUPS}. Join them into fewer."
        )
    return pd.Categorical(names, in_order)
