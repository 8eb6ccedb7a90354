"""How a table's columns become a formula's inputs. Every rule here is printed in the legend."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from compose.primitives.errors import ComposeError
from compose.primitives.formula import format_constant
from compose.primitives.kinds import Array
from compose.primitives.program import Inputs

Vectors = Mapping[str, str | Sequence[str]]


@dataclass(frozen=True)
class Field:
    """One input of the formula. For a vector, `fill`, `low` and `high` have one entry a column."""

    name: str
    columns: tuple[str, ...]
    role: Literal["number", "date", "vector", "category", "gap"]  # "gap" is 1 where the column is empty
    fill: tuple[float, ...] = ()  # what a gap counts as
    low: tuple[float, ...] = ()  # the training range
    high: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()  # the categories seen in training; a gap is ""
    unit: str | None = None
    tag: str | None = None
    direction: int = 0

    def __post_init__(self) -> None:
        numeric = self.role not in ("category", "gap")
        width = len(self.columns) if self.role == "vector" else 1
        sizes = {len(self.fill), len(self.low), len(self.high)}
        shaped = 0 < width == len(self.columns) and sizes == {width * numeric}
        if not (self.name.isidentifier() and shaped):
            raise ComposeError(f"Input {self.name!r} is not described consistently.")

    @property
    def shape(self) -> str:
        return self.role if self.role in ("vector", "category") else "scalar"

    def raw(self, frame: pd.DataFrame) -> Array:
        """The values before gaps are filled."""
        if self.role == "category":
            return read_categories(frame[self.columns[0]], self.levels)
        if self.role == "gap":
            return read_gaps(frame[self.columns[0]])
        if self.role == "vector":
            return read_vector(frame, self.columns)
        return (read_days if self.role == "date" else read_numbers)(frame[self.columns[0]])

    def read(self, frame: pd.DataFrame) -> Array:
        values = self.raw(frame)
        if self.fill and not (finite := np.isfinite(values)).all():
            values = np.where(finite, values, self.fill)
        return values

    def rules(self) -> list[str]:
        """What a reader must know to work the formula by hand."""
        first, last = self.columns[0], self.columns[-1]
        if self.role == "gap":
            return [f'1 where the column "{first}" has a gap, else 0']
        if self.role == "vector":
            return [
                f'the {len(self.columns)} columns "{first}" to "{last}"',
                "a gap counts as its column's median",
            ]
        rules = [f'the column "{first}"'] if first != self.name else []
        rules += ["days since 1970-01-01"] if self.role == "date" else []
        rules += [f"in {self.unit}"] if self.unit else []
        rules += [f"a gap counts as {format_constant(value)}" for value in self.fill]
        return rules


@dataclass(frozen=True)
class Schema:
    fields: tuple[Field, ...]

    @cached_property
    def by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.fields}

    @cached_property
    def shapes(self) -> dict[str, str]:
        return {field.name: field.shape for field in self.fields}

    def only(self, names: Collection[str]) -> Schema:
        return Schema(tuple(field for field in self.fields if field.name in names))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for field in self.fields for column in field.columns))

    def read(self, frame: pd.DataFrame) -> Inputs:
        """Each input's array. Columns are matched by name."""
        frame = self._matched(frame)
        return Inputs({field.name: field.read(frame) for field in self.fields}, len(frame))

    def cautions(self, frame: pd.DataFrame) -> list[tuple[str, Array]]:
        """Each way in which rows can lie outside what training saw, with the rows that do."""
        frame = self._matched(frame)
        found = []
        for field in self.fields:
            label = field.name if field.role == "vector" else field.columns[0]
            if field.role == "category":
                found.append(
                    (
                        f"unseen category in {label}",
                        ~pd.Series(field.raw(frame)).isin(field.levels).to_numpy(),
                    )
                )
            elif field.role != "gap":
                values = field.raw(frame).reshape(len(frame), len(field.columns))
                outside = ((values < field.low) | (values > field.high)).any(axis=1)
                found.append((f"{label} outside the training range", outside))
        return found

    def _matched(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The table with the training's spelling of each name."""
        wanted = self.columns
        if frame.columns.is_unique and all(column in frame.columns for column in wanted):
            return frame
        names = [str(name) for name in frame.columns]
        return frame.iloc[:, [names.index(match_name(column, names)) for column in wanted]].set_axis(
            wanted, axis=1
        )


def plain(text: str) -> str:
    """A name or category without the differences that people do not mean."""
    return " ".join(text.split()).casefold()


def match_name(wanted: str, names: Iterable[str]) -> str:
    """The one name that is `wanted`, but for letter case and spaces."""
    names = list(names)
    matches = [name for name in names if name == wanted] or [
        name for name in names if plain(name) == plain(wanted)
    ]
    if len(matches) > 1:
        raise ComposeError(f"Several columns are called {wanted!r}. Give each its own name.")
    if not matches:
        shown = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
        raise ComposeError(f"There is no column {wanted!r}. The table has {shown}.")
    return matches[0]


def read_gaps(column: pd.Series) -> Array:
    if column.dtype.kind == "f":
        return (~np.isfinite(read_numbers(column))).astype(np.float64)
    return (read_categories(column, ()) == "").astype(np.float64)


def read_numbers(column: pd.Series) -> Array:
    if column.dtype.kind not in "fiub":
        present = read_gaps(column) == 0
        numbers = pd.to_numeric(column.astype(object).where(present), errors="coerce")
        if (stray := numbers.isna().to_numpy() & present).any() or numbers.dtype.kind == "c":
            row = int(stray.argmax())
            raise ComposeError(
                f"Column {column.name!r} must hold numbers, but row {column.index[row]} has "
                f"{column.iloc[row]!r}. Correct it, or leave it empty."
            )
        column = numbers
    return (
        column.to_numpy(dtype=np.float64)
        if isinstance(column.dtype, np.dtype)
        else column.to_numpy(float, na_value=np.nan)
    )


def read_vector(frame: pd.DataFrame, columns: Iterable[str]) -> Array:
    """(rows, width), with each row contiguous."""
    part = frame[list(columns)]
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(part.dtypes)):
        return np.ascontiguousarray(part.to_numpy(np.float64))
    return np.column_stack([read_numbers(column) for _, column in part.items()])


def read_days(column: pd.Series) -> Array:
    try:
        moments = pd.to_datetime(
            column if column.dtype.kind == "M" else column.astype("string"), utc=True, format="ISO8601"
        )
    except ValueError as error:
        raise ComposeError(f"Column {column.name!r} must hold dates such as 2024-01-31.") from error
    return ((moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(np.float64)


def _category_key(text: str) -> str:
    """Letter case is a slip, except among doubled letters: the genotypes AA, Aa and aa are three."""
    key = plain(text)
    return " ".join(text.split()) if re.fullmatch(r"(([a-z])[/|]?\2 ?)+", key) else key


def read_categories(column: pd.Series, levels: Iterable[str]) -> Array:
    """Each value as text, in the spelling of `levels`, or else of the column's first use. A gap is ""."""
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # cells that hold lists or dicts
        codes, values = pd.factorize(column.astype(str))
    spelling = {_category_key(level): level for level in levels}
    texts = [
        format_constant(float(v)) if isinstance(v, float | np.floating) else str(v).strip() for v in values
    ]
    return np.array([*(spelling.setdefault(_category_key(text), text) for text in texts), ""], dtype=object)[
        codes
    ]


def as_frame(table: Any) -> pd.DataFrame:
    """A DataFrame with text names. Columns that have only positions are called x0, x1, ..."""
    frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, copy=False)
    if all(isinstance(name, str) for name in frame.columns.tolist()):
        return frame
    return frame.set_axis([text_name(name) for name in frame.columns], axis=1)


def text_name(name: Any) -> str:
    return f"x{name}" if isinstance(name, int | np.integer) else str(name)
