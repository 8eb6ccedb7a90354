"""With room for many terms, a formula also weighs boxes such as (a > 3)*(b < 7)."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.tasks import planted
from compose import Column, ComposeClassifier
from compose.envs.boxes import draw_boxes
from compose.envs.tasks import table_game
from compose.primitives.expression import is_flag
from tests.export.engines import ENGINES, assert_agrees


def patchy(rows, seed):
    """Simulated: the positives lie in a dozen scattered patches, which no short formula can list."""
    centres = np.random.default_rng(0).uniform(0.1, 0.9, (12, 3))
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((rows, 3)), columns=list("abc"))
    near = np.linalg.norm(X.to_numpy()[:, None] - centres, axis=2).min(axis=1) < 0.2
    X["soil"], X["wet"] = rng.choice(["clay", "sand", "peat"], rows), rng.random(rows) < 0.5
    return X, near ^ ((X.soil == "peat") & X.wet)


@pytest.fixture(scope="module")
def unlimited():
    return ComposeClassifier(max_nodes=None, effort=0.1).fit(*patchy(400, 1))


def test_it_ranks_a_patchy_table_better_than_fifty_nodes_do(unlimited):
    X, y = patchy(3000, 2)
    short = ComposeClassifier(effort=0.1).fit(*patchy(400, 1))
    long_auc, short_auc = (roc_auc_score(y, clf.decision_function(X)) for clf in (unlimited, short))
    assert long_auc > short_auc + 0.02


def test_its_frontier_still_offers_short_programs(unlimited):
    assert sum(point.size <= 50 for point in unlimited.frontier_) >= 4


@pytest.mark.parametrize("target", ENGINES)
def test_its_exports_agree(unlimited, target, tmp_path):
    assert unlimited.program_.size > 500
    assert_agrees(target, [(unlimited.model_, patchy(30, 3)[0])], tmp_path)


def test_its_printed_formula_can_be_refitted(unlimited):
    refitted = deepcopy(unlimited).refit(str(unlimited.program_), *patchy(2000, 4))
    assert len(unlimited.program_.terms) > 90
    assert refitted.program_.expressions == unlimited.program_.expressions


def test_a_law_stays_short():
    assert ComposeClassifier(max_nodes=None).fit(*planted("ratio", 1, 200)).program_.size < 12


def test_a_direction_holds():
    X, y = patchy(300, 1)
    clf = ComposeClassifier(max_nodes=None, effort=0.1, columns={"a": Column(direction="rising")}).fit(X, y)
    sweep = np.array([clf.decision_function(X.assign(a=a)) for a in np.linspace(0.001, 1, 41)])
    assert "a" in clf.program_.input_names
    assert (np.diff(sweep, axis=0) >= -1e-9).all()


def test_every_box_is_a_flag_that_holds_some_row():
    X, y = patchy(60, 1)
    game = table_game(X.assign(rare=np.arange(60) == 7), y)
    boxes = draw_boxes(game.board, game.stock.inputs, np.random.default_rng(0))
    assert len(set(boxes)) > 1000
    assert all(map(is_flag, boxes))
    assert game.board.problem.exact(boxes).any(axis=1).all()
