"""Copies of a row are no fresh evidence. Rows of a coarse table that coincide by chance are."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from compose.primitives.cells import holds_arrays, read_cells
from compose.primitives.kinds import Array

_BEYOND_CHANCE = 3  # times the coincidences expected; a table of triplets has at least 3 pairs for each row


def originals(frame: pd.DataFrame, labels: Any) -> Array:
    """For each row, the position of the first row of which it is a copy, label and all; or its own."""
    own, rng = np.arange(len(frame)), np.random.default_rng(0)
    columns: list[Array] = []  # a random key for each value, so that a row's key is their sum
    keys = np.zeros(len(frame), np.uint64)
    for values in chain((column for _, column in frame.items()), [np.asarray(labels)]):
        if isinstance(values, pd.Series) and holds_arrays(values):
            values = np.array(read_cells(values), object)
        codes, levels = pd.factorize(values, use_na_sentinel=False)
        columns.append(rng.integers(2**64, size=len(levels), dtype=np.uint64)[codes])
        keys += columns[-1]
        if len(columns).bit_count() == 1 and not _pairs(keys):  # most tables show it within a few columns
            return own
    _, firsts, groups, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    pairs = _pairs(keys)
    # How often two rows agree in each column, and so how many would coincide if columns were independent.
    agreements = np.array([_pairs(column) for column in columns]) / max(len(own) * (len(own) - 1) / 2, 1)
    expected = len(own) ** 2 / 2 * agreements[:-1].prod()
    # Dependent columns coincide more. But then many rows also differ in just one column, which copies do not.
    for column, agreement in zip(columns, agreements.tolist(), strict=True):
        if agreement < 1:
            expected = max(expected, (_pairs(keys - column) - pairs) * agreement / (1 - agreement))
    if pairs <= _BEYOND_CHANCE * expected:
        return own
    # A row that recurs more often than there are distinct rows is a common case, such as all zeros.
    return np.where((sizes <= len(sizes) / 2)[groups], firsts[groups], own)


def _pairs(keys: Array) -> float:
    """How many pairs of rows have equal keys."""
    counts = np.bincount(pd.factorize(keys)[0])
    return float(counts @ (counts - 1) / 2)
