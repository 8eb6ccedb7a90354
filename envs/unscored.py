"""The moves from a state, before any is scored: each primitive on the current value, with any input."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from compose.envs.descriptions import Describer
from compose.envs.game import Game
from compose.envs.moves import FEATURES, Move
from compose.envs.scoring.bank import Bank, Call
from compose.envs.scoring.blocks import Group
from compose.primitives.expression import Apply, Expression, Input
from compose.primitives.kinds import Array
from compose.primitives.probe import quietly

_STARTS, _VECTOR = FEATURES.index("starts"), FEATURES.index("is vector")
_GROUPS = FEATURES.index("reshape move")


class _Offer(NamedTuple):
    """What is on offer after any value of one kind. Each field has one entry a move."""

    entries: list[tuple[Call, int]]
    rows: Array
    charges: Array
    added: Callable[[Expression], Array]  # to the charges, for the steps before
    holders: dict[object, Array]  # by a primitive's name or an input, the moves that hold it


class Offers:
    """`first` is the column at which a row's STEP_FEATURES begin."""

    def __init__(self, game: Game, slots: int, describer: Describer, first: int) -> None:
        self._game, self._grammar, self._slots = game, game.grammar, slots
        self._describer, self._first = describer, first
        self._offers: dict[object, _Offer] = {}

    def fill(self, current: Expression | None, rows: Array) -> tuple[Array, Callable[[int], Move]]:
        """Describe as many moves as there are rows, the likeliest if there are more. Gives what each adds
        to the charge, and what builds one.
        """
        if current is None:
            inputs, described = self._starts
            rows[: len(inputs)] = described
            return np.full(len(inputs), self._grammar.column_charge), lambda i: Move("start", inputs[i])
        offer = self._offer(current)
        entries, charges, described = offer.entries, offer.charges + offer.added(current), offer.rows.copy()
        pending = [current]
        while pending:
            node = pending.pop()
            if isinstance(node, Apply):
                pending += node.arguments
                if (places := offer.holders.get(node.primitive.name)) is not None:
                    described[places, -1] = 1
            elif (places := offer.holders.get(node)) is not None:
                described[places, -2] = 1
        if len(entries) > len(rows) or self._grammar.forbidden:
            likeliest = np.argsort(charges, kind="stable").tolist()
            allowed = (
                i for i in likeliest if not self._grammar.forbidden or self._allows(current, entries[i])
            )
            chosen = [i for i, _ in zip(allowed, rows, strict=False)]
            entries, charges, described = [entries[i] for i in chosen], charges[chosen], described[chosen]
        rows[: len(entries)] = described
        return charges, lambda i: Move("extend", entries[i][0].build(current, entries[i][1]))

    def _allows(self, current: Expression, entry: tuple[Call, int]) -> bool:
        return self._grammar.allows(entry[0].build(current, entry[1]))

    @cached_property
    def _inputs(self) -> list[Expression]:
        """Of a wide table, as many of the best columns as leave room for every primitive."""
        stock, places = self._game.stock, sum(len(f.operands) > 1 for f in self._grammar.primitives) + 1
        return [*stock.vectors[:8], *stock.inputs[: max(self._slots // places, 2)]]

    @cached_property
    def _bank(self) -> Bank:
        return Bank(self._game.board, self._inputs)

    @cached_property
    def _starts(self) -> tuple[list[Expression], Array]:
        inputs = [*self._game.stock.vectors, *self._game.stock.inputs][: self._slots]
        kinds = map(self._grammar.kind, inputs)
        rows = [
            self._row(self._describer.step(None, operand=leaf), bool(kind.width), Group.COLUMN)
            for leaf, kind in zip(inputs, kinds, strict=True)
        ]
        return inputs, self._stacked(rows)

    def _offer(self, current: Expression) -> _Offer:
        grammar, kind = self._grammar, self._grammar.kind(current)
        key = (kind, isinstance(current, Input) and current.name in grammar.bound_inputs and current)
        if (offer := self._offers.get(key)) is None:
            with quietly():
                calls = [call for call in self._bank.calls(current) if self._is_offered(call, kind.width)]
            entries = [(call, index) for call in calls for index in range(len(call.charges))]
            rows, holders = [], {}  # type: ignore[var-annotated]
            for place, (call, index) in enumerate(entries):
                other = next((call.bank[choice] for choice in call.choices[index].tolist()), None)
                step = self._describer.step(call.primitive, call.settings, other, call.place > 0)
                vector = call.primitive.result.shape == "vector"
                rows.append(self._row(step, vector, Group.RESHAPE if other is None else Group.COMPOSED))
                for part in (call.primitive.name, other):
                    holders.setdefault(part, []).append(place)
            offer = self._offers[key] = _Offer(
                entries,
                self._stacked(rows),
                np.array([call.charges[index] for call, index in entries]),
                grammar.in_context([(call.primitive, call.settings) for call, _ in entries]),
                {part: np.array(places) for part, places in holders.items()},
            )
        return offer

    def _is_offered(self, call: Call, width: int) -> bool:
        """On a vector, the steps at their coarse settings: its reductions have been scored already."""
        if not width:
            return True
        is_step = call.primitive.result.shape == "vector"
        return is_step and call.settings in self._grammar.coarse(call.primitive, width)

    def _row(self, step: Array, vector: bool, group: Group) -> Array:
        row = np.concatenate([np.zeros(self._first, np.float32), step])
        row[[_STARTS, _VECTOR, _GROUPS + group]] = group == Group.COLUMN, vector, 1
        return row

    def _stacked(self, rows: list[Array]) -> Array:
        return np.array(rows, np.float32).reshape(-1, self._first + len(self._describer.step(None)))
