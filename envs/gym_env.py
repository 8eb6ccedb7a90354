"""Gymnasium faces on the game. They hold no rule of their own."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from compose.envs.game import Game, State
from compose.envs.moves import FEATURES, Move
from compose.envs.tasks import XOR_MOVES, table_game, xor_game
from compose.envs.view import SLOTS, STATE_FEATURES, View
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply
from compose.primitives.formula import to_text
from compose.primitives.kinds import Array
from compose.primitives.program import Program

_NOT_SCALAR_TO_SCALAR = -0.1  # Equation 5
_ILLEGAL = 0.1  # so that passing is never cheaper than a move


class GameEnv(gymnasium.Env[Array, Any]):
    """What the envs share: the state, the reward and the rendering. The observation ends with the mask."""

    metadata = {"render_modes": ["ansi"], "render_fps": 1}  # noqa: RUF012

    def __init__(self, game: Game, actions: int, features: int, reward: str, render_mode: str | None) -> None:
        if reward not in ("change", "paper"):
            raise ComposeError(f"reward is 'change' or 'paper' (Equation 5 as printed), not {reward!r}.")
        if render_mode not in (None, "ansi"):
            raise ComposeError(f"render_mode is 'ansi' or None, not {render_mode!r}.")
        self.game, self.reward, self.render_mode = game, reward, render_mode
        self._actions = actions
        self.action_space = spaces.Discrete(actions)
        self.observation_space = spaces.Box(-2.0, 2.0, (features + actions,), np.float32)
        self.state = game.initial

    @property
    def state(self) -> State:
        """The position, an immutable value. Assign an earlier one to return to it."""
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        self._state = state
        self._observation = self._observe()

    @property
    def program(self) -> Program:
        return self.game.program(self.state)

    def move(self, action: int) -> Move | None:
        """What an action means in this state; None if it is illegal."""
        raise NotImplementedError

    def _observe(self) -> Array:
        raise NotImplementedError

    def action_masks(self) -> Array:
        """True for each legal action."""
        return self._observation[-self._actions :] > 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.game.initial
        return self._observation.copy(), {"action_mask": self.action_masks().view(np.int8)}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        game, before = self.game, self.state
        move = self.move(int(action)) if 0 <= action < self._actions else None
        after = game.play(before, move)
        if self.reward == "change":
            reward = (game.value(after) - game.value(before)) / game.full_score - (move is None) * _ILLEGAL
        else:
            reward = (
                game.gain(after) / game.full_score
                if self._scalar_to_scalar(before, move)
                else _NOT_SCALAR_TO_SCALAR
            )
        self.state = after
        info: dict[str, Any] = {"action_mask": self.action_masks().view(np.int8)}
        if not after.moves_left:  # a vector env resets at once, so the result travels here
            info |= {"program": str(self.program), "score": game.gain(after) / game.full_score}
        return self._observation.copy(), reward, not after.moves_left, False, info

    def _scalar_to_scalar(self, before: State, move: Move | None) -> bool:
        ends = (before.current, move.expression if move else None)
        return all(end is not None and not self.game.board.rules.kind(end).width for end in ends)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        current = "-" if self.state.current is None else to_text(self.state.current)
        legal = [f"  {action:2d}  {self.move(int(action))}" for action in np.flatnonzero(self.action_masks())]
        head = [f"program: {self.program}", f"current: {current}", f"moves left: {self.state.moves_left}"]
        return "\n".join(head + (legal if self.state.moves_left else []))


class XorEnv(GameEnv):
    """The paper's problem. Action i applies f_i of Table 1; the observation is the chain so far."""

    def __init__(
        self, objective: str = "paper", reward: str = "change", render_mode: str | None = None
    ) -> None:
        game = xor_game(objective=objective)
        game.initial = State((), game.stock.inputs[0], XOR_MOVES)
        self._functions = game.board.rules.primitives
        self._numbers = {primitive.name: action for action, primitive in enumerate(self._functions)}
        self._masks: dict[object, list[bool]] = {}
        count = len(self._functions)
        super().__init__(game, count, XOR_MOVES * count + XOR_MOVES + 2, reward, render_mode)

    def move(self, action: int) -> Move | None:
        current = self.state.current
        legal = self._observation[action - self._actions]
        return Move("extend", Apply(self._functions[action], (current,))) if current and legal else None

    def _observe(self) -> Array:
        state, count, rules = self.state, len(self._functions), self.game.board.rules
        observation = np.zeros(self.observation_space.shape or 0, np.float32)
        node = state.current or self.game.stock.inputs[0]
        kind = rules.kind(node)
        if kind not in self._masks:
            self._masks[kind] = [rules.result(function, (kind,)) is not None for function in self._functions]
        while isinstance(node, Apply):  # a chain of size s has s - 1 functions
            observation[(node.size - 2) * count + self._numbers[node.primitive.name]] = 1
            node = node.arguments[0]
        observation[XOR_MOVES * count + state.moves_left] = 1
        observation[-count - 1] = self.game.gain(state) / self.game.full_score
        observation[-count:] = self._masks[kind]
        return observation


class SlotEnv(GameEnv):
    """Any game. The first `slots` actions play a varied set of the best moves, shuffled; then keep and stop."""

    def __init__(
        self, game: Game, slots: int = SLOTS, reward: str = "change", render_mode: str | None = None
    ) -> None:
        self.slots = slots
        self._shuffle = 0
        super().__init__(game, slots + 2, slots * len(FEATURES) + len(STATE_FEATURES), reward, render_mode)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        gymnasium.Env.reset(self, seed=seed)
        self._shuffle = int(self.np_random.integers(2**32))
        return super().reset()

    def move(self, action: int) -> Move | None:
        return self._view.move(action) if self._view.mask[action] else None

    def _observe(self) -> Array:
        # The order follows from the episode and the state, so returning to a state restores its actions.
        order = np.random.default_rng([self._shuffle, self.state.moves_left]).permutation(self.slots)
        self._view = View(self.game, self.state, order)
        return self._view.observation


class TableEnv(SlotEnv):
    """The game on a table with two classes."""

    def __init__(
        self,
        X: Any,
        y: Any,
        slots: int = SLOTS,
        reward: str = "change",
        render_mode: str | None = None,
        **game: Any,
    ) -> None:
        super().__init__(table_game(X, y, **game), slots, reward, render_mode)
