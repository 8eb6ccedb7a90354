"""Read a column of dates, where the order of day, month and year matters."""

import re

import pandas as pd

from compose.primitives.errors import ComposeError
from compose.primitives.values import read_durations, time_role

_CLOCK = r"[T, ]*\d\d?:\d\d.*"
_SHORT = r"^(\d\d?)[-/.](\d\d?)[-/.](\d\d?)(?!\d)"


def read_dates(column: pd.Series) -> pd.Series:
    """The column as moments in UTC, or times of day as the time since midnight.

    Refuses 01/02/2024 and 24/01/02 unless other rows settle the order.
    """
    if time_role(column) == "duration":
        return pd.Series(pd.to_timedelta(read_durations(column), unit="D"), column.index, name=column.name)
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True)
    text = column.astype("string")
    moments = pd.to_datetime(
        text.where(text.str.match(r"\d{4}")), format="ISO8601", errors="coerce", utc=True
    )
    others = text[moments.isna() & text.notna()]
    if others.empty:
        return moments
    # The parser would fill in what a date lacks from today's.
    days = others.str.replace(_CLOCK, "", regex=True)
    if (partial := ~days.str.contains(r"\d{4}|\w+\W+\w+\W+\d")).any():
        raise ComposeError(_complaint(others[partial], "is not a date with a day, a month and a year"))
    others = _with_long_years(others)
    readings = [
        pd.to_datetime(others, format="mixed", dayfirst=first, errors="coerce", utc=True)
        for first in (True, False)
    ]
    if (unread := readings[0].isna()).any():
        raise ComposeError(_complaint(text[others.index][unread], "is not a date"))
    if (year_first := others.str.match(r"\d{4}")).any():  # then the month comes next
        readings[0] = readings[0].mask(year_first, readings[1])
    leading = others.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]").astype(float)
    day_first, month_first = (leading > 12).any().tolist()
    if day_first == month_first and (differs := readings[0] != readings[1]).any():
        raise ComposeError(_complaint(text[others.index][differs], "could start with the day or the month"))
    return readings[0 if day_first else 1].combine_first(moments).reindex(column.index)


def _with_long_years(text: pd.Series) -> pd.Series:
    """Dates such as 24/01/02 with the year in four digits, if the column shows at which end it stands."""
    parts = text.str.extract(_SHORT).dropna().astype(int)
    if parts.empty:
        return text
    first, middle, last = (parts[i] for i in range(3))

    def is_year(year: pd.Series, day: pd.Series) -> bool:
        # Days run through the month, while a table's years are few.
        return bool(not year.between(1, 31).all() or day.nunique() >= max(8, 2 * year.nunique()))

    at_end = (
        (middle > 12).any()
        or not last.between(1, 31).all()
        or (first.between(1, 31).all() and is_year(last, first))
    )
    if not at_end and not is_year(first, last):
        raise ComposeError(_complaint(text[parts.index], "could start or end with the year"))
    years = last if at_end else first
    if (unsure := years.between(50, 68)).any():  # a birth in 1955, or a term that ends in 2055
        raise ComposeError(_complaint(text[parts.index][unsure], "could lie in either century"))

    def spelled(date: re.Match[str]) -> str:
        year = int(date[3 if at_end else 1])
        year += 1900 if year > 68 else 2000
        return f"{date[1]}/{date[2]}/{year}" if at_end else f"{year}-{date[2]}-{date[3]}"

    return text.str.replace(_SHORT, spelled, regex=True)


def _complaint(cells: pd.Series, fault: str) -> str:
    return (
        f"{cells.iloc[0]!r} in row {cells.index[0]} of column {cells.name!r} {fault}. "
        "Write dates like 2024-01-31."
    )
