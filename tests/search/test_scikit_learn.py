import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from compose import ComposeClassifier, ComposeError, load

RELATIVE = "Weights are relative, so that survey weights in the thousands are not taken for evidence."


@parametrize_with_checks(
    [ComposeClassifier(effort=0.05)],
    expected_failed_checks=lambda _: {"check_sample_weight_equivalence_on_dense_data": RELATIVE},
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def cancer():
    return load_breast_cancer(return_X_y=True, as_frame=True)


def test_pipelines_grids_and_cross_validation(cancer):
    pipeline = make_pipeline(StandardScaler(), ComposeClassifier(effort=0.1))
    assert cross_val_score(pipeline, *cancer, cv=3, scoring="roc_auc").mean() > 0.98
    grid = GridSearchCV(ComposeClassifier(effort=0.1), {"max_nodes": [1, 20]}, cv=2).fit(*cancer)
    assert grid.best_params_ == {"max_nodes": 20}


def test_three_classes_have_a_program_each(tmp_path):
    X, y = load_wine(return_X_y=True, as_frame=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y.map({0: "c", 1: "a", 2: "b"}), random_state=0)
    clf = ComposeClassifier(effort=0.2).fit(X_train, y_train)
    assert clf.classes_.tolist() == ["a", "b", "c"]
    assert len(clf.programs_) == len(clf.frontier_) == 3
    assert log_loss(y_test, clf.predict_proba(X_test)) < 0.25
    clf.save(tmp_path / "wine.json")
    for twin in (load(tmp_path / "wine.json"), pickle.loads(pickle.dumps(clf))):
        assert (twin.predict_proba(X_test) == clf.predict_proba(X_test)).all()
        assert (twin.predict(X_test) == clf.predict(X_test)).all()


def test_columns_are_matched_by_name_or_else_by_position(cancer, tmp_path):
    X, y = cancer
    clf = ComposeClassifier(effort=0.1, max_nodes=20).fit(X, y)
    expected = clf.decision_function(X)
    clf.save(tmp_path / "m.json")
    assert (clf.decision_function(X[clf.model_.columns_used[::-1]]) == expected).all()
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert (load(tmp_path / "m.json").decision_function(X.to_numpy()) == expected).all()
    with pytest.raises(ComposeError, match=clf.model_.columns_used[0]):
        clf.predict(X.drop(columns=clf.model_.columns_used[0]))


@pytest.mark.parametrize(
    "names", [["x1", "x2", "x3", "x4"], ["x3", "x2", "x1", "x0"], list("abcd"), [1, 2, 3, 4]]
)
def test_a_fit_on_an_array_reads_a_data_frame_by_position(names, tmp_path, recwarn):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 4)), columns=names)
    y = X.iloc[:, 1] > 0
    clf = ComposeClassifier(effort=0.05).fit(X.to_numpy(), y)
    clf.save(tmp_path / "m.json")
    for twin in (clf, load(tmp_path / "m.json")):
        recwarn.clear()
        assert twin.score(X, y) == 1
        warned = ["fitted without feature names" in str(warning.message) for warning in recwarn]
        assert warned == [True] * isinstance(names[0], str)


@pytest.fixture(scope="module")
def linear():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 3)) * [1, 1000, 1], columns=["a", "b", "c"])
    return X, 1 * (3 * X.a + X.b / 1000 - 2 + rng.logistic(size=1500) > 0)


def test_the_cutoff_moves_predictions_and_is_saved(linear, tmp_path):
    clf = ComposeClassifier(formula="a + b", cutoff=0.2).fit(*linear)
    clf.save(tmp_path / "m.json")
    for twin in (clf, load(tmp_path / "m.json")):
        assert twin.cutoff == 0.2
        assert (twin.predict(linear[0]) == (twin.predict_proba(linear[0])[:, 1] > 0.2)).all()


@pytest.mark.parametrize("class_weight", ["balanced", {1: 4}])
def test_class_weights_act_as_in_a_logistic_regression(linear, class_weight):
    X, y = linear
    ours = ComposeClassifier(formula="a", class_weight=class_weight).fit(X, y)
    theirs = LogisticRegression(C=1e6, class_weight=class_weight).fit(X[["a"]], y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X[["a"]]), atol=0.02)


def test_importances_ignore_units_and_survive_a_file_and_a_selection(linear, tmp_path):
    ComposeClassifier(effort=0.05).fit(*linear).save(tmp_path / "m.json")
    clf = load(tmp_path / "m.json")
    assert clf.feature_importances_ == pytest.approx([0.75, 0.25, 0], abs=0.06)
    assert clf.select(5).feature_importances_.tolist() == [1, 0, 0]


def test_transform_gives_the_terms_as_features(linear):
    X, y = linear
    clf = ComposeClassifier(formula="a*b + log(c)").set_output(transform="pandas")
    terms = clf.fit_transform(X, y)
    assert terms.columns.tolist() == ["a*b", "log(c)"]
    np.testing.assert_allclose(terms["a*b"], X.a * X.b)
    weights = [term.weight for term in clf.program_.terms]
    np.testing.assert_allclose(clf.program_.intercept + terms @ weights, clf.decision_function(X))


def test_ordered_classes_have_one_program_and_sorted_classes(linear):
    X, names = linear[0], ["low", "mid", "high"]
    y = pd.qcut(3 * X.a + np.random.default_rng(1).logistic(size=len(X)), 3, labels=names)
    clf = ComposeClassifier(effort=0.05).fit(X, y)
    assert (clf.classes_.tolist(), clf.model_.classes.tolist()) == (sorted(names), names)
    assert log_loss(y, clf.predict_proba(X)) < 0.7
    low, high = clf.predict_interval(X)
    assert ((low <= clf.predict_proba(X)) & (clf.predict_proba(X) <= high)).all()
    assert ComposeClassifier(effort=0.05, order=names).fit(X, y.astype(str)).program_ == clf.program_


def test_weights_are_relative_and_zero_removes_a_row(cancer):
    X, y = cancer
    weight = np.arange(len(y)) % 3 * 1.0
    programs = [
        ComposeClassifier(effort=0.1).fit(*arguments).program_
        for arguments in [
            (X, y, weight),
            (X, y, 1024 * weight),
            (X[weight > 0], y[weight > 0], weight[weight > 0]),
        ]
    ]
    assert programs[0] == programs[1] == programs[2]


def test_weights_move_the_probabilities():
    X = pd.DataFrame({"a": np.random.default_rng(0).normal(size=400)})
    y = np.arange(400) % 2
    clf = ComposeClassifier(effort=0.1).fit(X, y, sample_weight=1 + 2 * y)
    assert clf.predict_proba(X)[:, 1].mean() == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({}, [1] * 6, "one class"),
        ({}, [0, 1, 0, 1, 0, None], "no label"),
        ({}, [0, 1], "6 rows"),
        ({"max_nodes": 0}, [0, 1] * 3, "max_nodes"),
        ({"cutoff": 20}, [0, 1] * 3, "cutoff"),
        ({"cutoff": 0.2}, [0, 1, 2] * 2, "two classes"),
        ({"effort": -1}, [0, 1] * 3, "effort"),
        ({"agent": "alphazero"}, [0, 1] * 3, "alphazero"),
        ({"primitives": "trigonometry"}, [0, 1] * 3, "trigonometry"),
        ({"hints": ["a +"]}, [0, 1] * 3, "a \\+"),
        ({"required": ["a*a*a*a"], "max_nodes": 5}, [0, 1] * 3, "11 nodes"),
    ],
)
def test_bad_input_gets_one_clear_error(settings, labels, message):
    with pytest.raises(ComposeError, match=message):
        ComposeClassifier(**settings).fit(pd.DataFrame({"a": [0.3, 2, 1.5, 7, 4, 0.1]}), labels)


def test_columns_with_several_levels_of_name_are_read():
    X = pd.DataFrame(np.random.default_rng(0).random((80, 2)), columns=[["size", "size"], ["min", "max"]])
    y = X["size", "max"] > 0.5
    assert ComposeClassifier(effort=0.1).fit(X, y).score(X, y) == 1
