"""What crews report, checked against the state and written as parts of a log entry."""

import difflib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from compose.dig import words
from compose.dig.journal import Entry
from compose.dig.reasons import Reasons
from compose.dig.sheets import Report
from compose.dig.state import EMPTY, OPEN, OUTCOMES, RECHECK, TARGET, Result, State
from compose.dig.survey import as_text
from compose.dig.wording import some
from compose.primitives.errors import ComposeError
from compose.primitives.values import plain
from compose.tables.read import find_column

_NEXT_LIST = 20  # a hole that was on no list tells of the yield if a list of this length would have had it
_MOST_NAMED = 10  # holes pointed out one by one


def vocabulary(given: Mapping[str, Any]) -> dict[str, str]:
    """The crew's words, each with the outcome that it stands for."""
    known = {}
    for word, meaning in given.items():
        outcome = words.WORDS.get(words.key(as_text(meaning)), OPEN)
        if outcome == OPEN:
            raise ComposeError(f"The word {word!r} can mean {words.CHOICES}, not {meaning!r}.")
        if words.key(word) in OUTCOMES and words.key(word) != outcome:
            raise ComposeError(f"The word {word!r} keeps its own meaning.")
        known[words.key(word)] = outcome
    return known


def imported(state: State, body: dict[str, Any], frame: pd.DataFrame) -> dict[str, Any]:
    """The results in a survey's own table. `body` is the rest of the entry that brings the survey."""
    layout = body.get("layout", state.layout)
    if plain(layout.get("result", "")) not in {plain(name) for name in frame.columns} - {""}:
        return {}
    said = zip(body["anomalies"]["ids"], frame[find_column(frame, layout["result"])].items(), strict=True)
    lines = [Report(id, as_text(word), f"Row {row}: ") for id, (row, word) in said if as_text(word)]
    return news(state.after([Entry(state.head + 1, "add", body)]), lines, {}, correct=False)["results"]


def news(state: State, lines: Sequence[Report], more: Mapping[str, str], correct: bool) -> dict[str, Any]:
    """The results, notes and kinds that are not on record yet, by id. One bad line refuses them all."""
    fresh: dict[str, Result] = {}
    remarks: dict[str, dict[str, str]] = {}
    for id, (outcome, line) in _by_hole(lines, words.meanings(state, more)).items():
        row = state.rows[id]
        if _is_news(state, row, outcome, line, correct):
            fresh[id] = Result(outcome, line.word, note=line.note, kind=line.kind, sheet=line.sheet)
        elif remark := _remark(state, row, line, correct):
            remarks[id] = remark
    return {"results": _with_predictions(state, fresh) if fresh else {}, "remarks": remarks}


def _by_hole(lines: Sequence[Report], meanings: Mapping[str, str]) -> dict[str, tuple[str, Report]]:
    given: dict[str, tuple[str, Report]] = {}
    for line in lines:
        if (outcome := meanings.get(words.key(line.word)) if line.word else "") is None:
            raise ComposeError(
                f"{line.place}What does {line.word!r} mean for {line.id}? Write {words.CHOICES}, or say it "
                f'once: --word "{line.word}=empty" (or =target); in Python, words={{...}}.'
            )
        earlier, first = given.get(line.id, ("", line))
        for one, other in ((earlier, outcome), (first.kind, line.kind)):
            if one and other and words.kind_key(one) != words.kind_key(other):
                raise ComposeError(f"{line.place}{line.id} is given both as {one} and as {other}.")
        note = "; ".join(dict.fromkeys(filter(None, (first.note, line.note))))
        merged = (first if earlier else line)._replace(note=note, kind=first.kind or line.kind)
        given[line.id] = earlier or outcome, merged
    return given


def _is_news(state: State, row: int, outcome: str, line: Report, correct: bool) -> bool:
    earlier = OUTCOMES[state.outcomes[row]]
    if state.flags[RECHECK][row] and row not in state.out:
        earlier = RECHECK
    if outcome in ("", earlier):
        return False
    past = [remark.result for remark in state.remarks.get(row, ())]
    if line.sheet and not correct and any((r.sheet, r.outcome) == (line.sheet, outcome) for r in past):
        return False  # an old sheet again, which must not undo what has happened since
    if not correct and (earlier in (EMPTY, TARGET) or outcome == OPEN):
        raise ComposeError(
            f"{line.place}{line.id} is on record as {earlier}, not {outcome}. "
            "If the record is wrong, say so with --correct (correct=True)."
        )
    return True


def _remark(state: State, row: int, line: Report, correct: bool) -> dict[str, str]:
    past = [remark.result for remark in state.remarks.get(row, ())]
    remark = {"note": line.note} if line.note and all(line.note != r.note for r in past) else {}
    result = state.results.get(row)
    kind = words.kind_of(Result("", line.word, kind=line.kind)) if line.word else line.kind
    known = [result] if correct and result else past
    if kind and all(words.kind_key(kind) != words.kind_key(words.kind_of(r)) for r in known):
        if result and result.kind and not correct:
            raise ComposeError(
                f"{line.place}{line.id} is on record as {result.kind!r}, not {kind!r}. "
                "If the record is wrong, say so with --correct (correct=True)."
            )
        remark["kind"] = kind
    return remark


def _with_predictions(state: State, fresh: Mapping[str, Result]) -> dict[str, dict[str, Any]]:
    """Each result as it is stored: with its price, and what was said before the dig."""
    cost, probability, reasons = state.cost, state.probability, Reasons(state)
    top = -np.sort(-probability[state.having(OPEN)])[: len(fresh) + len(state.out) + _NEXT_LIST].max(
        initial=-1
    )
    stored = {}
    for id, result in fresh.items():
        row, dug = state.rows[id], result.outcome in (EMPTY, TARGET)
        if dug and OUTCOMES[state.outcomes[row]] in (EMPTY, TARGET):  # the ranking has learnt from it since
            told = {name: getattr(result, name) for name in ("outcome", "word", "note", "kind", "sheet")}
            result = state.results[row]._replace(**told)
        else:
            result = result._replace(cost=float(cost[row]) * dug)
            if row < len(state.ranking.log_odds) and not state.flags["unreadable"][row]:
                listed, opinions = state.out.get(row, {}), state.ranking.opinions[row].tolist()
                result = result._replace(
                    probability=round(float(probability[row]), 6),
                    opinions=[None if math.isnan(opinion) else round(opinion, 3) for opinion in opinions],
                    reasons="" if listed else reasons.in_short([row])[0],  # a list has its own
                    from_top=bool(listed.get("from_top", probability[row] >= top)),
                )
        stored[id] = {name: value for name, value in result._asdict().items() if value not in ("", None)}
    return stored


def notices(state: State, lines: Sequence[Report], body: Mapping[str, Any], crew: str | None) -> list[str]:
    """What somebody should know about this news: a hole that was not the crew's, a new kind, a lost seed."""
    fresh = {id: Result(**result) for id, result in body["results"].items()}
    reported = {line.id: line for line in lines if line.id in fresh}
    waiting = [state.ids[row] for row in state.out if state.ids[row] not in fresh]
    strays = [id for id in reported if state.lists and state.rows[id] not in state.listed]
    said = []
    for id in strays[:_MOST_NAMED]:
        meant = (
            [reported[id].listed] if reported[id].listed else difflib.get_close_matches(id, waiting, 1, 0.75)
        )
        said.append(f"{id} was on no list." + "".join(f" Was {other} meant?" for other in meant))
    if rest := strays[_MOST_NAMED:]:
        said.append(f"Also on no list: {some(rest)}.")
    for id, line in reported.items():
        owner, reporter = state.listed.get(state.rows[id], {}).get("crew"), crew or line.crew
        if owner and reporter and plain(owner) != plain(reporter):
            said.append(f"{id} was handed to crew {owner}, and reported by crew {reporter}.")
        elif line.listed not in ("", id) and id not in strays:
            said.append(f"{id} is written in the row that listed {line.listed}.")
        if state.flags["qc"][state.rows[id]] and fresh[id].outcome == EMPTY:
            said.append(f"{id} is a seed, and was not recovered. That is on record as a failure.")
    kinds = {id: words.kind_of(result) for id, result in fresh.items() if result.outcome == TARGET}
    finds = state.finds
    kinds |= {id: r["kind"] for id, r in body["remarks"].items() if "kind" in r and finds[state.rows[id]]}
    if kinds := {id: kind for id, kind in kinds.items() if kind and not state.flags["qc"][state.rows[id]]}:
        known = set(map(words.kind_key, words.tally(state)))
        for id, kind in kinds.items():
            if words.kind_key(kind) not in known:
                known.add(words.kind_key(kind))
                said.append(f"{id} is the first target of its kind on this site: {kind}.")
    return said


def recorded(
    state: State,
    lines: Sequence[Report],
    more: Mapping[str, str],
    correct: bool,
    crew: str | None,
    own_only: bool,
) -> dict[str, Any]:
    """The body of a `record` entry."""
    for line in lines if own_only else ():
        if not crew or state.listed.get(state.rows[line.id], {}).get("crew") != crew:
            raise ComposeError(f"{line.id} is not on a list of crew {crew}.")
    body = news(state, lines, more, correct)
    learnt = {word: meant for word, meant in more.items() if state.rules.words.get(word) != meant}
    return body | {
        "notices": notices(state, lines, body, crew),
        "relisted": [id for id, result in body["results"].items() if own_only and result["outcome"] == OPEN],
        "corrects": correct and any(body.values()),
        "rules": {"words": learnt} if learnt else None,
    }
