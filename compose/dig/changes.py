"""What people report and decide, checked against the state and written as parts of a log entry."""

import math
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from compose.dig import grades, listing
from compose.dig.journal import Entry
from compose.dig.state import BLOCKED, EMPTY, OPEN, OUTCOMES, TARGET, Result, State
from compose.dig.survey import as_text
from compose.primitives.errors import ComposeError
from compose.primitives.schema import plain
from compose.tables.read import find_column

WORDS = {outcome: outcome for outcome in OUTCOMES} | {
    **dict.fromkeys(("yes", "true", "1"), TARGET),
    **dict.fromkeys(("no", "false", "0"), EMPTY),
    "blocked": BLOCKED,
}


class Report(NamedTuple):
    """One line from a crew."""

    id: str
    word: str
    place: str = ""  # where it stands in the crew's file, for messages
    note: str = ""


class Finder:
    """Matches typed ids with the site's. Letter case may differ; 7 is never taken for 007."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._alike = cache(self._index)

    def _index(self) -> dict[str, list[str]]:
        alike: dict[str, list[str]] = {}
        for id in self.state.ids:
            alike.setdefault(plain(id).lstrip("0"), []).append(id)
        return alike

    def __call__(self, typed: Any, place: str = "") -> str:
        text = as_text(typed)
        if text in self.state.rows:
            return text
        near = self._alike().get(plain(text).lstrip("0"), [])
        if len(near) == 1 and plain(near[0]) == plain(text):
            return near[0]
        hint = f" Is it {' or '.join(map(repr, near))}? Spreadsheets drop leading zeros." if near else ""
        raise ComposeError(f"{place}The site has no anomaly {text!r}.{hint}")

    def all(self, typed: Any) -> list[str]:
        return [self(id) for id in ([typed] if isinstance(typed, str | int) else typed)]


def _key(word: str) -> str:
    return plain(unicodedata.normalize("NFKC", word).replace("_", " ").replace("-", " "))


def vocabulary(words: Mapping[str, Any]) -> dict[str, str]:
    """The crew's words, each with the outcome that it stands for."""
    known = {}
    for word, meaning in words.items():
        outcome = WORDS.get(_key(as_text(meaning)), OPEN)
        if outcome == OPEN:
            raise ComposeError(
                f"The word {word!r} can mean {TARGET}, {EMPTY} or '{BLOCKED}', not {meaning!r}."
            )
        if _key(word) in OUTCOMES and _key(word) != outcome:
            raise ComposeError(f"The word {word!r} keeps its own meaning.")
        known[_key(word)] = outcome
    return known


def settings(rules: Mapping[str, Any]) -> dict[str, Any]:
    return {**rules, "words": vocabulary(rules.get("words") or {})}


def imported(state: State, body: dict[str, Any], frame: pd.DataFrame) -> dict[str, Any]:
    """The results in a survey's own table. `body` is the rest of the entry that brings the survey."""
    state = state.after([Entry(state.head + 1, "add", body)])
    layout = state.layout
    if plain(layout.get("result", "")) not in {plain(name) for name in frame.columns} - {""}:
        return {}
    sheet = frame[[find_column(frame, layout[role]) for role in ("id", "result")]]
    return results(state, reports(sheet, layout["id"], layout["result"]), {}, correct=False)


def reports(results: Any, id_column: str, result_column: str = "result", source: str = "Row") -> list[Report]:
    """The lines that are not blank in a sheet, a mapping, a Series or a list of (id, result) pairs."""
    if not isinstance(results, pd.DataFrame):
        pairs = results.items() if hasattr(results, "items") else results
        lines = [Report(as_text(id), as_text(word), *rest) for id, word, *rest in pairs]
        return [line for line in lines if line.word]
    names = {plain(str(name)): name for name in results.columns}
    ids = results[names.get(plain(id_column)) or find_column(results, "id")].tolist()
    words = results[find_column(results, result_column)].tolist()
    notes = results[names["note"]].tolist() if "note" in names else [""] * len(ids)
    return [
        Report(as_text(id), as_text(word), f"{source} {row}: ", as_text(note))
        for row, id, word, note in zip(results.index, ids, words, notes, strict=True)
        if as_text(word)
    ]


def results(state: State, lines: Iterable[Report], words: Mapping[str, str], correct: bool) -> dict[str, Any]:
    """The results that are news, by id. One bad line refuses them all."""
    find, meanings = Finder(state), {**WORDS, **state.rules.words, **words}
    given: dict[str, tuple[str, Report]] = {}
    for line in lines:
        id = find(line.id, line.place)
        if (outcome := meanings.get(_key(line.word))) is None:
            raise ComposeError(
                f"{line.place}What does {line.word!r} mean for {id}? Write {TARGET}, {EMPTY} or '{BLOCKED}', "
                f'or say it once: --word "{line.word}=empty" (or =target); in Python, words={{...}}.'
            )
        if given.setdefault(id, (outcome, line))[0] != outcome:
            raise ComposeError(f"{line.place}{id} is given both as {given[id][0]} and as {outcome}.")

    cost, probability = state.cost, state.probability
    # A hole that was on no list still tells of the yield, if the next list or so would have had it.
    top = np.sort(probability[state.having(OPEN)])[::-1][: len(given) + len(state.out) + 20].min(initial=1)
    news = {}
    for id, (outcome, line) in given.items():
        row = state.rows[id]
        earlier = OUTCOMES[state.outcomes[row]]
        if outcome == earlier:
            continue
        if not correct and (earlier in (EMPTY, TARGET) or outcome == OPEN):
            raise ComposeError(
                f"{line.place}{id} is on record as {earlier}, not {outcome}. "
                "If the record is wrong, say so with --correct (correct=True)."
            )
        result = Result(outcome, line.word, float(cost[row]) * (outcome in (EMPTY, TARGET)), line.note)
        if earlier in (EMPTY, TARGET) and result.cost:  # the ranking has learnt from it since
            result = state.results[row]._replace(outcome=outcome, word=line.word, note=line.note)
        elif row < len(state.ranking.log_odds) and not state.flags["unreadable"][row]:
            listed = state.out.get(row, {})
            opinions = state.ranking.opinions[row].tolist()
            result = result._replace(
                probability=round(float(probability[row]), 6),
                opinions=[None if math.isnan(opinion) else round(opinion, 3) for opinion in opinions],
                reasons="" if listed else listing.reasons(state, row),  # a list has its own
                from_top=bool(listed.get("from_top", probability[row] >= top)),
            )
        news[id] = {name: value for name, value in result._asdict().items() if value not in ("", None)}
    return news


def flags(
    state: State, name: str, raised: Iterable[str], lowered: Iterable[str] = ()
) -> dict[str, dict[str, bool]]:
    """The changes to one flag. Those that change nothing are dropped."""
    if both := set(raised) & set(lowered):
        raise ComposeError(f"{min(both)} is given two opposite instructions.")
    wanted = dict.fromkeys(raised, True) | dict.fromkeys(lowered, False)
    changed = {id: value for id, value in wanted.items() if state.flags[name][state.rows[id]] != value}
    return {name: changed} if changed else {}


def review(
    state: State, regrade: Mapping[Any, Any], force: list[str], postpone: list[str], release: list[str]
) -> dict[str, Any]:
    find = Finder(state)
    for id in (*force, *postpone, *release):
        outcome = OUTCOMES[state.outcomes[state.rows[id]]]
        if outcome in (EMPTY, TARGET) or (outcome == BLOCKED and id not in release):
            raise ComposeError(f"{id} already has a result: {outcome}.")
    return {
        "grades": _regraded(state, {find(id): grade for id, grade in regrade.items()}),
        "flags": flags(state, "forced", force, release)
        | flags(state, "postponed", postpone, force + release),
        "released": [id for id in postpone + release if state.rows[id] in state.out],
        "results": {id: {"outcome": OPEN, "word": OPEN} for id in release if state.rows[id] in state.results},
    }


def _regraded(state: State, regrade: dict[str, Any]) -> dict[str, float]:
    if not regrade:
        return {}
    if not state.layout["assessments"]:
        raise ComposeError("This site has no grades to change. Force the hole instead.")
    values = grades.read_values(
        state.layout["assessments"][0], pd.Series(regrade, dtype=object, name="grade")
    )
    if np.isnan(values).any():
        raise ComposeError(f"{list(regrade)[np.isnan(values).argmax()]} needs a grade.")
    return dict(zip(regrade, values.tolist(), strict=True))
