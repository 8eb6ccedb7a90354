"""The data that a game is played on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from compose.envs.infer import infer_schema
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Expression, evaluate_all
from compose.primitives.kinds import Array
from compose.primitives.library import Library
from compose.primitives.schema import Schema, Vectors, as_frame

_PLENTY = 2048  # rows of a rare class; more are not worth distorting a sample for


@dataclass(frozen=True, eq=False)
class Problem:
    """Each array has one float64 entry a row."""

    schema: Schema
    inputs: Mapping[str, Array]
    target: Array  # the probability of the positive class: 0 or 1 for plain labels
    weight: Array  # how many rows of evidence each row counts for
    offset: Array  # log-odds that are known beforehand

    @staticmethod
    def from_table(
        X: Any,
        y: Any,
        library: Library,
        vectors: Vectors | None = None,
        columns: Mapping[str, Any] | None = None,
    ) -> Problem:
        """A problem with two classes, of which the one that sorts last is positive."""
        frame = as_frame(X)
        codes, classes = pd.factorize(np.ravel(y), sort=True)
        if len(classes) != 2 or len(codes) != len(frame) or (codes < 0).any():
            raise ComposeError("A game needs one label for each row, and exactly two classes.")
        schema = infer_schema(frame, vectors, columns, library)
        return Problem(schema, schema.read(frame), codes * 1.0, np.ones(len(frame)), np.zeros(len(frame)))

    @property
    def rows(self) -> int:
        return len(self.target)

    def exact(self, expressions: Sequence[Expression]) -> Array:
        """float64 (expressions, rows), for deciding."""
        return evaluate_all(expressions, self.inputs, self.rows)

    def with_target(self, target: Array, weight: Array | None = None) -> Problem:
        return Problem(
            self.schema, self.inputs, target, self.weight if weight is None else weight, self.offset
        )

    def sample(self, rows: int, rng: np.random.Generator) -> Problem:
        """At most `rows` rows that stand for all. A rare class is drawn more often, so that it survives.

        The offset takes up the change in odds, as in a case-control study, so log-odds keep their meaning.
        """
        if self.rows <= rows:
            return self
        plain = bool(((self.target == 0) | (self.target == 1)).all())
        positive = self.target == 1 if plain else np.zeros(self.rows, bool)
        rare, common = sorted((np.flatnonzero(positive), np.flatnonzero(~positive)), key=len)
        count = min(max(round(rows * len(rare) / self.rows), min(rows // 4, _PLENTY)), len(rare))
        parts = rng.choice(rare, count, replace=False), rng.choice(common, rows - count, replace=False)
        chosen = np.sort(np.concatenate(parts))
        shift = np.log(count / len(rare) * len(common) / (rows - count)) if count else 0.0
        offset = self.offset[chosen] + (shift if count and positive[rare[0]] else -shift)
        inputs = {name: values[chosen] for name, values in self.inputs.items()}
        return Problem(self.schema, inputs, self.target[chosen], self.weight[chosen], offset)
