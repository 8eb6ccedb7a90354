"""Replay a labelled table through the loop that a real site uses, hiding each truth until it is dug."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compose.dig import grades, words
from compose.dig.equations import Array, expit, worth_digging
from compose.dig.project import DigProject
from compose.dig.state import TARGET, State
from compose.dig.survey import as_text, read_ids
from compose.files import StrPath, write_atomic
from compose.primitives.errors import ComposeError
from compose.primitives.schema import plain
from compose.tables.read import find_column

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Run:
    """One way through a site, carried on past its stop."""

    truth: Array  # in the order dug
    cost: Array  # of each hole, in that order
    stop: int  # the holes dug when it said stop
    stakes: Array | float = 1.0  # what a miss costs at each hole, over the site's cost of a miss

    def holes_to(self, recall: float) -> int:
        return int(np.searchsorted(self.truth.cumsum(), np.ceil(recall * self.truth.sum() - 1e-9))) + 1

    def figures(self, miss_cost: float) -> dict[str, float]:
        found, missed = int(self.truth[: self.stop].sum()), int(self.truth[self.stop :].sum())
        cost = float(self.cost[: self.stop].sum() + (self.truth * self.stakes)[self.stop :].sum() * miss_cost)
        return {
            "holes": self.stop,
            "found": found,
            "missed": missed,
            "recall": found / (found + missed),
            "cost": cost,
            "relative_cost": cost / float(self.cost.sum()),
            "holes_to_80": self.holes_to(0.8),
            "holes_to_95": self.holes_to(0.95),
            "holes_to_last": self.holes_to(1.0),
        }


@dataclass(frozen=True)
class Simulation:
    runs: dict[str, Run]
    miss_cost: float

    @property
    def table(self) -> pd.DataFrame:
        """For each method: its stop, misses included, and the holes to each share of the targets."""
        figures = {name: run.figures(self.miss_cost) for name, run in self.runs.items()}
        return pd.DataFrame.from_dict(figures, orient="index").rename_axis("method")

    def draw(self, axes: Axes) -> None:
        for name, run in self.runs.items():
            found = np.concatenate([[0], run.truth.cumsum()])
            (line,) = axes.plot(found, label=name)
            axes.plot(run.stop, found[run.stop], "o", color=line.get_color())
            axes.plot(run.holes_to(1.0), found[-1], "|", color=line.get_color(), markersize=12)
        axes.set(
            xlabel="Holes dug",
            ylabel="Targets found",
            title="A dot marks each stop, and a tick the last target",
        )
        axes.locator_params(integer=True)
        axes.legend(loc="lower right")

    def save_plot(self, path: StrPath) -> None:
        picture = io.BytesIO()
        self.plot().savefig(picture, format=Path(path).suffix[1:].lower(), dpi=150)
        write_atomic(path, picture.getvalue())

    def plot(self) -> Figure:
        from compose.report.page import drawing

        with drawing(7, 3.8) as figure:
            self.draw(figure.subplots())
        return figure


def play(
    site: DigProject,
    truth: Mapping[str, bool],
    batch: int = 20,
    recall: float = 1.0,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Run:
    """Dig until the site has said stop and this share of the targets is found."""
    stop, targets = None, int(_finds(site.state, truth).sum())
    while True:
        holes = site.next(batch, past_stop=stop is not None)["id"]
        if holes.empty and stop is not None:
            break
        if holes.empty:
            stop = len(site.state.results)
        else:
            site.record({id: truth[id] for id in holes})
        progress(site.state.found / max(targets, 1))
        if stop is not None and site.state.found >= recall * targets:
            break
    state = site.state
    order = [*state.results, *(row for row in np.argsort(-state.probability) if row not in state.results)]
    return _run(state, truth, np.array(order), stop)


def _finds(state: State, truth: Mapping[str, bool]) -> Array:
    return np.array([truth[id] for id in state.ids], np.int64) * ~state.flags["qc"]


def _run(state: State, truth: Mapping[str, bool], order: Array, stop: int) -> Run:
    return Run(
        _finds(state, truth)[order], state.cost[order], stop, (state.miss_cost / state.rules.miss_cost)[order]
    )


def by_grade(state: State, truth: Mapping[str, bool]) -> Run:
    """The expert's order, with ties at random, stopped by Equation 4 on the grades."""
    log_odds = grades.combine(grades.log_odds(state))
    p = expit(np.where(np.isnan(log_odds), np.nanmedian(log_odds), log_odds))
    due = worth_digging(p, state.cost, state.miss_cost) | state.flags["unreadable"]
    ties = np.random.default_rng(state.layout["seed"]).random(len(p))
    return _run(state, truth, np.lexsort((ties, -p, ~due, ~state.flags["unreadable"])), int(due.sum()))


def blindly(state: State, truth: Mapping[str, bool]) -> Run:
    """Everything, in no particular order."""
    shuffled = np.random.default_rng([state.layout["seed"], 1]).permutation(len(truth))
    return _run(state, truth, shuffled, len(truth))


def read_truth(column: pd.Series, positive: Any = None) -> list[bool]:
    said = [plain(as_text(value)) for value in column.tolist()]
    if "" in said:
        raise ComposeError(
            f"Row {column.index[said.index('')]} has no {column.name!r}. A replay needs every truth."
        )
    if positive is None and (unknown := set(said) - set(words.WORDS)):
        raise ComposeError(
            f"Column {column.name!r} holds {min(unknown)!r}. Say which label is a target, with --positive."
        )
    truth = [words.WORDS[w] == TARGET if positive is None else w == plain(as_text(positive)) for w in said]
    if not 0 < sum(truth) < len(truth):
        raise ComposeError(f"Column {column.name!r} must hold both targets and empty holes.")
    return truth


def simulate(
    frame: pd.DataFrame,
    *,
    target: str,
    id: str | None = None,
    positive: Any = None,
    batch: int = 20,
    progress: Callable[[float], None] = lambda fraction: None,
    **site: Any,
) -> Simulation:
    """Compare the default with the paper's method, the expert's order and digging everything.

    `site` takes the arguments of `DigProject.create`. The sites are never shown the `target` column.
    """
    target = find_column(frame, target)
    labels, hidden = read_truth(frame[target], positive), frame.drop(columns=target)
    if id is None:
        id = "row of the replay"
        hidden[id] = np.arange(len(frame))
    truth = dict(zip(read_ids(hidden[find_column(hidden, id)]), labels, strict=True))
    runs = {}
    with tempfile.TemporaryDirectory() as folder:
        for done, method in enumerate(("default", "paper")):
            options: dict[str, Any] = (
                site | {"method": method} | ({"recall": None} if method == "paper" else {})
            )
            project = DigProject.create(Path(folder, method), hidden, id=id, **options)
            runs[method] = play(project, truth, batch, progress=lambda share: progress((done + share) / 2))  # noqa: B023
        state = project.state
    if state.layout["assessments"]:
        runs["expert's order"] = by_grade(state, truth)
    runs["dig everything"] = blindly(state, truth)
    return Simulation(runs, state.rules.miss_cost)
