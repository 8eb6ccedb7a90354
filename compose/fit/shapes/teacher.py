"""The teacher: a ridge regression on every drawn term, with a variance for each group that the evidence sets.

It is far too long to read, but its leave-one-out predictions are exact, so it knows how good it is.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.optimize import minimize

from compose.envs.problem import Problem
from compose.fit.shapes.families import Family
from compose.primitives.kinds import Array

_WEIGHING_ROWS = 300  # that set the groups' variances, at the cube of their number
_NOISE, _DOUBT = 0.05, 1.5  # the prior: against 1 for all groups, and the deviation of each log variance
_WILD = 3.0  # deviations; a feature counts for no more, so that one odd recording cannot sway the rest
_CONSTANT = 10.0  # the intercept's variance
_STEEPNESS = 0.5  # nats for each deviation of the log-odds, so that a flawless teacher is not infinitely sure
_OFF_THE_ROWS = 0.01  # a feature that varies this much less among real rows than among copies is rounding


class Group(NamedTuple):
    features: Array  # (features, rows), standardised
    kernel: Array  # (real rows, real rows)
    share: float


def standardised(values: Array, real: int) -> Array:
    """Centred on the real rows. A little of the copies' variance steadies a feature that few rows move."""
    values = values - values[:, :real].mean(axis=1, keepdims=True)
    own, all_rows = (np.einsum("fn,fn->f", part, part) / part.shape[1] for part in (values[:, :real], values))
    scales = np.where(own > _OFF_THE_ROWS * all_rows + 1e-20, (0.9 * own + 0.1 * all_rows) ** -0.5, 0)
    values *= scales[:, None].astype(np.float32)
    return values.clip(-_WILD, _WILD, out=values)


def grouped(families: Iterable[Family], real: int) -> list[Group]:
    members: dict[tuple[Hashable, float], list[Array]] = {}
    for family in families:
        for group, values in family.features():
            members.setdefault((group, family.share), []).append(values)
    stacks = ((standardised(np.vstack(parts), real), share) for (_, share), parts in members.items())
    return [Group(x, x[:, :real].T @ x[:, :real] / len(x), share) for x, share in stacks if x.any()]


@dataclass(frozen=True)
class Teacher:
    scores: Array  # (outputs, real rows and copies), in log-odds, without the intercepts
    intercepts: Array  # (outputs, intercepts)
    loss: float  # in nats, on the real rows, each predicted from the others
    doubt: float  # the variance of a new row's score


def teach(groups: list[Group], problem: Problem) -> Teacher:
    likelihood, null, real = problem.likelihood, problem.null, problem.rows
    goals = (likelihood.gradient(null.scores) / problem.weight).T
    kernels = np.array([*(group.kernel for group in groups), np.diag(1 / problem.weight)], np.float64)
    some = np.sort(np.random.default_rng(0).permutation(real)[:_WEIGHING_ROWS])
    variances = _variances(
        kernels[:, some[:, None], some], goals[some], np.array([group.share for group in groups])
    )
    inverse = _inverse(np.tensordot(variances, kernels, 1) + _CONSTANT)[0]
    duals = inverse @ goals
    left_out = (goals - duals / inverse.diagonal()[:, None]).T
    scores = _CONSTANT * duals.sum(axis=0)[:, None]
    for (features, *_), variance in zip(groups, variances.tolist(), strict=False):
        scores = (
            scores + variance / len(features) * (features[:, :real] @ duals.astype(np.float32)).T @ features
        )
    spread, best = left_out.std() + 1e-12, (null.loss, 0.0, null)
    for steepness in 0.25 * 1.4 ** np.arange(12):
        offset = problem.offset + steepness / spread * left_out
        fit = replace(likelihood, offset=offset).fit(np.empty((0, real)), 0.0, best[2].coefficients)
        if (loss := fit.loss + _STEEPNESS * steepness) > best[0] and steepness > 0.5:
            break
        best = min(best, (loss, steepness / spread, fit), key=lambda item: item[0])
    loss, scale, fit = best
    unknown = (
        (1 / inverse.diagonal() - variances[-1] / problem.weight).mean() * np.vdot(duals, goals) / goals.size
    )
    return Teacher((scale * scores).astype(np.float32), fit.coefficients, loss, float(scale**2 * unknown))


def _inverse(kernel: Array) -> tuple[Array, float]:
    """And half the log of its determinant."""
    factor = dpotrf(kernel + 1e-5 * np.eye(len(kernel)), lower=True)[0]
    lower = dpotri(factor, lower=True)[0]
    return lower + np.tril(lower, -1).T, float(np.log(factor.diagonal()).sum())


def _variances(kernels: Array, goals: Array, shares: Array) -> Array:
    """Of each kernel, by a Gaussian process's marginal likelihood, with the goals' scale profiled out."""
    rows, free = len(goals), max(goals.shape[1] - 1, 1)
    prior = np.log([*shares / shares.sum(), _NOISE])
    flat = kernels.reshape(len(kernels), -1)

    def cost(logs: Array) -> tuple[float, Array]:
        variances, surprise = np.exp(logs), (logs - prior) / _DOUBT
        inverse, volume = _inverse((variances @ flat).reshape(rows, rows) + _CONSTANT)
        duals = inverse @ goals
        misfit = np.vdot(duals, goals) + 1e-300
        slopes = variances * (flat @ (inverse - rows / misfit * duals @ duals.T).ravel())
        return free * (
            volume + rows / 2 * np.log(misfit)
        ) + surprise @ surprise / 2, free / 2 * slopes + surprise / _DOUBT

    # There may be a second optimum, where one group explains nearly all: spectra often have it.
    bounds, groups = [(centre - 8, centre + 8) for centre in prior.tolist()], len(kernels) - 1
    start = min([prior, *(prior - 2 + 6 * np.eye(groups, groups + 1))], key=lambda logs: cost(logs)[0])
    return np.exp(
        minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 10}).x
    )
