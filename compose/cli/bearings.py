"""The demo's simulated recordings, and the few functions that an engineer would bring to them."""

from typing import Annotated

import numpy as np
from scipy import fft, signal

from compose.primitives.declare import primitive
from compose.primitives.kinds import Array, Range, Scalar, Vector

NAMES = ("bandpass", "envelope", "spectrum", "normalise", "diff", "rms", "kurtosis", "peak")
_LENGTH = 512


def recordings(count: int, seed: int) -> tuple[Array, Array]:
    """A quiet band throbs at the fault's rate or at another, under a loud one that throbs at any rate."""
    rng, time, faulty = np.random.default_rng(seed), np.arange(_LENGTH), np.arange(count) % 2

    def throbbing(centre: float, rate: Array) -> Array:
        beat = np.sin(2 * np.pi * (rate[:, None] * time + rng.random((count, 1))))
        resonance = np.exp(-(((fft.rfftfreq(_LENGTH) - centre) / 0.03) ** 2))
        hiss = fft.irfft(resonance * fft.rfft(rng.standard_normal((count, _LENGTH))))
        return (1 + 0.9 * beat) * hiss / hiss.std()

    other_rate = 0.03 + rng.choice([-1, 1], count) * rng.uniform(0.008, 0.02, count)
    x = throbbing(0.16, np.where(faulty, 0.03, other_rate))
    x += rng.lognormal(1.2, 0.5, (count, 1)) * throbbing(0.38, rng.uniform(0.01, 0.05, count))
    x += 0.5 * rng.standard_normal(x.shape)
    return rng.lognormal(0, 0.7, (count, 1)) * x, faulty


@primitive
def bandpass(x: Vector, centre: Annotated[float, Range(0.05, 0.45)]) -> Vector:
    """Keep the frequencies within 0.06 of the centre."""
    return fft.irfft(fft.rfft(x) * (np.abs(fft.rfftfreq(x.shape[1]) - centre) < 0.06), x.shape[1])


@primitive
def envelope(x: Vector) -> Vector:
    """The loudness at each moment."""
    return np.abs(signal.hilbert(x))


@primitive
def spectrum(x: Vector) -> Vector:
    """The amplitude of each frequency above 0."""
    return np.abs(fft.rfft(x))[:, 1:]


@primitive
def normalise(x: Vector) -> Vector:
    """Scale to a mean square of 1."""
    return x / rms(x)[:, None]


@primitive
def diff(x: Vector) -> Vector:
    """The change from each sample to the next."""
    return np.gradient(x, axis=1)


@primitive
def rms(x: Vector) -> Scalar:
    """Root mean square."""
    return np.sqrt(np.mean(x * x, axis=1))


@primitive
def kurtosis(x: Vector) -> Scalar:
    """High where a few samples stand out."""
    return (rms(x * x) / rms(x) ** 2) ** 2


@primitive
def peak(x: Vector, position: Annotated[float, Range(0, 1)]) -> Scalar:
    """The highest value within a fiftieth of the length of a position."""
    place, reach = round(position * (x.shape[1] - 1)), max(x.shape[1] // 50, 1)
    return x[:, max(place - reach, 0) : place + reach + 1].max(axis=1)
