"""Small images. A place is a share of the side, counted from the top left corner."""

from typing import Annotated, Any

import numpy as np

from compose.primitives import matching
from compose.primitives.builtin.arithmetic import *  # noqa: F403 - features need ratios and hinges
from compose.primitives.declare import primitive
from compose.primitives.kinds import Choices, Image, Range, Scalar
from compose.primitives.matching import Matching

Place = Annotated[float, Range(0, 1)]
Size = Annotated[float, Choices(0.25, 0.5)]
Direction = Annotated[str, Choices("across", "down")]


def _mean(x: Image) -> Scalar:
    return x.reshape(len(x), -1).mean(axis=1)


def _turned(x: Image, direction: str) -> Image:
    """With that direction along the last axis."""
    return x if direction == "across" else np.swapaxes(x, 1, 2)


@primitive
def blur(x: Image) -> Image:
    """Mean of each two by two pixels."""
    pairs = x[:, 1:] + x[:, :-1]
    return (pairs[:, :, 1:] + pairs[:, :, :-1]) / 4


@primitive
def edges(x: Image) -> Image:
    """Size of the gradient, by Roberts' cross."""
    falling, rising = x[:, 1:, 1:] - x[:, :-1, :-1], x[:, 1:, :-1] - x[:, :-1, 1:]
    return np.sqrt(falling * falling + rising * rising)


@primitive
def brightness(x: Image) -> Scalar:
    """Mean of all pixels."""
    return _mean(x)


@primitive
def contrast(x: Image) -> Scalar:
    """Standard deviation of all pixels."""
    return x.reshape(len(x), -1).std(axis=1)


@primitive
def patch(x: Image, down: Place, across: Place, size: Size) -> Scalar:
    """Mean of the square around a place, moved inwards where it would pass an edge."""
    side = x.shape[1]
    count = max(1, round(size * side))
    top, left = (min(max(round(p * (side - 1) - (count - 1) / 2), 0), side - count) for p in (down, across))
    return _mean(x[:, top : top + count, left : left + count])


@primitive
def centre(x: Image, direction: Direction) -> Scalar:
    """Mean place in one direction, weighted by the size of each pixel."""
    sizes = np.abs(_turned(x, direction)).sum(axis=1)
    return sizes @ np.linspace(0, 1, x.shape[1]) / sizes.sum(axis=1)


@primitive
def mirror_gap(x: Image, direction: Direction) -> Scalar:
    """Mean difference from the image mirrored in one direction."""
    turned = _turned(x, direction)
    return _mean(np.abs(turned - turned[:, :, ::-1]))


@primitive
def texture(x: Image, direction: Direction) -> Scalar:
    """Mean size of the step from one pixel to the next in one direction."""
    return _mean(np.abs(np.diff(_turned(x, direction))))


@primitive(learn=Matching.NEAREST)
def patch_distance(x: Image, learnt: Any) -> Scalar:
    """Root mean square distance from a learnt patch to the part of the image that is nearest to it."""
    return matching.nearest(x, learnt)


@primitive(learn=Matching.RESPONSE)
def patch_response(x: Image, learnt: Any) -> Scalar:
    """Highest output of a learnt filter anywhere in the image."""
    return matching.response(x, learnt)


@primitive(learn=Matching.PREVALENCE)
def patch_share(x: Image, learnt: Any) -> Scalar:
    """Share of the image where a learnt filter's output passes a level; within 0.5 of it, in part."""
    return matching.prevalence(x, learnt)


@primitive(learn=Matching.TEMPLATE)
def stencil(x: Image, *more: Any) -> Scalar:
    """Sum of the pixels times learnt weights, over one colour or all."""
    return matching.template([x, *more[:-1]], more[-1])


@primitive(learn=Matching.LIKENESS)
def looks_like(x: Image, *more: Any) -> Scalar:
    """exp(-(d / reach)**2), where d is the root mean square distance from a learnt whole image."""
    return matching.likeness([x, *more[:-1]], more[-1])
