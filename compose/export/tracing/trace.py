"""Run a primitive on symbolic values to learn its steps, and check the steps against the primitive."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from types import CellType, FunctionType
from typing import Any

import numpy as np

from compose.export.tracing.steps import Step, Untraceable, compute, node, where
from compose.export.tracing.symbolic import Symbolic, decide
from compose.primitives.declare import AsDoubles, OnImages
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Setting
from compose.primitives.learnt import WithShape
from compose.primitives.probe import quietly
from compose.primitives.rowwise import RowByRow
from compose.primitives.spec import Primitive, printing_to_stderr

MAX_PATHS = 1024
_MAX_QUESTIONS = 200  # on one path; more is taken for an endless loop
_SAMPLE_ROWS = 48

Value = Step | list[Step]  # a scalar or a vector, for one row


def trace(primitive: Primitive, arguments: Sequence[Value | Setting]) -> Value:
    """The primitive's result as steps. A constant argument stays a plain Python value."""
    try:
        with quietly(), printing_to_stderr():
            _check(primitive, arguments)
            return _steps(primitive, arguments)
    except Exception as error:  # the expert's code may object to a symbolic value in any way
        reason = error if isinstance(error, Untraceable) else f"{type(error).__name__}: {error}"
        raise ComposeError(
            f"Primitive {primitive.name!r} cannot be exported ({reason}). Write it with the NumPy "
            "functions that docs/exporting.md lists, or choose a program that does without it."
        ) from error


def _check(primitive: Primitive, arguments: Sequence[Any]) -> None:
    """Code can tell a symbolic array from a real one and act differently, so trust no trace untried."""
    rng = np.random.default_rng(0)
    leaves: dict[Step, Any] = {}

    def fresh() -> Step:
        leaf = node("sample", detail=len(leaves))
        values = rng.uniform(0.5, 4, (3, _SAMPLE_ROWS // 3))
        leaves[leaf] = np.concatenate([values[0], values[1] - 2, values[2] ** 4])
        return leaf

    stand_ins: list[Any] = [
        [fresh() for _ in value] if isinstance(value, list) else fresh() if isinstance(value, Step) else value
        for value in arguments
    ]
    traced = _steps(primitive, stand_ins)
    outputs = compute(traced if isinstance(traced, list) else [traced], leaves)
    found = np.column_stack([np.broadcast_to(output, _SAMPLE_ROWS) for output in outputs]).astype(float)
    samples = [
        np.column_stack([leaves[x] for x in value]) if isinstance(value, list) else leaves.get(value, value)
        for value in stand_ins
    ]
    wanted = primitive(*samples).reshape(_SAMPLE_ROWS, -1).astype(float)
    if found.shape != wanted.shape or not np.allclose(found, wanted, rtol=1e-9, atol=1e-9, equal_nan=True):
        raise Untraceable("its steps, as far as they can be followed, give other results than it does")


def _steps(primitive: Primitive, arguments: Sequence[Any]) -> Value:
    function = primitive.function
    by_row = isinstance(function, RowByRow)
    function = _with_stand_ins(function.function if isinstance(function, RowByRow) else function)

    def symbolic(value: Any) -> Any:
        if not isinstance(value, Step | list):
            return value
        return (_Float if isinstance(value, Step) else Symbolic)(value) if by_row else Symbolic([value])

    def run() -> list[Step]:
        try:
            return Symbolic(function(*map(symbolic, arguments))).cells.ravel().tolist()
        except (ArithmeticError, ValueError):
            if not by_row:
                raise
            return Symbolic([math.nan]).cells.tolist()

    result = _every_path(run)
    return result if primitive.result.shape == "vector" else result[0]


def _every_path(run: Callable[[], list[Step]]) -> list[Step]:
    """Run once for each way through the function's `if`s, and join the results with `where`."""
    paths = 0

    def explore(given: dict[Step, bool]) -> list[Step]:
        nonlocal paths
        paths += 1
        answers = dict(given)

        def answer(condition: Step) -> bool:
            if condition.operation == "constant":
                return bool(condition.detail)
            if paths > MAX_PATHS or len(answers) > _MAX_QUESTIONS:
                raise Untraceable(f"it has too many branches; the limit is {MAX_PATHS:,} ways through")
            return answers.setdefault(condition, False)

        token = decide.set(answer)
        try:
            result = run()
        finally:
            decide.reset(token)
        while len(answers) > len(given):
            condition, _ = answers.popitem()
            pairs = np.broadcast(
                *(np.array(x, object) for x in (explore(answers | {condition: True}), result))
            )
            result = [where(condition, chosen, other) for chosen, other in pairs]
        return result

    return explore({})


class _Float(Symbolic):
    """A Python float, which raises where NumPy would give infinity or NaN."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)  # `x += 1` makes a new float
        if not all(type(value) in (_Float, float, int, bool) for value in inputs):
            return super().__array_ufunc__(ufunc, method, *inputs, **options)
        if ufunc is np.add:  # True + True is 2
            inputs = tuple(Symbolic(value).astype(float) for value in inputs)
        if ufunc in (np.divide, np.floor_divide, np.remainder) and inputs[1] == 0:
            raise ZeroDivisionError
        return _strictly(ufunc, *inputs) if ufunc is np.power else _gently(ufunc, *inputs)

    def __round__(self, decimals: int = 0) -> Any:
        return _Float(self.round(decimals))


def _strictly(function: Any, *arguments: Any) -> _Float:
    """As in `math`: finite arguments without a finite result are an error, and so is a new NaN."""
    values: list[Any] = list(map(Symbolic, arguments))
    result = function(*values)
    finite, numbers = (reduce(np.logical_and, map(test, values)) for test in (np.isfinite, lambda x: x == x))
    if (finite & ~np.isfinite(result)) | (numbers & np.isnan(result)):
        raise ValueError
    return _Float(result)


def _when_symbolic(real: Callable[..., Any], symbolic: Callable[..., Any]) -> Callable[..., Any]:
    def holds(value: Any) -> bool:
        return any(map(holds, value)) if isinstance(value, list | tuple) else isinstance(value, Symbolic)

    def call(*arguments: Any, **options: Any) -> Any:
        return (symbolic if holds(arguments) else real)(*arguments, **options)

    return call


def _as_array(values: Any, dtype: Any = None, copy: Any = None) -> Symbolic:
    return Symbolic(values) if dtype is None else Symbolic(values).astype(dtype)


def _first_best(beats: Callable[[Any, Any], Any], *values: Any) -> Any:
    items: list[Any] = list(map(Symbolic, values[0] if len(values) == 1 else values))
    return _Float(reduce(lambda best, item: np.where(beats(item, best), item, best), items))


def _whole(function: Any, value: Any) -> _Float:
    if not np.isfinite(value):
        raise ValueError
    return _Float(function(value))


class _Type:
    """Stands for `float` or `int`, both when called and as a dtype."""

    def __init__(self, real: type) -> None:
        self.dtype: np.dtype[Any] = np.dtype(real)
        self._convert = _when_symbolic(real, lambda value: _Float(value.astype(real)))

    def __call__(self, *arguments: Any) -> Any:
        return self._convert(*arguments)


def _gently(function: Any, *arguments: Any) -> _Float:
    return _Float(function(*map(Symbolic, arguments)))


_RAISING = r"sqrt|exp|expm1|log2|log10|log1p|pow|a?sin|a?cos|tan|sinh|cosh"
_TOTAL = r"tanh|atan2?|fabs|hypot|isnan|isinf|isfinite|radians|degrees"
_SYMBOLIC: dict[Any, Callable[..., Any]] = {
    **{
        function: partial(manner, getattr(np, name))
        for manner, names in ((_strictly, _RAISING), (_gently, _TOTAL), (_whole, "floor|ceil"))
        for name, function in vars(math).items()
        if re.fullmatch(names, name)
    },
    math.log: lambda x, base=None: _strictly(np.log, x) / (1 if base is None else _strictly(np.log, base)),
    min: partial(_first_best, np.less),
    max: partial(_first_best, np.greater),
    **dict.fromkeys((np.array, np.asarray, np.asanyarray, np.ascontiguousarray), _as_array),
}
_STAND_INS: dict[Any, Any] = {real: _when_symbolic(real, other) for real, other in _SYMBOLIC.items()}
_STAND_INS |= {float: _Type(float), int: _Type(int)}


def _with_stand_ins(function: Any) -> Any:
    """A copy of the function, and of its module's helpers, whose `math` and `np.asarray` take symbols.

    Those ask for real numbers, and no protocol lets an argument step in.
    """
    if isinstance(function, AsDoubles | OnImages | WithShape):
        return replace(function, function=_with_stand_ins(function.function))
    if not isinstance(function, FunctionType):
        return function
    home, scope = function.__globals__, dict[str, Any]()
    copies: dict[FunctionType, FunctionType] = {}

    def swapped(value: Any) -> Any:
        if value is math or value is np:
            return _Module(value)
        if isinstance(value, FunctionType) and value.__globals__ is home:
            return copies.get(value) or copied(value)
        return _stand_in(value)

    def copied(original: FunctionType) -> FunctionType:
        cells = tuple(CellType() for _ in original.__closure__ or ())
        copy = copies[original] = FunctionType(original.__code__, scope, None, original.__defaults__, cells)
        copy.__kwdefaults__ = original.__kwdefaults__
        for cell, source in zip(cells, original.__closure__ or (), strict=True):
            cell.cell_contents = swapped(source.cell_contents)
        return copy

    scope |= {real.__name__: _STAND_INS[real] for real in (min, max, float, int)}
    scope |= {name: swapped(value) for name, value in list(home.items()) if name != "__builtins__"}
    return swapped(function)


def _stand_in(value: Any) -> Any:
    return next((other for real, other in _STAND_INS.items() if real is value), value)


class _Module:
    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return _stand_in(getattr(self._module, name))
