"""The library of the pipeline suites. It is fixed, so that results on them stay comparable."""

from typing import Annotated

import numpy as np
from scipy import fft

from compose.primitives.declare import primitive
from compose.primitives.kinds import Array, Choices, Range, Scalar, Vector


def _centred(x: Vector) -> Vector:
    return x - x.mean(axis=1, keepdims=True)


def _shaped(x: Vector, response: Array) -> Vector:
    return fft.irfft(fft.rfft(x) * response.astype(x.dtype), x.shape[1])


def _analytic(x: Vector) -> Array:
    return fft.ifft(2 * fft.rfft(_centred(x)), x.shape[1])


@primitive
def band(x: Vector, centre: Annotated[float, Range(0.1, 0.4)]) -> Vector:
    """Keep the frequencies within about 0.08 cycles a sample of the centre."""
    return _shaped(x, 1 / (1 + ((fft.rfftfreq(x.shape[1]) - centre) / 0.08) ** 12))


@primitive
def smooth(x: Vector, edge: Annotated[float, Choices(0.02, 0.06)]) -> Vector:
    """Keep the frequencies below the edge."""
    return _shaped(x, 1 / (1 + (fft.rfftfreq(x.shape[1]) / edge) ** 4))


@primitive
def loudness(x: Vector) -> Vector:
    """The size of the analytic signal."""
    return np.abs(_analytic(x))


@primitive
def pitch(x: Vector) -> Vector:
    """The analytic signal's turn from each sample to the next, away from the ends."""
    wave = _analytic(x)
    turns = np.angle(wave * np.roll(wave, 1, axis=1).conj())
    return np.pad(turns[:, 8:-8], ((0, 0), (8, 8)), "edge")


@primitive
def change(x: Vector) -> Vector:
    """The slope at each sample."""
    return np.gradient(x, axis=1)


@primitive
def power(x: Vector) -> Vector:
    """Each frequency's share of the variance."""
    squares = np.abs(fft.rfft(_centred(x))[:, 1:]) ** 2
    return squares / squares.sum(axis=1, keepdims=True)


@primitive
def logarithm(x: Vector) -> Vector:
    """Of each value's size."""
    return np.log(np.abs(x) + 1e-6)


@primitive
def standard(x: Vector) -> Vector:
    """Zero mean and unit spread."""
    centred = _centred(x)
    return centred / np.sqrt((centred * centred).mean(axis=1, keepdims=True))


@primitive
def part(x: Vector, which: Annotated[str, Choices("early", "late")]) -> Vector:
    """One half."""
    return x[:, : x.shape[1] // 2] if which == "early" else x[:, -(x.shape[1] // 2) :]


@primitive
def spread(x: Vector) -> Scalar:
    """Standard deviation."""
    return x.std(axis=1)


@primitive
def lean(x: Vector) -> Scalar:
    """Skewness."""
    scores = standard(x)
    return (scores * scores * scores).mean(axis=1)


@primitive
def spikiness(x: Vector) -> Scalar:
    """Kurtosis."""
    squares = np.square(standard(x))
    return (squares * squares).mean(axis=1)


@primitive
def trend(x: Vector) -> Scalar:
    """Rise from the start to the end."""
    return x @ np.linspace(-1, 1, x.shape[1], dtype=x.dtype) / x.shape[1]


@primitive
def crossings(x: Vector) -> Scalar:
    """The share of the samples at which the sign changes."""
    return (x[:, 1:] * x[:, :-1] < 0).mean(axis=1)


@primitive
def near(x: Vector, place: Annotated[float, Range(0, 1)]) -> Scalar:
    """The mean of a sixteenth of the samples, from the first sixteenth at 0 to the last at 1."""
    count = max(x.shape[1] // 16, 1)
    start = round(place * (x.shape[1] - count))
    return x[:, start : start + count].mean(axis=1)
