"""Open a file of any format as named columns."""

import gzip
import io
import mmap
import os
import sys
import zlib
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from compose.files import StrPath
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.tables.cells import Cells, as_typed
from compose.tables.grid import HEAD_ROWS, Grid, check_width
from compose.tables.layout import find_header, find_table
from compose.tables.names import name_key
from compose.tables.reading import Note, Reading

if TYPE_CHECKING:
    from compose.tables.workbook import Workbook

MAX_BYTES = 2**31
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass
class Source:
    columns: dict[str, Cells]  # text as it stands in the file, or Parquet's own types
    rows: Array  # the number of each in the file
    form: str  # the separator, "workbook" or "parquet"
    index: list[str] = field(default_factory=list)  # the columns that hold the index of a pandas frame
    unsaved: dict[str, str] = field(default_factory=dict)  # by column: a formula that has no value
    stored: set[str] = field(default_factory=set)  # the columns whose decimal mark is ours, not a user's


def open_source(path: StrPath, reading: Reading, wanted: Collection[str], note: Note) -> Source:
    """`wanted` are names that the table must have. They can tell a workbook's sheets apart."""
    data = _read_bytes(path)
    if data[:15] == b"SQLite format 3":
        raise ComposeError("it is a site or another database, not a table.")
    if data[:4] == b"PAR1":
        return _parquet(bytes(data))
    if book := _workbook(data):
        grid = book.grid(_sheet(book, reading, wanted, note), reading.get("decimal"))
    else:
        from compose.tables.delimited import text_grid

        grid = text_grid(data, reading.get("encoding"), note)
    del data  # a large file need not stay in memory beside its cells
    return _named(grid, reading.get("header"), note)


def sheets_of(path: StrPath, every: bool) -> list[str | None]:
    book = None if os.fspath(path) == "-" or not os.path.isfile(path) else _workbook(_read_bytes(path))
    return [None] if book is None else [*(book.filled if every else book.tables)]


def _read_bytes(path: StrPath) -> bytes | mmap.mmap:
    data: bytes | mmap.mmap
    try:
        if os.fspath(path) == "-":
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with open(path, "rb") as file:
                size = _checked(os.fstat(file.fileno()).st_size)
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size > 2**24 else file.read()
        if data[:2] == b"\x1f\x8b":
            packed, unpacked = gzip.GzipFile(fileobj=io.BytesIO(data)), io.BytesIO()
            while unpacked.write(packed.read(2**24)):
                _checked(unpacked.tell())
            data = unpacked.getvalue()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ComposeError(f"the compressed file is damaged or cut short ({error}).") from error
    except OSError as error:
        raise ComposeError(f"{error.strerror}.") from error
    _checked(len(data))
    return data


def _checked(size: int) -> int:
    if size > MAX_BYTES:
        raise ComposeError(f"it is larger than the limit of {MAX_BYTES // 2**30} GiB. Split it into parts.")
    return size


def _workbook(data: bytes | mmap.mmap) -> "Workbook | None":
    if data[:4] not in _WORKBOOK_STARTS:
        return None
    from compose.tables.workbook import Workbook

    return Workbook(bytes(data))


def _sheet(book: "Workbook", reading: Reading, wanted: Collection[str], note: Note) -> str:
    def fits(sheet: str) -> bool:
        with suppress(ComposeError):
            names = find_header(book.grid(sheet, rows=HEAD_ROWS), True, lambda _: None)[0]
            return bool(set(map(name_key, wanted)) & set(map(name_key, names)))
        return False

    if not book.filled:
        raise ComposeError("it is empty.")
    if (asked := reading.get("sheet")) is not None:
        matches = [sheet for sheet in book.filled if name_key(sheet) == name_key(asked)]
        if not matches:
            raise ComposeError(f"it has no sheet {asked!r} with any cells, only {_listed(book.filled)}.")
        return asked if asked in matches else matches[0]
    if len(book.tables) == 1:
        return book.tables[0]
    fitting = list(filter(fits, book.tables))
    if len(fitting) != 1:
        sheets = fitting or book.tables or book.filled
        raise ComposeError(f"it has tables on the sheets {_listed(sheets)}. Choose one with --sheet.")
    note(f"of the sheets {_listed(book.tables)}, only {fitting[0]!r} has the columns that are needed.")
    return fitting[0]


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))


def _named(grid: Grid, header: bool | None, note: Note) -> Source:
    names, columns, rows = find_table(grid, header, note)
    names = as_typed(pa.chunked_array([names], pa.string())).to_pylist()
    named = {
        i: name or f"Unnamed: {i}"
        for i, (name, cells) in enumerate(zip(names, columns, strict=True))
        if name or as_typed(cells).null_count < len(cells)
    }
    unsaved = {named[i]: cell for i, cell in grid.unsaved.items() if i in named}
    table = _distinct([(name, columns[i]) for i, name in named.items()])
    stored = {named[i] for i in grid.stored if i in named}
    return Source(table, rows, grid.form, unsaved=unsaved, stored=stored)


def _distinct(named: list[tuple[str, Cells]]) -> dict[str, Cells]:
    if not named:
        raise ComposeError("it is empty.")
    name, count = Counter(name for name, _ in named).most_common(1)[0]
    if count > 1:
        raise ComposeError(f"{count} columns are named {name!r}. Give each its own name, in one header row.")
    return dict(named)


def _parquet(data: bytes) -> Source:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        check_width(file.metadata.num_columns)
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise ComposeError(f"the Parquet file is damaged or cut short ({error}).") from error
    if not len(table):
        raise ComposeError("it has a header but no rows.")
    named = []
    for i, (name, cells) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if pa.types.is_dictionary(cells.type) and not cells.type.ordered:
            cells = cells.cast(cells.type.value_type)
        named.append(
            (
                name.strip() or f"Unnamed: {i}",
                cells.cast(pa.string()) if pa.types.is_decimal(cells.type) else cells,
            )
        )
    index = [
        name
        for name in (table.schema.pandas_metadata or {}).get("index_columns", ())
        if isinstance(name, str)
    ]
    return Source(_distinct(named), np.arange(len(table)) + 1, "parquet", index)
