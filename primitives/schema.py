"""How a table's columns become a formula's inputs. Every rule here is printed in the legend."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isqrt
from typing import Any, Literal

import numpy as np
import pandas as pd

from compose.primitives.cells import check_alike, padded, read_cells, squared, stacked
from compose.primitives.errors import ComposeError
from compose.primitives.filling import filled
from compose.primitives.formula import format_constant
from compose.primitives.kinds import Array, Axis
from compose.primitives.program import Inputs
from compose.primitives.values import (
    plain,
    read_categories,
    read_days,
    read_durations,
    read_gaps,
    read_numbers,
    read_ranks,
    read_vector,
    spells_number,
)

Vectors = Mapping[str, str | Sequence[str]]
# "ordered" is a category's place among the levels, and "gap" is 1 where the column is empty.
Role = Literal["number", "date", "duration", "vector", "category", "ordered", "gap"]


@dataclass(frozen=True)
class Layout:
    """How a vector is made of its columns, or of the recordings in its one column."""

    width: int
    filling: Literal["hold", "stretch", "none"]  # see `filled`
    channel: int = 0
    channels: int = 1
    rate: float | None = None  # samples a second
    axis: Axis | None = None
    image: bool = False  # a square, line by line

    def rules(self) -> list[str]:
        rules = [f"channel {self.channel}, counted from 0"] * (self.channels > 1)
        if self.image:
            return [*rules, f"as an image of {isqrt(self.width)} by {isqrt(self.width)} pixels"]
        if self.filling == "none":
            return [*rules, "as recorded, with NaN at gaps and past its end"]
        rules += ["from {:,.6g} to {:,.6g} {}".format(*self.axis)] if self.axis else []
        end = (
            "stretched to" if self.filling == "stretch" else "its end values are held, or it is cut, to make"
        )
        return [*rules, "a gap lies on the line between its neighbours", f"{end} {self.width:,} values"]


@dataclass(frozen=True)
class Field:
    """One input of the formula. For a vector, `fill`, `low` and `high` have one entry a column."""

    name: str
    columns: tuple[str, ...]
    role: Role
    fill: tuple[float, ...] = ()  # what a gap counts as
    low: tuple[float, ...] = ()  # the training range
    high: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()  # the categories seen in training; a gap is "". Or all of them, in order
    unit: str | None = None
    tag: str | None = None
    direction: int = 0
    as_typed: bool = False  # the levels were text in training, so 01067 is not 1067
    layout: Layout | None = None  # of a vector. Without one, as in version 1, each gap counts as `fill`

    def __post_init__(self) -> None:
        numeric = self.role not in ("category", "gap")
        width = self.width if self.role == "vector" else 1
        sizes = {len(self.fill), len(self.low), len(self.high)}
        shaped = width > 0 and len(self.columns) in (1, width) and sizes == {len(self.columns) * numeric}
        if layout := self.layout:
            shaped &= 0 <= layout.channel < layout.channels and (
                isqrt(width) ** 2 == width or not layout.image
            )
        shaped &= self.role != "ordered" or len(set(self.levels)) == len(self.levels) > 0
        if not (self.name.isidentifier() and shaped):
            raise ComposeError(f"Input {self.name!r} is not described consistently.")

    @property
    def width(self) -> int:
        return self.layout.width if self.layout else len(self.columns)

    @property
    def in_cells(self) -> bool:
        """Whether each cell of its column holds a whole recording."""
        return self.layout is not None and len(self.columns) == 1

    @property
    def shape(self) -> str:
        return self.role if self.role in ("vector", "category") else "scalar"

    @cached_property
    def by_value(self) -> bool:
        """Whether the levels are numbers, which match in any spelling."""
        known = [level for level in self.levels if level]
        return bool(known) and not self.as_typed and all(map(spells_number, known))

    def categories(self, frame: pd.DataFrame) -> Array:
        return read_categories(frame[self.columns[0]], self.levels, self.by_value)

    def raw(self, frame: pd.DataFrame) -> Array:
        """The values before gaps are filled."""
        if self.role == "category":
            return self.categories(frame)
        if self.role == "ordered":
            return read_ranks(self.categories(frame), self.levels)
        if self.role == "gap":
            return read_gaps(frame[self.columns[0]])
        if self.layout and self.in_cells:
            layout, column = self.layout, frame[self.columns[0]]
            cells = read_cells(column, layout.image)
            check_alike(column, cells, layout.channels, layout.rate, layout.image)
            if layout.image:
                return squared(cells, layout.channel, layout.channels, isqrt(layout.width))
            return padded(cells, layout.channel, layout.width * (layout.filling == "none"))
        if self.role == "vector":
            return read_vector(frame, self.columns)
        read = {"number": read_numbers, "date": read_days, "duration": read_durations}[self.role]
        return read(frame[self.columns[0]])

    def read(self, frame: pd.DataFrame) -> Array:
        values = self.raw(frame)
        if self.layout:
            if self.layout.filling == "none":
                return np.where(np.isfinite(values), values, np.nan)
            values = filled(values, self.width, self.layout.filling == "stretch")
        if self.fill and not (finite := np.isfinite(values)).all():
            values = np.where(finite, values, self.fill)
        return values

    def rules(self) -> list[str]:
        """What a reader must know to work the formula by hand."""
        first, last = self.columns[0], self.columns[-1]
        if self.role == "gap":
            return [f'1 where the column "{first}" has a gap, else 0']
        if self.role == "vector":
            source = f'the {len(self.columns)} columns "{first}" to "{last}"'
            return [
                f'the recording in "{first}"' if self.in_cells else source,
                *(self.layout.rules() if self.layout else ["a gap counts as its column's median"]),
            ]
        rules = [f'the column "{first}"'] if first != self.name else []
        rules += ["days since 1970-01-01"] if self.role == "date" else []
        rules += ["a length of time, in days"] if self.role == "duration" else []
        if self.role == "ordered":
            ranks = ", ".join(f"{level!r} is {rank}" for rank, level in enumerate(self.levels))
            return [*rules, ranks, f"a gap or any other value counts as {format_constant(self.fill[0])}"]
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
        frame, found = self._matched(frame), {}
        curves = {
            f.columns[0]: f.layout for f in self.fields if f.layout and f.in_cells and not f.layout.image
        }
        blocks = {name: stacked(frame[name], made.channels, made.width) for name, made in curves.items()}
        for field in self.fields:
            if field.layout and (block := blocks.get(field.columns[0])) is not None:
                found[field.name] = np.ascontiguousarray(block[:, field.layout.channel])
        rest = self.only(self.by_name.keys() - found.keys()) if found else self
        frame = rest._opened(frame)
        found |= {field.name: field.read(frame) for field in rest.fields}
        return Inputs({field.name: found[field.name] for field in self.fields}, len(frame))

    def cautions(self, frame: pd.DataFrame) -> list[tuple[str, Array]]:
        """Each way in which rows can lie outside what training saw, with the rows that do."""
        frame = self._opened(self._matched(frame))
        found = []
        for field in self.fields:
            label = field.name if field.role == "vector" else field.columns[0]
            if field.levels:
                known = (*field.levels, "") if field.role == "ordered" else field.levels
                unseen = ~pd.Series(field.categories(frame)).isin(known).to_numpy()
                found.append((f"unseen category in {label}", unseen))
            if field.layout and field.in_cells and field.layout.rate:
                longer = np.isfinite(field.raw(frame)[:, field.width :]).any(axis=1)
                found.append((f"{field.columns[0]} is longer than any in training", longer))
            if field.layout and (field.in_cells or field.layout.filling != "hold"):
                # A recording's places mean little, so only its whole range counts.
                values = field.read(frame)
                outside = ((values < min(field.low)) | (values > max(field.high))).any(axis=1)
                found.append((f"{label} outside the training range", outside))
            elif field.fill:
                values = field.raw(frame).reshape(len(frame), len(field.columns))
                outside = ((values < field.low) | (values > field.high)).any(axis=1)
                found.append((f"{label} outside the training range", outside))
        return found

    def _opened(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With each recording read once, for all its channels."""
        images = {f.columns[0]: f.layout.image for f in self.fields if f.layout and f.in_cells}
        return with_cells(frame, images)

    def _matched(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The table with the training's spelling of each name."""
        wanted = self.columns
        if frame.columns.is_unique and all(column in frame.columns for column in wanted):
            return frame
        names = [str(name) for name in frame.columns]
        return frame.iloc[:, [names.index(match_name(column, names)) for column in wanted]].set_axis(
            wanted, axis=1
        )


def with_cells(frame: pd.DataFrame, images: Mapping[str, bool]) -> pd.DataFrame:
    """The table with the recordings of these columns read. Each is marked with whether it holds images."""
    frame = frame.copy(deep=False) if images else frame
    for name, image in images.items():
        frame[name] = np.array(read_cells(frame[name], image), object)
    return frame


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


def as_frame(table: Any) -> pd.DataFrame:
    """A DataFrame with text names. Columns that have only positions are called x0, x1, ..."""
    frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, copy=False)
    if all(isinstance(name, str) for name in frame.columns.tolist()):
        return frame
    return frame.set_axis([text_name(name) for name in frame.columns], axis=1)


def text_name(name: Any) -> str:
    return f"x{name}" if isinstance(name, int | np.integer) else str(name)
