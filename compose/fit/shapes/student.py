"""The student: the few terms that best reproduce one of the teacher's scores, chosen greedily and tuned."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from compose.fit.finish.select import MOST_TERMS
from compose.fit.shapes.families import Family
from compose.fit.shapes.teacher import Teacher, standardised
from compose.primitives.kinds import Array

TUNED_TERMS = 5  # as many as 50 nodes hold. Further terms stay as drawn, since many rough ones do as well
_NEW_STEPS, _LAST_STEPS = 3, 5  # of Levenberg and Marquardt's method: for a new term, and for all at the end
_DAMPING = 0.6  # from 0.3 to 1 do alike; at 0.1 shapes start to fit the copies themselves
_DOUBT = 0.005  # and the share of the teacher's own uncertainty; six times this costs 0.005 of accuracy
_TWIN = 0.98  # a term of which the chosen ones explain more is no new one
_RIDGE = 0.5  # in rows
_SPARE, _SHAPE_SIZE = 2, 9  # terms that are chosen beyond the room, and the nodes of each
_PRICE = 0.001  # the share of the teacher's variance that a term must explain; less where there is more room


class Pick(NamedTuple):
    family: Family
    parameters: Any
    values: Array
    slopes: Array


class Regression(NamedTuple):
    picks: list[Pick]
    weights: Array
    residual: Array
    loss: float


def regress(picks: list[Pick], goal: Array) -> Regression:
    """`goal` has a mean of 0."""
    values = np.array([pick.values for pick in picks], np.float64).reshape(-1, len(goal))
    values -= values.mean(axis=1, keepdims=True)
    gram = values @ values.T
    weights = np.linalg.solve(gram + np.diag(_RIDGE * gram.diagonal() / len(goal) + 1e-30), values @ goal)
    residual = (goal - weights @ values).astype(np.float32)
    return Regression(picks, weights, residual, float(residual @ residual))


def picked(family: Family, parameters: Any) -> Pick:
    return Pick(family, parameters, *family.evaluate(parameters))


class Student:
    def __init__(self, families: Sequence[Family], real: int) -> None:
        self.families = families
        self.owners = [(family, index) for family in families for index in range(len(family.drawn))]
        self.pool = standardised(np.vstack([family.values for family in families]), real)
        self.pool -= self.pool.mean(axis=1, keepdims=True)
        self.pool /= np.sqrt(np.einsum("fn,fn->f", self.pool, self.pool))[:, None] + 1e-20
        described = [(f.size, f.cost, f.damping, f.sign) for f in families]
        counts = [len(family.drawn) for family in families]
        self.sizes, self.costs, self.damping, self.signs = np.repeat(described, counts, axis=0).T

    def imitate(self, teacher: Teacher, required: list[Pick], room: float) -> tuple[list[list[Pick]], Array]:
        """For each output: the required terms and then others in the order of their choice, and their goal.

        Only the differences between classes count, so each aims off by as much as its rivals on a row err.
        """
        scores, goals = teacher.scores, teacher.scores.copy()
        errors, chances = (
            np.zeros_like(scores),
            softmax((scores + teacher.intercepts[:, :1]) / 2, axis=0) + 1e-20,
        )
        price = (
            max(_PRICE * scores.var(), _DOUBT * teacher.doubt) * scores.shape[1] * (50 / max(room, 50)) ** 2
        )
        fits: dict[int, Regression] = {}
        for output in [*range(len(scores))] * 2:
            if len(rivals := np.delete(range(len(scores)), output)):
                goals[output] = scores[output] + np.average(errors[rivals], 0, chances[rivals])
            goal = goals[output] - goals[output].mean()
            fit = (
                regress(fits[output].picks, goal)
                if output in fits
                else self._chosen(goal, required, room, price)
            )
            fits[output] = _tuned(fit, goal, _LAST_STEPS)
            errors[output] = goals[output] - fits[output].residual - scores[output]
        return [self._extended(fit, room - _size(fit), price) for fit in fits.values()], goals

    def _chosen(self, goal: Array, required: list[Pick], room: float, price: float) -> Regression:
        """A few terms too many, of which the weakest then go: an early choice may have become needless."""
        fit = regress(required, goal)
        while len(fit.picks) < len(required) + TUNED_TERMS + _SPARE:
            left = min(room - _size(fit) + _SPARE * _SHAPE_SIZE, room - sum(p.family.size for p in required))
            trials = [regress([*fit.picks, pick], goal) for pick in self._promising(fit, left)]
            trials = [
                _tuned(trial, goal, _NEW_STEPS * bool(trial.picks[-1].family.drawn), -1) for trial in trials
            ]
            best = max(
                trials, key=lambda trial: _appeal(fit.loss - trial.loss, trial.picks[-1].family), default=fit
            )
            if best is fit or not fit.loss - best.loss > price * best.picks[-1].family.cost:
                break
            fit = _tuned(best, goal, 1)
        while _size(fit) > room:
            picks = fit.picks
            trials = [regress(picks[:i] + picks[i + 1 :], goal) for i in range(len(required), len(picks))]
            losses = [
                _appeal(t.loss - fit.loss, p.family)
                for t, p in zip(trials, picks[len(required) :], strict=True)
            ]
            fit = _tuned(trials[int(np.argmin(losses))], goal, 2)
        return fit

    def _gains(self, residual: Array, explained: Array, room: float) -> Array:
        slopes = self.pool @ residual
        return (
            slopes**2
            / (1.02 - explained)
            * ((self.sizes <= room) & (slopes * self.signs >= 0) & (explained < _TWIN))
        )

    def _promising(self, fit: Regression, room: float) -> list[Pick]:
        """The best drawn term that can be tuned, the best that cannot, and the best that a formula gives."""
        chosen, found = _orthonormal(fit), []
        appeal = self._gains(fit.residual, ((self.pool @ chosen.T) ** 2).sum(axis=1), room) / self.costs
        for part in (appeal * (self.damping > 0), appeal * (self.damping == 0) / self.sizes):
            if part.any():
                family, index = self.owners[part.argmax()]
                found.append(picked(family, family.drawn[index]))
        unused = (
            f for f in self.families if f.size <= room and all(pick.family is not f for pick in fit.picks)
        )
        solved = [(*answer, family) for family in unused if (answer := family.solved(fit.residual, chosen))]
        if solved:
            _, parameters, family = max(solved, key=lambda item: _appeal(item[0], item[2]))
            found.append(picked(family, parameters))
        return found

    def _extended(self, fit: Regression, room: float, price: float) -> list[Pick]:
        """By orthogonal least squares."""
        if not (self.sizes <= room).any():
            return fit.picks
        picks, residual, chosen = list(fit.picks), fit.residual, _orthonormal(fit)
        explained = ((self.pool @ chosen.T) ** 2).sum(axis=1)
        while len(picks) < MOST_TERMS:
            gains = self._gains(residual, explained, room) / self.costs
            if not gains.max() > max(price, 2 * (residual @ residual) / len(residual)):
                break
            family, index = self.owners[best := gains.argmax()]
            picks.append(Pick(family, family.drawn[index], family.values[index], family.values[:0]))
            new = self.pool[best] - (chosen @ self.pool[best]) @ chosen
            new /= np.linalg.norm(new)
            chosen, residual, room = (
                np.vstack([chosen, new]),
                residual - (new @ residual) * new,
                room - family.size,
            )
            explained += (self.pool @ new) ** 2
        return picks


def _size(fit: Regression) -> int:
    return sum(pick.family.size for pick in fit.picks)


def _appeal(gain: float, family: Family) -> float:
    return gain / (family.size**0.5 * family.cost)


def _orthonormal(fit: Regression) -> Array:
    values = np.array([pick.values - pick.values.mean() for pick in fit.picks], np.float32)
    return np.linalg.qr(values.reshape(-1, len(fit.residual)).T)[0].T


def _tuned(fit: Regression, goal: Array, steps: int, first: int = 0) -> Regression:
    """Move the shapes from the `first` on, with all the weights."""
    free, damping = [i for i in range(len(fit.picks))[first:] if fit.picks[i].family.damping], _DAMPING
    system = None
    for _ in range(steps if free else 0):
        ends = np.cumsum([0, *(len(fit.picks[index].slopes) for index in free)])
        if system is None:
            slopes = [np.float32(fit.weights[index]) * fit.picks[index].slopes for index in free]
            design = np.vstack([*slopes, *(pick.values for pick in fit.picks)])
            design -= design.mean(axis=1, keepdims=True)
            system = (design @ design.T).astype(np.float64), design @ fit.residual
        gram, slope = system
        ridge, picks = 1e-3 * gram.diagonal() + 1e-20, list(fit.picks)
        for index, start, end in zip(free, ends, ends[1:], strict=False):
            ridge[start:end] += damping * picks[index].family.damping * gram.diagonal()[start:end].mean()
        step = np.linalg.solve(gram + np.diag(ridge), slope).astype(np.float32)
        for index, start, end in zip(free, ends, ends[1:], strict=False):
            picks[index] = picked(picks[index].family, picks[index].parameters + step[start:end])
        if (trial := regress(picks, goal)).loss < fit.loss:
            fit, damping, system = trial, max(damping / 2, _DAMPING / 4), None
        else:
            damping *= 6
    return fit
