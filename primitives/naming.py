"""Give a formula a name, so that the next search can use it as one move."""

import os
import re
from collections.abc import Collection
from typing import Any

from compose.primitives import builtin
from compose.primitives.declare import check_name
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Const, Expression, Input, Level, fold, is_flag, nodes
from compose.primitives.formula import parse, to_text
from compose.primitives.kinds import Array, Operand
from compose.primitives.library import Library, Source
from compose.primitives.spec import Primitive


class NamedTerm:
    """A primitive that is a formula over its arguments, taken in the order of their first use."""

    def __init__(self, expression: Expression, name: str, bind: bool) -> None:
        check_name(name)
        self.expression, self.bind, self.__name__ = expression, bind, name
        self.__doc__ = self.formula = to_text(expression)
        self.spec = Primitive(
            name, self, _operands(expression, bind), Operand("return", "scalar"), self.formula
        )

    def __call__(self, *arrays: Array) -> Array:
        values = dict(zip((slot.name for slot in self.spec.operands), arrays, strict=True))

        # The bare functions are called, so that an export can trace through them.
        def visit(node: Any, arguments: list[Any]) -> Any:
            if isinstance(node, Apply):
                return node.primitive.function(*arguments)
            return node.value if isinstance(node, Const) else values[node.name]

        result = fold(self.expression, visit)
        return 1.0 * result if is_flag(self.expression) else result

    def __repr__(self) -> str:
        return f"{self.__name__}({', '.join(slot.name for slot in self.spec.operands)}) = {self.formula}"

    def source(self, *files: str | os.PathLike[str]) -> str:
        """The text of a .py file for `--primitives`. `files` hold any of your own functions that it calls."""
        header = "from compose.primitives.naming import from_formula"
        return f"{header}\n\n{self.__name__} = {self._declaration(tuple(map(str, files)))}\n"

    def _declaration(self, files: tuple[str, ...]) -> str:
        given = Library(files)
        sources = list(map(repr, files))
        for node in nodes(self.expression):
            if not isinstance(node, Apply) or node.primitive.symbol or node.primitive.name in given:
                continue
            function = node.primitive.function
            package, _, library = function.__module__.rpartition(".")
            if isinstance(function, NamedTerm):
                sources.append(function._declaration(files))
            elif package == builtin.__name__:
                sources.append(repr(library))
            else:
                raise ComposeError(
                    f"{self.__name__!r} calls your primitive {node.primitive.name!r}. "
                    "Name the file that declares it: source('mine.py')."
                )
        vectors = [slot.name for slot in self.spec.operands if slot.shape == "vector"]
        options = f", vectors={vectors!r}" * bool(vectors) + ", bind=True" * self.bind
        listed = ", ".join(dict.fromkeys(sources))
        return f"from_formula({self.formula!r}, {self.__name__!r}, [{listed}]{options})"


def as_primitive(expression: Expression, name: str, *, bind: bool = False) -> NamedTerm:
    """The expression as a primitive, with one argument for each input. Its constants stay as they are.

    With `bind`, each argument is tied to the input of the same name; otherwise the search chooses them.
    A category, as in `ward == 'north'`, becomes an argument that is 1 or 0.
    """
    leaves = [node for node in nodes(expression) if not isinstance(node, Apply)]
    if not leaves:
        raise ComposeError(f"{to_text(expression)} reads no input, so it cannot be a primitive.")
    taken = {leaf.name for leaf in leaves}
    flags: dict[Expression, Expression] = {}
    for leaf in leaves:
        if isinstance(leaf, Level):
            if bind:
                raise ComposeError(
                    f"An argument cannot be bound to the category {to_text(leaf)}. "
                    "Leave bind= out, or pass the term's text in hints= or required=."
                )
            label = re.sub(r"\W", "_", f"{leaf.name}_{leaf.level}", flags=re.ASCII)
            while label in taken:
                label += "_"
            taken.add(label)
            flags[leaf] = Input(label)

    def rebuild(node: Any, arguments: list[Expression]) -> Expression:
        return Apply(node.primitive, tuple(arguments)) if isinstance(node, Apply) else node

    return NamedTerm(fold(expression, rebuild, flags), name, bind)


def from_formula(
    formula: str,
    name: str,
    primitives: Source = "arithmetic",
    *,
    vectors: Collection[str] = (),
    bind: bool = False,
) -> NamedTerm:
    """A primitive from a formula's text. Each name in it is a scalar argument, unless `vectors` lists it."""
    expression = parse(formula, Library(primitives).primitives, dict.fromkeys(vectors, "vector"), free=True)
    return as_primitive(expression, name, bind=bind)


def _operands(expression: Expression, bind: bool) -> tuple[Operand, ...]:
    """Each input takes the shape, type and column that the primitives applied to it ask for."""
    found = nodes(expression)
    slots = {
        node.name: Operand(node.name, "scalar", None, node.name if bind else None)
        for node in found
        if isinstance(node, Input)
    }
    for node in found:
        if isinstance(node, Apply):
            for slot, argument in zip(node.primitive.arguments, node.arguments, strict=True):
                if isinstance(slot, Operand) and isinstance(argument, Input):
                    old = slots[argument.name]
                    slots[old.name] = Operand(
                        old.name, slot.shape, old.tag or slot.tag, old.column or slot.column
                    )
    return tuple(slots.values())
