"""The whole job of `compose fit`: one labelled table, through the search to scores and a cut-off."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from compose.fit import metrics
from compose.fit.assessment import assess, subgroups_of
from compose.fit.clock import Clock
from compose.fit.copies import originals
from compose.fit.effects import effects, with_sways
from compose.fit.evaluation import Folds, HeldOut, cross_validate
from compose.fit.labels import stated_order
from compose.fit.learn import learn
from compose.fit.methods import methods
from compose.fit.scorecard import scorecard
from compose.fit.search import LeftOutWarning, SearchReport
from compose.fit.settings import Settings
from compose.model import Model
from compose.primitives.columns import Column
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.primitives.schema import as_frame
from compose.report.findings import describe_labels, describe_programs
from compose.tables.dates import read_dates
from compose.tables.labels import (
    class_positions,
    find_class,
    giveaways,
    labelled_rows,
    refuse_slips,
    usual_positive,
)
from compose.tables.read import find_column
from compose.tables.screen import NAMED_AS_ID, holds_dates
from compose.tables.spelling import fold

# Pairs of labels that say by themselves which class is the event: the second.
_PLAIN_PAIRS = {("0", "1"), ("-1", "1"), ("-", "+"), ("false", "true"), ("f", "t"), ("no", "yes"), ("n", "y")}
_PLAIN_PAIRS |= {("negative", "positive"), ("neg", "pos"), ("absent", "present")}


@dataclass(frozen=True)
class Progress:
    """An event of a running study. Each stage begins with a fraction of 0."""

    stage: Literal["search", "folds"]
    fraction: float
    description: str


@dataclass(frozen=True, eq=False)
class StudyResult:
    """What a study found.

    Attributes:
        model: Fitted to every row, with its cut-off, and its frontier scored on held-out rows.
        report: Plain data: all that `compose fit --json` prints.
        held_out: Each cross-validated row's fold, label and probabilities; None without folds.
        search: Candidates scored, seconds, verdicts on primitives, and the tree.
    """

    model: Model = field(repr=False)
    report: dict[str, Any] = field(repr=False)
    held_out: pd.DataFrame | None = field(repr=False)
    search: SearchReport


class Study:
    """A table and what to do with it. Mistakes in these are raised here; `run` does the work.

    Args:
        table: A DataFrame. Rows without a label are left out.
        target: The column of labels. Any column is found whatever its letter case and underscores.
        positive: Of two classes, the event.
        ignore: Columns that are no inputs.
        cv: Folds of cross-validation; 0 skips it.
        group: A column: rows that share its value stay in one fold. By default, any id that repeats.
        time: A column: later rows are predicted from earlier ones.
        subgroups: Columns within whose values the predictions are scored too.
        cutoff, sensitivity, miss_cost, false_alarm_cost: How to set the cut-off.
        settings: Those of the search, as `ComposeClassifier` names them.
    """

    def __init__(
        self,
        table: Any,
        target: str,
        *,
        positive: Any = None,
        ignore: Sequence[str] = (),
        cv: int = 5,
        group: str | None = None,
        time: str | None = None,
        subgroups: Sequence[str] = (),
        cutoff: float | None = None,
        sensitivity: float | None = None,
        miss_cost: float | None = None,
        false_alarm_cost: float | None = None,
        **settings: Any,
    ) -> None:
        if isinstance(table, str | os.PathLike):
            raise ComposeError(
                "A study takes a DataFrame. Read the file with compose.tables.read.read_table."
            )
        if unknown := settings.keys() - {setting.name for setting in fields(Settings)}:
            raise ComposeError(f"A study has no setting {min(unknown)!r}.")
        if not isinstance(cv, int | np.integer) or cv < 0 or cv == 1:
            raise ComposeError("Use two or more folds (--cv), or 0 for none.")
        if group and time:
            raise ComposeError("Folds follow --group or --time, not both.")
        self.rule = metrics.CutoffRule(cutoff, sensitivity, miss_cost, false_alarm_cost)
        self.target = find_column(table := as_frame(table), target)
        self._table, self.unlabelled = labelled_rows(table, self.target)
        self.labels = self._table[self.target]
        if isinstance(self.labels.dtype, pd.CategoricalDtype):
            self.labels = self.labels.cat.remove_unused_categories()
        refuse_slips(self.labels)
        self.classes = sorted(self.labels.unique().tolist())
        self.settings = self._spelled(Settings(**settings))
        self.positive = self._event(positive)
        self.cv, self.group, self.time = cv, group and self._column(group), time and self._column(time)
        self.subgroups = subgroups_of(self._table[self._columns(subgroups)])
        self.frame = self._inputs(self._columns(ignore))
        self._planned = self._plan_folds()
        self._clock = Clock()

    def _column(self, name: str) -> str:
        found = find_column(self._table, name)
        if found == self.target:
            raise ComposeError(f"{found!r} is the target, so it cannot be named in another option.")
        return found

    def _columns(self, names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(map(self._column, [names] if isinstance(names, str) else names)))

    def _spelled(self, settings: Settings) -> Settings:
        """The settings with the table's own spelling of each column and class."""
        vectors = {
            name: members if isinstance(members, str) else list(map(self._column, members))
            for name, members in (settings.vectors or {}).items()
        }
        facts = {
            name if name in vectors else self._column(name): fact
            for name, fact in (settings.columns or {}).items()
        }
        order = stated_order(self.labels, settings.order)
        order = None if order is None else [find_class(self.classes, label) for label in order]
        return replace(settings, vectors=vectors, columns=facts, order=order)

    def _event(self, positive: Any) -> Any:
        if len(self.classes) > 2 and (positive is not None or self.rule != metrics.CutoffRule()):
            raise ComposeError(f"A cut-off or --positive needs two classes, but {self.target!r} has more.")
        if positive is not None:
            return find_class(self.classes, positive)
        if len(self.classes) != 2:
            return None
        ordered = self.labels.cat.categories.tolist() if getattr(self.labels.dtype, "ordered", False) else ()
        order = self.settings.order or ordered
        event = order[-1] if order else usual_positive(self.classes)
        names = [fold(name).removesuffix(".0") for name in sorted(self.classes, key=lambda x: x == event)]
        if self.rule.protects_a_class and tuple(names) not in _PLAIN_PAIRS:
            first, second = map(str, self.classes)
            raise ComposeError(
                f"Costs and --sensitivity protect the positive class, but the labels {first!r} and "
                f"{second!r} do not say which that is. Name the one not to miss with --positive."
            )
        return event

    def _inputs(self, ignored: list[str]) -> pd.DataFrame:
        """Without the ignored columns, and without the one that sets the folds unless it is described."""
        facts = self.settings.columns or {}
        if both := facts.keys() & ignored:
            raise ComposeError(f"Column {min(both)!r} is ignored, but another option describes it.")
        splitting = {self.group, self.time} - {None, *facts}
        frame = self._table.drop(columns=list({self.target, *ignored, *splitting}))
        for name, fact in facts.items():
            stated = vars(fact) if isinstance(fact, Column) else fact if isinstance(fact, Mapping) else {}
            if name in frame and not (stated.get("category") or stated.get("order")):
                frame[name] = read_dates(frame[name]) if holds_dates(frame[name]) else frame[name]
        return frame

    def _plan_folds(self) -> Folds | None:
        """Made before the search, so that impossible folds are refused at once."""
        truth, seed = pd.factorize(self.labels, sort=True)[0], self.settings.random_state
        if not self.cv or np.count_nonzero(np.bincount(truth) > 1) < 2:
            return None
        if self.group:
            return Folds.by_group(truth, self.cv, seed, self._table[self.group])
        if self.time:
            moments = self._table[self.time]
            return Folds.by_time(
                truth, self.cv, moments if moments.dtype.kind in "iufm" else read_dates(moments)
            )
        return Folds.stratified(truth, self.cv, seed)

    def _folds(self, truth: Array, model: Model, search: SearchReport) -> Folds | None:
        """Folds with no case on both sides. Only the search knows the ids, and which columns make a copy."""
        if self._planned is None or not model.schema.fields:
            return None
        related = self._planned if self.group or self.time else self._by_repeated_id(truth, search)
        first = originals(self.frame[model.schema.columns], self.labels)
        distinct = first == np.arange(len(first))
        if distinct.all():
            return related or self._planned
        if related:
            return related.without_copies(truth, first)
        if np.count_nonzero(np.bincount(truth[distinct]) > 1) < 2:
            return None
        return Folds.by_original(truth, self.cv, self.settings.random_state, first)

    def _by_repeated_id(self, truth: Array, search: SearchReport) -> Folds | None:
        """Rows that share an id are related. Of several ids, the coarsest that can fill the folds holds."""
        ids = (self.frame[name] for name, reason in search.left_out.items() if reason == NAMED_AS_ID)
        for column in sorted(ids, key=pd.Series.nunique):
            codes, names = pd.factorize(column)
            if self.cv <= len(names) < column.count():
                alone = len(names) + np.arange(len(codes))  # a row without an id is related to no other
                groups = pd.Series(np.where(codes < 0, alone, codes), name=column.name)
                with suppress(ComposeError):  # a class may lie within one id
                    return Folds.by_group(truth, self.cv, self.settings.random_state, groups)
        return None

    def cancel(self) -> None:
        """End the run early, as Ctrl-C does, from any thread. It returns the best formula so far."""
        self._clock.interrupted = True

    def run(self, progress: Callable[[Progress], object] = lambda event: None) -> StudyResult:
        """Search, cross-validate and set the cut-off."""
        try:
            return self._run(progress)
        finally:
            self._clock = Clock()

    def _run(self, progress: Callable[[Progress], object]) -> StudyResult:
        def stage(name: Literal["search", "folds"], description: str) -> Callable[[float], None]:
            def advance(fraction: float) -> None:
                progress(Progress(name, fraction, description))

            advance(0.0)
            return advance

        doing = "Fitting" if self.settings.formula else "Searching"
        with warnings.catch_warnings(action="ignore", category=LeftOutWarning):  # the report lists them
            model, search = learn(
                self.frame,
                self.labels,
                self.settings,
                None,
                self.positive,
                stage("search", doing),
                self._clock,
            )
        truth = class_positions(self.labels, model.classes.tolist())
        held, notes = None, []
        if self._clock.interrupted:
            notes.append("Interrupted: this is the best formula so far.")
        elif folds := self._folds(truth, model, search):
            try:
                advance = stage("folds", f"{doing} again in each of {len(folds.splits)} folds")
                held = cross_validate(self.frame, truth, model, self.settings, folds, self._clock, advance)
                model = replace(model, frontiers=tuple(map(held.scored, model.frontiers)))
            except KeyboardInterrupt:
                notes.append("Interrupted: the formula is complete, but it was not cross-validated.")
        elif self.cv and model.schema.fields:
            notes.append("A class has a single row, which is too few to cross-validate.")
        return self._result(with_sways(model, self.frame), search, truth, held, notes)

    def _result(
        self, model: Model, search: SearchReport, truth: Array, held: HeldOut | None, notes: list[str]
    ) -> StudyResult:
        training = (truth, model.predict_proba(self.frame))
        judged = (held.truth, held.compose) if held else training
        # A wanted sensitivity must hold for held-out rows, and for the saved formula itself.
        model = replace(model, cutoff=min(self.rule.choose(*judged), self.rule.choose(*training)))
        stored = {
            "rows": len(truth),
            "cross_validation": held and held.summary(model.cutoff, self.subgroups),
            "cutoff_rule": str(self.rule),
            "confusion": metrics.confusion(*judged, model.cutoff),
            "methods": methods(
                model, self.settings, search, np.bincount(truth), held.folds if held else None, self.rule
            ),
        }
        model = replace(model, facts={**model.facts, **stored})
        report = {
            **describe_labels(model, truth, self.unlabelled),
            "columns": model.schema.columns,
            "left_out": dict(search.left_out),
            "copies": search.copies,
            "perfect_predictors": giveaways(self.frame, truth, model.schema),
            "found": search.found,
            "searched": not self.settings.formula,
            "description": model.describe(),
            "programs": describe_programs(model),
            "scorecard": scorecard(model) if self.settings.points else None,
            "effects": effects(model, self.frame),
            "verdicts": dict(search.verdicts),
            "candidates": search.candidates,
            "interrupted": search.interrupted,
            "notes": notes,
            "training": assess(*training, model.cutoff, self.subgroups),
            **stored,
        }
        return StudyResult(model, report, self._predictions(model, held) if held else None, search)

    def _predictions(self, model: Model, held: HeldOut) -> pd.DataFrame:
        columns = {f"probability_{name}": p for name, p in zip(model.classes, held.compose.T, strict=True)}
        table = pd.DataFrame({"fold": held.fold, "label": model.classes[held.truth], **columns})
        return table.set_axis(self.frame.index[held.rows]).iloc[np.argsort(held.rows)]
