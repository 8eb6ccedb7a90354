"""What a run is to do. The same plan gives the same agent."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compose.agents.saved import Method
from compose.envs.board import Board
from compose.envs.game import Game
from compose.envs.grammar import Grammar
from compose.envs.gym.task_env import Table, task_source
from compose.envs.planted import Task
from compose.envs.problem import Problem
from compose.primitives.errors import ComposeError
from compose.primitives.library import Library, Source
from compose.primitives.schema import Vectors, as_frame

DEFAULT_STEPS = {"q": 65_536, "dqn": 65_536, "ppo": 65_536, "guide": 163_840}
_STAGE_STEPS = {"q": 4096, "dqn": 4096, "ppo": 4096, "guide": 8192}
_ROLLOUT = 512  # steps are taken this many at a time
_MAX_STEPS = 10**8


@dataclass(frozen=True, eq=False)
class Plan:
    """The settings of a run.

    Args:
        agent: "q", "dqn" or "ppo" to play alone, or "guide" to steer MCTS.
        steps: Moves played in all. By default, a few minutes' worth.
        tables: Pairs (X, y) to practise on. By default the tasks are generated rules.
    """

    agent: Method = "ppo"
    steps: int | None = None
    seed: int = 0
    tables: Sequence[Table] | None = None
    primitives: Source = "arithmetic"
    vectors: Vectors | None = None

    def __post_init__(self) -> None:
        if self.agent not in DEFAULT_STEPS:
            raise ComposeError(f"Cannot train {self.agent!r}. Choose from {', '.join(DEFAULT_STEPS)}.")
        if self.steps is not None and not (isinstance(self.steps, int) and 1 <= self.steps <= _MAX_STEPS):
            raise ComposeError(f"steps must be a whole number from 1 to {_MAX_STEPS:,}, not {self.steps!r}.")
        if not (isinstance(self.seed, int) and self.seed >= 0):
            raise ComposeError(f"seed must be a whole number from 0, not {self.seed!r}.")

    @cached_property
    def stages(self) -> list[int]:
        """The steps of each stage. A checkpoint follows each."""
        total = -(-(self.steps or DEFAULT_STEPS[self.agent]) // _ROLLOUT) * _ROLLOUT
        # A short run has shorter stages, so that its learning curve still has a shape.
        size = min(_STAGE_STEPS[self.agent], max(total // (8 * _ROLLOUT), 1) * _ROLLOUT)
        return [min(size, total - done) for done in range(0, total, size)]

    @cached_property
    def library(self) -> Library:
        return Library(self.primitives)

    def source(self, held_out: bool) -> Callable[[np.random.Generator], Task]:
        return task_source(self.tables, held_out)

    def board(self, task: Task) -> Board:
        problem = Problem.from_table(task.X, task.y, self.library, self.vectors)
        return Board(problem, Grammar(problem.schema, self.library))

    def game(self, task: Task) -> Game:
        return Game(self.board(task))

    def describe(self) -> dict[str, Any]:
        """The plan in plain values. Of the user's tables they hold only a digest."""
        library = self.library
        return {
            "agent": self.agent,
            "steps": sum(self.stages),
            "seed": self.seed,
            "tables": None if self.tables is None else [_digest(*table) for table in self.tables],
            "primitives": list(dict.fromkeys(library.origins.get(name, name) for name in library)),
            "vectors": {
                name: v if isinstance(v, str) else list(v) for name, v in (self.vectors or {}).items()
            },
        }


def _digest(X: Any, y: Any) -> str:
    frame = as_frame(X)
    parts = [pd.util.hash_pandas_object(part, index=False) for part in (frame, pd.Series(np.ravel(y)))]
    digest = hashlib.sha256(np.concatenate(parts).tobytes()).hexdigest()[:16]
    return f"{len(frame)} rows, {frame.shape[1]} columns, {digest}"
