"""An env that draws a new task at each reset, so that what an agent learns is not about one table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from compose.envs.game import Game
from compose.envs.gym.game_env import SlotEnv
from compose.envs.moves import KEEP, State
from compose.envs.planted import Task
from compose.envs.sources import Source, Table, task_source
from compose.envs.tasks import Judge, task_game
from compose.envs.view import EPISODE_MOVES
from compose.primitives.errors import ComposeError
from compose.primitives.formula import parse
from compose.primitives.library import Library


class TasksEnv(SlotEnv):
    """The game on generated rules, a suite, or samples of `tables`. Further arguments go to `table_game`.

    Args:
        tables: Pairs (X, y), or a `Source` of any tasks. By default the tasks are simulated.
        held_out: Draw from the tasks or rows that are kept for evaluation.
        episodes_per_task: Setting up a task costs as much as several episodes, so training may reuse it.
        suite: The name of a suite, or several.
    """

    task: Task

    def __init__(
        self,
        tables: Sequence[Table] | Source | None = None,
        held_out: bool = False,
        episodes_per_task: int = 1,
        primitives: Any = "arithmetic",
        slots: int | None = None,
        reward: str = "change",
        render_mode: str | None = None,
        max_moves: int = EPISODE_MOVES,
        suite: str | Sequence[str] | None = None,
        scored: bool | None = True,
        **game: Any,
    ) -> None:
        if not (isinstance(episodes_per_task, int) and episodes_per_task >= 1):
            raise ComposeError(f"episodes_per_task must be a whole number from 1, not {episodes_per_task!r}.")
        self.source = tables if isinstance(tables, Source) else task_source(tables, suite, held_out)
        self._settings = {"primitives": Library(primitives), "max_moves": max_moves, **game}
        self._episodes_per_task, self._episodes_left = episodes_per_task, 0
        super().__init__(self._game_of(0), slots, reward, render_mode, scored=scored)

    @property
    def best_return(self) -> float | None:
        """What an episode earns by building the planted formula; None if the task has none."""
        game, grammar = self.game, self.game.grammar
        if not self.task.formula:
            return None
        formula = parse(self.task.formula, {f.name: f for f in grammar.primitives}, grammar.schema.shapes)
        return game.value(game.play(State((), formula, 1), KEEP)) / game.full_score

    def _game_of(self, number: int) -> Game:
        self._number, self.task = number, self.source.task(number)
        game = task_game(self.task, seed=number, **self._settings)
        self._judge = Judge(self.task, game)
        return game

    def _prepare(self, seeded: bool, options: dict[str, Any]) -> None:
        number = options.pop("task", None)
        if number is not None:
            if not (isinstance(number, int | np.integer) and 0 <= number < self.source.size):
                raise ComposeError(
                    f"task is a whole number from 0 to {self.source.size - 1}, not {number!r}."
                )
            if seeded or number != self._number:
                self.switch(self._game_of(int(number)))
            self._episodes_left = self._episodes_per_task
        elif seeded or not self._episodes_left:
            self.switch(self._game_of(int(self.np_random.integers(self.source.size))))
            self._episodes_left = self._episodes_per_task
        self._episodes_left -= 1
        super()._prepare(seeded, options)

    def _outcome(self) -> dict[str, Any]:
        return super()._outcome() | {"task": self._number} | self._judge(self.state)
