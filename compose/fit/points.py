"""A points score: a few conditions, each worth a small whole number, taught by a searched formula.

A few hundred labels cannot place five thresholds well. So the score is fitted mostly to the formula's
probabilities, which are smooth, and only in part to the labels (distillation; Hinton et al., 2015).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from compose.envs.grammar import CONSTANT_CHARGE, OPERATOR_CHARGE
from compose.envs.likelihoods.binary import Binary
from compose.envs.likelihoods.newton import Fit
from compose.envs.problem import Problem
from compose.fit.finish import support
from compose.fit.finish.weigh import Weigher
from compose.fit.scorecard import MOST_POINTS
from compose.model import Frontier, FrontierPoint, Model
from compose.primitives.errors import ComposeError
from compose.primitives.expression import (
    Apply,
    Const,
    Expression,
    Input,
    apply,
    evaluate_all,
    input_names,
    is_flag,
    nodes,
)
from compose.primitives.formula import format_constant, shorten, to_text
from compose.primitives.kinds import Array
from compose.primitives.operators import AT_LEAST, AT_MOST, GREATER, LESS
from compose.primitives.probe import quietly
from compose.primitives.program import Inputs, Program, Term
from compose.primitives.schema import Schema

_LABEL_SHARE = 0.35  # of the target; 0.25 to 0.5 score alike, and 0 or 1 lose about 0.007 of AUC
_RIDGE = 0.5  # on a condition's log-odds, so that one without a counterexample stays finite
_LEAST_GAIN = 0.25  # nats that a condition must add; little, since the target holds little noise
_QUANTILES = np.linspace(0, 1, 25)  # between which thresholds are tried; half as many lose 0.003 of AUC
_SHORTLIST = 3  # candidates that are fitted exactly, after one Newton step has ranked them all
_ROWS = 5000  # of each class, on which the conditions are chosen
_OPPOSITES = {GREATER: AT_MOST, AT_MOST: GREATER, LESS: AT_LEAST, AT_LEAST: LESS}


class _Condition(NamedTuple):
    expression: Expression
    sign: int = 0  # that the expert's stated direction allows its weight; 0 for either


def points_model(
    teacher: Model,
    frame: pd.DataFrame,
    truth: Array,
    weight: Array,
    most: int,
    hints: Sequence[Expression] = (),
    required: Sequence[Expression] = (),
) -> Model:
    """The teacher's model with a score of at most `most` conditions. Its frontier has the shorter scores."""
    if len(required) > most or not all(map(is_flag, required)):
        raise ComposeError(
            f"A points score can require only conditions such as (age > 65), and at most {most} of them, "
            f"not {', '.join(map(to_text, required))}."
        )
    rows, weight = _sample(truth, weight)
    frame, truth = frame.iloc[rows], truth[rows]
    subjects = list(dict.fromkeys([*hints, *_subjects(teacher)]))
    inputs = teacher.schema.only(input_names(*subjects, *required)).read(frame)
    labelled = Problem(teacher.schema, inputs, 1.0 * truth, weight, np.zeros(len(rows)))
    taught = teacher.predict_proba(frame)[:, 1]
    likelihood = Binary(_LABEL_SHARE * truth + (1 - _LABEL_SHARE) * taught, weight, labelled.offset)
    balanced = weight / np.bincount(truth, weight)[truth]  # so that a rare class gets thresholds of its own
    with quietly():
        found = (
            c for subject in subjects for c in _conditions(subject, inputs, truth, balanced, teacher.schema)
        )
        conditions = [*map(_Condition, required), *found]
        flags = evaluate_all([condition.expression for condition in conditions], inputs, len(rows))
    signs = np.array([condition.sign for condition in conditions])
    points = []
    for chosen in _Selection(flags, signs, likelihood).sizes(len(required), most):
        program = _program([conditions[index].expression for index in chosen], flags[chosen], likelihood)
        with quietly():
            points.append(_judged(program, labelled, teacher, taught, required))
        log_odds = program.evaluate(inputs)
        if log_odds[truth == 1].min() > log_odds[truth == 0].max():
            break  # more conditions would only trace the teacher's slope around an exact rule
    return replace(teacher, programs=(points[-1].program,), frontiers=(Frontier(tuple(points)),))


def _judged(
    program: Program, labelled: Problem, teacher: Model, taught: Array, required: Sequence[Expression]
) -> FrontierPoint:
    """With verdicts and intervals, from the labels alone. `taught` are the teacher's probabilities."""
    conditions, scores = program.expressions, program.evaluate(labelled.inputs)[None]
    column = np.log(max(len(labelled.schema.fields), 2))
    luck = support.allowance(np.array(column + OPERATOR_CHARGE + CONSTANT_CHARGE), np.array(column))
    allowances = luck * np.array([{item, _negation(item)}.isdisjoint(required) for item in conditions])
    verdicts = support.verdicts(conditions, np.ones((1, len(conditions)), bool), allowances, labelled, scores)
    fit = Weigher(conditions, labelled, verdicts).as_weighed(program)
    # Rows with the same total differ in risk, by as much as the teacher sees and more that it does not.
    curvature = labelled.weight * taught * (1 - taught)
    misses = np.average((scores[0] - logit(taught.clip(1e-9, 1 - 1e-9))) ** 2, weights=curvature + 1e-12)
    known, own = fit.programs[0].uncertainty, teacher.programs[0].uncertainty
    assert known
    assert own
    uncertainty = replace(known, omitted=round(float(np.sqrt(misses + own.omitted**2)), 3))
    return FrontierPoint(replace(fit.programs[0], uncertainty=uncertainty), fit.loss)


def _sample(truth: Array, weight: Array) -> tuple[Array, Array]:
    """Rows of each class, and weights with which they stand for all of it."""
    rng, weight = np.random.default_rng(0), weight.copy()
    parts = []
    for position in (0, 1):
        own = np.flatnonzero((truth == position) & (weight > 0))
        parts.append(own if len(own) <= _ROWS else rng.choice(own, _ROWS, replace=False))
        weight[parts[-1]] *= weight[own].sum() / weight[parts[-1]].sum()
    rows = np.sort(np.concatenate(parts))
    return rows, weight[rows]


def _subjects(teacher: Model) -> Iterator[Expression]:
    """What a condition may be about: the formula's columns, categories and calls of the expert's functions.

    Its comparisons of those come as they are, so that an exact threshold survives.
    """

    def plain(part: Expression) -> bool:
        if isinstance(part, Apply):
            return not part.primitive.general and part.primitive.result.shape != "vector"
        return not isinstance(part, Input) or teacher.schema.shapes[part.name] == "scalar"

    for part in nodes(*teacher.programs[0].expressions):
        compared = part.arguments if isinstance(part, Apply) and part.primitive in _OPPOSITES else [part]
        if all(map(plain, compared)):
            yield part


def _conditions(
    subject: Expression, inputs: Inputs, truth: Array, weight: Array, schema: Schema
) -> list[_Condition]:
    directed = [field for name in input_names(subject) if (field := schema.by_name[name]).direction]
    if directed and not isinstance(subject, Input):
        return []  # only a column's own threshold is sure to keep its direction
    if is_flag(subject):
        return [_Condition(subject)]
    (values,) = evaluate_all([subject], inputs, len(weight))
    known = np.isfinite(values)
    if not known.any():
        return []
    values, truth, weight = values[known], truth[known], weight[known]
    edges = np.quantile(values, _QUANTILES, weights=weight, method="inverted_cdf")
    spans = list(pairwise(np.unique(edges).tolist()))
    # The cut that best parts the classes, by Youden's index, may lie between two quantiles.
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) > 1:
        best = np.abs(np.bincount(places, weight * (2 * truth - 1)).cumsum()[:-1]).argmax()
        spans.append(tuple(distinct[best : best + 2].tolist()))
    sign = directed[0].direction if directed else 0
    thresholds = dict.fromkeys(_round_number(*span) for span in spans)
    return [_Condition(apply(GREATER, subject, threshold), sign) for threshold in thresholds]


def _round_number(low: float, high: float) -> float:
    """One of the fewest digits, from `low` up to but not including `high`."""
    between = shorten(low / 2 + high / 2, 0.499 * (high - low))
    return min(between, low, key=lambda number: len(format_constant(number)))


def _cost(fit: Fit) -> float:
    return fit.loss + fit.penalty


@dataclass(frozen=True)
class _Selection:
    """Forward selection with swaps."""

    flags: Array  # (conditions, rows)
    signs: Array
    likelihood: Binary

    def sizes(self, required: int, most: int) -> Iterator[list[int]]:
        """The best conditions at each count. The first `required` conditions are always among them."""
        fixed, free = list(range(required)), list[int]()
        cost = _cost(self.likelihood.fit(self.flags[fixed], _RIDGE))
        yield fixed
        while required + len(free) < most:
            lower, added = self._best_addition(fixed + free)
            if lower > cost - _LEAST_GAIN:
                return
            free, cost, settled = [*free, added], lower, 1
            while settled < len(free):  # take out the oldest, until each has come back in its own place
                lower, added = self._best_addition(fixed + free[1:])
                if lower < cost - _LEAST_GAIN / 10:
                    free, cost, settled = [*free[1:], added], lower, 1
                else:
                    free, settled = [*free[1:], free[0]], settled + 1
            yield fixed + free

    def _best_addition(self, chosen: list[int]) -> tuple[float, int]:
        flags, likelihood = self.flags, self.likelihood
        fit = likelihood.fit(flags[chosen], _RIDGE)
        slopes, curvature = flags @ likelihood.gradient(fit.scores)[0], likelihood.curvature(fit.scores)[0]
        design = np.vstack([np.ones(flags.shape[1]), flags[chosen]])
        explained = np.linalg.solve(fit.factors[0], (design * curvature) @ flags.T) ** 2
        gains = slopes**2 / (flags @ curvature - explained.sum(axis=0) + _RIDGE)
        gains[chosen], gains[slopes * self.signs < 0] = 0, 0
        best = np.inf, -1
        for index in np.argsort(-gains, kind="stable")[: min(_SHORTLIST, np.count_nonzero(gains))].tolist():
            trial = likelihood.fit(flags[[*chosen, index]], _RIDGE, fit.coefficients)
            if (trial.coefficients[0, 1:] * self.signs[[*chosen, index]] >= 0).all():
                best = min(best, (_cost(trial), index))
        return best


def _program(conditions: list[Expression], flags: Array, likelihood: Binary) -> Program:
    """Whole points in about the ratios of the free weights, times one unit of log-odds."""
    free = likelihood.fit(flags, _RIDGE).coefficients[0]
    if not conditions:
        return Program(round(float(free[0]), 2) + 0.0)
    sizes = np.abs(free[1:]) / (np.abs(free[1:]).max() or 1)
    scales = np.arange(1, MOST_POINTS + 0.5, 0.1)
    options = np.unique(np.rint(np.outer(scales, sizes)).clip(1, MOST_POINTS), axis=0)
    options *= np.where(free[1:] < 0, -1, 1)
    fits = [likelihood.fit((points @ flags)[None], _RIDGE * points @ points) for points in options]
    # Larger numbers are harder to add up, so they have to earn their place too.
    best = np.argmin([_cost(fit) for fit in fits] + _LEAST_GAIN / 2 * np.abs(options).max(axis=1))
    intercept, unit = fits[best].coefficients[0].tolist()
    short = shorten(unit, 0.01 * abs(unit))
    shares = np.average(flags, axis=1, weights=likelihood.weight)
    intercept += (unit - short) * float(options[best] @ shares)
    terms = []
    for points, condition, share in zip(options[best].tolist(), conditions, shares.tolist(), strict=True):
        weight = float(Decimal(repr(short)) * int(points))
        if weight < 0 and (opposite := _negation(condition)):  # adding is easier than subtracting
            intercept, weight, condition, share = intercept + weight, -weight, opposite, 1 - share
        terms.append(Term(weight, condition, weight * share))
    return Program(round(intercept, 2) + 0.0, tuple(sorted(terms, key=lambda term: -term.weight)))


def _negation(condition: Expression) -> Expression | None:
    """Only of a comparison of inputs: where a function is undefined, it and its opposite are both false."""
    match condition:
        case Apply(primitive, (Input(), Input() | Const()) as arguments) if primitive in _OPPOSITES:
            return Apply(_OPPOSITES[primitive], arguments)
    return None
