"""The student's terms as a frontier of programs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any

import numpy as np

from compose.envs.problem import Problem
from compose.fit.finish.choose import as_stated
from compose.fit.finish.project import Step
from compose.fit.shapes.families import Fixed
from compose.fit.shapes.student import TUNED_TERMS, Pick, regress
from compose.fit.shapes.teacher import Teacher
from compose.model import FrontierPoint
from compose.primitives.expression import Expression
from compose.primitives.formula import shorten
from compose.primitives.kinds import Array
from compose.primitives.learnt import fitted
from compose.primitives.program import Program, Term, Uncertainty
from compose.primitives.spec import Primitive

_SLACK = 0.005  # in log-odds: what rounding one number may cost


class Names:
    """Fits primitives under names that are free: nearest1, nearest2, ..."""

    def __init__(self, taken: Collection[str]) -> None:
        self.taken = set(taken)

    def __call__(self, parent: Primitive, learnt: Any, channels: int = 1) -> Primitive:
        stem = parent.name + "_" * parent.name[-1].isdigit()
        name = next(name for number in count(1) if (name := f"{stem}{number}") not in self.taken)
        self.taken.add(name)
        return fitted(parent, name, learnt, channels)


class Writer:
    def __init__(self, teacher: Teacher, goals: Array, problem: Problem, names: Names) -> None:
        self.teacher, self.goals, self.problem, self.names = teacher, goals, problem, names
        self._terms: dict[object, tuple[Expression, float, Array]] = {}

    def frontier(self, chosen: Sequence[list[Pick]], required: int) -> list[Step]:
        """A fit for each beginning of the outputs' terms; of a long list, for each doubling."""
        for pick in chain(*chosen):  # so that shapes are numbered as they are printed
            self._term(pick)
        longest, tuned = max(map(len, chosen)), required + TUNED_TERMS
        lengths = sorted(
            {min(n, longest) for n in (*range(required, tuned), *(tuned << k for k in range(6)))}
        )
        steps = [self._step([picks[:length] for picks in chosen]) for length in lengths]
        return list({sum(point.size for point in step): step for step in steps}.values())

    def _step(self, chosen: Sequence[list[Pick]]) -> Step:
        problem, teacher, real = self.problem, self.teacher, self.problem.rows
        if not any(chosen):
            return as_stated([], problem)
        programs, imitations = zip(*map(self._program, chosen, self.goals, teacher.intercepts), strict=True)
        likelihood, total = problem.likelihood, float(problem.weight.sum())
        intercepts = teacher.intercepts.reshape(-1, 1)
        scores = problem.offset + intercepts + np.array(imitations)[:, :real]
        # What the student gets wrong of the teacher adds to what the teacher gets wrong of the labels.
        wanted, given = (
            likelihood.predict(intercepts + part) for part in (teacher.scores, np.array(imitations))
        )
        expected = teacher.loss / total + float(
            (wanted * np.log((wanted + 1e-12) / (given + 1e-12))).sum(0).mean()
        )
        misfits = (np.array(imitations) - teacher.scores).var(axis=1)
        described = zip(programs, chosen, likelihood.curvature(scores), misfits.tolist(), strict=True)
        return tuple(
            FrontierPoint(self._with_doubt(*each), likelihood.loss(scores) / total, expected)
            for each in described
        )

    def _term(self, pick: Pick) -> tuple[Expression, float, Array]:
        """Its expression, that one's change for each unit of the pick's, and its values on real rows."""
        family, real = pick.family, self.problem.rows
        if (key := (family, np.asarray(pick.parameters).tobytes())) not in self._terms:
            expression, change = family.term(pick.parameters, self.names)
            if isinstance(family, Fixed):  # its own rows flatter a shape that their labels proposed
                values = family.centres[pick.parameters] + change * pick.values[:real].astype(np.float64)
            else:
                (values,) = self.problem.exact([expression])
            self._terms[key] = expression, change, values
        return self._terms[key]

    def _program(self, picks: list[Pick], goal: Array, intercepts: Array) -> tuple[Program, Array]:
        """And its scores on all rows, without the intercepts. A term against its direction is dropped."""
        fit = regress(picks, goal - goal.mean())
        if wrong := [i for i, pick in enumerate(picks) if pick.family.sign * fit.weights[i] < 0]:
            del picks[wrong[-1]]
            return self._program(picks, goal, intercepts)
        scores, terms = goal - fit.residual, tuple(self._weighted(picks, fit.weights))
        level = float(
            intercepts[0] + scores[: self.problem.rows].mean() - sum(term.average for term in terms)
        )
        cuts = [shorten(gap, _SLACK / 10) for gap in (intercepts[0] - intercepts).tolist()]
        ordered = self.problem.likelihood.link == "ordinal"
        return Program(shorten(level, _SLACK), terms, tuple(cuts) if ordered else ()), scores

    def _weighted(self, picks: list[Pick], weights: Array) -> Iterator[Term]:
        for pick, weight in zip(picks, weights.tolist(), strict=True):
            expression, change, values = self._term(pick)
            slack = min(_SLACK / (float(pick.values.std()) + 1e-30), 0.05 * abs(weight))
            weight = shorten(weight / change, slack / change)
            # The shapes were tuned together, so the labels vouch for their sum and for no single one.
            yield Term(weight, expression, weight * float(values.mean()), "tentative")

    def _with_doubt(self, program: Program, picks: list[Pick], curvature: Array, misfit: float) -> Program:
        """The weights' errors are those of a fit to the real rows, with a prior as wide as each weight."""
        shares = [
            term.weight * self._term(pick)[2] - term.average
            for term, pick in zip(program.terms, picks, strict=True)
        ]
        design = np.array([np.ones(len(curvature)), *shares])
        factor = np.linalg.cholesky(np.linalg.inv((design * curvature) @ design.T + np.eye(len(design))))
        cuts = len(program.cuts) or 1  # they err together
        factor = np.insert(factor[[0] * cuts + list(range(1, len(factor)))], [1] * (cuts - 1), 0, axis=1)
        lines = tuple(tuple(line[: place + 1]) for place, line in enumerate(factor.round(5).tolist()))
        return replace(
            program, uncertainty=Uncertainty(lines, round((misfit + self.teacher.doubt) ** 0.5, 3), True)
        )
