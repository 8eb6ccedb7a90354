"""Table 1 of Bauckhage et al., "Informed Machine Learning Through Functional Composition"."""

import numpy as np

from compose.primitives.declare import primitive
from compose.primitives.kinds import Scalar, Vector

_R = np.array([[0.0, 1.0], [-1.0, 0.0]])
_W_A = np.array([np.sin(np.pi / 4), np.cos(np.pi / 4)])
_W_B = np.array([-np.sin(np.pi / 4), np.cos(np.pi / 4)])


@primitive
def f0(x: Vector) -> Vector:
    """Identity."""
    return x


@primitive
def f1(x: Vector) -> Vector:
    """Rotate clockwise by 90 degrees: R x."""
    return x @ _R.T


@primitive
def f2(x: Vector) -> Vector:
    """Project onto w_a."""
    return x @ np.outer(_W_A, _W_A)


@primitive
def f3(x: Vector) -> Vector:
    """Project onto w_b."""
    return x @ np.outer(_W_B, _W_B)


@primitive
def f4(x: Vector) -> Vector:
    """(w_a w_a' - I) x."""
    return x @ (np.outer(_W_A, _W_A) - np.eye(2))


@primitive
def f5(x: Vector) -> Vector:
    """(w_b w_b' - I) x."""
    return x @ (np.outer(_W_B, _W_B) - np.eye(2))


@primitive
def f6(x: Vector) -> Scalar:
    """Sum of the components."""
    return x.sum(axis=1)


@primitive
def f7(x: Vector) -> Scalar:
    """Product of the components."""
    return x.prod(axis=1)


@primitive
def f8(x: Vector) -> Scalar:
    """Sum of the squared components."""
    return (x * x).sum(axis=1)


@primitive
def f9(x: Vector) -> Scalar:
    """Component along w_a."""
    return x @ _W_A


@primitive
def f10(x: Vector) -> Scalar:
    """Component along w_b."""
    return x @ _W_B


@primitive
def f11(x: Scalar) -> Scalar:
    """Double."""
    return 2 * x


@primitive
def f12(x: Scalar) -> Scalar:
    """Change of sign."""
    return -x


@primitive
def f13(x: Scalar) -> Scalar:
    """Subtract one."""
    return x - 1


@primitive
def f14(x: Scalar) -> Scalar:
    """Add one."""
    return x + 1


@primitive
def f15(x: Scalar) -> Scalar:
    """Distance from zero."""
    return np.abs(x)


@primitive
def f16(x: Scalar) -> Scalar:
    """Sign: -1, 0 or 1."""
    return np.sign(x)


@primitive
def f17(x: Scalar) -> Scalar:
    """Hyperbolic tangent."""
    return np.tanh(x)


@primitive
def f18(x: Scalar) -> Scalar:
    """Gaussian bump."""
    return np.exp(-0.5 * x * x)
