"""The bank: inputs and good small expressions, from which moves take their other operands."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pandas as pd

from compose.envs.blocks import Block, Extender, Group
from compose.envs.board import Board
from compose.envs.moves import Moves, survey
from compose.primitives.expression import Apply, Const, Expression, Input, Level, apply, is_flag, nodes
from compose.primitives.operators import SUBTRACT
from compose.primitives.probe import quietly

_LEVELS = 40  # the commonest categories of one column
_RESHAPED = 64  # the best inputs are reshaped
_PAIRED = 40  # and the best of those combined in pairs
_PAIRS = 400
_TRANSFORMS = 40  # vectors made from one input vector


@dataclass
class Stock:
    """The expressions that lie a move or two from the inputs. Each list is best first."""

    inputs: list[Expression] = field(default_factory=list)
    reductions: list[Expression] = field(default_factory=list)  # of vectors, and the expert's bound terms
    centred: list[Expression] = field(default_factory=list)
    reshaped: list[Expression] = field(default_factory=list)
    pairs: list[Expression] = field(default_factory=list)
    candidates: int = 0


def stock_up(board: Board) -> Stock:
    stock = Stock()
    objective, rules = board.objective, board.rules

    def best(blocks: Iterable[Block], limit: int) -> list[Expression]:
        one_group = (block._replace(group=Group.RESHAPE) for block in blocks)
        moves: Moves = survey(board, one_group, objective, limit, shares=(1.0,))
        stock.candidates += moves.candidates
        return [moves.expression(index) for index in range(len(moves))]

    def extended(extender: Extender, expressions: Iterable[Expression]) -> Iterable[Block]:
        for expression in expressions:
            for block in extender.blocks(expression, objective):
                yield block._replace(charges=block.charges + rules.charge(expression))

    with quietly():
        leaves = _leaves(board)
        ranked = best(board.blocks(leaves, Group.COLUMN), min(len(leaves), 400))
        stock.inputs = list(dict.fromkeys([*ranked, *leaves]))
        if not objective.composes_freely:
            return stock
        vectors = [leaf for leaf in stock.inputs if rules.kind(leaf).width][:_PAIRED]
        if vectors:
            with_vectors = Extender(board, vectors)
            made = (block for block in extended(with_vectors, vectors) if block.values.ndim == 3)
            transforms = best(made, _TRANSFORMS * min(len(vectors), 2))
            for sources, extender in ((vectors, with_vectors), (transforms, board.alone)):
                reduced = (block for block in extended(extender, sources) if block.values.ndim == 2)
                stock.reductions += best(reduced, 300)
        stock.reductions[:0] = _bound_terms(board)
        scalars = [leaf for leaf in stock.inputs if not rules.kind(leaf).width]
        leading = best(board.blocks([*scalars[:_RESHAPED], *stock.reductions], Group.COLUMN), _RESHAPED)
        numbers = [item for item in leading if not is_flag(item) and len(np.unique(board.values(item))) > 2]
        stock.centred = [apply(SUBTRACT, item, np.median(board.values(item))) for item in numbers]
        bent = (block for item in stock.centred for block in board.alone.applications(item, rules.kind(item)))
        bent = (block._replace(charges=block.charges + rules.charge(stock.centred[0])) for block in bent)
        stock.reshaped = best(chain(extended(board.alone, numbers), bent), 40 * len(numbers))
        partners = leading[:_PAIRED]
        pairing = Extender(board, partners, reshapes=False)
        unscaled = (block for block in extended(pairing, partners) if block.group != Group.SCALED)
        stock.pairs = best(unscaled, _PAIRS)
    return stock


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


def _bound_terms(board: Board) -> list[Expression]:
    """What the expert's column-bound primitives make, and the hints: few, so all are kept."""
    terms: list[Expression] = list(board.rules.hints)
    for primitive in board.rules.primitives:
        if all(slot.column for slot in primitive.operands) and primitive.result.shape != "vector":
            inputs = [Input(str(slot.column)) for slot in primitive.operands]
            for settings in board.rules.settings(primitive):
                terms.append(
                    Apply(primitive, primitive.arrange(inputs, [Const(value) for value in settings]))
                )
    return terms


def draw_bank(
    board: Board, stock: Stock, seeds: Sequence[Expression], rng: np.random.Generator
) -> list[Expression]:
    """The operands of one game: the best of each sort, a random share of the rest, and the seeds."""

    def some(items: Sequence[Expression], best: int, others: int) -> list[Expression]:
        rest = items[best:]
        return [*items[:best], *(rest[index] for index in np.sort(rng.permutation(len(rest))[:others]))]

    inputs = [*some(stock.inputs, 28, 12), *map(Input, sorted(board.rules.bound_inputs))]
    flags = [item for item in stock.reshaped if is_flag(item)]
    shapes = [item for item in stock.reshaped if not is_flag(item)]
    parts = [node for node in nodes(*board.rules.hints, *seeds) if isinstance(node, Apply)]
    drawn = [
        *inputs,
        *some(stock.reductions, 24, 24),
        *parts[:64],
        *some(stock.centred, 10, 4),
        *some(flags, 12, 8),
        *some(shapes, 20, 20),
        *some(stock.pairs, 60, 80),
    ]
    return list(dict.fromkeys(drawn))
