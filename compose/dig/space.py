"""Anomalies as points, so that one can ask which measure alike, and which are unlike any dug."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compose.dig import recordings
from compose.dig.equations import Array
from compose.dig.grades import normal_scores

_MOST_AXES, _SAMPLE = 64, 1000  # principal axes, and the rows that they and the ranks are found from
_MOST_LEVELS = 12  # of one column of categories
_CELLS = 2**18  # distances worked out at a time, so that they stay in the cache
_CANDIDATES = 600  # far anomalies among which groups are sought; the work grows as its square
_COPY = 0.15  # anomalies this close are near copies; two taken at random lie about 1.4 apart


@dataclass(frozen=True, eq=False)
class Measurements:
    """A site's columns, and what is worked out from them once for many rounds."""

    table: pd.DataFrame  # the carried columns too
    layout: Mapping[str, Any]

    @cached_property
    def features(self) -> pd.DataFrame:
        """The columns that may teach."""
        return self.table[self.layout["features"]]

    @cached_property
    def sample(self) -> Array:
        return np.random.default_rng(self.layout["seed"]).permutation(len(self.table))[:_SAMPLE]

    @cached_property
    def axes(self) -> Array:
        """(anomalies, axes): the standardised measurements on their principal axes."""
        points = _standardised(self.features, self.sample)
        return points @ np.linalg.svd(points[self.sample], full_matrices=False)[2][:_MOST_AXES].T

    @cached_property
    def points(self) -> Array:
        return unit(self.axes)

    @cached_property
    def unranked(self) -> Array:
        """Points from the values alone. Ranks would pull a clump of copies apart."""
        return unit(_standardised(self.features, self.sample[:1]))


def _standardised(features: pd.DataFrame, sample: Array) -> Array:
    """Numbers halfway between their ranks and their values, which tames tails but keeps distances."""
    features = recordings.outlined(features)
    numbers = features.select_dtypes("number")
    columns, gaps = [], {}
    for _, column in numbers.items():
        values = column.to_numpy(np.float64)
        if (gap := np.isnan(values)).any():
            gaps[gap.tobytes()] = gap
        known = values[~gap]
        if not len(known) or known.min() == known.max():
            continue
        scale = np.abs(known).max()  # so that squares cannot overflow
        values, known = values / scale, known / scale
        knots = np.sort(known if gap[sample].all() else values[sample][~gap[sample]])
        scores = np.interp(values, knots, normal_scores(knots))
        scores += ((values - known.mean()) / known.std()).clip(-4, 4)
        columns.append(np.where(gap, 0, scores / 2).astype(np.float32))
    for _, levels in features.drop(columns=numbers.columns).items():
        common = levels.value_counts().index[:_MOST_LEVELS]
        columns += [1.5 * (levels == level).to_numpy() for level in common]
    points = np.array([*columns, *gaps.values()] or [np.zeros(len(features))], np.float32)
    points -= points.mean(axis=1, keepdims=True)
    return points.T


def unit(points: Array) -> Array:
    """Scaled to a mean squared length of 1."""
    length = max(float(np.linalg.norm(points)) / len(points) ** 0.5, 1e-9)
    return (points / length).astype(np.float32, copy=False)


def squared_distances(points: Array, others: Array) -> Array:
    distances = points @ (-2 * others.T)
    distances += (points**2).sum(axis=1)[:, None]
    distances += (others**2).sum(axis=1)
    return distances


def nearest(points: Array, others: Array, most: int) -> tuple[Array, Array]:
    """For each point, the positions of the closest `others` in order, and their squared distances."""
    most, step = min(most, len(others)), max(_CELLS // max(len(others), 1), 1)
    positions, squares = np.empty((len(points), most), np.intp), np.empty((len(points), most), np.float32)
    for start in range(0, len(points), step):
        distances = squared_distances(points[start : start + step], others)
        for k in range(most):
            at = np.arange(len(distances)), distances.argmin(axis=1)
            positions[start : start + step, k], squares[start : start + step, k] = at[1], distances[at]
            distances[at] = np.inf
    return positions, squares


def unlike(points: Array, pool: Array, seen: Array, count: int, rng: np.random.Generator) -> Array:
    """Rows of the pool that stand for the groups farthest from those seen.

    Each is the one that most shortens the way from the far anomalies to a hole (greedy facility location),
    so a group goes before a lone oddity.
    """
    if not len(seen):
        far = rng.permutation(pool)[: max(_CANDIDATES, count)]
        reach = (points[far] ** 2).sum(axis=1) + 1  # as from a hole taken at random
    else:
        # A first sift against some of the holes keeps a large site quick.
        rough = nearest(points[pool], points[rng.permutation(seen)[:_CANDIDATES]], 1)[1][:, 0]
        far = pool[np.argsort(-rough, kind="stable")[: max(_CANDIDATES, count)]]
        reach = nearest(points[far], points[seen], 1)[1][:, 0]
    distances = squared_distances(points[far[:_CANDIDATES]], points[far[:_CANDIDATES]])
    chosen: list[int] = []
    reach = reach[:_CANDIDATES]
    for _ in range(min(count, len(reach))):
        # Squared, so that a tight group brought close outweighs a wide fringe brought a little nearer.
        gain = np.square((reach - distances).clip(0)).sum(axis=1)
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        reach = np.minimum(reach, distances[chosen[-1]].clip(0))
    return np.concatenate([far[chosen], far[_CANDIDATES:]])[:count]


def varied(points: Array, rows: Array, count: int) -> Array:
    """The rows in their order, but with near copies of the first `count` moved to the end."""
    first: list[int] = []
    rest = rows
    while len(rest) and len(first) < min(count, _CANDIDATES):
        first.append(rest[0])
        rest = rest[((points[rest] - points[rest[0]]) ** 2).sum(axis=1) > _COPY**2]
    kept = np.concatenate([np.array(first, np.intp), rest])
    return np.concatenate([kept, rows[~np.isin(rows, kept)]])
