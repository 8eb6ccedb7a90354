"""Every legal extension of an expression, as blocks of candidates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from compose.envs.rules import CONSTANT, CONSTANT_CHARGE, OPERATOR_CHARGE, Rules
from compose.envs.scoring import kernel
from compose.envs.scoring.blocks import BLOCK_VALUES, Block, Group, stacked_call
from compose.envs.scoring.families import Bank, Family
from compose.envs.scoring.objectives import LogLoss, Objective
from compose.primitives.expression import Apply, Expression, Input, apply, is_flag
from compose.primitives.kinds import Array, Kind
from compose.primitives.operators import ADD, GREATER, LESS, MULTIPLY, SUBTRACT
from compose.primitives.spec import Primitive
from compose.primitives.units import same_dimension

_QUANTILES = np.array([0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9])
_RATES = np.array([-2, -0.7, 0.7, 2], np.float32)  # of exp(k*x) and its like, over the spread of x
_SCALING = CONSTANT_CHARGE + OPERATOR_CHARGE  # the charge for "k*"
_BLENDED = 160  # operands from the head of the bank
_ALONE, _CONSTANT, _BLEND, _MATCHED, _PAIRED = range(5)  # lanes; each place of a primitive has a paired one
_PAIRED_LANES = 7


class Takers(NamedTuple):
    """The primitives for which a constant makes a new function."""

    constant: list[Primitive]  # f(x, c), for quantiles c
    rate: list[Primitive]  # f(k*x), where that is more than a rescaled f(x)
    charges: Array  # of all those moves, in that order

    @staticmethod
    def of(constant: list[Primitive], rate: list[Primitive], rules: Rules) -> Takers:
        charges = [rules.move_charge(item) + CONSTANT_CHARGE for item in constant for _ in _QUANTILES]
        charges += [rules.move_charge(item) + _SCALING for item in rate for _ in _RATES]
        return Takers(constant, rate, np.array(charges))


class _Addable(NamedTuple):
    """The bank's operands that may be scaled and then added to an expression. Plain inputs come first."""

    operands: list[Expression]
    stack: Array  # (operands, rows)
    charges: Array
    takers: list[Primitive]  # f(x, k*y) is new for these
    inputs: Array  # (inputs, rows), each divided by its magnitude
    magnitudes: Array
    matched_charges: Array


class _Plan(NamedTuple):
    """The moves for one kind of expression, worked out once a game."""

    families: list[tuple[int, Family]]  # each with its lane
    takers: Takers
    addable: _Addable | None
    shares: tuple[float, ...]  # of a shortlist, for each lane


class Extender:
    """Applies the library to an expression. Constants make up for columns' offsets and units."""

    def __init__(self, bank: Bank) -> None:
        self.bank, self.board, self.rules = bank, bank.board, bank.rules
        self._rows = self.board.problem.rows
        self._places = (_QUANTILES * (self._rows - 1)).astype(np.intp)
        self._plans: dict[object, _Plan] = {}

    def plan(self, current: Expression) -> _Plan:
        kind = self.rules.kind(current)
        name = (
            current.name if isinstance(current, Input) and current.name in self.rules.bound_inputs else None
        )
        if (kind, name) not in self._plans:
            if len(self._plans) > 64:
                self._plans.clear()
            self._plans[kind, name] = self._plan(kind, name)
        return self._plans[kind, name]

    def _plan(self, kind: Kind, name: str | None) -> _Plan:
        families = self.bank.families(kind, name)
        places = list(dict.fromkeys((family.primitive, family.place) for family in families if family.arrays))
        laned = [
            (_PAIRED + places.index((f.primitive, f.place)) % _PAIRED_LANES if f.arrays else _ALONE, f)
            for f in families
        ]
        free = self.board.objective.composes_freely and not kind.width
        with_constant, with_rate, with_factor = [SUBTRACT, GREATER, LESS], [], []
        for primitive in self.rules.primitives:
            slots = (*primitive.operands, primitive.result)
            if primitive.parameters or any(
                slot.shape == "vector" or slot.column or slot.tag for slot in slots
            ):
                continue
            habits = self.rules.habits(primitive)
            if len(primitive.operands) == 1 and habits.joint_power is None and not habits.logarithmic:
                with_rate.append(primitive)
            elif (
                len(primitive.operands) == 2
                and habits.powers[1] is None
                and self.rules.result(primitive, (kind, CONSTANT))
            ):
                with_factor.append(primitive)
                if habits.takes_constant[1] and not habits.shifts:
                    with_constant.append(primitive)
        if not free or kind.shape == "flag":
            with_constant, with_rate, with_factor = [], [], []
        addable = self._addable(kind, with_factor) if free else None
        alone = sum(not family.arrays for family in families)
        shares = [min(alone, 4 + 12 * bool(kind.width)), 3 * bool(with_constant), 5 * bool(addable)]
        shares += [3 * bool(addable and with_factor), *[3] * min(len(places), _PAIRED_LANES)]
        # Taking the primitives in turn on each part of the bank keeps that part in the cache.
        laned.sort(key=lambda item: int(item[1].choices[0].sum()) // max(BLOCK_VALUES // self._rows, 1))
        takers = Takers.of(with_constant, with_rate, self.rules)
        return _Plan(laned, takers, addable, tuple(share / max(sum(shares), 1) for share in shares))

    def _addable(self, kind: Kind, takers: list[Primitive]) -> _Addable | None:
        bank = self.bank
        indices = bank.where(
            [not other.width and same_dimension(kind.unit, other.unit) for other in bank.kinds]
        )
        indices = indices[:_BLENDED]
        if not len(indices):
            return None
        operands, stack = (
            [bank.operands[index] for index in indices],
            bank.stack(indices).reshape(-1, self._rows),
        )
        charges = bank.charges[indices] + (_SCALING + OPERATOR_CHARGE)
        inputs = sum(not isinstance(operand, Apply) for operand in operands)
        magnitudes = np.abs(stack[:inputs]).sum(axis=1)
        matched = np.tile(charges[:inputs], len(takers))
        return _Addable(
            operands, stack, charges, takers, stack[:inputs] / magnitudes[:, None], magnitudes, matched
        )

    def blocks(self, current: Expression, objective: Objective) -> Iterator[Block]:
        plan = self.plan(current)
        small = self.constants(current, plan.takers)
        if isinstance(objective, LogLoss) and plan.addable:
            small += self._scaled(current, plan.addable, objective)
        return chain(small, self.applications(current, plan.families))

    def applications(self, current: Expression, families: Sequence[tuple[int, Family]]) -> Iterator[Block]:
        """The moves that need no new constant."""
        values = self.board.values(current)
        width = values.shape[1] if values.ndim == 2 else 0
        tiles = {(1, False): values}
        # One candidate each, so they share a block.
        reshapes = [f for lane, f in families if not (lane or width or f.primitive.result.shape == "vector")]
        if reshapes:
            results = [f.primitive(*f.primitive.arrange([values], f.settings)) for f in reshapes]
            charges = np.concatenate([family.charges for family in reshapes])
            block = np.array(results, np.float32)
            yield Block(
                _ALONE, Group.RESHAPE, block, charges, lambda index: reshapes[index].build(current, 0)
            )
        for lane, family in families:
            if not lane and family in reshapes:
                continue
            count, primitive, by_row = len(family.charges), family.primitive, family.by_row
            if (tile := tiles.get((count, by_row))) is None:
                tile = values.repeat(count) if by_row else values[None].repeat(count, axis=0)
                tile = tiles[count, by_row] = tile.reshape(-1, *values.shape[1:])
            operands = list(family.arrays)
            operands.insert(family.place, tile)
            arguments = primitive.arrange(operands, family.settings)
            group = Group.COMPOSED if lane else Group.RESHAPE
            build = partial(family.build, current)
            yield Block(
                lane, group, stacked_call(primitive, arguments, count, by_row), family.charges, build, width
            )

    def constants(self, current: Expression, takers: Takers) -> list[Block]:
        """f(x, c) for quantiles c, and f(k*x) for a few rates k."""
        if not len(takers.charges):
            return []
        values = self.board.values(current)
        ordered = values.copy()
        ordered.sort()
        points = (ordered[self._places] + ordered[self._places + 1]) / 2
        rates = _RATES / (points[-1] - points[0])
        operands = (values[None].repeat(len(points), axis=0).ravel(), points.repeat(self._rows))
        scaled = (rates[:, None] * values).ravel()
        results = [primitive(*operands) for primitive in takers.constant]
        results += [primitive(scaled) for primitive in takers.rate]

        def build(index: int) -> Expression:
            which, point = divmod(index, len(points))
            if which < len(takers.constant):
                return apply(takers.constant[which], current, points[point])
            which, rate = divmod(index - len(points) * len(takers.constant), len(rates))
            return apply(takers.rate[which], apply(MULTIPLY, rates[rate], current))

        block = np.concatenate(results, dtype=np.float32).reshape(-1, self._rows)
        return [Block(_CONSTANT, Group.CONSTANT, block, takers.charges, build)]

    def _scaled(self, current: Expression, addable: _Addable, objective: LogLoss) -> list[Block]:
        """x + k*y with the k of a joint fit, and f(x, k*y) with the k that matches their magnitudes."""
        values, operands = self.board.values(current), addable.operands

        def build(primitives: list[Primitive], factors: Array, index: int) -> Expression:
            which, index = divmod(index, len(factors))
            number = apply(MULTIPLY, 1, current) if is_flag(current) else current
            return apply(primitives[which], number, apply(MULTIPLY, factors[index], operands[index]))

        factors, result = np.empty(len(operands), np.float32), np.empty_like(addable.stack)
        kernel.blend(values, addable.stack, objective.residual, objective.curvature, factors, result)
        blocks = [Block(_BLEND, Group.SCALED, result, addable.charges, partial(build, [ADD], factors))]
        if len(addable.matched_charges):
            magnitude = np.abs(values).sum()
            pair = (
                values[None].repeat(len(addable.inputs), axis=0).ravel(),
                (magnitude * addable.inputs).ravel(),
            )
            result = np.concatenate([primitive(*pair) for primitive in addable.takers], dtype=np.float32)
            matched = partial(build, addable.takers, magnitude / addable.magnitudes)
            blocks.append(
                Block(
                    _MATCHED, Group.SCALED, result.reshape(-1, self._rows), addable.matched_charges, matched
                )
            )
        return blocks
