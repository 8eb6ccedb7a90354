"""The board: one problem's rows, the values of expressions on them, and the first moves' operands."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from compose.envs.problem import Problem
from compose.envs.rules import Rules
from compose.envs.scoring.blocks import Block, Group
from compose.envs.scoring.extend import Extender
from compose.envs.scoring.families import Bank, Family
from compose.envs.scoring.objectives import OBJECTIVES, Objective
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Expression, evaluate
from compose.primitives.kinds import Array, Kind

_STORE_BYTES = 128 * 2**20
_BLOCK_VALUES = 2**19


class Board:
    """What all the games on one problem share."""

    ROWS = 2048  # candidates are nominated on at most this many rows, and confirmed on all

    def __init__(self, problem: Problem, rules: Rules, objective: str = "log_loss") -> None:
        if objective not in OBJECTIVES:
            raise ComposeError(f"There is no objective {objective!r}. Choose from {', '.join(OBJECTIVES)}.")
        self.problem, self.rules, self.objective_type = problem, rules, OBJECTIVES[objective]
        self.objective = self.given(())
        self._store: dict[Expression, Array] = {}
        widest = max((len(field.columns) for field in problem.schema.fields), default=1)
        self._bytes = 0
        self._noise = np.random.default_rng(1).standard_normal(problem.rows + 4 * widest).astype(np.float32)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "alone"} | {
            "_store": {},
            "_bytes": 0,
        }

    def values(self, expression: Expression) -> Array:
        """float32, for nominating. Kept within a fixed number of bytes."""
        if (values := self._store.get(expression)) is None:
            if self._bytes > _STORE_BYTES:
                self._store, self._bytes = {}, 0
            known = len(self._store)
            values = evaluate(expression, self.problem.inputs, self._store, np.float32)
            self._bytes += sum(
                [new.nbytes for new in islice(reversed(self._store.values()), len(self._store) - known)]
            )
        return values

    def given(self, kept: Sequence[Expression]) -> Objective:
        """The objective for new terms, once these are kept."""
        return self.objective_type(self.problem, self.problem.exact(kept))

    def noise(self, width: int) -> tuple[Array, Array]:
        """Fixed random directions over rows and over components, to tell vectors apart."""
        return self._noise[: self.problem.rows], np.resize(self._noise[self.problem.rows :], width)

    @cached_property
    def alone(self) -> Extender:
        """The moves that take no second operand."""
        return Extender(Bank(weakref.proxy(self), ()))  # a cycle would keep the store long after the fit

    def reductions(self, kind: Kind) -> list[Family]:
        return [
            family for family in self.alone.bank.families(kind) if family.primitive.result.shape != "vector"
        ]

    def blocks(
        self, expressions: Iterable[Expression], lane: int = 0, group: Group = Group.COLUMN
    ) -> Iterator[Block]:
        """Ready-made expressions as blocks of candidates."""
        by_kind: dict[Kind | None, list[Expression]] = {}
        for expression in expressions:
            kind = self.rules.kind(expression)
            by_kind.setdefault(kind if kind.width else None, []).append(expression)
        for shared, members in by_kind.items():
            step = max(_BLOCK_VALUES // (self.problem.rows * (shared.width if shared else 1)), 1)
            for start in range(0, len(members), step):
                chunk = members[start : start + step]
                charges = np.array([self.rules.charge(expression) for expression in chunk])
                yield Block(
                    lane, group, np.array([self.values(item) for item in chunk]), charges, chunk.__getitem__
                )
