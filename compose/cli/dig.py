"""`compose dig`: the commands of a site's days."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from compose.cli import dig_options as dig
from compose.cli import dig_start, options, serve
from compose.cli.options import pairs, say, say_json, say_table
from compose.dig.wording import count
from compose.primitives.errors import ComposeError

if TYPE_CHECKING:
    from compose.dig.project import DigProject

app = typer.Typer(help="Run a site: from the experts' grades to a defensible stop.", no_args_is_help=True)
app.command()(dig_start.init)


def _output(what: str) -> typer.models.OptionInfo:
    return typer.Option("--output", "-o", metavar="FILE", help=what)


@app.command("next")
def next_holes(
    site: dig.Site,
    holes: Annotated[
        int | None,
        typer.Option("--holes", "-n", min=1, help="The most holes for each crew; without a budget, 20."),
    ] = None,
    budget: Annotated[
        float | None, dig.option("--budget", "AMOUNT", "The most that the list may cost.")
    ] = None,
    crew: Annotated[
        dig.Many, dig.option("--crew", "NAME", "Who digs it. Repeat it, and each gets an area.")
    ] = None,
    output: Annotated[
        Path | None, _output("A sheet (.xlsx, .csv), or a map (.geojson, .kml); - prints CSV.")
    ] = None,
    at_random: Annotated[
        bool, typer.Option("--random", help="Only random digs from below the line.")
    ] = False,
    past_stop: Annotated[bool, typer.Option("--past-stop", help="Dig on, though the site may stop.")] = False,
    still_open: Annotated[
        bool, typer.Option("--open", help="Print the open holes again; hand out none.")
    ] = False,
    entry: Annotated[
        int | None, dig.option("--entry", "NUMBER", "Print the list of this log entry again.")
    ] = None,
    primitives: options.Primitives = None,
    who: dig.Who = None,
    note: dig.Note = None,
    as_json: options.Json = False,
) -> None:
    """Hand out the next holes. No hole goes to two crews."""
    import pandas as pd

    from compose.dig import maps
    from compose.dig.outputs import check_replaceable
    from compose.dig.sheets import STAMP, kind_column

    project, crews = dig.open_site(site, primitives), crew or []
    if output:
        check_replaceable(project.state, output)
    if still_open or entry is not None:
        lists = [project.open_holes(crew=name, entry=entry) for name in crews]
        sheet = pd.concat(lists) if lists else project.open_holes(entry=entry)
    else:
        only = crews[0] if len(crews) == 1 else None
        sheet = project.next(
            holes,
            budget=budget,
            crews=crews,
            at_random=at_random,
            past_stop=past_stop,
            who=who,
            crew=only,
            note=note,
        )
    sheet = sheet.round({"probability": 4})
    if output and len(sheet) and not (as_json and str(output) == "-"):
        try:
            project.write_list(sheet, output)
        except (OSError, ComposeError) as error:
            raise ComposeError(
                f"{str(error).rstrip('.')}. The holes are handed out: `next --open` prints them again."
            ) from error
    if as_json:
        say_json(sheet.to_dict("records"))
    elif not output and len(sheet):
        shown = sheet.drop(columns=["result", "note", kind_column(project.state), STAMP]).assign(
            probability=sheet["probability"].map("{:.3f}".format)
        )
        say_table(list(shown), shown.astype(object).fillna("").to_numpy().tolist())
    elif len(sheet) and str(output) != "-":
        is_sheet = output and output.suffix.lower() not in maps.FORMATS
        advice = " Fill in the results, then `record` it." if is_sheet else ""
        say(f"{count(len(sheet), 'hole')} in {output}.{advice}")
    if sheet.empty:
        status = project.status()
        more = " --past-stop digs on regardless." * bool(status.stop and status.undug)
        options.note("No hole is open." if still_open else status.why_no_list() + more)


@app.command()
@options.reads_tables
def record(
    site: dig.Site,
    results: Annotated[
        list[str],
        typer.Argument(metavar="LIST | ID=RESULT...", help="Filled-in sheets, or A17=target A18=empty."),
    ],
    kind: Annotated[str, dig.option("--kind", "TEXT", "What was found at each ID=RESULT: '60 mm'.")] = "",
    word: dig.Word = None,
    correct: Annotated[bool, typer.Option("--correct", help="Replace results that are on record.")] = False,
    primitives: options.Primitives = None,
    who: dig.Who = None,
    crew: dig.Crew = None,
    note: dig.Note = None,
    as_json: options.Json = False,
    *,
    reading: options.Reading,
) -> None:
    """Record what was found: target, empty, "could not dig" or recheck. A blank is still open."""
    from compose.dig.sheets import Report, gathered

    project = dig.open_site(site, primitives)
    typed = [item for item in results if "=" in item and not Path(item).is_file()]
    lines = [Report(*pair, kind=kind) for item in typed for pair in pairs([item], "record").items()]
    tabs, passed_over = gathered(project.state, [item for item in results if item not in typed], **reading)
    receipt = project.record(
        tabs + lines, correct=correct, words=pairs(word, "--word"), who=who, crew=crew, note=note
    )
    receipt = replace(receipt, notices=(*passed_over, *receipt.notices))
    waiting = f" {len(project.state.out):,} still open." * bool(project.state.out)
    said = "\n".join([f"{receipt}{waiting}", *(f"Note: {notice}" for notice in receipt.notices)])
    dig.conclude(project, said, asdict(receipt), as_json)


@app.command()
def status(
    site: dig.Site,
    random_digs: Annotated[
        int | None, dig.option("--random", "N", "Say what N more random digs would prove.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Dig on or stop, and why."""
    current = dig.open_site(site).status(random_digs)
    say_json(asdict(current)) if as_json else say(current)


@app.command()
def explain(
    site: dig.Site,
    id: Annotated[str, typer.Argument(metavar="ID", help="The anomaly.")],
    as_json: options.Json = False,
) -> None:
    """Why one anomaly is dug or left, and the dug holes most like it."""
    explanation = dig.open_site(site).explain(id)
    say_json(asdict(explanation)) if as_json else say(explanation)


@app.command()
def seeds(site: dig.Site, as_json: options.Json = False) -> None:
    """The register of seeds: each one's rank when it was listed, and pass or fail."""
    register = [asdict(seed) for seed in dig.open_site(site).seeds()]
    if as_json:
        say_json(register)
    elif register:
        say_table(
            list(register[0]), [["" if cell is None else cell for cell in s.values()] for s in register]
        )
    else:
        say("The site has no seeds. `init --qc COLUMN` or `set --qc ID` names them.")


@app.command()
def retrain(site: dig.Site, primitives: options.Primitives = None, as_json: options.Json = False) -> None:
    """Rank again now, if there is news. `record` and `next` do so when they need to."""
    project = dig.open_site(site, primitives)
    with options.progress("Retraining") as progress:
        retrained = project.retrain(progress)
    dig.conclude(
        project, "Retrained." if retrained else "There is no news.", {"retrained": retrained}, as_json
    )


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
        odd = project.inconsistent()
        say_json(odd.to_dict("records")) if as_json else dig_start.say_inconsistent(odd)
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
@dig.takes_rules
def set_rules(
    site: dig.Site,
    method: dig.Method = None,
    forget: Annotated[
        dig.Many, dig.option("--forget", "SETTING", "Clear always, hints, required, columns, agent...")
    ] = None,
    unverified: Annotated[bool, typer.Option("--no-verification", help="Drop the recall statement.")] = False,
    word: dig.Word = None,
    suspect: Annotated[dig.Many, dig.option("--suspect", "ID", "Doubt its measurements.")] = None,
    trusted: Annotated[dig.Many, dig.option("--trusted", "ID", "No longer doubt them.")] = None,
    qc: Annotated[dig.Many, dig.option("--qc", "ID", "It is a seed, buried as a test.")] = None,
    primitives: options.Primitives = None,
    who: dig.Who = None,
    note: dig.Note = None,
    as_json: options.Json = False,
    *,
    rules: dict[str, Any],
) -> None:
    """Change costs, weights, rules, flags or what the search is told. Alone, show the settings."""
    project = dig.open_site(site, primitives)
    known = {"always": project.state.rules.always, **project.state.rules.search}
    for name, given in rules.items():  # a repeated option adds to what was said before
        if isinstance(given, list) and name not in (forget or ()):
            rules[name] = list(dict.fromkeys([*known.get(name, ()), *given]))
    rules = dict.fromkeys(forget or ()) | rules | ({"method": method} if method else {})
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
    dig.conclude(project, f"Undid {undone}" + "." * (undone[-1] not in ".?"), {"undone": undone}, as_json)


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
    output: Annotated[
        Path | None, _output("A model (.json), or every anomaly (.csv, .xlsx, .geojson, .kml).")
    ] = None,
    primitives: options.Primitives = None,
    as_json: options.Json = False,
) -> None:
    """Save a model that needs no grades, for the next site; or the ranked list of every anomaly."""
    from compose.dig import maps, outputs

    project, output = dig.open_site(site, primitives), output or site.with_suffix(".json")
    outputs.check_name(output, "export", (".json", *outputs.TABLES, *maps.FORMATS))
    if output.suffix.lower() not in ("", ".json") or str(output) == "-":
        project.write_ranking(output)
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
app.command()(serve.serve)
