"""A Python module that needs only NumPy, unless it has to import a primitive that cannot be traced."""

import inspect
import math

from compose.export.imported import ImportingPlan
from compose.export.plan import plain_classes, summary
from compose.export.tracing.steps import MEANINGS, Step
from compose.export.writer import OPERATORS, Assignment, Language, assignments, link, straight
from compose.model import Model
from compose.primitives.filling import filled

_MODULE = '''\
"""A classifier exported by Compose. It needs {needs}.

Each function takes a table: a DataFrame, a dict of columns, a list of dicts, or one dict for one row.
"""

{summary}

import re
from datetime import datetime, timezone

import numpy as np
{imports}
CLASSES = {classes!a}
CUTOFF = {cutoff!r}  # with two classes, the last is predicted above this probability
NUMBER_COLUMNS = {numbers!a}
DATE_COLUMNS = {dates!a}  # those of NUMBER_COLUMNS that hold dates
DURATION_COLUMNS = {durations!a}  # and those that hold lengths of time
TEXT_COLUMNS = {texts!a}
RECORDINGS = {recordings!a}  # columns, channel, channels, width, filling
CAUTIONS = {marks!a}
_BLOCK = 4096  # rows at a time, so that memory stays small
_NUMERAL = r"[+-]?(\\d+\\.?\\d*|\\.\\d+)([eE][+-]?\\d+)?"
_DURATION = r"(?:(-?\\d+) days?,? ?\\+?)?(?:(\\d+):(\\d\\d)(?::([\\d.]+))? ?(?:([ap])\\.?m\\.?)?)?"


def _log_odds(numbers, texts):
{log_odds}


def _probabilities(log_odds):
{link}


def _gaps(numbers, texts):
    """Whether the row has no input at all, and then whether each of CAUTIONS holds."""
{gaps}


def _for_each_row(function, count, table):
    """(rows, count): the function's results."""
    columns, rows = _columns(table)
    numbers = [_numbers(name, _column(columns, name)) for name in NUMBER_COLUMNS]
    numbers += [place for recording in RECORDINGS for place in _recording(columns, *recording).T]
    texts = [np.array([_text(cell) for cell in _column(columns, name)], object) for name in TEXT_COLUMNS]
    result = np.empty((count, rows))
    with np.errstate(all="ignore"):
        for start in range(0, rows, _BLOCK):
            block = slice(start, start + _BLOCK)
            found = function([x[block] for x in numbers], [x[block] for x in texts])
            for line, values in zip(result, found):
                line[block] = values
    return result.T


def decision_function(table):
    """The value of each formula above: (rows,) for one, or else (rows, classes)."""
    values = _for_each_row(_log_odds, {programs}, table)
    return values if values.shape[1] > 1 else values[:, 0]


def predict_proba(table):
    """(rows, classes), in the order of CLASSES."""
    with np.errstate(all="ignore"):
        return np.column_stack(_probabilities(np.atleast_2d(decision_function(table).T)))


def predict(table):
    """The class of each row, or None for a row that has no input at all."""
    chances = predict_proba(table)
    labels = np.array(CLASSES)[chances.argmax(axis=1) if len(CLASSES) > 2 else 1 * (chances[:, 1] > CUTOFF)]
    blank = _for_each_row(_gaps, 1, table)[:, 0] == 1
    return np.where(blank, None, labels) if blank.any() else labels


def cautions(table):
    """For each row: the inputs that are blank, although training never saw them so; or ""."""
    flags = _for_each_row(_gaps, 1 + len(CAUTIONS), table)[:, 1:]
    return ["; ".join(text for text, flag in zip(CAUTIONS, row) if flag) for row in flags]


def _columns(table):
    lone = {{names[0] for names, *_ in RECORDINGS if len(names) == 1}}
    if len(lone) == 1 and not hasattr(table, "items") and not hasattr(table[0], "items"):
        table = {{min(lone): table}}
    if hasattr(table, "items"):
        pairs = [
            (name, list(cells) if name in lone else np.atleast_1d(_cells(cells)))
            for name, cells in table.items()
        ]
        rows = len(pairs[0][1]) if pairs else len(getattr(table, "index", ()))
    elif len(table) and hasattr(table[0], "items"):
        names = dict.fromkeys(name for row in table for name in row)
        pairs, rows = [(name, _cells([row.get(name) for row in table])) for name in names], len(table)
    else:
        pairs, rows = list(enumerate(_cells(table).T)), len(table)
    if any(len(cells) != rows for _, cells in pairs):
        raise ValueError("The columns differ in length.")
    return [(f"x{{name}}" if isinstance(name, int) else str(name), cells) for name, cells in pairs], rows


def _cells(values):
    return np.asarray(values, None if hasattr(values, "dtype") else object)


def _column(columns, name):
    found = [cells for other, cells in columns if other == name]
    found = found or [cells for other, cells in columns if _text(other).casefold() == _text(name).casefold()]
    if len(found) != 1:
        raise ValueError(f"The table needs one column called {{name!r}}, but has {{len(found)}}.")
    return found[0]


class _Numeral(str):
    """The text of a cell that is a number, and so has no spelling of its own."""


def _text(cell):
    if cell is None or type(cell).__name__ == "NAType" or cell != cell:
        return ""
    if isinstance(cell, (int, float, np.integer, np.floating)):
        return _Numeral(str(cell).removesuffix(".0"))
    return " ".join(str(cell).split())


def _finite_or(values, other):
    return np.where(np.isfinite(values), values, other)


def _matches(texts, key, any_case):
    return np.array([(text.casefold() if any_case else text) == key for text in texts])


def _is_code(texts, amounts, any_spelling):
    def holds(text):
        numeral = (any_spelling or isinstance(text, _Numeral)) and re.fullmatch(_NUMERAL, text)
        return bool(numeral) and float(text) in amounts

    return np.array([holds(text) for text in texts])


def _duration(cell):
    match = re.fullmatch(_DURATION, _text(cell).lower())
    if not match:
        return float(cell)
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[:4])
    hours = hours % 12 + 12 * (match[5] == "p") if match[5] else hours
    return (86400 * days + 3600 * hours + 60 * minutes + seconds) / 86400


def _days(cell):
    moment = datetime.fromisoformat(_text(cell))
    return (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp() / 86400


def _numbers(name, cells):
    if cells.dtype.kind in "fiub":
        return cells.astype(float)
    if cells.dtype.kind == "m":
        return cells / np.timedelta64(1, "D")
    read = _days if name in DATE_COLUMNS else _duration if name in DURATION_COLUMNS else float
    try:
        return np.array([read(cell) if _text(cell) else np.nan for cell in cells], float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot read column {{name!r}}: {{error}}") from error
{preparation}'''

_RECORDING = '''

def _recording(columns, names, channel, channels, width, filling):
    """(rows, width), from arrays. An image must have the size that the legend gives."""
    found = [_column(columns, name) for name in names]
    if len(names) > 1:
        return filled(np.column_stack(list(map(_numbers, names, found))), width, True)
    result = np.full((len(found[0]), width), np.nan)
    for row, cell in enumerate(found[0]):
        cell = np.asarray(cell, float)
        cell = np.atleast_3d(cell).reshape(-1, np.atleast_3d(cell).shape[2]).T if filling == "image" else cell
        cell = np.atleast_2d(cell)
        too_long = filling == "none" and cell.shape[1] > width
        if len(cell) != channels or too_long or (filling == "image" and cell.shape[1] != width):
            raise ValueError(f"The recording in row {row} of {names[0]!r} does not have the legend's size.")
        if filling == "none":
            result[row, : cell.shape[1]] = cell[channel]
        else:
            result[row] = filled(cell[None, channel], width, filling == "stretch")[0]
    return result


'''


def _leaf(leaf: Step) -> str:
    value = leaf.detail
    if leaf.operation == "level":
        return f"_matches(texts[{value.column}], {value.key!a}, {value.any_case})"
    if leaf.operation == "code":
        return f"_is_code(texts[{value.column}], {value.amounts}, {value.any_spelling})"
    if leaf.operation in ("column", "log_odds"):
        return f"{'numbers' if leaf.operation == 'column' else 'log_odds'}[{value}]"
    if leaf.operation == "weights":
        return f"({', '.join(map(_number, value))})"
    return value if leaf.operation == "literal" else _number(value)


def _number(value: float) -> str:
    return (
        repr(value) if math.isfinite(value) else repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
    )


_PYTHON = Language(
    {
        **{name: f"np.{name}({{all}})" for name in MEANINGS},
        **OPERATORS,
        "finite_or": "_finite_or({all})",
        "array": "np.array(np.broadcast_arrays({all}))",
        "by_row": "np.ascontiguousarray({0}.T)",
        "call": "_call({all})",
        "item": "{0}[:, {1}]",
    },
    _leaf,
)


def _body(lines: list[Assignment], results: list[str]) -> str:
    code = [f"{line.name} = {line.text}" + (f"  # {line.comment}" if line.comment else "") for line in lines]
    return "\n".join(f"    {line}" for line in (*code, f"return [{', '.join(results)}]"))


def write(model: Model) -> str:
    plan = ImportingPlan(model)
    cautions = plan.cautions()
    return _MODULE.format(
        needs="NumPy, Compose and the primitives that it imports" if plan.sources else "only NumPy",
        recordings=[
            (field.columns, made.channel, made.channels, made.width, "image" if made.image else made.filling)
            for field in plan.recordings
            if (made := field.layout)
        ],
        preparation=_RECORDING + inspect.getsource(filled) if plan.recordings else "",
        imports=plan.imports(),
        programs=len(model.programs),
        marks=list(cautions),
        gaps=_body(*straight(_PYTHON, [plan.blank(), *cautions.values()], {})),
        summary="\n".join(f"# {line}" for line in summary(model)),
        classes=plain_classes(model),
        cutoff=float(model.cutoff),
        numbers=plan.numbers,
        dates=[column for column in plan.numbers if plan.roles[column] == "date"],
        durations=[column for column in plan.numbers if plan.roles[column] == "duration"],
        texts=plan.texts,
        log_odds=_body(*assignments(plan, _PYTHON)),
        link=_body(*link(model, _PYTHON)),
    )
