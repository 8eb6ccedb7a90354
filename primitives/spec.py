"""What Compose knows about one function."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array, Operand, Parameter


@dataclass(frozen=True)
class Primitive:
    """A typed, row-wise function. Within a library, the name identifies it."""

    name: str
    function: Callable[..., Any] = field(compare=False, repr=False)
    arguments: tuple[Operand | Parameter, ...] = field(compare=False, repr=False)
    result: Operand = field(compare=False, repr=False)
    doc: str = field(default="", compare=False, repr=False)
    symbol: str | None = None  # printed between the operands instead of as a call

    @cached_property
    def operands(self) -> tuple[Operand, ...]:
        return tuple(argument for argument in self.arguments if isinstance(argument, Operand))

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(argument for argument in self.arguments if isinstance(argument, Parameter))

    @cached_property
    def general(self) -> bool:
        """Whether this is everyday arithmetic, which says nothing about the field."""
        home = getattr(self.function, "__module__", None)
        return home in ("compose.primitives.operators", "compose.primitives.builtin.arithmetic")

    def arrange(self, operands: Any, settings: Any) -> tuple[Any, ...]:
        """Interleave operands and parameter values in the order of the signature."""
        if not settings:
            return tuple(operands)
        arrays, constants = iter(operands), iter(settings)
        return tuple(next(arrays if isinstance(slot, Operand) else constants) for slot in self.arguments)

    def __call__(self, *arguments: Any) -> Array:
        try:
            return np.asarray(self.function(*arguments))
        except Exception as error:
            raise ComposeError(
                f"Primitive {self.name!r} raised {type(error).__name__}: {error}. Correct it, or return NaN "
                "for the rows where it is undefined. With `if` or `math`, use @primitive(vectorize=True)."
            ) from error


def spec_of(function: object) -> Primitive:
    """The spec that `@primitive` attached to a function."""
    spec = function if isinstance(function, Primitive) else getattr(function, "spec", None)
    if not isinstance(spec, Primitive):
        name = getattr(function, "__name__", function)
        raise ComposeError(f"{name!r} is not a primitive. Put @primitive above its definition.")
    return spec
