"""Points scores of five conditions on the 29 tables, beside FasterRisk: `python -m benchmarks.points`.

FasterRisk is slow and pins old libraries, so its results are stored. To measure it again, install
`fasterrisk` in an environment of its own and add `--fasterrisk PATH/TO/ITS/python`.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.tasks import TABLES, table, thin_split
from compose import ComposeClassifier

CONDITIONS = 5
STORED = Path(__file__).with_name("points_fasterrisk.json")

Learner = Callable[[pd.DataFrame, Any, pd.DataFrame], dict[str, Any]]


def compose(train: pd.DataFrame, labels: Any, test: pd.DataFrame) -> dict[str, Any]:
    began = time.process_time()
    fitted = ComposeClassifier(points=CONDITIONS).fit(train, labels)
    return {"seconds": time.process_time() - began, "probability": fitted.predict_proba(test)[:, 1]}


def fasterrisk(python: str, train: pd.DataFrame, labels: Any, test: pd.DataFrame) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        split = Path(folder, "split.npz")
        np.savez(split, train=train.to_numpy(), labels=labels, test=test.to_numpy())
        command = [python, str(Path(__file__).with_name("points_rival.py")), str(split), str(CONDITIONS)]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def measure(learner: Learner, seed: int = 0) -> dict[str, dict[str, float]]:
    results = {}
    for name in TABLES:
        train, test, labels, truth = thin_split(*table(name), seed)
        fitted = learner(train, labels, test)
        results[name] = {
            "auc": round(roc_auc_score(truth, fitted["probability"]), 4),
            "log_loss": round(log_loss(truth, fitted["probability"]), 4),
            "seconds": round(fitted["seconds"], 3),
        }
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fasterrisk", metavar="PYTHON", help="measure FasterRisk again, with this Python")
    if python := parser.parse_args().fasterrisk:
        STORED.write_text(json.dumps(measure(partial(fasterrisk, python)), indent=1) + "\n")
    train, test, labels, _ = thin_split(*table(TABLES[0]), 0)
    compose(train, labels, test)  # untimed, so that imports are not charged
    results = {"Compose": measure(compose), "FasterRisk": json.loads(STORED.read_text())}
    both = pd.concat({name: pd.DataFrame(rows).T for name, rows in results.items()}, axis=1)
    print(pd.concat([both, both.agg(["mean", "median"])]).round(3).to_string())
    lead = both["Compose", "auc"] - both["FasterRisk", "auc"]
    print(f"Lead in AUC: {lead.mean():+.4f}, standard error {lead.sem():.4f}; ahead on {(lead > 0).sum()}")


if __name__ == "__main__":
    main()
