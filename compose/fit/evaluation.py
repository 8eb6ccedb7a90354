"""Cross-validation that repeats the whole search in each fold, with logistic regression beside it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from compose.agents.base import make_agent
from compose.fit import metrics
from compose.fit.assessment import assess
from compose.fit.clock import Clock
from compose.fit.learn import learn
from compose.fit.search import LeftOutWarning
from compose.fit.settings import Settings
from compose.model import Frontier, Model
from compose.primitives.columns import Column
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.primitives.schema import Schema

_MOST_LEVELS = 100  # of one category, in the logistic regression


@dataclass(frozen=True)
class Folds:
    """The training rows and the held-out rows of each fold."""

    splits: list[tuple[Array, Array]]
    description: str
    groups: Array | None = None

    @classmethod
    def stratified(cls, truth: Array, count: int, seed: int | None) -> "Folds":
        from sklearn.model_selection import StratifiedKFold

        count = max(2, min(count, np.sort(np.bincount(truth))[-2]))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # a rare class misses some folds
            splits = list(StratifiedKFold(count, shuffle=True, random_state=seed).split(truth, truth))
        return cls(splits, "stratified")._usable(truth)

    @classmethod
    def by_group(cls, truth: Array, count: int, seed: int | None, column: pd.Series) -> "Folds":
        """Whole groups are held out: the largest first, each to the fold that most lacks its classes."""
        groups, names = pd.factorize(_complete(column), sort=True)
        tallies = np.zeros((len(names), truth.max() + 1))
        np.add.at(tallies, (groups, truth), 1 / np.bincount(truth)[truth])
        shuffled = np.random.default_rng(seed).permutation(len(names))
        filled, fold_of = np.zeros((min(count, len(names)), tallies.shape[1])), np.empty(len(names), int)
        for group in shuffled[np.argsort(-tallies[shuffled].sum(axis=1), kind="stable")]:
            fold_of[group] = np.argmin(filled @ (tallies[group] + 1e-9))
            filled[fold_of[group]] += tallies[group]
        held = fold_of[groups] == np.arange(len(filled))[:, None]
        splits = [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held]
        return cls(splits, f"each {column.name} in one fold", groups)._usable(truth)

    @classmethod
    def by_time(cls, truth: Array, count: int, column: pd.Series) -> "Folds":
        """Each period is predicted from the earlier ones alone. Rows of one moment stay together."""
        earlier = _complete(column).rank(method="min").to_numpy() - 1
        period = (earlier * (count + 1) // len(truth)).astype(int)
        splits = [(np.flatnonzero(period < k), np.flatnonzero(period == k)) for k in np.unique(period)[1:]]
        return cls(splits, f"later rows predicted from earlier ones, by {column.name}")._usable(truth)

    @classmethod
    def by_original(cls, truth: Array, count: int, seed: int | None, originals: Array) -> "Folds":
        """Stratified over the distinct rows; each copy goes where its original does."""
        firsts, groups = np.unique(originals, return_inverse=True)
        splits = [
            (np.flatnonzero(np.isin(groups, train)), np.flatnonzero(np.isin(groups, test)))
            for train, test in cls.stratified(truth[firsts], count, seed).splits
        ]
        return cls(splits, "stratified, with the copies of a row in one fold", groups)

    def without_copies(self, truth: Array, originals: Array) -> "Folds":
        """Groups and periods may share copies of a row. No fold trains on a copy of one that it holds out."""
        splits = [(train[~np.isin(originals[train], originals[test])], test) for train, test in self.splits]
        return replace(self, splits=splits)._usable(truth)

    def _usable(self, truth: Array) -> "Folds":
        splits = [(train, test) for train, test in self.splits if len(np.unique(truth[train])) > 1]
        if not splits:
            raise ComposeError(
                f"No fold ({self.description}) trains on two classes. Split another way, or use --cv 0."
            )
        return replace(self, splits=splits)


def _complete(column: pd.Series) -> pd.Series:
    if column.hasnans:
        row = column.index[column.isna()][0]
        raise ComposeError(
            f"Column {column.name!r} sets the folds, but it is empty in row {row}. Fill it in."
        )
    return column


@dataclass(frozen=True)
class HeldOut:
    """Predictions for rows that neither the search nor the regression had seen."""

    folds: Folds
    truth: Array
    compose: Array  # (rows, classes)
    logistic: Array
    by_size: Array  # (frontier points, rows, classes): from each fold's longest formula within that size
    sizes: list[int]  # of each fold's own formula

    @property
    def rows(self) -> Array:
        """Each prediction's position in the table."""
        return np.concatenate([test for _, test in self.folds.splits])

    @property
    def fold(self) -> Array:
        return np.repeat(np.arange(len(self.sizes)), [len(test) for _, test in self.folds.splits])

    def summary(self, cutoff: float, subgroups: pd.DataFrame) -> dict[str, Any]:
        fold, rows = self.fold, self.rows
        groups = None if self.folds.groups is None else pd.factorize(self.folds.groups[rows])[0]
        ours, theirs = (metrics.auc(self.truth, p, fold) for p in (self.compose, self.logistic))
        lead = ours - theirs if ours and theirs else None
        return {
            "folds": len(self.sizes),
            "scheme": self.folds.description,
            "rows": len(rows),
            "sizes": self.sizes,
            "compose": assess(self.truth, self.compose, cutoff, subgroups.iloc[rows], fold, groups),
            "logistic": metrics.scores(self.truth, self.logistic, cutoff, fold, groups),
            "auc_lead": lead and lead.value,
            "auc_lead_interval": lead and list(lead.interval(groups)),
        }

    def scored(self, frontier: Frontier) -> Frontier:
        """The frontier with the held-out scores of each size."""
        points = []
        for point, probability in zip(frontier, self.by_size, strict=True):
            area, loss = (
                metrics.auc(self.truth, probability, self.fold),
                metrics.log_loss(self.truth, probability),
            )
            points.append(replace(point, held_out_loss=loss, held_out_auc=area.value if area else None))
        return Frontier(tuple(points))


def cross_validate(
    frame: pd.DataFrame,
    truth: Array,
    model: Model,
    settings: Settings,
    folds: Folds,
    clock: Clock,
    progress: Callable[[float], None],
) -> HeldOut:
    """Learn again on each fold's training rows. `model` lends only its columns, their roles and its sizes.

    An interrupted `clock` raises KeyboardInterrupt, as Ctrl-C does.
    """
    from joblib import Parallel, delayed, wrap_non_picklable_objects

    frame, workers = frame[model.schema.columns], settings.n_jobs
    # A worker may be on another machine, so it gets the functions and the agent, not their files.
    settings = replace(
        settings,
        primitives=model.library,
        agent=make_agent(settings.agent),
        columns=_fixed_roles(model.schema) | dict(settings.columns or {}),
        n_jobs=1,
    )
    job = partial(_learn_fold, settings, clock, _frontier_sizes(model), model.link == "ordinal")
    fold = wrap_non_picklable_objects(job, keep_wrapper=False)
    tasks = (delayed(fold)(frame, truth, train, test) for train, test in folds.splits)
    predictions, sizes = [], []
    for probabilities, size in Parallel(workers, return_as="generator", max_nbytes=None)(tasks):
        predictions.append(probabilities)
        sizes.append(size)
        progress(len(sizes) / len(folds.splits))
        if clock.interrupted:
            raise KeyboardInterrupt
    ours, design = np.concatenate(predictions, axis=1), _design(frame, model.schema)
    theirs = [_logistic(design, truth, train, test) for train, test in folds.splits]
    held = np.concatenate([test for _, test in folds.splits])
    return HeldOut(folds, truth[held], ours[0], np.vstack(theirs), ours[1:], sizes)


def _frontier_sizes(model: Model) -> list[int]:
    """For each point of the frontier, the size at which `select` adopts it."""
    return [max(point.size for point in points) for points in zip(*model.frontiers, strict=True)]


def _learn_fold(
    settings: Settings,
    clock: Clock,
    sizes: list[int],
    ordered: bool,
    frame: pd.DataFrame,
    truth: Array,
    train: Array,
    test: Array,
) -> tuple[Array, int]:
    """The held-out probabilities of the fold's own formula and then of each size; and that formula's size."""
    settings = replace(settings, order=np.unique(truth[train]).tolist() if ordered else None)
    with warnings.catch_warnings(action="ignore", category=LeftOutWarning):
        model, _ = learn(frame.iloc[train], truth[train], settings, clock=clock)
    if clock.interrupted:
        raise KeyboardInterrupt
    smallest, rows = _frontier_sizes(model)[0], frame.iloc[test]
    probabilities = np.zeros((1 + len(sizes), len(test), truth.max() + 1))
    choices = (model, *(model.select(max(size, smallest)) for size in sizes))
    for probability, choice in zip(probabilities, choices, strict=True):
        probability[:, model.classes] = choice.predict_proba(rows)
    return probabilities, sum(program.size for program in model.programs)


def _fixed_roles(schema: Schema) -> dict[str, Column]:
    """Facts that make a fold, which sees fewer rows, read each column as the whole table did."""
    return {
        field.columns[0]: Column(
            category=field.role == "category", order=field.levels if field.role == "ordered" else None
        )
        for field in schema.fields
        if field.role not in ("vector", "gap")
    }


def _design(frame: pd.DataFrame, schema: Schema) -> tuple[Array, Array]:
    """The numbers, with NaN for a gap, and one 0/1 column for each common category."""
    numbers, levels = [np.zeros(len(frame))], [np.zeros(len(frame), bool)]
    for field in schema.fields:
        values = field.read(frame) if field.layout else field.raw(frame)
        if field.role == "category":
            codes = pd.factorize(values)[0]
            levels += [
                codes == code for code in np.argsort(-np.bincount(codes), kind="stable")[:_MOST_LEVELS]
            ]
        else:
            numbers.append(np.where(np.isfinite(values), values, np.nan))
    return np.column_stack(numbers), np.column_stack(levels)


def _logistic(design: tuple[Array, Array], truth: Array, train: Array, test: Array) -> Array:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    numbers, levels = design
    numbers = np.clip(numbers, -1e150, 1e150)  # squares must stay finite
    prepare = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())
    features = np.hstack([prepare.fit(numbers[train]).transform(numbers), levels])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        regression = LogisticRegression(max_iter=500).fit(features[train], truth[train])
    probability = np.zeros((len(test), truth.max() + 1))
    probability[:, regression.classes_] = regression.predict_proba(features[test])
    return probability
