"""Every legal extension of an expression, evaluated a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import islice, product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from compose.envs import kernel
from compose.envs.objectives import LogLoss, Objective
from compose.envs.rules import CONSTANT, CONSTANT_CHARGE, OPERATOR_CHARGE
from compose.primitives.expression import Apply, Const, Expression, Input, apply
from compose.primitives.kinds import Array, Kind, Setting
from compose.primitives.operators import ADD, GREATER, LESS, MULTIPLY, SUBTRACT
from compose.primitives.spec import Primitive
from compose.primitives.units import same_dimension

if TYPE_CHECKING:
    from compose.envs.board import Board

_BLOCK_VALUES = 65_536  # two operands and a result of this size fit a core's cache
_COMBINATIONS = 600  # operand tuples for each place of a primitive that takes three or more
_FAMILY_BYTES = 128 * 2**20
_QUANTILES = np.array([0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9])
_SCALING = CONSTANT_CHARGE + OPERATOR_CHARGE  # the charge for "k*"


class Group(IntEnum):
    """Sorts of move. Each has its own places on a shortlist, which keeps the list varied."""

    RESHAPE = 0  # no other operand
    CONSTANT = 1
    COLUMN = 2  # the other operand is a plain input
    COMPOSED = 3  # the other operand is an earlier expression
    SCALED = 4  # the other operand is multiplied by a constant first


class Block(NamedTuple):
    group: Group
    values: Array  # float32 (candidates, rows), or (candidates, rows, width) for vectors
    charges: Array  # of each candidate, beyond the charge of the expression that it extends
    build: Callable[[int], Expression]
    width: int = 0  # of the vectors that were read to make it


@dataclass(frozen=True, slots=True)
class Family:
    """One primitive with the current expression in one place, and a block of choices for the others."""

    group: Group
    primitive: Primitive
    place: int
    settings: tuple[Setting, ...]
    others: Sequence[tuple[Expression, ...]]
    arrays: tuple[Array, ...]  # for each other operand, its choices stacked end to end
    charges: Array

    def build(self, current: Expression, index: int) -> Expression:
        others = self.others[index]
        operands = (*others[: self.place], current, *others[self.place :])
        return Apply(
            self.primitive, self.primitive.arrange(operands, [Const(value) for value in self.settings])
        )


class Extender:
    """Applies the library to an expression, with the other operands from a fixed bank."""

    def __init__(self, board: Board, bank: Sequence[Expression], reshapes: bool = True) -> None:
        self.board, self.rules, self.bank, self.reshapes = board, board.rules, list(bank), reshapes
        self._rows = board.problem.rows
        self._kinds = [self.rules.kind(operand) for operand in bank]
        self._families: dict[tuple[Kind, str | None], list[Family]] = {}
        self._stacks: dict[tuple[int, ...], Array] = {}
        self._scalable: dict[Kind, tuple[list[Expression], Array, Array, int]] = {}
        self._with_constants: dict[Kind, tuple[list[Primitive], ...]] = {}

    def blocks(self, current: Expression, objective: Objective) -> Iterator[Block]:
        kind, values = self.rules.kind(current), self.board.values(current)
        yield from self.applications(current, kind)
        if isinstance(objective, LogLoss) and kind.shape != "vector":
            if self.reshapes and kind.shape == "scalar":
                yield from self._constants(current, values, kind)
            yield from self._scaled(current, values, kind, objective)

    def applications(self, current: Expression, kind: Kind) -> Iterator[Block]:
        """The moves that need no new constant."""
        tile = values = self.board.values(current)[None]
        for family in self.families(kind, current.name if isinstance(current, Input) else None):
            count = len(family.others)
            if len(tile) < count:
                tile = values.repeat(count, axis=0)
            mine = tile[:count].reshape(count * self._rows, *values.shape[2:])
            operands = (*family.arrays[: family.place], mine, *family.arrays[family.place :])
            result = self._call(family.primitive, family.primitive.arrange(operands, family.settings), count)
            yield Block(family.group, result, family.charges, partial(family.build, current), kind.width)

    def _call(self, primitive: Primitive, arguments: Sequence[Any], count: int) -> Array:
        result = np.ascontiguousarray(primitive(*arguments), np.float32)
        return result.reshape(count, self._rows, *result.shape[1:])

    # Operands from the bank

    def families(self, kind: Kind, name: str | None = None) -> list[Family]:
        key = (kind, name if name in self.rules.bound_inputs else None)
        if key not in self._families:
            if sum(stack.nbytes for stack in self._stacks.values()) > _FAMILY_BYTES:
                self._families.clear()
                self._stacks.clear()
            self._families[key] = [
                family
                for primitive in self.rules.primitives
                for place in range(len(primitive.operands))
                for family in self._families_of(primitive, place, *key)
            ]
        return self._families[key]

    def _families_of(
        self, primitive: Primitive, place: int, kind: Kind, name: str | None
    ) -> Iterator[Family]:
        mine, slots = (
            primitive.operands[place],
            [*primitive.operands[:place], *primitive.operands[place + 1 :]],
        )
        if mine.column not in (None, name) or (mine.shape == "vector") != (kind.shape == "vector"):
            return
        if not (slots or self.reshapes):
            return
        if place == 1 and len(slots) == 1:
            habits = self.rules.habits(primitive, max([kind.width, *(other.width for other in self._kinds)]))
            if habits.symmetric or habits.mirrored:
                return
        choices = [
            [
                index
                for index, operand in enumerate(self.bank)
                if (slot.shape == "vector") == (self._kinds[index].shape == "vector")
                and (slot.column is None or operand == Input(slot.column))
                and (slot.tag is None or slot.tag == self._kinds[index].tag)
            ]
            for slot in slots
        ]
        all_settings = self.rules.settings(primitive)
        # The bank lists its inputs first, best first, so a short list is simply its head.
        free = max(sum(len(choice) > 1 for choice in choices), 1)
        head = max(round((_COMBINATIONS / len(all_settings)) ** (1 / free)), 4)
        combinations = list(islice(product(*(choice[:head] for choice in choices)), 2 * _COMBINATIONS))
        base = self.rules.move_charge(primitive) - (self.rules.column_charge if mine.column else 0)
        for settings in all_settings:
            verdicts: dict[tuple[Kind, ...], Kind | None] = {}
            groups: dict[tuple[Group, int], list[tuple[int, ...]]] = {}
            for combination in combinations:
                kinds = tuple([self._kinds[index] for index in combination])
                if kinds not in verdicts:
                    verdicts[kinds] = self.rules.result(
                        primitive, (*kinds[:place], kind, *kinds[place:]), settings
                    )
                if verdicts[kinds]:
                    composed = any([isinstance(self.bank[index], Apply) for index in combination])
                    group = Group.COMPOSED if composed else Group.COLUMN if slots else Group.RESHAPE
                    width = max([kind.width, *(other.width for other in kinds)])
                    groups.setdefault((group, width), []).append(combination)
            for (group, width), members in groups.items():
                step = max(_BLOCK_VALUES // (self._rows * max(width, 1)), 1)
                for start in range(0, len(members), step):
                    chunk = members[start : start + step]
                    places = list(zip(*chunk, strict=True))
                    charges = np.full(len(chunk), base)
                    for slot, indices in zip(slots, places, strict=True):
                        charges += (
                            0 if slot.column else [self.rules.charge(self.bank[index]) for index in indices]
                        )
                    others = [tuple([self.bank[index] for index in combination]) for combination in chunk]
                    yield Family(
                        group, primitive, place, settings, others, tuple(map(self._stack, places)), charges
                    )

    def _stack(self, indices: tuple[int, ...]) -> Array:
        if indices not in self._stacks:
            self._stacks[indices] = np.concatenate([self.board.values(self.bank[index]) for index in indices])
        return self._stacks[indices]

    # Constants: real columns are not centred, and carry units

    def _takers(self, kind: Kind) -> tuple[list[Primitive], ...]:
        """The primitives for which a constant operand, a scaled argument or a scaled operand is new."""
        if kind not in self._with_constants:
            constant, argument, operand = [SUBTRACT, GREATER, LESS], [], []
            for primitive in self.rules.primitives:
                slots = primitive.operands
                if primitive.parameters or primitive.result.shape == "vector" or len(slots) > 2:
                    continue
                if any(slot.shape != "scalar" or slot.column or slot.tag for slot in slots):
                    continue
                habits = self.rules.habits(primitive)
                if len(slots) == 1:
                    argument += [primitive] * (habits.joint_power is None and not habits.logarithmic)
                elif habits.powers[1] is None and self.rules.result(primitive, (kind, CONSTANT)):
                    operand.append(primitive)
                    constant += [primitive] * (habits.takes_constant[1] and primitive not in (ADD, SUBTRACT))
            self._with_constants[kind] = constant, argument, operand
        return self._with_constants[kind]

    def _constants(self, current: Expression, values: Array, kind: Kind) -> Iterator[Block]:
        with_constant, with_scale, _ = self._takers(kind)
        ordered = np.sort(values)
        places = (_QUANTILES * (self._rows - 1)).astype(np.intp)
        points = 0.5 * (ordered[places] + ordered[places + 1])
        count = len(points)
        operands = (values[None].repeat(count, axis=0).ravel(), points.repeat(self._rows))
        block = np.concatenate([primitive(*operands) for primitive in with_constant], dtype=np.float32)
        charges = np.full(count * len(with_constant), OPERATOR_CHARGE + CONSTANT_CHARGE)

        def build(index: int) -> Expression:
            return apply(with_constant[index // count], current, points[index % count])

        yield Block(Group.CONSTANT, block.reshape(-1, self._rows), charges, build)
        factors = np.array([-2, -0.7, 0.7, 2], np.float32) / (points[-1] - points[0])
        for primitive in with_scale:
            result = self._call(primitive, [(factors[:, None] * values).ravel()], len(factors))
            charges = np.full(len(factors), self.rules.move_charge(primitive) + _SCALING)
            yield Block(Group.CONSTANT, result, charges, partial(_of_scaled, primitive, current, factors))

    def _scaled(self, current: Expression, values: Array, kind: Kind, objective: LogLoss) -> Iterator[Block]:
        if kind not in self._scalable:
            indices = tuple(
                index
                for index, other in enumerate(self._kinds)
                if other.shape != "vector" and same_dimension(kind.unit, other.unit)
            )
            chosen = [self.bank[index] for index in indices]
            charges = (
                np.array([self.rules.charge(operand) for operand in chosen]) + _SCALING + OPERATOR_CHARGE
            )
            stack = self._stack(indices).reshape(-1, self._rows) if indices else np.empty((0, 0))
            self._scalable[kind] = chosen, stack, charges, sum(not isinstance(item, Apply) for item in chosen)
        operands, stack, charges, inputs = self._scalable[kind]
        number = apply(MULTIPLY, 1, current) if kind.shape == "flag" else current
        step = max(2 * _BLOCK_VALUES // self._rows, 1)
        for start in range(0, len(operands), step):
            part = slice(start, start + step)
            factors, result = np.empty(len(stack[part]), np.float32), np.empty_like(stack[part])
            kernel.blend(values, stack[part], objective.residual, objective.curvature, factors, result)
            yield Block(
                Group.SCALED,
                result,
                charges[part],
                partial(_with_scaled, ADD, number, operands[part], factors),
            )
        if kind.shape == "scalar" and inputs:
            factors = np.abs(values).sum() / np.abs(stack[:inputs]).sum(axis=1)
            pair = (values[None].repeat(inputs, axis=0).ravel(), (factors[:, None] * stack[:inputs]).ravel())
            for primitive in self._takers(kind)[2]:
                build = partial(_with_scaled, primitive, current, operands, factors)
                yield Block(Group.SCALED, self._call(primitive, pair, inputs), charges[:inputs], build)


def _of_scaled(primitive: Primitive, current: Expression, factors: Array, index: int) -> Expression:
    return apply(primitive, apply(MULTIPLY, factors[index], current))


def _with_scaled(
    primitive: Primitive, current: Expression, operands: Sequence[Expression], factors: Array, index: int
) -> Expression:
    return apply(primitive, current, apply(MULTIPLY, factors[index], operands[index]))
