from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from compose.fit import search
from compose.model import Model

OWN = '''
from compose import Scalar, Vector, primitive

@primitive
def per_kilo(dose: Scalar, weight: Scalar) -> Scalar:
    """Dose for each kilogram."""
    return dose / weight

@primitive
def first(curve: Vector) -> Scalar:
    """The first value."""
    return curve[:, 0]
'''


@pytest.fixture
def searched(monkeypatch):
    """The table and the settings of every search."""
    calls, original = [], search.fit

    def spy(frame, labels, settings, **options):
        calls.append((frame, settings))
        return original(frame, labels, settings, **options)

    monkeypatch.setattr(search, "fit", spy)
    return calls


def test_the_text_has_the_formula_the_frontier_and_a_defensible_score(fit):
    status, out, _ = fit("--cv 3 --positive ILL")
    assert status == 0
    assert Model.load("model.json").describe() in out
    for part in ("The positive class is ill.", "log-odds(state = ill)", "pick", "Logistic regression", "95%"):
        assert part in out


def test_a_planted_rule_scores_well_and_misleading_columns_stay_out(fit):
    result = fit("--cv 3 --json").json
    low, high = result["cross_validation"]["compose"]["auc_interval"]
    assert 0.8 < low < result["cross_validation"]["compose"]["auc"] < high < 1
    assert set(result["left_out"]) == {"id", "seen"}
    assert result["columns"] == ["Daily dose", "weight", "ward", "noise"]
    assert result["positive"] == "well"


@pytest.mark.parametrize(("positive", "negative"), [("+", "-"), ("Yes", "no"), (10, 9), (True, False)])
def test_the_default_positive_class(fit, patients, positive, negative):
    patients.assign(state=np.where(patients["state"] == "ill", positive, negative)).to_csv("patients.csv")
    assert fit("--json").json["positive"] == positive


def test_too_little_to_cross_validate_is_no_fault(fit, patients):
    for table in (patients[:2].assign(state=[0, 1]), patients[["id", "state"]]):
        table.to_csv("patients.csv", index=False)
        assert fit("--cv 5 --json").json["cross_validation"] is None


def test_the_search_is_repeated_without_the_held_out_rows(fit, searched):
    fit("--cv 3")
    whole, *folds = (set(frame.index) for frame, _ in searched)
    assert sorted(row for rows in folds for row in whole - rows) == sorted(whole)


def test_the_logistic_regression_is_scikit_learns(fit, patients):
    result = fit("--cv 4 --ignore ward --json").json
    expected = cross_val_score(
        make_pipeline(StandardScaler(), LogisticRegression()),
        patients[["Daily dose", "weight", "noise"]],
        patients["state"],
        cv=StratifiedKFold(4, shuffle=True, random_state=0),
        scoring="roc_auc",
    )
    assert result["cross_validation"]["logistic"]["auc"] == pytest.approx(expected.mean())


def test_group_folds_expose_what_random_folds_hide(fit):
    rng = np.random.default_rng(0)
    farm = np.repeat(np.arange(6), 30)
    table = pd.DataFrame({"farm": farm, "soil": [f"type {i}" for i in farm], "x": rng.normal(size=180)})
    table.assign(state=farm % 2).to_csv("farms.csv", index=False)
    random = fit("--cv 3 --ignore farm --json", table="farms.csv").json
    grouped = fit("--cv 3 --group farm --json", table="farms.csv").json
    assert random["cross_validation"]["compose"]["auc"] > 0.9
    assert grouped["cross_validation"]["compose"]["auc"] < 0.7
    assert "farm" not in grouped["columns"]


def test_rows_that_share_an_id_stay_in_one_fold_unless_it_is_ignored(fit, patients, searched):
    ids = (np.arange(240) // 4).astype(object)
    ids[5] = None
    patients.assign(id=ids).to_csv("patients.csv", index=False)
    assert "(each id in one fold)" in fit("--cv 2").out
    first, second = (set(ids[frame.index - 2]) - {None} for frame, _ in searched[1:])
    assert not first & second
    assert fit("--cv 2 --ignore id --json").json["cross_validation"]["scheme"] == "stratified"


def test_time_folds_follow_the_dates(fit, searched):
    assert fit("--cv 3 --time seen --json").json["cross_validation"]["rows"] == 180
    assert [frame.index.max() for frame, _ in searched[1:]] == [61, 121, 181]


def test_cutoffs_are_saved_with_the_model(fit):
    assert (
        fit("--miss-cost 9 --false-alarm-cost 1 --positive ill --json").json["cutoff"]
        == Model.load("model.json").cutoff
        == 0.1
    )
    result = fit("--cv 3 --positive well --sensitivity 0.98 --json").json
    assert result["cutoff"] == Model.load("model.json").cutoff < 0.5
    assert result["confusion"]["sensitivity"] >= 0.98
    assert np.sum(result["confusion"]["counts"]) == 240


@pytest.mark.parametrize(
    ("event", "other"), [(1, 0), ("Yes", "no"), ("+", "-"), (True, False), ("POS", "neg")]
)
def test_labels_that_name_the_event_need_no_positive_for_costs(fit, patients, event, other):
    patients.assign(state=np.where(patients["state"] == "ill", event, other)).to_csv("patients.csv")
    assert fit("--miss-cost 9 --false-alarm-cost 1 --json").json["positive"] == event


def test_a_typed_formula_is_cross_validated_with_its_own_terms(fit, patients):
    result = fit("--cv 4 --json --formula", "Daily_dose/weight + noise").json
    assert result["programs"][0]["terms"] == ["Daily_dose/weight", "noise"]
    assert set(result["cross_validation"]["sizes"]) == {result["programs"][0]["size"]}
    terms = np.column_stack([patients["Daily dose"] / patients["weight"], patients["noise"]])
    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    expected = cross_val_score(
        LogisticRegression(C=1e6), terms, patients["state"], cv=folds, scoring="roc_auc"
    )
    assert result["cross_validation"]["compose"]["auc"] == pytest.approx(expected.mean(), abs=0.003)


def test_the_text_has_what_a_paper_needs(fit):
    out = fit("--cv 2 --subgroup ward --ignore ward").out
    for part in ("supported", "odds ratio", "held-out AUC", "Brier score", "calibration slope", "ward: 007"):
        assert part in out


def test_ordered_classes_and_inputs(fit, compose, patients):
    grade = pd.qcut(patients["Daily dose"] + 5 * patients["noise"], 3, labels=["low", "mid", "high"])
    patients.assign(state=grade).drop(columns="noise").to_csv("patients.csv", index=False)
    result = fit("--cv 2 --json --levels state=LOW,mid,high --levels ward=west,007,east").json
    assert (result["link"], result["classes"], len(result["programs"])) == (
        "ordinal",
        ["low", "mid", "high"],
        1,
    )
    assert result["cross_validation"]["compose"]["accuracy"] > 0.7
    assert Model.load("model.json").schema.by_name["ward"].levels == ("west", "007", "east")
    assert "probability of mid" in compose("explain model.json patients.csv").out


def test_points_give_a_model_and_a_card(fit, compose):
    out = fit("--points 3 --positive ill --cv 2").out
    assert "Daily dose above" in out
    assert "risk of state = ill" in out
    assert len(Model.load("model.json").programs[0].terms) == 3
    assert "<td>Daily dose above" in compose("export model.json --to card").out
    compose("edit model.json --size 1 -o empty.json")
    assert "--points" in compose("export empty.json --to card").err


def test_the_reading_options_reach_every_command(fit, compose, patients):
    patients.to_csv("patients.csv", index=False, encoding="cp500")
    assert fit("--encoding cp500").status == 0
    for line in ("explain {}", "edit {} --formula weight -o e.json", "export {} --to excel -o e.xlsx"):
        assert compose(line.format("model.json patients.csv --encoding cp500")).status == 0


def test_rows_without_a_label_and_a_giveaway_are_reported(fit, patients):
    table = patients.assign(bill=np.where(patients["state"] == "ill", 900, 100) + patients["noise"])
    table.loc[[0, 5], "state"] = ["", "n/a"]
    table.loc[7, "state"] = table.loc[7, "state"].upper() + " "
    table.to_csv("patients.csv", index=False)
    out = fit().out
    assert "238 rows." in out
    assert "2 rows without a label (row 2, 7)" in out
    assert "'bill' alone predicts the target perfectly" in out
    assert out.count("alone predicts") == 1


def test_what_the_expert_knows_reaches_the_search(fit, searched):
    result = fit(
        "--json --include seen --category ID --rising daily_dose --falling weight --unit weight=kg --seed 3 "
        "--max-nodes 30 --positive ill --hint Daily_dose/weight --require noise --time-limit 60"
    ).json
    settings = searched[0][1]
    assert settings.columns == {
        "seen": {},
        "id": {"category": True},
        "Daily dose": {"direction": "rising"},
        "weight": {"direction": "falling", "unit": "kg"},
    }
    assert (settings.random_state, settings.max_nodes, settings.hints) == (3, 30, ["Daily_dose/weight"])
    assert "noise" in result["programs"][0]["terms"]
    assert Model.load("model.json").schema.by_name["seen"].role == "date"


def test_own_functions_get_a_verdict_and_must_be_given_again(fit, compose):
    Path("own.py").write_text(OWN)
    verdicts = fit("--primitives own.py --require per_kilo(Daily_dose,weight) --json").json["verdicts"]
    assert verdicts["per_kilo"].startswith("kept")
    assert verdicts["first"].startswith("dropped")
    assert "--primitives" in compose("predict model.json patients.csv").err
    assert compose("predict model.json patients.csv --primitives own.py").status == 0
    assert "per_kilo(dose: Scalar, weight: Scalar) -> Scalar  Dose for" in compose("primitives own.py").out


@pytest.mark.parametrize("pattern", ["*e", "daily_dose,noise"])
def test_vectors(fit, pattern):
    Path("own.py").write_text(OWN)
    assert fit(f"--cv 2 --primitives own.py --vector curve={pattern} --type curve=Decay").status == 0
    field = Model.load("model.json", "own.py").schema.by_name["curve"]
    assert (field.columns, field.tag) == (("Daily dose", "noise"), "Decay")


def test_three_classes_of_which_one_is_rare(fit, compose, patients):
    patients.loc[:1, "state"] = "gone"
    patients.to_csv("patients.csv", index=False)
    assert "predicted gone" in fit("--cv 3").out
    row = compose("predict model.json patients.csv --json").json["rows"][0]
    assert sum(row[f"probability_{name}"] for name in ("gone", "ill", "well")) == pytest.approx(1)


def test_names_and_labels_cannot_steer_the_terminal(fit, patients):
    table = patients.replace("ill", "[red]ill[/bold]").rename(columns={"seen": "\x1b[2Jseen"})
    table.to_csv("patients.csv", index=False)
    out = fit().out
    assert "[red]ill[/bold]" in out
    assert r"\x1b[2Jseen" in out


def test_ctrl_c_during_the_folds_keeps_the_model(fit, monkeypatch):
    def interrupted_in_a_fold(frame, *arguments, original=search.fit, **options):
        options["clock"].interrupted = len(frame) < 240
        return original(frame, *arguments, **options)

    monkeypatch.setattr(search, "fit", interrupted_in_a_fold)
    result = fit("--cv 3 --json").json
    assert result["cross_validation"] is None
    assert str(Model.load("model.json").programs[0]) == result["programs"][0]["formula"]


def test_a_time_limit_does_not_skip_the_folds(fit):
    assert fit("--cv 2 --effort 1000 --time-limit 0.2 --json").json["cross_validation"]["folds"] == 2


def test_processes_and_a_cluster_give_the_same_result(fit):
    distributed = pytest.importorskip("distributed")
    Path("own.py").write_text(OWN)
    options = "--json --cv 2 --primitives own.py"
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp", "processes": False}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        remote = fit(options, "--scheduler", cluster.scheduler_address).json
        assert cluster.scheduler.n_tasks > 0
    assert remote == fit(options).json == fit(options, "--jobs", 2).json


MISTAKES = {
    "--target stat": "Did you mean 'state'",
    "--ignore nope": "no column 'nope'",
    "--ignore state": "is the target",
    "--positive sick": "not one of the classes 'ill', 'well'",
    "--target weight": "classes",
    "--rising weight --falling weight": "both rising and falling",
    "--unit weight": "NAME=VALUE",
    "--unit weight=stones_throw": "stones_throw",
    "--vector v=zz*": "matches 0",
    "--hint __import__('os')": "__import__",
    "--agent nobody": "nobody",
    "--primitives gone.py": "gone.py",
    "--sensitivity 95": "such as 0.95",
    "--miss-cost 5": "--false-alarm-cost",
    "--cutoff 0.2 --sensitivity 0.9": "one way",
    "--target ward --cutoff 0.2": "two classes",
    "--miss-cost 9 --false-alarm-cost 1": "'ill' and 'well' do not say",
    "--sensitivity 0.9": "with --positive",
    "--target ward --points 3": "two classes",
    "--points 3 --require weight": "only conditions",
    "--points 0": "points",
    "--subgroup seen": "limit for subgroups",
    "--cv 1": "two or more folds",
    "--group ward --time seen": "not both",
    "--levels state=well,dead": "'dead' is not one of the classes",
    "--effort 0": "effort",
    "--cv 2 --time ward": "is not a date",
    "-o patients.csv": "is an input",
    "-o nowhere/model.json": "does not exist",
}


@pytest.mark.parametrize("options", MISTAKES)
def test_a_mistake_gets_one_message(fit, options):
    status, out, err = fit(options)
    assert (status, out, err.count("Error: ")) == (2, "", 1)
    assert MISTAKES[options] in err.splitlines()[-1]
    assert not Path("model.json").exists()


BAD_TABLES = {
    "only one class": lambda table: table.assign(state="ill"),
    "holds no labels": lambda table: table.assign(state=None),
    "no rows": lambda table: table[:0],
    "no column to learn from": lambda table: table[["state"]],
    "'ill?' only once, in row 2": lambda table: table.assign(state=["ill?", *table["state"][1:]]),
    "row 2 has '<0.5'": lambda table: table.assign(noise=["<0.5", *table["noise"][1:]]),
}


@pytest.mark.parametrize("message", BAD_TABLES)
def test_a_bad_table_gets_one_message(fit, patients, message):
    BAD_TABLES[message](patients).to_csv("patients.csv", index=False)
    status, _, err = fit("--cv 5")
    assert status == 2
    assert message in err.splitlines()[-1]


def test_a_primitive_that_raises_is_named(fit):
    Path("own.py").write_text(OWN.replace("dose / weight", "dose / weight.kilos"))
    status, _, err = fit("--primitives own.py")
    assert status == 2
    assert "per_kilo" in err
