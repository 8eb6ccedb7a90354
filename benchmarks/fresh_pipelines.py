"""Eight more families of simulated recordings, written after the search and its prior were tuned.

They follow the protocol of pipelines.py, with the library of sensor.py. Tuning on them would spend them.
"""

import numpy as np

from benchmarks.pipelines import LENGTH, TIME, delayed, two_bands


def masked(b, other):
    """A loud band and a rumble, neither of which says anything."""
    return 3 * b.gain() * b.band(other, 0.04) + 3 * b.gain() * b.band(0, 0.03)


def onset(b, y, choose):
    """A quiet band swells early in the record, or late."""
    own, other = two_bands(choose)
    when = LENGTH * np.where(y, b.uniform(0.55, 0.9), b.uniform(0.1, 0.45))
    swell = b.band(own, 0.04) * (0.6 + 2 * np.exp(-(((TIME - when) / 25) ** 2)))
    decoy = 4 * b.band(other, 0.04) * np.exp(-(((TIME - LENGTH * b.uniform(0.1, 0.9)) / 25) ** 2))
    return {
        "x": swell + decoy + masked(b, other)
    }, f"peak_position(lowpass(envelope(bandpass(x, {own})), 0.02))"


def purity(b, y, choose):
    """A band holds a pure tone in noise, or only noise of the same power."""
    own, other = two_bands(choose)
    x = np.where(y, 0.6 * b.tone(own + b.uniform(-0.03, 0.03)) + 0.8 * b.band(own, 0.05), b.band(own, 0.05))
    x += 2 * b.gain() * b.tone(other + b.uniform(-0.03, 0.03)) + masked(b, other)
    return {"x": x}, f"kurtosis(spectrum(bandpass(x, {own})))"


def dropouts(b, y, choose):
    """A carrier fades out now and then, or flares up."""
    own, other = two_bands(choose)
    gaps = b.band(0, 0.03, b.pulses(140, 0.5))
    carrier = b.tone(own + b.uniform(-0.02, 0.02)) * (1 + np.where(y, -0.2, 0.2) * gaps)
    return {"x": carrier + 0.2 * b.white() + masked(b, other)}, f"skewness(envelope(bandpass(x, {own})))"


def crosstalk(b, y, choose):
    """Two channels share a quiet band or do not, while a loud one is shared to any degree."""
    own, other = two_bands(choose)
    quiet, loud, leak = b.band(own, 0.04), masked(b, other), b.uniform(-1, 1)
    second = np.where(y, 0.5, 0) * quiet + b.band(own, 0.04) + leak * loud + masked(b, other)
    return {"a": quiet + loud, "b": second}, f"correlation(bandpass(a, {own}), bandpass(b, {own}))"


def reflection(b, y, choose):
    """One band returns after a short delay or a long one, and another after any."""
    own, other = two_bands(choose)
    quiet, loud = b.band(own, 0.05), masked(b, other)
    x = quiet + 0.9 * delayed(quiet, np.where(y, b.uniform(60, 90), b.uniform(150, 220)))
    x += loud + 0.9 * delayed(loud, b.uniform(50, 230))
    return {"x": x}, f"peak(autocorrelation(bandpass(x, {own})), 0.3, 0.3)"


def wander(b, y, choose):
    """A band's loudness varies slowly or quickly, by the same amount."""
    own, other = two_bands(choose)
    loudness = np.exp(0.4 * np.where(y, b.band(0, 0.006), b.band(0.015, 0.01)))
    x = b.tone(own + b.uniform(-0.015, 0.015)) * loudness + 0.3 * b.white()
    x += masked(b, other) * np.exp(0.4 * b.band(0, 0.015))
    return {"x": x}, f"centroid(spectrum(envelope(bandpass(x, {own}))))"


def handover(b, y, choose):
    """A band grows on one channel faster than on the other, or slower, while both share any trend."""
    own, other = two_bands(choose)
    trend, lead = b.uniform(-2, 2), np.where(y, 1, -1) * b.uniform(0.15, 0.4)
    channels = {
        name: b.tone(own + b.uniform(-0.02, 0.02)) * np.exp((trend + side * lead) * (TIME / LENGTH - 0.5))
        + 0.2 * b.white()
        + masked(b, other)
        for name, side in (("a", 1), ("b", -1))
    }
    return channels, " - ".join(f"slope(decibels(envelope(bandpass({name}, {own}))))" for name in "ab")


def tremor(b, y, choose):
    """A slow tremor has one rate or a higher one, under clicks and a stronger sway."""
    rate = choose.uniform(0.06, 0.08)
    x = b.tone(np.where(y, rate, 1.4 * rate) + b.uniform(-0.01, 0.01)) + 4 * b.gain() * b.band(0, 0.015)
    x += 40 * b.gain() * b.pulses(40, 0.8) * np.sign(b.white()) + 0.3 * b.white()
    return {"x": x}, "peak_position(spectrum(bandpass(despike(x), 0.09)))"


FAMILIES = {
    family.__name__: family
    for family in (onset, purity, dropouts, crosstalk, reflection, wander, handover, tremor)
}
