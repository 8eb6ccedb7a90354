"""A methods paragraph for a paper, written from what a fit really did."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from compose.fit.metrics import CutoffRule
from compose.fit.scorecard import MOST_POINTS
from compose.model import Model
from compose.primitives.kinds import Array
from compose.primitives.library import Library

if TYPE_CHECKING:
    from compose.fit.evaluation import Folds
    from compose.fit.search import SearchReport
    from compose.fit.settings import Settings

_NAMED = 8  # items of a list, before the rest are only counted
_MODELS = {
    "logit": "a logistic regression",
    "softmax": "a multinomial logistic regression",
    "ordinal": "a proportional-odds regression",
}


def methods(
    model: Model,
    settings: Settings,
    search: SearchReport,
    counts: Array,
    folds: Folds | None = None,
    rule: CutoffRule | None = None,
    weighted: bool = False,
) -> str:
    """`counts` are the rows of each class."""
    parts = (
        _data(model, search, counts, weighted),
        _fitting(model, settings, search),
        _judging(model, settings, folds, rule),
    )
    return " ".join(sentence for part in parts for sentence in part)


@cache
def _software() -> str:
    return f"Compose {version('compose-search')}"


def _listed(items: Iterable[object]) -> str:
    texts = list(map(str, items))
    texts = texts if len(texts) <= _NAMED + 1 else [*texts[:_NAMED], f"{len(texts) - _NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _data(model: Model, search: SearchReport, counts: Array, weighted: bool) -> Iterator[str]:
    classes = _listed(f"{count:,} with {name}" for name, count in zip(model.classes, counts, strict=True))
    columns = _count(len(model.schema.columns), "candidate column")
    yield f"We modelled {model.target} in {counts.sum():,} rows ({classes}) from {columns}."
    if weighted:
        yield "The rows were weighted unequally."
    if search.left_out:
        yield f"We left out {_listed(search.left_out)} beforehand, as unfit to be inputs."
    if search.copies:
        yield f"Rows that repeated another were counted once, which set aside {search.copies:,}."
    if any(not field.layout and field.columns[0] not in model.complete for field in model.schema.fields):
        yield "A missing number was replaced by its column's median, and missingness could be a term."
    if any(field.layout and not set(field.columns) <= set(model.complete) for field in model.used.fields):
        yield "A gap in a curve was filled from that curve's own values."


def _fitting(model: Model, settings: Settings, search: SearchReport) -> Iterator[str]:
    software, terms = _software(), {x for p in model.programs for x in p.expressions}
    if settings.formula:
        yield f"With {software} we fitted {_MODELS[model.link]} on stated terms: {settings.formula}."
    else:
        agent = settings.agent
        player = Path(agent).name if isinstance(agent, str | os.PathLike) else type(agent).__name__
        cap = f", at most {settings.max_nodes} nodes" if settings.max_nodes else ""
        yield (
            f"With {software} we searched for the terms of {_MODELS[model.link]} among compositions of "
            f"{_listed(Library(model.library))} (agent {player}, effort {settings.effort:g}, seed "
            f"{settings.random_state}{cap}); {_count(search.candidates, 'candidate')} were scored."
        )
        if model.library.shapes:
            yield (
                "Shapes were learnt from the training rows, and the terms were chosen and tuned to imitate a "
                "ridge regression on many such shapes, on those rows and on mixed and warped copies of them."
            )
        if search.interrupted:
            yield "The search was cut short."
    for verb, formulas in (("started from", settings.hints), ("had to include", settings.required)):
        if formulas:
            yield f"It {verb} {_listed([formulas] if isinstance(formulas, str) else formulas)}."
    for verb, direction in (("lower", 1), ("raise", -1)):
        if columns := [field.columns[0] for field in model.schema.fields if field.direction == direction]:
            yield f"More of {_listed(columns)} was not allowed to {verb} the probability."
    if settings.points:
        yield (
            f"That formula was distilled into a score of at most {_count(settings.points, 'condition')}, "
            f"each worth 1 to {MOST_POINTS} points, with a logistic curve from the total to the risk."
        )
    yield f"The final model has {_count(len(terms), 'term')} on {_count(len(model.columns_used), 'column')}."
    if any(program.uncertainty and program.uncertainty.shrunk for program in model.programs):
        yield "Its weights are shrunk towards zero."
    if terms and model.has_intervals and not settings.formula:
        yield "Their 95% intervals allow for the search."


def _judging(model: Model, settings: Settings, folds: Folds | None, rule: CutoffRule | None) -> Iterator[str]:
    if folds:
        repeated = "the fitting" if settings.formula else "the whole search"
        yield (
            f"Performance was estimated by {len(folds.splits)}-fold cross-validation ({folds.description}), "
            f"with {repeated} repeated in each fold, beside a ridge logistic regression on the same columns. "
            "We report the AUC with DeLong's variance, the accuracy and the Brier score"
            + ", the calibration intercept and slope, and net benefit." * (len(model.classes) == 2)
            + "." * (len(model.classes) > 2)
        )
    else:
        yield "The model was not cross-validated."
    if len(model.classes) == 2:
        reason = f" ({rule})" if rule else ""
        yield f"A row was called {model.classes[1]} above a probability of {model.cutoff:g}{reason}."
