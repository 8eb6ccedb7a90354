"""From a pool to a frontier of programs, and the pick among them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

import numpy as np

from compose.envs.finalists import Finalist
from compose.envs.pool import Pool
from compose.envs.problem import Problem
from compose.envs.rules import Rules
from compose.finish.average import average
from compose.finish.shorten import shorten
from compose.finish.terms import tabulate
from compose.finish.weigh import Scales, rounded
from compose.primitives.expression import Expression
from compose.primitives.probe import quietly
from compose.primitives.program import Program


@dataclass
class Finished:
    program: Program
    frontier: list[tuple[Program, float]]  # with the mean log loss of each
    support: dict[Expression, float] = field(default_factory=dict)
    luck: list[Expression] = field(default_factory=list)


def finish(
    problem: Problem,
    rules: Rules,
    pool: Pool,
    finalists: Sequence[Finalist],
    required: Sequence[Expression],
    max_nodes: int | None,
    rng: np.random.Generator,
) -> Finished:
    with quietly():
        problem = problem.sample(4096, rng)
        terms = tabulate(list(pool.basics), problem, required)
        total = problem.weight.sum()
        null, null_loss = Scales([], problem).weigh([], problem.target, 0.0)
        frontier = [(null, null_loss / total)]
        if not len(terms):
            return Finished(null, frontier)
        long = average(terms, np.array([rules.charge(e) for e in terms.expressions]), problem)
        law = max(finalists, key=lambda f: f.worth, default=None)
        if (
            law
            and law.worth > long.evidence + null_loss + 8
            and not required
            and law.rule.size + 4 <= (max_nodes or inf)
        ):
            term = law.rule if law.rule_gain > law.term_gain + 3 else law.term
            program, loss = Scales([rounded(term, problem, 0.002)], problem).weigh([0], problem.target, 0.02)
            return Finished(program, [*frontier, (program, loss / total)])
        if long.evidence + null_loss < -3 and not required:
            return Finished(null, frontier)
        p = 0.5 + 0.5 * np.tanh(0.5 * long.log_odds)
        chosen = shorten(
            terms,
            long.log_odds - problem.offset,
            problem.weight * (p * (1 - p) + 0.02),
            (max_nodes or inf) - 1,
            len(required),
        )
        scales = Scales([rounded(terms.expressions[i], problem) for i in chosen], problem)
        for count in range(1, len(chosen) + 1):
            program, loss = scales.weigh(list(range(count)), p, 0.01)
            frontier.append((program, loss / total))
        return Finished(frontier[-1][0], frontier)
