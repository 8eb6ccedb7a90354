import json
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss

from compose import ComposeError, Study


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(150, 3)), columns=["a", "b", "c"], index=np.arange(150) * 2)
    return frame.assign(y=np.where(3 * frame.a + rng.logistic(size=150) > 0, "yes", "no"))


def test_a_study_is_data_with_events(table):
    events = []
    result = Study(table, "Y", cv=3, effort=0.05, random_state=4).run(events.append)
    assert (events[0].stage, events[0].fraction) == ("search", 0)
    assert [event.fraction for event in events if event.stage == "folds"] == [0, 1 / 3, 2 / 3, 1]
    held, report = result.held_out, json.loads(json.dumps(result.report))
    assert held.label.tolist() == table.y.tolist()
    assert held.index.equals(table.index)
    scores = report["cross_validation"]["compose"]
    assert scores["brier"] == pytest.approx(brier_score_loss(held.label == "yes", held.probability_yes))
    constant, *others = result.model.frontiers[0]
    assert constant.held_out_auc == 0.5
    assert all(point.held_out_loss < constant.held_out_loss for point in others)
    for part in ("150 rows", "effort 0.05", "seed 4", "3-fold"):
        assert part in report["methods"]


@pytest.mark.parametrize(
    ("stage", "note"), [("search", "best formula so far"), ("folds", "not cross-validated")]
)
def test_another_thread_cancels_one_run(table, stage, note):
    study = Study(table, "y", cv=2, effort=0.05)

    def cancel(event):
        if event.stage == stage:
            (thread := threading.Thread(target=study.cancel)).start()
            thread.join()

    result = study.run(cancel)
    assert result.held_out is None
    assert note in result.report["notes"][0]
    assert "not cross-validated" in result.report["methods"]
    assert study.run().held_out is not None


@pytest.mark.parametrize("folds", [{}, {"group": "batch"}, {"time": "batch"}])
def test_no_fold_trains_on_a_copy_of_a_row_that_it_holds_out(folds):
    rng = np.random.default_rng(1)
    noise = pd.DataFrame(rng.normal(size=(60, 4))).add_prefix("n").assign(y=rng.integers(0, 2, 60))
    repeated = pd.concat([noise] * 2 + [noise[:30]]).sample(frac=1, random_state=0)
    repeated = repeated.assign(batch=np.arange(150) // 10, row_id=np.arange(150))
    study = Study(repeated, "y", cv=3, effort=0.05, ignore=[] if folds else ["batch"], **folds)
    result = study.run()
    assert not result.report["found"]
    for train, test in study._folds(repeated.y.to_numpy(), result.model, result.search).splits:
        assert not set(repeated.index[train]) & set(repeated.index[test])


def test_of_two_ordered_classes_the_higher_is_positive_but_costs_still_ask(table):
    graded = table.assign(y=pd.Categorical(table.y.map({"no": "good", "yes": "bad"}), ["good", "bad"], True))
    assert Study(graded, "y", cv=0, effort=0.05).run().report["positive"] == "bad"
    with pytest.raises(ComposeError, match="--positive"):
        Study(graded, "y", sensitivity=0.9)


def test_rows_that_coincide_by_chance_keep_plain_folds():
    rng = np.random.default_rng(0)
    coarse = pd.DataFrame(rng.integers(0, 2, (200, 3)), columns=["a", "b", "c"])
    report = Study(coarse.assign(y=coarse.a ^ (rng.random(200) < 0.1)), "y", cv=2, effort=0.05).run().report
    assert report["cross_validation"]["scheme"] == "stratified"
    assert report["cross_validation"]["compose"]["auc"] > 0.8


@pytest.mark.parametrize(
    ("options", "message"), [({"efort": 1}, "no setting 'efort'"), ({"ignore": "z"}, "'z'")]
)
def test_mistakes_are_raised_before_any_work(table, options, message):
    with pytest.raises(ComposeError, match=message):
        Study(table, "y", **options)
