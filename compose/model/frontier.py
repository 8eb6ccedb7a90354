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
    expected_loss: float | None = None  # on new rows, as the fit itself estimates it
    held_out_loss: float | None = None  # from a cross-validation of the whole search
    held_out_auc: float | None = None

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
        titles = {
            "loss": " loss",
            "expected_loss": "expected on new rows",
            "held_out_loss": "held-out loss",
            "held_out_auc": "held-out AUC",
        }
        known = {
            name: title for name, title in titles.items() if all(getattr(p, name) is not None for p in self)
        }
        lines = [["size", *known.values(), "program"]]
        for point in self:
            scores = (f"{getattr(point, name):{len(title)}.3f}" for name, title in known.items())
            lines.append([f"{point.size:4d}", *scores, str(point.program)])
        return "\n".join(map("  ".join, lines))
