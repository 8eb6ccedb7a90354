"""An anomaly's curve among those of the dug holes most like it, as paths for the page to draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from compose.dig.equations import Array

WIDTH, HEIGHT = 200, 120
_WIDE_RANGE = 30  # a decay that falls further than this would lie flat on a linear scale


def chart(name: str, curves: Array, results: Sequence[str]) -> dict[str, Any]:
    """`curves` is (1 + like holes, points): the anomaly's own first, then one for each of `results`."""
    known = curves[np.isfinite(curves)]
    low, high = (known.min(), known.max()) if len(known) else (0.0, 0.0)
    logarithmic = low > 0 and high > _WIDE_RANGE * low
    scale = np.log if logarithmic else np.asarray
    up = HEIGHT * (scale(high) - scale(curves)) / (scale(high) - scale(low) or 1)
    across = np.linspace(0, WIDTH, curves.shape[1])
    return {
        "name": name,
        "box": f"0 -4 {WIDTH} {HEIGHT + 8}",
        "range": f"{low:.3g} to {high:.3g}{', log scale' * bool(logarithmic)}"
        if len(known)
        else "not measured",
        "lines": [(kind, _path(across, line)) for kind, line in zip(["own", *results], up, strict=True)][
            ::-1
        ],
    }


def _path(across: Array, up: Array) -> str:
    """A gap breaks the line, and a lone point shows as a dot."""
    known = np.isfinite(up)
    joined = np.r_[False, known[:-1]]
    points = zip(across[known], up[known], joined[known], strict=True)
    return "".join(f"L{x:.1f} {y:.1f}" if on else f"M{x:.1f} {y:.1f}h0" for x, y, on in points)
