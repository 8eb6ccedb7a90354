"""The site as it stands: a fold over the log."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from compose.dig.equations import Array
from compose.dig.journal import Entry
from compose.dig.ranking import Ranking
from compose.dig.rules import Rules

OUTCOMES = OPEN, EMPTY, TARGET, BLOCKED = "open", "empty", "target", "could not dig"
FLAGS = ("unreadable", "suspect", "qc", "forced", "postponed")


class Result(NamedTuple):
    """What the crew found, and what was predicted before they dug. Imported holes have no prediction."""

    outcome: str
    word: str  # as the crew wrote it
    cost: float = 0.0  # at the prices of that day
    note: str = ""
    probability: float | None = None
    opinions: list[float | None] | None = None
    reasons: str = ""
    from_top: bool = False  # dug as one of the likeliest, so it tells how the yield stands


@dataclass(frozen=True)
class Draw:
    """A random sample of the remainder. It counts only while no further target is found."""

    found: int
    remainder: int
    rows: list[int]


class State:
    """Anomalies are numbered in order of arrival, and each array has one row for each."""

    def __init__(self) -> None:
        self.head = 0  # the last entry read
        self.standing: list[Entry] = []  # the entries not undone
        self.layout: dict[str, Any] = {}  # the part that each column plays; see survey.py
        self.rules = Rules()
        self.ids: list[str] = []
        self.rows: dict[str, int] = {}
        self.surveys: list[int] = []  # the entries that have a table attached
        self.grades = np.empty((0, 0))  # (anomalies, assessments), each on its own scale
        self.reviewed = np.empty(0, bool)  # the first assessment was revised, and overrules the others
        self.own_cost = np.empty(0)  # NaN where the site's cost applies
        self.flags = {name: np.empty(0, bool) for name in FLAGS}
        self.outcomes = np.empty(0, np.int8)  # positions in OUTCOMES
        self.results: dict[int, Result] = {}  # in the order dug
        self.out: dict[int, dict[str, Any]] = {}  # handed to a crew: the line on its list
        self.draw: Draw | None = None
        self.closed: dict[str, Any] | None = None
        self.ranked_by = 0  # the entry that has the latest ranking attached
        self.ranking = Ranking.blank()
        self.stale = True  # there is evidence that the ranking has not seen

    @classmethod
    def fold(cls, entries: Iterable[Entry]) -> State:
        state = cls()
        standing: dict[int, Entry] = {}
        for entry in entries:
            if entry.kind == "undo":
                del standing[entry.body["undoes"]]
            else:
                standing[entry.number] = entry
        for kept in standing.values():
            state.apply(kept)
        state.head = entry.number
        return state

    def after(self, entries: Iterable[Entry]) -> State:
        """A new state; this one stays as it is."""
        state = copy.copy(self)
        vars(state).update({name: copy.copy(value) for name, value in vars(self).items()})
        state.flags = {name: flag.copy() for name, flag in self.flags.items()}
        for entry in entries:
            state.apply(entry)
        return state

    def apply(self, entry: Entry) -> None:
        """Take in the parts of one command's body."""
        body = entry.body
        self.head = entry.number
        self.standing.append(entry)
        self.layout = body.get("layout", self.layout)
        if "rules" in body:
            self.rules = self.rules.changed(body["rules"])
            self.stale |= bool(set(body["rules"]) - {"words"})
        if "anomalies" in body:
            self._survey(entry.number, body["anomalies"])
        for id, grade in body.get("grades", {}).items():
            self.grades[self.rows[id], 0], self.reviewed[self.rows[id]] = grade, True
            self.stale = True
        for name, values in body.get("flags", {}).items():
            self.flags[name][[self.rows[id] for id in values]] = list(values.values())
            self.stale |= name == "suspect"
        for id in body.get("released", ()):
            self.out.pop(self.rows[id], None)
        for id, result in body.get("results", {}).items():
            row = self.rows[id]
            listed = {"reasons": self.out[row]["reasons"]} if row in self.out else {}
            self._record(row, Result(**listed | result))
        if draw := body.get("draw"):
            self.draw = Draw(draw["found"], draw["remainder"], [self.rows[id] for id in draw["ids"]])
        for id, line in body.get("holes", {}).items():
            self.out[self.rows[id]] = line | {"list": entry.number, "crew": entry.crew}
        if "decision" in body:
            self.closed = body["decision"] | {"time": entry.time, "who": entry.who}
        if "round" in body:
            self.ranked_by, self.stale = entry.number, body["round"]["stale"]

    def _survey(self, number: int, anomalies: dict[str, Any]) -> None:
        new = [id for id in anomalies["ids"] if id not in self.rows] if self.rows else anomalies["ids"]
        self.rows.update(zip(new, range(len(self.ids), len(self.ids) + len(new)), strict=True))
        self.ids += new
        rows = np.fromiter(map(self.rows.__getitem__, anomalies["ids"]), np.intp)

        def grown(array: Array, fill: Any) -> Array:
            return np.concatenate([array, np.full((len(new), *array.shape[1:]), fill, array.dtype)])

        grades = np.array(anomalies["grades"], dtype=float).reshape(-1, len(rows)).T
        self.grades = grown(self.grades.reshape(len(self.reviewed), grades.shape[1]), np.nan)
        self.own_cost, self.reviewed = grown(self.own_cost, np.nan), grown(self.reviewed, False)
        self.outcomes = grown(self.outcomes, 0)
        self.flags = {name: grown(flag, False) for name, flag in self.flags.items()}
        # In a new survey of a known anomaly, a gap leaves the earlier grade or cost standing.
        self.grades[rows] = np.where(np.isnan(grades), self.grades[rows], grades)
        self.reviewed[rows] &= np.isnan(grades[:, :1]).all(axis=1)
        if "costs" in anomalies:
            costs = np.array(anomalies["costs"], dtype=float)
            self.own_cost[rows] = np.where(np.isnan(costs), self.own_cost[rows], costs)
        for name, positions in anomalies["flags"].items():
            self.flags[name][rows] &= name == "qc"  # a seeded item stays one
            self.flags[name][rows[positions]] = True
        self.surveys.append(number)
        self.stale = True
        if new:
            self.draw = None

    def _record(self, row: int, result: Result) -> None:
        earlier = OUTCOMES[self.outcomes[row]]
        if earlier != OPEN and result.outcome in (OPEN, BLOCKED):
            self.draw = None  # an anomaly is back in the ground that had no chance to be drawn
        if earlier == BLOCKED or result.outcome == OPEN:
            self.results.pop(row, None)
        if result.outcome != OPEN:
            self.results[row] = result
        self.outcomes[row] = OUTCOMES.index(result.outcome)
        self.out.pop(row, None)
        self.stale = True

    def having(self, *outcomes: str) -> Array:
        return np.array([outcome in outcomes for outcome in OUTCOMES])[self.outcomes]

    @property
    def found(self) -> int:
        return int(self.having(TARGET).sum())

    @property
    def cost(self) -> Array:
        return np.where(np.isnan(self.own_cost), self.rules.dig_cost, self.own_cost)

    @property
    def available(self) -> Array:
        """What may be handed to a crew."""
        free = self.having(OPEN) & ~self.flags["postponed"]
        free[list(self.out)] = False
        return free

    @property
    def probability(self) -> Array:
        """Each anomaly's chance of being a target. One that the ranking has not met gets the average."""
        known = self.ranking.probability
        unknown = np.full(len(self.ids) - len(known), known.mean() if len(known) else 0.5)
        return np.concatenate([known, unknown])

    def predicted(self) -> list[Result]:
        """The holes dug with a prediction on record, in order."""
        return [r for r in self.results.values() if r.probability is not None and r.outcome != BLOCKED]
