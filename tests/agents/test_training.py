import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from compose import ComposeClassifier, ComposeError
from compose.cli.main import app
from compose.training import Plan, train

X = pd.DataFrame(np.random.default_rng(0).uniform(0.5, 5, (150, 3)), columns=list("abc"))
Y = 1 * (X.a / X.c > 1)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(Plan("q", 512, tables=[(X, Y)]), folder, tasks=0)
    return folder


def stop_halfway(phase, share):
    if share == 0.5:
        raise KeyboardInterrupt


@pytest.mark.parametrize("agent", ["q", "dqn", "ppo", "guide"])
def test_a_stopped_run_resumes_to_the_same_bytes(agent, tmp_path):
    if agent != "q":
        pytest.importorskip("sb3_contrib")
    plan = Plan(agent, 1024, tables=[(X, Y)])
    train(plan, tmp_path / "whole", tasks=0)
    with pytest.raises(KeyboardInterrupt):
        train(plan, tmp_path / "stopped", 0, stop_halfway)
    assert not (tmp_path / "stopped" / "agent.json").exists()
    assert train(plan, tmp_path / "stopped", tasks=0)["resumed_steps"] == 512
    for name in ("agent.json", "progress.csv"):
        assert (tmp_path / "stopped" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    stages = [
        json.loads(path.read_bytes())["arrays"] for path in (tmp_path / "whole" / "checkpoints").iterdir()
    ]
    assert stages[0] != stages[1]
    assert ComposeClassifier(agent=tmp_path / "whole", effort=0.05).fit(X, Y).score(X, Y) > 0.95


def test_another_seed_gives_another_agent(finished, tmp_path):
    train(Plan("q", 512, seed=1, tables=[(X, Y)]), tmp_path, tasks=0)
    first, second = (
        json.loads((folder / "agent.json").read_bytes())["arrays"] for folder in (finished, tmp_path)
    )
    assert first != second


def test_tensorboard_reads_what_the_csv_holds_once_after_a_resume(finished):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    from tensorboard.util.tensor_util import make_ndarray

    train(Plan("q", 512, tables=[(X, Y)]), finished, tasks=0)
    events = reader.EventAccumulator(str(finished / "tensorboard")).Reload().Tensors("held_out")
    log = pd.read_csv(finished / "progress.csv")
    assert [event.step for event in events] == log.steps.tolist() == [512]
    assert make_ndarray(events[0].tensor_proto) == pytest.approx(log.held_out[0])


@pytest.mark.parametrize(
    ("change", "named"),
    [({"seed": 1}, "seed 0, not 1"), ({"steps": 1024}, "steps"), ({"tables": [(X, 1 - Y)]}, "tables")],
)
def test_another_runs_folder_is_left_alone(finished, change, named):
    before = (finished / "agent.json").read_bytes()
    with pytest.raises(ComposeError, match=named):
        train(Plan(**{"agent": "q", "steps": 512, "tables": [(X, Y)]} | change), finished)
    assert (finished / "agent.json").read_bytes() == before


@pytest.mark.parametrize("name", ["notes.txt", "settings.json", "agent.json"])
def test_a_folder_of_other_files_is_left_alone(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ComposeError, match="folder"):
        train(Plan("q", 512), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_damaged_checkpoint_is_named(tmp_path):
    plan = Plan("q", 512, tables=[(X, Y)])
    train(plan, tmp_path, tasks=0)
    (checkpoint,) = (tmp_path / "checkpoints").iterdir()
    checkpoint.write_bytes(checkpoint.read_bytes()[:500])
    with pytest.raises(ComposeError, match=r"stage_0001.json.*Delete that file"):
        train(plan, tmp_path, tasks=0)


def run(*arguments):
    return CliRunner().invoke(app, ["train", *map(str, arguments)], catch_exceptions=False)


def test_the_command_fills_the_folder_and_reports_the_evaluation(tmp_path):
    result = json.loads(run("--agent", "q", "--steps", 512, "--tasks", 1, "--json", "-o", tmp_path).stdout)
    assert set(result["evaluation"]["in_a_fit"]) == {"random", "greedy", "mcts", "guided mcts", "trained"}
    assert result["evaluation"].items() <= json.loads((tmp_path / "evaluation.json").read_bytes()).items()
    assert (tmp_path / "learning_curve.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "settings.json").read_bytes())["seed"] == 0


def test_the_command_trains_on_a_table_with_words_gaps_and_an_id(tmp_path):
    table = X.assign(
        id=range(150), ward=list("xyz") * 50, b=X.b.mask(X.b > 4), ill=Y.map({0: "no", 1: "yes"})
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    result = run(
        tmp_path / "t.csv",
        "--target",
        "ill",
        "--agent",
        "q",
        "--steps",
        1,
        "--tasks",
        1,
        "-o",
        tmp_path / "run",
    )
    assert "Left out 'id'" in result.stderr
    assert "guided mcts" in result.stdout
    assert "recovered" not in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--agent", "mcts"], "Choose from q, dqn"),
        (["t.csv"], "--target"),
        (["--target", "y"], "none was given"),
        (["--primitives", "nothing", "--agent", "q"], "nothing"),
    ],
)
def test_a_mistake_leaves_no_folder(arguments, message, tmp_path):
    with pytest.raises(ComposeError, match=message):
        run(*arguments, "-o", tmp_path / "run")
    assert not (tmp_path / "run").exists()
