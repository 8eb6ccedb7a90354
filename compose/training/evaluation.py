"""Agents side by side, on tasks that none of them trained on."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from compose.agents.policies import Values, greedy_values, play_episodes, random_values
from compose.agents.saved import SavedAgent
from compose.envs.game import Game
from compose.envs.planted import Task
from compose.fit import search
from compose.fit.metrics import auc
from compose.primitives.kinds import Array
from compose.training.plan import Plan

RECOVERED = 0.97  # accuracy on clean rows
EPISODES = 4
EFFORT = 0.2
_EVALUATING = 3  # a stream of random numbers

Result = dict[str, Any]


def play_alone(task: Task, game: Game, values: Values, episodes: int) -> Result:
    """The best program that a policy itself ends an episode with: no tree, no pool and no finishing step."""
    began, before = time.process_time(), game.expansions
    ends = islice(play_episodes(game, values, np.random.default_rng(0)), episodes)
    program = game.program(max(ends, key=game.value, default=game.initial))
    seconds = time.process_time() - began
    log_odds = program.evaluate(game.board.problem.schema.read(task.X_test)) if program.terms else 0.0
    return _result(task, np.broadcast_to(log_odds, len(task.y_test)), game.expansions - before, seconds)


def fit_with(task: Task, settings: search.Settings) -> Result:
    """A whole fit."""
    began = time.process_time()
    model, report = search.fit(task.X, task.y, settings)
    seconds = time.process_time() - began
    return _result(task, model.decision_function(task.X_test), report.expansions, seconds)


def _result(task: Task, log_odds: Array, expansions: int, seconds: float) -> Result:
    accuracy = float(np.mean((log_odds > 0) == task.y_test))
    area = auc(task.y_test, np.column_stack([-log_odds, log_odds]))
    assert area is not None  # every task has test rows of both classes
    recovered = {"recovered": accuracy >= RECOVERED} if task.nodes else {}
    return {**recovered, "auc": float(area.value), "expansions": expansions, "seconds": seconds}


def summarise(results: Sequence[Result]) -> Result:
    """The mean of each measure over the tasks, and Wilson's 95% interval for the share recovered."""
    table = pd.DataFrame(results)
    summary: Result = {name: round(float(mean), 4) for name, mean in table.mean().items()}
    if "recovered" in table:
        interval = stats.binomtest(int(table.recovered.sum()), len(table)).proportion_ci(method="wilson")
        summary["recovered_interval"] = [round(float(end), 4) for end in interval]
    return summary


def evaluate(plan: Plan, trained: SavedAgent, count: int, progress: Callable[[float], None]) -> Result:
    """The trained agent beside the yardsticks: playing a few episodes alone, and inside a short fit."""
    agents: dict[str, Any] = {"random": "random", "greedy": "greedy", "mcts": "mcts"}
    agents["guided mcts"] = trained.guided()
    players: dict[str, Values] = {}
    if trained.method != "guide":
        agents["trained"] = trained.agent()
        players = {"random": random_values(0), "greedy": greedy_values, "trained": trained.policy.values}
    alone: dict[str, list[Result]] = {name: [] for name in players}
    fits: dict[str, list[Result]] = {name: [] for name in agents}
    draw, rng = plan.source(held_out=True), np.random.default_rng([plan.seed, _EVALUATING])
    for number in range(count):
        task = draw(rng)
        for name, values in players.items():
            alone[name].append(play_alone(task, plan.game(task), values, EPISODES))
        for name, agent in agents.items():
            settings = search.Settings(plan.library, plan.vectors, agent=agent, effort=EFFORT)
            fits[name].append(fit_with(task, settings))
        progress((number + 1) / count)
    return {
        "tasks": count,
        "episodes": EPISODES,
        "effort": EFFORT,
        "alone": {name: summarise(results) for name, results in alone.items()},
        "in_a_fit": {name: summarise(results) for name, results in fits.items()},
    }
