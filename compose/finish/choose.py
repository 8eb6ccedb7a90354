"""From a pool to a frontier of programs, and the pick among them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf

import numpy as np

from compose.envs.board import Board
from compose.envs.finalists import Finalist, judge
from compose.envs.logistic import Fit, fit_logistic, probability
from compose.envs.objectives import LogLoss
from compose.envs.pool import Pool
from compose.envs.problem import Problem
from compose.envs.rules import Rules
from compose.finish import chance
from compose.finish.average import Average, Averager
from compose.finish.prior import prior_directions
from compose.finish.shorten import choosiness, shorten
from compose.finish.terms import Terms, tabulate
from compose.finish.weigh import Scales, rounded
from compose.primitives.expression import Apply, Expression
from compose.primitives.kinds import Array
from compose.primitives.probe import quietly
from compose.primitives.program import Program

ROWS = 8192  # terms are chosen on at most this many rows
_WEIGHED_VALUES = 4_000_000  # rows times terms in the fit of the weights
_RESAMPLES = 12
_RIDGE = 0.25
_LEAST_GAIN = 0.05  # nats; a term that matters less only makes the formula longer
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
        long = Averager(terms, problem, len(required), room).best(prior_directions(terms, rules, problem))
        if not required and not _beats_chance(long, pool, rules, problem, null, rng):
            return Finished(nothing[0], [nothing])
        # With many rows, the labels know more than a prior of limited rank lets the long program show.
        trust = min(max(problem.weight.sum() - 500, 0) / 4000, 1)
        chosen, *resampled = _choices(terms, long, problem, room, trust, rng)
        # A sharp rule needs finer constants than a shrunk term, and the expert's stay as typed.
        printed = {terms.expressions[index]: index for index in chosen[: len(required)]}
        for index in chosen[len(required) :]:
            tolerance = 0.003 if index in long.proven else 0.02
            printed.setdefault(rounded(terms.expressions[index], problem, tolerance), index)
        chosen = list(printed.values())
        if whole is problem:
            target = (1 - trust) * probability(long.log_odds) + trust * problem.target
        else:
            problem = whole.sample(max(_WEIGHED_VALUES // (len(chosen) + 1), ROWS), rng)
            target = problem.target
        ridges = np.where(np.isin(chosen, long.proven), 1e-5, _RIDGE)
        points = _frontier(Scales(list(printed), problem), terms.signs[chosen], ridges, target, len(required))
        frontier = points if required else [nothing, *points]
        twins = np.abs(terms.values[chosen] @ terms.values.T) > _NEAR_TWIN * terms.values.shape[1]
        shares = np.mean([twins[:, picks].any(axis=1) for picks in resampled], axis=0)
        charges = {item: terms.charges[index] for item, index in printed.items() if index not in long.proven}
        luck = _lucky([nothing, *points], charges, problem.weight.sum())
        return Finished(
            frontier[-1][0], frontier, dict(zip(printed, shares.round(2).tolist(), strict=True)), luck
        )


def _beats_chance(
    long: Average, pool: Pool, rules: Rules, problem: Problem, null: Fit, rng: np.random.Generator
) -> bool:
    if long.evidence + null.loss > (0 if long.proven else _BEYOND_DOUBT):
        return True
    stated = [item for item in pool.basics if not isinstance(item, Apply) or rules.stated(item)]
    return chance.p_value(stated, problem, probability(null.log_odds), rng) <= chance.LEVEL


def _choices(
    terms: Terms, long: Average, problem: Problem, room: float, trust: float, rng: np.random.Generator
) -> list[list[int]]:
    """The terms of the short program, then those that each resample would choose."""
    if long.lawful:
        return [list(long.proven)] * 2
    p = probability(long.log_odds)
    curvature = problem.weight * (p * (1 - p) + 0.04)
    goals = np.vstack([long.log_odds, long.resampled(problem, _RESAMPLES, rng)]) - problem.offset
    goals += trust * problem.weight * (problem.target - p) / curvature
    least_gain = (
        _LEAST_GAIN * choosiness(room) * min(curvature.sum() / 20, 1) * (5 if long.proven else 1)
        + 4 * trust**2
    )
    return shorten(terms, goals, curvature, room, long.proven, least_gain)


def _confirmed(finalists: Sequence[Finalist], board: Board) -> list[Finalist]:
    """The finalists, tuned and scored again on more rows than nominated them."""
    objective = LogLoss(board.problem, board.exact(()))
    return [judged for finalist in finalists if (judged := judge(board, finalist.term, objective))]


def _frontier(
    scales: Scales, signs: Array, ridges: Array, target: Array, required: int
) -> list[tuple[Program, float]]:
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
        program, loss = scales.weigh(trial, target, ridges[trial])
        if (signs[trial] * [term.weight for term in program.terms] >= 0).all():
            places = trial
            points.append((program, loss))
    return points


def _lucky(
    frontier: list[tuple[Program, float]], charges: dict[Expression, float], rows: float
) -> list[Expression]:
    """The terms that gained no more than their charge when they joined the program."""
    paid = {
        program.expressions[-1]
        for (_, before), (program, after) in pairwise(frontier)
        if (before - after) * rows > charges.get(program.expressions[-1], -inf)
    }
    return [expression for expression in frontier[-1][0].expressions if expression in charges.keys() - paid]
