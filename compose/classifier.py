"""The scikit-learn face of the search."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from compose.fit.settings import Settings
from compose.model import Frontier, Model
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.primitives.library import Library, Source
from compose.primitives.program import Program
from compose.primitives.schema import Vectors, as_frame

if TYPE_CHECKING:
    from compose.agents.base import Agent


class ComposeClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that is one short formula, found by composing an expert's functions.

    Args:
        primitives: Library names, .py files and functions declared with `@primitive`.
        vectors: Columns that form one Vector, by glob or list: `{"curve": "gate_*"}`.
        columns: Facts about columns: `{"age": Column(unit="year", direction="rising")}`. A column named
            here is used even if it looks like an id or a date.
        hints: Formulas to start from. They may be improved or dropped.
        required: Formulas that stay in the program.
        agent: The name of an agent, the path of a saved one, or an object with `play(game, rng)`.
        max_nodes: The longest formula allowed for each class; None for no limit.
        effort: Scales the candidate budget. The same seed and effort give the same program.
        time_limit: Seconds after which the best program so far is returned, as on Ctrl-C.
        n_jobs: joblib workers. They share the games of a round, from an effort of about 3.
        random_state: The seed.

    Attributes:
        model_: The fitted `Model`.
        search_: A `SearchReport`: candidates scored, columns left out, verdicts on primitives, the tree.
    """

    def __init__(
        self,
        primitives: Source = "arithmetic",
        *,
        vectors: Vectors | None = None,
        columns: Mapping[str, Any] | None = None,
        hints: Sequence[str] | None = None,
        required: Sequence[str] | None = None,
        agent: str | os.PathLike[str] | Agent = "mcts",
        max_nodes: int | None = 50,
        effort: float = 1.0,
        time_limit: float | None = None,
        n_jobs: int | None = 1,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.primitives = primitives
        self.vectors = vectors
        self.columns = columns
        self.hints = hints
        self.required = required
        self.agent = agent
        self.max_nodes = max_nodes
        self.effort = effort
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for a program. Sample weights are relative: scaling them all changes nothing."""
        from compose.fit import search

        if y is None:
            raise ComposeError("ComposeClassifier requires y to be passed, but the target y is None.")
        labels = column_or_1d(np.asarray(y), warn=True)
        if labels.dtype.kind == "f" and not np.isnan(labels).any() and len(np.unique(labels)) > 2:
            check_classification_targets(labels)
        if labels.dtype.kind == "f" and np.isinf(labels).any():
            raise ComposeError("The labels hold infinity. Give each row a class.")
        named = pd.Series(labels, name=y.name, dtype=labels.dtype) if isinstance(y, pd.Series) else labels
        return self._adopt(*search.fit(self._training_frame(X), named, self._settings(), sample_weight))

    def fit_soft(self, X: Any, probability: Any, weight: Any, offset: Any = None) -> Self:
        """Fit probabilities of class 1. Each weight counts as that many rows of evidence.

        `offset` is log-odds that are known beforehand; the program then gives only the correction to them.
        """
        from compose.fit import search

        return self._adopt(
            *search.fit_soft(self._training_frame(X), probability, weight, self._settings(), offset)
        )

    def _settings(self) -> Settings:
        arguments = self.get_params(deep=False)
        if isinstance(self.random_state, np.random.RandomState):
            arguments["random_state"] = int(self.random_state.randint(2**31))
        return Settings(**arguments)

    def _training_frame(self, X: Any) -> pd.DataFrame:
        table = _table(X)
        frame = as_frame(table)
        named = isinstance(table, pd.DataFrame) and frame is table
        self.n_features_in_ = frame.shape[1]
        if named:
            self.feature_names_in_ = frame.columns.to_numpy(dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return frame

    def _adopt(self, model: Model, report: Any) -> Self:
        self.model_, self.search_, self.classes_ = model, report, model.classes
        return self

    def _frame(self, X: Any) -> pd.DataFrame:
        """Named columns are matched by name, and only those in use are needed. Others go by position."""
        check_is_fitted(self)
        table = _table(X)
        if isinstance(table, pd.DataFrame):
            if set(self.model_.columns_used) <= set(as_frame(table).columns) or (
                hasattr(self, "feature_names_in_") and table.columns.dtype.kind != "i"
            ):
                return table
            table = table.set_axis(range(table.shape[1]), axis=1)
        if table.shape[1] != self.n_features_in_:
            raise ComposeError(
                f"X has {table.shape[1]} features, but ComposeClassifier is expecting {self.n_features_in_} "
                "features as input. Pass the training columns in order, or a DataFrame with their names."
            )
        frame = pd.DataFrame(table, copy=False)
        if hasattr(self, "feature_names_in_"):
            return frame.set_axis(self.feature_names_in_, axis=1)
        return frame

    def decision_function(self, X: Any) -> Array:
        """The log-odds of `classes_[1]`, or of each class where there are more than two."""
        frame = self._frame(X)
        return self.model_.decision_function(frame)

    def predict_proba(self, X: Any) -> Array:
        frame = self._frame(X)
        return self.model_.predict_proba(frame)

    def predict(self, X: Any) -> Array:
        frame = self._frame(X)
        return self.model_.predict(frame)

    def inputs(self, X: Any) -> Mapping[str, Array]:
        """The inputs as the formula sees them, by name."""
        frame = self._frame(X)
        return self.model_.inputs(frame)

    def trace(self, X: Any) -> pd.DataFrame:
        """Every intermediate value and each term's share, for these rows."""
        frame = self._frame(X)
        return self.model_.trace(frame)

    @property
    def programs_(self) -> tuple[Program, ...]:
        """One program for each class; with two classes, only that of `classes_[1]`."""
        return self.model_.programs

    @property
    def program_(self) -> Program:
        """The log-odds of `classes_[1]`."""
        if len(self.programs_) > 1:
            raise AttributeError("With more than two classes there is one program for each: see programs_.")
        return self.programs_[0]

    @property
    def frontier_(self) -> Frontier | tuple[Frontier, ...]:
        """The best program at each size; with more than two classes, one frontier for each."""
        frontiers = self.model_.frontiers
        return frontiers[0] if len(frontiers) == 1 else frontiers

    @property
    def library_(self) -> Library:
        return self.model_.library

    def select(self, size: int) -> Self:
        """Adopt the longest frontier program of at most `size` nodes."""
        check_is_fitted(self)
        self.model_ = self.model_.select(size)
        return self

    def refit(self, formula: str, X: Any, y: Any) -> Self:
        """Adopt the terms of an edited formula, and fit their weights."""
        from compose.fit import search

        frame = self._frame(X)
        self.model_ = search.refit(self.model_, formula, frame, y)
        return self

    def describe(self) -> str:
        """The formula with its legend."""
        check_is_fitted(self)
        return self.model_.describe()

    def explain(self, X: Any = None, y: Any = None, rows: Sequence[Any] | None = None) -> str:
        """A self-contained HTML page, which a notebook displays. `rows` are index labels of rows to trace."""
        from compose.report.explain import page

        check_is_fitted(self)
        return page(self.model_, None if X is None else self._frame(X), y, rows=rows)

    def export(self, target: str) -> str:
        """The model as "python", "c", "excel", "latex" or "dot"."""
        from compose.export import export

        check_is_fitted(self)
        return export(self.model_, target)

    def save(self, path: str | os.PathLike[str]) -> None:
        check_is_fitted(self)
        self.model_.save(path)

    def _repr_html_inner(self) -> str:
        """scikit-learn's hook behind `_repr_html_`: a fitted model shows its formula, not its settings."""
        if not hasattr(self, "model_"):
            return super()._repr_html_inner()
        from compose.report.explain import notebook_html

        return notebook_html(self.model_)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_inner()}


def load(path: str | os.PathLike[str], primitives: Source = ()) -> ComposeClassifier:
    """Open a saved model. The file holds no code, so the user's own primitives must be given again."""
    model = Model.load(path, primitives)
    classifier = ComposeClassifier(model.library)
    classifier.model_, classifier.classes_ = model, model.classes
    columns = model.facts.get("columns") or model.schema.columns
    classifier.n_features_in_, classifier.feature_names_in_ = len(columns), np.array(columns, dtype=object)
    return classifier


def _table(X: Any) -> Any:
    """A DataFrame as it is, with its text and gaps; anything else as a checked 2-D array."""
    if isinstance(X, pd.DataFrame):
        return X
    if hasattr(X, "to_pandas"):
        return X.to_pandas()
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
