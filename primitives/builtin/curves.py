"""Curves, time series and spectra of any length.

A position runs from 0 (the first column) to 1 (the last), and a width is a share of the length.
"""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Annotated, Any

import numpy as np

from compose.primitives.builtin.arithmetic import *  # noqa: F403 - features need ratios and hinges
from compose.primitives.declare import primitive
from compose.primitives.kinds import SPECTRUM, Along, Array, Choices, Range, Scalar, Tag, Vector

Position = Annotated[float, Range(0, 1), Along("position")]
Width = Annotated[float, Choices(0.05, 0.1, 0.2, 0.4), Along("width")]
Frequency = Annotated[float, Range(0.005, 0.5, log=True), Along("frequency")]
Cutoff = Annotated[float, Range(0.01, 0.25, log=True), Along("frequency")]
Centre = Annotated[float, Range(0.02, 0.4, log=True), Along("frequency")]
Spectrum = Annotated[Vector, Tag(SPECTRUM)]

_SEGMENT = 256  # columns in each transform of `spectrum`, and twice the most lags of `autocorrelation`
_BLOCK = 32  # outputs of a filter that are computed together
_CYCLES = 4  # in each segment of `band_power`: the band is about a quarter of its frequency wide


def _weights(build: Callable[..., Array]) -> Callable[..., Array]:
    """Turn a builder of constant weights into `x @ weights`, which is far faster than a reduction by rows."""

    @lru_cache(maxsize=512)
    def cached(single: bool, *arguments: Any) -> Array:
        return build(*arguments).astype(np.float32 if single else np.float64)

    @wraps(build)
    def product(x: Vector, *settings: Any) -> Array:
        return x @ cached(x.dtype == np.float32, x.shape[1], *settings)

    return product


@_weights
def _average(length: int) -> Array:
    return np.full(length, 1 / length)


@_weights
def _trend(length: int) -> Array:
    steps = np.arange(length) - (length - 1) / 2
    return steps / (steps @ steps)


@_weights
def _moment(length: int, order: int) -> Array:
    return np.linspace(0, 1, length) ** order


@_weights
def _wave(length: int, frequency: float) -> Array:
    """(length, 2): a tapered cosine and sine that ignore any offset."""
    steps = np.arange(length)
    taper = np.sin(np.pi * (steps + 0.5) / length)[:, None]
    waves = np.column_stack([np.cos(2 * np.pi * frequency * steps), np.sin(2 * np.pi * frequency * steps)])
    return taper * (waves - (taper * waves).sum(axis=0) / taper.sum()) / taper.sum()


@_weights
def _hat(length: int, position: float, width: float) -> Array:
    """A bell around the position, less one twice as wide. Each sums to 1, so an offset cancels."""
    steps = (np.arange(length) - position * (length - 1)) / max(width * length / 2, 1)
    bells = np.exp(-0.5 * np.outer([1, 0.25], steps**2)) * (np.abs(steps) < 7)
    narrow, wide = bells / bells.sum(axis=1, keepdims=True)
    return narrow - wide


def _part(x: Vector, position: float, width: float) -> Vector:
    """At least two columns around a position, moved inwards where they would pass an end."""
    length = x.shape[1]
    count = max(2, round(width * length))
    start = min(max(round(position * (length - 1) - (count - 1) / 2), 0), length - count)
    return x[:, start : start + count]


def _from_first(x: Vector) -> Vector:
    """A flat row becomes exactly 0, where subtracting its mean would leave rounding noise."""
    return x - x[:, :1]


def _centred(x: Vector) -> Vector:
    shifted = _from_first(x)
    return shifted - _average(shifted)[:, None]


@primitive
def mean(x: Vector) -> Scalar:
    """Mean of all columns."""
    return _average(x)


@primitive
def std(x: Vector) -> Scalar:
    """Standard deviation of all columns."""
    deviations = _centred(x)
    return np.sqrt(_average(deviations * deviations))


@primitive
def diff(x: Vector) -> Vector:
    """Change from each column to the next."""
    return x[:, 1:] - x[:, :-1]


@primitive
def smooth(x: Vector) -> Vector:
    """Moving average over 2, 4, 8, ... columns, whichever is nearest to a twentieth of the length."""
    doublings = max(1, round(np.log2(x.shape[1] / 20)))
    for step in range(doublings):
        x = x[:, 2**step :] + x[:, : -(2**step)]
    return x / 2**doublings


@primitive
def compress(x: Vector) -> Vector:
    """Square root of each value's size, with its sign: lets weak features count beside strong ones."""
    return np.sign(x) * np.sqrt(np.abs(x))


@primitive
def standardise(x: Vector) -> Vector:
    """The row less its mean, over its standard deviation: removes offset and gain (SNV, for spectra)."""
    return _centred(x) / std(x)[:, None]


@primitive
def cumulative(x: Vector) -> Vector:
    """Running total."""
    return np.cumsum(x, axis=1)


@primitive
def ranked(x: Vector) -> Vector:
    """The values from lowest to highest, so that `at` gives a quantile."""
    return np.sort(x, axis=1)


def _filtered(x: Vector, taps: Array) -> Vector:
    """Without delay, for an odd number of taps. The row is mirrored at its ends."""
    reach = len(taps) // 2
    padded = np.pad(x, ((0, 0), (reach, reach + _BLOCK)), "reflect")
    # A banded matrix gives a block of outputs in one product, several times sooner than SciPy's filters do.
    band = np.zeros((_BLOCK, _BLOCK + len(taps)), x.dtype)
    band[:, : len(taps)] = taps
    band = band.ravel()[:-_BLOCK].reshape(_BLOCK, -1).T
    blocks = [padded[:, start : start + len(band)] @ band for start in range(0, x.shape[1], _BLOCK)]
    return np.concatenate(blocks, axis=1)[:, : x.shape[1]]


@lru_cache(maxsize=256)
def _low(cutoff: float, cycles: float = 1.5) -> Array:
    """A windowed sinc, which reaches so many cycles to each side."""
    steps = np.arange(-round(cycles / cutoff), round(cycles / cutoff) + 1)
    taps = np.sinc(2 * cutoff * steps) * np.hamming(len(steps))
    return taps / taps.sum()


@primitive
def lowpass(x: Vector, cutoff: Cutoff) -> Vector:
    """Keep what is slower than the cutoff, in cycles a column."""
    return _filtered(x, _low(cutoff))


@primitive
def highpass(x: Vector, cutoff: Cutoff) -> Vector:
    """Keep what is faster than the cutoff, in cycles a column."""
    return x - _filtered(x, _low(cutoff))


@primitive
def bandpass(x: Vector, centre: Centre) -> Vector:
    """Keep what lies within a fifth of a frequency, in cycles a column."""
    taps = _low(centre / 5, 0.8)
    wave = np.cos(2 * np.pi * centre * (np.arange(len(taps)) - len(taps) // 2))
    return _filtered(x, 2 * taps * (wave - taps @ wave))


@primitive
def envelope(x: Vector) -> Vector:
    """Amplitude of the swing about the mean, by a Hilbert filter for 0.03 to 0.47 cycles a column."""
    steps, swing = np.arange(-31, 32), _centred(x)
    quadrature = _filtered(swing, np.hamming(63) * (steps % 2) * 2 / (np.pi * np.where(steps, steps, 1)))
    return np.sqrt(swing * swing + quadrature * quadrature)


@primitive
def detrend(x: Vector) -> Vector:
    """The row less its least-squares line."""
    centred = _centred(x)
    return centred - _trend(centred)[:, None] * (np.arange(x.shape[1]) - (x.shape[1] - 1) / 2)


@primitive
def derivative(x: Vector, order: Annotated[int, Choices(1, 2)]) -> Vector:
    """Savitzky and Golay's: the slope or curvature of a parabola through a thirtieth of the length."""
    reach = min(max(x.shape[1] // 60, 2), 32)
    parabola = np.linalg.pinv(np.vander(np.arange(-reach, reach + 1), 3, increasing=True))
    return _filtered(_from_first(x), order * parabola[order])


@primitive
def spectrum(x: Vector) -> Spectrum:
    """Amplitude from 0 to 0.5 cycles a column, by Welch's method on segments of up to 256 columns."""
    length = x.shape[1]
    span = min(length - length % 2, _SEGMENT)
    starts = np.linspace(0, length - span, 1 + round(2 * (length - span) / span)).round().astype(int)
    taper, centred = np.sin(np.pi * (np.arange(span) + 0.5) / span) ** 2, _centred(x)
    waves = (np.fft.rfft(centred[:, start : start + span] * taper, axis=1) for start in starts.tolist())
    return 4 / span * np.sqrt(sum(wave.real**2 + wave.imag**2 for wave in waves) / len(starts))


@primitive
def autocorrelation(x: Vector) -> Vector:
    """Correlation of the row with itself at lags of 1, 2, ... up to half the length, or 128 columns."""
    length, scores = x.shape[1], standardise(x)
    lags = range(1, min(length, _SEGMENT) // 2 + 1)
    return (
        np.stack([np.einsum("nt,nt->n", scores[:, lag:], scores[:, :-lag]) for lag in lags], axis=1) / length
    )


@primitive
def peaks(x: Vector) -> Scalar:
    """How often the curve rises through one standard deviation above its mean."""
    high = standardise(x) > 1
    return (1.0 * (high[:, 1:] & ~high[:, :-1])).sum(axis=1)


@primitive
def at(x: Vector, position: Position) -> Scalar:
    """The column nearest to a position: 0 is the first, 1 the last."""
    return x[:, round(position * (x.shape[1] - 1))]


@primitive
def level(x: Vector, position: Position, width: Width) -> Scalar:
    """Mean of the window around a position. Position and width are shares of the length."""
    return _average(_part(x, position, width))


@primitive
def slope(x: Vector, position: Position, width: Width) -> Scalar:
    """Least-squares rise from one column to the next, in the window around a position."""
    return _trend(_from_first(_part(x, position, width)))


@primitive
def spread(x: Vector, position: Position, width: Width) -> Scalar:
    """Standard deviation of the window around a position."""
    return std(_part(x, position, width))


@primitive
def peak(x: Vector, position: Position, width: Width) -> Scalar:
    """Highest value in the window around a position."""
    return _part(x, position, width).max(axis=1)


@primitive
def trough(x: Vector, position: Position, width: Width) -> Scalar:
    """Lowest value in the window around a position."""
    return _part(x, position, width).min(axis=1)


@primitive
def bump(x: Vector, position: Position, width: Width) -> Scalar:
    """Height above the surroundings: a bell-weighted mean around a position, less one twice as wide."""
    return _hat(x, position, width)


@primitive
def skewness(x: Vector) -> Scalar:
    """Third standardised moment: positive where the extremes point upwards."""
    scores = standardise(x)
    return _average(scores * scores * scores)


@primitive
def kurtosis(x: Vector) -> Scalar:
    """Fourth standardised moment: high for spikes, 3 for Gaussian noise."""
    scores = standardise(x)
    squares = scores * scores
    return _average(squares * squares)


@primitive
def highest(x: Vector) -> Scalar:
    """Highest value."""
    return x.max(axis=1)


@primitive
def lowest(x: Vector) -> Scalar:
    """Lowest value."""
    return x.min(axis=1)


@primitive
def peak_position(x: Vector) -> Scalar:
    """Where the highest value first occurs: 0 is the first column, 1 the last."""
    return x.argmax(axis=1) / (x.shape[1] - 1)


@primitive
def centroid(x: Vector) -> Scalar:
    """Mean position, weighted by the size of each value."""
    sizes = np.abs(x)
    return _moment(sizes, 1) / _moment(sizes, 0)


@primitive
def roughness(x: Vector) -> Scalar:
    """Mean size of the step from one column to the next."""
    return _average(np.abs(diff(x)))


@primitive
def band_power(x: Vector, frequency: Frequency) -> Scalar:
    """Power in decibels near a frequency, given in cycles a column, over segments of four cycles."""
    rows, length = x.shape
    segments = max(1, int(length * frequency / _CYCLES))
    span = length // segments
    response = _wave(_from_first(x[:, : segments * span]).reshape(-1, span), frequency).reshape(
        rows, 2 * segments
    )
    return 10 * np.log10(4 * _average(response * response))


@primitive
def distance(a: Vector, b: Vector) -> Scalar:
    """Root mean square difference between two vectors of one length."""
    return np.sqrt(_average((a - b) * (a - b)))


@primitive
def correlation(a: Vector, b: Vector) -> Scalar:
    """Pearson's correlation between two vectors of one length."""
    return _average(standardise(a) * standardise(b))
