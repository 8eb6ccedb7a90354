"""The three likelihoods and their one solver, against scikit-learn, SciPy and differences."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from compose.envs.likelihoods import Binary, Multinomial, Ordinal
from compose.envs.problem import Problem
from compose.primitives.schema import Schema

seeds = st.integers(0, 10_000)
families = st.sampled_from([Binary, Multinomial, Ordinal])


def labelled(family, seed, rows=90, features=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(features, rows))
    latent = 2 * X[0] - X[1] + rng.logistic(size=rows)
    codes = np.digitize(latent, [0.5] if family is Binary else np.quantile(latent, [0.2, 0.5, 0.9]))
    target = 1.0 * codes if family is Binary else np.eye(4)[:, codes]
    return X, codes, family(target, rng.uniform(0.2, 3, rows), np.zeros(rows))


@given(seeds, st.sampled_from([Binary, Multinomial]), st.sampled_from([0.05, 30.0]), st.sampled_from([3, 20]))
def test_fits_agree_with_scikit_learn(seed, family, ridge, features):
    X, codes, likelihood = labelled(family, seed, features=features)
    rival = LogisticRegression(C=1 / ridge, tol=1e-10, solver="newton-cg").fit(X.T, codes, likelihood.weight)
    fit = likelihood.fit(X, ridge, tolerance=1e-6)
    np.testing.assert_allclose(likelihood.predict(fit.scores).T, rival.predict_proba(X.T), atol=2e-3)
    assert fit.loss == pytest.approx(likelihood.loss(fit.scores))


@pytest.mark.parametrize("seed", range(3))
def test_ordinal_fits_agree_with_a_general_minimiser(seed):
    X, codes, likelihood = labelled(Ordinal, seed)

    def objective(point):
        above = np.vstack([np.ones(90), expit(point[:3, None] + point[3:] @ X), np.zeros(90)])
        p = -np.diff(above, axis=0)[codes, np.arange(90)]
        return -likelihood.weight @ np.log(p.clip(1e-30)) + 0.25 * point[3:] @ point[3:]

    expected = minimize(objective, [2, 0, -2, 0, 0, 0]).x
    fit = likelihood.fit(X, 0.5, tolerance=1e-7)
    np.testing.assert_allclose(fit.coefficients[0], expected, atol=2e-3)
    again = replace(likelihood, offset=fit.scores).fit(X[:0], 0.0)
    assert again.loss == pytest.approx(fit.loss)


@given(seeds, families, st.sampled_from([0.0, 0.05]))
def test_the_gradient_is_the_slope_of_the_loss(seed, family, flips):
    X, _, likelihood = labelled(family, seed)
    likelihood = replace(likelihood, flips=flips) if family is Binary else likelihood
    scores = likelihood.fit(X[:1], 1.0).scores
    nudge = 1e-6 * np.random.default_rng(seed).normal(size=(likelihood.outputs, 90))
    change = likelihood.loss(scores - nudge) - likelihood.loss(scores + nudge)
    assert change == pytest.approx(2 * np.vdot(likelihood.gradient(scores), nudge), rel=1e-4, abs=1e-10)


@pytest.mark.parametrize("family", [Binary, Multinomial, Ordinal])
def test_drawn_labels_have_gradients_of_mean_zero_whose_variance_is_the_curvature(family):
    X, _, likelihood = labelled(family, 0)
    likelihood = replace(likelihood, weight=np.ones(90))
    scores = likelihood.fit(X, 20.0).scores
    gradients = likelihood.gradient(scores, likelihood.draw(scores, 10_000, np.random.default_rng(0)))
    np.testing.assert_allclose(gradients.mean(axis=0), 0, atol=0.03)
    np.testing.assert_allclose(gradients.var(axis=0), likelihood.curvature(scores), atol=0.02)


@given(seeds, st.sampled_from([0.0, 0.03]), st.sampled_from([0, 2]))
def test_the_kernels_agree_with_numpy(seed, flips, heavy):
    X, _, likelihood = labelled(Binary, seed)
    likelihood = replace(likelihood, flips=flips, offset=0.3 * X[2])
    fast, slow = (likelihood.fit(features, 0.3, heavy=heavy) for features in (X, np.asfortranarray(X)))
    for ours, twin in zip(fast, slow, strict=True):
        np.testing.assert_allclose(ours, twin, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("family", [Binary, Multinomial, Ordinal])
def test_a_sample_keeps_every_class_and_the_meaning_of_scores(family):
    codes = np.repeat(
        [0, 1] if family is Binary else [0, 1, 2], [4990, 10] if family is Binary else [4000, 990, 10]
    )
    target = 1.0 * codes if family is Binary else np.eye(3)[:, codes]
    whole = Problem(Schema(()), {}, target, np.ones(5000), np.zeros(5000), family)
    sample = whole.sample(600, np.random.default_rng(0))
    assert sample.rows == 600
    assert sample.likelihood.shares.any(axis=1).all()
    scores = whole.likelihood.scores(np.empty((0, 5000)), sample.null.coefficients)
    np.testing.assert_allclose(whole.likelihood.predict(scores)[:, 0], np.bincount(codes) / 5000, atol=2e-3)
