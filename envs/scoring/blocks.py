"""A block: many candidates made by one call of a primitive."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from compose.primitives.expression import Expression
from compose.primitives.kinds import Array
from compose.primitives.spec import Primitive

BLOCK_VALUES = 196_608  # large enough to hide the cost of a call, small enough to stay in the cache


class Group(IntEnum):
    """Sorts of move."""

    RESHAPE = 0  # takes no other operand
    CONSTANT = 1  # brings in a constant
    COLUMN = 2  # starts from a plain input
    COMPOSED = 3  # takes operands from the bank
    SCALED = 4  # multiplies an operand from the bank by a constant first


class Block(NamedTuple):
    lane: int  # each lane has its own places on a shortlist, which keeps the list varied
    group: Group
    values: Array  # float32 (candidates, rows), or (candidates, rows, width) for vectors
    charges: Array  # of each candidate, beyond the charge of the expression that it extends
    build: Callable[[int], Expression]
    width: int = 0  # of the vectors that were read to make it


def stacked_call(primitive: Primitive, arguments: Sequence[Any], count: int, by_row: bool = False) -> Array:
    """Call a primitive on the rows of `count` candidates laid end to end, and part them again."""
    result = np.ascontiguousarray(primitive(*arguments), np.float32)
    if by_row:
        return result.reshape(-1, count).T
    return result.reshape(count, -1) if result.ndim == 1 else result.reshape(count, -1, result.shape[1])


def keep_blocks_on_the_heap() -> None:
    """glibc gives freed blocks back to the system, at a page fault for every 4 KB on their next use, until
    it has seen a larger one freed. In a fresh process, such as a worker, that would halve the speed.
    """
    np.empty(24 * 2**20, np.uint8)
