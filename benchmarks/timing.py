"""Every user-facing path, timed over a grid of simulated tables."""

from __future__ import annotations

import itertools
import math
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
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
    rng = np.random.default_rng(0)

    def steps() -> None:
        for _ in range(ENV_STEPS):
            _, _, terminated, truncated, _ = env.step(
                rng.choice(np.flatnonzero(env.unwrapped.action_masks()))
            )
            if terminated or truncated:
                env.reset()

    return steps


def dig_round(table: Table, folder: Path) -> Work:
    """Record the first batch's results, retrain, and list the next batch."""
    from compose.dig import Costs, DigProject

    frame = table.X.assign(id=np.arange(len(table.y)).astype(str), expert=table.expert)
    path = Path(tempfile.mkdtemp(dir=folder), "site.db")
    site = DigProject.create(path, frame, id="id", expert="expert", costs=Costs(dig=200, miss=5000))
    results = {hole: bool(table.y[int(hole)]) for hole in site.next(BATCH)["id"]}

    def one_round() -> None:
        site.record(results)
        site.next(BATCH, past_stop=True)

    return one_round


def paths(folder: Path) -> dict[str, Callable[[Table], Work]]:
    return {
        "Fit": fit,
        "Forest fit": forest_fit,
        "Predict": lambda table: partial(table.model.predict_proba, table.X),
        "Forest predict": lambda table: partial(table.forest.predict_proba, table.X),
        "Trace": lambda table: partial(table.model.trace, table.X),
        "Explain": lambda table: partial(table.model.explain, table.X),
        "Export": lambda table: partial(table.model.export, "c"),
        "Env step": env_step,
        "Dig round": partial(dig_round, folder=folder),
    }


PRODUCES = {"Fit": "model", "Forest fit": "forest"}
NEEDS = {"Forest predict": "forest"} | dict.fromkeys(["Predict", "Trace", "Explain", "Export"], "model")


def _per_unit(path: str, timing: Timing, shape: tuple[int, int]) -> Timing:
    """Scale a timing to one step of the environment, or to a whole forest."""
    factor = TREES / trees_timed(*shape) if path.startswith("Forest") else 1
    if factor > 1 and timing.outcome == "measured":
        timing = replace(timing, outcome="scaled")
    factor /= ENV_STEPS if path == "Env step" else 1
    return replace(
        timing, seconds=timing.seconds and timing.seconds * factor, cpu=timing.cpu and timing.cpu * factor
    )


def _warm_up(work: dict[str, Callable[[Table], Work]]) -> None:
    table = simulate(200, 10)
    for path, prepare in work.items():
        value = prepare(table)()
        table = replace(table, **{PRODUCES[path]: value}) if path in PRODUCES else table


def measure(quick: bool) -> list[dict[str, Any]]:
    cells: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as folder:
        work = paths(Path(folder))
        _warm_up(work)
        too_slow: dict[str, list[tuple[int, int]]] = {path: [] for path in work}
        for rows, columns in QUICK_SHAPES if quick else SHAPES:
            table = simulate(rows, columns)
            for path, prepare in work.items():
                hopeless = any(rows >= r and columns >= c for r, c in too_slow[path])
                if hopeless or (path in NEEDS and getattr(table, NEEDS[path]) is None):
                    timing = Timing("skipped")
                else:
                    cap = FIT_CAP if path == "Fit" else CAP
                    timing = time_capped(partial(prepare, table), cap, path in PRODUCES, path != "Dig round")
                if timing.outcome in ("capped", "skipped"):
                    too_slow[path].append((rows, columns))
                if path in PRODUCES:
                    table = replace(table, **{PRODUCES[path]: timing.value})
                timing = _per_unit(path, timing, (rows, columns))
                cells.append({"path": path, "rows": rows, "columns": columns, **vars(timing), "value": None})
                print(
                    f"  {rows} x {columns}, {path}: {timing.outcome} {timing.seconds or 0:.3g} s",
                    file=sys.stderr,
                )
    return cells
