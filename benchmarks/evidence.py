"""Does a formula claim only what its rows support? Prints the figures of docs/statistics.md.

python -m benchmarks.evidence [part ...]
"""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks import evidence_tasks, tasks
from compose import ComposeClassifier
from compose.model import Model
from compose.primitives.expression import input_names

Figures = Iterator[tuple[str, str]]

SPLITS = range(3)
SEEDS = range(1000, 1120)  # of simulated tables; tuning used those below 100


def _fit(X: pd.DataFrame, y: Any, seed: int = 0) -> Model:
    return ComposeClassifier(random_state=seed).fit(X, y).model_


def _supported(model: Model) -> list[set[str]]:
    """The inputs of each supported term."""
    terms = model.programs[0].terms
    return [set(input_names(term.expression)) for term in terms if term.verdict == "supported"]


def _share(flags: Any) -> str:
    return f"{np.mean(flags):.1%} of {len(flags):,}"


def _tables(noisy: bool) -> Iterator[tuple[Model, float, float]]:
    """Each fit, with its AUC and log loss on the other rows."""
    for name in tasks.TABLES:
        X, y = tasks.table(name)
        for seed in SPLITS:
            table = evidence_tasks.with_noise(X, seed) if noisy else X
            X_train, X_test, y_train, y_test = tasks.thin_split(table, y, seed)
            model = _fit(X_train, y_train, seed)
            p = model.predict_proba(X_test)[:, 1]
            yield model, roc_auc_score(y_test, p), log_loss(y_test, p)


def tables() -> Figures:
    models, aucs, losses = zip(*_tables(noisy=False), strict=True)
    points = [model.frontiers[0][-1] for model in models]
    yield "AUC; median size", f"{np.mean(aucs):.4f}; {np.median([point.size for point in points]):g}"
    means = np.mean([(point.loss, point.expected_loss) for point in points], axis=0)
    yield "Log loss: training, expected, held out", f"{means[0]:.3f}, {means[1]:.3f}, {np.mean(losses):.3f}"


def noise() -> Figures:
    models, aucs, _ = zip(*_tables(noisy=True), strict=True)
    yield "AUC", f"{np.mean(aucs):.4f}"
    used = [name for model in models for name in model.columns_used]
    yield "Columns used that are noise", _share([name.startswith("noise") for name in used])
    terms = [names for model in models for names in _supported(model)]
    yield "Supported terms that hold noise", _share([any(n.startswith("noise") for n in t) for t in terms])


def simulated() -> Figures:
    strong, borderline, noisy, weights = [], [], [], []
    held: dict[str, list[float]] = {"linear": [], "with a product, a bowl or a step": []}
    for seed in SEEDS:
        case = evidence_tasks.simulated(seed)
        model = _fit(case.X, case.y)
        supported, program = _supported(model), model.programs[0]
        noisy += [not names <= case.columns() for names in supported]
        for term, strength in case.strengths.items():
            found = any(case.columns(term) <= names for names in supported)
            strong += [found] * int(strength >= 4)
            borderline += [found] * int(4 <= strength < 5)
        low, high = model.predict_interval(case.new)
        list(held.values())[seed % 2].append(((low[:, 1] <= case.truth) & (case.truth <= high[:, 1])).mean())
        for term, (lowest, highest) in zip(program.terms, program.intervals(), strict=True):
            if seed % 2 == 0 and term.expression.size == 1:
                weights.append(lowest <= case.weights.get(term.expression.name, 0) <= highest)
    yield "Planted terms of 4 standard errors or more that are supported", _share(strong)
    yield "Those of 4 to 5", _share(borderline)
    yield "Supported terms that hold an unplanted column", _share(noisy)
    yield "Rows whose interval holds the true probability", f"{np.mean(list(held.values())):.1%}"
    yield from ((f"  {kind}", f"{np.mean(shares):.1%}") for kind, shares in held.items())
    yield "Plain columns whose interval holds the true weight, on linear tables", _share(weights)


def exact() -> Figures:
    cases = map(evidence_tasks.exact_rule, SEEDS)
    models = ((_fit(X, y), X, y, columns) for X, y, columns in cases)
    alone = [set(m.columns_used) <= columns and (m.predict(X) == y).all() for m, X, y, columns in models]
    yield "Exact rules that come out flawless, with no other column", _share(alone)


def flawless() -> Figures:
    rates = []
    for name in tasks.PLANTED:
        (X, y), (X_test, y_test) = tasks.planted(name, 5, 500), tasks.planted(name, 6, 20_000)
        model = _fit(X, y)
        if (model.predict(X) == y).all():
            rates.append(
                (model.predict_proba(X_test).min(axis=1).mean(), (model.predict(X_test) != y_test).mean())
            )
    yield (
        "Flawless rules, on new rows: errors expected, and made",
        "{:.2%}, {:.2%}".format(*np.mean(rates, 0)),
    )


def _timed(learner: Any, X: pd.DataFrame, y: Any) -> float:
    start = time.process_time()
    learner.fit(X, y)
    return time.process_time() - start


def classes() -> Figures:
    X_test, y_test = evidence_tasks.tiny_classes(0, 100)
    right = [
        (_fit(*evidence_tasks.tiny_classes(seed, 4)).predict(X_test) == y_test).mean() for seed in SEEDS[:10]
    ]
    yield "Eight classes of four rows: accuracy", f"{np.mean(right):.3f}"
    results = []
    for name in evidence_tasks.MULTICLASS:
        X, y = evidence_tasks.multiclass(name)
        for seed in SPLITS:
            X_train, X_test, y_train, y_test = tasks.thin_split(X, y, seed)
            ours, forest = (
                ComposeClassifier(random_state=seed),
                RandomForestClassifier(300, random_state=seed),
            )
            two = _timed(ours, X_train, y_train == np.bincount(y).argmax())
            seconds = _timed(ours, X_train, y_train)
            results.append(
                (ours.score(X_test, y_test), forest.fit(X_train, y_train).score(X_test, y_test), seconds, two)
            )
        yield f"  {name}: Compose, forest", "{:.3f}, {:.3f}".format(*np.mean(results[-len(SPLITS) :], axis=0))
    accuracy, rival, seconds, two = np.mean(results, axis=0)
    yield "Ten tables: Compose's accuracy, the forest's", f"{accuracy:.3f}, {rival:.3f}"
    yield "CPU time, in two-class fits of the commonest class against the rest", f"{seconds / two:.1f}"


PARTS: dict[str, Callable[[], Figures]] = {
    part.__name__: part for part in (tables, noise, simulated, exact, flawless, classes)
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # a split may leave a column constant
    for wanted in sys.argv[1:] or PARTS:
        for measure, figure in PARTS[wanted]():
            print(f"{wanted:10}{measure}: {figure}", flush=True)
