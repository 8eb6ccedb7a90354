"""The shell of every HTML page: templates that escape their text, one stylesheet, and plots as inline SVG."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INK, MUTED, RULE = "#1c2430", "#5d6877", "#d9dee5"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, YELLOW = PALETTE = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#e69f00",
)

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a column called "$ per $" is text
    "svg.fonttype": "none",  # the browser draws the letters, in any script
    "svg.hashsalt": "compose",  # the same plot gives the same bytes
    "font.size": 9.5,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
}

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent.parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Page(str):
    """A whole HTML document, which a notebook shows in a frame of its own."""

    def _repr_html_(self) -> str:
        frame = (
            '<iframe sandbox="allow-scripts" style="width:100%;height:46rem;border:0" srcdoc="{}"></iframe>'
        )
        return str(Markup(frame).format(str(self)))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"<HTML page of {len(self):,} characters>")


def render(template: str, **context: Any) -> Page:
    """Fill a template, named by its path in the package, such as "dig/report.html".

    A page extends "report/base.html", which needs `title`, and fills the block `body`.
    """
    return Page(_templates.get_template(template).render(context))


@contextmanager
def drawing(width: float = 6.4, height: float = 3.2) -> Iterator[Figure]:
    """A figure in the pages' style, sized in inches. Draw it, and call `svg`, inside the `with`."""
    import matplotlib.style
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield Figure(figsize=(width, height), layout="constrained")


def svg(figure: Figure, description: str) -> Markup:
    """The figure as an inline element. Screen readers speak the description."""
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    element = text.getvalue().partition("<svg")[2]
    return Markup('<svg role="img" aria-label="{}"').format(description) + Markup(element)
