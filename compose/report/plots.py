"""The model page's plots: the frontier and calibration."""

import numpy as np
from markupsafe import Markup

from compose.fit.metrics import Estimate
from compose.model import Frontier
from compose.primitives.kinds import Array
from compose.primitives.program import Program
from compose.report.page import BLUE, ORANGE, RULE, drawing, svg

_MOST_GROUPS, _FEWEST_ROWS = 10, 15


def frontier_plot(frontier: Frontier, chosen: Program) -> Markup:
    with drawing(5.2, 2.7) as figure:
        axes = figure.subplots()
        sizes, losses = [point.size for point in frontier], [point.loss for point in frontier]
        axes.plot(sizes, losses, "o-", drawstyle="steps-post", markersize=4, linewidth=1, color=BLUE)
        for point in frontier:
            if point.program == chosen:
                axes.plot(point.size, point.loss, "o", markersize=9, color=ORANGE)
                axes.annotate(
                    "in use", (point.size, point.loss), (0, 9), textcoords="offset points", ha="center"
                )
        axes.set(xlabel="size (nodes)", ylabel="training log loss")
        axes.locator_params("x", integer=True)
        return svg(figure, "Training loss against the size of the program")


def calibration(probability: Array, happened: Array) -> Array:
    """For groups of rows with like probabilities: the mean, the observed share, and its 95% interval."""
    count = int(np.clip(len(happened) // _FEWEST_ROWS, 2, _MOST_GROUPS))
    groups = np.searchsorted(np.quantile(probability, np.arange(1, count) / count), probability)
    points = []
    for group in np.flatnonzero(np.bincount(groups)):
        rows = groups == group
        share = float(happened[rows].mean())
        interval = Estimate(share, (happened[rows] - share) / rows.sum(), int(rows.sum())).interval()
        points.append((probability[rows].mean(), share, min(interval[0], share), max(interval[1], share)))
    return np.array(points)


def calibration_plot(probability: Array, happened: Array) -> Markup:
    predicted, observed, low, high = calibration(probability, happened).T
    top = min(1.0, 1.1 * max(predicted.max(), high.max()))
    with drawing(4.2, 3.4) as figure:
        axes = figure.subplots()
        axes.plot([0, top], [0, top], color=RULE)
        axes.errorbar(predicted, observed, [observed - low, high - observed], fmt="o", ms=4, elinewidth=1)
        axes.set(xlabel="predicted probability", ylabel="observed share")
        return svg(figure, "Observed share against predicted probability")
