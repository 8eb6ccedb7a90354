"""An anomaly's curve among those of the dug holes most like it, as paths for the page to draw."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from compose.dig.equations import Array
from compose.primitives.cells import Cell, padded

WIDTH, HEIGHT = 200, 120
_WIDE_RANGE = 30  # a decay that falls further than this would lie flat on a linear scale
_MOST_CHANNELS = 12  # of one recording that are drawn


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


def channels(name: str, cells: Sequence[Cell], results: Sequence[str]) -> list[dict[str, Any]]:
    """A chart for each channel of the recordings."""
    count = len(cells[0].values)
    return [
        chart(f"{name}_{channel}" if count > 1 else name, _thinned(padded(cells, channel)), results)
        for channel in range(min(count, _MOST_CHANNELS))
    ]


def _thinned(curves: Array) -> Array:
    """The low and the high of each stretch, so that a long recording keeps its spikes."""
    if curves.shape[1] <= 2 * WIDTH:
        return curves
    starts = np.arange(WIDTH) * curves.shape[1] // WIDTH
    return np.dstack([end.reduceat(curves, starts, 1) for end in (np.fmin, np.fmax)]).reshape(len(curves), -1)


def thumbnail(cell: Cell) -> str:
    """An image, from its darkest to its lightest, as an address that holds it."""
    values = np.nan_to_num(np.moveaxis(cell.values, 0, 2) if len(cell.values) == 3 else cell.values[0])
    image = Image.fromarray((255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8))
    image.thumbnail((WIDTH, WIDTH))
    image.save(data := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}"


def _path(across: Array, up: Array) -> str:
    """A gap breaks the line, and a lone point shows as a dot."""
    known = np.isfinite(up)
    joined = np.r_[False, known[:-1]]
    points = zip(across[known], up[known], joined[known], strict=True)
    return "".join(f"L{x:.1f} {y:.1f}" if on else f"M{x:.1f} {y:.1f}h0" for x, y, on in points)
