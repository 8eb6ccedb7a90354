"""The statistics of the comparison, on stored rows: one row for each fit of each learner."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.learners import LEARNERS

CASE = ["task", "seed", "noise"]
RECOVERED = 0.97
SYMBOLIC_RIVALS = ("Operon", "HROCH", "gplearn")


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


def ladders(fits: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Mean `score` and `seconds` at each budget of Compose and the symbolic rivals, on their common cases."""
    fits = fits.assign(family=fits.name.map(lambda name: LEARNERS[name].family))
    fits = fits[(fits.family == "Compose") | fits.family.str.startswith(SYMBOLIC_RIVALS)]
    common = fits[fits.groupby(CASE).name.transform("size") == fits.name.nunique()]
    return common.groupby("name").agg(
        family=("family", "first"), score=(measure, "mean"), seconds=("seconds", "mean")
    )


def time_to_reach(rungs: pd.DataFrame, family: str, score: float) -> float:
    """The time of a family's quickest budget that scores at least `score`; NaN when none does."""
    return rungs[(rungs.family == family) & (rungs.score >= score - 1e-12)].seconds.min()


@dataclass(frozen=True)
class Match:
    rival: str
    level: str
    score: float
    rival_seconds: float
    compose_seconds: float = np.nan


def matches(rungs: pd.DataFrame) -> list[Match]:
    """How soon Compose equals the best 10-second score, and the best score that any rival budget reaches."""
    longest = rungs[rungs.index.str.endswith("-10s")]
    if longest.empty:
        return []
    given_ten = longest.loc[longest.score.idxmax()]
    rivals = rungs[rungs.family != "Compose"]
    best = rivals[rivals.score >= rivals.score.max() - 1e-12].sort_values("seconds").iloc[0]
    return [
        Match(rung.family, level, rung.score, rung.seconds, time_to_reach(rungs, "Compose", rung.score))
        for level, rung in [("10 s budget", given_ten), ("its best, at the least budget", best)]
    ]
