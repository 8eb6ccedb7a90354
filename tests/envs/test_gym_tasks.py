from itertools import permutations

import gymnasium
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from benchmarks.tasks import PLANTED
from compose import ComposeError
from compose.envs.gym.task_env import TableTasks
from compose.envs.planted import draw_rule, fingerprint, fingerprint_of, planted_task
from compose.primitives.expression import evaluate, input_names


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
    seen, rng = {False: set(), True: set()}, np.random.default_rng(0)
    for held_out, rows in seen.items():
        for _ in range(5):
            task = TableTasks([(table, labels)], held_out)(rng)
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
