"""The site as tables: the lines of a list, every anomaly in order, and the grades that look wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from compose.dig import grades, resemblance, sheets, stopping, words
from compose.dig.choosing import Pick
from compose.dig.equations import Array, logit
from compose.dig.order import in_order, ranks
from compose.dig.ranking import NO_LEARNER, padded
from compose.dig.reasons import UNREADABLE, Reasons, notes
from compose.dig.space import Measurements
from compose.dig.state import BLOCKED, EMPTY, OPEN, OUTCOMES, RECHECK, TARGET, State
from compose.dig.wording import count, some

CATEGORIES = ("cannot analyse", "likely target", "cannot decide", "likely clutter")
IMPORTED = "dug beforehand"  # so it never had a prediction
NOT_DUG, POSTPONED = "not dug", "postponed"
RANKING_ONLY = ("rank", "chance of draw")  # columns that a list lacks


def categories(state: State, probability: Array, rows: Array) -> Array:
    probability = probability[rows]
    due = probability > state.line[rows]
    tests = [state.flags["unreadable"][rows], np.isnan(probability), due & (probability >= 0.5), due]
    return np.select(tests, [CATEGORIES[0], IMPORTED, *CATEGORIES[1:3]], CATEGORIES[3])


def places_of(state: State, rows: Array) -> dict[str, dict[str, Any]]:
    """Where the ranking has these anomalies, as the log keeps it."""
    return {
        state.ids[row]: {"probability": round(float(state.probability[row]), 6), "rank": rank}
        for row, rank in zip(rows.tolist(), ranks(state, rows).tolist(), strict=True)
    }


def lines(state: State, measurements: Measurements, picks: Sequence[Pick]) -> dict[str, dict[str, Any]]:
    """What a list says about each of its holes. The log keeps it, so the list can be shown again."""
    rows, must = np.array([pick.row for pick in picks], np.intp), stopping.mandatory(state)
    reasons = Reasons(state, measurements).in_short(rows.tolist(), [pick.purpose for pick in picks])
    told = places_of(state, rows)
    for line, pick, category, text in zip(
        told.values(), picks, categories(state, state.probability, rows).tolist(), reasons, strict=True
    ):
        line |= {"category": category, "reasons": text, "from_top": not (pick.purpose or must[pick.row])}
        line |= {name: value for name in ("purpose", "chance") if (value := getattr(pick, name))}
    return told


def anomalies(state: State, measurements: Measurements, part: slice = slice(None)) -> pd.DataFrame:
    """Every anomaly once: those dug in their order, with what was said beforehand, then the rest by rank."""
    dug = {row: result for row, result in state.results.items() if result.outcome != BLOCKED}
    order = np.array([*dug, *in_order(state, ~state.having(EMPTY, TARGET))], np.intp)[part]
    rows, probability = order.tolist(), state.probability.copy()
    probability[list(dug)] = [result.probability for result in dug.values()]
    undug = [row for row in rows if row not in dug]
    texts = dict(zip(undug, Reasons(state, measurements).in_short(undug), strict=True))
    texts |= {row: r.reasons or UNREADABLE * bool(state.flags["unreadable"][row]) for row, r in dug.items()}
    outcome = np.array(OUTCOMES, dtype=object)[state.outcomes]
    outcome[state.having(OPEN)] = NOT_DUG
    outcome[state.flags[RECHECK]] = RECHECK
    outcome[state.having(OPEN) & state.flags["postponed"]] = POSTPONED
    outcome[list(state.out)] = OPEN
    columns = {
        "id": [state.ids[row] for row in rows],
        **measurements.table[state.layout["carry"]].iloc[order].reset_index(drop=True),
        "probability": probability[order],
        "category": categories(state, probability, order),
        "result": outcome[order],
        "reasons": [texts[row] for row in rows],
        sheets.kind_column(state): [words.kind_of(dug[row]) if row in dug else "" for row in rows],
        "note": ["; ".join(notes(state, row)) for row in rows],
        "chance of draw": np.array([state.listed.get(row, {}).get("chance") for row in rows], float),
    }
    return pd.DataFrame(columns).set_axis(pd.RangeIndex(1, len(state.ids) + 1, name="rank")[part])


def near_line(state: State, most: int) -> list[str]:
    """The undug anomalies whose fate is least clear."""
    rows = np.flatnonzero(state.having(OPEN) & ~stopping.mandatory(state))
    distance = np.abs(logit(state.probability[rows]) - logit(state.line[rows]))
    return [state.ids[row] for row in rows[np.argsort(distance, kind="stable")[:most]]]


def extremes(state: State, each: int = 3) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """The anomalies that the grades put first and last, so that a scale read backwards is seen at once."""
    combined = grades.combine(grades.log_odds(state))
    order = np.argsort(-combined, kind="stable")[: np.isfinite(combined).sum()].tolist()
    top, bottom = (
        [(state.ids[r], grades.as_given(state, r)) for r in rows[:each]] for rows in (order, order[::-1])
    )
    return top, bottom


def as_read(state: State) -> list[tuple[str, str]]:
    """How the survey was understood, so that a misreading is seen before anybody digs."""
    layout, (top, bottom) = state.layout, extremes(state)
    scales = map(grades.describe, layout["assessments"])
    ungraded, unreadable = int(state.ungraded.sum()), int(state.flags["unreadable"].sum())
    facts: list[tuple[str, Any]] = [
        *(("Grades", scale) for scale in scales),
        ("Likeliest", ", ".join(f"{id} ({grade})" for id, grade in top)),
        ("Least likely", ", ".join(f"{id} ({grade})" for id, grade in bottom)),
        ("No grade", ungraded and f"{ungraded:,}"),
        ("Cannot analyse", unreadable and f"{unreadable:,}, which will be dug first"),
        ("Already dug", state.results and f"{len(state.results):,}, with {count(state.found, 'target')}"),
        ("Learns from", some(layout["features"], 8)),
        ("Carries", some(layout["carry"])),
        *(("Left out", f"{name}: {why} (--include uses it)") for name, why in layout["left_out"].items()),
    ]
    return [fact for fact in facts if fact[1]]


def inconsistent(state: State, measurements: Measurements, most: int) -> pd.DataFrame:
    """Grades far from those that the expert gave to anomalies that measure, and so score, alike."""
    given = grades.combine(grades.log_odds(state))
    score = padded(state.ranking.shares.sum(axis=1, dtype=float), len(given), np.nan)
    rows = np.flatnonzero(np.isfinite(given + score) & ~state.flags["unreadable"])
    found = []
    if len(rows) >= 10 and state.ranking.about["learner"] != NO_LEARNER:
        basis = np.column_stack(
            [np.ones(len(given)), score, resemblance.explained(measurements.axes, given)]
        )[rows]
        given = given[rows]
        expected = (basis @ np.linalg.lstsq(basis, given)[0]).clip(given.min(), given.max())
        gap = given - expected
        odd = np.abs(gap) > max(1.5, 3 * 1.4826 * np.median(np.abs(gap)))  # three robust deviations
        odd &= (state.having(OPEN) & ~state.reviewed)[rows]
        for at in np.flatnonzero(odd)[np.argsort(-np.abs(gap[odd]))][:most]:
            row, typical = rows[at], rows[np.abs(given - expected[at]).argmin()]
            looks = "too high" if gap[at] > 0 else "too low"
            found.append(
                (state.ids[row], grades.as_given(state, row), looks, grades.as_given(state, typical))
            )
    return pd.DataFrame(found, columns=["id", "grade", "looks", "usual"])
