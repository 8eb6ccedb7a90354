"""Train a guide by expert iteration: search under its prior, and learn the next prior from what was found."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from compose.agents.guided import Guided
from compose.agents.mcts import Node
from compose.agents.saved import SavedAgent, Solution
from compose.agents.solutions import anonymous, learn_prior, savings
from compose.envs.game import Game
from compose.envs.moves import State
from compose.envs.planted import Task
from compose.envs.prior import Prior
from compose.envs.scoring.finalists import core
from compose.envs.sources import TableTasks
from compose.primitives.expression import Apply, nodes
from compose.training.evaluation import quiet_fit
from compose.training.plan import Plan

_STEP_WORK = 1000
_FIT_STEPS = 200  # for the first plies and the finish, which the game does not count
_ROWS = 1000  # of a table, in one search
_CLEAR, _FAINT = (
    0.4,
    0.1,
)  # of the loss: a term that removes this much beyond its charge counts fully, or at all
_MOST_EFFORT = 3  # a table that is not solved yet is searched harder at each pass
_MOST_SOLUTIONS = 500  # of those found, the latest


@dataclass
class _Watched(Guided):
    game: Game | None = None

    def play(self, game: Game, rng: np.random.Generator) -> Node:
        self.game = game
        return super().play(game, rng)


class GuideCoach:
    """A stage depends only on the plan and the last checkpoint."""

    measure = "nats saved on a solution"

    def __init__(self, plan: Plan) -> None:
        self.plan, self._source = plan, plan.source(held_out=False)

    def yardsticks(self) -> dict[str, float]:
        return {"default": 0.0}

    def stage(self, last: SavedAgent | None, number: int) -> SavedAgent:
        """Search until the stage's steps are spent, or each table has had a turn, and then learn."""
        plan, tasks = self.plan, self._source.task
        prior = last.prior if last and last.prior else learn_prior(plan.taught, plan.library)
        found = list(last.solutions[len(plan.taught) :] if last else ())
        steps, first = (last.facts["log"]["steps"], last.facts["searches"]) if last else (0, 0)
        turns = len(tasks.parts) if isinstance(tasks, TableTasks) else np.inf
        searches, allowed = first, sum(plan.stages[: number + 1]) * (plan.subject != "your formulas")
        while steps < allowed and searches < first + turns:
            task, searches = self._task(searches), searches + 1
            old = [solution for solution in found if solution.source == task.name]
            solved, passes = any(solution.weight == 1 for solution in old), (searches - 1) // turns
            if solved and passes > 1:  # a second search may give a likelier term, but a third seldom does
                continue
            new, work = self._search(task, prior, 1 if solved else min(1 + passes, _MOST_EFFORT))
            if _best_weight(new) >= _best_weight(old):
                found = [*(solution for solution in found if solution.source != task.name), *new]
            steps += _FIT_STEPS + int(work / _STEP_WORK)
        solutions = (*plan.taught, *found[-_MOST_SOLUTIONS:])
        if last and solutions == last.solutions:
            log = last.facts["log"] | {"steps": steps}
        else:
            prior, (training, held_out) = (
                learn_prior(solutions, plan.library),
                savings(solutions, plan.library),
            )
            log = {"steps": steps, "training": round(training, 3), "held_out": round(held_out, 3)}
        return SavedAgent("guide", facts={"log": log, "searches": searches}, prior=prior, solutions=solutions)

    def _task(self, number: int) -> Task:
        if isinstance(tasks := self._source.task, TableTasks):
            return tasks(number, _ROWS)
        return tasks(number + 2**20 * self.plan.seed)._replace(name=f"task {number + 1}")

    def _search(self, task: Task, prior: Prior, effort: float) -> tuple[list[Solution], float]:
        """The terms of a fit that clearly pay their charge, and the work that they took."""
        agent = _Watched(prior=prior)
        model, _ = quiet_fit(self.plan, task, agent, effort)
        if (game := agent.game) is None:  # the fit needed no search
            return [], 0.0
        width, found = max(game.grammar.widths, default=0), []
        for term in map(core, model.programs[0].expressions):
            calls = [node.primitive for node in nodes(term) if isinstance(node, Apply)]
            if calls and not any(primitive.parent for primitive in calls):  # a learnt shape is no move
                share = (game.gain(State((), term, 0)) - game.grammar.charge(term)) / game.full_score
                if share > _FAINT:
                    weight = round(min(share / _CLEAR, 1), 2)
                    found.append(
                        Solution(source=task.name, formula=anonymous(term), width=width, weight=weight)
                    )
        return sorted(found, key=lambda solution: -solution.weight)[:2], game.work


def _best_weight(solutions: list[Solution]) -> float:
    return max((solution.weight for solution in solutions), default=0.0)
