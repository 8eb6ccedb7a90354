"""The default library as a user would write it: the same work, with nothing that is built in."""

import numpy as np

from compose import Scalar, primitive


@primitive
def plus(a: Scalar, b: Scalar) -> Scalar:
    return a + b


@primitive
def minus(a: Scalar, b: Scalar) -> Scalar:
    return a - b


@primitive
def times(a: Scalar, b: Scalar) -> Scalar:
    return a * b


@primitive
def over(a: Scalar, b: Scalar) -> Scalar:
    return a / b


@primitive
def lesser(a: Scalar, b: Scalar) -> Scalar:
    return np.minimum(a, b)


@primitive
def greater(a: Scalar, b: Scalar) -> Scalar:
    return np.maximum(a, b)


@primitive
def logarithm(x: Scalar) -> Scalar:
    return np.log(x)


@primitive
def root(x: Scalar) -> Scalar:
    return np.sqrt(x)


@primitive
def squared(x: Scalar) -> Scalar:
    return x * x


@primitive
def magnitude(x: Scalar) -> Scalar:
    return np.abs(x)


@primitive
def exponential(x: Scalar) -> Scalar:
    return np.exp(x)
