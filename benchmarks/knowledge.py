"""Does knowledge pay? The `uxo` library beside a forest, and what units and hints save.

Run `python -m benchmarks.knowledge [ordnance] [laws] [--quick]`.
"""

from __future__ import annotations

import argparse
import re
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks import tasks
from benchmarks.analysis import RECOVERED
from benchmarks.store import RESULTS, Store
from compose import Column, ComposeClassifier
from compose.ordnance import VECTORS, simulate_site

Row = dict[str, Any]
Split = tuple[pd.DataFrame, pd.DataFrame, Any, Any]  # as `thin_split` gives it

# Each physical rule's units for a, b, c, ..., and a hint that is only partly right.
LAWS = {
    "bmi": (("kg", "m"), "a/b"),
    "reynolds": (("kg/m**3", "m/s", "m", "Pa*s"), "a*b/d"),
    "attenuation": (("W", "m", "m"), "exp(-b/c)"),
    "decay_rate": (("V", "V", "s", "s"), "log(a/b)"),
    "gravity": (("kg", "kg", "m", "m"), "a*b/abs(c - d)"),
    "distance": (("m", "m", "m", "m"), "(a - b)**2"),
}
EFFORTS = 2.0 ** np.arange(-9, 3)


def _forest(seed: int) -> RandomForestClassifier:
    return RandomForestClassifier(300, random_state=seed)


def _scored(learner: Any, split: Split) -> Row:
    X, X_test, y, y_test = split
    start = time.process_time()
    learner.fit(X, y)
    row = {"seconds": time.process_time() - start}
    row["auc"] = roc_auc_score(y_test, learner.predict_proba(X_test)[:, 1])
    if isinstance(learner, ComposeClassifier):
        row |= {"size": learner.program_.size, "formula": str(learner.program_)}
    return row


def ordnance(quick: bool) -> Iterator[Row]:
    """Learn from dig records, errors included; score against the truth of another site, failed fits included.

    The labels hold targets at the site's own 5%, or at 20%, as when training digs are chosen to hit some.
    """
    for seed in range(2 if quick else 20):
        test = simulate_site(4000, 10_000 + seed)
        for share in (0.05, 0.2):
            for name, labels, learner in [
                ("compose, uxo", 50, ComposeClassifier("uxo", vectors=VECTORS, random_state=seed)),
                ("forest", 50, _forest(seed)),
                ("forest", 200, _forest(seed)),
            ]:
                dug = simulate_site(labels, seed, target_share=share, details=True)
                split = (dug.filter(regex=r"^L\d_"), test.filter(regex=r"^L\d_"), dug.recorded, test.target)
                yield {"share": share, "learner": f"{name}, {labels} labels", "seed": seed} | _scored(
                    learner, split
                )


def statements(rule: str, X: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """The classifier's arguments for each kind of knowledge. A wrong hint is the whole rule, misplaced."""
    units, hint = LAWS[rule]
    roles = tasks._rng(rule, 3).permutation(X.shape[1])  # an unused column copies an input's range and unit
    ordered = X.columns[roles.argsort()]

    def over(formula: str, skip: int) -> str:
        return re.sub(r"\b[a-d]\b", lambda letter: ordered[skip + "abcd".index(letter[0])], formula)

    return {
        "nothing": {},
        "units": {"columns": {name: Column(unit=units[i % len(units)]) for i, name in enumerate(ordered)}},
        "partial hint": {"hints": [over(hint, 0)]},
        "wrong hint": {"hints": [over(tasks.PLANTED[rule].formula, len(units))]},
    }


def laws(quick: bool) -> Iterator[Row]:
    """Double the effort until the rule is recovered. If it never is, the last fit's candidates count."""
    for rule in list(LAWS)[:2] if quick else LAWS:
        fresh = tasks.planted(rule, 1000, 5000)
        for seed in range(1 if quick else 5):
            X, y = tasks.planted(rule, seed, 200)
            for name, settings in statements(rule, X).items():
                learner = ComposeClassifier(random_state=seed, **settings)
                row = {
                    "rule": rule,
                    "knowledge": name,
                    "seed": seed,
                    "accuracy": learner.fit(X, y).score(*fresh),
                }
                for effort in EFFORTS if name != "wrong hint" else ():
                    row["recovered"] = learner.set_params(effort=effort).fit(X, y).score(*fresh) >= RECOVERED
                    row["candidates"] = learner.search_.candidates
                    if row["recovered"]:
                        break
                yield row


def summary(part: str, rows: pd.DataFrame) -> str:
    if part == "ordnance":
        errors = (1 - rows.auc).groupby([rows.learner, rows.share]).agg(["mean", "sem"]).unstack()
        return f"1 - AUC, by the share of targets among the labels\n{errors.round(4)}"
    logs = np.log(rows.candidates).groupby([rows.rule, rows.knowledge]).mean().unstack().dropna(axis=1)
    logs.loc["all"] = logs.mean()
    outcomes = rows.astype({"recovered": float}).groupby("knowledge")[["recovered", "accuracy"]]
    return (
        f"Candidates to recovery, geometric mean\n{np.exp(logs).round().astype(int)}\n"
        f"Share recovered at some effort, and accuracy at the default effort\n{outcomes.mean().round(4)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.knowledge", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="ordnance, laws; default: all")
    parser.add_argument("--quick", action="store_true", help="a few cases, kept apart from the real results")
    options = parser.parse_args()
    quick = options.quick
    parts = {"ordnance": ordnance(quick), "laws": laws(quick)}
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part is called {min(unknown)!r}; choose from {', '.join(parts)}")
    ComposeClassifier(effort=0.1).fit(*tasks.planted("xor", 0, 200))  # compiles the kernels
    for part in options.parts or parts:
        with threadpool_limits(1):
            rows = list(parts[part])
        Store(RESULTS / "quick" if quick else RESULTS).save("knowledge", part, rows)
        print(f"\n{summary(part, pd.DataFrame(rows))}", flush=True)


if __name__ == "__main__":
    main()
