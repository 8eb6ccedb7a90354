"""Rounds of games. Each round's best terms become starts and operands of the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import inf, log2
from typing import Any

import numpy as np

from compose.agents.base import Agent
from compose.envs.board import Board
from compose.envs.game import Game, History
from compose.envs.pool import Pool
from compose.envs.scoring.finalists import Finalist, core, judge, pruned
from compose.envs.scoring.objectives import LogLoss
from compose.envs.stock import Stock, stock_up
from compose.fit.clock import Clock
from compose.fit.collector import collector_paused
from compose.fit.settings import Settings
from compose.fit.workers import Parcel, share_out
from compose.primitives.expression import is_flag
from compose.primitives.formula import to_text
from compose.primitives.probe import quietly

_ROUNDS = 7  # at most, at effort 1
_ROUND_BUDGET = 1_000_000  # candidates, at effort 1
_FULL_STOCK = 0.03  # the effort below which the stock shrinks too
_FIRST_LOOK = 10_000  # enough to extend a hint or two
_PROGRESS = 2.0  # nats; a round that improves the best term by less is idle
_FINALISTS = 12
_SEEDS = 24
_ROOM_FOR_BOXES = 1000  # nodes; boxes only pay by the dozen


@dataclass
class Findings:
    pool: Pool = field(default_factory=Pool)
    # By the text of the term before tuning: every game is sent these keys, and text travels fastest.
    finalists: dict[str, Finalist | None] = field(default_factory=dict)
    expanded: set[tuple[int, int]] = field(default_factory=set)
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
        self.expanded |= other.expanded
        self.candidates += other.candidates
        self.expansions += other.expansions

    def history(self, focused: bool) -> History:
        leaders = [finalist.term for finalist in self.ranked[:6]]
        seeds = dict.fromkeys([*leaders, *(entry.expression for entry in self.pool.best(_SEEDS, each=4))])
        focus = leaders[0] if focused and leaders and not is_flag(leaders[0]) else None
        return History(tuple(seeds), frozenset(self.expanded), focus, self.worth)


@collector_paused()
def play_game(
    board: Board,
    stock: Stock,
    agent: Agent,
    history: History,
    judged: frozenset[str],
    budget: float,
    clock: Clock,
    seed: Sequence[int],
    share: slice = slice(None),
) -> Findings:
    """One task: an agent plays, and the best terms that are not yet `judged` are scored exactly."""
    rng = np.random.default_rng(seed)
    game = Game(board, rng, budget, history, stock, halted=clock, share=share)
    tree, objective = None, board.objective
    try:
        tree = agent.play(game, rng)
    except KeyboardInterrupt:
        clock.interrupted = True
    found = Findings(game.pool, {}, game.expanded, game.candidates, game.expansions, tree)
    if isinstance(objective, LogLoss):
        count = round(_FINALISTS * (budget / _ROUND_BUDGET) ** 0.5) + 1
        leading = dict.fromkeys(
            core(entry.expression) for entry in game.pool.best(4 * count, each=count // 3 + 1)
        )
        with quietly():
            new = ((text, term) for term in leading if (text := to_text(term)) not in judged)
            for text, term in islice(new, 2 if clock() else count):
                found.finalists[text] = judge(board, term, objective)
            for finalist in found.ranked[: 0 if clock() else 2]:
                shorter = pruned(board, finalist, objective)
                found.finalists[to_text(shorter.term)] = shorter
    if history.seeds and found.worth <= history.worth:
        found.tree = None  # it would not be shown, and is slow to send
    return found


def explore(
    board: Board,
    agent: Agent,
    settings: Settings,
    seed: Sequence[int],
    clock: Clock,
    progress: Callable[[float], None],
) -> Findings:
    """Play rounds until they stop paying. Their games and seeds never depend on the number of workers."""
    effort = settings.effort
    hinted = _try_hints(board, agent, effort, seed, clock) if board.rules.hints else Findings()
    if _solved(hinted, board):
        return hinted
    roomy = (settings.max_nodes or inf) >= _ROOM_FOR_BOXES
    breadth = min(max(effort / _FULL_STOCK, 0.25), 1)
    with collector_paused():
        stock = stock_up(board, breadth, boxes=np.random.default_rng(seed) if roomy else None)
    found, idle = Findings(candidates=hinted.candidates + stock.candidates, expansions=hinted.expansions), 0
    lasting = Parcel(board, stock, agent)
    rounds = max(1, round(_ROUNDS * min(effort**0.5, effort**0.2)))
    full_budget = _ROUND_BUDGET * _ROUNDS * effort / rounds
    for number in range(rounds):
        # Rounds grow to their full size, so that a search that is cut short has had several.
        budget = min(full_budget, 1.5 * _ROUND_BUDGET * 4.0**number)
        games = 2 ** int(np.clip(log2(budget / _ROUND_BUDGET) / 2 + 0.75, 0, 6))
        history = found.history(focused=number % 2 == 1)
        this_round = (history, frozenset(found.finalists), budget / games, clock)
        tasks = (
            ([*seed, number, game], slice(game, None, games))
            for game in range(games)
            if not (game and clock())
        )
        if games == 1:
            results = [play_game(board, stock, agent, *this_round, *next(tasks))]
        else:
            results = share_out(play_game, [lasting, Parcel(*this_round)], tasks, settings.n_jobs)
        for result in results:
            found.absorb(result)
        idle = 0 if found.worth > history.worth + _PROGRESS else idle + 1
        progress((number + 1) / rounds)
        if clock() or idle >= _patience(found, board, stock, effort):
            break
    found.pool.take_in(stock)
    return found


def _try_hints(board: Board, agent: Agent, effort: float, seed: Sequence[int], clock: Clock) -> Findings:
    """A short game on the inputs and hints alone. If it ends in a flawless rule, nothing else is needed."""
    stock = stock_up(board, bare=True)
    budget = _ROUND_BUDGET * min(effort, 1) / 10 + _FIRST_LOOK
    found = play_game(board, stock, agent, History(), frozenset(), budget, clock, seed)
    found.candidates += stock.candidates
    found.pool.take_in(stock)
    return found


def _solved(found: Findings, board: Board) -> bool:
    """Whether one term gets every row right, by far more than its charge."""
    full = board.objective.full_score
    return any(best.gain > 0.97 * full and best.charge < min(20, 0.25 * full) for best in found.ranked[:1])


def _patience(found: Findings, board: Board, stock: Stock, effort: float) -> float:
    """How many idle rounds to bear. On most real tables the first round finds all that there is."""
    if not (ranked := found.ranked) or _solved(found, board):
        return 1
    best, full = ranked[0], board.objective.full_score
    lawlike = best.gain > max(0.35 * full, stock.plain_gain + 0.12 * full, stock.plain_gain + best.charge / 2)
    doubtful = best.gain > 0.6 * full or best.worth < 0  # nearly right; or nothing shows, as with parity
    return (4 if lawlike else 2 if doubtful else 1) * max(effort, 1) ** 0.5
