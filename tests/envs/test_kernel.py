"""The numba kernels against plain NumPy, SciPy and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import xlogy
from scipy.stats import rankdata
from sklearn.isotonic import IsotonicRegression

from compose.envs.likelihoods import Multinomial
from compose.envs.problem import Problem
from compose.envs.scoring.kernel import CUT, LOG, RANK, SIGN, STEP_LUCK, VALUE
from compose.envs.scoring.objectives import Objective
from compose.primitives.schema import Schema

seeds = st.integers(0, 10_000)


def objective_of(y):
    ones = np.ones(len(y))
    return Objective(Problem(Schema(()), {}, y * 1.0, ones, 0 * ones), np.empty((0, len(y))))


def awkward(seed, rows=101):
    """Plain, heavy-tailed, tied, far from zero, tiny and huge candidates, and labels that follow them."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=rows)
    block = np.array(
        [z, 1 / z, np.round(z), 300 + z, 1e-25 * z, 1e25 * z, z > 1, rng.normal(size=rows)], np.float32
    )
    y = z + rng.normal(size=rows) > 0.3
    return block, y, objective_of(y)


def second_order_gain(feature, y):
    return len(y) / 2 * np.corrcoef(feature / np.abs(feature).max(), y)[0, 1] ** 2


@given(seeds, st.integers(97, 104))
def test_block_gains_agree_with_numpy(seed, rows):
    block, y, objective = awkward(seed, rows)
    gains = objective.nominate(block)
    for values, gain in zip(block.astype(float), gains, strict=True):
        assert gain[VALUE] == pytest.approx(second_order_gain(values, y), rel=5e-3, abs=5e-3)
        if (values > 0).std():
            assert gain[SIGN] == pytest.approx(second_order_gain(1.0 * (values > 0), y), rel=5e-3, abs=5e-3)
        if values.all() and np.log(np.abs(values)).std() > 0.5:
            assert gain[LOG] == pytest.approx(second_order_gain(np.log(np.abs(values)), y), rel=0.1, abs=0.15)


@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 37, 100])
def test_undefined_and_constant_candidates_are_rejected(fault, row):
    block, _, objective = awkward(0)
    block[0, row], block[1], block[2] = fault, 0, 7.5
    promise = objective.examine(block).promise
    assert (promise[:3] == -np.inf).all()
    assert np.isfinite(promise[3:]).all()


def log_likelihood(labels, p):
    return (xlogy(labels, p) + xlogy(1 - labels, 1 - p)).sum()


@given(seeds)
def test_isotonic_and_threshold_gains_agree_with_scikit_learn_and_brute_force(seed):
    block, y, objective = awkward(seed)
    y, null = 1.0 * y, log_likelihood(1.0 * y, y.mean())
    for values, gain in zip(block[:-1], objective.examine(block).gains, strict=False):
        ranks = rankdata(values)
        rising = np.cov(ranks, y)[0, 1] > 0
        sides = [values > cut for cut in np.unique(values)[:-1]]
        sides = [side for side in sides if (y[side].mean() > y[~side].mean()) == rising]
        scores = np.array([second_order_gain(1.0 * side, y) for side in sides])
        best = [side for side, score in zip(sides, scores, strict=True) if score > scores.max() - 1e-6]
        exact = [log_likelihood(y, np.where(side, y[side].mean(), y[~side].mean())) - null for side in best]
        assert min(abs(gain[CUT] - value) for value in exact) < 1e-3
        fitted = IsotonicRegression(increasing=bool(rising)).fit_transform(ranks, y)
        isotonic = log_likelihood(y, fitted) - null - STEP_LUCK * (len(np.unique(fitted.round(9))) - 2)
        assert gain[RANK] == pytest.approx(max(isotonic, gain[CUT]), abs=1e-3)


def test_candidates_that_sort_the_rows_alike_share_their_order():
    block, _, objective = awkward(1)
    z = block[0]
    orders = objective.examine(np.array([z, 4 * z, np.exp(z), -z, z * z])).orders
    assert orders[0] == orders[1] == orders[2] == -orders[3] != orders[4]


def test_with_several_classes_a_term_gains_for_each_that_it_sets_apart():
    codes = np.arange(90) % 3
    target = 1.0 * (np.arange(3)[:, None] == codes)
    problem = Problem(Schema(()), {}, target, np.ones(90), np.zeros(90), Multinomial)
    block = np.array([codes, codes == 1, np.random.default_rng(0).random(90)], np.float32)
    found = Objective(problem, np.empty((0, 90))).examine(block)
    assert found.promise[0] > found.promise[1] > 10 * found.promise[2]
    assert found.splits[1] == 1
