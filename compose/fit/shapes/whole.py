"""The families of shapes that lie over a whole recording. They are tuned in the span of some real rows."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from math import isqrt

import numpy as np

from compose.fit.shapes.copies import Rows, is_image
from compose.fit.shapes.families import Family, Namer, short
from compose.primitives.expression import Apply, Expression, Input
from compose.primitives.kinds import Array
from compose.primitives.program import TERM_OVERHEAD
from compose.primitives.schema import Field
from compose.primitives.spec import Primitive

_SPANNING = 200  # real rows
_DIRECTIONS = 40  # of the values, and as many of their changes, which hold what is fine in a spectrum
_SHARE = 0.25  # most curves are not in step with each other, and the evidence soon shows it of those that are
_RIDGE = 0.01  # of a direction's mean variance


class Recordings:
    """Some channels end to end, less the mean of the real rows."""

    def __init__(self, fields: Sequence[Field], rows: Rows) -> None:
        self.vectors, self.image = [Input(field.name) for field in fields], is_image(fields[0])
        self.real = real = rows.real
        x = np.hstack([rows.inputs[field.name] for field in fields])
        self.mean = x[:real].mean(axis=0)
        self.unit = float(x[:real].std(axis=0).mean()) or 1.0
        self.x = ((x - self.mean) / self.unit).astype(np.float32)

    def span(self, x: Array) -> Array:
        """(directions, values): the principal ones, orthonormal."""
        some = x[: self.real : self.real // _SPANNING + 1].astype(np.float64)
        variances, mixtures = np.linalg.eigh(some @ some.T)
        kept = np.flatnonzero(variances > 1e-7 * variances[-1] + 1e-20)[-_DIRECTIONS:]
        return ((mixtures[:, kept] / np.sqrt(variances[kept])).T @ some).astype(np.float32)

    @cached_property
    def directions(self) -> Array:
        return self.span(self.x)

    @cached_property
    def places(self) -> Array:
        """(directions, rows)."""
        return self.directions @ self.x.T

    def call(self, name: Namer, spec: Primitive, shape: Array, *more: object) -> Expression:
        count = len(self.vectors)
        shape = shape.reshape(count, *[isqrt(len(shape) // count)] * self.image, -1)
        return Apply(name(spec, (shape, *more), count), tuple(self.vectors))


class Template(Family):
    """Its parameters weigh the directions."""

    damping, share = 0.1, _SHARE

    def __init__(self, spec: Primitive, whole: Recordings) -> None:
        self.spec, self.whole, self.values = spec, whole, np.empty((0, len(whole.x)), np.float32)
        self.group, self.size = spec.name, spec.nodes + len(whole.vectors) + TERM_OVERHEAD
        parts = [(whole.directions, whole.places)]
        if not whole.image:
            changes = np.diff(whole.x)
            spread = changes[: whole.real].std(axis=0)
            spread += 0.01 * spread.mean() + 1e-20
            self._changes = changes / spread
            fine = whole.span(self._changes)
            parts.append((-np.diff(fine / spread, prepend=0, append=0), fine @ self._changes.T))
        sizes = [np.sqrt(np.vdot(places, places) / max(places.size, 1)) + 1e-20 for _, places in parts]
        self.directions, self.places = (
            np.vstack([part[index] / size for part, size in zip(parts, sizes, strict=True)])
            for index in (0, 1)
        )
        self.places -= self.places.mean(axis=1, keepdims=True)
        self._gram = self.places @ self.places.T + _RIDGE * len(whole.x) * np.eye(len(self.places))

    def features(self) -> Iterator[tuple[Hashable, Array]]:
        if len(self.whole.vectors) == 1:
            yield self.group, self.whole.x.T
            if not self.whole.image:
                yield (self.group, "changes"), self._changes.T

    def solved(self, residual: Array, chosen: Array) -> tuple[float, Array]:
        overlap, slope = self.places @ chosen.T, self.places @ residual
        parameters = np.linalg.solve(self._gram - overlap @ overlap.T, slope).astype(np.float32)
        return float(parameters @ slope), parameters

    def evaluate(self, parameters: Array) -> tuple[Array, Array]:
        return parameters @ self.places, self.places

    def term(self, parameters: Array, name: Namer) -> tuple[Expression, float]:
        weights = parameters.astype(np.float64) @ self.directions
        size = float(np.abs(weights).max()) or 1.0
        return self.whole.call(name, self.spec, short(weights / size, 0.01)), self.whole.unit / size


class Likeness(Family):
    """Its parameters are a place among the directions, and the log of a squared reach."""

    def __init__(self, spec: Primitive, whole: Recordings) -> None:
        self.spec, self.whole = spec, whole
        self.group, self.size = (
            (spec.name, len(whole.vectors)),
            spec.nodes + len(whole.vectors) + TERM_OVERHEAD,
        )
        self.share = 1.0 if whole.image else _SHARE
        self._squares = np.einsum("nt,nt->n", whole.x, whole.x)
        self._unit = (
            float(np.sqrt(self._squares[: whole.real].mean())) or 1.0
        )  # a typical distance is then 1.4
        self._squares /= self._unit**2
        self._places = whole.places / self._unit
        centres = self._places[:, : whole.real : whole.real // _SPANNING + 1].T
        self.drawn, self.values = list(np.pad(centres, ((0, 0), (0, 1)))), np.exp(-self._distances(centres))

    def _distances(self, centres: Array) -> Array:
        return self._squares - 2 * centres @ self._places + (centres * centres).sum(axis=-1, keepdims=True)

    def evaluate(self, parameters: Array) -> tuple[Array, Array]:
        centre, rate = parameters[:-1], np.exp(-parameters[-1])
        distances = rate * self._distances(centre)
        values = np.exp(-distances)
        return values, values * np.vstack([2 * rate * (self._places - centre[:, None]), distances])

    def term(self, parameters: Array, name: Namer) -> tuple[Expression, float]:
        whole, unit = self.whole, self.whole.unit * self._unit
        shape = whole.mean + unit * (parameters[:-1].astype(np.float64) @ whole.directions)
        reach = unit * np.sqrt(np.exp(float(parameters[-1])) / len(shape))
        return whole.call(name, self.spec, short(shape, reach), short(np.array(reach))), 1.0
