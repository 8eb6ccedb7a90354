"""Dig on or stop. A stop rule is a function from the state to a Check."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from compose.dig import verification
from compose.dig.equations import Array, logit, worth_digging
from compose.dig.ranking import GRADE, padded
from compose.dig.remainder import evidence_against_chance, remainder
from compose.dig.state import BLOCKED, OPEN, RANDOM, RECHECK, UNLIKE, State
from compose.dig.wording import count, money, some

FEWEST_TARGETS = 5
ODDS_AGAINST_CHANCE = 20  # so a useless ranking passes on at most one site in twenty
RECENT_HOLES = 60
RECENT_SHARE = 0.3
FALL_IN_YIELD = 4
QUIET_HOLES = 20
RANDOM_HOLES, RANDOM_SHARE = 30, 0.05  # at least so many, and this share of the holes from the top
UNLIKE_HOLES = 8
SHARE_LEFT = 1.25  # of the targets, in units of the stop line: one in twenty at $200 and $5,000
TOP_SHARE, TOP_GRADE = 0.1, 0.4  # "near the top of the expert's order": by rank, or by stated probability
_DOUBT = 0.1  # a run of empty holes refutes high grades if a yield at the line would give it this rarely


@dataclass(frozen=True)
class Check:
    """One condition for stopping."""

    passed: bool
    text: str
    wants: Array | None = None  # the anomalies to dig in order to pass; None for "more from the top"


def above_line(state: State) -> Array:
    return worth_digging(state.probability, state.cost, state.miss_cost)


def standing_rule(state: State) -> Array:
    """For each anomaly, the position of the standing rule that asks for it, or -1."""
    return padded(state.ranking.rule, len(state.ids), -1)


def mandatory(state: State) -> Array:
    flagged = state.flags["unreadable"] | state.flags["forced"] | state.flags[RECHECK]
    return state.having(OPEN) & (flagged | (standing_rule(state) >= 0))


def untested(state: State) -> Array:
    """What a stop would leave on the ranking's word: random digs are drawn from here."""
    return state.available & ~above_line(state) & ~mandatory(state) & ~state.flags["qc"]


def _nothing(state: State) -> Array:
    return np.zeros(len(state.ids), bool)


def _demand(state: State, wanted: Array, unmet: str, met: str) -> Check:
    if not wanted.any():
        return Check(True, met)
    held = state.names(wanted & state.flags["postponed"])
    return Check(
        False, unmet + (f" Postponed, and waiting for release: {some(held)}." if held else ""), wanted
    )


def mandatory_dug(state: State) -> Check:
    left = mandatory(state)
    unmet = (
        f"{count(left.sum(), 'anomaly')} must be dug in any case "
        "(cannot analyse, forced, to recheck, or under a standing rule)."
    )
    return _demand(state, left, unmet, "No anomaly is left that must be dug in any case.")


def equation_4(state: State) -> Check:
    due = above_line(state) & state.having(OPEN)
    line = "the hole's cost over the cost of a miss" if np.ptp(state.line) else f"{state.line[0]:.3g}"
    unmet = f"{count(due.sum(), 'anomaly')} would cost more to leave than to dig (probability above {line})."
    left = "that can be dug" if state.having(BLOCKED).any() else "left"
    return _demand(state, due, unmet, f"No anomaly {left} has a probability above {line}.")


def low_seeds(state: State) -> Array:
    return state.flags["qc"] & state.having(OPEN) & ~above_line(state)


def seeds_reached(state: State) -> Check:
    """A seed that ranks below the line shows that the line is too high, so it moves down."""
    missed = low_seeds(state)
    wanted = state.having(OPEN) & (state.probability >= state.probability[missed].min(initial=np.inf))
    unmet = f"A seed ranks below the stop line ({some(state.names(missed))}), so digging goes on down to it."
    return _demand(state, wanted, unmet, "No seed is waiting below the stop line.")


def enough_targets(state: State) -> Check:
    """Empty holes alone may mean a misleading expert as well as a clean site."""
    enough = state.found >= FEWEST_TARGETS
    verdict = "enough to learn from" if enough else f"and the ranking is not trusted before {FEWEST_TARGETS}"
    return Check(enough, f"{count(state.found, 'target')} found, {verdict}.")


def beats_chance(state: State) -> Check:
    if evidence_against_chance(state.digs.probability, state.digs.hit) >= math.log(ODDS_AGAINST_CHANCE):
        return Check(True, "The predictions made before each dig have beaten chance.")
    return Check(False, "The predictions made before each dig have not yet beaten chance.")


def low_yield(state: State) -> Check:
    """The ground must agree that the list has run dry: below break-even, and far below before."""
    hits = state.digs.hit[state.digs.from_top]
    if len(hits) < RECENT_HOLES:
        return Check(
            False, f"The yield can be judged after {RECENT_HOLES} listed holes; so far it has {len(hits)}."
        )
    recent = hits[-max(RECENT_HOLES, int(RECENT_SHARE * len(hits))) :]
    allowed = int(len(recent) * min(state.break_even, hits.mean() / FALL_IN_YIELD) + 1e-9)
    text = f"The last {len(recent):,} holes from the top of the list held {count(recent.sum(), 'target')}"
    return Check(recent.sum() <= allowed, f"{text}; a stop allows {allowed:,}.")


def no_fresh_surprise(state: State) -> Check:
    """A target from below the line reopens the site: others like it get their chance to come up."""
    digs = state.digs
    surprises = np.flatnonzero(digs.hit & (digs.probability <= state.line[digs.rows]))
    if len(surprises) and (left := QUIET_HOLES - digs.from_top[surprises[-1] + 1 :].sum()) > 0:
        return Check(
            False, f"A target was found below the stop line, which calls for {count(left, 'more hole')}."
        )
    return Check(True, "No target has lately been found below the stop line.")


def few_remain(state: State) -> Check:
    """A stop leaves a small share of the targets, and pays even at the top of their interval."""
    left, rest = state.having(OPEN) & ~state.flags["qc"], remainder(state, True)
    allowed = max(1.0, SHARE_LEFT * state.break_even * (state.found + rest.expected))
    at_worst = rest.interval[1] * rest.miss_cost / max(rest.expected, 1e-9)
    saved = float(state.cost[left].sum())
    return Check(
        rest.expected <= allowed and at_worst <= saved,
        f"The digs suggest that {rest.expected:.1f} targets remain; a stop allows {allowed:.1f}. As many as "
        f"{rest.interval[1]:,} would cost {money(at_worst)}, against {money(saved)} to dig all that is left.",
    )


def _out_for(state: State, purpose: str) -> list[int]:
    return [row for row, line in state.out.items() if line.get("purpose") == purpose]


def _unlike_run(state: State) -> int:
    """The holes from unlike groups since the last that held a target, and since the last survey."""
    digs, run = state.digs, 0
    for row, hit in zip(digs.rows[digs.purpose == UNLIKE], digs.hit[digs.purpose == UNLIKE], strict=True):
        run = 0 if hit or state.listed[row]["list"] < state.surveys[-1] else run + 1
    return run


def probes_owed(state: State) -> dict[str, int]:
    """How many more holes of each kind a stop needs, besides those that crews have."""
    needed = max(RANDOM_HOLES, math.ceil(RANDOM_SHARE * state.digs.from_top.sum()))
    owed = {RANDOM: needed - (state.digs.purpose == RANDOM).sum(), UNLIKE: UNLIKE_HOLES - _unlike_run(state)}
    most = untested(state).sum()
    return {kind: int(np.clip(n - len(_out_for(state, kind)), 0, most)) for kind, n in owed.items()}


def _probed(state: State, purpose: str, said: str) -> Check:
    out = _nothing(state)
    out[_out_for(state, purpose)] = True
    if owed := probes_owed(state)[purpose] + out.sum():
        return Check(False, f"{said}; a stop needs {owed:,} more.", out)
    return Check(True, f"{said}.")


def random_digs(state: State) -> Check:
    hits = state.digs.hit[state.digs.purpose == RANDOM]
    said = (
        f"{count(len(hits), 'hole')} drawn at random from below the line held {count(hits.sum(), 'target')}"
    )
    return _probed(state, RANDOM, said)


def unlike_digs(state: State) -> Check:
    said = f"Groups unlike any dug have given {count(_unlike_run(state), 'empty hole')} in a row"
    return _probed(state, UNLIKE, said)


def graded_high(state: State) -> Array:
    """The anomalies near the top of the expert's order whose grades no run of empty holes has refuted."""
    grade = np.where(state.ungraded, np.nan, state.ranking.opinion(GRADE, len(state.ids)))
    levels, counts = np.unique(-grade[np.isfinite(grade)], return_counts=True)
    if len(levels) < 2:
        return _nothing(state)
    near_top = max(1, (counts.cumsum() - counts / 2 <= TOP_SHARE * counts.sum()).sum())
    high = (grade >= min(-levels[near_top - 1], logit(TOP_GRADE) - 0.01)) & ~state.flags["qc"]
    rows, hit = (column[high[state.digs.rows]] for column in (state.digs.rows, state.digs.hit))
    since = np.sort(grade[rows[np.flatnonzero(hit).max(initial=-1) + 1 :]])
    run = math.ceil(math.log(_DOUBT) / math.log1p(-state.break_even))
    return high & state.having(OPEN) & (grade > since[-run] if len(since) >= run else True)


def expert_heard(state: State) -> Check:
    left = graded_high(state)
    unmet = (
        f"Near the top of the expert's order, {count(left.sum(), 'anomaly')} must still be dug: "
        "no digs have shown such grades to be wrong."
    )
    return _demand(
        state, left, unmet, "The top of the expert's order is dug, or digs have shown it to be wrong."
    )


def ranking_current(state: State) -> Check:
    if state.stale:
        return Check(
            False, "The ranking has not seen the latest changes; the next list retrains it.", _nothing(state)
        )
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


Rule = Callable[[State], Check]
STOP_RULES: dict[str, tuple[Rule, ...]] = {
    "paper": (equation_4,),
    "default": (
        *(equation_4, enough_targets, beats_chance, low_yield, no_fresh_surprise),
        *(expert_heard, random_digs, unlike_digs, few_remain),
    ),
}


def unmet(state: State) -> dict[Rule, Check]:
    """What stands between the site and its stop, or its verification."""
    return {rule: check for rule in _rules(state) if not (check := rule(state)).passed}


def _rules(state: State) -> list[Rule]:
    seeded = [seeds_reached] if state.flags["qc"].any() else []
    return [*STOP_RULES[state.rules.method], mandatory_dug, *seeded, ranking_current]


def checks(state: State) -> list[Check]:
    """The site may stop when all of these pass."""
    if not state.having(OPEN).any():
        return [Check(True, "Every anomaly has a result.")]
    return [rule(state) for rule in _rules(state)] + ([verified(state)] if state.rules.recall else [])


def awaits_ranking(state: State) -> bool:
    """Whether only a fresh ranking could stand between the site and its stop, or its verification."""
    return set(unmet(state)) <= {ranking_current}
