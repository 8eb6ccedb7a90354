"""What `compose explain` prints. The text reads the same dictionary that --json gives."""

import shutil
from typing import Any

from compose.cli.options import say, say_table
from compose.cli.summary import describe_programs
from compose.model import Model
from compose.primitives.formula import format_constant
from compose.report.findings import (
    Evidence,
    brief,
    functions_used,
    held_out_auc,
    outcome_text,
    step_texts,
    term_findings,
    verdicts,
)

_ROWS_SHOWN = 3  # a table this short is traced whole; of a longer one, the first row


def gather(model: Model, frame: Any, labels: Any, rows: list[int] | None) -> dict[str, Any]:
    evidence = None if frame is None else Evidence(model, frame, labels)
    if evidence and rows is None:
        rows = frame.index[: 1 if len(frame) > _ROWS_SHOWN else None].tolist()
    return {
        "target": model.target,
        "classes": model.classes.tolist(),
        "description": model.describe(),
        "legend": model.legend(),
        "programs": [
            {**described, "findings": term_findings(model, program, evidence)}
            for described, program in zip(describe_programs(model), model.programs, strict=True)
        ],
        "cross_validation": model.facts.get("cross_validation"),
        "scores": evidence and evidence.scores(),
        "rows": evidence.traces(evidence.places(rows or ())) if evidence else [],
    }


def say_findings(model: Model, result: dict[str, Any]) -> None:
    several = len(model.programs) > 1
    say(model.describe(max(60, shutil.get_terminal_size((100, 0)).columns)), bold=True)
    if functions := functions_used(model):
        say("\nFunctions", bold=True)
        say_table(["", ""], [(function.name, function.doc.partition("\n\n")[0]) for function in functions])
    for program in result["programs"]:
        if program["findings"]:
            say("\nWhich terms to trust" + f" for {program['class']}" * several, bold=True)
            lines = [
                (
                    format_constant(term["weight"]),
                    term["term"],
                    "not tested" if term["support"] is None else f"{term['support']:.0%}",
                    ", ".join(text for text, _ in verdicts(term)),
                )
                for term in program["findings"]
            ]
            say_table(["weight", "term", "resamples", ""], lines, "rlr")
        say("\nThe best formula of each size" + f" for {program['class']}" * several, bold=True)
        for point in program["frontier"]:
            mark = "pick" * (point["formula"] == program["formula"])
            say(f"  {mark:4} {point['size']:4d} nodes, loss {point['loss']:.3f}:  {point['formula']}")
    if area := held_out_auc(model):
        say(f"\nCross-validated AUC: {area}")
    if (scores := result["scores"]) and scores["auc"] is not None:
        figures = f"AUC {scores['auc']:.3f}, accuracy {scores['accuracy']:.3f}"
        say(f"\nOn the table's {scores['rows']:,} labelled rows: {figures}")
    for trace in result["rows"]:
        _say_trace(model, trace)


def _say_trace(model: Model, trace: dict[str, Any]) -> None:
    say(f"\nRow {trace['row']}: {outcome_text(trace)}", bold=True)
    say_table(["step", "value"], zip(trace["steps"], step_texts(trace), strict=True), "lr")
    for program, result in zip(model.programs, trace["programs"], strict=True):
        lines = [("intercept", program.intercept), *zip(program.terms, result["shares"], strict=True)]
        lines += [
            ("log-odds", result["log_odds"]),
            (f"probability of {result['class']}", result["probability"]),
        ]
        say()
        say_table(["term", "share"], [(name, brief(value)) for name, value in lines], "lr")
    if trace["caution"]:
        say(f"  Take care: {trace['caution']}.")
