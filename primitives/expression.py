"""Immutable expression graphs, and the one fold that walks them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from compose.primitives.kinds import Array, Setting
from compose.primitives.operators import ADD, MULTIPLY, NEGATE, SUBTRACT
from compose.primitives.spec import Primitive

Result = TypeVar("Result")
_UNSEEN: Any = object()

_SHARED_VALUES = 2**23  # intermediate values held at once: 64 MB


class _Node:
    __slots__ = ()

    def __str__(self) -> str:
        from compose.primitives.formula import to_text

        return to_text(self)  # type: ignore[arg-type]


@dataclass(frozen=True, slots=True)
class Input(_Node):
    """A column or vector, by its name in the formula."""

    name: str
    size: ClassVar[int] = 1


@dataclass(frozen=True, slots=True)
class Level(_Node):
    """`name == 'level'`: one category of a text column."""

    name: str
    level: str
    size: ClassVar[int] = 3


@dataclass(frozen=True, slots=True)
class Const(_Node):
    """A number in an operand's place, or a parameter's value."""

    value: Setting
    size: ClassVar[int] = 1


@dataclass(frozen=True, slots=True, init=False, eq=False)
class Apply(_Node):
    """A primitive applied to one expression for each of its arguments."""

    primitive: Primitive
    arguments: tuple[Expression, ...]
    size: int
    _hash: int  # kept, since the search keys its caches on deep expressions

    def __init__(self, primitive: Primitive, arguments: tuple[Expression, ...]) -> None:
        store = object.__setattr__
        store(self, "primitive", primitive)
        store(self, "arguments", arguments)
        store(self, "size", primitive.nodes + sum([argument.size for argument in arguments]))
        store(self, "_hash", hash((primitive.name, arguments)))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Apply) and (self.primitive, self.arguments) == (
            other.primitive,
            other.arguments,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # String hashes differ from process to process, so the stored one must not travel.
        return Apply, (self.primitive, self.arguments)


Expression: TypeAlias = Input | Level | Const | Apply


def fold(
    expression: Expression,
    visit: Callable[[Any, list[Result]], Result],
    seen: dict[Expression, Result] | None = None,
) -> Result:
    """Call `visit(node, its arguments' results)` bottom up, once for each distinct node.

    `seen` collects every node's result, and supplies those that are known already.
    """
    seen = {} if seen is None else seen
    if isinstance(expression, Const):  # never remembered: 1, 1.0 and True would share an entry
        return visit(expression, [])
    result = seen.get(expression, _UNSEEN)
    if result is _UNSEEN:
        arguments = expression.arguments if isinstance(expression, Apply) else ()
        result = seen[expression] = visit(expression, [fold(argument, visit, seen) for argument in arguments])
    return result


def nodes(*expressions: Expression) -> list[Input | Level | Apply]:
    """The distinct nodes other than constants, each after its arguments."""
    seen: dict[Any, None] = {}
    for expression in expressions:
        fold(expression, lambda node, arguments: None, seen)
    return list(seen)


def input_names(*expressions: Expression) -> list[str]:
    return list(dict.fromkeys(node.name for node in nodes(*expressions) if not isinstance(node, Apply)))


def is_flag(expression: Expression) -> bool:
    """Whether Python would hold its values as booleans, which only multiply safely."""
    if isinstance(expression, Apply):
        if expression.primitive == MULTIPLY:
            return all(map(is_flag, expression.arguments))
        return expression.primitive.result.shape == "flag"
    return isinstance(expression, Level)


def evaluate(
    expression: Expression,
    inputs: Mapping[str, Array],
    seen: dict[Expression, Any] | None = None,
    dtype: type = np.float64,
) -> Array:
    """The expression's value for each row. Call it under `quietly()`."""

    def visit(node: Expression, arguments: list[Any]) -> Any:
        if isinstance(node, Apply):
            return node.primitive(*arguments).astype(dtype, copy=False)
        if isinstance(node, Const):
            return node.value
        values = inputs[node.name]
        return (values == node.level if isinstance(node, Level) else values).astype(dtype, copy=False)

    return fold(expression, visit, seen)


def evaluate_all(expressions: Sequence[Expression], inputs: Mapping[str, Array], rows: int) -> Array:
    """float64 (expressions, rows) of scalars. Rows go in slices, so that shared vectors fit in memory."""
    found = nodes(*expressions) if any(values.ndim == 2 for values in inputs.values()) else []
    width = max([1, *(inputs[node.name][:1].size for node in found if isinstance(node, Input))])
    vectors = sum(isinstance(node, Apply) and node.primitive.result.shape == "vector" for node in found)
    step = max(_SHARED_VALUES // (vectors * width + 2 * len(expressions) + 1), 16)
    result = np.empty((len(expressions), rows))
    for start in range(0, rows, step):
        part = (
            {name: values[start : start + step] for name, values in inputs.items()} if step < rows else inputs
        )
        seen: dict[Expression, Array] = {}
        for line, expression in zip(result, expressions, strict=True):
            line[start : start + step] = evaluate(expression, part, seen)
    return result


def with_constants(expression: Expression, values: Iterable[Setting]) -> Expression:
    """The same expression with other constants, from left to right."""
    supply = iter(values)

    def rebuild(node: Expression) -> Expression:
        if isinstance(node, Apply):
            return Apply(node.primitive, tuple(map(rebuild, node.arguments)))
        return Const(next(supply)) if isinstance(node, Const) else node

    return rebuild(expression)


def apply(primitive: Primitive, *arguments: Expression | float) -> Apply:
    """Build a node, with plain numbers as constants."""
    wrapped: Sequence[Expression] = [
        argument if isinstance(argument, Expression) else Const(float(argument)) for argument in arguments
    ]
    return Apply(primitive, tuple(wrapped))


def summands(expression: Expression) -> list[Expression]:
    """The terms of a sum, without their weights. A weighted bracket, as in 2*(a - b), stays whole."""
    if isinstance(expression, Apply) and expression.primitive in (ADD, SUBTRACT, NEGATE):
        return [term for argument in expression.arguments for term in summands(argument)]
    if isinstance(expression, Apply) and expression.primitive == MULTIPLY:
        first, second = expression.arguments
        return [second if isinstance(first, Const) else expression]
    return [expression]


def keep_blocks_on_the_heap() -> None:
    """glibc gives freed blocks back to the system, at a page fault for every 4 KB on their next use, until
    it has seen a larger one freed. In a fresh process, such as a worker, that would halve the speed.
    """
    np.empty(24 * 2**20, np.uint8)
