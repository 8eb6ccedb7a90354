"""From grades and holes to a ranking: the paper's method, and the default that improves on it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from compose.dig import grades, resemblance, standing, transfer
from compose.dig.equations import Array, expit, logit
from compose.dig.learner import Learner, Learners, Lesson, Opinion
from compose.dig.ranking import NO_LEARNER, OPINIONS, Ranking, padded
from compose.dig.rules import Rules
from compose.dig.space import Measurements
from compose.dig.state import EMPTY, TARGET, State
from compose.model import Model
from compose.primitives.library import Library

_MOST_ROWS = 2000  # of holes dug, and of graded anomalies, in one lesson
_CONFIDENT = float(logit(0.8))  # a grade this far from the threshold, in log-odds, is confident
_SCOUTED_AGAIN = 1.3  # the growth in holes dug after which the deep search is run again
_FEWEST_TO_SCOUT = 8  # holes of each class, below which the grades have more to tell
_SOFT_ROWS = 200  # soft labels in a lesson; at first each counts as one row
_HALVED_AFTER = 100  # holes dug, by when the soft labels have lost half their weight
# The blend's first weights for the OPINIONS, and its prior deviations: more trust in the grade, in the
# program at the cost of the similar holes, and in both. The holes dug are a biased sample, so wider
# deviations in the grade or the level rank the undug worse.
_TRUST = np.array([0.0, 0.5, 0.5])
_LEEWAY = np.array([[0.03, 0, 0], [0, 0.2, -0.2], [0, 0.04, 0.04]])
_LEVEL_LEEWAY, _PIVOT = 0.1, -2.0  # a change of weights leaves log-odds near the pivot as they are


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
        self.weight[state.flags["qc"] & state.having(EMPTY)] = 0  # the crew missed it, so it says nothing
        self.found_before = state.ranking.about.get("terms", []) if state.ranking.about.get("formula") else []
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

    def teach(self, learner: Learner, measurements: Measurements, lesson: Lesson) -> Opinion:
        if not lesson.target.any() or lesson.target.min() == 1:
            # With one class there is nothing to learn yet, and the grades stand.
            return Opinion.without_terms(NO_LEARNER, np.nan_to_num(self.grade, nan=resemblance.UNGRADED))
        return learner(measurements.features, lesson, int(self.rng.integers(2**31)), self.found_before)


def joined(*lessons: Lesson) -> Lesson:
    return Lesson(*map(np.concatenate, zip(*lessons, strict=True)))


def _as_evidence(lesson: Lesson) -> Lesson:
    """A sample that stands for many rows keeps their proportions, but proves no more than its own rows do."""
    weight = lesson.weight
    return lesson._replace(weight=weight * min(1.0, weight.sum() / max(weight @ weight, 1e-12)))


def _ranking(log_odds: Array, opinions: Array, opinion: Opinion) -> Ranking:
    return Ranking.build(log_odds, opinions, opinion.values, opinion.shares, opinion.about())


def _standardised(shares: Array, anomalies: int) -> Array:
    """(anomalies, terms), as inputs of the classifier of like holes."""
    shares = shares.astype(np.float32)
    if shares.size:
        shares = ((shares - shares.mean(axis=0)) / (shares.std(axis=0) + 1e-6)).clip(-4, 4)
    return padded(shares, anomalies, 0)


def _plain_lesson(evidence: Evidence) -> Lesson:
    """Labels that no model has smoothed, since soft ones cannot show a pipeline that nothing knows yet.

    They are the holes dug or, before there are enough, whether the expert put an anomaly in the top third.
    """
    graded, found = evidence.undug, evidence.truth[evidence.dug].sum()
    if min(found, len(evidence.dug) - found) >= _FEWEST_TO_SCOUT or not len(graded):
        return _as_evidence(evidence.sample(evidence.dug, evidence.truth, _MOST_ROWS))
    graded = np.flatnonzero(np.isfinite(evidence.grade) & (evidence.weight > 0))
    rows = np.sort(evidence.rng.permutation(graded)[:_MOST_ROWS])
    grade = evidence.grade[rows]
    return Lesson(
        rows,
        1.0 * (grade > min(np.quantile(grade, 2 / 3), np.nextafter(grade.max(), -np.inf))),
        np.ones(len(rows)),
    )


def paper(state: State, measurements: Measurements, learners: Learners) -> Ranking:
    """Thresholded grades stand in for truth, with three classes of weight. The learner's word is final."""
    evidence = Evidence(state)
    lesson = joined(
        evidence.sample(evidence.dug, evidence.truth, _MOST_ROWS),
        evidence.sample(evidence.undug, (evidence.margin >= 0).astype(float), _MOST_ROWS),
    )
    opinion = evidence.teach(learners.each_round, measurements, lesson)
    log_odds = np.nan_to_num(opinion.log_odds).clip(-20, 20)
    return _ranking(log_odds, np.column_stack([evidence.grade, log_odds, np.nan * log_odds]), opinion)


def default(state: State, measurements: Measurements, learners: Learners) -> Ranking:
    """Soft grades that fade as truth arrives, and a blend that is judged on predictions made beforehand."""
    evidence = Evidence(state)
    evidence.weight /= state.rules.truth_weight  # one hole is one row of evidence, whatever the scale
    dug, scouted = evidence.dug, state.ranking.about.get("scouted")
    terms = _standardised(state.ranking.shares, len(state.ids))
    if learners.scout and (scouted is None or len(dug) > _SCOUTED_AGAIN * scouted):
        leads, scouted = evidence.teach(learners.scout, measurements, _plain_lesson(evidence)), len(dug)
        fresh = [term not in evidence.found_before for term in leads.terms]
        terms = np.hstack([terms, _standardised(leads.shares[:, fresh], len(state.ids))])
        evidence.found_before = list(dict.fromkeys(leads.terms + evidence.found_before))
    similar, judgement = resemblance.log_odds(
        measurements,
        terms,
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
    lesson = joined(_as_evidence(evidence.sample(dug, evidence.truth, _MOST_ROWS)), soft)
    opinion = evidence.teach(learners.each_round, measurements, lesson)
    # The program cannot see what the expert sees beyond the measurements, so that is added to its opinion.
    # One that has found nothing has no vote, and is not blamed later for having none.
    learnt = np.nan_to_num(opinion.log_odds).clip(-7, 5)
    learnt = learnt + judgement if opinion.terms and np.ptp(learnt) else similar
    opinions = np.column_stack([np.where(np.isnan(evidence.grade), similar, evidence.grade), learnt, similar])
    level, trust = _blend(state)
    ranking = _ranking(level + opinions @ trust, opinions, opinion)
    ranking.about["scouted"] = scouted
    ranking.about["blend"] = dict(
        zip(("level", *OPINIONS), np.round([level, *trust], 3).tolist(), strict=True)
    )
    return ranking


def _blend(state: State) -> tuple[float, Array]:
    """Recalibrate on what each source said before each dig, so that none is rewarded for memorising."""
    past = [state.results[row] for row in state.digs.rows.tolist()]
    past = [result for result in past if None not in (result.opinions or [None])]
    if not past:
        return 0.0, _TRUST
    said, truth = np.array([r.opinions for r in past]), np.array([r.outcome == TARGET for r in past])
    basis = (said - _PIVOT) @ _LEEWAY.T
    fitted = resemblance.most_probable(basis, truth, np.ones(len(past)), said @ _TRUST, _LEVEL_LEEWAY)
    change = fitted[1:] @ _LEEWAY
    return float(fitted[0] - _PIVOT * change.sum()), _TRUST + change


def distil(state: State, measurements: Measurements, search: Learner) -> Model:
    """One program over the measurements alone: from the truth where known, and else from the ranking."""
    evidence = Evidence(state)
    evidence.weight /= state.rules.truth_weight
    evidence.weight[evidence.undug] = Rules.confident_weight
    lesson = joined(
        evidence.sample(evidence.dug, evidence.truth, _MOST_ROWS),
        evidence.sample(evidence.undug, state.probability, _MOST_ROWS),
    )
    lesson = _as_evidence(lesson)
    model = search(measurements.features, lesson, state.layout["seed"], evidence.found_before).model
    assert model is not None
    return replace(model, facts={"holes dug": len(evidence.dug), "targets found": state.found})


METHODS: dict[str, Callable[[State, Measurements, Learners], Ranking]] = {"default": default, "paper": paper}


def rank(
    state: State,
    measurements: Measurements,
    learners: Learners,
    library: Callable[[], Library],
    progress: Callable[[float], None],
) -> Ranking:
    """One round: the site's method, then its standing rules and what the digs say of an earlier model."""

    def reporting(*lesson: Any) -> Opinion:
        progress(0.3)
        opinion = learners.each_round(*lesson)
        progress(0.9)
        return opinion

    progress(0.0)
    ranking = METHODS[state.rules.method](state, measurements, learners._replace(each_round=reporting))
    if always := state.rules.always:
        ranking = replace(ranking, rule=standing.first_that_holds(state, measurements.table, library()))
    ranking.about.update(always=always, misfits=transfer.refuted(state))
    progress(1.0)
    return ranking


def try_out(learner: Learner, measurements: Measurements) -> None:
    """Let the learner refuse what it has been told now, and not in the middle of the site's work."""
    rows = np.resize(measurements.sample, max(len(measurements.sample), 2))
    learner(measurements.features, Lesson(rows, np.arange(len(rows)) % 2.0, np.ones(len(rows))), 0, ())
