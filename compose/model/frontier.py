"""The best program at each size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from compose.primitives.errors import ComposeError
from compose.primitives.program import Program


@dataclass(frozen=True)
class FrontierPoint:
    program: Program
    loss: float  # mean log loss on the training rows

    @property
    def size(self) -> int:
        return self.program.size


@dataclass(frozen=True)
class Frontier(Sequence[FrontierPoint]):
    """The best program at each size, smallest first."""

    points: tuple[FrontierPoint, ...]

    def __getitem__(self, index: Any) -> Any:
        return self.points[index]

    def __len__(self) -> int:
        return len(self.points)

    def __iter__(self) -> Iterator[FrontierPoint]:
        return iter(self.points)

    def within(self, size: int) -> Program:
        """The longest program of at most `size` nodes."""
        fitting = [point.program for point in self.points if point.size <= size]
        if not fitting:
            raise ComposeError(
                f"No program has at most {size} nodes; the smallest has {self.points[0].size}."
            )
        return fitting[-1]

    def __repr__(self) -> str:
        rows = (f"{point.size:4d}  {point.loss:.3f}  {point.program}" for point in self.points)
        return "\n".join(["size   loss  program", *rows])
