"""Whole-process times of the command line on small and large tables, from the first ever run onwards."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.timing import FIT_CAP, simulate
from compose.tables.write import write_table

SHAPES = ((200, 10), (20_000, 100), (1_000_000, 20))
FIT = "fit table.csv --target target --ignore id --ignore expert --cv 0 -o model.json"
INIT = "dig init site.db anomalies.csv --id id --expert expert --dig-cost 200 --miss-cost 5000"

# label, arguments, and whether running it again does the same work
COMMANDS = (
    ("`compose fit --cv 0`, first ever run", FIT, False),
    ("`compose fit --cv 0`", FIT, True),
    ("`compose --help`", "--help", True),
    ("`compose predict`", "predict model.json table.csv -o predicted.csv", True),
    ("`compose explain -o page.html`", "explain model.json table.csv -o page.html", True),
    ("`compose export --to c`", "export model.json --to c", True),
    ("`compose dig init`", INIT, False),
    ("`compose dig next`", "dig next site.db", False),
    ("`compose dig status`", "dig status site.db", True),
)


def _run(arguments: str, folder: str) -> tuple[float, float]:
    """Wall-clock and CPU seconds. Compiled kernels are cached in `folder`, so the first run finds none."""
    command: list[str | Path] = [Path(sys.executable).with_name("compose"), *arguments.split()]
    variables = {**os.environ, "NUMBA_CACHE_DIR": folder}
    wall, before = time.perf_counter(), os.times()
    done = subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, timeout=2 * FIT_CAP
    )
    wall, after = time.perf_counter() - wall, os.times()
    if done.returncode:
        raise SystemExit(f"compose {arguments} failed:\n{done.stderr}")
    return wall, after.children_user + after.children_system - before.children_user - before.children_system


def _measure(rows: int, columns: int, repeats: int) -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        table = simulate(rows, columns)
        anomalies = table.X.round(4).assign(expert=table.expert).reset_index(names="id")
        write_table(anomalies, Path(folder, "anomalies.csv"))
        write_table(anomalies.assign(target=table.y), Path(folder, "table.csv"))
        for label, arguments, repeatable in COMMANDS:
            runs = [_run(arguments, folder) for _ in range(repeats if repeatable else 1)]
            wall, cpu = map(statistics.median, zip(*runs, strict=True))
            yield {
                "path": label,
                "rows": rows,
                "columns": columns,
                "outcome": "measured",
                "seconds": wall,
                "cpu": cpu,
            }


def measure(quick: bool) -> list[dict[str, Any]]:
    if quick:
        return list(_measure(*SHAPES[0], repeats=1))
    return [cell for shape in SHAPES for cell in _measure(*shape, repeats=3)]
