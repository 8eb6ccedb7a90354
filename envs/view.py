"""A state as a learning agent sees it: what each move is and does, never a name or a column."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from compose.envs.descriptions import HISTORY_FEATURES, STEP_FEATURES, Describer
from compose.envs.game import Game
from compose.envs.moves import FEATURES, KEEP, STOP, Move, Moves, State
from compose.envs.unscored import Offers
from compose.primitives.kinds import Array

SLOTS, UNSCORED_SLOTS = 24, 80  # the latter holds arithmetic's every move on ten columns
EPISODE_MOVES = 6  # enough for one long term or two short ones; a policy looks no further ahead
BOUND = 2.0  # of every number in an observation
_REMEMBERED_SLOTS = 20_000  # over all the views of one game

_AMONG_MOVES = ("root score", "root improvement", "shortfall", "best score", "best improvement")
MOVE_FEATURES = (*FEATURES, *_AMONG_MOVES, *STEP_FEATURES)
STATE_FEATURES = (
    "value", "gain", "kept gain", "kept terms", "has current", "current charge", "moves left", "last move",
    "best score", "best improvement", "scored", *HISTORY_FEATURES,
)  # fmt: skip

_SCORE_AND_IMPROVEMENT = [FEATURES.index("score"), FEATURES.index("improvement")]
_CHARGE, _ADDED_CHARGE = FEATURES.index("charge"), FEATURES.index("added charge")
_STEP = len(FEATURES) + len(_AMONG_MOVES)  # the first of STEP_FEATURES


def in_context(features: Array) -> Array:
    """`Moves.features` with what follows from the whole list, and zeros for the rest of MOVE_FEATURES."""
    added = np.zeros((len(features), len(MOVE_FEATURES) - len(FEATURES)), np.float32)
    added[:, :2] = features[:, _SCORE_AND_IMPROVEMENT]
    added[:, 3:5] = added[:, :2].max(axis=0, initial=-BOUND)
    added[:, 2] = added[:, 3] - added[:, 0]
    # Square roots spread out the small gains, among which the early choices are made.
    return np.concatenate([features, np.copysign(np.sqrt(np.abs(added)), added)], axis=1)


@dataclass(slots=True)
class View:
    """One state's choices: a move in each slot, then keep, then stop."""

    features: Array  # (slots, MOVE_FEATURES), with zeros for an empty slot
    mask: Array  # True for each legal choice
    summary: Array  # STATE_FEATURES
    value: float  # as a share of the full score
    build: Callable[[int], Move]

    def move(self, choice: int) -> Move:
        """The move behind a legal choice."""
        slots = len(self.features)
        return self.build(choice) if choice < slots else (KEEP, STOP)[choice - slots]


class Viewer:
    """Makes the views of one game, and remembers them, since episodes keep passing through the same states.

    Args:
        scored: Score every move and offer the best, or else offer the likeliest, unscored. By default
            moves are scored unless they are steps on recordings, which cost much and seldom show a gain.
    """

    def __init__(self, game: Game, slots: int | None = None, scored: bool | None = None) -> None:
        self.game = game
        self.scored = not game.grammar.has_recordings if scored is None else scored
        self.slots = slots or (SLOTS if self.scored else UNSCORED_SLOTS)
        self._describer = Describer(game)
        self._offers = Offers(game, self.slots, self._describer, _STEP)
        self._views: dict[State, View] = {}  # the latest used is last
        self._kept: dict[tuple[State, Move | None], State] = {}

    def __call__(self, state: State) -> View:
        known = self._views.pop(state, None)
        view = self._views[state] = known or self._view(state)
        if len(self._views) * self.slots > _REMEMBERED_SLOTS:
            del self._views[next(iter(self._views))]
        return view

    def play(self, state: State, move: Move | None) -> State:
        """As the game does. Keeping a term tunes it, which is worth remembering too."""
        if state.moves_left > 1 and move not in (KEEP, STOP):
            return self.game.play(state, move)
        if (after := self._kept.get((state, move))) is None:
            if len(self._kept) > _REMEMBERED_SLOTS:
                self._kept.clear()
            after = self._kept[state, move] = self.game.play(state, move)
        return after

    def _view(self, state: State) -> View:
        game, current, full = self.game, state.current, self.game.full_score
        features = np.zeros((self.slots, len(MOVE_FEATURES)), np.float32)
        charge = 0.0 if current is None else game.grammar.charge(current)
        scored, count, build = self._scored(state), 0, partial(_move, None, None)
        if scored:
            count = len(scored)
            features[:count] = in_context(scored.features)
            features[:count, _STEP:] = self._describer.changes(current, scored.scored.expressions)
            build = partial(_move, scored, None)
        if state.moves_left and not self.scored:
            rows = features[count:]
            added, unscored = self._offers.fill(current, rows)
            rows[: len(added), _ADDED_CHARGE] = np.minimum(added / 15, BOUND)
            rows[: len(added), _CHARGE] = np.minimum((charge + added) / 30, BOUND)
            count, build = count + len(added), partial(_move, scored, unscored)
        mask = np.zeros(self.slots + 2, bool)
        mask[:count], mask[-2], mask[-1] = True, game.can_keep(state), True
        gain = game.gain(state)
        value = (gain - game.charged(state)) / full
        figures = (
            value,
            gain / full,
            game.gain(State(state.kept, None, 0)) / full,
            len(state.kept) / 4,
            current is not None,
            charge / 30,
            min(state.moves_left / EPISODE_MOVES, 1),
            state.moves_left == 1,
            *features[0, _STEP - 2 : _STEP].tolist(),
            self.scored,
        )
        summary = np.empty(len(STATE_FEATURES), np.float32)
        summary[: len(figures)] = [-BOUND if x < -BOUND else BOUND if x > BOUND else x for x in figures]
        summary[len(figures) :] = self._describer.history(current)
        return View(features, mask, summary, value, build)

    def _scored(self, state: State) -> Moves | None:
        """Even without scores, a vector that was played has been judged by its reductions."""
        if not state.moves_left:
            return None
        if self.scored:
            return self.game.moves(state, self.slots)
        if state.current is not None and self.game.grammar.kind(state.current).width and self.slots > 2:
            return self.game.reductions(state)
        return None


def _move(scored: Moves | None, unscored: Callable[[int], Move] | None, choice: int) -> Move:
    if scored and choice < len(scored):
        return scored[choice]
    assert unscored is not None
    return unscored(choice - len(scored or ()))
