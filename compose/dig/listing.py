"""The site as tables: a crew's sheet, every anomaly with its category, and the grades that look wrong."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from compose.dig import grades, resemblance, stopping
from compose.dig.equations import Array
from compose.dig.ranking import LEARNER, NO_LEARNER
from compose.dig.state import BLOCKED, EMPTY, OPEN, OUTCOMES, TARGET, State

CATEGORIES = ("cannot analyse", "likely target", "cannot decide", "likely clutter")
IMPORTED = "dug beforehand"  # so it never had a prediction
_FLAG_REASONS = {
    "unreadable": "no usable measurements, so always dug",
    "forced": "forced by review",
    "postponed": "postponed",
    "suspect": "suspect measurements",
}


def reasons(state: State, row: int) -> str:
    said = [text for name, text in _FLAG_REASONS.items() if state.flags[name][row]]
    said.append(f"grade {given}" if (given := grades.as_given(state, row)) else "no grade")
    if not state.flags["unreadable"][row]:
        said.append(state.ranking.reasons(row))
    return "; ".join(filter(None, said))


def categories(state: State, probability: Array) -> Array:
    due = probability * state.rules.miss_cost > state.cost
    tests = [state.flags["unreadable"], np.isnan(probability), due & (probability >= 0.5), due]
    return np.select(tests, [CATEGORIES[0], IMPORTED, *CATEGORIES[1:3]], CATEGORIES[3])


def lines(state: State, rows: Array, random: bool) -> dict[str, dict[str, Any]]:
    """What a list says about each of its holes. The log keeps it, so the list can be shown again."""
    probability, must = state.probability, stopping.mandatory(state)
    category = categories(state, probability)
    return {
        state.ids[row]: {
            "probability": round(float(probability[row]), 6),
            "category": str(category[row]),
            "reasons": "drawn at random for verification; " * random + reasons(state, row),
            "from_top": not (random or must[row]),
        }
        for row in rows.tolist()
    }


def sheet(state: State, holes: Mapping[str, Mapping[str, Any]], table: pd.DataFrame) -> pd.DataFrame:
    carried = table[state.layout["carry"]].iloc[[state.rows[id] for id in holes]].reset_index(drop=True)
    told = pd.DataFrame(list(holes.values()), columns=["probability", "category", "reasons"])
    told = told.astype({"probability": float}).assign(result="", note="")
    told.insert(0, "id", pd.Series(list(holes), dtype=str))
    return pd.concat([told, carried], axis=1)[
        ["id", *carried.columns, "probability", "category", "result", "note", "reasons"]
    ]


def anomalies(state: State, table: pd.DataFrame) -> pd.DataFrame:
    """Every anomaly once: those dug in their order, with what was said beforehand, then the rest by rank."""
    probability, texts = state.probability, {}
    for row, result in state.results.items():
        if result.outcome != BLOCKED:
            probability[row] = np.nan if result.probability is None else result.probability
            texts[row] = result.reasons or _FLAG_REASONS["unreadable"] * bool(state.flags["unreadable"][row])
    outcome = np.array(OUTCOMES, dtype=object)[state.outcomes]
    outcome[state.having(OPEN)] = "not dug"
    outcome[state.having(OPEN) & state.flags["postponed"]] = "postponed"
    outcome[list(state.out)] = OPEN
    order = [row for row, result in state.results.items() if result.outcome != BLOCKED]
    order += stopping.in_order(state, ~state.having(EMPTY, TARGET)).tolist()
    columns = {
        "id": state.ids,
        **table[state.layout["carry"]],
        "probability": probability,
        "category": categories(state, probability),
        "result": outcome,
        "reasons": [texts[row] if row in texts else reasons(state, row) for row in range(len(state.ids))],
    }
    return pd.DataFrame(columns).iloc[order].set_axis(pd.RangeIndex(1, len(order) + 1, name="rank"))


def extremes(state: State, each: int = 3) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """The anomalies that the grades put first and last, so that a scale read backwards is seen at once."""
    combined = grades.combine(grades.log_odds(state))
    order = np.argsort(-combined, kind="stable")[: np.isfinite(combined).sum()].tolist()
    top, bottom = (
        [(state.ids[r], grades.as_given(state, r)) for r in rows[:each]] for rows in (order, order[::-1])
    )
    return top, bottom


def inconsistent(state: State, embedding: resemblance.Embedding, most: int) -> pd.DataFrame:
    """Grades far from those that the expert gave to anomalies that measure, and so score, alike."""
    given = grades.combine(grades.log_odds(state))
    score = state.ranking.opinion(LEARNER, len(given))
    rows = np.flatnonzero(np.isfinite(given + score) & ~state.flags["unreadable"])
    found = []
    if len(rows) >= 10 and state.ranking.about["learner"] != NO_LEARNER:
        basis = np.column_stack([np.ones(len(given)), score, resemblance.explained(embedding, given)])[rows]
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
