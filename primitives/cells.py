"""Cells that each hold a whole recording: an array, a list, or the path of a .npy, .wav or image file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.primitives.probe import quietly

MAX_SAMPLES, MAX_CHANNELS, MAX_PIXELS = 1_000_000, 512, 4096 * 4096
_IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_SAME_RATE = 0.02  # clocks drift and times are rounded; 44,100 and 48,000 Hz differ by 0.09
_SINGLE = "it is a single value. If each line of a file is one sample, add --long ID,TIME"
SUFFIXES = (".npy", ".wav", *_IMAGES)


@dataclass(frozen=True, eq=False)
class Cell:
    """One row's recording. Equal ones compare equal, so that copies of a row are seen."""

    values: Array  # float64 (channels, time), or (channels, height, width) for an image
    rate: float | None = None  # samples a unit
    start: float = 0.0
    unit: str = "s"

    @cached_property
    def _hash(self) -> int:
        return hash(self.values.tobytes())

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cell) and np.array_equal(self.values, other.values, equal_nan=True)


def _is_array(cell: Any) -> bool:
    if isinstance(cell, list | tuple | np.ndarray | pd.Series):
        return not any(isinstance(item, str | dict) for item in list(cell[:1]))
    return isinstance(cell, Cell)


def holds_arrays(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and any(map(_is_array, column.dropna().head(5)))


def holds_files(column: pd.Series) -> bool:
    """Names of files that are nowhere to be found are mere ids."""
    texts = column.dropna().head(100).astype(str).str.strip() if column.dtype.kind == "O" else ()
    return any(text.lower().endswith(SUFFIXES) and os.path.isfile(text) for text in texts)


def read_cells(column: pd.Series, image: bool = False) -> list[Cell]:
    """With `image`, an array of two dimensions is a picture, and not channels over time."""
    cells = []
    for row, content in column.items():
        try:
            cells.append(content if isinstance(content, Cell) else _cell(content, image))
        except (OSError, ValueError, TypeError, EOFError) as error:
            raise refusal(column, row, f"cannot be read: {str(error).rstrip('.')}") from error
    return cells


def stacked(column: pd.Series, channels: int, width: int) -> Array | None:
    """(rows, channels, width) at once, if the cells are arrays of just that size and without a gap."""
    cells = column.tolist()
    if {(type(cell), getattr(cell, "shape", None)) for cell in cells} in (
        {(np.ndarray, (channels, width))},
        {(np.ndarray, (width,) * (channels == 1))},
    ):
        block = np.array(cells)
        if block.dtype.kind in "fiu" and np.isfinite(block).all():
            return block.astype(np.float64, copy=False).reshape(len(cells), channels, width)
    return None


def refusal(column: pd.Series, row: Any, fault: str) -> ComposeError:
    return ComposeError(f"The recording in row {row} of column {column.name!r} {fault}.")


def check_alike(
    column: pd.Series, cells: Sequence[Cell], channels: int, rate: float | None, image: bool
) -> None:
    for row, cell in zip(column.index, cells, strict=True):
        if (cell.values.ndim == 3) != image:
            raise refusal(column, row, f"is {'no' if image else 'an'} image, unlike the others")
        if len(cell.values) != channels and not (image and {len(cell.values), channels} == {1, 3}):
            raise refusal(column, row, f"has {len(cell.values)} channel(s), where others have {channels}")
        if rate and cell.rate and abs(cell.rate / rate - 1) > _SAME_RATE:
            raise refusal(
                column, row, f"has a sampling rate of {cell.rate:g}, but others have {rate:g}. Resample it"
            )


def padded(cells: Sequence[Cell], channel: int, width: int = 0) -> Array:
    """(rows, the longest or `width`), with NaN after each row's end."""
    result = np.full((len(cells), max([width, *(cell.values.shape[1] for cell in cells)])), np.nan)
    for line, cell in zip(result, cells, strict=True):
        line[: cell.values.shape[1]] = cell.values[channel]
    return result


def squared(cells: Sequence[Cell], channel: int, channels: int, side: int) -> Array:
    """(rows, side * side): one colour of each image, resized."""
    result = np.empty((len(cells), side, side))
    for square, cell in zip(result, cells, strict=True):
        plane = cell.values[channel] if len(cell.values) == channels else cell.values.mean(axis=0)
        square[:] = plane if plane.shape == square.shape else _resized(plane, side)
    return result.reshape(len(cells), side * side)


def _resized(plane: Array, side: int) -> Array:
    from PIL import Image

    return np.asarray(
        Image.fromarray(plane.astype(np.float32)).resize((side, side), Image.Resampling.BILINEAR)
    )


def _cell(content: Any, image: bool) -> Cell:
    rate = None
    if isinstance(content, str | os.PathLike) and (name := os.fspath(content).strip()):
        image = image or name.lower().endswith(_IMAGES)
        content, rate = _load(Path(name))
    elif not _is_array(content):
        raise ValueError("it is empty" if content == "" or pd.isna(content) else _SINGLE)
    if isinstance(content, np.ndarray) and content.dtype == object:  # Parquet's lists of lists
        content = content.tolist()
    if np.iscomplexobj(content):
        raise ValueError("it holds complex numbers")
    values = np.asarray(content, np.float64)
    if values.ndim == 3:  # pictures keep their colours last
        values = np.moveaxis(values[..., :3] if values.shape[2] == 4 else values, 2, 0)
    elif values.ndim == 1 or (values.ndim == 2 and image):
        values = values[None]
    if values.ndim not in (2, 3):
        raise ValueError(f"it has {values.ndim} dimensions")
    _check_size(len(values), values.shape[1:])
    if not values.size or not np.isfinite(values).reshape(len(values), -1).any(axis=1).all():
        raise ValueError("it is empty" if len(values) < 2 else "one of its channels is empty")
    return Cell(values, rate)


def _check_size(channels: int, shape: tuple[int, ...]) -> None:
    limit, what = (MAX_SAMPLES, "samples") if len(shape) == 1 else (MAX_PIXELS, "pixels")
    if np.prod(shape) > limit:
        raise ValueError(f"it has {np.prod(shape):,} {what}; the limit is {limit:,}")
    if channels > MAX_CHANNELS:
        raise ValueError(f"it has {channels:,} channels; the limit is {MAX_CHANNELS}. Time is the last axis")


def _load(path: Path) -> tuple[Array, float | None]:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise ValueError(f"{str(path)!r} is no .npy, .wav or image file")
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    try:
        if suffix == ".npy":
            return np.array(np.lib.format.open_memmap(path, "r")), None
        with quietly():
            return _sound(path) if suffix == ".wav" else (_picture(path), None)
    except Exception as error:  # each decoder has its own errors for a damaged file
        raise ValueError(f"{path}: {error}") from error


def _sound(path: Path) -> tuple[Array, float]:
    """From -1 to 1, so that files of any bit depth agree."""
    from scipy.io import wavfile

    rate, samples = wavfile.read(path)
    if samples.dtype.kind in "iu":
        half = 2.0 ** (8 * samples.dtype.itemsize - 1)
        samples = samples / half - (samples.dtype.kind == "u")
    return samples.T, float(rate)


def _picture(path: Path) -> Array:
    """From 0 to 1, and the right way up."""
    from PIL import Image, ImageOps

    with Image.open(path) as stored:
        _check_size(1, stored.size)
        picture = ImageOps.exif_transpose(stored)
        if picture.mode.startswith(("I", "F")):
            return np.asarray(picture) / (1.0 if picture.mode == "F" else 65535)
        colours = np.asarray(picture.convert("RGB")) / 255
    return colours if np.ptp(colours, axis=2).any() else colours[..., 0]
