"""The finishing step: from a pool of terms to a program, or to the finding that there is none."""

from collections.abc import Sequence
from math import inf
from typing import cast

import numpy as np

from compose.envs.board import Board
from compose.envs.likelihoods.logistic import Fit, fit_logistic, probability
from compose.envs.pool import Pool
from compose.envs.problem import Problem
from compose.envs.rules import Rules
from compose.envs.scoring.finalists import Finalist, judge
from compose.envs.scoring.objectives import LogLoss
from compose.fit.finish import chance
from compose.fit.finish.average import Average, Averager
from compose.fit.finish.draft import Drafter, Finished
from compose.fit.finish.prior import prior_directions
from compose.fit.finish.terms import tabulate
from compose.fit.finish.weigh import Scales
from compose.primitives.expression import Apply, Expression
from compose.primitives.probe import quietly

ROWS = 16_384  # terms are chosen on at most this many rows
_BEYOND_DOUBT = 12.0  # nats of evidence that need no further test


def finish(
    whole: Problem,
    rules: Rules,
    pool: Pool,
    finalists: Sequence[Finalist],
    required: Sequence[Expression],
    max_nodes: int | None,
    rng: np.random.Generator,
) -> Finished:
    """Choose and weigh terms from the pool. Nothing here invents a term."""
    with quietly():
        problem, room = whole.sample(ROWS, rng), (max_nodes or inf) - 1
        null = fit_logistic(np.empty((0, problem.rows)), problem, 0.0)
        nothing = Scales([], whole).weigh([], whole.target, 0.0)
        if problem.rows > Board.ROWS:
            finalists = _confirmed(finalists[:12], Board(problem, rules))
        terms = tabulate(pool, finalists, required, rules, problem, null)
        if not len(terms) or terms.sizes.min() > room:
            return Finished(nothing[0], [nothing])
        long = Averager(terms, problem, len(required), room).best(prior_directions(terms, rules, problem))
        if not required and not _beats_chance(long, pool, rules, problem, null, rng):
            return Finished(nothing[0], [nothing])
        return Drafter(terms, long, problem, whole, len(required), rng).finished(room, nothing)


def _beats_chance(
    long: Average, pool: Pool, rules: Rules, problem: Problem, null: Fit, rng: np.random.Generator
) -> bool:
    if long.evidence + null.loss > (0 if long.proven else _BEYOND_DOUBT):
        return True
    stated = [item for item in pool.basics if not isinstance(item, Apply) or rules.stated(item)]
    return chance.p_value(stated, problem, probability(null.log_odds), rng) <= chance.LEVEL


def _confirmed(finalists: Sequence[Finalist], board: Board) -> list[Finalist]:
    """The finalists, tuned and scored again on more rows than nominated them."""
    objective = cast(LogLoss, board.objective)
    return [judged for finalist in finalists if (judged := judge(board, finalist.term, objective))]
