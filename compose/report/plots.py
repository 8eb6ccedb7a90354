"""The model page's plots."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from compose.report.page import BLUE, MUTED, ORANGE, RULE, drawing, svg

MOST_EFFECTS = 24
_ACROSS = 3  # effect curves in one line
_NAMED_CLASSES = 6  # the palette's colours; more classes share them, and a legend would mislead


def _label(text: object, most: int = 28) -> str:
    text = " ".join(str(text).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _name_classes(figure: Any, lines: Sequence[Any], classes: Sequence[Any]) -> None:
    if 1 < len(lines) <= _NAMED_CLASSES:
        figure.legend(lines, list(map(_label, classes)), loc="outside upper center", ncols=3)


def frontier_plot(points: Sequence[Mapping[str, Any]]) -> Markup:
    series = {"loss": "training", "held_out_loss": "held out", "expected_loss": "expected on new rows"}
    known = [name for name in series if all(point[name] is not None for point in points)][:2]
    with drawing(5.6, 2.8) as figure:
        axes = figure.subplots()
        sizes = [point["size"] for point in points]
        for name, colour in zip(known[::-1], (BLUE, MUTED), strict=False):
            losses = [point[name] for point in points]
            axes.plot(
                sizes, losses, "o-", drawstyle="steps-post", ms=4, lw=1, color=colour, label=series[name]
            )
        for point in points:
            if point["chosen"]:
                axes.plot(point["size"], point[known[-1]], "o", markersize=9, color=ORANGE, label="in use")
        axes.set(xlabel="size (nodes)", ylabel="log loss")
        axes.locator_params("x", integer=True)
        axes.legend()
        return svg(figure, "Loss against the size of the program")


def calibration_plot(curves: Sequence[Any], classes: Sequence[Any]) -> Markup:
    """One curve has its intervals; those of several classes would hide each other."""
    with drawing(4.4, 3.4) as figure:
        axes, lines, top = figure.subplots(), [], 0.0
        for curve in curves:
            predicted, observed, low, high = np.array(curve, float).T
            lines += axes.plot(predicted, observed, "o-" if len(curves) > 1 else "o", ms=4, lw=1)
            if len(curves) == 1:
                axes.vlines(predicted, low, high, lw=1)
            top = min(1.0, max(top, 1.1 * predicted.max(), 1.1 * high.max()))
        axes.plot([0, top], [0, top], color=RULE, zorder=0)
        axes.set(xlabel="predicted probability", ylabel="observed share")
        _name_classes(figure, lines, classes)
        return svg(figure, "Observed share against predicted probability")


def decision_plot(curve: Mapping[str, Sequence[float]]) -> Markup:
    thresholds, model, everyone = (np.array(curve[name], float) for name in ("thresholds", "model", "all"))
    top = max(model.max(), everyone.max(), 0.01)
    useful = thresholds[model > 0]
    with drawing(4.4, 3.4) as figure:
        axes = figure.subplots()
        axes.plot(thresholds, model, color=BLUE, label="act by the model")
        axes.plot(thresholds, everyone, color=ORANGE, lw=1, label="act on all")
        axes.axhline(0, color=MUTED, lw=1, label="act on none")
        right = min(1.0, useful.max(initial=0.0) + 0.1)
        axes.set(xlabel="threshold probability", ylabel="net benefit", xlim=(0, right))
        axes.set(ylim=(-0.15 * top, 1.25 * top))
        axes.legend(loc="upper right")
        return svg(figure, "Net benefit against the threshold probability")


def effects_plot(curves: Sequence[Mapping[str, Any]], classes: Sequence[Any]) -> Markup:
    """All on one scale, so that a flat curve looks flat."""
    curves, binary = curves[:MOST_EFFECTS], len(classes) == 2
    across = min(_ACROSS, len(curves))
    down = -(-len(curves) // across)
    with drawing(0.6 + 3.2 * across, 0.3 + 2.2 * down) as figure:
        grid = figure.subplots(down, across, sharey=True, squeeze=False)
        for axes, curve in zip(grid.flat, curves, strict=False):
            values, worded = curve["values"], curve["kind"] in ("category", "ordered")
            places = np.arange(len(values)) if worded else np.clip(values, -1e300, 1e300)
            if curve["kind"] == "date":
                places = (86400 * places).astype("datetime64[s]")
            style = "o" if curve["kind"] == "category" else "o-" if len(values) <= 12 else "-"
            lines = axes.plot(places, np.array(curve["probability"][binary:]).T, style, ms=4)
            if worded:
                axes.set_xticks(places, [_label(value or "(empty)", 14) for value in values])
                axes.set_xlim(-0.5, len(values) - 0.5)
            if curve["kind"] == "date" or (worded and sum(map(len, values)) > 24):
                axes.tick_params("x", labelrotation=45)
            axes.set_title(_label(curve["column"], 36) + " (days)" * (curve["kind"] == "duration"))
        for axes in grid.flat[len(curves) :]:
            axes.set_visible(False)
        for axes in grid[:, 0]:
            axes.set_ylabel(f"probability of {_label(classes[1], 16)}" if binary else "probability")
        grid[0, 0].set_ylim(bottom=0)
        _name_classes(figure, lines, classes)
        return svg(figure, "The mean probability against each column")
