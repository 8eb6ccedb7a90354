"""Ways to match a learnt shape with a curve or an image. A fit knows how to draw and tune shapes for each.

A sliding shape has nine points: a row of them on a curve, three by three on an image. Each stands for the
mean of `step` neighbouring values, and the shape moves by half a step, so long shapes cost less than short.
"""

from collections.abc import Iterable, Sequence
from enum import Enum
from functools import reduce

import numpy as np

from compose.primitives.kinds import Array

POINTS = 9


class Matching(Enum):
    """Give one as `learn=` to a primitive that calls the function of the same name below."""

    NEAREST = "shape", "step"
    RESEMBLANCE = "shape", "step", "floor"
    RESPONSE = "filter", "step"
    PREVALENCE = "filter", "step", "level"
    TEMPLATE = ("weights",)
    LIKENESS = "shape", "reach"

    @property
    def parts(self) -> tuple[str, ...]:
        return self.value


def coarse(x: Array, step: int) -> Array:
    """(rows, phases, ...): means of blocks of `step` values, from the start and from half a step on."""
    phases = [x]
    for _ in range(x.ndim - 1 if step > 1 else 0):
        count, mean = (phases[0].shape[-1] - step // 2) // step, np.full(step, 1 / step, x.dtype)
        blocks = (part[..., start : start + count * step] for part in phases for start in (0, step // 2))
        phases = [
            np.moveaxis((b.reshape(-1, step) @ mean).reshape(*b.shape[:-1], count), -1, 1) for b in blocks
        ]
    return np.stack(phases, axis=1) if step > 1 else x[:, None]


def _total(arrays: Iterable[Array]) -> Array:
    return reduce(np.add, arrays)


def _slid(z: Array, points: Array) -> Array:
    """(rows, phases, ...): the weighted sum of each window."""
    if points.ndim == 2:
        down, across = z.shape[2] - 2, z.shape[3] - 2
        return _total(
            point * z[:, :, i : i + down, j : j + across] for (i, j), point in np.ndenumerate(points)
        )
    # One pass over all the rows end to end is several times quicker. `fits` cuts off the sums that span two.
    return np.correlate(z.reshape(-1), points, "full")[POINTS - 1 :].reshape(z.shape)


def fits(matching: Matching, x: Array, learnt: Sequence[Array]) -> Array:
    """(rows, phases, ...): how well a sliding shape fits at each place, the higher the better."""
    points, step, *more = learnt
    z, ones = coarse(x, int(step)), np.ones(points.shape)
    if matching is Matching.NEAREST:
        z, points = z - points.mean(), points - points.mean()  # or a large offset would swamp the squares
        fit = _slid(z, 2 * points) - _slid(z * z, ones) - (points * points).sum()
    elif matching is Matching.RESEMBLANCE:
        z, points = z - z[(slice(None), *[slice(1)] * x.ndim)], points - points.mean()
        spread = np.sqrt(np.abs(_slid(z * z, ones) - _slid(z, ones / 3) ** 2) + float(more[0]) ** 2)
        fit = _slid(z, points / np.linalg.norm(points)) / spread
    elif matching is Matching.PREVALENCE:
        fit = np.clip(_slid(z, points) - (float(more[0]) - 0.5), 0, 1)
    else:
        fit = _slid(z, points)
    return fit if points.ndim == 2 else fit[:, :, : 1 - POINTS]


def _best(matching: Matching, x: Array, learnt: Sequence[Array]) -> Array:
    return fits(matching, x, learnt).max(axis=tuple(range(1, x.ndim + 1)))


def nearest(x: Array, learnt: Sequence[Array]) -> Array:
    return np.sqrt(np.abs(_best(Matching.NEAREST, x, learnt)) / POINTS)


def resemblance(x: Array, learnt: Sequence[Array]) -> Array:
    return _best(Matching.RESEMBLANCE, x, learnt)


def response(x: Array, learnt: Sequence[Array]) -> Array:
    return _best(Matching.RESPONSE, x, learnt)


def prevalence(x: Array, learnt: Sequence[Array]) -> Array:
    return fits(Matching.PREVALENCE, x, learnt).mean(axis=tuple(range(1, x.ndim + 1)))


def template(channels: Sequence[Array], learnt: Sequence[Array]) -> Array:
    (weights,) = learnt
    return _total(x.reshape(len(x), -1) @ own.ravel() for x, own in zip(channels, weights, strict=True))


def likeness(channels: Sequence[Array], learnt: Sequence[Array]) -> Array:
    shape, reach = learnt
    gaps = [(x - own).reshape(len(x), -1) for x, own in zip(channels, shape, strict=True)]
    return np.exp(
        sum((gap * gap) @ np.full(gap.shape[1], -1 / (shape.size * float(reach) ** 2)) for gap in gaps)
    )
