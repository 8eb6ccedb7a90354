"""The statistics of the comparison, on stored rows: one row for each fit of each learner."""

from __future__ import annotations

import pandas as pd
from scipy import stats

CASE = ["task", "seed", "noise"]
RECOVERED = 0.97
LAW_RECOVERED = 0.99


def differences(fits: pd.DataFrame, first: str, second: str, measure: str) -> pd.Series:
    """For each task, the mean of `first` less `second` over the cases that both were given."""
    wide = fits.pivot(index=CASE, columns="name", values=measure)
    return (wide[first] - wide[second]).dropna().groupby("task").mean()


def interval(values: pd.Series) -> tuple[float, float, float]:
    """The mean and its 95% t interval. Give one value a task: seeds of one table are not independent."""
    margin = stats.t.ppf(0.975, len(values) - 1) * values.sem()
    return values.mean(), values.mean() - margin, values.mean() + margin


def complete(fits: pd.DataFrame) -> pd.DataFrame:
    """The fits of the learners that were given every case, whose means can be set side by side."""
    counts = fits.groupby("name").name.transform("size")
    return fits[counts == counts.max()]
