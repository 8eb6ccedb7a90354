"""Options and output helpers that several commands share. Use an option as `seed: Seed = 0`."""

import functools
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from compose.primitives.errors import ComposeError
from compose.tables.reading import Reading as Reading

_SEARCH, _COLUMNS, _KNOWLEDGE, _FILE = "Search", "Columns", "What you know", "Reading the table"
Command = Callable[..., None]
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _repeated(flag: str, metavar: str, panel: str | None, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help} May be repeated.", rich_help_panel=panel)


TableFile = Annotated[
    Path, typer.Argument(metavar="TABLE", help="A CSV, TSV, Excel or Parquet file, or - for standard input.")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model saved by `compose fit`.")]
Target = Annotated[str, typer.Option("--target", metavar="COLUMN", help="The column of labels.")]
Positive = Annotated[
    str | None, typer.Option("--positive", metavar="LABEL", help="The class whose probability is predicted.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Primitives = Annotated[
    list[str] | None,
    _repeated("--primitives", "NAME_OR_FILE", None, "A built-in library, or a .py file of your functions."),
]

Agent = Annotated[
    str,
    typer.Option(
        "--agent", metavar="NAME_OR_PATH", help="An agent's name, or a trained one.", rich_help_panel=_SEARCH
    ),
]
MaxNodes = Annotated[
    int, typer.Option("--max-nodes", min=1, help="The longest formula allowed.", rich_help_panel=_SEARCH)
]
Effort = Annotated[
    float, typer.Option("--effort", help="Scales the number of candidates tried.", rich_help_panel=_SEARCH)
]
TimeLimit = Annotated[
    float | None,
    typer.Option("--time-limit", metavar="SECONDS", help="Cut each search short.", rich_help_panel=_SEARCH),
]
Seed = Annotated[
    int, typer.Option("--seed", min=0, help="The same seed gives the same result.", rich_help_panel=_SEARCH)
]
Jobs = Annotated[int, typer.Option("--jobs", help="Cores to use; -1 for all.", rich_help_panel=_SEARCH)]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Search on a Dask cluster.", rich_help_panel=_SEARCH),
]

Ignore = Annotated[list[str] | None, _repeated("--ignore", "COLUMN", _COLUMNS, "Leave a column out.")]
Include = Annotated[
    list[str] | None, _repeated("--include", "COLUMN", _COLUMNS, "Use a column that would be left out.")
]
Category = Annotated[
    list[str] | None, _repeated("--category", "COLUMN", _COLUMNS, "Treat a column's values as categories.")
]
Vectors = Annotated[
    list[str] | None,
    _repeated("--vector", "NAME=GLOB", _COLUMNS, "Join columns into one Vector: curve='gate_*'."),
]
Levels = Annotated[
    list[str] | None,
    _repeated("--levels", "COLUMN=A,B,C", _COLUMNS, "Categories that have an order, from lowest to highest."),
]
Hint = Annotated[list[str] | None, _repeated("--hint", "FORMULA", _KNOWLEDGE, "A term worth trying.")]
Require = Annotated[
    list[str] | None, _repeated("--require", "FORMULA", _KNOWLEDGE, "A term that must be in the formula.")
]
Dearer = Annotated[
    list[str] | None,
    _repeated(
        "--dearer", "PRIMITIVE=TIMES", _KNOWLEDGE, "Make a primitive less likely; below 1, more likely."
    ),
]
Forbid = Annotated[
    list[str] | None, _repeated("--forbid", "NESTING", _KNOWLEDGE, "One call inside another: 'exp(exp(x))'.")
]
Unit = Annotated[list[str] | None, _repeated("--unit", "COLUMN=UNIT", _KNOWLEDGE, "A column's unit.")]
Axis = Annotated[
    list[str] | None,
    _repeated(
        "--axis", "VECTOR=FIRST,LAST,UNIT", _KNOWLEDGE, "Where a curve starts and ends: x=1100,2500,nm."
    ),
]
Type = Annotated[
    list[str] | None, _repeated("--type", "COLUMN=TAG", _KNOWLEDGE, "Your own type of a column or vector.")
]
Rising = Annotated[
    list[str] | None, _repeated("--rising", "COLUMN", _KNOWLEDGE, "More of it never lowers the probability.")
]
Falling = Annotated[
    list[str] | None, _repeated("--falling", "COLUMN", _KNOWLEDGE, "More of it never raises the probability.")
]


def _about_the_file(flag: str, help: str, **settings: Any) -> Any:
    return typer.Option(flag, help=help, rich_help_panel=_FILE, **settings)


def _reading(
    *,
    sheet: Annotated[str | None, _about_the_file("--sheet", "A workbook's sheet.", metavar="NAME")] = None,
    encoding: Annotated[
        str | None, _about_the_file("--encoding", "A code page such as cp1251.", metavar="NAME")
    ] = None,
    decimal: Annotated[
        str | None, _about_the_file("--decimal", "The decimal mark: . or ,", metavar="MARK")
    ] = None,
    gap: Annotated[
        list[str] | None, _repeated("--gap", "VALUE", _FILE, "A value that means none: -999, or COLUMN=99.")
    ] = None,
    header: Annotated[
        bool | None, _about_the_file("--header/--no-header", "Whether the first row holds the names.")
    ] = None,
    long: Annotated[
        str | None, _about_the_file("--long", "Each line is one sample of a recording.", metavar="ID,TIME")
    ] = None,
) -> Reading:
    reading = Reading(
        sheet=sheet, encoding=encoding, decimal=decimal, gaps=gap or (), header=header, note=note
    )
    return reading | Reading(long=long.split(",")) if long else reading


def option_group(name: str, gather: Callable[..., Any]) -> Callable[[Command], Command]:
    """A decorator that gives a command the options of `gather`. Its result arrives in the argument `name`."""
    shared = inspect.signature(gather, eval_str=True).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            gathered = gather(**{option: given.pop(option) for option in shared})
            command(**given, **{name: gathered})

        own = [
            slot
            for slot in inspect.signature(command, eval_str=True).parameters.values()
            if slot.name != name
        ]
        slots = [*own, *(slot.replace(kind=slot.KEYWORD_ONLY) for slot in shared.values())]
        run.__signature__ = inspect.Signature(slots)  # type: ignore[attr-defined]
        run.__annotations__ = {slot.name: slot.annotation for slot in slots}
        return run

    return decorate


reads_tables = option_group("reading", _reading)


def orders(values: Iterable[str] | None) -> dict[str, list[str]]:
    """Each column's levels, from `--levels`. A level may hold an equals sign, as in >=65."""
    found = {}
    for item in values or ():
        name, _, levels = item.partition("=")
        if not name.strip() or "," not in levels:
            raise ComposeError(f"--levels takes COLUMN=LOWEST,...,HIGHEST, not {item!r}.")
        found[name.strip()] = [level.strip() for level in levels.split(",")]
    return found


def pairs(values: Iterable[str] | None, flag: str) -> dict[str, str]:
    """Split each NAME=VALUE given to a repeated option."""
    found = {}
    for item in values or ():
        name, _, value = (part.strip() for part in item.rpartition("="))
        if not name or not value:
            raise ComposeError(f"{flag} takes NAME=VALUE, not {item!r}.")
        found[name] = value
    return found


def axes(values: Iterable[str] | None) -> dict[str, tuple[float, float, str]]:
    found = {}
    for name, text in pairs(values, "--axis").items():
        try:
            first, last, unit = text.split(",")
            found[name] = (float(first), float(last), unit.strip())
        except ValueError:
            raise ComposeError(f"--axis takes VECTOR=FIRST,LAST,UNIT, not {text!r}.") from None
    return found


def amounts(values: Iterable[str] | None, flag: str) -> dict[str, float]:
    """The same, where each value is a number."""
    try:
        return {name: float(value) for name, value in pairs(values, flag).items()}
    except ValueError as error:
        raise ComposeError(f"{flag} takes NAME=NUMBER: {error}.") from None


def printable(text: object) -> str:
    """The text with control characters spelled out, so that a table's cells cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(text: object = "", *, bold: bool = False) -> None:
    """Print part of the result, exactly as given: no markup and no wrapping."""
    typer.secho(printable(text), bold=bold or None)


def note(text: object) -> None:
    """Tell the user something that is not part of the result."""
    typer.echo(printable(text), err=True)


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], align: str = "") -> None:
    """Print aligned columns. `align` has an l or an r for each column; the default is l."""
    from rich.cells import cell_len

    lines = [[" ".join(printable(cell).split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = []
        for cell, width, side in zip(line, widths, align.ljust(len(widths)), strict=True):
            padding = " " * (width - cell_len(cell))
            cells.append(padding + cell if side == "r" else cell + padding)
        if any(line):
            say(("  " + "  ".join(cells)).rstrip(), bold=number == 0)


def say_json(result: object) -> None:
    """Print strict JSON: NumPy values become plain ones, and NaN becomes null."""
    text = json.dumps(
        result, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value)
    )
    typer.echo(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2))


@contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """A bar on standard error. Yields a function that takes the fraction done."""
    if not sys.stderr.isatty():
        note(f"{description}...")
        yield lambda fraction: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(printable(description)), total=1.0)
        yield lambda fraction: bar.update(task, completed=fraction)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send joblib's tasks to the Dask scheduler at this address, if one is given."""
    if address is None:
        yield
        return
    from joblib import parallel_config

    try:
        from distributed import Client
    except ImportError as error:
        raise ComposeError("--scheduler needs Dask: pip install 'compose-search[dask]'.") from error
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise ComposeError(f"No Dask scheduler answers at {address}: {error}") from error
    with client, parallel_config(backend="dask"):
        yield
