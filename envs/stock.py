"""The stock: expressions a move or two from the inputs. Games start from it and draw their banks from it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from compose.envs.blocks import BLOCK_VALUES, Block, Group, stacked_call
from compose.envs.board import Board
from compose.envs.extend import Extender, Takers
from compose.envs.families import Bank, Family
from compose.envs.finalists import threshold
from compose.envs.moves import survey
from compose.primitives.expression import Apply, Const, Expression, Input, Level, apply, is_flag, nodes
from compose.primitives.kinds import Kind
from compose.primitives.operators import GREATER, LESS, SUBTRACT
from compose.primitives.probe import quietly

_LEVELS = 40  # the commonest categories of one column
_LEADING = 48  # the best inputs and reductions are reshaped
_PAIRED = 32  # and the best of those combined in pairs
_RESHAPED, _PAIRS, _BENT, _REDUCTIONS = 560, 360, 32, 1200  # how many of each are stocked
_WEIGHED_PAIRS = 200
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
    candidates: int = 0
    terms: dict[Expression, None] = field(
        default_factory=dict
    )  # the scalars that the finishing step may weigh
    starts: list[Block] = field(default_factory=list)


def stock_up(board: Board) -> Stock:
    with quietly():
        stock = _gather(board)
        scalars = [leaf for leaf in stock.inputs if not board.rules.kind(leaf).width]
        stock.terms = dict.fromkeys(
            [*scalars, *stock.reductions, *stock.reshaped, *stock.pairs[:_WEIGHED_PAIRS]]
        )
        stock.starts = [
            *board.blocks(stock.inputs, 0, Group.COLUMN),
            *board.blocks([*stock.centred, *stock.flags, *stock.reshaped[:120]], 1, Group.RESHAPE),
            *board.blocks([*stock.reductions[:300], *stock.pairs, *stock.bent], 2, Group.COMPOSED),
        ]
    return stock


def _gather(board: Board) -> Stock:
    stock, rules, objective = Stock(), board.rules, board.objective
    orders: set[float] = set()

    def best(
        blocks: Iterable[Block], limit: int, new_order: bool = False, spare: float = 1
    ) -> list[Expression]:
        """The best distinct candidates. `new_order` skips those that sort the rows as an earlier one does."""
        moves = survey(
            board,
            (block._replace(lane=0) for block in blocks),
            objective,
            4 * limit if new_order else limit,
            (0.8 * spare,),
        )
        stock.candidates += moves.candidates
        chosen = [index for index, order in enumerate(moves.orders) if not (new_order and order in orders)][
            :limit
        ]
        orders.update(moves.orders)
        return [moves.expression(index) for index in chosen]

    def charged(expression: Expression, blocks: Iterable[Block]) -> Iterator[Block]:
        return (block._replace(charges=block.charges + rules.charge(expression)) for block in blocks)

    def applied(
        expressions: Sequence[Expression], operands: Sequence[Expression], alone: bool
    ) -> Iterator[Block]:
        extender = Extender(Bank(board, operands))
        for expression in expressions:
            families = [item for item in extender.plan(expression).families if alone or item[1].arrays]
            yield from charged(expression, extender.applications(expression, families))

    def with_constants(expression: Expression) -> Iterator[Block]:
        constant, rate, _ = board.alone.plan(expression).takers
        takers = Takers.of(
            [primitive for primitive in constant if primitive not in (SUBTRACT, LESS)], rate, rules
        )
        return charged(expression, board.alone.constants(expression, takers))

    leaves = _leaves(board)
    stock.inputs = list(dict.fromkeys([*best(board.blocks(leaves), min(len(leaves), 400)), *leaves]))
    if not objective.composes_freely:
        return stock
    stock.reductions = _stated(board)
    if vectors := [leaf for leaf in stock.inputs if rules.kind(leaf).width][:_PAIRED]:
        transforms = best(
            (block for block in applied(vectors, vectors, True) if block.values.ndim == 3), _TRANSFORMS
        )
        for sources, operands in ((vectors, vectors), (transforms, [])):
            reduced = (block for block in applied(sources, operands, True) if block.values.ndim == 2)
            stock.reductions += best(reduced, _REDUCTIONS)
    scalars = [leaf for leaf in stock.inputs if not rules.kind(leaf).width]
    leading = scalars[:_LEADING]
    if stock.reductions:
        ranked = best(board.blocks(stock.reductions), len(stock.reductions))
        stock.reductions = list(dict.fromkeys([*_stated(board), *ranked]))
        leading = list(
            dict.fromkeys([*board.rules.hints, *best(board.blocks([*leading, *ranked[:_LEADING]]), _LEADING)])
        )
    numbers = [item for item in leading if not is_flag(item) and len(np.unique(board.values(item))) > 2]
    for item, values in zip(numbers, board.exact(numbers), strict=True):
        stock.centred.append(apply(SUBTRACT, item, np.median(values)))
        cut = threshold(values, board.problem)
        stock.flags += [apply(GREATER, item, cut), apply(LESS, item, cut)]
    folded = best(chain(board.blocks(numbers), _unary(board, numbers)), 6 * len(numbers))
    shapes = best(chain.from_iterable(map(with_constants, numbers)), _RESHAPED)
    folded += best(_unary(board, stock.centred), 2 * len(numbers), new_order=True)
    stock.reshaped = [item for item in [*folded, *shapes] if item not in numbers]
    stock.pairs = best(
        applied(leading[:_PAIRED], leading[:_PAIRED], False), _PAIRS, spare=2
    )  # a + b and b + a each take a slot
    stock.bent = best(_unary(board, stock.pairs), _BENT, new_order=True)
    return stock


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


def draw_bank(board: Board, stock: Stock, seeds: Sequence[Expression], rng: np.random.Generator) -> Bank:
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
        *some(stock.flags, 12, 8),
        *some(stock.centred, 10, 4),
        *some(stock.reshaped[:60], 16, 16),
        *some(stock.bent, 16, 8),
        *some(stock.pairs, 40, 0),
        *some(stock.reshaped[60:], 16, 24),
        *some(stock.pairs[40:], 60, 220),
    ]
    return Bank(board, list(dict.fromkeys(drawn)))
