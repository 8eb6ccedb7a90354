"""Why an anomaly is dug or left: what speaks for and against it, and the dug holes most like it.

Each weight is in log-odds, against a typical anomaly on the stop line. So the weights add up to the
anomaly's distance from the line, and the heavier side is the side of the decision.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from compose.dig import grades, space, stopping, words
from compose.dig.equations import Array, logit
from compose.dig.ranking import GRADE, LEARNER, OPINIONS
from compose.dig.state import (
    EMPTY,
    GRADED_HIGH,
    OUTCOMES,
    RANDOM,
    RECHECK,
    TARGET,
    UNLIKE,
    VARIED,
    VERIFYING,
    State,
)

UNREADABLE = "no usable measurements, so always dug"
_FLAGS = {
    "unreadable": UNREADABLE,
    "forced": "forced by review",
    RECHECK: "to be rechecked",
    "postponed": "postponed",
    "suspect": "suspect measurements",
}
_PURPOSES = {
    RANDOM: "drawn at random from below the line",
    VERIFYING: "drawn at random for verification",
    UNLIKE: "unlike any hole dug",
    VARIED: "chosen for variety, since there are no grades or finds to learn from",
    GRADED_HIGH: "near the top of the expert's order",
}
_SLIGHT = 0.05  # log-odds too small to mention
_ON_A_SHEET, _LIKE_ON_A_SHEET, _LIKE = 3, 3, 5  # reasons on each side, and like holes; `explain` has more
_SAMPLE = 20_000  # anomalies from which the typical one is found
_MOST_PAIRS = 2e8  # of an anomaly and a hole; an export that would compare more takes the latest holes


class Reason(NamedTuple):
    text: str
    weight: float  # for digging if positive


class Like(NamedTuple):
    id: str
    result: str
    kind: str

    def __str__(self) -> str:
        return f"{self.id} ({', '.join(filter(None, self[1:]))})"


@dataclass(frozen=True)
class Explanation:
    """One anomaly, by today's ranking."""

    id: str
    result: str
    decision: str
    probability: float
    line: float
    reasons: list[Reason]  # heaviest first
    measurements: dict[str, Any]  # those that the program reads
    like: list[Like]  # closest first
    listed: str  # the reasons given before it was dug, or on its list
    notes: list[str]

    def __str__(self) -> str:
        sections = {
            "For digging": [f"{r.weight:+.1f}  {r.text}" for r in self.reasons if r.weight > 0],
            "Against": [f"{r.weight:+.1f}  {r.text}" for r in self.reasons if r.weight < 0],
            "Measured": [f"{name} = {value}" for name, value in self.measurements.items()],
            "The dug holes most like it": list(map(str, self.like)),
            "Said beforehand": [self.listed] * bool(self.listed),
            "Notes": self.notes,
        }
        parts = ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]
        scale = ["Weights are in log-odds, against a typical anomaly on the stop line."] * bool(self.reasons)
        return "\n\n".join([f"{self.id}: {self.decision}", *parts, *scale])


class Reasons:
    """Without the site's measurements, the like holes are left out."""

    def __init__(self, state: State, measurements: space.Measurements | None = None) -> None:
        self.state, self.measurements, self.ranking = state, measurements, state.ranking
        self.terms: list[str] = state.ranking.about.get("terms", [])

    def _parts(self, rows: Array | slice) -> Array:
        """(rows, parts) that add up to the log-odds: each term, the grade, and the rest."""
        weights = self.ranking.about["weights"]
        grade = np.nan_to_num(self.ranking.opinions[rows, OPINIONS.index(GRADE)].astype(float))
        parts = np.column_stack(
            [weights[LEARNER] * self.ranking.shares[rows].astype(float), weights[GRADE] * grade]
        )
        return np.column_stack([parts, self.ranking.log_odds[rows] - parts.sum(axis=1)])

    @cached_property
    def _sample(self) -> slice:
        return slice(None, None, len(self.ranking.log_odds) // _SAMPLE + 1)

    @cached_property
    def _usual_line(self) -> float:
        """In log-odds. It is a median, so that a hole at the site's own prices has no reason in its costs."""
        return float(logit(np.median(self.state.line)))

    @cached_property
    def _typical(self) -> Array:
        """The parts of an anomaly on the line: between the means of those just above and just below it."""
        parts = self._parts(self._sample)
        height = parts.sum(axis=1) - self._usual_line
        sides = [side for side in (height <= 0, height > 0) if side.any()]
        means = np.array([np.average(parts[side], 0, np.exp(-3 * np.abs(height[side]))) for side in sides])
        return np.array([np.interp(self._usual_line, means.sum(axis=1), part) for part in means.T])

    @cached_property
    def _is_test(self) -> list[bool]:
        return [bool(np.isin(values, (0, 1)).all()) for values in self.ranking.values[self._sample].T]

    def _weights(self, rows: Array) -> Array:
        usual = self._usual_line
        site = np.full(len(rows), self._typical.sum() - usual)
        return np.column_stack(
            [self._parts(rows) - self._typical, site, usual - logit(self.state.line[rows])]
        )

    def _text(self, row: int, part: int) -> str:
        if part < len(self.terms):
            term, value = self.terms[part], float(self.ranking.values[row, part])
            if self._is_test[part]:
                return f"{term} is {'true' if value else 'false'}"
            return term if value != value else f"{term} is {value:.3g}"  # an undefined term has no value
        if part == len(self.terms):
            return f"grade {given}" if (given := grades.as_given(self.state, row)) else "no grade"
        return ("anomalies that measure alike", "the site's rate of targets", "its own costs")[
            part - len(self.terms) - 1
        ]

    def _weighed(self, weights: list[float]) -> list[tuple[int, float]]:
        """The parts that count, heaviest first. The grade is always among them."""
        kept = [(i, w) for i, w in enumerate(weights) if abs(w) >= _SLIGHT or i == len(self.terms)]
        graded = bool(self.state.layout["assessments"])
        return sorted(
            (part for part in kept if graded or part[0] != len(self.terms)), key=lambda p: -abs(p[1])
        )

    def _like(self, rows: Array, most: int) -> list[list[Like]]:
        state, ranked = self.state, len(self.ranking.log_odds)
        usable = state.having(EMPTY, TARGET) & ~state.flags["unreadable"]
        dug = [row for row in state.results if row < ranked and usable[row]]
        if self.measurements is None or not dug or not len(rows):
            return [[] for _ in rows]
        dug = dug[-int(_MOST_PAIRS / len(rows)) - 1 :]
        # Alike in what the program looks at, and in the measurements as a whole, in equal parts.
        shares, points = space.unit(self.ranking.shares.astype(np.float32)), self.measurements.points
        these, others = (np.hstack([points[at], shares[at]]) for at in (rows, dug))
        closest = space.nearest(these, others, most + 1)[0]
        named = {i: (state.ids[dug[i]], state.results[dug[i]]) for i in np.unique(closest).tolist()}
        holes = {i: Like(id, result.outcome, words.kind_of(result)) for i, (id, result) in named.items()}
        return [
            [holes[i] for i in near if dug[i] != row][:most]
            for row, near in zip(rows.tolist(), closest.tolist(), strict=True)
        ]

    def _overruled(self, row: int, purpose: str) -> list[str]:
        said = [_PURPOSES[purpose]] if purpose else []
        said += [text for name, text in _FLAGS.items() if self.state.flags[name][row]]
        if row < len(self.ranking.rule) and (rule := self.ranking.rule[row]) >= 0:
            said.append(f"always dug where {self.ranking.about['always'][rule]}")
        return said

    def _can_weigh(self, row: int) -> bool:
        return row < len(self.ranking.log_odds) and not self.state.flags["unreadable"][row]

    def in_short(self, rows: Sequence[int], purposes: Sequence[str] = ()) -> list[str]:
        """One line for each row, for a sheet. The side that decides comes first."""
        weighed = np.array([row for row in rows if self._can_weigh(row)], np.intp)
        known = zip(self._weights(weighed).tolist(), self._like(weighed, _LIKE_ON_A_SHEET), strict=True)
        lines = []
        for row, purpose in zip(rows, purposes or [""] * len(rows), strict=True):
            said = self._overruled(row, purpose)
            if self._can_weigh(row):
                weights, like = next(known)
                parts, sides = self._weighed(weights), [("for", 1), ("against", -1)]
                for label, sign in sides[:: 1 if sum(weights) > 0 else -1]:
                    side = [(i, w) for i, w in parts if (w > 0) == (sign > 0)][:_ON_A_SHEET]
                    texts = [f"{self._text(row, i)} ({w:+.1f})" for i, w in side]
                    said += [f"{label}: {', '.join(texts)}"] * bool(texts)
                said += [f"most like: {', '.join(map(str, like))}"] * bool(like)
            lines.append("; ".join(said or ["not ranked yet"]))
        return lines

    def in_full(self, row: int) -> Explanation:
        state, reasons, like = self.state, [], []
        assert self.measurements is not None
        if self._can_weigh(row):
            like = self._like(np.array([row]), _LIKE)[0]
            for part, weight in self._weighed(self._weights(np.array([row]))[0].tolist()):
                reasons.append(Reason(self._text(row, part) + self._standing(row, part), round(weight, 3)))
        result, line = state.results.get(row), state.listed.get(row, {})
        read = self.measurements.table.iloc[row][self.ranking.about.get("inputs", [])]
        return Explanation(
            id=state.ids[row],
            result=OUTCOMES[state.outcomes[row]],
            decision=self._decision(row),
            probability=float(state.probability[row]),
            line=float(state.line[row]),
            reasons=reasons,
            measurements={name: v if isinstance(v, str) else float(f"{v:.6g}") for name, v in read.items()},
            like=like,
            listed=result.reasons if result else line.get("reasons", "") * (row in state.out),
            notes=notes(state, row),
        )

    def _standing(self, row: int, part: int) -> str:
        if (
            part >= len(self.terms)
            or self._is_test[part]
            or np.isnan(value := self.ranking.values[row, part])
        ):
            return ""
        below, above = (np.mean(side(self.ranking.values[:, part], value)) for side in (np.less, np.greater))
        return (
            f", higher than {below:.0%} of the site"
            if below > above
            else f", lower than {above:.0%} of the site"
        )

    def _decision(self, row: int) -> str:
        state = self.state
        probability, line = state.probability[row], state.line[row]
        where = "above" if probability > line else "below"
        side = f"a probability of {probability:.3g}, {where} its line of {line:.3g}"
        if result := state.results.get(row):
            found = ", ".join(filter(None, (result.outcome, words.kind_of(result))))
            before = (
                ""
                if result.probability is None
                else f" Beforehand its probability was {result.probability:.3g}."
            )
            return f"{found}.{before} Today's ranking gives it {side}."
        high = state.rules.method != "paper" and probability <= line and stopping.graded_high(state)[row]
        purpose = state.out.get(row, {}).get("purpose", GRADED_HIGH * bool(high))
        due = probability > line or purpose or row in state.out or stopping.mandatory(state)[row]
        return (
            "; ".join([f"{'dig' if due else 'leave'}. It has {side}", *self._overruled(row, purpose)]) + "."
        )


def notes(state: State, row: int) -> list[str]:
    """All that crews have written about one anomaly."""
    return list(dict.fromkeys(r.result.note for r in state.remarks.get(row, ()) if r.result.note))
