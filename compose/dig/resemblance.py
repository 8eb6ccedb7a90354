"""What the holes dug so far say about anomalies that measure alike.

A Gaussian-process classifier (Nyström features, Laplace's approximation) whose prior is the grades, and
whose inputs include the last program's terms: it starts from the expert and departs only on evidence.
It teaches the next program, and adds the local pockets of targets that no short formula describes.
"""

import numpy as np

from compose.dig.equations import Array
from compose.dig.space import Measurements, squared_distances, unit

_LANDMARKS = 160
_CHUNK = 1024  # anomalies at a time, so that the kernel stays in the cache
# Prior standard deviations, in log-odds: of the kernel's three parts, the level, trust in the grades,
# and the weight of one standardised term.
_NEAR, _NEAR_WHITENED, _LINEAR, _LEVEL, _GRADE_SLOPE, _TERM = 1.5, 1.3, 0.7, 0.8, 0.6, 0.2
_OWN_JUDGEMENT = 0.7  # the trust, at first, in the part of a grade that the measurements do not explain
_RIDGE = 30.0  # on the slope of the grades along each axis
UNGRADED = -2.0  # the log-odds of an anomaly of which nothing is known


def explained(inputs: Array, grade: Array) -> Array:
    """The part of each grade that the inputs account for, by ridge regression."""
    known = np.isfinite(grade)
    if not known.any():
        return np.full(len(grade), UNGRADED)
    seen, level = inputs[known], grade[known].mean()
    gram = seen.T @ seen + _RIDGE * np.eye(seen.shape[1])
    slopes = np.linalg.solve(gram, seen.T @ (grade[known] - level).astype(seen.dtype))
    return level + inputs @ slopes.astype(inputs.dtype)


def most_probable(
    basis: Array, truth: Array, weight: Array, offset: Array, level: float, heavy: int = 0
) -> Array:
    """A logistic model's intercept, of prior deviation `level`, then its standard normal weights.

    The last `heavy` weights have Cauchy tails.
    """
    from compose.envs.likelihoods import Binary

    fit = Binary(truth.astype(float), weight, offset).fit(
        np.ascontiguousarray(basis.T, np.float64), 1.0, intercept_ridge=level**-2, heavy=heavy, tolerance=0.05
    )
    return fit.coefficients[0]


def log_odds(
    measurements: Measurements,
    terms: Array,
    grades: Array,
    grade: Array,
    rows: Array,
    truth: Array,
    weight: Array,
) -> tuple[Array, Array]:
    """The log-odds, and their part that comes from what the expert sees beyond the measurements.

    `grades` has each assessment's log-odds and `grade` their mean; `rows` are the holes dug.
    """
    axes = measurements.axes
    smooth = explained(np.hstack([axes, terms]), grade)
    own = np.nan_to_num(grade - smooth)
    prior = smooth + _OWN_JUDGEMENT * own
    if not len(rows):
        return prior, _OWN_JUDGEMENT * own
    # Where there are several assessments, the digs also learn which to believe.
    slopes = np.column_stack([smooth - smooth.mean(), own, np.nan_to_num(grades - grade[:, None])])
    general = np.hstack([_GRADE_SLOPE * slopes, _TERM * terms])
    # Whitening lets a small difference between two correlated columns count.
    plain, whitened = measurements.points, unit(axes / np.sqrt(axes.var(axis=0) + 0.03))
    landmarks = measurements.sample[:_LANDMARKS]

    def kernel(at: Array | slice) -> Array:
        near = _NEAR**2 * np.exp(squared_distances(plain[at], plain[landmarks]) / (-2 * 0.8**2))
        near += _LINEAR**2 * plain[at] @ plain[landmarks].T
        return near + _NEAR_WHITENED**2 * np.exp(squared_distances(whitened[at], whitened[landmarks]) / -2)

    values, vectors = np.linalg.eigh(kernel(landmarks).astype(float))
    rotation = vectors[:, values > 1e-3] / np.sqrt(values[values > 1e-3])
    basis = np.hstack([kernel(rows) @ rotation, general[rows]])
    # A term is either of little use or the site's law, so its weight may grow as steep as the digs ask.
    fitted = most_probable(basis, truth, weight, prior[rows], _LEVEL, heavy=terms.shape[1])
    level, local, linear = np.split(fitted, [1, 1 + rotation.shape[1]])
    pull = rotation @ local
    nearby = [kernel(slice(start, start + _CHUNK)) @ pull for start in range(0, len(axes), _CHUNK)]
    judgement = (_OWN_JUDGEMENT + _GRADE_SLOPE * linear[1]) * own
    return prior + level + general @ linear + np.concatenate(nearby), judgement
