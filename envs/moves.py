"""Positions, and the moves between them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from compose.envs.scoring.blocks import Group, Scored
from compose.primitives.expression import Expression
from compose.primitives.formula import to_text
from compose.primitives.kinds import Array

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


@dataclass(frozen=True, slots=True)
class State:
    """A position. It is a value: share it, hash it, never copy it.

    Every node of `current` is a built value, and a move may apply a primitive to any of them.
    """

    kept: tuple[Expression, ...]
    current: Expression | None
    moves_left: int


class Move(NamedTuple):
    verb: Literal["start", "extend", "keep", "stop"]
    expression: Expression | None = None  # the current expression after a start or an extension

    def __str__(self) -> str:
        return self.verb if self.expression is None else f"{self.verb} {to_text(self.expression)}"


KEEP, STOP = Move("keep"), Move("stop")


@dataclass(eq=False)
class Moves:
    """Scored moves, best first. Each array has one entry a move."""

    verb: Literal["start", "extend"]
    scored: Scored
    scores: Array  # promise less the charge, in the objective's units
    vectors: Array  # True where the result is a vector
    full_score: float
    parent_score: float = 0.0  # of the expression that they extend, once its constants are tuned
    parent_charge: float = 0.0

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: int) -> Move:
        return Move(self.verb, self.scored.expressions[index])

    @property
    def charges(self) -> Array:
        return self.scored.charges

    @property
    def keys(self) -> list[float]:
        """Equal for moves whose results sort the rows alike."""
        return self.scored.orders.tolist()

    @cached_property
    def features(self) -> Array:
        """float32 (moves, len(FEATURES)): what each move does to the data, in terms that suit any table."""
        table = np.zeros((len(self), len(FEATURES)), np.float32)
        table[:, 0] = self.scores / self.full_score
        table[:, 1] = (self.scores - self.parent_score) / self.full_score
        table[:, 2:7] = self.scored.gains / self.full_score
        table[:, 7] = self.charges / 30
        table[:, 8] = (self.charges - self.parent_charge) / 15
        table[:, 9] = 1 / np.arange(1, len(self) + 1)
        table[:, 10] = self.verb == "start"
        table[:, 11] = self.vectors
        table[np.arange(len(self)), 12 + self.scored.groups] = 1
        return table.clip(-2, 2)
