"""The one table reader: CSV and TSV (gzipped too), Excel, Parquet and standard input."""

import difflib
import gzip
import io
import os
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compose.files import StrPath
from compose.primitives.errors import ComposeError
from compose.tables import grid
from compose.tables.cells import Numbers, as_lossless, as_typed, as_words
from compose.tables.reading import Reading
from compose.tables.spelling import fold

MAX_BYTES = 2**31
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?")


def read_table(
    path: StrPath,
    *,
    target: str | None = None,
    categories: Iterable[str] = (),
    text: Iterable[str] = (),
    needed: Iterable[str] | None = None,
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """Read a table as people save it. "-" is standard input. The index is each row's number in the file.

    Columns named in `text` stay text, as typed (007). If `needed` is given, other columns are only carried
    along: they are never refused, and never changed in a way that would show when they are written again.
    """
    try:
        table, numbers, form = _open(_read_bytes(path))
        if not len(numbers):
            raise ComposeError("it has a header but no rows.")
        _refuse_totals(table, numbers)
        as_text = set(map(_key, [*text, *categories]))
        wanted = set(map(_key, table if needed is None else needed)) - as_text
        typed = _typed(table, [name for name in table if _key(name) in wanted], numbers, form)
        for name, cells in table.items():
            if _key(name) in as_text and not pa.types.is_nested(cells.type):
                typed[name] = cells.cast(pa.large_string())
            elif name not in typed:
                typed[name] = as_lossless(cells) if _is_text(cells) and form != "parquet" else cells
    except (ComposeError, UnicodeError) as error:
        source = "standard input" if os.fspath(path) == "-" else path
        raise ComposeError(f"Cannot read {source}: {error}") from error
    frame = pa.table({name: typed[name] for name in table}).to_pandas(date_as_object=False)
    frame.index = pd.Index(numbers, name="row")
    return frame


def sheet_names(path: StrPath) -> list[str | None]:
    """What to pass as `sheet` to read every table in the file."""
    return [None]


def find_column(frame: pd.DataFrame, name: str) -> str:
    """The table's own spelling of a column name, whatever its letter case, spaces and underscores."""
    return name if name in frame.columns else find_names(frame.columns.tolist(), [name])[0]


def find_names(columns: Sequence[str], names: Iterable[str]) -> list[str]:
    """For each name, the one column that it means."""
    spellings: dict[str, list[str]] = {}
    for column in columns:
        spellings.setdefault(_key(column), []).append(column)
    found = []
    for name in names:
        matches = spellings.get(_key(name))
        if not matches:
            raise ComposeError(f"The table has no column {name!r}. {_advice(name, columns)}")
        if len(matches) > 1 and name not in matches:
            raise ComposeError(
                f"{name!r} could be the column {' or '.join(map(repr, matches))}. Spell it exactly."
            )
        found.append(name if name in matches else matches[0])
    return found


def _advice(name: str, columns: Sequence[str]) -> str:
    keys = {_key(column): column for column in columns}
    if near := difflib.get_close_matches(_key(name), keys):
        return f"Did you mean {' or '.join(repr(keys[key]) for key in near)}?"
    more = f" and {len(columns) - 12:,} more" if len(columns) > 12 else ""
    return f"Its columns are {', '.join(repr(str(column)[:40]) for column in columns[:12])}{more}."


def _key(name: object) -> str:
    return fold(str(name).replace("_", " "))


def _read_bytes(path: StrPath) -> bytes:
    try:
        if os.fspath(path) == "-":
            data = sys.stdin.buffer.read()
        else:
            _check_size(Path(path).stat().st_size)
            data = Path(path).read_bytes()
        if data.startswith(b"\x1f\x8b"):
            packed, unpacked = gzip.GzipFile(fileobj=io.BytesIO(data)), io.BytesIO()
            while unpacked.write(packed.read(2**24)):
                _check_size(unpacked.tell())
            data = unpacked.getvalue()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ComposeError(f"the compressed file is damaged or cut short ({error}).") from error
    except OSError as error:
        raise ComposeError(f"{error.strerror}.") from error
    _check_size(len(data))
    return data


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ComposeError(f"it is larger than the limit of {MAX_BYTES // 2**30} GiB. Split it into parts.")


def _open(data: bytes) -> tuple[dict[str, pa.Array], np.ndarray, str]:
    """Each named column, the numbers of the rows that are not empty, and the file's form."""
    if data.startswith(b"SQLite format 3"):
        raise ComposeError("it is a site or another database, not a table.")
    readers = {
        b"PAR1": grid.parquet_grid,
        b"PK\x03\x04": grid.sheet_grid,
        b"\xd0\xcf\x11\xe0": grid.sheet_grid,
    }
    names, columns, first_row, form = readers.get(data[:4], grid.text_grid)(data)
    guarded = form != "parquet"
    names = as_typed(pa.array(names, pa.large_string()), guarded).to_pylist()
    for i, cells in enumerate(columns):
        columns[i] = as_typed(cells, guarded) if _is_text(cells) else cells
    named = [
        (name or f"Unnamed: {i}", cells)
        for i, (name, cells) in enumerate(zip(names, columns, strict=True))
        if name or cells.null_count < len(cells)
    ]
    if not named:
        raise ComposeError("it is empty.")
    name, count = Counter(name for name, _ in named).most_common(1)[0]
    if count > 1:
        raise ComposeError(f"{count} columns are named {name!r}. Give each its own name, in one header row.")
    numbers = np.arange(len(columns[0])) + first_row
    if all(cells.null_count for _, cells in named):
        filled = reduce(pc.or_, (cells.is_valid() for _, cells in named))
        named = [(name, cells.filter(filled)) for name, cells in named]
        numbers = numbers[filled.to_numpy(zero_copy_only=False)]
    return dict(named), numbers, form


def _is_text(cells: pa.Array) -> bool:
    return bool(pa.types.is_large_string(cells.type))


def _refuse_totals(table: dict[str, pa.Array], numbers: np.ndarray) -> None:
    cells = next((cells for cells in table.values() if cells[-1].is_valid), None)
    last = cells[-1].as_py() if cells is not None and _is_text(cells) else ""
    if _TOTAL.fullmatch(fold(last)) and pc.index(cells, last).as_py() == len(numbers) - 1 > 0:
        raise ComposeError(f"row {numbers[-1]} ({last!r}) looks like a row of totals. Delete it.")


def _typed(
    table: dict[str, pa.Array], names: list[str], numbers: np.ndarray, form: str
) -> dict[str, pa.Array]:
    """Type the named columns. Where one leaves its decimal mark in doubt, the others decide."""
    found = {name: Numbers.find(cells) for name, cells in table.items() if _is_text(cells)}
    evidence = {
        mark for column in found.values() if column and len(column.marks) == 1 for mark in column.marks
    }
    typed = {}
    for name in filter(found.__contains__, names):
        column = found[name]
        if column is None:
            typed[name] = as_words(table[name])
            continue
        marks = column.marks
        if (row := column.doubtful_row(contested=len(evidence) == 2)) is not None:
            value = column.cells[row].as_py()
            # Only files from places with a decimal comma put points between thousands.
            plain = "," not in value and ("," not in evidence or form == "workbook") and form != ";"
            marks = frozenset("." if plain and "." in marks else evidence)
            if len(marks) != 1:
                raise ComposeError(
                    f"{value!r} in row {numbers[row]} of column {name!r} could be a decimal or a number of "
                    "thousands. Save the table comma-separated, with decimal points and no thousands marks."
                )
        typed[name] = column.read(max(marks))
    return typed
