"""`compose predict`, `compose score` and `compose primitives`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from compose.cli import options as shared
from compose.cli.options import note, say, say_json, say_table
from compose.files import check_output

if TYPE_CHECKING:
    from compose.primitives.spec import Primitive

app = typer.Typer()


@app.command()
@shared.reads_tables
def predict(
    model_file: shared.ModelFile,
    table: shared.TableFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet file."),
    ] = None,
    intervals: Annotated[
        bool, typer.Option("--intervals", help="Add the 95% limits of each probability.")
    ] = False,
    primitives: shared.Primitives = None,
    as_json: shared.Json = False,
    *,
    reading: shared.Reading,
) -> None:
    """Add a probability, a prediction and any caution to each row of a table."""
    check_output(output, "table", [model_file, table, *(primitives or ())])

    import numpy as np

    from compose.model import Model
    from compose.tables.for_model import read_for_model
    from compose.tables.write import check_format, is_delimited, write_table

    check_format(output or "-")
    model = Model.load(model_file, primitives or ())
    as_text = is_delimited(output or "-") and not as_json
    frame, inputs = read_for_model(table, model, as_text=as_text, **reading)
    marks, blank, binary = model.marks(inputs), model.blank(inputs), len(model.classes) == 2
    names = ["probability"] if binary else [f"probability_{name}" for name in model.classes]
    estimates = {"": model.predict_proba(inputs)}
    if intervals:
        estimates["_low"], estimates["_high"] = model.predict_interval(inputs)
    added: dict[str, Any] = {
        name + end: np.where(blank, np.nan, values[:, i - len(names)])
        for i, name in enumerate(names)
        for end, values in estimates.items()
    }
    added |= {"prediction": model.predict(inputs), "caution": marks}
    prefix = ""
    while any(prefix + name in frame for name in added):
        prefix += "new_"
    frame = frame.assign(**{prefix + name: values for name, values in added.items()})

    if output or not as_json:
        write_table(frame, output or "-")
    if as_json:
        stated = {"positive": model.outcomes[0], "cutoff": model.cutoff} if binary else {}
        rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
        say_json({"target": model.target, **stated, "rows": rows})
    if binary:
        note(f"The positive class is {model.target} = {model.outcomes[0]}; the cut-off is {model.cutoff:g}.")
    if marked := sum(map(bool, marks)):
        note(
            f"{marked:,} of {len(marks):,} rows are unlike the training rows: see the column {prefix}caution."
        )
    if blank.any():
        note(f"{blank.sum():,} of them hold none of the formula's inputs, and get no prediction.")
    if output and str(output) != "-":
        note(f"Wrote {output}.")


@app.command()
@shared.reads_tables
def score(
    model_file: shared.ModelFile,
    table: shared.TableFile,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of labels, if not named as in training.")
    ] = None,
    subgroup: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Also score each of its values or quarters. May be repeated."),
    ] = None,
    primitives: shared.Primitives = None,
    as_json: shared.Json = False,
    *,
    reading: shared.Reading,
) -> None:
    """Score a saved model on a labelled table."""
    from compose.cli.summary import say_score
    from compose.fit.assessment import assess, subgroups_of
    from compose.model import Model
    from compose.report.findings import describe_labels
    from compose.tables.for_model import read_for_model
    from compose.tables.labels import class_positions, labelled_rows
    from compose.tables.names import find_column, find_names

    model = Model.load(model_file, primitives or ())
    frame, inputs = read_for_model(table, model, target or model.target, also=subgroup or (), **reading)
    target = find_column(frame, target or model.target)
    frame, unlabelled = labelled_rows(frame, target)
    inputs = inputs.loc[frame.index]
    truth, probability = class_positions(frame[target], model.classes.tolist()), model.predict_proba(inputs)
    subgroups = subgroups_of(frame[find_names(frame.columns.tolist(), subgroup or ())])
    result = {
        **describe_labels(model, truth, unlabelled),
        "marked_rows": sum(map(bool, model.marks(inputs))),
        **assess(truth, probability, model.cutoff, subgroups),
        "cutoff_rule": model.facts.get("cutoff_rule"),
    }
    (say_json if as_json else say_score)(result)


@app.command("primitives")
def list_primitives(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME_OR_FILE]...", help="The default is every built-in library."),
    ] = None,
    primitives: shared.Primitives = None,
    as_json: shared.Json = False,
) -> None:
    """List the functions of a library, or check those of your own .py file."""
    from compose.primitives.library import BUILT_IN, Library

    listing = {
        source: [
            {"name": spec.name, "signature": _signature(spec), "doc": spec.doc}
            for spec in Library(source).primitives.values()
        ]
        for source in [*(sources or ()), *(primitives or ())] or BUILT_IN
    }
    if as_json:
        say_json(listing)
        return
    for source, functions in listing.items():
        say(source, bold=True)
        say_table(["", ""], [(f["signature"], f["doc"].partition("\n")[0]) for f in functions])


def _signature(spec: "Primitive") -> str:
    from compose.primitives.kinds import Operand, Parameter, Range

    def kind(slot: Operand | Parameter) -> str:
        if isinstance(slot, Operand):
            return slot.tag or slot.shape.title()
        if isinstance(slot.domain, Range):
            return f"{slot.domain.low:g} to {slot.domain.high:g}"
        return " | ".join(map(repr, slot.domain.values))

    arguments = (
        f"{slot.name}={slot.column}"
        if isinstance(slot, Operand) and slot.column
        else f"{slot.name}: {kind(slot)}"
        for slot in spec.arguments
    )
    return f"{spec.name}({', '.join([*arguments, *['learnt'] * bool(spec.learner)])}) -> {kind(spec.result)}"
