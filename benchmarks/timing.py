"""Every user-facing path, timed over a grid of simulated tables."""

from __future__ import annotations

import contextlib
import itertools
import math
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.capped import Timing, Work, time_capped
from benchmarks.tasks import Labels

# A million rows by 2,000 columns would be 16 GB.
SHAPES = (
    *itertools.product((200, 2000, 20_000), (10, 100, 2000)),
    *itertools.product((1_000_000,), (10, 20, 100)),
)
QUICK_SHAPES = ((200, 10), (2000, 10))
FIT_CAP, CAP = 60.0, 12.0  # seconds
TREES = 300
BATCH = 20
ENV_STEPS = 20


@dataclass(frozen=True)
class Table:
    X: pd.DataFrame
    y: Labels
    expert: Any  # a noisy view of the true probability
    model: Any = None
    forest: Any = None


def simulate(rows: int, columns: int) -> Table:
    """Noisy labels, about one in six positive, from a ratio, a product, a threshold and a plain column."""
    rng = np.random.default_rng(0)
    values = rng.uniform(0.5, 5, (columns, rows))
    a, b, c, d, e, f = values[:6]
    log_odds = 1.5 * np.log(a / b) + 0.8 * (c - 2.75) * (d - 2.75) + 1.5 * np.maximum(e, 3) - 0.6 * f - 6
    y = (rng.random(rows) < expit(log_odds)).astype(np.int64)
    X = pd.DataFrame(values.T, columns=[f"x{i}" for i in range(columns)], copy=False)
    return Table(X, y, expit(0.5 * log_odds + rng.normal(-0.7, 1, rows)).round(2).clip(0.01, 0.99))


def fit(table: Table) -> Work:
    from compose import ComposeClassifier

    return lambda: ComposeClassifier().fit(table.X, table.y)


def trees_timed(rows: int, columns: int) -> int:
    """Trees are independent, so a few of them time a forest that would take minutes."""
    return min(TREES, math.ceil(1e6 / (rows * math.sqrt(columns))))


def forest_fit(table: Table) -> Work:
    from sklearn.ensemble import RandomForestClassifier

    return lambda: RandomForestClassifier(trees_timed(*table.X.shape), random_state=0).fit(table.X, table.y)


def env_step(table: Table) -> Work:
    """Random legal moves, with the resets that they lead to."""
    import gymnasium

    import compose.envs  # noqa: F401  registers the environments

    env = gymnasium.make("compose/Compose-v0", X=table.X, y=table.y)
    env.reset(seed=0)
    action_masks = env.get_wrapper_attr("action_masks")
    rng = np.random.default_rng(0)

    def steps() -> None:
        for _ in range(ENV_STEPS):
            _, _, terminated, truncated, _ = env.step(rng.choice(np.flatnonzero(action_masks())))
            if terminated or truncated:
                env.reset()

    return steps


def dig_round(table: Table) -> Work:
    """Record the first batch's results, retrain, and list the next batch."""
    from compose.dig import Costs, DigProject

    frame = table.X.assign(id=np.arange(len(table.y)).astype(str), expert=table.expert)
    site = DigProject.create("site.db", frame, id="id", expert="expert", costs=Costs(dig=200, miss=5000))
    results = {hole: bool(table.y[int(hole)]) for hole in site.next(BATCH)["id"]}

    def one_round() -> None:
        site.record(results)
        site.next(BATCH, past_stop=True)

    return one_round


PATHS: dict[str, Callable[[Table], Work]] = {
    "Fit": fit,
    "Forest fit": forest_fit,
    "Predict": lambda table: partial(table.model.predict_proba, table.X),
    "Forest predict": lambda table: partial(table.forest.predict_proba, table.X),
    "Trace": lambda table: partial(table.model.trace, table.X),
    "Explain": lambda table: partial(table.model.explain, table.X, table.y),
    "Export": lambda table: partial(table.model.export, "c"),
    "Env step": env_step,
    "Dig round": dig_round,
}
PRODUCES = {"Fit": "model", "Forest fit": "forest"}
NEEDS = {"Forest predict": "forest"} | dict.fromkeys(["Predict", "Trace", "Explain", "Export"], "model")


def _with_product(table: Table, path: str, value: Any) -> Table:
    return replace(table, **{PRODUCES[path]: value}) if path in PRODUCES else table


def _per_unit(path: str, timing: Timing, rows: int, columns: int) -> Timing:
    """Scale a timing to one step of the environment, or to a whole forest."""
    if timing.seconds is None:
        return timing
    factor = 1 / ENV_STEPS if path == "Env step" else 1.0
    if path.startswith("Forest"):
        factor = TREES / trees_timed(rows, columns)
    outcome = "scaled" if factor > 1 and timing.outcome == "measured" else timing.outcome
    return replace(
        timing, outcome=outcome, seconds=timing.seconds * factor, cpu=timing.cpu and timing.cpu * factor
    )


@cache
def _warm_up() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        table = simulate(200, 10)
        for path, prepare in PATHS.items():
            table = _with_product(table, path, prepare(table)())


class Grid:
    """Times one shape after another, and spares each path the shapes above one that was too slow for it."""

    def __init__(self) -> None:
        self.too_slow: dict[str, list[tuple[int, int]]] = defaultdict(list)

    def _time(self, path: str, table: Table) -> Timing:
        rows, columns = table.X.shape
        hopeless = any(rows >= r and columns >= c for r, c in self.too_slow[path])
        if hopeless or (path in NEEDS and getattr(table, NEEDS[path]) is None):
            return Timing("skipped")
        cap = FIT_CAP if path in ("Fit", "Dig round") else CAP
        timing = time_capped(
            partial(PATHS[path], table), cap, keep=path in PRODUCES, repeat=path != "Dig round"
        )
        if timing.outcome in ("capped", "skipped"):
            self.too_slow[path].append((rows, columns))
        return timing

    def measure(self, rows: int, columns: int) -> list[dict[str, Any]]:
        _warm_up()
        table, cells = simulate(rows, columns), []
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for path in PATHS:
                timing = _per_unit(path, self._time(path, table), rows, columns)
                cell = {"path": path, "rows": rows, "columns": columns, **vars(timing)}
                table = _with_product(table, path, cell.pop("value"))
                cells.append(cell)
        return cells
