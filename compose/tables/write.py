"""Write a table as CSV, Excel or Parquet. Text never becomes a spreadsheet formula."""

import codecs
import gzip
import io
import math
import os
import re
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from compose.files import StrPath, write_atomic
from compose.primitives.errors import ComposeError
from compose.tables.cells import cast
from compose.tables.grid import on_all_cores
from compose.tables.spelling import FORMULA_START

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_DIGITS = 1_048_575, 16_384, 15
_CELLS_PER_BLOCK = 1_000_000


def write_table(frame: pd.DataFrame, path: StrPath) -> None:
    """Write the frame, without its index, in the format that the name asks for. "-" is standard output."""
    if os.fspath(path) == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(_delimited(frame, ","))
        sys.stdout.buffer.flush()
        return
    check_format(path)
    name = Path(path).name.lower()
    if name.endswith(".xlsx"):
        data = _workbook(frame)
    elif name.endswith(".parquet"):
        data = frame.to_parquet(index=False)
    else:
        data = _delimited(frame, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",")
        if not data.isascii():
            data = codecs.BOM_UTF8 + data  # without it, Excel does not see UTF-8
        if name.endswith(".gz"):
            data = gzip.compress(data, compresslevel=3)
    write_atomic(path, data)


def is_delimited(path: StrPath) -> bool:
    return Path(path).suffix.lower() not in (".xlsx", ".parquet")


def check_format(path: StrPath) -> None:
    if Path(path).suffix.lower() not in ("", ".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet"):
        raise ComposeError(
            f"Cannot write a table as {path}. End the name with .csv, .tsv, .xlsx or .parquet."
        )


def _delimited(frame: pd.DataFrame, separator: str) -> bytes:
    header = _escaped(pa.array(map(str, frame.columns), pa.large_string()), separator)
    step = _CELLS_PER_BLOCK // max(1, frame.shape[1]) + 1000
    between, nothing, end = (pa.scalar(text, pa.large_string()) for text in (separator, "", "\n"))

    def lines(block: pd.DataFrame) -> pa.Buffer:
        columns = [_spelled(column, separator) for _, column in block.items()]
        columns[-1] = pc.binary_join_element_wise(columns[-1], end, nothing, null_handling="replace")
        joined = pc.binary_join_element_wise(*columns, between, null_handling="replace")
        return joined.buffers()[2][: pc.sum(pc.binary_length(joined)).as_py()]

    blocks = on_all_cores(lines, [frame.iloc[start : start + step] for start in range(0, len(frame), step)])
    return b"".join([separator.join(header.to_pylist()).encode(), b"\n", *blocks])


def _spelled(column: pd.Series, separator: str) -> pa.Array:
    if column.dtype == object:
        column = column.map(str, na_action="ignore")
    numeric = column.dtype.kind in "iuf"
    cells = pa.table({"": column if numeric else column.astype("string")})[0].combine_chunks()
    text = cells.cast(pa.large_string())
    return text if numeric or cast(text, pa.float64()) is not None else _escaped(text, separator)


def _escaped(text: pa.Array, separator: str) -> pa.Array:
    def where(pattern: str) -> pa.Array:
        return pc.match_substring_regex(text, pattern)

    needs_quotes = f'[{separator};"\r\n]'
    if not pc.any(where(f"^{FORMULA_START}|{needs_quotes}")).as_py():
        return text
    risky = pc.and_not(where(f"^{FORMULA_START}"), where(r"^[+-][\d.,]*\d([eE][+-]?\d+|%)?$"))
    text = pc.if_else(risky, pc.binary_replace_slice(text, 0, 0, "'"), text)
    quoted = pc.replace_substring_regex(pc.replace_substring(text, '"', '""'), "(?s)^(.*)$", r'"\1"')
    return pc.if_else(where(needs_quotes), quoted, text)


def _workbook(frame: pd.DataFrame) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
    from openpyxl.utils import get_column_letter

    if len(frame) > _EXCEL_ROWS or frame.shape[1] > _EXCEL_COLUMNS:
        raise ComposeError("The table is too large for an Excel sheet. Write it as .csv or .parquet.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Table")
    sheet.freeze_panes = "A2"
    for i, (name, column) in enumerate(frame.head(100).items(), start=1):
        longest = max(len(str(value)) for value in (name, *column))
        sheet.column_dimensions[get_column_letter(i)].width = min(max(longest, 8), 70) + 2

    def cell(value: object) -> object:
        if pd.isna(value) is True:
            return None
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, int) and abs(value) < 10**_EXCEL_DIGITS:
            return value
        if isinstance(value, pd.Timestamp) and value.tz is None:
            return value
        text = ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", str(value))
        risky = re.match(FORMULA_START, text) is not None
        # The reader takes one apostrophe off, since a guarded CSV may have been saved as a workbook.
        written = WriteOnlyCell(sheet, f"'{text}" if risky and text[0] == "'" else text)
        written.data_type = "s"
        if risky:
            written.quotePrefix = True  # it stays text when somebody edits the cell
        return written

    sheet.append([cell(str(name)) for name in frame.columns])
    for row in zip(*(column.tolist() for _, column in frame.items()), strict=True):
        sheet.append([cell(value) for value in row])
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()
