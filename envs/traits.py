"""What a primitive does to a signal, measured by running it, so that a prior need know no names."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array, Range
from compose.primitives.probe import habits, quietly
from compose.primitives.spec import Primitive

# A signature is four bits of its output on fixed noise, which tell apart most primitives of equal traits.
SIGNATURE = tuple(f"signature {bit}" for bit in range(1, 5))
TRAITS = (
    "step", "reduction", "scalar", "tuned", "chosen", "joins", "linear", "even", "gain-free", "logarithmic",
    "never negative", "wants positive", "offset-free", "timeless", "order-free", "local", "sees spikes",
    "narrows", "pointwise", "keeps the shape", "smooths", "selects a band", "sharpens", "rectifies",
    "spectral", "symmetric", "shifts", "scales", "inverts", "steepens", *SIGNATURE,
)  # fmt: skip

_WIDTH = 256  # of the trial signals, where a primitive takes any width
_ROWS = 8
_NEAR = 0.05  # of the variance: edge effects and padding stay below this


def traits(primitive: Primitive, widths: Sequence[int] = ()) -> tuple[str, ...]:
    """Its sort ("step", "reduction" or "scalar"), then each trait after the sort, as in "step linear".

    Args:
        widths: Of the table's vectors, for a primitive that needs one of them.
    """
    sort, *found = _measured(primitive, primitive.function, (_WIDTH, *widths))
    return sort, *(f"{sort} {trait}" for trait in found if trait not in SIGNATURE)


def trait_flags(primitive: Primitive, widths: Sequence[int] = ()) -> Array:
    """One flag for each of TRAITS."""
    return np.isin(TRAITS, _measured(primitive, primitive.function, (_WIDTH, *widths)))


@lru_cache(maxsize=1024)
def _measured(primitive: Primitive, _: Any, widths: tuple[int, ...]) -> tuple[str, ...]:
    """Primitives compare by name, so the function is part of the key."""
    sort = (
        "step"
        if primitive.result.shape == "vector"
        else "reduction"
        if reads_vectors(primitive)
        else "scalar"
    )
    ranged = any(isinstance(parameter.domain, Range) for parameter in primitive.parameters)
    found = {
        "tuned": ranged,
        "chosen": bool(primitive.parameters) and not ranged,
        "joins": len(primitive.operands) > 1,
    }
    with quietly():
        for width in widths:
            try:
                found |= _behaviour(primitive, width, sort)
                break
            except (ComposeError, ValueError):
                continue  # it needs another width
    return sort, *(trait for trait, holds in found.items() if holds)


def reads_vectors(primitive: Primitive) -> bool:
    return any(slot.shape == "vector" for slot in primitive.operands)


def _behaviour(primitive: Primitive, width: int, sort: str) -> dict[str, bool]:
    rng, time = np.random.default_rng(0), np.arange(width)
    x, other, partner = rng.standard_normal((3, _ROWS, width))
    if wants_positive := bool(np.isnan(_outputs(primitive, {"x": x}, partner)["x"]).mean() > 0.2):
        x, other, partner = np.exp([x, other, partner])
    order = rng.permutation(width)
    trials = {
        "plain": x,
        "other": other,
        "sum": x + other,
        "negated": -x,
        "louder": 8 * x,
        "raised": x + 3,
        "reversed": x[:, ::-1],
        "shuffled": x[:, order],
        "early": x + 50 * np.abs(other) * (time < width / 8),
        "late": x + 50 * np.abs(other) * (time >= 7 * width / 8),
        "spiked": x + 7 * (time == width // 2),
        "tone": np.sin(0.9 * time) + 0.02 * x + wants_positive,
        "wandering": x + 0.5 * other.cumsum(axis=1),
    }
    out = _outputs(primitive, trials, partner)
    plain, rise = out["plain"], out["louder"] - out["plain"]
    same = {name: _near(plain, values) for name, values in out.items()}
    alone = len(primitive.operands) == 1
    linear = alone and _near(out["sum"], plain + out["other"]) and _near(out["negated"], -plain)
    logarithmic = not same["louder"] and _near(plain, out["louder"] - np.median(rise))
    found = {
        "linear": linear,
        "even": same["negated"],
        "gain-free": same["louder"],
        "logarithmic": logarithmic,
        "never negative": bool(plain.min() >= 0 and out["negated"].min() >= 0),
        "wants positive": wants_positive,
    }
    centred = np.nan_to_num(plain - plain.mean()).ravel()
    found |= zip(SIGNATURE, (rng.standard_normal((4, centred.size)) @ centred > 0).tolist(), strict=True)
    if not reads_vectors(primitive):
        return found | _arithmetic(primitive)
    found |= {
        "offset-free": same["raised"],
        "timeless": same["reversed"],
        "order-free": same["shuffled"],
        "local": same["early"] or same["late"],
    }
    if sort == "reduction":
        return found | {"sees spikes": bool(np.abs(out["spiked"] - plain).mean() > 3 * plain.std())}
    power = (np.abs(np.fft.rfft(np.hanning(plain.shape[1]) * plain)) ** 2).mean(axis=0)
    dulls = bool(power[-len(power) // 10 :].mean() < 0.15 * np.sort(power)[-len(power) // 20 :].mean())
    tone, whole = out["tone"] - np.median(out["tone"]), plain.shape == x.shape
    return found | {
        "narrows": plain.shape[1] < 0.8 * width,
        "pointwise": whole and _near(out["shuffled"], plain[:, order]),
        "keeps the shape": whole and _correlation(out["wandering"], trials["wandering"]) > 0.8,
        "smooths": alone and dulls and not same["raised"] and not same["negated"],
        "selects a band": linear and dulls and same["raised"],
        "sharpens": linear and not dulls and same["raised"],
        "rectifies": alone and same["negated"] and not same["reversed"] and not logarithmic,
        "spectral": same["reversed"] and bool(tone.max() > 4 * tone.std()),
    }


def _arithmetic(primitive: Primitive) -> dict[str, bool]:
    found = habits(primitive, 0)
    powers = [power or 0 for power in found.powers]
    return {
        "symmetric": found.symmetric,
        "shifts": found.shifts,
        "scales": all(powers),
        "inverts": min(powers) < 0,
        "steepens": max(powers) > 1,
    }


def _outputs(primitive: Primitive, trials: dict[str, Array], partner: Array) -> dict[str, Array]:
    """One call on all the trials, each as the first operand, with the parameters just off mid-range."""
    first = np.concatenate(list(trials.values()))
    operands = [first, *(np.tile(partner, (len(trials), 1)) for _ in primitive.operands[1:])]
    operands = [
        values if slot.shape == "vector" else values[:, 0].copy()
        for slot, values in zip(primitive.operands, operands, strict=True)
    ]
    count = len(primitive.parameters) + 1
    settings = [slot.at((index + 0.8) / count) for index, slot in enumerate(primitive.parameters)]
    result = primitive(*primitive.arrange(operands, settings)).astype(np.float64)
    if result.shape[:1] != first.shape[:1] or not result.size:
        raise ValueError("it does not suit this width")
    return dict(zip(trials, np.split(result, len(trials)), strict=True))


def _near(first: Array, second: Array) -> bool:
    return bool(np.mean((first - second) ** 2) <= _NEAR * first.var())


def _correlation(first: Array, second: Array) -> float:
    """The mean over the rows."""
    first, second = (part - part.mean(axis=1, keepdims=True) for part in (first, second))
    return float(np.mean((first * second).mean(axis=1) / (first.std(axis=1) * second.std(axis=1))))
