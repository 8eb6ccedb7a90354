"""Rebuild the tables and plots of docs/benchmarks.md from every stored result."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import plots, tasks
from benchmarks.analysis import LAW_RECOVERED, RECOVERED, complete, differences, interval
from benchmarks.learners import LEARNERS
from benchmarks.store import Store

Row = dict[str, Any]

LONG_RULES = [name for name, rule in tasks.PLANTED.items() if tasks.formula_size(rule.formula) >= 7]
AGENTS = {
    "compose": "mcts",
    "compose-greedy": "greedy",
    "compose-random": "random",
    "compose-first-plies": "first plies",
}
YARDSTICKS = list(AGENTS)[1:]
PLOTS = {"tables": [plots.auc_against_time, plots.auc_against_size], "rules": [plots.recovery_against_time]}
PER_TABLE = ("compose", "logistic", "forest", "ebm", "lightgbm")


def markdown(rows: list[Row]) -> str:
    frame = pd.DataFrame(rows).fillna("")
    lines = [frame.columns, ["---"] + ["---:"] * (frame.shape[1] - 1), *frame.to_numpy()]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def replace_block(page: str, name: str, text: str) -> str:
    """Put `text` between the page's `<!-- name -->` and `<!-- /name -->` lines."""
    block = re.compile(f"<!-- {name} -->\n.*?<!-- /{name} -->", re.DOTALL)
    page, count = block.subn(lambda _: f"<!-- {name} -->\n\n{text}\n\n<!-- /{name} -->", page)
    if count != 1:
        raise SystemExit(f"The page needs exactly one pair of <!-- {name} --> and <!-- /{name} --> lines.")
    return page


def _earlier(page: str, name: str, rows: list[Row]) -> list[Row]:
    """The page's rows for learners that were not measured again, less their comparisons with Compose."""
    block = re.search(f"<!-- {name} -->(.*?)<!-- /{name} -->", page, re.DOTALL)
    lines = (
        [[cell.strip() for cell in line.split("|")[1:-1]] for line in block[1].split("\n") if line]
        if block
        else []
    )
    old = [dict(zip(lines[0], line, strict=True)) for line in lines[2:]]
    labels = {learner.label for learner in LEARNERS.values() if not learner.family.startswith("Compose")}
    waiting = labels - {row.get("Learner") for row in rows}
    return [
        {key: "" if key.startswith("Compose's") else row.get(key, "") for key in rows[0]}
        for row in old
        if row.get("Learner") in waiting
    ]


def _show(value: float, style: str) -> str:
    return "" if pd.isna(value) else format(value, style)


def _figures(value: float) -> str:
    """Two significant figures, or a whole number from 100 up, never with an exponent."""
    return _show(value, ",.0f") if pd.isna(value) or value >= 99.5 else f"{float(f'{value:.2g}'):g}"


def _learners(fits: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    groups = dict(list(complete(fits).groupby("name")))
    return ((name, groups[name]) for name in LEARNERS if name in groups and name not in YARDSTICKS)


def _cost(own: pd.DataFrame) -> Row:
    return {
        "Size": _show(own["size"].median(), ".0f"),
        "CPU s": _figures(own.seconds.median()),
        "Measured": own.measured.iloc[0],
    }


def _lead(fits: pd.DataFrame, name: str, measure: str) -> str:
    if name == "compose" or "compose" not in set(fits.name):
        return ""
    return "{:+.3f} ({:+.3f}, {:+.3f})".format(*interval(differences(fits, "compose", name, measure)))


def _worst(fits: pd.DataFrame, name: str) -> str:
    if name == "logistic" or "logistic" not in set(fits.name):
        return ""
    gaps = differences(fits, name, "logistic", "auc")
    return f"{gaps.min():+.3f} {gaps.idxmin()}"


def tables(fits: pd.DataFrame) -> list[Row]:
    return [
        {
            "Learner": LEARNERS[name].label,
            "AUC": f"{own.auc.mean():.4f}",
            "Compose's AUC less this": _lead(fits, name, "auc"),
            "Log loss": f"{own.log_loss.mean():.3f}",
            "Compose's loss less this": _lead(fits, name, "log_loss"),
            "Worst table against logistic": _worst(fits, name),
            "Million candidates a second": _figures(own.candidates.mean() / own.seconds.mean() / 1e6),
            **_cost(own),
        }
        for name, own in _learners(fits)
    ]


def per_table(fits: pd.DataFrame) -> list[Row]:
    auc = fits.pivot_table("auc", "task", "name").filter(PER_TABLE)
    return [
        {"Table": task}
        | {LEARNERS[name].label: f"**{v:.3f}**" if v == row.max() else f"{v:.3f}" for name, v in row.items()}
        for task, row in auc.iterrows()
    ]


def _noise_label(noise: float) -> str:
    return f"{noise:.0%} noise" if noise else "no noise"


def _recovery(own: pd.DataFrame) -> Row:
    shares = own.groupby("noise").recovered.mean()
    return {f"Recovered, {_noise_label(noise)}": f"{share:.0%}" for noise, share in shares.items()}


def rules(fits: pd.DataFrame) -> list[Row]:
    return [
        {"Learner": LEARNERS[name].label, **_recovery(own), "Accuracy": f"{own.accuracy.mean():.3f}"}
        | _cost(own)
        for name, own in _learners(fits)
    ]


def _missed(fits: pd.DataFrame) -> str:
    return f"{(~fits.recovered).sum()} of {len(fits)}" if len(fits) else ""


def ablation(planted: pd.DataFrame, real: pd.DataFrame, fresh: pd.DataFrame) -> list[Row]:
    rows = []
    for name, agent in AGENTS.items():
        own = planted[planted.name == name]
        long = own[own.task.isin(LONG_RULES)]
        if len(own):
            rows.append(
                {
                    "Agent": f"`{agent}`",
                    **_recovery(own),
                    "Missed, all rules": _missed(own),
                    "Missed, 7 or more nodes": _missed(long),
                    "Missed, held-out rules": _missed(fresh[fresh.name == name]) if len(fresh) else "",
                    "Million candidates": _figures(own.candidates.mean() / 1e6),
                    "CPU s": _figures(own.seconds.mean()),
                    "AUC on the tables": _show(real[real.name == name].auc.mean(), ".4f")
                    if len(real)
                    else "",
                    "Measured": own.measured.iloc[0],
                }
            )
    return rows


def depth(fits: pd.DataFrame) -> list[Row]:
    """Pipelines or laws."""
    laws = fits.goal.isna().all()
    solved = fits.accuracy >= LAW_RECOVERED if laws else fits.auc >= fits.goal
    return [
        {
            "Learner": LEARNERS[name].label,
            "Recovered" if laws else "Solved": f"{solved[own.index].sum()} of {len(own)}",
            "Accuracy" if laws else "AUC": f"{(own.accuracy if laws else own.auc).mean():.3f}",
            "Million candidates": _figures(own.candidates.mean() / 1e6),
            "Slowest, s": _figures(own.seconds.max()),
            **_cost(own),
        }
        for name, own in _learners(fits)
    ]


def checks(results: pd.DataFrame) -> list[Row]:
    return [
        {"Check": row.check, "Result": row.result, "Measured": row.measured} for row in results.itertuples()
    ]


def _duration(cell: Any) -> str:
    """`>` marks a cell stopped at its cap, and `≈` one scaled up from part of the work."""
    if cell.outcome in ("failed", "skipped"):
        return cell.outcome
    scale, unit = next(
        (s, u) for s, u in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if cell.seconds >= s or s < 1e-3
    )
    mark = {"measured": "", "scaled": "≈ ", "capped": "> "}[cell.outcome]
    return f"{mark}{_figures(cell.seconds / scale)} {unit}"


def grid(cells: pd.DataFrame) -> list[Row]:
    return [
        {"Rows": f"{rows:,}", "Columns": f"{columns:,}"}
        | {cell.path: _duration(cell) for cell in own.itertuples()}
        | {"Fit's memory, MB": _show(own[own.path == "Fit"].megabytes.item(), ",.0f")}
        | {"Measured": own.measured.iloc[0]}
        for (rows, columns), own in cells.groupby(["rows", "columns"])
    ]


def commands(cells: pd.DataFrame) -> list[Row]:
    return [
        {"Command": path}
        | {f"{cell.rows:,} by {cell.columns:,}": _duration(cell) for cell in own.itertuples()}
        | {"Measured": own.measured.iloc[0]}
        for path, own in cells.groupby("path", sort=False)
    ]


def _fits(store: Store, part: str) -> pd.DataFrame:
    fits = store.load(part)
    if fits.empty:
        return fits
    fits = fits[fits.name.isin(LEARNERS)].astype({"size": float, "candidates": float})
    return fits.assign(recovered=fits.accuracy >= RECOVERED)


def rebuild(store: Store, page: str, images: Path) -> str:
    """Draw the plots, and return the page with new tables. A part with no stored result stays as it is."""
    real, planted, fresh = (_fits(store, part) for part in ("tables", "rules", "fresh"))
    blocks: dict[str, list[Row]] = {}
    if len(real):
        blocks |= {"tables": tables(real), "per-table": per_table(real)}
    if len(planted):
        blocks |= {"rules": rules(planted), "ablation": ablation(planted, real, fresh)}
    if len(fresh):
        blocks["fresh"] = rules(fresh)
    for part in ("pipelines", "fresh-pipelines", "laws", "fresh-laws"):
        if len(fits := _fits(store, part)):
            blocks[part] = depth(fits)
    for part, tabulate in [("checks", checks), ("timing", grid), ("commands", commands)]:
        if len(results := store.load(part)):
            blocks[part] = tabulate(results)
    for name, rows in blocks.items():
        if rows:
            rows = [*rows, *_earlier(page, name, rows)]
            page = replace_block(page, name, markdown(rows))
            for draw in PLOTS.get(name, ()):
                draw(pd.DataFrame(rows), images / f"{draw.__name__.replace('_', '-')}.png")
    return page
