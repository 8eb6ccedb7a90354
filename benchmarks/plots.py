"""Accuracy against time and against size, drawn from the page's own tables."""

from __future__ import annotations

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

from benchmarks.learners import LEARNERS

# Colours that colour-blind readers can tell apart, each with a marker of its own.
STYLES = {
    "Compose": ("#d55e00", "o"),
    "Operon": ("#0072b2", "s"),
    "Operon, all functions": ("#332288", "p"),
    "HROCH": ("#009e73", "D"),
    "HROCH, 32 instructions": ("#009e73", "d"),
    "gplearn": ("#cc79a7", "v"),
    "Logistic regression": ("#000000", "P"),
    "Random forest": ("#555555", "^"),
    "EBM": ("#e69f00", "X"),
    "LightGBM": ("#56b4e9", "<"),
    "FIGS": ("#999999", ">"),
}
SIZE_LADDER = ("compose-25", "compose", "compose-unlimited")


def _points(table: pd.DataFrame, measure: str) -> pd.DataFrame:
    names = table.Learner.map({learner.label: name for name, learner in reversed(LEARNERS.items())})
    cells = table[[measure, "CPU s", "Size"]].set_axis(["score", "seconds", "nodes"], axis=1).set_axis(names)
    points = cells.apply(lambda column: pd.to_numeric(column.str.rstrip("%")))
    return points.assign(family=[LEARNERS[name].family for name in names])


def _draw(axes: Axes, points: pd.DataFrame, x: str, x_label: str) -> None:
    for family, (colour, marker) in STYLES.items():
        line = points[points.family == family].sort_values(x)
        if len(line):
            width = 2.5 if family == "Compose" else 1.2
            style = "-" if len(line) > 1 else ""
            axes.plot(line[x], line.score, style, color=colour, marker=marker, lw=width, label=family)
    axes.set(xscale="log", xlabel=x_label)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _figure() -> Figure:
    return Figure(figsize=(9, 4.6), dpi=110, layout="constrained")


def _save(figure: Figure, path: Path) -> None:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def auc_against_time(table: pd.DataFrame, path: Path) -> None:
    figure = _figure()
    axes = figure.subplots()
    _draw(axes, _points(table, "AUC"), "seconds", "Median CPU seconds a fit")
    axes.set(ylabel="Mean test AUC", title="Real tables: accuracy against time")
    _save(figure, path)


def auc_against_size(table: pd.DataFrame, path: Path) -> None:
    points = _points(table, "AUC")
    points = points[points.index.isin(SIZE_LADDER) | ~points.family.str.startswith("Compose")]
    points.loc[points.index.isin(SIZE_LADDER), "family"] = "Compose"
    figure = _figure()
    axes = figure.subplots()
    _draw(axes, points.dropna(subset="nodes"), "nodes", "Median nodes in the formula")
    for point in points[points.nodes.isna()].sort_values("score", ascending=False).itertuples():
        label = f"{point.family} (no formula)"
        axes.axhline(point.score, color=STYLES[point.family][0], ls="--", lw=1, label=label)
    axes.set_xticks([tick for tick in (10, 25, 50, 100, 250, 1000) if tick <= 2 * points.nodes.max()])
    axes.set(ylabel="Mean test AUC", title="Real tables: accuracy against size")
    _save(figure, path)


def recovery_against_time(table: pd.DataFrame, path: Path) -> None:
    figure = _figure()
    for axes, measure in zip(figure.subplots(1, 2, sharey=True), table.filter(like="Recovered"), strict=True):
        _draw(axes, _points(table, measure), "seconds", "Median CPU seconds a fit")
        axes.set(title=measure.replace("Recovered", "Planted rules"), ylim=(-4, 104))
        axes.yaxis.set_major_formatter(PercentFormatter())
    figure.axes[0].set_ylabel("Rules recovered")
    _save(figure, path)
