"""Findings set as tables of text, which the terminal and the page both show."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from compose.fit.scorecard import percent
from compose.primitives.formula import format_constant

Result = Mapping[str, Any]

VERDICT_NOTE = (
    "A supported term adds more than the best of so many candidates would by chance. A tentative one is "
    "expected to help on new rows, but may be noise or stand in for something else."
)
_SCORES = {"auc": "AUC", "accuracy": "accuracy", "brier": "Brier score", "log_loss": "log loss"}
_CALIBRATION = {
    "calibration_intercept": "calibration intercept (ideally 0)",
    "calibration_slope": "calibration slope (ideally 1)",
}
_FRONTIER_SCORES = {
    "loss": "loss",
    "expected_loss": "expected loss",
    "held_out_loss": "held-out loss",
    "held_out_auc": "held-out AUC",
}


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    align: str  # l or r for each column; c for code, which stands left


def _filled(columns: Mapping[str, tuple[str, Sequence[str]]]) -> Grid:
    """From each heading's alignment and cells. A column without any text is left out."""
    kept = {heading: column for heading, column in columns.items() if any(column[1])}
    rows = zip(*(cells for _, cells in kept.values()), strict=True)
    return Grid(list(kept), list(map(list, rows)), "".join(side for side, _ in kept.values()))


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def with_interval(scores: Result, name: str) -> str:
    limits = scores.get(f"{name}_interval")
    return _figure(scores[name]) + (f" ({_figure(limits[0])} to {_figure(limits[1])})" if limits else "")


def _odds_ratio(log_odds: float) -> str:
    """With enough digits to tell it from 1."""
    if abs(log_odds) > 13:
        return "over 400,000" if log_odds > 0 else "near 0"
    digits = max(3, min(12, 2 - math.floor(math.log10(abs(log_odds) or 1))))
    return format_constant(float(f"{math.exp(log_odds):.{digits}g}"))


def cautions(finding: Result) -> list[str]:
    words = [f"rests on {column} being missing" for column in finding["rests_on_gaps_in"]]
    if rate := finding.get("undefined"):
        words.append(f"undefined for {100 * rate:.2g}% of rows" if rate < 0.995 else "undefined")
    return words


def terms(findings: Sequence[Result]) -> Grid:
    def ratio(finding: Result) -> str:
        if finding["odds_ratio"] is None:
            return ""
        limits = " to ".join(map(_odds_ratio, finding["interval"] or ()))
        return _odds_ratio(finding["weight"]) + f" ({limits})" * bool(limits)

    return _filled(
        {
            "verdict": ("l", [term["verdict"] or "" for term in findings]),
            "weight": ("r", [format_constant(term["weight"]) for term in findings]),
            "95% interval": ("r", [" to ".join(f"{x:.3g}" for x in t["interval"] or ()) for t in findings]),
            "odds ratio": ("r", list(map(ratio, findings))),
            "sway": ("r", [f"{term['sway']:.3g}" if "sway" in term else "" for term in findings]),
            "term": ("c", [term["term"] for term in findings]),
            "": ("l", ["; ".join(cautions(term)) for term in findings]),
        }
    )


def frontiers(result: Result) -> list[tuple[str, list[Result]]]:
    """Each frontier with what its title adds. The classes of a softmax share one, which lists the terms."""
    programs = result["programs"]
    if result["link"] != "softmax":
        return [
            (f" for {program['class']}" * (len(programs) > 1), program["frontier"]) for program in programs
        ]
    joint: list[Result] = []
    for points in zip(*(program["frontier"] for program in programs), strict=True):
        shared = list(dict.fromkeys(term for point in points for term in point["terms"]))
        size, formula = max(point["size"] for point in points), ", ".join(shared) or "intercepts only"
        chosen = all(point["chosen"] for point in points)
        joint.append({**points[0], "size": size, "terms": shared, "formula": formula, "chosen": chosen})
    return [("", joint)]


def frontier(points: Sequence[Result]) -> Grid:
    held_out = any(point["held_out_loss"] is not None for point in points)
    return _filled(
        {
            "": ("l", ["pick" * point["chosen"] for point in points]),
            "size": ("r", [str(point["size"]) for point in points]),
            **{
                title: ("r", [_figure(point[name]) for point in points])
                for name, title in _FRONTIER_SCORES.items()
                if not (held_out and name == "expected_loss")
            },
            "formula": ("c", [point["formula"] for point in points]),
        }
    )


def scores(learners: Mapping[str, Result], intervals: bool = True) -> list[Grid]:
    """One line for each learner: its scores, and then its calibration, where there is any."""

    def cell(found: Result, name: str) -> str:
        text = with_interval(found, name) if intervals else _figure(found[name])
        return text or "needs two classes" * (name == "auc")

    def table(corner: str, titles: Mapping[str, str]) -> Grid:
        cells = {
            title: ("l", [cell(found, name) for found in learners.values()]) for name, title in titles.items()
        }
        return _filled({corner: ("l", list(learners)), **cells})

    tables = table("with 95% intervals" * intervals, _SCORES), table("", _CALIBRATION)
    return [grid for grid in tables if len(grid.header) > 1]


def confusion(classes: Sequence[Any], counts: Sequence[Sequence[int]]) -> Grid:
    rows = [[f"truly {name}", *(f"{n:,}" for n in row)] for name, row in zip(classes, counts, strict=True)]
    return Grid(["", *(f"predicted {name}" for name in classes)], rows, "l" + "r" * len(classes))


def rates(confusion: Result) -> str:
    return ", ".join(f"{name} {rate:.3f}" for name, rate in confusion.items() if isinstance(rate, float))


def subgroups(found: Sequence[Result]) -> Grid:
    return _filled(
        {
            "subgroup": ("l", [f"{group['column']}: {group['value']}" for group in found]),
            "rows": ("r", [f"{group['rows']:,}" for group in found]),
            "AUC": ("l", [with_interval(group, "auc") for group in found]),
            "accuracy": ("r", [_figure(group["accuracy"]) for group in found]),
            **{
                name: ("r", [_figure(group["confusion"].get(name)) for group in found])
                for name in ("sensitivity", "specificity")
            },
            "Brier": ("r", [_figure(group["brier"]) for group in found]),
            "calibration intercept": ("r", [_figure(group["calibration_intercept"]) for group in found]),
        }
    )


def card(scorecard: Result) -> tuple[Grid, Grid]:
    """The conditions, and the risk at each total."""
    conditions = [
        [line["condition"], f"{line['points']:+d}", str(line["points"] * line["holds_if_blank"])]
        for line in scorecard["conditions"]
    ]
    risks = [
        [str(line["points"]), percent(line["risk"]), "yes" if line["positive"] else "no"]
        for line in scorecard["risks"]
    ]
    return (
        Grid(["condition", "points", "if not known"], conditions, "lrr"),
        Grid(["total", f"risk of {scorecard['event']}", "above the cut-off"], risks, "rrl"),
    )
