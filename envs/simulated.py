"""Simulated recordings: a tone whose loudness or pitch tells the class, under a louder one that does not."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from compose.primitives.kinds import Array

LENGTH = 256
VECTORS = {"x": "x_*"}
_TIME = np.arange(LENGTH) / LENGTH

# Given each row's class as -1 or 1 and a random phase, a course from about -1 to 1.
Course = Callable[[Array, Array], Array]


def _blips(side: Array, phase: Array) -> Array:
    return side * (2 * np.cos(np.pi * (3 * _TIME + phase)) ** 8 - 0.55)


def _saw(side: Array, phase: Array) -> Array:
    return 0.6 * side * sum(np.sin(2 * np.pi * k * (3 * _TIME + phase)) / k for k in (1, 2, 3))


_COURSES: dict[str, Course] = {
    "bursts": lambda side, phase: _blips(1 + 0 * side, phase) * (side > 0) * 1.2,
    "level": lambda side, phase: side * (0.3 + 0.3 * phase) + 0 * _TIME,
    "ramp": lambda side, phase: side * (0.3 + 0.4 * phase) * (2 * _TIME - 1),
    "blips": _blips,
    "rate": lambda side, phase: 0.6 * np.sin(2 * np.pi * ((8 + 2 * side + phase) * _TIME + 37 * phase)),
    "saw": _saw,
}
# What varies and how, and the formula that reads it from the band `b`.
FAMILIES = {
    "loudness bursts": "spikiness({b})",
    "pitch level": "crossings({b})",
    "loudness ramp": "trend(loudness({b}))",
    "pitch ramp": "trend(pitch({b}))",
    "pitch blips": "lean(pitch({b}))",
    "loudness rate": "near(power(loudness({b})), 0.065)",
    "pitch rate": "near(power(pitch({b})), 0.065)",
    "loudness saw": "lean(change(loudness({b})))",
    "pitch saw": "lean(change(pitch({b})))",
}


def recordings(family: str, rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, Array, str]:
    """The table, its labels in turns, and the formula. The bands are drawn once, the rest for each row."""
    varied, course = family.split()
    own, other = rng.permutation([rng.uniform(0.11, 0.16), rng.uniform(0.34, 0.39)]).round(2)

    def draw() -> Array:
        return rng.random((rows, 1))

    def tone(centre: float, classes: Array) -> Array:
        swing = _COURSES[course](2.0 * classes - 1, draw())
        size = 1 + 0.7 * swing if varied == "loudness" else 1 + 0 * swing
        turns = (
            centre
            + (0.016 if course == "level" else 0.05) * (draw() - 0.5)
            + 0.02 * swing * (varied == "pitch")
        )
        return size * np.sin(2 * np.pi * (turns.cumsum(axis=1) + draw()))

    labels = np.arange(rows) % 2
    x = tone(own, labels[:, None]) + (2 + 3 * draw()) * tone(other, draw() < 0.5)
    x = np.exp(2 * draw()) * (x + 0.03 * rng.standard_normal(x.shape))
    return pd.DataFrame(x).add_prefix("x_"), labels, FAMILIES[family].format(b=f"band(x, {own})")
