import random

import gymnasium
import numpy as np
import pytest

sb3 = pytest.importorskip("stable_baselines3")

import torch  # noqa: E402
from gymnasium.wrappers import FrameStackObservation, NormalizeObservation, TimeLimit, TransformReward  # noqa: E402
from stable_baselines3.common.env_checker import check_env  # noqa: E402
from stable_baselines3.common.logger import Logger  # noqa: E402

from compose.agents.episodes import play_episode  # noqa: E402
from compose.agents.networks import MaskedDQN, MaskedDQNPolicy, SlotNetworks, seeded  # noqa: E402
from compose.agents.policies import NetworkPolicy  # noqa: E402
from compose.agents.sb3 import DQNAgent, PPOAgent  # noqa: E402

X = np.random.default_rng(0).uniform(0.5, 5, (120, 4))
Y = X[:, 0] * X[:, 1] / X[:, 3] > 2.5


def table_env():
    return gymnasium.make("compose/Compose-v0", X=X, y=Y, slots=36, scored=False)


def quiet(model):
    model.set_logger(Logger(None, []))
    return model


@pytest.mark.parametrize(("algorithm", "options"), [("PPO", {"n_steps": 64}), ("DQN", {"buffer_size": 200})])
def test_a_stock_algorithm_trains_on_the_env_unchanged(algorithm, options):
    check_env(table_env())
    with seeded(0):
        model = quiet(getattr(sb3, algorithm)("MlpPolicy", table_env(), **options))
        before = model.policy.parameters_to_vector()
        after = model.learn(128).policy.parameters_to_vector()
    assert np.isfinite(after).all()
    assert not np.array_equal(before, after)


@pytest.mark.parametrize(
    ("warm_up", "epsilon"), [(300, 0.0), (0, 1.0), (0, 0.0)], ids=["warm-up", "exploration", "greedy"]
)
def test_dqn_plays_no_illegal_action(warm_up, epsilon):
    with seeded(0):
        model = MaskedDQN(
            MaskedDQNPolicy, gymnasium.make("compose/Xor-v0"), buffer_size=300, learning_starts=warm_up,
            exploration_initial_eps=epsilon, exploration_final_eps=epsilon,
        )  # fmt: skip
        buffer = quiet(model).learn(300).replay_buffer
    masks, actions = buffer.observations[:, 0, -19:], buffer.actions[:, 0, 0]
    assert masks[np.arange(300), actions].all()
    assert not masks.all()
    assert len(set(actions)) == 19 or not (warm_up or epsilon)


def test_the_target_of_dqn_ignores_illegal_actions():
    env = gymnasium.make("compose/Xor-v0")
    observation, info = env.reset(seed=0)
    target = MaskedDQN(MaskedDQNPolicy, env, buffer_size=1).q_net_target
    with torch.no_grad():
        target.q_net[-1].bias[info["action_mask"].argmin()] = 100
        values = target(torch.tensor(observation)[None])
    assert values.max() < 10
    assert values.isfinite().all()


def test_numpy_and_torch_give_the_same_values_in_any_order_of_slots():
    env = table_env().unwrapped
    with seeded(0), torch.no_grad():
        networks = SlotNetworks("moves", "state")
        for parameter in networks.parameters():
            parameter.normal_(0, 0.2)
        for seed in range(3):
            env.reset(seed=seed)
            for _ in range(2):
                observation = env.step(env.action_masks().argmax())[0]
            ours = NetworkPolicy(networks.arrays(), 1.0).values(env.view)[env.order]
            theirs, legal = networks(torch.tensor(observation)[None])[0].numpy(), env.action_masks()
            assert ours[legal] == pytest.approx(theirs[legal], abs=1e-4)


@pytest.mark.parametrize("learner", [DQNAgent, PPOAgent])
def test_learning_on_a_table_gives_a_legal_policy_and_leaves_the_global_generators_alone(learner):
    def snapshot():
        legacy = np.random.get_state()  # noqa: NPY002
        return random.getstate(), legacy[1].tolist(), legacy[2], torch.get_rng_state().tolist()

    env, before = table_env(), snapshot()
    trained = learner(steps=600).learn(env)
    assert snapshot() == before
    env.reset(seed=0)
    assert env.unwrapped.action_masks()[trained.act(env.unwrapped)]
    assert len(trained.returns) > 30


@pytest.mark.parametrize("learner", [DQNAgent(steps=200), PPOAgent(steps=1)], ids=["dqn", "ppo"])
@pytest.mark.parametrize(
    ("make", "lens"),
    [
        (lambda: gymnasium.make("compose/Xor-v0"), lambda env: FrameStackObservation(env, 2)),
        (table_env, NormalizeObservation),
    ],
    ids=["stacked", "normalised"],
)
def test_wrappers_hold(learner, make, lens, monkeypatch):
    class Legal(gymnasium.Wrapper):
        def step(self, action):
            assert self.unwrapped.action_masks()[action]
            return super().step(action)

    monkeypatch.setattr("compose.agents.sb3._ROLLOUT", 512)
    env = lens(TransformReward(TimeLimit(Legal(make()), 1), lambda reward: 7.0))
    trained = learner.learn(env)
    assert set(trained.returns) == {7.0}
    assert play_episode(env, trained.act).total == 7.0
