"""What a user can say about a file that could be read in two ways."""

from collections.abc import Callable, Sequence
from typing import TypedDict

Note = Callable[[str], object]


class Reading(TypedDict, total=False):
    """The options of `read_table` that every command shares."""

    sheet: str | None  # a workbook's sheet, by name
    encoding: str | None
    decimal: str | None  # "." or ","
    gaps: Sequence[str]  # "-999", or "age=99" for one column; "" says that NA and -999 are real values
    header: bool | None  # whether the table starts with its names; None lets the cells decide
    long: Sequence[str] | None  # the id and the time of a table that has a line for each sample
    note: Note  # is told what was passed over
