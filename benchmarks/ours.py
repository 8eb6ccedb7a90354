"""Compose behind the same face as the rivals."""

from __future__ import annotations

from typing import Any

from benchmarks import sensor
from benchmarks.laws import TRIGONOMETRY
from benchmarks.pipelines import LENGTH
from benchmarks.rivals import Fitted, Floats, Labels
from compose import ComposeClassifier


class FirstPlies:
    """An agent that never plays, so that the finish has only the stock."""

    def play(self, game: Any, rng: Any) -> None:
        pass


def compose(X: Floats, y: Labels, seed: int, **settings: Any) -> Fitted:
    if settings.get("agent") == "first plies":
        settings["agent"] = FirstPlies()
    model = ComposeClassifier(random_state=seed, **settings).fit(X, y)
    return Fitted(lambda rows: model.predict_proba(rows)[:, 1], str(model.program_), model.search_.candidates)


def on_laws(X: Floats, y: Labels, seed: int, **settings: Any) -> Fitted:
    return compose(X, y, seed, primitives=["arithmetic", *TRIGONOMETRY], **settings)


def on_recordings(X: Floats, y: Labels, seed: int, **settings: Any) -> Fitted:
    starts = range(0, X.shape[1], LENGTH)
    vectors = {name: range(start, start + LENGTH) for name, start in zip("ab", starts, strict=False)}
    return compose(X, y, seed, primitives=["arithmetic", sensor], vectors=vectors, **settings)
