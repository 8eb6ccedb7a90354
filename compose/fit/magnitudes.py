"""The search scores in float32, so it sees huge and tiny columns in other units. Formulas keep the user's."""

from collections.abc import Collection, Mapping

import numpy as np

from compose.primitives.expression import Apply, Const, Expression, Input, apply, fold
from compose.primitives.kinds import Array
from compose.primitives.operators import ADD, DIVIDE, GREATER, LESS, MULTIPLY, SUBTRACT

_MOST_DIGITS = 12  # a product of three such columns still lies within float32's 1e38
_LARGEST = 1e305  # past this the factors of a product stay with its parts, since theirs would overflow


def factors(inputs: Mapping[str, Array], exempt: Collection[str]) -> dict[str, float]:
    """The power of ten that brings each huge or tiny column near 1."""
    found = {}
    for name, values in inputs.items():
        if values.dtype.kind == "f" and values.ndim == 1 and name not in exempt:
            sizes = np.sort(np.abs(values[values != 0]))
            digits = round(np.log10(sizes[len(sizes) // 2])) if len(sizes) else 0
            if abs(digits) > _MOST_DIGITS:
                found[name] = float(f"1e{min(-digits, 308)}")
    return found


def in_own_units(expression: Expression, factors: Mapping[str, float]) -> Expression:
    """A term of the multiplied columns, as a term of the columns themselves. It may differ by a factor."""

    def visit(node: Expression, parts: list[tuple[float, Expression]]) -> tuple[float, Expression]:
        """A positive factor and an expression whose product is the node."""
        if not isinstance(node, Apply):
            return factors.get(node.name, 1.0) if isinstance(node, Input) else 1.0, node
        primitive, (scales, arguments) = node.primitive, zip(*parts, strict=True)
        if primitive in (MULTIPLY, DIVIDE):
            scale = scales[0] * scales[1] if primitive == MULTIPLY else scales[0] / scales[1]
            if 1 / _LARGEST < scale < _LARGEST:
                return scale, Apply(primitive, arguments)
        shared = 1.0
        if primitive in (ADD, SUBTRACT, GREATER, LESS):
            shared = scales[isinstance(arguments[0], Const)]
        rescaled = Apply(primitive, tuple(_times(scale / shared, argument) for scale, argument in parts))
        return 1.0 if primitive.result.shape == "flag" else shared, rescaled

    return fold(expression, visit)[1]


def _times(factor: float, expression: Expression) -> Expression:
    if factor == 1:
        return expression
    if isinstance(expression, Const):
        return Const(factor * float(expression.value))
    return apply(MULTIPLY, factor, expression)
