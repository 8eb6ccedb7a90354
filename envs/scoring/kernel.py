"""Block scoring. A block is float32 (candidates, rows); tests/envs/test_kernel.py holds NumPy twins.

`residual` sums to 0 and `curvature` to 1, scaled so that a feature's second-order gain in nats is
(residual . feature)**2 over the feature's curvature-weighted variance.
"""

from math import log
from typing import Any

import numpy as np
from numba import float32, int32, int64, types, uint64
from numba.extending import intrinsic

from compose.envs.compiled import compiled, inlined
from compose.primitives.kinds import Array

VALUE, LOG, SIGN, RANK, CUT = range(5)  # the views of a candidate, as columns of its gains
VIEWS = 5


def _float_bits(typing_context: Any, value: Any) -> Any:
    """A float32's bits as an integer. Without the sign, that is log2|value| to within 0.09, rescaled."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.int32))

    return types.int32(types.float32), generate


_bits: Any = intrinsic(_float_bits)


_UNSIGNED = int32(0x7FFFFFFF)
_NO_SUMS = (float32(0),) * 8
_PASS = 4  # rows added to a batch's sums at a time
BATCH = 1024  # candidates; a fixed stride lets the compiler see that the lines of sums do not overlap


@inlined
def _scale(block: Array, i: int) -> Any:
    """Shifting and scaling by a few of a candidate's own values keeps float32 sums in range."""
    size = abs(block[i, 0]) + abs(block[i, block.shape[1] // 2]) + abs(block[i, block.shape[1] - 1])
    return float32(1) / size if size > 0 else float32(1)


@inlined
def _add_row(sums: Any, z: Any, origin: Any, scale: Any, r: Any, h: Any) -> Any:
    value = (z - origin) * scale
    magnitude = float32(int32(int32(_bits(z) & _UNSIGNED) - int32(_bits(origin) & _UNSIGNED)))
    return (
        sums[0] + value * r,
        sums[1] + value * h,
        sums[2] + value * h * value,
        sums[3] + magnitude * r,
        sums[4] + magnitude * h,
        sums[5] + magnitude * h * magnitude,
        sums[6] + (r if z > 0 else float32(0)),
        sums[7] + (h if z > 0 else float32(0)),
    )


@inlined
def _conclude(sums: Any, gains: Array, i: int) -> None:
    value_r, value_h, value_hh, log_r, log_h, log_hh, sign_r, sign_h = sums
    variance = value_hh - value_h * value_h
    if 1e-11 < variance < 1e30:
        gains[i, VALUE] = value_r * value_r / variance
        gains[i, LOG] = log_r * log_r / (log_hh * float32(1.0001) - log_h * log_h + float32(1e3))
        gains[i, SIGN] = sign_r * sign_r / (sign_h - sign_h * sign_h + float32(1e-4))
    else:
        gains[i, VALUE] = gains[i, LOG] = gains[i, SIGN] = -np.inf


@compiled
def block_gains(block: Array, residual: Array, curvature: Array, gains: Array) -> None:
    """Fill in the gain of each candidate's value, log|value| and sign; -inf if constant or undefined."""
    for i in range(block.shape[0]):
        sums, origin, scale = _NO_SUMS, block[i, 0], _scale(block, i)
        for j in range(block.shape[1]):
            sums = _add_row(sums, block[i, j], origin, scale, residual[j], curvature[j])
        _conclude(sums, gains, i)


@inlined
def _stored(s: Array, i: int) -> Any:
    k = BATCH
    return s[i], s[k + i], s[2 * k + i], s[3 * k + i], s[4 * k + i], s[5 * k + i], s[6 * k + i], s[7 * k + i]


@compiled
def block_gains_by_row(block: Array, residual: Array, curvature: Array, gains: Array) -> None:
    """The same for at most BATCH candidates, stored a row at a time: twice as fast when rows are few."""
    count, rows = block.shape
    store = np.zeros(9 * BATCH + 16, np.float32)
    store = store[-int64(store.ctypes.data) % 64 // 4 :]  # from the start of a cache line
    for i in range(count):
        store[8 * BATCH + i] = _scale(block, i)
    for first in range(0, rows, _PASS):
        for i in range(count):
            sums = _stored(store, i)
            for step in range(_PASS):
                j, counts = uint64(min(first + step, rows - 1)), float32(first + step < rows)
                r, h = counts * residual[j], counts * curvature[j]
                sums = _add_row(sums, block[i, j], block[i, 0], store[8 * BATCH + i], r, h)
            for line in range(8):
                store[line * BATCH + i] = sums[line]
    for i in range(count):
        _conclude(_stored(store, i), gains, i)


@compiled
def block_accuracy(block: Array, labels: Array, weight: Array, gains: Array) -> None:
    """The paper's score, in every view: the weight of the rows whose output equals their label."""
    for i in range(block.shape[0]):
        right = 0.0
        for j in range(block.shape[1]):
            right += weight[j] if block[i, j] == labels[j] else 0.0
        for view in range(VIEWS):
            gains[i, view] = right


@compiled
def shortlist(
    block: Array,
    gains: Array,
    charges: Array,
    rate: float,
    first_id: int,
    start: int,
    stop: int,
    scores: Array,
    notes: Array,
    rows: Array,
) -> None:
    """Let a block compete for the slots from `start` to `stop`.

    A winner's score goes to `scores`, its values to `rows`, and its gains, charge and id to `notes`.
    """
    worst = start
    for slot in range(start, stop):
        if scores[slot] < scores[worst]:
            worst = slot
    for i in range(block.shape[0]):
        score = max(gains[i, VALUE], gains[i, LOG], gains[i, SIGN]) - rate * charges[i]
        if score > scores[worst]:
            scores[worst] = score
            notes[worst, VIEWS + 1] = first_id + i
            lowest = score
            empty = worst + 1 < stop and scores[worst + 1] == -np.inf  # slots fill from the left
            for slot in range(worst + 1 if empty else start, worst + 2 if empty else stop):
                if scores[slot] < lowest:
                    worst, lowest = slot, scores[slot]
    for slot in range(start, stop):
        if scores[slot] > -np.inf and notes[slot, VIEWS + 1] >= first_id:
            i = int(notes[slot, VIEWS + 1]) - first_id
            for view in range(VIEWS):
                notes[slot, view] = gains[i, view]
            notes[slot, VIEWS] = charges[i]
            for j in range(block.shape[1]):
                rows[slot, j] = block[i, j]


@compiled
def sort_keys(block: Array, keys: Array) -> None:
    """Integers that sort as the values do and carry their row: sorting them is far faster than argsort."""
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            bits = int64(_bits(block[i, j]))
            keys[i, j] = ((bits if bits >= 0 else -(bits & 0x7FFFFFFF)) << 32) + j


@compiled
def ordered_gains(keys: Array, table: Array, totals: Array, gains: Array, results: Array) -> None:
    """From sorted keys, fill in the gain of each candidate's ranks and of its best threshold.

    `table` has a line a row: residual, curvature, a random number, weight, expected and observed positives,
    and residual**2 / curvature. `totals` are its column sums. `results` gets three lines: the promise, a
    number that is equal for candidates that sort the rows alike, and one that is equal for equal outputs.
    """
    count, rows = keys.shape
    for i in range(count):
        sum_r = sum_h = sum_u = area = signature = best = 0.0
        best_variance, cut, first = 1.0, 0, 0
        last_r = last_u = 0.0
        for j in range(rows - 1):
            row = keys[i, j] & 0xFFFFFFFF
            sum_r += table[row, 0]
            sum_h += table[row, 1]
            sum_u += table[row, 2]
            if keys[i, j] >> 32 != keys[i, j + 1] >> 32:
                # Summing by parts gives residual . rank, with ties at their middle rank.
                area += (sum_r + last_r) * (j + 1 - first)
                signature += (sum_u + last_u) * (j + 1 - first)
                last_r, last_u, first = sum_r, sum_u, j + 1
                variance = sum_h - sum_h * sum_h + 1e-4
                if sum_r * sum_r * best_variance > best * variance:
                    best, best_variance, cut = sum_r * sum_r, variance, j + 1
        area += last_r * (rows - first)
        signature += last_u * (rows - first)
        # Ranks are scored against the variance of untied ranks, so that merely clipping a term gains nothing.
        explained = min(3 * (area / rows) ** 2 / totals[6], 0.75)
        rank = -totals[6] * log(1 - explained)
        weight = expected = observed = 0.0
        for j in range(cut):
            row = keys[i, j] & 0xFFFFFFFF
            weight += table[row, 3]
            expected += table[row, 4]
            observed += table[row, 5]
        # The threshold's gain is a likelihood ratio: second order would undervalue a clean split.
        gain = 0.0
        for _ in range(2):
            gain += observed * log((observed + 1e-9) / (expected + 1e-9)) if observed > 0 else 0.0
            if weight > observed and weight > expected:
                gain += (weight - observed) * log((weight - observed + 1e-9) / (weight - expected + 1e-9))
            weight, expected, observed = totals[3] - weight, totals[4] - expected, totals[5] - observed
        gains[i, RANK], gains[i, CUT] = rank, gain
        results[0, i] = max(0.5 * (min(rank, 1.5 * gain) + gain), 0.85 * gain, 0.8 * gains[i, LOG])
        results[1, i] = np.rint(abs(signature) * 1e5)
        shape = np.rint(300 * log(abs(gains[i, VALUE] + 2 * gains[i, LOG]) + 1e-3))
        results[2, i] = np.rint(signature * 1e5) + shape / 65536


@compiled
def blend(
    current: Array, operands: Array, residual: Array, curvature: Array, factors: Array, out: Array
) -> None:
    """current + factor*operand for each operand, with the factor that a joint linear fit would give."""
    count, rows = operands.shape
    mean = variance = fit = float32(0)
    for j in range(rows):
        mean += current[j] * curvature[j]
    for j in range(rows):
        variance += (current[j] - mean) * (current[j] - mean) * curvature[j]
        fit += (current[j] - mean) * residual[j]
    for i in range(count):
        origin = operands[i, 0]
        other_mean = other_square = other_fit = shared = float32(0)
        for j in range(rows):
            other = operands[i, j] - origin
            other_mean += other * curvature[j]
            other_square += other * curvature[j] * other
            other_fit += other * residual[j]
            shared += other * curvature[j] * (current[j] - mean)
        slope = shared / variance
        factor = (other_fit - slope * fit) / (
            (other_square - other_mean * other_mean) * (fit / variance) - slope * other_fit
        )
        factors[i] = factor
        for j in range(rows):
            out[i, j] = current[j] + factor * operands[i, j]
