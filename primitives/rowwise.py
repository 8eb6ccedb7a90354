"""Run a plain one-row Python function over arrays.

Python's own loop gives every value that decides or predicts. The search's float32 blocks, which only
nominate, go through numba if it compiles the function and agrees with that loop on awkward rows.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import repeat
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from compose.primitives.kinds import Array, Operand, Parameter
from compose.primitives.probe import quietly

_TRIAL_ROWS = 512
_LOOP = """
def loop(out, {names}):
    for row in range(len(out)):
        try:
            out[row] = function({picks})
        except Exception:
            out[row] = nan
"""
_compiled: dict[tuple[Any, ...], Callable[..., None] | None] = {}


@dataclass(frozen=True)
class RowByRow:
    """The array form of a `@primitive(vectorize=True)` function."""

    function: Callable[..., Any]
    arguments: tuple[Operand | Parameter, ...]
    result: Operand

    def __call__(self, *values: Any) -> Array:
        arrays = [value for value in values if np.ndim(value)]
        rows = max(map(len, arrays))
        nominating = all(array.dtype == np.float32 for array in arrays)
        if nominating and (loop := self.compiled(values)):
            return self._fast(loop, values, rows)
        return self._plain(values, rows)

    def compiled(self, values: Sequence[Any]) -> Callable[..., None] | None:
        """The machine-code loop for arguments like these, or None where Python's must serve."""
        if self.result.shape == "vector" or not isinstance(self.function, FunctionType):
            return None
        layout = [
            np.shape(value)[1:] if isinstance(slot, Operand) else type(value)
            for slot, value in zip(self.arguments, values, strict=True)
        ]
        key = (_fingerprint(self.function), *layout)
        if key not in _compiled:
            _compiled[key] = self._compile(self.function, values)
        return _compiled[key]

    def _compile(self, function: FunctionType, values: Sequence[Any]) -> Callable[..., None] | None:
        import numba

        names = [f"a{index}" for index in range(len(values))]
        picks = [
            name + "[row]" * isinstance(slot, Operand)
            for name, slot in zip(names, self.arguments, strict=True)
        ]
        scope: dict[str, Any] = {"nan": np.nan}
        exec(_LOOP.format(names=", ".join(names), picks=", ".join(picks)), scope)  # numba has no *args loops
        rng = np.random.default_rng(0)
        trial = [
            _awkward(rng, np.shape(value)[1:]) if isinstance(slot, Operand) else value
            for slot, value in zip(self.arguments, values, strict=True)
        ]
        with quietly():
            try:
                scope["function"] = _jitted(function)
                loop = numba.njit(scope["loop"], nogil=True)
                fast, plain = self._fast(loop, trial, _TRIAL_ROWS), self._plain(trial, _TRIAL_ROWS)
            except Exception:  # numba refuses unsupported Python with many unrelated types
                return None
            fast, plain = (np.where(np.isfinite(a), a, np.nan) for a in (fast, plain.astype(np.float32)))
        return loop if np.allclose(fast, plain, rtol=1e-5, atol=1e-12, equal_nan=True) else None

    def _fast(self, loop: Callable[..., None], values: Sequence[Any], rows: int) -> Array:
        def widened(value: Any) -> Array:
            return np.array(value, np.float64, order="C") if np.ndim(value) else np.full(rows, float(value))

        out = np.empty(rows, np.float32)
        slots = zip(self.arguments, values, strict=True)
        loop(out, *(widened(value) if isinstance(slot, Operand) else value for slot, value in slots))
        return out

    def _plain(self, values: Sequence[Any], rows: int) -> Array:
        def each_row(value: Any) -> Any:
            if np.ndim(value) == 0:
                return repeat(value, rows)
            doubles = np.asarray(value, np.float64)
            return doubles.tolist() if doubles.ndim == 1 else doubles

        calls = map(self.function, *map(each_row, values))
        results: list[Any] = []
        # `math` raises, and `**` turns complex, where NumPy gives NaN: the row is undefined either way.
        while len(results) < rows:
            try:
                results.extend(calls)
            except (ArithmeticError, ValueError, TypeError) as error:
                if isinstance(error, TypeError) and "complex" not in str(error):
                    raise
                results.append(np.nan)
            else:
                break
        if self.result.shape == "vector":
            results = list(np.broadcast_arrays(*results))
        found = np.array(results)
        return (np.where(found.imag == 0, found.real, np.nan) if found.dtype.kind == "c" else found).astype(
            float
        )


def _helpers(function: FunctionType) -> dict[str, FunctionType]:
    """The plain functions of its own file that a function calls."""
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    return {
        name: value
        for name, value in named.items()
        if isinstance(value, FunctionType) and value.__module__ == function.__module__
    }


def _jitted(function: FunctionType) -> Any:
    import numba

    scope = function.__globals__ | {name: _jitted(helper) for name, helper in _helpers(function).items()}
    copy = FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    return numba.njit(copy, boundscheck=True)


def _fingerprint(function: FunctionType, seen: tuple[FunctionType, ...] = ()) -> Hashable:
    """What numba freezes: equal for a worker's copy, different once a notebook changes a constant."""
    helpers, seen = _helpers(function), (*seen, function)
    outside = [function.__globals__.get(name) for name in function.__code__.co_names if name not in helpers]
    outside += [*(cell.cell_contents for cell in function.__closure__ or ()), *(function.__defaults__ or ())]
    return (
        function.__code__,
        *(value.tobytes() for value in outside if isinstance(value, np.ndarray)),
        *(repr(value) for value in outside if isinstance(value, int | float | str | tuple | np.generic)),
        *(_fingerprint(helper, seen) for helper in helpers.values() if helper not in seen),
        *(value for value in outside if isinstance(value, ModuleType | BuiltinFunctionType | np.ufunc)),
    )


def _awkward(rng: np.random.Generator, width: tuple[int, ...]) -> Array:
    """Small whole numbers, which tie and hit zero, among signed values of many magnitudes."""
    shape = (_TRIAL_ROWS, *width)
    spread = rng.lognormal(1, 2.5, shape) * rng.choice([1, 1, 1, -1], shape)
    return np.where(rng.random(shape) < 0.25, rng.integers(-2, 3, shape), spread)
