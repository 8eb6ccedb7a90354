"""The DQN and PPO agents. They need the `rl` extra."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from compose.agents.episodes import DISCOUNT, PRACTICE_DISCOUNT, Trained, game_env
from compose.agents.networks import MaskedDQN, MaskedDQNPolicy, SlotDQNPolicy, SlotPPOPolicy, seeded
from compose.agents.saved import Method, shipped
from compose.agents.wrapped import EndingWithMask, Env, ThroughWrappers, own_wrappers
from compose.envs.game import Game
from compose.envs.gym.game_env import SlotEnv
from compose.primitives.kinds import Array

# isort: split
# These follow `networks`, which names the install command if they are missing.
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

Arrays = Mapping[str, Array]

_COPIES = 16  # of an env, stepped together: one call of the network then serves them all
_ROLLOUT = 2048  # steps between two updates of PPO, over all the copies


@dataclass
class _Learner:
    steps: int
    method: ClassVar[Method]

    def learn(self, env: Env, seed: int = 0) -> Trained:
        """Learn from nothing in one env, for `steps` steps."""
        bare = game_env(env)
        # Wrappers may count, record or keep running statistics, so an env that has any is not copied.
        wrapped = EndingWithMask(env) if own_wrappers(env) else None
        with seeded(seed):
            envs = _together([wrapped] if wrapped else [deepcopy(bare) for _ in range(_COPIES)])
            slots = isinstance(bare, SlotEnv) and (wrapped is None or wrapped.same_layout)
            model = self._for_slots(envs, 0.0) if slots else self._for_chains(envs)
            returns = _train(model, self.steps, seed)
        choose = partial(self._act, model)
        return Trained(
            ThroughWrappers(wrapped, choose) if wrapped else lambda bare: choose(bare.observation), returns
        )

    def practise(
        self, arrays: Arrays | None, envs: Sequence[Env], steps: int, done: float, seed: int
    ) -> tuple[dict[str, Array], list[float]]:
        """Improve a policy for slots, more gently as `done` goes from 0 to 1. Also gives the returns."""
        with seeded(seed):
            model = self._for_slots(_together(envs), done)
            networks = self._networks(model)
            for network in networks if arrays else ():
                network.adopt(arrays)
            returns = _train(model, steps, seed)
            return networks[0].arrays(), returns

    def play(self, game: Game, rng: np.random.Generator) -> None:
        """Play the shipped policy."""
        shipped(self.method).agent().play(game, rng)

    def _for_chains(self, envs: DummyVecEnv) -> Any:
        raise NotImplementedError

    def _for_slots(self, envs: DummyVecEnv, done: float) -> Any:
        raise NotImplementedError

    def _networks(self, model: Any) -> list[Any]:
        raise NotImplementedError

    def _act(self, model: Any, observation: Array) -> int:
        raise NotImplementedError


def _together(envs: Sequence[Env]) -> DummyVecEnv:
    return DummyVecEnv([lambda env=env: Monitor(env) for env in envs])  # type: ignore[misc]


def _train(model: Any, steps: int, seed: int) -> list[float]:
    returns: list[float] = []

    def after_step(names: dict[str, Any], _: Any) -> bool:
        returns.extend(info["episode"]["r"] for info in names["infos"] if "episode" in info)
        return True

    model.set_logger(Logger(None, []))  # the default one leaves a folder behind at every call
    model.env.seed(seed)
    model.learn(steps, ConvertCallback(after_step), log_interval=None)
    return returns


@dataclass
class DQNAgent(_Learner):
    """Deep Q-learning, with masks. `steps` is the length of `learn`."""

    steps: int = 40_000
    method: ClassVar[Method] = "dqn"

    def _for_chains(self, envs: DummyVecEnv) -> MaskedDQN:
        return MaskedDQN(
            MaskedDQNPolicy, envs, learning_rate=2e-3, buffer_size=min(self.steps, 100_000),
            learning_starts=self.steps // 4, batch_size=256, gamma=DISCOUNT,
            train_freq=_COPIES // envs.num_envs, target_update_interval=800, exploration_fraction=0.9,
            device="cpu",
        )  # fmt: skip

    def _for_slots(self, envs: DummyVecEnv, done: float) -> MaskedDQN:
        return MaskedDQN(
            SlotDQNPolicy, envs, learning_rate=2e-3 * (1.05 - done), buffer_size=8192,
            learning_starts=0 if done else 512, batch_size=64, gamma=PRACTICE_DISCOUNT,
            train_freq=max(8 // envs.num_envs, 1), target_update_interval=512,
            exploration_initial_eps=(epsilon := 0.4 - 0.3 * done), exploration_final_eps=epsilon,
            policy_kwargs={"net_arch": []}, device="cpu",
        )  # fmt: skip

    def _networks(self, model: Any) -> list[Any]:
        return [model.q_net.q_net, model.q_net_target.q_net]

    def _act(self, model: Any, observation: Array) -> int:
        return int(model.predict(observation, deterministic=True)[0])


@dataclass
class PPOAgent(_Learner):
    """Proximal policy optimisation, with masks. `steps` is the length of `learn`."""

    steps: int = 50_000
    method: ClassVar[Method] = "ppo"

    def _for_chains(self, envs: DummyVecEnv) -> MaskablePPO:
        return MaskablePPO(
            "MlpPolicy", envs, learning_rate=2e-3, n_steps=_ROLLOUT // envs.num_envs, batch_size=512,
            n_epochs=4, gamma=DISCOUNT, ent_coef=0.1, device="cpu",
        )  # fmt: skip

    def _for_slots(self, envs: DummyVecEnv, done: float) -> MaskablePPO:
        return MaskablePPO(
            SlotPPOPolicy, envs, learning_rate=3e-3 * (1.05 - done), n_steps=64,
            batch_size=min(128, 64 * envs.num_envs), n_epochs=3, gamma=PRACTICE_DISCOUNT, gae_lambda=0.8,
            ent_coef=0.02, device="cpu",
        )  # fmt: skip

    def _networks(self, model: Any) -> list[Any]:
        return [model.policy.mlp_extractor]

    def _act(self, model: Any, observation: Array) -> int:
        mask = observation[-model.action_space.n :] > 0
        return int(model.predict(observation, deterministic=True, action_masks=mask)[0])
