"""The results of `fit` and `score` as text. Each reads the same dictionary that --json prints."""

import shutil
from collections.abc import Mapping
from typing import Any

import numpy as np

from compose.cli.options import say, say_table
from compose.model import Model
from compose.primitives.formula import to_text
from compose.primitives.kinds import Array
from compose.primitives.program import Program

Result = Mapping[str, Any]


def describe_labels(model: Model, truth: Array, unlabelled: list[int]) -> dict[str, Any]:
    classes = model.classes.tolist()
    return {
        "target": model.target,
        "classes": classes,
        "class_counts": np.bincount(truth, minlength=len(classes)).tolist(),
        "positive": classes[1] if len(classes) == 2 else None,
        "cutoff": model.cutoff if len(classes) == 2 else None,
        "unlabelled_rows": unlabelled,
    }


def describe_programs(model: Model) -> list[dict[str, Any]]:
    def described(program: Program) -> dict[str, Any]:
        return {
            "formula": str(program),
            "size": program.size,
            "terms": list(map(to_text, program.expressions)),
        }

    return [
        {
            "class": outcome,
            **described(program),
            "frontier": [{**described(point.program), "loss": point.loss} for point in frontier],
        }
        for outcome, program, frontier in zip(model.outcomes, model.programs, model.frontiers, strict=True)
    ]


def say_fit(result: Result) -> None:
    _say_labels(result)
    _say_columns(result)
    say()
    say(result["description"], bold=True)
    if result["found"]:
        for program in result["programs"]:
            _say_frontier(program, named=len(result["programs"]) > 1)
    if result["verdicts"]:
        say("\nYour functions", bold=True)
        say_table(["", ""], result["verdicts"].items())
    _say_validation(result)
    _say_confusion(result, "held-out" if result["cross_validation"] else "training")


def say_score(result: Result) -> None:
    _say_labels(result)
    if result["marked_rows"]:
        say(f"{_rows(result['marked_rows'])} unlike the training rows; `compose predict` marks each.")
    say()
    _say_scores({"Compose": result})
    _say_confusion(result, "these")


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def _say_labels(result: Result) -> None:
    counts = ", ".join(
        f"{n:,} with {c}" for c, n in zip(result["classes"], result["class_counts"], strict=True)
    )
    say(f"{_rows(result['rows'])}. {result['target']}: {counts}.")
    if result["positive"] is not None:
        say(f"The positive class is {result['positive']}.")
    if rows := result["unlabelled_rows"]:
        shown = ", ".join(map(str, rows[:8])) + (", ..." if len(rows) > 8 else "")
        say(f"Left out {_rows(len(rows))} without a label (row {shown}).")


def _say_columns(result: Result) -> None:
    if result["left_out"]:
        say("Left out these columns. To use one, add --include COLUMN or --category COLUMN.")
        say_table(["", ""], result["left_out"].items())
    for name in result["perfect_predictors"]:
        say(f"Warning: {name!r} alone predicts the target perfectly. If that is a leak, --ignore it.")


def _say_frontier(program: Result, named: bool) -> None:
    room = max(40, shutil.get_terminal_size((110, 0)).columns - 22)
    say(f"\nThe best formula of each size{' for ' + str(program['class']) if named else ''}", bold=True)
    rows = []
    before: list[str] = []
    for point in program["frontier"]:
        text = point["formula"]
        added = [term for term in point["terms"] if term not in before]
        if len(text) > room and added and len(added) < len(point["terms"]):
            dropped = [term for term in before if term not in point["terms"]]
            text = f"... with {', '.join(added)}" + (f" in place of {', '.join(dropped)}" if dropped else "")
        text = text if len(text) <= room else text[: room - 4].rsplit(" ", 1)[0] + " ..."
        rows.append(
            ("pick" * (point["formula"] == program["formula"]), point["size"], f"{point['loss']:.3f}", text)
        )
        before = point["terms"]
    say_table(["", "size", "loss", "formula"], rows, "lrr")


def _say_validation(result: Result) -> None:
    validation = result["cross_validation"]
    if not validation:
        say("\nOn the training rows, which flatters the formula (not cross-validated)", bold=True)
        _say_scores({"Compose": result["training"]}, intervals=False)
        return
    heading = f"Cross-validated, with the search repeated in each of {validation['folds']} folds"
    say(f"\n{heading} ({validation['scheme']})", bold=True)
    _say_scores({"Compose": validation["compose"], "Logistic regression": validation["logistic"]})
    if validation["auc_lead"] is not None:
        low, high = validation["auc_lead_interval"]
        verdict = (
            "Compose is ahead" if low > 0 else "Compose is behind" if high < 0 else "no clear difference"
        )
        say(f"  Difference in AUC: {validation['auc_lead']:+.3f} ({low:+.3f} to {high:+.3f}): {verdict}.")
    for name in result["repeated_ids"]:
        say(f"  Several rows share one {name}. If they are related, score again with --group.")


def _say_scores(learners: Mapping[str, Result], intervals: bool = True) -> None:
    def cell(scores: Result, name: str) -> str:
        if scores[name] is None:
            return "needs two classes"
        low, high = scores[f"{name}_interval"]
        return f"{scores[name]:.3f}" + f" ({low:.3f} to {high:.3f})" * intervals

    level = " (95% interval)" * intervals
    say_table(
        ["", f"AUC{level}", f"accuracy{level}", "log loss"],
        [(name, cell(s, "auc"), cell(s, "accuracy"), f"{s['log_loss']:.3f}") for name, s in learners.items()],
    )


def _say_confusion(result: Result, which: str) -> None:
    classes, confusion = result["classes"], result["confusion"]
    if result["cutoff"] is None:
        say(f"\nThe likeliest class, on {which} rows", bold=True)
    else:
        rule = f" ({result['cutoff_rule']})" if result["cutoff_rule"] else ""
        say(f"\nCut-off {result['cutoff']:g}{rule}, on {which} rows", bold=True)
    say_table(
        ["", *(f"predicted {name}" for name in classes)],
        [
            (f"truly {name}", *(f"{n:,}" for n in row))
            for name, row in zip(classes, confusion["counts"], strict=True)
        ],
        "l" + "r" * len(classes),
    )
    rates = [f"{name} {rate:.3f}" for name, rate in confusion.items() if isinstance(rate, float)]
    if rates:
        say(f"  {', '.join(rates)}")
