import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from compose import ComposeClassifier, ComposeError
from compose.agents.base import make_agent
from compose.agents.episodes import play_episode
from compose.agents.policies import NetworkPolicy, greedy_values, random_values
from compose.agents.saved import shipped
from compose.agents.tabular import QAgent
from compose.envs.game import Game
from compose.envs.moves import State
from compose.envs.suites import suite_task
from compose.envs.tasks import table_game, task_game, xor_game
from compose.envs.view import Viewer
from compose.primitives.expression import input_names
from compose.training.evaluation import play_alone

SHORTEST = {(1, 7, 16), (7, 12, 16), (7, 16, 12)}  # by exhaustive search
X = np.random.default_rng(0).uniform(0.5, 5, (150, 5))
Y = X[:, 0] * X[:, 1] / X[:, 3] > 2.5
LAW, PIPELINE = suite_task("laws-medium", 1), suite_task("pipelines-deep", 1)


class Idle:
    def play(self, game, rng):
        pass


@pytest.fixture(params=["q", "dqn", "ppo", "guided"])
def agent(request):
    return make_agent(request.param)


def learner(name):
    if name == "q":
        return QAgent()
    pytest.importorskip("sb3_contrib")
    from compose.agents.sb3 import DQNAgent, PPOAgent

    return DQNAgent() if name == "dqn" else PPOAgent()


@pytest.mark.parametrize("name", ["q", "dqn", "ppo"])
def test_the_greedy_policy_is_a_shortest_perfect_chain(name):
    env = gymnasium.make("compose/Xor-v0")
    trained = learner(name).learn(env, seed=0)
    assert tuple(play_episode(env, trained.act).actions) in SHORTEST
    assert np.mean(trained.returns[-50:]) > np.mean(trained.returns[:50]) + 0.5


def fitted(agent, task):
    model = ComposeClassifier(agent=agent, effort=0.3, **task.settings).fit(task.X, task.y)
    widest = max((len(input_names(term)) for term in model.program_.expressions), default=0)
    return model.score(task.X_test, task.y_test), widest, str(model.program_)


def test_an_agent_that_never_plays_finds_neither_the_law_nor_the_pipeline():
    assert fitted(Idle(), LAW)[1] < 3
    assert fitted(Idle(), PIPELINE)[0] < 0.8


def test_a_fit_finds_the_law_and_repeats(agent):
    assert (first := fitted(agent, LAW))[0] > 0.98
    assert first[1] == 3
    assert fitted(agent, LAW) == first


@pytest.mark.parametrize("name", ["dqn", "ppo", "guided"])
def test_a_fit_finds_the_pipeline(name):
    assert fitted(name, PIPELINE)[0] > 0.9


@pytest.mark.parametrize("columns", [1, 5])
@pytest.mark.parametrize("agent", ["q", "ppo"], indirect=True)
def test_play_keeps_to_the_budget_even_when_it_runs_out_of_new_states(agent, columns):
    game = table_game(X[:, :columns], Y, budget=60_000)
    agent.play(game, np.random.default_rng(0))
    assert game.pool.best(1)
    assert game.work < 100_000


def test_play_ends_when_halted(agent):
    game = table_game(X, Y)
    game.halted = lambda game: game.expansions >= 10
    agent.play(game, np.random.default_rng(0))
    assert game.expansions <= 12


@pytest.mark.filterwarnings("ignore:Column")
def test_a_table_with_nothing_to_play_gives_the_intercept(agent):
    assert (
        not ComposeClassifier(agent=agent, effort=0.02)
        .fit(np.ones((40, 2)), np.arange(40) % 2)
        .program_.terms
    )


def test_q_plays_the_papers_game_without_a_budget():
    game = xor_game()
    QAgent(steps=1000).play(game, np.random.default_rng(0))
    chain = game.pool.best(1)[0].expression
    assert (chain.size, game.gain(State((), chain, 0))) == (4, pytest.approx(1))


def test_the_shipped_policies_solve_deep_pipelines_that_untrained_play_does_not():
    players = {name: (shipped(name).policy.values, None) for name in ("dqn", "ppo")}
    players |= {"random": (random_values(0), None), "greedy": (greedy_values, True)}
    players["untrained"] = (NetworkPolicy.untrained().values, None)
    solved = dict.fromkeys(players, 0)
    for number in range(4, 8):
        first = task_game(task := suite_task("pipelines-deep", number))
        for name, (values, scored) in players.items():
            game = Game(first.board, stock=first.stock)
            solved[name] += play_alone(task, game, values, 16, scored)["is_success"]
    assert min(solved.pop("dqn"), solved.pop("ppo")) >= max(2 * max(solved.values()), 2)


def test_the_shipped_agents_play_alike_when_the_library_is_renamed():
    specs = PIPELINE.settings["primitives"].primitives.values()
    renamed = [replace(spec, name=f"f{number}") for number, spec in enumerate(specs)][::-1]
    games = [
        task_game(PIPELINE._replace(settings=PIPELINE.settings | {"primitives": own}))
        for own in (specs, renamed)
    ]
    views = [Viewer(game)(State((), game.stock.vectors[0], 5)) for game in games]
    first, second = (np.sort(shipped("ppo").policy.values(view)[view.mask]) for view in views)
    assert first == pytest.approx(second, abs=1e-4)
    assert np.ptp(first) > 1


def test_without_torch_every_agent_plays_and_training_names_the_extra():
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "stable_baselines3", "sb3_contrib", "tensorboard"]))
import numpy as np
from compose import ComposeError
from compose.agents.base import make_agent
from compose.envs.tasks import xor_game
for name in ("q", "guided", "dqn", "ppo"):
    make_agent(name).play(game := xor_game(budget=20_000), np.random.default_rng(0))
    assert game.expansions > 3
try:
    import compose.agents.sb3
except ComposeError as error:
    print(error)
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "pip install 'compose-search[rl]'" in printed


@pytest.mark.parametrize(
    ("given", "message"), [("dnq", "Choose from"), (QAgent, "not its class"), (3, "play")]
)
def test_what_is_no_agent_is_refused(given, message):
    with pytest.raises(ComposeError, match=message):
        make_agent(given)
