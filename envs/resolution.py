"""How finely a primitive's parameters must be tried, measured by running it on noise."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array, Choices, Setting
from compose.primitives.probe import quietly
from compose.primitives.spec import Primitive

Settings = tuple[Setting, ...]

# Outputs that correlate this well stand in for each other until a gain shows. For reductions it lets windows
# overlap by half. A step on a vector must be nearer, since a filter's edge lets in what is loud beside it.
_ALIKE = {"scalar": 0.5, "flag": 0.5, "vector": 0.72}
_VALUES = 96  # of each output, from each sort of noise: correlations are then good to about 0.1


def coarse_to_fine(primitive: Primitive, width: int, grid: Sequence[Settings]) -> tuple[list[Settings], int]:
    """The grid's settings that suit this width, each as unlike those before it as possible, and how many
    of them are enough to stand in for all.
    """
    if len(grid) == 1:
        return list(grid), 1
    # Primitives compare by name, so the function is part of the key.
    return _measured(primitive, primitive.function, width, tuple(grid))


@lru_cache(maxsize=512)
def _measured(
    primitive: Primitive, _: Any, width: int, grid: tuple[Settings, ...]
) -> tuple[list[Settings], int]:
    outputs = _outputs(primitive, width, grid)
    if not outputs:
        return [], 0
    usable, values = list(outputs), np.nan_to_num(np.array(list(outputs.values())), posinf=0, neginf=0)
    values -= values.mean(axis=2, keepdims=True)
    values /= np.linalg.norm(values, axis=2, keepdims=True) + 1e-300
    alike = np.abs(values.transpose(1, 0, 2) @ values.transpose(1, 2, 0)).min(axis=0)
    # The expert listed each choice for a reason, so none stands in for another.
    for index, parameter in enumerate(primitive.parameters):
        if isinstance(parameter.domain, Choices):
            chosen = np.array([parameter.domain.values.index(settings[index]) for settings in usable])
            alike *= chosen[:, None] == chosen
    order: list[int] = []
    least = _ALIKE[primitive.result.shape]
    nearest = np.zeros(len(usable))
    covers = (alike >= least) | np.eye(len(usable), dtype=bool)
    while (bare := nearest < least).any():  # the greedy cover
        order.append(int(((covers & bare) * (1 + alike)).sum(axis=1).argmax()))
        nearest = np.maximum(nearest, alike[order[-1]])
        nearest[order[-1]] = np.inf
    enough = len(order)
    while len(order) < min(2 * enough, len(usable)):
        order.append(int(nearest.argmin()))
        nearest = np.maximum(nearest, alike[order[-1]])
        nearest[order[-1]] = np.inf
    return [usable[index] for index in order], enough


def _outputs(primitive: Primitive, width: int, grid: Sequence[Settings]) -> dict[Settings, Array]:
    """For each setting that works, (2, values): its output on white noise and on random walks."""
    rng = np.random.default_rng(0)
    rows = max(4 * _VALUES // width, 2) if primitive.result.shape == "vector" else _VALUES
    operands = []
    for slot in primitive.operands:
        white = rng.standard_normal((rows, width), np.float32)
        both = np.concatenate([white, white.cumsum(axis=1)])
        operands.append(both if slot.shape == "vector" else both[:, 0].copy())
    outputs = {}
    with quietly():
        for settings in grid:
            try:
                result = primitive(*primitive.arrange(operands, settings)).reshape(2, -1)
            except (ComposeError, ValueError):
                continue  # this setting does not suit the width
            if result.size:
                # Settings may give different widths, so each output is sampled at the same shares of its own.
                outputs[settings] = result[:, np.linspace(0, result.shape[1] - 1, 4 * _VALUES).astype(int)]
    return {settings: result.astype(np.float64) for settings, result in outputs.items()}
