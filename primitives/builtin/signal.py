"""The `curves` library, and shapes that are learnt from the training rows."""

from typing import Any

from compose.primitives import matching
from compose.primitives.builtin.curves import *  # noqa: F403
from compose.primitives.declare import primitive
from compose.primitives.kinds import Scalar, Vector
from compose.primitives.matching import Matching


@primitive(learn=Matching.NEAREST)
def nearest(x: Vector, learnt: Any) -> Scalar:
    """Root mean square distance from a learnt shape to the stretch of the curve that is nearest to it."""
    return matching.nearest(x, learnt)


@primitive(learn=Matching.RESEMBLANCE)
def resemblance(x: Vector, learnt: Any) -> Scalar:
    """Highest correlation of a learnt shape with any stretch of the curve, whatever its level and size."""
    return matching.resemblance(x, learnt)


@primitive(learn=Matching.RESPONSE)
def response(x: Vector, learnt: Any) -> Scalar:
    """Highest output of a learnt filter anywhere along the curve."""
    return matching.response(x, learnt)


@primitive(learn=Matching.PREVALENCE)
def prevalence(x: Vector, learnt: Any) -> Scalar:
    """Share of the curve where a learnt filter's output passes a level; within 0.5 of it, in part."""
    return matching.prevalence(x, learnt)


@primitive(learn=Matching.TEMPLATE)
def template(x: Vector, *more: Any) -> Scalar:
    """Sum of the values times learnt weights, over one channel or several."""
    return matching.template([x, *more[:-1]], more[-1])


@primitive(learn=Matching.LIKENESS)
def likeness(x: Vector, *more: Any) -> Scalar:
    """exp(-(d / reach)**2), where d is the root mean square distance from a learnt whole curve."""
    return matching.likeness([x, *more[:-1]], more[-1])
