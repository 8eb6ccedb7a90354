"""Try a primitive on sample rows: refuse a faulty one, and learn how a sound one behaves."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array, Choices, Setting
from compose.primitives.spec import Primitive, printing_to_stderr

_ROWS = 13
_TRIAL_ROWS = 3
_CHOICES = 12
_WIDTHS = (32, 2, 3, 64, 4, 128)


@contextmanager
def quietly() -> Iterator[None]:
    """Undefined values are routine in a search: they are rejected or marked, not warned about."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@dataclass(frozen=True)
class Habits:
    """How a primitive behaves, as far as that makes the search smaller."""

    symmetric: bool  # two operands that can swap places
    mirrored: bool  # swapping them only changes the sign
    shifts: bool  # it only adds or subtracts its two operands
    takes_constant: tuple[bool, ...]  # for each operand: a plain number may stand there
    powers: tuple[float | None, ...]  # scaling this operand by k scales the result by k**power
    joint_power: float | None  # the same, when all the operands without a power are scaled together
    logarithmic: bool  # scaling those operands only shifts the result


def _samples(primitive: Primitive, width: int) -> list[list[Array]]:
    return _drawn(*[(_ROWS, width) if slot.shape == "vector" else (_ROWS,) for slot in primitive.operands])


@lru_cache(maxsize=32)
def _drawn(*shapes: tuple[int, ...]) -> list[list[Array]]:
    """Operands that are positive, then signed with a zero, then of many magnitudes. Pass on copies only."""
    rng = np.random.default_rng(0)
    signed = [rng.normal(0, 2, shape) for shape in shapes]
    signed[0][3] = 0.0
    return [[rng.uniform(0.5, 4, s) for s in shapes], signed, [rng.lognormal(1, 3, s) for s in shapes]]


def _middle(primitive: Primitive) -> list[Setting]:
    """Parameter values that differ, so that a window's start lies before its end."""
    count = len(primitive.parameters)
    return [slot.at((index + 1) / (count + 1)) for index, slot in enumerate(primitive.parameters)]


def _run(primitive: Primitive, operands: Sequence[Any], settings: Sequence[Setting] | None = None) -> Array:
    copies = [value.copy() if isinstance(value, np.ndarray) else value for value in operands]
    return primitive(*primitive.arrange(copies, _middle(primitive) if settings is None else settings))


def _same(first: Array, second: Array) -> bool:
    if first.shape != second.shape:
        return False
    scale = np.abs(first[np.isfinite(first)])
    slack = 1e-9 * float(np.median(scale)) if scale.size else 0.0
    return bool(
        (
            (first == second)
            | (first != first) & (second != second)
            | (np.abs(first - second) <= 1e-6 * np.abs(first) + slack)
        ).all()
    )


def _trial(primitive: Primitive, width: int, settings: Sequence[Setting] | None = None) -> Array | None:
    try:
        with quietly():
            return _run(
                primitive, [values[:_TRIAL_ROWS] for values in _samples(primitive, width)[0]], settings
            )
    except ComposeError:
        return None


def result_width(primitive: Primitive, width: int, settings: Sequence[Setting] | None = None) -> int | None:
    """The width of the result (0 for a scalar) on vectors of this width; None where it does not apply."""
    result = _trial(primitive, width, settings)
    # At a wrong width, reshape(-1, 8, 8) may succeed and give another number of rows.
    if result is None or result.shape[:1] != (_TRIAL_ROWS,):
        return None
    return (result.shape[1] or None) if result.ndim == 2 else 0


def gives_doubles(primitive: Primitive) -> bool:
    """Whether the bare function is seen to return a float64 array."""
    for width in _WIDTHS:
        operands = [values.copy() for values in _samples(primitive, width)[0]]
        with quietly(), printing_to_stderr(), suppress(Exception):  # it may need another width
            result = primitive.function(*primitive.arrange(operands, _middle(primitive)))
            return isinstance(result, np.ndarray) and result.dtype == np.float64
    return False


def check_declaration(primitive: Primitive) -> None:
    """Check a new primitive. One that needs vectors of a special width is checked when it meets them."""
    if all(slot.shape != "vector" for slot in primitive.operands):
        return check(primitive, _WIDTHS[0])
    width = next((w for w in _WIDTHS if result_width(primitive, w) is not None), None)
    try:
        check(primitive, width or _WIDTHS[0])
    except ComposeError as error:
        takes_any = all(_trial(primitive, w) is not None for w in _WIDTHS)
        if width or takes_any or isinstance(error.__cause__, AttributeError | ImportError):  # no width helps
            raise


def check(primitive: Primitive, width: int) -> None:
    """Refuse a function that is not row-wise, is random, changes its input or returns the wrong shape."""
    middle, samples = _middle(primitive), _samples(primitive, width)
    with quietly():
        for operands in samples:
            _check_call(primitive, operands, middle)
        # Each choice may take another branch. One that does not suit this width is never played.
        for index, slot in enumerate(primitive.parameters):
            for value in slot.domain.values[:_CHOICES] if isinstance(slot.domain, Choices) else ():
                settings = [*middle[:index], value, *middle[index + 1 :]]
                if result_width(primitive, width, settings) is not None:
                    _check_call(primitive, samples[0], settings)


def _check_call(primitive: Primitive, operands: Sequence[Array], settings: Sequence[Setting]) -> None:
    label = f"Primitive {primitive.name!r}"
    copies = [value.copy() for value in operands]
    widths = {value.shape[1] for value in operands if value.ndim == 2}
    at_width = f" of width {min(widths)}" if widths else ""
    result = primitive(*primitive.arrange(copies, settings))
    if not all(np.array_equal(*pair) for pair in zip(operands, copies, strict=True)):
        raise ComposeError(f"{label} changes its input. Work on a copy: write x = x + 1, not x += 1.")
    vector = primitive.result.shape == "vector"
    if result.ndim != 1 + vector or len(result) != _ROWS:
        wanted = "a (rows, width) array" if vector else "one value per row (reduce with axis=1)"
        raise ComposeError(
            f"{label} returned shape {result.shape} for {_ROWS} rows{at_width}. Return {wanted}."
        )
    if result.dtype.kind not in "fiub":
        raise ComposeError(f"{label} returned {result.dtype} values. Return real numbers.")
    result = result.astype(np.float64)
    if not _same(result, _run(primitive, operands, settings).astype(np.float64)):
        raise ComposeError(
            f"{label} is random: two calls on the same rows differed. Remove the randomness or state."
        )
    for rows in (np.arange(_ROWS)[:4:-1], np.array([2, 2, 0]), np.array([7])):
        part = _run(primitive, [value[rows] for value in operands], settings).astype(np.float64)
        if not _same(result[rows], part):
            raise ComposeError(
                f"{label} is not row-wise: a row's result depends on the other rows, as with a "
                "z-score or a rank. Use fixed constants, and reduce vectors with axis=1."
            )


def habits(primitive: Primitive, width: int) -> Habits:
    """Measure symmetry and the response to a change of units, so that nobody has to declare them."""
    positive, signed, spread = _samples(primitive, width)
    operands = [np.concatenate(parts) for parts in zip(positive, signed, spread, strict=True)]
    count = len(operands)

    def run(values: Sequence[Any]) -> Array:
        try:
            return _run(primitive, values).astype(np.float64)
        except ComposeError:
            return np.empty(0)

    def scaled(chosen: Sequence[int], factor: float) -> Array:
        return run([value * factor if index in chosen else value for index, value in enumerate(operands)])

    def power(chosen: Sequence[int]) -> float | None:
        grown = scaled(chosen, 64.0)
        if grown.shape != base.shape:
            return None
        ratios = np.log2(grown / base) / 6
        ratios = ratios[np.isfinite(ratios)]
        guess = round(float(np.median(ratios)), 9) if ratios.size else 0.0
        return (
            guess
            if _same(base * 64.0**guess, grown) and _same(base / 8.0**guess, scaled(chosen, 1 / 8))
            else None
        )

    def takes_constant(index: int) -> bool:
        if count < 2 or primitive.operands[index].shape != "scalar" or primitive.operands[index].tag:
            return False
        before, after = operands[:index], operands[index + 1 :]
        return _same(run([*before, np.full(3 * _ROWS, 2.0), *after]), run([*before, 2, *after]))

    with quietly():
        base = run(operands)
        powers = tuple(power([index]) for index in range(count))
        rest = [index for index in range(count) if powers[index] is None]
        first, *others = primitive.operands
        twins = count == 2 and all(
            (o.shape, o.tag, o.column) == (first.shape, first.tag, first.column) for o in others
        )
        swapped = run(operands[::-1]) if twins else np.empty(0)
        grown = scaled(rest, 64.0)
        shifts = (grown - base)[np.isfinite(base)] if grown.shape == base.shape else np.empty(0)
        return Habits(
            symmetric=_same(base, swapped),
            mirrored=_same(base, -swapped),
            shifts=twins and any(_same(base, operands[0] + sign * operands[1]) for sign in (1, -1)),
            takes_constant=tuple(map(takes_constant, range(count))),
            powers=powers,
            joint_power=power(rest) if rest else 0.0,
            logarithmic=bool(shifts.size and shifts[0] != 0 and np.allclose(shifts, shifts[0], atol=0)),
        )
