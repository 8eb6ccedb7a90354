"""Small versions of the benchmarks. The full ones are in benchmarks/."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.tasks import PLANTED, planted
from compose import Column, ComposeClassifier, Scalar, primitive
from compose.primitives.expression import input_names


def recovered(name, noise, scale=1.0, **settings):
    (X, y), (X_test, y_test) = planted(name, 7, 200, noise), planted(name, 8, 3000)
    return ComposeClassifier(**settings).fit(X * scale, y).score(X_test * scale, y_test) >= 0.97


@pytest.mark.parametrize("noise", [0, 0.05])
def test_planted_rules_are_recovered(noise):
    assert sum(recovered(name, noise, effort=0.2) for name in PLANTED) >= 11


@pytest.mark.parametrize("name", ["bmi", "ring", "determinant"])
def test_recovery_survives_a_change_of_units(name):
    assert recovered(name, 0, scale=10.0 ** np.arange(-5, 5))


def test_a_users_function_of_three_arguments_is_searched():
    @primitive
    def hill(dose: Scalar, half: Scalar, top: Scalar) -> Scalar:
        return top * np.sin(dose * half)

    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 3, (200, 8)), columns=list("abcdefgh"))
    clf = ComposeClassifier([hill]).fit(X, hill(X.g, X.b, X.e) > 0.5)
    assert "hill(" in str(clf.program_)
    assert set(clf.program_.input_names) == {"g", "b", "e"}


def test_shuffled_labels_mostly_give_the_intercept():
    rng = np.random.default_rng(0)
    fits = [
        ComposeClassifier(effort=0.3).fit(rng.lognormal(size=(150, 8)), rng.random(150) < 0.3)
        for _ in range(30)
    ]
    empty = [clf for clf in fits if clf.program_.size == 1]
    assert len(empty) >= 24
    assert not any(clf.search_.found for clf in empty)
    assert "Nothing was found" in empty[0].describe()


@pytest.mark.parametrize("agent", ["mcts", "greedy"])
def test_an_agent_finds_what_the_first_plies_alone_miss(agent):
    class Idle:
        def play(self, game, rng):
            pass

    assert recovered("gravity", 0, agent=agent)
    assert not recovered("gravity", 0, agent=Idle())


@pytest.mark.parametrize(("rows", "intercept"), [(200, 0), (3000, 0), (30_000, -7)])
def test_probabilities_are_nearer_the_true_ones_than_a_forests(rows, intercept):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows + 5000, 6)), columns=list("abcdef"))
    truth = expit(intercept + X.a + 1.5 * X.b * X.c - 0.7 * X.d.abs()).to_numpy()
    y = rng.random(rows) < truth[:rows]
    ours, forests = (
        np.abs(learner.fit(X[:rows], y).predict_proba(X[rows:])[:, 1] - truth[rows:]).mean()
        for learner in (ComposeClassifier(), RandomForestClassifier(40, min_samples_leaf=5, random_state=0))
    )
    assert ours < 0.75 * forests


def test_a_wide_table_is_searched_without_all_its_pairs():
    X, y = planted("ratio", 1, 200, distractors=600)
    assert set(ComposeClassifier().fit(X, y).program_.input_names) == set(X.attrs["inputs"])


def test_soft_targets_and_an_offset_leave_only_the_correction():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))
    clf = ComposeClassifier().fit_soft(X, expit(2 * X.a - X.b), np.full(300, 5.0), offset=2 * X.a)
    assert clf.program_.input_names == ["b"]
    np.testing.assert_allclose(clf.decision_function(X), -X.b, atol=0.1)


def test_a_direction_holds_even_against_the_data():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))
    clf = ComposeClassifier(columns={"a": Column(direction="rising")}).fit(X, X.b - X.a**2 > -1)
    sweep = np.array([clf.decision_function(X.assign(a=value)) for value in np.linspace(-4, 4, 33)])
    assert "a" in input_names(*clf.program_.expressions)
    assert (np.diff(sweep, axis=0) >= -1e-12).all()


def test_a_real_table_with_text_and_gaps(shared_data):
    table = pd.read_csv(shared_data / "support2.csv.gz")
    X, y = table.drop(columns=["id", "target", "expert"]), table["target"]
    clf = ComposeClassifier().fit(X[::2], y[::2])
    assert clf.program_.size <= 50
    assert roc_auc_score(y[1::2], clf.decision_function(X[1::2])) > 0.73  # a forest has 0.76


def test_an_interaction_without_main_effects_is_found_among_a_hundred_columns():
    X, y = planted("xor", 1, 200, distractors=98)
    assert set(ComposeClassifier().fit(X, y).program_.input_names) == set(X.attrs["inputs"])


@pytest.mark.parametrize("rows", [60, 200])
@pytest.mark.parametrize(("rule", "inputs"), [("a > 3", "a"), ("a > b", "ab"), ("a / b**2 > 0.35", "ab")])
def test_a_plain_exact_rule_is_printed_with_nothing_after_it(rows, rule, inputs):
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 5, (rows, 3)), columns=list("abc"))
    program = ComposeClassifier().fit(X, X.eval(rule)).program_
    assert set(program.input_names) == set(inputs)
    assert program.size <= 12
