"""Tabular Q-learning, as the paper proposes it. It needs no torch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import gymnasium
import numpy as np

from compose.agents.episodes import DISCOUNT, Allowance, Trained, game_env
from compose.agents.policies import CellPolicy
from compose.envs.game import Game
from compose.envs.gym.game_env import GameEnv, SlotEnv
from compose.envs.view import EPISODE_MOVES, MOVE_FEATURES, STATE_FEATURES
from compose.primitives.kinds import Array

_STEP_WORK = 400
_SLOTS = 48
_IMPROVEMENT, _GAIN = MOVE_FEATURES.index("improvement"), STATE_FEATURES.index("gain")


class QTable:
    """One value for each state and move. Slots are shuffled, so an action's number would be no key."""

    def __init__(self, optimism: float = 0.0) -> None:
        self.optimism = optimism
        self.values: Any = {}
        self.visits: Any = Counter()
        self._numbers: dict[Hashable, int] = {}  # hashing a state walks its expressions, so do it once

    def options(self, env: Any) -> tuple[list[int], Any]:
        """The legal actions and their keys, which are entered in the table if they are new."""
        legal = env.action_masks().nonzero()[0].tolist()
        state = self._numbers.setdefault(env.state, len(self._numbers))
        keys = [(state, env.move(action)) for action in legal]
        if not all(map(self.values.__contains__, keys)):
            for key, guess in zip(keys, self._guesses(env)[legal].tolist(), strict=True):
                self.values.setdefault(key, guess)
        return legal, keys

    def _guesses(self, env: GameEnv) -> Any:
        """A scored move starts at its own reward, plus a share of what would be left to gain."""
        if not isinstance(env, SlotEnv):
            return np.full(env.actions, -inf)  # nothing is known, so the greedy choice is among moves tried
        rewards = env.view.features[:, _IMPROVEMENT]
        hopes = rewards + self.optimism * (1 - env.view.summary[_GAIN] - rewards)
        return np.append(hopes, [0.0, 0.0])[env.order]

    def estimates(self, keys: Any) -> Any:
        return [self.values[key] for key in keys]

    def tries(self, keys: Any) -> Any:
        return [self.visits[key] for key in keys]

    def visit(self, key: Any) -> None:
        self.visits[key] += 1

    def update(self, key: Any, target: float) -> None:
        self.values[key] = target  # the game is deterministic, so a learning rate of 1 is exact

    def act(self, env: Any) -> int:
        """The greedy action."""
        legal, keys = self.options(env)
        return legal[int(np.argmax(self.estimates(keys)))]


class CellTable(QTable):
    """The table behind a `CellPolicy`. A key is a move's cell in each tiling, and its value their sum."""

    def __init__(self, arrays: Mapping[str, Array] | None = None) -> None:
        self.values, self.visits = (
            arrays[name].astype(np.float64) if arrays else np.zeros(CellPolicy.CELLS)
            for name in ("values", "visits")
        )

    def options(self, env: Any) -> tuple[list[int], Any]:
        legal = env.action_masks().nonzero()[0]
        return legal.tolist(), CellPolicy.cells(env.view)[env.order[legal]]

    def estimates(self, keys: Any) -> Any:
        return self.values[keys].sum(axis=1)

    def tries(self, keys: Any) -> Any:
        return self.visits[keys].min(axis=1)

    def update(self, key: Any, target: float) -> None:
        # Steps shrink more slowly than 1/n, so that early targets, made from an empty table, are forgotten.
        steps = self.visits[key] ** -0.75
        self.values[key] += (target - self.values[key].sum()) * steps / max(steps.sum(), 1)

    def arrays(self) -> dict[str, Array]:
        return {"values": self.values.astype(np.float32), "visits": self.visits.astype(np.float32)}


def q_learn(
    env: gymnasium.Env[Any, Any],
    table: QTable,
    rng: np.random.Generator,
    exploration: Callable[[], float | None],
    discount: float = DISCOUNT,
) -> list[float]:
    """Learn until `exploration`, asked for each step's epsilon, gives None. Gives each episode's return."""
    bare, returns = game_env(env), []
    env.reset(seed=int(rng.integers(2**31)))
    trail: list[tuple[Sequence[Hashable], Hashable, float]] = []
    while (epsilon := exploration()) is not None:
        legal, keys = table.options(bare)
        if rng.random() < epsilon:  # the least tried move, which covers the tree sooner than any move would
            choice = int((rng.random(len(keys)) + table.tries(keys)).argmin())
        else:
            choice = int(np.argmax(table.estimates(keys)))
        table.visit(keys[choice])
        _, reward, ended, cut, _ = env.step(legal[choice])
        trail.append((keys, keys[choice], float(reward)))
        if ended or cut:
            # Q(s, a) <- r + discount * max Q(s', .), last step first, so that one episode informs its start.
            future = 0.0
            for offered, key, earned in reversed(trail):
                table.update(key, earned + discount * future)
                future = max(table.estimates(offered))
            returns.append(sum(step[2] for step in trail))
            trail.clear()
            env.reset()
    return returns


@dataclass
class QAgent:
    """Q-learning with a table, afresh in each game.

    Args:
        steps: Of `learn`, and of `play` in a game that has no budget.
        discount: Of later rewards.
        optimism: The share of the remaining gain that an untried move is hoped to bring.
        epsilon: The share of random moves in `play`, where optimism does most of the exploring.
    """

    steps: int = 9000
    discount: float = DISCOUNT
    optimism: float = 0.3
    epsilon: float = 0.3

    def learn(self, env: gymnasium.Env[Any, Any], seed: int = 0) -> Trained:
        """Explore for half the steps, then less and less."""
        table = QTable(self.optimism)
        schedule = iter(np.linspace(2, 0, self.steps).clip(0.02, 1).tolist())
        rng = np.random.default_rng(seed)
        return Trained(table.act, q_learn(env, table, rng, lambda: next(schedule, None), self.discount))

    def play(self, game: Game, rng: np.random.Generator) -> None:
        env = SlotEnv(game, _SLOTS, max_moves=EPISODE_MOVES, scored=None)
        allowance = Allowance(game, _STEP_WORK, self.steps)
        q_learn(
            env, QTable(self.optimism), rng, lambda: self.epsilon if allowance.step() else None, self.discount
        )
