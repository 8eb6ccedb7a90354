"""Find the table in a file: its header, and the cells of each column."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import reduce
from itertools import chain, islice
from statistics import median_high
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from compose.primitives.errors import ComposeError
from compose.tables.spelling import GAPS_AMONG_NUMBERS, NUMBER, fold

Row = list[str]

MAX_COLUMNS = 20_000
MAX_SHEET_CELLS = 50_000_000
_LAST_CELL = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_HEAD_ROWS = 60
_CELLS_PER_BLOCK = 20_000


class Grid(NamedTuple):
    names: list[str]
    columns: list[pa.Array]
    first_row: int  # its number in the file
    form: str  # the separator, "workbook" or "parquet"


def text_grid(data: bytes) -> Grid:
    import chardet
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    encoding = chardet.detect(data, max_bytes=len(data) + 1)["encoding"]
    if encoding is None:
        raise ComposeError("it is not text, Excel or Parquet. Save it as CSV in UTF-8.")
    lines = io.TextIOWrapper(io.BytesIO(data), encoding)
    sample = "".join(line[:400].rstrip("\n") + "\n" for line in islice(lines, _HEAD_ROWS)).replace("\0", "")
    dialects = [SimpleDialect(separator, '"', "") for separator in ",;\t|"]
    scores = ConsistencyDetector().compute_consistency_scores(sample, dialects)
    separator = max(dialects, key=lambda dialect: scores[dialect].Q or 0).delimiter or ","
    lines.seek(0)
    names, first_row, body = _split_header(_parsed(lines, separator))
    columns = _plain_columns(data, encoding, separator, len(names), first_row)
    return Grid(names, columns or _columns(body, names, first_row), first_row, separator)


def _plain_columns(
    data: bytes, encoding: str, separator: str, width: int, first_row: int
) -> list[pa.Array] | None:
    """Arrow splits a file five times as fast, but it cannot forgive a ragged row or report a stray quote."""
    from pyarrow import csv as arrow

    if data.find(b'"', data.find(b"\n") + 1) >= 0 or encoding.lower() not in ("ascii", "utf-8", "utf-8-sig"):
        return None
    names = list(map(str, range(width)))
    try:
        table = arrow.read_csv(
            pa.BufferReader(data),
            arrow.ReadOptions(
                column_names=names, skip_rows=first_row - 1, block_size=2**24, use_threads=False
            ),
            arrow.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = table.columns
    del table  # each column's pieces are freed as soon as they are joined
    return [columns.pop(0).combine_chunks() for _ in names]


def _parsed(lines: Iterator[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from reader
    except csv.Error as error:
        raise ComposeError(
            f"line {reader.line_num} is malformed ({error}). Look for an unclosed quote there or above."
        ) from error


def sheet_grid(data: bytes) -> Grid:
    """A workbook's first visible sheet that holds more than a list of notes."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if data.startswith(b"PK"):
            _check_extent(zipfile.ZipFile(io.BytesIO(data)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise ComposeError(f"it is not a workbook that can be opened ({error}). Save it again.") from error
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1] or sheets
    cells = tables[0].to_python(skip_empty_area=False) if tables else []
    header, first_row, body = _split_header([_cell_text(cell) for cell in row] for row in cells)
    return Grid(header, _columns(body, header, first_row), first_row, "workbook")


def _check_extent(archive: zipfile.ZipFile) -> None:
    """A sheet takes memory for every cell up to its last one, however few are filled."""
    for name in archive.namelist():
        with archive.open(name) as part:
            last = _LAST_CELL.search(part.read(4096))
        if (
            last
            and int(last[2]) * reduce(lambda n, letter: 26 * n + letter - 64, last[1], 0) > MAX_SHEET_CELLS
        ):
            raise ComposeError(
                f"a sheet reaches to cell {(last[1] + last[2]).decode()}, past the limit of "
                f"{MAX_SHEET_CELLS:,} cells. Delete the unused rows and columns, or save it as CSV."
            )


def _cell_text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def parquet_grid(data: bytes) -> Grid:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        _check_width(file.metadata.num_columns)
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise ComposeError(f"the Parquet file is damaged or cut short ({error}).") from error
    columns = []
    for column in table.columns:
        cells = column.combine_chunks()
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if pa.types.is_string(cells.type) or pa.types.is_decimal(cells.type):
            cells = cells.cast(pa.large_string())
        columns.append(cells)
    return Grid(table.column_names, columns, 1, "parquet")


def _split_header(rows: Iterator[Row]) -> tuple[Row, int, Iterator[Row]]:
    """The header, the number of the row below it, and the rows from there on."""
    head = list(islice(rows, _HEAD_ROWS))
    _check_width(max(map(len, head), default=0))
    position = _header_position(head)
    return head[position], position + 2, chain(head[position + 1 :], rows)


def _columns(body: Iterator[Row], names: Row, first_row: int) -> list[pa.Array]:
    width = len(names)
    blocks, count = [], 0
    while block := list(islice(body, max(1, _CELLS_PER_BLOCK // width))):
        if set(map(len, block)) != {width}:
            block = [_fitted(row, names, first_row + count + i) for i, row in enumerate(block)]
        blocks.append(pa.array(list(chain.from_iterable(block)), pa.large_string()))
        count += len(block)
    cells = pa.chunked_array(blocks, pa.large_string()).combine_chunks()
    blocks.clear()
    return [cells.take(np.arange(i, len(cells), width)) for i in range(width)]


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ComposeError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def _fitted(row: Row, names: list[str], number: int) -> Row:
    """The row at the header's width, where that only adds or removes empty cells under no name."""
    width = len(names)
    if _filled(row) and (_filled(row[width:]) or _filled(names[len(row) :])):
        raise ComposeError(
            f"row {number}, which starts with {row[0][:30]!r}, has a width of {len(row)}, not {width}. "
            "Add or remove a separator, quote a value that holds one, or delete the row."
        )
    return (row + [""] * width)[:width]


def _filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def _header_position(head: list[Row]) -> int:
    """Pass over titles, export details and group names, which fill fewer cells than the header."""
    counts = {i: count for i, row in enumerate(head) if (count := _filled(row))}
    if not counts:
        raise ComposeError("it is empty.")
    usual = median_high(counts.values())
    header = next(i for i, count in counts.items() if 2 * count > usual)
    for below in (i for i in counts if i > header):
        words = _words_above_numbers(head[below], [head[i] for i in counts if i > below][:10])
        if words and counts[below] > counts[header] and all(map(_is_word, filter(str.strip, head[below]))):
            header = below
        elif len(words) > 1 or (counts[below] < counts[header] and set(head[below]) <= {"", "-"}):
            raise ComposeError(
                f"row {below + 1} has text such as {(words or ['-'])[0]!r} where values should be. "
                "Keep one row of column names, and delete any row of units or group names."
            )
        else:
            break
    return header


def _is_word(cell: str) -> bool:
    return fold(cell) not in GAPS_AMONG_NUMBERS and not NUMBER.fullmatch(cell.strip())


def _words_above_numbers(row: Row, rows_below: list[Row]) -> list[str]:
    """The row's cells that stand above columns of numbers, if none of them is a number."""
    words = []
    for cell, *below in zip(row, *rows_below, strict=False):
        values = [value for value in below if fold(value) not in GAPS_AMONG_NUMBERS]
        if values and all(NUMBER.fullmatch(value.strip()) for value in values):
            if NUMBER.fullmatch(cell.strip()):
                return []
            if _is_word(cell):
                words.append(cell)
    return words
