"""Values that may stand for no value: -999 among readings, and NA among words."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.tables.cells import Cells, blanked, is_number, is_text, without
from compose.tables.names import name_key
from compose.tables.spelling import fold

# Runs of nines, as in -999, 9999 and -999.9; well logs' -999.25; and the ends of a 16-bit number.
_STAND_IN = re.compile(r"-9|-?9{2,}(\.9+)?|-999\.25|-3276[78]|32767|65535")
_YES_OR_NO = {
    "yes",
    "no",
    "y",
    "n",
    "true",
    "false",
    "t",
    "f",
    "pos",
    "neg",
    "positive",
    "negative",
    "+",
    "-",
}


class StatedGaps:
    """What the user says is a gap: "-999" in any column, or "age=99" in one."""

    def __init__(self, gaps: Sequence[str], names: Sequence[str]) -> None:
        texts = [str(gap) for gap in ([gaps] if np.isscalar(gaps) else gaps)]
        self.guessing = "" not in texts  # whether NA and -999 may be gaps without being stated
        self._by_column: dict[str, set[str]] = {}
        for gap in filter(None, texts):
            column, _, value = gap.rpartition("=")
            if column and name_key(column) not in map(name_key, names):
                raise ComposeError(f"--gap {gap} names no column of the table.")
            self._by_column.setdefault(name_key(column), set()).add(fold(value))

    def blank(self, name: str, cells: Cells) -> Cells:
        """The cells with their stated gaps as nulls. A gap stated as -999 is also -999.0."""
        stated = {gap for key in ("", name_key(name)) for gap in self._by_column.get(key, ())}
        if stated and is_text(cells):
            return without(cells, stated | {f"{gap}.0" for gap in stated})
        amounts = [
            float(gap.replace(",", "."))
            for gap in stated
            if re.fullmatch(r"-?\d+([.,]\d+)?(e[+-]?\d+)?", gap)
        ]
        if amounts and is_number(cells):
            kind = cells.type if pa.types.is_floating(cells.type) else pa.float64()
            return blanked(cells, pc.is_in(cells.cast(kind, safe=False), pa.array(amounts).cast(kind)))
        return cells


def could_stand_in(value: float | None) -> bool:
    return (
        value is not None and _STAND_IN.fullmatch(f"{value:.7g}" if value % 1 else f"{value:.0f}") is not None
    )


def stand_in(values: Array) -> float | None:
    """A value such as -999, if it lies where no reading of this column could."""
    if values.dtype.kind not in "fi" or not len(values):
        return None
    for extreme in (np.fmin.reduce(values), np.fmax.reduce(values)):
        if could_stand_in(float(extreme)):
            rest = values[(values != extreme) & np.isfinite(values)]
            if _stands_apart(float(extreme), rest, int((values == extreme).sum())):
                return float(str(extreme))
    return None


def _stands_apart(value: float, rest: Array, count: int) -> bool:
    if value < -99 and (rest >= 0).all():
        return True
    if len(rest) < 5 or (span := float(rest.max()) - float(rest.min())) == 0:
        return False
    distance = min(abs(value - rest.min()), abs(value - rest.max()))
    # A price may be 999 and a long tail may end in one, so a value that occurs once must lie further out.
    apart = distance > span * (1 if value <= -99 else 3 if count > 1 else 10)
    return bool(apart or (value < 0 <= rest.min() and count > 1 and len(rest) > 20))


def among_codes(counts: Mapping[str, int]) -> bool:
    """Whether NA stands among codes of its own form, as North America does beside EU and APAC."""
    others = [word for word in counts if word != "NA"]
    return (
        "NA" in counts
        and bool(others)
        and all(re.fullmatch("[A-Z]{2,5}", word) for word in others)
        and not _answers(others)
    )


def doubtful_label(counts: Mapping[str, int]) -> str | None:
    """A label that could be a class as well as a gap: it looks like the others, or is as common as one."""
    for word in ("NA", "Na", "na", "null", "Null"):
        others = [other for other in counts if other != word]
        if word in counts and others and not _answers(others):
            common = 2 * counts[word] >= sum(counts.values()) / len(counts)  # half an even share
            if counts[word] > 1 and (common or among_codes(counts)):
                return word
    return None


def _answers(words: list[str]) -> bool:
    return {word.lower() for word in words} <= _YES_OR_NO
