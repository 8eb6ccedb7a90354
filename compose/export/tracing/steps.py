"""One row's computation as a graph of basic operations: all that an export target has to know.

Each operation is the NumPy function of the same name, in float64, with its infinities and NaN.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

ARITHMETIC = (
    *("add", "subtract", "multiply", "divide", "fmod", "power", "minimum", "maximum", "negative"),
    *("absolute", "floor", "sqrt", "exp", "expm1", "log", "log10", "log1p", "sin", "cos", "tanh", "arctan"),
)
TESTS = ("greater", "greater_equal", "equal", "isnan", "isfinite")
LOGIC = ("logical_and", "logical_or", "logical_not")

MEANINGS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in (*ARITHMETIC, *TESTS, *LOGIC, "where")},
    "finite_or": lambda value, other: np.where(np.isfinite(value), value, other),
    "array": lambda *items: np.array(np.broadcast_arrays(*items)),
    "dot": np.dot,  # of constant "weights" and an "array"
}
_SHORT_SUM = 4  # products that are easier to read when spelled out than as a dot product


class Untraceable(Exception):
    """The function does something that basic operations cannot express."""


class Step:
    """A node. Equal nodes are one object, so each is computed once. Build them with `step` or `node`."""

    __slots__ = ("__weakref__", "arguments", "detail", "flag", "operation")

    def __init__(self, operation: str, arguments: tuple[Step, ...], detail: Any, flag: bool) -> None:
        self.operation, self.arguments, self.detail = operation, arguments, detail
        self.flag = flag  # true or false, rather than a number

    def __bool__(self) -> bool:
        raise Untraceable("it needs a value itself, not a formula for it")

    def __neg__(self) -> Step:
        return step("negative", self)

    def __add__(self, other: Any) -> Step:
        return step("add", self, other)

    def __radd__(self, other: Any) -> Step:
        return step("add", other, self)

    def __sub__(self, other: Any) -> Step:
        return step("subtract", self, other)

    def __rsub__(self, other: Any) -> Step:
        return step("subtract", other, self)

    def __mul__(self, other: Any) -> Step:
        return step("multiply", self, other)

    def __rmul__(self, other: Any) -> Step:
        return step("multiply", other, self)

    def __truediv__(self, other: Any) -> Step:
        return step("divide", self, other)

    def __rtruediv__(self, other: Any) -> Step:
        return step("divide", other, self)


_known: WeakValueDictionary[Hashable, Step] = WeakValueDictionary()


def node(operation: str, *arguments: Step, detail: Hashable = None, flag: bool = False) -> Step:
    """The one node with this content, exactly as given."""
    # Constants are keyed by their text, since 0.0 == -0.0 and NaN equals nothing.
    key = (operation, arguments, repr(detail) if operation == "constant" else detail)
    found = _known.get(key)
    if found is None:
        found = _known[key] = Step(operation, arguments, detail, flag)
    return found


def lift(value: Any) -> Step:
    if isinstance(value, Step):
        return value
    if isinstance(value, bool | np.bool_):
        return node("constant", detail=bool(value), flag=True)
    if isinstance(value, complex | np.complexfloating):
        raise Untraceable("it uses complex numbers")
    return node("constant", detail=float(value))


ZERO, ONE, TRUE, FALSE = map(lift, (0.0, 1.0, True, False))


def number(value: Any) -> Step:
    value = lift(value)
    return where(value, ONE, ZERO) if value.flag else value


def truth(value: Any) -> Step:
    value = lift(value)
    return value if value.flag else step("logical_not", step("equal", value, ZERO))


def where(condition: Any, chosen: Any, other: Any) -> Step:
    condition, chosen, other = truth(condition), lift(chosen), lift(other)
    if condition.operation == "constant" or chosen is other:
        return other if condition is FALSE else chosen
    if chosen.flag and other.flag:
        otherwise = step("logical_and", step("logical_not", condition), other)
        return step("logical_or", step("logical_and", condition, chosen), otherwise)
    return node("where", condition, number(chosen), number(other))


def step(operation: str, *operands: Any) -> Step:
    """Apply a basic operation. Only those shortcuts are taken that change no result."""
    arguments = tuple(map(truth if operation in LOGIC else number, operands))
    first, last = arguments[0], arguments[-1]
    if all(argument.operation == "constant" for argument in arguments):
        with np.errstate(all="ignore"):
            return lift(MEANINGS[operation](*(argument.detail for argument in arguments)).item())
    neutral = {"multiply": ONE, "logical_and": TRUE, "logical_or": FALSE}.get(operation)
    if neutral in arguments:
        return last if first is neutral else first
    if operation in ("logical_and", "logical_or") and (TRUE in arguments or FALSE in arguments):
        return TRUE if TRUE in arguments else FALSE
    if operation in ("negative", "logical_not") and first.operation == operation:
        return first.arguments[0]
    return node(operation, *arguments, flag=operation in TESTS or operation in LOGIC)


def total(items: Sequence[Any]) -> Step:
    """A sum in NumPy's own order, so that it rounds in the same way."""
    count = len(items)
    if count > 128:
        half = count // 2 - count // 2 % 8
        return total(items[:half]) + total(items[half:])
    if count < 8:
        return sum(items[1:], number(items[0])) if count else ZERO
    whole = count - count % 8
    lanes = [sum(items[lane + 8 : whole : 8], number(items[lane])) for lane in range(8)]
    while len(lanes) > 1:
        lanes = [left + right for left, right in zip(lanes[::2], lanes[1::2], strict=True)]
    return sum(items[whole:], lanes[0])


def weighted_sums(items: Sequence[Step], weights: Iterable[Sequence[float]]) -> list[Step]:
    """One sum of the items for each row of constant weights."""
    if len(items) <= _SHORT_SUM:
        return [total([weight * item for weight, item in zip(row, items, strict=True)]) for row in weights]
    array = node("array", *map(number, items))
    return [node("dot", node("weights", detail=tuple(row)), array) for row in weights]


def ordered(outputs: Iterable[Step], known: Container[Step] = ()) -> list[Step]:
    """The steps that the outputs need, beyond those known, each after its arguments."""
    done: dict[Step, None] = {}  # chains are too long for recursion
    stack = [(output, False) for output in reversed(list(outputs))]
    while stack:
        current, ready = stack.pop()
        if ready:
            done[current] = None
        elif current not in done and current not in known:
            stack.append((current, True))
            stack += [(argument, False) for argument in reversed(current.arguments)]
    return list(done)


def substituted(outputs: Sequence[Step], new: Mapping[Step, Step]) -> list[Step]:
    """The outputs, with other steps in place of some that they need."""
    copies = dict(new)
    for current in ordered(outputs, known=new):
        arguments = (copies[argument] for argument in current.arguments)
        copies[current] = node(current.operation, *arguments, detail=current.detail, flag=current.flag)
    return [copies[output] for output in outputs]


def compute(outputs: Sequence[Step], leaves: Mapping[Step, Any]) -> list[Any]:
    """Run the steps with NumPy, given an array for each leaf."""
    values = dict(leaves)
    with np.errstate(all="ignore"):
        for current in ordered(outputs):
            if current.arguments:
                values[current] = MEANINGS[current.operation](*(values[a] for a in current.arguments))
            else:
                values.setdefault(current, current.detail)
    return [values[output] for output in outputs]
