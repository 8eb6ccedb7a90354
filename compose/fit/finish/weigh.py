"""Turn chosen terms into a program whose printed constants are the real ones."""

from collections.abc import Sequence

import numpy as np

from compose.envs.likelihoods.logistic import fit_logistic
from compose.envs.problem import Problem
from compose.fit.finish.terms import standardise
from compose.primitives.expression import Apply, Const, Expression, evaluate
from compose.primitives.formula import shorten
from compose.primitives.kinds import Array, Operand
from compose.primitives.operators import ADD, MULTIPLY, SUBTRACT
from compose.primitives.program import Program, Term

_SLACK = 0.01  # rounding a weight may move the log-odds by this much, for each deviation of its term


def rounded(expression: Expression, problem: Problem, tolerance: float = 0.01) -> Expression:
    """Give each constant the fewest digits that move its parent by less than `tolerance` of its spread."""
    if not isinstance(expression, Apply):
        return expression
    primitive = expression.primitive
    arguments = [rounded(argument, problem, tolerance) for argument in expression.arguments]
    for index, (slot, argument) in enumerate(zip(primitive.arguments, arguments, strict=True)):
        if not (isinstance(argument, Const) and isinstance(slot, Operand)):
            continue
        exact = float(argument.value)
        if primitive == MULTIPLY:
            arguments[index] = Const(shorten(exact, 0.3 * tolerance * abs(exact)))
            continue
        values = [
            item.value if isinstance(item, Const) else evaluate(item, problem.inputs) for item in arguments
        ]
        before = primitive(*values) * 1.0
        allowed = 0.0 if primitive.result.shape == "flag" else tolerance * _spread(before)
        for digits in range(1, 17):
            values[index] = float(f"{exact:.{digits}g}")
            # One digit is only taken if the data agree closely: it would move a threshold too far.
            if (digits > 1 or values[index] == exact) and not (
                np.abs(primitive(*values) - before) > allowed
            ).any():
                break
        arguments[index] = Const(values[index])  # type: ignore[arg-type]
    return _signed(Apply(primitive, tuple(arguments)))


def _spread(values: Array) -> float:
    return float(np.abs(values - np.median(values)).mean())


def _signed(node: Apply) -> Apply:
    """Write a + -2*b as a - 2*b, and a - -3 as a + 3. The values are exactly the same."""
    if node.primitive not in (ADD, SUBTRACT):
        return node
    left, right = node.arguments
    scaled = isinstance(right, Apply) and right.primitive == MULTIPLY
    number = right.arguments[0] if isinstance(right, Apply) and scaled else right
    if not (isinstance(number, Const) and float(number.value) < 0):
        return node
    positive: Expression = Const(-float(number.value))
    if isinstance(right, Apply):
        positive = Apply(MULTIPLY, (positive, right.arguments[1]))
    return Apply(SUBTRACT if node.primitive == ADD else ADD, (left, positive))


class Scales:
    """Some terms, ready to be weighed in any combination."""

    def __init__(self, expressions: Sequence[Expression], problem: Problem) -> None:
        self.expressions, self.problem = list(expressions), problem
        self.values = problem.exact(expressions)
        self.means, self.deviations = standardise(self.values, problem.weight)
        self._start = np.zeros(len(expressions) + 1)  # the last fit, to start the next from

    def weigh(self, chosen: list[int], target: Array, ridge: float | Array) -> tuple[Program, float]:
        """Fit the chosen terms to `target`, and round. Returns the program and its mean log loss."""
        values, deviations = self.values[chosen], self.deviations[chosen]
        places = [0, *(index + 1 for index in chosen)]
        fit = fit_logistic(values, self.problem.with_target(target), ridge, self._start[places])
        self._start[places] = fit.coefficients
        weights = np.zeros(len(chosen))
        for place in np.flatnonzero(deviations):
            slope, deviation = fit.coefficients[1 + place], deviations[place]
            weights[place] = shorten(slope / deviation, min(_SLACK, 0.05 * abs(slope)) / deviation)
        averages = weights * self.means[chosen]
        intercept = shorten(float(fit.coefficients[0] - averages.sum()), 0.25 * _SLACK)
        log_odds = self.problem.offset + (intercept + averages.sum()) + (weights * deviations) @ values
        terms = map(Term, weights.tolist(), [self.expressions[index] for index in chosen], averages.tolist())
        loss = log_loss(log_odds, self.problem) / float(self.problem.weight.sum())
        return Program(intercept, tuple(terms)), loss


def log_loss(log_odds: Array, problem: Problem) -> float:
    """In nats, summed over the rows."""
    softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
    return float(problem.weight @ (softplus - problem.target * log_odds))
