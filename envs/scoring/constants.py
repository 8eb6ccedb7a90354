"""Tune the constants inside a term. Only finite differences and scans, so any expert's function works."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from compose.envs.likelihoods.logistic import fit_logistic
from compose.envs.problem import Problem
from compose.envs.scoring.objectives import Objective, assess
from compose.primitives.expression import (
    Apply,
    Const,
    Expression,
    evaluate,
    with_constants,
)
from compose.primitives.kinds import Array, Choices, Parameter, Setting

FLIPS = 0.03  # the share of wrong labels that tuning allows for
_RIDGE = 0.004
_STRIDES = np.array([1, 0.6, 0.35, 0.2, 0.1, 0.04, 0.015])
_FULL_STEP_BONUS = np.array([3, 0, 0, 0, 0, 0, 0])  # nats: near the optimum the smooth fit knows best
_NUDGES = np.array([0.5, 0.7, 0.85, 0.93, 0.97, 1, 1.03, 1.07, 1.18, 1.4, 2])


def tune(expression: Expression, problem: Problem, objective: Objective) -> Expression:
    """The same expression with better constants. `problem.offset` holds whatever else is in the sum."""
    places = constant_places(expression)
    values: list[Setting] = [node.arguments[index].value for node, index, _ in places]  # type: ignore[union-attr]
    stepped = [number for number, (_, _, is_step) in enumerate(places) if is_step]
    for number in stepped * min(len(stepped), 2):
        values = _scan(expression, values, number, problem, objective)
    smooth = [number for number in range(len(places)) if number not in stepped]
    if smooth:
        values = _descend(expression, values, smooth, problem, objective)
    return with_constants(expression, values) if places else expression


def constant_places(node: Expression, compared: bool = False) -> list[tuple[Apply, int, bool]]:
    """Each constant's parent and position, and whether the term moves in steps as the constant changes."""
    if not isinstance(node, Apply):
        return []
    compared = compared or node.primitive.result.shape == "flag"
    places = []
    for index, argument in enumerate(node.arguments):
        if isinstance(argument, Const):
            places.append((node, index, compared or isinstance(node.primitive.arguments[index], Parameter)))
        else:
            places += constant_places(argument, compared)
    return places


def _variants(
    expression: Expression, values: list[Setting], free: Sequence[int], problem: Problem
) -> Callable[[Array], Array]:
    """A function from (trials, free constants) to the term's (trials, rows).

    Primitives are row-wise, so all the trials go through in one pass, laid end to end.
    """
    numbers = count()

    def prepare(node: Expression) -> Expression | Callable[[Array], Any]:
        """A function of the trials; or the node itself, if no free constant reaches it."""
        if isinstance(node, Const):
            if (number := next(numbers)) not in free:
                return Const(values[number])
            return lambda trials: trials[:, free.index(number)].repeat(problem.rows)
        if not isinstance(node, Apply):
            return node
        parts: list[Any] = [prepare(argument) for argument in node.arguments]
        if not any(map(callable, parts)):
            return Apply(node.primitive, tuple(parts))
        supplies = list(map(supply, parts))
        return lambda trials: node.primitive(*[given(trials) for given in supplies]).astype(
            np.float64, copy=False
        )

    def supply(part: Expression | Callable[[Array], Any]) -> Callable[[Array], Any]:
        if callable(part):
            return part
        fixed = evaluate(part, problem.inputs)
        return lambda trials: fixed if isinstance(part, Const) else np.concatenate([fixed] * len(trials))

    whole = supply(prepare(expression))
    return lambda trials: whole(trials).reshape(len(trials), problem.rows)


def _scan(
    expression: Expression, values: list[Setting], number: int, problem: Problem, objective: Objective
) -> list[Setting]:
    """Try a grid for one constant, and take the middle of the best stretch."""
    node, index, _ = constant_places(with_constants(expression, values))[number]
    slot, now = node.primitive.arguments[index], values[number]
    options: list[Setting]
    if isinstance(slot, Parameter):
        options = list(dict.fromkeys([now, *slot.grid(13), *_near(slot, now)]))
        trials = [
            with_constants(expression, [*values[:number], option, *values[number + 1 :]])
            for option in options
        ]
        seen: dict[Expression, Array] = {}
        block = np.array([_or_undefined(trial, problem, seen) for trial in trials])
    else:
        if node.primitive.result.shape == "flag" and len(node.arguments) == 2:
            levels = np.unique(evaluate(node.arguments[1 - index], problem.inputs))
            cuts = 0.5 * (levels[1:] + levels[:-1])
            here = int(np.searchsorted(cuts, float(now)))
            stride = len(cuts) // 16 + 1
            near = np.arange(here - stride, here + stride + 1, stride // 12 + 1)
            grid = np.union1d(
                cuts[np.r_[near[(near >= 0) & (near < len(cuts))], 0 : len(cuts) : stride]], [now]
            )
        else:
            grid = float(now) * _NUDGES
        options = grid.tolist()
        block = _variants(expression, values, [number], problem)(grid[:, None])
    promise = assess(objective, block)
    best = np.flatnonzero(promise >= promise.max() - 1e-6)
    return [
        *values[:number],
        options[best[0 if isinstance(slot, Parameter) else len(best) // 2]],
        *values[number + 1 :],
    ]


@lru_cache(maxsize=1024)
def _near(parameter: Parameter, value: Setting) -> list[Setting]:
    """Values of a range around `value`, finer than the search's grid."""
    if isinstance(parameter.domain, Choices):
        return []
    fine = [parameter.at(position) for position in np.linspace(0, 1, 201)]
    place = bisect_left(fine, value)
    return fine[max(place - 4, 0) : place + 5]


def _or_undefined(expression: Expression, problem: Problem, seen: dict[Expression, Array]) -> Array:
    """Some parameter values do not suit a short vector; those simply lose."""
    try:
        return evaluate(expression, problem.inputs, seen)
    except ValueError:
        return np.full(problem.rows, np.nan)


def _descend(
    expression: Expression, values: list[Setting], free: Sequence[int], problem: Problem, objective: Objective
) -> list[Setting]:
    """Box-Tidwell steps: fit the term together with its derivatives, whose weights then say how far to go."""
    variants = _variants(expression, values, free, problem)
    point = best = np.array([values[number] for number in free], dtype=np.float64)
    lowest, start, rows = np.inf, None, problem.rows
    for _ in range(6):
        nudges = 1e-5 * np.abs(point) + 1e-300
        block = variants(point + np.eye(len(free) + 1, len(free), -1) * nudges)
        block[1:] = (block[1:] - block[0]) / nudges[:, None]
        # Quantiles, because a ratio's few huge values must not set the scale.
        block -= np.sort(block, axis=1)[:, rows // 2, None]
        sizes = np.sort(np.abs(block), axis=1)
        scales = sizes[:, 2 * rows // 3] + 0.01 * sizes[:, -1 - rows // 20] + 1e-9 * sizes[:, -1] + 1e-300
        if not np.isfinite(scales).all():
            break
        block /= scales[:, None]
        plain = fit_logistic(block[:1], problem, _RIDGE, start, FLIPS)
        if not (loss := plain.loss + 0.5 * _RIDGE * plain.coefficients[1] ** 2) < lowest:
            break
        best, lowest, start = point, loss, plain.coefficients
        joint = fit_logistic(block, problem, _RIDGE, start, FLIPS)
        if plain.loss - joint.loss < 0.1:
            break
        # Far from the optimum the term's own weight may vanish or flip, so try many lengths of step.
        slope = np.copysign(max(abs(joint.coefficients[1]), 0.05 * abs(start[1])), start[1])
        trials = point + _STRIDES[:, None] * (joint.coefficients[2:] / scales[1:] * scales[0] / slope)
        point = trials[(assess(objective, variants(trials)) + _FULL_STEP_BONUS).argmax()]
    tuned = dict(zip(free, best.tolist(), strict=True))
    return [tuned.get(number, value) for number, value in enumerate(values)]
