"""The results of `fit` and `score` as text. Each reads the same dictionary that --json prints."""

import shutil
import textwrap
from collections.abc import Mapping, Sequence

from compose.cli.options import say, say_table
from compose.report import grids
from compose.report.grids import Result


def say_fit(result: Result) -> None:
    _say_labels(result)
    _say_columns(result)
    say()
    say(result["description"], bold=True)
    say_card(result["scorecard"])
    say_terms(result)
    if result["found"] and result["searched"]:
        say_frontiers(result, shorten=True)
    if result["verdicts"]:
        say("\nYour functions", bold=True)
        say_table(["", ""], result["verdicts"].items())
    validation = result["cross_validation"]
    _say_validation(result)
    _say_confusion(result, "held-out" if validation else "training")
    say_subgroups(validation["compose"] if validation else result["training"])


def say_score(result: Result) -> None:
    _say_labels(result)
    if result["marked_rows"]:
        say(f"{_rows(result['marked_rows'])} unlike the training rows; `compose predict` marks each.")
    say()
    say_scores({"Compose": result})
    _say_confusion(result, "these")
    say_subgroups(result)


def say_scores(learners: Mapping[str, Result], intervals: bool = True) -> None:
    for grid in grids.scores(learners, intervals):
        say_table(*grid)


def say_paragraph(text: str) -> None:
    say(textwrap.fill(text, min(_columns(), 110), initial_indent="  ", subsequent_indent="  "))


def _columns() -> int:
    return shutil.get_terminal_size((110, 0)).columns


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
    if result["copies"]:
        say(f"Set aside {_rows(result['copies'])} that only repeat others, and so are no fresh evidence.")
    if result["left_out"]:
        say("Left out these columns. To use one, add --include COLUMN or --category COLUMN.")
        say_table(["", ""], result["left_out"].items())
    for name in result["perfect_predictors"]:
        say(f"Warning: {name!r} alone predicts the target perfectly. If that is a leak, --ignore it.")


def say_card(scorecard: Result | None) -> None:
    if scorecard:
        say("\nThe same as a points score", bold=True)
        conditions, risks = grids.card(scorecard)
        say_table(*conditions)
        say()
        say_table(*risks)


def say_terms(result: Result) -> None:
    programs = [program for program in result["programs"] if program["findings"]]
    for program in programs:
        say("\nWhich terms to trust" + f" for {program['class']}" * (len(result["programs"]) > 1), bold=True)
        say_table(*grids.terms(program["findings"]))
    if any(term["verdict"] for program in programs for term in program["findings"]):
        say_paragraph(grids.VERDICT_NOTE)


def say_frontiers(result: Result, shorten: bool) -> None:
    for title, points in grids.frontiers(result):
        say(f"\nThe best formula of each size{title}", bold=True)
        say_table(*grids.frontier(_shortened(points) if shorten else points))


def _shortened(points: Sequence[Result]) -> list[Result]:
    """A formula too long for its line says only how it differs from the one before."""
    room, before = max(40, _columns() - 50), list[str]()
    shown: list[Result] = []
    for point in points:
        text = point["formula"]
        added = [term for term in point["terms"] if term not in before]
        if len(text) > room and added and len(added) < len(point["terms"]):
            dropped = [term for term in before if term not in point["terms"]]
            text = f"... with {', '.join(added)}" + (f" in place of {', '.join(dropped)}" if dropped else "")
        text = text if len(text) <= room else text[: room - 4].rsplit(" ", 1)[0] + " ..."
        shown.append({**point, "formula": text})
        before = point["terms"]
    return shown


def _say_validation(result: Result) -> None:
    validation = result["cross_validation"]
    if not validation:
        say("\nOn the training rows, which flatters the formula (not cross-validated)", bold=True)
        say_scores({"Compose": result["training"]}, intervals=False)
        return
    repeated = "search repeated" if result["searched"] else "weights fitted again"
    heading = f"Cross-validated, with the {repeated} in each of {validation['folds']} folds"
    say(f"\n{heading} ({validation['scheme']})", bold=True)
    say_scores({"Compose": validation["compose"], "Logistic regression": validation["logistic"]})
    if validation["auc_lead"] is not None:
        low, high = validation["auc_lead_interval"]
        verdict = (
            "Compose is ahead" if low > 0 else "Compose is behind" if high < 0 else "no clear difference"
        )
        say(f"  Difference in AUC: {validation['auc_lead']:+.3f} ({low:+.3f} to {high:+.3f}): {verdict}.")
    if not result["searched"]:
        say("  If these terms were chosen by looking at these rows, the score still flatters them.")


def _say_confusion(result: Result, which: str) -> None:
    if result["cutoff"] is None:
        say(f"\nThe likeliest class, on {which} rows", bold=True)
    else:
        rule = f" ({result['cutoff_rule']})" if result["cutoff_rule"] else ""
        say(f"\nCut-off {result['cutoff']:g}{rule}, on {which} rows", bold=True)
    say_table(*grids.confusion(result["classes"], result["confusion"]["counts"]))
    if rates := grids.rates(result["confusion"]):
        say(f"  {rates}")


def say_subgroups(assessment: Result) -> None:
    if assessment.get("subgroups"):
        say("\nBy subgroup, on the same rows", bold=True)
        say_table(*grids.subgroups(assessment["subgroups"]))
