"""One labelled table, taken from its columns through the search to a score and a cut-off."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from compose.cli.options import note, progress
from compose.cli.summary import describe_labels, describe_programs
from compose.fit import metrics, search
from compose.fit.evaluation import Folds, HeldOut, cross_validate, stopped_by_hand
from compose.model import Model
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.tables.dates import read_dates
from compose.tables.labels import (
    class_positions,
    find_class,
    giveaways,
    labelled_rows,
    refuse_slips,
    usual_positive,
)
from compose.tables.read import find_column, find_names
from compose.tables.screen import NAMED_AS_ID, holds_dates

Facts = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Study:
    frame: pd.DataFrame  # the labelled rows, without the labels
    labels: pd.Series
    positive: Any
    unlabelled: list[int]

    @classmethod
    def of(cls, table: pd.DataFrame, target: str, positive: str | None = None) -> Study:
        target = find_column(table, target)
        table, unlabelled = labelled_rows(table, target)
        labels = table[target]
        refuse_slips(labels)
        classes = sorted(labels.unique().tolist())
        chosen = usual_positive(classes) if positive is None else find_class(classes, positive)
        return cls(table.drop(columns=target), labels, chosen, unlabelled)

    def column(self, name: str) -> str:
        found = find_names([*self.frame.columns, self.labels.name], [name])[0]
        if found == self.labels.name:
            raise ComposeError(f"{found!r} is the target, so it cannot be named in another option.")
        return found

    def vectors(self, patterns: Mapping[str, str]) -> dict[str, str | list[str]]:
        """Each vector's glob, or its list of columns where the pattern has commas."""
        return {
            name: [self.column(part) for part in pattern.split(",")] if "," in pattern else pattern
            for name, pattern in patterns.items()
        }

    def facts(self, vectors: Collection[str], *statements: tuple[list[str] | None, dict[str, Any]]) -> Facts:
        """Gather what several options say about each column or vector."""
        facts: Facts = {}
        for names, statement in statements:
            for name in names or ():
                known = facts.setdefault(name if name in vectors else self.column(name), {})
                for key, value in statement.items():
                    if known.setdefault(key, value) != value:
                        raise ComposeError(f"The {key} of {name!r} cannot be both {known[key]} and {value}.")
        return facts

    def with_inputs(self, facts: Facts, ignored: Iterable[str], splitting: str | None) -> Study:
        """Drop the ignored columns, and the one that sets the folds unless it is asked for."""
        dropped = {self.column(name) for name in ignored}
        if both := dropped & set(facts):
            raise ComposeError(f"Column {min(both)!r} is ignored, but another option describes it.")
        if splitting and self.column(splitting) not in facts:
            dropped.add(self.column(splitting))
        frame = self.frame.drop(columns=list(dropped))
        for name, fact in facts.items():
            if name in frame and not fact.get("category") and holds_dates(frame[name]):
                frame[name] = read_dates(frame[name])
        return replace(self, frame=frame)

    def folds(self, count: int, seed: int, group: str | None = None, time: str | None = None) -> Folds | None:
        truth = pd.factorize(self.labels, sort=True)[0]
        column = self.frame[self.column(name)] if (name := group or time) else None
        if not count or truth.max() == 0:  # the search refuses a single class
            return None
        if np.count_nonzero(np.bincount(truth) > 1) < 2:
            note("A class has a single row, which is too few to cross-validate.")
            return None
        if column is None:
            return Folds.stratified(truth, count, seed)
        if group:
            return Folds.by_group(truth, count, seed, column)
        return Folds.by_time(truth, count, column if column.dtype.kind in "iuf" else read_dates(column))

    def run(
        self, settings: search.Settings, folds: Folds | None, rule: metrics.CutoffRule
    ) -> tuple[Model, dict[str, Any]]:
        """The model, and everything that `compose fit` reports about it."""
        if (rule != metrics.CutoffRule() or self.positive is not None) and self.labels.nunique() > 2:
            raise ComposeError(
                f"A cut-off or --positive needs two classes, but {self.labels.name!r} has more."
            )
        with progress("Searching") as advance:
            model, report = search.fit(
                self.frame, self.labels, settings, positive=self.positive, progress=advance
            )
        note(f"Scored {report.candidates:,} candidates in {report.seconds:.1f} s.")
        truth = class_positions(self.labels, model.classes.tolist())
        held = None
        if stopped_by_hand(report, settings):
            note("Interrupted: this is the best formula so far.")
        elif folds and model.schema.fields:
            held = self._held_out(truth, model, settings, folds)

        training = (truth, model.predict_proba(self.frame))
        judged = (held.truth, held.compose) if held else training
        # A wanted sensitivity must hold for held-out rows, and for the saved formula itself.
        cutoff = min(rule.choose(*judged), rule.choose(*training))
        scores = {
            "rows": len(truth),
            "training": metrics.scores(*training, cutoff),
            "cross_validation": held and held.summary(cutoff),
            "cutoff_rule": str(rule),
            "confusion": metrics.confusion(*judged, cutoff),
        }
        model = replace(model, cutoff=cutoff, facts={**model.facts, **scores})
        return model, {
            **describe_labels(model, truth, self.unlabelled),
            "columns": model.schema.columns,
            "left_out": dict(report.left_out),
            "repeated_ids": self._repeated_ids(report) if held and held.folds.groups is None else [],
            "perfect_predictors": giveaways(self.frame, truth, model.schema),
            "found": report.found,
            "description": model.describe(),
            "programs": describe_programs(model),
            "verdicts": dict(report.verdicts),
            "candidates": report.candidates,
            "interrupted": report.interrupted,
            **scores,
        }

    def _repeated_ids(self, report: search.SearchReport) -> list[str]:
        """Ids that several rows share. Such rows flatter a score when they fall into different folds."""
        ids = (name for name, reason in report.left_out.items() if reason == NAMED_AS_ID)
        return [name for name in ids if self.frame[name].dropna().duplicated().any()]

    def _held_out(
        self, truth: Array, model: Model, settings: search.Settings, folds: Folds
    ) -> HeldOut | None:
        try:
            with progress(f"Searching again in each of {len(folds.splits)} folds") as advance:
                return cross_validate(self.frame, truth, model, settings, folds, advance)
        except KeyboardInterrupt:
            note("Interrupted: the formula is complete, but it was not cross-validated.")
            return None
