import random
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

from compose import ComposeClassifier, ComposeError, Scalar, primitive
from compose.agents.base import make_agent
from compose.agents.episodes import play_episode
from compose.agents.policies import PolicyAgent, greedy_values, random_values
from compose.agents.saved import shipped
from compose.agents.tabular import QAgent
from compose.envs.moves import State
from compose.envs.planted import planted_task
from compose.envs.tasks import table_game, xor_game
from compose.training.evaluation import play_alone

SHORTEST = {(1, 7, 16), (7, 12, 16), (7, 16, 12)}  # by exhaustive search
X = np.random.default_rng(0).uniform(0.5, 5, (150, 5))
Y = X[:, 0] * X[:, 1] / X[:, 3] > 2.5


@pytest.fixture(params=["q", "dqn", "ppo", "guided", "policy"])
def agent(request):
    if request.param in ("dqn", "ppo"):
        pytest.importorskip("sb3_contrib")
    return PolicyAgent(shipped("ppo").policy) if request.param == "policy" else make_agent(request.param)


@pytest.mark.parametrize("name", ["q", "dqn", "ppo"])
def test_the_greedy_policy_is_a_shortest_perfect_chain(name):
    if name != "q":
        pytest.importorskip("sb3_contrib")
    env = gymnasium.make("compose/Xor-v0")
    trained = make_agent(name).learn(env, seed=0)
    assert tuple(play_episode(env, trained.act).actions) in SHORTEST
    assert np.mean(trained.returns[-50:]) > np.mean(trained.returns[:50]) + 0.5


def test_a_fit_finds_the_rule_and_repeats(agent):
    fits = [ComposeClassifier(agent=agent, effort=0.1).fit(X, Y) for _ in range(2)]
    assert fits[0].score(X, Y) > 0.97
    assert str(fits[0].program_) == str(fits[1].program_)


@pytest.mark.parametrize("columns", [1, 5])
def test_play_keeps_to_the_budget_even_when_it_runs_out_of_new_states(agent, columns):
    game = table_game(X[:, :columns], Y, budget=200_000)
    agent.play(game, np.random.default_rng(0))
    assert game.pool.best(1)
    assert game.work < 250_000


def test_play_ends_when_halted(agent):
    game = table_game(X, Y)
    game.halted = lambda game: game.expansions >= 10
    agent.play(game, np.random.default_rng(0))
    assert game.expansions <= 12


def test_a_table_with_nothing_to_play_gives_the_intercept(agent):
    assert (
        not ComposeClassifier(agent=agent, effort=0.02)
        .fit(np.ones((40, 2)), np.arange(40) % 2)
        .program_.terms
    )


def test_q_plays_the_papers_game_without_a_budget():
    game = xor_game()
    QAgent(steps=2000).play(game, np.random.default_rng(0))
    chain = game.pool.best(1)[0].expression
    assert (chain.size, game.gain(State((), chain, 0))) == (4, pytest.approx(1))


def test_a_shipped_policy_uses_a_primitive_that_it_never_met():
    @primitive
    def beat(a: Scalar, b: Scalar) -> Scalar:
        return np.sin(2 * a * b)

    labels = beat(X[:, 1], X[:, 4]) > 0
    model = ComposeClassifier(["arithmetic", beat], agent=PolicyAgent(shipped("dqn").policy), effort=0.1).fit(
        X, labels
    )
    assert "beat(" in str(model.program_)
    assert model.score(X, labels) > 0.97


def test_the_shipped_policies_beat_random_play_on_unseen_rules():
    players = {name: shipped(name).policy.values for name in ("dqn", "ppo")}
    players |= {"random": random_values(0), "greedy": greedy_values}
    areas = dict.fromkeys(players, 0.0)
    for seed in range(10):
        task = planted_task(np.random.default_rng(seed), held_out=True)
        game = table_game(task.X, task.y)
        for name, values in players.items():
            areas[name] += play_alone(task, game, values, 1)["auc"] / 10
    assert min(areas["dqn"], areas["ppo"], areas["greedy"]) > areas["random"] + 0.05


@pytest.mark.parametrize("name", ["dqn", "ppo"])
def test_a_fit_leaves_the_global_generators_and_threads_alone(name):
    torch = pytest.importorskip("torch")

    def snapshot():
        legacy = np.random.get_state()  # noqa: NPY002
        return (
            random.getstate(),
            legacy[1].tolist(),
            legacy[2],
            torch.get_rng_state().tolist(),
            torch.get_num_threads(),
        )

    before = snapshot()
    ComposeClassifier(agent=name, effort=0.1).fit(X, Y)
    assert snapshot() == before


def test_without_torch_q_and_the_guide_work_and_the_others_name_the_extra():
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "stable_baselines3", "sb3_contrib", "tensorboard"]))
import numpy as np
from compose import ComposeError
from compose.agents.base import make_agent
from compose.envs.tasks import xor_game
for name in ("q", "guided", "dqn", "ppo"):
    try:
        make_agent(name).play(xor_game(budget=20_000), np.random.default_rng(0))
        print(name, "played")
    except ComposeError as error:
        print(name, error)
"""
    lines = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert lines[:2] == ["q played", "guided played"]
    assert ["pip install 'compose-search[rl]'" in line for line in lines[2:]] == [True, True]


@pytest.mark.parametrize(
    ("given", "message"), [("dnq", "Choose from"), (QAgent, "not its class"), (3, "play")]
)
def test_what_is_no_agent_is_refused(given, message):
    with pytest.raises(ComposeError, match=message):
        make_agent(given)
