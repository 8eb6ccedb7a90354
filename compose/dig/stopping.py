"""Dig on or stop, and which holes come next. A stop rule is a function from the state to a Check."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from compose.dig import verification
from compose.dig.equations import PRIORITIES, Array, worth_digging
from compose.dig.ranking import GRADE
from compose.dig.state import BLOCKED, EMPTY, OPEN, TARGET, Draw, State
from compose.dig.wording import count, some

FEWEST_TARGETS = 5
RECENT_HOLES = 60
RECENT_SHARE = 0.3
FALL_IN_YIELD = 4
QUIET_HOLES = 20


@dataclass(frozen=True)
class Check:
    """One condition for stopping."""

    passed: bool
    text: str
    wants: Array | None = None  # the anomalies to dig in order to pass; None for "more from the top"


def above_line(state: State) -> Array:
    return worth_digging(state.probability, state.cost, state.rules.miss_cost)


def break_even(state: State) -> float:
    """The probability at which an average hole pays for itself."""
    return float(state.cost.mean()) / state.rules.miss_cost


def mandatory(state: State) -> Array:
    return state.having(OPEN) & (state.flags["unreadable"] | state.flags["forced"])


def _demand(state: State, wanted: Array, unmet: str, met: str) -> Check:
    if not wanted.any():
        return Check(True, met)
    held = [state.ids[row] for row in np.flatnonzero(wanted & state.flags["postponed"])]
    return Check(
        False, unmet + (f" Postponed, and waiting for release: {some(held)}." if held else ""), wanted
    )


def mandatory_dug(state: State) -> Check:
    left = mandatory(state)
    unmet = f"{count(left.sum(), 'anomaly')} must be dug in any case (cannot analyse, or forced)."
    return _demand(state, left, unmet, "No forced or unreadable anomaly is left.")


def equation_4(state: State) -> Check:
    due = above_line(state) & state.having(OPEN)
    line = f"{break_even(state):.3g}"
    if not np.isnan(state.own_cost).all():
        line = "the hole's cost over the cost of a miss"
    unmet = f"{count(due.sum(), 'anomaly')} would cost more to leave than to dig (probability above {line})."
    return _demand(state, due, unmet, f"No anomaly left has a probability above {line}.")


def quality_items_found(state: State) -> Check:
    """A seeded item that ranks below the line shows that the line is too high, so it moves down."""
    missed = state.flags["qc"] & state.having(OPEN) & ~above_line(state)
    if not missed.any():
        return Check(True, "No known quality-check item is ranked below the stop line.")
    names = some([state.ids[row] for row in np.flatnonzero(missed)])
    wanted = state.having(OPEN) & (state.probability >= state.probability[missed].min())
    unmet = f"A quality-check item ranks below the stop line ({names}), so digging goes on down to it."
    return _demand(state, wanted, unmet, "")


def enough_targets(state: State) -> Check:
    """Empty holes alone may mean a misleading expert as well as a clean site."""
    enough = state.found >= FEWEST_TARGETS
    verdict = "enough to learn from" if enough else f"and the ranking is not trusted before {FEWEST_TARGETS}"
    return Check(enough, f"{count(state.found, 'target')} found, {verdict}.")


def low_yield(state: State) -> Check:
    """The ground must agree that the list has run dry: below break-even, and far below before."""
    hits = [result.outcome == TARGET for result in state.predicted() if result.from_top]
    if len(hits) < RECENT_HOLES:
        return Check(
            False, f"The yield can be judged after {RECENT_HOLES} listed holes; {len(hits)} are dug."
        )
    recent = hits[-max(RECENT_HOLES, int(RECENT_SHARE * len(hits))) :]
    overall = state.found / state.having(EMPTY, TARGET).sum()
    allowed = int(len(recent) * min(break_even(state), overall / FALL_IN_YIELD) + 1e-9)
    text = f"The last {len(recent):,} holes from the top of the list held {count(sum(recent), 'target')}"
    return Check(sum(recent) <= allowed, f"{text}; a stop allows {allowed:,}.")


def no_fresh_surprise(state: State) -> Check:
    """A target from below the line reopens the site: others like it get their chance to come up."""
    line = break_even(state)
    quiet = 0
    for result in reversed(state.results.values()):
        if quiet >= QUIET_HOLES:
            break
        if result.outcome == TARGET and result.probability is not None and result.probability <= line:
            left = count(QUIET_HOLES - quiet, "more hole")
            return Check(False, f"A target was found below the stop line, which calls for {left}.")
        quiet += result.from_top and result.outcome != BLOCKED
    return Check(True, "No target has lately been found below the stop line.")


def ranking_current(state: State) -> Check:
    if state.stale:
        text = "The ranking has not seen the latest changes; `next` will retrain it."
        return Check(False, text, np.zeros(len(state.ids), bool))
    return Check(True, "The ranking has seen every result.")


def verified(state: State) -> Check:
    rules, draw = state.rules, verification.standing_draw(state)
    claim = f"at least {100 * (rules.recall or 0):g}% of the targets are found"
    if state.having(BLOCKED).any():
        claim += ", leaving aside the holes that could not be dug"
    if draw is None:
        return Check(False, f"Random digs are needed to show that {claim}.")
    left, size = verification.undug(state, draw), len(draw.rows)
    met = (
        f"{count(size, 'hole')} drawn at random from {draw.remainder:,} held no target: "
        f"with {100 * rules.confidence:g}% confidence, {claim}."
    )
    return _demand(state, left, f"{left.sum():,} of {count(size, 'random dig')} are still to do.", met)


STOP_RULES: dict[str, tuple[Callable[[State], Check], ...]] = {
    "paper": (equation_4,),
    "default": (equation_4, enough_targets, low_yield, no_fresh_surprise),
}


def _before_verification(state: State) -> list[Check]:
    rules = (*STOP_RULES[state.rules.method], mandatory_dug, quality_items_found, ranking_current)
    return [rule(state) for rule in rules]


def checks(state: State) -> list[Check]:
    """The site may stop when all of these pass."""
    if not state.having(OPEN).any():
        return [Check(True, "Every anomaly has a result.")]
    return _before_verification(state) + ([verified(state)] if state.rules.recall else [])


def awaits_ranking(state: State) -> bool:
    """Whether only a fresh ranking could stand between the site and its stop, or its random digs."""
    return all(check.passed for check in _before_verification(state)[:-1])


def in_order(state: State, among: Array) -> Array:
    """Those anomalies in digging order: the mandatory, those above the line, then the rest."""
    rows = np.flatnonzero(among)
    priority = PRIORITIES[state.rules.order](state.probability[rows], state.cost[rows])
    # Tables often come sorted by place or by class, so what the grade leaves tied is shuffled.
    ties = np.random.default_rng(state.layout["seed"]).random(len(state.ids))[rows]
    grade = np.nan_to_num(state.ranking.opinion(GRADE, len(state.ids))[rows], nan=-np.inf)
    return rows[np.lexsort((ties, -grade, -priority, ~above_line(state)[rows], ~mandatory(state)[rows]))]


def choose(state: State, size: int, past_stop: bool) -> tuple[Array, Draw | None]:
    """The next holes and, if they are random digs, the draw that they belong to."""
    unmet = [check for check in _before_verification(state) if not check.passed]
    available = state.available
    if not unmet and state.rules.recall:
        draw = verification.standing_draw(state) or verification.new_draw(state)
        # The sample is fixed, so its order is free. Likeliest first ends a doomed look soonest.
        rows = in_order(state, verification.undug(state, draw) & available)[:size]
        if len(rows) or not past_stop:
            return rows, draw
    wanted = np.full(len(available), past_stop)
    for check in unmet:
        wanted |= True if check.wants is None else check.wants
    # The paper digs only what Equation 4 asks for. The default fills the list: the holes just
    # below the line cost almost what they save, and a list of one or two wastes a crew's day.
    if state.rules.method != "paper" and (wanted & available & ~mandatory(state)).any():
        wanted[:] = True
    return in_order(state, wanted & available)[:size], None
