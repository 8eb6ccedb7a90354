"""A vector has no gain of its own. It is judged by its reductions to a scalar, alone and in pairs."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from compose.envs.board import Board
from compose.envs.grammar import REPEAT_CHARGE
from compose.envs.scoring.bank import Bank, Call
from compose.envs.scoring.blocks import BLOCK_VALUES, Block, Group, tiled
from compose.envs.scoring.chains import kinship
from compose.primitives.expression import Expression, apply
from compose.primitives.kinds import Array, Kind
from compose.primitives.operators import DIVIDE, SUBTRACT
from compose.primitives.spec import Primitive

_TWINS = 6  # remembered under one key
_REMEMBERED_BYTES = 128 * 2**20
_TWIN_CHARGE = REPEAT_CHARGE + 1.5  # and about that for the one thing in which the second chain differs


class Menu(NamedTuple):
    """The reductions that are tried on one kind of vector: every primitive, at its coarse settings."""

    entries: list[tuple[Call, int]]
    charges: Array
    plain: Array  # the places of those that take no parameter
    added: Callable[[Expression], Array]  # to the charges, for the steps that made the vector

    def build(self, vector: Expression, place: int) -> Expression:
        call, index = self.entries[place]
        return call.build(vector, index)


class Reducer:
    def __init__(self, board: Board, partners: Sequence[Expression]) -> None:
        self.board, self.grammar, self.partners = board, board.grammar, Bank(board, partners)
        self._menus: dict[Kind, Menu] = {}
        self._remembered: dict[Hashable, deque[tuple[Expression, Array]]] = {}
        self._bytes = 0

    def menu(self, vector: Expression) -> Menu:
        if (kind := self.grammar.kind(vector)) not in self._menus:
            coarse = {
                f: set(self.grammar.coarse(f, kind.width)) for f in self.grammar.primitives if _reduces(f)
            }
            entries = [
                (call, index)
                for call in self.partners.calls(vector)
                if call.settings in coarse.get(call.primitive, ())
                and not call.primitive.operands[call.place].column
                for index in range(len(call.charges))
            ]
            charges = np.array([call.charges[index] for call, index in entries])
            plain = np.flatnonzero([not (call.settings or call.choices.size) for call, _ in entries])
            added = self.grammar.in_context([(call.primitive, call.settings) for call, _ in entries])
            self._menus[kind] = Menu(entries, charges, plain, added)
        return self._menus[kind]

    def reduced(self, vectors: Sequence[Expression]) -> list[Array]:
        """For each vector, (its menu, rows). Neighbours of one kind share their calls."""
        board, tables = self.board, []
        for kind, group in groupby(vectors, self.grammar.kind):
            alike, step = list(group), max(BLOCK_VALUES // (board.problem.rows * kind.width), 1)
            for start in range(0, len(alike), step):
                part, entries = alike[start : start + step], self.menu(alike[0]).entries
                stack = np.concatenate([board.values(vector) for vector in part])
                table = np.empty((len(entries), len(stack)), np.float32)
                for line, (call, index) in zip(table, entries, strict=True):
                    operands = [tiled(board.values(call.bank[i]), len(part)) for i in call.choices[index]]
                    operands.insert(call.place, stack)
                    line[:] = call.primitive(*call.primitive.arrange(operands, call.settings))
                board.spend_on(part)
                board.spend(stack.size * (8 + len(entries) // 10), calls=2 * len(entries))
                tables += [np.ascontiguousarray(each) for each in np.split(table, len(part), axis=1)]
        return tables

    def blocks(self, vector: Expression, table: Array) -> Iterator[Block]:
        """The reductions; each over a plain one, which cancels a gain; and each against a twin chain's."""
        menu, base, rows = self.menu(vector), self.grammar.charge(vector), table.shape[1]
        if not len(table):
            return
        menu = menu._replace(charges=menu.charges + menu.added(vector))
        yield Block(Group.RESHAPE, table, base + menu.charges, lambda place: menu.build(vector, place))
        joins = [join for join in (SUBTRACT, DIVIDE) if join in self.grammar.primitives]

        def ratio(index: int) -> Expression:
            below, above = divmod(index, len(table))
            return apply(DIVIDE, menu.build(vector, above), menu.build(vector, menu.plain[below]))

        if DIVIDE in joins and len(menu.plain):
            charges = base + self.grammar.move_charge(DIVIDE) + menu.charges + menu.charges[menu.plain, None]
            yield Block(
                Group.COMPOSED, (table / table[menu.plain, None]).reshape(-1, rows), charges.ravel(), ratio
            )
        twins = self._twins(vector, table)

        def contrast(index: int) -> Expression:
            join, twin, place = map(int, np.unravel_index(index, (len(joins), len(twins), len(table))))
            return apply(joins[join], menu.build(vector, place), menu.build(twins[twin][0], place))

        if twins and joins:
            others = np.concatenate([other for _, other in twins]).ravel()
            values = np.concatenate([join(tiled(table.ravel(), len(twins)), others) for join in joins])
            charges = base + self.grammar.move_charge(joins[0]) + _TWIN_CHARGE + menu.charges
            yield Block(
                Group.REPEAT, values.reshape(-1, rows), tiled(charges, len(joins) * len(twins)), contrast
            )

    def _twins(self, vector: Expression, table: Array) -> list[tuple[Expression, Array]]:
        """The near twins that were reduced before. This vector is then filed among them."""
        if self._bytes > _REMEMBERED_BYTES:
            self._remembered, self._bytes = {}, 0
        kind = self.grammar.kind
        own, related = kinship(vector, lambda node: bool(kind(node).width))
        found = {twin: other for key in related for twin, other in self._remembered.get(key, ())}
        for key in () if vector in found else own:
            self._remembered.setdefault(key, deque(maxlen=_TWINS)).append((vector, table))
        self._bytes += table.nbytes + 1000 * len(own)
        return [
            (twin, other) for twin, other in found.items() if twin != vector and kind(twin) == kind(vector)
        ]


def _reduces(primitive: Primitive) -> bool:
    return primitive.result.shape != "vector" and any(slot.shape == "vector" for slot in primitive.operands)
