"""The scikit-learn face of the search."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from compose.fit.effects import importances, with_sways
from compose.fit.labels import check_weights, encode_labels, stated_order
from compose.fit.methods import methods
from compose.fit.scorecard import scorecard
from compose.fit.settings import Settings
from compose.model import Frontier, Model
from compose.primitives.cells import holds_arrays, holds_files
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Expression, evaluate_all
from compose.primitives.formula import to_text
from compose.primitives.kinds import Array
from compose.primitives.library import Library, Source
from compose.primitives.probe import quietly
from compose.primitives.program import Program, Term
from compose.primitives.schema import Vectors, as_frame, text_name

if TYPE_CHECKING:
    from compose.agents.base import Agent

_ONLY_X_IS_NAMED = "X has feature names, but ComposeClassifier was fitted without feature names"
_ONLY_THE_FIT_WAS_NAMED = (
    "X does not have valid feature names, but ComposeClassifier was fitted with feature names"
)


class ComposeClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """A classifier that is one short formula, found by composing an expert's functions.

    Args:
        primitives: Library names, .py files and functions declared with `@primitive`.
        vectors: Columns that form one Vector, by glob or list: `{"curve": "gate_*"}`.
        columns: Facts about columns: `{"age": Column(unit="year", direction="rising")}`. A column named
            here is used even if it looks like an id or a date.
        hints: Formulas to start from. They may be improved or dropped.
        required: Formulas that stay in the program.
        primitive_costs: How many times dearer a primitive is than usual: `{"exp": 10, "envelope": 0.2}`.
        forbid: Nestings that no term may hold, at any depth: `["exp(exp(x))"]`.
        formula: Terms joined by +. Their weights are fitted, and nothing is searched for.
        points: Make a points score of at most this many conditions.
        order: Three or more classes from lowest to highest. An ordered pandas Categorical says the same.
        cutoff: With two classes, the probability above which `classes_[1]` is predicted; by default 0.5.
        class_weight: "balanced", or a weight for each class. It multiplies `sample_weight`.
        agent: The name of an agent, the path of a saved one, or an object with `play(game, rng)`.
        max_nodes: The longest formula allowed for each class; None for no limit.
        effort: Scales the work allowed, and so the depth. The same seed and effort give the same program.
        time_limit: Seconds after which the best program so far is returned, as on Ctrl-C.
        n_jobs: joblib workers. They join a search that has run for a few seconds.
        random_state: The seed.

    Attributes:
        model_: The fitted `Model`.
        search_: A `SearchReport`: candidates scored, columns left out, verdicts on primitives, the tree.
    """

    model_: Model

    def __init__(
        self,
        primitives: Source = "arithmetic",
        *,
        vectors: Vectors | None = None,
        columns: Mapping[str, Any] | None = None,
        hints: Sequence[str] | None = None,
        required: Sequence[str] | None = None,
        primitive_costs: Mapping[str, float] | None = None,
        forbid: Sequence[str] | None = None,
        formula: str | None = None,
        points: int | None = None,
        order: Sequence[Any] | None = None,
        cutoff: float | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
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
        self.primitive_costs = primitive_costs
        self.forbid = forbid
        self.formula = formula
        self.points = points
        self.order = order
        self.cutoff = cutoff
        self.class_weight = class_weight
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
        from compose.fit.learn import learn

        if y is None:
            raise ComposeError("ComposeClassifier requires y to be passed, but the target y is None.")
        labels = column_or_1d(np.asarray(y), warn=True)
        if labels.dtype.kind == "f" and not np.isnan(labels).any() and len(np.unique(labels)) > 2:
            check_classification_targets(labels)
        if labels.dtype.kind == "f" and np.isinf(labels).any():
            raise ComposeError("The labels hold infinity. Give each row a class.")
        frame, settings = self._training_frame(X), self._settings()
        weight = check_weights(sample_weight, len(frame))
        codes, classes = encode_labels(labels, weight)
        if len(classes) == 2:  # scikit-learn's scorers take the last in sorted order for the event
            settings = replace(settings, order=None)
        elif self.cutoff is not None:
            raise ComposeError(f"A cutoff needs two classes, but the labels hold {len(classes)}.")
        else:
            settings = replace(settings, order=stated_order(y, self.order))
        if self.class_weight is not None:
            weight = weight * compute_sample_weight(self.class_weight, labels)
        named = pd.Series(labels, name=y.name, dtype=labels.dtype) if isinstance(y, pd.Series) else labels
        model, report = learn(frame, named, settings, weight)
        self._adopt(model, report, frame)
        counts = np.bincount(codes)[pd.Index(classes).get_indexer(model.classes)]
        paragraph = methods(self.model_, settings, report, counts, weighted=bool(np.ptp(weight)))
        self.model_ = replace(self.model_, facts={**self.model_.facts, "methods": paragraph})
        return self

    def fit_soft(self, X: Any, probability: Any, weight: Any, offset: Any = None) -> Self:
        """Fit probabilities of class 1. Each weight counts as that many rows of evidence.

        `offset` is log-odds that are known beforehand; the program then gives only the correction to them.
        """
        from compose.fit import search

        if self.points or self.class_weight is not None:
            raise ComposeError("points and class_weight need a class for each row: use fit.")
        frame = self._training_frame(X)
        return self._adopt(*search.fit_soft(frame, probability, weight, self._settings(), offset), frame)

    def _settings(self) -> Settings:
        arguments = self.get_params(deep=False)
        cutoff, _ = arguments.pop("cutoff"), arguments.pop("class_weight")
        if not (cutoff is None or (isinstance(cutoff, Real) and 0 <= float(cutoff) <= 1)):
            raise ComposeError(f"cutoff must be a probability, or None, not {cutoff!r}.")
        if self.vectors is None and isinstance(self._columns[0], int) and len(self._columns) > 1:
            library = Library(self.primitives)
            if any(library.primitives[name].learner for name in library.origins):
                arguments["vectors"] = {
                    "x": self._columns
                }  # for such a library, each row of an array is a curve
        if isinstance(self.random_state, np.random.RandomState):
            arguments["random_state"] = int(self.random_state.randint(2**31))
        return Settings(**arguments)

    def _training_frame(self, X: Any) -> pd.DataFrame:
        table = _table(X)
        frame = as_frame(table)
        self._note_columns(
            frame.columns.tolist() if isinstance(table, pd.DataFrame) else range(table.shape[1])
        )
        if frame is not table and hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return frame

    def _note_columns(self, columns: Sequence[str] | Sequence[int]) -> None:
        """The training table's names; or for an array, which has none, its positions."""
        self._columns, self.n_features_in_ = list(columns), len(columns)
        if isinstance(columns[0] if columns else 0, str):
            self.feature_names_in_ = np.array(columns, dtype=object)

    def _adopt(self, model: Model, report: Any, frame: pd.DataFrame) -> Self:
        model = replace(model, facts={**model.facts, "columns": self._columns})
        self.model_ = with_sways(
            model if self.cutoff is None else replace(model, cutoff=float(self.cutoff)), frame
        )
        self.search_ = report
        return self

    def _frame(self, X: Any) -> pd.DataFrame:
        """Columns go by name where both tables have names, and then only those in use are needed."""
        check_is_fitted(self)
        names, fields = list(map(text_name, self._columns)), self.model_.schema.fields
        table = _table(X, names[0] if len(names) == 1 and any(item.in_cells for item in fields) else None)
        if isinstance(table, pd.DataFrame):
            given = set(as_frame(table).columns)
            if isinstance(self._columns[0], int):  # an array's columns are called x0, x1, ... only by us
                by_name = table.shape[1] != len(names) and (given < set(names) or given > set(names))
            else:
                named = hasattr(self, "feature_names_in_") and table.columns.dtype.kind != "i"
                by_name = named or given >= set(self.model_.columns_used)
            if by_name:
                return table
        if table.shape[1] != len(names):
            raise ComposeError(
                f"X has {table.shape[1]} features, but ComposeClassifier is expecting {len(names)} "
                "features as input. Pass the training columns in order, or a DataFrame with their names."
            )
        has_names = isinstance(table, pd.DataFrame) and as_frame(table) is table
        if has_names != hasattr(self, "feature_names_in_"):  # in scikit-learn's words, which users filter by
            warnings.warn(_ONLY_X_IS_NAMED if has_names else _ONLY_THE_FIT_WAS_NAMED, stacklevel=3)
        return pd.DataFrame(table, copy=False).set_axis(names, axis=1)

    @property
    def _places(self) -> Array | slice:
        """Where each of `classes_` stands in the model, which keeps ordered classes in their own order."""
        return np.argsort(self.model_.classes) if self.model_.link == "ordinal" else slice(None)

    @property
    def classes_(self) -> Array:
        return self.model_.classes[self._places]

    def decision_function(self, X: Any) -> Array:
        """Each program's value: with two classes, the log-odds of `classes_[1]`."""
        frame = self._frame(X)
        return self.model_.decision_function(frame)

    def predict_proba(self, X: Any) -> Array:
        frame = self._frame(X)
        return self.model_.predict_proba(frame)[:, self._places]

    def predict_interval(self, X: Any) -> tuple[Array, Array]:
        """The lower and upper 95% limits of `predict_proba`, which allow for the search."""
        frame = self._frame(X)
        low, high = self.model_.predict_interval(frame)
        return low[:, self._places], high[:, self._places]

    def predict(self, X: Any) -> Array:
        frame = self._frame(X)
        return self.model_.predict(frame)

    def _terms(self) -> dict[Expression, Term]:
        check_is_fitted(self)
        return {term.expression: term for program in self.programs_ for term in program.terms}

    def transform(self, X: Any) -> Array:
        """(rows, terms): each distinct term without its weight. Where undefined, it has its training mean."""
        frame, terms = self._frame(X), self._terms()
        with quietly():
            values = evaluate_all(list(terms), self.model_.inputs(frame), len(frame)).T
        means = [term.average / (term.weight or 1) for term in terms.values()]
        return np.where(np.isfinite(values), values, means)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The formula of each column that `transform` gives."""
        terms = self._terms()
        if input_features is not None and len(input_features) != self.n_features_in_:
            raise ComposeError(f"input_features should have length equal to {self.n_features_in_}.")
        known = getattr(self, "feature_names_in_", input_features)
        if input_features is not None and list(input_features) != list(known):
            raise ComposeError("input_features is not equal to feature_names_in_.")
        return np.array(list(map(to_text, terms)), dtype=object)

    @property
    def feature_importances_(self) -> Array:
        """Each training column's share of how far the terms move when one column is shuffled."""
        check_is_fitted(self)
        if (shares := importances(self.model_)) is None:
            raise AttributeError("This model was saved without feature_importances_. Fit it again.")
        return np.array([shares.get(text_name(column), 0.0) for column in self._columns])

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
        """One program for each class; with two classes, or ordered ones, one in all."""
        return self.model_.programs

    @property
    def program_(self) -> Program:
        """The log-odds of `classes_[1]`, or the score of ordered classes."""
        if len(self.programs_) > 1:
            raise AttributeError("With more than two classes there is one program for each: see programs_.")
        return self.programs_[0]

    @property
    def frontier_(self) -> Frontier | tuple[Frontier, ...]:
        """The best program at each size; with more than two classes, one frontier for each."""
        frontiers = self.model_.frontiers
        return frontiers[0] if len(frontiers) == 1 else frontiers

    @property
    def scorecard_(self) -> dict[str, Any]:
        """Of a points score: the conditions with their points, and the risk at each total."""
        if (card := scorecard(self.model_)) is None:
            raise AttributeError("This model is no points score. Fit one with points=5.")
        return card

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
        self.model_ = with_sways(search.refit(self.model_, formula, frame, y), frame)
        return self

    def describe(self) -> str:
        """The formula with its legend."""
        check_is_fitted(self)
        return self.model_.describe()

    def explain(
        self, X: Any = None, y: Any = None, rows: Sequence[Any] | bool | None = None, subgroups: Any = None
    ) -> str:
        """A self-contained HTML page, which a notebook displays. It holds no single row unless asked.

        `rows` are the index labels of rows to trace, or True for a choice of them. `subgroups` is a Series
        or DataFrame with a line for each row, within whose values to score too.
        """
        from compose.report.explain import page

        check_is_fitted(self)
        return page(self.model_, None if X is None else self._frame(X), y, rows, subgroups)

    def export(self, target: str) -> str:
        """The model as "python", "c", "sql", "excel", "sympy", "latex", "dot" or "card"."""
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
    classifier = ComposeClassifier(model.library, cutoff=None if model.cutoff == 0.5 else model.cutoff)
    classifier.model_ = model
    classifier._note_columns(model.facts.get("columns") or model.schema.columns)
    return classifier


def _table(X: Any, recordings: str | None = None) -> Any:
    """A DataFrame as it is, with its text and gaps; recordings as one column; or else a checked 2-D array."""
    if isinstance(X, pd.DataFrame):
        return X
    if hasattr(X, "to_pandas"):
        return X.to_pandas()
    if recordings or _are_recordings(X):
        cells = np.fromiter(X, object, len(X))
        return pd.DataFrame({recordings or "x": cells}, index=X.index if isinstance(X, pd.Series) else None)
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def _are_recordings(X: Any) -> bool:
    """Rows with channels, or of unequal length, or that are files."""
    if isinstance(X, np.ndarray) and X.ndim != 1:
        return X.ndim > 2
    if not isinstance(X, list | tuple | np.ndarray | pd.Series):
        return False
    cells = pd.Series(np.fromiter(X, object, len(X)))
    if not holds_arrays(cells):
        return holds_files(cells)
    shapes = {np.shape(cell) for cell in cells}
    return not isinstance(X, list | tuple) or len(shapes) > 1 or len(shapes.pop()) > 1
