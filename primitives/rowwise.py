"""Run a plain one-row Python function over arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from compose.primitives.kinds import Array, Operand, Parameter


@dataclass(frozen=True)
class RowByRow:
    """The array form of a `@primitive(vectorize=True)` function."""

    function: Callable[..., Any]
    arguments: tuple[Operand | Parameter, ...]
    result: Operand

    def __call__(self, *values: Any) -> Array:
        rows = max(len(value) for value in values if np.ndim(value))
        columns = [
            repeat(value, rows) if np.ndim(value) == 0 else value.tolist() if value.ndim == 1 else value
            for value in values
        ]
        results = [self._one(row) for row in zip(*columns, strict=True)]
        if self.result.shape == "vector":
            results = list(np.broadcast_arrays(*results))
        return np.array(results, dtype=np.float64)

    def _one(self, row: tuple[Any, ...]) -> Any:
        # `math` raises, and `**` turns complex, where NumPy gives NaN: the row is undefined either way.
        try:
            value = self.function(*row)
        except (ArithmeticError, ValueError):
            return np.nan
        return np.nan if isinstance(value, complex) else value
