"""Made-up recordings near the real ones. They carry no label: they show the student what its teacher says."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isqrt

import numpy as np

from compose.envs.problem import Problem
from compose.primitives.kinds import RECORDING, Array
from compose.primitives.schema import Field

SHORTEST = 8  # values; fewer are the parts of a point, which has no shape
# Without any one of mixing, splicing and warping, the student's error on new rows is a quarter to twice more.
_MIXED, _MOST_MIX = 0.7, 0.7  # the share of copies, and of the other row in one
_SPLICED, _SPLICE_REACH, _FADE = 0.5, (0.05, 0.3), 0.03  # shares of the length
_SHIFT, _WARP = 0.02, 0.02  # deviations, as shares of the length
_PIXEL_SHIFT = 0.05


@dataclass(frozen=True)
class Rows:
    """The real rows, and then their copies."""

    inputs: Mapping[str, Array]
    real: int
    parents: Array  # the real row that each row owes most to

    def __len__(self) -> int:
        return len(self.parents)


def has_shape(field: Field) -> bool:
    return field.role == "vector" and field.width >= SHORTEST and field.tag != RECORDING


def is_image(field: Field) -> bool:
    return bool(field.layout and field.layout.image)


def with_copies(problem: Problem, count: int, rng: np.random.Generator) -> Rows:
    """Every channel of a copy is mixed, spliced and warped alike. Its other inputs are its parent's."""
    first, (second, third) = np.arange(count) % problem.rows, rng.integers(problem.rows, size=(2, count))
    chance, normal = rng.random((6, count, 1), np.float32), rng.standard_normal((6, count, 1), np.float32)
    mix = _MOST_MIX * chance[0] * (chance[1] < _MIXED)
    reach = np.interp(chance[2], (0, 1), _SPLICE_REACH).astype(np.float32) * (chance[3] < _SPLICED)

    def copied(field: Field, x: Array) -> Array:
        centre, spread = x.mean(axis=1, keepdims=True), x.std(axis=1, keepdims=True)
        swing, t = (
            ((x - centre) / (spread.max() or 1)).astype(np.float32),
            np.linspace(0, 1, field.width, dtype=np.float32),
        )
        made = swing[first]
        made += mix * (swing[second] - made)
        made += ((reach - np.abs(t - chance[4])) / _FADE).clip(0, 1) * (swing[third] - made)
        made = _warped_images(made, normal) if is_image(field) else _warped(made, chance[5] * normal[:3], t)
        # Mixing flattens a curve, so each copy gets its parents' level and size back.
        made -= made.mean(axis=1, keepdims=True)
        size = np.sqrt(np.einsum("nt,nt->n", made, made) / field.width)[:, None] + 1e-30
        centre, spread = (part[first] + mix * (part[second] - part[first]) for part in (centre, spread))
        return np.concatenate([x, made * (spread / size) + centre])

    parents = np.concatenate([np.arange(problem.rows), np.where(mix[:, 0] > 0.5, second, first)])
    inputs = {
        field.name: copied(field, values) if has_shape(field) else values[parents]
        for field in problem.schema.fields
        for values in [problem.inputs[field.name]]
    }
    return Rows(inputs, problem.rows, parents)


def _warped(x: Array, amounts: Array, t: Array) -> Array:
    bends = np.array([_SHIFT + 0 * t, _WARP * np.sin(np.pi * t), _WARP * np.sin(2 * np.pi * t)])
    return _read_at(x, (t + amounts[:, :, 0].T @ bends).clip(0, 1) * (len(t) - 1))


def _warped_images(x: Array, amounts: Array) -> Array:
    """Shifted, stretched and sheared, one direction after the other."""
    side = isqrt(x.shape[1])
    t, images = np.linspace(-1, 1, side, dtype=np.float32), x.reshape(-1, side, side)
    for shift, stretch, shear in _PIXEL_SHIFT * amounts.reshape(2, 3, -1, 1, 1):
        places = (0.5 + 0.5 * t + shift + stretch * t + shear * t[:, None]).clip(0, 1) * (side - 1)
        images = _read_at(images.reshape(-1, side), places.reshape(-1, side)).reshape(-1, side, side)
        images = images.swapaxes(1, 2)
    return images.reshape(x.shape)


def _read_at(x: Array, places: Array) -> Array:
    """Each row between its values."""
    whole = np.minimum(np.floor(places), x.shape[1] - 2)
    indices = whole.astype(np.intp) + x.shape[1] * np.arange(len(x))[:, None]
    before = x.take(indices)
    return before + (places - whole) * (x.take(indices + 1) - before)
