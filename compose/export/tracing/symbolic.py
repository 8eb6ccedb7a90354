"""An array of formulas that NumPy takes for an array of numbers, so that running a function records it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from compose.export.tracing import derived
from compose.export.tracing.derived import ELEMENTWISE, REDUCTIONS
from compose.export.tracing.steps import Step, Untraceable, lift, number, step, truth, weighted_sums, where
from compose.primitives.kinds import Array

# Answers an `if` on a symbolic value. See tracing.py, which runs the function again for each answer.
decide: ContextVar[Callable[[Step], bool]] = ContextVar("decide")

# These only move cells about, or add and multiply them, so NumPy's own code works on arrays of steps.
_STRUCTURAL = {
    *("append", "array_split", "atleast_1d", "atleast_2d", "broadcast_to", "column_stack", "concatenate"),
    *("convolve", "copy", "cross", "cumprod", "cumsum", "delete", "dot", "einsum"),
    *("expand_dims", "flip", "fliplr", "hsplit", "hstack", "inner", "moveaxis", "ndim", "pad", "ravel"),
    *("repeat", "reshape", "roll", "shape", "size", "sliding_window_view", "split", "squeeze", "stack"),
    *("swapaxes", "take", "tensordot", "tile", "transpose", "trapezoid", "vstack"),
}
_METHODS = {*REDUCTIONS, "clip", "cumprod", "cumsum", "dot", "ravel", "repeat", "round", "squeeze", "take"}


class Symbolic(NDArrayOperatorsMixin):
    """Stands for an array with a single row."""

    def __init__(self, values: Any) -> None:
        self.cells = _each(lift, _unwrapped(values))

    shape = property(lambda self: self.cells.shape)
    ndim = property(lambda self: self.cells.ndim)
    size = property(lambda self: self.cells.size)
    T = property(lambda self: Symbolic(self.cells.T))

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bool if all(cell.flag for cell in self.cells.flat) else float)

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[Symbolic]:
        return map(Symbolic, self.cells)

    def __bool__(self) -> bool:
        return decide.get()(truth(self.cells.item()))

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise Untraceable("it hands its values to code that needs real numbers")

    __float__ = __index__ = __array__

    def __getitem__(self, key: Any) -> Symbolic:
        if _is_mask(key):  # keeps every cell: `y[mask] = f(x[mask])` then chooses among them
            return self.copy()
        *leading, last = key if isinstance(key, tuple) else (key,)
        if isinstance(last, Symbolic) and len(leading) == self.ndim - 1 and self.size == self.shape[-1]:
            return _mapped(partial(derived.item_at, self.cells.ravel().tolist()), last)
        return Symbolic(self.cells[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        if _is_mask(key):
            mask = key.cells.reshape(key.shape + (1,) * (self.ndim - key.ndim))
            key, value = ..., _mapped(where, mask, value, self)
        cells = Symbolic(value).cells
        self.cells[key] = (cells if self.dtype == bool else _each(number, cells))[()]

    def __getattr__(self, name: str) -> Any:
        if name not in _METHODS or not hasattr(np.ndarray, name):
            raise AttributeError(f"the array's .{name} cannot be followed")
        return partial(getattr(np, name), self)

    def copy(self) -> Symbolic:
        return Symbolic(self.cells)

    def reshape(self, *shape: Any) -> Symbolic:
        return Symbolic(self.cells.reshape(*shape))

    def astype(self, dtype: Any, copy: bool = True) -> Symbolic:
        if np.dtype(dtype).kind in "iub":
            return _mapped(truth if np.dtype(dtype) == bool else lambda x: derived.truncated(number(x)), self)
        if np.dtype(dtype) != np.float64:
            raise Untraceable(f"it computes in {np.dtype(dtype)}")
        return _mapped(number, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name, (out,), wanted = ufunc.__name__, options.pop("out", (None,)), options.pop("where", True)
        if name == "matmul" and not options:
            result = _matmul(*inputs)
        elif name not in ELEMENTWISE or (method == "__call__" and options):
            raise Untraceable(f"it calls {name}" + "".join(f" with {option}=" for option in options))
        elif method == "__call__":
            result = _mapped(ELEMENTWISE[name], *inputs)
        else:
            pairwise = np.frompyfunc(ELEMENTWISE[name], 2, 1)
            result = Symbolic(getattr(pairwise, method)(*(Symbolic(x).cells for x in inputs), **options))
        if out is None:
            return result
        result = _mapped(where, wanted, result, out)
        if not isinstance(out, Symbolic):  # `total += x` on a plain array: the name takes the new value
            return result
        out[...] = result
        return out

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        name = function.__name__
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](*arguments, **options)
        if name in REDUCTIONS:
            given = inspect.signature(function).bind(*arguments, **options).arguments
            return _reduced(REDUCTIONS[name], given.pop(next(iter(given))), **given)
        if name not in _STRUCTURAL:
            raise Untraceable(f"it calls {function.__module__}.{name}")
        result = function(*_unwrapped(arguments), **options)
        if name in ("ndim", "shape", "size"):
            return result
        return list(map(Symbolic, result)) if isinstance(result, list) else Symbolic(result)


def _is_mask(key: Any) -> bool:
    return isinstance(key, Symbolic) and key.dtype == bool


def _unwrapped(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrapped, value))
    return value.cells[()] if isinstance(value, Symbolic) else value


def _each(function: Callable[..., Step], *arrays: Any) -> Array:
    boxed = [np.array(array, dtype=object) for array in arrays]
    with np.errstate(all="ignore"):
        return np.array(np.frompyfunc(function, len(boxed), 1)(*boxed), dtype=object)


def _mapped(function: Callable[..., Step], *operands: Any) -> Symbolic:
    return Symbolic(_each(function, *(Symbolic(operand).cells for operand in operands)))


def _along(function: Callable[[list[Step]], Any], array: Any, axis: int) -> Array:
    """Apply a function of a list of steps along an axis. Its result takes that axis's place."""
    cells = np.moveaxis(Symbolic(array).cells, axis, -1)
    rows = np.array([function(row) for row in cells.reshape(-1, cells.shape[-1]).tolist()], dtype=object)
    return np.moveaxis(rows.reshape(*cells.shape[:-1], -1), -1, axis)


def _reduced(
    reduction: Callable[..., Step], array: Symbolic, axis: Any = None, keepdims: bool = False, **options: Any
) -> Symbolic:
    if axis is None:
        array, axis = array.reshape(-1), 0
    if isinstance(axis, tuple):  # as for an image: the axes become one, the last
        moved = np.moveaxis(Symbolic(array).cells, axis, range(-len(axis), 0))
        result = _reduced(reduction, Symbolic(moved.reshape(*moved.shape[: -len(axis)], -1)), -1, **options)
        return Symbolic(np.expand_dims(result.cells, axis)) if keepdims else result
    cells = _along(lambda row: [reduction(row, **options)], array, axis)
    return Symbolic(cells if keepdims else cells.squeeze(axis))


def _matmul(left: Any, right: Any) -> Symbolic:
    if isinstance(right, Symbolic) or np.ndim(right) > 2:
        return Symbolic(Symbolic(left).cells @ Symbolic(right).cells)
    if np.iscomplexobj(right):
        raise Untraceable("it uses complex numbers")
    weights = np.asarray(right, dtype=np.float64).reshape(len(right), -1).T.tolist()
    if len(right) != left.shape[-1]:
        raise ValueError(f"{left.shape[-1]} columns do not match {len(right)} weights")
    cells = _along(lambda row: weighted_sums(row, weights), left, -1)
    return Symbolic(cells if np.ndim(right) == 2 else cells[..., 0])


class _Spectrum:
    """The complex result of an FFT, from which only real values can be taken."""

    def __init__(self, real: Symbolic, imag: Symbolic) -> None:
        self.real, self.imag, self.shape = real, imag, real.shape

    def __getitem__(self, key: Any) -> _Spectrum:
        return _Spectrum(self.real[key], self.imag[key])

    def __abs__(self) -> Any:
        return np.sqrt(self.real * self.real + self.imag * self.imag)

    def __array_ufunc__(self, ufunc: np.ufunc, *_: Any, **__: Any) -> Any:
        if ufunc is not np.absolute:
            raise Untraceable("it uses complex numbers, other than through abs, .real and .imag")
        return abs(self)


def _fourier(transform: Any, array: Any, n: Any = None, axis: int = -1, norm: Any = None) -> _Spectrum:
    matrix = transform(np.eye(array.shape[axis]), n, -1, norm)
    rows = np.moveaxis(array, axis, -1)
    return _Spectrum(*(np.moveaxis(rows @ part, -1, axis) for part in (matrix.real, matrix.imag)))


def _diff(array: Any, n: int = 1, axis: int = -1) -> Any:
    array = np.moveaxis(array, axis, -1)
    for _ in range(n):
        array = (np.not_equal if array.dtype == bool else np.subtract)(array[..., 1:], array[..., :-1])
    return np.moveaxis(array, -1, axis)


def _gradient(array: Any, *spacing: Any, axis: int = 0, edge_order: Any = 1) -> Symbolic:
    slopes: Any = np.gradient(np.eye(array.shape[axis]), *spacing, axis=0, edge_order=edge_order)

    def along(row: list[Step]) -> list[Step]:
        return [derived.total([row[i] * line[i] for i in np.flatnonzero(line)]) for line in slopes]

    return Symbolic(_along(along, array, axis))


def _correlate(array: Any, taps: Any, mode: Any = "valid") -> Symbolic:
    if isinstance(taps, Symbolic) or mode == "same" or len(taps) > len(array):
        return Symbolic(np.correlate(Symbolic(array).cells, Symbolic(taps).cells, mode))
    array = np.pad(array, len(taps) - 1) if mode == "full" else array
    return _matmul(np.lib.stride_tricks.sliding_window_view(array, len(taps)), taps)


def _clip(array: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for limit, pick in ((a_min, np.maximum), (min, np.maximum), (a_max, np.minimum), (max, np.minimum)):
        array = array if limit is None else pick(array, limit)
    return array


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        default = _mapped(where, condition, choice, default)
    return default


def _nan_to_num(x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    nan, high, low = np.nan_to_num([np.nan, np.inf, -np.inf], nan=nan, posinf=posinf, neginf=neginf)
    return _mapped(
        lambda value, other: step("finite_or", value, other), x, _select([x > 0, x < 0], [high, low], nan)
    )


def _polyval(coefficients: Any, x: Any) -> Any:
    result = 0 * x
    for coefficient in coefficients:
        result = result * x + coefficient
    return result


def _round(array: Any, decimals: int = 0) -> Any:
    scale = 10.0 ** abs(decimals)
    return np.rint(array * scale) / scale if decimals > 0 else np.rint(array / scale) * scale


def _average(array: Any, axis: Any = None, weights: Any = None) -> Any:
    weights = np.ones(array.shape) if weights is None else weights
    return (array * weights).sum(axis) / np.broadcast_to(weights, array.shape).sum(axis)


def _filled(array: Symbolic, fill_value: Any, dtype: Any = None) -> Symbolic:
    return Symbolic(np.full(array.shape, fill_value, dtype or array.dtype))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": partial(_mapped, where),
    "select": _select,
    "clip": _clip,
    "round": _round,
    "around": _round,
    "nan_to_num": _nan_to_num,
    "polyval": _polyval,
    "interp": lambda x, xp, fp: _mapped(lambda cell: derived.interpolated(cell, xp, fp), x),
    "correlate": _correlate,
    "diff": _diff,
    "gradient": _gradient,
    "average": _average,
    "sort": lambda array, axis=-1: Symbolic(_along(derived.in_order, array, axis)),
    "take_along_axis": lambda array, places, axis: array[..., Symbolic(places)],
    "fft": partial(_fourier, np.fft.fft),
    "rfft": partial(_fourier, np.fft.rfft),
    "full_like": _filled,
    "ones_like": partial(_filled, fill_value=1),
    "zeros_like": partial(_filled, fill_value=0),
    "empty_like": partial(_filled, fill_value=0),
}
