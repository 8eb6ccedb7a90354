"""Primitives that learn a shape from the training rows."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from compose import Column, ComposeClassifier, ComposeError, Library, Scalar, Vector, primitive
from compose.envs.grammar import Grammar
from compose.envs.problem import Problem
from compose.fit.settings import Settings
from compose.fit.shapes.course import Course
from compose.fit.shapes.families import Fixed
from compose.fit.shapes.programs import Names
from compose.model import Model
from compose.primitives.builtin import signal
from compose.primitives.expression import evaluate
from tests.export.engines import assert_agrees, load_python

SHAPE = np.array([0, 1, 2, 1, 0, -1, -2, -1, 0.0])


def hidden(rows, seed, width=40, classes=2):
    """Noise, with a wiggle anywhere in the rows of class 1, and its mirror image in those of class 2."""
    rng, y = np.random.default_rng(seed), np.arange(rows) % classes
    X = rng.normal(0, 0.5, (rows, 1, width))
    for row, label in zip(X, y, strict=True):
        start = rng.integers(width - 9)
        row[0, start : start + 9] += [0, 1, -1][label] * SHAPE
    return X, y


def stepped(rows, seed, width=30):
    y = np.arange(rows) % 2
    return np.random.default_rng(seed).normal(np.outer(y, np.arange(width) > width / 2), 1)[:, None], y


def class_mean(x, y):
    return x[y].mean(axis=0)


@primitive(learn=class_mean)
def distance_to(x: Vector, template) -> Scalar:
    return np.linalg.norm(x - template, axis=1)


def both_means(x, y):
    yield x[y].mean(axis=0), 2


@primitive(learn=both_means, vectorize=True)
def rank_agreement(x: Vector, learnt) -> float:
    template, power = learnt
    return float(np.corrcoef(np.argsort(np.argsort(x)), template)[0, 1] / power)


def test_sliding_shapes_agree_with_brute_force():
    x = np.random.default_rng(0).normal(1000, 1, (3, 47))
    means = sliding_window_view(x, 4, axis=1).mean(axis=2)
    windows = sliding_window_view(means, 33, axis=1)[:, ::2, ::4]
    outputs, deviations = windows @ SHAPE, windows - windows.mean(axis=2, keepdims=True)
    for found, wanted in [
        (
            signal.nearest(x, (SHAPE + 999, 4)),
            np.sqrt(((windows - SHAPE - 999) ** 2).mean(axis=2)).min(axis=1),
        ),
        (signal.response(x, (SHAPE, 4)), outputs.max(axis=1)),
        (signal.prevalence(x, (SHAPE, 4, 1)), (outputs - 0.5).clip(0, 1).mean(axis=1)),
        (
            signal.resemblance(x, (SHAPE, 4, 0)),
            (outputs / np.linalg.norm(deviations, axis=2)).max(1) / 12**0.5,
        ),
    ]:
        np.testing.assert_allclose(found, wanted, atol=1e-9)


@pytest.mark.parametrize(("library", "size"), [("signal", (2, 45)), ("image", (9, 9))])
def test_what_is_tuned_is_what_is_printed(library, size):
    rng, library = np.random.default_rng(0), Library(library)
    frame = pd.DataFrame({"x": list(rng.normal(50, 3, (20, *size)))})
    problem = Problem.from_table(frame, np.arange(20) % 2, library)
    course, names = Course(problem, Grammar(problem.schema, library), [], Settings(), bool, rng), Names([])
    tuned = [family for family in course.families if not isinstance(family, Fixed)]
    for family in tuned:
        start = family.drawn[0] if family.drawn else np.zeros(len(family.places))
        parameters = (start + rng.normal(0, 0.1, len(start))).astype(np.float32)
        values, slopes = family.evaluate(parameters)
        term, change = family.term(parameters, names)
        assert np.std(evaluate(term, course.rows.inputs) / change - values) < 0.02 * values.std()
        step = rng.normal(0, 1e-3, len(start)).astype(np.float32)
        moved = family.evaluate(parameters + step)[0] - values
        assert np.abs(moved - step @ slopes).mean() < 0.05 * np.abs(moved).mean()
    assert {family.spec for family in tuned} == {s for s in library.primitives.values() if s.learner}


@pytest.mark.parametrize("order", [None, [2, 0, 1]])
def test_a_shape_is_found_anywhere_and_then_stored_and_exported(order, tmp_path):
    (X, y), (T, t) = hidden(60, 0, classes=3), hidden(300, 1, classes=3)
    fitted = ComposeClassifier("signal", order=order, effort=0.05).fit(X, y)
    assert fitted.score(T, t) > 0.85
    program, model, frame = fitted.programs_[0], fitted.model_, pd.DataFrame({"x": list(T[:5])})
    assert 10 <= program.size <= 50
    assert np.array_equal(
        eval(str(program), dict(model.library), fitted.inputs(T)), program.evaluate(fitted.inputs(T))
    )
    assert all(spec.name in fitted.describe() for spec in model.library.shapes)
    for copy in (Model.from_json(model.to_json()), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_proba(frame), model.predict_proba(frame))
    low, high = fitted.predict_interval(T)
    assert ((low <= fitted.predict_proba(T)) & (fitted.predict_proba(T) <= high)).all()
    assert_agrees("c" if order else "python", [(model, frame)], tmp_path)
    assert "On the recordings" in fitted.explain(X, y, rows=bool(order))


@pytest.mark.parametrize("source", [distance_to, rank_agreement, PCA(2), LinearDiscriminantAnalysis()])
def test_an_experts_shape_is_learnt_and_travels_without_code(source, tmp_path):
    (X, y), (T, t) = stepped(160, 0), stepped(400, 1)
    fitted, frame = ComposeClassifier([source], effort=0.02).fit(X, y), pd.DataFrame({"x": list(T)})
    assert fitted.score(T, t) > 0.8
    text, own = fitted.model_.to_json(), [source] * callable(source)
    assert json.loads(text)["primitives"] == [function.__name__ for function in own]
    assert np.array_equal(Model.from_json(text, own).predict_proba(frame), fitted.predict_proba(T))
    np.testing.assert_allclose(
        load_python(fitted.model_, tmp_path)["predict_proba"](frame), fitted.predict_proba(T)
    )
    assert not Library(fitted.library_).shapes  # so no fold, and no later fit, can inherit one


def test_a_template_does_not_vouch_for_itself():
    """On its own rows, a class mean of wide noise separates any labels."""
    found = 0
    for seed in range(5):
        X, y = np.random.default_rng(seed).normal(size=(40, 1, 300)), np.arange(40) % 2
        to_first, to_last = (distance_to(X[:, 0], class_mean(X[:, 0], y == label)) for label in (0, 1))
        assert ((to_last < to_first) == y).mean() > 0.9
        found += ComposeClassifier(["arithmetic", distance_to], effort=0.02).fit(X, y).search_.found
    assert found <= 1


def test_a_typed_formula_learns_its_shape():
    X, y = stepped(40, 0)
    fitted = ComposeClassifier([distance_to], formula="distance_to(x)").fit(X, y)
    np.testing.assert_allclose(fitted.library_.shapes[0].shape, X[y == 1, 0].mean(axis=0))
    assert fitted.program_.size == 1 + 3 + 5 + 1


def test_columns_count_beside_shapes_and_keep_their_direction():
    X, y = hidden(120, 0)
    age = np.random.default_rng(2).normal(size=120)
    frame, y = pd.DataFrame({"x": list(X), "age": age}), y * (age > -0.5)
    for direction, wanted in (("rising", True), ("falling", False)):
        fitted = ComposeClassifier("signal", columns={"age": Column(direction=direction)}, effort=0.05).fit(
            frame, y
        )
        assert ("age" in fitted.model_.columns_used) == wanted


def test_what_cannot_be_stored_is_refused():
    @primitive(learn=lambda x: {"mean": x.mean()})
    def centred(x: Vector, learnt) -> Scalar:
        return x[:, 0] - learnt["mean"]

    @primitive(learn=lambda x: x.mean(axis=0))
    def leaking(x: Vector, learnt) -> Scalar:
        return (x - x.mean(axis=0)) @ learnt

    faults = {
        centred: "must learn an array",
        leaking: "not row-wise",
        KernelPCA(2, kernel="rbf"): "not linear",
    }
    for source, message in faults.items():
        with pytest.raises(ComposeError, match=message):
            ComposeClassifier([source]).fit(*stepped(20, 0))


def test_random_walks_teach_nothing():
    walks = np.random.default_rng(0).normal(size=(4, 30, 24)).cumsum(axis=2)
    fits = [ComposeClassifier("signal", effort=0.01).fit(X, np.arange(30) % 2) for X in walks]
    assert sum(fitted.search_.found for fitted in fits) <= 1
