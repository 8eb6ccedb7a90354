"""From grades and holes to a ranking: the paper's method, and the default that improves on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from compose.dig import grades, resemblance
from compose.dig.equations import Array, expit, logit
from compose.dig.learner import Learner, Lesson, Opinion, resolve
from compose.dig.ranking import NO_LEARNER, OPINIONS, Ranking
from compose.dig.state import EMPTY, TARGET, State
from compose.model import Model
from compose.primitives.library import Library

MOST_ROWS = 2000  # of holes dug, and of graded anomalies, in one lesson
_CONFIDENT = float(logit(0.8))  # a grade this far from the threshold, in log-odds, is confident
SOFT_ROWS, SOFT_WEIGHT, FADE = 200, 200.0, 20
TRUST = np.array([0.0, 0.4, 0.6])
LEEWAY = np.array([0.1, 0.1, 0.1])


@dataclass(frozen=True)
class Measurements:
    """The columns that may teach, and what is worked out from them once for many rounds."""

    features: pd.DataFrame
    seed: int

    @cached_property
    def embedding(self) -> Array:
        return resemblance.embed(self.features, self.seed)


class Evidence:
    """The state as weighted examples."""

    def __init__(self, state: State) -> None:
        rules = state.rules
        self.grades = grades.log_odds(state)
        self.grade = grades.combine(self.grades)
        self.rng = np.random.default_rng([state.layout["seed"], len(state.results)])
        self.truth = state.having(TARGET).astype(float)
        known = state.having(EMPTY, TARGET)
        self.margin = self.grade - logit(rules.threshold)
        guessed = np.where(np.abs(self.margin) >= _CONFIDENT, rules.confident_weight, rules.unsure_weight)
        self.weight = np.where(known, rules.truth_weight, guessed * np.isfinite(self.grade))
        self.weight *= np.where(state.flags["suspect"], rules.suspect_weight, 1) * ~state.flags["unreadable"]
        self.dug = np.flatnonzero(known & (self.weight > 0))
        self.undug = np.flatnonzero(~known & (self.weight > 0))

    def sample(self, rows: Array, target: Array, most: int) -> Lesson:
        """At most `most` of the rows, with the weight of them all. The rarer class is the last to go."""
        parts: list[Lesson] = []
        for part in sorted((rows[target[rows] >= 0.5], rows[target[rows] < 0.5]), key=len):
            room = most // 2 if not parts else most - len(parts[0].rows)
            kept = np.sort(self.rng.permutation(part)[:room])
            parts.append(Lesson(kept, target[kept], self.weight[kept] * len(part) / max(len(kept), 1)))
        return joined(*parts)

    def teach(self, learner: Learner, features: pd.DataFrame, lesson: Lesson) -> Opinion:
        if not lesson.target.any() or lesson.target.min() == 1:
            # With one class there is nothing to learn yet, and the grades stand.
            return Opinion(NO_LEARNER, np.where(np.isnan(self.grade), -2.0, self.grade))
        return learner(features, lesson, int(self.rng.integers(2**31)))


def joined(*lessons: Lesson) -> Lesson:
    return Lesson(*map(np.concatenate, zip(*lessons, strict=True)))


def _ranking(log_odds: Array, opinions: Array, opinion: Opinion, **about: object) -> Ranking:
    shares = np.empty((len(log_odds), 0)) if opinion.shares is None else opinion.shares
    return Ranking.build(log_odds, opinions, shares, opinion.about() | about)


def paper(state: State, measurements: Measurements, learner: Learner) -> Ranking:
    """Thresholded grades stand in for truth, with three classes of weight. The learner's word is final."""
    evidence = Evidence(state)
    lesson = joined(
        evidence.sample(evidence.dug, evidence.truth, MOST_ROWS),
        evidence.sample(evidence.undug, (evidence.margin >= 0).astype(float), MOST_ROWS),
    )
    opinion = evidence.teach(learner, measurements.features, lesson)
    log_odds = np.nan_to_num(opinion.log_odds).clip(-20, 20)
    return _ranking(log_odds, np.column_stack([evidence.grade, log_odds, np.nan * log_odds]), opinion)


def default(state: State, measurements: Measurements, learner: Learner) -> Ranking:
    """Soft grades that fade as truth arrives, and a blend that is judged on predictions made beforehand."""
    evidence = Evidence(state)
    dug = evidence.dug
    similar = resemblance.log_odds(
        measurements.embedding,
        evidence.grades,
        evidence.grade,
        dug,
        evidence.truth[dug],
        evidence.weight[dug],
    )
    soft = evidence.sample(evidence.undug, expit(np.nan_to_num(evidence.grade)), SOFT_ROWS)
    total = SOFT_WEIGHT * FADE / (FADE + len(dug))
    soft = soft._replace(weight=soft.weight * total / max(soft.weight.sum(), 1e-9))
    lesson = joined(evidence.sample(dug, evidence.truth, MOST_ROWS), soft)
    opinion = evidence.teach(learner, measurements.features, lesson)
    learnt = np.nan_to_num(opinion.log_odds).clip(-7, 5)
    opinions = np.column_stack([np.where(np.isnan(evidence.grade), similar, evidence.grade), learnt, similar])
    level, trust = _blend(state)
    weights = dict(zip(("level", *OPINIONS), np.round([level, *trust], 3).tolist(), strict=True))
    return _ranking(level + opinions @ trust, opinions, opinion, blend=weights)


def _blend(state: State) -> tuple[float, Array]:
    """Recalibrate on what each source said before each dig, so that none is rewarded for memorising."""
    past = [result for result in state.predicted() if None not in (result.opinions or [None])]
    said = np.array([result.opinions for result in past]).reshape(-1, len(OPINIONS))
    truth = np.array([result.outcome == TARGET for result in past])
    basis = np.column_stack([np.full(len(past), 0.3), (said + 2) * LEEWAY])
    fitted = resemblance.logistic_map(basis, truth, np.ones(len(past)), said @ TRUST)
    return float(0.3 * fitted[0] + 2 * fitted[1:] @ LEEWAY), TRUST + fitted[1:] * LEEWAY


def distil(state: State, measurements: Measurements, library: Library) -> Model:
    """One program over the measurements alone: from the truth where known, and else from the ranking."""
    evidence = Evidence(state)
    evidence.weight[evidence.undug] = state.rules.confident_weight
    lesson = joined(
        evidence.sample(evidence.dug, evidence.truth, MOST_ROWS),
        evidence.sample(evidence.undug, state.probability, MOST_ROWS),
    )
    layout = state.layout | {"effort": max(1.0, state.layout["effort"])}
    model = resolve("compose", layout, lambda: library)(
        measurements.features, lesson, state.layout["seed"]
    ).model
    assert model is not None
    return replace(model, facts={"holes dug": len(evidence.dug), "targets found": state.found})


METHODS: dict[str, Callable[[State, Measurements, Learner], Ranking]] = {"default": default, "paper": paper}
