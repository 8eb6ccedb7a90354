"""Learners: Compose's own search, or any scikit-learn classifier, behind one call."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from compose.dig import recordings
from compose.dig.equations import Array, logit
from compose.fit.settings import MAX_EFFORT, Settings
from compose.model import Model
from compose.primitives.errors import ComposeError
from compose.primitives.formula import to_text
from compose.primitives.library import Library
from compose.primitives.probe import quietly

NAMES = ("compose", "logistic", "forest")
_BLOCK = 10_000  # rows traced at a time, since filling a curve's gaps copies it
# On curves, effort is better spent now and then than evenly: a scout gets this many times the site's, which
# by default is a plain fit's, and each round that many times less.
_SCOUTING = 5
_OUTLINE_COLUMNS, _OUTLINE_ROWS = 4, 5000  # as many as reasons have room for, and the rows that choose them


class Lesson(NamedTuple):
    """Rows to learn from, each with a target in [0, 1] and a weight in rows of evidence."""

    rows: Array
    target: Array
    weight: Array


@dataclass(frozen=True)
class Opinion:
    """What a learner says about every anomaly, and the terms behind it."""

    name: str
    log_odds: Array
    terms: list[str]
    values: Array  # (anomalies, terms)
    shares: Array  # the same shape, in log-odds
    inputs: list[str]  # the columns that the terms read, curves aside
    model: Model | None = None

    @classmethod
    def without_terms(cls, name: str, log_odds: Array) -> "Opinion":
        nothing = np.empty((len(log_odds), 0))
        return cls(name, log_odds, [], nothing, nothing, [])

    def about(self) -> dict[str, Any]:
        return {
            "learner": self.name,
            "formula": str(self.model.programs[0]) if self.model else "",
            "description": self.model.describe() if self.model else "",
            "terms": self.terms,
            "inputs": self.inputs,
        }


# From the measurements, a lesson, a seed and the terms that earlier rounds found.
Learner = Callable[[pd.DataFrame, Lesson, int, Sequence[str]], Opinion]


class Learners(NamedTuple):
    each_round: Learner
    scout: Learner | None = None  # a deeper search, where primitives can be chained on curves


def resolve(choice: Any, settings: Callable[[], Settings], on_curves: bool) -> Learners:
    """`choice` is one of NAMES or a classifier."""
    if isinstance(choice, str):
        if choice != "compose":
            return Learners(partial(_estimator, _named(choice), choice))
        told = settings()
        if not on_curves:
            return Learners(searching(told, told.effort))
        chains = any(spec.result.shape == "vector" for spec in Library(told.primitives).primitives.values())
        scout = searching(told, min(_SCOUTING * told.effort, MAX_EFFORT)) if chains else None
        return Learners(searching(told, told.effort / _SCOUTING), scout)
    if hasattr(choice, "fit_soft"):
        return Learners(partial(_soft_estimator, choice))
    if not hasattr(choice, "fit") or isinstance(choice, type):
        raise ComposeError(f"The learner must be a classifier such as LogisticRegression(), not {choice!r}.")
    return Learners(partial(_estimator, choice, type(choice).__name__))


def searching(settings: Settings, effort: float) -> Learner:
    return partial(_search, replace(settings, effort=effort))


def _named(name: str) -> Any:
    if name == "logistic":
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    if name == "forest":
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(min_samples_leaf=2, random_state=0)
    raise ComposeError(f"The learner is one of {', '.join(NAMES)}, not {name!r}.")


def _search(
    settings: Settings, features: pd.DataFrame, lesson: Lesson, seed: int, found: Sequence[str]
) -> Opinion:
    from compose.fit.search import fit_soft

    # A learnt shape belongs to its own round's model, so a term that calls one is not carried.
    known = set(Library(settings.primitives))
    found = [term for term in found if set(re.findall(r"(\w+)\(", term)) <= known]
    try:
        chosen = replace(settings, hints=[*(settings.hints or ()), *found], random_state=seed)
        model, _ = fit_soft(features.iloc[lesson.rows], lesson.target, lesson.weight, chosen)
    except ComposeError:
        if not found:
            raise
        # An old term may not suit these rows, or what the search has been told since.
        return _search(settings, features, lesson, seed, ())
    return _traced(model, features)


def _soft_estimator(
    classifier: Any, features: pd.DataFrame, lesson: Lesson, seed: int, found: Sequence[str]
) -> Opinion:
    from sklearn.base import clone

    return _traced(
        clone(classifier).fit_soft(features.iloc[lesson.rows], lesson.target, lesson.weight).model_, features
    )


def _traced(model: Model, features: pd.DataFrame) -> Opinion:
    program = model.programs[0]
    blocks = (features.iloc[start : start + _BLOCK] for start in range(0, len(features), _BLOCK))
    shares = np.vstack([program.shares(model.inputs(block)) for block in blocks])
    weights, averages = np.array([(term.weight, term.average) for term in program.terms]).reshape(-1, 2).T
    with quietly():  # an undefined term adds its average, which is not its value
        values = np.where((shares == averages) & (averages != 0), np.nan, shares / weights)
    inputs = dict.fromkeys(field.columns[0] for field in model.used.fields if field.role != "vector")
    terms = list(map(to_text, program.expressions))
    return Opinion(
        "compose", program.intercept + shares.sum(axis=1), terms, values, shares, list(inputs), model
    )


def _outlined(name: str, log_odds: Array, X: pd.DataFrame) -> Opinion:
    """An opinion that has no terms of its own gets the few columns that account for most of it."""
    step = len(X) // _OUTLINE_ROWS + 1
    sample, target = X.to_numpy(float)[::step], np.nan_to_num(log_odds[::step]).clip(-7, 5)
    sample, target = sample - sample.mean(axis=0), target - target.mean()
    lengths, slopes = np.linalg.norm(sample, axis=0) + 1e-300, np.empty(0)
    chosen: list[int] = []
    for _ in range(min(_OUTLINE_COLUMNS, X.shape[1])):
        likeness = np.abs((target - sample[:, chosen] @ slopes) @ sample) / lengths
        likeness[chosen] = -1
        chosen.append(int(likeness.argmax()))
        slopes = np.linalg.lstsq(sample[:, chosen] / lengths[chosen], target)[0] / lengths[chosen]
    values = X.iloc[:, chosen].to_numpy(float)
    return Opinion(
        name, log_odds, list(X.columns[chosen]), values, (values - values.mean(axis=0)) * slopes, []
    )


def _estimator(
    classifier: Any, name: str, features: pd.DataFrame, lesson: Lesson, seed: int, found: Sequence[str]
) -> Opinion:
    from sklearn.base import clone

    X = pd.get_dummies(recordings.outlined(features), dtype=float)
    X = X.fillna(X.median().fillna(0)) if X.isna().any(axis=None) else X
    # A soft label is one row of each class, and the two share its weight.
    rows, labels = np.tile(lesson.rows, 2), np.repeat([1, 0], len(lesson.rows))
    weight = np.concatenate([lesson.weight * lesson.target, lesson.weight * (1 - lesson.target)])
    rows, labels, weight = rows[weight > 0], labels[weight > 0], weight[weight > 0]
    estimator = clone(classifier, safe=False)
    options = {}
    if parameter := _weight_parameter(estimator):
        options[parameter] = weight
    else:
        chosen = _resample(labels, weight, np.random.default_rng(seed))
        rows, labels = rows[chosen], labels[chosen]
    try:
        estimator.fit(X.iloc[rows], labels, **options)
        if hasattr(estimator, "predict_proba"):
            log_odds = logit(np.asarray(estimator.predict_proba(X))[:, 1], 0.002)
        elif hasattr(estimator, "decision_function"):
            log_odds = np.asarray(estimator.decision_function(X), float)
        else:
            log_odds = logit(estimator.predict(X), 0.02)
    except Exception as error:
        raise ComposeError(f"The learner {name} failed: {type(error).__name__}: {error}") from error
    return _outlined(name, log_odds, X)


def _weight_parameter(estimator: Any) -> str | None:
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        inner = _weight_parameter(last)
        return inner and f"{step}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def _resample(labels: Array, weight: Array, rng: np.random.Generator) -> Array:
    """Rows drawn in proportion to their weights, for a learner that takes none. Both classes appear."""
    drawn = rng.choice(len(weight), max(len(weight), 20), p=weight / weight.sum())
    return np.concatenate([drawn, [(weight * (labels == label)).argmax() for label in (0, 1)]])
