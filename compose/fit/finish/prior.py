"""The prior over the weights of the simple terms."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from compose.envs.problem import Problem
from compose.envs.rules import Rules
from compose.fit.finish.terms import Terms
from compose.primitives.expression import Apply, Const, Expression, is_flag
from compose.primitives.kinds import Array
from compose.primitives.program import TERM_OVERHEAD

_RANK = 320  # directions kept
_PLAIN_SHARE = 0.6
_BOX_SHARE = 1.2
_PAIR_SHARE = 0.3  # the variance of all terms in several sources, against 1 for all terms in one


def prior_directions(terms: Terms, rules: Rules, problem: Problem) -> Array:
    """Features with unit prior variance whose sum has the same prior as the simple terms' sum."""
    variance = _variances(terms, rules, problem)
    features = terms.values[variance > 0] * np.sqrt(variance[variance > 0], dtype=np.float32)[:, None]
    anchors = min(problem.rows, _RANK)
    if len(features) <= anchors:
        return features
    # Nystrom's method, which is exact when every row is an anchor.
    rows = np.linspace(0, problem.rows - 1, anchors).astype(np.intp)
    covariance = ((features if anchors == problem.rows else features[:, rows]).T @ features).astype(
        np.float64
    )
    among = covariance[:, rows]
    factor = cholesky(
        among + 1e-5 * np.trace(among) / anchors**0.5 * np.eye(anchors), lower=True, check_finite=False
    )
    return solve_triangular(factor, covariance, lower=True, check_finite=False)


def _variances(terms: Terms, rules: Rules, problem: Problem) -> Array:
    """Each source (a column, or a vector's reduction) shares its variance among its reshapings."""
    sources = [_source(expression, rules) for expression in terms.expressions]
    numbers = {source: number for number, source in enumerate(dict.fromkeys([None, *sources]))}
    group = np.array([numbers[source] for source in sources])
    squares = terms.values * terms.values
    share = problem.weight / problem.weight.sum()
    # Long terms, steps and terms that rest on a few outlying rows all get less.
    steady = 1 / np.sqrt((squares * squares) @ share.astype(np.float32) + 1e-9, dtype=np.float64)
    weight = (terms.simple & ~terms.boxes) * np.exp(-0.15 * terms.charges) * steady
    weight *= [0.3 if isinstance(item, Apply) and is_flag(item) else 1.0 for item in terms.expressions]
    weight /= np.bincount(group, weight)[group] + 1e-300
    weight *= np.exp(
        -0.5 * np.array([0.0 if source is None else rules.charge(source) for source in numbers])
    )[group]
    single = group > 0
    weight[single] *= np.sqrt(0.5 + terms.gains[single])
    # What the expert named shares as much variance as all the rest.
    named = np.array([source is not None and rules.stated(source) for source in numbers])[group]
    for part in (single & named, single & ~named):
        weight[part] /= weight[part].sum() + 1e-300
    # The pairs were picked by the labels, so the more columns there are, the more of their gain is luck.
    weight[~single] *= _PAIR_SHARE * min(1, 48 / len(rules.schema.fields)) ** 2
    # Plain columns get a share whatever their own gain: one may matter only as a correction to another.
    plain = (terms.sizes == 1 + TERM_OVERHEAD) * steady
    weight += _PLAIN_SHARE * plain / (plain.sum() + 1e-300)
    # Equal weights on the boxes as printed, so a small box counts for little.
    spans = np.ptp(terms.values[terms.boxes], axis=1) ** -2.0
    weight[terms.boxes] = _BOX_SHARE * spans / (spans.sum() + 1e-300)
    return weight


def _source(expression: Expression, rules: Rules) -> Expression | None:
    """The one scalar that a term reshapes; None if it combines several."""
    if not isinstance(expression, Apply) or rules.stated(expression):
        return expression
    operands = [argument for argument in expression.arguments if not isinstance(argument, Const)]
    if any(slot.shape == "vector" for slot in expression.primitive.operands):
        return expression
    return _source(operands[0], rules) if len(operands) == 1 else None
