"""An env that draws a new task at each reset, so that what an agent learns is not about one table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from compose.envs.game import Game
from compose.envs.gym.game_env import SlotEnv
from compose.envs.planted import Task, planted_task
from compose.envs.tasks import table_game
from compose.envs.view import EPISODE_MOVES, SLOTS
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.primitives.library import Library, Source
from compose.primitives.schema import as_frame

Table = tuple[Any, Any]  # X and y

_ROWS = 200
_TEST_ROWS = 2000
_FEWEST = 12  # of a class: three to fit and to test on when a third is held out, with one to spare


class TableTasks:
    """Tasks from the user's tables: some rows of one table, with one class against the rest.

    A fixed third of each class is held out. Training never sees it, and evaluation sees nothing else.
    """

    def __init__(self, tables: Sequence[Table], held_out: bool = False) -> None:
        if not len(tables) or not all(
            isinstance(table, tuple | list) and len(table) == 2 for table in tables
        ):
            raise ComposeError("tables is a list of pairs, such as [(X, y)].")
        self._parts = [_part(as_frame(X), np.ravel(y), held_out) for X, y in tables]

    def __call__(self, rng: np.random.Generator) -> Task:
        number = int(rng.integers(len(self._parts)))
        frame, codes, usable = self._parts[number]
        truth = codes == (usable[-1] if len(usable) == 2 else rng.choice(usable))
        share = min(0.7, _ROWS / len(frame))
        sides = [rng.permutation(np.flatnonzero(truth == side)) for side in (False, True)]
        cuts = [max(int(share * len(side)), min(10, len(side) // 2)) for side in sides]
        train = np.concatenate([side[:cut] for side, cut in zip(sides, cuts, strict=True)])
        test = np.concatenate([side[cut:][:_TEST_ROWS] for side, cut in zip(sides, cuts, strict=True)])
        return Task(f"table {number}", frame.iloc[train], 1 * truth[train], frame.iloc[test], 1 * truth[test])


def _part(frame: pd.DataFrame, labels: Array, held_out: bool) -> tuple[pd.DataFrame, Array, Array]:
    """The rows on one side of the split, their class numbers, and the classes with rows enough."""
    codes = pd.factorize(labels, sort=True)[0]
    if len(codes) != len(frame) or (codes < 0).any():
        raise ComposeError(f"Give one label for each of the table's {len(frame)} rows, with no gaps.")
    usable = np.flatnonzero(np.bincount(codes) >= _FEWEST)
    if len(usable) < 2:
        raise ComposeError(f"Training needs two classes with at least {_FEWEST} rows each.")
    shuffled = np.random.default_rng(0).permutation(len(codes))
    places = pd.Series(shuffled).groupby(codes[shuffled]).cumcount().to_numpy()
    chosen = np.sort(shuffled[(places % 3 == 0) == held_out])
    return frame.iloc[chosen], codes[chosen], usable


def task_source(
    tables: Sequence[Table] | None = None, held_out: bool = False
) -> Callable[[np.random.Generator], Task]:
    return partial(planted_task, held_out=held_out) if tables is None else TableTasks(tables, held_out)


class TasksEnv(SlotEnv):
    """The game on generated rules, or on samples of `tables`. Further arguments go to `table_game`.

    Args:
        tables: Pairs (X, y). By default the tasks are simulated.
        held_out: Draw from the rules or rows that are kept for evaluation.
        episodes_per_task: Setting up a task costs as much as several episodes, so training may reuse it.
    """

    task: Task

    def __init__(
        self,
        tables: Sequence[Table] | None = None,
        held_out: bool = False,
        episodes_per_task: int = 1,
        primitives: Source = "arithmetic",
        slots: int = SLOTS,
        reward: str = "change",
        render_mode: str | None = None,
        max_moves: int = EPISODE_MOVES,
        **game: Any,
    ) -> None:
        if not (isinstance(episodes_per_task, int) and episodes_per_task >= 1):
            raise ComposeError(f"episodes_per_task must be a whole number from 1, not {episodes_per_task!r}.")
        self._source, self._episodes_per_task = task_source(tables, held_out), episodes_per_task
        self._game_on: Callable[..., Game] = partial(
            table_game, primitives=Library(primitives), max_moves=max_moves, **game
        )
        self._episodes_left = 0
        super().__init__(self._draw(np.random.default_rng(0)), slots, reward, render_mode)

    def _draw(self, rng: np.random.Generator) -> Game:
        self.task = self._source(rng)
        return self._game_on(self.task.X, self.task.y, seed=int(rng.integers(2**31)))

    def _prepare(self, seeded: bool) -> None:
        if seeded or not self._episodes_left:
            self.switch(self._draw(self.np_random))
            self._episodes_left = self._episodes_per_task
        self._episodes_left -= 1
        super()._prepare(seeded)
