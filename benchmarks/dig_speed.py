"""Time and memory of the dig loop, as parts of benchmarks.dig."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compose.dig import DigProject

COMMANDS = {
    "init": ["init", "new.db", "survey.csv", "--expert", "expert"],
    "status": ["status", "site.db"],
    "log": ["log", "site.db"],
    "report": ["report", "site.db"],
    "record": ["record", "site.db", "0=target", "--correct"],
    "next": ["next", "site.db", "--past-stop"],
    "add": ["add", "site.db", "survey.csv", "--resurvey"],
    "undo": ["undo", "site.db"],
}


def survey(rows: int, columns: int = 20) -> tuple[pd.DataFrame, dict[str, bool]]:
    """A simulated site, about a tenth of it targets."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)).round(4)
    truth = X[:, 0] + X[:, 1] * X[:, 2] + rng.logistic(0, 0.4, rows) > 2
    frame = pd.DataFrame(X).add_prefix("m").assign(expert=(1 / (1 + np.exp(2 - X[:, 0]))).round(2))
    frame.insert(0, "id", [str(row) for row in range(rows)])
    return frame, dict(zip(frame["id"], truth.tolist(), strict=True))


def dig(site: DigProject, truth: dict[str, bool], holes: int) -> None:
    site.record({id: truth[id] for id in site.next(holes, past_stop=True)["id"]})
    site.status()


def command(arguments: list[str], folder: str) -> dict[str, float]:
    """One run of the installed command: wall and CPU seconds, and peak megabytes."""
    # The peak that the system reports starts from the parent's size, so a small parent stands between.
    relay = (
        "import resource, subprocess, sys, time; began = time.perf_counter()\n"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)\n"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN)\n"
        "print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    program = shutil.which("compose", path=os.path.dirname(sys.executable)) or "compose"
    output = subprocess.check_output([sys.executable, "-c", relay, program, "dig", *arguments], cwd=folder)
    wall, cpu, peak = map(float, output.split())
    return {"wall": wall, "cpu": cpu, "megabytes": peak / (2**20 if sys.platform == "darwin" else 2**10)}


def speed(options: argparse.Namespace) -> tuple[dict[str, Any], list[Any]]:
    """A round (next, record, status) on a freshly opened site a fifth dug, `status`, and a large `init`."""
    figures, checks = {}, []
    for rows, limit in [(1000, 0.5), (100_000, 3)][: 1 if options.quick else 2]:
        frame, truth = survey(rows)
        with tempfile.TemporaryDirectory() as folder:
            path, times = Path(folder, "site.db"), []
            dig(DigProject.create(path, frame, expert="expert"), truth, rows // 5)
            for _ in range(3):
                wall, cpu = time.perf_counter(), time.process_time()
                dig(DigProject.open(path), truth, 20)
                times.append({"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu})
            status = pd.DataFrame(command(COMMANDS["status"], folder) for _ in range(5)).median().to_dict()
        figures[str(rows)] = {"round": (one := pd.DataFrame(times).median().to_dict()), "status": status}
        checks.append((f"seconds for a round at {rows:,} (CPU {one['cpu']:.2f})", one["wall"], "<=", limit))
        checks.append(
            (f"seconds for status at {rows:,} (CPU {status['cpu']:.2f})", status["wall"], "<=", 0.5)
        )
    if not options.quick:
        with tempfile.TemporaryDirectory() as folder:
            survey(1_000_000)[0].to_csv(Path(folder, "survey.csv"), index=False)
            figures["init"] = init = command(COMMANDS["init"], folder)
        checks.append((f"seconds for init at 1,000,000 (CPU {init['cpu']:.2f})", init["wall"], "<=", 10))
    return figures, checks


def _commands(rows: int, columns: int, entries: int) -> pd.DataFrame:
    frame, truth = survey(rows, columns)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "survey.csv"), index=False)
        DigProject.create(Path(folder, "site.db"), frame, expert="expert")
        site = DigProject.open(Path(folder, "site.db"), learner="logistic")  # to make a long log quickly
        for _ in range(entries // 2):
            dig(site, truth, 4)
        return pd.DataFrame({name: command(arguments, folder) for name, arguments in COMMANDS.items()}).T


def scaling(options: argparse.Namespace) -> tuple[dict[str, Any], list[Any]]:
    """Each command with ten times the rows, columns or log of a site of 10,000 by 20 with 100 entries."""
    rows, entries = (500, 4) if options.quick else (10_000, 100)
    usual = _commands(rows, 20, entries)
    figures, checks = {"usual": usual.to_dict("index")}, []
    larger = {
        "rows": (10 * rows, 20, entries),
        "columns": (rows, 200, entries),
        "log": (rows, 20, 10 * entries),
    }
    for name, size in list(larger.items())[: 1 if options.quick else 3]:
        figures[name] = (measured := _commands(*size)).to_dict("index")
        for unit in ("cpu", "megabytes"):
            ratio = measured[unit] / usual[unit]
            checks.append(
                (f"ten times the {name}: worst ratio of {unit} ({ratio.idxmax()})", ratio.max(), "<=", 10)
            )
    return figures, checks
