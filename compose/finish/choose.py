"""From a pool to a frontier of programs, and the pick among them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

import numpy as np

from compose.envs.board import Board
from compose.envs.finalists import Finalist, judge
from compose.envs.logistic import fit_logistic, probability
from compose.envs.objectives import LogLoss
from compose.envs.pool import Pool
from compose.envs.problem import Problem
from compose.envs.rules import Rules
from compose.finish import chance
from compose.finish.average import Average, average
from compose.finish.shorten import shorten
from compose.finish.terms import Terms, tabulate
from compose.finish.weigh import Scales, rounded
from compose.primitives.expression import Apply, Expression
from compose.primitives.kinds import Array
from compose.primitives.probe import quietly
from compose.primitives.program import Program

ROWS = 8192  # terms are chosen on at most this many rows
_WEIGHED_VALUES = 4_000_000  # rows times terms in the fit of the weights
_RESAMPLES = 12
_RIDGE = 0.05
_BEYOND_DOUBT = 12.0  # nats of evidence that need no further test
_NEAR_TWIN = 0.8  # correlation


@dataclass
class Finished:
    program: Program
    frontier: list[tuple[Program, float]]  # with the mean log loss of each
    support: dict[Expression, float] = field(default_factory=dict)  # share of resamples with a term like it
    luck: list[Expression] = field(default_factory=list)  # terms that gain no more than their charge


def finish(
    whole: Problem, rules: Rules, pool: Pool, finalists: Sequence[Finalist], required: Sequence[Expression],
    max_nodes: int | None, rng: np.random.Generator,
) -> Finished:  # fmt: skip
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
        long = average(terms, rules, problem, len(required), room)
        if not long.proven and long.evidence + null.loss < _BEYOND_DOUBT:
            stated = [item for item in pool.basics if not isinstance(item, Apply) or rules.stated(item)]
            if chance.p_value(stated, problem, probability(null.log_odds), rng) > chance.LEVEL:
                return Finished(nothing[0], [nothing])
        p = probability(long.log_odds)
        curvature = problem.weight * (p * (1 - p) + 0.02)
        # With many rows, the labels know more than a prior of limited rank lets the long program show.
        trust = min(max(problem.weight.sum() - 500, 0) / 4000, 1)
        goals = np.vstack([long.log_odds, long.resampled(problem, _RESAMPLES, rng)]) - problem.offset
        goals += trust * problem.weight * (problem.target - p) / curvature
        least_gain = 0.05 + 4 * trust**2 + 0.5 * bool(long.proven[len(required) :])
        chosen, *resampled = shorten(terms, goals, curvature, room, long.proven, least_gain)
        # A sharp rule needs finer constants than a shrunk term, and the expert's stay as typed.
        printed = {
            terms.expressions[index]
            if index < len(required)
            else rounded(terms.expressions[index], problem, 0.003 if index in long.proven else 0.02): index
            for index in chosen
        }
        if whole is not problem:
            problem = whole.sample(max(_WEIGHED_VALUES // (len(chosen) + 1), ROWS), rng)
        target = problem.target if whole.rows > ROWS else p + trust * (problem.target - p)
        frontier = [
            nothing,
            *_frontier(
                Scales(list(printed), problem), terms.signs[list(printed.values())], target, len(required)
            ),
        ]
        finished = Finished(frontier[-1][0], frontier[bool(required) :])
        _appraise(finished, terms, printed, resampled, long, curvature)
        return finished


def _confirmed(finalists: Sequence[Finalist], board: Board) -> list[Finalist]:
    """The finalists, tuned and scored again on more rows than nominated them."""
    objective = LogLoss(board.problem, board.exact(()))
    return [judged for finalist in finalists if (judged := judge(board, finalist.term, objective))]


def _frontier(scales: Scales, signs: Array, target: Array, required: int) -> list[tuple[Program, float]]:
    """A program for each beginning of the chosen terms. A term that would break a direction is skipped."""
    points: list[tuple[Program, float]] = []
    places: list[int] = []
    for place in range(len(signs)):
        if place >= required and not scales.deviations[place]:
            continue
        trial = [*places, place]
        # Past twenty terms, every fifth program is enough to choose from.
        if place + 1 < required or (20 <= place < len(signs) - 1 and place % 5 and not signs.any()):
            places = trial
            continue
        program, loss = scales.weigh(trial, target, _RIDGE)
        if (signs[trial] * [term.weight for term in program.terms] >= 0).all():
            places = trial
            points.append((program, loss))
    return points


def _appraise(
    finished: Finished, terms: Terms, printed: dict[Expression, int], resampled: list[list[int]], long: Average,
    curvature: Array,
) -> None:  # fmt: skip
    """Note how often resamples chose each term or a near twin, and which terms luck could explain."""
    program = finished.program
    if not program.terms:
        return
    indices = [printed[term.expression] for term in program.terms]
    values = terms.values[indices].astype(np.float64)
    twins = np.abs(terms.values[indices] @ terms.values.T) > _NEAR_TWIN * values.shape[1]
    shares = np.mean([twins[:, picks].any(axis=1) for picks in resampled], axis=0)
    finished.support = dict(zip(program.expressions, shares.round(2).tolist(), strict=True))
    values -= (values @ curvature / curvature.sum())[:, None]
    inverse = np.linalg.inv((values * curvature) @ values.T + 0.1 * np.eye(len(values)))
    gains = (inverse @ (values @ (curvature * long.log_odds))) ** 2 / (2 * inverse.diagonal())
    lucky = zip(program.expressions, indices, gains <= terms.charges[indices], strict=True)
    finished.luck = [expression for expression, index, weak in lucky if weak and index not in long.proven]
