"""Values that may stand for no value: -999 among readings, and NA among words."""

import re
from collections.abc import Mapping

import numpy as np

from compose.primitives.kinds import Array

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
