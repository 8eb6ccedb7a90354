"""One round's belief about every anomaly, with enough detail to give reasons without the learner."""

from __future__ import annotations

import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compose.dig.equations import Array, expit

OPINIONS = GRADE, LEARNER, RESEMBLANCE = "grade", "program", "similar holes"
NO_LEARNER = "grades alone"  # stands for the learner while its examples are all of one class


@dataclass(frozen=True, eq=False)
class Ranking:
    log_odds: Array  # (anomalies,)
    opinions: Array  # (anomalies, OPINIONS): the log-odds that each source gives alone; NaN for none
    top_terms: Array  # (anomalies, at most 2): the terms that move each anomaly most
    top_shares: Array  # the same shape: how far, in log-odds from the site's average
    about: dict[str, Any] = field(default_factory=dict)  # learner, formula, legend, terms, weights

    @classmethod
    def blank(cls) -> Ranking:
        return cls(np.empty(0), np.empty((0, len(OPINIONS))), np.empty((0, 0)), np.empty((0, 0)))

    @classmethod
    def build(cls, log_odds: Array, opinions: Array, shares: Array, about: dict[str, Any]) -> Ranking:
        """`shares` is (anomalies, terms). Values are rounded here, so a stored ranking decides alike."""
        shares = np.clip(shares, -1e3, 1e3)
        shares = shares - shares.mean(axis=0)
        top = np.argsort(-np.abs(shares), axis=1)[:, :2]
        return cls(
            log_odds.astype(np.float32),
            opinions.astype(np.float16),
            top.astype(np.uint16),
            np.take_along_axis(shares, top, axis=1).astype(np.float16),
            about,
        )

    @property
    def probability(self) -> Array:
        return expit(self.log_odds.astype(np.float64))

    def opinion(self, source: str, anomalies: int) -> Array:
        """One source's log-odds, with NaN for the anomalies that came after this round."""
        known = self.opinions[:, OPINIONS.index(source)].astype(np.float64)
        return np.concatenate([known, np.full(anomalies - len(known), np.nan)])

    def reasons(self, row: int) -> str:
        """What the learner and the holes dug so far say about one anomaly."""
        if row >= len(self.log_odds):
            return "not ranked yet"
        _, learner, resemblance = expit(np.nan_to_num(self.opinions[row].astype(float), nan=-np.inf))
        learner *= self.about["learner"] != NO_LEARNER
        terms = zip(self.top_terms[row].tolist(), self.top_shares[row].tolist(), strict=True)
        drivers = [f"{share:+.1f} from {self.about['terms'][i]}" for i, share in terms if abs(share) >= 0.05]
        name = LEARNER if self.about["formula"] else self.about["learner"]
        said = [f"{name} {learner:.2f}" + (f" ({', '.join(drivers)})" if drivers else "")] if learner else []
        return "; ".join(said + ([f"{RESEMBLANCE} {resemblance:.2f}"] if resemblance else []))

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        for array in (self.log_odds, self.opinions, self.top_terms, self.top_shares):
            np.save(buffer, array, allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, about: dict[str, Any]) -> Ranking:
        buffer = io.BytesIO(data)
        log_odds, opinions, terms, shares = (np.load(buffer, allow_pickle=False) for _ in range(4))
        return cls(log_odds, opinions, terms, shares, about)
