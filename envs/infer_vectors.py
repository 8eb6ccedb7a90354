"""The fields of a curve or an image, from a group of columns or from one column of recordings."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from math import isqrt

import numpy as np
import pandas as pd

from compose.primitives.cells import check_alike, read_cells
from compose.primitives.columns import Column
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import IMAGE, RECORDING, Array
from compose.primitives.schema import Field, Layout
from compose.primitives.values import read_vector

MAX_SIDE = 64  # pixels; larger images are shrunk to this
_SHORTEST = 8  # columns; fewer are the parts of a point, which cannot be stretched
_RAGGED = 0.1  # where more of the rows than this end early, that is their length, and no gap


def vector_fields(
    name: str, members: tuple[str, ...], frame: pd.DataFrame, fact: Column, asked: Collection[str | None]
) -> Iterator[Field]:
    """One for each channel, without its statistics. `asked` are the types that primitives ask for."""
    tag, in_cells = fact.tag if fact.type else None, len(members) == 1
    layouts = _of_cells(frame[members[0]], fact, asked) if in_cells else [_of_columns(frame, members, fact)]
    for layout, gaps in layouts:
        label = f"{name}_{layout.channel}" if layout.channels > 1 else name
        own_tag = IMAGE if layout.image else tag
        blank = (0.0,) * len(members)
        field = Field(label, members, "vector", blank, blank, blank, (), fact.unit, own_tag, layout=layout)
        yield field
        if not layout.image and (RECORDING in asked or gaps):
            yield replace(field, name=f"{label}_raw", tag=RECORDING, layout=replace(layout, filling="none"))


def _of_columns(frame: pd.DataFrame, members: tuple[str, ...], fact: Column) -> tuple[Layout, bool]:
    if fact.tag == IMAGE and isqrt(len(members)) ** 2 != len(members):
        raise ComposeError(
            f"{len(members)} columns make no square image. Give each image as an array or a file."
        )
    known = np.isfinite(read_vector(frame, members))
    stretch = not fact.axis and len(members) >= _SHORTEST and _ragged(known[known.any(axis=1)])
    layout = Layout(len(members), "stretch" if stretch else "hold", axis=fact.axis, image=fact.tag == IMAGE)
    return layout, not known.all()


def _ragged(known: Array) -> bool:
    """Gaps at random also hit the last column, but no more often than the first half."""
    return bool(len(known)) and known[:, : known.shape[1] // 2].mean() - known[:, -1].mean() > _RAGGED


def _of_cells(column: pd.Series, fact: Column, asked: Collection[str | None]) -> list[tuple[Layout, bool]]:
    cells = read_cells(column, fact.tag == IMAGE or IMAGE in asked)
    image = Counter(cell.values.ndim for cell in cells).most_common(1)[0][0] == 3
    counts = Counter(len(cell.values) for cell in cells)
    channels = max(counts) if image else counts.most_common(1)[0][0]
    rate = Counter(cell.rate for cell in cells if cell.rate).most_common(1)
    layout = Layout(0, "hold", channels=channels, rate=rate[0][0] if rate else fact.rate, image=image)
    check_alike(column, cells, channels, layout.rate, image)
    sizes = [max(cell.values.shape[1:]) for cell in cells]
    if image:
        layout = replace(layout, width=min(int(np.median(sizes)), MAX_SIDE) ** 2)
    elif layout.rate:  # stretching would change every frequency
        width = max(*sizes, 2)
        axis = (cells[0].start, cells[0].start + (width - 1) / layout.rate, cells[0].unit)
        layout = replace(layout, width=width, axis=fact.axis or axis)
    else:
        layout = replace(layout, width=max(*sizes, 2), filling="stretch", axis=fact.axis)
    gaps = len(set(sizes)) > 1 or any(np.isnan(cell.values).any() for cell in cells)
    # The channels of a recording have one length, so the first tells it.
    return [(replace(layout, channel=channel), gaps and not channel) for channel in range(channels)]
