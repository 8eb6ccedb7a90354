"""A file's cells, before anything is known about their meaning."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import pyarrow as pa

from compose.primitives.errors import ComposeError

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_COLUMNS = 20_000
MAX_CELLS = 50_000_000  # of a sheet, or of a part of a file that one stray row has widened
HEAD_ROWS = 60  # enough to see past a title block, and to tell names from values


@dataclass
class Grid:
    """Columns of text. An empty cell is "", and one that a short row lacks is null."""

    columns: list[pa.ChunkedArray]
    form: str  # the separator, or "workbook"
    unsaved: Mapping[int, str] = field(default_factory=dict)  # by column: a formula that has no value
    stored: Collection[int] = ()  # the columns with fractions that were numbers in the file, not text

    def rows(self, start: int, count: int) -> list[list[str]]:
        cells = [column.slice(start, count).to_pylist() for column in self.columns]
        return [[cell.strip() for cell in row if cell is not None] for row in zip(*cells, strict=True)]


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ComposeError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def on_all_cores(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Arrow and NumPy release the interpreter's lock, so threads are enough."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        return list(pool.map(function, items))
