"""A building block is a chain of primitives that counts as one move. A finished formula holds its parts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from compose.primitives.expression import Apply, Const, Expression, Input, fold, nodes
from compose.primitives.kinds import Operand, Parameter
from compose.primitives.spec import Primitive

# As stored: an argument's name, or a primitive's name and then a pattern for each of its arguments.
Pattern: TypeAlias = "str | Sequence[Pattern]"


@dataclass(frozen=True, eq=False)
class Body:
    """A block's function. In `expression`, an `Input` stands for each of its arguments."""

    expression: Apply
    names: tuple[str, ...]

    def __call__(self, *arguments: Any) -> Any:
        given = dict(zip(self.names, arguments, strict=True))
        return fold(
            self.expression,
            lambda node, values: node.primitive.function(*values) if values else given[node.name],
        )

    def filled(self, arguments: Sequence[Expression]) -> Expression:
        given = dict(zip(self.names, arguments, strict=True))
        return fold(
            self.expression,
            lambda node, made: Apply(node.primitive, tuple(made)) if made else given[node.name],
        )

    def match(self, expression: Expression) -> tuple[Expression, ...] | None:
        """The arguments with which the block is this expression, if there are any."""
        found: dict[str, Expression] = {}

        def fits(pattern: Expression, node: Expression) -> bool:
            if isinstance(pattern, Input):
                return found.setdefault(pattern.name, node) == node
            return (
                isinstance(pattern, Apply)
                and isinstance(node, Apply)
                and pattern.primitive == node.primitive
                and all(map(fits, pattern.arguments, node.arguments))
            )

        return tuple(map(found.__getitem__, self.names)) if fits(self.expression, expression) else None


def blocks_of(patterns: Mapping[str, Pattern], primitives: Iterable[Primitive]) -> Iterator[Primitive]:
    """Each block as a primitive, but for those that need what the library lacks, or that it has already."""
    known = {primitive.name: primitive for primitive in primitives}
    for name, pattern in patterns.items():
        slots: dict[str, Operand | Parameter] = {}
        body = _built(pattern, known, slots)
        if isinstance(body, Apply) and name not in known:
            function = Body(body, tuple(slots))
            yield Primitive(name, function, tuple(slots.values()), body.primitive.result, str(body))


def _built(
    pattern: Pattern, known: Mapping[str, Primitive], slots: dict[str, Operand | Parameter]
) -> Expression | None:
    """Gathers the block's arguments in `slots`. A primitive of the same name may be another function."""
    head, rest = pattern[0], pattern[1:]
    primitive = known.get(head) if isinstance(head, str) else None
    if primitive is None or len(rest) != len(primitive.arguments):
        return None
    arguments: list[Expression] = []
    for slot, part in zip(primitive.arguments, rest, strict=True):
        if isinstance(slot, Operand) and slot.column:
            return None
        if isinstance(part, str):
            if slots.setdefault(part, own := replace(slot, name=part)) != own:
                return None
            arguments.append(Input(part))
            continue
        inner = _built(part, known, slots)
        if not (isinstance(inner, Apply) and isinstance(slot, Operand)):
            return None
        if inner.primitive.result.shape != slot.shape:
            return None
        arguments.append(inner)
    return Apply(primitive, tuple(arguments))


def parts_of(primitive: Primitive) -> list[Primitive]:
    """The primitives that a block calls; any other primitive is its own part."""
    if not isinstance(body := primitive.function, Body):
        return [primitive]
    return [node.primitive for node in nodes(body.expression) if isinstance(node, Apply)]


def steps_in(primitive: Primitive) -> list[Primitive]:
    """Its parts, the last first."""
    return parts_of(primitive)[::-1]


def expanded(expression: Expression, known: dict[Expression, Expression] | None = None) -> Expression:
    """With each block replaced by its parts. `known` remembers each node's result."""

    def visit(node: Expression, arguments: list[Expression]) -> Expression:
        if not isinstance(node, Apply):
            return node
        body = node.primitive.function
        if isinstance(body, Body):
            return body.filled(arguments)
        return node if tuple(arguments) == node.arguments else Apply(node.primitive, tuple(arguments))

    return fold(expression, visit, known)


def as_blocks(node: Apply, blocks: Iterable[Primitive]) -> Iterator[Apply]:
    """The ways to write this node as one call of a block."""
    for block in blocks:
        body: Any = block.function
        arguments = body.expression.primitive.name == node.primitive.name and body.match(node)
        if arguments and not all(isinstance(argument, Const) for argument in arguments):
            yield Apply(block, arguments)
