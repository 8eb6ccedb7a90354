"""What an expert can state about a column."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any, Literal

from compose.primitives.declare import read_annotation
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Axis, Operand


@dataclass(frozen=True)
class Column:
    """Facts about one column or vector.

    Args:
        unit: A unit that Pint knows, such as "kg/m**3". Only like units are added or compared.
        direction: "rising" if the positive class only grows likelier with this column; or "falling".
        category: The values are codes, not amounts.
        type: The expert's own type, such as `Annotated[Vector, Tag("Curve")]`, or its name.
        order: The column's categories from lowest to highest. They count as 0, 1, 2, ...
        axis: Where a curve starts and ends, in even steps: `(1100, 2500, "nm")`.
        rate: The samples a second of a column of recordings. Shorter ones are then never stretched.
    """

    unit: str | None = None
    direction: Literal["rising", "falling"] | None = None
    category: bool = False
    type: Any = None
    order: Sequence[Any] | None = None
    axis: Axis | None = None
    rate: float | None = None

    def __post_init__(self) -> None:
        axis: Any = self.axis
        match axis:
            case None:
                pass
            case (Real(), Real(), str() as unit) if 0 < abs(axis[1] - axis[0]) < inf:
                object.__setattr__(self, "axis", (float(axis[0]), float(axis[1]), unit))
            case _:
                raise ComposeError(f"An axis is (first, last, unit), as in (0, 2, 's'), not {self.axis!r}.")
        if self.rate is not None and not (isinstance(self.rate, Real) and 0 < self.rate < inf):
            raise ComposeError(f"A rate is a positive number of samples a second, not {self.rate!r}.")
        if self.direction not in (None, "rising", "falling"):
            raise ComposeError(f"A column's direction is 'rising' or 'falling', not {self.direction!r}.")
        if self.order is not None:
            if isinstance(self.order, str | set) or not hasattr(self.order, "__len__") or len(self.order) < 2:
                raise ComposeError(f"A column's order is a list of two or more levels, not {self.order!r}.")
            object.__setattr__(self, "order", tuple(self.order))
        if self.type is not None and self.tag is None:
            raise ComposeError(
                "A column's type is a name, or a type such as Annotated[Vector, Tag('Curve')]."
            )

    @property
    def tag(self) -> str | None:
        if isinstance(self.type, str):
            return self.type
        operand = read_annotation("column", self.type)
        return operand.tag if isinstance(operand, Operand) else None
