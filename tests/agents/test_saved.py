import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from compose import ComposeClassifier, ComposeError
from compose.agents import saved
from compose.agents.saved import SavedAgent, shipped
from compose.envs.view import MOVE_FEATURES
from compose.files import check_output

EXAMPLE = Path(__file__).with_name("agent_version_1.json")


def edited(**changes):
    return json.dumps(json.loads(EXAMPLE.read_bytes()) | changes).encode()


def test_the_stored_example_still_plays():
    X = np.random.default_rng(0).uniform(-1, 1, (150, 4))
    y = X[:, 0] * X[:, 1] > 0
    assert SavedAgent.load(EXAMPLE).method == "q"
    assert ComposeClassifier(agent=EXAMPLE, effort=0.1).fit(X, y).score(X, y) > 0.97


def test_a_version_1_network_gives_the_same_values_and_plays_legal_moves():
    path = EXAMPLE.with_name("guide_version_1.json")
    stored, agent = json.loads(path.read_bytes()), SavedAgent.load(path)
    features = np.random.default_rng(0).uniform(-1, 1, (5, len(MOVE_FEATURES)))
    values = features[:, [MOVE_FEATURES.index(name) for name in stored["move_features"]]]
    for layer in (0, 2, 4):
        weight, bias = (np.array(stored["arrays"][f"moves.{layer}.{part}"]) for part in ("weight", "bias"))
        values = (np.maximum(values, 0) if layer else values) @ weight.reshape(len(bias), -1).T + bias
    assert stored["version"] == 1
    np.testing.assert_allclose(agent.policy.run("moves", features), values, atol=1e-4)
    X = np.random.default_rng(0).uniform(1, 5, (200, 4))
    y = X[:, 0] * X[:, 1] / X[:, 2] > 3
    assert ComposeClassifier(agent=path, effort=0.1).fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("method", ["dqn", "ppo", "guide"])
def test_a_shipped_agent_is_small_and_survives_saving_exactly(method, tmp_path):
    noisy = {name: array * np.float32(np.pi) for name, array in shipped(method).arrays.items()}
    (tmp_path / "agent.json").write_bytes(SavedAgent(method, noisy).to_bytes())
    again = SavedAgent.load(tmp_path).arrays
    assert all(np.array_equal(again[name], array) for name, array in noisy.items())
    assert Path(saved.__file__).with_name(f"shipped_{method}.json").stat().st_size < 1e6


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (lambda: b"", "not an agent"),
        (lambda: pickle.dumps({"format": "compose-agent"}), "cut short or damaged"),
        (lambda: b'{"format": "compose-model", "version": 1}', "not an agent"),
        (lambda: b'["compose-agent"]', "not an agent"),
        (lambda: EXAMPLE.read_bytes()[:-200], "cut short"),
        (lambda: edited(version=3), "version 3.*upgrade"),
        (lambda: edited(method="sarsa"), "damaged at 'method'"),
        (lambda: edited(method="ppo"), "damaged at 'moves"),
        (lambda: edited(arrays={"values": [float("nan")]}), "damaged at 'arrays.values"),
        (lambda: edited(move_features=["hue"]), "other observations"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_reason(content, reason, tmp_path):
    (path := tmp_path / "mine.json").write_bytes(content())
    with pytest.raises(ComposeError, match=f"mine.json: .*{reason}"):
        SavedAgent.load(path)


def test_an_unfinished_run_is_refused(tmp_path):
    with pytest.raises(ComposeError, match="unfinished"):
        SavedAgent.load(tmp_path)


def test_other_commands_will_not_overwrite_an_agent(tmp_path):
    (path := tmp_path / "agent.json").write_bytes(EXAMPLE.read_bytes())
    with pytest.raises(ComposeError, match="a saved agent"):
        check_output(path, "model")
