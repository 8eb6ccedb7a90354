"""What a guide learns from solutions: habits, parameters and building blocks."""

from dataclasses import replace
from math import log

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import pipelines, sensor
from compose import ComposeClassifier, Library
from compose.agents.guided import Guided
from compose.agents.imitation import Choice, learn_weights
from compose.agents.saved import Solution
from compose.agents.solutions import anonymous, learn_prior, read_formula
from compose.envs.building_blocks import blocks_of, expanded
from compose.envs.dreams import PlantedTasks
from compose.envs.odds import Odds
from compose.envs.planted import area
from compose.envs.prior import DOUBT, Prior
from compose.envs.suites import suite_task
from compose.envs.tasks import table_game
from compose.primitives.expression import Apply, Const, Input, evaluate
from compose.training.blocks_file import blocks_source

LIBRARY = Library(["arithmetic", sensor])
ENVELOPES = [
    "slope(decibels(envelope(bandpass(a, 0.17))))",
    "peak(spectrum(envelope(bandpass(a, 0.18))), 0.1, 0.03)",
    "skewness(envelope(bandpass(b, 0.16)))",
]
CONTRASTS = ["c*((a - b)/(a + b))", "log((b - c)/(b + c))", "(a - c)/(a + c) - d"]


def prior_of(formulas, library=LIBRARY):
    solutions = [
        Solution(source=str(n), formula=text, width=512, weight=1) for n, text in enumerate(formulas)
    ]
    return learn_prior(solutions, library)


@pytest.fixture(scope="module")
def prior():
    return prior_of([*ENVELOPES, *CONTRASTS])


def grammar_of(prior, **settings):
    table, labels, _, _ = pipelines.task("knocks", 0, 20, 0)
    return table_game(table, labels, LIBRARY, {"x": "x_*"}, prior=prior, **settings).grammar


def test_with_many_examples_the_shares_are_their_frequencies():
    primitives, counts = list(Library("arithmetic").primitives.values())[:3], (600, 300, 100)
    flat = Odds(primitives, False, [], Prior())
    weights = learn_weights(
        [Choice(flat, (), *pair) for pair in zip(primitives, counts, strict=True)], Prior()
    )
    shares = Odds(primitives, False, [], Prior(weights)).shares(())
    assert shares == pytest.approx(DOUBT / 3 + (1 - DOUBT) * np.array(counts) / 1000, abs=0.01)


def test_only_chains_that_recur_become_blocks(prior):
    blocks = {block.doc for block in blocks_of(prior.blocks, LIBRARY.primitives.values())}
    assert blocks == {"envelope(bandpass(x, centre))", "(x - y)/(x + y)"}
    assert not prior_of([*ENVELOPES[:2], *CONTRASTS[:2]]).blocks


def test_a_block_is_one_move_and_costs_the_same_however_it_is_written(prior):
    grammar = grammar_of(prior)
    block = next(block for block in grammar.blocks if block.result.shape == "vector")
    short = Apply(block, (Input("x"), Const(0.17)))
    assert str(expanded(short)) == "envelope(bandpass(x, 0.17))"
    assert (
        grammar.charge(short)
        == grammar.charge(expanded(short))
        < grammar_of(None).charge(expanded(short)) - 1.5
    )
    assert not grammar_of(prior, forbid="envelope(bandpass(x))").allows(short)


@given(st.integers(0, 99), st.floats(0.05, 0.45))
def test_a_block_gives_what_its_parts_give(prior, seed, centre):
    rng = np.random.default_rng(seed)
    inputs = {"v": rng.normal(size=(3, 64)), "a": rng.uniform(1, 2, 3), "b": rng.uniform(1, 2, 3)}
    for block in blocks_of(prior.blocks, LIBRARY.primitives.values()):
        call = Apply(block, (Input("v"), Const(centre)) if block.parameters else (Input("b"), Input("a")))
        assert np.array_equal(evaluate(call, inputs), evaluate(expanded(call), inputs))


def test_the_file_of_blocks_is_a_library_of_the_same_functions(prior, tmp_path):
    blocks = list(blocks_of(prior.blocks, LIBRARY.primitives.values()))
    (path := tmp_path / "blocks.py").write_text(blocks_source(blocks, LIBRARY))
    both, x = Library([LIBRARY, path]), np.random.default_rng(0).uniform(1, 2, (3, 64))
    for block in blocks:
        arguments = (x, 0.2) if block.parameters else (x[:, 0], x[:, 1])
        assert both.primitives[block.name].arguments == block.arguments
        assert np.array_equal(both[block.name](*arguments), block(*arguments))
    assert not list(blocks_of(prior.blocks, both.primitives.values()))


def test_a_fit_prints_a_block_in_its_parts_and_another_library_goes_without(prior):
    X = pd.DataFrame(np.random.default_rng(0).uniform(0.5, 5, (200, 4)), columns=list("pqrs"))
    y = X.r * (X.p - X.q) / (X.p + X.q) > 0.5
    model = ComposeClassifier(agent=Guided(prior=prior), effort=0.05).fit(X, y)
    assert model.score(X, y) > 0.99
    assert "_of_" not in str(model.program_)
    assert list(blocks_of({"b": ["log", ["sqrt", "x", "y"]]}, LIBRARY.primitives.values())) == []


def test_a_prior_from_a_pipelines_kin_finds_it_with_less_work_and_fewer_labels():
    task = suite_task("pipelines-deep", 3)
    kin = [
        f"lean(change({step}(band(a, 0.{centre}))))" for step in ("pitch", "loudness") for centre in (13, 36)
    ]
    areas = []
    for prior in (Prior(), prior_of(kin, task.settings["primitives"])):
        model = ComposeClassifier(agent=Guided(prior=prior), effort=0.01, **task.settings)
        areas.append(area(task.y_test, model.fit(task.X[:40], task.y[:40]).decision_function(task.X_test)))
    assert areas[0] < 0.7 < 0.9 < areas[1]


def test_a_stored_solution_holds_no_column_category_or_constant():
    term = read_formula("(ward == 'west')*max(dose - 37.5, 0)/rms(lowpass(ecg, 0.1))", LIBRARY)
    assert anonymous(term) == "a*max(b - 1, 1)/rms(lowpass(c, 0.1))"


def test_a_planted_pipeline_labels_the_unlabelled_recordings():
    table, _, vectors, _ = pipelines.task("knocks", 0, 60, 0)
    for number in range(2):
        task = PlantedTasks(LIBRARY, [(table, {"vectors": vectors})])(number)
        values = evaluate(read_formula(task.formula, LIBRARY), {"x": task.X_test.to_numpy()})
        assert area(task.y_test, values) == 1
        assert sorted([*task.X.index, *task.X_test.index]) == list(range(60))


def test_a_habit_however_strong_costs_another_fields_pipeline_little():
    habitual = prior_of(ENVELOPES * 20)
    pipeline = read_formula("centroid(spectrum(diff(despike(normalise(x)))))", LIBRARY)
    unhedged, hedged, default = (
        grammar_of(prior).charge(pipeline) for prior in (replace(habitual, hedges=()), habitual, None)
    )
    assert hedged < default + log(3) + 0.2 < unhedged - 1
