from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import analysis, compare, tasks
from benchmarks.fresh_rules import FRESH, fresh
from benchmarks.learners import LEARNERS


def fits_of(**aucs):
    """Stored rows from {learner: array of (task, seed)}."""
    return pd.DataFrame(
        {"name": name, "task": f"t{task}", "seed": seed, "noise": 0.0, "auc": auc}
        for name, table in aucs.items()
        for (task, seed), auc in np.ndenumerate(table)
    )


@given(st.integers(0, 2**32), st.integers(2, 30))
def test_the_interval_is_a_paired_t_test_over_tables(seed, tables):
    first, second = np.random.default_rng(seed).random((2, tables, 3))
    shuffled = fits_of(a=first, b=second).sample(frac=1, random_state=0)
    _, *bounds = analysis.interval(analysis.differences(shuffled, "a", "b", "auc"))
    expected = stats.ttest_rel(first.mean(axis=1), second.mean(axis=1)).confidence_interval()
    assert bounds == pytest.approx(list(expected))


def test_learners_are_compared_only_on_cases_that_both_ran():
    fits = fits_of(**{"compose": [[0.7, 1.0]], "operon-10s": [[0.6]]}).assign(seconds=1.0)
    assert analysis.differences(fits, "compose", "operon-10s", "auc").item() == pytest.approx(0.1)
    assert set(analysis.complete(fits).name) == {"compose"}


def test_a_learner_in_its_own_process_scores_as_it_does_here():
    cases = compare.rule_cases(["ratio"], tasks.planted, quick=True)
    for case, row in zip(cases, compare.measure(LEARNERS["logistic"], cases), strict=True):
        model = make_pipeline(StandardScaler(), LogisticRegression()).fit(case.X, case.y)
        assert row["auc"] == pytest.approx(roc_auc_score(case.y_test, model.decision_function(case.X_test)))
        assert row["accuracy"] == pytest.approx(model.score(case.X_test, case.y_test))
        assert (row["noise"], row["size"]) == (case.noise, 41)


def test_noise_reaches_only_the_training_labels():
    for names, draw in [(tasks.PLANTED, tasks.planted), (FRESH, fresh)]:
        clean, noisy = compare.rule_cases(list(names)[:1], draw, quick=True)
        assert (clean.y != noisy.y).sum() == 10
        assert np.array_equal(clean.y_test, noisy.y_test)
        assert not np.isin(clean.X, clean.X_test).any()


def test_undefined_and_certain_predictions_have_a_finite_loss():
    case = compare.rule_cases(["ratio"], tasks.planted, quick=True)[0]
    case = replace(case, y=np.array([1, 0, 0, 0]), y_test=np.array([1, 0]))
    loss = compare.score(case, np.array([np.nan, 1.0]))["log_loss"]
    assert loss == pytest.approx(-(np.log(0.25) + np.log(0.001)) / 2)


@pytest.mark.parametrize("index", range(len(FRESH)))
def test_no_fresh_rule_is_recovered_by_a_constant_or_a_straight_line(index):
    name = list(FRESH)[index]
    X, y = fresh(name, 1, 200)
    X_test, y_test = fresh(name, 0, 5000)
    assert 0.35 < y_test.mean() < 0.65
    line = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    assert line.score(X_test, y_test) < analysis.RECOVERED
