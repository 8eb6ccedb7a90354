import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binomtest, norm
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

from compose import ComposeError
from compose.fit import metrics
from compose.fit.assessment import assess, decision_curve, subgroups_of
from compose.fit.evaluation import Folds


def both(probability):
    return np.column_stack([1 - probability, probability])


@given(st.integers(0, 999), st.integers(2, 4))
def test_scores_agree_with_scikit_learn(seed, classes):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(60) % classes)
    probability = rng.integers(1, 4, (60, classes)) + np.eye(classes)[truth]  # many ties
    probability /= probability.sum(axis=1, keepdims=True)
    scores = metrics.scores(truth, probability, 0.5)
    ranked = probability[:, 1] if classes == 2 else probability
    assert scores["auc"] == pytest.approx(reference.roc_auc_score(truth, ranked, multi_class="ovr"))
    assert scores["log_loss"] == pytest.approx(reference.log_loss(truth, probability))
    assert scores["accuracy"] == pytest.approx(reference.accuracy_score(truth, probability.argmax(1)))
    squares = [reference.brier_score_loss(truth == k, probability[:, k]) for k in range(classes)]
    assert scores["brier"] == pytest.approx(sum(squares) / 2)
    expected = reference.confusion_matrix(truth, probability.argmax(1))
    assert metrics.confusion(truth, probability, 0.5)["counts"] == expected.tolist()


@pytest.mark.parametrize(("shift", "stretch"), [(0, 1), (1, 0.3), (-6, 4)])
def test_the_calibration_slope_and_intercept_are_those_of_logistic_regressions(shift, stretch):
    rng = np.random.default_rng(0)
    actual = rng.normal(size=500)
    truth, said = 1 * (actual > rng.logistic(size=500)), shift + stretch * actual
    scores = metrics.scores(truth, both(expit(said)), 0.5)
    slope = LogisticRegression(C=1e9, tol=1e-9).fit(said[:, None], truth).coef_[0, 0]
    assert scores["calibration_slope"] == pytest.approx(slope, rel=1e-4)
    assert scores["calibration_intercept"] == pytest.approx(
        brentq(lambda a: expit(said + a).sum() - truth.sum(), -20, 20), abs=1e-5
    )


def test_the_intervals_of_calibration_cover_the_truth():
    rng, held = np.random.default_rng(0), []
    for actual in rng.normal(size=(300, 200)):
        intercept, slope = metrics.recalibration(1 * (actual > rng.logistic(size=200)), both(expit(actual)))
        held.append([low < x < high for x, (low, high) in ((0, intercept.interval()), (1, slope.interval()))])
    assert np.mean(held, axis=0) == pytest.approx([0.95, 0.95], abs=0.03)


@pytest.mark.parametrize("probability", [[0.1, 0.9, 0.2, 0.8], [0.4] * 4, [0.0, 1.0, 0.0, 1.0]])
def test_separated_or_constant_predictions_have_no_slope(probability):
    assert metrics.scores(np.arange(4) % 2, both(np.array(probability)), 0.5)["calibration_slope"] is None


@given(st.integers(0, 999))
def test_net_benefit_is_counted_as_vickers_and_elkin_do(seed):
    rng = np.random.default_rng(seed)
    truth, probability = rng.integers(0, 2, 30), rng.integers(0, 11, 30) / 10
    curve = decision_curve(truth, probability)
    for threshold, ours, everyone in zip(*curve.values(), strict=True):
        gains = np.where(truth == 1, 1, -threshold / (1 - threshold))
        assert (ours, everyone) == pytest.approx(((gains * (probability > threshold)).mean(), gains.mean()))


def test_subgroups_are_categories_or_quarters():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": [*range(20, 100), np.nan], "sex": rng.choice(["f", "m"], 81)}, index=[7] * 81
    )
    truth, probability = rng.integers(0, 2, 81), rng.random(81)
    found = assess(truth, both(probability), 0.5, subgroups_of(table))["subgroups"]
    names = ["20 to 39", "40 to 59", "60 to 79", "80 to 99", "(empty)", "f", "m"]
    assert [group["value"] for group in found] == names
    men = (table.sex == "m").to_numpy()
    assert found[-1]["auc"] == pytest.approx(reference.roc_auc_score(truth[men], probability[men]))
    assert found[4]["auc"] is None


def test_folds_are_not_compared_with_each_other():
    truth, folds = np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1])
    assert metrics.auc(truth, both(np.array([0.1, 0.2, 0.8, 0.9])), folds).value == 1


@pytest.mark.parametrize(("shift", "copies"), [(1.0, 1), (3.0, 1), (1.0, 8)])
def test_the_auc_interval_covers_the_truth(shift, copies):
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(100) < 25, copies).astype(int)
    groups = np.repeat(np.arange(100), copies)
    bounds = np.array(
        [
            metrics.auc(
                truth, both(norm.cdf(rng.normal(size=100)[groups] + shift * truth)), groups % 5
            ).interval(groups if copies > 1 else None)
            for _ in range(400)
        ]
    )
    actual = norm.cdf(shift / np.sqrt(2))
    assert 0.92 <= np.mean((bounds[:, 0] <= actual) & (actual <= bounds[:, 1])) <= 0.995


def test_a_perfect_score_on_few_rows_is_not_certain():
    truth = np.arange(20) % 2
    scores = metrics.scores(truth, both(truth * 0.8 + 0.1), 0.5)
    assert scores["accuracy_interval"] == pytest.approx(binomtest(20, 20).proportion_ci(method="wilson"))
    assert scores["auc_interval"][0] < 0.9


def test_the_cutoff_from_costs_is_the_papers():
    # A $200 hole and a $5,000 miss stop at 0.04. A miss saves the hole, so it costs $4,800 net.
    assert metrics.CutoffRule(miss_cost=4800, false_alarm_cost=200).choose(np.array([]), np.array([])) == 0.04


@given(st.lists(st.floats(1e-9, 1), min_size=1, max_size=30), st.floats(0.01, 1))
def test_the_cutoff_gives_the_wanted_sensitivity_and_little_more(values, wanted):
    values = np.array(values)
    cutoff = metrics.CutoffRule(sensitivity=wanted).choose(np.ones(len(values), int), both(values))
    assert np.mean(values > cutoff) >= wanted - 1e-9
    assert np.mean(values > cutoff * 1.02) < wanted


def test_a_group_is_never_on_both_sides():
    groups = pd.Series(np.random.default_rng(0).integers(0, 30, 300), name="patient")
    truth = (groups < 5).to_numpy().astype(int)
    splits = Folds.by_group(truth, 5, 0, groups).splits
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(300))
    for train, test in splits:
        assert not set(groups[train]) & set(groups[test])
        assert set(truth[test]) == {0, 1}


def test_time_folds_learn_only_from_the_past():
    days = pd.Series(np.random.default_rng(0).integers(0, 20, 300), name="day")
    splits = Folds.by_time(np.arange(300) % 2, 4, days).splits
    assert len(splits) == 4
    assert all(days[train].max() < days[test].min() for train, test in splits)


def test_impossible_folds_are_refused():
    with pytest.raises(ComposeError, match="No fold"):
        Folds.by_group(np.array([0, 1, 0, 1]), 5, 0, pd.Series([1, 1, 1, 1], name="site"))
    with pytest.raises(ComposeError, match="empty in row 1"):
        Folds.by_time(np.array([0, 1, 0]), 2, pd.Series([1, None, 3], name="day"))
