"""Gymnasium faces on the game. They hold no rule of their own."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from compose.envs.game import Game
from compose.envs.moves import Move, State
from compose.envs.paper import PaperGame
from compose.envs.tasks import XOR_MOVES, table_game, xor_game
from compose.envs.view import (
    BOUND,
    EPISODE_MOVES,
    MOVE_FEATURES,
    SLOTS,
    STATE_FEATURES,
    UNSCORED_SLOTS,
    View,
    Viewer,
)
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply
from compose.primitives.formula import to_text
from compose.primitives.kinds import Array
from compose.primitives.program import Program

_NOT_SCALAR_TO_SCALAR = -0.1  # Equation 5
_ILLEGAL = 0.1  # so that passing is never cheaper than a move
_MAX_SLOTS = 1024


class GameEnv(gymnasium.Env[Array, Any]):
    """What the envs share: the state, the reward and the rendering. The observation ends with the mask."""

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 1}  # noqa: RUF012
    game: Game
    start: State

    def __init__(self, actions: int, features: int, reward: str, render_mode: str | None) -> None:
        if reward not in ("change", "paper"):
            raise ComposeError(f"reward is 'change' or 'paper' (Equation 5 as printed), not {reward!r}.")
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ComposeError(f"render_mode is 'ansi', 'rgb_array' or None, not {render_mode!r}.")
        self.reward, self.render_mode, self.actions = reward, render_mode, actions
        self.action_space = spaces.Discrete(actions)
        self.observation_space = spaces.Box(-BOUND, BOUND, (features + actions,), np.float32)

    @property
    def state(self) -> State:
        """The position, an immutable value. Assign an earlier one to return to it."""
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        self._state = state
        self._observation, self._value = self._observe()

    @property
    def observation(self) -> Array:
        return self._observation.copy()

    @property
    def program(self) -> Program:
        return self.game.program(self.state)

    def move(self, action: int) -> Move | None:
        """What an action means in this state; None if it is illegal."""
        legal = 0 <= action < self.actions and self._observation[action - self.actions]
        return self._legal_move(action) if legal else None

    def _legal_move(self, action: int) -> Move:
        raise NotImplementedError

    def _observe(self) -> tuple[Array, float]:
        """The observation, and the state's value as a share of the full score."""
        raise NotImplementedError

    def _prepare(self, seeded: bool, options: dict[str, Any]) -> None:
        """Make an episode's random choices. `options` holds those of `reset` that nothing has used."""
        if options:
            raise ComposeError(f"This env has no option {min(options)!r} to reset with.")

    def _play(self, move: Move | None) -> State:
        return self.game.play(self.state, move)

    def _outcome(self) -> dict[str, Any]:
        return {"program": str(self.program), "score": self.game.gain(self.state) / self.game.full_score}

    def action_masks(self) -> Array:
        """True for each legal action."""
        return self._observation[-self.actions :] > 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._prepare(seed is not None, dict(options or {}))
        self.state = self.start
        return self.observation, {"action_mask": self.action_masks().view(np.int8)}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        game, before, value = self.game, self.state, self._value
        if not before.moves_left:
            raise gymnasium.error.ResetNeeded("The episode has ended. Call reset() before the next step.")
        move = self.move(int(action))
        after = self.state = self._play(move)
        if self.reward == "change":
            reward = self._value - value - (move is None) * _ILLEGAL
        elif self._scalar_to_scalar(before, move):
            reward = game.gain(after) / game.full_score
        else:
            reward = _NOT_SCALAR_TO_SCALAR
        info: dict[str, Any] = {"action_mask": self.action_masks().view(np.int8)}
        if not after.moves_left:  # a vector env resets at once, so the result travels here
            info |= self._outcome()
        return self.observation, reward, not after.moves_left, False, info

    def _scalar_to_scalar(self, before: State, move: Move | None) -> bool:
        ends = (before.current, move.expression if move else None)
        return all(end is not None and not self.game.grammar.kind(end).width for end in ends)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        current = "-" if self.state.current is None else to_text(self.state.current)
        legal = [f"  {action:2d}  {self.move(int(action))}" for action in np.flatnonzero(self.action_masks())]
        head = [f"program: {self.program}", f"current: {current}", f"moves left: {self.state.moves_left}"]
        lines = head + (legal if self.state.moves_left else [])
        return "\n".join(lines) if self.render_mode == "ansi" else _frame(lines, len(head) + self.actions)


def _frame(lines: list[str], most: int) -> Array:
    """The text as a picture, of one size throughout an episode so that it can be filmed."""
    from PIL import Image, ImageDraw

    picture = Image.new("RGB", (960, 16 * (min(most, 64) + 1)), "white")
    for number, line in enumerate(lines):
        ImageDraw.Draw(picture).text((8, 8 + 16 * number), line, fill="black", font_size=13)
    return np.array(picture)


class XorEnv(GameEnv):
    """The paper's problem. Action i applies f_i of Table 1; the observation is the chain so far."""

    def __init__(
        self, objective: str = "paper", reward: str = "change", render_mode: str | None = None
    ) -> None:
        self.game = xor_game(objective=objective)
        self._functions = self.game.grammar.primitives
        self._numbers = {primitive.name: action for action, primitive in enumerate(self._functions)}
        self._masks: dict[object, Array] = {}
        count = len(self._functions)
        self._size = XOR_MOVES * count + XOR_MOVES + 2 + count
        super().__init__(count, self._size - count, reward, render_mode)
        self.state = self.start = State((), self.game.stock.vectors[0], XOR_MOVES)

    def _legal_move(self, action: int) -> Move:
        assert self.state.current is not None
        return Move("extend", Apply(self._functions[action], (self.state.current,)))

    def _observe(self) -> tuple[Array, float]:
        game, state, count, rules = self.game, self.state, self.actions, self.game.grammar
        observation = np.zeros(self._size, np.float32)
        node = state.current or game.stock.vectors[0]
        kind = rules.kind(node)
        if kind not in self._masks:
            self._masks[kind] = np.array([rules.result(f, (kind,)) is not None for f in self._functions])
        while isinstance(node, Apply):  # a chain of size s has s - 1 functions
            observation[(node.size - 2) * count + self._numbers[node.primitive.name]] = 1
            node = node.arguments[0]
        gain = game.gain(state)
        observation[XOR_MOVES * count + state.moves_left] = 1
        observation[-count - 1] = min(gain / game.full_score, BOUND)
        observation[-count:] = self._masks[kind]
        return observation, (gain - game.charged(state)) / game.full_score


class SlotEnv(GameEnv):
    """Any game. The actions are `slots` moves, shuffled, then keep, then stop. `Viewer` explains `scored`."""

    view: View

    def __init__(
        self,
        game: Game,
        slots: int | None = None,
        reward: str = "change",
        render_mode: str | None = None,
        max_moves: int | None = None,
        scored: bool | None = True,
    ) -> None:
        slots = (SLOTS if scored else UNSCORED_SLOTS) if slots is None else slots
        if not (isinstance(slots, int | np.integer) and 1 <= slots <= _MAX_SLOTS):
            raise ComposeError(f"slots must be a whole number from 1 to {_MAX_SLOTS}, not {slots!r}.")
        if scored is False and isinstance(game, PaperGame):
            raise ComposeError("The paper's objective scores every move. Xor-v0 plays it without slots.")
        super().__init__(slots + 2, slots * len(MOVE_FEATURES) + len(STATE_FEATURES), reward, render_mode)
        self.slots, self.scored = slots, scored
        self._orders = np.arange(self.actions)[None]
        self.switch(game, max_moves)

    def switch(self, game: Game, max_moves: int | None = None) -> None:
        """Play another game from now on."""
        moves = game.initial.moves_left if max_moves is None else min(max_moves, game.initial.moves_left)
        if not (isinstance(moves, int | np.integer) and moves >= 1):
            raise ComposeError(f"max_moves must be a whole number from 1, not {moves!r}.")
        self.game, self._viewer = game, Viewer(game, self.slots, self.scored)
        self.state = self.start = replace(game.initial, moves_left=moves)

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves the views behind: they hold closures over this game, and can be made again."""
        return {name: value for name, value in vars(self).items() if name not in ("view", "_viewer")}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._viewer = Viewer(self.game, self.slots, self.scored)
        self.state = self._state

    @property
    def order(self) -> Array:
        """For each action, the choice of `view` behind it. Returning to a state restores its actions."""
        return self._orders[self.state.moves_left % len(self._orders)]

    def _prepare(self, seeded: bool, options: dict[str, Any]) -> None:
        super()._prepare(seeded, options)
        draws = self.np_random.random((min(self.start.moves_left, 16), self.actions))
        draws[:, -2:] = 1, 2  # keep and stop stay last
        self._orders = draws.argsort(axis=1)

    def _legal_move(self, action: int) -> Move:
        return self.view.move(int(self.order[action]))

    def _play(self, move: Move | None) -> State:
        return self._viewer.play(self.state, move)

    def _observe(self) -> tuple[Array, float]:
        view = self.view = self._viewer(self.state)
        order = self.order
        parts = [view.features.take(order[:-2], axis=0).ravel(), view.summary, view.mask[order]]
        return np.concatenate(parts, dtype=np.float32), view.value


class TableEnv(SlotEnv):
    """The game on a table with two classes. Further arguments go to `table_game`."""

    def __init__(
        self,
        X: Any,
        y: Any,
        slots: int | None = None,
        reward: str = "change",
        render_mode: str | None = None,
        max_moves: int = EPISODE_MOVES,
        scored: bool = True,
        **game: Any,
    ) -> None:
        played = table_game(X, y, max_moves=max_moves, **game)
        super().__init__(played, slots, reward, render_mode, scored=scored)
