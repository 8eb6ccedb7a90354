"""Exact scoring. Block scores only nominate; here a term is tuned, pruned and judged in float64."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from compose.envs.board import Board
from compose.envs.likelihoods.logistic import fit_logistic, probability
from compose.envs.problem import Problem
from compose.envs.scoring.constants import tune
from compose.envs.scoring.objectives import LogLoss, assess
from compose.primitives.expression import Apply, Const, Expression, apply, is_flag
from compose.primitives.kinds import Array
from compose.primitives.operators import ADD, GREATER, LESS, MULTIPLY, SUBTRACT

_RIDGE = 0.02


class Finalist(NamedTuple):
    term: Expression  # tuned
    rule: Expression  # the term against its best threshold
    term_gain: float  # in nats, of the term with a weight
    rule_gain: float
    charge: float  # of the term

    @property
    def gain(self) -> float:
        return max(self.term_gain, self.rule_gain)

    @property
    def worth(self) -> float:
        return self.gain - self.charge


def judge(board: Board, expression: Expression, objective: LogLoss) -> Finalist | None:
    """Tune a term, and score it as it is and as a yes-or-no rule. None if it is undefined or constant."""
    problem = replace(board.problem, offset=objective.fit.log_odds)
    term = tune(core(expression), problem, objective)
    values = board.problem.exact([term])[0]
    if not 0 < values.std() < np.inf:
        return None
    term_gain = rule_gain = objective.fit.loss - _loss(values, problem)
    rule = term
    if not is_flag(term):
        cut = threshold(values, problem)
        rule, rule_gain = apply(GREATER, term, cut), objective.fit.loss - _loss(1.0 * (values > cut), problem)
    return Finalist(term, rule, term_gain, rule_gain, board.rules.charge(term))


def _loss(values: Array, problem: Problem) -> float:
    return fit_logistic(((values - values.mean()) / (values.std() + 1e-300))[None], problem, _RIDGE).loss


def core(expression: Expression) -> Expression:
    """The expression without an outer shift, scale or threshold, which fitting supplies anyway."""
    while isinstance(expression, Apply) and expression.primitive in (ADD, SUBTRACT, MULTIPLY, GREATER, LESS):
        inner = [argument for argument in expression.arguments if not isinstance(argument, Const)]
        if len(inner) == 2:
            break
        expression = inner[0]
    return expression


def threshold(values: Array, problem: Problem) -> float:
    """The median of the threshold's posterior, which errs less on new rows than the single best cut."""
    order = values.argsort()
    ordered = values[order]
    expected = probability(problem.offset)
    shares = np.array([problem.target, 1 - problem.target, expected, 1 - expected])
    below = (shares * problem.weight)[:, order].cumsum(axis=1)
    sides = np.array([below[:, :-1], below[:, -1:] - below[:, :-1]]).clip(1e-12)
    gains = (sides[:, :2] * np.log(sides[:, :2] / sides[:, 2:])).sum(axis=(0, 1))
    gains[ordered[1:] == ordered[:-1]] = -np.inf
    posterior = np.exp(gains - gains.max()).cumsum()
    place = np.searchsorted(posterior, 0.5 * posterior[-1])
    return float(0.5 * (ordered[place] + ordered[place + 1]))


def pruned(board: Board, finalist: Finalist, objective: LogLoss) -> Finalist:
    """Drop parts of a term while that is worth more than it loses."""
    while shorter := list(dict.fromkeys(_shortenings(board, finalist.term))):
        promise = assess(objective, np.array([board.values(item) for item in shorter]))
        promise -= [board.rules.charge(item) for item in shorter]
        judged = [
            judge(board, shorter[index], objective)
            for index in np.argsort(-promise)[:2]
            if promise[index] > -np.inf
        ]
        best = max(filter(None, judged), key=lambda item: item.worth, default=None)
        if best is None or best.worth <= finalist.worth:
            break
        finalist = best
    return finalist


def _shortenings(board: Board, node: Expression) -> Iterator[Expression]:
    """The expression with one application replaced by one of its operands, wherever the kinds allow."""
    if not isinstance(node, Apply):
        return
    kind = board.rules.kind(node)
    for index, argument in enumerate(node.arguments):
        if not isinstance(argument, Const) and board.rules.kind(argument) == kind:
            yield argument
        for shorter in _shortenings(board, argument):
            yield Apply(node.primitive, (*node.arguments[:index], shorter, *node.arguments[index + 1 :]))
