"""Learn a schema from a training table."""

import fnmatch
import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from compose.envs.infer_vectors import vector_fields
from compose.primitives.cells import holds_arrays, holds_files
from compose.primitives.columns import Column
from compose.primitives.errors import ComposeError
from compose.primitives.formula import shorten
from compose.primitives.kinds import IMAGE, Array
from compose.primitives.library import Library
from compose.primitives.schema import Field, Role, Schema, Vectors, match_name, text_name, with_cells
from compose.primitives.units import parse_unit
from compose.primitives.values import (
    read_categories,
    read_days,
    read_durations,
    read_gaps,
    read_numbers,
    read_ranks,
    stray_cell,
    time_role,
)

MAX_COLUMNS = 20_000
_FEWEST_GAPS = 5  # rarer gaps say too little to be an input of their own
_MEDIAN_ROWS = 20_000
_FACTS_EXAMPLE = "columns={'age': Column(unit='year')}"


def vector_columns(names: Sequence[str], vectors: Vectors | None) -> dict[str, tuple[str, ...]]:
    """Each vector's columns: a glob's in the table's order, a list's in its own."""
    groups, exact = {}, set(names)
    for vector, wanted in _by_name(vectors, "vectors={'curve': 'gate_*'}").items():
        if isinstance(wanted, str):
            found = [name for name in names if fnmatch.fnmatchcase(name.casefold(), wanted.casefold())]
        elif isinstance(wanted, Iterable):
            found = [name if name in exact else match_name(name, names) for name in map(text_name, wanted)]
        else:
            raise ComposeError(f"Vector {vector!r} takes a glob or a list of columns, not {wanted!r}.")
        if len(found) < 2:
            raise ComposeError(
                f"Vector {vector!r} needs two or more columns, but {wanted!r} matches {len(found)}."
            )
        groups[vector] = tuple(found)
    return groups


def with_recordings(frame: pd.DataFrame, columns: Mapping[str, Any] | None, library: Library) -> pd.DataFrame:
    """The table with its recordings read. Files are opened only for primitives that could take them."""
    stated = _by_name(columns, _FACTS_EXAMPLE)
    images = {
        name: IMAGE in library.asked or _facts(name, stated.get(name, Column())).tag == IMAGE
        for name, dtype in frame.dtypes.items()
        if dtype.kind == "O" and frame.columns.is_unique
        if holds_arrays(frame[name]) or (library.takes_vectors and holds_files(frame[name]))
    }
    if images and not library.takes_vectors:
        raise ComposeError(
            f"Column {min(images)!r} holds recordings, but no primitive takes one. Use the library 'signal' "
            "or 'image' (--primitives, or primitives=), or leave the column out."
        )
    return with_cells(frame, images)


def infer_schema(
    frame: pd.DataFrame,
    vectors: Vectors | None = None,
    columns: Mapping[str, Column | Mapping[str, Any]] | None = None,
    reserved: Collection[str] = (),
) -> Schema:
    """One field for each vector and remaining column. `reserved` is the library, or just its names."""
    names = frame.columns.tolist()
    if len(names) > MAX_COLUMNS:
        raise ComposeError(f"The table has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
    if not frame.columns.is_unique:
        match_name(frame.columns[frame.columns.duplicated()][0], names)
    groups = vector_columns(names, vectors)
    texts = (name for name, dtype in frame.dtypes.items() if dtype.kind == "O")
    groups |= {name: (name,) for name in texts if holds_arrays(frame[name])}
    grouped = {column for members in groups.values() for column in members}
    singles = [name for name in names if name not in grouped]
    facts = {
        match_name(name, [*groups, *(name for name in names if name not in groups)]): _facts(name, fact)
        for name, fact in _by_name(columns, _FACTS_EXAMPLE).items()
    }
    for vector, members in groups.items():
        if inside := facts.keys() & set(members) - {vector}:
            raise ComposeError(
                f"Column {min(inside)!r} is part of the vector {vector!r}. Describe that instead."
            )
        if vector in facts and (facts[vector].category or facts[vector].order or facts[vector].direction):
            raise ComposeError(f"Vector {vector!r} cannot hold categories or have a direction; columns can.")
    # A primitive that learns is printed with a number after its name, so that name stays free.
    specs = reserved.primitives if isinstance(reserved, Library) else {}
    taken = {*reserved, *keyword.kwlist} - {name for name, spec in specs.items() if spec.learner}
    # A name that is valid as it stands keeps it, whatever the order of the columns.
    order = sorted([*groups, *singles], key=lambda name: not name.isidentifier())
    if len(set(order)) < len(order):
        raise ComposeError(f"Vector {min(set(groups) & set(singles))!r} has the name of a column. Rename it.")
    identifiers = {name: _identifier(name, taken) for name in order}

    fields = []
    for name, members in groups.items():
        asked = reserved.asked if isinstance(reserved, Library) else ()
        for field in vector_fields(identifiers[name], members, frame, facts.get(name, Column()), asked):
            label = field.name if field.name == identifiers[name] else _identifier(field.name, taken)
            fields.append(_with_statistics(replace(field, name=label), frame))
    for name in singles:
        field, gaps = _single(identifiers[name], frame[name], facts.get(name, Column()))
        fields.append(field)
        if _FEWEST_GAPS <= gaps < len(frame):
            fields.append(Field(_identifier(f"{name}_missing", taken), (name,), "gap"))
    return Schema(tuple(fields))


def _with_statistics(field: Field, frame: pd.DataFrame) -> Field:
    """Of a vector: the median and the range in each of its columns."""
    count = len(field.columns)
    values = replace(field, fill=(np.nan,) * count).read(frame).reshape(-1, count)
    ordered, known = np.sort(values, axis=0), np.isfinite(values).sum(axis=0)
    low, fill, high = (
        tuple(np.nan_to_num(ordered[rank, np.arange(count)]).tolist()) for rank in (0, known // 2, known - 1)
    )
    return replace(field, fill=fill, low=low, high=high)


def _by_name(statements: Any, example: str) -> dict[str, Any]:
    if not isinstance(statements, Mapping | None):
        raise ComposeError(f"Give a mapping by name, as in {example}, not {statements!r}.")
    return {text_name(name): statement for name, statement in (statements or {}).items()}


def _facts(name: str, fact: Column | Mapping[str, Any]) -> Column:
    try:
        column = fact if isinstance(fact, Column) else Column(**fact)
    except TypeError as error:
        raise ComposeError(
            f"Describe column {name!r} with Column(unit=, direction=, category=, order=, type=)."
        ) from error
    if column.unit is not None:
        parse_unit(column.unit)
    return column


def _single(name: str, column: pd.Series, fact: Column) -> tuple[Field, int]:
    """The field of one column, and the number of its gaps."""
    columns, order = (column.name,), fact.order
    if order is None and not fact.category and getattr(column.dtype, "ordered", False):
        order = column.cat.categories
    if order is not None:
        return _ordered(name, column, pd.Series(order), fact), read_gaps(column).sum()
    if not fact.category and (amounts := _amounts(column)):
        role, values = amounts
        if fact.unit and role != "number" and parse_unit(fact.unit) != parse_unit("day"):
            raise ComposeError(f"Column {column.name!r} counts in days, so its unit cannot be {fact.unit!r}.")
        return _numeric(name, columns, role, values, fact), len(values) - np.isfinite(values).sum()
    if fact.unit or fact.direction:
        raise ComposeError(
            f"Column {column.name!r} holds categories, so it cannot have a unit or a direction. "
            "If they have an order, state it with --levels or Column(order=[...])."
        )
    texts = read_categories(column, ())
    levels = tuple(sorted(pd.unique(texts)))
    return Field(name, columns, "category", levels=levels, as_typed=_is_text(column)), (texts == "").sum()


def _ordered(name: str, column: pd.Series, order: pd.Series, fact: Column) -> Field:
    levels = tuple(read_categories(order, ()))
    if "" in levels or len(set(levels)) < len(levels):
        raise ComposeError(f"The order of column {column.name!r} lists an empty level, or one level twice.")
    texts = read_categories(column, levels)
    ranks = read_ranks(texts, levels)
    if (stray := np.isnan(ranks) & (texts != "")).any():
        raise stray_cell(column, stray, f"one of {', '.join(map(repr, levels))}")
    field = _numeric(name, (column.name,), "number", ranks, fact)
    return replace(field, role="ordered", levels=levels, as_typed=_is_text(column))


def _is_text(column: pd.Series) -> bool:
    cells = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return bool(pd.api.types.infer_dtype(cells) == "string")


def _amounts(column: pd.Series) -> tuple[Role, Array] | None:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return None
    if role := time_role(column):
        return role, (read_days if role == "date" else read_durations)(column)
    try:
        return "number", read_numbers(column)
    except (ComposeError, TypeError):
        return None


def _numeric(name: str, columns: tuple[str, ...], role: Role, values: Array, fact: Column) -> Field:
    fill, low, high = ((value,) for value in _summary(values))
    direction = {None: 0, "rising": 1, "falling": -1}[fact.direction]
    return Field(
        name, columns, role, fill, low, high, unit=fact.unit, tag=fact.type and fact.tag, direction=direction
    )


def _summary(values: Array) -> tuple[float, float, float]:
    """The median, short enough to print, and the range."""
    finite = np.isfinite(values)
    known = values if finite.all() else values[finite]
    if not len(known):
        return 0.0, 0.0, 0.0
    low, high = float(known.min()), float(known.max())
    sample = np.sort(known[:: len(known) // _MEDIAN_ROWS + 1])
    quartiles = sample[[len(sample) // 4, len(sample) // 2, 3 * len(sample) // 4]].tolist()
    return shorten(quartiles[1], 0.01 * (quartiles[2] - quartiles[0])), low, high


def _identifier(name: str, taken: set[str]) -> str:
    """A free Python name that resembles the column's."""
    text = unicodedata.normalize("NFKC", name)
    if not text.isidentifier() or text.startswith("__"):
        text = "".join(letter if f"x{letter}".isidentifier() else "_" for letter in text)
        text = unicodedata.normalize("NFKC", re.sub("_+", "_", text).strip("_"))
        text = text if text.isidentifier() else f"x{text}"
    while text in taken:
        text += "_"
    taken.add(text)
    return text
