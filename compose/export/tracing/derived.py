"""NumPy's other functions in terms of the basic operations, for one value or one row's list of values."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from compose.export.tracing.steps import (
    ARITHMETIC,
    LOGIC,
    ONE,
    TESTS,
    Step,
    lift,
    number,
    step,
    total,
    truth,
    where,
)

Row = Sequence[Step]

above, equal, both, either = (partial(step, name) for name in ("greater", "equal", *LOGIC[:2]))
size, floor, exp, log, isnan = (partial(step, name) for name in ("absolute", "floor", "exp", "log", "isnan"))
smaller, larger, negated = (partial(step, name) for name in ("minimum", "maximum", "logical_not"))


def sign(x: Step) -> Step:
    return where(above(x, 0), 1, where(above(0, x), -1, size(x)))


def truncated(x: Step) -> Step:
    return where(above(0, x), -floor(-x), floor(x))


def rounded(x: Step) -> Step:
    """To the nearest whole number; halves go to the even one."""
    lower, rest = floor(x), x - floor(x)
    odd = truth(step("fmod", lower, 2))
    return where(either(above(rest, 0.5), both(equal(rest, 0.5), odd)), lower + 1, lower)


def remainder(a: Step, b: Step) -> Step:
    rest = step("fmod", a, b)
    return where(above(0, sign(rest) * sign(b)), rest + b, rest)


def power(base: Step, exponent: Step) -> Step:
    # NumPy takes these two short cuts, and they differ from a general power at minus infinity.
    if exponent is lift(2):
        return base * base
    return step("sqrt", base) if exponent is lift(0.5) else step("power", base, exponent)


def hypot(a: Step, b: Step) -> Step:
    big, small = larger(size(a), size(b)), smaller(size(a), size(b))
    ratio = where(equal(big, small), 1, small / big)
    return big * step("sqrt", 1 + ratio * ratio)


def arctan2(y: Step, x: Step) -> Step:
    angle = where(equal(x, 0), sign(y) * (math.pi / 2), step("arctan", y / x))
    return where(above(0, x), angle + where(above(0, y), -math.pi, math.pi), angle)


def logaddexp(a: Step, b: Step) -> Step:
    return where(equal(a, b), a + math.log(2), larger(a, b) + step("log1p", exp(-size(a - b))))


def _ignoring_nan(pick: Callable[[Step, Step], Step]) -> Callable[[Step, Step], Step]:
    return lambda a, b: where(isnan(a), b, where(isnan(b), a, pick(a, b)))


def _logical_on_flags(name: str, logical: Callable[[Step, Step], Step]) -> Callable[[Step, Step], Step]:
    return lambda a, b: logical(a, b) if a.flag and b.flag else step(name, a, b)


ELEMENTWISE: dict[str, Callable[..., Step]] = {
    **{name: partial(step, name) for name in (*ARITHMETIC, *TESTS, *LOGIC)},
    "add": _logical_on_flags("add", either),
    "maximum": _logical_on_flags("maximum", either),
    "multiply": _logical_on_flags("multiply", both),
    "minimum": _logical_on_flags("minimum", both),
    "less": lambda a, b: above(b, a),
    "less_equal": lambda a, b: step("greater_equal", b, a),
    "not_equal": lambda a, b: negated(equal(a, b)),
    "logical_xor": lambda a, b: negated(equal(truth(a), truth(b))),
    "isinf": lambda x: equal(size(x), math.inf),
    "signbit": lambda x: either(above(0, x), above(0, 1 / x)),
    "positive": number,
    "conjugate": number,
    "fabs": size,
    "sign": sign,
    "heaviside": lambda x, middle: where(equal(x, 0), middle, (sign(x) + 1) / 2),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "power": power,
    "float_power": power,
    "cbrt": lambda x: sign(x) * power(size(x), lift(1 / 3)),
    "exp2": lambda x: power(lift(2), x),
    "log2": lambda x: log(x) / math.log(2),
    "ceil": lambda x: -floor(-x),
    "trunc": truncated,
    "rint": rounded,
    "remainder": remainder,
    "floor_divide": lambda a, b: where(equal(b, 0), a / b, rounded((a - remainder(a, b)) / b)),
    "fmin": _ignoring_nan(smaller),
    "fmax": _ignoring_nan(larger),
    "hypot": hypot,
    "logaddexp": logaddexp,
    "tan": lambda x: step("sin", x) / step("cos", x),
    "arcsin": lambda x: arctan2(x, step("sqrt", (1 - x) * (1 + x))),
    "arccos": lambda x: arctan2(step("sqrt", (1 - x) * (1 + x)), x),
    "arctan2": arctan2,
    "sinh": lambda x: (step("expm1", x) - step("expm1", -x)) / 2,
    "cosh": lambda x: (exp(x) + exp(-x)) / 2,
    "arcsinh": lambda x: sign(x) * step("log1p", size(x) + size(x) * (size(x) / (1 + hypot(ONE, x)))),
    "arctanh": lambda x: (step("log1p", x) - step("log1p", -x)) / 2,
    "radians": lambda x: x * (math.pi / 180),
    "degrees": lambda x: x * (180 / math.pi),
    "expit": lambda x: 1 / (1 + exp(-x)),  # SciPy's
}
_SYNONYMS = {
    **{f"bitwise_{name}": f"logical_{name}" for name in ("and", "or", "xor")},
    **{"invert": "logical_not", "deg2rad": "radians", "rad2deg": "degrees"},
}
ELEMENTWISE |= {synonym: ELEMENTWISE[name] for synonym, name in _SYNONYMS.items()}


def mean(row: Row) -> Step:
    return total(row) / len(row)


def variance(row: Row, ddof: float = 0) -> Step:
    centre = mean(row)
    return total([(x - centre) * (x - centre) for x in row]) / (len(row) - ddof)


def norm(row: Row, ord: float | None = None) -> Step:
    if ord in (None, 2):
        return step("sqrt", total([x * x for x in row]))
    if ord == math.inf:
        return reduce(larger, map(size, row))
    return power(total([power(size(x), lift(ord)) for x in row]), 1 / lift(ord))


def place_of(pick: Callable[[Step, Step], Step], row: Row) -> Step:
    """The first place that holds the highest or lowest value, or a NaN."""
    best, found = reduce(pick, row), lift(len(row) - 1)
    for place in reversed(range(len(row) - 1)):
        found = where(either(equal(row[place], best), isnan(row[place])), place, found)
    return found


def item_at(row: Row, place: Step) -> Step:
    place, found = where(above(0, place), place + len(row), place), row[0]
    for index in range(1, len(row)):
        found = where(equal(place, index), row[index], found)
    return found


def _exchanges(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort: comparisons that are the same whatever the values."""
    for block in (1 << level for level in range((count - 1).bit_length())):
        for gap in (block >> level for level in range(block.bit_length())):
            for start in range(gap % block, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * block) == (low + gap) // (2 * block):
                        yield low, low + gap


def in_order(row: Row, lower: Callable[[Step, Step], Step] = ELEMENTWISE["fmin"]) -> list[Step]:
    """Sorted, with NaN last."""
    items = list(row)
    for low, high in _exchanges(len(items)):
        items[low], items[high] = lower(items[low], items[high]), larger(items[low], items[high])
    return items


def median(row: Row) -> Step:
    return mean(in_order(row, smaller)[(len(row) - 1) // 2 : len(row) // 2 + 1])


def quantile(row: Row, q: float) -> Step:
    items, (place, share) = in_order(row, smaller), divmod(q * (len(row) - 1), 1)
    low, high = items[int(place)], items[min(int(place) + 1, len(row) - 1)]
    return low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)


def interpolated(x: Step, knots: Any, heights: Any) -> Step:
    knots, heights = np.asarray(knots, float).tolist(), np.asarray(heights, float).tolist()
    found = where(isnan(x), x, heights[0])
    for left, right, low, high in zip(knots, knots[1:], heights, heights[1:], strict=False):
        found = where(above(x, left), (high - low) / (right - left) * (x - left) + low, found)
    return where(step("greater_equal", x, knots[-1]), heights[-1], found)


def _known_total(row: Row) -> Step:
    return total([where(isnan(x), 0, x) for x in row])


REDUCTIONS: dict[str, Callable[..., Step]] = {
    "sum": total,
    "prod": lambda row: reduce(Step.__mul__, map(number, row)),
    "mean": mean,
    "var": variance,
    "std": lambda row, ddof=0: step("sqrt", variance(row, ddof)),
    "min": partial(reduce, smaller),
    "max": partial(reduce, larger),
    "ptp": lambda row: reduce(larger, row) - reduce(smaller, row),
    "argmin": partial(place_of, smaller),
    "argmax": partial(place_of, larger),
    "any": lambda row: reduce(either, map(truth, row)),
    "all": lambda row: reduce(both, map(truth, row)),
    "count_nonzero": lambda row: total(list(map(truth, row))),
    "median": median,
    "quantile": quantile,
    "percentile": lambda row, q: quantile(row, q / 100),
    "norm": norm,
    "nansum": _known_total,
    "nanmean": lambda row: _known_total(row) / total([negated(isnan(x)) for x in row]),
    "nanmin": partial(reduce, ELEMENTWISE["fmin"]),
    "nanmax": partial(reduce, ELEMENTWISE["fmax"]),
}
REDUCTIONS |= {"amin": REDUCTIONS["min"], "amax": REDUCTIONS["max"]}
