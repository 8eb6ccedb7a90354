"""The site's report: one self-contained page, built from the log alone."""

from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes

from compose.dig import grades, history, listing, places, seeds, stopping, words
from compose.dig.equations import Array
from compose.dig.remainder import remainder
from compose.dig.state import BLOCKED, EMPTY, OPEN, TARGET, State, lines_of
from compose.dig.status import status_of
from compose.dig.wording import count, money
from compose.primitives.values import plain
from compose.report.page import BLUE, GREEN, INK, MUTED, ORANGE, RULE, YELLOW, drawing, render, svg

_BANDS = (0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 1)
_PAGE_SIZE = 5000  # rows of the list that are laid out at once
_MOST_SHAPES = 3000  # beyond this, a map's points are one picture


def page(
    name: str, state: State, table: pd.DataFrame, measured: pd.DataFrame, log: list[dict[str, Any]]
) -> str:
    status, bands = status_of(state), calibration(state)
    left = ~table["result"].isin([EMPTY, TARGET])
    finds = table["id"].isin(state.names(state.finds))
    tally = [
        (
            category,
            int(among.sum()),
            int((among & ~left).sum()),
            int((among & finds).sum()),
        )
        for category in (*listing.CATEGORIES, listing.IMPORTED)
        if (among := table["category"] == category).any() or category != listing.IMPORTED
    ]
    shown = table.round({"probability": 4}).reset_index().astype(object)
    shown = shown.drop(columns=["note", "chance of draw", "reasons"]).assign(
        reasons=table["reasons"].to_numpy()
    )
    return render(
        "dig/report.html",
        title=f"Dig report: {name}",
        status=status,
        rules=state.rules,
        layout=state.layout,
        scales=[grades.describe(assessment) for assessment in state.layout["assessments"]],
        about=state.ranking.about,
        tally=tally,
        bands=bands,
        progress=progress_picture(state),
        calibration=bands and _picture("Share of targets against predicted probability", _calibration, bands),
        map=map_picture(state, measured),
        programs=history.programs(state),
        seeds=list(map(astuple, seeds.register(state))),
        kinds=[
            (kind, outcome, n)
            for outcome in (TARGET, EMPTY)
            for kind, n in words.tally(state, outcome).items()
        ],
        notes=table.loc[table["note"] != "", ["id", "result", "note"]].to_numpy().tolist(),
        draws=_draws(state),
        columns=list(shown.columns),
        rows=[list(map(_plain_value, row)) for row in shown.to_numpy().tolist()],
        page_size=_PAGE_SIZE,
        log=log,
        money=money,
        count=count,
    )


def _draws(state: State) -> list[tuple[int, int, str, int, int]]:
    """Each list's random digs: how many, with what probability, and what they held."""
    draws, dug, finds = [], state.having(EMPTY, TARGET), state.finds
    for entry in state.standing:
        drawn = {state.rows[id]: line["chance"] for id, line in lines_of(entry).items() if "chance" in line}
        if rows := list(drawn):
            draws.append(
                (entry.number, len(rows), f"{drawn[rows[0]]:.3g}", dug[rows].sum(), finds[rows].sum())
            )
    return draws


def _plain_value(value: Any) -> Any:
    """A cell as JSON can hold it. A browser would round the longest integers."""
    if pd.isna(value):
        return None
    return value if isinstance(value, int | float) and abs(value) < 2**53 else str(value)


def _picture(
    description: str, draw: Callable[..., None], *data: Any, size: tuple[float, float] = (5.2, 3.4)
) -> Markup:
    with drawing(*size) as figure:
        draw(figure.subplots(), *data)
        return svg(figure, description)


def progress_picture(state: State) -> Markup:
    return _picture("Targets found against holes dug", _progress, state)


def map_picture(state: State, measured: pd.DataFrame) -> Markup | None:
    """`measured` is the site's own table. Without coordinates there is no map."""
    place = places.coordinates(measured, state.layout["carry"])
    return _picture("Map of the anomalies", _map, state, place, size=(8.5, 6)) if place else None


def calibration(state: State) -> list[dict[str, Any]]:
    """What was predicted before each dig against what was found, in bands of probability."""
    said, found = state.digs.probability, state.digs.hit
    band = np.digitize(said, _BANDS[1:-1])
    return [
        {"low": _BANDS[i], "high": _BANDS[i + 1], "holes": int((band == i).sum())}
        | {"expected": float(said[band == i].sum()), "found": int(found[band == i].sum())}
        for i in np.unique(band).tolist()
    ]


def _progress(axes: Axes, state: State) -> None:
    dug = [
        result
        for row, result in state.results.items()
        if result.outcome != BLOCKED and not state.flags["qc"][row]
    ]
    found = np.cumsum([0, *(result.outcome == TARGET for result in dug)])
    said = np.cumsum([0, *(r.outcome == TARGET if r.probability is None else r.probability for r in dug)])
    ahead = np.sort(state.probability[state.having(OPEN) & ~state.flags["qc"]])[::-1]
    ahead *= remainder(state, True).expected / max(ahead.sum(), 1e-9)  # as the digs have corrected it
    axes.plot(said, color=MUTED, linewidth=1, label="predicted before each dig")
    axes.plot(found, color=BLUE, linewidth=2, label="found")
    future = found[-1] + np.cumsum([0, *ahead])
    axes.plot(len(dug) + np.arange(len(future)), future, ":", color=BLUE, label="expected from the rest")
    axes.axvline(len(dug), color=RULE, zorder=0)
    axes.set(xlabel="Holes dug", ylabel="Targets", xlim=(0, len(state.ids)), ylim=(0, None))
    axes.locator_params(integer=True)
    axes.legend(loc="lower right")


def _calibration(axes: Axes, bands: list[dict[str, Any]]) -> None:
    from scipy.special import betaincinv

    holes, expected, found = (
        np.array([band[key] for band in bands]) for key in ("holes", "expected", "found")
    )
    low, high = (betaincinv(found + 0.5, holes - found + 0.5, tail) for tail in (0.05, 0.95))  # Jeffreys
    axes.plot([0, 1], [0, 1], color=RULE)
    axes.vlines(
        expected / holes,
        np.minimum(low, found / holes),
        np.maximum(high, found / holes),
        color=BLUE,
        alpha=0.4,
    )
    axes.plot(expected / holes, found / holes, "o", color=BLUE, clip_on=False)
    stretched = (lambda p: np.sqrt(np.abs(p)), np.square)  # the stop is decided at small probabilities
    axes.set_xscale("function", functions=stretched)
    axes.set_yscale("function", functions=stretched)
    ticks = [0, 0.01, 0.04, 0.1, 0.25, 0.5, 1]
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Predicted before the dig", ylabel="Share that were targets")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])


def _map(axes: Axes, state: State, place: dict[str, Array]) -> None:
    (across, x), (up, y) = place.items()
    seeded, due = state.flags["qc"], stopping.above_line(state) | stopping.mandatory(state)
    scale = min(1.0, 1500 / len(x)) ** 0.5
    for label, rows, colour, marker, size in (
        ("not dug: likely clutter", state.having(OPEN) & ~due & ~seeded, "#b8c0cb", ".", 5.5),
        ("dug: empty", state.having(EMPTY) & ~seeded, GREEN, "x", 3.7),
        ("still to dig", state.having(OPEN) & due & ~seeded, YELLOW, "o", 4.5),
        ("could not dig", state.having(BLOCKED) & ~seeded, INK, "s", 5),
        ("seed", seeded, BLUE, "D", 4.7),
        ("dug: target", state.finds, ORANGE, "^", 6.6),
    ):
        if rows.any():
            (points,) = axes.plot(x[rows], y[rows], marker, color=colour, label=f"{label} ({rows.sum():,})")
            points.set(markersize=size * scale, markeredgewidth=0.8 * scale, rasterized=len(x) > _MOST_SHAPES)
    stretch = 1 / np.cos(np.radians(np.nan_to_num(np.nanmedian(y)))) if plain(up).startswith("lat") else 1
    axes.set(xlabel=across, ylabel=up, aspect=abs(stretch), adjustable="datalim")
    axes.locator_params(nbins=5)
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), markerscale=1 / scale)
