"""The side-by-side comparison: the same cases for every learner, scored in one place."""

from __future__ import annotations

import json
import pickle
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks import fresh_laws, fresh_pipelines, laws, pipelines, sensor, tasks
from benchmarks.analysis import LAW_RECOVERED
from benchmarks.environments import ROOT, interpreter, one_thread
from benchmarks.fresh_rules import FRESH, fresh
from benchmarks.learners import LEARNERS, Learner
from benchmarks.rivals import Floats, Labels
from benchmarks.store import Store
from compose import Library

TRAINING_ROWS = 200
TEST_ROWS = 5000
NOISES = (0.0, 0.05)
QUICK_TABLES = ("haberman", "pima", "wdbc")


@dataclass(frozen=True)
class Case:
    task: str
    seed: int
    noise: float
    X: Floats
    y: Labels
    X_test: Floats
    y_test: Labels
    goal: float | None = None  # the test AUC that solves a pipeline


def _case(
    task: str, seed: int, noise: float, X: pd.DataFrame, y: Labels, X_test: pd.DataFrame, y_test: Labels
) -> Case:
    return Case(task, seed, noise, np.ascontiguousarray(X), y, np.ascontiguousarray(X_test), y_test)


def table_cases(quick: bool) -> list[Case]:
    cases = []
    for name in QUICK_TABLES if quick else tasks.TABLES:
        table = tasks.table(name)
        for seed in (0,) if quick else (0, 1, 2):
            X, X_test, y, y_test = tasks.thin_split(*table, seed)
            cases.append(_case(name, seed, 0.0, X, y, X_test, y_test))
    return cases


def rule_cases(
    names: Iterable[str], draw: Callable[..., tuple[pd.DataFrame, Labels]], quick: bool
) -> list[Case]:
    """Train on seeds 1 and 2 of each rule, with and without noise, and test on clean rows of seed 0."""
    return [
        _case(name, seed, noise, *draw(name, seed, TRAINING_ROWS, noise), *draw(name, 0, TEST_ROWS))
        for name in list(names)[:: 6 if quick else 1]
        for noise in NOISES
        for seed in ((1,) if quick else (1, 2))
    ]


def pipeline_cases(families: dict[str, Any], instances: int) -> list[Case]:
    """A task is solved within 0.03 of the test AUC of the engineer's own formula."""
    cases = []
    for family, instance in product(families, range(instances)):
        X, y, vectors, formula = pipelines.task(family, instance, 100, 0, families)
        X_test, y_test, _, _ = pipelines.task(family, instance, 600, 99, families)
        channels = {name: X_test.filter(regex=f"^{name}_").to_numpy() for name in vectors}
        own = roc_auc_score(y_test, eval(formula, dict(Library(sensor)), channels))
        case = _case(f"{family} {instance}", 0, 0.0, X, y, X_test, y_test)
        cases.append(replace(case, goal=max(own, 1 - own) - 0.03))
    return cases


def law_cases(table: pd.DataFrame) -> list[Case]:
    draw = partial(laws.task, table=table)
    return [_case(name, 0, 0.0, *draw(name, 500, 0), *draw(name, 10_000, 99)) for name in table.index]


def score(case: Case, probability: Floats) -> dict[str, float]:
    """Score test probabilities. Where a formula is undefined, it is given the training share of ones."""
    probability = np.where(np.isfinite(probability), probability, case.y.mean())
    return {
        "auc": float(roc_auc_score(case.y_test, probability)),
        "log_loss": float(log_loss(case.y_test, probability.clip(0.001, 0.999))),
        "accuracy": float(np.mean((probability > 0.5) == case.y_test)),
    }


def measure(learner: Learner, cases: list[Case]) -> list[dict[str, Any]]:
    """Fit a learner to every case in one process of its own, and return a row for each."""
    with tempfile.TemporaryDirectory() as folder:
        job, answer = Path(folder, "job.pickle"), Path(folder, "answer.json")
        job.write_bytes(pickle.dumps((learner, [(c.X, c.y, c.X_test, c.seed) for c in cases])))
        command: list[str | Path] = [interpreter(learner.environment), "-m", "benchmarks.worker", job, answer]
        subprocess.run(command, check=True, cwd=ROOT, env=one_thread())
        fits = json.loads(answer.read_text())
    return [
        {
            "task": case.task,
            "seed": case.seed,
            "noise": case.noise,
            "goal": case.goal,
            **score(case, np.array(fit.pop("probability"))),
            "size": tasks.formula_size(fit["formula"]) if fit["formula"] else None,
            **fit,
        }
        for case, fit in zip(cases, fits, strict=True)
    ]


@cache
def cases_of(part: str, quick: bool) -> list[Case]:
    if part == "tables":
        return table_cases(quick)
    if part == "pipelines":
        return pipeline_cases(pipelines.FAMILIES, 5)[:: 20 if quick else 1]
    if part == "fresh-pipelines":
        return pipeline_cases(fresh_pipelines.FAMILIES, 2)[:: 8 if quick else 1]
    if part.endswith("laws"):
        table = laws.equations() if part == "laws" else fresh_laws.LAWS
        return law_cases(table[:: len(table) // 2 if quick else 1])
    return (
        rule_cases(FRESH, fresh, quick)
        if part == "fresh"
        else rule_cases(tasks.PLANTED, tasks.planted, quick)
    )


def run(part: str, name: str, store: Store, quick: bool) -> list[dict[str, Any]]:
    """Measure one learner on one part. A quick run gives budgeted learners a twentieth of their budget."""
    learner, cases = LEARNERS[name], cases_of(part, quick)
    earlier = store.rows(part, learner.after) if learner.after else []
    recovered = [row for row in earlier if row["accuracy"] >= LAW_RECOVERED]
    cases = [case for case in cases if all(case.task != row["task"] for row in recovered)]
    return recovered + (measure(learner.scaled(0.05) if quick else learner, cases) if cases else [])
