"""Boxes: rules such as (a > 3)*(b < 7), drawn at random. Many small weights on them act like a forest."""

from collections.abc import Sequence
from functools import cache, partial, reduce
from itertools import islice

import numpy as np

from compose.envs.board import Board
from compose.primitives.expression import Expression, apply, is_flag
from compose.primitives.kinds import Array
from compose.primitives.operators import GREATER, LESS, MULTIPLY

_BOXES = 1500
_MOST_SIDES = 5
_QUANTILES = np.linspace(0.08, 0.92, 22)


def draw_boxes(board: Board, sources: Sequence[Expression], rng: np.random.Generator) -> list[Expression]:
    """Each box is cut around a random row, so none is empty. The labels only make good sources likelier."""
    values = board.problem.exact(sources)
    cuts = [(number, cut) for number, line in enumerate(values) for cut in _cuts(line)]
    if not cuts:
        return []
    owners, levels = map(np.array, zip(*cuts, strict=True))
    gains = board.given().examine(values).promise.clip(0)
    chances = np.sqrt(0.5 + gains[owners]) / np.bincount(owners)[owners]
    drawn = rng.choice(len(cuts), (_BOXES, _MOST_SIDES), p=chances / chances.sum())
    drawn_above = values[owners[drawn], rng.integers(board.problem.rows, size=(_BOXES, 1))] > levels[drawn]

    @cache
    def side(number: int, above: bool, cut: float) -> Expression:
        source = sources[number]
        if is_flag(source):  # only a number may be compared
            return source if above else apply(LESS, apply(MULTIPLY, 1, source), cut)
        return apply(GREATER if above else LESS, source, cut)

    boxes = []
    for box, (indices, sides) in enumerate(zip(drawn.tolist(), drawn_above.tolist(), strict=True)):
        tightest: dict[tuple[int, bool], float] = {}
        for index, above in islice(zip(indices, sides, strict=True), 1 + box % _MOST_SIDES):
            number, cut = cuts[index]
            tightest[number, above] = (max if above else min)(cut, tightest.get((number, above), cut))
        boxes.append(
            reduce(partial(apply, MULTIPLY), [side(*key, tightest[key]) for key in sorted(tightest)])
        )
    return boxes


def _cuts(values: Array) -> list[float]:
    """Midway between neighbouring values, at the quantiles. None if a value is undefined."""
    levels = np.unique(values)
    if len(levels) < 2 or not np.isfinite(levels).all():
        return []
    places = np.searchsorted(levels[:-2], np.quantile(values, _QUANTILES, method="lower"))
    return np.unique(0.5 * (levels[places] + levels[places + 1])).tolist()
