"""Read a column of text as numbers, with either decimal mark and any sign that all of them wear."""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from compose.tables.cells import PROBE_ROWS, Cells, all_match, cast, without
from compose.tables.spelling import CURRENCY, GAPS_AMONG_NUMBERS, UNIT

_PATTERNS = {
    ".": r"^[+-]?((\d+|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?$",
    ",": r"^[+-]?((\d+|[1-9]\d{0,2}([. ']\d{3})+)(,\d+)?|,\d+)([eE][+-]?\d+)?$",
}
_AMOUNT = r"[+-]?[\d.,](?:[\d.,' ]*\d)?"
_SIGN = re.compile(rf"[(+-]?(?:({CURRENCY}) ?{_AMOUNT}|{_AMOUNT}({UNIT}))\)?")


@dataclass(frozen=True)
class Numbers:
    """A column of numbers, and the decimal marks under which every one of them makes sense."""

    cells: Cells
    marks: str
    plain: Cells | None = None  # the values, if no cell needs more than a cast
    sign: str = ""  # what every cell wore, such as % or $

    @classmethod
    def find(cls, cells: Cells) -> "Numbers | None":
        if len(cells) > 10 * PROBE_ROWS and cls.find(cells[:PROBE_ROWS]) is None:
            return None
        if all_match(cells[:PROBE_ROWS], r"^-?\d+$") and (whole := cast(cells, pa.int64())) is not None:
            return cls(cells, "", whole)
        if (plain := cast(cells, pa.float64())) is not None and not pc.any(pc.is_nan(plain)).as_py():
            return cls(cells, ".," if all_match(cells, _PATTERNS[","]) else ".", plain)
        cells = without(cells, GAPS_AMONG_NUMBERS)
        if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
            cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")
        if pc.any(pc.ends_with(cells, "-")).as_py():  # as ledgers write a loss; 2- may be a school mark
            cells = pc.replace_substring_regex(cells, r"^(\d[\d.,' ]*[.,]\d+)-$", r"-\1")
        cells, sign = _undressed(cells)
        marks = "".join(mark for mark, pattern in _PATTERNS.items() if all_match(cells, pattern))
        if marks or cast(cells, pa.float64()) is not None:
            return cls(cells, marks or ".", sign=sign)
        return None

    def doubtful_row(self) -> int | None:
        """The position of a value such as 1,234 that may be a number of thousands."""
        if not self.marks or (self.marks == "." and self.plain is not None):
            return None
        thousands = {".,": ".,", ".": ",", ",": "."}[self.marks]
        doubtful = pc.match_substring_regex(self.cells, rf"^[+-]?\d+[{thousands}]\d{{3}}$")
        position = pc.index(doubtful, True).as_py()
        return None if position < 0 else position

    def has_hundreds(self, strictly: bool) -> bool:
        """Whether bare whole numbers stand among the values with a point, as 519 does beside 1.794.

        Decimals may be whole by chance, so `strictly` also asks that the bare ones be far the larger.
        """
        pointed, sizes = pc.match_substring(self.cells, "."), pc.abs(self.read("."))
        bare = pc.max(sizes.filter(pc.invert(pointed))).as_py() or 0
        decimals = sizes.filter(pointed)
        return bare > 0 and (
            not strictly or (len(decimals) > 1 and bare > max(99, 10 * pc.min(decimals).as_py()))
        )

    def read(self, mark: str) -> Cells:
        cells, values = self.cells, self.plain
        if values is None or (mark == "," and self.marks):
            cells = pc.replace_substring_regex(cells, "[, ']" if mark == "." else "[. ']", "")
            cells = pc.replace_substring(cells, ",", ".")
            values = cells.cast(pa.float64())
        if values.null_count or not self.marks or cast(values[:PROBE_ROWS], pa.int64()) is None:
            return values
        exact = (pc.max(pc.abs(values)).as_py() or 0) < 2**53  # past this, only the text has every digit
        whole = cast(values if exact else cells, pa.int64())
        return values if whole is None else whole


def _undressed(cells: Cells) -> tuple[Cells, str]:
    """The bare numbers, if all wear the same currency or unit, and that sign."""
    first = cells.drop_null()[:1].to_pylist()
    if not (first and (found := _SIGN.fullmatch(first[0]))):
        return cells, ""
    sign = (found[1] or found[2]).strip()
    bare = rf"{re.escape(sign)} ?({_AMOUNT})" if found[1] else rf"({_AMOUNT}) ?{re.escape(sign)}"
    signed = pc.replace_substring_regex(cells, r"^\((.*)\)$", r"-\1")  # as accountants write a loss
    if not all_match(signed, rf"^[+-]?{bare}$"):
        return cells, ""
    return pc.replace_substring_regex(signed, rf"^([+-]?){bare}$", r"\1\2"), sign
