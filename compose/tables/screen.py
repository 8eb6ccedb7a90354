"""Find the columns that would mislead a search: ids, row numbers, dates, free text and constants."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from compose.primitives.errors import ComposeError
from compose.tables.spelling import GAPS, NUMBER

NAMED_AS_ID = "its name says that it holds ids"

_SAMPLE = 500
_FEW_LEVELS = 12
_SHEET_DAYS = (40_179, 49_309)  # 2010 to 2034, as spreadsheets count days: too narrow a band for most amounts
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_ID_WORDS = {"id", "uid", "uuid", "guid", "identifier", "mrn", "rowid", "rownames", "unnamed"}
# "Case no." names a case, but a Reynolds number is a measurement.
_SERIAL_NAME = re.compile(
    r"(.* )?(serial|key|code|row|idx|ref|#)|index|nr|number|(.* )?(account|anomaly|case|code|customer|invoice"
    r"|item|order|patient|phone|record|reference|row|sample|serial|subject|ticket) (no|nr|num|number)"
)
_DATE_WORDS = {"date", "datetime", "timestamp", "dob"}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"""(\d{{4}}[-/.]\d\d?[-/.]\d\d? | (19|20)\d\d-(0\d|1[012]) | \d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}
    | (\d\d?[-. ]+)?{_MONTH}[- ](\d\d?,?[ ])?(\d\d){{1,2}}) ([T, ]+\d\d?:\d\d.*)?
    | \d\d?:\d\d(:\d\d)?([ ]?[ap]m)?""",
    re.IGNORECASE | re.VERBOSE,
)
_DRESSED_NUMBER = re.compile(rf"[<>≤≥=~$€£¥( -]*{NUMBER.pattern}( ?[%€)*+-]| ?[a-zµ°][a-zA-Z/]{{0,5}})?")


def screen(frame: pd.DataFrame, keep: Iterable[str] = (), categories: Iterable[str] = ()) -> dict[str, str]:
    """The columns to leave out, each with its reason. Raises on a column of numbers with stray text.

    Columns in `keep` are never left out. Those in `categories` may also mix numbers and text.
    """
    kept, declared = set(keep), set(categories)
    left_out = {}
    for name, column in frame.items():
        if name not in declared and (reason := _reason(name, column, name in kept)) and name not in kept:
            left_out[name] = reason
    return left_out


def _reason(name: str, column: pd.Series, kept: bool) -> str | None:
    words = [word.lower() for word in _WORDS.findall(str(name))] or [""]
    if column.dtype == object:
        column = column.infer_objects()
    kind = column.dtype.kind
    if kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return "it holds dates"
    if kind in "biuf":
        values = column.to_numpy()
        return _number_reason(
            words, values if values.dtype != object else column.to_numpy(float, na_value=np.nan)
        )
    if kind == "m":
        return None
    text = column.dropna()
    text = text.map(str) if text.dtype == object else text.astype(str)
    counts = text.value_counts(sort=False)
    if len(counts) == 0:
        return "it is empty"
    if len(counts) == 1 and counts.iloc[0] == len(column):
        return "it has the same value in every row"
    levels = [level.strip() for level in counts.index[:_SAMPLE].tolist()]
    if (
        _named_as_id(words)
        and not kept
        and not any("." in level and NUMBER.fullmatch(level) for level in levels)
    ):
        return NAMED_AS_ID
    if _mostly_dates(levels):
        return "it holds dates or times"
    if not isinstance(column.dtype, pd.CategoricalDtype) and _holds_numbers(name, text, counts, levels):
        return None
    rows = counts.sum()
    if len(counts) > max(_FEW_LEVELS, rows / 2) or len(counts) == len(column) > 5:
        wordy = sum(level.count(" ") for level in levels) >= 2 * len(levels)
        return "it holds free text" if wordy else "most of its values occur once, like ids or names"
    if len(counts) > _FEW_LEVELS and sum(level.count(" ") for level in levels) >= 6 * len(levels):
        return "it holds free text"
    return None


def holds_dates(column: pd.Series) -> bool:
    """Whether this is text that spells dates."""
    return column.dtype.kind == "O" and _mostly_dates(column.dropna().head(_SAMPLE).map(str).tolist())


def _mostly_dates(texts: list[str]) -> bool:
    return sum(1 for text in texts if _DATE.fullmatch(text)) > len(texts) / 2


def _named_as_id(words: list[str]) -> bool:
    return words[0] in _ID_WORDS or words[-1] in _ID_WORDS


def _number_reason(words: list[str], values: np.ndarray) -> str | None:
    rows = len(values)
    floating = values.dtype.kind == "f"
    if floating:
        first = values[:_SAMPLE]
        if (first != np.rint(first))[np.isfinite(first)].any() and np.nanmin(first) < np.nanmax(first):
            return None  # the usual case, a measurement, is settled without a pass over every row
        values = values[~np.isnan(values)]
    if len(values) == 0:
        return "it is empty"
    low, high = float(values.min()), float(values.max())
    if low == high:
        return "it has the same value in every row" if len(values) == rows else None
    if values.dtype.kind == "b" or (floating and (values != np.rint(values)).any()):
        return None
    if _named_as_id(words):
        return NAMED_AS_ID
    if (words[-1] in _DATE_WORDS or words[0] in _DATE_WORDS) and low > 10_000:
        return "it holds dates"
    if low > 1900_00_00 and high < 2100_00_00 and _look_like_days(values[:_SAMPLE]):
        return "it holds dates"
    if rows >= 10 and _SHEET_DAYS[0] <= low and high <= _SHEET_DAYS[1] and (values % 5).any():
        return "its numbers look like a spreadsheet's dates"
    serial = rows >= 10 and _SERIAL_NAME.fullmatch(" ".join(words))
    # Measurements this close together would repeat: the chance that none does is about exp(-n² / 2 span).
    span = high - low + 1
    crowded = not floating and rows <= span <= 3 * rows and rows**2 > 20 * span and "rank" not in words
    counting = not floating and span == rows >= 8 and low in (0, 1) and (np.diff(values) == 1).all()
    if counting or ((serial or crowded) and len(pd.unique(values)) == rows):
        return "it holds row numbers or serial numbers"
    return None


def _look_like_days(values: np.ndarray) -> bool:
    month, day = np.divmod(values % 10_000, 100)
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())


def _holds_numbers(name: str, column: pd.Series, counts: pd.Series, levels: list[str]) -> bool:
    """Whether this text is all plain numbers. Raises if it is numbers apart from some stray text."""
    numeric = np.array([_DRESSED_NUMBER.fullmatch(level) is not None for level in levels])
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
