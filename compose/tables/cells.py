"""Turn columns of text into numbers, truth values or tidy words."""

import re
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from compose.tables.spelling import FORMULA_START, GAPS, GAPS_AMONG_NUMBERS, fold, tidy

_PATTERNS = {
    ".": r"^[+-]?((\d+|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?$",
    ",": r"^[+-]?((\d+|[1-9]\d{0,2}([. ']\d{3})+)(,\d+)?|,\d+)([eE][+-]?\d+)?$",
}
_GAP_SETS = {gaps: pa.array(sorted(gaps), pa.large_string()) for gaps in (GAPS, GAPS_AMONG_NUMBERS)}
_NOTHING = pa.scalar(None, pa.large_string())
_GENOTYPE = re.compile(r"([a-z])\1")
_PROBE_ROWS = 200


def as_typed(cells: pa.Array, guarded: bool = True) -> pa.Array:
    """The cells without spaces around them or the guard against formulas. Empty ones are null."""
    cells = pc.utf8_trim_whitespace(cells)
    raw = cells.buffers()[2].to_pybytes() if len(cells) else b""
    if not raw.isascii() or b"\0" in raw:
        words = cells.dictionary_encode()
        cells = pa.array(map(tidy, words.dictionary.to_pylist()), pa.large_string()).take(words.indices)
    if guarded and b"'" in raw:
        cells = pc.replace_substring_regex(cells, f"^'({FORMULA_START})", r"\1")
    return pc.if_else(pc.equal(cells, ""), _NOTHING, cells)


@dataclass(frozen=True)
class Numbers:
    """A column of numbers, and the decimal marks under which every one of them makes sense."""

    cells: pa.Array
    marks: frozenset[str]
    plain: pa.Array | None = None  # the values, if no cell needs more than a cast

    @classmethod
    def find(cls, cells: pa.Array) -> "Numbers | None":
        if len(cells) > 10 * _PROBE_ROWS and cls.find(cells[:_PROBE_ROWS]) is None:
            return None
        if (plain := _cast(cells, pa.float64())) is not None and not pc.any(pc.is_nan(plain)).as_py():
            return cls(cells, frozenset(".," if _all_match(cells, _PATTERNS[","]) else "."), plain)
        cells = _without(cells, GAPS_AMONG_NUMBERS)
        if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
            cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")
        marks = {mark for mark, pattern in _PATTERNS.items() if _all_match(cells, pattern)}
        if marks or _cast(cells, pa.float64()) is not None:
            return cls(cells, frozenset(marks or "."))
        return None

    def doubtful_row(self, contested: bool) -> int | None:
        """The position of a value such as 1,234, if the column does not settle which number that is.

        Where the table's columns disagree, one stray cell may have settled it wrongly.
        """
        if len(self.marks) == 1 and not contested:
            return None
        thousands = ".," if len(self.marks) == 2 else "".join(set(".,") - self.marks)
        position = pc.index(
            pc.match_substring_regex(self.cells, rf"^[+-]?\d+[{thousands}]\d{{3}}$"), True
        ).as_py()
        return None if position < 0 else position

    def read(self, mark: str) -> pa.Array:
        cells, values = self.cells, self.plain
        if mark == "," or values is None:
            cells = pc.replace_substring_regex(cells, "[, ']" if mark == "." else "[. ']", "")
            cells = pc.replace_substring(cells, ",", ".")
            values = cells.cast(pa.float64())
        if values.null_count:
            return values
        exact = (pc.max(pc.abs(values)).as_py() or 0) < 2**53  # past this, only the text has every digit
        whole = _cast(values if exact else cells, pa.int64())
        return values if whole is None else whole


def as_words(cells: pa.Array) -> pa.Array:
    """Truth values, or text in which `Yes`, `yes` and `yes.` all take the most common spelling."""
    words = _without(cells, GAPS).dictionary_encode()
    spellings = words.dictionary.to_pylist()
    keys = [fold(word).removesuffix(".") for word in pc.utf8_normalize(words.dictionary, "NFKC").to_pylist()]
    if set(keys) <= {"true", "false"}:
        return pa.array([key == "true" for key in keys], pa.bool_()).take(words.indices)
    if len(set(keys)) < len(keys):
        counts = Counter(words.indices.drop_null().to_pylist())
        usual = {keys[i]: spellings[i] for i, _ in reversed(counts.most_common())}
        # AA, Aa and aa are three different genotypes.
        spellings = [
            word if _GENOTYPE.fullmatch(key) else usual[key]
            for word, key in zip(spellings, keys, strict=True)
        ]
    return pa.array(spellings, pa.large_string()).take(words.indices)


def as_lossless(cells: pa.Array) -> pa.Array:
    """Numbers if writing them out gives the same text again, so that 007 and 1.10 stay as they are."""
    for kind in (pa.int64(), pa.float64()):
        values = None if cells.null_count and kind == pa.int64() else _cast(cells, kind)
        if values is not None and values.cast(pa.large_string()).equals(cells):
            return values
    return cells


def _without(cells: pa.Array, gaps: frozenset[str]) -> pa.Array:
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), _GAP_SETS[gaps]), _NOTHING, cells)


def _all_match(cells: pa.Array, pattern: str) -> bool:
    return all(
        pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py()
        for part in (cells[:_PROBE_ROWS], cells[_PROBE_ROWS:])
        if len(part)
    )


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        values[:_PROBE_ROWS].cast(kind)  # a failing cast is slow, so fail on a few rows
        return values.cast(kind)
    except pa.ArrowInvalid:
        return None
