"""Read a column of dates, where the order of day and month matters."""

import pandas as pd

from compose.primitives.errors import ComposeError


def read_dates(column: pd.Series) -> pd.Series:
    """The column as moments in UTC. Refuses 01/02/2024 unless other rows settle which is the day."""
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True)
    text = column.astype("string")
    moments = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    others = text[moments.isna() & text.notna()]
    if others.empty:
        return moments
    readings = [
        pd.to_datetime(others, format="mixed", dayfirst=first, errors="coerce", utc=True)
        for first in (True, False)
    ]
    if (unread := readings[0].isna()).any():
        raise ComposeError(_complaint(others[unread], "is not a date"))
    leading = others.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]").astype(float)
    day_first, month_first = (leading > 12).any().tolist()
    if day_first == month_first and (differs := readings[0] != readings[1]).any():
        raise ComposeError(_complaint(others[differs], "could start with the day or the month"))
    return readings[0 if day_first else 1].combine_first(moments).reindex(column.index)


def _complaint(cells: pd.Series, fault: str) -> str:
    return (
        f"{cells.iloc[0]!r} in row {cells.index[0]} of column {cells.name!r} {fault}. "
        "Write dates like 2024-01-31."
    )
