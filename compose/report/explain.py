"""A model explained in HTML: one self-contained page, or parts of it for a notebook."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from compose.model import UNDEFINED_RULE, Model
from compose.primitives.errors import ComposeError
from compose.primitives.formula import format_constant
from compose.report import findings, panels, plots
from compose.report.diagram import pipeline_picture
from compose.report.findings import Evidence, brief, outcome_text
from compose.report.page import Page, render

MOST_ROWS = 600
_MOST_CELLS = 30_000  # values of traced rows in one page
_MOST_PANELS = 160


class Fragment(str):
    """HTML without scripts, whose styles touch nothing outside it. A notebook displays it."""

    def _repr_html_(self) -> str:
        return str(self)


def page(model: Model, frame: Any = None, labels: Any = None, rows: Sequence[Any] | None = None) -> Page:
    """The whole page. A table adds the steps and the traced rows, and its labels the scores.

    `rows` are the index labels of the rows to trace. By default the page holds every row of a short table.
    """
    if frame is None and (labels is not None or rows):
        raise ComposeError("Labels and rows need the table that they belong to.")
    evidence = None if frame is None else Evidence(model, frame, labels)
    context = _context(model, evidence)
    if evidence:
        cells = sum(program.size for program in model.programs)
        room = int(np.clip(_MOST_CELLS // cells, 8, MOST_ROWS))
        places = evidence.notable(room) if rows is None else evidence.places(rows)
        traces = evidence.traces(places)
        context |= {
            "scores": evidence.scores(),
            "rows": [_row_view(model, trace) for trace in traces],
            "steps": list(traces[0]["steps"]) if traces else [],
        }
        for section in context["sections"] if len(evidence.labelled) else ():
            position, known = section["position"], evidence.labelled
            happened = evidence.truth[known] == position
            section["calibration"] = plots.calibration_plot(evidence.probability[known, position], happened)
    return render("report/explain.html", title=f"A formula for {model.target}", **context)


def notebook_html(model: Model) -> Fragment:
    """The parts of the page that need no table."""
    return Fragment(render("report/notebook.html", only_steps=False, **_context(model, None)))


def steps_html(model: Model, frame: Any, labels: Any = None) -> Fragment:
    """How the classes lie after each step."""
    context = _context(model, Evidence(model, frame, labels))
    return Fragment(render("report/notebook.html", only_steps=True, **context))


def _context(model: Model, evidence: Evidence | None) -> dict[str, Any]:
    return {
        "model": model,
        "sections": [_section(model, index, evidence) for index in range(len(model.programs))],
        "functions": findings.functions_used(model),
        "held_out": findings.held_out_auc(model),
        "table_rows": len(evidence.frame) if evidence else 0,
        "labelled": bool(evidence and len(evidence.labelled)),
        "scores": None,
        "rows": [],
        "undefined_rule": UNDEFINED_RULE,
        "sample_rows": findings.SAMPLE_ROWS,
        "panel_size": (panels.WIDTH, panels.HEIGHT),
        "verdicts": findings.verdicts,
        "exact": format_constant,
    }


def _section(model: Model, index: int, evidence: Evidence | None) -> dict[str, Any]:
    program, frontier = model.programs[index], model.frontiers[index]
    position = len(model.classes) - len(model.programs) + index
    most = _MOST_PANELS // len(model.programs)
    return {
        "outcome": model.outcomes[index],
        "position": position,
        "program": program,
        "frontier": frontier,
        "terms": findings.term_findings(model, program, evidence),
        "pipeline": pipeline_picture(model, index),
        "frontier_plot": plots.frontier_plot(frontier, program) if len(frontier) > 1 else "",
        "panels": panels.term_panels(program, *evidence.contrast(position), most) if evidence else [],
    }


def _row_view(model: Model, trace: dict[str, Any]) -> dict[str, Any]:
    """A traced row as the texts that the page swaps in."""
    top = max(trace["programs"], key=lambda result: result["probability"])
    programs = []
    for program, result in zip(model.programs, trace["programs"], strict=True):
        pushes = [share - term.average for share, term in zip(result["shares"], program.terms, strict=True)]
        programs.append(
            {
                "shares": list(map(brief, result["shares"])),
                "pushes": [f"{push:+.2f}" if abs(push) < 1e6 else f"{push:+.3g}" for push in pushes],
                "bars": [round(50 * (push / max(1, *map(abs, pushes)))) for push in pushes],
                "log_odds": brief(result["log_odds"]),
                "probability": brief(result["probability"]),
            }
        )
    return {
        "name": f"row {trace['row']}: P({top['class']}) = {top['probability']:.3f}, {outcome_text(trace)}",
        "caution": trace["caution"] and f"Take care: {trace['caution']}.",
        "steps": findings.step_texts(trace),
        "programs": programs,
    }
