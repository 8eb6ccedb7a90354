"""From the reference model to a frontier of short programs, by projection predictive selection."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypeAlias

import numpy as np

from compose.envs.problem import Problem
from compose.fit.finish import support, tidy
from compose.fit.finish.forecast import Forecast
from compose.fit.finish.prior import Prior
from compose.fit.finish.reference import Reference, flawless
from compose.fit.finish.select import Prices, choosiness, select
from compose.fit.finish.terms import Terms, core
from compose.fit.finish.weigh import ABSENT, Weighed, Weigher
from compose.model import FrontierPoint
from compose.primitives.expression import Expression
from compose.primitives.program import TERM_OVERHEAD, Verdict

Step: TypeAlias = tuple[FrontierPoint, ...]  # one joint fit: a point on the frontier of each output

# In nats, where the reference has the usual gain. They save a fifth of the nodes, and most noise.
_NODE_PRICE, _SOURCE_PRICE = 0.036, 1.4
_USUAL_GAIN, _MOST_STRENGTH = 30.0, 4.0  # prices rise with the gain, up to so many times the usual one
_LARGE_TABLE_PRICE = 4.0  # where the labels are the goal, luck gives the best of the terms about this much
_FULL_CURVATURE = 20.0  # about 100 balanced rows; with less there are few nats to gain, and prices fall too
_CURVATURE_FLOOR = 0.04  # rows that the reference is sure of must still stay on their side
# Ridges in choosing and in weighing. With boxes, many small weights err less than a few large ones.
_RIDGES = {False: (0.5, 0.8), True: (10.0, 8.0)}
_PROVEN_RIDGE = 1e-5
_WEIGHED_VALUES = 4_000_000  # rows times terms in the fit of the weights
_READABLE_ROOM = 49  # nodes; the frontier of a formula with boxes has readable ones up to here
_LEAST_IMPROVEMENT = 0.02  # nats on the labels, below which a longer program is not worth listing


@dataclass
class Projector:
    terms: Terms
    reference: Reference
    prior: Prior
    problem: Problem  # the rows of `terms`
    whole: Problem  # all the rows
    required: int  # how many of the first terms must stay
    rng: np.random.Generator

    def frontier(self, room: float) -> list[Step]:
        """Shortest first. The last is the one to use."""
        terms, proven, outputs = self.terms, self.reference.proven, self.problem.likelihood.outputs
        boxes = bool(terms.boxes.any()) and not self.reference.is_law
        chosen = [list(proven)] * outputs if self.reference.is_law else self._select(room, proven, boxes)
        steps, shorter = self._steps(chosen, boxes, self._untie(chosen, room)), []
        if proven and not self.required and (below := terms.sizes[proven[0]] - 1) >= terms.sizes.min():
            shorter += self._steps(self._select(below, ()))  # for when the first term is too long
        if boxes:
            shorter += self._steps(self._select(_READABLE_ROOM, proven))
        steps += [
            step for step in shorter if _size(step) < _size(steps[-1]) and step[0].loss > steps[-1][0].loss
        ]
        kept: list[Step] = []
        for step in sorted(steps, key=lambda step: (_size(step), step[0].loss)):
            if not kept or step[0].loss < kept[-1][0].loss - _LEAST_IMPROVEMENT / self.whole.weight.sum():
                kept.append(step)
        return kept

    @property
    def _trust(self) -> float:
        """With many rows, the labels know more than a prior of limited rank lets the reference show."""
        return float(np.clip((self.problem.weight.sum() - 500) / 4000, 0, 1))

    def _select(self, room: float, first: tuple[int, ...], boxes: bool = False) -> list[list[int]]:
        """The terms of each output. A source that one output has paid for is free to the next."""
        likelihood, scores, terms = self.problem.likelihood, self.reference.fit.scores, self.terms
        floor = _CURVATURE_FLOOR * self.problem.weight / max(likelihood.outputs - 1, 1)
        curvatures = likelihood.curvature(scores) + floor
        goals = (scores - self.problem.offset)[: likelihood.outputs]
        goals = goals + self._trust * likelihood.gradient(scores) / curvatures
        # A faint signal is spread over many weak terms, which a fixed price would all turn away.
        gain = 0.5 * (curvatures * (goals - np.average(goals, 1, curvatures)[:, None]) ** 2).sum()
        strength = choosiness(room) * min(gain / _USUAL_GAIN, 1 if boxes else _MOST_STRENGTH)
        sizes = np.minimum(terms.sizes, terms.sizes.min(initial=np.inf) if boxes else np.inf)
        unpaid, chosen = np.array([not source.stated for source in terms.sources] + [False]), []
        for goal, curvature, irrelevance in zip(goals, curvatures, self.prior.irrelevance(), strict=True):
            scale = strength * min(curvature.sum() / _FULL_CURVATURE, 1)
            prices = Prices(
                _NODE_PRICE * scale * sizes + _LARGE_TABLE_PRICE * self._trust**2,
                _SOURCE_PRICE * scale * irrelevance * unpaid[:-1],
            )
            chosen.append(select(terms, goal, curvature, room, first, prices, _RIDGES[boxes][0], boxes))
            unpaid[terms.uses[:, chosen[-1]]] = False
        return chosen

    def _steps(self, chosen: list[list[int]], boxes: bool = False, untie: bool = False) -> list[Step]:
        """A fit for each beginning of the outputs' lists of terms."""
        terms, reference, problem = self.terms, self.reference, self.problem
        pieces = {index: self._printed(index, untie) for index in dict.fromkeys(chain(*chosen))}
        origins: dict[Expression, int] = {}
        for index, own in pieces.items():
            origins |= {piece: index for piece in own if piece not in origins}
        expressions, indices = list(origins), list(origins.values())
        printed = (dict.fromkeys(chain(*(pieces[index] for index in own))) for own in chosen)
        orders = [list(map(expressions.index, own)) for own in printed]
        verdicts = self._verdicts(expressions, indices, orders)
        target = problem.likelihood.expected(reference.fit.scores)
        target = target + self._trust * (problem.target - target)
        if self.whole is not problem:
            problem = self.whole.sample(max(_WEIGHED_VALUES // (len(indices) + 1), problem.rows), self.rng)
            target = problem.target
        weigher, signs = Weigher(expressions, problem, verdicts), terms.signs[indices]
        ridge = np.where(np.isin(indices, reference.proven), _PROVEN_RIDGE, _RIDGES[boxes][1])
        ridges, longest = np.full((len(chosen), len(indices)), ABSENT), max(map(len, orders))
        fits = [] if self.required else [weigher.weigh(ridges)]
        for count in range(longest):
            before = ridges.copy()
            for line, order in zip(ridges, orders, strict=True):
                if count < len(order) and (count < self.required or weigher.deviations[order[count]]):
                    line[order[count]] = ridge[order[count]]
            # Past twenty terms, every fifth program is enough to choose from.
            if count + 1 < self.required or (20 <= count < longest - 1 and count % 5 and not signs.any()):
                continue
            fit = weigher.weigh(ridges, target, self._forecast.least_errors)
            if (signs[ridges[-1] < ABSENT] * [term.weight for term in fit.programs[-1].terms] >= 0).all():
                fits.append(fit)
            else:
                ridges = before  # it would break a stated direction
        if reference.is_law and len(indices) == 1 and (ramp := self._ramp(expressions[0], indices[0])):
            fits[-1] = ramp
        return [self._forecast.points(fit, problem is self.problem) for fit in fits]

    def _printed(self, index: int, untie: bool) -> list[Expression]:
        """A sharp rule needs finer constants than a shrunk term, and a required one stays as typed."""
        parts, tolerance = self._parts(index, untie), 0.003 if index in self.reference.proven else 0.02
        return (
            parts
            if index < self.required
            else [tidy.rounded(part, self.problem, tolerance) for part in parts]
        )

    def _parts(self, index: int, untie: bool) -> list[Expression]:
        terms, expression = self.terms, self.terms.expressions[index]
        whole = index < self.required or terms.stated[index] or terms.signs[index]
        return [expression] if whole else tidy.parts(expression, untie)

    def _untie(self, chosen: list[list[int]], room: float) -> bool:
        """Whether each part of a sum gets its own weight. Only a flawless rule shows them to be equal."""
        sizes = (
            sum(part.size + TERM_OVERHEAD for index in own for part in self._parts(index, True))
            for own in chosen
        )
        return not self._flawless and max(sizes) <= room

    @cached_property
    def _flawless(self) -> bool:
        return self.reference.is_law and flawless(self.problem, self.reference.fit.scores)

    def _verdicts(
        self, expressions: list[Expression], indices: list[int], orders: list[list[int]]
    ) -> list[Verdict]:
        """A law's terms have paid their charges, and may gain too steeply to measure to second order."""
        terms, reference, searched = self.terms, self.reference, np.array(indices) >= self.required
        used = np.array([np.isin(range(len(indices)), order) for order in orders])
        sources = np.array([0.0, *(item.charge for item in terms.sources)])[terms.uses[:, indices] + 1]
        allowances = searched * support.allowance(terms.charges[indices], sources.max(axis=0))
        whole = np.array([indices.count(index) == 1 or self._flawless for index in indices], bool)
        allowances[searched & whole & np.isin(indices, reference.proven) & reference.is_law] = -np.inf
        return support.verdicts(expressions, used, allowances, self.problem, reference.fit.scores)

    @cached_property
    def _forecast(self) -> Forecast:
        charge = self.terms.charges[list(self.reference.proven)].sum()
        return Forecast(self.reference, self.problem, float(charge))

    def _ramp(self, rule: Expression, index: int) -> Weighed | None:
        """A lone flawless rule z > c as a steep a + b*z, which decides alike but is unsure near c."""
        problem, terms = self.problem, self.terms
        if terms.stated[index] or terms.signs[index] or core(rule) == rule:
            return None
        if problem is not self.whole or problem.offset.any():
            return None
        parts = tidy.parts(core(rule))
        ridges = np.full((problem.likelihood.outputs, len(parts)), 1e-7)
        fit = Weigher(parts, problem, ["supported"] * len(parts)).weigh(
            ridges, errors=self._forecast.least_errors
        )
        return fit if flawless(problem, fit.scores) else None


def _size(step: Sequence[FrontierPoint]) -> int:
    return sum(point.size for point in step)
