"""Which operands from the bank each primitive may take, stacked so that one call applies it to them all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from compose.envs.rules import FLAG
from compose.envs.scoring.blocks import BLOCK_VALUES
from compose.envs.scoring.kernel import BATCH
from compose.primitives.expression import Apply, Const, Expression, Input
from compose.primitives.kinds import Array, Kind, Operand, Setting
from compose.primitives.spec import Primitive

if TYPE_CHECKING:
    from compose.envs.board import Board

_COMBINATIONS = 1200  # operand tuples for each place of a primitive, over all its parameter values
_BY_ROW = 64  # candidates; fewer are scored faster one at a time
_STACK_BYTES = 128 * 2**20


@dataclass(frozen=True, slots=True, eq=False)
class Family:
    """One primitive with the current expression in one place, and a block of choices for the others."""

    primitive: Primitive
    place: int
    settings: tuple[Setting, ...]
    bank: Sequence[Expression]
    choices: Array  # (candidates, other operands): indices into the bank
    arrays: tuple[Array, ...]  # for each other operand, the values of its choices end to end
    charges: Array
    by_row: bool  # whether the arrays hold all the choices' first row, then their second, and so on

    def build(self, current: Expression, index: int) -> Expression:
        operands = [self.bank[choice] for choice in self.choices[index].tolist()]
        operands.insert(self.place, current)
        return Apply(
            self.primitive, self.primitive.arrange(operands, [Const(value) for value in self.settings])
        )


class _Choices(NamedTuple):
    """Tuples of operands. Each array has one entry a tuple."""

    tuples: Array  # indices into the bank
    kinds: list[list[Kind]]  # the distinct tuples of kinds
    signature: Array  # an index into `kinds`
    widths: Array
    charges: Array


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
        self._lines = np.cumsum(self.widths == 0) - 1  # of each scalar, in `_scalars`
        self._families: dict[tuple[Kind, str | None], list[Family]] = {}
        self._stacks: dict[tuple[bytes, bool], Array] = {}
        self._chosen: dict[object, _Choices] = {}
        self._bytes = 0

    def where(self, wanted: Sequence[bool]) -> Array:
        """The indices of the operands whose kind is wanted. `wanted` follows `self.kinds`."""
        return np.flatnonzero(np.array(wanted, bool)[self.kind_numbers])

    @cached_property
    def _scalars(self) -> Array:
        return np.array([self.board.values(item) for item in compress(self.operands, self.widths == 0)])

    def stack(self, indices: Array, by_row: bool = False) -> Array:
        key = (indices.tobytes(), by_row)
        if key not in self._stacks:
            if self.widths[indices[0]]:
                self._stacks[key] = np.concatenate([self.board.values(self.operands[i]) for i in indices])
            else:
                lines = self._scalars[self._lines[indices]]
                self._stacks[key] = (lines.T if by_row else lines).ravel()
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

    def _choices(self, slots: tuple[Operand, ...], most: float) -> _Choices:
        """The operands for these places. Most primitives have alike places, and share the answer."""
        key = (most, *[(slot.shape == "vector", slot.tag, slot.column) for slot in slots])
        if key not in self._chosen:
            fitting = [self._fitting(slot) for slot in slots]
            # Beyond two arguments there are too many tuples, so each place takes from the head of the bank.
            free = max(sum(len(indices) > 1 for indices in fitting), 1)
            head = max(round(most ** (1 / free)), 3)
            tuples = np.zeros((1, 0), np.intp)
            for indices in fitting:
                pairs = np.indices((min(len(tuples), _COMBINATIONS), len(indices[:head]))).reshape(2, -1)
                tuples = np.column_stack([tuples[pairs[0]], indices[pairs[1]]])
            codes = self.kind_numbers[tuples] @ len(self.kinds) ** np.arange(len(slots))
            _, examples, signature = np.unique(codes, return_index=True, return_inverse=True)
            self._chosen[key] = _Choices(
                tuples,
                [[self.kinds[n] for n in line] for line in self.kind_numbers[tuples[examples]].tolist()],
                signature,
                self.widths[tuples].max(axis=1, initial=0),
                self.charges[tuples] @ np.array([not slot.column for slot in slots], np.float64),
            )
        return self._chosen[key]

    def _families_of(self, primitive: Primitive, place: int, kind: Kind) -> Iterator[Family]:
        all_settings, rows = self.rules.settings(primitive), self.board.problem.rows
        slots = primitive.operands[:place] + primitive.operands[place + 1 :]
        choices = self._choices(slots, _COMBINATIONS / len(all_settings))
        # Flags, which only multiply, go apart: then the primitives share one stack of the other operands.
        flagged = np.array([FLAG in kinds for kinds in choices.kinds], bool)[choices.signature]
        sorts = 2 * np.maximum(choices.widths, kind.width) + flagged
        own_charge = self.rules.move_charge(primitive) - self.rules.column_charge * bool(
            primitive.operands[place].column
        )
        for settings in all_settings:
            verdicts = [
                self.rules.result(primitive, (*k[:place], kind, *k[place:]), settings) for k in choices.kinds
            ]
            legal = np.array([verdict is not None for verdict in verdicts], bool)[choices.signature]
            for sort in np.flatnonzero(np.bincount(sorts[legal])).tolist():
                members, width = np.flatnonzero(legal & (sorts == sort)), sort // 2
                scalar = not width and primitive.result.shape != "vector"
                step = int(np.clip(BLOCK_VALUES // (rows * max(width, 1)), 1, BATCH))
                step -= step % 32 * (step > 32)  # whole turns of a vectorised loop
                for start in range(0, len(members), step):
                    part = members[start : start + step]
                    tuples, by_row = choices.tuples[part], scalar and len(part) >= max(0.6 * rows, _BY_ROW)
                    arrays = tuple(self.stack(column, by_row) for column in tuples.T)
                    charges = choices.charges[part] + own_charge
                    yield Family(primitive, place, settings, self.operands, tuples, arrays, charges, by_row)
