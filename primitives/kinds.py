"""What a value is (its kind), and the annotations with which an expert says so."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compose.primitives.errors import ComposeError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = Literal["scalar", "vector", "flag"]
Setting: TypeAlias = float | int | str
Unit: TypeAlias = tuple[tuple[str, float], ...]  # sorted (dimension, exponent) pairs; () is a pure number

Scalar: TypeAlias = Annotated[Array, "scalar"]  # (rows,)
Vector: TypeAlias = Annotated[Array, "vector"]  # (rows, width)
Flag: TypeAlias = Annotated[Array, "flag"]  # (rows,), the result of a comparison


class Kind(NamedTuple):
    """A value's shape, user type and unit. Kinds decide which moves are legal."""

    shape: Shape = "scalar"
    width: int = 0
    tag: str | None = None
    unit: Unit | None = None  # None: not stated, so it mixes with anything


@dataclass(frozen=True)
class Tag:
    """An expert's own type: `Curve = Annotated[Vector, Tag("Curve")]`."""

    name: str


RECORDING, IMAGE = "Recording", "Image"
Recording: TypeAlias = Annotated[Vector, Tag(RECORDING)]  # (rows, longest): NaN at gaps and past a row's end
Image: TypeAlias = Annotated[Vector, Tag(IMAGE)]  # (rows, side, side)
SPECTRUM = "Spectrum"  # the type of a vector that runs from 0 to 0.5 cycles a sample
Axis: TypeAlias = tuple[float, float, str]  # where a curve starts and ends, and in what unit


@dataclass(frozen=True)
class Bound:
    """Ties an argument to one column or vector: `Annotated[Scalar, Bound("heart_rate")]`."""

    column: str


@dataclass(frozen=True)
class Range:
    """A parameter that the search chooses between two ends: `Annotated[float, Range(0, 1)]`."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not (-np.inf < self.low < self.high < np.inf) or (self.log and self.low <= 0):
            raise ComposeError(f"{self} needs finite ends with low < high, and low > 0 if log is set.")


@dataclass(frozen=True)
class Along:
    """What a parameter says of the recording: it is then printed in the unit of the axis.

    A place or a width is a share of the length, and a frequency is in cycles a sample.
    """

    meaning: Literal["position", "width", "frequency"]


@dataclass(frozen=True, init=False)
class Choices:
    """A parameter that the search picks from a list: `Annotated[int, Choices(1, 2, 4)]`."""

    values: tuple[Setting, ...]

    def __init__(self, *values: Setting) -> None:
        values = tuple(value.item() if isinstance(value, np.generic) else value for value in values)
        printable = (isinstance(v, int | str) or (isinstance(v, float) and np.isfinite(v)) for v in values)
        if not values or not all(printable):
            raise ComposeError("Choices takes one or more finite numbers or strings, as in Choices(1, 2, 4).")
        object.__setattr__(self, "values", values)


@dataclass(frozen=True)
class Operand:
    """An argument that takes an array, or a primitive's result."""

    name: str
    shape: Shape
    tag: str | None = None
    column: str | None = None


@dataclass(frozen=True)
class Parameter:
    """An argument that takes one constant."""

    name: str
    domain: Range | Choices
    whole: bool = False
    meaning: str | None = None  # see `Along`

    def __post_init__(self) -> None:
        if self.whole and isinstance(self.domain, Range) and np.ceil(self.domain.low) > self.domain.high:
            raise ComposeError(f"Parameter {self.name!r} is an int, but {self.domain} holds no whole number.")

    def at(self, position: float) -> Setting:
        """The value that lies `position` (0 to 1) of the way through the domain."""
        if isinstance(self.domain, Choices):
            return self.domain.values[
                min(int(position * len(self.domain.values)), len(self.domain.values) - 1)
            ]
        low, high = self.domain.low, self.domain.high
        value = low * (high / low) ** position if self.domain.log else low + (high - low) * position
        if self.whole:
            return int(min(max(round(value), np.ceil(low)), np.floor(high)))
        # Short enough to print, yet fine enough to move within a narrow range far from zero.
        digits = 3 + int(np.log10(max(abs(low), abs(high), high - low) / (high - low)))
        return float(min(max(float(f"{value:.{digits}g}"), low), high))

    def grid(self, points: int) -> tuple[Setting, ...]:
        """Every choice, or up to `points` values that span the range."""
        if isinstance(self.domain, Choices):
            return self.domain.values
        positions = [step / (points - 1) for step in range(points)] if points > 1 else [0.5]
        return tuple(dict.fromkeys(map(self.at, positions)))

    def admits(self, value: Setting) -> bool:
        if isinstance(self.domain, Choices):
            return value in self.domain.values
        if isinstance(value, str) or (self.whole and value != int(value)):
            return False
        return self.domain.low <= value <= self.domain.high

    def exactly(self, value: Setting) -> Setting:
        """An admitted value in the type that the function expects: 2, not 2.0."""
        if isinstance(self.domain, Choices):
            return self.domain.values[self.domain.values.index(value)]
        return int(value) if self.whole else float(value)
