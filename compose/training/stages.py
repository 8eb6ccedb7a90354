"""A stage of training depends only on the plan and the last checkpoint, so a resumed run repeats exactly."""

from __future__ import annotations

from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from compose.agents.base import built_in
from compose.agents.policies import NetworkPolicy, Values, greedy_values, play_episodes, random_values
from compose.agents.saved import SavedAgent
from compose.agents.tabular import CellTable, q_learn
from compose.envs.board import Board
from compose.envs.game import Game
from compose.envs.gym.task_env import TasksEnv
from compose.primitives.kinds import Array
from compose.training.plan import Plan

Arrays = dict[str, Array]

_ENVS = 8
_EPISODES_PER_TASK = 24
_WATCHED_TASKS = 24
_TRAINING, _WATCHING = 1, 2  # streams of random numbers


class Coach:
    """Trains a policy that plays alone, and watches it on a few held-out tasks."""

    measure = "return of one episode"

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._learner: Any = built_in(plan.agent)

    def stage(self, last: SavedAgent | None, number: int) -> SavedAgent:
        """The agent after stage `number`, counted from 0, with its line of the log among its facts."""
        stages = self.plan.stages
        rng = np.random.default_rng([self.plan.seed, _TRAINING, number])
        arrays, training = self._train(
            last.arrays if last else None, stages[number], number / len(stages), rng
        )
        held_out = self._watch(SavedAgent(self.plan.agent, arrays))
        log = {
            "steps": sum(stages[: number + 1]),
            "training": round(training, 5),
            "held_out": round(held_out, 5),
        }
        return SavedAgent(self.plan.agent, arrays, {"plan": self.plan.describe(), "log": log})

    def yardsticks(self) -> dict[str, float]:
        """What untrained players reach on the watched tasks."""
        return {"greedy": self._mean_return(greedy_values), "random": self._mean_return(random_values(0))}

    def _train(
        self, arrays: Arrays | None, steps: int, done: float, rng: np.random.Generator
    ) -> tuple[Arrays, float]:
        if self.plan.agent == "q":
            table, schedule = CellTable(arrays), repeat(0.5 - 0.3 * done, steps)
            returns = q_learn(self._envs[0], table, rng, lambda: next(schedule, None), 0.99)
            return table.arrays(), float(np.mean(returns))
        arrays, returns = self._learner.practise(arrays, self._envs, steps, done, int(rng.integers(2**31)))
        return arrays, float(np.mean(returns))

    def _watch(self, agent: SavedAgent) -> float:
        return self._mean_return(agent.policy.values)

    def _mean_return(self, values: Values) -> float:
        rng = np.random.default_rng(0)
        ends = [(game, next(play_episodes(game, values, rng), game.initial)) for game in self._watched]
        return float(np.mean([game.value(state) / game.full_score for game, state in ends]))

    @cached_property
    def _envs(self) -> list[TasksEnv]:
        plan = self.plan
        return [
            TasksEnv(plan.tables, False, _EPISODES_PER_TASK, plan.library, vectors=plan.vectors)
            for _ in range(1 if plan.agent == "q" else _ENVS)
        ]

    @cached_property
    def _watched(self) -> list[Game]:
        draw, rng = self.plan.source(held_out=True), np.random.default_rng([self.plan.seed, _WATCHING])
        return [self.plan.game(draw(rng)) for _ in range(min(_WATCHED_TASKS, sum(self.plan.stages) // 128))]


class GuideCoach(Coach):
    """Trains MCTS's guide."""

    measure = "share of useful moves among the first tenth"

    def __init__(self, plan: Plan) -> None:
        from compose.agents import hindsight

        self.plan, self._hindsight = plan, hindsight

    def yardsticks(self) -> dict[str, float]:
        return {"by score": self._hindsight.foresight(self._watched_lessons, None)}

    def _train(
        self, arrays: Arrays | None, steps: int, done: float, rng: np.random.Generator
    ) -> tuple[Arrays, float]:
        hindsight, draw = self._hindsight, self.plan.source(held_out=False)
        guide = NetworkPolicy(arrays) if arrays else None
        taught: list[Any] = []
        while len(taught) * hindsight.EXPANSIONS < steps:
            # Half the searches follow the guide, to meet the states it leads to; half keep the lessons broad.
            taught += self._review(self.plan.board(draw(rng)), guide if rng.random() < 0.5 else None, rng)
        arrays = hindsight.imitate(arrays, taught, done, int(rng.integers(2**31)))
        return arrays, hindsight.foresight(taught, NetworkPolicy(arrays))

    def _watch(self, agent: SavedAgent) -> float:
        return self._hindsight.foresight(self._watched_lessons, NetworkPolicy(agent.arrays))

    @cached_property
    def _watched_lessons(self) -> list[Any]:
        rng = np.random.default_rng(0)
        return [lesson for game in self._watched for lesson in self._review(game.board, None, rng)]

    def _review(self, board: Board, guide: NetworkPolicy | None, rng: np.random.Generator) -> list[Any]:
        reviewer = self._hindsight.Reviewer(guide)
        reviewer.play(Game(board), rng)
        return reviewer.lessons


def coach(plan: Plan) -> Coach:
    return (GuideCoach if plan.agent == "guide" else Coach)(plan)
