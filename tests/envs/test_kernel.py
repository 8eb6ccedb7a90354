"""The numba kernels against plain NumPy, SciPy and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import xlogy
from scipy.stats import rankdata
from sklearn.linear_model import LinearRegression, LogisticRegression

from compose.envs.likelihoods.logistic import fit_logistic
from compose.envs.problem import Problem
from compose.envs.scoring import kernel
from compose.envs.scoring.kernel import CUT, LOG, RANK, SIGN, VALUE, VIEWS
from compose.envs.scoring.objectives import LogLoss
from compose.primitives.schema import Schema

seeds = st.integers(0, 10_000)


def problem_of(y, weight=None, offset=None):
    ones = np.ones(len(y))
    return Problem(
        Schema(()), {}, y * 1.0, ones if weight is None else weight, 0 * ones if offset is None else offset
    )


def awkward(seed, rows=101):
    """Plain, heavy-tailed, tied, far from zero, tiny and huge candidates, and labels that follow them."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=rows)
    block = np.array(
        [z, 1 / z, np.round(z), 300 + z, 1e-25 * z, 1e25 * z, z > 1, rng.normal(size=rows)], np.float32
    )
    y = z + rng.normal(size=rows) > 0.3
    return block, y, LogLoss(problem_of(y), np.empty((0, rows)))


def examined(objective, block):
    gains = np.zeros((len(block), VIEWS))
    objective.nominate(block, gains)
    return gains, objective.examine(block, gains)


def second_order_gain(feature, y):
    return len(y) / 2 * np.corrcoef(feature / np.abs(feature).max(), y)[0, 1] ** 2


@given(seeds, st.integers(97, 104), st.sampled_from("CF"))
def test_block_gains_agree_with_numpy_in_either_layout(seed, rows, layout):
    block, y, objective = awkward(seed, rows)
    gains = np.zeros((len(block), VIEWS))
    objective.nominate(np.array(block, order=layout), gains)
    for values, gain in zip(block.astype(float), gains, strict=True):
        assert gain[VALUE] == pytest.approx(second_order_gain(values, y), rel=5e-3, abs=5e-3)
        if (values > 0).std():
            assert gain[SIGN] == pytest.approx(second_order_gain(1.0 * (values > 0), y), rel=5e-3, abs=5e-3)
        if values.all() and np.log(np.abs(values)).std() > 0.5:
            assert gain[LOG] == pytest.approx(second_order_gain(np.log(np.abs(values)), y), rel=0.1, abs=0.15)


@pytest.mark.parametrize("count", [1, 33, kernel.BATCH, kernel.BATCH + 1])
def test_every_candidate_of_a_block_stored_by_row_is_scored(count):
    _, y, objective = awkward(0)
    block = np.random.default_rng(1).normal(size=(len(y), count)).astype(np.float32).T
    gains = np.zeros((count, VIEWS))
    objective.nominate(block, gains)
    assert gains[:, VALUE] == pytest.approx([second_order_gain(line, y) for line in block], abs=1e-3)


@pytest.mark.parametrize("layout", "CF")
@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 37, 100])
def test_undefined_and_constant_candidates_are_rejected(fault, row, layout):
    block, _, objective = awkward(0)
    block[0, row], block[1], block[2] = fault, 0, 7.5
    gains = np.zeros((len(block), VIEWS))
    objective.nominate(np.array(block, order=layout), gains)
    assert (gains[:3, VALUE] == -np.inf).all()
    assert np.isfinite(gains[3:]).all()


@given(seeds)
def test_rank_and_threshold_gains_agree_with_brute_force(seed):
    block, y, objective = awkward(seed)
    gains, _ = examined(objective, block)

    def likelihood(labels):
        return xlogy(labels.sum(), labels.mean()) + xlogy((~labels).sum(), 1 - labels.mean())

    for values, gain in zip(block, gains, strict=True):
        sides = [values > cut for cut in np.unique(values)[:-1]]
        scores = np.array([second_order_gain(1.0 * side, y) / (1 + 1e-4 / side.var()) for side in sides])
        best = [side for side, score in zip(sides, scores, strict=True) if score > scores.max() - 1e-6]
        exact = [likelihood(y[side]) + likelihood(y[~side]) - likelihood(y) for side in best]
        assert min(abs(gain[CUT] - value) for value in exact) < 1e-3
        explained = np.cov(rankdata(values), y, bias=True)[0, 1] ** 2 / (y.var() * len(y) ** 2 / 12)
        assert gain[RANK] == pytest.approx(-len(y) / 2 * np.log(1 - explained), abs=1e-3)


def test_twins_share_their_keys():
    block, _, objective = awkward(1)
    z = block[0]
    _, (_, orders, keys) = examined(objective, np.array([z, 4 * z, np.exp(z), -z, z * z]))
    assert keys[0] == keys[1] != keys[2]
    assert orders[0] == orders[1] == orders[2] == orders[3] != orders[4]


@given(seeds, st.integers(1, 12))
def test_the_shortlist_keeps_the_best_across_blocks(seed, slots):
    rng = np.random.default_rng(seed)
    values, gains, charges = rng.random((30, 4), np.float32), rng.random((30, VIEWS)), rng.random(30)
    scores, notes, rows = (
        np.full(slots, -np.inf),
        np.empty((slots, VIEWS + 2)),
        np.empty((slots, 4), np.float32),
    )
    for start in (0, 10, 20):
        part = slice(start, start + 10)
        kernel.shortlist(values[part], gains[part], charges[part], 0.5, start, 0, slots, scores, notes, rows)
    ids = notes[:, -1].astype(int)
    assert set(ids) == set(np.argsort(0.5 * charges - gains[:, :3].max(axis=1))[:slots])
    assert (rows == values[ids]).all()
    assert (notes[:, :VIEWS] == gains[ids]).all()


@given(seeds)
def test_a_blend_has_the_ratio_of_a_joint_linear_fit(seed):
    block, y, objective = awkward(seed)
    operands = np.array([40 + 7 * block[-1] + block[0]])
    factors, out = np.empty(1, np.float32), np.empty_like(operands)
    kernel.blend(block[0], operands, objective.residual, objective.curvature, factors, out)
    first, second = LinearRegression().fit(np.c_[block[0], operands[0]].astype(float), y).coef_
    assert factors[0] == pytest.approx(second / first, rel=1e-2, abs=1e-5)
    np.testing.assert_allclose(out[0], block[0] + factors[0] * operands[0], atol=1e-5)


@given(seeds, st.sampled_from([0.01, 1.0, 30.0]))
def test_logistic_fits_agree_with_scikit_learn(seed, ridge):
    rng = np.random.default_rng(seed)
    X, weight = rng.normal(size=(80, 3)), rng.uniform(0.2, 3, 80)
    y = X @ [2, -1, 0] + rng.logistic(size=80) > 0.5
    expected = LogisticRegression(C=1 / ridge, tol=1e-9, max_iter=1000).fit(X, y, weight)
    fit = fit_logistic(X.T, problem_of(y, weight), ridge)
    np.testing.assert_allclose(fit.coefficients, np.r_[expected.intercept_, expected.coef_[0]], atol=5e-3)


def test_accuracy_counts_only_exact_outputs():
    block = np.array([[1, -1, 1, 1], [0.99, -1, 1, np.nan]], np.float32)
    gains = np.empty((2, VIEWS))
    kernel.block_accuracy(block, np.array([1, -1, -1, 1], np.float32), np.full(4, 0.25), gains)
    assert gains[:, VALUE].tolist() == [0.75, 0.25]
