"""`compose explain`, `compose edit` and `compose export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from compose.cli import options as shared
from compose.cli.options import note, say, say_json
from compose.files import check_output, write_atomic
from compose.primitives.errors import ComposeError

if TYPE_CHECKING:
    import pandas as pd

    from compose.model import Model

app = typer.Typer()

_Table = Annotated[Path | None, typer.Argument(metavar="[TABLE]", help="A CSV, TSV, Excel or Parquet file.")]
_Target = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column of labels, if not named as in training.")
]


def _output(metavar: str, help: str) -> Any:
    return typer.Option("--output", "-o", metavar=metavar, help=help)


@app.command()
@shared.reads_tables
def explain(
    model_file: shared.ModelFile,
    table: _Table = None,
    output: Annotated[Path | None, _output("PAGE", "Write one self-contained HTML page.")] = None,
    row: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="Trace this row, as the file numbers it. May be repeated."),
    ] = None,
    many_rows: Annotated[
        bool | None,
        typer.Option(
            "--rows/--no-rows", help="Put a choice of rows on the page; or trace none, even in text."
        ),
    ] = None,
    subgroup: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Also score within its values. May be repeated."),
    ] = None,
    target: _Target = None,
    primitives: shared.Primitives = None,
    as_json: shared.Json = False,
    *,
    reading: shared.Reading,
) -> None:
    """Show a model's formula, which terms to trust, its frontier, and every step for a row."""
    check_output(output, "page", [model_file, table, *(primitives or ())])
    if table is None and (row or many_rows or target or subgroup):
        raise ComposeError(
            "--row, --rows, --subgroup and --target need a table: compose explain MODEL TABLE."
        )
    if row and many_rows is not None:
        raise ComposeError("Give only one of --row, --rows and --no-rows.")

    from compose.cli.explain_text import gather, say_findings
    from compose.model import Model
    from compose.report.findings import Evidence
    from compose.tables.read import find_names

    model, rows = Model.load(model_file, primitives or ()), [] if many_rows is False else row or None
    frame = labels = subgroups = None
    if table:
        whole, frame, labels = _read(table, model, target, bool(target or subgroup), reading)
        subgroups = whole[find_names(whole.columns.tolist(), subgroup)] if subgroup else None
    if output:
        from compose.report.explain import page

        _write(output, page(model, frame, labels, row or many_rows or None, subgroups).encode())
    if output and not as_json:
        return
    result = gather(model, Evidence(model, frame, labels, subgroups) if table else None, rows)
    if as_json:
        say_json(result)
    else:
        say_findings(model, result)
        note("Add -o page.html for a page with pictures." + " --row N traces another row." * bool(table))


@app.command()
@shared.reads_tables
def edit(
    model_file: shared.ModelFile,
    output: Annotated[Path, _output("MODEL", "Save the changed model here.")],
    table: _Table = None,
    size: Annotated[
        int | None, typer.Option(min=1, help="Adopt the frontier's longest program within this many nodes.")
    ] = None,
    formula: Annotated[
        str | None, typer.Option(help="Use these terms, joined by +, and fit their weights to TABLE.")
    ] = None,
    target: _Target = None,
    primitives: shared.Primitives = None,
    as_json: shared.Json = False,
    *,
    reading: shared.Reading,
) -> None:
    """Adopt another program of the frontier, or change the formula and refit its weights."""
    check_output(output, "model", [model_file, table, *(primitives or ())])
    if (size is None) == (formula is None) or (formula is None) != (table is None) or str(output) == "-":
        raise ComposeError("Give either --size N, or a TABLE and --formula; and -o with the name of a file.")

    from compose.model import Model
    from compose.report.findings import describe_programs

    old = Model.load(model_file, primitives or ())
    model = (
        _refit(old, formula, table, target, reading)
        if table and formula is not None
        else old.select(size or 1)
    )
    model.save(output)
    if as_json:
        say_json({"description": model.describe(), "programs": describe_programs(model)})
    else:
        say(model.describe(), bold=True)
    if model.cutoff != 0.5:
        note(f"The cut-off is still {model.cutoff:g}, which was chosen for the earlier formula.")
    note(f"Saved the model as {output}. To judge it, run compose score on rows that it has not seen.")


@app.command()
@shared.reads_tables
def export(
    model_file: shared.ModelFile,
    to: Annotated[
        str, typer.Option(metavar="TARGET", help="python, c, sql, excel, sympy, latex, dot or card.")
    ],
    table: Annotated[
        Path | None, typer.Argument(metavar="[TABLE]", help="Rows to put in an .xlsx workbook.")
    ] = None,
    output: Annotated[Path | None, _output("FILE", "For excel, an .xlsx name gives a workbook.")] = None,
    primitives: shared.Primitives = None,
    as_json: shared.Json = False,
    *,
    reading: shared.Reading,
) -> None:
    """Write a model as a program, a query, a spreadsheet formula, mathematics, a graph or a card."""
    as_workbook = output is not None and output.suffix.lower() == ".xlsx"
    check_output(output, "table" if as_workbook else "program", [model_file, table, *(primitives or ())])
    if (as_workbook and to.lower() != "excel") or (table and not as_workbook):
        raise ComposeError("A workbook, with or without a table, needs both --to excel and -o NAME.xlsx.")

    from compose.export import export as export_text
    from compose.model import Model

    model, text = Model.load(model_file, primitives or ()), None
    if output and as_workbook:
        from compose.export.excel import workbook
        from compose.tables.for_model import read_for_model

        _write(output, workbook(model, read_for_model(table, model, **reading)[1] if table else None))
    else:
        text = export_text(model, to)
        if output or not as_json:
            _write(output or Path("-"), text.encode())
    if as_json:
        say_json({"to": to, "output": output, "text": text})


def _write(output: Path, data: bytes) -> None:
    if str(output) == "-":
        typer.echo(data, nl=False)
    else:
        write_atomic(output, data)
        note(f"Wrote {output}.")


def _read(
    table: Path, model: "Model", target: str | None, needs_labels: bool, reading: shared.Reading
) -> tuple["pd.DataFrame", "pd.DataFrame", "pd.Series | None"]:
    """The whole table, the columns that the model uses, and any labels, with a gap for a row without one."""
    from compose.tables.for_model import read_for_model
    from compose.tables.labels import labelled_rows
    from compose.tables.read import find_column

    whole, inputs = read_for_model(table, model, target or model.target, **reading)
    try:
        column = find_column(whole, target or model.target)
        return whole, inputs, labelled_rows(whole[[column]], column)[0][column].reindex(inputs.index)
    except ComposeError:
        if needs_labels:
            raise
        return whole, inputs, None


def _refit(model: "Model", formula: str, table: Path, target: str | None, reading: shared.Reading) -> "Model":
    from dataclasses import replace

    from compose.fit.effects import with_sways
    from compose.fit.search import refit
    from compose.primitives.axes import parse_in_units
    from compose.primitives.program import Program, Term
    from compose.tables.labels import class_positions

    # The new formula, not the old one, decides which columns the table must have.
    draft = Program(0.0, (Term(1.0, parse_in_units(formula, model.library.primitives, model.schema)),))
    _, frame, labels = _read(table, replace(model, programs=(draft,)), target, True, reading)
    assert labels is not None
    labels = labels.dropna()
    truth = model.classes[class_positions(labels, model.classes.tolist())]
    frame = frame.loc[labels.index]
    return with_sways(refit(model, formula, frame, truth), frame)
