"""Simulated rules with inner constants, thresholds and odd units, held out from all tuning of the search.

Tuning against these rules would spend them: write new ones after doing so.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.tasks import Labels, Range

WIDTH = 10


@dataclass(frozen=True)
class Condition:
    """A yes-or-no formula over a, b, c and d, each drawn uniformly from its range."""

    formula: str
    ranges: tuple[Range, ...]


FRESH: dict[str, Condition] = {
    # Pascals and degrees Celsius.
    "air_density": Condition("a / (287.05 * (b + 273.15)) > 0.85", ((6e4, 1.4e5), (-40, 350))),
    # Knots and degrees Fahrenheit.
    "mach_number": Condition("a / (29.04 * sqrt(b + 459.67)) > 0.7", ((380, 720), (-70, 700))),
    # Years, pounds and micromoles a litre.
    "kidney_clearance": Condition("0.558 * (140 - a) * b / c < 75", ((18, 95), (100, 260), (55, 170))),
    # Milliseconds and beats a minute.
    "long_qt": Condition("a / sqrt(60 / b) > 470", ((300, 520), (45, 125))),
    # Breaths a minute and millimetres of mercury.
    "sepsis_screen": Condition("(a > 22) & (b < 100)", ((12, 40), (65, 125))),
    # Systolic and diastolic millimetres of mercury.
    "pressure_window": Condition("abs((a + 2 * b) / 3 - 96) > 13", ((90, 190), (45, 105))),
    # Map eastings and northings in metres.
    "near_the_well": Condition(
        "(a - 512340)**2 + (b - 4181270)**2 < 380**2", ((511900, 512900), (4180700, 4181700))
    ),
    # Degrees Fahrenheit and days.
    "degree_days": Condition("maximum(a - 50, 0) * b > 1000", ((35, 95), (20, 140))),
    # Hours and degrees Celsius.
    "spoilage": Condition("a * exp(-6000 / (b + 273.15)) > 1.2e-7", ((5, 240), (2, 38))),
    # Enzyme units and moles a litre.
    "enzyme_rate": Condition("a * b / (b + 0.004) > 30", ((20, 90), (0.0003, 0.015))),
    # One thermometer in Fahrenheit and one in Celsius.
    "sensors_disagree": Condition("abs(a - 1.8 * b - 32) > 16", ((50, 104), (10, 40))),
    # Kilograms a hectare and parts per million.
    "limiting_nutrient": Condition("minimum(a / 140, b / 18) > 0.8", ((40, 260), (5, 40))),
    # Decibels at the source and feet from it.
    "noise_limit": Condition("a - 20 * log10(b / 3.28) > 55", ((75, 115), (10, 700))),
    # Millimetres and micro-inches.
    "part_rejected": Condition("(abs(a - 25.4) > 0.035) | (b > 63)", ((25.35, 25.45), (8, 80))),
    # Price, unit cost, units sold and overheads in thousands.
    "break_even": Condition("(a - b - 2.5) * c > 1000 * d", ((9, 20), (3, 9), (2e3, 3e4), (20, 140))),
    # Feet a minute and minutes of cutting.
    "tool_worn": Condition("a * b**0.25 > 800", ((200, 500), (1, 90))),
}

_FUNCTIONS = {name: getattr(np, name) for name in ("abs", "exp", "log10", "maximum", "minimum", "sqrt")}


def fresh(name: str, seed: int, rows: int, noise: float = 0.0) -> tuple[pd.DataFrame, Labels]:
    """Draw rows as `tasks.planted` does: unused columns share the inputs' ranges, in a fixed shuffle."""
    rule, key = FRESH[name], zlib.crc32(name.encode())
    rng = np.random.default_rng([key, 0, seed])
    low, high = np.resize(rule.ranges, (WIDTH, 2)).T
    values = rng.uniform(low, high, (rows, WIDTH))
    y = eval(rule.formula, dict(_FUNCTIONS), dict(zip("abcd", values.T, strict=False))).astype(np.int64)
    y[rng.choice(rows, round(noise * rows), replace=False)] ^= 1
    order = np.random.default_rng([key, 1]).permutation(WIDTH)
    return pd.DataFrame(values[:, order], columns=[f"x{i}" for i in range(WIDTH)]), y
