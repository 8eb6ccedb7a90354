"""A state as a learning agent sees it: what each move does to the data, never a name or a column."""

import numpy as np

from compose.envs.game import Game
from compose.envs.moves import FEATURES, KEEP, STOP, Move, State
from compose.primitives.kinds import Array

SLOTS = 24
EPISODE_MOVES = 6  # enough for one long term or two short ones; a policy looks no further ahead
BOUND = 2.0  # of every number in an observation

MOVE_FEATURES = (*FEATURES, "root score", "root improvement", "shortfall", "best score", "best improvement")
STATE_FEATURES = (
    "value", "gain", "kept gain", "kept terms", "has current", "current charge", "moves left", "last move",
    "best score", "best improvement",
)  # fmt: skip

_SCORE_AND_IMPROVEMENT = [FEATURES.index("score"), FEATURES.index("improvement")]


def in_context(features: Array) -> Array:
    """`Moves.features` with what follows from the whole list: one column for each of MOVE_FEATURES."""
    added = np.empty((len(features), 5), np.float32)
    added[:, :2] = features[:, _SCORE_AND_IMPROVEMENT]
    added[:, 3:] = added[:, :2].max(axis=0, initial=-BOUND)
    added[:, 2] = added[:, 3] - added[:, 0]
    # Square roots spread out the small gains, among which the early choices are made.
    return np.concatenate([features, np.copysign(np.sqrt(np.abs(added)), added)], axis=1)


class View:
    """One state's best moves, best first. Its choices are those moves, then keep, then stop."""

    def __init__(self, game: Game, state: State, slots: int = SLOTS) -> None:
        self.slots = slots
        self.features = np.zeros((slots, len(MOVE_FEATURES)), np.float32)
        self.mask = np.zeros(slots + 2, bool)
        self.mask[-2:] = game.can_keep(state), True
        self._built: dict[int, Move] = {slots: KEEP, slots + 1: STOP}
        if state.moves_left:
            self._moves = game.moves(state, slots)
            self.features[: len(self._moves)] = in_context(self._moves.features)
            self.mask[: len(self._moves)] = True
        current, gain = state.current, game.gain(state)
        self.value = (gain - game.charged(state)) / game.full_score
        summary = [
            self.value,
            gain / game.full_score,
            game.gain(State(state.kept, None, 0)) / game.full_score,
            len(state.kept) / 4,
            current is not None,
            0.0 if current is None else game.grammar.charge(current) / 30,
            min(state.moves_left / EPISODE_MOVES, 1),
            state.moves_left == 1,
            *self.features[0, -2:],
        ]
        self.summary = np.array(summary, np.float32).clip(-BOUND, BOUND)

    def move(self, choice: int) -> Move:
        """The move behind a legal choice."""
        if choice not in self._built:
            self._built[choice] = self._moves[choice]
        return self._built[choice]
