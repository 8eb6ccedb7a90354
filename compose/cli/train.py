"""`compose train`."""

import shlex
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from compose.cli import options as shared
from compose.cli.fit import Names, column_facts, column_statements
from compose.cli.options import note, say, say_table
from compose.primitives.errors import ComposeError

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()


def _material(flag: str, help: str, **settings: Any) -> Any:
    return typer.Option(flag, help=help, rich_help_panel="What to learn from", **settings)


@app.command()
@shared.reads_tables
def train(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="RUN_DIR", help="The run's folder.")],
    tables: Annotated[
        list[Path] | None, typer.Argument(metavar="[TABLE]...", help="Tables to practise on.")
    ] = None,
    agent: Annotated[
        str, typer.Option(metavar="NAME", help="guide to give MCTS a grammar; q, dqn or ppo to play alone.")
    ] = "guide",
    target: Annotated[
        str | None, _material("--target", "The tables' column of labels.", metavar="COLUMN")
    ] = None,
    unlabelled: Annotated[
        bool, _material("--unlabelled", "The tables have no labels: plant formulas in them.")
    ] = False,
    formula: Annotated[
        Names, _material("--formula", "One that worked. May be repeated.", metavar="FORMULA")
    ] = None,
    model: Annotated[
        Names, _material("--model", "An earlier model. May be repeated.", metavar="FILE")
    ] = None,
    suite: Annotated[
        Names,
        _material("--suite", "Simulated tasks: rules, laws or pipelines. May be repeated.", metavar="NAME"),
    ] = None,
    start: Annotated[
        Path | None, _material("--from", "An agent or run to go on from.", metavar="AGENT")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="By default a few minutes' worth. Give more to extend a run.")
    ] = None,
    tasks: Annotated[int, typer.Option(min=0, help="Held-out tasks to evaluate on; 0 skips that.")] = 20,
    primitives: shared.Primitives = None,
    ignore: shared.Ignore = None,
    include: shared.Include = None,
    category: shared.Category = None,
    levels: shared.Levels = None,
    vector: shared.Vectors = None,
    unit: shared.Unit = None,
    axis: shared.Axis = None,
    tag: shared.Type = None,
    rising: shared.Rising = None,
    falling: shared.Falling = None,
    seed: shared.Seed = 0,
    as_json: shared.Json = False,
    *,
    reading: shared.Reading,
) -> None:
    """Train an agent on many tasks, for `compose fit --agent`. The same command resumes a stopped run."""
    orders = shared.orders(levels)
    statements = column_statements(include, category, orders, unit, axis, tag, rising, falling)
    if not tables and (target or unlabelled or ignore or vector or any(names for names, _ in statements)):
        raise ComposeError(
            "--target, --unlabelled and the options for columns describe a table, but none was given."
        )
    if tables and bool(target) == unlabelled:
        raise ComposeError("Name the tables' column of labels with --target, or else pass --unlabelled.")

    from compose import training
    from compose.tables.read import read_table

    codes = [*(category or ()), *orders]
    frames = [
        read_table(path, target=target, categories=codes, text=ignore or (), **reading)
        for path in tables or ()
    ]
    data = _described(
        frames, tables or [], target, ignore or [], shared.pairs(vector, "--vector"), statements
    )
    plan = training.Plan(
        agent,  # type: ignore[arg-type]
        steps,
        seed,
        tables=data if target else None,
        primitives=primitives or "arithmetic",
        formulas=formula or (),
        models=model or (),
        unlabelled=[(frame, settings) for frame, _, settings in data if unlabelled],
        suite=suite,
        start=start,
    )
    with ExitStack() as stack:
        bars: dict[str, Any] = {}
        tenths: dict[str, int] = {}

        def advance(phase: str, share: float) -> None:
            if phase not in bars:
                stack.close()
                bars[phase] = stack.enter_context(shared.progress(phase.capitalize()))
            bars[phase](share)
            if not sys.stderr.isatty() and int(10 * share) > tenths.get(
                phase, 0
            ):  # a log gets lines, not a bar
                tenths[phase] = int(10 * share)
                note(f"  {share:.0%}")

        try:
            result = training.train(plan, output, tasks, advance)
        except KeyboardInterrupt:
            note("Stopped. Run the same command to go on from the last checkpoint.")
            raise typer.Exit(130) from None
    if as_json:
        shared.say_json(result)
    else:
        _say_result(result)


def _described(
    frames: list["pd.DataFrame"],
    paths: list[Path],
    target: str | None,
    ignore: list[str],
    patterns: dict[str, str],
    statements: list[tuple[Names, dict[str, Any]]],
) -> list[tuple[Any, Any, dict[str, Any]]]:
    """Each table's inputs, labels and settings. An option holds for the tables that have its column."""
    from compose.envs.infer import vector_columns
    from compose.study import Study
    from compose.tables.read import find_column
    from compose.tables.screen import screen
    from compose.training.plan import where_they_apply

    wanted = {name: text.split(",") if "," in text else text for name, text in patterns.items()}
    vectors = where_they_apply(wanted, frames, lambda name, v, frame: vector_columns([*frame], {name: v}))
    named = dict.fromkeys([*ignore, *(name for names, _ in statements for name in names or ())])
    pairs = list(zip(frames, vectors, strict=True))
    present = where_they_apply(
        named, pairs, lambda name, _, pair: name in pair[1] or find_column(pair[0], name)
    )
    tables = []
    for path, (frame, own), known in zip(paths, pairs, present, strict=True):
        stated: Any = [([name for name in names or () if name in known], fact) for names, fact in statements]
        facts, ignored, labels = column_facts(frame, own, stated), [n for n in ignore if n in known], None
        try:
            if target:
                facts.pop(
                    find_column(frame, target), None
                )  # a task is one class against the rest, in any order
                study = Study(frame, target, ignore=ignored, cv=0, vectors=own, columns=facts)
                frame, labels = study.frame, study.labels
            else:
                frame = frame.drop(columns=[find_column(frame, name) for name in ignored])
        except ComposeError as error:
            raise ComposeError(f"{path}: {error}") from None
        members = [column for columns in vector_columns([*frame], own).values() for column in columns]
        codes = [name for name, fact in facts.items() if fact.get("category") or fact.get("order")]
        left_out = screen(frame, [*facts, *members], codes)
        for name, reason in left_out.items():
            note(f"Left out {name!r} of {path.name}: {reason}")
        tables.append((frame.drop(columns=list(left_out)), labels, {"vectors": own, "columns": facts}))
    return tables


def _say_result(result: dict[str, Any]) -> None:
    from compose.agents.base import AGENTS
    from compose.training.evaluation import EPISODES
    from compose.training.run import BLOCKS_FILE

    settings, evaluation = result["settings"], result["evaluation"]
    length = f" for {settings['steps']:,} steps" * bool(settings["steps"])
    resumed = f" ({result['resumed_steps']:,} of them from checkpoints)" if result["resumed_steps"] else ""
    say(f"Trained {settings['agent']} on {settings['subject']}{length}{resumed}.", bold=True)
    if settings["agent"] == "guide":
        say(f"Terms that it learnt from: {len(result['solutions'])}.")
    if result["blocks"]:
        say("\nBuilding blocks, each now one move", bold=True)
        say_table(["block", "stands for"], result["blocks"].items())
        if (file := Path(result["folder"]) / BLOCKS_FILE).exists():
            say(f"{file} holds them as primitives.")
    if evaluation:
        _say_scores(f"Alone, best of {EPISODES} episodes, on held-out tasks", evaluation["alone"])
        _say_scores("In a fit at the default settings, on held-out tasks", evaluation["in_a_fit"])
        say(f"\n{evaluation['verdict']}", bold=True)
    # With ./ in front, a folder called "q" cannot be taken for the agent of that name.
    folder = shlex.quote(f"./{result['folder']}" if result["folder"] in AGENTS else result["folder"])
    say(f"\nThe learning curve and the logs are in {folder}.")
    say(f"To use it: compose fit TABLE --target COLUMN --agent {folder}")


def _say_scores(title: str, scores: dict[str, dict[str, Any]]) -> None:
    rows = []
    for name, score in scores.items():
        rows.append([name, f"{score['auc']:.3f}", f"{score['seconds']:.2f}"])
        if "solved" in score:
            rows[-1].append("{:.0%} ({:.0%} to {:.0%})".format(score["solved"], *score["solved_interval"]))
    if rows:
        say(f"\n{title}", bold=True)
        header = ["agent", "AUC", "CPU s", "solved (95% interval)"]
        say_table(header[: len(rows[0])], rows, "lrrr"[: len(rows[0])])
