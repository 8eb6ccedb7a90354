"""A day's list as a log entry: within the budget, shared among the crews, and in walking order."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from compose.dig import listing, places
from compose.dig.choosing import Choice, Request, choose
from compose.dig.space import Measurements
from compose.dig.state import State
from compose.dig.wording import money
from compose.primitives.errors import ComposeError

HOLES = 20


@dataclass(frozen=True)
class Order:
    """What the manager asks for."""

    holes: int | None  # in all
    budget: float
    crews: list[str]
    at_random: bool
    past_stop: bool

    @classmethod
    def checked(
        cls, n: Any, budget: Any, crews: Sequence[str], crew: str | None, at_random: bool, past_stop: bool
    ) -> "Order":
        if n is not None and (not isinstance(n, Integral) or n < 1):
            raise ComposeError(f"A list has 1 hole or more, not {n!r}.")
        if budget is not None and not (isinstance(budget, Real) and 0 < float(budget) < math.inf):
            raise ComposeError(f"A budget is an amount above 0, not {budget!r}.")
        names = [crews] if isinstance(crews, str) else [*crews]
        names = list(dict.fromkeys(map(str, names + [crew] * bool(crew)))) or [""]
        each: Any = HOLES if n is None and budget is None else n
        return cls(each and int(each) * len(names), float(budget or math.inf), names, at_random, past_stop)


def plan(state: State, measurements: Measurements, order: Order) -> dict[str, Any]:
    picks, draw, low_seeds = _within_budget(state, measurements, order)
    rows = np.array([pick.row for pick in picks], np.intp)
    lines = list(listing.lines(state, measurements, picks).items())
    holes: dict[str, Any] = {}
    for crew, route in zip(order.crews, places.routes(measurements, rows, len(order.crews)), strict=True):
        holes |= {id: line | {"crew": crew} for id, line in map(lines.__getitem__, route)}
    body = {"holes": holes, "code": holes and secrets.token_hex(4)}
    body["low_seeds"] = listing.places_of(state, low_seeds[~np.isin(low_seeds, list(state.low_seeds))])
    if draw and draw != state.draw:
        body["draw"] = {
            "found": draw.found,
            "remainder": draw.remainder,
            "ids": [state.ids[r] for r in draw.rows],
        }
    return body


def _within_budget(state: State, measurements: Measurements, order: Order) -> Choice:
    """The longest list that the budget pays for. It is chosen whole: no random dig is cut for its price."""
    cost, crew = state.cost, order.crews[0] if len(order.crews) == 1 else None

    def of_size(size: int) -> Choice:
        return choose(state, measurements, Request(size, order.past_stop, order.at_random, crew))

    def price(choice: Choice) -> float:
        return float(cost[[pick.row for pick in choice.picks]].sum())

    fits, most = 0, int(min(order.holes or math.inf, order.budget / cost.min() + 1e-9, len(cost)))
    best = of_size(max(most, 1))
    if price(best) <= order.budget * (1 + 1e-12):
        return best
    while most - fits > 1:
        choice = of_size(size := (fits + most) // 2)
        fits, most, best = (size, most, choice) if price(choice) <= order.budget else (fits, size, best)
    if not fits:
        raise ComposeError(f"The next hole costs {money(price(of_size(1)))}, which is more than the budget.")
    return best
