"""What a search has found: its best terms, which are all that the finish may use, and its vectors."""

from __future__ import annotations

from collections.abc import Hashable
from math import inf
from typing import NamedTuple

import numpy as np

from compose.primitives.expression import Expression
from compose.primitives.kinds import Array

_BAND = 4.0  # nats of charge: about one more operand
_SHELF = 10  # terms kept for each band, so that long terms never crowd out short ones
_SKETCH = 64  # random projections; they tell a correlation near 1 to within 0.01
_COMPARED = 4096  # vectors of each width: the first, which are the likeliest
_ECHO = 0.97  # the correlation past which a vector shows nothing new


class Entry(NamedTuple):
    expression: Expression
    score: float  # promise less the charge, when it was scored
    charge: float


class Archive:
    def __init__(self) -> None:
        self.record = -inf  # the best score of a term on its own
        self._shelves: dict[tuple[bool, int], dict[Hashable, Entry]] = {}
        self._floors: dict[tuple[bool, int], float] = {}
        self._sketches: dict[
            int, tuple[Array, Array, int]
        ] = {}  # by width: projections, sketches, their count
        self._echoes: dict[Expression, bool] = {}

    def add(self, entry: Entry, key: Hashable, correction: bool = False) -> None:
        """Of terms with one key the best stays. A `correction` was scored on top of kept terms."""
        band = (correction, int(entry.charge / _BAND))
        if entry.score <= self._floors.get(band, -inf):
            return
        self.record = self.record if correction else max(self.record, entry.score)
        shelf = self._shelves.setdefault(band, {})
        if key not in shelf or shelf[key].score < entry.score:
            shelf[key] = entry
        if len(shelf) >= 1.5 * _SHELF:
            best = sorted(shelf.items(), key=lambda item: -item[1].score)[:_SHELF]
            self._shelves[band], self._floors[band] = dict(best), best[-1][1].score

    def best(self, count: int, each: int = _SHELF, corrections: bool = False) -> list[Entry]:
        """The best terms, at most `each` from a band of charge."""
        entries = [
            entry
            for (correction, _), shelf in self._shelves.items()
            if correction == corrections
            for entry in sorted(shelf.values(), key=lambda entry: -entry.score)[:each]
        ]
        return sorted(entries, key=lambda entry: -entry.score)[:count]

    def echoes(self, vector: Expression) -> bool:
        """Whether an earlier vector has the same shape on each row, as when two filters swap places."""
        return self._echoes.get(vector, False)

    def add_vector(self, vector: Expression, sample: Array) -> None:
        """`sample` holds its values on the same few rows as every other vector's."""
        if vector in self._echoes:
            return
        if (size := sample.size) not in self._sketches:
            projections = np.random.default_rng(0).standard_normal(
                (size, min(_SKETCH, 2**22 // size + 8)), np.float32
            )
            self._sketches[size] = projections, np.empty((_COMPARED, projections.shape[1]), np.float32), 0
        projections, sketches, count = self._sketches[size]
        # A short vector is a point, not a curve, so its level and size are its content.
        if sample.shape[1] > _SHORT:
            sample = sample - sample.mean(axis=1, keepdims=True)
            sample = sample / np.sqrt(np.einsum("nw,nw->n", sample, sample))[:, None]
        sketch = np.nan_to_num(sample.ravel(), posinf=0, neginf=0) @ projections
        sketch /= np.sqrt(sketch @ sketch)
        alike = (
            np.abs(sketches[:count] @ sketch).max(initial=0) if sample.shape[1] > _SHORT else 0 * sketch[0]
        )
        self._echoes[vector] = not alike < _ECHO
        if alike < _ECHO and count < _COMPARED:
            sketches[count] = sketch
            self._sketches[size] = projections, sketches, count + 1


_SHORT = 8  # components
