"""Write a table as CSV, Excel or Parquet. Text never becomes a spreadsheet formula."""

import gzip
import io
import math
import os
import re
import sys
from pathlib import Path

import pandas as pd

from compose.files import StrPath, write_atomic
from compose.primitives.errors import ComposeError
from compose.tables.spelling import FORMULA_START

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_DIGITS = 1_048_575, 16_384, 15
_NEEDS_GUARD = re.compile(rf"(?![+-]?\d*[.,]?\d+\Z){FORMULA_START}")


def write_table(frame: pd.DataFrame, path: StrPath) -> None:
    """Write the frame, without its index, in the format that the name asks for. "-" is standard output."""
    if os.fspath(path) == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(_delimited(frame, ",").encode())
        sys.stdout.buffer.flush()
        return
    check_format(path)
    name = Path(path).name.lower()
    if name.endswith(".xlsx"):
        data = _workbook(frame)
    elif name.endswith(".parquet"):
        data = frame.to_parquet(index=False)
    else:
        text = _delimited(frame, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",")
        data = text.encode("utf-8" if text.isascii() else "utf-8-sig")  # Excel needs the mark to see UTF-8
        if name.endswith(".gz"):
            data = gzip.compress(data, compresslevel=3)
    write_atomic(path, data)


def check_format(path: StrPath) -> None:
    if Path(path).suffix.lower() not in ("", ".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet"):
        raise ComposeError(
            f"Cannot write a table as {path}. End the name with .csv, .tsv, .xlsx or .parquet."
        )


def _guarded(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _NEEDS_GUARD.match(value) else value


def _delimited(frame: pd.DataFrame, separator: str) -> str:
    safe = frame.copy(deep=False)
    for name, column in frame.items():
        if column.dtype.kind == "O":
            safe[name] = pd.Series(map(_guarded, column.tolist()), frame.index, dtype=object)
    # With both characters in the line end, a value that holds either of them is quoted.
    returns = any(c.dtype.kind == "O" and c.astype(str).str.contains("\r").any() for _, c in frame.items())
    return safe.rename(columns=_guarded).to_csv(
        sep=separator, index=False, lineterminator="\r\n" if returns else "\n"
    )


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
        written = WriteOnlyCell(sheet, _guarded(text) if text.startswith("'") else text)
        written.data_type = "s"
        if _NEEDS_GUARD.match(text):
            written.quotePrefix = True  # it stays text when somebody edits the cell
        return written

    sheet.append([cell(str(name)) for name in frame.columns])
    for row in zip(*(column.tolist() for _, column in frame.items()), strict=True):
        sheet.append([cell(value) for value in row])
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()
