"""The explain commands."""

import typer

app = typer.Typer()
