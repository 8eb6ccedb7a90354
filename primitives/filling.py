"""Curves with gaps, or of unequal length, as full rows of one width. Only a row's own values are used."""

import numpy as np


def filled(curves: np.ndarray, width: int, stretch: bool) -> np.ndarray:
    """A gap lies on the line between its neighbours, and a row without any value stays NaN.

    With `stretch`, a row ends at its last value and is resampled to the width. Otherwise each value keeps
    its place, and the last one is held.
    """
    known = np.isfinite(curves)
    if curves.shape[1] == width and known.all():
        return curves
    result = np.full((len(curves), width), np.nan)
    for row in np.flatnonzero(known.any(axis=1)):
        places = np.flatnonzero(known[row])
        wanted = np.linspace(0, places[-1] if stretch else width - 1, width)
        result[row] = np.interp(wanted, places, curves[row, places])
    return result
