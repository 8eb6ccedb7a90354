"""A block is many candidates made by one call of a primitive. A shortlist is the best few of many blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from compose.envs.scoring.kernel import LOG, SIGN, VALUE, VIEWS
from compose.envs.scoring.objectives import CHARGE_RATE, Objective, Slopes
from compose.primitives.expression import Expression
from compose.primitives.kinds import Array
from compose.primitives.spec import Primitive

if TYPE_CHECKING:
    from compose.envs.board import Board

BLOCK_VALUES = 196_608  # large enough to hide the cost of a call, small enough to stay in the cache
MAX_TERM_SIZE = 36  # nodes
_SORTING = 8  # a sorted value costs as much as this many that are only passed over


class Group(IntEnum):
    """Sorts of move."""

    RESHAPE = 0  # takes no other operand
    CONSTANT = 1  # brings in a constant
    COLUMN = 2  # starts from a plain input
    COMPOSED = 3  # takes other operands
    SCALED = 4  # multiplies another operand by a constant first
    REPEAT = 5  # takes its own chain, repeated on another input or with another setting
    REMOVE = 6  # drops a step


class Block(NamedTuple):
    group: Group
    values: Array  # float32 (candidates, rows)
    charges: Array  # an estimate for each candidate; the grammar has the last word
    build: Callable[[int], Expression]


class Scored(NamedTuple):
    """Expressions, best first. Each field has one entry an expression."""

    expressions: list[Expression]
    promise: Array  # the gain that it should bring; for a vector, the net gain of its best reduction
    charges: Array
    gains: Array  # (expressions, VIEWS)
    orders: Array  # equal for expressions that sort the rows alike, or in reverse
    keys: Array  # equal for expressions whose outputs are equal
    groups: Array

    def take(self, indices: Sequence[int] | Array) -> Scored:
        chosen = np.asarray(indices, np.intp)
        return Scored([self.expressions[i] for i in chosen.tolist()], *(part[chosen] for part in self[1:]))

    @staticmethod
    def joined(parts: Sequence[Scored]) -> Scored:
        if len(parts) == 1:
            return parts[0]
        expressions = [expression for part in parts for expression in part.expressions]
        return Scored(expressions, *map(np.concatenate, list(zip(NOTHING, *parts, strict=True))[1:]))


_NONE = np.empty(0)
NOTHING = Scored([], _NONE, _NONE, np.empty((0, VIEWS)), _NONE, _NONE, np.empty(0, np.intp))


def shortlist(
    board: Board,
    blocks: Iterable[Block],
    objective: Objective,
    limit: int,
    examined: int | None = None,
    slopes: list[Slopes] | None = None,
    new_order: bool = False,
    least: float = -np.inf,
) -> Scored:
    """The best distinct candidates that the grammar allows.

    Args:
        examined: How many to sort and examine, of those that one quick pass nominates.
        slopes: Nominate by these, not by the objective's own.
        new_order: Keep only one of the candidates that sort the rows alike.
        least: The score that a candidate must pass.
    """
    room, floor = examined or limit + limit // 2, -np.inf
    sources: list[Block] = []
    held: list[tuple[Array, ...]] = []  # scores, values, charges, blocks, and places in them
    count = 0
    for block in blocks:
        values = block.values
        scores = objective.nominate(values, slopes)[:, : SIGN + 1].max(axis=1) - CHARGE_RATE * block.charges
        board.spend(values.size * len(objective.splits), candidates=len(values))
        if len(places := np.flatnonzero(scores > floor)):
            numbers = np.full(len(places), len(sources))
            held.append((scores[places], values[places], block.charges[places], numbers, places))
            sources.append(block._replace(values=values[:0].copy()))
            if (count := count + len(places)) > 3 * room:
                held, count = [_best(held, room)], room
                floor = held[0][0].min()
    if not held:
        return NOTHING
    _, values, charges, numbers, places = _best(held, room)
    found = objective.examine(values)
    board.spend(_SORTING * values.size * len(objective.splits))
    shapes = np.rint(300 * np.log(np.abs(found.gains[:, VALUE] + 2 * found.gains[:, LOG]) + 1e-3))
    keys, orders = found.orders + shapes / 65536, np.abs(found.orders)
    marks, seen = (orders if new_order else keys).tolist(), set()
    chosen: dict[Expression, int] = {}
    scores = found.promise - CHARGE_RATE * charges
    for index in np.argsort(-scores, kind="stable").tolist():
        if len(chosen) == limit or not scores[index] > least:
            break
        if marks[index] not in seen:
            expression = sources[numbers[index]].build(int(places[index]))
            if expression.size <= MAX_TERM_SIZE and board.grammar.allows(expression):
                seen.add(marks[index])
                chosen[expression] = index
    board.spend(calls=8 + 3 * len(chosen))
    if not chosen:
        return NOTHING
    lines = np.array(list(chosen.values()), np.intp)
    groups = np.array([sources[number].group for number in numbers[lines].tolist()], np.intp)
    charges = np.array([board.grammar.charge(expression) for expression in chosen])
    scored = Scored(
        list(chosen), found.promise[lines], charges, found.gains[lines], orders[lines], keys[lines], groups
    )
    return scored.take(np.argsort(CHARGE_RATE * charges - scored.promise, kind="stable"))


def _best(held: list[tuple[Array, ...]], room: int) -> tuple[Array, ...]:
    parts = tuple(map(np.concatenate, zip(*held, strict=True)))
    if len(parts[0]) <= room:
        return parts
    kept = np.sort(np.argpartition(-parts[0], room)[:room])
    return tuple(part[kept] for part in parts)


def tiled(values: Array, count: int) -> Array:
    """The rows `count` times over, end to end: an operand for a call on that many candidates."""
    return values if count == 1 else values[None].repeat(count, axis=0).reshape(-1, *values.shape[1:])


def stacked_call(primitive: Primitive, arguments: Sequence[Any], count: int) -> Array:
    """Call a primitive on the rows of `count` candidates laid end to end, and part them again."""
    result = np.ascontiguousarray(primitive(*arguments), np.float32)
    return result.reshape(count, -1, *result.shape[1:])
