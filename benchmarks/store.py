"""Stored results: one JSON file for each learner in each part, so that any can be measured again alone."""

from __future__ import annotations

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.environments import ROOT

RESULTS = ROOT / "benchmarks" / "results"
VERSION = 1


@dataclass(frozen=True)
class Store:
    folder: Path

    def save(self, part: str, name: str, rows: list[dict[str, Any]]) -> None:
        path = self.folder / part / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        measured = datetime.now(UTC).strftime("%Y-%m-%d %H:%M")
        path.write_text(json.dumps({"version": VERSION, "measured": measured, "rows": rows}, indent=1))

    def rows(self, part: str, name: str) -> list[dict[str, Any]]:
        """One learner's rows, each with its `name` and the time it was `measured`."""
        path = self.folder / part / f"{name}.json"
        if not path.exists():
            raise SystemExit(f"Measure {name} in the part {part} first.")
        stored = json.loads(path.read_text())
        if stored["version"] != VERSION:
            raise SystemExit(f"{path} is in another format: delete it and measure again.")
        return [{**row, "name": name, "measured": stored["measured"]} for row in stored["rows"]]

    def load(self, part: str) -> pd.DataFrame:
        """Every stored row of a part."""
        names = sorted(path.stem for path in (self.folder / part).glob("*.json"))
        return pd.DataFrame([row for name in names for row in self.rows(part, name)])
