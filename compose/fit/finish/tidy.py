"""Make a chosen term easy to read, without changing what it says."""

from typing import Any

import numpy as np

from compose.envs.problem import Problem
from compose.primitives.expression import Apply, Const, Expression, evaluate
from compose.primitives.formula import shorten
from compose.primitives.kinds import Array, Operand
from compose.primitives.operators import ADD, MULTIPLY, SUBTRACT


def rounded(expression: Expression, problem: Problem, tolerance: float) -> Expression:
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
        allowed = tolerance * _spread(before)
        if primitive.result.shape == "flag":
            allowed, exact = 0.0, _clear_of(values[index - 1], exact)
        for digits in range(1, 17):
            values[index] = float(f"{exact:.{digits}g}")
            # One digit is only taken if the data agree closely: it would move a threshold too far.
            if (digits > 1 or values[index] == exact) and not (
                np.abs(primitive(*values) - before) > allowed
            ).any():
                break
        arguments[index] = Const(values[index])  # type: ignore[arg-type]
    return _signed(Apply(primitive, tuple(arguments)))


def _clear_of(values: Any, cut: float) -> float:
    """The cut, or the middle of its gap if only float32's error parts it from one of the values."""
    values = np.ravel(values)
    if not (values < cut).any() or not (values > cut).any() or (values == cut).any():
        return cut
    low, high = values[values < cut].max(), values[values > cut].min()
    return float(low / 2 + high / 2) if min(cut - low, high - cut) < 1e-6 * abs(cut) else cut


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


def parts(expression: Expression, untie: bool = False) -> list[Expression]:
    """u + k*v as the two terms u and v: no longer, and easier to read. `untie` also parts a plain u + v."""
    if isinstance(expression, Apply) and _scaled(expression):
        return parts(expression.arguments[1], untie)
    if isinstance(expression, Apply) and expression.primitive in (ADD, SUBTRACT):
        sides = expression.arguments
        if untie or any(map(_scaled, sides)):
            return [part for side in sides if not isinstance(side, Const) for part in parts(side, untie)]
    return [expression]


def _scaled(node: Expression) -> bool:
    return isinstance(node, Apply) and node.primitive == MULTIPLY and isinstance(node.arguments[0], Const)
