"""One search: stock the first plies, let the agent play until that stops paying, and judge its best terms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from compose.agents.base import Agent
from compose.envs.archive import Archive
from compose.envs.board import Board
from compose.envs.game import Game
from compose.envs.scoring.finalists import Finalist, core, judge, pruned
from compose.envs.stock import Stock, stock_up
from compose.fit.clock import Clock
from compose.fit.collector import collect_young, collector_paused
from compose.fit.patience import Patience
from compose.fit.settings import Settings
from compose.fit.workers import Workers
from compose.primitives.errors import Halted
from compose.primitives.expression import Expression
from compose.primitives.probe import quietly

_BUDGET = 8e6  # work at effort 1: about as many microseconds
_FULL_STOCK = 0.03  # the effort below which the stock shrinks too
_DEEP = 60  # terms taken from the archive; only the best few ever pay their charge
_FINALISTS = 8  # of them are tuned and judged exactly
_LAST_CALLS, _CALLS_TO_JUDGE = 0.15, 30  # seconds left for primitives after a halt; evaluations in tuning
_ROOM_FOR_BOXES = 1000  # nodes; boxes only pay by the dozen


@dataclass
class Findings:
    simple: list[Expression]  # the stock's terms
    boxes: list[Expression]  # among them
    deep: list[Expression]  # the best that the agent scored
    ranked: list[Finalist]  # best first
    candidates: int
    expansions: int
    tree: Any  # what the agent returned
    interrupted: bool  # by Ctrl-C or the time limit


@collector_paused()
def explore(
    board: Board,
    agent: Agent,
    settings: Settings,
    rng: np.random.Generator,
    clock: Clock,
    progress: Callable[[float], None] | None = None,
) -> Findings:
    """The result never depends on the number of workers."""
    budget, roomy = _BUDGET * settings.effort, (settings.max_nodes or inf) >= _ROOM_FOR_BOXES
    game = None
    stock, patience, tree = Stock(), Patience(budget, progress), None

    def halted(game: Game) -> bool:
        collect_young()
        return clock() or patience(game)

    try:
        with clock.watching_primitives(), Workers(settings.n_jobs) as workers:
            stock_up(board, min(max(settings.effort / _FULL_STOCK, 0.25), 1), rng if roomy else None, stock)
            game = Game(board, budget, stock, halted=halted, share_out=workers)
            tree = agent.play(game, rng)
    except KeyboardInterrupt:
        clock.interrupted = True
    except Halted:
        pass
    pool, interrupted = game.pool if game else Archive(), clock()
    candidates = board.candidates + (game.candidates if game else 0)
    simple, deep = (
        stock.terms,
        [entry.expression for later in (False, True) for entry in pool.best(_DEEP, 8, later)],
    )
    leading = list(dict.fromkeys(core(entry.expression) for entry in pool.best(4 * _FINALISTS, each=3)))
    simple, deep, leading = (
        list(dict.fromkeys(map(board.grammar.expanded, terms))) for terms in (simple, deep, leading)
    )
    if interrupted:  # a slow primitive must not hold up the finish either
        within = set(clock.affordable([*leading[:2], *simple], board.problem.rows, _LAST_CALLS))
        simple, deep, leading = (
            [term for term in terms if term in within] for terms in (simple, deep, leading)
        )
        leading = clock.affordable(leading[:2], _CALLS_TO_JUDGE * board.problem.rows, _LAST_CALLS)
    with quietly():
        ranked = _finalists(board, leading[:_FINALISTS])
    return Findings(
        simple,
        stock.boxes,
        list(map(core, deep)),
        ranked,
        candidates,
        game.expansions if game else 0,
        tree,
        interrupted,
    )


def _finalists(board: Board, terms: list[Expression]) -> list[Finalist]:
    def ranked(finalists: Sequence[Finalist | None]) -> list[Finalist]:
        return sorted({each.term: each for each in finalists if each}.values(), key=lambda each: -each.score)

    objective = board.given()
    judged = ranked([judge(board, term, objective) for term in terms])
    return ranked([*judged, *(pruned(board, finalist, objective) for finalist in judged[: len(terms) // 3])])
