"""Every legal extension of an expression, as blocks of candidates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from compose.envs import kernel
from compose.envs.blocks import BLOCK_VALUES, Block, Group, stacked_call
from compose.envs.families import Bank, Family
from compose.envs.objectives import LogLoss, Objective
from compose.envs.rules import CONSTANT, CONSTANT_CHARGE, OPERATOR_CHARGE
from compose.primitives.expression import Apply, Expression, Input, apply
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


class _Plan(NamedTuple):
    """The moves for one kind of expression, worked out once a game."""

    families: list[tuple[int, Family]]  # each with its lane
    with_constant: list[Primitive]  # f(x, c) is new for these
    with_rate: list[Primitive]  # f(k*x) is more than a rescaled f(x)
    with_factor: list[Primitive]  # f(x, k*y) is new
    addable: Array  # the bank's operands that may be scaled and added
    inputs: int  # how many of those are plain inputs
    shares: tuple[float, ...]  # of a shortlist, for each lane


class Extender:
    """Applies the library to an expression. Real columns are not centred and carry units, hence the constants."""

    def __init__(self, bank: Bank) -> None:
        self.bank, self.board, self.rules = bank, bank.board, bank.rules
        self._rows = self.board.problem.rows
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
        addable = self.bank.where(
            [free and not k.width and same_dimension(kind.unit, k.unit) for k in self.bank.kinds]
        )
        addable = addable[:_BLENDED]
        inputs = sum(not isinstance(self.bank.operands[index], Apply) for index in addable[:64])
        alone = sum(not family.arrays for family in families)
        shares = [min(alone, 4 + 12 * bool(kind.width)), 3 * bool(with_constant), 5 * bool(len(addable))]
        shares += [3 * bool(inputs and with_factor), *[3] * min(len(places), _PAIRED_LANES)]
        total = max(sum(shares), 1)
        return _Plan(
            laned, with_constant, with_rate, with_factor, addable, inputs, tuple(s / total for s in shares)
        )

    def blocks(self, current: Expression, objective: Objective) -> Iterator[Block]:
        plan = self.plan(current)
        yield from self.applications(current, plan.families)
        yield from self.constants(current, plan.with_constant, plan.with_rate)
        if isinstance(objective, LogLoss) and len(plan.addable):
            yield from self._scaled(current, plan, objective)

    def applications(self, current: Expression, families: Sequence[tuple[int, Family]]) -> Iterator[Block]:
        """The moves that need no new constant."""
        tile = values = self.board.values(current)
        width, rows = (values.shape[1] if values.ndim == 2 else 0), self._rows
        for lane, family in families:
            count, primitive = len(family.charges), family.primitive
            if len(tile) < count * rows:
                tile = values[None].repeat(count, axis=0).reshape(count * rows, *values.shape[1:])
            operands = list(family.arrays)
            operands.insert(family.place, tile[: count * rows])
            result = stacked_call(primitive, primitive.arrange(operands, family.settings), count)
            group = Group.COMPOSED if lane else Group.RESHAPE
            yield Block(lane, group, result, family.charges, partial(family.build, current), width)

    def constants(
        self, current: Expression, with_constant: list[Primitive], with_rate: list[Primitive]
    ) -> Iterator[Block]:
        """f(x, c) for quantiles c, and f(k*x) for a few rates k."""
        if not with_constant:
            return
        values = self.board.values(current)
        ordered = np.sort(values)
        places = (_QUANTILES * (self._rows - 1)).astype(np.intp)
        points = 0.5 * (ordered[places] + ordered[places + 1])
        rates = _RATES / (points[-1] - points[0])
        operands = (values[None].repeat(len(points), axis=0).ravel(), points.repeat(self._rows))
        scaled = (rates[:, None] * values).ravel()
        results = [
            *(primitive(*operands) for primitive in with_constant),
            *(primitive(scaled) for primitive in with_rate),
        ]
        charges = [
            self.rules.move_charge(primitive) + CONSTANT_CHARGE
            for primitive in with_constant
            for _ in _QUANTILES
        ]
        split = len(charges)
        charges += [self.rules.move_charge(primitive) + _SCALING for primitive in with_rate for _ in _RATES]

        def build(index: int) -> Expression:
            if index < split:
                return apply(with_constant[index // len(points)], current, points[index % len(points)])
            which, rate = divmod(index - split, len(rates))
            return apply(with_rate[which], apply(MULTIPLY, rates[rate], current))

        block = np.concatenate(results, dtype=np.float32).reshape(-1, self._rows)
        yield Block(_CONSTANT, Group.CONSTANT, block, np.array(charges), build)

    def _scaled(self, current: Expression, plan: _Plan, objective: LogLoss) -> Iterator[Block]:
        """x + k*y with the k of a joint fit, and f(x, k*y) with the k that matches their magnitudes."""
        values, bank = self.board.values(current), self.bank
        stack = bank.stack(plan.addable).reshape(-1, self._rows)
        charges = bank.charges[plan.addable] + (_SCALING + OPERATOR_CHARGE)
        number = apply(MULTIPLY, 1, current) if self.rules.kind(current).shape == "flag" else current

        def build(primitives: list[Primitive], start: int, factors: Array, index: int) -> Expression:
            which, index = divmod(index, len(factors))
            operand = bank.operands[plan.addable[start + index]]
            return apply(primitives[which], number, apply(MULTIPLY, factors[index], operand))

        step = max(BLOCK_VALUES // self._rows, 1)
        for start in range(0, len(stack), step):
            part = stack[start : start + step]
            factors, result = np.empty(len(part), np.float32), np.empty_like(part)
            kernel.blend(values, part, objective.residual, objective.curvature, factors, result)
            yield Block(
                _BLEND,
                Group.SCALED,
                result,
                charges[start : start + step],
                partial(build, [ADD], start, factors),
            )
        if plan.inputs and plan.with_factor:
            inputs = stack[: plan.inputs]
            factors = np.abs(values).sum() / np.abs(inputs).sum(axis=1)
            pair = (values[None].repeat(len(inputs), axis=0).ravel(), (factors[:, None] * inputs).ravel())
            block = np.concatenate([primitive(*pair) for primitive in plan.with_factor], dtype=np.float32)
            charged = np.concatenate([charges[: plan.inputs]] * len(plan.with_factor))
            yield Block(
                _MATCHED,
                Group.SCALED,
                block.reshape(-1, self._rows),
                charged,
                partial(build, plan.with_factor, 0, factors),
            )
