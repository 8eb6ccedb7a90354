"""A trained agent beside a default fit, on tasks that it never saw, and whether to use it."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from compose.agents.base import Agent
from compose.agents.guided import Guided
from compose.agents.policies import Values, greedy_values, play_episodes, random_values
from compose.agents.saved import SavedAgent
from compose.agents.solutions import learn_prior, usable
from compose.envs.dreams import planted_formula
from compose.envs.game import Game
from compose.envs.planted import Task
from compose.envs.tasks import Judge
from compose.fit import search
from compose.model import Model
from compose.primitives.errors import ComposeWarning
from compose.training.plan import Plan

EPISODES = 16
_FEWEST_GROUPS = 4  # tables, for an interval over them; with fewer it is over samples of their rows
_NO_LOSS = 0.005  # of AUC, that a faster agent may give up

Result = dict[str, Any]


def quiet_fit(
    plan: Plan, task: Task, agent: Agent | str, effort: float = 1.0
) -> tuple[Model, search.SearchReport]:
    """Ctrl-C ends a fit with its best so far, which must not pass for the whole."""
    with warnings.catch_warnings(action="ignore", category=ComposeWarning):
        model, report = search.fit(
            task.X, task.y, search.Settings(**plan.settings(task), agent=agent, effort=effort)
        )
    if report.interrupted:
        raise KeyboardInterrupt
    return model, report


def fit_with(plan: Plan, task: Task, agent: Agent | str, effort: float = 1.0) -> Result:
    began = time.process_time()
    model, _ = quiet_fit(plan, task, agent, effort)
    seconds = time.process_time() - began
    return task.judged(model.decision_function(task.X_test)) | {"seconds": seconds}


def play_alone(task: Task, game: Game, values: Values, episodes: int, scored: bool | None = None) -> Result:
    """The best program that a policy itself ends an episode with: no tree, no pool and no finishing step."""
    began = time.process_time()
    ends = islice(play_episodes(game, values, np.random.default_rng(0), scored), episodes)
    best = max(ends, key=game.value, default=game.initial)
    seconds = time.process_time() - began
    return Judge(task, game)(best) | {"return": game.value(best) / game.full_score, "seconds": seconds}


def evaluate(plan: Plan, trained: SavedAgent, count: int, progress: Callable[[float], None]) -> Result | None:
    """Whole fits at the default settings. None if no task could be made."""
    fits: dict[str, list[Result]] = {"default": [], "trained": []}
    players = {"random": random_values(0), "greedy": greedy_values, "trained": trained.policy.values}
    alone: dict[str, list[Result]] = {name: [] for name in players if trained.method != "guide"}
    names: list[str] = []
    for task, agent in _trials(plan, trained, count):
        for name, player in (("default", "mcts"), ("trained", agent)):
            if not names:
                quiet_fit(plan, task, player, 0.01)  # so that neither pays for loading the kernels
            fits[name].append(fit_with(plan, task, player))
        for name, results in alone.items():
            scored = True if name == "greedy" else None
            results.append(play_alone(task, plan.game(task), players[name], EPISODES, scored))
        names.append(task.name)
        progress(len(names) / count)
    if not names:
        return None
    default, own = (pd.DataFrame(results) for results in fits.values())
    groups = names if len(set(names)) >= _FEWEST_GROUPS else range(len(names))
    gain = np.clip(_interval(own.test_score - default.test_score, groups), -1, 1).tolist()
    times = np.exp(_interval(np.log(own.seconds.clip(1e-3) / default.seconds.clip(1e-3)), groups)).tolist()
    use, sentence = verdict(gain, times, len(names))
    return {
        "tasks": len(names),
        "in_a_fit": {name: _means(results) for name, results in fits.items()},
        "alone": {name: _means(results) for name, results in alone.items()},
        "auc_gain": [None if np.isnan(end) else round(end, 4) for end in gain],
        "time_ratio": [None if np.isnan(end) else round(end, 3) for end in times],
        "use": use,
        "verdict": sentence,
    }


def _trials(plan: Plan, trained: SavedAgent, count: int) -> Iterator[tuple[Task, Agent]]:
    """With nothing but formulas to go by, each is planted, and is left out of the prior that seeks it."""
    if plan.subject != "your formulas":
        source = plan.source(held_out=True)
        yield from ((source.task(number), trained.agent()) for number in range(min(count, source.size)))
        return
    for number, (solution, term) in enumerate(islice(cycle(usable(trained.solutions, plan.library)), count)):
        if task := planted_formula(solution.source, term, plan.library, number):
            others = [other for other in trained.solutions if other.source != solution.source]
            yield task, Guided(prior=learn_prior(others, plan.library))


def _interval(differences: pd.Series, groups: Sequence[Any]) -> list[float]:
    """The mean, and Student's 95% interval over the groups."""
    means = differences.groupby(np.array(groups)).mean()
    half = stats.t.ppf(0.975, len(means) - 1) * means.sem() if len(means) > 1 else np.nan
    return [float(means.mean() + side * half) for side in (0, -1, 1)]


def verdict(gain: Sequence[float], times: Sequence[float], tasks: int) -> tuple[bool, str]:
    """`gain` of AUC and the ratio of the `times` are each a mean, then the ends of its interval."""
    if np.isnan(gain[1]):
        return False, "Keep the default for now: one task is too few to compare it with."
    better, faster = gain[1] > 0, times[2] < 1 and gain[0] > -_NO_LOSS
    if use := bool(better or faster):
        advice = "Use it"
    elif gain[2] < 0 or (times[1] > 1 and gain[0] <= 0):
        advice = "Do not use it"
    else:
        advice = "Keep the default, since it shows no clear gain"
    return use, (
        "{}: on {} tasks that it never saw, AUC changed by {:+.3f} ({:+.3f} to {:+.3f}) and a fit took "
        "{:.2f} ({:.2f} to {:.2f}) times as long."
    ).format(advice, tasks, *gain, *times)


def _means(results: Sequence[Result]) -> Result:
    """Of each measure over the tasks, with Wilson's 95% interval for the share solved."""
    table = pd.DataFrame(results).rename(columns={"test_score": "auc", "is_success": "solved"})
    summary: Result = {name: round(float(mean), 4) for name, mean in table.mean().items()}
    if "solved" in table:
        interval = stats.binomtest(int(table.solved.sum()), len(table)).proportion_ci(method="wilson")
        summary["solved_interval"] = [round(float(end), 4) for end in interval]
    return summary
