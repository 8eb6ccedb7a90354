"""Where the site stands, in figures and in words."""

import math
from collections import Counter
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from compose.dig import seeds, stopping, verification, words
from compose.dig.remainder import most_left, remainder
from compose.dig.state import BLOCKED, EMPTY, OPEN, RECHECK, TARGET, State
from compose.dig.wording import count, money, some
from compose.primitives.errors import ComposeError


@dataclass(frozen=True)
class Status:
    stop: bool
    reason: str
    anomalies: int
    dug: int
    found: int  # seeds are never among them
    undug: int  # still in the ground, those that could not be dug included
    expected_remaining: float  # targets among them
    interval: tuple[int, int]  # 90%, by the model as the digs have corrected it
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
    recheck: list[str]
    kinds: dict[str, int]  # of the targets found
    seeds: dict[str, int]  # how many have each verdict
    warnings: list[str]
    proof: str | None  # what the random digs that were asked about would show

    def __str__(self) -> str:
        return self.describe()

    def why_no_list(self) -> str:
        if self.stop:
            return f"Stop. {self.reason}"
        held = {"with a crew": self.open, "postponed": self.postponed}
        waits = " or ".join(f"{where} ({some(ids, 3)})" for where, ids in held.items() if ids)
        return f"No hole can be handed out{f': what is needed is {waits}' * bool(waits)}. {self.reason}"

    def describe(self, most_ids: int = 6) -> str:
        low, high = self.interval
        kinds = some([f"{kind} ({number:,})" for kind, number in self.kinds.items()], most_ids)
        lines = [
            f"{'Stop' if self.stop else 'Dig on'}. {self.reason}",
            "",
            f"Dug        {self.dug:,} of {count(self.anomalies, 'anomaly')}",
            f"Found      {count(self.found, 'target')}" + f": {kinds}" * bool(kinds),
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
        if self.seeds:
            lines.append(f"Seeds      {', '.join(f'{n:,} {verdict}' for verdict, n in self.seeds.items())}")
        held = {
            "Open": self.open,
            "Postponed": self.postponed,
            "Can't dig": self.could_not_dig,
            "Recheck": self.recheck,
        }
        lines += [f"{label:10} {len(ids):,}: {some(ids, most_ids)}" for label, ids in held.items() if ids]
        lines += ["", *(f"[{'x' if met else ' '}] {text}" for met, text in self.checks)]
        lines += [f"[!] {text}" for text in self.warnings]
        return "\n".join(lines + ["", str(self.proof)] * bool(self.proof))


def status_of(state: State, random_digs: int | None = None) -> Status:
    checks = [(bool(check.passed), check.text) for check in stopping.checks(state)]
    unmet = [text for met, text in checks if not met]
    register = seeds.register(state)
    failed = [f"{seed.id} ({seed.why})" for seed in register if seed.verdict == seeds.FAIL]
    failures = [f"{count(len(failed), 'seed')} failed: {some(failed)}."] * bool(failed)
    stop = [checks[-1 if state.rules.recall else 0][1], *_left_behind(state), *failures]
    reason = unmet[0] if unmet else " ".join(stop)
    if closed := state.closed:
        advice = "" if closed["stop"] else " against the advice to dig on"
        reason = f"Closed by {closed['who']} on {closed['time'][:10]}{advice}. {closed['reason']}"
        checks = [(met, text) for met, text in closed["checks"]]
    dug, rest = int(state.having(EMPTY, TARGET).sum()), remainder(state)
    holes, cost = _verification_forecast(state)
    surveys = [entry.body["anomalies"] for entry in state.standing if "anomalies" in entry.body]
    misfits = [text for part in (*surveys, state.ranking.about) for text in part.get("misfits", ())]
    return Status(
        stop=bool(closed) or not unmet,
        reason=reason,
        anomalies=len(state.ids),
        dug=dug,
        found=state.found,
        undug=len(state.ids) - dug,
        expected_remaining=rest.expected,
        interval=rest.interval,
        spent=float(sum(result.cost for result in state.results.values())),
        saved=float(state.cost[state.having(OPEN)].sum()),
        expected_miss_cost=rest.miss_cost,
        open=[state.ids[row] for row in state.out],
        postponed=state.names(state.flags["postponed"] & state.having(OPEN)),
        could_not_dig=state.names(state.having(BLOCKED)),
        checks=checks,
        verification_holes=holes,
        verification_cost=cost,
        closed=bool(closed),
        recheck=state.names(state.flags[RECHECK]),
        kinds=words.tally(state),
        seeds=dict(Counter(seed.verdict for seed in register)),
        warnings=failures + misfits,
        proof=None if random_digs is None else _proof(state, random_digs),
    )


def _left_behind(state: State) -> list[str]:
    """What stays in the ground for some other reason than its rank, likeliest first."""
    said = []
    postponed = state.flags["postponed"] & state.having(OPEN)
    for why, among in (("could not be dug", state.having(BLOCKED)), ("postponed", postponed)):
        rows = np.flatnonzero(among)[np.argsort(-state.probability[among])]
        named = [f"{state.ids[row]} (probability {state.probability[row]:.2g})" for row in rows]
        said += [f"Still in the ground, {why}: {some(named, 3)}."] * bool(named)
    return said


def _proof(state: State, digs: int) -> str:
    if not isinstance(digs, Integral) or digs < 1:
        raise ComposeError(f"The number of random digs is 1 or more, not {digs!r}.")
    pool, confidence = stopping.untested(state), state.rules.confidence
    if not pool.any():
        return "Nothing lies below the line for random digs to test."
    digs = min(digs, pool.sum())
    most = most_left(pool.sum(), digs, confidence)
    said = (
        f"If {count(digs, 'more random dig')} ({money(digs * state.cost[pool].mean())}) all came up empty, "
        f"then with {100 * confidence:g}% confidence at most {count(most, 'target')} would lie "
        f"among the {pool.sum():,} anomalies below the line, whatever the model says."
    )
    if state.found:
        recall = math.floor(100 * state.found / (state.found + most))
        said += (
            f" Beside the {state.found:,} found, that is a recall of at least {recall}% once the rest is dug."
        )
    return said


def _verification_forecast(state: State) -> tuple[int | None, float | None]:
    if state.rules.recall is None:
        return None, None
    if draw := verification.standing_draw(state):
        left = verification.undug(state, draw)
        return int(left.sum()), float(state.cost[left].sum())
    first = state.having(OPEN) & (stopping.above_line(state) | stopping.mandatory(state))
    rest = state.having(OPEN) & ~first & ~state.flags["qc"]
    found = state.found + int(state.probability[first & ~state.flags["qc"]].sum())
    holes = verification.sample_size(state, found, int(rest.sum()))
    return holes, float(holes * state.cost[rest].mean()) if holes else 0.0
