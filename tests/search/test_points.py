import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from compose import Column, ComposeClassifier, Scalar, Vector, primitive


def patients(seed, rows):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.integers(20, 90, rows), "bp": rng.normal(120, 20, rows).round()})
    return rng, frame.assign(ward=rng.choice(["east", "west", "icu"], rows), noise=rng.normal(size=rows))


def lines(clf):
    return {line["condition"]: line["points"] for line in clf.scorecard_["conditions"]}


def test_a_planted_score_comes_back():
    rng, X = patients(0, 6000)
    total = 2 * (X.age > 65) + (X.bp <= 100) + 3 * (X.ward == "icu")
    found = lines(ComposeClassifier(points=3).fit(X, total - 3 > rng.logistic(size=6000)))
    assert [(text.split()[0], points) for text, points in found.items()] == [
        ("ward", 3),
        ("age", 2),
        ("bp", 1),
    ]
    assert [float(text.split()[-1]) for text in list(found)[1:]] == pytest.approx([65, 100], abs=2)


@settings(max_examples=8, deadline=None)
@given(st.integers(0, 999), st.integers(1, 6))
def test_the_card_worked_by_hand_is_what_the_model_predicts(seed, most):
    rng, X = patients(seed, 200)
    clf = ComposeClassifier(points=most).fit(X, X.age / 10 - X.bp / 15 + 2 > rng.logistic(size=200))
    card = clf.scorecard_
    assert len(card["conditions"]) <= most
    assert all(1 <= abs(line["points"]) <= 5 for line in card["conditions"])
    totals = sum(line["points"] * X.eval(line["term"]) for line in card["conditions"])
    risks = {line["points"]: line["risk"] for line in card["risks"]}
    np.testing.assert_allclose(totals.map(risks), clf.predict_proba(X)[:, 1])
    unknown = sum(line["points"] * line["holds_if_blank"] for line in card["conditions"])
    assert risks[unknown] == pytest.approx(clf.predict_proba(X[:1].map(lambda cell: None))[0, 1])


def test_an_exact_rule_is_one_condition_and_noise_is_none():
    rng, X = patients(0, 400)
    clf = ComposeClassifier(points=5).fit(X, X.age >= 83)
    assert len(lines(clf)) == 1
    assert clf.score(X, X.age >= 83) == 1
    assert not ComposeClassifier(points=5).fit(X, rng.random(400) < 0.5).search_.found


def test_directions_hints_and_required_conditions_hold():
    rng, X = patients(0, 600)
    y = (X.age - 45).abs() / 6 - 3 > rng.logistic(size=600)
    known = {"columns": {"age": Column(direction="rising")}, "required": ["(noise > 1)"]}
    clf = ComposeClassifier(points=4, **known).fit(X, y)
    assert any(text.startswith("noise") for text in lines(clf))
    ages = X[:1].loc[[0] * 70].assign(age=range(20, 90))
    assert (np.diff(clf.decision_function(ages)) >= 0).all()
    hinted = ComposeClassifier(points=1, hints=["age/bp"]).fit(X, X.age / X.bp > 0.5)
    assert next(iter(lines(hinted))).startswith("age/bp above 0.5")


def test_a_condition_may_be_about_an_experts_function():
    @primitive
    def spread(x: Vector) -> Scalar:
        return np.ptp(x, axis=1)

    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 6))).add_prefix("t")
    y = np.ptp(X.to_numpy(), axis=1) > 2.5
    clf = ComposeClassifier(spread, vectors={"trace": "t*"}, points=2, effort=0.1).fit(X, y)
    assert next(iter(lines(clf))).startswith("spread(trace) above 2.")


def test_a_score_has_verdicts_and_intervals_that_hold_the_truth():
    rng, X = patients(1, 800)
    log_odds = 1.5 * (X.age > 65) + 2 * (X.ward == "icu") - 2
    y = log_odds > rng.logistic(size=800)
    clf = ComposeClassifier(points=3, required=["(noise > 0)"]).fit(X, y)
    assert [term.verdict for term in clf.program_.terms] == ["supported", "supported", "tentative"]
    (free,), (low, high) = (
        LogisticRegression(C=1e9).fit(clf.transform(X), y).coef_,
        clf.program_.intervals().T,
    )
    assert ((low < free) & (free < high) & (high < low + 1.6)).all()
    (low, high), truth = clf.predict_interval(X), 1 / (1 + np.exp(-log_odds))
    assert ((low[:, 1] < truth) & (truth < high[:, 1])).mean() > 0.88
    assert np.median(high - low) < 0.4
