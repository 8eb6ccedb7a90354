"""Block scoring. A block is float32 (candidates, rows); tests/envs/test_kernel.py holds NumPy twins.

`residual` sums to 0 and `curvature` to 1, scaled so that a feature's second-order gain in nats is
(residual . feature)**2 over the feature's curvature-weighted variance.
"""

from math import log
from typing import Any

import numpy as np
from numba import float32, int32, int64, types
from numba.extending import intrinsic

from compose.envs.compiled import compiled
from compose.primitives.kinds import Array

VALUE, LOG, SIGN, RANK, CUT = range(5)  # the views of a candidate, as columns of its gains
VIEWS = 5


@intrinsic
def _bits(typing_context: Any, value: Any) -> Any:
    """A float32's bits as an integer. Without the sign, that is log2|value| to within 0.09, rescaled."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.int32))

    return types.int32(types.float32), generate


@compiled
def block_gains(block: Array, residual: Array, curvature: Array, gains: Array) -> None:
    """Fill in the gain of each candidate's value, log|value| and sign; -inf if constant or undefined."""
    count, rows = block.shape
    for i in range(count):
        # Shifting and scaling by a few of the candidate's own values keeps float32 sums in range.
        origin = block[i, 0]
        size = abs(origin) + abs(block[i, rows // 2]) + abs(block[i, rows - 1])
        scale = float32(1) / size if size > 0 else float32(1)
        log_origin = int32(_bits(origin) & int32(0x7FFFFFFF))
        value_r = value_h = value_hh = log_r = log_h = log_hh = sign_r = sign_h = float32(0)
        for j in range(rows):
            z, r, h = block[i, j], residual[j], curvature[j]
            value = (z - origin) * scale
            value_r += value * r
            value_h += value * h
            value_hh += value * h * value
            magnitude = float32(int32(int32(_bits(z) & int32(0x7FFFFFFF)) - log_origin))
            log_r += magnitude * r
            log_h += magnitude * h
            log_hh += magnitude * h * magnitude
            sign = float32(1) if z > 0 else float32(0)
            sign_r += sign * r
            sign_h += sign * h
        variance = value_hh - value_h * value_h
        if 1e-11 < variance < 1e30:
            gains[i, VALUE] = value_r * value_r / variance
            gains[i, LOG] = log_r * log_r / (log_hh * float32(1.0001) - log_h * log_h + float32(1e3))
            gains[i, SIGN] = sign_r * sign_r / (sign_h - sign_h * sign_h + float32(1e-4))
        else:
            gains[i, VALUE] = gains[i, LOG] = gains[i, SIGN] = -np.inf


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
    block: Array, gains: Array, charges: Array, rate: float, first_id: int, start: int, stop: int,
    scores: Array, notes: Array, rows: Array,
) -> None:  # fmt: skip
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
            for view in range(VIEWS):
                notes[worst, view] = gains[i, view]
            notes[worst, VIEWS] = charges[i]
            notes[worst, VIEWS + 1] = first_id + i
            for j in range(block.shape[1]):
                rows[worst, j] = block[i, j]
            lowest = score
            for slot in range(start, stop):
                if scores[slot] < lowest:
                    worst, lowest = slot, scores[slot]


@compiled
def sort_keys(block: Array, keys: Array) -> None:
    """Integers that sort as the values do and carry their row: sorting them is far faster than argsort."""
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            bits = int64(_bits(block[i, j]))
            keys[i, j] = ((bits if bits >= 0 else -(bits & 0x7FFFFFFF)) << 32) + j


@compiled
def ordered_gains(keys: Array, table: Array, gains: Array, signatures: Array) -> None:
    """From sorted keys, fill in the gain of each candidate's ranks and of its best threshold.

    `table` has a line a row: residual, curvature, weight, expected and observed positives, a random number.
    The signature is equal for candidates that put the rows in the same or the opposite order.
    """
    count, rows = keys.shape
    weight = expected = observed = 0.0
    for j in range(rows):
        weight += table[j, 2]
        expected += table[j, 3]
        observed += table[j, 4]
    for i in range(count):
        sum_r = sum_h = tie_r = tie_h = tie_u = rank_r = rank_h = rank_hh = signature = 0.0
        best, best_variance, cut, first = 0.0, 1.0, 0, 0
        for j in range(rows):
            row = keys[i, j] & 0xFFFFFFFF
            tie_r += table[row, 0]
            tie_h += table[row, 1]
            tie_u += table[row, 5]
            if j == rows - 1 or keys[i, j] >> 32 != keys[i, j + 1] >> 32:
                rank = float(first + j + 1 - rows)  # centred; ties share their middle rank
                rank_r += rank * tie_r
                rank_h += rank * tie_h
                rank_hh += rank * rank * tie_h
                signature += rank * tie_u
                sum_r += tie_r
                sum_h += tie_h
                variance = sum_h - sum_h * sum_h + 1e-4
                if sum_r * sum_r * best_variance > best * variance:
                    best, best_variance, cut = sum_r * sum_r, variance, j + 1
                tie_r = tie_h = tie_u = 0.0
                first = j + 1
        gains[i, RANK] = rank_r * rank_r / (rank_hh - rank_h * rank_h + 1e-4)
        signatures[i] = abs(signature)
        # The threshold's gain is a likelihood ratio: second order would undervalue a clean split.
        low_weight = low_expected = low_observed = 0.0
        for j in range(cut):
            row = keys[i, j] & 0xFFFFFFFF
            low_weight += table[row, 2]
            low_expected += table[row, 3]
            low_observed += table[row, 4]
        gain = 0.0
        for seen, hoped in (
            (low_observed, low_expected),
            (low_weight - low_observed, low_weight - low_expected),
            (observed - low_observed, expected - low_expected),
            (weight - low_weight - observed + low_observed, weight - low_weight - expected + low_expected),
        ):
            if seen > 1e-9 and hoped > 1e-9:
                gain += seen * log(seen / hoped)
        gains[i, CUT] = gain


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
