"""One round's belief about every anomaly, with enough detail to give reasons without the learner."""

from __future__ import annotations

import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compose.dig.equations import Array, expit

OPINIONS = GRADE, LEARNER, RESEMBLANCE = "grade", "program", "similar holes"
NO_LEARNER = "grades alone"  # stands for the learner while its examples are all of one class
_SLOPE_ROWS = 2000  # ample for two slopes


@dataclass(frozen=True, eq=False)
class Ranking:
    log_odds: Array  # (anomalies,)
    opinions: Array  # (anomalies, OPINIONS): the log-odds that each source gives alone; NaN for none
    values: Array  # (anomalies, terms): each of the program's terms; NaN where it is undefined
    shares: Array  # the same shape: what each term adds to the program, against the site's average
    rule: Array  # (anomalies,): the first standing rule that holds, or -1
    about: dict[str, Any] = field(default_factory=dict)  # learner, formula, legend, terms, weights

    @classmethod
    def blank(cls) -> Ranking:
        nothing = np.empty((0, 0))
        return cls(np.empty(0), np.empty((0, len(OPINIONS))), nothing, nothing, np.empty(0, np.int16))

    @classmethod
    def build(
        cls, log_odds: Array, opinions: Array, values: Array, shares: Array, about: dict[str, Any]
    ) -> Ranking:
        """Numbers are rounded here, so that a stored ranking decides alike."""
        shares = shares.clip(-1e3, 1e3)
        return cls(
            log_odds.astype(np.float32),
            opinions.astype(np.float16),
            values.clip(-1e38, 1e38).astype(np.float32),
            (shares - shares.mean(axis=0)).astype(np.float16),
            np.full(len(log_odds), -1, np.int16),
            about | {"weights": _slopes(log_odds, opinions, shares)},
        )

    @property
    def probability(self) -> Array:
        return expit(self.log_odds)

    def opinion(self, source: str, anomalies: int) -> Array:
        """One source's log-odds, with NaN for the anomalies that came after this round."""
        return padded(self.opinions[:, OPINIONS.index(source)].astype(np.float64), anomalies, np.nan)

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        for array in (self.log_odds, self.opinions, self.values, self.shares, self.rule):
            np.save(buffer, array, allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, about: dict[str, Any]) -> Ranking:
        buffer = io.BytesIO(data)
        log_odds, opinions, third, fourth = (np.load(buffer, allow_pickle=False) for _ in range(4))
        if about.get("format") != 1:
            return cls(log_odds, opinions, third, fourth, np.load(buffer, allow_pickle=False), about)
        # Format 1 kept no values, and only the positions and shares of each anomaly's two strongest terms.
        shares = np.zeros((len(log_odds), len(about["terms"])))
        np.put_along_axis(shares, third.astype(np.intp), fourth, axis=1)
        return cls.build(log_odds, opinions, np.nan * shares, shares, about)


def _slopes(log_odds: Array, opinions: Array, shares: Array) -> dict[str, float]:
    """How far the log-odds follow the grade and the program, by least squares. The rest is local."""
    rows = slice(None, None, len(log_odds) // _SLOPE_ROWS + 1)
    grade = np.nan_to_num(opinions[rows, OPINIONS.index(GRADE)].astype(float))
    sources = np.column_stack([grade, shares[rows].sum(axis=1).clip(-30, 30)])
    target = log_odds[rows] - log_odds[rows].mean()
    slopes = np.linalg.lstsq(sources - sources.mean(axis=0), target, rcond=1e-6)[0]
    return dict(zip((GRADE, LEARNER), slopes.round(3).tolist(), strict=True))


def padded(array: Array, anomalies: int, fill: float) -> Array:
    """A ranking's array, with `fill` for the anomalies that came after its round."""
    return np.concatenate([array, np.full((anomalies - len(array), *array.shape[1:]), fill, array.dtype)])
