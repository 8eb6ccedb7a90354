"""`compose fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from compose.cli import options as shared
from compose.cli.options import note
from compose.files import check_output

app = typer.Typer()


def _scoring(help: str, **settings: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="Score and cut-off", **settings)


@app.command()
def fit(
    table: shared.TableFile,
    target: shared.Target,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model here.")
    ] = None,
    positive: shared.Positive = None,
    primitives: shared.Primitives = None,
    as_json: shared.Json = False,
    ignore: shared.Ignore = None,
    include: shared.Include = None,
    category: shared.Category = None,
    vector: shared.Vectors = None,
    cv: Annotated[int, _scoring("Folds of cross-validation; 0 skips it.", min=0)] = 5,
    group: Annotated[str | None, _scoring("Keep rows that share it in one fold.", metavar="COLUMN")] = None,
    time: Annotated[str | None, _scoring("Predict later rows from earlier ones.", metavar="COLUMN")] = None,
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
    require: shared.Require = None,
    unit: shared.Unit = None,
    tag: shared.Type = None,
    rising: shared.Rising = None,
    falling: shared.Falling = None,
) -> None:
    """Search a table for a short formula that predicts one column, and score it on held-out rows."""
    check_output(output, "model", [table, agent, *(primitives or ())])
    if cv == 1:
        raise typer.BadParameter("Use two or more folds, or 0 for none.", param_hint="--cv")
    if group and time:
        raise typer.BadParameter("Folds follow a group or a time, not both.", param_hint="--group, --time")
    if str(output) == "-":
        raise typer.BadParameter("Give the name of a file for the model.", param_hint="--output")

    from compose.cli.study import Study
    from compose.cli.summary import say_fit
    from compose.fit.metrics import CutoffRule
    from compose.fit.search import Settings
    from compose.primitives.library import BUILT_IN
    from compose.tables.read import read_table

    rule = CutoffRule(cutoff, sensitivity, miss_cost, false_alarm_cost)
    study = Study.of(read_table(table, text=ignore or ()), target, positive)
    vectors = study.vectors(shared.pairs(vector, "--vector"))
    facts = study.facts(
        vectors,
        (include, {}),
        (category, {"category": True}),
        (rising, {"direction": "rising"}),
        (falling, {"direction": "falling"}),
        *(([name], {"unit": text}) for name, text in shared.pairs(unit, "--unit").items()),
        *(([name], {"type": text}) for name, text in shared.pairs(tag, "--type").items()),
    )
    settings = Settings(
        primitives=primitives or "arithmetic",
        vectors=vectors,
        columns=facts,
        hints=hint,
        required=require,
        agent=agent,
        max_nodes=max_nodes,
        effort=effort,
        time_limit=time_limit,
        n_jobs=-1 if scheduler else jobs,
        random_state=seed,
    )
    folds = study.folds(cv, seed, group, time)
    study = study.with_inputs(facts, ignored=ignore or (), splitting=group or time)
    if primitives and not set(primitives) & set(BUILT_IN):
        note("Searching with your functions alone. To combine them, add --primitives arithmetic.")
    with shared.cluster(scheduler):
        model, result = study.run(settings, folds, rule)
    if output:
        model.save(output)
    (shared.say_json if as_json else say_fit)(result)
    note(f"Saved the model as {output}." if output else "Add -o model.json to save the model.")
