"""Boxes: rules such as (a > 3)*(b < 7), drawn at random. Many small weights on them act like a forest."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from compose.envs.board import Board
from compose.envs.objectives import assess
from compose.primitives.expression import Expression, apply, is_flag
from compose.primitives.kinds import Array
from compose.primitives.operators import GREATER, LESS, MULTIPLY

_BOXES = 1500
_SIDES = (1, 2, 3, 4, 5)
_QUANTILES = np.linspace(0.08, 0.92, 22)


def draw_boxes(board: Board, sources: Sequence[Expression], rng: np.random.Generator) -> list[Expression]:
    """Each box is cut around a random row, so none is empty. The labels only make good sources likelier."""
    conditions: list[Expression] = []  # in pairs: one side of a cut, then the other
    beyond: list[Array] = []  # for each cut, the rows on its second side
    chances: list[float] = []
    for source, values in zip(sources, board.problem.exact(sources), strict=True):
        cuts = _cuts(values) if np.isfinite(values).all() else []
        for cut in cuts:
            conditions += [
                apply(LESS, source, cut),
                source if is_flag(source) else apply(GREATER, source, cut),
            ]
            beyond.append(values > cut)
        if cuts:
            gain = max(float(assess(board.objective, values[None])[0]), 0.0)
            chances += [np.sqrt(0.5 + gain) / len(cuts)] * len(cuts)
    if not chances:
        return []
    drawn = rng.choice(len(chances), (_BOXES, max(_SIDES)), p=np.array(chances) / sum(chances))
    sides = 2 * drawn + np.array(beyond)[drawn, rng.integers(board.problem.rows, size=(_BOXES, 1))]
    chosen = (
        sorted(set(line[:count]))
        for line, count in zip(sides.tolist(), rng.choice(_SIDES, _BOXES), strict=True)
    )
    return [reduce(partial(apply, MULTIPLY), [conditions[side] for side in box]) for box in chosen]


def _cuts(values: Array) -> list[float]:
    """Midway between neighbouring values, at the quantiles."""
    levels = np.unique(values)
    places = np.searchsorted(levels, np.quantile(values, _QUANTILES, method="lower")).clip(
        max=len(levels) - 2
    )
    return np.unique(0.5 * (levels[places] + levels[places + 1])).tolist() if len(levels) > 1 else []
