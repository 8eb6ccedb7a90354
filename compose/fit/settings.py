"""What a user can ask of a search."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from compose.primitives.errors import ComposeError

if TYPE_CHECKING:
    from compose.agents.base import Agent
    from compose.primitives.library import Source
    from compose.primitives.schema import Vectors

MAX_EFFORT = 100_000


@dataclass(frozen=True)
class Settings:
    """The arguments of `ComposeClassifier`, which documents them."""

    primitives: Source = "arithmetic"
    vectors: Vectors | None = None
    columns: Mapping[str, Any] | None = None
    hints: Sequence[str] | None = None
    required: Sequence[str] | None = None
    primitive_costs: Mapping[str, float] | None = None
    forbid: Sequence[str] | None = None
    agent: str | os.PathLike[str] | Agent = "mcts"
    max_nodes: int | None = 50
    effort: float = 1.0
    time_limit: float | None = None
    n_jobs: int | None = 1
    random_state: int | None = 0
    order: Sequence[Any] | None = None  # the classes, lowest first, if they have an order
    formula: str | None = None  # terms to weigh as they stand, with no search
    points: int | None = None  # the most conditions of a score in whole points, made after the search

    def __post_init__(self) -> None:
        def number(value: Any, kind: type = Real) -> bool:
            return isinstance(value, kind) and not isinstance(value, bool)

        checks = {
            "max_nodes": (
                lambda v: v is None or (number(v, Integral) and v >= 1),
                "a whole number from 1, or None",
            ),
            "effort": (lambda v: number(v) and 0 < v <= MAX_EFFORT, f"above 0 and at most {MAX_EFFORT:,}"),
            "time_limit": (
                lambda v: v is None or (number(v) and v > 0),
                "a positive number of seconds, or None",
            ),
            "n_jobs": (
                lambda v: v is None or (number(v, Integral) and v != 0),
                "a number of workers, or -1 for all",
            ),
            "random_state": (
                lambda v: v is None or (number(v, Integral) and v >= 0),
                "a whole number from 0, or None",
            ),
            "points": (
                lambda v: v is None or (number(v, Integral) and 1 <= v <= 10),
                "from 1 to 10, or None",
            ),
            "formula": (lambda v: v is None or isinstance(v, str), "a formula as text"),
            "order": (lambda v: v is None or np.ndim(v) == 1, "a list of the classes, lowest first"),
            "vectors": (
                lambda v: v is None or isinstance(v, Mapping),
                "a mapping such as {'curve': 'gate_*'}",
            ),
            "primitive_costs": (
                lambda v: v is None or isinstance(v, Mapping),
                "a mapping such as {'exp': 10}",
            ),
            "columns": (lambda v: v is None or isinstance(v, Mapping), "a mapping from a name to a Column"),
        }
        for name, (valid, wanted) in checks.items():
            if not valid(getattr(self, name)):
                raise ComposeError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")
