"""The data that a game is played on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compose.envs.infer import infer_schema
from compose.envs.likelihoods import Binary, Fit, Likelihood, Multinomial
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Expression, evaluate_all
from compose.primitives.kinds import Array
from compose.primitives.library import Library
from compose.primitives.schema import Schema, Vectors, as_frame

_PLENTY = 2048  # rows of a rare class; more are not worth distorting a sample for


@dataclass(frozen=True, eq=False)
class Problem:
    """The labels' arrays are float64, with the rows along their last axis. `Likelihood` describes them."""

    schema: Schema
    inputs: Mapping[str, Array]
    target: Array
    weight: Array
    offset: Array
    family: type[Likelihood] = Binary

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

    @staticmethod
    def of(schema: Schema, inputs: Mapping[str, Array], labels: Likelihood) -> Problem:
        return Problem(schema, inputs, labels.target, labels.weight, labels.offset, type(labels))

    @property
    def rows(self) -> int:
        return len(self.weight)

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.family(self.target, self.weight, self.offset)

    @cached_property
    def null(self) -> Fit:
        """The fit with no term."""
        return self.likelihood.fit(np.empty((0, self.rows)), 0.0)

    def exact(self, expressions: Sequence[Expression]) -> Array:
        """float64 (expressions, rows), for deciding."""
        return evaluate_all(expressions, self.inputs, self.rows)

    def with_target(self, target: Array, weight: Array | None = None) -> Problem:
        return replace(self, target=target, weight=self.weight if weight is None else weight)

    def take(self, rows: Array) -> Problem:
        inputs = {name: values[rows] for name, values in self.inputs.items()}
        target, weight, offset = (part.take(rows, -1) for part in (self.target, self.weight, self.offset))
        return Problem(self.schema, inputs, target, weight, offset, self.family)

    def sample(self, rows: int, rng: np.random.Generator) -> Problem:
        """At most `rows` rows that stand for all. A rare class is drawn more often, so that it survives.

        The offset takes up the change in odds, as in a case-control study, so scores keep their meaning.
        No offset can do that for ordered classes, which stay in proportion.
        """
        if self.rows <= rows:
            return self
        shares = self.likelihood.shares
        if not ((shares == 0) | (shares == 1)).all():
            return self.take(np.sort(rng.choice(self.rows, rows, replace=False)))
        sizes = shares.sum(axis=1).astype(int)
        least = min(rows // (2 * len(sizes)), _PLENTY) if self.family in (Binary, Multinomial) else 1
        counts = np.minimum(sizes, least)
        wanted = np.maximum(sizes * (rows / self.rows) - counts, 0)
        counts += np.diff(np.round(wanted.cumsum() * (rows - counts.sum()) / wanted.sum()), prepend=0).astype(
            int
        )
        parts = [rng.choice(np.flatnonzero(s), n, replace=False) for s, n in zip(shares, counts, strict=True)]
        sample = self.take(np.sort(np.concatenate(parts)))
        rates = np.log(np.maximum(counts, 1) / np.maximum(sizes, 1))
        shifts = {Binary: rates[1] - rates[0], Multinomial: rates[:, None]}
        return replace(sample, offset=sample.offset + shifts.get(self.family, 0.0))
