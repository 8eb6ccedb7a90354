"""A model as a program in another language, or as a formula or graph for a document."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from compose.primitives.errors import ComposeError

if TYPE_CHECKING:
    from compose.model import Model

TARGETS = ("python", "c", "sql", "excel", "sympy", "latex", "dot", "card")


def export(model: Model, target: str) -> str:
    """The model's text in one of `TARGETS`. A primitive that the target cannot express is refused by name."""
    name = str(target).strip().lower()
    name = "dot" if name == "graphviz" else name
    if name not in TARGETS:
        raise ComposeError(f"Cannot export to {target!r}. Choose one of {', '.join(TARGETS)}.")
    return str(import_module(f"{__name__}.{name}").write(model))
