"""Turn chosen terms into programs whose printed constants are the real ones, with their uncertainty."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from compose.envs.problem import Problem
from compose.fit.finish.terms import standardise
from compose.primitives.expression import Expression
from compose.primitives.formula import shorten
from compose.primitives.kinds import Array
from compose.primitives.program import Program, Term, Uncertainty, Verdict

ABSENT = 1e9  # the ridge of a term that an output leaves out
_SLACK = 0.01  # rounding a weight may move the log-odds by this much, for each deviation of its term
_VAGUE = 0.02  # the ridge behind an interval: just enough to keep it finite when terms nearly coincide
_NOTICEABLE = 0.02  # the share by which shrunk weights must fall short, for the legend to say so


class Weighed(NamedTuple):
    programs: tuple[Program, ...]  # one for each output
    scores: Array
    loss: float  # the mean on the training rows


class Weigher:
    """Some terms, ready to be weighed in any combination."""

    def __init__(
        self, expressions: Sequence[Expression], problem: Problem, verdicts: Sequence[Verdict | None] = ()
    ) -> None:
        self.expressions, self.problem = list(expressions), problem
        self.verdicts = list(verdicts) or [None] * len(expressions)
        self.values = problem.exact(expressions)
        self.means, self.deviations = standardise(self.values, problem.weight)
        # The last fit, to start the next from.
        self._start = np.pad(problem.null.coefficients, ((0, 0), (0, len(expressions))))

    def weigh(self, ridges: Array, target: Array | None = None, errors: float = 0.0) -> Weighed:
        """Fit the terms to `target`, or to the labels. `ridges` is (outputs, terms), and may be ABSENT.

        The weights are scaled down if need be, until the programs expect to get `errors` rows wrong.
        """
        labels, first = self.problem.likelihood, self.problem.likelihood.intercepts
        chosen = np.flatnonzero((ridges < ABSENT).any(axis=0))
        values, places = self.values[chosen], np.append(range(first), first + chosen)
        present = np.hstack([np.ones((len(ridges), first), bool), ridges[:, chosen] < ABSENT])
        likelihood = labels if target is None else replace(labels, target=target)
        fit = likelihood.fit(values, ridges[:, chosen], self._start[:, places] * present)
        self._start[:, places] = coefficients = fit.coefficients * present
        if errors:
            coefficients *= self._tempering(values, coefficients, errors)
        lines = zip(coefficients, present, strict=True)
        programs = [self._rounded(line, mask[first:], chosen) for line, mask in lines]
        return self._assessed(programs, values, coefficients, present, is_law=bool(errors))

    def as_weighed(self, program: Program) -> Weighed:
        """A two-class program of all the terms, whose weights were set elsewhere."""
        terms = (replace(term, verdict=v) for term, v in zip(program.terms, self.verdicts, strict=True))
        weights = np.array([term.weight for term in program.terms])
        line = np.append(program.intercept + weights @ self.means, weights * self.deviations)[None]
        return self._assessed([replace(program, terms=tuple(terms))], self.values, line, np.isfinite(line))

    def _assessed(
        self,
        programs: list[Program],
        values: Array,
        coefficients: Array,
        present: Array,
        is_law: bool = False,
    ) -> Weighed:
        """With their uncertainty, and their scores and loss on the labels."""
        labels, first = self.problem.likelihood, self.problem.likelihood.intercepts
        # One Newton step towards maximum likelihood measures the shrinkage, which counts as error too.
        precision = np.where(present, _VAGUE, ABSENT)
        precision[:, :first] = 1e-6
        scores, work, loss, _ = labels.evaluate(values, coefficients, precision)
        steps, _, factors = labels.step(values, coefficients, precision, work)
        biases = 0 * steps if is_law else steps  # a law is not shrunk, and its maximum may lie at infinity
        for output, (line, mask) in enumerate(zip(coefficients, present, strict=True)):
            root = np.linalg.inv(factors[output])[:, mask]
            uncertainty = _uncertainty(root.T @ root, line[mask], biases[output, mask], first)
            programs[output] = replace(programs[output], uncertainty=uncertainty)
        return Weighed(tuple(programs), scores, loss / float(self.problem.weight.sum()))

    def _tempering(self, values: Array, coefficients: Array, errors: float) -> float:
        """The largest factor up to 1 at which the coefficients expect so many errors. No boundary moves."""
        likelihood = self.problem.likelihood

        def excess(log_factor: float) -> float:
            p = likelihood.predict(likelihood.scores(values, np.exp(log_factor) * coefficients))
            return float(likelihood.weight @ (1 - p.max(axis=0))) - errors

        return float(np.exp(brentq(excess, -15, 0, xtol=0.01))) if excess(0) < 0 < excess(-15) else 1.0

    def _rounded(self, line: Array, mask: Array, chosen: Array) -> Program:
        """One output's program. `line`, its coefficients, is changed to match the rounded ones."""
        first, terms = len(line) - len(chosen), []
        for place, index in zip(np.flatnonzero(mask) + first, chosen[mask].tolist(), strict=True):
            slope, deviation = float(line[place]), float(self.deviations[index])
            weight = deviation and shorten(slope / deviation, min(_SLACK, 0.05 * abs(slope)) / deviation)
            line[place] = weight * deviation
            terms.append(
                Term(weight, self.expressions[index], weight * float(self.means[index]), self.verdicts[index])
            )
        average = sum(term.average for term in terms)
        exact = float(line[0]) - average
        intercept = shorten(exact, 0.25 * _SLACK) if abs(exact) > 0.25 * _SLACK else 0.0
        gaps = line[0] - line[:first]  # the cuts, which must not be rounded into each other
        slack = 0.25 * min(_SLACK, np.diff(gaps).min(initial=1))
        cuts = [shorten(gap, slack) for gap in gaps.tolist()]
        line[:first] = intercept + average - np.array(cuts)
        return Program(
            intercept, tuple(terms), tuple(cuts) if self.problem.likelihood.link == "ordinal" else ()
        )


def _uncertainty(covariance: Array, coefficients: Array, bias: Array, intercepts: int) -> Uncertainty:
    """From the errors of standardised coefficients."""
    weights = coefficients[intercepts:]
    scales = np.append(np.ones(intercepts), np.where(weights, weights, np.inf))
    errors = covariance + np.outer(bias, bias) + 1e-9 * np.diag(covariance.diagonal())
    lines = (np.linalg.cholesky(errors) / scales[:, None]).tolist()
    shrunk = bool(bias[intercepts:] @ weights > _NOTICEABLE * weights @ weights)
    return Uncertainty(tuple(tuple(line[: place + 1]) for place, line in enumerate(lines)), 0.0, shrunk)
