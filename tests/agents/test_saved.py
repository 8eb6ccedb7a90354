import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from compose import ComposeClassifier, ComposeError
from compose.agents import saved
from compose.agents.saved import SavedAgent, shipped
from compose.envs.suites import suite_task
from compose.envs.view import MOVE_FEATURES
from compose.files import check_output
from compose.primitives.expression import input_names

EXAMPLE = Path(__file__).with_name("agent_version_1.json")


def edited(**changes):
    return json.dumps(json.loads(EXAMPLE.read_bytes()) | changes).encode()


def guide(**parts):
    return edited(
        version=2, method="guide", arrays={}, prior={"weights": {}, "values": {}, "blocks": {}} | parts
    )


LAW = suite_task("laws-medium", 1)  # no term of the first plies reads all three inputs


def finds_the_law(agent):
    model = ComposeClassifier(agent=agent, effort=0.05).fit(LAW.X, LAW.y)
    whole = any(len(input_names(term)) == 3 for term in model.program_.expressions)
    return whole and model.score(LAW.X_test, LAW.y_test) > 0.98


def test_a_version_1_table_keeps_its_values_and_plays():
    stored, agent = json.loads(EXAMPLE.read_bytes())["arrays"]["values"], SavedAgent.load(EXAMPLE)
    assert agent.arrays["values"][: len(stored)] == pytest.approx(stored)
    assert not agent.arrays["values"][len(stored) :].any()
    assert finds_the_law(EXAMPLE)


@pytest.mark.parametrize("method", ["dqn", "ppo"])
def test_a_version_1_policy_plays_alone(method, tmp_path):
    stored = json.loads(EXAMPLE.with_name("guide_version_1.json").read_bytes()) | {"method": method}
    for network, last in (("state", 3), ("critic", 1)):
        for layer, shape in ((0, (32, 10)), (2, (32, 32)), (4, (last, 32))):
            stored["arrays"][f"{network}.{layer}.weight"] = [0.0] * (shape[0] * shape[1])
            stored["arrays"][f"{network}.{layer}.bias"] = [0.0] * shape[0]
    stored["arrays"]["state.4.bias"] = [9.0, 0.0, 0.0]  # never keep or stop early
    (tmp_path / "agent.json").write_text(json.dumps(stored))
    assert finds_the_law(tmp_path)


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
    assert finds_the_law(path)


@pytest.mark.parametrize("method", ["dqn", "ppo"])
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
        (lambda: guide(blocks={"b": ["f", ["g"]]}), "damaged at 'prior.blocks"),
        (lambda: guide(blocks={"b": ["f", "x); import os; (x"]}), "damaged at 'prior.blocks"),
        (lambda: guide(weights={"scalar: always": {"log()": 1e300}}), "damaged at 'prior.weights"),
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
