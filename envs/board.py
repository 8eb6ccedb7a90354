"""The board: one problem's rows, the values of expressions on them, and the count of work done."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from compose.envs.grammar import Grammar
from compose.envs.problem import Problem
from compose.envs.scoring.blocks import BLOCK_VALUES, Block, Group
from compose.envs.scoring.objectives import Objective
from compose.primitives.expression import Apply, Expression, evaluate
from compose.primitives.kinds import Array

_STORE_BYTES = 96 * 2**20
_KEPT_SUMS = 256  # objectives remembered, each for one tuple of kept terms
_PREVIEW_ROWS = 32  # enough to tell a separating reduction from luck; 28 to 40 solve the same tasks

# Work is counted, never timed, in units of about a microsecond.
_CALL_WORK = 6.0
_VALUE_WORK = 0.001
_VECTOR_STEP = (
    6  # a value of a vector step, such as a Fourier transform, costs as much as this many plain ones
)


class Board:
    ROWS = 2048  # candidates are nominated on at most this many rows, and confirmed on all

    def __init__(self, problem: Problem, grammar: Grammar) -> None:
        self.problem, self.grammar = problem, grammar
        self.work, self.candidates = 0.0, 0
        self._objectives: dict[tuple[Expression, ...], Objective] = {}
        self._store: dict[Expression, Array] = {}
        self._bytes = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Board, (self.problem, self.grammar)

    def spend(self, values: int = 0, calls: int = 1, candidates: int = 0) -> None:
        """Count work. What is counted must not depend on any cache, or workers would count otherwise."""
        self.work += calls * _CALL_WORK + values * _VALUE_WORK
        self.candidates += candidates

    def count_from(self, work: float, candidates: int) -> tuple[float, int]:
        """Set the counts, and return the old ones."""
        old, (self.work, self.candidates) = (self.work, self.candidates), (work, candidates)
        return old

    def spend_on(self, steps: Collection[Expression], times: int = 1) -> None:
        """Count the work of computing these steps from their operands."""
        operands = [operand for step in steps if isinstance(step, Apply) for operand in step.arguments]
        widths = sum(self.grammar.kind(operand).width for operand in operands)
        self.spend(times * self.problem.rows * (len(steps) + _VECTOR_STEP * widths), 2 * times * len(steps))

    def values(self, expression: Expression) -> Array:
        """float32, for nominating. Kept within a fixed number of bytes."""
        if (values := self._store.get(expression)) is None:
            if self._bytes > _STORE_BYTES:
                self._store, self._bytes = {}, 0
            known = len(self._store)
            values = evaluate(expression, self.problem.inputs, self._store, np.float32)
            new = islice(reversed(self._store.values()), len(self._store) - known)
            self._bytes += sum([each.nbytes + 256 for each in new])
        return values

    def given(self, kept: tuple[Expression, ...] = ()) -> Objective:
        """The objective for new terms, once these are kept."""
        if kept not in self._objectives:
            if len(self._objectives) > _KEPT_SUMS:
                self._objectives.clear()
            self._objectives[kept] = Objective(self.problem, self.problem.exact(kept))
        return self._objectives[kept]

    @cached_property
    def preview(self) -> Board:
        """A board on a part of the rows, where costly candidates are tried first."""
        rows = max(_PREVIEW_ROWS, 8 * len(self.problem.likelihood.shares), self.problem.rows // 8)
        return Board(self.problem.sample(rows, np.random.default_rng(0)), self.grammar)

    def blocks(self, expressions: Iterable[Expression], group: Group = Group.COLUMN) -> Iterator[Block]:
        """Ready-made scalars as blocks of candidates."""
        pending, step = iter(expressions), max(BLOCK_VALUES // self.problem.rows, 1)
        while chunk := list(islice(pending, step)):
            self.spend(calls=len(chunk))
            charges = np.array([self.grammar.charge(expression) for expression in chunk])
            yield Block(group, self.stack(chunk), charges, chunk.__getitem__)

    def stack(self, scalars: Sequence[Expression]) -> Array:
        return np.array([self.values(item) for item in scalars], np.float32).reshape(-1, self.problem.rows)
