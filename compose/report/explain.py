"""A model explained in HTML: one self-contained page, or parts of it for a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from compose.model import Model
from compose.primitives.errors import ComposeError
from compose.primitives.formula import format_constant
from compose.report import findings, grids, overlays, panels, plots
from compose.report.diagram import pipeline_picture
from compose.report.findings import Evidence, brief, outcome_text
from compose.report.page import Page, render

MOST_ROWS = 600
_MOST_CELLS = 30_000  # values of traced rows in one page
_MOST_PANELS = 160
_MOST_OVERLAID = 12  # formulas, at about half a second each


class Fragment(str):
    """HTML without scripts, whose styles touch nothing outside it. A notebook displays it."""

    def _repr_html_(self) -> str:
        return str(self)


def page(
    model: Model,
    frame: Any = None,
    labels: Any = None,
    rows: Sequence[Any] | bool | None = None,
    subgroups: Any = None,
) -> Page:
    """The whole page. A table adds the effects and the steps, and its labels the scores.

    Pages get passed on, so one holds single rows only on request: `rows` are their index labels, or True
    for every row of a short table and a choice of a long one's.
    """
    if frame is None and (labels is not None or rows or subgroups is not None):
        raise ComposeError("Labels, rows and subgroups need the table that they belong to.")
    evidence = None if frame is None else Evidence(model, frame, labels, subgroups)
    context = _context(model, evidence, single_rows=rows is not None and rows is not False)
    found, traces = context["found"], []
    if evidence and rows is not None and rows is not False:
        cells = sum(program.size for program in model.programs)
        room = int(np.clip(_MOST_CELLS // cells, 8, MOST_ROWS))
        traces = evidence.traces(evidence.notable(room) if rows is True else evidence.places(rows))
    return render(
        "report/explain.html",
        title=f"A formula for {model.target}",
        rows=[_row_view(model, trace) for trace in traces],
        steps=list(traces[0]["steps"]) if traces else [],
        effects=plots.effects_plot(found["effects"], found["classes"]) if found["effects"] else None,
        most_overlays=overlays.MOST_CALLS,
        most_effects=plots.MOST_EFFECTS,
        on_table=found["scores"] and _assessment_view(model, {"Compose": found["scores"]}),
        validated=_validation_view(model),
        **context,
    )


def notebook_html(model: Model) -> Fragment:
    """The parts of the page that need no table."""
    return Fragment(render("report/notebook.html", only_steps=False, **_context(model, None)))


def steps_html(model: Model, frame: Any, labels: Any = None) -> Fragment:
    """How the classes lie after each step."""
    context = _context(model, Evidence(model, frame, labels))
    return Fragment(render("report/notebook.html", only_steps=True, **context))


def _context(model: Model, evidence: Evidence | None, single_rows: bool = False) -> dict[str, Any]:
    found = findings.describe_model(model, evidence)
    return {
        "model": model,
        "found": found,
        "sections": [_section(model, index, evidence, single_rows) for index in range(len(model.programs))],
        "frontiers": [
            (title, grids.frontier(points), plots.frontier_plot(points) if len(points) > 1 else "")
            for title, points in grids.frontiers(found)
        ],
        "functions": findings.functions_used(model),
        "held_out": findings.held_out_auc(model),
        "table_rows": len(evidence.frame) if evidence else 0,
        "labelled": bool(evidence and len(evidence.labelled)),
        "sample_rows": findings.SAMPLE_ROWS,
        "panel_size": (panels.WIDTH, panels.HEIGHT),
        "score_name": findings.score_name(model),
        "grids": grids,
        "exact": format_constant,
    }


def _section(model: Model, index: int, evidence: Evidence | None, single_rows: bool) -> dict[str, Any]:
    program, classes = model.programs[index], model.classes.tolist()
    position = len(classes) // 2 if model.link == "ordinal" else len(classes) - len(model.programs) + index
    sides = [f"{model.target} = {classes[position]}", "the other classes"]
    if model.link == "ordinal":
        sides = [f"{sides[0]} or higher", "the lower classes"]
    elif len(classes) == 2:
        sides[1] = f"{model.target} = {classes[0]}"
    most = _MOST_PANELS // len(model.programs)
    groups, picture = [], None
    if evidence:
        inputs, own = evidence.contrast(position)
        shown = overlays.typical_rows(program, inputs, own) if single_rows else None
        groups = panels.term_panels(program, inputs, own, most, shown)
        picture = overlays.overlays(model, program, inputs, own, shown) if index < _MOST_OVERLAID else None
    if groups and len(groups) == len(program.terms):
        groups[-1][-1] = replace(groups[-1][-1], title=findings.score_name(model))
    return {
        "outcome": model.outcomes[index],
        "sides": sides,
        "program": program,
        "pipeline": pipeline_picture(model, index),
        "panels": groups,
        "overlays": picture,
    }


def _assessment_view(model: Model, learners: Mapping[str, Any]) -> dict[str, Any]:
    ours, classes = learners["Compose"], model.classes.tolist()
    return {
        "scores": grids.scores(learners),
        "confusion": grids.confusion(classes, ours["confusion"]["counts"]),
        "rates": grids.rates(ours["confusion"]),
        "subgroups": grids.subgroups(ours["subgroups"]),
        "calibration": plots.calibration_plot(ours["calibration_curves"], classes),
        "decision": ours["decision_curve"] and plots.decision_plot(ours["decision_curve"]),
    }


def _validation_view(model: Model) -> dict[str, Any] | None:
    """Of the scores that `compose fit` stored. They are free JSON, and an older file holds fewer."""
    try:
        stored = model.facts["cross_validation"]
        view = _assessment_view(
            model, {"Compose": stored["compose"], "Logistic regression": stored["logistic"]}
        )
        return view | {
            "method": f"{stored['rows']:,} held-out rows of {stored['folds']} folds ({stored['scheme']})"
        }
    except (LookupError, TypeError, ValueError, AttributeError):
        return None


def _row_view(model: Model, trace: dict[str, Any]) -> dict[str, Any]:
    """A traced row as the texts that the page swaps in."""
    chances = (chance for result in trace["programs"] for chance in result["probabilities"])
    top = max(chances, key=lambda chance: chance["probability"])
    programs = []
    for program, result in zip(model.programs, trace["programs"], strict=True):
        pushes = [share - term.average for share, term in zip(result["shares"], program.terms, strict=True)]
        programs.append(
            {
                "shares": list(map(brief, result["shares"])),
                "pushes": [f"{push:+.2f}" if abs(push) < 1e6 else f"{push:+.3g}" for push in pushes],
                "bars": [round(50 * (push / max(1, *map(abs, pushes)))) for push in pushes],
                "log_odds": brief(result["log_odds"]),
                "probabilities": list(map(findings.probability_text, result["probabilities"])),
            }
        )
    return {
        "name": f"row {trace['row']}: P({top['class']}) = {top['probability']:.3f}, {outcome_text(trace)}",
        "caution": trace["caution"] and f"Take care: {trace['caution']}.",
        "steps": findings.step_texts(trace),
        "programs": programs,
    }
