"""Unexploded ordnance: what an analyst reads from an anomaly's three polarizability curves.

It uses only `primitive`, `Scalar` and `Vector`, as any expert's file would. The table needs vectors called
L1, L2 and L3 (strongest first), on log-spaced gates from 0.15 to 2.5 ms.
"""

from functools import cache

import numpy as np

from compose.primitives.declare import primitive
from compose.primitives.kinds import Scalar, Vector

_FIRST, _LAST = 0.15, 2.5  # ms
_FADING = 5.0  # ms: g in the decay law k t**-b exp(-t/g)

# Typical amplitudes of the munitions that are expected: (first gate, last gate) of L1, then of L2 and L3.
_KNOWN = {
    "60 mm": ((6.6, 0.19), (1.3, 0.022)),
    "81 mm": ((19.0, 0.77), (5.5, 0.10)),
    "105 mm": ((26.0, 1.3), (16.0, 0.26)),
}


@cache
def _spans(gates: int) -> Vector:
    """(gates, 3): averages over the early, middle and late third, which quiet the noise of single gates."""
    thirds = np.stack([np.arange(gates) * 3 // gates == third for third in range(3)], axis=1)
    return thirds / thirds.sum(axis=0)


def _levels(curve: Vector) -> Vector:
    """The logarithm of the curve's early, middle and late amplitude."""
    return np.log(curve @ _spans(curve.shape[1]))


@cache
def _templates(gates: int) -> Vector:
    """(munitions, 2, 3): the levels of each known munition's axial and transverse curve."""
    times = np.geomspace(_FIRST, _LAST, gates)
    first, last = (np.array(list(_KNOWN.values())) * np.exp(np.array([_FIRST, _LAST]) / _FADING)).T
    curves = np.geomspace(first, last, gates).T * np.exp(-times / _FADING)
    return np.log(curves @ _spans(gates))


def _best_match(L1: Vector, L2: Vector, L3: Vector, any_size: bool) -> Scalar:
    """The mean squared difference in log amplitude from the closest known munition."""
    strong, middle, weak = _levels(L1), _levels(L2), _levels(L3)
    weights = np.array([1.0, 1.0, 0.5])  # late gates of the weak curves are the first to drown in noise
    best = None
    for axial, transverse in _templates(L1.shape[1]):
        errors = [(strong - axial, np.ones(3)), (middle - transverse, weights), (weak - transverse, weights)]
        total = sum(weight.sum() for _, weight in errors)
        misfit = sum((error * error) @ weight for error, weight in errors) / total
        if any_size:
            misfit = misfit - (sum(error @ weight for error, weight in errors) / total) ** 2
        best = misfit if best is None else np.minimum(best, misfit)
    return np.asarray(best)


@primitive(bind=True)
def size(L1: Vector) -> Scalar:
    """Log of the early amplitude, which grows with the item's volume."""
    return _levels(L1)[:, 0]


@primitive(bind=True)
def decay(L1: Vector) -> Scalar:
    """Log of the late amplitude over the early one. Thick steel walls decay slowly, so score high."""
    levels = _levels(L1)
    return levels[:, 2] - levels[:, 0]


@primitive(bind=True)
def asymmetry(L2: Vector, L3: Vector) -> Scalar:
    """How far the two transverse curves differ: 0 for a body of revolution, towards 1 for a plate."""
    return np.abs(L2 - L3).sum(axis=1) / (L2 + L3).sum(axis=1)


@primitive(bind=True)
def elongation(L1: Vector, L2: Vector) -> Scalar:
    """Mean log of the axial curve over the next strongest: high for a rod, 0 for a plate or a ball."""
    return (_levels(L1) - _levels(L2)).mean(axis=1)


@primitive(bind=True)
def misfit(L1: Vector, L2: Vector, L3: Vector) -> Scalar:
    """Distance (RMS, in log amplitude) to the closest known munition: 60, 81 or 105 mm."""
    return np.sqrt(_best_match(L1, L2, L3, any_size=False))


@primitive(bind=True)
def shape_misfit(L1: Vector, L2: Vector, L3: Vector) -> Scalar:
    """The same distance at the best-fitting scale, so that a munition of another calibre also matches."""
    return np.sqrt(np.abs(_best_match(L1, L2, L3, any_size=True)))
