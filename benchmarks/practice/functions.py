"""Everyday functions of signal processing, from which each field of `fields.py` draws its library."""

from typing import Annotated

import numpy as np
from scipy import fft, ndimage, signal, stats

from compose import Choices, Range, Scalar, Vector, primitive

Frequency = Annotated[float, Range(0.01, 0.4, log=True)]
Place = Annotated[float, Range(0, 1)]
Span = Annotated[int, Choices(3, 7, 15, 31)]


def _butter(x, edges, kind, order=4):
    return signal.sosfiltfilt(signal.butter(order, edges, kind, fs=1, output="sos"), x)


def _window(x, place, share=0.1):
    count = max(2, round(share * x.shape[1]))
    start = round(place * (x.shape[1] - count))
    return x[:, start : start + count]


def _ramp(x):
    return np.linspace(-1, 1, x.shape[1])


def _shares(x):
    return np.abs(x) / np.abs(x).sum(axis=1, keepdims=True)


@primitive
def low_pass(x: Vector, edge: Frequency) -> Vector:
    return _butter(x, edge, "low")


@primitive
def high_pass(x: Vector, edge: Frequency) -> Vector:
    return _butter(x, edge, "high")


@primitive
def octave_band(x: Vector, centre: Annotated[float, Range(0.02, 0.33, log=True)]) -> Vector:
    return _butter(x, [centre / 1.41, centre * 1.41], "band")


@primitive
def narrow_band(x: Vector, centre: Annotated[float, Range(0.04, 0.45)]) -> Vector:
    return _butter(x, [centre - 0.03, centre + 0.03], "band", 2)


@primitive
def named_band(x: Vector, number: Annotated[int, Choices(1, 2, 3, 4)]) -> Vector:
    return _butter(x, [0.02 * 2 ** (number - 1), 0.02 * 2**number], "band")


@primitive
def notch(x: Vector, hum: Frequency) -> Vector:
    return signal.filtfilt(*signal.iirnotch(hum, 8, fs=1), x)


@primitive
def moving_mean(x: Vector, span: Span) -> Vector:
    return ndimage.uniform_filter1d(x, span)


@primitive
def blur(x: Vector) -> Vector:
    return ndimage.gaussian_filter1d(x, 3)


@primitive
def savgol(x: Vector) -> Vector:
    return signal.savgol_filter(x, 9, 2)


@primitive
def median_filter(x: Vector) -> Vector:
    return ndimage.median_filter(x, (1, 5))


@primitive
def decimate(x: Vector) -> Vector:
    return signal.resample(x, x.shape[1] // 4, axis=1)


@primitive
def derivative(x: Vector) -> Vector:
    return np.gradient(x, axis=1)


@primitive
def difference(x: Vector) -> Vector:
    return np.diff(x)


@primitive
def curvature(x: Vector) -> Vector:
    return np.diff(x, 2)


@primitive
def pre_emphasis(x: Vector) -> Vector:
    return x[:, 1:] - 0.97 * x[:, :-1]


@primitive
def integral(x: Vector) -> Vector:
    return x.cumsum(axis=1)


@primitive
def detrend(x: Vector) -> Vector:
    return signal.detrend(x)


@primitive
def demean(x: Vector) -> Vector:
    return x - x.mean(axis=1, keepdims=True)


@primitive
def baseline(x: Vector) -> Vector:
    return x - ndimage.grey_opening(x, (1, 31))


@primitive
def z_score(x: Vector) -> Vector:
    return stats.zscore(x, axis=1)


@primitive
def unit_peak(x: Vector) -> Vector:
    return x / np.abs(x).max(axis=1, keepdims=True)


@primitive
def unit_area(x: Vector) -> Vector:
    return x / np.abs(x).sum(axis=1, keepdims=True)


@primitive
def taper(x: Vector) -> Vector:
    return x * np.hanning(x.shape[1])


@primitive
def gate(x: Vector, start: Place) -> Vector:
    return _window(x, start, 0.4)


@primitive
def third(x: Vector, number: Annotated[int, Choices(0, 1, 2)]) -> Vector:
    return _window(x, number / 2, 1 / 3)


@primitive
def clip(x: Vector) -> Vector:
    return np.tanh(x / x.std(axis=1, keepdims=True))


@primitive
def one_bit(x: Vector) -> Vector:
    return np.sign(x)


@primitive
def rectify(x: Vector) -> Vector:
    return np.abs(x)


@primitive
def squared(x: Vector) -> Vector:
    return x * x


@primitive
def analytic_size(x: Vector) -> Vector:
    return np.abs(signal.hilbert(x))


@primitive
def moving_rms(x: Vector) -> Vector:
    return np.sqrt(np.abs(ndimage.uniform_filter1d(x * x, 11)))


@primitive
def teager(x: Vector) -> Vector:
    return x[:, 1:-1] ** 2 - x[:, 2:] * x[:, :-2]


@primitive
def pitch_track(x: Vector) -> Vector:
    return np.diff(np.unwrap(np.angle(signal.hilbert(x))))


@primitive
def log_size(x: Vector) -> Vector:
    return np.log(np.abs(x) + 1e-9)


@primitive
def root_size(x: Vector) -> Vector:
    return np.sqrt(np.abs(x))


@primitive
def amplitudes(x: Vector) -> Vector:
    return np.abs(fft.rfft(x))


@primitive
def periodogram(x: Vector) -> Vector:
    return signal.periodogram(x)[1][:, 1:]


@primitive
def welch(x: Vector) -> Vector:
    return signal.welch(x, nperseg=min(64, x.shape[1]))[1]


@primitive
def cepstrum(x: Vector) -> Vector:
    return fft.irfft(np.log(np.abs(fft.rfft(x)) + 1e-9))[:, 1 : x.shape[1] // 2]


@primitive
def whiten(x: Vector) -> Vector:
    return fft.irfft(np.exp(1j * np.angle(fft.rfft(x))))


@primitive
def self_similarity(x: Vector) -> Vector:
    return fft.irfft(np.abs(fft.rfft(stats.zscore(x, axis=1), 2 * x.shape[1])) ** 2)[:, : x.shape[1] // 2]


@primitive
def lagged_products(a: Vector, b: Vector) -> Vector:
    return signal.fftconvolve(a, b[:, ::-1], "same", axes=1)


@primitive
def coherence(a: Vector, b: Vector) -> Vector:
    return signal.coherence(a, b, nperseg=min(32, a.shape[1]))[1]


@primitive
def minus(a: Vector, b: Vector) -> Vector:
    return a - b


@primitive
def magnitude(a: Vector, b: Vector) -> Vector:
    return np.hypot(a, b)


@primitive
def average(x: Vector) -> Scalar:
    return x.mean(axis=1)


@primitive
def middle(x: Vector) -> Scalar:
    return np.median(x, axis=1)


@primitive
def deviation(x: Vector) -> Scalar:
    return x.std(axis=1)


@primitive
def energy(x: Vector) -> Scalar:
    return (x * x).sum(axis=1)


@primitive
def maximum(x: Vector) -> Scalar:
    return x.max(axis=1)


@primitive
def minimum(x: Vector) -> Scalar:
    return x.min(axis=1)


@primitive
def swing(x: Vector) -> Scalar:
    return np.ptp(x, axis=1)


@primitive
def crest(x: Vector) -> Scalar:
    return np.abs(x).max(axis=1) / x.std(axis=1)


@primitive
def tails(x: Vector) -> Scalar:
    return stats.kurtosis(x, axis=1)


@primitive
def asymmetry(x: Vector) -> Scalar:
    return stats.skew(x, axis=1)


@primitive
def variation(x: Vector) -> Scalar:
    return x.std(axis=1) / np.abs(x).mean(axis=1)


@primitive
def entropy(x: Vector) -> Scalar:
    return stats.entropy(_shares(x), axis=1)


@primitive
def crossings(x: Vector) -> Scalar:
    return (np.diff(np.sign(demean(x))) != 0).mean(axis=1)


@primitive
def line_length(x: Vector) -> Scalar:
    return np.abs(np.diff(x)).sum(axis=1)


@primitive
def trend(x: Vector) -> Scalar:
    return x @ _ramp(x)


@primitive
def balance(x: Vector) -> Scalar:
    return _shares(x) @ _ramp(x)


@primitive
def roll_off(x: Vector) -> Scalar:
    return (_shares(x).cumsum(axis=1) < 0.85).mean(axis=1)


@primitive
def argmax(x: Vector) -> Scalar:
    return x.argmax(axis=1) / x.shape[1]


@primitive
def value_at(x: Vector, place: Place) -> Scalar:
    return x[:, round(place * (x.shape[1] - 1))]


@primitive
def area_near(x: Vector, place: Place) -> Scalar:
    return _window(x, place).sum(axis=1)


@primitive
def top_near(x: Vector, place: Place) -> Scalar:
    return _window(x, place).max(axis=1)


@primitive
def share_near(x: Vector, place: Place) -> Scalar:
    return _window(_shares(x), place).sum(axis=1)


@primitive
def pearson(a: Vector, b: Vector) -> Scalar:
    return (z_score(a) * z_score(b)).mean(axis=1)
