"""The pool: the best distinct terms that were scored, which is all that the finishing step may use."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from compose.envs.moves import Moves
from compose.envs.stock import Stock
from compose.primitives.expression import Expression

MAX_TERM_SIZE = 36
_OFFERED = 8  # of each list of moves
_SHELF = 10  # terms kept for each band of charge, so that long terms never crowd out short ones
_BAND = 4.0


class Entry(NamedTuple):
    expression: Expression
    score: float  # promise less the charge, when it was scored
    charge: float


class Pool:
    def __init__(self) -> None:
        self.opened = False  # whether the starts were scored
        self.basics: dict[Expression, None] = {}
        self.boxes: frozenset[Expression] = frozenset()  # among the basics
        self._shelves: dict[tuple[int, int], dict[object, Entry]] = {}
        self._floors: dict[tuple[int, int], float] = {}

    def offer(self, moves: Moves, kept: int = 0, distinct: bool = True) -> None:
        """Take what is good enough. Scores only compare among states with equally many `kept` terms."""
        listed = zip(moves.scores.tolist(), moves.charges.tolist(), moves.orders, moves.vectors, strict=True)
        for index, (score, charge, key, vector) in enumerate(islice(listed, _OFFERED)):
            band = (kept, int(charge / _BAND))
            if not vector and score > self._floors.get(band, -1e300):
                twin = self._shelves.get(band, {}).get(key) if distinct else None
                if twin is None or twin.score < score - 1e-3:
                    expression = moves.expression(index)
                    self._shelve(band, key if distinct else expression, Entry(expression, score, charge))

    def _shelve(self, band: tuple[int, int], key: object, entry: Entry) -> None:
        shelf = self._shelves.setdefault(band, {})
        if entry.expression.size <= MAX_TERM_SIZE and (key not in shelf or shelf[key].score < entry.score):
            shelf[key] = entry
        if len(shelf) >= 1.5 * _SHELF:
            best = sorted(shelf.items(), key=lambda item: -item[1].score)[:_SHELF]
            self._shelves[band], self._floors[band] = dict(best), best[-1][1].score

    def add(self, entry: Entry, key: object, kept: int = 0) -> None:
        self._shelve((kept, int(entry.charge / _BAND)), key, entry)

    def merge(self, other: Pool) -> None:
        self.opened |= other.opened
        for band, shelf in other._shelves.items():
            for key, entry in shelf.items():
                self._shelve(band, key, entry)

    def take_in(self, stock: Stock) -> None:
        """The stock's terms count as found, but only if an agent had them scored."""
        if self.opened:
            self.basics, self.boxes = stock.terms, frozenset(stock.boxes)

    def best(self, count: int, each: int = _SHELF, corrections: bool = False) -> list[Entry]:
        """The best terms, at most `each` from a band. `corrections` are those found after a keep."""
        entries = [
            entry
            for (kept, _), shelf in self._shelves.items()
            if bool(kept) == corrections
            for entry in sorted(shelf.values(), key=lambda entry: -entry.score)[:each]
        ]
        return sorted(entries, key=lambda entry: -entry.score)[:count]
