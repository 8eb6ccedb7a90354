"""Where the site stands, in figures and in words."""

import math
from dataclasses import dataclass

import numpy as np

from compose.dig import stopping, verification
from compose.dig.equations import Array, expit, logit
from compose.dig.state import BLOCKED, EMPTY, OPEN, TARGET, State
from compose.dig.wording import count, money, some

_SPREAD = 0.5  # how far the log-odds of the whole remainder may be off, however much has been dug


@dataclass(frozen=True)
class Status:
    stop: bool
    reason: str
    anomalies: int
    dug: int
    found: int
    undug: int  # still in the ground, those that could not be dug included
    expected_remaining: float  # targets among them
    interval: tuple[int, int]  # 90%, by the model; only random digs give a guarantee
    spent: float
    saved: float  # the price of the holes left undug, if digging stopped now
    expected_miss_cost: float
    open: list[str]  # handed out, and not yet reported
    postponed: list[str]
    could_not_dig: list[str]
    checks: list[tuple[bool, str]]  # each condition for stopping, and whether it is met
    verification_holes: int | None  # the forecast of random digs still needed, if they find nothing
    verification_cost: float | None
    closed: bool

    def __str__(self) -> str:
        return self.describe()

    def describe(self, most_ids: int = 6) -> str:
        low, high = self.interval
        lines = [
            f"{'Stop' if self.stop else 'Dig on'}. {self.reason}",
            "",
            f"Dug        {self.dug:,} of {count(self.anomalies, 'anomaly')}",
            f"Found      {count(self.found, 'target')}",
            f"Remaining  {self.expected_remaining:.1f} targets expected (90% interval {low:,} to {high:,}) "
            f"in {count(self.undug, 'anomaly')}",
            f"Spent      {money(self.spent)}",
            f"Saved      {money(self.saved)} of digging{'' if self.stop else ' if you stopped now'}, "
            f"against {money(self.expected_miss_cost)} expected in misses",
        ]
        if self.verification_holes is not None and not self.stop:
            lines.append(
                f"To verify  about {count(self.verification_holes, 'random dig')} "
                f"({money(self.verification_cost or 0)}) on today's ranking, more if they find a target"
            )
        held = {"Open": self.open, "Postponed": self.postponed, "Can't dig": self.could_not_dig}
        lines += [f"{label:10} {len(ids):,}: {some(ids, most_ids)}" for label, ids in held.items() if ids]
        return "\n".join([*lines, "", *(f"[{'x' if met else ' '}] {text}" for met, text in self.checks)])


def status_of(state: State) -> Status:
    checks = [(bool(check.passed), check.text) for check in stopping.checks(state)]
    unmet = [text for met, text in checks if not met]
    reason = unmet[0] if unmet else checks[-1 if state.rules.recall else 0][1]
    if closed := state.closed:
        advice = "" if closed["stop"] else " against the advice to dig on"
        reason = f"Closed by {closed['who']} on {closed['time'][:10]}{advice}. {closed['reason']}"
        checks = [(met, text) for met, text in closed["checks"]]
    dug = state.having(EMPTY, TARGET)
    left = np.where(state.flags["qc"], 1.0, state.probability)[~dug]
    holes, cost = _verification_forecast(state)

    def names(rows: Array) -> list[str]:
        return [state.ids[row] for row in np.flatnonzero(rows)]

    return Status(
        stop=bool(closed) or not unmet,
        reason=reason,
        anomalies=len(state.ids),
        dug=int(dug.sum()),
        found=state.found,
        undug=len(left),
        expected_remaining=float(left.sum()),
        interval=_interval(left, state.found),
        spent=float(sum(result.cost for result in state.results.values())),
        saved=float(state.cost[state.having(OPEN)].sum()),
        expected_miss_cost=float(left.sum() * state.rules.miss_cost),
        open=[state.ids[row] for row in state.out],
        postponed=names(state.flags["postponed"] & state.having(OPEN)),
        could_not_dig=names(state.having(BLOCKED)),
        checks=checks,
        verification_holes=holes,
        verification_cost=cost,
        closed=bool(closed),
    )


def _interval(probability: Array, found: int) -> tuple[int, int]:
    """Chance decides each hole, and the model's error moves them all together."""
    rng = np.random.default_rng(0)
    levels, counts = np.unique(np.round(4 * logit(probability)) / 4, return_counts=True)
    error = rng.normal(0, math.hypot(_SPREAD, (1 + found) ** -0.5), (1000, 1))
    totals = np.sort(rng.binomial(counts, expit(levels + error)).sum(axis=1))
    expected = probability.sum()
    return min(int(totals[50]), math.floor(expected)), max(int(totals[-51]), math.ceil(expected - 1e-9))


def _verification_forecast(state: State) -> tuple[int | None, float | None]:
    if state.rules.recall is None:
        return None, None
    if draw := verification.standing_draw(state):
        left = verification.undug(state, draw)
        return int(left.sum()), float(state.cost[left].sum())
    first = state.having(OPEN) & (stopping.above_line(state) | stopping.mandatory(state))
    remainder = state.having(OPEN) & ~first
    found = state.found + int(state.probability[first].sum())
    holes = verification.sample_size(state, found, int(remainder.sum()))
    return holes, float(holes * state.cost[remainder].mean()) if holes else 0.0
