"""Rewrite steps for a spreadsheet or SQL, where one error value or NULL stands for infinities and NaN.

That matters wherever an infinity turns finite again, as in min(1/0, 5), exp(-1/0) or log(0) < 3. So each
step gets a value, which is an error exactly where NumPy's is not finite, and for that case the sign of its
infinity, which is an error for NaN. Signs reach the formula only where such a step asks for them.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from compose.export.tracing.derived import above, both, either, equal, exp, floor, log, negated, size
from compose.export.tracing.steps import (
    FALSE,
    LOGIC,
    MEANINGS,
    ONE,
    TESTS,
    TRUE,
    ZERO,
    Step,
    lift,
    node,
    ordered,
    step,
    total,
    where,
)

ERROR = lift(math.nan)
_INFINITY = 8.98e307  # stands for infinity in comparisons; twice this still fits in a cell
_LARGEST = 1e300  # taken as the limit of an input, so that plain sums need no guard against overflow
_SATURATING = ("exp", "tanh", "arctan")

Bounds = tuple[float, float] | None  # None: it may fail to be finite


class _Cell(NamedTuple):
    value: Step
    infinity: Step  # 1 or -1, where the value is an error
    extended: Step  # the value, with infinities as the largest numbers
    sign_bit: Step  # 1 or -1, even for zero, since 1/-0.0 is minus infinity
    bounds: Bounds


def with_errors(outputs: Sequence[Step], rounds: bool = True) -> list[Step]:
    """`rounds` says that the target compares numbers to 15 digits only, as a spreadsheet does."""
    cells = _Cells(rounds)
    return [cells[output].value for output in outputs]


def failing_on_words(scores: Sequence[Step]) -> list[Step]:
    """A mistyped number would pass for an undefined term. Adding 0 times each cell lets its error through."""
    cells = [current for current in ordered(scores) if current.operation == "cell"]
    return [value + 0 * total(cells) for value in scores] if cells else list(scores)


def _or_else(value: Step, other: Step) -> Step:
    if value.operation == "constant":
        return value if math.isfinite(value.detail) else other
    return (
        value
        if other is ERROR
        else node("flag_or" if value.flag else "iferror", value, other, flag=value.flag)
    )


def _failed(value: Step) -> Step:
    return lift(value is ERROR) if value.operation == "constant" else node("iserror", value, flag=True)


def _apply(operation: str, *operands: Step | float) -> Step:
    """A step as a spreadsheet computes it: an error in gives an error out."""
    arguments = list(map(lift, operands))
    if ERROR in arguments:
        return ERROR
    if operation == "sign":
        (x,) = arguments
        return lift(np.sign(x.detail)) if x.operation == "constant" else node("sign", x)
    result = step(operation, *arguments)
    return ERROR if result.operation == "constant" and not math.isfinite(result.detail) else result


def _bounds(current: Step, parts: list[Bounds]) -> Bounds:
    operation = current.operation
    if operation == "finite_or":
        return parts[0] or (-_LARGEST, _LARGEST)
    if current.flag:
        return 0, 1
    known = [part for part in parts if part]
    if len(known) < len(parts) or operation in ("column", "raised", "fmod"):
        return None
    low, high = known[-1]
    if operation == "divide" and low <= 0 <= high:
        return None
    if operation in ("sin", "cos"):
        return -1, 1
    with np.errstate(all="ignore"):  # the rest are monotone in each argument, on each side of zero
        if operation == "absolute" or (operation == "multiply" and len(set(current.arguments)) == 1):
            corners = [(x,) * len(known) for x in (low, high, min(max(low, 0), high))]
        else:
            corners = list(itertools.product(*known))
        results = [float(MEANINGS[operation](*corner)) for corner in corners]
    return (min(results), max(results)) if all(map(math.isfinite, results)) else None


class _Cells(dict[Step, _Cell]):
    def __init__(self, rounds: bool) -> None:
        self.rounds = rounds

    def __missing__(self, wanted: Step) -> _Cell:
        for current in ordered([wanted], known=self):
            if current.operation not in ("array", "weights"):
                self[current] = self._rewritten(current)
        return self[wanted]

    def _rewritten(self, current: Step) -> _Cell:
        operation, arguments = current.operation, current.arguments
        if operation == "constant":
            number = current.detail
            sign = ERROR if math.isnan(number) else lift(math.copysign(1, number))
            if math.isfinite(number):
                return _Cell(current, ERROR, current, sign, (number, number))
            return _Cell(ERROR, sign, _apply("multiply", sign, _INFINITY), sign, None)
        if operation == "log_odds":
            return _Cell(current, ERROR, current, ONE, (-_LARGEST, _LARGEST))
        if (simpler := self._simpler(current)) is not None:
            return self[simpler]
        parts = [self[argument] for argument in arguments]
        bounds = _bounds(current, [part.bounds for part in parts])
        value = self._value(current, parts)
        infinity = ERROR if bounds else self._infinity(current, parts)
        extended = _or_else(value, _apply("multiply", infinity, _INFINITY))
        if operation in ("minimum", "maximum", "negative", "absolute"):
            extended = _apply(operation, *(part.extended for part in parts))
        return _Cell(value, infinity, extended, _sign_bit(operation, extended, parts), bounds)

    def _simpler(self, current: Step) -> Step | None:
        """The same step in operations that a spreadsheet has."""
        if current.operation == "dot":
            weights, array = current.arguments
            pairs = zip(weights.detail, array.arguments, strict=True)
            return total([weight * item for weight, item in pairs if weight or not self[item].bounds])
        if current.operation in ("log1p", "expm1"):
            (x,) = current.arguments
            near, far = (1 - x / 2, log(1 + x)) if current.operation == "log1p" else (1 + x / 2, exp(x) - 1)
            return where(above(1e-5, size(x)), x * near, far)
        if current.operation == "power":  # POWER(-8, 1/3) is -2 and POWER(0, 0) an error, unlike NumPy's
            base, exponent = current.arguments
            odd = equal(size(step("fmod", exponent, 2)), 1)
            real = either(equal(floor(exponent), exponent), negated(step("isfinite", base)))
            negative = either(above(0, base), both(equal(base, 0), above(0, 1 / base)))
            sign = where(odd, where(negative, -1, 1), where(either(real, negated(above(0, base))), 1, ERROR))
            unit = either(equal(exponent, 0), equal(size(base), 1))
            raised = node("raised", size(base), exponent, exp(exponent * log(size(base))))
            return sign * where(unit, 1, raised)
        return None

    def _value(self, current: Step, parts: list[_Cell]) -> Step:
        operation, values = current.operation, [part.value for part in parts]
        if not parts:
            return current
        first, last = parts[0], parts[-1]
        if first.value.operation == "column":
            place = first.value.detail
            if operation == "isfinite":
                return negated(node("blank", detail=place, flag=True))
            return node("cell", detail=(place, last.value.detail))
        if operation == "finite_or":
            return _or_else(*values)
        if operation in TESTS:
            return _test(current, parts, self.rounds)
        if operation in LOGIC:
            return step(operation, *values)
        if operation == "where":
            return where(*values)
        if operation == "raised":
            return _or_else(_apply("power", *values[:2]), last.value)
        if operation in _SATURATING:
            return _apply(operation, first.extended)
        if operation in ("minimum", "maximum") and any(part.infinity is not ERROR for part in parts):
            first_wins = _apply(
                "greater", *(p.extended for p in parts[:: 1 if operation == "maximum" else -1])
            )
            return ERROR if first_wins is ERROR else where(first_wins, *values)
        result = _apply(operation, *values)
        if operation in ("divide", "fmod") and last.infinity is not ERROR:
            limit = _apply("multiply", first.value, _apply("absolute", last.infinity))
            return where(
                _failed(last.value), _apply("multiply", limit, 0) if operation == "divide" else limit, result
            )
        return result

    def _infinity(self, current: Step, parts: list[_Cell]) -> Step:
        operation = current.operation
        if operation in ("column", "sin", "cos", "tanh", "arctan", "fmod"):
            return ERROR
        first, last = parts[0], parts[-1]
        signs = [_apply("sign", part.extended) for part in parts if not part.value.flag]
        if operation in ("add", "subtract"):  # dividing by the sign makes inf - inf an error
            halves = (_apply("divide", part.extended, 2) for part in parts)
            return _apply("divide", 1, _apply("sign", _apply(operation, *halves)))
        if operation == "multiply":
            return _apply("divide", 1, _apply("multiply", *signs))
        if operation == "divide":
            divisor = where(_failed(last.value), ERROR, last.sign_bit) if not last.bounds else last.sign_bit
            return _apply("divide", divisor, signs[0])
        if operation in ("log", "log10"):
            return _apply("subtract", _apply("multiply", 2, _apply("sqrt", signs[0])), 1)
        if operation == "exp":
            return signs[0]
        if operation == "raised":
            return last.infinity
        if operation == "where":
            return where(first.value, parts[1].infinity, last.infinity)
        if all(part.infinity is ERROR for part in parts):
            return ERROR
        if operation in ("minimum", "maximum"):
            return _apply("sign", _apply(operation, first.extended, last.extended))
        return _apply(operation, signs[0])  # negative, absolute, floor, sqrt


def _sign_bit(operation: str, extended: Step, parts: list[_Cell]) -> Step:
    bits = [part.sign_bit for part in parts]
    if operation in ("multiply", "divide"):
        return _apply("multiply", *bits)
    if operation in ("negative", "absolute"):
        return _apply("negative", *bits) if operation == "negative" else ONE
    if operation in ("sqrt", "tanh", "arctan", "floor", "fmod"):
        return bits[0]
    if operation == "where":
        return where(parts[0].value, *bits[1:])
    if extended is ERROR or extended.flag:
        return ERROR
    at_zero = ONE
    if operation in ("add", "subtract"):  # a sum is -0.0 only if both parts are
        at_zero = _apply("maximum", bits[0], bits[1] if operation == "add" else _apply("negative", bits[1]))
    if operation in ("minimum", "maximum"):
        at_zero = where(equal(parts[1].extended, 0), bits[1], bits[0])
    plain = where(above(0, extended), -1, 1)
    return plain if at_zero is ONE else where(equal(extended, 0), at_zero, plain)


def _test(current: Step, parts: list[_Cell], rounds: bool) -> Step:
    first, last = parts[0], parts[-1]
    if all(part.bounds for part in parts) and current.operation in ("isfinite", "isnan"):
        return TRUE if current.operation == "isfinite" else FALSE
    if current.operation == "isfinite":
        return negated(_failed(first.value))
    if current.operation == "isnan":
        return _failed(first.extended)
    left, right = first.extended, last.extended
    if ERROR in (left, right):
        return FALSE
    # Spreadsheets call numbers equal that agree to 15 digits, and round such a difference to zero. Typed
    # values are no longer than that; computed ones are subtracted in two exact parts, neither of them close.
    typed = all(side.operation in ("constant", "cell") for side in (left, right))
    if rounds and not typed and ZERO not in (left, right):
        if left.operation == "constant":
            left, right = -right, -left
        most = node("multiply", right, lift(0.999))  # not folded: Excel cuts a pasted number to 15 digits
        left, right = left - most - (right - most), ZERO
    result = step(current.operation, left, right)
    return result if first.bounds and last.bounds else _or_else(result, FALSE)
