"""The `compose` command. Each command imports what it needs only when it runs."""

import sys

import typer

from compose.cli import demo, dig, explain, models, train
from compose.primitives.errors import ComposeError

app = typer.Typer(
    help="Find a short, traceable classifier, and dig only where it pays.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (demo, models, explain, train):
    app.add_typer(commands.app)
app.add_typer(dig.app, name="dig")


def main() -> None:
    try:
        app()
    except (ComposeError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
