"""Spreadsheet formulas, in functions that every Excel since 2007 and LibreOffice have."""

import io
import math
import re
from dataclasses import dataclass
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
from openpyxl.utils import get_column_letter

from compose.export.errors_only import failing_on_words, with_errors
from compose.export.plan import (
    TEXT_ROLES,
    Code,
    Match,
    Plan,
    caution_text,
    column_roles,
    given_scores,
    plain_classes,
    probabilities,
    refuse_recordings,
    shown_classes,
    summary,
)
from compose.export.tracing.steps import FALSE, Step, substituted
from compose.export.writer import OPERATORS, Language, Text, Writer
from compose.model import Model
from compose.primitives.errors import ComposeError
from compose.primitives.schema import match_name
from compose.primitives.values import read_days, read_durations, read_numbers
from compose.report.findings import score_name

MAX_NESTING, MAX_COLUMNS, MAX_LITERAL = 64, 16_384, 255  # Excel's own limits
MAX_CHARACTERS = 6000  # Excel takes 8,192, but only 16,384 bytes once parsed, at up to 2.7 a character
MAX_WORKBOOK_CHARACTERS = 200_000_000
_ROW = "\0"  # stands for the row's number in a reference
_EPOCH = 25_569  # 1970-01-01 as a spreadsheet's date
_LEAF_NESTING = 12

_NAMES = {"absolute": "ABS", "log": "LN", "arctan": "ATAN", "floor": "INT", "minimum": "MIN"}
_NAMES |= {"maximum": "MAX", "logical_and": "AND", "logical_or": "OR", "logical_not": "NOT", "where": "IF"}
_NAMES |= {x: x.upper() for x in ("sqrt", "exp", "log10", "sin", "cos", "tanh", "power", "sign")}
_NAMES |= {"iferror": "IFERROR", "flag_or": "IFERROR", "iserror": "ISERROR"}
_TEMPLATES = {
    **{operation: template.replace(" ", "").replace("==", "=") for operation, template in OPERATORS.items()},
    **{operation: f"{name}({{all}})" for operation, name in _NAMES.items()},
    "fmod": "(SIGN({0})*MOD(ABS({0}),ABS({1})))",
    "join": "{0}&{1}",
    "drop_two": "MID({0},3,32767)",
}


@dataclass(frozen=True)
class Sheet:
    """The table's own columns come first. Then come the results, and any steps that did not fit in them."""

    inputs: list[str]
    formulas: list[tuple[str, str]]  # heading, formula

    def row(self, number: int) -> list[str]:
        return [formula.replace(_ROW, str(number)) for _, formula in self.formulas]


class _DoesNotFit(Exception):
    pass


def _string(text: str) -> str:
    pieces = re.findall(rf"[\x01-\x1f]|[^\x00-\x1f]{{1,{MAX_LITERAL // 2}}}", text)
    return (
        "&".join(f"CHAR({ord(x)})" if x < " " else '"' + x.replace('"', '""') + '"' for x in pieces) or '""'
    )


def _constant(value: Any) -> str:
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, bool):
        return f"{value}()".upper()
    return repr(value).removesuffix(".0").upper() if math.isfinite(value) else "NA()"


def _reference(place: int) -> str:
    if place >= MAX_COLUMNS:
        raise _DoesNotFit
    return f"{get_column_letter(place + 1)}{_ROW}"


class _Layout:
    def __init__(self, model: Model) -> None:
        self.model, self.plan = model, Plan(model, in_columns=True)
        self.inputs = model.columns_used
        self.places = {column: place for place, column in enumerate(self.inputs)}
        self.log_odds = failing_on_words(with_errors(self.plan.log_odds))
        self.shown = shown_classes(model)

    def leaf(self, leaf: Step) -> str:
        value = leaf.detail
        if leaf.operation == "level":
            return self.matches(value)
        if leaf.operation == "code":
            return self.holds(value)
        if leaf.operation == "log_odds":
            return _reference(len(self.inputs) + len(self.shown) + 1 + value)
        if leaf.operation == "constant":
            return _constant(value)
        column = self.plan.numbers[value if leaf.operation == "blank" else value[0]]
        cell = _reference(self.places[column])
        if leaf.operation == "blank":
            return f'(TRIM({cell})="")'
        number = f"{cell}-{_EPOCH}" if self.plan.roles[column] == "date" else f"{cell}+0"
        return f'IF(TRIM({cell})="",{_constant(value[1])},{number})'

    def holds(self, code: Code) -> str:
        cell = _reference(self.places[self.plan.texts[code.column]])
        filled = f'TRIM({cell})<>""' if code.any_spelling else f"ISNUMBER({cell})"
        equal = ",".join(f"{cell}+0={_constant(amount)}" for amount in code.amounts)
        return f"IFERROR(AND({filled},OR({equal})),FALSE())"

    def matches(self, match: Match) -> str:
        column = self.plan.texts[match.column]
        text = _reference(self.places[column])
        for space in "\t\n\r\N{NO-BREAK SPACE}":
            text = f'SUBSTITUTE({text},{_string(space)}," ")'
        if match.any_case:
            text = f"LOWER({text})"
            levels = (x for field in self.model.used.fields if column in field.columns for x in field.levels)
            for letter in sorted({"ß", *"".join(levels).lower()}):  # folding goes further than LOWER
                if letter != letter.casefold() and letter.casefold() in match.key:
                    text = f"SUBSTITUTE({text},{_string(letter)},{_string(letter.casefold())})"
        return f"EXACT(TRIM({text}),{_string(match.key)})"

    def sheet(self, repeatable: float) -> Sheet:
        """Lay the steps out. One that would repeat more than `repeatable` characters gets a column."""
        model, given = self.model, given_scores(self.model)
        chances, results = with_errors(probabilities(model, given)[-len(self.shown) :]), self.log_odds
        if len(chances) == 1:  # the probability stands alone, in one formula
            chances, results = substituted(chances, {given[0]: self.log_odds[0]}), []
        marks = self.plan.cautions()
        blank, *conditions = with_errors([self.plan.blank(), *marks.values()])
        cautions = [caution_text(marks, conditions)] if marks else []
        first_step = len(self.inputs) + len(chances) + 1 + len(results) + len(cautions)
        steps: list[str] = []

        def store(current: Step, text: Text, uses: int) -> str | None:
            length, room = len(text.text) + 6 * text.text.count(_ROW), MAX_NESTING - _LEAF_NESTING
            if repeatable == math.inf:
                if length >= MAX_CHARACTERS or text.depth > room:
                    raise _DoesNotFit
            # No operation has more than three arguments, so the next one is sure to fit.
            elif length > MAX_CHARACTERS / 3 - 20 or text.depth > room or length * (uses - 1) > repeatable:
                steps.append(text.text)
                return _reference(first_step + len(steps) - 1)
            return None

        writer = Writer(Language(_TEMPLATES, self.leaf), [*chances, *results, *cautions, blank], store)
        scores = [f"{model.target} = {outcome}" for outcome in model.outcomes]
        scores = [model.target] if model.link == "ordinal" else scores
        formulas = [
            *(
                (f"probability of {model.target} = {name}", writer[x])
                for name, x in zip(self.shown, chances, strict=True)
            ),
            (
                "prediction",
                self.prediction() if blank is FALSE else f'IF({writer[blank]},"",{self.prediction()})',
            ),
            *(
                (f"{score_name(model)} of {name}", writer[x])
                for name, x in zip(scores, results, strict=False)
            ),
            *(("caution", writer[x]) for x in cautions),
            *((f"step {index}", text) for index, text in enumerate(steps, start=1)),
        ]
        if any(len(text) >= MAX_CHARACTERS for _, text in formulas):
            raise _DoesNotFit
        return Sheet(self.inputs, [(heading, f"={text}") for heading, text in formulas])

    def prediction(self) -> str:
        labels = list(map(_constant, plain_classes(self.model)))
        first, last = (_reference(len(self.inputs) + place) for place in (0, len(labels) - 1))
        if len(labels) == 2:
            return f"IF({first}>{_constant(float(self.model.cutoff))},{labels[1]},{labels[0]})"
        return f"CHOOSE(MATCH(MAX({first}:{last}),{first}:{last},0),{','.join(labels)})"


def lay_out(model: Model) -> Sheet:
    refuse_recordings(model, "A spreadsheet")
    layout = _Layout(model)
    for repeatable in (math.inf, 150, 3000):
        try:
            return layout.sheet(repeatable)
        except _DoesNotFit:
            continue
    raise ComposeError(
        f"This model does not fit in the {MAX_COLUMNS:,} columns of a sheet. "
        "Choose a smaller program, or export to python or c."
    )


def write(model: Model) -> str:
    """Two lines of tab-separated cells to paste at A1: the headings, and the formulas for row 2."""
    sheet = lay_out(model)
    headings = [*sheet.inputs, *(heading for heading, _ in sheet.formulas)]
    # Pasted text is read as if typed, so anything but plain words goes in as a quoted string.
    safe = [x if re.fullmatch(r"[^\W\d][\w =-]*", x) else f"={_string(x)}" for x in headings]
    return "".join("\t".join(cells) + "\n" for cells in (safe, [""] * len(sheet.inputs) + sheet.row(2)))


def workbook(model: Model, frame: pd.DataFrame | None = None) -> bytes:
    """An .xlsx file with the formulas beside each row of the table, or beside one empty row."""
    sheet = lay_out(model)
    rows: list[Any] = [[None] * len(sheet.inputs)] if frame is None else _cells(model, frame)
    most = min(MAX_WORKBOOK_CHARACTERS // sum(map(len, sheet.row(2))), 2**20 - 1)
    if len(rows) > most:
        raise ComposeError(f"A workbook of this model can hold {most:,} rows. For more, use compose predict.")
    book = Workbook(write_only=True)
    table, about = book.create_sheet("Model"), book.create_sheet("Formula")
    table.freeze_panes = "A2"
    for place in range(len(sheet.inputs), len(sheet.inputs) + len(shown_classes(model)) + 1):
        table.column_dimensions[get_column_letter(place + 1)].width = 28
    roles = column_roles(model)
    for place, name in enumerate(sheet.inputs):
        if roles[name] in TEXT_ROLES:  # so that a code such as 01067 stays as it is typed
            table.column_dimensions[get_column_letter(place + 1)].number_format = "@"

    def literal(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(table, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", value))
        cell.data_type, cell.quotePrefix, cell.number_format = "s", True, "@"
        return cell

    table.append([literal(x) for x in (*sheet.inputs, *(heading for heading, _ in sheet.formulas))])
    for number, cells in enumerate(rows, start=2):
        table.append([*map(literal, cells), *sheet.row(number)])
    for line in summary(model):
        about.append([literal(line)])
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def _cells(model: Model, frame: pd.DataFrame) -> list[list[Any]]:
    """The columns that the model reads, with None for each gap."""
    roles, columns = column_roles(model), {}
    for name in model.columns_used:
        column = frame[match_name(name, frame.columns)]
        if roles[name] in TEXT_ROLES:
            field = next(f for f in model.schema.fields if f.columns == (name,) and f.role in TEXT_ROLES)
            columns[name] = pd.Series(field.categories(column.to_frame(name))).replace("", None)
            continue
        values = pd.Series(
            {"date": read_days, "duration": read_durations}.get(roles[name], read_numbers)(column)
        )
        values = values.where(values.abs() < math.inf)
        columns[name] = pd.to_datetime(values, unit="D") if roles[name] == "date" else values
    table = pd.DataFrame(columns, range(len(frame))).astype(object)
    return table.where(table.notna(), None).to_numpy().tolist()
