"""The families of shapes that are matched anywhere in a curve or an image."""

from collections.abc import Iterator, Mapping
from math import isqrt
from typing import NamedTuple

import numpy as np

from compose.fit.shapes import kernels
from compose.fit.shapes.copies import Rows, is_image
from compose.fit.shapes.families import Family, Namer, short
from compose.primitives.expression import Apply, Expression, Input
from compose.primitives.kinds import Array
from compose.primitives.matching import POINTS, Matching, coarse
from compose.primitives.program import TERM_OVERHEAD
from compose.primitives.schema import Field
from compose.primitives.spec import Primitive

MODES = {
    Matching.NEAREST: kernels.NEAREST,
    Matching.RESEMBLANCE: kernels.RESEMBLANCE,
    Matching.RESPONSE: kernels.RESPONSE,
    Matching.PREVALENCE: kernels.PREVALENCE,
}
_LONGEST = 0.85  # of the recording; a longer shape has nowhere to slide
_FEWER = 0.4  # the power of the step by which fewer shapes are drawn: long ones are more alike
_BLIND = 0.7  # the share of filters that ignore a curve's level
_FLOOR = 0.05  # of a window's usual spread: the ripples of a flat stretch resemble nothing
_NEAREST_DAMPING = 10.0  # keeps such a shape like the stretch that it was cut from, at no cost in accuracy
_NO_SLOPES = np.empty((0, 0), np.float32)


class Scale(NamedTuple):
    """One input at one step, less `centre` and over `unit`. See `kernels`."""

    field: Field
    step: int
    centre: float
    unit: float
    cells: Array
    starts: Array
    taps: Array  # in the shape's own form


def sliding_families(
    specs: Mapping[Primitive, Matching], field: Field, rows: Rows, count: int, rng: np.random.Generator
) -> Iterator[Family]:
    """For each primitive, at each step that suits the input, up to `count` shapes."""
    x, side = rows.inputs[field.name], isqrt(field.width)
    centre, unit = float(x[: rows.real].mean()), float(x[: rows.real].std()) or 1.0
    x = (
        ((x - centre) / unit)
        .astype(np.float32)
        .reshape(-1, *[side] * 2 if is_image(field) else [field.width])
    )
    span, step = (3 if is_image(field) else POINTS), 1
    while specs and step * span <= _LONGEST * x.shape[1]:
        z = coarse(x, step)
        places = np.arange(z[0].size).reshape(z.shape[1:])
        starts = places[(slice(None), *[slice(1 - span)] * (x.ndim - 1))].ravel()
        taps = places[0][(slice(span),) * (x.ndim - 1)].copy()
        scale = Scale(field, step, centre, unit, np.ascontiguousarray(z.reshape(len(z), -1).T), starts, taps)
        yield from (Sliding(spec, matching, scale, rows.real, count, rng) for spec, matching in specs.items())
        step *= 2


class Sliding(Family):
    """Its parameters are a shape's nine points, and for PREVALENCE minus its level."""

    def __init__(
        self,
        spec: Primitive,
        matching: Matching,
        scale: Scale,
        real: int,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self.spec, self.matching, self.scale = spec, matching, scale
        self.group, self.size = spec.name, spec.nodes + 1 + TERM_OVERHEAD
        self.damping = _NEAREST_DAMPING if matching is Matching.NEAREST else 1.0
        if matching is Matching.PREVALENCE:  # on their own, these make by far the best teacher
            count, self.share = 4 * count, 3.0
        count = int(count / scale.step**_FEWER) + 1
        cuts = rng.choice(scale.starts, (max(count, 128), 1)) + scale.taps.ravel()
        windows = scale.cells[cuts, rng.integers(real, size=(len(cuts), 1))]
        self.floor = float(short(np.array(_FLOOR * 3 * windows.std(axis=1).mean() + 1e-4)))
        drawn = windows[:count] + 0.01 * self.floor * rng.standard_normal(
            (count, POINTS), np.float32
        )  # never flat
        if matching in (Matching.RESPONSE, Matching.PREVALENCE):
            drawn = rng.standard_normal((count, POINTS), np.float32)
        if matching is not Matching.NEAREST:
            blind = rng.random((count, 1), np.float32) < (1 if matching is Matching.RESEMBLANCE else _BLIND)
            drawn = drawn - blind * drawn.mean(axis=1, keepdims=True)
            drawn /= np.linalg.norm(drawn, axis=1, keepdims=True) + 1e-20
        if matching is Matching.PREVALENCE:  # the ramp is as wide as a typical output
            outputs = drawn @ windows.T
            drawn = np.column_stack([drawn, -outputs.diagonal()])
            drawn /= np.median(np.abs(outputs), axis=1, keepdims=True) + 0.02 * self.floor
        self.drawn, self.values = list(drawn), self._pooled(drawn, _NO_SLOPES)

    def _pooled(self, drawn: Array, slopes: Array) -> Array:
        scale, shapes = (
            self.scale,
            np.full((len(drawn), POINTS + 1), self.matching is Matching.NEAREST, np.float32),
        )
        shapes[:, : drawn.shape[1]] = drawn
        values = kernels.pooled(
            scale.cells, scale.starts, scale.taps.ravel(), shapes, MODES[self.matching], self.floor, slopes
        )
        if self.matching is Matching.NEAREST:
            return np.sqrt(np.maximum((drawn * drawn).sum(axis=1, keepdims=True) - 2 * values, 1e-6))
        return values

    def evaluate(self, parameters: Array) -> tuple[Array, Array]:
        slopes = np.zeros((POINTS + 1, self.values.shape[1]), np.float32)
        (values,), slopes = self._pooled(parameters[None], slopes), slopes[: len(parameters)]
        return values, (
            parameters[:, None] - slopes
        ) / values if self.matching is Matching.NEAREST else slopes

    def term(self, parameters: Array, name: Namer) -> tuple[Expression, float]:
        field, step, centre, unit, _, starts, taps = self.scale
        points = parameters[:POINTS].reshape(taps.shape).astype(np.float64)
        learnt: tuple[object, ...]
        match self.matching:
            case Matching.NEAREST:
                learnt, change = (short(centre + unit * points, unit * self.floor * 10), step), unit / 3
            case Matching.RESEMBLANCE:
                learnt = short(points), step, short(np.array(unit * self.floor))
                change = 1 / (3 * points.std())
            case Matching.RESPONSE:
                learnt, change = (short(points), step), unit
            case _:
                points = short(points / unit)
                learnt = points, step, short(np.array(centre * points.sum() - parameters[POINTS]), 1)
                change = 1 / len(starts)
        return Apply(name(self.spec, learnt), (Input(field.name),)), change
