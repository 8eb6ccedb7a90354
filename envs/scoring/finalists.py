"""Exact scoring. Block scores only nominate; here a term is tuned, pruned and judged in float64."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from compose.envs.board import Board
from compose.envs.likelihoods import Binary, probability
from compose.envs.scoring.chains import varied
from compose.envs.scoring.objectives import RIDGE, Objective
from compose.envs.scoring.tuning import tuned
from compose.primitives.expression import Apply, Const, Expression, apply, is_flag, nodes
from compose.primitives.kinds import Array
from compose.primitives.operators import ADD, GREATER, LESS, MULTIPLY, SUBTRACT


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
    def score(self) -> float:
        return self.gain - self.charge


def judge(board: Board, expression: Expression, objective: Objective) -> Finalist | None:
    """Tune a term, and score it as it is and as a yes-or-no rule. None if it is undefined or constant."""
    circuit = tuned(board, core(expression), objective)
    term = circuit.term
    values = board.problem.exact([term])[0]
    if not 0 < values.std() < np.inf:
        return None
    likelihood = replace(board.problem, offset=objective.fit.scores).likelihood

    def gain(values: Array) -> float:
        return (
            objective.fit.loss
            - likelihood.fit(((values - values.mean()) / (values.std() + 1e-300))[None], RIDGE).loss
        )

    term_gain = rule_gain = gain(values)
    rule = term
    if not is_flag(term):
        cut = threshold(values, objective.splits[circuit.examined.splits[0]])
        rule, rule_gain = apply(GREATER, term, cut), gain(1.0 * (values > cut))
    return Finalist(term, rule, term_gain, rule_gain, board.grammar.charge(term))


def core(expression: Expression) -> Expression:
    """The expression without an outer shift, scale or threshold, which fitting supplies anyway."""
    while isinstance(expression, Apply) and expression.primitive in (ADD, SUBTRACT, MULTIPLY, GREATER, LESS):
        inner = [argument for argument in expression.arguments if not isinstance(argument, Const)]
        if len(inner) == 2:
            break
        expression = inner[0]
    return expression


def threshold(values: Array, labels: Binary) -> float:
    """The median of the threshold's posterior, which errs less on new rows than the single best cut."""
    order = values.argsort()
    ordered = values[order]
    expected = probability(labels.offset)
    shares = np.array([labels.target, 1 - labels.target, expected, 1 - expected])
    below = (shares * labels.weight)[:, order].cumsum(axis=1)
    sides = np.array([below[:, :-1], below[:, -1:] - below[:, :-1]]).clip(1e-12)
    gains = (sides[:, :2] * np.log(sides[:, :2] / sides[:, 2:])).sum(axis=(0, 1))
    gains[ordered[1:] == ordered[:-1]] = -np.inf
    posterior = np.exp(gains - gains.max()).cumsum()
    place = np.searchsorted(posterior, 0.5 * posterior[-1])
    return float(0.5 * (ordered[place] + ordered[place + 1]))


def pruned(board: Board, finalist: Finalist, objective: Objective) -> Finalist:
    """Drop every step that does not pay its charge."""
    while shorter := list(filter(board.grammar.allows, dict.fromkeys(_shortenings(board, finalist.term)))):
        scores = objective.examine(board.stack(shorter)).promise - list(map(board.grammar.charge, shorter))
        judged = [judge(board, shorter[i], objective) for i in np.argsort(-scores)[:2] if scores[i] > -np.inf]
        best = max(filter(None, judged), key=lambda item: item.score, default=None)
        if best is None or best.score <= finalist.score:
            break
        finalist = best
    return finalist


def _shortenings(board: Board, term: Expression) -> Iterator[Expression]:
    """The term with one application replaced by one of its operands."""
    kind = board.grammar.kind
    for node in nodes(term):
        for argument in node.arguments if isinstance(node, Apply) else ():
            if not isinstance(argument, Const) and bool(kind(argument).width) == bool(kind(node).width):
                yield from varied(term, node, argument)
