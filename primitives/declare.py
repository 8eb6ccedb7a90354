"""`@primitive`: read a function's annotations, try it, and attach its spec."""

import inspect
import keyword
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import isqrt
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints, overload

import numpy as np

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import (
    IMAGE,
    Along,
    Bound,
    Choices,
    Operand,
    Parameter,
    Range,
    Scalar,
    Tag,
    Vector,
)
from compose.primitives.matching import Matching
from compose.primitives.probe import check_declaration, gives_doubles
from compose.primitives.rowwise import RowByRow
from compose.primitives.spec import Learner, Primitive

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class AsDoubles:
    """A function whose booleans or integers count as numbers, also when its formula is run as Python."""

    function: Callable[..., Any]

    def __call__(self, *arguments: Any) -> Any:
        return np.multiply(self.function(*arguments), np.float64(1))


@dataclass(frozen=True)
class OnImages:
    """A function of squares. Everywhere else an image is a vector, line after line."""

    function: Callable[..., Any]
    arguments: tuple[Operand | Parameter, ...]

    def __call__(self, *given: Any) -> Any:
        result = self.function(
            *(
                value.reshape(len(value), isqrt(value.shape[1]), isqrt(value.shape[1]))
                if getattr(slot, "tag", None) == IMAGE
                else value
                for slot, value in zip(self.arguments, given, strict=True)
            )
        )
        return result.reshape(len(result), -1) if np.ndim(result) == 3 else result


@overload
def primitive(function: Function, /) -> Function: ...
@overload
def primitive(
    *,
    name: str | None = None,
    vectorize: bool = False,
    bind: bool = False,
    learn: Any = None,
    symbol: str | None = None,
) -> Callable[[Function], Function]: ...
def primitive(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    vectorize: bool = False,
    bind: bool = False,
    learn: Any = None,
    symbol: str | None = None,
) -> Any:
    """Declare a typed, row-wise NumPy function as a move in the game. Returns the function itself.

    Args:
        name: How formulas call it; by default the function's own name.
        vectorize: The function takes one row at a time, so it may use `if` and `math`.
        bind: Each array argument is the column or vector of the same name.
        learn: A function of the training rows, and of their labels if it takes them. The array that it
            returns, or the best that it yields, is passed as the primitive's last argument.
        symbol: The Python operator that the function is; for Compose's own operators.
    """

    def declare(function: Function) -> Function:
        label = name or str(getattr(function, "__name__", ""))
        check_name(label)
        arguments, result = _read_signature(function, label, vectorize, bind, learn is not None)
        spec = Primitive(label, function, arguments, result, inspect.getdoc(function) or "", symbol)
        if learn is None:
            spec = replace(spec, function=wrapped(function, arguments, result, vectorize))
            check_declaration(spec)
            if result.shape != "flag" and not vectorize and not gives_doubles(spec):
                spec = replace(spec, function=AsDoubles(spec.function))
        elif callable(learn) or isinstance(learn, Matching):
            spec = replace(spec, learner=Learner(learn, vectorize))  # it is tried once it has a shape
        else:
            raise ComposeError(
                f"Primitive {label!r}: learn= takes a function of the training rows, not {learn!r}."
            )
        try:
            function.spec = spec  # type: ignore[attr-defined]
        except AttributeError as error:
            raise ComposeError(f"Primitive {label!r} is a method. Call it from a plain function.") from error
        return function

    return declare if function is None else declare(function)


def wrapped(
    function: Callable[..., Any], arguments: tuple[Operand | Parameter, ...], result: Operand, by_row: bool
) -> Callable[..., Any]:
    """The function as the search calls it: on all rows at once, with each image as a vector."""
    call = RowByRow(function, arguments, result) if by_row else function
    images = any(getattr(slot, "tag", None) == IMAGE for slot in (*arguments, result))
    return OnImages(call, arguments) if images else call


def check_name(name: str) -> None:
    if not (name.isidentifier() and name.isascii()) or keyword.iskeyword(name) or name.startswith("__"):
        raise ComposeError(f"{name!r} cannot stand in a formula. Pass name= a plain ASCII identifier.")


def _unaliased(annotation: Any) -> Any:
    """What Python 3.12's `type Power = ...` stands for."""
    while type(annotation).__name__ == "TypeAliasType":
        annotation = annotation.__value__
    return annotation


def read_annotation(name: str, annotation: Any) -> Operand | Parameter | None:
    """Turn one annotation into an argument's description; None if it is not one of ours."""
    annotation = _unaliased(annotation)
    if hasattr(annotation, "__supertype__"):  # typing.NewType("Curve", Vector)
        annotation = Annotated[annotation.__supertype__, Tag(annotation.__name__)]
    if get_origin(annotation) is not Annotated:
        return None
    base, *notes = map(_unaliased, get_args(annotation))
    for note in notes:
        if isinstance(note, Range | Choices):
            meaning = next((other.meaning for other in notes if isinstance(other, Along)), None)
            return Parameter(name, note, base is int, meaning)
    inner = read_annotation(name, base)
    shape = next((note for note in notes if note in ("scalar", "vector", "flag")), None)
    tag = next((note.name for note in reversed(notes) if isinstance(note, Tag)), None)
    column = next((note.column for note in notes if isinstance(note, Bound)), None)
    if isinstance(inner, Parameter):
        return inner
    if isinstance(inner, Operand):
        return Operand(name, inner.shape, tag or inner.tag, column)
    return Operand(name, shape or "scalar", tag, column) if shape or base is float else None


def _read_signature(
    function: Callable[..., Any], label: str, vectorize: bool, bind: bool, learns: bool
) -> tuple[tuple[Operand | Parameter, ...], Operand]:
    try:
        hints = get_type_hints(function, localns={"Scalar": Scalar, "Vector": Vector}, include_extras=True)
    except (NameError, TypeError) as error:
        raise ComposeError(
            f"Primitive {label!r} has an annotation that cannot be read: {error}. "
            "Define its types at the top level of the file."
        ) from error

    def read(name: str, has_default: bool = False) -> Operand | Parameter | None:
        hint = _unaliased(hints.get(name))
        plain = vectorize and not has_default and hint in (float, int, bool, None)
        return read_annotation(name, Scalar if plain else hint)

    arguments: list[Operand | Parameter] = []
    defaulted = False
    slots = list(inspect.signature(function).parameters.values())
    if learns and (len(slots) < 2 or isinstance(read_annotation("", hints.get(slots[-1].name)), Parameter)):
        raise ComposeError(f"Primitive {label!r} learns a shape, so give it a last argument to take that.")
    for slot in slots[: len(slots) - learns]:
        argument = read(slot.name, slot.default is not slot.empty)
        if argument is None and slot.default is not slot.empty:
            defaulted = True  # the expert's fixed setting, which the search leaves alone
            continue
        if argument is None:
            raise ComposeError(
                f"Primitive {label!r}: annotate {slot.name!r} as Scalar, Vector or a parameter such as "
                "Annotated[float, Range(0, 1)]. For a function of one row, use @primitive(vectorize=True)."
            )
        if defaulted or slot.kind not in (slot.POSITIONAL_ONLY, slot.POSITIONAL_OR_KEYWORD):
            raise ComposeError(
                f"Primitive {label!r}: make {slot.name!r} a positional argument, before any fixed setting."
            )
        if bind and isinstance(argument, Operand):
            argument = Operand(slot.name, argument.shape, argument.tag, argument.column or slot.name)
        arguments.append(argument)
    result = read("return")
    if not isinstance(result, Operand):
        raise ComposeError(f"Primitive {label!r}: annotate its result, with -> Scalar or -> Vector.")
    if not any(isinstance(argument, Operand) for argument in arguments):
        raise ComposeError(f"Primitive {label!r} needs at least one Scalar or Vector argument.")
    return tuple(arguments), result
