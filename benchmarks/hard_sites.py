"""Sites on which a stop is easily wrong.

Each function gives (table with `target`, options for DigProject.create).
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from benchmarks import pipelines, sensor
from compose import ComposeClassifier
from compose.dig import Assessment
from compose.ordnance import VECTORS, simulate_site

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def minefield(field):
    """A real field (2 to 29), graded by a model of field 1. From field 16 on, that model misleads."""
    fields = pd.read_csv(DATA / "landmine_radar.csv.gz")
    first, table = (fields[fields.field == number].drop(columns="field") for number in (1, field))
    measured = list(first.filter(regex=r"^f\d"))
    grade = ComposeClassifier().fit(first[measured], first.target).predict_proba(table[measured])[:, 1]
    return table.assign(expert=grade), {"expert": "expert"}


def second_kind(seed):
    """Simulated: 40 targets that the expert knows, and 8 of another kind, apart on two other columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000, 6))
    X[:40, :2] += 2.5
    X[40:48, 2:4] = rng.normal(3.5, 0.3, (8, 2))
    grade = expit(1.5 * (X[:, 0] + X[:, 1]) - 5 + rng.normal(0, 0.7, 1000)).round(2).clip(0.01, 0.99)
    table = pd.DataFrame(X).add_prefix("f").assign(expert=grade, target=1 * (np.arange(1000) < 48))
    return table.sample(frac=1, random_state=seed, ignore_index=True).rename_axis("id").reset_index(), {
        "expert": "expert"
    }


def scarce(seed):
    """Simulated ordnance, with one anomaly in a hundred a target."""
    return simulate_site(1500, seed=seed, target_share=0.01), {
        "expert": "expert",
        "primitives": "uxo",
        "vectors": VECTORS,
    }


def seismic(seed):
    """Real shifts in a coal mine, where many targets look like clutter."""
    table = pd.read_csv(DATA / "seismic_bumps.csv").sample(800, random_state=seed)
    return table, {"expert": Assessment(column="expert", scale="score")}


CASES = {minefield: range(2, 30), second_kind: range(10), scarce: range(10), seismic: range(10)}


def recorded(family, seed):
    """Simulated recordings of pipelines.py, a tenth targets. The expert sees the right pipeline, dimly."""
    table, y, vectors, formula = pipelines.task(family, seed, 1080, seed)
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(np.r_[np.flatnonzero(y)[:60], np.flatnonzero(1 - y)])
    table, y = table.iloc[chosen].reset_index(drop=True), y[chosen]
    seen = eval(formula, vars(sensor), {name: table.filter(regex=f"^{name}_").to_numpy() for name in vectors})
    seen = ndtri(pd.Series(seen).rank() / (len(y) + 1)) * np.sign(np.corrcoef(seen, y)[0, 1])
    grade = expit(0.5 * seen + rng.normal(0, 1, len(y)) - 2.5).round(2).clip(0.01, 0.99)
    options = {"expert": "expert", "primitives": ["arithmetic", sensor], "vectors": vectors}
    return table.assign(expert=grade, target=y).rename_axis("id").reset_index(), options


def seeded(seed):
    """Simulated: 60 seeds and 3 targets stand well apart, and a fourth target looks like clutter."""
    rng = np.random.default_rng(seed)
    position = rng.permutation(500)
    X = rng.normal(size=(500, 3)) + 4.0 * (position < 63)[:, None]
    grade = expit(1.5 * X[:, 0] - 3 + rng.normal(size=500))
    table = pd.DataFrame(X, columns=list("abc")).assign(
        expert=grade, seed=position < 60, target=1 * (position < 64)
    )
    return table.rename_axis("id").reset_index(), {"expert": "expert", "qc": "seed"}
