"""Each way of stating what one knows, tried through the classifier."""

import math
import pickle
import re
from typing import Annotated

import numpy as np
import pandas as pd
import pytest

from compose import (
    Bound,
    Choices,
    Column,
    ComposeClassifier,
    ComposeError,
    Range,
    Scalar,
    Tag,
    Vector,
    load,
    primitive,
)
from compose.primitives.expression import Apply, Input, nodes
from compose.primitives.formula import to_text
from compose.primitives.naming import from_formula

Curve = Annotated[Vector, Tag("Curve")]


def table(*names, seed=0, rows=200, low=1.0, high=5.0):
    return pd.DataFrame(np.random.default_rng(seed).uniform(low, high, (rows, len(names))), columns=names)


def above_median(values):
    return 1 * np.asarray(values > np.median(values))


def drawn(log_odds, seed=1):
    return 1 * np.asarray(np.random.default_rng(seed).logistic(size=len(log_odds)) < log_odds)


def fit(X, y, primitives="arithmetic", effort=0.2, **settings):
    return ComposeClassifier(primitives, effort=effort, **settings).fit(X, y)


def steps(clf):
    """Every application in every program of the frontier."""
    terms = [term for point in clf.frontier_ for term in point.program.expressions]
    return [node for node in nodes(*terms) if isinstance(node, Apply)]


@primitive
def near(x: Scalar, centre: Annotated[float, Range(0, 10)]) -> Scalar:
    return np.abs(x - centre)


@primitive
def wave(
    x: Scalar, cycles: Annotated[int, Choices(1, 3, 7)], kind: Annotated[str, Choices("sin", "cos")]
) -> Scalar:
    return getattr(np, kind)(cycles * x)


@primitive(bind=True)
def shock_index(heart_rate: Scalar, pressure: Annotated[Scalar, Bound("mean BP")]) -> Scalar:
    return heart_rate / pressure


@primitive(bind=True)
def superstition(shoe: Scalar, hat: Scalar) -> Scalar:
    return np.sin(40 * shoe * hat)


@primitive
def fall(curve: Curve) -> Scalar:
    return curve[:, -1] / curve[:, 0]


@primitive(vectorize=True)
def clearance(age: float, level: float) -> float:
    if age > 3:
        return math.log(level)
    return 1.6 - math.log(level)


def test_a_range_is_searched_and_its_value_printed():
    X = table("a", "b", "c")
    clf = fit(X, above_median((X.b - 3.23).abs()), [near])
    assert float(re.search(r"near\(b, ([\d.]+)\)", str(clf.program_))[1]) == pytest.approx(3.23, abs=0.06)


def test_choices_are_searched_printed_and_saved(tmp_path):
    X = table("a", "b", "c")
    clf = fit(X, above_median(np.cos(7 * X.c)), ["arithmetic", wave])
    assert "wave(c, 7, 'cos')" in str(clf.program_)
    clf.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json", primitives=[wave]).program_ == clf.program_


def test_a_type_keeps_a_primitive_off_other_vectors():
    X = table("a0", "a1", "a2", "b0", "b1", "b2")
    y = above_median(X.a2 / X.a0 + 2 * X.b2 / X.b0)
    clf = fit(X, y, [fall], vectors={"a": "a*", "b": "b*"}, columns={"a": Column(type=Curve)})
    assert {to_text(node) for node in steps(clf) if node.primitive.name == "fall"} == {"fall(a)"}


def test_a_primitive_whose_type_no_input_has_says_so():
    X = table("a0", "a1", "a2", "x")
    clf = fit(X, above_median(X.x), ["arithmetic", fall], vectors={"a": "a*"})
    assert re.match(r"dropped.*Curve", clf.search_.verdicts["fall"])


def test_each_bound_function_gets_its_verdict():
    X = table("heart_rate", "mean BP", "shoe", "hat")
    y = above_median(X.heart_rate / X["mean BP"])
    verdicts = fit(X, y, ["arithmetic", shock_index, superstition, fall]).search_.verdicts
    assert re.match(r"kept.*shock_index\(heart_rate, mean_BP\)", verdicts["shock_index"])
    assert re.match(r"dropped.*superstition\(shoe, hat\)", verdicts["superstition"])
    assert verdicts["fall"].startswith("dropped")
    absent = fit(X.drop(columns="hat"), y, [shock_index, superstition]).search_.verdicts
    assert re.match(r"dropped.*'hat'", absent["superstition"])


def test_a_bound_term_is_kept_on_weak_evidence_among_many_columns():
    names = ["heart_rate", "mean BP", *(f"other{index}" for index in range(60))]
    kept = 0
    for seed in range(5):
        X = table(*names, seed=seed, rows=80)
        y = drawn(1.6 * np.log(X.heart_rate / X["mean BP"]), seed + 50)
        kept += "shock_index" in str(fit(X, y, ["arithmetic", shock_index], effort=0.05).program_)
    assert kept >= 4


def test_metres_are_never_added_to_seconds():
    X = table("length", "time", "mass")
    y = above_median((X.length - X.time).abs())
    units = {"length": Column(unit="m"), "time": Column(unit="s"), "mass": Column(unit="kg")}

    def mixed(clf):
        sums = (node for node in steps(clf) if node.primitive.name in ("add", "subtract", "min", "max"))
        return [node for node in sums if set(node.arguments) == {Input("length"), Input("time")}]

    assert mixed(fit(X, y))
    assert not mixed(fit(X, y, columns=units))


@pytest.mark.parametrize(("direction", "sign"), [("rising", 1), ("falling", -1)])
@pytest.mark.parametrize("noisy", [False, True])
def test_a_direction_holds_even_against_the_data_and_beyond_it(direction, sign, noisy):
    X = table("age", "dose", "other")
    risk = 2 * (X.age - 2.6) ** 2 + X.dose - 5.5
    clf = fit(X, drawn(risk) if noisy else above_median(risk), columns={"age": Column(direction=direction)})
    sweep = np.array([clf.decision_function(X.assign(age=age)) for age in np.linspace(0.5, 8, 60)])
    assert (sign * np.diff(sweep, axis=0) >= -1e-9).all()
    assert clf.program_.terms


def test_codes_can_be_categories():
    X = table("x").assign(ward=np.arange(200) % 7)
    clf = fit(X, drawn(6 * (X.ward == 3) - 3), columns={"ward": Column(category=True)})
    assert "(ward == '3')" in str(clf.program_)


def tangle(X):
    return np.log(X.a * X.b) * (X.c - X.d) / (X.e + X.a)


def test_a_hint_reaches_a_rule_that_the_same_effort_misses():
    X, fresh = table(*"abcdefgh"), table(*"abcdefgh", seed=1, rows=2000)
    y, truth = 1 * (tangle(X).abs() > 0.35), 1 * (tangle(fresh).abs() > 0.35)
    hinted = fit(X, y, effort=0.02, hints=["log(a*b)*(c - d)/(e + a)"])
    assert hinted.score(fresh, truth) > 0.97 > fit(X, y, effort=0.02).score(fresh, truth)


def test_a_hints_constants_are_improved_and_a_wrong_hint_is_dropped():
    X, fresh = table(*"abcd"), table(*"abcd", seed=1, rows=2000)
    clf = fit(X, 1 * (X.a / X.b**1.5 > 0.6), hints=["a/b**2.5", "c*d"])
    assert clf.score(fresh, 1 * (fresh.a / fresh.b**1.5 > 0.6)) > 0.97
    assert set(clf.program_.input_names) == {"a", "b"}


@pytest.mark.parametrize("labels", ["sharp", "noise"])
def test_required_terms_stay_as_typed_at_every_size(labels):
    X = table(*"abcd")
    y = above_median(X.a / X.b) if labels == "sharp" else drawn(np.zeros(200))
    clf = fit(X, y, required=["c", "min(d, 3.14159)"])
    for point in clf.frontier_:
        assert {"c", "min(d, 3.14159)"} <= set(map(to_text, point.program.expressions))
    assert labels == "noise" or clf.score(X, y) > 0.95


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hints": ["a/bb"]}, "no input 'bb'"),
        ({"required": ["a*b*a*b"], "max_nodes": 5}, "max_nodes is 5"),
        ({"columns": {"aa": Column(unit="m")}}, "no column 'aa'"),
        ({"columns": {"a": "m"}}, "Describe column 'a'"),
        ({"columns": {"a": Column(unit="zork")}}, "not a unit"),
        ({"vectors": {"v": "gate*"}}, "matches 0"),
        ({"primitives": "signal"}, "vectors="),
        ({"primitives": "uxo"}, "L1"),
    ],
)
def test_a_mistaken_statement_gets_one_clear_error(settings, message):
    X = table("a", "b")
    with pytest.raises(ComposeError, match=message):
        fit(X, above_median(X.a), **settings)


def test_a_one_row_function_is_searched_like_any_other():
    X = table("other", "level", "age")
    y = above_median(np.array(list(map(clearance, X.age, X.level))))
    clf = fit(X, y, ["arithmetic", clearance])
    assert "clearance(age, level)" in str(clf.program_)
    printed = eval(str(clf.program_), dict(clf.library_), dict(clf.inputs(X)))
    assert np.array_equal(printed, clf.decision_function(X))


def test_a_found_term_serves_on_the_next_table():
    X = table("mass", "height", "other")
    first = fit(X, drawn(12 * np.log(X.mass / X.height**2) + 12), required=["mass/square(height)"])
    bmi = first.program_.terms[0].as_primitive("bmi")
    later = table("z", "stature", "weight", seed=2)
    second = fit(later, above_median(later.weight / later.stature**2), ["arithmetic", bmi])
    assert "bmi(weight, stature)" in str(second.program_)
    assert np.array_equal(pickle.loads(pickle.dumps(second)).predict(later), second.predict(later))


def test_a_named_term_exports():
    X = table("a", "b")
    clf = fit(X, above_median(X.a), [from_formula("log(p)*(q > 2)", "odd")], required=["odd(a, b)"])
    module = {}
    exec(clf.export("python"), module)
    assert np.allclose(module["predict_proba"](X), clf.predict_proba(X), rtol=0, atol=1e-9)


def test_a_chain_from_vector_to_vector_to_scalar_is_found():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 2
    bump = np.exp(-(((np.arange(50) - 30) / 2.0) ** 2))
    shapes = np.linspace(0, 1, 50) + 0.15 * y[:, None] * bump + rng.normal(0, 0.03, (600, 50))
    X = rng.lognormal(0, 1, (600, 1)) * shapes + rng.normal(0, 5, (600, 1))  # any gain, any offset
    clf = fit(X[:100], y[:100], "signal", vectors={"x": range(50)})
    assert clf.score(X[100:], y[100:]) > 0.95
    assert any(node.primitive.result.shape == "vector" for node in steps(clf))


Spectrum = Annotated[Vector, Tag("Spectrum")]


@primitive
def spectrum(curve: Curve) -> Spectrum:
    return np.abs(np.fft.rfft(curve, axis=1))


@primitive
def share(bins: Spectrum, index: Annotated[int, Range(0, 40)]) -> Scalar:
    return bins[:, index] / bins.sum(axis=1)


def test_types_chain_and_a_parameter_too_large_for_the_vector_is_skipped():
    rng = np.random.default_rng(0)
    y = np.arange(100) % 2
    X = rng.normal(size=(100, 32)) + 2 * y[:, None] * np.sin(
        np.pi * 10 * np.arange(32) / 32 + rng.uniform(0, 7, (100, 1))
    )
    clf = fit(X, y, [spectrum, share], vectors={"x": "*"}, columns={"x": Column(type=Curve)})
    assert "share(spectrum(x), 5)" in str(clf.program_)


def test_one_argument_can_be_bound_and_another_searched():
    @primitive
    def per_kilo(amount: Scalar, mass: Annotated[Scalar, Bound("mass")]) -> Scalar:
        return amount / mass

    X = table("a", "dose", "mass", "b")
    clf = fit(X, above_median(X.dose / X.mass), [per_kilo])
    assert "per_kilo(dose, mass)" in str(clf.program_)
    assert {node.arguments[1] for node in steps(clf) if node.primitive.name == "per_kilo"} == {Input("mass")}


def test_two_vectors_are_compared_beside_plain_columns_and_gaps():
    rng = np.random.default_rng(0)
    y, left = np.arange(120) % 2, rng.normal(size=(120, 12))
    right = np.where(y[:, None], left + 0.3 * rng.normal(size=left.shape), rng.normal(size=left.shape))
    X = pd.concat(
        [pd.DataFrame(left).add_prefix("l"), pd.DataFrame(right).add_prefix("r"), table("age", rows=120)],
        axis=1,
    )
    X.iloc[::7, 3] = np.nan
    clf = fit(X, y, "signal", vectors={"left": "l*", "right": "r*"})
    assert re.search(r"(distance|correlation)\((left, right|right, left)\)", str(clf.program_))
