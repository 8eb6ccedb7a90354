"""What the holes dug so far say about anomalies that measure alike.

A Gaussian-process classifier (Nyström features, Laplace's approximation) whose prior is the grades:
it starts from the expert and departs only on evidence. It catches local pockets of targets, while
the program catches laws, such as a ratio or an expert's function, and states them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from compose.dig.equations import Array, expit
from compose.dig.grades import normal_scores

_LANDMARKS = 160
_CHUNK = 1024  # anomalies at a time, so that the kernel stays in the cache
_MOST_AXES, _SAMPLE = 64, 1000  # principal axes, and the rows that they are found from
_MOST_LEVELS = 12  # of one column of categories
# Prior standard deviations, in log-odds: of the kernel's three parts, the level, and trust in the grades.
_NEAR, _NEAR_WHITENED, _LINEAR, _LEVEL, _GRADE_SLOPE = 1.5, 1.3, 0.7, 0.8, 0.6
_OWN_JUDGEMENT = 0.7  # the trust, at first, in the part of a grade that the measurements do not explain


class Embedding(NamedTuple):
    axes: Array  # (anomalies, axes): the measurements on their principal axes
    basis: Array  # (anomalies, landmarks): coordinates whose inner products are the kernel


def _standardised(features: pd.DataFrame) -> Array:
    """Numbers halfway between their ranks and their values, which tames tails but keeps distances."""
    numbers = features.select_dtypes("number")
    scores = normal_scores(numbers)
    values = numbers / numbers.abs().max()  # so that squares cannot overflow
    values = ((values - values.mean()) / values.std()).clip(-4, 4).to_numpy()
    gaps = pd.DataFrame(np.isnan(scores))
    patterns = {column.to_numpy().tobytes(): column for _, column in gaps.loc[:, gaps.any()].items()}
    columns = [np.nan_to_num((scores + values) / 2), *(gap.to_numpy()[:, None] for gap in patterns.values())]
    for _, levels in features.drop(columns=numbers.columns).items():
        common = levels.value_counts().index[:_MOST_LEVELS].to_numpy()
        columns.append(1.5 * (levels.to_numpy()[:, None] == common))
    points = np.hstack(columns)
    return points - points.mean(axis=0)


def _unit(points: Array) -> Array:
    return (points / max(np.sqrt((points**2).sum(axis=1).mean()), 1e-9)).astype(np.float32)


def _nearness(points: Array, landmarks: Array, reach: float) -> Array:
    distances = (points**2).sum(axis=1)[:, None] + (landmarks**2).sum(axis=1) - 2 * points @ landmarks.T
    return np.exp(distances / (-2 * reach**2))


def embed(features: pd.DataFrame, seed: int) -> Embedding:
    points, order = _standardised(features), np.random.default_rng(seed).permutation(len(features))
    sample, landmarks = points[order[:_SAMPLE]], order[:_LANDMARKS]
    axes = points @ np.linalg.svd(sample, full_matrices=False)[2][:_MOST_AXES].T
    # Whitening lets a small difference between two correlated columns count.
    plain, whitened = _unit(axes), _unit(axes / np.sqrt(axes.var(axis=0) + 0.03))

    def kernel(rows: Array | slice) -> Array:
        near = _NEAR**2 * _nearness(plain[rows], plain[landmarks], 0.8)
        near += _LINEAR**2 * plain[rows] @ plain[landmarks].T
        return near + _NEAR_WHITENED**2 * _nearness(whitened[rows], whitened[landmarks], 1.0)

    values, vectors = np.linalg.eigh(kernel(landmarks).astype(float))
    rotation = vectors[:, values > 1e-3] / np.sqrt(values[values > 1e-3])
    basis = np.empty((len(axes), rotation.shape[1]))
    for start in range(0, len(axes), _CHUNK):
        basis[start : start + _CHUNK] = kernel(slice(start, start + _CHUNK)) @ rotation
    return Embedding(axes, basis)


def explained(embedding: Embedding, grade: Array) -> Array:
    """The part of each grade that the measurements account for, by ridge regression."""
    known = np.isfinite(grade)
    if not known.any():
        return np.full(len(grade), -2.0)
    axes, level = embedding.axes[known], grade[known].mean()
    slopes = np.linalg.solve(axes.T @ axes + 30 * np.eye(axes.shape[1]), axes.T @ (grade[known] - level))
    return level + embedding.axes @ slopes


def logistic_map(basis: Array, truth: Array, weight: Array, offset: Array) -> Array:
    """The most probable coefficients of a logistic model under a standard normal prior."""
    coefficients = np.zeros(basis.shape[1])
    for _ in range(40):
        p = expit(offset + basis @ coefficients)
        curvature = (basis.T * (weight * p * (1 - p))) @ basis + np.eye(len(coefficients))
        step = np.linalg.solve(curvature, basis.T @ (weight * (truth - p)) - coefficients)
        largest = np.abs(basis @ step).max(initial=0)
        coefficients += step * min(1, 2 / max(largest, 1e-9))  # a full Newton step can overshoot
        if largest < 0.05:
            break
    return coefficients


def log_odds(
    embedding: Embedding, grades: Array, grade: Array, rows: Array, truth: Array, weight: Array
) -> Array:
    """`grades` has each assessment's log-odds and `grade` their mean; `rows` are the holes dug."""
    smooth = explained(embedding, grade)
    own = np.nan_to_num(grade - smooth)
    # Where there are several assessments, the digs also learn which to believe.
    slopes = np.column_stack([smooth - smooth.mean(), own, np.nan_to_num(grades - grade[:, None])])
    general = np.column_stack([np.full(len(grade), _LEVEL), _GRADE_SLOPE * slopes])
    prior = smooth + _OWN_JUDGEMENT * own
    fitted = logistic_map(np.hstack([general[rows], embedding.basis[rows]]), truth, weight, prior[rows])
    return prior + general @ fitted[: general.shape[1]] + embedding.basis @ fitted[general.shape[1] :]
