"""A site's columns of recordings. The site keeps the samples themselves, so their files may move or go."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from compose.dig.equations import Array
from compose.envs.infer import with_recordings
from compose.primitives.cells import Cell, check_alike, holds_arrays, holds_files, read_cells
from compose.primitives.library import Library

_STRETCHES = 32  # of each channel, in an outline


def columns_of(layout: Mapping[str, Any]) -> dict[str, bool]:
    """Each column of recordings, with whether they are images."""
    return layout.get("recordings", {})


def found_in(frame: pd.DataFrame, facts: Mapping[str, Any], library: Library) -> dict[str, bool]:
    """The same for a new survey, judged by the first recording in each column."""
    found = {}
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "O" and (holds_arrays(frame[name]) or holds_files(frame[name])):
            first = frame[name][_is_given(frame[name])].iloc[:1].to_frame()
            if isinstance(cell := with_recordings(first, facts, library).iloc[0, 0], Cell):
                found[name] = cell.values.ndim == 3
    return found


def _is_given(column: pd.Series) -> Array:
    return (
        column.notna() & column.map(lambda cell: not isinstance(cell, str) or bool(cell.strip()))
    ).to_numpy()


def read(column: pd.Series, image: bool, known: pd.Series | None) -> Array:
    """Where an anomaly has no recording, it gets one that is all gaps. `known` are the site's so far."""
    given = _is_given(column)
    cells = read_cells(column[given], image)
    like = cells[0] if known is None else known.iloc[0]
    check_alike(column[given], cells, len(like.values), like.rate, image)
    result = np.full(len(column), replace(like, values=np.full_like(like.values, np.nan)), object)
    result[given] = cells
    return result


def is_blank(cell: Cell) -> bool:
    return bool(np.isnan(cell.values).all())


def packed(cell: Cell) -> dict[str, Any]:
    """As Parquet can hold it."""
    timing = {"rate": cell.rate, "start": cell.start, "unit": cell.unit}
    return {"values": cell.values.ravel(), "shape": cell.values.shape, **timing}


def unpacked(stored: Mapping[str, Any]) -> Cell:
    values = np.array(stored["values"], np.float64).reshape(stored["shape"])
    return Cell(values, stored["rate"], stored["start"], stored["unit"])


def outlined(features: pd.DataFrame) -> pd.DataFrame:
    """For what takes only numbers: each recording as the mean and the spread of equal stretches."""
    names = [
        name for name, dtype in features.dtypes.items() if dtype.kind == "O" and holds_arrays(features[name])
    ]
    outlines = []
    for name in names:
        channels = max(len(cell.values) for cell in features[name])
        labels = [
            f"{name} ({measure} of stretch {stretch + 1}{f', channel {channel}' * (channels > 1)})"
            for measure, channel, stretch in product(("mean", "spread"), range(channels), range(_STRETCHES))
        ]
        rows = [_outline(cell, channels) for cell in features[name]]
        outlines.append(pd.DataFrame(np.array(rows), features.index, labels))
    return pd.concat([features.drop(columns=names), *outlines], axis=1) if names else features


def _outline(cell: Cell, channels: int) -> Array:
    values = cell.values.reshape(len(cell.values), -1)
    known, starts = np.isfinite(values), np.arange(_STRETCHES) * values.shape[1] // _STRETCHES
    count, total, squares = (
        np.add.reduceat(np.where(known, values, 0) ** power * known, starts, axis=1) for power in range(3)
    )
    mean, square = np.array([total, squares]) / np.where(count, count, np.nan)
    spread = np.sqrt((square - mean**2).clip(0))
    return np.broadcast_to([mean, spread], (2, channels, _STRETCHES)).ravel()  # a grey image has one channel
