"""Compose behind the same face as the rivals."""

from __future__ import annotations

from typing import Any

from benchmarks.rivals import Fitted, Floats, Labels
from compose import ComposeClassifier


def compose(X: Floats, y: Labels, seed: int, **settings: Any) -> Fitted:
    model = ComposeClassifier(random_state=seed, **settings).fit(X, y)
    return Fitted(lambda rows: model.predict_proba(rows)[:, 1], str(model.program_), model.search_.candidates)
