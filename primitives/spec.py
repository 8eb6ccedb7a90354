"""What Compose knows about one function."""

import pickle
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

import numpy as np

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array, Operand, Parameter

USER_MODULE = "compose_user_"  # starts the name under which a user's file is imported
_packing = ContextVar("packing", default=False)
# While a search runs, this makes each call of an expert's function, so that a slow one can be cut short.
WATCHER: ContextVar[Callable[..., Any] | None] = ContextVar("watcher", default=None)


class _PrintingToStderr:
    """`redirect_stdout` for several threads: the last one to leave puts the stream back."""

    def __init__(self) -> None:
        self._lock, self._inside, self._stdout = threading.Lock(), 0, sys.stdout

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._stdout, sys.stdout = sys.stdout, sys.stderr
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                sys.stdout = self._stdout


_PRINTING = _PrintingToStderr()


def printing_to_stderr() -> _PrintingToStderr:
    """Run a user's code in this, so that what it prints stays out of a command's result."""
    return _PRINTING


Shape: TypeAlias = Array | tuple[Array, ...]
SHAPE_NODES = 5  # what a call with a learnt shape counts as, beside its arguments


class Learner(NamedTuple):
    """How a primitive gets its last argument from the training rows."""

    learn: Any  # a function of the rows, or a `Matching`
    by_row: bool = False


@dataclass(frozen=True)
class Primitive:
    """A typed, row-wise function. Within a library, the name identifies it."""

    name: str
    function: Callable[..., Any] = field(compare=False, repr=False)
    arguments: tuple[Operand | Parameter, ...] = field(compare=False, repr=False)
    result: Operand = field(compare=False, repr=False)
    doc: str = field(default="", compare=False, repr=False)
    symbol: str | None = None  # printed between the operands instead of as a call
    learner: Learner | None = field(default=None, compare=False, repr=False)  # it must be fitted before use
    parent: "Primitive | None" = field(default=None, compare=False, repr=False)  # what it was fitted from
    shape: Shape | None = field(default=None, compare=False, repr=False)  # what it learnt

    @cached_property
    def nodes(self) -> int:
        return SHAPE_NODES if self.learner or self.parent else 1

    @property
    def own_function(self) -> Any:
        """The function as its author wrote it, inside any of our wrappers."""
        function = self.function
        while hasattr(function, "function"):
            function = function.function
        return function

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
            if self.general:  # most calls of a search, and they never print
                return np.asarray(self.function(*arguments))
            with _PRINTING:
                watcher = WATCHER.get()
                return np.asarray(
                    watcher(self, self.function, arguments) if watcher else self.function(*arguments)
                )
        except Exception as error:
            for_one_row = any(sign in str(error) for sign in ("truth value", "to Python scalars"))
            advice = (
                "With `if` or `math`, use @primitive(vectorize=True)."
                if for_one_row
                else "Correct it, or return NaN for the rows where it is undefined."
            )
            raise ComposeError(
                f"Primitive {self.name!r} raised {type(error).__name__}: {error}. {advice}"
            ) from error

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """No other process can import a user's file by name, so its functions are pickled whole."""
        if _packing.get() or not str(getattr(self.own_function, "__module__", "")).startswith(USER_MODULE):
            return super().__reduce_ex__(protocol)
        import cloudpickle

        token = _packing.set(True)  # the function refers back to this spec
        try:
            return pickle.loads, (cloudpickle.dumps(self),)
        finally:
            _packing.reset(token)

    def __deepcopy__(self, memo: object) -> "Primitive":
        return self


def spec_of(function: object) -> Primitive:
    """The spec that `@primitive` attached to a function."""
    spec = function if isinstance(function, Primitive) else getattr(function, "spec", None)
    if not isinstance(spec, Primitive):
        name = getattr(function, "__name__", function)
        raise ComposeError(f"{name!r} is not a primitive. Put @primitive above its definition.")
    return spec
