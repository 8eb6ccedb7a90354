"""Train a policy that plays alone. A stage depends only on the plan and the last checkpoint."""

from __future__ import annotations

from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from compose.agents.episodes import PRACTICE_DISCOUNT
from compose.agents.policies import Values, greedy_values, play_episodes, random_values
from compose.agents.saved import SavedAgent
from compose.agents.tabular import CellTable, q_learn
from compose.envs.game import Game
from compose.envs.gym.task_env import TasksEnv
from compose.envs.view import SLOTS
from compose.primitives.kinds import Array
from compose.training.plan import Plan

Arrays = dict[str, Array]

_ENVS = 8
# A network mixes the tasks of several envs. A table follows its latest task, so it has to change more often.
_EPISODES_PER_TASK = {"q": 12, "dqn": 48, "ppo": 48}
_WATCHED_TASKS = 18
_RECORDING_SLOTS = 40  # the steps of a library of twenty functions, at their coarse settings
_HALFWAY = 16_000  # steps after which learning and exploring have slowed halfway to their end


class PolicyCoach:
    """Watches the policy on a few held-out tasks."""

    measure = "return of one episode"

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._learner: Any = None
        if plan.agent != "q":
            from compose.agents.sb3 import DQNAgent, PPOAgent

            self._learner = DQNAgent() if plan.agent == "dqn" else PPOAgent()

    def stage(self, last: SavedAgent | None, number: int) -> SavedAgent:
        """The agent after stage `number`, counted from 0, with its line of the log among its facts."""
        plan, last = self.plan, last or self.plan.earlier
        before, steps = sum(plan.stages[:number]), plan.stages[number]
        rng = np.random.default_rng([plan.seed, number])
        arrays, returns = self._train(last.arrays if last else None, steps, before / (before + _HALFWAY), rng)
        held_out = self._mean_return(SavedAgent(plan.agent, arrays).policy.values)
        log = {
            "steps": before + steps,
            "training": round(np.mean(returns), 5),
            "held_out": round(held_out, 5),
        }
        unscored = self._on_recordings or bool(last and last.plays_unscored)
        return SavedAgent(plan.agent, arrays, {"log": log}, unscored)

    def yardsticks(self) -> dict[str, float]:
        """What untrained players reach on the watched tasks."""
        return {
            "greedy": self._mean_return(greedy_values, True),
            "random": self._mean_return(random_values(0)),
        }

    def _train(
        self, arrays: Arrays | None, steps: int, done: float, rng: np.random.Generator
    ) -> tuple[Arrays, list[float]]:
        if self._learner:
            return self._learner.practise(arrays, self._envs, steps, done, int(rng.integers(2**31)))
        table, schedule = CellTable(arrays), repeat(0.4 - 0.3 * done, steps)
        returns = q_learn(self._envs[0], table, rng, lambda: next(schedule, None), PRACTICE_DISCOUNT)
        return table.arrays(), returns

    def _mean_return(self, values: Values, scored: bool | None = None) -> float:
        """In fresh games, since one that was played before may have found twins of a chain."""
        rng, games = np.random.default_rng(0), [Game(old.board, stock=old.stock) for old in self._watched]
        ends = [(game, next(play_episodes(game, values, rng, scored), game.initial)) for game in games]
        return float(np.mean([game.value(state) / game.full_score for game, state in ends]))

    @cached_property
    def _on_recordings(self) -> bool:
        return any(game.grammar.has_recordings for game in self._watched)

    @cached_property
    def _envs(self) -> list[TasksEnv]:
        source, slots = self.plan.source(held_out=False), _RECORDING_SLOTS if self._on_recordings else SLOTS
        return [
            TasksEnv(
                source, False, _EPISODES_PER_TASK[self.plan.agent], self.plan.library, slots, scored=None
            )
            for _ in range(_ENVS if self._learner else 1)
        ]

    @cached_property
    def _watched(self) -> list[Game]:
        source = self.plan.source(held_out=True)
        count = _WATCHED_TASKS if self.plan.tables is None else min(3 * len(self.plan.tables), _WATCHED_TASKS)
        return [self.plan.game(source.task(number)) for number in range(count)]
