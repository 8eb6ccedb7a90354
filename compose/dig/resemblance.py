"""What the holes dug so far say about anomalies that measure alike.

A Gaussian-process classifier (Nyström features, Laplace's approximation) whose prior is the grades:
it starts from the expert and departs only on evidence. It catches the local pockets of targets that
a short program cannot, and its errors differ from the program's, so their blend beats both.
"""

import numpy as np
import pandas as pd

from compose.dig.equations import Array, expit
from compose.dig.grades import normal_scores

_LANDMARKS = 128
_MOST_LEVELS = 12  # of one column of categories
_REACH = 0.7  # the kernel's length, in standard deviations for each column
# Prior standard deviations, in log-odds.
LOCAL, LINEAR, LEVEL, GRADE_SLOPE = 2.0, 0.7, 1.5, 0.4
OWN_JUDGEMENT = 0.7  # the trust, at first, in the part of a grade that the measurements do not explain


def embed(features: pd.DataFrame, seed: int) -> Array:
    """(anomalies, landmarks): coordinates whose inner products are the kernel."""
    numbers = features.select_dtypes("number")
    scores = normal_scores(numbers)
    gaps = np.isnan(scores)
    columns = [np.nan_to_num(scores), np.unique(gaps[:, gaps.any(axis=0)], axis=1)]
    for _, levels in features.drop(columns=numbers.columns).items():
        common = levels.value_counts().index[:_MOST_LEVELS].to_numpy()
        columns.append(1.5 * (levels.to_numpy()[:, None] == common))
    points = np.hstack(columns, dtype=np.float32)
    points -= points.mean(axis=0)
    points /= max(float(np.sqrt((points**2).sum(axis=1).mean())), 1e-9)

    chosen = np.random.default_rng(seed).permutation(len(points))[:_LANDMARKS]
    inner, squares = points @ points[chosen].T, (points**2).sum(axis=1)
    distances = squares[:, None] + squares[chosen] - 2 * inner
    kernel = LOCAL**2 * np.exp(distances / (-2 * _REACH**2)) + LINEAR**2 * inner
    values, vectors = np.linalg.eigh(kernel[chosen].astype(float))
    return kernel @ (vectors[:, values > 1e-3] / np.sqrt(values[values > 1e-3]))


def explained(embedding: Array, grade: Array) -> Array:
    """The part of each grade that the measurements account for, by kernel ridge regression."""
    known = np.isfinite(grade)
    if not known.any():
        return np.full(len(grade), -2.0)
    basis, level = embedding[known], grade[known].mean()
    penalty = 20 * np.eye(basis.shape[1])
    return level + embedding @ np.linalg.solve(basis.T @ basis + penalty, basis.T @ (grade[known] - level))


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
    embedding: Array, grades: Array, grade: Array, rows: Array, truth: Array, weight: Array
) -> Array:
    """`grades` has each assessment's log-odds and `grade` their mean; `rows` are the holes dug."""
    smooth = explained(embedding, grade)
    own = np.nan_to_num(grade - smooth)
    # Where there are several assessments, the digs also learn which to believe.
    slopes = np.column_stack([smooth - smooth.mean(), own, np.nan_to_num(grades - grade[:, None])])
    general = np.column_stack([np.full(len(grade), LEVEL), GRADE_SLOPE * slopes])
    prior = smooth + OWN_JUDGEMENT * own
    fitted = logistic_map(np.hstack([general[rows], embedding[rows]]), truth, weight, prior[rows])
    return prior + general @ fitted[: general.shape[1]] + embedding @ fitted[general.shape[1] :]
