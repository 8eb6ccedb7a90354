"""The data that a game is played on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from compose.primitives.errors import ComposeError
from compose.primitives.infer import Vectors, as_frame, infer_schema
from compose.primitives.kinds import Array
from compose.primitives.library import Library
from compose.primitives.schema import Schema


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

    def with_target(self, target: Array, weight: Array | None = None) -> Problem:
        return Problem(
            self.schema, self.inputs, target, self.weight if weight is None else weight, self.offset
        )

    def sample(self, rows: int, rng: np.random.Generator) -> Problem:
        """About `rows` rows that stand for all. Each class gets half the places, so a rare one survives."""
        if self.rows <= rows:
            return self
        positive, negative = self.weight * self.target, self.weight * (1 - self.target)
        shares = positive / max(positive.sum(), 1e-300) + negative / max(negative.sum(), 1e-300)
        chance = np.minimum(shares * (rows / shares.sum()), 1)
        for _ in range(3):  # places that a rare class cannot fill go to the other
            chance = np.minimum(chance * (rows / chance.sum()), 1)
        chosen = np.flatnonzero(rng.random(self.rows) < chance)
        weight = self.weight[chosen] / chance[chosen]
        # Keep the class balance, but claim only the evidence that was drawn.
        sides = np.array([self.target[chosen], 1 - self.target[chosen]])
        rarer = (sides @ weight).argmin()
        weight *= (sides[rarer] @ self.weight[chosen]) / max(sides[rarer] @ weight, 1e-300)
        inputs = {name: values[chosen] for name, values in self.inputs.items()}
        return replace(
            self, inputs=inputs, target=self.target[chosen], weight=weight, offset=self.offset[chosen]
        )
