"""What the reference model can tell of a short program's errors on new rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from compose.envs.problem import Problem
from compose.fit.finish.reference import Reference, minority
from compose.fit.finish.weigh import Weighed
from compose.model import FrontierPoint
from compose.primitives.kinds import Array
from compose.primitives.program import Inputs, logits

_NATS_A_FREEDOM = 8.0  # of a proven term's charge: about one tuned constant and its operands
_SPARE = 0.15  # of the reference's other degrees of freedom count; with all, 95% intervals hold 99%


@dataclass
class Forecast:
    reference: Reference
    problem: Problem  # the reference's rows
    charge: float  # of its proven terms

    @cached_property
    def least_errors(self) -> float:
        """How many rows in as many again a law must expect to get wrong, however well it did in training.

        One, by the rule of succession, and more for all that the search was free to adjust.
        """
        return self.reference.is_law * min(1 + self.charge / _NATS_A_FREEDOM, minority(self.problem) / 8)

    def points(self, fit: Weighed, same_rows: bool) -> tuple[FrontierPoint, ...]:
        """The fit's programs, with their expected loss and the rest of their uncertainty."""
        problem, scores = self.problem, fit.scores
        if not same_rows:
            scores = problem.offset + logits(fit.programs, Inputs(problem.inputs, problem.rows))
        # Only the excess over the training loss carries over, since a sample may hold more of a rare class.
        excess = self._expected_loss(scores) + self._optimism - problem.likelihood.loss(scores)
        expected = fit.loss + excess / float(problem.weight.sum())
        omitted = self._omitted(scores, [len(program.terms) for program in fit.programs])
        return tuple(
            FrontierPoint(replace(item, uncertainty=replace(known, omitted=deviation)), fit.loss, expected)
            for item, deviation in zip(fit.programs, omitted.round(3).tolist(), strict=True)
            if (known := item.uncertainty)
        )

    @cached_property
    def _variances(self) -> Array:
        """(outputs, rows): the reference's posterior variance of each score."""
        return (self.reference.whitened() ** 2).sum(axis=1)

    @cached_property
    def _optimism(self) -> float:
        """The reference's leave-one-out loss, by one Newton step a row, less the loss that it expects."""
        likelihood, scores = self.problem.likelihood, self.reference.fit.scores
        leverage = np.minimum(likelihood.curvature(scores) * self._variances, 0.9)
        left_out = scores - likelihood.gradient(scores) * self._variances / (1 - leverage)
        return likelihood.loss(left_out) - self._expected_loss(scores)

    def _expected_loss(self, scores: Array) -> float:
        """If the labels were drawn from the reference."""
        likelihood = self.problem.likelihood
        return replace(likelihood, target=likelihood.expected(self.reference.fit.scores)).loss(scores)

    def _omitted(self, scores: Array, counts: list[int]) -> Array:
        """For each output: the deviation in log-odds of what so many terms cannot express."""
        likelihood, reference = self.problem.likelihood, self.reference
        freedom = self.charge / _NATS_A_FREEDOM
        if reference.is_law and min(counts) >= len(reference.proven):
            return np.sqrt(freedom / (likelihood.curvature(scores).sum(axis=1) + 1e-12))
        curvature = likelihood.curvature(reference.fit.scores)
        spare = np.maximum((curvature * self._variances).sum(axis=1) - 1 - counts, 0)
        misses = (curvature * (scores - reference.fit.scores)[: len(counts)] ** 2).sum(axis=1)
        return np.sqrt((freedom + _SPARE * spare + misses) / (curvature.sum(axis=1) + 1e-12))
