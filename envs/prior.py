"""A field's habits, as plain data: which move tends to follow which steps, and with what parameters."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import log
from pathlib import Path

import numpy as np

from compose.envs.building_blocks import Pattern
from compose.primitives.expression import Apply, Const, Expression
from compose.primitives.kinds import Array, Choices, Parameter, Range, Setting
from compose.primitives.spec import Primitive

SHIPPED = Path(__file__).with_name("shipped_prior.json")
# The share of each choice that stays as if nothing were learnt. Where the habits are wrong, a move then
# costs at most -log(DOUBT) more; where they are right, it saves little less than it could.
DOUBT = 0.15
_BANDWIDTH = 0.06  # of a range: how far a value that was seen vouches for its neighbours
_UNSEEN_VALUES = 4  # the flat prior over a parameter counts as this many values

Weights = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Prior:
    """With no arguments it knows nothing, and every move is as likely as the library alone makes it.

    Args:
        weights: By a cue and then a mark of the move, what is added to the move's log odds. See `Odds`.
        values: By "primitive.parameter", the values that it took.
        blocks: By name, the chains that count as one move.
        hedges: Rival sets of weights. All start out as likely as `weights`, and each step of a chain shifts
            the belief to those that foresaw it. So a chain is never much dearer than under the best of them.
    """

    weights: Weights = field(default_factory=dict)
    values: Mapping[str, Sequence[Setting]] = field(default_factory=dict)
    blocks: Mapping[str, Pattern] = field(default_factory=dict)
    hedges: Sequence[Weights] = ()

    def density(self, primitive: Primitive, settings: Sequence[Setting]) -> float:
        """How many times likelier these settings are than under a flat prior."""
        ratio = 1.0
        for parameter, value in zip(primitive.parameters, settings, strict=True):
            seen = [
                v for v in self.values.get(f"{primitive.name}.{parameter.name}", ()) if parameter.admits(v)
            ]
            if seen and parameter.admits(value):
                learnt = (_UNSEEN_VALUES + _votes(parameter, value, seen)) / (_UNSEEN_VALUES + len(seen))
                ratio *= DOUBT + (1 - DOUBT) * learnt
        return ratio


@cache
def shipped_prior() -> Prior:
    """The habits of signal processing at large, over traits alone. `benchmarks.practice` learns them."""
    return Prior(json.loads(SHIPPED.read_bytes()))


def log_odds(weights: Weights, cues: Sequence[str], moves: Sequence[Sequence[str]]) -> Array:
    """(cues, moves): what each cue adds for each move, given as its marks."""
    marks = [*dict.fromkeys(mark for move in moves for mark in move)]
    rows = (weights.get(cue, {}) for cue in cues)
    table = np.array([[row.get(mark, 0.0) for mark in marks] for row in rows])
    return table @ np.array([[mark in move for move in moves] for mark in marks], np.float64)


def _votes(parameter: Parameter, value: Setting, seen: list[Setting]) -> float:
    if isinstance(parameter.domain, Choices):
        return len(parameter.domain.values) * seen.count(value)
    places = np.array([position(parameter, each) for each in seen])
    gaps = (np.concatenate([places, -places, 2 - places]) - position(parameter, value)) / _BANDWIDTH
    return float(np.exp(-0.5 * gaps**2).sum() / (_BANDWIDTH * np.sqrt(2 * np.pi)))


def position(parameter: Parameter, value: Setting) -> float:
    """How far through its domain a value lies, from 0 to 1."""
    if not isinstance(domain := parameter.domain, Range):
        return (domain.values.index(value) + 0.5) / len(domain.values)
    if domain.log:
        return log(float(value) / domain.low) / log(domain.high / domain.low)
    return (float(value) - domain.low) / (domain.high - domain.low)


def main_operand(node: Apply) -> Expression:
    """The operand that a move is taken to follow: the longest, and of equals the first."""
    return max(node.arguments, key=lambda argument: 0 if isinstance(argument, Const) else argument.size)


def settings_of(node: Apply) -> tuple[Setting, ...]:
    pairs = zip(node.primitive.arguments, node.arguments, strict=True)
    return tuple(a.value for slot, a in pairs if isinstance(slot, Parameter) and isinstance(a, Const))
