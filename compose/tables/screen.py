"""Find the columns that would mislead a search: ids, row numbers, dates, free text and constants.

The values decide. Where they could be ids or dates as well as amounts, the name may confirm it.
"""

import re
import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd

from compose.primitives.cells import holds_arrays
from compose.primitives.errors import ComposeError, ComposeWarning
from compose.primitives.kinds import Array
from compose.primitives.values import read_durations, time_role
from compose.tables.gaps import stand_in
from compose.tables.spelling import DRESSED_NUMBER, GAPS, NUMBER

NAMED_AS_ID = "it holds ids"

_SAMPLE = 500
_FEW_LEVELS = 12  # so few values make a category or a scale, whatever the column is called
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
# An inner diameter, "ID mm", is no id, and neither is uric acid.
_AMOUNT = "mm|cm|um|nm|m|in|inch|inches|age|count|diameter|length|score|size|width"
_ID_NAME = re.compile(rf"(.* )?([a-z]*id|identifier|mrn|rownames)|id (?!({_AMOUNT})$).*")
_WORD_IN_ID = re.compile(r"(acid|lipid|fluid|liquid|solid|valid|humid|rapid|hybrid|oid|aid|\b(gr|b|m)id)$")
# "Case no." names a case, but a Reynolds number is a measurement.
_SERIAL_NAME = re.compile(
    r"(.* )?(serial|key|code|row|idx|ref|#)|unnamed|index( level)?|nr|no|number|(.* )?(account|anomaly|case"
    r"|code|customer|invoice|item|order|participant|patient|phone|record|reference|row|sample|serial|subject"
    r"|ticket|client|cust|emp|employee|member|policy|student) ?(no|nr|num|number)"
)
_DATE_NAME = re.compile(r"(date|dob)( .*)?|(.* )?(?<!to )(date|datetime|timestamp|dob)")
_EVENT_NAME = re.compile(
    r"(.* )?(day|seen|visit|admitted|admission|discharged?|created|updated|at|on|dt|datum)"
)
_RECENT_DAYS = (36_526, 49_309)  # 2000 to 2034
_SWEPT_NAME = re.compile(r"\b(rank|year|month|week|day|hour|age|dose|depth|temp|temperature)s?\b")
# From 1927 to 2064 as spreadsheets count days; from 1989 to 2039 in Unix seconds, and in milliseconds.
_DATE_RANGES = ((10_000, 60_000), (6e8, 2.2e9), (6e11, 2.2e12))
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"""(\d{{4}}[-/.]\d\d?[-/.]\d\d? | (19|20)\d\d-(0\d|1[012]) | \d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}
    | (\d\d?[-. ]+)?{_MONTH}[- ](\d\d?,?[ ])?(\d\d){{1,2}}) ([T, ]+\d\d?:\d\d.*)?
    | \d\d?:\d\d(:\d\d)?([ ]?[ap]m)?""",
    re.IGNORECASE | re.VERBOSE,
)


def screen(frame: pd.DataFrame, keep: Iterable[str] = (), categories: Iterable[str] = ()) -> dict[str, str]:
    """The columns to leave out, each with its reason. Raises on a column of numbers with stray text.

    Columns in `keep` are never left out. Those in `categories` may also mix numbers and text.
    """
    kept, declared, index = set(keep), set(categories), frame.attrs.get("index")
    left_out = {}
    for name, column in frame.items():
        if name in declared or holds_arrays(column):
            continue
        reason = (
            "it is the index that pandas stored" if name in (index or ()) else _reason(column, name in kept)
        )
        if reason and name not in kept:
            left_out[name] = reason
        elif index is None and name not in kept:  # the reader has asked about a file's values already
            _doubt_stand_in(column)
    return left_out


def _doubt_stand_in(column: pd.Series) -> None:
    if (value := stand_in(column.to_numpy())) is not None:
        warnings.warn(
            f"{value:g} in column {column.name!r} lies far from the other values, but counts as a reading. "
            "If it stands for a gap, replace it with NaN.",
            ComposeWarning,
            stacklevel=2,
        )


def _reason(column: pd.Series, kept: bool) -> str | None:
    name = " ".join(_WORDS.findall(str(column.name))).lower()
    if column.dtype == object:
        column = column.infer_objects()
    kind = column.dtype.kind
    if kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return "it holds dates"
    if kind in "biuf":
        values = column.to_numpy()
        return _number_reason(
            name, values if values.dtype != object else column.to_numpy(float, na_value=np.nan)
        )
    text = column.dropna()
    text = text.map(str) if text.dtype == object else text.astype(str)
    counts = text.value_counts(sort=False)
    if len(counts) == 0:
        return "it is empty"
    if len(counts) == 1 and counts.iloc[0] == len(column):
        return "it has the same value in every row"
    if kind == "m" or getattr(column.dtype, "ordered", False):
        return None
    levels, role = [level.strip() for level in counts.index[:_SAMPLE].tolist()], time_role(column)
    if role == "duration":
        # Only a clock stops between noon and midnight.
        return "it holds times of day" if 0.5 <= np.nanmax(read_durations(column)) < 1 else None
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if _mostly_dates(levels):
        if kept and not role and not categorical:
            raise ComposeError(
                f"Column {column.name!r} holds dates such as {levels[0]!r}. Write them like "
                "2024-01-31, convert them with pandas.to_datetime, or declare the column a category."
            )
        return "it holds dates or times"
    amounts = any("." in level and DRESSED_NUMBER.fullmatch(level) for level in levels)
    distinct = len(counts) == len(column) > 5
    if (len(counts) > _FEW_LEVELS or distinct) and _named_as_id(name) and not (amounts or kept):
        return NAMED_AS_ID
    if not categorical and _holds_numbers(column.name, text, counts, levels):
        return None
    spaces = sum(level.count(" ") for level in levels) / len(levels)
    if len(counts) > max(_FEW_LEVELS, counts.sum() / 2) or distinct:
        return "it holds free text" if spaces >= 2 else "most of its values occur once, like ids or names"
    return "it holds free text" if len(counts) > _FEW_LEVELS and spaces >= 6 else None


def holds_dates(column: pd.Series) -> bool:
    """Whether this is text that spells dates."""
    return column.dtype.kind == "O" and _mostly_dates(column.dropna().head(_SAMPLE).map(str).tolist())


def _mostly_dates(texts: list[str]) -> bool:
    return sum(1 for text in texts if _DATE.fullmatch(text)) > len(texts) / 2


def _named_as_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name)) and not _WORD_IN_ID.search(name)


def _number_reason(name: str, values: Array) -> str | None:
    rows = len(values)
    floating = values.dtype.kind == "f"
    if floating:
        first = values[:_SAMPLE]
        if (first != np.rint(first))[np.isfinite(first)].any() and np.nanmin(first) < np.nanmax(first):
            return None  # the usual case, a measurement, is settled without a pass over every row
        values = values[np.isfinite(values)]
    if len(values) == 0:
        return "it is empty"
    low, high = float(values.min()), float(values.max())
    if low == high:
        return "it has the same value in every row" if len(values) == rows else None
    if high - low <= 1 or low < 0 or (floating and (values != np.rint(values)).any()):
        return None
    packed = (low > 1900_00_00 and high < 2100_00_00) or (high < 100_00_00 and _DATE_NAME.fullmatch(name))
    if packed and _look_like_days(values[:_SAMPLE]):
        return "it holds dates"
    ranges = (
        _DATE_RANGES if _DATE_NAME.fullmatch(name) else [_RECENT_DAYS] * bool(_EVENT_NAME.fullmatch(name))
    )
    if any(first <= low and high <= last for first, last in ranges):
        return "it holds dates"
    if _named_as_id(name) and _could_be_ids(values):
        return NAMED_AS_ID
    serial = rows >= 10 and _SERIAL_NAME.fullmatch(name) and len(pd.unique(values)) == len(values)
    if serial or (not floating and not _SWEPT_NAME.search(name) and _numbers_the_rows(values, low, high)):
        return "it holds row numbers or serial numbers"
    return None


def _look_like_days(values: Array) -> bool:
    month, day = np.divmod(values % 10_000, 100)
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())


def _could_be_ids(values: Array) -> bool:
    """Whole numbers that never repeat, or many that repeat as ids do and amounts do not."""
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) == len(values):
        return len(values) >= 5
    together = np.count_nonzero(values[1:] != values[:-1]) < len(levels)
    counted = levels[0] % 100 <= 1 and 2 * len(levels) > levels[-1] - levels[0]
    long = levels[0] >= 1000 and (levels % 5).any()
    return bool(len(levels) > _FEW_LEVELS and (together or counted or long or counts.min() == counts.max()))


def _numbers_the_rows(values: Array, low: float, high: float) -> bool:
    rows, span = len(values), high - low + 1
    if span == rows >= 8 and low <= 1 and (np.diff(values) == 1).all():
        return True
    # Measurements this close together would repeat: the chance that none does is about exp(-n² / 2 span).
    return rows <= span <= 3 * rows and rows**2 > 20 * span and len(pd.unique(values)) == rows


def _holds_numbers(name: str, column: pd.Series, counts: pd.Series, levels: list[str]) -> bool:
    """Whether this text is all plain numbers. Raises if it is numbers apart from some stray text."""
    numeric = np.array([DRESSED_NUMBER.fullmatch(level) is not None for level in levels])
    sampled = counts.to_numpy()[:_SAMPLE]
    if numeric.mean() < 0.5 and sampled[numeric].sum() < 0.8 * sampled.sum():
        return False
    if (~numeric).sum() > _FEW_LEVELS and numeric.mean() < 0.9:
        return False  # codes, of which some happen to be all digits
    values = pd.to_numeric(counts.index.to_series(), errors="coerce")
    odd = counts[values.isna() & ~counts.index.str.strip().str.lower().isin(GAPS)]
    if odd.empty:
        return True
    plain = values.dropna()
    # A short scale such as 1, 2, 3, 4+ is a set of categories, unless its words are rare enough to be slips.
    common = odd.min() >= max(2, 0.03 * len(column))
    if len(counts) <= _FEW_LEVELS and (plain.empty or (common and (plain % 1 == 0).all())):
        return False
    value = next((level for level in odd.index if not NUMBER.fullmatch(level.strip())), odd.index[0])
    row = column.index[(column == value).argmax()]
    raise ComposeError(
        f"Column {name!r} holds numbers, but row {row} has {value[:40]!r}. Make such cells plain numbers or "
        f"empty, leave the column out, or declare it a category (--category, or Column(category=True))."
    )
