"""A crew's sheet, there and back. Each row says which site, list and hole it came from."""

import os
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Unpack

import pandas as pd

from compose.dig.ids import Finder, kept_as_text, same_number
from compose.dig.journal import Entry
from compose.dig.state import State, lines_of
from compose.dig.survey import as_text
from compose.dig.wording import storable
from compose.files import StrPath
from compose.primitives.errors import ComposeError
from compose.primitives.values import plain
from compose.tables.read import find_column, read_table, sheet_names
from compose.tables.reading import Reading

STAMP = "dig list"
_STAMP = re.compile(r"#(\d{1,9})-(\d{1,9})-([0-9a-f]{8})$", re.IGNORECASE)


class Report(NamedTuple):
    """One line from a crew."""

    id: str
    word: str  # "" where there is only a note
    place: str = ""  # where it stands in the crew's file, for messages
    note: str = ""
    kind: str = ""
    sheet: int | None = None  # the list that the row came from
    listed: str = ""  # the hole that the row was printed for
    crew: str = ""  # and the crew


class Filled(NamedTuple):
    """A table of results, and what to call its rows in messages."""

    table: pd.DataFrame
    source: str = "Row"


def kind_column(state: State) -> str:
    """A survey's own column called "kind" is not what the crew found."""
    own = map(plain, (*state.layout["carry"], *state.layout["features"], *state.layout["left_out"]))
    return "kind found" if "kind" in own else "kind"


def _code(entry: Entry) -> str:
    """Random, so that no two sites share one. A list of format 1 is known by its time and its holes."""
    return entry.body.get("code") or f"{zlib.crc32(repr([entry.time, *entry.body['holes']]).encode()):08x}"


def _heading(state: State, name: str, line: Mapping[str, Any]) -> str:
    """The site, crew and date of the list that holds this line."""
    crew = f", crew {line['crew']}" if line["crew"] else ""
    return f"{name}{crew}, {state.lists[line['list']].time[:10]}"


def sheet(
    state: State, name: str, holes: Mapping[str, Mapping[str, Any]], table: pd.DataFrame
) -> pd.DataFrame:
    carried = table[state.layout["carry"]].iloc[[state.rows[id] for id in holes]].reset_index(drop=True)
    codes = {number: _code(state.lists[number]) for number in {line["list"] for line in holes.values()}}

    def column(cells: Any, kind: type = str) -> pd.Series:
        return pd.Series(list(cells), dtype=kind)

    lines, blank = holes.values(), column([""] * len(holes))
    crews = column(line["crew"] for line in lines)
    stamps = (f"{_heading(state, name, li)} #{li['list']}-{li['place']}-{codes[li['list']]}" for li in lines)
    return pd.DataFrame(
        {
            "id": column(holes),
            **({"crew": crews} if crews.nunique() > 1 else {}),
            **carried,
            "probability": column((line["probability"] for line in lines), float),
            "category": column(line["category"] for line in lines),
            "result": blank,
            "note": blank,
            "reasons": column(line["reasons"] for line in lines),
            kind_column(state): blank,
            STAMP: column(stamps),
        }
    )


def read_tabs(state: State, path: StrPath, **reading: Unpack[Reading]) -> tuple[list[Filled], list[str]]:
    """Every table of results in a file, and what is wrong with each other tab that holds anything."""
    names = [reading["sheet"]] if reading.get("sheet") else sheet_names(path, every=True)
    text, tabs, others = [state.layout["id"], "id", "result", "note", kind_column(state), STAMP], [], []
    for name in names:
        source = f"{path}, tab {name!r}" if len(names) > 1 else f"{path}"
        try:
            reading["sheet"] = name
            table = read_table(path, text=text, needed=[], **reading)
            _id_column(state, table), find_column(table, "result")
            tabs.append(Filled(table, f"{source}, row"))
        except ComposeError as error:
            others.append(f"{source} is no table of results: {error}" if len(names) > 1 else str(error))
    return tabs, others


def gathered(state: State, given: Any, **reading: Unpack[Reading]) -> tuple[list[Any], list[str]]:
    """Whatever `record` takes as a list of tables and lines, with a notice of each tab that was not read."""
    if isinstance(given, pd.DataFrame | Filled | Report | str | os.PathLike):
        given = [given]
    items: list[Any] = []
    notices: list[str] = []
    for item in given.items() if hasattr(given, "items") else given:
        if isinstance(item, str | os.PathLike):
            tabs, others = read_tabs(state, item, **reading)
            if not tabs:
                raise ComposeError(others[0] if others else f"{item} is empty.")
            items, notices = (
                items + tabs,
                notices + [f"Nothing was read from one tab. {text}" for text in others],
            )
        elif len(item):
            items.append(Filled(item) if isinstance(item, pd.DataFrame) else item)
    return items, notices


def reports(state: State, items: Sequence[Any]) -> list[Report]:
    """The lines that are not blank, each under the site's own id."""
    find, lines = Finder(state), []
    for item in items:
        if isinstance(item, Filled):
            lines += _rows(find, item)
            continue
        line = Report(*item)
        line = line._replace(word=_typed(line.word), note=_typed(line.note), kind=_typed(line.kind))
        if line.word or line.note or line.kind:
            lookup = find if isinstance(line.id, str) else find.perhaps_resaved
            lines.append(line._replace(id=lookup(as_text(line.id), line.place)))
    return lines


def _typed(value: Any) -> str:
    return storable(as_text(value))


def _id_column(state: State, table: pd.DataFrame) -> str:
    own = [name for name in table.columns if plain(str(name)) == plain(state.layout["id"])]
    return own[0] if own else find_column(table, "id")


def _rows(find: Finder, filled: Filled) -> list[Report]:
    state, (table, source) = find.state, filled
    names = {plain(str(name)): name for name in table.columns}

    def texts(name: Any) -> list[str]:
        return [""] * len(table) if name is None else list(map(_typed, table[name].tolist()))

    ids = texts(_id_column(state, table))
    words = texts(find_column(table, "result"))
    notes, kinds, stamps, reasons = (
        texts(names.get(name)) for name in ("note", kind_column(state), STAMP, "reasons")
    )
    if not any(stamps) and any(reasons) and "rank" not in names:
        _check_unstamped(state, reasons, source)
    exact = kept_as_text(ids)
    lists: dict[int, list[tuple[str, dict[str, Any]]]] = {}
    lines = []
    for row, id, word, note, kind, stamp in zip(table.index, ids, words, notes, kinds, stamps, strict=True):
        line = Report(id, word, f"{source} {row}: ", note, kind)
        if match := _STAMP.search(stamp):
            entry = state.lists.get(int(match[1]))
            if (
                entry is None
                or _code(entry) != match[3].lower()
                or not 0 < int(match[2]) <= len(entry.body["holes"])
            ):
                raise _foreign(f"{line.place}This sheet ({heading_of(stamp)})")
            if entry.number not in lists:
                lists[entry.number] = list(lines_of(entry).items())
            listed, told = lists[entry.number][int(match[2]) - 1]
            line = line._replace(sheet=entry.number, listed=listed, crew=told["crew"])
        if word or note or kind:
            lines.append(line._replace(id=_hole(find, line, exact)))
    return lines


def _hole(find: Finder, line: Report, exact: bool) -> str:
    if line.listed and (line.id == line.listed or same_number(line.id, line.listed)):
        return find(line.listed, line.place)
    try:
        return (find if exact else find.perhaps_resaved)(line.id, line.place)
    except ComposeError as error:
        raise ComposeError(f"{error} That row listed {line.listed!r}." if line.listed else error) from None


def _check_unstamped(state: State, reasons: list[str], source: str) -> None:
    """A sheet that has no stamps is known by its reasons, which hardly any two sites share."""
    ours = {plain(line["reasons"]) for entry in state.lists.values() for line in entry.body["holes"].values()}
    known = [plain(text) in ours for text in reasons if text]
    if 2 * sum(known) < len(known):
        raise _foreign(source.removesuffix(", row") if source != "Row" else "This sheet")


def heading_of(stamp: str) -> str:
    return _STAMP.sub("", stamp).strip()


def _foreign(sheet: str) -> ComposeError:
    return ComposeError(
        f"{sheet} was not handed out by this site, so nothing was recorded. Record it on its own site. "
        "If its results do belong here, give a table of only ids and results."
    )
