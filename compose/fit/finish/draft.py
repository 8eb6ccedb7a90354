"""From the long program to a frontier of short ones."""

from dataclasses import dataclass, field
from itertools import pairwise
from math import inf
from typing import TypeAlias

import numpy as np

from compose.envs.likelihoods.logistic import probability
from compose.envs.problem import Problem
from compose.envs.scoring.finalists import core
from compose.fit.finish.average import Average
from compose.fit.finish.shorten import READABLE, SPRAWLING, Manner, choosiness, shorten
from compose.fit.finish.terms import Terms
from compose.fit.finish.weigh import Scales, rounded
from compose.primitives.expression import Apply, Const, Expression
from compose.primitives.operators import ADD, MULTIPLY, SUBTRACT
from compose.primitives.program import Program

Point: TypeAlias = tuple[Program, float]  # with its mean log loss on the training rows

_WEIGHED_VALUES = 4_000_000  # rows times terms in the fit of the weights
_RESAMPLES = 12
_READABLE_ROOM = 49  # nodes; a sprawling program's frontier has readable ones up to here
_LEAST_GAIN = 0.05  # nats; a term that matters less only makes the formula longer
_LEAST_IMPROVEMENT = 0.02  # nats, on the labels themselves
_NEAR_TWIN = 0.8  # correlation


@dataclass
class Finished:
    program: Program
    frontier: list[Point]
    support: dict[Expression, float] = field(default_factory=dict)  # share of resamples with a term like it
    luck: list[Expression] = field(default_factory=list)  # terms that gain no more than their charge


@dataclass
class Drafter:
    terms: Terms
    long: Average
    problem: Problem  # the rows of `terms`
    whole: Problem  # all the rows
    required: int  # how many of the first terms must stay
    rng: np.random.Generator

    def finished(self, room: float, nothing: Point) -> Finished:
        terms, long = self.terms, self.long
        manner = SPRAWLING if terms.boxes.any() and not long.lawful else READABLE
        chosen, *resampled = (
            [list(long.proven)] * 2 if long.lawful else self._choices(room, long.proven, _RESAMPLES, manner)
        )
        printed, points = self._weighed(chosen, manner)
        if long.lawful and (smooth := self._without_step(printed)):
            printed, points = dict.fromkeys(smooth[0].expressions, chosen[0]), [smooth]
        frontier = points if self.required else [nothing, *points]
        if long.proven and not self.required and (below := terms.sizes[chosen[0]] - 1) >= terms.sizes.min():
            frontier += self._weighed(self._choices(below, (), 0)[0])[1]  # what to use if the law is too long
        if manner is SPRAWLING:
            readable = self._weighed(self._choices(_READABLE_ROOM, long.proven, 0)[0])[1]
            frontier += [point for point in readable if points and point[1] > points[-1][1]]
        frontier = _undominated(frontier, _LEAST_IMPROVEMENT / self.whole.weight.sum())
        program = frontier[-1][0]
        twins = np.abs(terms.values[list(printed.values())] @ terms.values.T) > _NEAR_TWIN * self.problem.rows
        shares = np.mean([twins[:, picks].any(axis=1) for picks in resampled], axis=0).round(2).tolist()
        charges = {item: terms.charges[index] for item, index in printed.items() if index not in long.proven}
        paid = {
            after.expressions[-1]
            for (_, old_loss), (after, loss) in pairwise([nothing, *points])
            if (old_loss - loss) * self.whole.weight.sum() > charges.get(after.expressions[-1], -inf)
        }
        luck = [expression for expression in program.expressions if expression in charges.keys() - paid]
        return Finished(program, frontier, dict(zip(printed, shares, strict=True)), luck)

    def _without_step(self, printed: dict[Expression, int]) -> Point | None:
        """A lone flawless rule z > c as a steep a + b*z, which decides alike but also ranks the rows."""
        (rule, index), *others = printed.items()
        problem, terms = self.problem, self.terms
        if others or terms.stated[index] or terms.signs[index] or core(rule) == rule:
            return None
        if problem is not self.whole or problem.offset.any():
            return None
        parts = _parts(core(rule))
        program, loss = Scales(parts, problem).weigh(list(range(len(parts))), problem.target, 1e-4)
        return (program, loss) if ((program.evaluate(problem.inputs) > 0) == problem.target).all() else None

    @property
    def _trust(self) -> float:
        """With many rows, the labels know more than a prior of limited rank lets the long program show."""
        return float(np.clip((self.problem.weight.sum() - 500) / 4000, 0, 1))

    def _choices(
        self, room: float, first: tuple[int, ...], resamples: int, manner: Manner = READABLE
    ) -> list[list[int]]:
        """The terms of the short program, then those that each resample would choose."""
        long, problem = self.long, self.problem
        p = probability(long.log_odds)
        curvature = problem.weight * (p * (1 - p) + 0.04)
        goals = np.vstack([long.log_odds, long.resampled(problem, resamples, self.rng)]) - problem.offset
        goals += self._trust * problem.weight * (problem.target - p) / curvature
        least_gain = _LEAST_GAIN * choosiness(room) * min(curvature.sum() / 20, 1) * (5 if first else 1)
        return shorten(self.terms, goals, curvature, room, first, least_gain + 4 * self._trust**2, manner)

    def _weighed(
        self, chosen: list[int], manner: Manner = READABLE
    ) -> tuple[dict[Expression, int], list[Point]]:
        """The terms as printed, and a program for each beginning of their list."""
        terms, long, problem = self.terms, self.long, self.problem
        # A sharp rule needs finer constants than a shrunk term, and the expert's stay as typed.
        printed = {terms.expressions[index]: index for index in chosen[: self.required]}
        for index in chosen[self.required :]:
            tolerance = 0.003 if index in long.proven else 0.02
            whole = terms.stated[index] or terms.signs[index]
            for part in [terms.expressions[index]] if whole else _parts(terms.expressions[index]):
                printed.setdefault(rounded(part, problem, tolerance), index)
        chosen = list(printed.values())
        target = (1 - self._trust) * probability(long.log_odds) + self._trust * problem.target
        if self.whole is not problem:
            problem = self.whole.sample(max(_WEIGHED_VALUES // (len(chosen) + 1), problem.rows), self.rng)
            target = problem.target
        scales, signs = Scales(list(printed), problem), terms.signs[chosen]
        ridges = np.where(np.isin(chosen, long.proven), 1e-5, manner.final_ridge)
        points: list[Point] = []
        places: list[int] = []
        for place in range(len(chosen)):
            if place >= self.required and not scales.deviations[place]:
                continue
            places.append(place)
            # Past twenty terms, every fifth program is enough to choose from.
            if place + 1 < self.required or (20 <= place < len(chosen) - 1 and place % 5 and not signs.any()):
                continue
            program, loss = scales.weigh(places, target, ridges[places])
            if (signs[places] * [term.weight for term in program.terms] >= 0).all():
                points.append((program, loss))
            else:
                places.pop()  # it would break a stated direction
        return printed, points


def _parts(expression: Expression) -> list[Expression]:
    """u + k*v as the two terms u and v: no longer, and easier to read."""
    if isinstance(expression, Apply) and _scaled(expression):
        return _parts(expression.arguments[1])
    if isinstance(expression, Apply) and expression.primitive in (ADD, SUBTRACT):
        sides = expression.arguments
        if any(map(_scaled, sides)):
            return [part for side in sides if not isinstance(side, Const) for part in _parts(side)]
    return [expression]


def _scaled(node: Expression) -> bool:
    return isinstance(node, Apply) and node.primitive == MULTIPLY and isinstance(node.arguments[0], Const)


def _undominated(points: list[Point], margin: float) -> list[Point]:
    """The programs that beat every shorter one, shortest first."""
    kept: list[Point] = []
    for program, loss in sorted(points, key=lambda point: (point[0].size, point[1])):
        if not kept or loss < kept[-1][1] - margin:
            kept.append((program, loss))
    return kept
