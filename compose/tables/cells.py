"""Tidy columns of text, and turn them into words or truth values."""

import re
from collections import Counter
from collections.abc import Collection
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from compose.tables.spelling import FORMULA_START, tidy

Cells: TypeAlias = pa.ChunkedArray

PROBE_ROWS = 200  # most columns show what they are at once, and a failing cast is slow
_GENOTYPE = re.compile(r"([a-z])\1")


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def is_number(cells: Cells) -> bool:
    return bool(pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type))


def as_typed(cells: Cells, guarded: bool = True) -> Cells:
    """The cells without spaces around them or the guard against formulas. Empty ones are null."""
    # As signed bytes, spaces, the apostrophe and all that is not ASCII lie below "(".
    raw = [np.frombuffer(chunk.buffers()[2] or b"", np.int8) for chunk in cells.chunks]
    lowest = min((int(part.min()) for part in raw if len(part)), default=127)
    if lowest <= 0:
        words = pc.unique(cells).drop_null()
        cells = pa.array(map(tidy, words.to_pylist()), cells.type).take(pc.index_in(cells, words))
    elif lowest <= ord(" "):
        cells = pc.ascii_trim_whitespace(cells)
    if guarded and lowest <= ord("'") and pc.any(pc.starts_with(cells, "'")).as_py():
        cells = pc.replace_substring_regex(cells, f"^'({FORMULA_START})", r"\1")
    return blanked(cells, pc.equal(pc.binary_length(cells), 0))


def blanked(cells: Cells, where: Cells) -> Cells:
    return pc.if_else(where, pa.scalar(None, cells.type), cells) if pc.any(where).as_py() else cells


def without(cells: Cells, gaps: Collection[str]) -> Cells:
    """The cells with these spellings, which are in lower case, as nulls."""
    return blanked(cells, pc.is_in(pc.utf8_lower(cells), pa.array(sorted(gaps), cells.type)))


def as_words(cells: Cells) -> Cells:
    """Truth values, or text in which `Yes`, `yes` and `yes.` all take the most common spelling."""
    tally = pc.value_counts(cells.drop_null())
    words = tally.field("values")
    keys = pc.utf8_lower(words if all_match(words, r"^[ -~]*$") else pc.utf8_normalize(words, "NFKC"))
    keys = pc.replace_substring_regex(keys, r"(\s)\s+|\.$", r"\1")
    if all_match(keys, "^(true|false)$"):
        return pc.equal(keys, "true").take(pc.index_in(cells, words))
    if pc.count_distinct(keys).as_py() == len(keys):
        return cells
    pairs = list(zip(keys.to_pylist(), words.to_pylist(), strict=True))
    counts = Counter(dict(zip(pairs, tally.field("counts").to_pylist(), strict=True)))
    usual = dict(pair for pair, _ in reversed(counts.most_common()))
    # AA, Aa and aa are three different genotypes.
    spellings = [word if _GENOTYPE.fullmatch(key) else usual[key] for key, word in pairs]
    return pa.array(spellings, cells.type).take(pc.index_in(cells, words))


def extremes(cells: Cells) -> list[float]:
    """The least and the greatest number, if there is one. NumPy finds them ten times sooner than Arrow."""
    parts = [chunk.to_numpy(zero_copy_only=False) for chunk in cells.chunks if len(chunk)]
    ends = [float(end.reduce([end.reduce(part) for part in parts])) for end in (np.fmin, np.fmax) if parts]
    return [end for end in ends if end == end]


def as_lossless(cells: Cells) -> Cells:
    """Numbers if writing them out gives the same text again, so that 007 and 1.10 stay as they are."""
    for kind in (pa.int64(), pa.float64()):
        values = None if cells.null_count and kind == pa.int64() else cast(cells, kind)
        if values is not None and values.cast(cells.type).equals(cells):
            return values
    return cells


def all_match(cells: Cells, pattern: str) -> bool:
    parts = (cells[:PROBE_ROWS], cells[PROBE_ROWS:])
    return all(
        pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in parts if len(part)
    )


def cast(cells: Cells, kind: pa.DataType) -> Cells | None:
    try:
        cells[:PROBE_ROWS].cast(kind)
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None
