"""What a user can say about a file that could be read in two ways."""

from collections.abc import Callable, Sequence
from typing import TypedDict


class Reading(TypedDict, total=False):
    """The options of `read_table` that every command shares."""

    sheet: str | None  # a workbook's sheet, by name
    encoding: str | None
    decimal: str | None  # "." or ","
    gaps: Sequence[str]  # more spellings of a gap, such as "-999"; with "", the usual words are no gaps
    header: bool | None  # whether the table starts with its names; None lets the cells decide
    note: Callable[[str], object]  # is told what was passed over
