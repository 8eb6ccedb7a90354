"""Accuracy and speed on recordings, beside aeon's MiniRocket in the same run.

    python -m benchmarks.recordings FOLDER [--rival-python PYTHON] [--no-limit]
    python -m benchmarks.recordings --checks

FOLDER holds .npz files with the training rows `X`, their labels `y`, the test rows `T` and their labels `t`.
MiniRocket runs in PYTHON, which must have aeon. Times are CPU seconds on one core, after a warm-up fit.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

# Settings were chosen on these alone.
TUNING = {
    *("ArrowHead", "Beef", "BeetleFly", "CBF", "Computers", "ECG200", "GunPoint", "Ham", "Lightning7"),
    *("MoteStrain", "ShapeletSim", "SonyAIBORobotSurface1"),
}
ONE_CORE = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


def learner(name: str) -> Any:
    if name == "MiniRocket":
        from aeon.classification.convolution_based import MiniRocketClassifier

        return MiniRocketClassifier(random_state=0)
    from compose import ComposeClassifier

    return ComposeClassifier("signal", max_nodes=None if name == "no limit" else 50)


def timed(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    began = time.process_time()
    return job(*arguments), time.process_time() - began


def measure(name: str, folder: Path) -> Iterator[tuple[str, list[float]]]:
    """For each set: the accuracy, and the seconds to fit and to predict."""
    for number, path in enumerate(sorted(folder.glob("*.npz"))):
        X, y, T, t = (np.load(path)[key] for key in "XyTt")
        if not number:  # labels out of order take a fit down every path
            for labels in (y, np.sort(y)[np.arange(len(y)) * 7 % len(y)]):
                learner(name).fit(X[:, None], labels).predict(T[:2, None])
        model, fitting = timed(learner(name).fit, X[:, None], y)
        predicted, predicting = timed(model.predict, T[:, None])
        yield path.stem, [float((predicted == t).mean()), fitting, predicting]


def compare(folder: Path, pythons: dict[str, str]) -> None:
    results = {}
    for name, python in pythons.items():
        command = [python, __file__, str(folder), "--only", name]
        done = subprocess.run(command, env=os.environ | ONE_CORE, check=True, stdout=subprocess.PIPE)
        results[name] = json.loads(done.stdout)
    sets = list(results["Compose"])
    parts = {
        "Tuning sets": [s for s in sets if s in TUNING],
        "Other sets": [s for s in sets if s not in TUNING],
    }
    print(f"{'accuracy, fit, prediction':26}", *(f"{name:>22}" for name in results))
    for title, members in ({name: [name] for name in sets} | parts | {"All": sets}).items():
        tables = (np.array([own[name] for name in members]) for own in results.values() if members)
        cells = (
            "{:8.3f}{:6.2f}{:8.4f}".format(own[:, 0].mean(), *np.median(own[:, 1:], 0)) for own in tables
        )
        print(f"{title:26}", *cells)


def hidden_shape(rows: int, length: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Simulated: random walks, of which every second holds one wiggle, anywhere."""
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    X = rng.normal(size=(rows, 1, length)).cumsum(axis=2)
    for row, start in zip(X[1::2], rng.integers(length - 24, size=rows), strict=False):
        row[0, start : start + 24] += 5 * np.sin(np.linspace(0, 4 * np.pi, 24))
    return X, y


def checks(walks: int) -> None:
    from sklearn.datasets import load_digits
    from sklearn.model_selection import cross_val_score, train_test_split

    from compose import ComposeClassifier

    digits, scores = load_digits(), []
    for seed in range(10, 20):
        X, T, y, t = train_test_split(digits.images, digits.target, train_size=200, random_state=seed)
        scores.append(ComposeClassifier("image").fit(X, y).score(T, t))
    print(f"Digits from 200 rows, over ten splits: {np.mean(scores):.3f}")
    for rows, length in ((100, 200), (1000, 200), (100, 2000)):
        model, seconds = timed(learner("Compose").fit, *hidden_shape(rows, length, 0))
        tracemalloc.start()
        learner("Compose").fit(*hidden_shape(rows, length, 0))
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        accuracy = model.score(*hidden_shape(400, length, 1))
        print(f"A hidden shape in {rows} rows of {length}: {accuracy:.3f}, {seconds:.2f} s, {peak:.0f} MB")
    noise = [np.random.default_rng(seed).normal(size=(40, 1, 128)).cumsum(axis=2) for seed in range(walks)]
    labels = np.arange(40) % 2
    nothing = sum(not learner("Compose").fit(X, labels).search_.found for X in noise)
    areas = [cross_val_score(learner("Compose"), X, labels, cv=4, scoring="roc_auc") for X in noise[::10]]
    print(f"Random labels: nothing found in {nothing} of {walks}; cross-validated AUC {np.mean(areas):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--rival-python", metavar="PYTHON")
    parser.add_argument("--no-limit", action="store_true", help="also fit without a size limit")
    parser.add_argument(
        "--checks", type=int, nargs="?", const=100, metavar="WALKS", help="digits, growth, noise"
    )
    parser.add_argument("--only", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.only:
        print(json.dumps(dict(measure(given.only, given.folder))))
    elif given.checks:
        checks(given.checks)
    elif given.folder and any(given.folder.glob("*.npz")):
        pythons = {"Compose": sys.executable, "no limit": given.no_limit and sys.executable}
        compare(given.folder, {n: p for n, p in (pythons | {"MiniRocket": given.rival_python}).items() if p})
    else:
        parser.error("give a folder of .npz files, or --checks")


if __name__ == "__main__":
    main()
