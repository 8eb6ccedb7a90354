"""`compose dig`: the commands of a site's days."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from compose.cli import dig_options as dig
from compose.cli import dig_start, options
from compose.cli.options import pairs, say, say_json, say_table
from compose.dig.wording import count
from compose.files import check_output
from compose.primitives.errors import ComposeError

if TYPE_CHECKING:
    import pandas as pd

    from compose.dig.project import DigProject

app = typer.Typer(help="Run a site: from the experts' grades to a defensible stop.", no_args_is_help=True)
app.command()(dig_start.init)


def _output(what: str) -> typer.models.OptionInfo:
    return typer.Option("--output", "-o", metavar="FILE", help=what)


@app.command("next")
def next_holes(
    site: dig.Site,
    holes: Annotated[int, typer.Option("--holes", "-n", min=1, help="The length of the list.")] = 20,
    output: Annotated[Path | None, _output("Write the crew's sheet, as .csv or .xlsx; - prints CSV.")] = None,
    past_stop: Annotated[bool, typer.Option("--past-stop", help="Dig on, though the site may stop.")] = False,
    still_open: Annotated[
        bool, typer.Option("--open", help="Print the open holes again; hand out none.")
    ] = False,
    entry: Annotated[
        int | None, dig.option("--entry", "NUMBER", "Print the list of this log entry again.")
    ] = None,
    primitives: options.Primitives = None,
    who: dig.Who = None,
    crew: dig.Crew = None,
    note: dig.Note = None,
    as_json: options.Json = False,
) -> None:
    """Hand out the next holes. No hole goes to two crews."""
    from compose.tables.write import check_format, write_table

    project = dig.open_site(site, primitives)
    if output:
        check_format(output)
        check_output(output, "table", [site])
        if output.is_file() and output.stat().st_size:
            _refuse_to_overwrite(project, output)
    if still_open or entry is not None:
        sheet = project.open_holes(crew=crew, entry=entry)
    else:
        sheet = project.next(holes, past_stop=past_stop, who=who, crew=crew, note=note)
    sheet = sheet.round({"probability": 4})
    if output and len(sheet) and not (as_json and str(output) == "-"):
        try:
            write_table(sheet, output)
        except OSError as error:
            raise ComposeError(
                f"{error}. The holes are handed out: `next --open` prints them again."
            ) from error
    if as_json:
        say_json(sheet.to_dict("records"))
    elif not output and len(sheet):
        shown = sheet.drop(columns=["result", "note"]).assign(
            probability=sheet["probability"].map("{:.3f}".format)
        )
        say_table(list(shown), shown.astype(object).fillna("").to_numpy().tolist())
    elif len(sheet) and str(output) != "-":
        say(f"{count(len(sheet), 'hole')} in {output}. Fill in the results, then `record` it.")
    if sheet.empty:
        options.note("No hole is open." if still_open else _why_nothing(project))


def _why_nothing(project: "DigProject") -> str:
    status = project.status()
    if status.stop:
        return f"Stop. {status.reason}" + " --past-stop digs on regardless." * bool(status.undug)
    return f"Nothing to hand out: what is needed is with a crew (`next --open`) or postponed. {status.reason}"


def _earlier_sheet(path: Path) -> "pd.DataFrame":
    """A table that `-o` is about to replace. Only one that a dig command wrote may go."""
    from compose.tables.read import read_table

    sheet = read_table(path, text=["id", "result"], needed=[])
    if not {"result", "reasons"} <= set(sheet):
        raise ComposeError(f"{path} holds some other table. Choose another name.")
    return sheet


def _refuse_to_overwrite(project: "DigProject", path: Path) -> None:
    """Yesterday's sheet may be replaced, but not a crew's unrecorded work."""
    from compose.dig import changes

    lines = changes.reports(_earlier_sheet(path), "id")
    try:
        lost = bool(changes.results(project.state, lines, {}, correct=False))
    except ComposeError:
        lost = True
    if lost:
        raise ComposeError(f"{path} holds results that are not on record. Record it, or choose another name.")


@app.command()
def record(
    site: dig.Site,
    results: Annotated[
        list[str],
        typer.Argument(metavar="LIST | ID=RESULT...", help="Filled-in sheets, or A17=target A18=empty."),
    ],
    word: dig.Word = None,
    correct: Annotated[bool, typer.Option("--correct", help="Replace results that are on record.")] = False,
    primitives: options.Primitives = None,
    who: dig.Who = None,
    crew: dig.Crew = None,
    note: dig.Note = None,
    as_json: options.Json = False,
) -> None:
    """Record what was found: target, empty or "could not dig". A blank is still open."""
    from compose.dig.changes import Report, reports
    from compose.tables.read import read_table

    project, lines = dig.open_site(site, primitives), []
    id = project.state.layout["id"]
    for item in results:
        if "=" in item and not Path(item).is_file():
            lines += [Report(*pair) for pair in pairs([item], "record").items()]
        else:
            sheet = read_table(item, text=[id, "id", "result", "note"], needed=[])
            lines += reports(sheet, id, source=f"{item}, row")
    receipt = project.record(
        lines, correct=correct, words=pairs(word, "--word"), who=who, crew=crew, note=note
    )
    extras = {"could not dig": receipt.could_not_dig, "withdrawn": receipt.withdrawn}
    extras |= {"already on record": receipt.repeated, "still open": len(project.state.out)}
    said = f"Recorded {count(receipt.targets, 'target')} and {receipt.empty:,} empty"
    said += "".join(f"; {number:,} {label}" for label, number in extras.items() if number)
    dig.conclude(project, f"{said}.", asdict(receipt), as_json)


@app.command()
def status(site: dig.Site, as_json: options.Json = False) -> None:
    """Dig on or stop, and why."""
    current = dig.open_site(site).status()
    say_json(asdict(current)) if as_json else say(current)


@app.command()
def review(
    site: dig.Site,
    grade: Annotated[dig.Many, dig.option("--grade", "ID=GRADE", "A new grade, on the first scale.")] = None,
    force: Annotated[dig.Many, dig.option("--force", "ID", "Dig it next, whatever its rank.")] = None,
    postpone: Annotated[dig.Many, dig.option("--postpone", "ID", "Keep it off the lists.")] = None,
    release: Annotated[dig.Many, dig.option("--release", "ID", "Put it back in the normal order.")] = None,
    primitives: options.Primitives = None,
    who: dig.Who = None,
    note: dig.Note = None,
    as_json: options.Json = False,
) -> None:
    """Change a grade, or force, postpone or release a hole. Alone, list the grades worth a second look."""
    project = dig.open_site(site, primitives)
    if not (grade or force or postpone or release):
        say_json(project.inconsistent().to_dict("records")) if as_json else dig_start.say_inconsistent(
            project
        )
        return
    holds = {"force": force or (), "postpone": postpone or (), "release": release or ()}
    head = project.state.head
    project.review(pairs(grade, "--grade"), **holds, who=who, crew=None, note=note)
    _conclude_change(project, head, as_json)


def _conclude_change(project: "DigProject", head: int, as_json: bool) -> None:
    from compose.dig.history import summary

    state = project.state
    said = summary(state.standing[-1]) if state.head > head else "nothing, since it was so already"
    dig.conclude(project, f"Changed: {said}.", {"changed": state.head > head}, as_json)


app.command()(dig_start.add)


@app.command("set")
def set_rules(
    site: dig.Site,
    dig_cost: dig.DigCost = None,
    miss_cost: dig.MissCost = None,
    method: dig.Method = None,
    order: dig.Order = None,
    threshold: dig.Threshold = None,
    weight: dig.Weight = None,
    recall: dig.Recall = None,
    confidence: dig.Confidence = None,
    unverified: Annotated[bool, typer.Option("--no-verification", help="Drop the recall statement.")] = False,
    word: dig.Word = None,
    suspect: Annotated[dig.Many, dig.option("--suspect", "ID", "Doubt its measurements.")] = None,
    trusted: Annotated[dig.Many, dig.option("--trusted", "ID", "No longer doubt them.")] = None,
    qc: Annotated[dig.Many, dig.option("--qc", "ID", "It is a known quality-check item.")] = None,
    primitives: options.Primitives = None,
    who: dig.Who = None,
    note: dig.Note = None,
    as_json: options.Json = False,
) -> None:
    """Change costs, weights, rules or flags. Alone, show the settings."""
    project = dig.open_site(site, primitives)
    rules = dig.rules(weight, dig_cost=dig_cost, miss_cost=miss_cost, method=method, order=order)
    rules |= dig.rules(None, threshold=threshold, recall=recall, confidence=confidence)
    rules |= ({"recall": None} if unverified else {}) | ({"words": pairs(word, "--word")} if word else {})
    if not (rules or suspect or trusted or qc):
        settings = asdict(project.state.rules)
        say_json(settings) if as_json else say_table(["setting", "value"], settings.items())
        return
    head = project.state.head
    project.set(suspect=suspect or (), trusted=trusted or (), qc=qc or (), who=who, note=note, **rules)
    _conclude_change(project, head, as_json)


@app.command()
def undo(site: dig.Site, who: dig.Who = None, note: dig.Note = None, as_json: options.Json = False) -> None:
    """Take back the last command. The log keeps it."""
    project = dig.open_site(site)
    undone = project.undo(who=who, note=note)
    dig.conclude(project, f"Undid {undone.rstrip('.')}.", {"undone": undone}, as_json)


@app.command()
def log(site: dig.Site, as_json: options.Json = False) -> None:
    """Who did what, when and why."""
    lines = dig.open_site(site).log()
    if as_json:
        say_json(lines)
        return
    for line in lines:
        by = ", ".join(filter(None, [line["who"], line["crew"] and f"crew {line['crew']}"]))
        what = "(undone) " * line["undone"] + line["what"] + f" [{line['note']}]" * bool(line["note"])
        say(" ".join(f"{line['entry']:4}  {line['time']}  {by}  {line['command']}: {what}".splitlines()))


@app.command()
def report(
    site: dig.Site,
    output: Annotated[Path | None, _output("By default, the site's name with .html.")] = None,
    as_json: options.Json = False,
) -> None:
    """Write one self-contained page for a client or regulator."""
    output = output or site.with_suffix(".html")
    if str(output) == "-":
        typer.echo(dig.open_site(site).report())
        return
    dig.open_site(site).report(output)
    say_json({"report": str(output)}) if as_json else say(f"The report is in {output}.")


@app.command()
def export(
    site: dig.Site,
    output: Annotated[Path | None, _output("A model (.json), or every anomaly (.csv, .xlsx).")] = None,
    primitives: options.Primitives = None,
    as_json: options.Json = False,
) -> None:
    """Save a model that needs no grades, for the next site; or the ranked list of every anomaly."""
    from compose.files import TABLE_SUFFIXES
    from compose.tables.write import write_table

    project, output = dig.open_site(site, primitives), output or site.with_suffix(".json")
    if output.suffix.lower() in TABLE_SUFFIXES or str(output) == "-":
        check_output(output, "table", [site])
        if output.is_file() and output.stat().st_size and "rank" not in _earlier_sheet(output):
            raise ComposeError(f"{output} is a crew's sheet. Choose another name.")
        write_table(project.anomalies().reset_index(), output)
        result, said = {"table": str(output)}, f"Every anomaly is in {output}."
    else:
        model = project.export(output)
        result = {"model": str(output), "program": str(model.programs[0])}
        said = f"{model.describe()}\nThe model is in {output}; `dig init --model` starts a site from it."
    if str(output) != "-":
        say_json(result) if as_json else say(said)


@app.command()
def close(site: dig.Site, who: dig.Who = None, note: dig.Note = None, as_json: options.Json = False) -> None:
    """Freeze the decision, and list what is still open."""
    final = dig.open_site(site).close(who=who, note=note)
    if as_json:
        say_json(asdict(final))
        return
    say(final.describe(most_ids=final.anomalies))


app.command()(dig_start.simulate)
