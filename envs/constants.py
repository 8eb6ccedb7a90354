"""Tune the constants inside a term. Only finite differences and scans, so any expert's function works."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from compose.envs.logistic import fit_logistic
from compose.envs.objectives import Objective, assess
from compose.envs.problem import Problem
from compose.primitives.expression import (
    Apply,
    Const,
    Expression,
    Input,
    evaluate,
    input_names,
    with_constants,
)
from compose.primitives.kinds import Array, Parameter, Setting

FLIPS = 0.03  # the share of wrong labels that tuning allows for
_RIDGE = 0.004
_NUDGES = np.array([0.5, 0.7, 0.85, 0.93, 0.97, 1, 1.03, 1.07, 1.18, 1.4, 2])


def tune(expression: Expression, problem: Problem, objective: Objective) -> Expression:
    """The same expression with better constants. `problem.offset` holds whatever else is in the sum."""
    places = _places(expression)
    values: list[Setting] = [node.arguments[index].value for node, index, _ in places]  # type: ignore[union-attr]
    stepped = [number for number, (_, _, is_step) in enumerate(places) if is_step]
    for number in stepped * min(len(stepped), 2):
        values = _scan(expression, values, number, problem, objective)
    smooth = [number for number in range(len(places)) if number not in stepped]
    if smooth:
        values = _descend(expression, values, smooth, problem)
    return with_constants(expression, values) if places else expression


def _places(node: Expression, compared: bool = False) -> list[tuple[Apply, int, bool]]:
    """Each constant's parent and position, and whether the term moves in steps as the constant changes."""
    if not isinstance(node, Apply):
        return []
    compared = compared or node.primitive.result.shape == "flag"
    places = []
    for index, argument in enumerate(node.arguments):
        if isinstance(argument, Const):
            places.append((node, index, compared or isinstance(node.primitive.arguments[index], Parameter)))
        else:
            places += _places(argument, compared)
    return places


def _variants(
    expression: Expression, values: list[Setting], free: Sequence[int], trials: Array, problem: Problem
) -> Array:
    """(trials, rows): the term under each line of `trials`, in one pass, since primitives are row-wise."""
    numbers = count()

    def template(node: Expression) -> Expression:
        if isinstance(node, Apply):
            return Apply(node.primitive, tuple(map(template, node.arguments)))
        if isinstance(node, Const):
            number = next(numbers)
            return Input(f"#{number}") if number in free else Const(values[number])
        return node

    inputs = {name: np.concatenate([problem.inputs[name]] * len(trials)) for name in input_names(expression)}
    inputs |= {f"#{number}": trials[:, column].repeat(problem.rows) for column, number in enumerate(free)}
    return evaluate(template(expression), inputs).reshape(len(trials), problem.rows)


def _scan(
    expression: Expression, values: list[Setting], number: int, problem: Problem, objective: Objective
) -> list[Setting]:
    """Try a grid for one constant, and take the middle of the best stretch."""
    node, index, _ = _places(with_constants(expression, values))[number]
    slot, now = node.primitive.arguments[index], values[number]
    options: list[Setting]
    if isinstance(slot, Parameter):
        options = list(dict.fromkeys([now, *slot.grid(21)]))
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
        block = _variants(expression, values, [number], grid[:, None], problem)
    promise = assess(objective, block)
    best = np.flatnonzero(promise >= promise.max() - 1e-6)
    return [
        *values[:number],
        options[best[0 if isinstance(slot, Parameter) else len(best) // 2]],
        *values[number + 1 :],
    ]


def _or_undefined(expression: Expression, problem: Problem, seen: dict[Expression, Array]) -> Array:
    """Some parameter values do not suit a short vector; those simply lose."""
    try:
        return evaluate(expression, problem.inputs, seen)
    except ValueError:
        return np.full(problem.rows, np.nan)


def _descend(
    expression: Expression, values: list[Setting], free: Sequence[int], problem: Problem
) -> list[Setting]:
    """Box-Tidwell steps: fit the term together with its derivatives, whose weights then say how far to go."""
    point = best = np.array([values[number] for number in free], dtype=np.float64)
    lowest, start = np.inf, None
    for _ in range(6):
        steps = 1e-5 * np.abs(point) + 1e-300
        block = _variants(expression, values, free, point + np.vstack([0 * steps, np.diag(steps)]), problem)
        block[1:] = (block[1:] - block[0]) / steps[:, None]
        # Medians, because a ratio's few huge values must not set the scale.
        block -= np.partition(block, problem.rows // 2, axis=1)[:, problem.rows // 2, None]
        sizes = np.abs(block)
        scales = (
            np.partition(sizes, 2 * problem.rows // 3, axis=1)[:, 2 * problem.rows // 3]
            + 0.02 * sizes.mean(axis=1)
            + 1e-300
        )
        block /= scales[:, None]
        loss = np.inf
        if np.isfinite(block).all():
            plain = fit_logistic(block[:1], problem, _RIDGE, start, FLIPS)
            loss = plain.loss + 0.5 * _RIDGE * plain.coefficients[1] ** 2
        if not loss < lowest:
            point = best + 0.3 * (point - best)
            continue
        best, lowest, start = point, loss, plain.coefficients
        joint = fit_logistic(block, problem, _RIDGE, start, FLIPS)
        point = point + joint.coefficients[2:] / scales[1:] / (joint.coefficients[1] / scales[0])
        if plain.loss - joint.loss < 0.1 or not np.isfinite(point).all():
            break
    tuned = dict(zip(free, best.tolist(), strict=True))
    return [tuned.get(number, value) for number, value in enumerate(values)]
