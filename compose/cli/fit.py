"""`compose fit`."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from compose.cli import options as shared
from compose.cli.options import note
from compose.files import check_output
from compose.primitives.errors import ComposeError

if TYPE_CHECKING:
    import pandas as pd

    from compose.study import Progress, Study, StudyResult

app = typer.Typer()
Names = list[str] | None


def _scoring(help: str, **settings: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="Score and cut-off", **settings)


def _form(help: str, **settings: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="The kind of model", **settings)


@app.command()
@shared.reads_tables
def fit(
    table: shared.TableFile,
    target: shared.Target,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model here.")
    ] = None,
    positive: shared.Positive = None,
    primitives: shared.Primitives = None,
    as_json: shared.Json = False,
    points: Annotated[
        int | None, _form("Make a points score of at most N conditions; 5 is usual.", metavar="N")
    ] = None,
    formula: Annotated[str | None, _form("Weigh these terms, joined by +, and search for no others.")] = None,
    ignore: shared.Ignore = None,
    include: shared.Include = None,
    category: shared.Category = None,
    levels: shared.Levels = None,
    vector: shared.Vectors = None,
    cv: Annotated[int, _scoring("Folds of cross-validation; 0 skips it.", min=0)] = 5,
    group: Annotated[str | None, _scoring("Keep rows that share it in one fold.", metavar="COLUMN")] = None,
    time: Annotated[str | None, _scoring("Predict later rows from earlier ones.", metavar="COLUMN")] = None,
    subgroup: Annotated[
        list[str] | None, _scoring("Also score within its values. May be repeated.", metavar="COLUMN")
    ] = None,
    sensitivity: Annotated[
        float | None, _scoring("Set the cut-off to catch this share of positives.")
    ] = None,
    miss_cost: Annotated[float | None, _scoring("The cost of missing a positive.")] = None,
    false_alarm_cost: Annotated[float | None, _scoring("The cost of a false alarm.")] = None,
    cutoff: Annotated[float | None, _scoring("Call a row positive above this probability.")] = None,
    agent: shared.Agent = "mcts",
    max_nodes: shared.MaxNodes = 50,
    effort: shared.Effort = 1.0,
    time_limit: shared.TimeLimit = None,
    seed: shared.Seed = 0,
    jobs: shared.Jobs = 1,
    scheduler: shared.Scheduler = None,
    hint: shared.Hint = None,
    dearer: shared.Dearer = None,
    forbid: shared.Forbid = None,
    require: shared.Require = None,
    unit: shared.Unit = None,
    axis: shared.Axis = None,
    tag: shared.Type = None,
    rising: shared.Rising = None,
    falling: shared.Falling = None,
    *,
    reading: shared.Reading,
) -> None:
    """Search a table for a short formula that predicts one column, and score it on held-out rows."""
    check_output(output, "model", [table, agent, *(primitives or ())])
    if str(output) == "-":
        raise typer.BadParameter("Give the name of a file for the model.", param_hint="--output")

    from compose.cli.summary import say_fit
    from compose.primitives.library import BUILT_IN
    from compose.study import Study
    from compose.tables.read import find_column, read_table

    orders, patterns = shared.orders(levels), shared.pairs(vector, "--vector")
    codes = [*(category or ()), *orders, *([group] if group else [])]
    frame = read_table(table, target=target, categories=codes, text=ignore or (), **reading)
    facts = column_facts(
        frame, patterns, column_statements(include, category, orders, unit, axis, tag, rising, falling)
    )
    target = find_column(frame, target)
    order = facts.pop(target)["order"] if list(facts.get(target, ())) == ["order"] else None
    study = Study(
        frame,
        target,
        positive=positive,
        ignore=ignore or (),
        cv=cv,
        group=group,
        time=time,
        subgroups=subgroup or (),
        cutoff=cutoff,
        sensitivity=sensitivity,
        miss_cost=miss_cost,
        false_alarm_cost=false_alarm_cost,
        primitives=primitives or "arithmetic",
        vectors={name: text.split(",") if "," in text else text for name, text in patterns.items()},
        columns=facts,
        hints=hint,
        primitive_costs=shared.amounts(dearer, "--dearer"),
        forbid=forbid,
        required=require,
        formula=formula,
        points=points,
        order=order,
        agent=agent,
        max_nodes=max_nodes,
        effort=effort,
        time_limit=time_limit,
        n_jobs=-1 if scheduler else jobs,
        random_state=seed,
    )
    if primitives and not formula and not set(primitives) & set(BUILT_IN):
        note("Searching with your functions alone. To combine them, add --primitives arithmetic.")
    with shared.cluster(scheduler):
        result = run_with_bars(study)
    if output:
        result.model.save(output)
    (shared.say_json if as_json else say_fit)(result.report)
    note(f"Saved the model as {output}." if output else "Add -o model.json to save the model.")
    if output and points:
        note(f"For a card to print: compose export {output} --to card -o card.html")


def column_statements(
    include: Names, category: Names, orders: Mapping[str, list[str]], unit: Names, axis: Names, tag: Names,
    rising: Names, falling: Names,
) -> list[tuple[Names, dict[str, Any]]]:  # fmt: skip
    """Each option about columns, as the names that it was given and what it says of them."""
    return [
        (include, {}),
        (category, {"category": True}),
        (rising, {"direction": "rising"}),
        (falling, {"direction": "falling"}),
        *(([name], {"order": order}) for name, order in orders.items()),
        *(([name], {"unit": text}) for name, text in shared.pairs(unit, "--unit").items()),
        *(([name], {"axis": ends}) for name, ends in shared.axes(axis).items()),
        *(([name], {"type": text}) for name, text in shared.pairs(tag, "--type").items()),
    ]


def column_facts(
    table: "pd.DataFrame", vectors: Collection[str], statements: list[tuple[Names, dict[str, Any]]]
) -> dict[str, dict[str, Any]]:
    """Gather what several options say about each column or vector."""
    from compose.tables.read import find_column

    facts: dict[str, dict[str, Any]] = {}
    for names, statement in statements:
        for name in names or ():
            known = facts.setdefault(name if name in vectors else find_column(table, name), {})
            for key, value in statement.items():
                if known.setdefault(key, value) != value:
                    raise ComposeError(f"The {key} of {name!r} cannot be both {known[key]} and {value}.")
    return facts


def run_with_bars(study: "Study") -> "StudyResult":
    """Run the study with a bar for each stage, and then print its notes."""
    bars: dict[str, Any] = {}
    with ExitStack() as showing:

        def show(event: "Progress") -> None:
            if event.stage not in bars:
                showing.close()
                bars[event.stage] = showing.enter_context(shared.progress(event.description))
            bars[event.stage](event.fraction)

        result = study.run(show)
    if result.report["searched"]:
        note(f"Scored {result.search.candidates:,} candidates in {result.search.seconds:.1f} s.")
    for line in result.report["notes"]:
        note(line)
    return result
