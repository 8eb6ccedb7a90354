"""What each column does to a model's predictions: as a curve, and as one number."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from compose.model import Model
from compose.primitives.expression import evaluate_all, input_names
from compose.primitives.formula import to_text
from compose.primitives.kinds import Array
from compose.primitives.probe import quietly
from compose.primitives.schema import Field, as_frame, match_name

_ROWS = 300  # averaged over, so that a curve is steady to about 0.02 and costs no more on a long table
_POINTS, _LEVELS = 41, 12
_TAIL = 0.02  # of the values at each end, which would stretch the axis for a few rows


def effects(model: Model, frame: pd.DataFrame) -> list[dict[str, Any]]:
    """For each single column in use: each class's mean probability, if every row had each of its values.

    This is partial dependence (Friedman, 2001).
    """
    used = model.columns_used
    frame = frame[[match_name(column, frame.columns) for column in used]].set_axis(used, axis=1)
    sample, curves = _sample(frame), []
    for field in model.schema.fields:
        column = field.columns[0]
        if field.role in ("vector", "gap") or column not in used:
            continue
        values, places = _grid(field, frame)
        if len(places) < 2:
            continue
        altered = pd.concat([sample] * len(places), ignore_index=True)
        altered[column] = frame[column].iloc[np.repeat(places, len(sample))].array
        means = model.predict_proba(altered).reshape(len(places), len(sample), -1).mean(axis=1)
        curves.append(
            {"column": column, "kind": field.role, "values": values.tolist(), "probability": means.T.tolist()}
        )
    return curves


def _grid(field: Field, frame: pd.DataFrame) -> tuple[Array, Array]:
    """Values to try, and for each a row that holds it, so that a cell of any type can be copied."""
    values = field.raw(frame)
    if field.role == "category":
        codes, _ = pd.factorize(values)
        commonest = np.argsort(-np.bincount(codes), kind="stable")[:_LEVELS]
        places = np.unique(codes, return_index=True)[1][commonest]
        return values[places], places
    known = np.flatnonzero(np.isfinite(values))
    distinct, first = np.unique(values[known], return_index=True)
    if len(distinct) > _POINTS:
        wanted = np.quantile(values[known], np.linspace(_TAIL, 1 - _TAIL, _POINTS), method="lower")
        first = first[np.unique(np.searchsorted(distinct, wanted))]
    places = known[first]
    return (field.categories(frame) if field.levels else values)[places], places


def _sample(frame: pd.DataFrame) -> pd.DataFrame:
    return frame if len(frame) <= _ROWS else frame.sample(_ROWS, random_state=0)


def with_sways(model: Model, frame: pd.DataFrame) -> Model:
    """The model with a note of how far each frontier term moves, on average, when each input is shuffled."""
    frame = _sample(as_frame(frame))
    # After a refit the table need only hold the columns of the formula in use.
    others = model.frontiers if set(model.schema.columns) <= set(frame.columns) else ()
    programs = (*model.programs, *(point.program for frontier in others for point in frontier))
    terms = list(dict.fromkeys(term for program in programs for term in program.expressions))
    inputs = model.schema.only(input_names(*terms)).read(frame)
    shuffled = np.random.default_rng(0).permutation(len(frame))
    sways: dict[str, dict[str, float]] = {to_text(term): {} for term in terms}
    with quietly():
        before = evaluate_all(terms, inputs, len(frame))
        for name, values in inputs.items():
            readers = [index for index, term in enumerate(terms) if name in input_names(term)]
            after = evaluate_all([terms[i] for i in readers], {**inputs, name: values[shuffled]}, len(frame))
            moves = np.nan_to_num(np.abs(after - before[readers]) / len(frame), posinf=0).sum(axis=1)
            for index, move in zip(readers, moves.tolist(), strict=True):
                sways[to_text(terms[index])][name] = move
    return replace(model, facts={**model.facts, "sways": sways})


def importances(model: Model) -> dict[str, float] | None:
    """Each used column's share of all the movement in the terms; None if the model has no note of that."""
    shares = dict.fromkeys(model.columns_used, 0.0)
    try:
        for term in (term for program in model.programs for term in program.terms):
            for name, sway in model.facts["sways"][to_text(term.expression)].items():
                columns = model.schema.by_name[name].columns
                for column in columns:
                    shares[column] += abs(term.weight * sway) / len(columns)
    except (KeyError, TypeError, AttributeError):  # facts are free JSON, and an older file lacks this one
        return None
    total = sum(shares.values()) or 1.0
    return {column: share / total for column, share in shares.items()}
