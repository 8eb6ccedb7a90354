"""Rounds of games. Each round's best terms become operands of the next."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf
from typing import Any

import numpy as np

from compose.agents.base import Agent
from compose.envs.board import Board
from compose.envs.finalists import Finalist, core, judge, pruned, varied
from compose.envs.game import Game
from compose.envs.objectives import LogLoss
from compose.envs.pool import Pool
from compose.envs.stock import Stock, stock_up
from compose.primitives.expression import Expression, is_flag
from compose.primitives.probe import quietly

ROUNDS = 6
_PROGRESS = 2.0  # nats; a round that improves the best term by less is idle
_ROUND_BUDGET = 600_000  # candidates, at effort 1
_FINALISTS = 10
_SEEDS = 24
PAT = 2
FOCUS = lambda n: 0
MUT = 0


@dataclass
class Clock:
    """Says when to stop early. The deadline is wall time, so that it means the same in a worker."""

    deadline: float = inf
    interrupted: bool = False

    def __call__(self) -> bool:
        return self.interrupted or time.time() > self.deadline

    @contextmanager
    def catching_interrupt(self) -> Iterator[None]:
        """The first Ctrl-C ends the search at a safe point; a second one is raised as usual."""

        def note(number: int, frame: Any) -> None:
            self.interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        ours = threading.current_thread() is threading.main_thread()
        ours = ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if ours:
            signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Findings:
    pool: Pool = field(default_factory=Pool)
    finalists: dict[Expression, Finalist | None] = field(default_factory=dict)  # by the term before tuning
    candidates: int = 0
    expansions: int = 0
    tree: Any = None  # what the agent returned from the game that found the best term

    @property
    def ranked(self) -> list[Finalist]:
        distinct = {finalist.term: finalist for finalist in self.finalists.values() if finalist}
        return sorted(distinct.values(), key=lambda finalist: -finalist.worth)

    @property
    def worth(self) -> float:
        return max((finalist.worth for finalist in self.finalists.values() if finalist), default=-inf)

    def absorb(self, other: Findings) -> None:
        if self.tree is None or other.worth > self.worth:
            self.tree = other.tree
        self.pool.merge(other.pool)
        self.finalists |= other.finalists
        self.candidates += other.candidates
        self.expansions += other.expansions


def play_game(
    board: Board, stock: Stock, agent: Agent, seeds: Sequence[Expression], judged: Sequence[Expression],
    budget: float, seed: Sequence[int], clock: Clock,
) -> Findings:  # fmt: skip
    """One task: an agent plays, and its best terms are scored exactly."""
    rng = np.random.default_rng(seed)
    game = Game(
        board,
        rng,
        budget,
        seeds,
        stock,
        halted=clock,
        focus=seeds[0] if FOCUS(seed[-2]) and seeds and not is_flag(seeds[0]) else None,
    )
    tree, objective = None, board.objective
    try:
        tree = agent.play(game, rng)
    except KeyboardInterrupt:
        clock.interrupted = True
    found = Findings(game.pool, {}, game.candidates, game.expansions, tree)
    if isinstance(objective, LogLoss):
        with quietly():
            known = set(judged)
            leading = dict.fromkeys(
                core(entry.expression) for entry in game.pool.best(4 * _FINALISTS, each=4)
            )
            for term in [term for term in leading if term not in known][:_FINALISTS]:
                found.finalists[term] = judge(board, term, objective)
            top = found.ranked and found.ranked[0]
            for finalist in found.ranked[:2]:
                shorter = pruned(board, finalist, objective)
                if MUT and finalist is top and finalist.term_gain > 0.4 * objective.full_score:
                    shorter = pruned(board, varied(board, shorter, objective), objective)
                found.finalists[shorter.term] = shorter
    return found


def explore(
    board: Board, agent: Agent, effort: float, n_jobs: int | None, seed: Sequence[int], clock: Clock,
    progress: Callable[[float], None],
) -> Findings:  # fmt: skip
    """Play the rounds. Their games and seeds depend on the effort, never on the number of workers."""
    stock = stock_up(board)
    found = Findings(candidates=stock.candidates)
    rounds = max(1, round(ROUNDS * min(effort, effort**0.25)))
    games = 2 ** int(np.clip(np.log2(effort * ROUNDS / rounds) / 2 + 0.5, 0, 6))
    budget = _ROUND_BUDGET * ROUNDS * effort / (rounds * games)
    idle, patience = 0, PAT
    for number in range(rounds):
        small = [entry.expression for entry in found.pool.best(_SEEDS, each=4)]
        seeds = list(dict.fromkeys([*(finalist.term for finalist in found.ranked[:6]), *small]))
        tasks = [
            (board, stock, agent, seeds, list(found.finalists), budget, [*seed, number, game], clock)
            for game in range(games)
        ]
        before = found.worth
        for result in _run(tasks, n_jobs):
            found.absorb(result)
        idle = 0 if found.worth > before + _PROGRESS else idle + 1
        progress((number + 1) / rounds)
        if clock() or idle >= patience:
            break
    return found


def _run(tasks: list[tuple[Any, ...]], n_jobs: int | None) -> Iterator[Findings]:
    if len(tasks) == 1:
        return iter([play_game(*tasks[0])])
    from joblib import Parallel, delayed

    return iter(Parallel(n_jobs, max_nbytes=None)(delayed(play_game)(*task) for task in tasks))
