"""What a formula claims, on simulated tables: its size, verdicts, intervals and certainty."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmarks import pipelines, sensor
from benchmarks.evidence_tasks import exact_rule, simulated
from compose import ComposeClassifier
from compose.envs.problem import Problem
from compose.fit.copies import originals
from compose.fit.finish.tidy import rounded
from compose.fit.search import LeftOutWarning, Settings, fit
from compose.model import Model
from compose.model.model import SHRUNK_RULE
from compose.primitives.expression import Input, apply, input_names
from compose.primitives.formula import to_text
from compose.primitives.library import Library
from compose.primitives.operators import GREATER


def fitted(X, y, **settings):
    return fit(X, y, Settings(**{"effort": 0.2} | settings))[0]


def normal(rows, names="abcdef", seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, len(names))), columns=list(names))


@pytest.fixture(scope="module")
def simulations():
    cases = [simulated(seed) for seed in range(100, 116)]
    return [(case, fitted(case.X, case.y)) for case in cases]


def test_strong_terms_are_supported_and_noise_is_not(simulations):
    found, missed, noisy = 0, 0, 0
    for case, model in simulations:
        terms = model.programs[0].terms
        supported = [set(input_names(term.expression)) for term in terms if term.verdict == "supported"]
        noisy += sum(not names <= case.columns() for names in supported)
        for term in (term for term, strength in case.strengths.items() if strength >= 4):
            hit = any(case.columns(term) <= names for names in supported)
            found, missed = found + hit, missed + (not hit)
    assert found >= 4 * missed
    assert noisy <= 0.05 * found


def test_intervals_hold_the_true_probabilities(simulations):
    held = []
    for case, model in simulations:
        low, high = model.predict_interval(case.new)
        np.testing.assert_allclose(low[:, 0], 1 - high[:, 1], atol=1e-9)
        held.append(((low[:, 1] <= case.truth) & (case.truth <= high[:, 1])).mean())
    assert 0.88 < np.mean(held) < 0.99


def test_the_expected_loss_is_nearer_that_on_new_rows_than_the_training_loss(simulations):
    gaps = []
    for case, model in simulations:
        true = -(np.log(model.predict_proba(case.new)) * np.c_[1 - case.truth, case.truth]).sum(axis=1).mean()
        gaps.append([model.frontiers[0][-1].expected_loss - true, model.frontiers[0][-1].loss - true])
    expected, training = np.abs(np.mean(gaps, axis=0))
    assert expected < 0.6 * training


def test_verdicts_and_intervals_outlast_the_file_and_select(simulations):
    case, model = simulations[0]
    assert SHRUNK_RULE in model.describe()
    size = model.frontiers[0][1].size
    ours, opened = model.select(size), Model.from_json(model.to_json()).select(size)
    assert opened.programs[0].terms[0].verdict == ours.programs[0].terms[0].verdict is not None
    assert np.array_equal(opened.predict_interval(case.new), ours.predict_interval(case.new))


def test_a_stated_formula_has_the_textbook_intervals():
    X = normal(2000) * [1, 30, 1, 1, 1, 1] + 5
    y = np.random.default_rng(1).random(2000) < expit(X.a - 0.02 * X.b - 5)
    model = fitted(X, y, formula="a + b + d")
    rival = LogisticRegression(C=1e9, tol=1e-10, solver="newton-cg").fit(X[["a", "b", "d"]], y)
    design, p = np.c_[np.ones(2000), X[["a", "b", "d"]]], rival.predict_proba(X[["a", "b", "d"]])[:, 1]
    covariance = np.linalg.inv((design.T * p * (1 - p)) @ design)
    errors = np.sqrt(covariance.diagonal()[1:, None])
    limits = rival.coef_.T + errors * [-1.96, 1.96]
    assert (np.abs(model.programs[0].intervals() - limits) < 0.25 * errors).all()
    reach = 1.96 * np.sqrt(((design @ covariance) * design).sum(axis=1))
    np.testing.assert_allclose(
        model.predict_interval(X)[1][:, 1], expit(np.log(p / (1 - p)) + reach), atol=0.01
    )
    assert [term.verdict for term in model.programs[0].terms] == ["supported", "supported", "tentative"]


@pytest.mark.parametrize("seed", range(200, 212))
def test_an_exact_rule_comes_out_with_no_other_column(seed):
    X, y, columns = exact_rule(seed)
    model = fitted(X, y)
    assert set(model.columns_used) <= columns
    assert (model.predict(X) == y).all()


def test_a_rule_over_two_categories_is_just_those():
    X = exact_rule(0)[0]
    expressions = fitted(X, X.route.isin(["Q", "S"])).programs[0].expressions
    assert set(map(to_text, expressions)) == {"(route == 'Q')", "(route == 'S')"}


@pytest.mark.parametrize("rule", ["a > 0.3", "a * b > 0.1", "(a > 0) & (b < 0.5)"])
def test_a_flawless_rule_expects_to_err_about_once_in_as_many_rows(rule):
    X, new = normal(500), normal(20_000, seed=1)
    model = fitted(X, X.eval(rule))
    assert (model.predict(X) == X.eval(rule)).all()
    assert 0.5 < 500 * model.predict_proba(new).min(axis=1).mean() < 8
    low, high = model.programs[0].intervals().T
    assert (low * high > 0).all()


def test_a_flawless_rule_is_unsure_near_its_boundary():
    X = normal(500)
    near = fitted(X, X.a > 0.3).predict_proba(X[:2].assign(a=[0.298, 0.302]))
    assert near.max() < 0.9


@pytest.mark.parametrize("scale", [1e42, 1e-42, 1e150])
@pytest.mark.parametrize("rule", ["a / b > 1.1", "a * b > 8", "a > 3"])
def test_a_rule_is_the_same_whatever_a_columns_magnitude(rule, scale):
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 5, (200, 4)), columns=list("abcd"))
    plain, scaled = (fitted(X.assign(a=X.a * k), X.eval(rule)) for k in (1, scale))
    assert scaled.programs[0].size == plain.programs[0].size
    assert (scaled.predict(X.assign(a=X.a * scale)) == X.eval(rule)).all()


@pytest.mark.parametrize("store", [lambda x: x.round(8), lambda x: x.round(4), np.float32])
def test_rounding_error_is_no_evidence(store):
    """The labels are the sign of what rounding left of each centred row's mean."""
    rows = np.random.default_rng(0).normal(size=(60, 64))
    X = store(rows - rows.mean(axis=1, keepdims=True)).astype(float)
    model = fitted(X, X.mean(axis=1) > 0, primitives="signal", vectors={"x": "x*"}, effort=0.05)
    assert all(abs(term.weight) < 1e3 for term in model.programs[0].terms)
    assert not {"mean(x)", "mean(x) > 0"} & set(map(to_text, model.programs[0].expressions))


def test_copies_are_no_fresh_evidence():
    X = normal(100)
    y = np.random.default_rng(1).random(100) < expit(X.a)
    model, report = fit(pd.concat([X] * 3), np.tile(y, 3), Settings(effort=0.2))
    assert (model.programs, report.copies) == (fitted(X, y).programs, 200)


def test_copies_are_found_even_among_flags():
    X = 1 * (normal(100, "abcdefghijklmn") > 0)
    assert len(set(originals(pd.concat([X] * 3), np.tile(X.a, 3)))) == len(X.drop_duplicates())


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    "coarsen",
    [
        lambda X: X[["a", "b", "c"]].round(),
        lambda X: X > 0,
        lambda X: pd.get_dummies(X[["a", "b"]].round().astype(str)),
        lambda X: pd.concat([X.a.round()] * 10 + [X.b > 0], axis=1),
        lambda X: X.mul(X.a > 0, axis=0).abs(),
    ],
)
def test_rows_that_coincide_by_chance_lose_nothing(coarsen, exact):
    X = normal(300)
    y = X.a.round() + (not exact) * np.random.default_rng(1).normal(size=300) > 0.5
    assert originals(coarsen(X), y).tolist() == list(range(300))


def test_python_warns_of_each_column_left_out():
    X = normal(100).assign(patient_id=range(100), site="north")
    with pytest.warns(LeftOutWarning) as caught:
        fitted(X, X.a > 0)
    assert [str(warning.message).split()[1] for warning in caught] == ["'patient_id'", "'site'"]


def test_blank_inputs_are_marked_and_no_input_gives_no_class():
    X = normal(200, "ab")
    rows = pd.DataFrame({"a": [2, np.nan, np.nan], "b": [1, 1, np.nan]})
    model = Model.from_json(fitted(X, np.where(X.a + X.b > 0, "ill", "well")).to_json())
    assert model.marks(rows) == ["", "a is blank", "a is blank; b is blank"]
    assert model.predict(rows).tolist() == ["ill", "ill", None]
    X.loc[:3] = np.nan
    assert fitted(X, X.a + X.b > 0).marks(rows) == ["", "", ""]


def test_a_few_gaps_are_a_term_only_if_they_prove_it():
    rng, used = np.random.default_rng(1), []
    for seed in range(6):
        X = normal(200, seed=seed)
        y = X.a > rng.logistic(size=200)
        used += input_names(
            *fitted(X.mask(rng.random(X.shape) < 0.04), y, effort=0.03).programs[0].expressions
        )
    assert not [name for name in used if name.endswith("_missing")]
    y = X.a - 2 > rng.logistic(size=200)
    X.loc[:11, "b"], y[:12] = np.nan, True
    assert "b_missing" in input_names(*fitted(X, y, effort=0.03).programs[0].expressions)


@pytest.mark.parametrize("seed", range(3))
def test_a_rule_with_a_few_wrong_labels_stands_alone(seed):
    X = normal(200, seed=seed).abs() + 0.5
    y = (X.a * X.b / X.c > 1.1) ^ (np.arange(200) % 20 == 0)
    (term,) = fitted(X, y).programs[0].terms
    assert set(input_names(term.expression)) == set("abc")


def test_a_cut_that_float32_put_beside_a_value_moves_to_the_middle_of_its_gap():
    X = pd.DataFrame({"depth": [0.2, 0.34, 0.35, 0.36, 0.5]})
    problem = Problem.from_table(X, X.depth > 0.34, Library("arithmetic"))
    cut = apply(GREATER, Input("depth"), float(np.float32(0.35)))
    assert to_text(rounded(cut, problem, 0.02)) in ("(depth > 0.34)", "(depth > 0.345)")


@pytest.mark.parametrize("seed", range(4))
def test_a_steep_linear_rule_is_printed_in_its_plain_columns(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"ph": rng.normal(7, 0.5, 150), "mass": rng.normal(1500, 500, 150)})
    model = fitted(X, X.ph + X.mass / 1500 + rng.normal(0, 0.2, 150) > 8.1, effort=0.05)
    assert set(map(to_text, model.programs[0].expressions[:2])) == {"ph", "mass"}


def test_random_labels_on_recordings_seldom_give_a_formula():
    found = 0
    for seed, family in enumerate([*pipelines.FAMILIES] * 2):
        X, y, vectors, _ = pipelines.task(family, seed, 100, 0)
        clf = ComposeClassifier(["arithmetic", sensor], vectors=vectors, effort=0.01)
        found += clf.fit(X, np.random.default_rng(seed).permutation(y)).search_.found
    assert found <= 3  # of 16: a fifth
