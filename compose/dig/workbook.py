"""The crews' workbook: a tab for each, with a drop-down of results, that prints one page wide."""

import io
import re
import tempfile
from copy import copy
from pathlib import Path
from typing import Any

import pandas as pd

from compose.dig import sheets, words
from compose.dig.state import State
from compose.tables.write import write_table

_WIDTHS = {"result": 14, "note": 26, "reasons": 64, "kind": 12, "kind found": 12, sheets.STAMP: 22}
_LONGEST_CHOICES, _LONGEST_HEADER = 255, 200  # characters; Excel calls a file with more damaged


def for_crews(state: State, holes: pd.DataFrame) -> bytes:
    from openpyxl import load_workbook

    with tempfile.TemporaryDirectory() as folder:  # the one writer knows how to keep text as text
        write_table(holes, Path(folder, "list.xlsx"))
        book = load_workbook(Path(folder, "list.xlsx"))
    whole = book.active
    header, *rows = whole.rows
    crews = [state.listed.get(state.rows[id], {}).get("crew", "") for id in holes["id"]]
    for crew in dict.fromkeys(crews) or [""]:
        tab = book.create_sheet(re.sub(r"[^\w -]", " ", crew)[:28].strip() or "Dig list")
        own = [at for at, name in enumerate(crews) if name == crew]
        for number, cells in enumerate([header, *(rows[at] for at in own)], 1):
            for cell in cells:
                twin = tab.cell(number, cell.column, cell.value)
                twin.data_type, twin._style = cell.data_type, copy(cell._style)
        for cell in header:
            width = _WIDTHS.get(cell.value) or whole.column_dimensions[cell.column_letter].width
            tab.column_dimensions[cell.column_letter].width = width
        _dress(tab, state, {sheets.heading_of(stamp) for stamp in holes[sheets.STAMP].iloc[own]})
    book.remove(whole)
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def _dress(tab: Any, state: State, headings: set[str]) -> None:
    from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
    from openpyxl.worksheet.datavalidation import DataValidation

    border, wrapped = Border(*[Side("thin", "B8C0CB")] * 4), Alignment(vertical="top", wrap_text=True)
    small, blank = Font("Calibri", 8), PatternFill("solid", fgColor="FFF9E5")
    for title, *cells in tab.columns:
        title.font, title.border = Font("Calibri", 11, bold=True), border
        for cell in cells:
            cell.border, cell.alignment = border, wrapped
            if title.value in ("reasons", sheets.STAMP):
                cell.font = small
            elif title.value in ("result", "note", sheets.kind_column(state)):
                cell.fill = blank
            if title.value == "reasons":  # spreadsheets do not fit a row to its text until it is edited
                tab.row_dimensions[cell.row].height = 11 * (2 + len(cell.value or "") // _WIDTHS["reasons"])
            if title.value in ("id", "note", sheets.kind_column(state)):
                cell.number_format = "@"  # what is typed here stays as typed
        if title.value == "result" and cells:
            own = [word for word in state.rules.words if re.fullmatch(r"[\w .]+", word)]
            choices = ",".join(dict.fromkeys([*words.RESULTS, *own])) + ","
            choices = choices[: choices.rindex(",", 0, _LONGEST_CHOICES)]
            menu = DataValidation(
                type="list", formula1=f'"{choices}"', allow_blank=True
            )  # other words may be typed
            menu.add(f"{cells[0].coordinate}:{cells[-1].coordinate}")
            tab.add_data_validation(menu)
    heading = " ".join("; ".join(sorted(headings)).split())[: _LONGEST_HEADER // 2]
    tab.oddHeader.left.text = "Dig list: " + "".join(filter(str.isprintable, heading)).replace("&", "&&")
    tab.oddHeader.right.text = "Page &P of &N"
    tab.freeze_panes, tab.print_title_rows = "B2", "1:1"
    tab.sheet_properties.pageSetUpPr.fitToPage = True
    tab.page_setup.orientation, tab.page_setup.fitToWidth, tab.page_setup.fitToHeight = "landscape", 1, 0
    tab.page_margins.left = tab.page_margins.right = 0.4
