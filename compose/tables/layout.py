"""Find the table in a grid: its names and its cases, without the titles, units and notes around them."""

import re
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.tables.cells import as_typed
from compose.tables.grid import HEAD_ROWS, Grid
from compose.tables.numbers import Numbers
from compose.tables.reading import Note
from compose.tables.spelling import DRESSED_NUMBER, GAPS_AMONG_NUMBERS, NUMBER, fold

Row = list[str]

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?")
_PROSE = re.compile(r"[#*†].*|(?=.*[^\W\d]{2}).*[ :].*", re.DOTALL)
_REMARK = re.compile(r"[*†].*|# .*|\D*: .*|(\S+ ){4}.*", re.DOTALL)
_RESULT = re.compile(
    r"n\.?d\.?|[bl]?lo[dq]|b[dq]l|trace|neg|pos|[+-]?inf", re.IGNORECASE
)  # of an assay: no unit
_ROWS_BELOW = 10  # enough to see that a column holds numbers, and too few for a stray cell to hide it


def find_table(grid: Grid, header: bool | None, note: Note) -> tuple[Row, list[pa.ChunkedArray], Array]:
    """The names, each column's cells, and the number of each row in the file."""
    names, start = find_header(grid, header, note)
    filled = _filled_rows(grid.columns)
    stop = _end(grid, names, start, filled)
    if filled[stop:].any():
        note(f"passed over {_span(np.flatnonzero(filled[stop:]) + stop)}, the notes below the table.")
    cases = filled[start:stop]
    columns = [column[start:stop] for column in grid.columns]
    ragged = np.flatnonzero(cases & _ragged(columns, names))
    for position in ragged.tolist():
        row = grid.rows(start + position, 1)[0]
        if not row[0].startswith("#") or row[0][1:2].isdigit() or not _is_word(row[0]):
            raise ComposeError(
                f"row {start + position + 1}, which starts with {row[0][:30]!r}, has a width of {len(row)}, "
                f"not {len(names)}. Add or remove a separator, quote a value that holds one, or delete "
                "the row."
            )
    if len(ragged):
        note(f"passed over the comments in {_span(ragged + start)}.")
        cases[ragged] = False
    numbers = np.flatnonzero(cases)
    if not len(numbers):
        raise ComposeError("it has a header but no rows.")
    unbroken = numbers[-1] + 1 == len(numbers)
    columns = [cells[: len(numbers)] if unbroken else cells.filter(cases) for cells in columns[: len(names)]]
    numbers += start + 1
    if _ends_in_totals(columns, numbers):
        note(f"passed over row {numbers[-1]}, the totals.")
        return names, [cells[:-1] for cells in columns], numbers[:-1]
    return names, columns, numbers


def find_header(grid: Grid, header: bool | None, note: Note) -> tuple[Row, int]:
    """The columns' names, and the position of the first row that may be a case."""
    if not grid.columns:
        raise ComposeError("it is empty.")
    remarks = pc.match_substring_regex(grid.columns[0][:100_000], r"^\s*#")
    top = max(pc.index(remarks, False).as_py() - 1, 0)  # the last comment may hold the names
    head = {top + i: row for i, row in enumerate(grid.rows(top, HEAD_ROWS)) if any(row)}
    if not head:
        raise ComposeError("it is empty.")
    if header is False:
        start = next((i for i, row in head.items() if not (row[0].startswith("#") and _is_word(row[0]))), top)
        if start:
            note(f"passed over {_span(np.arange(start))}, above the table.")
        return [f"x{i}" for i in range(median_high(len(head[i]) for i in head if i >= start))], start
    position = _header_position(head)
    names, below = head[position], [i for i in head if i > position]
    if position > min(head) or top:
        note(f"passed over {_span(np.arange(position))}, above the column names.")
    if grid.form == " " and names[0] == "#" and below and len(head[below[0]]) < len(names):
        names = names[1:]
    rows = [head[i] for i in below]
    if _has_row_names(names, rows):
        names = ["", *names]
    if header is None and _is_a_case(names, rows):
        raise ComposeError(
            f"row {position + 1} looks like a case, not like a header of column names. With --no-header the "
            f"columns are x0 to x{len(names) - 1}. If it does hold the names, add --header."
        )
    if rows and _holds_units(rows[0], rows[1:]):
        note(f"passed over row {below[0] + 1}, which holds units such as {max(rows[0], key=len)[:20]!r}.")
        position = below[0]
    return names, position + 1


def _header_position(head: dict[int, Row]) -> int:
    """Pass over comments, and over titles and group names, which fill fewer cells than the header."""
    counts = {i: sum(map(bool, row)) for i, row in head.items()}
    usual = median_high(counts.values())
    header = next(i for i, count in counts.items() if 2 * count > usual)
    for below in (i for i in head if i > header):
        named = _words_above_numbers(head[below], [head[i] for i in head if i > below])
        worded = all(map(_is_word, filter(None, head[below])))
        first = head[header][0]
        comment = first.startswith("#") and (named or (worded and first.startswith("# ")))
        if not (comment or (named and worded and counts[below] > counts[header])):
            break
        header = below
    return header


def _has_row_names(names: Row, rows: list[Row]) -> bool:
    """R leaves out the name of the column that names the rows."""
    cases = [row for row in rows if len(row) == len(names) + 1]
    firsts = {row[0] for row in cases if not re.fullmatch(r"-?\d*\.\d+", row[0])}
    unnamed = len(firsts) == len(cases) > 0.8 * len(rows) and all(names)
    return unnamed and len(names) > 1 and any(row[-1] for row in cases)


def _is_a_case(names: Row, rows: list[Row]) -> bool:
    """Whether most of the supposed names are like the values below them, and none stands out."""
    rows = [row for row in rows if row != names]
    numbers = [_value(name) for name in names if NUMBER.fullmatch(name)]
    # Positions, years and wavelengths make good names, and they rise in even steps.
    steps = np.diff(numbers)
    rising = numbers == [0, 1] or (len(steps) > 1 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=0.1))
    if (
        rising
        and sum(any(name in row[i : i + 1] for row in rows) for i, name in enumerate(names)) <= len(names) / 2
    ):
        return False
    alike = 0
    for i, name in enumerate(names):
        cells = [row[i] for row in rows if i < len(row)]
        values = [_value(cell) for cell in cells if NUMBER.fullmatch(cell)]
        if 2 * len(values) > len(cells) and _is_word(name):
            return False
        if values and NUMBER.fullmatch(name):
            reach = max(*map(abs, values), 1)
            alike += min(values) - reach <= _value(name) <= max(values) + reach
        else:
            alike += bool(name) and name in cells
    return alike > 0 and 2 * alike >= sum(map(bool, names))


def _value(number: str) -> float:
    """Roughly what a number is worth, before the decimal mark is known."""
    return float(re.sub(r"[ ']|\.(?=.*\.)", "", number.replace(",", ".")))


def _holds_units(row: Row, rows: list[Row]) -> bool:
    if all(len(cell) > 2 and not cell.strip("-=") for cell in row):  # a line drawn under the names
        return True
    if set(row) == {"", "-"}:  # no column has a unit
        return True
    words = _words_above_numbers(row, rows)
    others = [(i, cell) for i, cell in enumerate(row) if _is_word(cell) and cell not in words]
    # A label that recurs below, or an id, makes it a case.
    a_case = any(
        re.search(r"\d", cell) or any(cell in below[i : i + 1] for below in rows) for i, cell in others
    )
    return len(words) > bool(others) and not a_case and not any(map(_RESULT.fullmatch, words))


def _is_word(cell: str) -> bool:
    return fold(cell) not in GAPS_AMONG_NUMBERS and not DRESSED_NUMBER.fullmatch(cell)


def _words_above_numbers(row: Row, rows: list[Row]) -> list[str]:
    """The row's cells that stand above columns of numbers, if none of them is a number."""
    words = []
    for cell, *below in zip(row, *rows[:_ROWS_BELOW], strict=False):
        values = [value for value in below if fold(value) not in GAPS_AMONG_NUMBERS]
        if values and all(map(DRESSED_NUMBER.fullmatch, values)):
            if DRESSED_NUMBER.fullmatch(cell):
                return []
            if _is_word(cell):
                words.append(cell)
    return words


def _filled_rows(columns: list[pa.ChunkedArray]) -> Array:
    """Which rows hold anything. Each column is asked only about the rows that are still in doubt."""
    filled = np.zeros(len(columns[0]), bool)
    for cells in columns:
        if filled.all():
            break
        doubtful = cells.filter(~filled) if filled.any() else cells
        blank = pc.or_(pc.equal(pc.binary_length(doubtful), 0), pc.utf8_is_space(doubtful))
        filled[~filled] = ~blank.fill_null(True).to_numpy()
    return filled


def _ragged(columns: list[pa.ChunkedArray], names: Row) -> Array:
    """The rows that lack a named cell, or have one beyond the header."""
    last = max((i for i, name in enumerate(names) if name), default=0)
    short = columns[last].is_null().to_numpy()
    return short | _filled_rows(columns[len(names) :]) if len(columns) > len(names) else short


def _end(grid: Grid, names: Row, start: int, filled: Array) -> int:
    """Where the table stops, and the notes below it begin."""
    stop = len(filled) - int(filled[::-1].argmax())
    first = next((i for i, name in enumerate(names) if name), 0)
    if sum(map(bool, names)) < 2 or stop <= start + 1:
        return stop
    offset = max(start + 1, stop - HEAD_ROWS)
    tail = grid.rows(offset, stop - offset)

    def is_note(row: Row, apart: bool, above: Row) -> bool:
        text = next(filter(None, row))
        if text == "```":  # it closes a table that was pasted from Markdown
            return True
        among_numbers = not any(map(_is_word, above)) and any(above) and _is_word(text)
        if any(row[first + 1 :]) and len(row) == len(names):  # as wide as a case
            return apart and among_numbers and bool(_PROSE.fullmatch(text))
        if _TOTAL.fullmatch(fold(text)) or not any(row[: first + 1]):
            return False
        if len(row) == len(names) and not apart:  # it may as well be a case that has only its name
            return bool(_REMARK.fullmatch(text)) and not any(map(_REMARK.fullmatch, above))
        return among_numbers or bool(
            _PROSE.fullmatch(text) and (apart or not any(map(_PROSE.fullmatch, above)))
        )

    firsts = [(cell or "").strip() for cell in grid.columns[first][start : start + _ROWS_BELOW].to_pylist()]
    for i, row in reversed(list(enumerate(tail))):
        if any(row):
            above = firsts[: max(1, (offset + i - start) // 2)]
            if not is_note(row, not all(map(any, tail[max(0, i - _ROWS_BELOW) : i])), above):
                break
            stop = offset + i
    return stop


def _ends_in_totals(columns: list[pa.ChunkedArray], numbers: Array) -> bool:
    """A case may be called Total too, so some column must add up to it."""
    cells = next((cells for cells in columns if (cells[-1].as_py() or "").strip()), None)
    last = "" if cells is None else cells[-1].as_py()
    if not (_TOTAL.fullmatch(fold(last)) and pc.index(cells, last).as_py() == len(numbers) - 1 > 0):
        return False
    for column in filter(None, (Numbers.find(as_typed(cells)) for cells in columns)):
        values = column.read(column.marks[:1] or ".").to_numpy()
        if np.count_nonzero(values > 0) > 3 and np.isclose(np.nansum(values[:-1]), values[-1], 1e-4, 0):
            return True
    raise ComposeError(f"row {numbers[-1]} ({last!r}) looks like a row of totals. Delete it.")


def _span(positions: Array) -> str:
    first, last = positions[0] + 1, positions[-1] + 1
    if last - first + 1 > len(positions):
        return f"{len(positions)} rows from row {first} on"
    return f"row {first}" if first == last else f"rows {first} to {last}"
