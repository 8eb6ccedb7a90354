"""The stock: expressions a move or two from the inputs. Games start from it and draw their banks from it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain

import numpy as np
import pandas as pd

from compose.envs.board import Board
from compose.envs.boxes import draw_boxes
from compose.envs.moves import survey
from compose.envs.scoring.blocks import BLOCK_VALUES, Block, Group, stacked_call
from compose.envs.scoring.extend import Extender, Takers
from compose.envs.scoring.families import Bank, Family
from compose.envs.scoring.finalists import threshold
from compose.envs.scoring.objectives import Objective
from compose.primitives.expression import Apply, Const, Expression, Input, Level, apply, is_flag, nodes
from compose.primitives.kinds import Kind
from compose.primitives.operators import GREATER, LESS, SUBTRACT
from compose.primitives.probe import quietly

_LEVELS = 40  # the commonest categories of one column
_LEADING = 48  # the best inputs and reductions are reshaped
_PAIRED = 32  # and the best of those combined in pairs
_RESHAPED, _PAIRS, _BENT, _REDUCTIONS = 560, 500, 32, 1200  # how many of each are stocked
_WEIGHED_PAIRS = 200
_ALL_PAIRS_STOCKED = 12  # inputs
_WIDE, _SYNERGIES = 160, 12  # inputs whose pairs are scored once more, and how many of those are stocked
_TRANSFORMS = 24  # vectors made from the input vectors


@dataclass
class Stock:
    """Each list is best first."""

    inputs: list[Expression] = field(default_factory=list)
    reductions: list[Expression] = field(default_factory=list)  # of vectors; also hints and bound terms
    centred: list[Expression] = field(default_factory=list)
    flags: list[Expression] = field(default_factory=list)  # each side of an input's best threshold
    reshaped: list[Expression] = field(default_factory=list)
    pairs: list[Expression] = field(default_factory=list)
    bent: list[Expression] = field(default_factory=list)  # pairs folded over, such as square(a - b)
    boxes: list[Expression] = field(default_factory=list)  # only where a formula has room for many
    plain_gain: float = 0.0  # of a weighted sum of the best few inputs
    candidates: int = 0
    terms: dict[Expression, None] = field(default_factory=dict)  # scalars for the finishing step to weigh
    starts: list[Block] = field(default_factory=list)

    @cached_property
    def places(self) -> dict[Expression, tuple[int, int]]:
        """Where each start stands: its block, and its line there."""
        return {
            block.build(line): (number, line)
            for number, block in enumerate(self.starts)
            for line in range(len(block.values))
        }


def stock_up(
    board: Board, breadth: float = 1, bare: bool = False, boxes: np.random.Generator | None = None
) -> Stock:
    """Gather a stock.

    Args:
        breadth: The share of the usual numbers of inputs and expressions to consider.
        bare: Hold only the inputs and what the expert stated.
        boxes: Draws the random boxes; without it there are none.
    """
    with quietly():
        stock = _Gatherer(board, breadth).gather(bare, boxes)
        scalars = [leaf for leaf in stock.inputs if not board.rules.kind(leaf).width]
        stock.terms = dict.fromkeys(
            [*scalars, *stock.reductions, *stock.reshaped, *stock.pairs[:_WEIGHED_PAIRS], *stock.boxes]
        )
        stock.starts = [
            *board.blocks(stock.inputs, 0, Group.COLUMN),
            *board.blocks([*stock.centred, *stock.flags, *stock.reshaped[:120]], 1, Group.RESHAPE),
            *board.blocks([*stock.reductions[:300], *stock.pairs, *stock.bent], 2, Group.COMPOSED),
        ]
    return stock


class _Gatherer:
    """Fills a stock, with the same block scoring as any move."""

    def __init__(self, board: Board, breadth: float) -> None:
        self.board, self.rules, self.stock, self.breadth = board, board.rules, Stock(), breadth
        self._orders: set[float] = set()

    def gather(self, bare: bool, boxes: np.random.Generator | None) -> Stock:
        board, stock = self.board, self.stock
        leaves = _leaves(board)
        stock.inputs = list(
            dict.fromkeys([*self._best(board.blocks(leaves), min(len(leaves), 400)), *leaves])
        )
        stock.reductions = _stated(board)
        if bare or not board.objective.composes_freely:
            return stock
        scalars = [leaf for leaf in stock.inputs if not self.rules.kind(leaf).width]
        most, paired, wide, pairs = (round(self.breadth * n) for n in (_LEADING, _PAIRED, _WIDE, _PAIRS))
        leading = scalars[:most]
        stock.reductions = list(dict.fromkeys([*stock.reductions, *self._reductions()]))
        if stock.reductions:
            ranked = self._best(board.blocks([*leading, *stock.reductions]), most)
            leading = list(dict.fromkeys([*self.rules.hints, *ranked]))
        self._reshape(
            [item for item in leading if not is_flag(item) and len(np.unique(board.values(item))) > 2]
        )
        # a + b and b + a each take a place, hence the spare ones.
        stock.pairs = self._best(self._applied(leading[:paired], leading[:paired]), pairs, spare=2)
        plain = board.given([item for item in leading[:8] if np.isfinite(board.values(item)).all()])
        stock.plain_gain = plain.gain
        if len(scalars) > _ALL_PAIRS_STOCKED:
            # Pairs of the best columns crowd out those that only work together, so look past the former.
            every_pair = self._applied(scalars[:wide], scalars[:wide])
            synergies = self._best(every_pair, _SYNERGIES, spare=2, objective=plain)
            stock.pairs = list(dict.fromkeys([*synergies, *stock.pairs]))
        stock.bent = self._best(_unary(board, stock.pairs), _BENT, new_order=True)
        # A vector's best reductions are near twins that the labels picked: boxes on them only overfit.
        if boxes and len(scalars) == len(leaves):
            drawn = draw_boxes(board, leading, boxes)
            stock.boxes = self._best(board.blocks(drawn), len(drawn))
        return stock

    def _reductions(self) -> list[Expression]:
        """Each vector reduced to a scalar, as it is or after one transform."""
        vectors = [leaf for leaf in self.stock.inputs if self.rules.kind(leaf).width][:_PAIRED]
        if not vectors:
            return []
        made = self._applied(vectors, vectors, alone=True)
        transforms = self._best((block for block in made if block.values.ndim == 3), _TRANSFORMS)
        found: list[Expression] = []
        for sources, operands in ((vectors, vectors), (transforms, [])):
            made = self._applied(sources, operands, alone=True)
            found += self._best((block for block in made if block.values.ndim == 2), _REDUCTIONS)
        return self._best(self.board.blocks(found), len(found))

    def _reshape(self, numbers: list[Expression]) -> None:
        board, stock = self.board, self.stock
        for item, values in zip(numbers, board.problem.exact(numbers), strict=True):
            stock.centred.append(apply(SUBTRACT, item, np.median(values)))
            cut = threshold(values, board.problem)
            stock.flags += [apply(GREATER, item, cut), apply(LESS, item, cut)]
        folded = self._best(chain(board.blocks(numbers), _unary(board, numbers)), 6 * len(numbers))
        shapes = self._best(
            chain.from_iterable(map(self._with_constants, numbers)), round(self.breadth * _RESHAPED)
        )
        folded += self._best(_unary(board, stock.centred), 2 * len(numbers), new_order=True)
        known = set(numbers)
        stock.reshaped = [item for item in [*folded, *shapes] if item not in known]

    def _best(
        self,
        blocks: Iterable[Block],
        limit: int,
        spare: float = 1,
        new_order: bool = False,
        objective: Objective | None = None,
    ) -> list[Expression]:
        """The best distinct candidates. `new_order` skips those that sort the rows as an earlier one does."""
        one_lane = (block._replace(lane=0) for block in blocks)
        listed = 4 * limit if new_order else limit
        moves = survey(self.board, one_lane, objective or self.board.objective, listed, (0.8 * spare,))
        self.stock.candidates += moves.candidates
        chosen = [
            index for index, order in enumerate(moves.orders) if not (new_order and order in self._orders)
        ]
        self._orders.update(moves.orders)
        return [moves.expression(index) for index in chosen[:limit]]

    def _applied(
        self, expressions: Sequence[Expression], operands: Sequence[Expression], alone: bool = False
    ) -> Iterator[Block]:
        """Each primitive on each expression and operand. `alone` admits those that take no operand."""
        extender = Extender(Bank(self.board, operands))
        for expression in expressions:
            families = [item for item in extender.plan(expression).families if alone or item[1].arrays]
            yield from self._charged(expression, extender.applications(expression, families))

    def _with_constants(self, expression: Expression) -> Iterator[Block]:
        constant, rate, _ = self.board.alone.plan(expression).takers
        # In a weighted sum, x - c is x again and x < c is x > c.
        takers = Takers.of([item for item in constant if item not in (SUBTRACT, LESS)], rate, self.rules)
        return self._charged(expression, self.board.alone.constants(expression, takers))

    def _charged(self, expression: Expression, blocks: Iterable[Block]) -> Iterator[Block]:
        return (block._replace(charges=block.charges + self.rules.charge(expression)) for block in blocks)


def _unary(board: Board, expressions: Sequence[Expression]) -> Iterator[Block]:
    """Each one-operand primitive on many expressions in one call."""
    by_kind: dict[Kind, list[Expression]] = {}
    for expression in expressions:
        by_kind.setdefault(board.rules.kind(expression), []).append(expression)

    def build(family: Family, members: list[Expression], index: int) -> Expression:
        return family.build(members[index], 0)

    step = max(BLOCK_VALUES // board.problem.rows, 1)
    for kind, alike in by_kind.items():
        for start in range(0, 0 if kind.width else len(alike), step):
            members = alike[start : start + step]
            stack = np.concatenate([board.values(member) for member in members])
            charges = np.array([board.rules.charge(member) for member in members])
            for family in board.reductions(kind):
                values = stacked_call(
                    family.primitive, family.primitive.arrange([stack], family.settings), len(members)
                )
                yield Block(
                    0, Group.RESHAPE, values, charges + family.charges, partial(build, family, members)
                )


def _leaves(board: Board) -> list[Expression]:
    leaves: list[Expression] = []
    for entry in board.problem.schema.fields:
        if entry.role != "category":
            leaves.append(Input(entry.name))
            continue
        counts = pd.Series(board.problem.inputs[entry.name]).value_counts(sort=False).sort_index()
        common = [level for level in counts.sort_values(ascending=False, kind="stable").index if level][
            :_LEVELS
        ]
        leaves += [Level(entry.name, level) for level in (common[-1:] if len(counts) == 2 else common)]
    return leaves


def _stated(board: Board) -> list[Expression]:
    """The hints, and what the expert's column-bound primitives make: few, so all are stocked."""
    terms: list[Expression] = list(board.rules.hints)
    for primitive in board.rules.primitives:
        if all(slot.column for slot in primitive.operands) and primitive.result.shape != "vector":
            inputs = [Input(str(slot.column)) for slot in primitive.operands]
            kinds = tuple(map(board.rules.kind, inputs))
            for settings in board.rules.settings(primitive):
                if board.rules.result(primitive, kinds, settings):
                    terms.append(
                        Apply(primitive, primitive.arrange(inputs, [Const(value) for value in settings]))
                    )
    return terms


def draw_bank(
    board: Board, stock: Stock, seeds: Sequence[Expression], rng: np.random.Generator, extra: int
) -> Bank:
    """The operands of one game: the best of each sort, a random share of the rest, and the seeds' parts."""

    def some(items: Sequence[Expression], best: int, others: int) -> list[Expression]:
        rest = items[best:]
        return [
            *items[:best],
            *(rest[index] for index in np.sort(rng.permutation(len(rest))[:others]).tolist()),
        ]

    drawn = [
        *map(Input, sorted(board.rules.bound_inputs)),
        *some(stock.inputs, 28, 12),
        *some(stock.reductions, 24, 24),
        *[node for node in nodes(*board.rules.hints, *seeds) if isinstance(node, Apply)][:48],
        *stock.pairs[:_SYNERGIES],
        *some(stock.flags, 12, 8),
        *some(stock.centred, 10, 4),
        *some(stock.reshaped[:60], 16, 16),
        *some(stock.bent, 16, 8),
        *some(stock.pairs, 40, 0),
        *some(stock.reshaped[60:], 16, 24),
        *some(stock.pairs[40:], 60, 220),
    ]
    drawn += some([*stock.pairs, *stock.reshaped], 0, extra) if extra else []
    return Bank(board, list(dict.fromkeys(drawn)))
