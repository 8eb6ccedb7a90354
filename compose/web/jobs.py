"""What the worker does: all that searches, reads a whole survey, or writes out a whole site."""

from pathlib import Path
from typing import Any

import pandas as pd

from compose.dig import listing, recordings, survey
from compose.dig.project import DigProject
from compose.dig.state import OPEN
from compose.primitives.errors import ComposeError
from compose.tables.read import read_table
from compose.tables.reading import Reading
from compose.web.columns import Column, described, names_files
from compose.web.worker import Bench

_TOP = 5  # anomalies shown from the top of a new site's list


def retrain(bench: Bench) -> None:
    bench.site.retrain(bench.progress)


def hand_out(bench: Bench, holes: int | None, **order: Any) -> int:
    """Gives the number of holes handed out, by a ranking that has seen the news."""
    retrain(bench)
    if not (listed := len(bench.site.next(holes, **order))):
        raise ComposeError(bench.site.status().why_no_list())
    return listed


def set_rules(bench: Bench, changes: dict[str, Any]) -> None:
    bench.site.set(**changes)


def add(bench: Bench, table: Path, reading: Reading, resurvey: bool, who: str) -> list[str]:
    """Gives what the reader passed over."""
    layout, notes = bench.site.state.layout, list[str]()
    reading["note"] = notes.append
    as_typed = [layout["id"], layout.get("result")]
    frame = survey.read_anomalies(table, as_typed, layout["carry"], layout["categories"], **reading)
    if recordings.columns_of(layout):
        _refuse_files(frame, [*as_typed, *layout["carry"]])
    bench.site.add(frame, resurvey=resurvey, who=who)
    return notes


def _refuse_files(frame: pd.DataFrame, mere_text: list[str | None]) -> None:
    """An upload must not make the server read its own disk."""
    for name, column in frame.items():
        if name not in mere_text and names_files(column):
            raise ComposeError(
                f"Column {name!r} names files, which an upload cannot open. To learn from them, give the "
                "table to `compose dig init` or `compose dig add`."
            )


def write(bench: Bench, path: Path) -> None:
    """The report, the model or the ranking, as the name's ending says."""
    writers = {".html": bench.site.report, ".json": bench.site.export}
    writers.get(path.suffix, bench.site.write_ranking)(path)


def look_at(bench: Bench, table: Path, reading: Reading) -> tuple[int, list[Column]]:
    """The number of rows, and the columns."""
    reading["note"] = lambda text: None  # the preview tells
    frame = read_table(table, needed=[], **reading)
    return len(frame), described(frame)


def draft(bench: Bench, path: Path, table: Path, reading: Reading, options: dict[str, Any]) -> dict[str, Any]:
    """Make the site in a scratch folder, and say how the table was understood."""
    notes = list[str]()
    reading["note"] = notes.append
    as_typed = [options["id"], options.get("result"), *options["ignore"]]
    frame = survey.read_anomalies(table, as_typed, options["carry"], options["categories"], **reading)
    _refuse_files(frame, [*as_typed, *options["carry"], *options["categories"]])
    site = DigProject.create(path, frame, primitives=bench.primitives, **options)
    state, status = site.state, site.status()
    ranked = state.layout["assessments"] or state.found
    first = status.dug + int((state.flags["unreadable"] & state.having(OPEN)).sum())  # these show no reasons
    return {
        "anomalies": status.anomalies,
        "rules": state.rules,
        "facts": listing.as_read(state),
        "program": state.ranking.about["description"],
        "top": site.anomalies(slice(first, first + _TOP)).to_dict("records") if ranked else [],
        "doubtful": site.inconsistent().to_dict("records"),
        "warnings": notes + status.warnings,
    }
