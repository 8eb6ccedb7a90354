"""Write building blocks out as a file of primitives."""

import inspect
from collections.abc import Sequence
from pathlib import Path

from compose.envs.building_blocks import parts_of
from compose.primitives.expression import Apply, Expression, fold
from compose.primitives.formula import to_text
from compose.primitives.kinds import Choices, Operand, Parameter
from compose.primitives.library import Library
from compose.primitives.spec import Primitive

_HEAD = '''"""Building blocks that `compose train` found. Give it to --primitives, beside the library."""

from types import SimpleNamespace
from typing import Annotated

from compose import Choices, Library, Range, Scalar, Tag, Vector, primitive

known = SimpleNamespace(**Library({sources!r}))
'''


def signature(block: Primitive) -> str:
    return f"{block.name}({', '.join(slot.name for slot in block.arguments)})"


def blocks_source(blocks: Sequence[Primitive], library: Library) -> str | None:
    """None if no block can be written: a function that was typed into a notebook has no file to load."""
    homes = {block: [_home(part, library) for part in parts_of(block)] for block in blocks}
    if not (written := [block for block in blocks if all(homes[block])]):
        return None
    sources = list(dict.fromkeys(home for block in written for home in homes[block]))
    return _HEAD.format(sources=sources) + "".join(map(_definition, written))


def _home(primitive: Primitive, library: Library) -> str | None:
    if primitive.name in library.origins:
        return library.origins[primitive.name]
    function = inspect.unwrap(primitive.own_function)
    path = Path(function.__code__.co_filename if hasattr(function, "__code__") else "")
    in_script = function.__module__ == "__main__"  # loading the script that trains would train again
    return str(path.resolve()) if path.suffix == ".py" and path.is_file() and not in_script else None


def _definition(block: Primitive) -> str:
    def call(node: Expression, arguments: list[str]) -> str:
        return (
            f"known.{node.primitive.name}({', '.join(arguments)})" if isinstance(node, Apply) else str(node)
        )

    body = block.function.expression  # type: ignore[attr-defined]
    arguments = ", ".join(f"{slot.name}: {_annotation(slot)}" for slot in block.arguments)
    return (
        f"\n\n@primitive\ndef {block.name}({arguments}) -> {_annotation(block.result)}:\n"
        f'    """{to_text(body)}"""\n    return {fold(body, call)}\n'
    )


def _annotation(slot: Operand | Parameter) -> str:
    if isinstance(slot, Operand):
        return f"Annotated[{slot.shape.title()}, Tag({slot.tag!r})]" if slot.tag else slot.shape.title()
    if isinstance(domain := slot.domain, Choices):
        return f"Annotated[{type(domain.values[0]).__name__}, Choices({', '.join(map(repr, domain.values))})]"
    low, high = float(domain.low), float(domain.high)
    return (
        f"Annotated[{'int' if slot.whole else 'float'}, Range({low!r}, {high!r}{', log=True' * domain.log})]"
    )
