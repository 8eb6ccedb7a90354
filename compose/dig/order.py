"""The order of digging."""

import numpy as np

from compose.dig.equations import PRIORITIES, Array
from compose.dig.ranking import GRADE
from compose.dig.state import OPEN, State
from compose.dig.stopping import above_line, mandatory


def in_order(state: State, among: Array) -> Array:
    """Those anomalies in digging order: the mandatory, those above the line, then the rest."""
    rows = np.flatnonzero(among)
    # Where a miss costs twice as much, a hole is as good as one at half the price.
    price = state.cost[rows] * (state.rules.miss_cost / state.miss_cost[rows])
    priority = PRIORITIES[state.rules.order](state.probability[rows], price)
    # Tables often come sorted by place or by class, so what the grade leaves tied is shuffled.
    ties = np.random.default_rng(state.layout["seed"]).random(len(state.ids))[rows]
    grade = np.nan_to_num(state.ranking.opinion(GRADE, len(state.ids))[rows], nan=-np.inf)
    return rows[np.lexsort((ties, -grade, -priority, ~above_line(state)[rows], ~mandatory(state)[rows]))]


def ranks(state: State, rows: Array) -> Array:
    """Each row's place by probability, counting from the first hole dug."""
    waiting = np.sort(-state.probability[state.having(OPEN)])
    return len(state.results) + 1 + np.searchsorted(waiting, -state.probability[rows])
