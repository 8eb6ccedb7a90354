"""The dig loop beside its rivals, in one run: python -m benchmarks.dig [PART...] [--quick].

Each part prints its checks, and keeps its figures in benchmarks/results/dig.json.
"""

import argparse
import json
import platform
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from benchmarks import dig_speed, hard_sites, pipelines
from benchmarks.sites import SITES, empty_share, relative_cost, site
from benchmarks.tasks import table
from compose.dig import DigProject
from compose.dig.replay import Run, by_grade, play
from compose.ordnance import VECTORS, simulate_site

RESULTS = Path(__file__).parent / "results" / "dig.json"
BATCH = 20
REAL = {  # file: the columns that its expert's grade is made of
    "mammographic_mass.csv": [],
    "support2.csv.gz": [],
    "seismic_bumps.csv": ["seismic", "seismoacoustic", "ghazard"],
}

Check = tuple[str, float, str, float]  # what, figure, "<=" or ">=", target
Part = tuple[dict[str, Any], list[Check]]


@contextmanager
def started(frame: pd.DataFrame, **options: Any) -> Iterator[tuple[DigProject, dict[str, bool], Path]]:
    """A site that has never seen the `target` column, its truth by id, and its file."""
    truth = dict(zip(frame["id"].astype(str), frame["target"] == 1, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "site.db")
        yield (
            DigProject.create(path, frame.drop(columns="target"), **{"expert": "expert"} | options),
            truth,
            path,
        )


def until_stop(project: DigProject, truth: dict[str, bool], batch: int = BATCH) -> None:
    while len(holes := project.next(batch)["id"]):
        project.record({id: truth[id] for id in holes})


def scores(run: Run) -> dict[str, float]:
    return {
        "empty_80": empty_share(run.truth, 0.8),
        "empty_95": empty_share(run.truth, 0.95),
        "cost": relative_cost(run.truth, run.stop),
        "recall": run.truth[: run.stop].sum() / run.truth.sum(),
    }


def forest(frame: pd.DataFrame, seed: int) -> Run:
    """A random forest on the holes dug, with the grade as an input; the expert's order until it can learn."""
    X, y = frame.drop(columns=["id", "target"]).to_numpy(), frame["target"].to_numpy()
    p, dug, stop = frame["expert"].to_numpy(), np.empty(0, int), None
    while len(rest := np.setdiff1d(np.arange(len(y)), dug)):
        if 0 < y[dug].sum() < len(dug):
            p = RandomForestClassifier(random_state=seed).fit(X[dug], y[dug]).predict_proba(X)[:, 1]
        rest = rest[np.argsort(-p[rest], kind="stable")]
        stop = len(dug) if stop is None and p[rest[0]] < 0.04 else stop
        if stop is not None and y[dug].sum() >= 0.95 * y.sum():
            break
        dug = np.concatenate([dug, rest[:BATCH]])
    return Run(y[np.concatenate([dug, rest])], np.full(len(y), 200.0), len(y) if stop is None else stop)


def summary(rows: list[dict[str, Any]], by: list[str]) -> pd.DataFrame:
    groups = pd.DataFrame(rows).groupby(by, sort=False)
    means = groups[["empty_80", "empty_95", "cost", "recall"]].mean()
    means = means.assign(worst_cost=groups["cost"].max(), worst_recall=groups["recall"].min())
    print(means.round(3).to_string())
    return means


def ten_sites(
    options: argparse.Namespace, seeds: int | None = None
) -> Iterator[tuple[str, int, pd.DataFrame]]:
    for name in SITES[3:5] if options.quick else SITES:
        print(f"{name}...", file=sys.stderr)
        X, y = table(name)
        for seed in range(1 if options.quick else seeds or 5):
            yield name, seed, site(X, y, seed)


def at_the_stop(project: DigProject, truth: dict[str, bool]) -> dict[str, float]:
    until_stop(project, truth)
    status, targets = project.status(), sum(truth.values())
    (low, high), missed = status.interval, targets - status.found
    return {
        "recall": status.found / targets,
        "cost": (status.spent + missed * project.state.rules.miss_cost) / (status.spent + status.saved),
        "missed": missed,
        "expected": status.expected_remaining,
        "held": low <= missed <= high,
        "width": high - low,
        "width_allowed": max(8, targets / 2),
    }


def hard(options: argparse.Namespace) -> Part:
    """The default's stop on the 58 hard sites."""
    if not (options.data / "landmine_radar.csv.gz").is_file():
        print("Skipped: the real tables are not in the folder given by --data.")
        return {}, []
    rows = []
    for make, cases in hard_sites.CASES.items():
        for case in cases[: 1 if options.quick else None]:
            frame, told = make(case)
            with started(frame, **told) as (project, truth, _):
                rows.append({"kind": make.__name__, "case": case} | at_the_stop(project, truth))
    runs = pd.DataFrame(rows)
    kinds = runs.groupby("kind", sort=False).agg(
        recall=("recall", "mean"),
        least=("recall", "min"),
        below=("recall", lambda recall: (recall < 0.9).sum()),
        cost=("cost", "mean"),
        worst=("cost", "max"),
        held=("held", "mean"),
        width=("width", "median"),
        allowed=("width_allowed", "median"),
    )
    print(kinds.round(3).to_string())
    checks: list[Check] = [
        ("stops below 0.9 recall", kinds["below"].sum(), "<=", 4),
        ("worst cost", kinds["worst"].max(), "<=", 1.1),
    ]
    for kind, row in kinds.iterrows():
        checks += [
            (f"{kind}: mean recall", row["recall"], ">=", 0.96 if kind == "seismic" else 0.97),
            (f"{kind}: the interval held", row["held"], ">=", 0.8),
            (f"{kind}: its median width", row["width"], "<=", row["allowed"]),
        ]
    return {"kinds": kinds.to_dict("index"), "runs": rows}, checks


def sites(options: argparse.Namespace) -> Part:
    """The default and the expert's order, on the ten sites."""
    rows, stops = [], []
    for name, seed, frame in ten_sites(options):
        with started(frame, random_state=seed) as (project, truth, _):
            runs = {"expert": by_grade(project.state, truth)}
            stops.append(at_the_stop(project, truth))
            runs["default"] = play(project, truth, BATCH, recall=0.95)
        rows += [{"site": name, "seed": seed, "method": method} | scores(run) for method, run in runs.items()]
    means, stopped = summary(rows, ["method"]), pd.DataFrame(stops).mean()
    print(stopped.round(3).to_string())
    ours = means.loc["default"]
    return {"means": means.to_dict("index"), "at_the_stop": stopped.to_dict(), "runs": rows}, [
        ("empty holes to 80%, over the expert's", ours.empty_80 / means.empty_80["expert"], "<=", 0.52),
        ("empty holes to 95%, over the expert's", ours.empty_95 / means.empty_95["expert"], "<=", 0.6),
        ("mean cost at the stop", ours.cost, "<=", 0.66),
        ("worst cost at the stop", ours.worst_cost, "<=", 1.05),
        ("mean recall at the stop", ours.recall, ">=", 0.95),
        ("worst recall at the stop", ours.worst_recall, ">=", 0.8),
    ]


def rivals(options: argparse.Namespace) -> Part:
    """The paper's method and a random forest, on the ten sites."""
    rows = []
    for _, seed, frame in ten_sites(options):
        runs = {"forest": forest(frame, seed)}
        for rival, learner in (("paper", None), ("paper, logistic", "logistic")):
            with started(frame, method="paper", learner=learner, random_state=seed) as (project, truth, _):
                runs[rival] = play(project, truth, BATCH, recall=0.95)
        rows += [{"method": method} | scores(run) for method, run in runs.items()]
    return summary(rows, ["method"]).to_dict("index"), []


def recorded(options: argparse.Namespace) -> Part:
    """Sites of simulated recordings: the empty holes to 95% of the targets, with the program and a forest."""
    empty: dict[str, dict[str, int]] = {}
    for family in list(pipelines.FAMILIES)[: 1 if options.quick else None]:
        frame, told = hard_sites.recorded(family, 0)
        for learner in ("compose", "forest"):
            with started(frame, learner=learner, **told) as (project, truth, _):
                hits: list[bool] = []
                while sum(hits) < 0.95 * sum(truth.values()):
                    results = {id: truth[id] for id in project.next(BATCH, past_stop=True)["id"]}
                    project.record(results)
                    hits += results.values()
            last = np.searchsorted(np.cumsum(hits), 0.95 * sum(truth.values()))
            empty.setdefault(family, {})[learner] = hits[:last].count(False)
        print(family, empty[family], flush=True)
    total = pd.DataFrame(empty).sum(axis=1)
    return empty, [("empty holes to 95%, over the forest's", total["compose"] / total["forest"], "<=", 1 / 3)]


def no_program(options: argparse.Namespace) -> Part:
    """The default method on the ten sites, with nothing in the program's place."""
    rows = []
    for _, seed, frame in ten_sites(options):
        with started(frame, learner=DummyClassifier(), random_state=seed) as (project, truth, _):
            rows.append({"learner": "none"} | scores(play(project, truth, BATCH, 0.95)))
    return summary(rows, ["learner"]).to_dict("index"), []


def ordnance(options: argparse.Namespace) -> Part:
    """Simulated ordnance sites: the program, a forest or nothing in its place, and the expert's order."""
    rows = []
    for seed in range(1 if options.quick else 5):
        frame, knowledge = simulate_site(800, seed), {"primitives": ["uxo"], "vectors": VECTORS}
        for name, learner in {"program": None, "none": DummyClassifier(), "forest": "forest"}.items():
            with started(frame, learner=learner, random_state=seed, **knowledge) as (project, truth, _):
                rows.append({"learner": name} | scores(play(project, truth, BATCH, 0.95)))
                expert = by_grade(project.state, truth)
        rows.append({"learner": "expert"} | scores(expert))
    return summary(rows, ["learner"]).to_dict("index"), []


def disguised(seed: int) -> pd.DataFrame:
    """A simulated site of 2,500 anomalies, where 40 of the 500 targets measure exactly like clutter."""
    rng = np.random.default_rng(seed)
    position = rng.permutation(2500)
    X = rng.normal(size=(2500, 3)) + 3.0 * (position < 460)[:, None]
    expert = 1 / (1 + np.exp(3 - 1.5 * X[:, 0] + rng.normal(size=2500)))
    return pd.DataFrame(X, columns=list("abc")).assign(
        id=range(2500), expert=expert, target=1 * (position < 500)
    )


def _statements(label: str, suite: Iterable[tuple[int, pd.DataFrame, dict[str, Any], int]]) -> Part:
    """How often "95% are found" is false. The test holds for any learner, so a quick one is used."""
    false, dug = [], []
    for seed, frame, told, batch in suite:
        options = told | {"learner": "logistic", "recall": 0.95, "random_state": seed}
        with started(frame, **options) as (project, truth, _):
            until_stop(project, truth, batch)
            false.append(project.state.found < 0.95 * (sum(truth.values()) - len(project.seeds())))
            dug.append(len(project.state.results) / len(frame))
    figures = {"runs": len(false), "false": int(sum(false)), "share_dug": float(np.mean(dug))}
    print(label, figures, flush=True)
    return {label: figures}, [(f"false statements in {len(false)} runs, {label}", sum(false), "<=", 15)]


def seeded(options: argparse.Namespace) -> Part:
    """False statements of recall, where 60 seeds could pass for finds."""
    runs = range(4 if options.quick else 200)
    return _statements("sixty seeds", ((seed, *hard_sites.seeded(seed), 40) for seed in runs))


def statement(options: argparse.Namespace) -> Part:
    """False statements of recall, on the ten sites and where some targets measure like clutter."""
    runs = range(4 if options.quick else 200)
    ten = _statements("the ten sites", ((seed, frame, {}, 40) for _, seed, frame in ten_sites(options, 20)))
    hidden = _statements("disguised targets", ((seed, disguised(seed), {}, 200) for seed in runs))
    return ten[0] | hidden[0], ten[1] + hidden[1]


def real_experts(options: argparse.Namespace) -> Part:
    """800-row samples of public tables whose grades came from real experts."""
    rows = []
    for file, grades in REAL.items():
        if not (options.data / file).is_file():
            print(f"Skipped: {file} is not in the folder given by --data.")
            return {}, []
        whole = pd.read_csv(options.data / file).drop(columns=grades)
        for seed in range(1 if options.quick else 5):
            with started(whole.sample(800, random_state=seed), random_state=seed) as (project, truth, _):
                runs = {
                    "expert": by_grade(project.state, truth),
                    "default": play(project, truth, BATCH, 0.95),
                }
            rows += [
                {"table": file.split(".")[0], "method": name} | scores(run) for name, run in runs.items()
            ]
    means = summary(rows, ["method", "table"])
    gaps = (means.loc["default"] - means.loc["expert"])[["empty_80", "empty_95"]]
    checks = [
        (f"{name}: {at} above the expert's", gap, "<=", 0.03) for (name, at), gap in gaps.stack().items()
    ]
    return {" ".join(key): row for key, row in means.to_dict("index").items()}, checks


def bad_experts(options: argparse.Namespace) -> Part:
    """The ten sites with their grades shuffled, and with their order reversed."""
    rows = []
    for _, seed, frame in ten_sites(options, seeds=1):
        grades = frame["expert"].to_numpy()
        backwards = np.sort(grades)[::-1][np.argsort(np.argsort(grades))]
        for kind, spoilt in (
            ("useless", np.random.default_rng(seed).permutation(grades)),
            ("reversed", backwards),
        ):
            with started(frame.assign(expert=spoilt), random_state=seed) as (project, truth, _):
                rows.append({"expert": kind} | scores(play(project, truth, BATCH, recall=0.95)))
    means = summary(rows, ["expert"])
    checks = [
        (f"{kind} expert: worst recall", value, ">=", 0.8) for kind, value in means.worst_recall.items()
    ]
    checks += [(f"{kind} expert: mean cost", value, "<=", 1.0) for kind, value in means.cost.items()]
    return means.to_dict("index"), checks


PARTS: dict[str, Callable[[argparse.Namespace], Part]] = {
    part.__name__: part
    for part in (
        hard,
        sites,
        rivals,
        recorded,
        seeded,
        statement,
        real_experts,
        bad_experts,
        no_program,
        ordnance,
        dig_speed.speed,
        dig_speed.scaling,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="a few runs of each, and nothing is kept")
    parser.add_argument("--data", type=Path, default=hard_sites.DATA, help="the folder of the real tables")
    options = parser.parse_args()
    hard_sites.DATA = options.data
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}")
    for name in options.parts or PARTS:
        print(f"\n{name}: {PARTS[name].__doc__}")
        with threadpool_limits(1):
            figures, checks = PARTS[name](options)
        verdicts = []
        for what, figure, sign, target in checks:
            met = bool(figure <= target if sign == "<=" else figure >= target)
            print(
                f"{'met   ' if met else 'MISSED'} {what}: {figure:.3f} (target {sign} {target:.3g})",
                flush=True,
            )
            verdicts.append(
                {"check": what, "figure": float(figure), "target": f"{sign} {target:.3g}", "met": met}
            )
        if figures and not options.quick:
            kept = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
            kept[name] = {"machine": platform.machine(), "checks": verdicts, "figures": figures}
            rounded = json.loads(json.dumps(kept), parse_float=lambda text: round(float(text), 4))
            RESULTS.parent.mkdir(exist_ok=True)
            RESULTS.write_text(json.dumps(rounded, indent=1) + "\n")


if __name__ == "__main__":
    main()
