"""Moves, and the scoring that turns blocks of candidates into a varied best few."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from compose.envs.scoring import kernel
from compose.envs.scoring.blocks import Block, Group
from compose.envs.scoring.kernel import VIEWS
from compose.envs.scoring.objectives import Objective, assess
from compose.primitives.expression import Expression
from compose.primitives.formula import to_text
from compose.primitives.kinds import Array

if TYPE_CHECKING:
    from compose.envs.board import Board

_BLOCK_WORK = 100  # what a call costs beyond its candidates, in candidates
_REDUCTIONS = 12  # tried on a vector to score it

FEATURES = (
    "score",
    "improvement",
    "value gain",
    "log gain",
    "sign gain",
    "rank gain",
    "threshold gain",
    "charge",
    "added charge",
    "place",
    "starts",
    "is vector",
    *(f"{group.name.lower()} move" for group in Group),
)


class Move(NamedTuple):
    verb: Literal["start", "extend", "keep", "stop"]
    expression: Expression | None = None  # the current expression after a start or an extension

    def __str__(self) -> str:
        return self.verb if self.expression is None else f"{self.verb} {to_text(self.expression)}"


KEEP, STOP = Move("keep"), Move("stop")


class _Origins(NamedTuple):
    """Which block each move came from."""

    numbers: list[int]  # of the moves, among all the candidates scored
    starts: list[int]  # the number of each block's first candidate
    sources: list[tuple[Callable[[int], Expression], Group]]

    def locate(self, index: int) -> tuple[tuple[Callable[[int], Expression], Group], int]:
        block = bisect_right(self.starts, self.numbers[index]) - 1
        return self.sources[block], self.numbers[index] - self.starts[block]


@dataclass(eq=False)
class Moves:
    """Scored moves, best first. Each array has one entry a move; expressions are built on demand."""

    verb: Literal["start", "extend"]
    scores: Array  # promise less the charge, in the objective's units
    gains: Array  # (moves, views)
    charges: Array
    keys: list[float]  # equal for moves whose outputs are equal
    orders: list[float]  # equal for moves that sort the rows alike
    vectors: list[bool]  # True where the result is a vector
    candidates: int  # how many were scored to find these
    work: int  # their cost, in candidates of one scalar operation
    full_score: float
    origins: _Origins
    parent_score: Callable[[], float] = float  # only the features need it
    parent_charge: float = 0.0

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> Move:
        return Move(self.verb, self.expression(index))

    def expression(self, index: int) -> Expression:
        (build, _), place = self.origins.locate(index)
        return build(place)

    @property
    def groups(self) -> Array:
        return np.array([self.origins.locate(index)[0][1] for index in range(len(self))], np.intp)

    @cached_property
    def features(self) -> Array:
        """float32 (moves, len(FEATURES)): what each move does to the data, in terms that suit any table."""
        table = np.zeros((len(self), len(FEATURES)), np.float32)
        table[:, 0] = self.scores / self.full_score
        table[:, 1] = (self.scores - self.parent_score()) / self.full_score
        table[:, 2:7] = self.gains / self.full_score
        table[:, 7] = self.charges / 30
        table[:, 8] = (self.charges - self.parent_charge) / 15
        table[:, 9] = 1 / np.arange(1, len(self) + 1)
        table[:, 10] = self.verb == "start"
        table[:, 11] = self.vectors
        table[np.arange(len(self)), 12 + self.groups] = 1
        return table.clip(-2, 2)


def survey(
    board: Board,
    blocks: Iterable[Block],
    objective: Objective,
    limit: int,
    shares: tuple[float, ...],
    verb: Literal["start", "extend"] = "extend",
    base_charge: float = 0.0,
) -> Moves:
    """Score every block, keep the best few of each lane, and examine those more closely."""
    edges = _edges(shares, limit)
    ranking = np.full(edges[-1], -np.inf)
    notes = np.empty((edges[-1], VIEWS + 2))
    rows = np.empty((edges[-1], board.problem.rows), np.float32)
    rate, nominate = objective.charge_rate, objective.nominate
    starts, sources = [], []
    vector_keys: dict[int, float] = {}
    count = extra = work = 0
    gains = np.empty((512, VIEWS))
    for lane, group, values, charges, build, width in blocks:
        size = len(values)
        if values.ndim == 3:
            keys = np.round(np.einsum("mnk,n,k->m", values, *board.noise(values.shape[2])), 3)
            vector_keys.update(zip(range(count, count + size), keys.tolist(), strict=True))
            width = max(width, values.shape[2])
            values, tried = _best_reductions(board, values, build, objective)
            extra += tried
            work += tried * (_BLOCK_WORK + width // 4)
        if size > len(gains):
            gains = np.empty((size, VIEWS))
        nominate(values, gains)
        kernel.shortlist(
            values, gains, charges, rate, count, edges[lane], edges[lane + 1], ranking, notes, rows
        )
        starts.append(count)
        sources.append((build, group))
        count += size
        work += _BLOCK_WORK + size * (1 + width // 4)
        del values  # so that the next block takes the same memory, which is in the cache
    filled = ranking > -np.inf
    if not filled.all():
        notes, rows = notes[filled], rows[filled]
    gains, charges = notes[:, :VIEWS].copy(), notes[:, VIEWS] + base_charge
    results = objective.examine(rows, gains)
    scores = results[0] - rate * charges
    ids, keys = notes[:, VIEWS + 1].astype(np.intp).tolist(), results[2].tolist()
    distinct: dict[float, int] = {}
    for slot in (-scores).argsort(kind="stable").tolist():
        distinct.setdefault(vector_keys.get(ids[slot], keys[slot]), slot)
    order = list(distinct.values())[:limit]
    chosen, slots = [ids[slot] for slot in order], np.array(order, np.intp)
    return Moves(
        verb,
        scores[slots],
        gains[slots],
        charges[slots],
        list(distinct)[:limit],
        results[1, slots].tolist(),
        [number in vector_keys for number in chosen],
        count + extra,
        work + 20 * _BLOCK_WORK,
        objective.full_score,
        _Origins(chosen, starts, sources),
    )


@lru_cache(maxsize=256)
def _edges(shares: tuple[float, ...], limit: int) -> list[int]:
    """Where each lane's slots begin. A quarter are spare, since twins take slots too."""
    return [0, *accumulate(max(round(1.25 * share * limit), 1) if share else 0 for share in shares)]


def _best_reductions(
    board: Board, vectors: Array, build: Callable[[int], Expression], objective: Objective
) -> tuple[Array, int]:
    """A vector has no gain of its own, so its best reduction stands in for it."""
    count, rows, width = vectors.shape
    stacked = vectors.reshape(-1, width)
    families = board.reductions(board.rules.kind(build(0)))
    # Without any reduction, a component keeps the vector in play for a later move.
    results = [stacked[:, 0]]
    for family in families[:: len(families) // _REDUCTIONS + 1]:
        results.append(family.primitive(*family.primitive.arrange([stacked], family.settings)))
    block = np.concatenate(results, dtype=np.float32).reshape(-1, rows)
    best = assess(objective, block).reshape(-1, count).argmax(axis=0)
    return block[best * count + np.arange(count)], len(block) - count
