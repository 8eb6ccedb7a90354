"""The one way from a table to a model, for the classifier, a study and each of its folds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from compose.fit import search
from compose.fit.clock import Clock
from compose.fit.copies import originals
from compose.fit.labels import check_weights
from compose.fit.points import points_model
from compose.fit.settings import Settings
from compose.model import Model
from compose.primitives.axes import parse_in_units
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Const, Expression
from compose.primitives.library import Library

# Thresholds on single columns cannot use what a deep search finds: this share of it teaches them as well.
_TEACHER_EFFORT = 0.03


def learn(
    frame: pd.DataFrame,
    labels: Any,
    settings: Settings,
    weight: Any = None,
    positive: Any = None,
    progress: search.Progress | None = None,
    clock: Clock | None = None,
) -> tuple[Model, search.SearchReport]:
    """Search, and turn the formula into a points score if one is wanted."""
    if settings.points:
        if (count := pd.Series(np.ravel(labels)).nunique()) > 2:
            raise ComposeError(f"A points score needs two classes, but the labels hold {count}.")
        if all(spec.general for spec in Library(settings.primitives).primitives.values()):
            settings = replace(settings, effort=_TEACHER_EFFORT * settings.effort)
    model, report = search.fit(
        frame, labels, settings, weight=weight, positive=positive, progress=progress, clock=clock
    )
    if not settings.points:
        return model, report
    weight, truth = (
        check_weights(weight, len(frame)),
        (np.asarray(labels) == model.classes[1]).astype(np.intp),
    )
    first = originals(frame[model.schema.columns], truth)
    model = points_model(
        model,
        frame,
        truth,
        weight / weight.mean() / np.bincount(first)[first],
        settings.points,
        _parsed(settings.hints, model),
        _parsed(settings.required, model),
    )
    return model, replace(report, found=bool(model.programs[0].terms))


def _parsed(formulas: Sequence[str] | str | None, model: Model) -> list[Expression]:
    texts = [formulas] if isinstance(formulas, str) else formulas or ()
    parsed = (parse_in_units(text, model.library.primitives, model.schema) for text in texts)
    return [expression for expression in dict.fromkeys(parsed) if not isinstance(expression, Const)]
