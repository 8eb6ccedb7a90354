from itertools import permutations
from unittest.mock import ANY

import gymnasium
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from benchmarks.tasks import PLANTED
from compose import ComposeError
from compose.envs.planted import area, draw_rule, fingerprint, fingerprint_of, planted_task
from compose.envs.prior import main_operand
from compose.envs.sources import TableTasks
from compose.envs.suites import TIERS
from compose.primitives.expression import Apply, evaluate, input_names
from compose.primitives.formula import parse


@pytest.fixture(scope="module")
def rules():
    rng = np.random.default_rng(0)
    return {held: [draw_rule(rng, held) for _ in range(300)] for held in (False, True)}


def test_a_fingerprint_sees_through_renaming_and_monotone_changes():
    plain = fingerprint(lambda x: x[0] * x[1] / x[2], 3)
    assert fingerprint(lambda x: np.log(x[0]) - np.log(x[2] * x[1]), 3) == plain
    assert fingerprint(lambda x: x[0] * x[1] - x[2], 3) != plain


def test_no_drawn_rule_orders_rows_as_a_benchmark_rule_does(rules):
    rows = np.random.default_rng(1).uniform(0.5, 3, (60, 5))
    for width in (2, 3, 4):
        known = [
            rule(rows[:, order])
            for rule in PLANTED.values()
            if len(rule.ranges) == width
            for order in permutations(range(width))
        ]
        with np.errstate(all="ignore"):
            drawn = [
                evaluate(rule, dict(zip("abcde", rows.T, strict=True)))
                for rule in rules[False] + rules[True]
                if len(input_names(rule)) == width
            ]
        drawn = [values for values in drawn if np.isfinite(values).all() and values.std()]
        alike = spearmanr(known, drawn, axis=1).statistic[: len(known), len(known) :]
        assert np.abs(alike).max() < 1 - 1e-9


def test_training_and_evaluation_share_no_rule(rules):
    training, held_out = ({fingerprint_of(rule) for rule in rules[held]} for held in (False, True))
    assert len(training) > 100
    assert not training & held_out


def test_a_held_out_task_is_labelled_by_its_rule():
    for seed in range(5):
        task = planted_task(np.random.default_rng(seed), held_out=True, min_nodes=7)
        assert task.X.shape == (200, 10)
        assert task.nodes >= 7
        assert task.y_test.mean() == pytest.approx(0.5, abs=0.02)
        assert not set(task.X.index) & set(task.X_test.index)


def test_each_reset_draws_a_new_task_and_a_seed_repeats_it():
    env = gymnasium.make("compose/Tasks-v0")
    first = env.reset(seed=5)[0], env.unwrapped.task.name
    second = env.reset()[0], env.unwrapped.task.name
    assert first[1] != second[1]
    assert np.array_equal(env.reset(seed=5)[0], first[0])
    assert np.array_equal(env.reset()[0], second[0])


def test_a_task_can_last_several_episodes():
    env = gymnasium.make("compose/Tasks-v0", episodes_per_task=2).unwrapped
    games = [(env.reset(seed=seed), env.game)[1] for seed in (0, None, None)]
    assert games[0] is games[1] is not games[2]


@pytest.mark.parametrize("labels", [np.arange(300) % 3, np.arange(300) < 12])
def test_the_users_held_out_rows_are_never_trained_on(labels):
    table = pd.DataFrame({"row": np.arange(300.0), "word": list("abc") * 100})
    seen = {False: set(), True: set()}
    for held_out, rows in seen.items():
        for number in range(5):
            task = TableTasks([(table, labels)], held_out)(number)
            assert set(task.y) == set(task.y_test) == {0, 1}
            assert not set(task.X.row) & set(task.X_test.row)
            rows |= {*task.X.row, *task.X_test.row}
    assert not seen[False] & seen[True]
    assert len(seen[True]) == pytest.approx(100, abs=2)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([], "list of pairs"),
        ((np.ones((40, 2)), np.arange(40) % 2), "list of pairs"),
        ([(np.ones((40, 2)), np.arange(40) < 5)], "at least 12 rows"),
        ([(np.ones((40, 2)), np.arange(30) % 2)], "one label for each"),
    ],
)
def test_bad_tables_are_refused(tables, message):
    with pytest.raises(ComposeError, match=message):
        gymnasium.make("compose/Tasks-v0", tables=tables)


def test_a_quarter_of_many_tables_is_held_out_whole():
    tables = [(np.full((40, 1), number), np.arange(40) % 2) for number in range(9)]
    trained, held = ({TableTasks(tables, side)(n).X.iat[0, 0] for n in range(9)} for side in (False, True))
    assert (len(held), trained | held, trained & held) == (2, set(range(9)), set())


def test_the_area_is_scikit_learns():
    labels, scores = np.arange(50) % 3 // 2, np.random.default_rng(0).integers(5, size=50)
    assert area(labels, scores) == pytest.approx(roc_auc_score(labels, scores))


@pytest.mark.parametrize("suite", TIERS)
def test_unscored_moves_can_build_a_suites_formula_and_then_succeed(suite):
    env = gymnasium.make("compose/Tasks-v0", suite=suite, held_out=True, scored=False).unwrapped
    env.reset(seed=0, options={"task": 1})
    assert env.step(env.slots + 1)[4] | {"action_mask": 0} == {
        "action_mask": 0, "program": ANY, "score": 0, "task": 1, "test_score": 0.5, "is_success": False,
    }  # fmt: skip
    env.reset(options={"task": 1})
    grammar, total, info = env.game.grammar, 0.0, {}
    chain = [parse(env.task.formula, {f.name: f for f in grammar.primitives}, grammar.schema.shapes)]
    while isinstance(chain[0], Apply):
        chain.insert(0, main_operand(chain[0]))

    def likeness(action, wanted):
        made, wanted = (env.game.board.values(each) for each in (env.move(action).expression, wanted))
        return abs(np.corrcoef(made.ravel(), wanted.ravel())[0, 1]) if made.shape == wanted.shape else 0

    for wanted in chain:
        legal = np.flatnonzero(env.action_masks()[:-2])
        with np.errstate(all="ignore"):
            total += env.step(legal[np.nanargmax([likeness(action, wanted) for action in legal])])[1]
    _, reward, _, _, info = env.step(env.slots + 1)
    assert info["is_success"]
    assert total + reward == pytest.approx(env.best_return, abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"), [({"task": 20}, "from 0 to 19"), ({"task": "a"}, "whole"), ({"tusk": 1}, "tusk")]
)
def test_a_bad_option_of_reset_is_named(options, message):
    with pytest.raises(ComposeError, match=message):
        gymnasium.make("compose/Tasks-v0", suite="laws-shallow", held_out=True, scored=False).reset(
            options=options
        )
