"""A state as a learning agent sees it: what each move does to the data, never a name or a column."""

import numpy as np

from compose.envs.game import Game, State
from compose.envs.moves import FEATURES, KEEP, STOP, Move
from compose.primitives.kinds import Array

SLOTS = 24
STATE_FEATURES = ("value", "kept gain", "kept terms", "has current", "current charge", "moves left")


class View:
    """The best moves, laid into slots in the given order. Actions are the slots, then keep, then stop."""

    def __init__(self, game: Game, state: State, order: Array) -> None:
        self._order, self._moves = order, game.moves(state, len(order))
        filled = order < len(self._moves)
        slots = np.zeros((len(order), len(FEATURES)), np.float32)
        slots[filled] = self._moves.features[order[filled]]
        current = state.current
        summary = [
            game.value(state) / game.full_score,
            game.gain(State(state.kept, None, 0)) / game.full_score,
            len(state.kept) / 4,
            current is not None,
            0.0 if current is None else game.board.rules.charge(current) / 30,
            state.moves_left / game.initial.moves_left,
        ]
        self.mask = np.append(filled, [game.can_keep(state), True])
        self.observation = np.concatenate([slots.ravel(), summary, self.mask], dtype=np.float32).clip(-2, 2)

    def move(self, action: int) -> Move:
        """The move behind a legal action."""
        slots = len(self._order)
        return self._moves[int(self._order[action])] if action < slots else (KEEP, STOP)[action - slots]
