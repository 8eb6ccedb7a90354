"""The finishing step: from candidate terms to a frontier, or to the finding that there is none."""

from collections.abc import Sequence
from math import inf

import numpy as np

from compose.envs.problem import Problem
from compose.fit.finish import chance, support
from compose.fit.finish.prior import Prior
from compose.fit.finish.project import Projector, Step
from compose.fit.finish.reference import Chooser
from compose.fit.finish.terms import Candidate, tabulate
from compose.fit.finish.weigh import Weigher
from compose.model import FrontierPoint
from compose.primitives.expression import Expression

ROWS = 16_384  # terms are chosen on at most this many rows
_STATED_RIDGE = 0.25  # a prior deviation of 2 in log-odds for each of a term's: it only tames a flawless term


def finish(
    offered: Sequence[Candidate],
    required: int,
    whole: Problem,
    max_nodes: int | None,
    rng: np.random.Generator,
) -> list[Step]:
    """Choose terms, of which the first `required` must stay, and weigh them. Nothing here invents one."""
    problem = whole.sample(ROWS, rng)
    terms, room = tabulate(offered, required, problem), (max_nodes or inf) - 1
    chooser = Chooser(terms, problem, required, room)
    prior = Prior(terms, problem)
    reference = null = chooser.fit(terms.values[:0], ())
    if len(terms) and terms.sizes.min() <= room:
        best = chooser.best(prior)
        if required or chance.beaten(best.evidence - null.evidence, bool(best.proven), terms, problem, rng):
            reference = best
    return Projector(terms, reference, prior, problem, whole, required, rng).frontier(room)


def as_stated(expressions: Sequence[Expression], problem: Problem) -> Step:
    """Exactly these terms, weighed. There was no search to allow for."""
    ridges = np.full((problem.likelihood.outputs, len(expressions)), _STATED_RIDGE)
    scores = Weigher(expressions, problem).weigh(ridges).scores
    verdicts = support.verdicts(expressions, ridges > 0, np.zeros(len(expressions)), problem, scores)
    fit = Weigher(expressions, problem, verdicts).weigh(ridges)
    weights = problem.likelihood.intercepts + len(expressions)
    expected = fit.loss + max(len(ridges) - 1, 1) * weights / float(problem.weight.sum())  # Akaike's
    return tuple(FrontierPoint(program, fit.loss, expected) for program in fit.programs)
