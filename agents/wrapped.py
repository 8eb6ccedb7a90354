"""Learn in an env with a user's wrappers, which may rescale or reshape the observation and its mask."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker

from compose.agents.episodes import Observer, game_env
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array

Env = gymnasium.Env[Any, Any]


def own_wrappers(env: Env) -> list[Any]:
    """From the innermost out, without the checks that `gymnasium.make` adds."""
    if not isinstance(env, gymnasium.Wrapper):
        return []
    return own_wrappers(env.env) + [env] * (type(env) not in (OrderEnforcing, PassiveEnvChecker))


class EndingWithMask(gymnasium.ObservationWrapper[Any, Any, Any]):
    """A flat observation that ends with the true mask, which is where our networks look for it."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        bare = game_env(env)
        if env.action_space != bare.action_space:
            raise ComposeError("A wrapper changes the actions, so the env's mask no longer fits them.")
        self.same_layout = env.observation_space.shape == bare.observation_space.shape
        self._kept = spaces.flatdim(env.observation_space) - bare.actions * self.same_layout
        self.observation_space = spaces.Box(-np.inf, np.inf, (self._kept + bare.actions,), np.float32)

    def action_masks(self) -> Array:
        return self.env.get_wrapper_attr("action_masks")()

    def observation(self, observation: Any) -> Array:
        return self.joined(observation, self.action_masks())

    def joined(self, observation: Any, mask: Array) -> Array:
        flat: Any = spaces.flatten(self.env.observation_space, observation)
        return np.concatenate([flat[: self._kept], mask], dtype=np.float32)


class ThroughWrappers(Observer):
    """Shows a policy each state as its training env's wrappers do, with the statistics that they hold."""

    def __init__(self, env: EndingWithMask, choose: Callable[[Array], int]) -> None:
        self._env, self._choose, wrappers = env, choose, own_wrappers(env.env)
        self._lenses = [each for each in wrappers if isinstance(each, gymnasium.ObservationWrapper)]
        # One that stacks frames keeps its past to itself, so only its own output will do.
        self._opaque = any(
            each.observation_space != each.env.observation_space
            for each in wrappers
            if each not in self._lenses
        )

    def __call__(self, bare: Any, observation: Any = None) -> int:
        own = bare is self._env.unwrapped
        if observation is None or not (own or self._opaque):
            if self._opaque:
                raise ComposeError(
                    "This policy needs its wrappers' observations: use play_episode(env, act)."
                )
            observation = bare.observation
            for lens in self._lenses:
                observation = lens.observation(observation)
        return self._choose(self._env.joined(observation, (self._env if own else bare).action_masks()))
