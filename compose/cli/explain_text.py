"""What `compose explain` prints. The text reads the same dictionary that --json gives."""

import shutil
from typing import Any

from compose.cli.options import say, say_table
from compose.cli.summary import say_card, say_frontiers, say_paragraph, say_scores, say_subgroups, say_terms
from compose.model import Model
from compose.report.findings import (
    Evidence,
    brief,
    describe_model,
    functions_used,
    held_out_auc,
    outcome_text,
    probability_text,
    score_name,
    step_texts,
)

_ROWS_SHOWN = 3  # a table this short is traced whole; of a longer one, the first row


def gather(model: Model, evidence: Evidence | None, rows: list[int] | None) -> dict[str, Any]:
    if evidence and rows is None:
        rows = evidence.frame.index[: 1 if len(evidence.frame) > _ROWS_SHOWN else None].tolist()
    return {
        **describe_model(model, evidence),
        "rows": evidence.traces(evidence.places(rows or ())) if evidence else [],
    }


def say_findings(model: Model, result: dict[str, Any]) -> None:
    say(model.describe(max(60, shutil.get_terminal_size((100, 0)).columns)), bold=True)
    if functions := functions_used(model):
        say("\nFunctions", bold=True)
        say_table(["", ""], [(function.name, function.doc.partition("\n\n")[0]) for function in functions])
    say_card(result["scorecard"])
    say_terms(result)
    say_frontiers(result, shorten=False)
    if result["methods"]:
        say("\nMethods", bold=True)
        say_paragraph(result["methods"])
    if area := held_out_auc(model):
        say(f"\nCross-validated AUC: {area}")
    if scores := result["scores"]:
        say(f"\nOn the table's {scores['rows']:,} labelled rows", bold=True)
        say_scores({"Compose": scores})
        say_subgroups(scores)
    for trace in result["rows"]:
        _say_trace(model, trace)


def _say_trace(model: Model, trace: dict[str, Any]) -> None:
    say(f"\nRow {trace['row']}: {outcome_text(trace)}", bold=True)
    say_table(["step", "value"], zip(trace["steps"], step_texts(trace), strict=True), "lr")
    for program, result in zip(model.programs, trace["programs"], strict=True):
        shares = [("intercept", program.intercept), *zip(program.terms, result["shares"], strict=True)]
        lines = [(name, brief(value)) for name, value in (*shares, (score_name(model), result["log_odds"]))]
        lines += [(f"probability of {x['class']}", probability_text(x)) for x in result["probabilities"]]
        say()
        say_table(["term", "share"], lines, "lr")
    if trace["caution"]:
        say(f"  Take care: {trace['caution']}.")
