import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from sklearn.metrics import confusion_matrix, roc_auc_score

from compose.agents.base import built_in, make_agent
from compose.cli.main import app
from compose.model import Model
from compose.tables.read import read_table


@pytest.fixture
def model(fit):
    terms = ["--require", "Daily_dose/weight", "--require", "ward == '007'"]
    assert fit("--positive ill --cutoff 0.3 --ignore noise", *terms).status == 0
    return Model.load("model.json")


def printed(outcome):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out), dtype={"id": str, "ward": str}, keep_default_na=False)


def test_rows_keep_their_order_and_ids(compose, model, patients):
    outcome = compose("predict model.json patients.csv")
    table = printed(outcome)
    pd.testing.assert_frame_equal(table[list(patients)], patients)
    np.testing.assert_allclose(table["probability"], model.predict_proba(patients)[:, 1], rtol=1e-12)
    assert table["prediction"].tolist() == np.where(table["probability"] > 0.3, "ill", "well").tolist()
    assert "state = ill" in outcome.err


def test_only_the_formulas_columns_are_needed_in_any_order_and_spelling(compose, model, patients):
    rows = patients[patients["ward"] == "007"]  # alone, this ward looks like the number 7
    rows[["ward", "weight", "Daily dose"]].rename(columns=str.upper).to_csv("new.csv", sep=";", decimal=",")
    table = printed(compose("predict model.json new.csv"))
    np.testing.assert_allclose(table["probability"], model.predict_proba(rows)[:, 1], rtol=1e-12)


def test_unfamiliar_rows_are_marked(compose, model):
    Path("new.csv").write_text("Daily dose,weight,ward\n50,70,EAST\n500,70,east\n50,70,roof\n,70,west\n")
    cautions = printed(compose("predict model.json new.csv"))["caution"].tolist()
    assert cautions == [
        "",
        "Daily dose outside the training range",
        "unseen category in ward",
        "Daily dose is blank",
    ]


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_predictions_can_be_predicted_again_without_loss(compose, model, patients, suffix):
    assert compose(f"predict model.json patients.csv -o out{suffix}").out == ""
    assert read_table(f"out{suffix}", text=["id"])["id"].tolist() == patients["id"].tolist()
    table = printed(compose(f"predict model.json out{suffix}"))
    np.testing.assert_allclose(table["new_probability"], table["probability"])


def test_score_agrees_with_scikit_learn(compose, model, patients):
    patients.assign(state=[None, *patients["state"][1:].str.upper()]).to_csv("test.csv", index=False)
    result, rows = compose("score model.json test.csv --json").json, patients[1:]
    assert result["auc"] == pytest.approx(
        roc_auc_score(rows["state"] == "ill", model.decision_function(rows))
    )
    expected = confusion_matrix(rows["state"], model.predict(rows), labels=["well", "ill"])
    assert result["confusion"]["counts"] == expected.tolist()
    assert result["unlabelled_rows"] == [2]
    patients[patients["state"] == "ill"].to_csv("test.csv", index=False)
    assert "needs two classes" in compose("score model.json test.csv").out


def test_mistakes(compose, model, patients):
    patients.drop(columns="weight").to_csv("short.csv", index=False)
    patients.assign(weight=["heavy", *patients["weight"][1:]]).to_csv("stray.csv", index=False)
    Path("cut.json").write_text(Path("model.json").read_text()[:200])
    saved = Path("model.json").read_bytes()
    for line, message in {
        "predict model.json short.csv": "no column 'weight'",
        "predict model.json stray.csv": "row 2 has 'heavy'",
        "predict model.json gone.csv": "gone.csv",
        "predict gone.json patients.csv": "gone.json",
        "predict cut.json patients.csv": "cut short",
        "predict patients.csv model.json": "not a Compose model",
        "predict cut.json patients.csv -o model.json": "already holds a saved model",
        "predict model.json patients.csv -o out.pdf": ".xlsx",
        "score model.json patients.csv --target ward": "not one of the classes",
    }.items():
        status, out, err = compose(line)
        assert (status, out, len(err.splitlines())) == (2, "", 1), line
        assert message in err
    assert Path("model.json").read_bytes() == saved


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", {"numpy", "pandas"}),
        ("predict model.json patients.csv", {"sklearn", "numba"}),
        ("score model.json patients.csv", {"sklearn", "numba"}),
        ("fit patients.csv --target state --cv 0 --effort 0.01", {"sklearn", "torch"}),
    ],
)
def test_commands_import_only_what_they_need(model, line, unwanted):
    command = [sys.executable, "-X", "importtime", "-c", "from compose.cli.main import main; main()"]
    log = subprocess.run([*command, *line.split()], capture_output=True, text=True, check=True).stderr
    imported = {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted


def test_a_released_model_that_learnt_a_code_as_a_number_still_matches_it(compose):
    Path("new.csv").write_text("zip\n01067\n1067\n20095\n")
    released = Path(__file__).parents[1] / "tables" / "model_of_codes_version_1.json"
    table = pd.read_csv(io.StringIO(compose("predict", released, "new.csv").out), dtype=str)
    assert table[["zip", "prediction"]].to_numpy().tolist() == [["01067", "1"], ["1067", "1"], ["20095", "0"]]


def test_a_run_that_is_named_like_an_agent_is_the_one_that_plays(compose):
    for folder in ("q", "again"):
        assert compose(f"train --agent q -o {folder} --steps 50 --tasks 0").status == 0
    assert compose("train --agent q -o q --steps 50 --tasks 0").out.strip().endswith("--agent ./q")
    assert type(make_agent("q")) is type(make_agent("./q")) is not type(built_in("q"))


def test_blank_inputs_are_marked_and_none_at_all_get_no_class(compose, model):
    Path("new.csv").write_text("id,Daily dose,weight,ward\na,,70,west\nb,,,\nc,50,70,west\n")
    table = printed(compose("predict model.json new.csv"))
    assert table["caution"].str.contains("blank").tolist() == [True, True, False]
    assert (table[["probability", "prediction"]] == "").to_numpy().tolist() == [[0, 0], [1, 1], [0, 0]]


def test_codes_stay_as_typed_from_fit_to_predict(compose):
    codes = ["01067", "1067", "1.10", "1.1"] * 15
    Path("codes.csv").write_text(
        "code,y\n" + "".join(f"{code},{len(code) // 5 + code.endswith('0')}\n" for code in codes)
    )
    assert compose("fit codes.csv --target y --category code --cv 0 --effort 0.05 -o codes.json").status == 0
    table = pd.read_csv(io.StringIO(compose("predict codes.json codes.csv").out), dtype=str)
    assert table["code"].tolist() == codes
    assert table["prediction"].tolist() == table["y"].tolist()


def test_every_command_that_reads_a_table_takes_the_same_options():
    def commands(group):
        for command in group.commands.values():
            yield from commands(command) if hasattr(command, "commands") else [command]

    for command in commands(typer.main.get_command(app)):
        if any("TABLE" in (slot.metavar or "") for slot in command.params) or command.name == "record":
            flags = {flag for slot in command.params for flag in (*slot.opts, *slot.secondary_opts)}
            assert flags >= {"--sheet", "--encoding", "--decimal", "--gap", "--no-header"}, command.name


def test_scores_by_subgroup_and_intervals(compose, model, patients):
    groups = compose("score model.json patients.csv --subgroup WARD --json").json["subgroups"]
    assert {group["value"]: group["rows"] for group in groups} == patients["ward"].value_counts().to_dict()
    table = printed(compose("predict model.json patients.csv --intervals"))
    assert table["probability"].between(table["probability_low"], table["probability_high"]).all()


def test_the_training_range_shows_that_a_point_may_mark_thousands(compose):
    rents = "rent\ty\n" + "".join(f"{rent}\t{int(rent > 1500)}\n" for rent in range(400, 3000, 90))
    Path("rents.tsv").write_text(rents)
    Path("new.tsv").write_text("rent\ty\n1.794\t1\n")
    assert compose("fit rents.tsv --target y --cv 0 --effort 0.05 -o rents.json").status == 0
    assert "--decimal" in compose("predict rents.json new.tsv").err
    assert printed(compose("predict rents.json new.tsv --decimal ,"))["prediction"].tolist() == [1]
