"""The sheets of a workbook, as grids of text."""

import io
import re
import zipfile
import zlib
from functools import reduce
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from compose.primitives.errors import ComposeError
from compose.tables.grid import MAX_CELLS, Grid, check_width

_LAST_CELL = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_NO_VALUE = re.compile(rb'<c (?![^>]*t="str")[^>]*><f\b[^<]*(</f>)?(<v ?/>|<v></v>)?</c>')
_NEVER_CALCULATED = re.compile(rb'fullCalcOnLoad="(1|true)"')


class Workbook:
    def __init__(self, data: bytes) -> None:
        self._data = data
        try:
            self._archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
            self._check_extent()
            book = CalamineWorkbook.from_filelike(io.BytesIO(data))
            # Only OpenDocument files have this part, and Calamine cannot read their merged cells.
            self._merging = not (self._archive and "mimetype" in self._archive.namelist())
            self._sheets = {
                n: book.get_sheet_by_name(n, load_merged_cells=self._merging) for n in book.sheet_names
            }
        except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
            raise ComposeError(
                f"it is not a workbook that can be opened ({error}). Save it again."
            ) from error
        self.filled = [name for name, sheet in self._sheets.items() if sheet.height]
        shown = {sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible}
        visible = [name for name in self.filled if name in shown]
        # A list of notes is a table only where the workbook holds nothing else.
        self.tables = [
            n for n in visible if min(self._sheets[n].width, self._sheets[n].height) > 1
        ] or visible

    def grid(self, name: str, decimal: str | None = None, rows: int | None = None) -> Grid:
        """A sheet, or only its first rows. Stored numbers are spelled with the given decimal mark."""
        sheet = self._sheets[name]
        cells = sheet.to_python(skip_empty_area=False, nrows=rows)
        check_width(len(cells[0]) if cells else 0)
        unsaved = self._unsaved(name, cells) if rows is None else {}
        if self._merging and (ranges := sheet.merged_cell_ranges):
            _fill_merged(cells, ranges)

        def spelled(cell: object) -> str:
            return (
                repr(cell).removesuffix(".0").replace(".", decimal or ".")
                if isinstance(cell, float)
                else str(cell)
            )

        columns = list(zip(*cells, strict=True))
        stored = [
            i for i, column in enumerate(columns) if any(isinstance(c, float) and c % 1 for c in column)
        ]
        texts = [pa.chunked_array([list(map(spelled, column))], pa.string()) for column in columns]
        return Grid(texts, "workbook", unsaved, stored)

    def _parts(self, prefix: str = "", size: int = -1) -> list[bytes]:
        archive = self._archive
        return (
            [archive.open(n).read(size) for n in archive.namelist() if n.startswith(prefix)]
            if archive
            else []
        )

    def _check_extent(self) -> None:
        """A sheet takes memory for every cell up to its last one, however few are filled."""
        for last in filter(None, map(_LAST_CELL.search, self._parts(size=4096))):
            if int(last[2]) * reduce(lambda n, letter: 26 * n + letter - 64, last[1], 0) > MAX_CELLS:
                raise ComposeError(
                    f"a sheet reaches to cell {(last[1] + last[2]).decode()}, past the limit of "
                    f"{MAX_CELLS:,} cells. Delete the unused rows and columns, or save it as CSV."
                )

    def _unsaved(self, name: str, cells: list[list[Any]]) -> dict[int, str]:
        """By column, the first formula that no spreadsheet has worked out. Scripts store nothing, or 0."""
        parts = [part for part in self._parts("xl/worksheets/") if b"</f>" in part]
        zeros = any(map(_NEVER_CALCULATED.search, self._parts("xl/workbook.xml")))
        if not any(_NO_VALUE.search(part) or (zeros and b"</f><v>0</v>" in part) for part in parts):
            return {}
        from openpyxl import load_workbook  # Calamine does not show formulas

        first: dict[int, str] = {}
        worked_out = set()
        for i, row in enumerate(load_workbook(io.BytesIO(self._data), read_only=True)[name].iter_rows()):
            for j, cell in enumerate(row):
                if cell.data_type == "f":
                    value = cells[i][j] if i < len(cells) and j < len(cells[i]) else ""
                    if value == "" or (zeros and value == 0):
                        first.setdefault(j, cell.coordinate)
                    else:
                        worked_out.add(j)
        return {j: cell for j, cell in first.items() if not (zeros and j in worked_out)}


def _fill_merged(cells: list[list[Any]], ranges: list[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """Give each merged cell the value that it shows. Titles, group names and footnotes stay one cell wide."""
    numeric = {i for i, row in enumerate(cells) if any(isinstance(cell, int | float) for cell in row)}
    first_case = min(numeric, default=1)
    for (top, left), (bottom, right) in ranges:
        if top < len(cells) and left < len(cells[top]):
            in_a_case = top >= first_case and (top in numeric or sum(cell != "" for cell in cells[top]) > 1)
            stop = min(right + 1, len(cells[top])) if in_a_case else left + 1
            for row in cells[top : bottom + 1]:
                row[left:stop] = [cells[top][left]] * (stop - left)
