"""Several classes as one softmax, and ordered classes as one formula with cut points. All simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from benchmarks.evidence_tasks import tiny_classes
from compose import ComposeError
from compose.fit.search import Settings, fit, refit
from compose.model import Model

GRADES = ["none", "mild", "moderate", "severe"]


def drawn(link, rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    if link == "softmax":
        p = softmax(np.c_[1.5 * X.a, -1.5 * X.a, 1.5 * X.b, 0 * X.a], axis=1)
    else:
        above = expit((1.5 * X.a - X.b).to_numpy()[:, None] - [-np.inf, -1.5, 0, 2, np.inf])
        p = -np.diff(above, axis=1)
    return X, np.array(GRADES)[(rng.random((rows, 1)) > p.cumsum(axis=1)[:, :-1]).sum(axis=1)], p


@pytest.fixture(scope="module", params=["softmax", "ordinal"])
def model(request):
    X, y, _ = drawn(request.param, 400, 0)
    model = fit(X, y, Settings(effort=0.1, order=GRADES if request.param == "ordinal" else None))[0]
    assert model.link == request.param
    return Model.from_json(model.to_json())


def test_probabilities_are_near_the_true_ones_and_within_their_intervals(model):
    X, _, p = drawn(model.link, 2000, 1)
    p = p[:, [GRADES.index(label) for label in model.classes]]
    assert np.abs(model.predict_proba(X) - p).mean() < 0.045
    low, high = model.predict_interval(X)
    assert ((low <= p) & (p <= high)).mean() > 0.88
    assert (high - low).mean() < 0.25


def test_the_printed_rule_gives_the_probabilities(model):
    X = drawn(model.link, 50, 1)[0]
    scores = np.column_stack(
        [eval(str(program), dict(model.library), dict(X)) + 0 * X.a for program in model.programs]
    )
    if model.link == "ordinal":
        assert model.classes.tolist() == GRADES
        assert f"log-odds(target is above mild) = score - {model.programs[0].cuts[1]}" in model.describe()
        by_hand = -np.diff(expit(scores - [-np.inf, *model.programs[0].cuts, np.inf]), axis=1)
    else:
        by_hand = softmax(scores, axis=1)
    np.testing.assert_allclose(model.predict_proba(X), by_hand, atol=1e-12)
    np.testing.assert_allclose(model.trace(X).filter(like="probability"), by_hand, atol=1e-12)


def test_select_and_refit_keep_the_programs_one_fit(model):
    X, y, _ = drawn(model.link, 400, 0)
    steps = list(zip(*model.frontiers, strict=True))
    for size in (1, 8, 15):
        shorter = model.select(size)
        (step,) = [step for step in steps if tuple(point.program for point in step) == shorter.programs]
        chosen = shorter.predict_proba(X)[y[:, None] == model.classes]
        assert -np.log(chosen).mean() == pytest.approx(step[0].loss)
    again = Model.from_json(refit(model, "a + b", X, y).to_json())
    assert again.columns_used == ["a", "b"]
    assert (again.predict(X) == y).mean() > 0.5


def test_eight_classes_of_four_rows_share_one_term():
    model = fit(*tiny_classes(50, 4), Settings(effort=0.1))[0]
    X, y = tiny_classes(51, 100)
    assert model.columns_used == ["signal"]
    assert (model.predict(X) == y).mean() > 0.9


@pytest.mark.parametrize("order", [None, GRADES])
def test_shuffled_classes_mostly_give_the_intercepts(order):
    X, y, _ = drawn("softmax", 100, 0)
    shuffles = [np.random.default_rng(seed).permutation(y) for seed in range(10)]
    assert sum(fit(X, labels, Settings(effort=0.03, order=order))[1].found for labels in shuffles) <= 3


def test_an_ordered_categorical_states_the_order_and_unused_classes_drop_out():
    X, y, _ = drawn("ordinal", 100, 0)
    labels = pd.Series(pd.Categorical(y, [*GRADES[:2], "unseen", *GRADES[2:]], ordered=True))
    assert fit(X, labels, Settings(formula="a"))[0].classes.tolist() == GRADES
    with pytest.raises(ComposeError, match="lacks 'severe'"):
        fit(X, y, Settings(order=GRADES[:3]))


def test_a_version_1_model_still_divides_each_probability_by_their_sum():
    X, y, _ = drawn("softmax", 100, 0)
    old = replace(fit(X, y, Settings(formula="a + b"))[0], link="logit")
    own = expit(old.decision_function(X))
    np.testing.assert_allclose(old.predict_proba(X), own / own.sum(axis=1, keepdims=True))
