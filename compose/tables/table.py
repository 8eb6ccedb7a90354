"""An open table. Its text stays text until it is asked for a column in some role."""

import os
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compose.files import StrPath
from compose.primitives.cells import holds_files
from compose.primitives.errors import ComposeError, ComposeWarning
from compose.primitives.formula import format_constant
from compose.tables.cells import (
    Cells,
    all_match,
    as_lossless,
    as_typed,
    as_words,
    extremes,
    is_number,
    is_text,
    without,
)
from compose.tables.gaps import StatedGaps, among_codes, could_stand_in, doubtful_label, stand_in
from compose.tables.grid import on_all_cores
from compose.tables.long import Gatherer
from compose.tables.names import find_names
from compose.tables.numbers import Numbers
from compose.tables.reading import Reading
from compose.tables.source import open_source
from compose.tables.spelling import GAPS, GAPS_AMONG_NUMBERS, fold

_PLAIN_NUMBER = r"^[+-]?(0|[1-9]\d*)([.,](0+|\d*[1-9]))?$"  # not 01 or 1.10, which a number would rewrite
_EVIDENCE_ROWS = 2000
_ANY = (-np.inf, np.inf)  # the range in which no value is doubted
_FEW_WORDS = 300  # more different words than there are countries make no set of codes


@contextmanager
def naming(path: StrPath) -> Iterator[None]:
    """Say in any complaint which file it is about."""
    try:
        yield
    except ComposeError as error:
        raise ComposeError(f"Cannot read {_title(path)}: {error}") from error


def _title(path: StrPath) -> str:
    return "standard input" if os.fspath(path) == "-" else os.fspath(path)


class Table:
    def __init__(self, path: StrPath, reading: Reading, wanted: Collection[str] = ()) -> None:
        if unknown := set(reading) - set(Reading.__annotations__):
            raise TypeError(f"{min(unknown)!r} is not an option for reading a table.")
        self._decimal = reading.get("decimal")
        if self._decimal not in (None, ".", ","):
            raise ComposeError(f"the decimal mark is . or , and not {self._decimal!r}.")
        say = reading.get("note") or (lambda text: warnings.warn(text, ComposeWarning, stacklevel=2))
        self._note = lambda text: say(f"{_title(path)}: {text}")
        self.signs: dict[str, str] = {}
        self.source = open_source(path, reading, wanted, self._note)
        self.names = list(self.source.columns)
        self._gaps = StatedGaps(reading.get("gaps", ()), self.names)
        # A copy, since a column's text is let go as soon as it has been read.
        self._heads = [
            pa.chunked_array([pa.concat_arrays(cells[:_EVIDENCE_ROWS].chunks)])
            for cells in self.source.columns.values()
            if is_text(cells)
        ]

        self._folder = os.path.dirname(path)
        if (long := reading.get("long")) is not None and len(long) != 2:
            raise ComposeError(
                "--long takes the column of ids and the column of times, as in --long id,time."
            )
        self.long = find_names(self.names, long or ())
        if self.long:
            keys = self._lines({self.long[0]: self.codes, self.long[1]: partial(self.values, seen=_ANY)})
            self._gatherer = Gatherer(*(keys[name] for name in self.long))

    def frame(
        self,
        roles: Mapping[str, Callable[[str], Cells]],
        last_use: bool = False,
        channels: Collection[str] = (),
    ) -> pd.DataFrame:
        """Each of these columns, read by its function. After the `last_use`, their text is gone.

        Of a long table, `channels` become recordings even where they never change.
        """
        if not self.long:
            return self._lines(roles, last_use)
        roles = {name: role for name, role in roles.items() if name != self.long[1]}
        inputs = [name for name, role in roles.items() if role == self.values]
        fixed = [name for name, role in roles.items() if role not in (self.stored, self.text, self.carried)]
        return self._gatherer.gathered(self._lines(roles, last_use), inputs, fixed, channels)

    def _lines(self, roles: Mapping[str, Callable[[str], Cells]], last_use: bool = False) -> pd.DataFrame:
        def column(name: str) -> Any:
            values = _for_pandas(roles[name](name))
            if last_use:
                del self.source.columns[name]
            if last_use and large:
                pa.default_memory_pool().release_unused()
            return values

        names, told = list(roles), set(self.signs)
        large = len(self.source.rows) > 100_000  # below this, threads cost more than they save
        columns = on_all_cores(column, names) if large else list(map(column, names))
        if signs := [
            f"{name!r} ({self.signs[name]})" for name in names if name in self.signs and name not in told
        ]:
            self._note(f"read as numbers, without their signs: {', '.join(signs[:10])}.")
        rows = pd.Index(self.source.rows, name="row")
        return pd.DataFrame(dict(zip(names, columns, strict=True)), index=rows, copy=False)

    def stored(self, name: str) -> Cells:
        """As the file has it: text as typed, or Parquet's own type."""
        cells = self.source.columns[name]
        return as_typed(cells, self.source.form != "parquet") if is_text(cells) else cells

    def text(self, name: str) -> Cells:
        cells = self.stored(name)
        return cells if pa.types.is_nested(cells.type) else cells.cast(pa.large_string())

    def carried(self, name: str) -> Cells:
        cells = self.stored(name)
        return as_lossless(cells) if is_text(cells) and self.source.form != "parquet" else cells

    def codes(self, name: str, known: Collection[str] | None = None) -> Cells:
        """Categories. A `known` level is never a gap, whatever it is called."""
        cells = self._checked(name)
        return self._words(name, cells, known) if is_text(cells) else cells

    def labels(self, name: str, known: Collection[str] = ()) -> Cells:
        """Classes: numbers only where that rewrites none. `known` are those of a model, if they are words."""
        cells = self._checked(name)
        if not is_text(cells):
            return cells
        bare = without(cells, GAPS_AMONG_NUMBERS)
        if not known and bare.null_count < len(bare) and all_match(bare, _PLAIN_NUMBER):
            return self.values(name, seen=_ANY if pc.count_distinct(bare).as_py() < 3 else None)
        counts = _counts(cells)
        if self._gaps.guessing and not known and (word := doubtful_label(counts)):
            raise ComposeError(
                f"{counts[word]:,} rows have the label {word!r} in column {name!r}. If they have no label, "
                f"add --gap {word}. If {word} is a class, add --gap ''."
            )
        gaps = (
            (GAPS if "+" in counts else GAPS | {"-"}) - set(map(fold, known)) if self._gaps.guessing else ()
        )
        return as_words(without(cells, gaps))

    def values(self, name: str, seen: tuple[float, float] | None = None) -> Cells:
        """Numbers if the column holds nothing else, or words. No value in the range `seen` is doubted."""
        cells = self._checked(name)
        if is_text(cells):
            column = Numbers.find(cells)
            if column is None:
                return self._beside_the_table(cells) or self._words(name, cells, None)
            if column.sign:
                self.signs[name] = column.sign
            cells = self._gaps.blank(name, column.read(self._mark(name, column, seen)))
        if self._gaps.guessing and is_number(cells):
            self._refuse_stand_in(name, cells, seen)
        return cells

    def _beside_the_table(self, cells: Cells) -> Cells | None:
        """If these name files of recordings from the table's own folder: their paths from ours."""

        def path(name: str | None) -> str | None:
            return (
                os.path.join(self._folder, name.strip().replace("\\", "/")) if name and name.strip() else None
            )

        if not holds_files(pd.Series(map(path, cells[:100].to_pylist()), dtype=object)):
            return None
        return pa.chunked_array([list(map(path, cells.to_pylist()))], pa.large_string())

    def _checked(self, name: str) -> Cells:
        if cell := self.source.unsaved.get(name):
            raise ComposeError(
                f"the formula in cell {cell}, of column {name!r}, has no saved value. Open the workbook in a "
                "spreadsheet and save it, or leave the column out."
            )
        return self._gaps.blank(name, self.stored(name))

    def _words(self, name: str, cells: Cells, known: Collection[str] | None) -> Cells:
        if known is None:
            known = ["NA"] if among_codes(_counts(cells)) else []
        gaps = GAPS - set(map(fold, known)) if self._gaps.guessing else set()
        return as_words(without(cells, gaps))

    def _refuse_stand_in(self, name: str, cells: Cells, seen: tuple[float, float] | None) -> None:
        value = stand_in(cells.to_numpy()) if any(map(could_stand_in, extremes(cells))) else None
        if value is not None and not (seen and seen[0] <= value <= seen[1]):
            row, text = self.source.rows[np.isclose(cells.to_numpy(), value).argmax()], format_constant(value)
            option = text if value <= -99 else f"'{name}={text}'"
            raise ComposeError(
                f"{text} in row {row} of column {name!r} lies far from the other values, like a stand-in for "
                f"a gap. If it is one, add --gap {option}. If it is a reading, add --gap ''."
            )

    @cached_property
    def _evidence(self) -> set[str]:
        """The decimal marks that some column can only be read with."""
        found = (Numbers.find(as_typed(cells)) for cells in self._heads)
        return {column.marks for column in found if column and len(column.marks) == 1}

    def _mark(self, name: str, column: Numbers, seen: tuple[float, float] | None) -> str:
        """The column's decimal mark. Where its own values leave that in doubt, the other columns decide."""
        form, row = self.source.form, column.doubtful_row()
        if self._decimal and self._decimal in column.marks:
            return self._decimal
        if row is None:
            return column.marks[:1] or "."
        value = column.cells[row].as_py()
        marks = self._evidence | ({column.marks} if len(column.marks) == 1 else set())
        if "." in value and "." in column.marks:
            # Only files from places with a decimal comma put points between thousands.
            foreign = "," in marks or form == ";" or (not marks and column.has_hundreds(strictly=form == ","))
            # A model that has seen rents from 400 to 3,000 doubts one of 1.794.
            foreign |= bool(
                seen and not marks and 10 * float(value) < seen[0] <= 1000 * float(value) <= seen[1]
            )
            marks = marks if foreign and name not in self.source.stored else {"."}
            if self._evidence == {"."} and name not in self.source.stored and column.has_hundreds(True):
                marks = set()  # the other columns speak for a decimal point, and this one against it
        if len(marks) != 1:
            raise ComposeError(
                f"{value!r} in row {self.source.rows[row]} of column {name!r} could be a decimal or a "
                "number of thousands. Say which mark is the decimal one, with --decimal . or --decimal ,"
            )
        return min(marks)


def _counts(cells: Cells) -> dict[str, int]:
    """How often each word occurs, if there are few."""
    tally = pc.value_counts(cells.drop_null())
    return {item["values"]: item["counts"] for item in tally.to_pylist()} if len(tally) <= _FEW_WORDS else {}


def _for_pandas(cells: Cells) -> Any:
    if is_number(cells):
        return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in cells.chunks])
    return cells.to_pandas(date_as_object=False).array
