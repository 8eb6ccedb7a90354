"""Compose's own search in the loop, other classifiers, and the replay."""

from typing import Annotated

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.sites import empty_share, relative_cost
from compose import ComposeClassifier, ComposeError, Scalar, Tag, primitive
from compose.dig import Assessment, DigProject, simulate

OWN = """
from compose import Scalar, primitive

@primitive
def total(x: Scalar, y: Scalar) -> Scalar:
    return x + y + 0.5
"""


@pytest.mark.parametrize(
    "learner",
    [
        lambda: HistGradientBoostingClassifier(max_iter=10),
        KNeighborsClassifier,  # takes no weights
        RidgeClassifier,  # gives no probabilities
        lambda: ComposeClassifier(effort=0.1),
    ],
)
@pytest.mark.parametrize("method", ["default", "paper"])
def test_any_classifier_can_learn_from_gaps_and_categories(start, survey, learner, method):
    frame, truth = survey()
    frame = frame.assign(soil=np.resize(["clay", "sand", None], 200), c=frame["c"].where(frame["c"] < 1))
    site = start(frame, learner=learner(), method=method)
    site.record(dict(list(truth.items())[:100]))
    assert site.setback is None
    assert sum(truth[id] for id in site.next(10, past_stop=True)["id"]) >= 3


def test_a_failing_learner_loses_no_result(start, tmp_path):
    start()
    site = DigProject.open(tmp_path / "site0.db", learner=LogisticRegression(C=-1))
    site.record({"001": True})
    assert "LogisticRegression failed" in site.setback
    assert site.status().found == 1
    with pytest.raises(ComposeError, match="failed"):
        site.next()
    assert len(DigProject.open(tmp_path / "site0.db").next()) == 20


def test_the_primitives_file_is_needed_only_to_learn_and_never_run_unasked(start, tmp_path):
    own = tmp_path / "own.py"
    own.write_text(OWN)
    start(learner=None, primitives=["arithmetic", own], effort=0.1)
    own.write_text("raise SystemExit('the site ran this file')")
    site = DigProject.open(tmp_path / "site0.db")
    site.record({"001": True})
    assert (site.status().found, len(site.log())) == (1, 2)
    assert "The current program" in site.report()
    with pytest.raises(ComposeError, match=r"total.*--primitives"):
        site.next()
    own.write_text(OWN)
    assert len(DigProject.open(tmp_path / "site0.db", primitives=[own]).next()) == 20


def test_a_primitive_can_ask_for_the_experts_own_type(start, survey):
    @primitive
    def sway(x: Annotated[Scalar, Tag("Signal")]) -> Scalar:
        return np.sin(3 * x)

    frame = survey()[0]
    frame["grade"] = 0.5 + 0.48 * np.sin(3 * frame["b"])
    site = start(frame, learner=None, primitives=[sway], types={"B": "Signal"})
    assert "sway(b)" in site.log()[0]["program"]


def test_a_learner_with_nothing_to_say_leaves_the_experts_order(start, survey):
    frame = survey()[0]
    holes = start(frame, method="paper", learner=DummyClassifier()).next(30)["id"]
    assert frame.set_index("id")["grade"][holes].tolist() == frame["grade"].nlargest(30).tolist()


def test_one_sites_model_grades_the_next(start, survey, dig_to_stop, tmp_path):
    frame, truth = survey(300)
    site = start(frame, learner=None, effort=0.1)
    dig_to_stop(site, truth, batch=40)
    assert site.anomalies()["reasons"].iloc[-1].startswith("against: ")
    assert set(site.export(tmp_path / "model.json").columns_used) <= {"a", "b", "c"}

    frame, truth = survey(300, seed=1)
    later = start(frame.drop(columns="grade"), expert=Assessment(model=tmp_path / "model.json"))
    (tmp_path / "model.json").unlink()
    later.add(frame[:1].assign(id="new").drop(columns="grade"))
    score = later.anomalies().set_index("id")["probability"][frame["id"]]
    assert (
        roc_auc_score(list(truth.values()), score)
        > 0.97
        > roc_auc_score(list(truth.values()), frame["grade"])
    )


def test_the_replay_is_the_real_loop_and_agrees_with_the_yardsticks(start, survey, dig_to_stop):
    frame, truth = survey(300)
    simulation = simulate(
        frame.assign(hit=truth.values()), target="hit", id="id", expert="grade", learner="logistic"
    )
    real, table = dig_to_stop(start(frame), truth), simulation.table
    assert table.loc["default", ["holes", "found"]].tolist() == [real.dug, real.found]
    assert table["holes_to_95"]["default"] < table["holes_to_95"]["expert's order"]
    for name, run in simulation.runs.items():
        empty = table["holes_to_80"][name] - np.ceil(0.8 * run.truth.sum())
        assert empty / (1 - run.truth).sum() == pytest.approx(empty_share(run.truth, 0.8))
        assert table["relative_cost"][name] == pytest.approx(relative_cost(run.truth, run.stop))
        assert table["holes_to_last"][name] == np.flatnonzero(run.truth)[-1] + 1


def test_a_sample_of_the_holes_counts_for_no_more_than_its_rows(start, survey, monkeypatch):
    taught = []

    class Spy(LogisticRegression):
        def fit(self, X, y, sample_weight):
            taught.append((sample_weight.sum(), sample_weight @ y))
            return super().fit(X, y, sample_weight)

    monkeypatch.setattr("compose.dig.methods._MOST_ROWS", 40)
    frame, truth = survey()
    start(frame.assign(dug=list(truth.values())), result="dug", learner=Spy())
    rows, targets = taught[-1]
    assert 20 < rows <= 40
    assert targets / rows == pytest.approx(np.mean(list(truth.values())))
