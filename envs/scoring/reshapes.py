"""The moves that bring in a constant: f(x, c), f(k*x) and f(x - c). They make up for offsets and units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from compose.envs.grammar import CONSTANT_CHARGE, SCALING_CHARGE, Grammar
from compose.envs.rules import CONSTANT
from compose.envs.scoring.blocks import Block, Group, tiled
from compose.primitives.expression import Expression, apply
from compose.primitives.kinds import Array, Kind
from compose.primitives.operators import GREATER, LESS, MULTIPLY, SUBTRACT
from compose.primitives.spec import Primitive

_QUANTILES = np.array([0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9])
_RATES = np.array([-2, -0.7, 0.7, 2], np.float32)  # of exp(k*x) and its like, over the spread of x


class Reshapes(NamedTuple):
    """The primitives for which a constant makes a new function, as measured by calling them."""

    with_constant: list[Primitive]  # f(x, c), for quantiles c
    with_rate: list[Primitive]  # f(k*x), where that is more than a rescaled f(x)
    with_centre: list[Primitive]  # f(x - median)

    @staticmethod
    def of(grammar: Grammar, kind: Kind) -> Reshapes:
        if kind.shape != "scalar":
            return Reshapes([], [], [])
        found = Reshapes([SUBTRACT, GREATER, LESS], [], [])
        for primitive in grammar.primitives:
            slots = (*primitive.operands, primitive.result)
            if primitive.parameters or any(s.shape == "vector" or s.column or s.tag for s in slots):
                continue
            habits = grammar.habits(primitive)
            if len(primitive.operands) == 1:
                scale_matters = habits.joint_power is None and not habits.logarithmic
                (found.with_rate if scale_matters else found.with_centre).append(primitive)
            elif len(primitive.operands) == 2 and habits.powers[1] is None and not habits.shifts:
                legal = habits.takes_constant[1] and grammar.result(primitive, (kind, CONSTANT))
                found.with_constant.extend([primitive] if legal else [])
        return found

    def blocks(self, built: Expression, values: Array, grammar: Grammar) -> list[Block]:
        """Charges are those beyond the built value's."""
        if not any(self):
            return []
        ordered, places = np.sort(values), (_QUANTILES * (len(values) - 1)).astype(np.intp)
        points = (ordered[places] + ordered[places + 1]) / 2
        rates, centre = _RATES / (points[-1] - points[0]), points[len(points) // 2]
        pairs = (tiled(values, len(points)), points.repeat(len(values)))
        scaled = (rates[:, None] * values).ravel()
        results = [primitive(*pairs) for primitive in self.with_constant]
        results += [primitive(scaled) for primitive in self.with_rate]
        results += [primitive(values - centre) for primitive in self.with_centre]
        charges = [grammar.move_charge(f) + CONSTANT_CHARGE for f in self.with_constant for _ in points]
        charges += [grammar.move_charge(f) + SCALING_CHARGE for f in self.with_rate for _ in rates]
        charges += [grammar.move_charge(f) + SCALING_CHARGE for f in self.with_centre]

        def build(index: int) -> Expression:
            which, point = divmod(index, len(points))
            if which < len(self.with_constant):
                return apply(self.with_constant[which], built, points[point])
            index -= len(points) * len(self.with_constant)
            which, rate = divmod(index, len(rates))
            if which < len(self.with_rate):
                return apply(self.with_rate[which], apply(MULTIPLY, rates[rate], built))
            return apply(
                self.with_centre[index - len(rates) * len(self.with_rate)], apply(SUBTRACT, built, centre)
            )

        block = np.concatenate(results, dtype=np.float32).reshape(-1, len(values))
        return [Block(Group.CONSTANT, block, np.array(charges), build)]
