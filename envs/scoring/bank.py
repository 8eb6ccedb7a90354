"""A bank of operands, stacked so that one call applies a primitive to all that it may take."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, product

import numpy as np

from compose.envs.board import Board
from compose.envs.rules import FLAG
from compose.envs.scoring.blocks import BLOCK_VALUES, Block, Group, stacked_call, tiled
from compose.primitives.expression import Apply, Const, Expression, Input
from compose.primitives.kinds import Array, Kind, Operand, Setting
from compose.primitives.spec import Primitive

_COMBINATIONS = 1200  # operand tuples for each place of a primitive, over all its parameter values
_STACK_BYTES = 128 * 2**20


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """One primitive with a built value in one place, and a block of choices for the others."""

    primitive: Primitive
    place: int
    settings: tuple[Setting, ...]
    bank: Sequence[Expression]
    choices: Array  # (candidates, other operands): indices into the bank
    charges: Array  # of each candidate, beyond the built value's

    def build(self, built: Expression, index: int) -> Expression:
        operands = [self.bank[choice] for choice in self.choices[index].tolist()]
        operands.insert(self.place, built)
        return Apply(self.primitive, self.primitive.arrange(operands, list(map(Const, self.settings))))


class Bank:
    """Operands, best first. It never changes, so its stacks are cached."""

    def __init__(self, board: Board, operands: Sequence[Expression] = ()) -> None:
        self.board, self.grammar, self.operands = board, board.grammar, list(operands)
        self.kinds = [self.grammar.kind(operand) for operand in operands]
        self.charges = np.array([self.grammar.charge(operand) for operand in operands])
        self._calls: dict[tuple[Kind, Expression | None], list[Call]] = {}
        self._tuples: dict[object, dict[tuple[Kind, ...], Array]] = {}
        self._stacks: dict[bytes, Array] = {}
        self._bytes = 0

    def calls(self, built: Expression) -> list[Call]:
        """The legal applications to a built value."""
        kind = self.grammar.kind(built)
        bound = built if isinstance(built, Input) and built.name in self.grammar.bound_inputs else None
        if (kind, bound) not in self._calls:
            self._calls[kind, bound] = [
                call
                for primitive in self.grammar.primitives
                for place, slot in enumerate(primitive.operands)
                if not slot.column or Input(slot.column) == bound
                if (slot.shape == "vector") == bool(kind.width)
                if place != 1 or not self._commutes(primitive, kind)
                for call in self._calls_of(primitive, place, kind)
            ]
        return self._calls[kind, bound]

    def applied(self, built: Expression, values: Array, calls: Sequence[Call]) -> Iterator[Block]:
        """The results of some calls that give scalars. Charges are those beyond the built value's."""
        # A call without other operands has one candidate, so such calls share a block.
        if alone := [call for call in calls if not call.choices.size]:
            results = [call.primitive(*call.primitive.arrange([values], call.settings)) for call in alone]
            self.board.spend(len(alone) * values.size // 2, calls=len(alone))
            charges = np.concatenate([call.charges for call in alone])
            yield Block(
                Group.RESHAPE, np.array(results, np.float32), charges, lambda i: alone[i].build(built, 0)
            )
        tiles: dict[int, Array] = {}
        for call in (call for call in calls if call.choices.size):
            if (count := len(call.charges)) not in tiles:
                tiles[count] = tiled(values, count)
            operands = list(map(self._stack, call.choices.T))
            operands.insert(call.place, tiles[count])
            self.board.spend(max(operand.size for operand in operands))
            values_made = stacked_call(call.primitive, call.primitive.arrange(operands, call.settings), count)
            yield Block(Group.COMPOSED, values_made, call.charges, partial(call.build, built))

    def _stack(self, indices: Array) -> Array:
        if (key := indices.tobytes()) not in self._stacks:
            if self._bytes > _STACK_BYTES:
                self._stacks, self._bytes = {}, 0
            self._stacks[key] = np.concatenate(
                [self.board.values(self.operands[i]) for i in indices.tolist()]
            )
            self._bytes += self._stacks[key].nbytes
        return self._stacks[key]

    def _commutes(self, primitive: Primitive, kind: Kind) -> bool:
        first, *others = primitive.operands
        if len(others) != 1 or first.shape != others[0].shape:
            return False
        habits = self.grammar.habits(primitive, kind.width)
        return habits.symmetric or habits.mirrored

    def _fitting(self, slot: Operand) -> list[int]:
        if slot.column:
            return [index for index, operand in enumerate(self.operands) if operand == Input(slot.column)]
        vector = slot.shape == "vector"
        return [i for i, k in enumerate(self.kinds) if vector == bool(k.width) and slot.tag in (None, k.tag)]

    def _choices(self, slots: tuple[Operand, ...], most: float) -> dict[tuple[Kind, ...], Array]:
        """The operand tuples for these places, by their kinds. Most primitives share the answer."""
        key = (most, *[(slot.shape == "vector", slot.tag, slot.column) for slot in slots])
        if key not in self._tuples:
            fitting = list(map(self._fitting, slots))
            # Beyond two arguments there are too many tuples, so each place takes from the head of the bank.
            free = max(sum(len(indices) > 1 for indices in fitting), 1)
            head = max(round(most ** (1 / free)), 3)
            by_kinds: dict[tuple[Kind, ...], list[tuple[int, ...]]] = {}
            for choice in islice(product(*(indices[:head] for indices in fitting)), 4 * _COMBINATIONS):
                by_kinds.setdefault(tuple(self.kinds[index] for index in choice), []).append(choice)
            self._tuples[key] = {kinds: np.array(found, np.intp) for kinds, found in by_kinds.items()}
        return self._tuples[key]

    def _calls_of(self, primitive: Primitive, place: int, kind: Kind) -> Iterator[Call]:
        grammar = self.grammar
        slots = primitive.operands[:place] + primitive.operands[place + 1 :]
        choices = self._choices(slots, _COMBINATIONS / len(grammar.settings(primitive)))
        charged = np.array([not slot.column for slot in slots], np.float64)
        own = grammar.move_charge(primitive) - grammar.column_charge * bool(primitive.operands[place].column)
        for settings in grammar.settings(primitive) if choices else ():
            # Flags, which only multiply, go apart: then the primitives share one stack of the other operands.
            stacks: dict[tuple[int, ...], list[Array]] = {}
            for kinds, tuples in choices.items():
                if grammar.result(primitive, (*kinds[:place], kind, *kinds[place:]), settings):
                    stacks.setdefault((FLAG in kinds, *(k.width for k in kinds)), []).append(tuples)
            for (_, *widths), parts in stacks.items():
                tuples = np.concatenate(parts)
                step = max(BLOCK_VALUES // (self.board.problem.rows * max(kind.width, 1, *widths)), 1)
                for start in range(0, len(tuples), step):
                    part = tuples[start : start + step]
                    charges = own + self.charges[part] @ charged
                    yield Call(primitive, place, settings, self.operands, part, charges)
