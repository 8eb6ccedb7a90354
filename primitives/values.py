"""Read a column's cells as numbers, days or categories."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Literal

import numpy as np
import pandas as pd

from compose.primitives.cells import holds_arrays
from compose.primitives.errors import ComposeError
from compose.primitives.formula import format_constant
from compose.primitives.kinds import Array

_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_CLOCK = re.compile(r"(?i)^(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?$")
_DAYS_AND_CLOCK = re.compile(r"-?\d+ days?(,? \+?\d+:\d\d:[\d.]+)?")  # as Python and pandas print them
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_SAMPLE = 500
_DAY = pd.Timedelta(days=1)


def plain(text: str) -> str:
    """A name or category without the differences that people do not mean."""
    return " ".join(text.split()).casefold()


def read_gaps(column: pd.Series) -> Array:
    if column.dtype.kind == "f":
        return (~np.isfinite(read_numbers(column))).astype(np.float64)
    if holds_arrays(column):
        return column.isna().to_numpy(np.float64)
    return (read_categories(column, ()) == "").astype(np.float64)


def read_numbers(column: pd.Series) -> Array:
    if column.dtype.kind not in "fiub":
        present = read_gaps(column) == 0
        numbers = pd.to_numeric(column.astype(object).where(present), errors="coerce")
        if (stray := numbers.isna().to_numpy() & present).any() or numbers.dtype.kind == "c":
            raise stray_cell(column, stray, "numbers")
        column = numbers
    return (
        column.to_numpy(dtype=np.float64)
        if isinstance(column.dtype, np.dtype)
        else column.to_numpy(float, na_value=np.nan)
    )


def read_vector(frame: pd.DataFrame, columns: Iterable[str]) -> Array:
    """(rows, width), with each row contiguous."""
    columns = list(columns)
    part = frame if columns == frame.columns.tolist() else frame[columns]
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(part.dtypes)):
        return np.ascontiguousarray(part.to_numpy(np.float64))
    return np.column_stack([read_numbers(column) for _, column in part.items()])


def stray_cell(column: pd.Series, stray: Array, expected: str) -> ComposeError:
    row = int(stray.argmax())
    return ComposeError(
        f"Column {column.name!r} must hold {expected}, but row {column.index[row]} has "
        f"{column.iloc[row]!r}. Correct it, or leave it empty."
    )


def time_role(column: pd.Series) -> Literal["date", "duration"] | None:
    """Whether the column holds dates or lengths of time, as their type or in their standard spelling."""
    if column.dtype.kind in "fiub":
        return None
    if column.dtype.kind in "Mm":
        return "date" if column.dtype.kind == "M" else "duration"
    texts = [text for cell in column.dropna().head(_SAMPLE) if (text := str(cell).strip())]
    if texts and all(map(_ISO_DATE.fullmatch, texts)):
        return "date"
    if texts and all(_CLOCK.match(text) or _DAYS_AND_CLOCK.fullmatch(text) for text in texts):
        return "duration"
    return None


def read_days(column: pd.Series) -> Array:
    """Dates as days since 1970."""
    try:
        moments = pd.to_datetime(
            column if column.dtype.kind == "M" else column.astype("string"), utc=True, format="ISO8601"
        )
    except ValueError as error:
        raise ComposeError(f"Column {column.name!r} must hold dates such as 2024-01-31.") from error
    return ((moments - pd.Timestamp(0, tz="UTC")) / _DAY).to_numpy(np.float64)


def read_durations(column: pd.Series) -> Array:
    """Lengths of time in days. A time of day counts from midnight, and a plain number is days already."""
    if column.dtype.kind == "m":
        return (column / _DAY).to_numpy(float, na_value=np.nan)
    if column.dtype.kind in "fiu":
        return read_numbers(column)
    codes, spellings = pd.factorize(column.astype("string").str.strip().replace("", None))
    text = pd.Series(spellings)
    clock = text.str.extract(_CLOCK)
    hours, minutes, seconds = clock[[0, 1, 2]].astype(float).to_numpy().T
    hours = np.where(clock[3].isna(), hours, hours % 12 + 12 * clock[3].isin(["p", "P"]))
    days = pd.to_numeric(text, errors="coerce").astype(float)
    days = days.fillna(pd.Series((3600 * hours + 60 * minutes + np.nan_to_num(seconds)) / 86400))
    days = days.fillna(pd.to_timedelta(text[days.isna()], errors="coerce") / _DAY)
    values = np.append(days, np.nan)[codes]
    if (stray := np.isnan(values) & (codes >= 0)).any():
        raise stray_cell(column, stray, "lengths of time such as 10:30 or 2 days 04:00:00")
    return values


def _category_key(text: str) -> str:
    """Letter case is a slip, except among doubled letters: the genotypes AA, Aa and aa are three."""
    key = plain(text)
    return " ".join(text.split()) if re.fullmatch(r"(([a-z])[/|]?\2 ?)+", key) else key


def _amount(text: str) -> Decimal | None:
    """The number that a code spells. 0.1 is the same code after it has been through float32."""
    if not _NUMERAL.fullmatch(text):
        return None
    value = float(text)
    narrow = value % 1 and float(np.float32(value)) == value
    return Decimal(str(np.float32(value)) if narrow else text)


def spells_number(text: str) -> bool:
    """Whether a number would be written just so: 1067 and 1.1, but not 01067 or 1.10."""
    return bool(_NUMERAL.fullmatch(text)) and (
        format_constant(float(text)) == text or re.fullmatch(r"-?[1-9]\d*", text) is not None
    )


def read_categories(column: pd.Series, levels: Iterable[str], by_value: bool = False) -> Array:
    """Each value as text, in the spelling of `levels`, or else of the column's first use. A gap is "".

    A number has no spelling, so it takes the one level of its value. So does text, if `by_value` is set.
    """
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # cells that hold lists or dicts
        codes, values = pd.factorize(column.astype(str))
    amounts = {level: _amount(level) for level in levels}
    spelling = {_category_key(level): level for level in amounts}
    counts = Counter(amounts.values())
    of_amount: dict[Decimal | None, str] = {
        amount: level for level, amount in amounts.items() if amount is not None and counts[amount] == 1
    }
    narrow = str(column.dtype).lower() == "float32"

    def level_of(value: object) -> str:
        text = str(value).strip()
        if isinstance(value, float | np.floating):
            text = format_constant(float(str(np.float32(value))) if narrow else float(value))
        level = of_amount.get(_amount(text), "") if of_amount and text not in amounts else ""
        spelled = isinstance(value, str) and not by_value
        # A table with gaps writes its whole numbers as 7.0.
        if level and (not spelled or level.removesuffix(".0") == text.removesuffix(".0")):
            return level
        return spelling.setdefault(_category_key(text), text)

    return np.array([*map(level_of, values), ""], dtype=object)[codes]


def read_ranks(texts: Array, order: Sequence[str]) -> Array:
    """Each category's place in the order, from 0. Any other is a gap."""
    places = pd.Index(order).get_indexer(texts)
    return np.where(places < 0, np.nan, places)
