"""The `compose` command. Each command imports what it needs only when it runs."""

import io
import sys
import warnings
from typing import Annotated

import typer

from compose.cli import demo, dig, explain, fit, models, train
from compose.cli.options import note, say
from compose.primitives.errors import ComposeError, ComposeWarning

app = typer.Typer(
    help="Find a short, traceable classifier, and dig only where it pays.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (demo, fit, models, explain, train):
    app.add_typer(commands.app)
app.add_typer(dig.app, name="dig")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(version("compose-search"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _show_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    note(message if issubclass(category, ComposeWarning) else f"Warning: {message}")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a letter of a column's name
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app()
    except OSError as error:
        note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        note("Error: there is not enough memory. Use fewer rows or columns.")
        sys.exit(2)
    except ComposeError as error:
        note(f"Error: {error}")
        sys.exit(2)
