"""The command line, as a site's manager uses it."""

import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from compose.dig import DigProject

INIT = ("init", "site.db", "survey.csv", "--id", "Flag", "--expert", "grade", "--learner", "logistic")


@pytest.fixture
def frame(survey, tmp_path):
    frame = survey(60)[0].rename(columns={"id": "Flag"}).assign(grid="01.10")
    frame.loc[frame["grade"].nlargest(2).index, "Flag"] = "=SUM(A1)", "[red]x"
    frame.to_csv(tmp_path / "survey.csv", index=False)
    return frame


def test_init_echoes_how_it_read_the_table(dig, frame):
    said = dig(*INIT, "--dig-cost", 150)
    assert "60 anomalies, at $150 a hole and $5,000 a miss" in said
    assert "grade: probability, higher is likelier" in said
    assert f"=SUM(A1) ({frame['grade'].max()}), [red]x" in said
    assert "grid: it has the same value" in said
    assert "already exists" in dig(*INIT, fails=True)


def test_an_excel_sheet_goes_to_the_crew_and_back(dig, frame):
    dig(*INIT, "--carry", "grid")
    dig("next", "site.db", "-n", 4, "-o", "list.xlsx", "--crew", "north")
    book = openpyxl.load_workbook("list.xlsx")
    header, *rows = book.active.rows
    assert [cell.value for cell in header] == [
        "id",
        "grid",
        "probability",
        "category",
        "result",
        "note",
        "reasons",
        "kind",
        "dig list",
    ]
    assert {(row[0].data_type, row[1].value, row[4].value) for row in rows} == {("s", "01.10", None)}
    for row, word in zip(rows, ["Target", "frag", "could not dig", None], strict=True):
        row[4].value = word
    book.save("list.xlsx")

    assert "not on record" in dig("next", "site.db", "-o", "list.xlsx", fails=True)
    assert "list.xlsx, row 3: What does 'frag' mean" in dig("record", "site.db", "list.xlsx", fails=True)
    said = dig("record", "site.db", "list.xlsx", "--word", "frag=empty")
    assert "1 target and 1 empty; 1 could not dig. 1 still open" in said
    assert "3 already on record" in dig("record", "site.db", "list.xlsx")
    assert [hole["id"] for hole in json.loads(dig("next", "site.db", "--open", "--json"))] == [
        rows[3][0].value
    ]
    dig("next", "site.db", "-o", "list.xlsx")


def test_a_csv_sheet_round_trips_awkward_ids(dig, frame):
    dig(*INIT)
    Path("list.csv").write_text(dig("next", "site.db", "-n", 60, "--past-stop", "-o", "-"))
    sheet = pd.read_csv("list.csv", dtype=str)
    assert not sheet["id"].str.startswith("=").any()
    sheet.assign(result="empty").to_csv("list.csv", sep=";", index=False, encoding="utf-16")
    assert json.loads(dig("record", "site.db", "list.csv", "--json"))["status"]["dug"] == 60


def test_a_mistyped_output_destroys_nothing(dig, frame):
    dig(*INIT)
    before = {name: Path(name).read_bytes() for name in ("site.db", "survey.csv")}
    for command in ("next", "report", "export"):
        for name in before:
            dig(command, "site.db", "-o", name, fails=True)
    dig("next", "site.db", "-o", "nowhere/list.csv", fails=True)
    assert before == {name: Path(name).read_bytes() for name in before}


def test_every_change_reaches_the_site_and_the_log(dig, frame):
    dig(*INIT)
    dig("record", "site.db", "007=target", "=SUM(A1)=empty", "--who", "Ana", "--note", "by\nphone")
    assert "no anomaly '7'" in dig("record", "site.db", "7=empty", fails=True)
    dig("review", "site.db", "--grade", "008=0.9", "--force", "009", "--postpone", "010")
    dig("set", "site.db", "--miss-cost", 9000, "--weight", "truth=2", "--suspect", "011", "--recall", 0.9)
    frame[:2].assign(Flag=["n1", "n2"]).to_csv("more.csv", index=False)
    assert "Added 2 anomalies" in dig("add", "site.db", "more.csv")
    assert "Undid entry 5, add" in dig("undo", "site.db")
    rules = json.loads(dig("set", "site.db", "--json"))
    assert (rules["miss_cost"], rules["truth_weight"], rules["recall"]) == (9000, 2, 0.9)
    assert "To verify" in dig("status", "site.db")
    dig("export", "site.db", "-o", "all.csv")
    assert len(pd.read_csv("all.csv")) == 60
    assert "Postponed  1: 010" in dig("close", "site.db")
    log = dig("log", "site.db").splitlines()
    assert len(log) == 7
    assert "Ana  record: 1 target (007); 1 empty (=SUM(A1)); retrained [by phone]" in log[1]
    assert DigProject.open("site.db").status().closed


def test_ranks_are_asked_about(dig, frame):
    frame.assign(grade=frame["grade"].rank(ascending=False, method="first")).to_csv("survey.csv", index=False)
    assert "--scale rank" in dig(*INIT, fails=True)
    assert next(iter(json.loads(dig(*INIT, "--scale", "rank", "--json"))["top"])) == "=SUM(A1)"


def test_simulate_gives_a_table_and_a_plot(dig, survey):
    frame, truth = survey(120)
    frame.assign(found=["UXO" if hit else "frag" for hit in truth.values()]).to_csv("known.csv", index=False)
    command = ("simulate", "known.csv", "--target", "found", "--expert", "grade", "--learner", "logistic")
    assert "--positive" in dig(*command, fails=True)
    table = json.loads(dig(*command, "--positive", "uxo", "-o", "plot.png", "--json"))
    assert list(table) == ["default", "paper", "expert's order", "dig everything"]
    assert table["dig everything"]["cost"] == 120 * 200
    assert {row["found"] + row["missed"] for row in table.values()} == {sum(truth.values())}
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")
