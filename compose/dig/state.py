"""The site as it stands: a fold over the log."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from compose.dig.equations import Array
from compose.dig.journal import Entry
from compose.dig.ranking import Ranking
from compose.dig.rules import Rules

OUTCOMES = OPEN, EMPTY, TARGET, BLOCKED = "open", "empty", "target", "could not dig"
RECHECK = "recheck"  # a result that leaves the anomaly open, and puts it on the next list
FLAGS = ("unreadable", "suspect", "qc", "forced", "postponed", RECHECK)
# Why a hole was listed, if not for its rank.
RANDOM, UNLIKE, VERIFYING, VARIED, GRADED_HIGH = "random", "unlike", "verifying", "varied", "graded high"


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
    kind: str = ""  # what was found, such as "60 mm"
    sheet: int | None = None  # the list on which it was reported


class Remark(NamedTuple):
    """Something that was reported about one anomaly. Later corrections leave it on record."""

    entry: Entry
    result: Result  # its outcome is "" for a note or a kind that came alone


class Digs(NamedTuple):
    """The holes dug with a prediction on record, in order. Seeds prove nothing, and are not among them."""

    rows: Array
    hit: Array
    probability: Array
    from_top: Array
    purpose: Array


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
        self.own_miss_cost = np.empty(0)
        self.flags = {name: np.empty(0, bool) for name in FLAGS}
        self.outcomes = np.empty(0, np.int8)  # positions in OUTCOMES
        self.results: dict[int, Result] = {}  # in the order dug
        self.out: dict[int, dict[str, Any]] = {}  # handed to a crew: the line on its list
        self.listed: dict[int, dict[str, Any]] = {}  # the latest line of every hole ever listed
        self.remarks: dict[int, tuple[Remark, ...]] = {}
        self.low_seeds: dict[int, dict[str, Any]] = {}  # the place of each seed that a stop would have left
        self.lists: dict[int, Entry] = {}  # undone ones too, since their sheets may still come back
        self.keys: dict[str, int] = {}  # of submissions; one that was undone is not taken again
        self.draw: Draw | None = None
        self.closed: dict[str, Any] | None = None
        self.changed_by = 0  # the last entry that a ranking should see
        self.rounds: dict[int, dict[str, Any]] = {}  # about each ranking, by the last entry that it saw
        self.ranking = Ranking.blank()

    @classmethod
    def fold(cls, entries: Iterable[Entry]) -> State:
        state = cls()
        standing: dict[int, Entry] = {}
        for entry in entries:
            if entry.kind == "undo":
                del standing[entry.body["undoes"]]
            else:
                standing[entry.number] = entry
                state._remember(entry)
        for kept in standing.values():
            state.apply(kept)
        state.head = entry.number
        return state

    def after(self, entries: Iterable[Entry]) -> State:
        """A new state; this one stays as it is."""
        state = State()
        vars(state).update({name: copy.copy(getattr(self, name)) for name in vars(state)})
        state.flags = {name: flag.copy() for name, flag in self.flags.items()}
        for entry in entries:
            state.apply(entry)
        return state

    def apply(self, entry: Entry) -> None:
        """Take in the parts of one command's body."""
        body = entry.body
        self.head = entry.number
        self.standing.append(entry)
        self._remember(entry)
        if _teaches(body):
            self.changed_by = entry.number
        self.layout = body.get("layout", self.layout)
        if "rules" in body:
            self.rules = self.rules.changed(body["rules"])
        if "anomalies" in body:
            self._survey(entry.number, body["anomalies"])
        for id, grade in body.get("grades", {}).items():
            self.grades[self.rows[id], 0], self.reviewed[self.rows[id]] = grade, True
        for name, values in body.get("flags", {}).items():
            self.flags[name][[self.rows[id] for id in values]] = list(values.values())
        for id in body.get("released", ()):
            self.out.pop(self.rows[id], None)
        for id, result in body.get("results", {}).items():
            row = self.rows[id]
            listed = {"reasons": self.out[row]["reasons"]} if row in self.out else {}
            self._record(row, Result(**listed | result), entry)
        for id in body.get("relisted", ()):
            self.out[self.rows[id]] = self.listed[self.rows[id]]
        for id, remark in body.get("remarks", {}).items():
            row = self.rows[id]
            self._remark(row, Result("", "", **remark), entry)
            if "kind" in remark and row in self.results:
                self.results[row] = self.results[row]._replace(kind=remark["kind"])
        for id, place in body.get("low_seeds", {}).items():
            self.low_seeds.setdefault(self.rows[id], place)
        if draw := body.get("draw"):
            self.draw = Draw(draw["found"], draw["remainder"], [self.rows[id] for id in draw["ids"]])
        for id, line in lines_of(entry).items():
            self.out[self.rows[id]] = self.listed[self.rows[id]] = line
        if "decision" in body:
            self.closed = body["decision"] | {"time": entry.time, "who": entry.who}
        if "round" in body:  # format 1
            self.rounds[entry.number] = body["round"] | {"format": 1}

    def _remember(self, entry: Entry) -> None:
        if "holes" in entry.body:
            self.lists[entry.number] = entry
        if "key" in entry.body:
            self.keys[entry.body["key"]] = entry.number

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
        self.outcomes, self.own_miss_cost = grown(self.outcomes, 0), grown(self.own_miss_cost, np.nan)
        self.flags = {name: grown(flag, False) for name, flag in self.flags.items()}
        # In a new survey of a known anomaly, a gap leaves the earlier grade or cost standing.
        self.grades[rows] = np.where(np.isnan(grades), self.grades[rows], grades)
        self.reviewed[rows] &= np.isnan(grades[:, :1]).all(axis=1)
        for name, own in (("costs", self.own_cost), ("miss_costs", self.own_miss_cost)):
            if name in anomalies:
                costs = np.array(anomalies[name], dtype=float)
                own[rows] = np.where(np.isnan(costs), own[rows], costs)
        for name, positions in anomalies["flags"].items():
            self.flags[name][rows] &= name == "qc"  # a seeded item stays one
            self.flags[name][rows[positions]] = True
        self.surveys.append(number)
        if new:
            self.draw = None

    def _remark(self, row: int, result: Result, entry: Entry) -> None:
        self.remarks[row] = (*self.remarks.get(row, ()), Remark(entry, result))

    def _record(self, row: int, result: Result, entry: Entry) -> None:
        self._remark(row, result, entry)
        self.flags[RECHECK][row] = result.outcome == RECHECK
        if result.outcome == RECHECK:
            result = result._replace(outcome=OPEN)
        earlier = OUTCOMES[self.outcomes[row]]
        if earlier != OPEN and result.outcome in (OPEN, BLOCKED):
            self.draw = None  # an anomaly is back in the ground that had no chance to be drawn
        if earlier == BLOCKED or result.outcome == OPEN:
            self.results.pop(row, None)
        if result.outcome != OPEN:
            self.results[row] = result
        self.outcomes[row] = OUTCOMES.index(result.outcome)
        self.out.pop(row, None)

    def having(self, *outcomes: str) -> Array:
        return np.array([outcome in outcomes for outcome in OUTCOMES])[self.outcomes]

    @property
    def ranked_by(self) -> int:
        """The last entry that the ranking has seen."""
        return max(self.rounds, default=0)

    @property
    def stale(self) -> bool:
        """There is evidence that the ranking has not seen."""
        return self.changed_by > self.ranked_by or self.ranking.about.get("stale", False)

    @property
    def finds(self) -> Array:
        """The targets dug up. A seed was put there, and is no find."""
        return self.having(TARGET) & ~self.flags["qc"]

    @property
    def ungraded(self) -> Array:
        return np.isfinite(self.grades).sum(axis=1) == 0

    @property
    def found(self) -> int:
        return int(self.finds.sum())

    @property
    def cost(self) -> Array:
        return np.where(np.isnan(self.own_cost), self.rules.dig_cost, self.own_cost)

    @property
    def miss_cost(self) -> Array:
        return np.where(np.isnan(self.own_miss_cost), self.rules.miss_cost, self.own_miss_cost)

    @cached_property
    def line(self) -> Array:
        """The probability above which each hole pays for itself."""
        return self.cost / self.miss_cost

    @cached_property
    def break_even(self) -> float:
        """The same for an average hole."""
        return min(float(self.cost.mean() / self.miss_cost.mean()), 0.99)

    @property
    def available(self) -> Array:
        """What may be handed to a crew."""
        free = self.having(OPEN) & ~self.flags["postponed"]
        free[list(self.out)] = False
        return free

    @cached_property
    def probability(self) -> Array:
        """Each anomaly's chance of being a target. One that the ranking has not met gets the average."""
        known = self.ranking.probability
        unknown = np.full(len(self.ids) - len(known), known.mean() if len(known) else 0.5)
        return np.concatenate([known, unknown])

    @cached_property
    def digs(self) -> Digs:
        past = [
            (row, r.outcome == TARGET, r.probability, r.from_top, self.listed.get(row, {}).get("purpose", ""))
            for row, r in self.results.items()
            if r.probability is not None and r.outcome != BLOCKED
        ]
        columns = zip(*past, strict=True) if past else [()] * len(Digs._fields)
        digs = Digs(*map(np.array, columns, (np.intp, bool, float, bool, object)))
        return Digs(*(column[~self.flags["qc"][digs.rows]] for column in digs))

    def names(self, among: Array) -> list[str]:
        return [self.ids[row] for row in np.flatnonzero(among)]


def lines_of(entry: Entry) -> dict[str, dict[str, Any]]:
    """The lines of a list, by id, each with its list, its place on it and its crew."""
    return {
        id: {"crew": entry.crew, "list": entry.number, "place": place} | line
        for place, (id, line) in enumerate(entry.body.get("holes", {}).items(), 1)
    }


def _teaches(body: dict[str, Any]) -> bool:
    return bool(
        {"anomalies", "grades", "corrects"} & set(body)
        or any(result["outcome"] in (EMPTY, TARGET) for result in body.get("results", {}).values())
        or set(body.get("rules", ())) - {"words"}
        or {"suspect", "qc"} & set(body.get("flags", ()))
    )
