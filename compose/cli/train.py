"""`compose train`."""

import shlex
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from compose.cli import options as shared
from compose.cli.options import note, say, say_table
from compose.primitives.errors import ComposeError

app = typer.Typer()


@app.command()
@shared.reads_tables
def train(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="RUN_DIR", help="The run's folder.")],
    table: Annotated[
        Path | None, typer.Argument(metavar="[TABLE]", help="Practise on this table, not on generated rules.")
    ] = None,
    agent: Annotated[
        str, typer.Option(metavar="NAME", help="q, dqn or ppo to play alone; guide to steer MCTS.")
    ] = "ppo",
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The table's column of labels.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Moves to play; by default a few minutes' worth.")
    ] = None,
    tasks: Annotated[int, typer.Option(min=0, help="Held-out tasks to evaluate on; 0 skips that.")] = 30,
    primitives: shared.Primitives = None,
    ignore: shared.Ignore = None,
    vector: shared.Vectors = None,
    seed: shared.Seed = 0,
    as_json: shared.Json = False,
    *,
    reading: shared.Reading,
) -> None:
    """Train an agent on many tasks, for `compose fit --agent`. The same command resumes a stopped run."""
    if table is None and (target or ignore or vector):
        raise ComposeError("--target, --ignore and --vector describe a table, but none was given.")
    if table is not None and not target:
        raise ComposeError("Name the table's column of labels with --target.")

    from compose import training

    data = _table(table, target, ignore or [], vector, reading) if table and target else {}
    plan = training.Plan(agent, steps, seed, primitives=primitives or "arithmetic", **data)  # type: ignore[arg-type]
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


def _table(
    path: Path, target: str, ignore: list[str], vector: list[str] | None, reading: shared.Reading
) -> dict[str, Any]:
    from compose.envs.infer import vector_columns
    from compose.study import Study
    from compose.tables.read import read_table
    from compose.tables.screen import screen

    patterns = shared.pairs(vector, "--vector")
    vectors = {name: text.split(",") if "," in text else text for name, text in patterns.items()}
    table = read_table(path, target=target, text=ignore, **reading)
    study = Study(table, target, ignore=ignore, cv=0, vectors=vectors)
    frame, spelled = study.frame, study.settings.vectors
    members = vector_columns(frame.columns.tolist(), spelled).values()
    left_out = screen(frame, [column for columns in members for column in columns])
    for name, reason in left_out.items():
        note(f"Left out {name!r}: {reason}")
    return {"tables": [(frame.drop(columns=list(left_out)), study.labels)], "vectors": spelled}


def _say_result(result: dict[str, Any]) -> None:
    from compose.agents.base import AGENTS

    settings, evaluation = result["settings"], result["evaluation"]
    resumed = f" ({result['resumed_steps']:,} of them from checkpoints)" if result["resumed_steps"] else ""
    say(f"Trained {settings['agent']} for {settings['steps']:,} steps{resumed}.", bold=True)
    if evaluation:
        kind = "samples of rows" if settings["tables"] else "simulated rules"
        say(f"Means over {evaluation['tasks']} {kind} that it never trained on:")
        _say_scores(f"Alone, best of {evaluation['episodes']} episodes", evaluation["alone"])
        _say_scores(f"In a fit at effort {evaluation['effort']}", evaluation["in_a_fit"])
    # With ./ in front, a folder called "q" cannot be taken for the agent of that name.
    folder = shlex.quote(f"./{result['folder']}" if result["folder"] in AGENTS else result["folder"])
    say(f"\nThe learning curve and the logs are in {folder}.")
    say(f"Next: compose fit TABLE --target COLUMN --agent {folder}")


def _say_scores(title: str, scores: dict[str, dict[str, Any]]) -> None:
    rows = []
    for name, score in scores.items():
        rows.append([name, f"{score['auc']:.3f}", f"{score['expansions']:.0f}", f"{score['seconds']:.2f}"])
        if "recovered" in score:
            rows[-1].append(
                "{:.0%} ({:.0%} to {:.0%})".format(score["recovered"], *score["recovered_interval"])
            )
    if rows:
        say(f"\n{title}", bold=True)
        header = ["agent", "AUC", "expansions", "CPU s", "recovered (95% interval)"]
        say_table(header[: len(rows[0])], rows, "lrrrr"[: len(rows[0])])
