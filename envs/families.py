"""Which operands from the bank each primitive may take, stacked so that one call applies it to them all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from compose.envs.blocks import BLOCK_VALUES
from compose.primitives.expression import Apply, Const, Expression, Input
from compose.primitives.kinds import Array, Kind, Operand, Setting
from compose.primitives.spec import Primitive

if TYPE_CHECKING:
    from compose.envs.board import Board

_COMBINATIONS = 1200  # operand tuples for each place of a primitive, over all its parameter values
_STACK_BYTES = 128 * 2**20


@dataclass(frozen=True, slots=True)
class Family:
    """One primitive with the current expression in one place, and a block of choices for the others."""

    primitive: Primitive
    place: int
    settings: tuple[Setting, ...]
    bank: Sequence[Expression]
    choices: Array  # (candidates, other operands): indices into the bank
    arrays: tuple[Array, ...]  # for each other operand, the values of its choices end to end
    charges: Array

    def build(self, current: Expression, index: int) -> Expression:
        operands = [self.bank[choice] for choice in self.choices[index].tolist()]
        operands.insert(self.place, current)
        return Apply(
            self.primitive, self.primitive.arrange(operands, [Const(value) for value in self.settings])
        )


class Bank:
    """The operands of one game, inputs first and best first. It never changes, so its stacks are cached."""

    def __init__(self, board: Board, operands: Sequence[Expression]) -> None:
        self.board, self.rules, self.operands = board, board.rules, list(operands)
        kinds = [self.rules.kind(operand) for operand in operands]
        numbers = {kind: number for number, kind in enumerate(dict.fromkeys(kinds))}
        self.kinds = list(numbers)
        self.kind_numbers = np.array([numbers[kind] for kind in kinds], np.intp)
        self.charges = np.array([self.rules.charge(operand) for operand in operands])
        self.widths = np.array([kind.width for kind in kinds], np.intp)
        self._families: dict[tuple[Kind, str | None], list[Family]] = {}
        self._stacks: dict[bytes, Array] = {}
        self._bytes = 0

    def where(self, wanted: Sequence[bool]) -> Array:
        """The indices of the operands whose kind is wanted. `wanted` follows `self.kinds`."""
        return np.flatnonzero(np.array(wanted, bool)[self.kind_numbers])

    def stack(self, indices: Array) -> Array:
        key = indices.tobytes()
        if key not in self._stacks:
            values = [self.board.values(self.operands[index]) for index in indices.tolist()]
            self._stacks[key] = np.concatenate(values)
            self._bytes += self._stacks[key].nbytes
        return self._stacks[key]

    def families(self, kind: Kind, name: str | None = None) -> list[Family]:
        """The legal applications to an expression of this kind. `name` is its name, if it is an input."""
        key = (kind, name if name in self.rules.bound_inputs else None)
        if key not in self._families:
            if self._bytes > _STACK_BYTES:
                self._families, self._stacks, self._bytes = {}, {}, 0
            self._families[key] = [
                family
                for primitive in self.rules.primitives
                for place, slot in enumerate(primitive.operands)
                if slot.column in (None, name) and (slot.shape == "vector") == bool(kind.width)
                if place != 1 or not self._commutes(primitive, kind)
                for family in self._families_of(primitive, place, kind)
            ]
        return self._families[key]

    def _commutes(self, primitive: Primitive, kind: Kind) -> bool:
        first, *others = primitive.operands
        if len(others) != 1 or first.shape != others[0].shape:
            return False
        habits = self.rules.habits(primitive, kind.width)
        return habits.symmetric or habits.mirrored

    def _fitting(self, slot: Operand) -> Array:
        if slot.column:
            return np.flatnonzero([operand == Input(slot.column) for operand in self.operands])
        return self.where(
            [(slot.shape == "vector") == bool(k.width) and slot.tag in (None, k.tag) for k in self.kinds]
        )

    def _families_of(self, primitive: Primitive, place: int, kind: Kind) -> Iterator[Family]:
        slots = [slot for index, slot in enumerate(primitive.operands) if index != place]
        all_settings = self.rules.settings(primitive)
        fitting = [self._fitting(slot) for slot in slots]
        # Beyond two arguments there are too many tuples, so each place takes from the head of the bank.
        free = max(sum(len(indices) > 1 for indices in fitting), 1)
        head = max(round((_COMBINATIONS / len(all_settings)) ** (1 / free)), 3)
        choices = np.zeros((1, 0), np.intp)
        for indices in fitting:
            pairs = np.indices((min(len(choices), _COMBINATIONS), len(indices[:head]))).reshape(2, -1)
            choices = np.column_stack([choices[pairs[0]], indices[pairs[1]]])
        codes = self.kind_numbers[choices] @ len(self.kinds) ** np.arange(len(slots))
        _, examples, signature = np.unique(codes, return_index=True, return_inverse=True)
        others = [
            [self.kinds[number] for number in line] for line in self.kind_numbers[choices[examples]].tolist()
        ]
        widths = self.widths[choices].max(axis=1, initial=kind.width)
        charges = self.charges[choices] @ np.array([not slot.column for slot in slots], np.float64)
        charges += self.rules.move_charge(primitive) - self.rules.column_charge * bool(
            primitive.operands[place].column
        )
        for settings in all_settings:
            verdicts = [
                self.rules.result(primitive, (*k[:place], kind, *k[place:]), settings) for k in others
            ]
            legal = np.array([verdict is not None for verdict in verdicts], bool)[signature]
            for width in sorted(set(widths[legal].tolist())):
                members = np.flatnonzero(legal & (widths == width))
                step = max(BLOCK_VALUES // (self.board.problem.rows * max(width, 1)), 1)
                for start in range(0, len(members), step):
                    part = members[start : start + step]
                    arrays = tuple(self.stack(column) for column in choices[part].T)
                    yield Family(
                        primitive, place, settings, self.operands, choices[part], arrays, charges[part]
                    )
