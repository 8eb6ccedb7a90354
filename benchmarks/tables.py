"""Time the reader and `compose predict` beside pandas, on simulated files of a million rows.

Run `python -m benchmarks.tables` on a quiet machine. Every figure is the best of a few fresh processes.
Memory is the growth of the peak resident size during the read, which needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from compose import ComposeClassifier
from compose.tables.write import write_table

COLUMNS = 20
_READ = """
import json, re, sys, time
import pandas
from compose.tables import delimited, read

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

before, wall, cpu = peak(), time.perf_counter(), time.process_time()
{reader}(sys.argv[1])
print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu, peak() - before]))
"""
_ROUND_TRIP = "import sys, pandas; pandas.read_csv(sys.argv[1]).to_csv(sys.argv[2], index=False)"
_COMPOSE = "from compose.cli.main import main; main()"


def tables(rows: int) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    exact = pd.DataFrame(rng.normal(size=(rows, COLUMNS))).add_prefix("v")
    mixed = exact.round(2).assign(
        v17=rng.integers(0, 500, rows),
        v18=exact["v18"].round(2).mask(rng.random(rows) < 0.1),
        v19=rng.choice(["north", "south", "east", "west"], rows),
    )
    return {"17 digits": exact, "4 decimals": exact.round(4), "mixed": mixed}


def python(*arguments: object) -> tuple[str, float, float]:
    """What it prints, and the seconds that it takes: by the clock, and of CPU."""
    began, used = time.perf_counter(), sum(os.times()[2:4])
    command = [sys.executable, "-c", *map(str, arguments)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return printed, time.perf_counter() - began, sum(os.times()[2:4]) - used


def measure(frame: pd.DataFrame, folder: Path, repeats: int, predicting: bool) -> dict[str, float]:
    table, model, output = folder / "table.csv", folder / "model.json", folder / "out.csv"
    write_table(frame, table)
    figures = {"MB": table.stat().st_size / 1e6}
    for name, reader in {"compose": "read.read_table", "pandas": "pandas.read_csv"}.items():
        runs = [json.loads(python(_READ.format(reader=reader), table)[0]) for _ in range(repeats)]
        wall, cpu, memory = np.min(runs, axis=0)
        figures |= {
            f"{name} s": wall,
            f"{name} CPU s": cpu,
            f"{name} memory/size": memory / table.stat().st_size,
        }
    if predicting:
        head = frame.head(500)
        ComposeClassifier(effort=0.1).fit(head, head["v0"] * head["v1"] + head["v2"] > 0).save(model)
        for name, command in {
            "predict": (_COMPOSE, "predict", model, table, "-o", output),
            "pandas read and write": (_ROUND_TRIP, table, output),
        }.items():
            _, figures[f"{name} s"], figures[f"{name} CPU s"] = python(*command)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--read-only", action="store_true", help="skip `compose predict` and its rival")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = {
            name: measure(frame, Path(folder), options.repeats, not options.read_only)
            for name, frame in tables(options.rows).items()
        }
    print(f"pandas {pd.__version__}\n{pd.DataFrame(results).round(2)}")


if __name__ == "__main__":
    main()
