"""Fit one learner to a list of cases, in the learner's own environment: `worker JOB ANSWER`.

It is given no test labels, and needs nothing beyond NumPy and the learner.
"""

from __future__ import annotations

import json
import pickle
import pkgutil
import sys
import time
import warnings
from pathlib import Path


def main(job: Path, answer: Path) -> None:
    warnings.simplefilter("ignore")
    learner, cases = pickle.loads(job.read_bytes())
    fit = pkgutil.resolve_name(f"benchmarks.{learner.fit}")

    # One untimed fit first, so that no learner is charged for imports or compilation.
    X, y, _, seed = cases[0]
    fit(X, y, seed, **learner.scaled(0.05).settings)

    fits = []
    for X, y, X_test, seed in cases:
        cpu, wall = time.process_time(), time.perf_counter()
        fitted = fit(X, y, seed, **learner.settings)
        fits.append(
            {
                "seconds": time.process_time() - cpu,
                "wall": time.perf_counter() - wall,
                "formula": fitted.formula,
                "candidates": fitted.candidates,
                "probability": fitted.probability(X_test).tolist(),
            }
        )
    answer.write_text(json.dumps(fits))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
