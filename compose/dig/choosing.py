"""Which holes go on the next list: the top of the order, and probes that test the ranking."""

import math
from typing import NamedTuple

import numpy as np

from compose.dig import places, space, stopping, verification
from compose.dig.equations import Array
from compose.dig.order import in_order
from compose.dig.state import EMPTY, GRADED_HIGH, RANDOM, UNLIKE, VARIED, VERIFYING, Draw, State

# The share of probes in a list whose top only just pays. Where the top is richer a probe wastes more, and
# the share falls with the square of that ratio.
_PROBE_SHARE = 0.4
_SHORTEST_PROBED = 10  # from this length, a site's first list has a probe of each kind
_RECENT_LISTS = 8  # the crews named on these are taken to be at work


class Pick(NamedTuple):
    row: int
    purpose: str = ""  # why, if not for its rank
    chance: float | None = None  # of a random draw


class Request(NamedTuple):
    size: int
    past_stop: bool = False
    at_random: bool = False  # nothing but random digs
    crew: str | None = None


class Choice(NamedTuple):
    picks: list[Pick]
    draw: Draw | None = None  # the verification that they belong to
    low_seeds: Array = np.empty(0, np.intp)  # seeds that a stop would have left


def choose(state: State, measurements: space.Measurements, request: Request) -> Choice:
    size, unmet = request.size, stopping.unmet(state)
    if request.at_random:
        return Choice(_at_random(state, stopping.untested(state), size))
    if not unmet and state.rules.recall:
        draw = verification.standing_draw(state) or verification.new_draw(state)
        # The sample is fixed, so its order is free. Likeliest first ends a doomed look soonest.
        rows = in_order(state, verification.undug(state, draw) & state.available)[:size]
        if len(rows) or not request.past_stop:
            return Choice(
                [Pick(row, VERIFYING, len(draw.rows) / draw.remainder) for row in rows.tolist()], draw
            )
    wanted = np.full(len(state.ids), request.past_stop)
    for check in unmet.values():
        wanted |= True if check.wants is None else check.wants
    wanted &= state.available
    low_seeds = np.flatnonzero(stopping.low_seeds(state) & (set(unmet) == {stopping.seeds_reached}))
    if state.rules.method == "paper":  # it digs only what Equation 4 asks for
        return Choice([Pick(row) for row in in_order(state, wanted)[:size].tolist()], None, low_seeds)
    return Choice(_default(state, measurements, wanted, request), None, low_seeds)


def _default(state: State, measurements: space.Measurements, wanted: Array, request: Request) -> list[Pick]:
    size, must, above = request.size, stopping.mandatory(state), stopping.above_line(state)
    rng = np.random.default_rng([state.layout["seed"], len(state.listed), 2])
    # The holes just below the line cost almost what they save, so they fill the day.
    if (wanted & above & ~must).any():
        wanted = state.available
    order = in_order(state, wanted)
    first, order = order[must[order]][:size], order[~must[order]]
    picks, size = [Pick(row) for row in first.tolist()], size - len(first)
    if not state.layout["assessments"] and not state.found:
        rows = space.unlike(measurements.points, order, _seen(state), size, rng) if len(order) else order
        return picks + [Pick(row, VARIED) for row in rows.tolist()]

    high = stopping.graded_high(state) & ~above
    order = order[np.argsort(~(above | high)[order], kind="stable")]
    if state.rules.order == "uncertainty":
        order = space.varied(measurements.unranked, order, size)
    quota = _quota(state, order[:size], size, rng)
    due = order[above[order]][: size * _idle_crews(state, request.crew)]
    top = order[: size - sum(quota.values())]
    if len(due) > size > 0 and len(top):
        top = places.around(measurements, due, len(top))
    picks += [Pick(row, GRADED_HIGH * bool(high[row])) for row in top.tolist()]

    pool = stopping.untested(state)
    pool[top] = False
    picks += _at_random(state, pool, quota[RANDOM])
    pool[[pick.row for pick in picks]] = False
    if quota[UNLIKE] and pool.any():
        seen = np.concatenate([_seen(state), [pick.row for pick in picks]]).astype(np.intp)
        rows = space.unlike(measurements.points, np.flatnonzero(pool), seen, quota[UNLIKE], rng)
        picks += [Pick(row, UNLIKE) for row in rows.tolist()]
    spare = order[~np.isin(order, [pick.row for pick in picks])][: request.size - len(picks)]
    return picks + [Pick(row) for row in spare.tolist()]


def _seen(state: State) -> Array:
    """The holes that speak for their group. A target clears nothing, so its group is probed again."""
    return np.array([*np.flatnonzero(state.having(EMPTY)), *state.out], np.intp)


def _quota(state: State, top: Array, size: int, rng: np.random.Generator) -> dict[str, int]:
    """How many probes of each kind a list with this top gets."""
    owed = stopping.probes_owed(state)
    total = sum(owed.values())
    thin = min(1.0, state.break_even / state.probability[top].mean()) if len(top) else 1.0
    room = max(size - len(top), math.floor(size * _PROBE_SHARE * thin**2 + rng.random()))
    if size >= _SHORTEST_PROBED and not any(line.get("chance") for line in state.listed.values()):
        room = max(room, len(owed))
    room = min(room, total, size)
    unlike = min(math.ceil(room * owed[UNLIKE] / max(total, 1) - rng.random() * bool(state.listed)), room)
    return {RANDOM: room - unlike, UNLIKE: unlike}


def _at_random(state: State, pool: Array, count: int) -> list[Pick]:
    """The seed is fixed by the site and the holes listed so far, so `undo` cannot buy a luckier draw."""
    rows = np.flatnonzero(pool)
    keys = np.random.default_rng([state.layout["seed"], len(state.listed), 3]).random(len(pool))[rows]
    return [Pick(row, RANDOM, min(count / len(rows), 1)) for row in rows[np.argsort(keys)[:count]].tolist()]


def _idle_crews(state: State, crew: str | None) -> int:
    """This crew, and the others that will soon ask for a list: the top of the order is shared among them."""
    if not crew:
        return 1
    recent = list(state.lists.values())[-_RECENT_LISTS:]
    named = {line.get("crew", entry.crew) for entry in recent for line in entry.body["holes"].values()}
    return len(named - {line["crew"] for line in state.out.values()} - {""} | {crew})
