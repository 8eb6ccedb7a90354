"""Sliding shapes over many rows at once: the compiled twins of `primitives/matching.py`.

`cells` is (values, rows), so that every inner loop runs along the rows. A window is the nine cells at
`start + taps`, and a tenth number that depends on the matching. A shape has ten numbers to match.
"""

import numpy as np

from compose.envs.compiled import compiled, inlined
from compose.primitives.kinds import Array

NEAREST, RESEMBLANCE, RESPONSE, PREVALENCE = range(4)
_CHUNK = 256  # rows whose windows and results stay in the cache
_ZERO, _HALF, _ONE, _NINTH = np.array([0, 0.5, 1, 1 / 9], np.float32)


@inlined
def _read(
    cells: Array, start: int, taps: Array, first: int, count: int, mode: int, floor: float, w: Array
) -> None:
    for j in range(9):
        line = cells[start + taps[j], first : first + count]
        for r in range(count):
            w[j, r] = line[r]
    if mode == RESEMBLANCE:
        for r in range(count):
            mean = _ZERO
            for j in range(9):
                mean += _NINTH * w[j, r]
            squares = np.float32(floor * floor)
            for j in range(9):
                squares += (w[j, r] - mean) * (w[j, r] - mean)
            scale = _ONE / np.sqrt(squares)
            for j in range(9):
                w[j, r] = (w[j, r] - mean) * scale
    elif mode == NEAREST:
        for r in range(count):
            squares = _ZERO
            for j in range(9):
                squares += w[j, r] * w[j, r]
            w[9, r] = -_HALF * squares


@inlined
def _match(w: Array, shape: Array, count: int, fit: Array) -> None:
    a, b, c, d, e, f, g, h, i, k = shape
    for r in range(count):
        fit[r] = (
            a * w[0, r] + b * w[1, r] + c * w[2, r] + d * w[3, r] + e * w[4, r]
            + f * w[5, r] + g * w[6, r] + h * w[7, r] + i * w[8, r] + k * w[9, r]
        )  # fmt: skip


@compiled
def pooled(
    cells: Array, starts: Array, taps: Array, shapes: Array, mode: int, floor: float, slopes: Array
) -> Array:
    """(shapes, rows): each shape's best fit, or for PREVALENCE the sum of its clipped fits.

    If `slopes` is (10, rows) and not empty, there is one shape, and its result's gradient is added there.
    """
    rows = cells.shape[1]
    result = np.full((len(shapes), rows), 0.0 if mode == PREVALENCE else -np.inf, np.float32)
    w, fit, counts = (
        np.ones((10, _CHUNK), np.float32),
        np.empty(_CHUNK, np.float32),
        np.empty(_CHUNK, np.float32),
    )
    for first in range(0, rows, _CHUNK):
        count = min(_CHUNK, rows - first)
        for start in starts:
            _read(cells, start, taps, first, count, mode, floor, w)
            for index in range(len(shapes)):
                _match(w, shapes[index], count, fit)
                out = result[index, first : first + count]
                if slopes.size:
                    _note_slopes(w, fit, out, mode, counts, slopes, first)
                if mode == PREVALENCE:
                    for r in range(count):
                        low = fit[r] if fit[r] > -_HALF else -_HALF
                        out[r] += low if low < _HALF else _HALF
                else:
                    for r in range(count):
                        out[r] = fit[r] if fit[r] > out[r] else out[r]
    return result


@inlined
def _note_slopes(
    w: Array, fit: Array, out: Array, mode: int, counts: Array, slopes: Array, first: int
) -> None:
    """Add the windows that lie on the ramp, or put those that are the best so far in the others' place."""
    replaces = _ZERO if mode == PREVALENCE else _ONE
    for r in range(len(out)):
        counts[r] = (abs(fit[r]) < _HALF) if mode == PREVALENCE else (fit[r] > out[r])
    for j in range(10):
        line = slopes[j, first : first + len(out)]
        for r in range(len(out)):
            line[r] += counts[r] * (w[j, r] - replaces * line[r])
