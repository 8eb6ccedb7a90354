"""An uploaded table's columns, each with a suggested part that the manager confirms or changes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from compose.dig.survey import as_text
from compose.primitives.cells import SUFFIXES, holds_arrays
from compose.primitives.errors import ComposeError
from compose.primitives.values import plain

PARTS = {
    "auto": "Let Compose decide",
    "id": "The anomaly's id",
    "expert": "An expert's grade",
    "result": "Results of holes already dug",
    "carry": "Show to the crew only",
    "include": "A measurement",
    "categories": "A category",
    "cost": "The cost of each hole",
    "miss": "The cost of a miss there",
    "suspect": "Marks suspect measurements",
    "qc": "Marks seeds",
    "ignore": "Leave out",
}
RUN_PARTS = {"auto": "Separate measurements", "curve": "One curve", "ignore": "Leave out"}
_SINGLE = ("id", "result", "cost", "miss", "suspect", "qc")
_SHORTEST_RUN = 8  # numbered columns that share a line; fewer may well be several experts' grades
_SMOOTH = 0.8  # the rank correlation of neighbouring columns, above which a run looks like a curve
_SAMPLE, _EXAMPLES = 500, 3


class Column(NamedTuple):
    """One column, or a run of numbered ones such as gate_01 to gate_27."""

    title: str
    names: list[str]
    examples: list[str]
    part: str


def described(frame: pd.DataFrame) -> list[Column]:
    sample, runs = frame.iloc[:_SAMPLE], defaultdict(list)
    for name in frame.columns:
        runs[_stem(name)].append(name)
    named = [name for name in frame.columns if re.search(r"(^|[\W_])id$", plain(name))]
    ids = (name for name in (*named, frame.columns[0]) if not holds_arrays(frame[name]))
    id = next((name for name in ids if frame[name].is_unique), None)
    columns = []
    for name in frame.columns:
        stem, examples = _stem(name), list(map(as_text, sample[name].dropna().iloc[:_EXAMPLES]))
        if not stem or stem in frame.columns or len(runs[stem]) < _SHORTEST_RUN:
            graded = re.search(r"expert|(^|[\W_])grade", plain(name))
            part = "expert" if graded else "carry" if names_files(frame[name]) else "auto"
            columns.append(Column(name, [name], examples, "id" if name == id else part))
        elif name == runs[stem][0]:
            ranks = sample[runs[stem]].apply(pd.to_numeric, errors="coerce").rank()
            smooth = ranks.corrwith(ranks.shift(axis=1)).median() > _SMOOTH
            columns.append(Column(stem, runs[stem], examples, "curve" if smooth else "auto"))
    return columns


def names_files(column: pd.Series) -> bool:
    """Whether a site would open these cells as recordings. Unlike the site, this never looks at the disk."""
    if column.dtype.kind != "O" or holds_arrays(column):
        return False
    return bool(column.dropna().astype(str).str.strip().str.lower().str.endswith(SUFFIXES).any())


def _stem(name: str) -> str:
    return re.sub(r"[_ .-]?\d+$", "", name)


def as_options(columns: Sequence[Column]) -> dict[str, Any]:
    """The parts as keywords of `DigProject.create`."""
    having = {
        part: [n for c in columns if c.part == part for n in c.names] for part in PARTS if part != "auto"
    }
    options: dict[str, Any] = {"vectors": {c.title: c.names for c in columns if c.part == "curve"} or None}
    if not having["id"]:
        raise ComposeError("Say which column holds each anomaly's id.")
    for part, names in having.items():
        if part not in _SINGLE:
            options[part] = names
        elif len(names) > 1:
            raise ComposeError(f"{names[0]!r} and {names[1]!r} are both set to “{PARTS[part]}”. Keep one.")
        elif names:
            options[part] = names[0]
    return options
