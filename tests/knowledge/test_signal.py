import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from scipy import signal as scipy_signal

from compose import Library
from compose.primitives.builtin import signal
from compose.primitives.probe import check

SPECS = {name: spec for name, spec in Library("curves").primitives.items() if not spec.general}
X, Y = np.random.default_rng(0).normal(3, 2, (2, 6, 101))
WINDOW = X[:, 20:30]  # a tenth of the length, around column 24.5


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (signal.diff(X), np.diff(X)),
        (signal.smooth(X), scipy_signal.convolve(X, np.full((1, 4), 0.25), "valid")),
        (signal.compress(np.array([[-4.0, 0, 9]])), [[-2, 0, 3]]),
        (signal.standardise(X), stats.zscore(X, axis=1)),
        (signal.cumulative(X)[:, -1], X.sum(axis=1)),
        (signal.ranked(X)[:, 50], np.median(X, axis=1)),
        (signal.detrend(X), scipy_signal.detrend(X)),
        (signal.lowpass(X, 0.1), ndimage.correlate1d(X, scipy_signal.firwin(31, 0.2), mode="mirror")),
        (signal.highpass(X, 0.02) + signal.lowpass(X, 0.02), X),
        (signal.derivative(X, 1), scipy_signal.savgol_filter(X, 5, 2, 1, mode="mirror")),
        (signal.derivative(X, 2), scipy_signal.savgol_filter(X, 5, 2, 2, mode="mirror")),
        (signal.autocorrelation(X)[0], np.correlate(*[stats.zscore(X[0])] * 2, "full")[101:151] / 101),
        (signal.peaks(np.array([[0.0, 9, 9, 0, 1, 0, 9, 0, 0]])), [2]),
        (signal.at(X, 0.37), X[:, 37]),
        (signal.level(X, 0.245, 0.1), WINDOW.mean(axis=1)),
        (signal.level(X, 0, 0.1), X[:, :10].mean(axis=1)),
        (signal.level(X, 1, 0.1), X[:, -10:].mean(axis=1)),
        (signal.slope(X, 0.245, 0.1), np.polyfit(np.arange(10), WINDOW.T, 1)[0]),
        (signal.spread(X, 0.245, 0.1), WINDOW.std(axis=1)),
        (signal.peak(X, 0.245, 0.1), WINDOW.max(axis=1)),
        (signal.trough(X, 0.245, 0.1), WINDOW.min(axis=1)),
        (signal.mean(X), X.mean(axis=1)),
        (signal.std(X), X.std(axis=1)),
        (signal.skewness(X), stats.skew(X, axis=1)),
        (signal.kurtosis(X), stats.kurtosis(X, axis=1, fisher=False)),
        (signal.highest(X) - signal.lowest(X), np.ptp(X, axis=1)),
        (signal.peak_position(np.array([[0, 5, 1, 5, 0]])), [0.25]),
        (signal.centroid(np.array([[1.0, 0, -3]])), [0.75]),
        (signal.roughness(np.array([[0.0, 2, 1]])), [1.5]),
        (signal.distance(X, Y), np.linalg.norm(X - Y, axis=1) / np.sqrt(101)),
        (signal.correlation(X, Y), stats.pearsonr(X, Y, axis=1).statistic),
    ],
)
def test_each_primitive_agrees_with_numpy_or_scipy(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("frequency", [0.02, 0.1, 0.3])
def test_band_power_is_the_power_of_a_tone_in_its_band_alone(frequency):
    phases = np.linspace(0, 6, 5)[:, None]
    tone = 100 + 3 * np.sin(2 * np.pi * frequency * np.arange(1000) + phases)
    assert signal.band_power(tone, frequency) == pytest.approx(10 * np.log10(3**2 / 2), abs=0.3)
    assert (signal.band_power(tone, frequency / 2) < signal.band_power(tone, frequency) - 15).all()


@pytest.mark.parametrize("frequency", [0.0625, 0.25])
def test_a_tone_keeps_its_amplitude_through_its_band_its_envelope_and_its_spectrum(frequency):
    tone = 100 + 3 * np.sin(2 * np.pi * frequency * np.arange(1000))[None]
    assert signal.envelope(signal.bandpass(tone, frequency))[0, 200:800] == pytest.approx(3, rel=0.02)
    assert np.abs(signal.bandpass(tone, frequency / 2)[0, 200:800]).max() < 0.05
    assert signal.spectrum(tone)[0, round(256 * frequency)] == pytest.approx(3, rel=0.01)


@pytest.mark.parametrize("name", SPECS)
@given(length=st.sampled_from([2, 3, 5, 31, 600]), positions=st.tuples(st.floats(0, 1), st.floats(0, 1)))
def test_any_length_works_and_single_precision_stays_close(name, length, positions):
    spec = SPECS[name]
    settings = [slot.at(position) for slot, position in zip(spec.parameters, positions, strict=False)]
    rng = np.random.default_rng(length)
    operands = [rng.normal(size=(4, length)[: 1 + (slot.shape == "vector")]) for slot in spec.operands]
    exact = spec(*spec.arrange(operands, settings))
    single = spec(*spec.arrange([values.astype(np.float32) for values in operands], settings))
    assert exact.size
    assert np.isfinite(exact).all()
    np.testing.assert_allclose(single, exact, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("name", SPECS)
def test_each_passes_the_checks_that_a_users_function_must(name):
    check(SPECS[name], 57)
    assert SPECS[name].doc


def test_a_bump_ignores_the_baseline_and_is_highest_at_the_peak():
    positions = np.linspace(0, 1, 201)
    peak = np.exp(-(((positions[None] - 0.4) / 0.03) ** 2))
    heights = [signal.bump(peak + 5 - 3 * positions, position, 0.05)[0] for position in positions[40:-40]]
    assert positions[40 + np.argmax(heights)] == 0.4
    assert max(heights) == pytest.approx(signal.bump(peak, 0.4, 0.05)[0], abs=1e-4)


def test_a_flat_row_has_no_shape():
    flat = np.full((1, 21), 0.1)
    assert signal.std(flat) == signal.slope(flat, 0.5, 0.4) == signal.std(signal.smooth(flat)) == 0
    with np.errstate(invalid="ignore"):
        assert np.isnan(signal.skewness(flat))
