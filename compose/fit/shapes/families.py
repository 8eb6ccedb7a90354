"""A family is the terms that one primitive can make of one input: some drawn ones, and a way to tune them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from compose.primitives.expression import Expression
from compose.primitives.kinds import Array
from compose.primitives.program import TERM_OVERHEAD
from compose.primitives.spec import Primitive


class Namer(Protocol):
    def __call__(self, parent: Primitive, learnt: Any, channels: int = 1) -> Primitive: ...


class Family(ABC):
    """Values are float32, with one for each real row and copy along their last axis."""

    group: Hashable  # the teacher gives each group one variance
    drawn: Sequence[Any] = ()  # the parameters of the drawn terms
    values: Array  # (drawn terms, rows)
    size: int  # the nodes that a term adds to a program
    cost: float = 1.0  # how many times dearer the expert made it
    share: float = 1.0  # of the teacher's variance, which its group has before the evidence is in
    sign: int = 0  # that a stated direction demands of the weight
    damping: float = 1.0  # of a step in tuning; 0 if there is nothing to tune

    def features(self) -> Iterator[tuple[Hashable, Array]]:
        """What the teacher sees, by group. The labels of a row had no part in its values."""
        yield self.group, self.values

    def solved(self, residual: Array, chosen: Array) -> tuple[float, Array] | None:
        """Where a formula gives the best term: its gain and parameters. `chosen` is orthonormal."""
        return None

    @abstractmethod
    def evaluate(self, parameters: Any) -> tuple[Array, Array]:
        """A term's values, and their (parameters, rows) slopes."""

    @abstractmethod
    def term(self, parameters: Any, name: Namer) -> tuple[Expression, float]:
        """The expression, and its change for each unit of the family's values."""


@dataclass(eq=False)
class Fixed(Family):
    """Terms of one size that have nothing to tune."""

    group: Hashable
    values: Array
    builders: Sequence[Callable[[Namer], Expression]]
    nodes: int
    sign: int = 0
    share: float = 1.0

    damping = 0.0

    def __post_init__(self) -> None:
        self.size, self.drawn = self.nodes + TERM_OVERHEAD, range(len(self.values))
        # From here on, `values` are the terms' own less `centres`, over `unit`. An undefined one is 0.
        values = np.where(np.isfinite(self.values), self.values, np.nan)
        self.centres = np.nan_to_num(np.nanmean(values, axis=1))
        values = np.nan_to_num(values - self.centres[:, None])
        self.unit = float(np.abs(values).max()) or 1.0
        self.values = (values / self.unit).astype(np.float32)

    def evaluate(self, parameters: int) -> tuple[Array, Array]:
        return self.values[parameters], self.values[:0]

    def term(self, parameters: int, name: Namer) -> tuple[Expression, float]:
        return self.builders[parameters](name), self.unit


def short(values: Array, scale: float | None = None) -> Array:
    """Rounded to a thousandth of the scale, which is by default their largest, so that they print briefly."""
    scale = float(np.abs(values).max()) if scale is None else scale
    digits = 3 - int(np.floor(np.log10(scale or 1.0)))
    return np.reshape([round(value, digits) + 0.0 for value in np.ravel(values).tolist()], np.shape(values))
