"""The dig commands that take a table of anomalies: init, add and simulate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from compose.cli import dig_options as dig
from compose.cli import options
from compose.cli.options import pairs, say, say_json, say_table
from compose.dig.wording import count, money
from compose.primitives.errors import ComposeError

if TYPE_CHECKING:
    import pandas as pd

    from compose.dig.project import DigProject
    from compose.dig.replay import Simulation

Id = Annotated[str, typer.Option("--id", metavar="COLUMN", help="The column that names each anomaly.")]


@options.reads_tables
@dig.takes_rules
@dig.takes_survey
def init(
    site: dig.Site,
    table: options.TableFile,
    id: Id = "id",
    method: dig.Method = None,
    carry: dig.Carry = None,
    result: dig.ResultColumn = None,
    word: dig.Word = None,
    who: dig.Who = None,
    note: dig.Note = None,
    as_json: options.Json = False,
    *,
    survey: dict[str, Any],
    rules: dict[str, Any],
    reading: options.Reading,
) -> None:
    """Start a site from a table of anomalies, with or without grades."""
    from compose.dig.journal import Journal
    from compose.dig.project import DigProject
    from compose.dig.survey import read_anomalies

    Journal(site).check_unused()
    as_typed = [id, result, *survey.get("ignore", ())]
    project = DigProject.create(
        site,
        read_anomalies(table, as_typed, carry or (), survey.get("categories", ()), **reading),
        id=id,
        result=result,
        carry=carry or (),
        method=method or "default",
        words=pairs(word, "--word"),
        who=who,
        note=note,
        **survey,
        **rules,
    )
    _introduce(project, as_json)


def _introduce(site: "DigProject", as_json: bool) -> None:
    """Echo how the table was understood, and how it is ranked."""
    from dataclasses import asdict

    from compose.dig import grades, listing

    state, status, odd = site.state, site.status(), site.inconsistent()
    layout, rules = state.layout, state.rules
    if as_json:
        scales = [grades.describe(assessment) for assessment in layout["assessments"]]
        (top, bottom), ungraded, unreadable = (
            listing.extremes(state),
            state.ungraded.sum(),
            state.flags["unreadable"].sum(),
        )
        say_json(
            {"anomalies": len(state.ids), "grades": scales, "top": dict(top), "bottom": dict(bottom)}
            | {"ungraded": ungraded, "cannot_analyse": unreadable, "inconsistent": odd.to_dict("records")}
            | {name: layout[name] for name in ("features", "carry", "left_out")}
            | {"program": state.ranking.about["formula"], "status": asdict(status)}
        )
        return
    prices = f"{money(rules.dig_cost)} a hole and {money(rules.miss_cost)} a miss"
    say(f"{count(len(state.ids), 'anomaly')}, at {prices}")
    say_table(["", ""], listing.as_read(state))
    if description := state.ranking.about["description"]:
        say(f"\n{description}")
    if layout["assessments"] or state.found:
        say("\nThe top of the list (`compose dig next` hands it out):")
        first = site.anomalies(slice(status.dug, status.dug + 5))
        rows = zip(first["id"], first["probability"].map("{:.3f}".format), first["reasons"], strict=True)
        say_table(["id", "probability", "reasons"], rows)
    else:
        say("\nThere are no grades, so lists are chosen for variety until a target is found.")
    if layout["assessments"]:
        say()
        say_inconsistent(odd)
    for warning in status.warnings:
        say(f"\nWarning: {warning}")


def say_inconsistent(odd: "pd.DataFrame") -> None:
    if odd.empty:
        say("No grade stands out from those of like anomalies.")
        return
    say("These grades differ most from those of like anomalies (`review --grade` changes one):")
    say_table(["id", "grade", "looks", "like anomalies got"], odd.to_numpy().tolist())


@options.reads_tables
def add(
    site: dig.Site,
    table: options.TableFile,
    resurvey: Annotated[
        bool, typer.Option("--resurvey", help="Known ids get these new measurements.")
    ] = False,
    primitives: options.Primitives = None,
    who: dig.Who = None,
    note: dig.Note = None,
    as_json: options.Json = False,
    *,
    reading: options.Reading,
) -> None:
    """Add new anomalies, or new measurements of known ones."""
    from compose.dig.survey import read_anomalies

    project = dig.open_site(site, primitives)
    before = project.state
    as_typed = [before.layout["id"], before.layout.get("result")]
    frame = read_anomalies(table, as_typed, before.layout["carry"], before.layout["categories"], **reading)
    project.add(frame, resurvey=resurvey, who=who, note=note)
    new = len(project.state.ids) - len(before.ids)
    said = f"Added {count(new, 'anomaly')}" + f" and re-surveyed {len(frame) - new:,}" * (len(frame) > new)
    dig.conclude(project, f"{said}.", {"added": new, "resurveyed": len(frame) - new}, as_json)


@options.reads_tables
@dig.takes_rules
@dig.takes_survey
def simulate(
    table: options.TableFile,
    target: options.Target,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PLOT", help="Draw it, as .png, .svg or .pdf.")
    ] = None,
    id: Annotated[str | None, dig.option("--id", "COLUMN", "A column of names, not to learn from.")] = None,
    positive: options.Positive = None,
    batch: Annotated[int, typer.Option("--batch", "-n", min=1, help="Holes dug between fits.")] = 20,
    as_json: options.Json = False,
    *,
    survey: dict[str, Any],
    rules: dict[str, Any],
    reading: options.Reading,
) -> None:
    """Replay a labelled table, and compare the default with the paper's method and the expert."""
    from compose.dig import replay
    from compose.dig.survey import read_anomalies
    from compose.files import check_output

    if output and output.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ComposeError(f"Cannot draw the plot as {output}. End the name with .png, .svg or .pdf.")
    check_output(output, "plot", [table])
    frame = read_anomalies(
        table, [id, *survey.get("ignore", ())], (), survey.get("categories", ()), **reading
    )
    with options.progress("Digging") as progress:
        simulation = replay.simulate(
            frame, target=target, id=id, positive=positive, batch=batch, progress=progress, **survey, **rules
        )
    if as_json:
        say_json(simulation.table.to_dict("index"))
    else:
        say_comparison(simulation)
    if output:
        simulation.save_plot(output)
    options.note(f"The plot is in {output}." if output else "Add -o plot.png to see the curves.")


def say_comparison(simulation: "Simulation") -> None:
    header = [
        "method",
        "stops after",
        "found",
        "missed",
        "cost",
        "of all",
        "holes to 80%",
        "to 95%",
        "to the last",
    ]
    rows = [
        [name, *(f"{row[column]:,}" for column in ("holes", "found", "missed"))]
        + [money(row["cost"]), f"{row['relative_cost']:.0%}"]
        + [f"{row[f'holes_to_{share}']:,}" for share in (80, 95, "last")]
        for name, row in simulation.table.to_dict("index").items()
    ]
    say_table(header, rows, "l" + "r" * 8)
