"""Lists and rankings as files. A file holds what its name says, and nothing that a crew typed is lost."""

import itertools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from compose.dig import listing, maps, sheets, words, workbook
from compose.dig.state import OPEN, RECHECK, State
from compose.dig.survey import SHEET_COLUMNS
from compose.files import StrPath, check_output, write_atomic
from compose.primitives.errors import ComposeError
from compose.tables.write import write_table

TABLES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet")
_STANDING = {listing.NOT_DUG, listing.POSTPONED, OPEN, RECHECK}  # what a ranking says of an undug anomaly


def check_name(path: StrPath | None, what: str, endings: Sequence[str], advice: str = "") -> None:
    if path is not None and Path(path).suffix.lower() not in ("", *endings):
        choices = " or ".join(filter(None, (", ".join(endings[:-1]), endings[-1])))
        raise ComposeError(f"Cannot write the {what} as {path}. End the name with {choices}.{advice}")


def check_replaceable(state: State, path: StrPath, ranking: bool = False) -> None:
    """Refuse, before any hole is handed out, a name that cannot be written or that holds somebody's work."""
    check_name(path, "ranking" if ranking else "list", (*TABLES, *maps.FORMATS))
    suffix = Path(path).suffix.lower()
    check_output(path, "map" if suffix in maps.FORMATS else "table")
    if suffix in maps.FORMATS:
        maps.degrees(state, pd.DataFrame(columns=state.layout["carry"]))
    elif _holds_something(path):
        tabs, others = sheets.read_tabs(state, path, note=lambda _: None)
        ours = {
            *SHEET_COLUMNS,
            *state.layout["carry"],
            sheets.kind_column(state),
            "crew",
            *listing.RANKING_ONLY,
        }
        if others or any("reasons" not in tab.table or ("rank" in tab.table) != ranking for tab in tabs):
            raise ComposeError(f"{path} holds some other table. Choose another name.")
        if added := [name for tab in tabs for name in tab.table if name not in ours]:
            raise ComposeError(f"Somebody has added the column {added[0]!r} to {path}. Choose another name.")
        if not _on_record(state, tabs, _STANDING if ranking else set()):
            raise ComposeError(
                f"{path} holds results or notes that are not on record. Record it, or choose another name."
            )


def _holds_something(path: StrPath) -> bool:
    return os.fspath(path) != "-" and Path(path).is_file() and Path(path).stat().st_size > 0


def _on_record(state: State, tabs: list[sheets.Filled], standing: set[str]) -> bool:
    """Whether the log has all that is typed here. A later correction does not make an old sheet precious."""
    blanked = [
        tab._replace(
            table=tab.table.assign(result=tab.table["result"].mask(tab.table["result"].isin(standing)))
        )
        for tab in tabs
    ]
    try:
        lines = sheets.reports(state, blanked)
    except ComposeError:
        return False
    meanings = words.meanings(state)
    for line in lines:
        past = [remark.result for remark in state.remarks.get(state.rows[line.id], ())]
        if (
            (line.word and meanings.get(words.key(line.word)) not in {result.outcome for result in past})
            or (
                line.kind
                and words.kind_key(line.kind) not in {words.kind_key(words.kind_of(r)) for r in past}
            )
            or any(part not in "; ".join(result.note for result in past) for part in line.note.split("; "))
        ):
            return False
    return True


def write(state: State, table: pd.DataFrame, path: StrPath) -> None:
    if draw := maps.FORMATS.get(Path(path).suffix.lower()):
        write_atomic(path, draw(table, *maps.degrees(state, table)))
    else:
        write_table(table, path)


def write_list(state: State, holes: pd.DataFrame, path: StrPath) -> None:
    """A sheet that is replaced is kept beside the new one, since a crew may have written anywhere on it."""
    check_replaceable(state, path)
    holes, target = holes.round({"probability": 4}), Path(path)
    if _holds_something(path) and target.suffix.lower() not in maps.FORMATS:
        names = (target.with_suffix(f".old{number}{target.suffix}") for number in itertools.count(1))
        shutil.copy2(target, next(name for name in names if not name.exists()))
    if target.suffix.lower() == ".xlsx":
        write_atomic(path, workbook.for_crews(state, holes))
    else:
        write(state, holes, path)
