"""The default library: everyday arithmetic on columns."""

import numpy as np

from compose.primitives.declare import primitive
from compose.primitives.kinds import Scalar
from compose.primitives.operators import add as add
from compose.primitives.operators import divide as divide
from compose.primitives.operators import multiply as multiply
from compose.primitives.operators import subtract as subtract


@primitive(name="min")
def smaller(a: Scalar, b: Scalar) -> Scalar:
    """The smaller of two values."""
    return np.minimum(a, b)


@primitive(name="max")
def larger(a: Scalar, b: Scalar) -> Scalar:
    """The larger of two values."""
    return np.maximum(a, b)


@primitive
def log(x: Scalar) -> Scalar:
    """Natural logarithm."""
    return np.log(x)


@primitive
def sqrt(x: Scalar) -> Scalar:
    """Square root."""
    return np.sqrt(x)


@primitive
def square(x: Scalar) -> Scalar:
    """The value times itself."""
    return x * x


@primitive(name="abs")
def magnitude(x: Scalar) -> Scalar:
    """Distance from zero."""
    return np.abs(x)


@primitive
def exp(x: Scalar) -> Scalar:
    """Exponential."""
    return np.exp(x)
