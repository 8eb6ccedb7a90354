"""A simulated ordnance site: three polarizability curves for each anomaly, an expert's grade, the truth.

Each curve follows Pasion's decay law, `k t**-b exp(-t/g)`. The munitions' amplitudes are approximate
readings of published plots; the clutter, the noise and the expert are design choices. Nothing here was
measured, and the benchmark's figures rest on these numbers staying as they are.
"""

import numpy as np
import pandas as pd
from numpy.random import Generator

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array

GATES = np.geomspace(0.15, 2.5, 27)  # ms
VECTORS = {"L1": "L1_*", "L2": "L2_*", "L3": "L3_*"}  # for `vectors=`; the `uxo` library expects these names

# Ranges of L1 at the first gate, L1 at the last, L2 and L3 at the first, L2 and L3 at the last.
MUNITIONS = {
    "37 mm": ((0.7, 2.5), (0.03, 0.15), (0.3, 0.8), (0.0015, 0.02)),
    "60 mm": ((4, 11), (0.09, 0.4), (0.4, 4), (0.006, 0.08)),
    "81 mm": ((9, 40), (0.4, 1.5), (3, 10), (0.03, 0.35)),
    "105 mm": ((14, 47), (0.7, 2.4), (7, 35), (0.1, 0.7)),
}
UNKNOWN = "37 mm"  # the expert does not expect it, and the `uxo` library has no template for it

_MUNITION_SHARES = (0.15, 0.3, 0.3, 0.25)
_CLUTTER_SHARES = {"fragment": 0.7, "plate": 0.2, "pipe": 0.1}
_OVERLAPPED, _FAILED = 0.1, 0.015
_RECORDED_WRONGLY = (0.002, 0.02)  # clutter, targets
_SENSOR_HEIGHT = 0.3  # m
_NOISE = 1.1  # at the first gate and a range of 1 m, so that a 37 mm round is detected down to 0.4 m
_DETECTION = 10.0  # an anomaly is picked only if its signal is this many times the noise
_AREA = 25.0  # square metres for each anomaly


def simulate_site(
    anomalies: int = 800, seed: int = 0, *, target_share: float = 0.05, details: bool = False
) -> pd.DataFrame:
    """One row for each anomaly: id, easting, northing, depth, L1_01 to L3_27, expert and target.

    Where the dipole fit failed, the depth, the curves and the grade are gaps. `details` adds what no survey
    can see: `item`, `overlapped`, and `recorded`, the dig result as the crew wrote it down, at times wrongly.
    """
    targets = round(anomalies * target_share)
    if not 0 < targets < anomalies:
        raise ComposeError(f"{anomalies} anomalies with a target share of {target_share} give one class.")
    rng = np.random.default_rng(seed)
    target = rng.permutation(anomalies) < targets
    item, curves = _clutter(rng, anomalies)
    item[target], curves[target] = _munitions(rng, targets)
    overlapped = rng.random(anomalies) < _OVERLAPPED
    curves[overlapped] += _neighbours(rng, curves[overlapped])

    side = np.sqrt(_AREA * anomalies)
    place = _places(rng, target)
    depth, measured = _survey(rng, curves, soil=_soil(rng, place))
    failed = rng.random(anomalies) < _FAILED
    depth[failed], measured[failed] = np.nan, np.nan

    gates = {
        f"{name}_{gate + 1:02}": measured[:, axis, gate]
        for axis, name in enumerate(VECTORS)
        for gate in range(len(GATES))
    }
    columns = {
        "id": [f"A{number + 1:0{len(str(anomalies))}}" for number in range(anomalies)],
        "easting": (side * place[:, 0]).round(2),
        "northing": (side * place[:, 1]).round(2),
        "depth": depth.round(2),
        **gates,
        "expert": grade(measured, rng),
        "target": target.astype(np.int64),
    }
    if details:
        wrong = rng.random(anomalies) < np.take(_RECORDED_WRONGLY, target)
        columns |= {"item": item, "overlapped": overlapped, "recorded": (target ^ wrong).astype(np.int64)}
    return pd.DataFrame(columns)


def grade(measured: Array, rng: Generator) -> Array:
    """The simulated expert's probabilities, from (anomalies, 3, gates) curves alone.

    The expert compares all three curves with the munitions expected on the site, so is wrong about the
    deep, the overlapping and the unknown; and is somewhat inconsistent.
    """
    known = np.log([ranges for name, ranges in MUNITIONS.items() if name != UNKNOWN]).mean(axis=2)
    errors = np.log(measured)[:, None] - np.log(_through(np.exp(known), 5.0))
    misfit = np.sqrt((errors**2).mean(axis=(2, 3))).min(axis=1)
    log_odds = 2.0 - 4.0 * misfit + rng.normal(0, 0.7, len(measured))
    return np.clip(np.round(20 / (1 + np.exp(-log_odds))) / 20, 0.01, 0.99)


def _decay(first: Array, b: Array, g: Array | float) -> Array:
    """(items, 3, gates), from each curve's first value and exponent, and each item's time constant."""
    fading = np.exp((GATES[0] - GATES) / np.reshape(g, (-1, 1, 1)))
    return first[..., None] * (GATES / GATES[0]) ** -b[..., None] * fading


def _through(ends: Array, g: Array | float) -> Array:
    """The symmetric curves through (items, 4) end values, in the order of `MUNITIONS`."""
    first, last = ends[:, [0, 2, 2]], ends[:, [1, 3, 3]]
    b = (np.log(first / last) - np.ptp(GATES) / np.reshape(g, (-1, 1))) / np.log(GATES[-1] / GATES[0])
    return _decay(first, b, g)


def _munitions(rng: Generator, count: int) -> tuple[Array, Array]:
    kind = rng.choice(len(MUNITIONS), count, p=_MUNITION_SHARES)
    low, high = np.log(list(MUNITIONS.values()))[kind].transpose(2, 0, 1)
    # A heavy variant is high in all four ranges, but not equally so.
    position = np.clip(rng.random((count, 1)) + rng.normal(0, 0.15, (count, 4)), 0, 1)
    curves = _through(np.exp(low + position * (high - low)), rng.lognormal(np.log(5), 0.25, count))
    return np.array(list(MUNITIONS), dtype=object)[kind], curves


def _clutter(rng: Generator, count: int) -> tuple[Array, Array]:
    """Fragments differ in all three curves, plates have L1 ~ L2, pipes and bolts pass for ordnance."""
    kind = rng.choice(len(_CLUTTER_SHARES), count, p=list(_CLUTTER_SHARES.values()))

    def between(*ranges: tuple[float, float]) -> Array:
        return rng.uniform(*np.array(ranges)[kind].T)

    size = rng.lognormal(np.log([0.8, 2.5, 6.0])[kind], 1.1)
    second = between((0.3, 0.9), (0.8, 1.0), (0.12, 0.6))
    third = between((0.15, 0.85), (0.08, 0.4), (1.0, 1.0))
    first = size[:, None] * np.column_stack([np.ones(count), second, second * third])
    steeper = np.column_stack(
        [
            rng.normal(np.array([1.15, 1.15, 1.05])[kind], 0.2),
            between((0.0, 0.3), (0.0, 0.05), (0.15, 0.45)),
            between((0.0, 0.3), (0.1, 0.5), (0.0, 0.0)),
        ]
    )
    g = rng.lognormal(np.log([2.0, 1.5, 2.5])[kind], 0.6)  # thinner walls than a munition's, as a rule
    return np.array(list(_CLUTTER_SHARES), dtype=object)[kind], _decay(first, steeper.cumsum(axis=1), g)


def _neighbours(rng: Generator, curves: Array) -> Array:
    """A piece of clutter beside each item, at any angle and with up to the item's own response."""
    _, beside = _clutter(rng, len(curves))
    strength = rng.uniform(0.2, 1.0, len(curves)) * curves[:, 0, 0] / beside[:, 0, 0]
    rotation, _ = np.linalg.qr(rng.normal(size=(len(curves), 3, 3)))
    return rotation**2 @ beside * strength[:, None, None]


def _places(rng: Generator, target: Array) -> Array:
    """Points in the unit square: most munitions and some clutter lie around an old aiming point."""
    around = (rng.uniform(0.35, 0.65, 2) + rng.normal(0, 0.15, (len(target), 2))) % 1
    aimed = rng.random(len(target)) < np.where(target, 0.7, 0.4)
    return np.where(aimed[:, None], around, rng.random((len(target), 2)))


def _soil(rng: Generator, place: Array) -> Array:
    """The response of a patch of magnetic soil, in units of the noise."""
    return 3.0 * np.exp(-((place - rng.random(2)) ** 2).sum(axis=1) / (2 * 0.12**2))


def _survey(rng: Generator, curves: Array, soil: Array) -> tuple[Array, Array]:
    """Bury each item where it can still be detected, and give the depth and curves that a fit recovers."""
    count = len(curves)
    reach = (curves[:, 0, 0] / (_DETECTION * _NOISE)) ** (1 / 6)
    buried = rng.beta(1.5, 2.0, count)
    depth = buried * np.maximum(reach - _SENSOR_HEIGHT, 0.02)
    noise = _NOISE * (_SENSOR_HEIGHT + depth[:, None, None]) ** 6 * GATES[0] / GATES
    # An error in the fitted depth scales all three curves; one in the fitted pose scales each.
    error = rng.normal(0, 0.1, (count, 1, 1)) + rng.normal(0, 0.06, (count, 3, 1))
    fitted = curves * np.exp(error * (0.5 + 1.5 * buried[:, None, None]))
    fitted += noise * (soil[:, None, None] + rng.normal(size=curves.shape))  # soil also decays as 1/t
    return depth, -np.sort(-np.abs(fitted), axis=1)
