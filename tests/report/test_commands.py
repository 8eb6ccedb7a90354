"""`compose explain`, `compose edit` and `compose export`."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from openpyxl import load_workbook
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

from compose import ComposeError
from compose.cli.main import app
from compose.export import export
from compose.model import Model


@pytest.fixture
def run(clinic, tmp_path, monkeypatch):
    model, frame, labels = clinic
    monkeypatch.chdir(tmp_path)
    scores = {"compose": {"auc": 0.75, "auc_interval": [0.7, 0.8]}}
    replace(model, facts={**model.facts, "cross_validation": scores}).save("model.json")
    frame.assign(ill=labels.mask(labels.index == 5)).to_csv("table.csv", index=False)
    frame.to_csv("new.csv", index=False)
    return lambda line, *more: CliRunner().invoke(app, [*line.split(), *more], catch_exceptions=False).stdout


def test_explain_prints_the_formula_the_findings_and_a_row(run):
    text = " ".join(run("explain model.json table.csv --row 3").split())
    assert "log-odds(ill = yes) = -1 + 0.5*(dose/weight)" in text
    assert "tentative 0.5 0.304 to 0.696 1.65 (1.36 to 2.01)" in text
    assert "Cross-validated AUC: 0.750 (0.700 to 0.800)" in text
    assert "299 labelled rows" in text
    assert "Row 3: predicted yes" in text
    assert "dose/weight 3 " in text
    assert "Row" not in run("explain model.json")


def test_explain_gives_scripts_the_same_figures(run, clinic):
    result = json.loads(run("explain model.json new.csv --row 4 --row 2 --json"))
    assert result["scores"] is None
    assert [row["row"] for row in result["rows"]] == [4, 2]
    chances = [row["programs"][0]["probability"] for row in result["rows"]]
    assert chances == clinic[0].predict_proba(clinic[1])[[2, 0], 1].tolist()
    assert result["rows"][0]["steps"]["log(lab_value)"] is None
    assert result["programs"][0]["findings"][2]["rests_on_gaps_in"] == ["lab value"]


def test_explain_writes_a_page(run):
    assert run("explain model.json table.csv --rows -o page.html") == ""
    assert Path("page.html").read_text("utf-8").count("<option>") == 300
    assert "<option>" not in run("explain model.json table.csv -o -")
    assert "Row 2" not in run("explain model.json table.csv --no-rows")


def test_edit_adopts_a_frontier_program_without_the_old_scores(run):
    run("edit model.json --size 9 -o small.json")
    assert str(Model.load("small.json").programs[0]) == "-1 + 0.5*(dose/weight)"
    assert "Cross-validated" not in run("explain small.json")


def test_edit_refits_a_formula_on_columns_that_the_model_did_not_use(run, clinic):
    _, frame, labels = clinic
    run("edit model.json --size 1 -o empty.json")
    run("edit empty.json table.csv -o edited.json --formula", "3*dose - sqrt(weight)")
    (program,) = Model.load("edited.json").programs
    terms = np.column_stack([frame.dose, np.sqrt(frame.weight)])
    wanted = LogisticRegression(C=1e6).fit(np.delete(terms, 5, 0), labels.drop(5)).coef_[0]
    np.testing.assert_allclose([term.weight for term in program.terms], wanted, rtol=0.1)


def test_export_prints_or_writes(run, clinic):
    assert run("export model.json --to c") == export(clinic[0], "c")
    assert json.loads(run("export model.json --to latex --json"))["text"] == export(clinic[0], "latex")
    run("export model.json --to python -o model.py")
    assert Path("model.py").read_text("utf-8") == export(clinic[0], "python")
    run("export model.json new.csv --to excel -o model.xlsx")
    sheet = load_workbook("model.xlsx").active
    assert (sheet.max_row, sheet["A3"].value, sheet["C3"].value) == (301, 6, None)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain model.json table.csv -o model.json", "is an input"),
        ("explain model.json table.csv --row 1", "rows run from 2 to 301"),
        ("explain model.json --row 2", "need a table"),
        ("explain model.json new.csv --target ill", "ill"),
        ("edit model.json -o other.json", "either --size"),
        ("edit model.json new.csv --formula dose -o other.json", "ill"),
        ("edit model.json table.csv --formula doze -o other.json", "no input 'doze'"),
        ("export model.json --to fortran", "Choose one of"),
        ("export model.json --to c -o table.csv", "already holds"),
        ("export model.json --to c -o model.xlsx", "--to excel"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(run, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(ComposeError, match=message):
        run(line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
