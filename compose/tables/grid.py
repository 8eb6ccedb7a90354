"""Find the table in a sheet or a text file: its header, and the cells of each column as text."""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice
from statistics import median_high

import numpy as np
import pyarrow as pa

from compose.primitives.errors import ComposeError
from compose.tables.spelling import GAPS_AMONG_NUMBERS, NUMBER, fold, tidy

Row = list[str]

MAX_COLUMNS = 20_000
_HEAD_ROWS = 60
_CELLS_PER_BLOCK = 20_000


def text_rows(data: bytes) -> tuple[Iterator[Row], str]:
    """The rows of a delimited text file, and its separator."""
    import chardet
    import clevercsv

    encoding = chardet.detect(data, max_bytes=len(data) + 1)["encoding"]
    if encoding is None:
        raise ComposeError("it is not text, Excel or Parquet. Save it as CSV in UTF-8.")
    lines = io.TextIOWrapper(io.BytesIO(data), encoding)
    sample = "".join(line[:400].rstrip("\n") + "\n" for line in islice(lines, _HEAD_ROWS))
    dialect = clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=[",", ";", "\t", "|"])
    separator = (dialect and dialect.delimiter) or ","
    lines.seek(0)
    return _parsed(lines, separator), separator


def _parsed(lines: Iterator[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from reader
    except csv.Error as error:
        raise ComposeError(
            f"line {reader.line_num} is malformed ({error}). Look for an unclosed quote there or above."
        ) from error


def sheet_rows(data: bytes) -> Iterator[Row]:
    """The rows of a workbook's first visible sheet that holds more than a list of notes."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = (book.get_sheet_by_name(name) for name in names)
        sheet = next((s for s in sheets if s.width > 1 and s.height > 1), None) or book.get_sheet_by_index(0)
    except CalamineError as error:
        raise ComposeError(f"it is not a workbook that can be opened ({error}). Save it again.") from error
    return ([_cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False))


def _cell_text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def split_columns(rows: Iterator[Row]) -> tuple[list[str], list[pa.Array], np.ndarray]:
    """The header's names, each column's cells, and the number of each row in the file."""
    head = list(islice(rows, _HEAD_ROWS))
    check_width(max(map(len, head), default=0))
    start = _header_position(head)
    names = [tidy(name) for name in head[start]]
    width = len(names)
    body = chain(head[start + 1 :], rows)
    blocks, count = [], 0
    while block := list(islice(body, max(1, _CELLS_PER_BLOCK // width))):
        if set(map(len, block)) != {width}:
            block = [_fitted(row, names, start + 2 + count + i) for i, row in enumerate(block)]
        blocks.append(pa.array(list(chain.from_iterable(block)), pa.large_string()))
        count += len(block)
    cells = pa.chunked_array(blocks, pa.large_string()).combine_chunks()
    blocks.clear()
    columns = [cells.take(np.arange(i, len(cells), width)) for i in range(width)]
    return names, columns, np.arange(count) + start + 2


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ComposeError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def _fitted(row: Row, names: list[str], number: int) -> Row:
    """The row at the header's width, where that only adds or removes empty cells under no name."""
    width = len(names)
    if _filled(row) and (_filled(row[width:]) or _filled(names[len(row) :])):
        raise ComposeError(
            f"row {number}, which starts with {row[0][:30]!r}, has {len(row)} values but the header has "
            f"{width}. Add or remove a separator, quote a value that holds one, or delete the row."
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
        elif len(words) > 1:
            raise ComposeError(
                f"row {below + 1} has text such as {words[0]!r} above columns of numbers. "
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
