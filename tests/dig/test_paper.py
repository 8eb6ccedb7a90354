"""Francone and Deschaine's equations, worked figures and five steps."""

from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin

from compose.dig import equations


class Spy(ClassifierMixin, BaseEstimator):
    """Keeps what it is taught, and gives the column `c` as its probability."""

    lessons: ClassVar[list] = []

    def fit(self, X, y, sample_weight):
        self.lessons.append(X.assign(label=y, weight=sample_weight))
        return self

    def predict_proba(self, X):
        return np.column_stack([1 - X["c"], X["c"]])


@pytest.fixture
def six(survey):
    return survey(6)[0].assign(grade=[0.95, 0.6, 0.4, 0.05, 0.9, None], c=[0.9, 0.5, 0.3, 0.041, 0.039, 0.01])


def test_a_hole_that_is_nine_tenths_sure_adds_twenty_dollars():
    assert equations.added_cost(0.9, 200) == pytest.approx(20)


def test_digging_stops_at_four_in_a_hundred(start, six):
    assert equations.worth_digging(np.array([0.0399, 0.04, 0.0401]), 200, 5000).tolist() == [
        False,
        False,
        True,
    ]
    site = start(six, method="paper", learner=Spy())
    holes = site.next(20)["id"]
    assert holes.tolist() == ["000", "001", "002", "003"]
    assert not site.status().stop
    site.record(dict.fromkeys(holes, False))
    assert site.status().stop
    assert site.status().expected_remaining == pytest.approx(0.049)
    assert site.next(20).empty
    assert site.next(1, past_stop=True)["id"].tolist() == ["004"]


def test_equation_3_has_its_limits_at_both_ends():
    values = equations.information_per_dollar(np.array([0, 0.5, 1]), 200)
    assert values == pytest.approx([0, np.log(2) / 200, 1 / 200], rel=1e-3)


@given(st.floats(0, 0.99), st.floats(0.001, 0.01))
def test_equation_3_rises_with_probability(p, step):
    assert equations.information_per_dollar(p + step, 200) > equations.information_per_dollar(p, 200)


def test_a_cheap_hole_goes_before_a_likelier_dear_one(start, six):
    site = start(
        six.assign(price=[1000, 200, 50, 300, 100, None]), cost="price", method="paper", learner=Spy()
    )
    # By hand, p ln(1/p) / ((1 - p) cost) is 0.00095, 0.0035, 0.0103 and, for 004, 0.0013.
    # 003 is not worth $300.
    assert site.next(20)["id"].tolist() == ["002", "001", "004", "000"]
    site.record({"000": True, "002": False})
    assert site.status().spent == 1050


def test_uncertainty_starts_at_one_half(start, six):
    site = start(six, method="paper", order="uncertainty", learner=Spy())
    assert site.next(3)["id"].tolist() == ["001", "002", "000"]


def test_the_learner_gets_thresholded_grades_truth_and_their_weights(start, six):
    weights = {
        "truth_weight": 3,
        "confident_weight": 2,
        "unsure_weight": 1,
        "suspect_weight": 0.5,
        "threshold": 0.5,
    }
    frame = six.assign(doubt=["", "", "", "", "yes", "no"])
    site = start(frame, method="paper", learner=Spy(), suspect="doubt", **weights)

    def lesson():
        taught = Spy.lessons[-1].sort_index()
        return {row: (label, weight) for row, label, weight in taught[["label", "weight"]].itertuples()}

    assert lesson() == {0: (1, 2), 1: (1, 1), 2: (0, 1), 3: (0, 2), 4: (1, 1)}
    site.record({"000": False, "005": True})
    site.review({"003": 0.55})
    assert lesson() == {0: (0, 3), 1: (1, 1), 2: (0, 1), 3: (1, 1), 4: (1, 1), 5: (1, 3)}
    site.set(threshold=0.3, suspect=["005"], trusted=["004"])
    assert lesson() == {0: (0, 3), 1: (1, 1), 2: (1, 1), 3: (1, 1), 4: (1, 2), 5: (1, 1.5)}


@pytest.mark.parametrize("method", ["paper", "default"])
def test_only_measurements_reach_the_learner(start, six, method):
    frame = six.assign(
        easting=1.5 * six["a"], northing=six["b"], zone=six["a"], price=six["c"], junk=six["b"]
    )
    frame = frame.assign(
        dug=["target", "empty", "", "", "", ""], Target=[1, 0, 0, 1, 0, 0], seeded=[1, 0] * 3
    )
    roles = {"carry": ["zone"], "cost": "price", "ignore": ["junk"], "result": "dug", "qc": "seeded"}
    site = start(frame, method=method, learner=Spy(), **roles)
    assert list(Spy.lessons[-1]) == ["a", "b", "c", "label", "weight"]
    assert list(site.next(1))[:4] == ["id", "zone", "easting", "northing"]


def test_grades_all_below_the_threshold_still_give_a_list(start, six):
    site = start(six.assign(grade=six["grade"] / 5), method="paper")
    assert site.next(2)["id"].tolist() == ["000", "004"]
