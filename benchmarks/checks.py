"""Checks of Compose alone: false discoveries, memory, candidates a second, and a second core's gain."""

from __future__ import annotations

import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import pipelines, sensor, tasks
from benchmarks.compare import QUICK_TABLES, table_cases

Row = dict[str, Any]

LARGE_TABLES = ("cells", "kc1", "page_blocks0", "satimage", "segment0", "spam7")  # over 2,000 rows each
SENSOR = ["arithmetic", sensor]
OWN_PRIMITIVES = str(Path(__file__).with_name("own_primitives.py"))


def _fit(X: Any, y: tasks.Labels, clock: Callable[[], float], **settings: Any) -> tuple[Any, float]:
    from compose import ComposeClassifier

    start = clock()
    return ComposeClassifier(**settings).fit(X, y), clock() - start


def _sample(name: str, rows: int) -> tuple[pd.DataFrame, tasks.Labels]:
    X, y = tasks.table(name)
    chosen = np.random.default_rng(0).choice(len(y), rows, replace=False)
    return X.iloc[chosen], y[chosen]


def shuffled_labels(quick: bool) -> list[Row]:
    cases, fits = table_cases(quick), len(QUICK_TABLES) if quick else 100
    empty = 0
    for seed in range(fits):
        case = cases[seed % len(cases)]
        shuffled = np.random.default_rng(seed).permutation(case.y)
        model, _ = _fit(case.X, shuffled, time.process_time, random_state=seed)
        empty += not model.program_.terms and not model.search_.found
    check = "Shuffled labels: fits that return the intercept and say that nothing was found"
    return [{"check": check, "result": f"{empty} of {fits}"}]


def shuffled_recordings(quick: bool) -> list[Row]:
    fits, empty = 1 if quick else 40, 0
    for seed, family in zip(range(fits), cycle(pipelines.FAMILIES)):
        X, y, vectors, _ = pipelines.task(family, seed, 100, 0)
        shuffled, effort = np.random.default_rng(seed).permutation(y), 0.05 if quick else 1
        model, _ = _fit(X, shuffled, time.process_time, primitives=SENSOR, vectors=vectors, effort=effort)
        empty += not model.program_.terms and not model.search_.found
    return [{"check": "Shuffled labels, on the pipelines' recordings", "result": f"{empty} of {fits}"}]


def _peak_bytes(effort: float) -> int:
    X, y, vectors, _ = pipelines.task("direction", 0, 100, 0)
    shuffled = np.random.default_rng(0).permutation(y)  # so that the search has no reason to stop early
    _fit(X, shuffled, time.process_time, primitives=SENSOR, vectors=vectors, effort=effort)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def memory(quick: bool) -> list[Row]:
    effort = 0.05 if quick else 100
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        peak = fresh.submit(_peak_bytes, effort).result()
    check = f"Peak memory of a process that searches shuffled recordings at effort {effort}"
    return [{"check": check, "result": f"{peak / 2**20:,.0f} MB"}]


def throughput(quick: bool) -> list[Row]:
    found = []
    for rows, whose, primitives in [
        (200, "built-in primitives", "arithmetic"),
        (200, "only a user's primitives", OWN_PRIMITIVES),
        (2000, "built-in primitives", "arithmetic"),
    ]:
        samples = [_sample(name, rows) for name in LARGE_TABLES[: 1 if quick else None]]
        _fit(*samples[0], time.process_time, primitives=primitives, effort=0.1)
        fits = [_fit(*sample, time.process_time, primitives=primitives) for sample in samples]
        rate = sum(model.search_.candidates for model, _ in fits) / sum(seconds for _, seconds in fits)
        check = f"Candidates a CPU second over whole fits, {rows:,} rows, {whose}"
        found.append({"check": check, "result": f"{rate / 1e6:.1f} million"})
    return found


def _two_cores(what: str, X: Any, y: tasks.Labels, repeats: int, effort: float, **settings: Any) -> Row:
    _fit(X, y, time.perf_counter, effort=effort / 3, n_jobs=2, **settings)  # joblib keeps the workers
    seconds: dict[int, list[float]] = {1: [], 2: []}
    results = set()
    for n_jobs in [1, 2] * repeats:
        model, wall = _fit(X, y, time.perf_counter, effort=effort, n_jobs=n_jobs, **settings)
        seconds[n_jobs].append(wall)
        results.add((str(model.program_), model.search_.candidates))
    one, two = map(statistics.median, seconds.values())
    same = "the same program" if len(results) == 1 else "different programs"
    return {
        "check": f"Two cores against one, wall clock, workers already started: {what}, effort {effort}",
        "result": f"{one / two:.2f} times as fast ({one:.1f} s, {two:.1f} s), {same}",
    }


def two_cores(quick: bool) -> list[Row]:
    X, y, vectors, _ = pipelines.task("direction", 0, 100, 0)
    shuffled, effort = np.random.default_rng(0).permutation(y), 0.05 if quick else 3
    return [
        _two_cores("a table", *_sample("satimage", 200), 1 if quick else 3, 2 if quick else 20),
        _two_cores("shuffled recordings", X, shuffled, 1, effort, primitives=SENSOR, vectors=vectors),
    ]


CHECKS = {
    "shuffled": shuffled_labels,
    "shuffled-recordings": shuffled_recordings,
    "memory": memory,
    "throughput": throughput,
    "cores": two_cores,
}
