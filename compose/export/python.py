"""A Python module that needs only NumPy."""

import math

from compose.export.plan import Plan, plain_classes, summary
from compose.export.tracing.steps import MEANINGS, Step
from compose.export.writer import OPERATORS, Assignment, Language, assignments, link
from compose.model import Model

_MODULE = '''\
"""A classifier exported by Compose. It needs only NumPy.

Each function takes a table: a DataFrame, a dict of columns, a list of dicts, or one dict for one row.
"""

{summary}

from datetime import datetime, timezone

import numpy as np

CLASSES = {classes!a}
CUTOFF = {cutoff!r}  # with two classes, the last is predicted above this probability
NUMBER_COLUMNS = {numbers!a}
DATE_COLUMNS = {dates!a}  # those of NUMBER_COLUMNS that hold dates
TEXT_COLUMNS = {texts!a}
_BLOCK = 4096  # rows at a time, so that memory stays small


def _log_odds(numbers, texts):
{log_odds}


def _probabilities(log_odds):
{link}


def decision_function(table):
    """The log-odds: (rows,) for the last of two classes, or else (rows, classes)."""
    columns, rows = _columns(table)
    numbers = [_numbers(name, _column(columns, name)) for name in NUMBER_COLUMNS]
    texts = [np.array([_text(cell) for cell in _column(columns, name)], object) for name in TEXT_COLUMNS]
    result = np.empty((len(CLASSES) if len(CLASSES) > 2 else 1, rows))
    with np.errstate(all="ignore"):
        for start in range(0, rows, _BLOCK):
            block = slice(start, start + _BLOCK)
            found = _log_odds([x[block] for x in numbers], [x[block] for x in texts])
            for line, values in zip(result, found):
                line[block] = values
    return result.T if len(CLASSES) > 2 else result[0]


def predict_proba(table):
    """(rows, classes), in the order of CLASSES."""
    with np.errstate(all="ignore"):
        return np.column_stack(_probabilities(np.atleast_2d(decision_function(table).T)))


def predict(table):
    """The class of each row."""
    chances = predict_proba(table)
    return np.array(CLASSES)[chances.argmax(axis=1) if len(CLASSES) > 2 else 1 * (chances[:, 1] > CUTOFF)]


def _columns(table):
    if hasattr(table, "items"):
        pairs = [(name, np.atleast_1d(_cells(cells))) for name, cells in table.items()]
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


def _text(cell):
    if cell is None or type(cell).__name__ == "NAType" or cell != cell:
        return ""
    if isinstance(cell, (float, np.floating)):
        return repr(float(cell)).removesuffix(".0")
    return " ".join(str(cell).split())


def _finite_or(values, other):
    return np.where(np.isfinite(values), values, other)


def _matches(texts, key, any_case):
    return np.array([(text.casefold() if any_case else text) == key for text in texts])


def _days(cell):
    moment = datetime.fromisoformat(_text(cell))
    return (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp() / 86400


def _numbers(name, cells):
    if cells.dtype.kind in "fiub":
        return cells.astype(float)
    read = _days if name in DATE_COLUMNS else float
    try:
        return np.array([read(cell) if _text(cell) else np.nan for cell in cells], float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot read column {{name!r}}: {{error}}") from error
'''


def _leaf(leaf: Step) -> str:
    value = leaf.detail
    if leaf.operation == "level":
        return f"_matches(texts[{value.column}], {value.key!a}, {value.any_case})"
    if leaf.operation in ("column", "log_odds"):
        return f"{'numbers' if leaf.operation == 'column' else 'log_odds'}[{value}]"
    if leaf.operation == "weights":
        return f"({', '.join(map(_number, value))})"
    return _number(value)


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
    },
    _leaf,
)


def _body(lines: list[Assignment], results: list[str]) -> str:
    code = [f"{line.name} = {line.text}" + (f"  # {line.comment}" if line.comment else "") for line in lines]
    return "\n".join(f"    {line}" for line in (*code, f"return [{', '.join(results)}]"))


def write(model: Model) -> str:
    plan = Plan(model)
    return _MODULE.format(
        summary="\n".join(f"# {line}" for line in summary(model)),
        classes=plain_classes(model),
        cutoff=float(model.cutoff),
        numbers=plan.numbers,
        dates=plan.dates,
        texts=plan.texts,
        log_odds=_body(*assignments(plan, _PYTHON)),
        link=_body(*link(len(model.programs), _PYTHON)),
    )
