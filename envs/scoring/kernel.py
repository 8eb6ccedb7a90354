"""Block scoring. A block is float32 (candidates, rows); tests/envs/test_kernel.py holds NumPy twins.

`residual` sums to 0 and `curvature` to 1, scaled so that a feature's second-order gain in nats is
(residual . feature)**2 over the feature's curvature-weighted variance.
"""

from math import log
from typing import Any

import numpy as np
from numba import float32, int32, int64, types
from numba.extending import intrinsic

from compose.envs.compiled import compiled, inlined
from compose.primitives.kinds import Array

VALUE, LOG, SIGN, RANK, CUT = range(5)  # the views of a candidate, as columns of its gains
VIEWS = 5
STEP_LUCK = 0.7  # nats that each further step of an isotonic fit gains on random labels


def _float_bits(typing_context: Any, value: Any) -> Any:
    """A float32's bits as an integer. Without the sign, that is log2|value| to within 0.09, rescaled."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.int32))

    return types.int32(types.float32), generate


_bits: Any = intrinsic(_float_bits)
_UNSIGNED = int32(0x7FFFFFFF)


@compiled
def block_gains(block: Array, residual: Array, curvature: Array, gains: Array) -> None:
    """Add the gain of each candidate's value, log|value| and sign; -inf if it is constant or undefined."""
    rows = block.shape[1]
    for i in range(block.shape[0]):
        # Shifting and scaling by a few of a candidate's own values keeps float32 sums in range.
        origin = block[i, 0]
        size = abs(origin) + abs(block[i, rows // 2]) + abs(block[i, rows - 1])
        scale = float32(1) / size if size > 0 else float32(1)
        value_r = value_h = value_hh = log_r = log_h = log_hh = sign_r = sign_h = float32(0)
        for j in range(rows):
            z, r, h = block[i, j], residual[j], curvature[j]
            value = (z - origin) * scale
            magnitude = float32(int32(int32(_bits(z) & _UNSIGNED) - int32(_bits(origin) & _UNSIGNED)))
            value_r += value * r
            value_h += value * h
            value_hh += value * h * value
            log_r += magnitude * r
            log_h += magnitude * h
            log_hh += magnitude * h * magnitude
            sign_r += r if z > 0 else float32(0)
            sign_h += h if z > 0 else float32(0)
        variance = value_hh - value_h * value_h
        if 1e-11 < variance < 1e30:
            gains[i, VALUE] += value_r * value_r / variance
            gains[i, LOG] += log_r * log_r / (log_hh * float32(1.0001) - log_h * log_h + float32(1e3))
            gains[i, SIGN] += sign_r * sign_r / (sign_h - sign_h * sign_h + float32(1e-4))
        else:
            gains[i, VALUE] = gains[i, LOG] = gains[i, SIGN] = -np.inf


@compiled
def sort_keys(block: Array, keys: Array) -> None:
    """Integers that sort as the values do and carry their row: sorting them is far faster than argsort."""
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            bits = int64(_bits(block[i, j]))
            keys[i, j] = ((bits if bits >= 0 else -(bits & 0x7FFFFFFF)) << 32) + j


@inlined
def _likelihood_ratio(weight: float, expected: float, observed: float) -> float:
    """The nats gained by giving some rows their observed rate of positives in place of the expected one."""
    gain = observed * log(observed / (expected + 1e-12)) if observed > 1e-9 else 0.0
    if weight - observed > 1e-9 and weight > expected:
        gain += (weight - observed) * log((weight - observed) / (weight - expected))
    return gain


@inlined
def _turn(sums: Array, a: int, b: int, c: int) -> float:
    """Positive where the running residual, against the running curvature, bends upwards at b."""
    rise, run = sums[b, 0] - sums[a, 0], sums[b, 1] - sums[a, 1]
    return run * (sums[c, 0] - sums[b, 0]) - rise * (sums[c, 1] - sums[b, 1])


@compiled
def ordered_gains(keys: Array, table: Array, results: Array) -> None:
    """From sorted keys, the gain of the best monotone function of each candidate, and of its best threshold.

    `table` has a line a row: residual, curvature, weight, expected positives, and a random number of mean 0.
    `results` gets four lines: the two gains, the row at the threshold, and a number that is equal for
    candidates that sort the rows alike and opposite for those that sort them in reverse.
    """
    count, rows = keys.shape
    sums = np.zeros((rows + 1, 4))  # running, at the end of each run of equal values
    last_rows, hull = np.zeros(rows + 1, np.int64), np.zeros(rows + 1, np.int64)
    for i in range(count):
        residual = curvature = weight = expected = area = noise = last_noise = signature = 0.0
        runs = first = 0
        for j in range(rows):
            row = keys[i, j] & 0xFFFFFFFF
            residual += table[row, 0]
            curvature += table[row, 1]
            weight += table[row, 2]
            expected += table[row, 3]
            noise += table[row, 4]
            if j + 1 == rows or keys[i, j] >> 32 != keys[i, j + 1] >> 32:
                # Summing by parts gives a product with the ranks, with ties at their middle rank.
                area += (residual + sums[runs, 0]) * (j + 1 - first)
                signature += (noise + last_noise) * (j + 1 - first)
                runs, first, last_noise = runs + 1, j + 1, noise
                sums[runs, 0], sums[runs, 1], sums[runs, 2] = residual, curvature, weight
                sums[runs, 3], last_rows[runs] = expected, row
        # The isotonic fit is the convex hull of running residual against running curvature.
        side, top = 1.0 if area < 0 else -1.0, 0
        for run in range(1, runs + 1):
            if run < runs and side * _turn(sums, run - 1, run, run + 1) <= 0:
                continue
            while top and side * _turn(sums, hull[top - 1], hull[top], run) <= 1e-9:
                top -= 1
            top += 1
            hull[top] = run
        isotonic, best, cut = -STEP_LUCK * max(top - 2, 0), 0.0, runs // 2 + 1
        for step in range(1, top + 1):
            a, b = hull[step - 1], hull[step]
            part = sums[b, 3] - sums[a, 3]
            isotonic += _likelihood_ratio(sums[b, 2] - sums[a, 2], part, part + sums[b, 0] - sums[a, 0])
            split = sums[b, 0] ** 2 / (sums[b, 1] * (curvature - sums[b, 1]) + 1e-9)
            if step < top and split > best:
                best, cut = split, b
        cut = min(cut, runs)
        below, above = sums[cut, 3], expected - sums[cut, 3]
        threshold = _likelihood_ratio(sums[cut, 2], below, below + sums[cut, 0])
        threshold += _likelihood_ratio(weight - sums[cut, 2], above, above + residual - sums[cut, 0])
        results[0, i], results[1, i] = max(isotonic, threshold), threshold
        results[2, i], results[3, i] = last_rows[cut], np.rint(signature * 1e5)
