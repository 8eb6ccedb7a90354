"""The operators of every formula: they weigh, add, scale, centre and threshold terms."""

from compose.primitives.declare import primitive
from compose.primitives.kinds import Flag, Scalar
from compose.primitives.spec import spec_of


@primitive(symbol="+")
def add(a: Scalar, b: Scalar) -> Scalar:
    """Sum."""
    return a + b


@primitive(symbol="-")
def subtract(a: Scalar, b: Scalar) -> Scalar:
    """Difference."""
    return a - b


@primitive(symbol="*")
def multiply(a: Scalar, b: Scalar) -> Scalar:
    """Product. Of two comparisons: both hold."""
    return a * b


@primitive(symbol="/")
def divide(a: Scalar, b: Scalar) -> Scalar:
    """Ratio."""
    return a / b


@primitive(symbol="**")
def power(a: Scalar, b: Scalar) -> Scalar:
    """Power."""
    return a**b


@primitive(symbol="-")
def negate(a: Scalar) -> Scalar:
    """Change of sign."""
    return -a


@primitive(symbol=">")
def greater(a: Scalar, b: Scalar) -> Flag:
    """1 where the first is greater, else 0."""
    return a > b


@primitive(symbol="<")
def less(a: Scalar, b: Scalar) -> Flag:
    """1 where the first is less, else 0."""
    return a < b


@primitive(symbol=">=")
def at_least(a: Scalar, b: Scalar) -> Flag:
    """1 where the first is greater or equal, else 0."""
    return a >= b


@primitive(symbol="<=")
def at_most(a: Scalar, b: Scalar) -> Flag:
    """1 where the first is less or equal, else 0."""
    return a <= b


ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, NEGATE, GREATER, LESS, AT_LEAST, AT_MOST = map(
    spec_of, (add, subtract, multiply, divide, power, negate, greater, less, at_least, at_most)
)
