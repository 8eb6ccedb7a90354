"""What the manager and the expert decide, checked against the state and written as parts of a log entry."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from compose.dig import grades
from compose.dig.ids import Finder
from compose.dig.state import BLOCKED, EMPTY, OPEN, OUTCOMES, RECHECK, TARGET, State
from compose.primitives.errors import ComposeError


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
        | flags(state, "postponed", postpone, force + release)
        | flags(state, RECHECK, (), release),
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
