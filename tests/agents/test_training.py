import json
from importlib.util import find_spec
from math import nan
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from compose import ComposeClassifier, ComposeError
from compose.agents.saved import SavedAgent
from compose.cli.main import app
from compose.training import Plan, plan, stages, train
from compose.training.evaluation import verdict

X = pd.DataFrame(np.random.default_rng(0).uniform(0.5, 5, (150, 3)), columns=list("abc"))
Y = 1 * (X.a / X.c > 1.6)
SMALL = {"steps": 300, "tables": [(X, Y)]}


@pytest.fixture(autouse=True, scope="module")
def short_stages():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_STAGE_STEPS", dict.fromkeys(plan.DEFAULT_STEPS, (300, 300)) | {"q": (60, 60)})
        patch.setattr(stages, "_WATCHED_TASKS", 1)
        patch.setattr(stages, "_ENVS", 2)
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(Plan(**SMALL), folder, tasks=0)
    return folder


def stop_halfway(phase, share):
    if share == 0.5:
        raise KeyboardInterrupt


@pytest.mark.parametrize(("agent", "steps"), [("guide", 600), ("q", 120), ("dqn", 600), ("ppo", 600)])
def test_a_stopped_or_extended_run_ends_in_the_same_bytes(agent, steps, tmp_path):
    if agent in ("dqn", "ppo") and not find_spec("sb3_contrib"):
        pytest.skip("needs the rl extra")
    whole, stopped = tmp_path / "whole", tmp_path / "stopped"
    train(Plan(agent, steps, suite="pipelines-shallow"), whole, tasks=0)
    if agent == "q":
        train(Plan(agent, steps // 2, suite="pipelines-shallow"), stopped, 0)
    with pytest.raises(KeyboardInterrupt):
        train(Plan(agent, steps, suite="pipelines-shallow"), stopped, 0, stop_halfway)
    assert (stopped / "agent.json").exists() == (agent == "q")
    assert train(Plan(agent, steps, suite="pipelines-shallow"), stopped, tasks=0)["resumed_steps"] > 0
    for name in ("agent.json", "progress.csv"):
        assert (stopped / name).read_bytes() == (whole / name).read_bytes()
    first, last = (SavedAgent.load(path) for path in sorted((whole / "checkpoints").iterdir()))
    assert first.prior != last.prior or any((first.arrays[n] != a).any() for n, a in last.arrays.items())


def test_a_guide_learns_what_its_search_found_and_a_new_run_starts_from_that(finished, tmp_path):
    assert [solution.formula for solution in SavedAgent.load(finished).solutions] == ["a/b"]
    model = ComposeClassifier(formula="max(a, b)*c").fit(X, Y)
    result = train(Plan(formulas=["3*p*q + r"], models=[model], start=finished), tmp_path, tasks=0)
    assert result["solutions"] == ["a/b", "a*b", "max(a, b)*c"]


def test_a_policy_starts_from_a_version_1_agent(tmp_path):
    earlier = Path(__file__).with_name("agent_version_1.json")
    train(Plan("q", 60, suite="pipelines-shallow", start=earlier), tmp_path, tasks=0)
    before, after = (SavedAgent.load(path).arrays["visits"].sum() for path in (earlier, tmp_path))
    assert after == before + 3 * 60


def test_tensorboard_reads_what_the_csv_holds_once_after_a_resume(finished):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    from tensorboard.util.tensor_util import make_ndarray

    train(Plan(**SMALL), finished, tasks=0)
    events = reader.EventAccumulator(str(finished / "tensorboard")).Reload().Tensors("training")
    log = pd.read_csv(finished / "progress.csv")
    assert [event.step for event in events] == log.steps.tolist()
    assert make_ndarray(events[0].tensor_proto) == pytest.approx(log.training[0])
    assert log.training[0] > 0


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed 0, not 1"),
        ({"formulas": ["a*b"]}, "formulas"),
        ({"tables": [(X, 1 - Y)]}, "tables"),
    ],
)
def test_another_runs_folder_is_left_alone(finished, change, named):
    before = (finished / "agent.json").read_bytes()
    with pytest.raises(ComposeError, match=named):
        train(Plan(**SMALL | change), finished)
    assert (finished / "agent.json").read_bytes() == before


def test_a_run_is_never_cut_back_and_a_damaged_checkpoint_is_named(tmp_path):
    train(longer := Plan(**SMALL | {"steps": 600}), tmp_path, tasks=0)
    with pytest.raises(ComposeError, match="600 steps"):
        train(Plan(**SMALL), tmp_path, tasks=0)
    checkpoint = tmp_path / "checkpoints" / "stage_0001.json"
    checkpoint.write_bytes(checkpoint.read_bytes()[:500])
    with pytest.raises(ComposeError, match=r"stage_0001.json.*Delete that file"):
        train(longer, tmp_path, tasks=0)


@pytest.mark.parametrize("name", ["notes.txt", "settings.json", "agent.json"])
def test_a_folder_of_other_files_is_left_alone(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ComposeError, match="folder"):
        train(Plan(**SMALL), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("gain", "times", "advice"),
    [
        ((0.05, 0.01, 0.09), (1.2, 1.1, 1.3), "Use it"),
        ((0.0, -0.01, 0.01), (0.5, 0.4, 0.7), "Use it"),
        ((-0.03, -0.05, -0.01), (0.5, 0.4, 0.7), "Do not use it"),
        ((0.0, -0.01, 0.01), (1.4, 1.2, 1.6), "Do not use it"),
        ((0.02, -0.01, 0.05), (0.9, 0.7, 1.2), "Keep the default"),
        ((0.2, nan, nan), (0.1, nan, nan), "Keep the default"),
    ],
)
def test_the_verdict_goes_by_the_intervals(gain, times, advice):
    use, sentence = verdict(gain, times, 9)
    assert sentence.startswith(advice)
    assert use == (advice == "Use it")


def run(*arguments):
    return CliRunner().invoke(app, ["train", *map(str, arguments)], catch_exceptions=False)


def test_the_command_trains_on_several_tables_with_the_column_options_of_fit(tmp_path):
    words = X.assign(id=range(150), ward=[1, 2, 3] * 50, b=X.b.mask(X.b > 4), ill=Y.map({0: "no", 1: "yes"}))
    words.to_csv(tmp_path / "1.csv", index=False)
    X.assign(leak=Y, ill=Y).to_csv(tmp_path / "2.csv", index=False)
    options = "--target ill --category ward --ignore leak --unit a=m --steps 600 --tasks 2"
    result = run(tmp_path / "1.csv", tmp_path / "2.csv", *options.split(), "-o", tmp_path / "run")
    assert "Left out 'id' of 1.csv" in result.stderr
    assert "learnt from: 2." in result.stdout
    assert json.loads((tmp_path / "run" / "evaluation.json").read_bytes())["verdict"] in result.stdout
    assert (tmp_path / "run" / "learning_curve.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ComposeError, match="wart"):
        run(
            tmp_path / "1.csv",
            tmp_path / "2.csv",
            "--target",
            "ill",
            "--category",
            "wart",
            "-o",
            tmp_path / "b",
        )


def test_the_command_shows_the_blocks_of_typed_formulas(tmp_path):
    formulas = [f"--formula=abs(a - b)*{rest}" for rest in ("c", "log(c)", "c/d")]
    result = json.loads(run(*formulas, "--tasks", 1, "--json", "-o", tmp_path).stdout)
    assert "abs(x - y)" in result["blocks"].values()
    assert result["evaluation"]["in_a_fit"]["trained"]["solved"] == 1
    assert "def abs_of_subtract(x: Scalar, y: Scalar)" in (tmp_path / "blocks.py").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--agent", "mcts"], "Choose from guide, q"),
        (["t.csv"], "--target"),
        (["--target", "y"], "none was given"),
        (["--primitives", "nothing", "--agent", "q"], "nothing"),
        (["--suite", "deep"], "no suite 'deep'"),
        (["--formula", "sin(a)"], "no primitive 'sin'"),
        (["--formula", "a + b"], "nothing to learn"),
        (["--formula", "a*b", "--agent", "q"], "Only a guide"),
        (["--from", Path(__file__).with_name("agent_version_1.json")], "holds a 'q' agent"),
    ],
)
def test_a_mistake_leaves_no_folder(arguments, message, tmp_path):
    with pytest.raises(ComposeError, match=message):
        run(*arguments, "-o", tmp_path / "run")
    assert not (tmp_path / "run").exists()
