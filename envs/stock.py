"""The stock: the tree's first plies, expanded in full because that is cheap.

Every game starts from it and draws operands from it, and the finish shares weak evidence among its terms.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby

import numpy as np
import pandas as pd

from compose.envs.board import Board
from compose.envs.boxes import draw_boxes
from compose.envs.scoring.bank import Bank, Call
from compose.envs.scoring.blocks import BLOCK_VALUES, Block, Group, shortlist, stacked_call
from compose.envs.scoring.finalists import threshold
from compose.envs.scoring.objectives import Objective
from compose.envs.scoring.reshapes import Reshapes
from compose.primitives.expression import Apply, Const, Expression, Input, Level, apply, is_flag
from compose.primitives.operators import GREATER, LESS, SUBTRACT
from compose.primitives.probe import quietly

_LEVELS = 40  # the commonest categories of one column
# How many of each sort are stocked. A fit's first tenth of a second goes on these.
_LEADING = 48  # the best inputs and reductions, which are reshaped
_PAIRED = 32  # the best of those, which are combined in pairs
_RESHAPED, _PAIRS, _REDUCTIONS = 600, 500, 600
_WEIGHED_PAIRS = 200  # the pairs that the finish sees
_WIDE, _SYNERGIES = 160, 12  # inputs whose pairs are scored once more, and how many of those are stocked
_TRANSFORMS = 10  # vectors one step from an input; where there are more, the tree chooses among them
_PLAIN_TERMS = 8  # in the plain sum that a formula has to beat


@dataclass
class Stock:
    """Each list is best first."""

    inputs: list[Expression] = field(default_factory=list)  # scalars
    vectors: list[Expression] = field(default_factory=list)  # inputs too
    reductions: list[Expression] = field(default_factory=list)  # of vectors; also hints and bound terms
    leading: list[Expression] = field(default_factory=list)  # the best of the inputs and reductions
    flags: list[Expression] = field(default_factory=list)  # each side of a leading value's best threshold
    folded: list[Expression] = field(default_factory=list)  # f(x)
    reshaped: list[Expression] = field(default_factory=list)  # with a constant
    pairs: list[Expression] = field(default_factory=list)
    boxes: list[Expression] = field(default_factory=list)  # only where a formula has room for many
    plain_gain: float = 0.0  # of a weighted sum of the best few leading values

    @property
    def terms(self) -> list[Expression]:
        """The scalars for the finish to weigh."""
        parts = (
            self.inputs,
            self.reductions,
            self.folded,
            self.reshaped,
            self.pairs[:_WEIGHED_PAIRS],
            self.boxes,
        )
        return list(dict.fromkeys(chain(*parts)))


def stock_up(
    board: Board, breadth: float = 1, boxes: np.random.Generator | None = None, stock: Stock | None = None
) -> Stock:
    """Gather a stock.

    Args:
        breadth: The share of the usual numbers to stock.
        boxes: Draws the random boxes; without it there are none.
        stock: The one to fill, for a caller that may have to stop part of the way.
    """
    leading, paired, wide, pairs = (round(breadth * n) for n in (_LEADING, _PAIRED, _WIDE, _PAIRS))
    with quietly():
        stock, given = stock or Stock(), leaves(board)
        stock.vectors = [leaf for leaf in given if board.grammar.kind(leaf).width]
        scalars = [leaf for leaf in given if leaf not in stock.vectors]
        stock.inputs = list(dict.fromkeys([*_best(board, board.blocks(scalars), 2 * _WIDE), *scalars]))
        stock.reductions = list(dict.fromkeys([*_stated(board), *_reductions(board, stock, breadth)]))
        stock.leading = stock.inputs[:leading]
        if stock.reductions:
            ranked = _best(board, board.blocks([*stock.leading, *stock.reductions[: 4 * leading]]), leading)
            stock.leading = list(dict.fromkeys([*board.grammar.hints, *ranked]))
        _reshape(board, stock, round(breadth * _RESHAPED))
        stock.pairs = _best(board, _applied(board, stock.leading[:paired], stock.leading[:paired]), pairs)
        sound = [item for item in stock.leading[:_PLAIN_TERMS] if np.isfinite(board.values(item)).all()]
        plain = board.given(tuple(sound))
        stock.plain_gain = plain.gain
        if len(stock.pairs) == pairs and stock.inputs:
            # Pairs of the best columns crowd out those that only work together, so look past the former.
            every_pair = _applied(board, stock.inputs[:wide], stock.inputs[:wide])
            stock.pairs = list(dict.fromkeys([*_best(board, every_pair, _SYNERGIES, plain), *stock.pairs]))
        # A vector's best reductions are near twins that the labels picked: boxes on them only overfit.
        if boxes and not stock.vectors:
            drawn = draw_boxes(board, stock.leading, boxes)
            stock.boxes = _best(board, board.blocks(drawn), len(drawn))
    return stock


def _best(
    board: Board, blocks: Iterable[Block], limit: int, objective: Objective | None = None
) -> list[Expression]:
    # a + b and b + a each take a place, so twice as many are examined.
    return shortlist(board, blocks, objective or board.given(), limit, 2 * limit).expressions


def _reductions(board: Board, stock: Stock, breadth: float) -> list[Expression]:
    """Each vector reduced to a scalar, as it is or after one transform."""
    vectors, count = stock.vectors[:_PAIRED], round(breadth * _REDUCTIONS)
    bank = Bank(board, [*vectors, *stock.inputs[:_PLAIN_TERMS]])
    steps = [
        call.build(vector, 0)
        for vector in vectors
        for call in bank.calls(vector)
        if call.primitive.result.shape == "vector" and not (call.settings or call.choices.size)
    ]
    transforms = sorted(filter(board.grammar.allows, steps), key=board.grammar.charge)
    board.spend_on(transforms := transforms[: _TRANSFORMS * min(len(vectors), 3)])
    blocks = chain(
        _applied(board, vectors, bank.operands, alone=True), _applied(board, transforms, [], alone=True)
    )
    return _best(board, blocks, 2 * count) if vectors else []


def _reshape(board: Board, stock: Stock, count: int) -> None:
    numbers = [item for item in stock.leading if not is_flag(item) and len(np.unique(board.values(item))) > 2]
    examined = board.given().examine(board.stack(numbers))
    for item, values, split in zip(numbers, board.problem.exact(numbers), examined.splits, strict=True):
        cut = threshold(values, board.given().splits[split])
        stock.flags += [apply(GREATER, item, cut), apply(LESS, item, cut)]
    folded = _best(board, chain(board.blocks(numbers), unary(board, numbers)), 6 * len(numbers))
    stock.folded = [item for item in folded if item not in numbers]

    def with_constants() -> Iterator[Block]:
        for kind, alike in groupby(numbers, board.grammar.kind):
            reshapes = Reshapes.of(board.grammar, kind)
            # In a weighted sum, x - c is x again and x < c is x > c.
            reshapes = reshapes._replace(
                with_constant=[f for f in reshapes.with_constant if f not in (SUBTRACT, LESS)]
            )
            for item in alike:
                yield from _charged(board, item, reshapes.blocks(item, board.values(item), board.grammar))

    stock.reshaped = _best(board, with_constants(), count)


def _applied(
    board: Board, built: Sequence[Expression], operands: Sequence[Expression], alone: bool = False
) -> Iterator[Block]:
    """Each primitive that gives a scalar, on each built value. `alone` admits those of one operand."""
    bank = Bank(board, operands)
    for item in built:
        calls = [
            c for c in bank.calls(item) if c.primitive.result.shape != "vector" and (alone or c.choices.size)
        ]
        yield from _charged(board, item, bank.applied(item, board.values(item), calls))


def _charged(board: Board, built: Expression, blocks: Iterable[Block]) -> Iterator[Block]:
    return (block._replace(charges=block.charges + board.grammar.charge(built)) for block in blocks)


def unary(board: Board, scalars: Sequence[Expression]) -> Iterator[Block]:
    """Each primitive of one operand, on many scalars in one call."""

    def build(call: Call, members: list[Expression], index: int) -> Expression:
        return call.build(members[index], 0)

    by_kind: dict[object, list[Expression]] = {}
    for scalar in scalars:
        by_kind.setdefault(board.grammar.kind(scalar), []).append(scalar)
    bank, step = Bank(board), max(BLOCK_VALUES // board.problem.rows, 1)
    for alike in by_kind.values():
        for members in (alike[start : start + step] for start in range(0, len(alike), step)):
            stack, charges = board.stack(members).ravel(), np.array(list(map(board.grammar.charge, members)))
            for call in bank.calls(members[0]):
                if call.primitive.result.shape != "vector" and not call.primitive.operands[0].column:
                    values = stacked_call(
                        call.primitive, call.primitive.arrange([stack], call.settings), len(members)
                    )
                    yield Block(Group.RESHAPE, values, charges + call.charges, partial(build, call, members))


def leaves(board: Board) -> list[Expression]:
    """The inputs, with a flag for each common category."""
    found: list[Expression] = []
    for entry in board.problem.schema.fields:
        if entry.role != "category":
            found.append(Input(entry.name))
            continue
        counts = pd.Series(board.problem.inputs[entry.name]).value_counts(sort=False).sort_index()
        common = [level for level in counts.sort_values(ascending=False, kind="stable").index if level]
        found += [
            Level(entry.name, level) for level in (common[-1:] if len(counts) == 2 else common[:_LEVELS])
        ]
    return found


def _stated(board: Board) -> list[Expression]:
    """The hints, and what the expert's column-bound primitives make: few, so all are stocked."""
    grammar = board.grammar
    terms: list[Expression] = list(grammar.hints)
    for primitive in grammar.primitives:
        if all(slot.column for slot in primitive.operands) and primitive.result.shape != "vector":
            inputs = [Input(str(slot.column)) for slot in primitive.operands]
            for settings in grammar.settings(primitive):
                terms.append(Apply(primitive, primitive.arrange(inputs, list(map(Const, settings)))))
    return list(filter(grammar.allows, terms))
