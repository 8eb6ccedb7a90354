"""From grades and holes to a ranking: the paper's method, and the default that improves on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from compose.dig import grades, resemblance
from compose.dig.equations import Array, expit, logit
from compose.dig.learner import Learner, Lesson, Opinion
from compose.dig.ranking import NO_LEARNER, OPINIONS, Ranking
from compose.dig.rules import Rules
from compose.dig.state import EMPTY, TARGET, State
from compose.model import Model

_MOST_ROWS = 2000  # of holes dug, and of graded anomalies, in one lesson
_CONFIDENT = float(logit(0.8))  # a grade this far from the threshold, in log-odds, is confident
_SOFT_ROWS = 200  # soft labels in a lesson; at first each counts as one row
_HALVED_AFTER = 100  # holes dug, by when the soft labels have lost half their weight
# The blend's first weights for the OPINIONS, and its prior deviations: more trust in the grade, in the
# program at the cost of the similar holes, and in both.
_TRUST = np.array([0.0, 0.35, 0.65])
_LEEWAY = np.array([[0.1, 0, 0], [0, 0.2, -0.2], [0, 0.04, 0.04]])
_LEVEL_LEEWAY, _PIVOT = 0.25, -2.0  # a change of weights leaves log-odds near the pivot as they are


@dataclass(frozen=True)
class Measurements:
    """The columns that may teach, and what is worked out from them once for many rounds."""

    features: pd.DataFrame
    seed: int

    @cached_property
    def embedding(self) -> resemblance.Embedding:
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
        self.margin = self.grade - grades.believed(rules.threshold)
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
        evidence.sample(evidence.dug, evidence.truth, _MOST_ROWS),
        evidence.sample(evidence.undug, (evidence.margin >= 0).astype(float), _MOST_ROWS),
    )
    opinion = evidence.teach(learner, measurements.features, lesson)
    log_odds = np.nan_to_num(opinion.log_odds).clip(-20, 20)
    return _ranking(log_odds, np.column_stack([evidence.grade, log_odds, np.nan * log_odds]), opinion)


def default(state: State, measurements: Measurements, learner: Learner) -> Ranking:
    """Soft grades that fade as truth arrives, and a blend that is judged on predictions made beforehand."""
    evidence = Evidence(state)
    evidence.weight /= state.rules.truth_weight  # one hole is one row of evidence, whatever the scale
    dug = evidence.dug
    similar = resemblance.log_odds(
        measurements.embedding,
        evidence.grades,
        evidence.grade,
        dug,
        evidence.truth[dug],
        evidence.weight[dug],
    )
    # The soft labels are the grades as the digs have corrected them, so a bad expert stops misleading.
    soft = evidence.sample(evidence.undug, expit(similar), _SOFT_ROWS)
    total = len(soft.rows) * _HALVED_AFTER / (_HALVED_AFTER + len(dug))
    soft = soft._replace(weight=soft.weight * total / max(soft.weight.sum(), 1e-9))
    lesson = joined(evidence.sample(dug, evidence.truth, _MOST_ROWS), soft)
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
    basis = np.column_stack([np.full(len(past), _LEVEL_LEEWAY), (said - _PIVOT) @ _LEEWAY.T])
    fitted = resemblance.logistic_map(basis, truth, np.ones(len(past)), said @ _TRUST)
    change = fitted[1:] @ _LEEWAY
    return float(_LEVEL_LEEWAY * fitted[0] - _PIVOT * change.sum()), _TRUST + change


def distil(state: State, measurements: Measurements, search: Learner) -> Model:
    """One program over the measurements alone: from the truth where known, and else from the ranking."""
    evidence = Evidence(state)
    evidence.weight /= state.rules.truth_weight
    evidence.weight[evidence.undug] = Rules.confident_weight
    lesson = joined(
        evidence.sample(evidence.dug, evidence.truth, _MOST_ROWS),
        evidence.sample(evidence.undug, state.probability, _MOST_ROWS),
    )
    model = search(measurements.features, lesson, state.layout["seed"]).model
    assert model is not None
    return replace(model, facts={"holes dug": len(evidence.dug), "targets found": state.found})


METHODS: dict[str, Callable[[State, Measurements, Learner], Ranking]] = {"default": default, "paper": paper}
