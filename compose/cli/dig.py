"""The dig commands."""

import typer

app = typer.Typer()
