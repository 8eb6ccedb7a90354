"""Episodes in an env: what the learning agents have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import gymnasium

from compose.envs.game import Game
from compose.envs.gym.game_env import GameEnv
from compose.envs.moves import State
from compose.primitives.errors import ComposeError

DISCOUNT = 0.95  # with the charge for each move, this makes the shortest of the perfect chains the best
PRACTICE_DISCOUNT = 0.99  # a long rule pays only at its last move, and its length is charged already

Player = Callable[[Any], int]  # chooses an action, given the unwrapped env


class Trained(NamedTuple):
    """What learning in one env yields."""

    act: Player  # the greedy policy
    returns: list[float]  # of each training episode


class Episode(NamedTuple):
    actions: list[int]
    total: float  # of the rewards
    state: State
    program: str
    score: float  # the gain before any charge, from 0 to 1: the accuracy, under the paper's objective


class Observer(ABC):
    """A player that learnt from what wrappers made of the observations, and so wants to see those."""

    @abstractmethod
    def __call__(self, bare: Any, observation: Any = None) -> int: ...


def game_env(env: gymnasium.Env[Any, Any]) -> GameEnv:
    if not isinstance(bare := getattr(env, "unwrapped", None), GameEnv):
        raise ComposeError(f"This agent learns in one of Compose's environments, not in {env}.")
    return bare


def play_episode(env: gymnasium.Env[Any, Any], act: Player, seed: int | None = None) -> Episode:
    seen, _ = env.reset(seed=seed)
    bare, actions, total = game_env(env), [], 0.0
    while True:
        actions.append(act(bare, seen) if isinstance(act, Observer) else act(bare))
        seen, reward, ended, cut, info = env.step(actions[-1])
        total += float(reward)
        if ended or cut:
            return Episode(actions, total, bare.state, info.get("program", ""), info.get("score", 0.0))


class Allowance:
    """Counts a learner's steps against a game's budget, since steps through known states score nothing.

    Args:
        step_work: What one step costs the learner, in units of work.
        steps: The limit in a game that has no budget.
    """

    def __init__(self, game: Game, step_work: int, steps: int) -> None:
        self._game, self._step_work = game, step_work
        self._steps_left = steps if game.budget == inf else inf

    def step(self) -> bool:
        """Pay for one step, and say whether another may follow."""
        self._game.work += self._step_work
        self._steps_left -= 1
        return self._steps_left > 0 and not self._game.spent
