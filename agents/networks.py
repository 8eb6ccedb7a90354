"""Stable-Baselines3's DQN and MaskablePPO, fitted to our envs: masks, and one network shared by all slots."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from compose.agents.policies import NETWORKS, TEMPERATURE, untrained_direct
from compose.envs.view import MOVE_FEATURES, STATE_FEATURES
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array

try:
    import torch
    from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
    from stable_baselines3 import DQN
    from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
    from torch import Tensor, nn
except ImportError as error:
    raise ComposeError(
        "This agent learns with torch and Stable-Baselines3: pip install 'compose-search[rl]'."
    ) from error

_FORBIDDEN = -1e6  # finite, since 0 * -inf in the target of a final state would be NaN
_GLOBALS = threading.RLock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Borrow the global generators, which Stable-Baselines3 draws from, and give them back as they were."""
    with _GLOBALS, torch.random.fork_rng(devices=[]), torch.enable_grad():
        numbers, threads = np.random.get_state(), torch.get_num_threads()  # noqa: NPY002
        try:
            np.random.seed(seed)  # noqa: NPY002
            torch.default_generator.manual_seed(seed)
            torch.set_num_threads(1)  # fastest for networks this small, and the same sums everywhere
            yield
        finally:
            np.random.set_state(numbers)  # noqa: NPY002
            torch.set_num_threads(threads)


class SlotNetworks(nn.ModuleDict):
    """The torch twin of `NetworkPolicy`."""

    def __init__(self, *names: str, scale: float = 1.0) -> None:
        """It starts out near `untrained_direct`, times the scale."""
        super().__init__()
        for name in names:
            layers = [part for ends in pairwise(NETWORKS[name]) for part in (nn.Linear(*ends), nn.ReLU())]
            self[name] = nn.Sequential(*layers[:-1])
            for parameter in layers[-2].parameters():
                nn.init.zeros_(parameter)
        self["context"] = nn.Linear(len(STATE_FEATURES), NETWORKS["moves"][1], bias=False)
        self["direct"] = direct = nn.Linear(len(MOVE_FEATURES), 1, bias=False)
        direct.weight.data = torch.tensor(scale * untrained_direct())

    def forward(self, observations: Tensor) -> Tensor:
        """One number for each action. Empty slots, which may be most, are skipped."""
        moves, summary, mask = _split(observations)
        places, state = mask[:, :-2].nonzero(as_tuple=True), self["state"](summary)
        network: Any = self["moves"]
        hidden = network[0](moves := moves[places]) + self["context"](summary)[places[0]]
        scores = (network[1:](hidden) + self["direct"](moves))[:, 0]
        slots = torch.zeros_like(mask[:, :-2]).index_put(places, scores)
        return torch.cat([slots + state[:, :1], state[:, 1:]], dim=1)

    def arrays(self) -> dict[str, Array]:
        return {name: tensor.numpy().copy() for name, tensor in self.state_dict().items()}

    def adopt(self, arrays: Mapping[str, Array]) -> None:
        self.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})


def _split(observations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    slots = (observations.shape[1] - len(STATE_FEATURES) - 2) // (len(MOVE_FEATURES) + 1)
    moves, summary, mask = observations.split(
        [slots * len(MOVE_FEATURES), len(STATE_FEATURES), slots + 2], dim=1
    )
    return moves.unflatten(1, (slots, -1)), summary, mask


class MaskedQNetwork(QNetwork):
    def forward(self, obs: Any) -> Tensor:
        """Masks the greedy choice and the target's maximum. The mask is the end of the observation."""
        return super().forward(obs).masked_fill(obs[:, -int(self.action_space.n) :] == 0, _FORBIDDEN)


class MaskedDQNPolicy(DQNPolicy):
    def make_q_net(self) -> QNetwork:
        return MaskedQNetwork(**self._update_features_extractor(self.net_args))


class SlotDQNPolicy(MaskedDQNPolicy):
    def make_q_net(self) -> QNetwork:
        network: Any = super().make_q_net()
        network.q_net = SlotNetworks("moves", "state")
        return network


class MaskedDQN(DQN):
    """DQN that never plays an illegal action. Give it a `MaskedDQNPolicy`."""

    def _any_legal(self, observations: Any) -> Array:
        masks = observations[..., -int(self.policy.q_net.action_space.n) :]
        return np.asarray((np.random.random(masks.shape) + masks).argmax(axis=-1))  # noqa: NPY002

    def _sample_action(self, learning_starts: int, action_noise: Any = None, n_envs: int = 1) -> Any:
        """Masks the warm-up."""
        if self.num_timesteps >= learning_starts:
            return super()._sample_action(learning_starts, action_noise, n_envs)
        actions = self._any_legal(self._last_obs)
        return actions, actions

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> Any:
        """Masks the exploration, and tosses one coin for each env."""
        actions, state = self.policy.predict(observation, state, episode_start, True)
        if not deterministic:
            exploring = np.random.random(actions.shape) < self.exploration_rate  # noqa: NPY002
            actions = np.where(exploring, self._any_legal(observation), actions)
        return actions, state


class _ActorAndCritic(SlotNetworks):
    def forward(self, observations: Tensor) -> Any:
        return self.forward_actor(observations), self.forward_critic(observations)

    def forward_actor(self, observations: Tensor) -> Tensor:
        return super().forward(observations)

    def forward_critic(self, observations: Tensor) -> Tensor:
        return self["critic"](_split(observations)[1])


class SlotPPOPolicy(MaskableActorCriticPolicy):
    def _build(self, lr_schedule: Any) -> None:
        self.mlp_extractor: Any = _ActorAndCritic("moves", "state", "critic", scale=1 / TEMPERATURE)
        self.action_net: Any = nn.Identity()
        self.value_net: Any = nn.Identity()
        self.optimizer = torch.optim.Adam(self.parameters(), lr_schedule(1), eps=1e-5)
