"""Learners: Compose's own search, or any scikit-learn classifier, behind one call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from compose.dig.equations import Array, logit
from compose.model import Model
from compose.primitives.columns import Column
from compose.primitives.errors import ComposeError
from compose.primitives.formula import to_text
from compose.primitives.library import Library

NAMES = ("compose", "logistic", "forest")


class Lesson(NamedTuple):
    """Rows to learn from, each with a target in [0, 1] and a weight in rows of evidence."""

    rows: Array
    target: Array
    weight: Array


@dataclass(frozen=True)
class Opinion:
    """What a learner says about every anomaly."""

    name: str
    log_odds: Array
    model: Model | None = None
    shares: Array | None = field(default=None, repr=False)  # (anomalies, terms)

    def about(self) -> dict[str, Any]:
        program = self.model.programs[0] if self.model else None
        return {
            "learner": self.name,
            "formula": str(program or ""),
            "description": self.model.describe() if self.model else "",
            "terms": [to_text(expression) for expression in program.expressions] if program else [],
        }


Learner = Callable[[pd.DataFrame, Lesson, int], Opinion]  # measurements, lesson, seed


def resolve(choice: Any, layout: Mapping[str, Any], library: Callable[[], Library]) -> Learner:
    """`choice` is one of NAMES or a classifier."""
    if isinstance(choice, str):
        if choice == "compose":
            return partial(_search, layout, library())
        return partial(_estimator, _named(choice), choice)
    if hasattr(choice, "fit_soft"):
        return partial(_soft_estimator, choice)
    if not hasattr(choice, "fit") or isinstance(choice, type):
        raise ComposeError(f"The learner must be a classifier such as LogisticRegression(), not {choice!r}.")
    return partial(_estimator, choice, type(choice).__name__)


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
    layout: Mapping[str, Any], library: Library, features: pd.DataFrame, lesson: Lesson, seed: int
) -> Opinion:
    from compose.fit.search import Settings, fit_soft

    # The columns were screened on the whole site. Naming them keeps a small sample from screening them again.
    grouped = {name for group in layout["vectors"].values() for name in group}
    columns = {
        name: Column(category=name in layout["categories"], type=layout["types"].get(name))
        for name in (*features, *layout["vectors"])
        if name not in grouped
    }
    settings = Settings(
        primitives=library,
        vectors=layout["vectors"] or None,
        columns=columns,
        effort=layout["effort"],
        random_state=seed,
    )
    model, _ = fit_soft(features.iloc[lesson.rows], lesson.target, lesson.weight, settings)
    return _traced(model, features)


def _soft_estimator(classifier: Any, features: pd.DataFrame, lesson: Lesson, seed: int) -> Opinion:
    from sklearn.base import clone

    return _traced(
        clone(classifier).fit_soft(features.iloc[lesson.rows], lesson.target, lesson.weight).model_, features
    )


def _traced(model: Model, features: pd.DataFrame) -> Opinion:
    program = model.programs[0]
    shares = program.shares(model.inputs(features))
    return Opinion("compose", program.intercept + shares.sum(axis=1), model, shares)


def _estimator(classifier: Any, name: str, features: pd.DataFrame, lesson: Lesson, seed: int) -> Opinion:
    from sklearn.base import clone

    X = pd.get_dummies(features, dtype=float)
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
            return Opinion(name, logit(np.asarray(estimator.predict_proba(X))[:, 1], 0.002))
        if hasattr(estimator, "decision_function"):
            return Opinion(name, np.asarray(estimator.decision_function(X), float))
        return Opinion(name, logit(estimator.predict(X), 0.02))
    except Exception as error:
        raise ComposeError(f"The learner {name} failed: {type(error).__name__}: {error}") from error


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
