"""The figures and pictures behind the page."""

import re
import xml.etree.ElementTree as ET
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve

from compose import ComposeError
from compose.agents.mcts import MCTS
from compose.envs.tasks import xor_game
from compose.fit import assessment
from compose.fit.effects import effects
from compose.primitives.formula import to_text
from compose.report.diagram import pipeline_picture, tree_picture
from compose.report.explain import page
from compose.report.findings import Evidence


def boxes(picture):
    """Each box's label, and its left, top, right and bottom."""
    for group in ET.fromstring(picture).iterfind("{*}g"):
        x, y = map(float, re.findall(r"[-\d.]+", group.get("transform")))
        top, width, height = (float(group.find("{*}rect").get(name)) for name in ("y", "width", "height"))
        yield group.find("{*}text").text, (x, y + top, x + width, y + top + height)


def assert_apart(found):
    for index, (_, a) in enumerate(found):
        assert all(a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1] for _, b in found[:index])


def test_calibration_is_scikit_learns_with_wilsons_intervals():
    rng = np.random.default_rng(0)
    probability = rng.random(5000)
    happened = rng.random(5000) < probability**2
    predicted, observed, low, high = assessment.calibration_curve(probability, happened).T
    wanted = calibration_curve(happened, probability, n_bins=10, strategy="quantile")
    np.testing.assert_allclose([observed, predicted], wanted)
    interval = binomtest(round(500 * observed[4]), 500).proportion_ci(method="wilson")
    np.testing.assert_allclose([low[4], high[4]], interval, atol=1e-3)


def test_an_effect_is_the_mean_probability_with_that_column_set(clinic):
    model, frame, _ = clinic
    curves = effects(model, frame)
    assert [curve["column"] for curve in curves] == frame.columns.tolist()
    for curve in curves:
        wanted = [model.predict_proba(frame.assign(**{curve["column"]: x})).mean(0) for x in curve["values"]]
        np.testing.assert_allclose(curve["probability"], np.transpose(wanted))


def test_a_long_table_gives_a_small_page_that_shows_a_rare_class(clinic):
    model, frame, _ = clinic
    long = frame.sample(200_000, replace=True, random_state=0, ignore_index=True)
    labels = np.where(long.index % 50_000 == 777, "yes", "no")
    evidence = Evidence(model, long, labels)
    assert evidence.contrast(1)[1].sum() == 4
    assert evidence.scores()["rows"] == 200_000
    assert len(page(model, long, labels, rows=True)) < 400_000
    assert re.findall(r"<option>row (\d+)", page(model, long, rows=[199_999, 5])) == ["199999", "5"]


def test_a_page_leaves_the_rows_out_and_needs_no_table_or_term(clinic, build):
    model, frame, labels = clinic
    assert "<script>" not in page(model, frame, labels) + page(model, frame, labels, rows=[])
    assert "Give a labelled table" in page(model)
    assert "Nothing was found" in page(build(frame, []), frame, labels)


@pytest.mark.parametrize("facts", [{"methods": [1], "luck": 3}, {"cross_validation": {"compose": "x"}}])
def test_odd_notes_in_a_model_file_are_passed_over(clinic, facts):
    assert page(replace(clinic[0], facts=facts)) == page(clinic[0])


def test_mistakes_are_named(clinic):
    model, frame, labels = clinic
    for arguments, message in [
        ((frame, labels[:5]), "300 rows, but 5 labels"),
        ((frame, labels.replace("no", "maybe")), "'maybe' is not one of the classes"),
        ((frame, labels, [300]), "no row 300"),
        ((frame.drop(columns="dose"),), "no column 'dose'"),
        ((frame[:0],), "no rows"),
        ((None, labels), "need the table"),
    ]:
        with pytest.raises(ComposeError, match=message):
            page(model, *arguments)


def test_the_pipeline_runs_from_inputs_to_log_odds(clinic, build):
    found = list(boxes(pipeline_picture(build(clinic[1], ["min(2/dose, weight - dose)", "weight*weight"]))))
    assert_apart(found)
    left = {label: box[0] for label, box in found}
    assert left["dose"] < left["2 / x"] < left["min(a, b)"] < left["log-odds of yes"]
    assert "x * x" in left


def test_the_trees_picture_shows_the_way_to_the_best_chain():
    game = xor_game()
    tree = MCTS().play(game, np.random.default_rng(0))
    found = list(boxes(tree_picture(tree, most=20)))
    assert len(found) == 20
    assert_apart(found)
    assert {label for label, _ in found} & {to_text(entry.expression) for entry in game.pool.best(2)}
    with pytest.raises(ComposeError, match="no tree"):
        tree_picture(None)
