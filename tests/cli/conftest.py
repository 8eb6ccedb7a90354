import json
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from compose.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def compose(capsys, monkeypatch, tmp_path):
    """Run the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["compose", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def patients(compose):
    """Simulated patients, written to patients.csv. Dose per weight and the ward decide who falls ill."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": [f"{i:04d}" for i in rng.permutation(240)],
            "Daily dose": rng.uniform(10, 90, 240).round(1),
            "weight": rng.uniform(50, 100, 240).round(1),
            "ward": rng.choice(["east", "west", "007"], 240),
            "noise": rng.normal(size=240).round(3),
            "seen": (pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(240), "D")).strftime("%d/%m/%Y"),
        }
    )
    log_odds = 8 * (frame["Daily dose"] / frame["weight"] - 0.9) + 4 * (frame["ward"] == "007")
    frame["state"] = np.where(log_odds + rng.logistic(size=240) > 0, "ill", "well")
    frame.to_csv("patients.csv", index=False)
    return frame


@pytest.fixture
def fit(compose, patients):
    """A quick `compose fit`, saved as model.json."""

    def run(options="", *more, table="patients.csv"):
        return compose(f"fit {table} --target state --effort 0.05 --cv 0 -o model.json {options}", *more)

    return run
