"""`compose dig serve`: a site in the browser."""

import os
from pathlib import Path
from typing import Annotated

import typer

from compose.cli import dig_options as dig
from compose.cli import options

_NETWORK = "Network"


def _file(flag: str, help: str) -> typer.models.OptionInfo:
    return typer.Option(
        flag, metavar="FILE", help=help, exists=True, dir_okay=False, rich_help_panel=_NETWORK
    )


def serve(
    site: Annotated[
        Path, typer.Argument(metavar="SITE", help="A site's file, or a folder in which to start one.")
    ] = Path("."),
    demo: Annotated[bool, typer.Option("--demo", help="Make a simulated site, if there is none.")] = False,
    browser: Annotated[bool, typer.Option(help="Open the manager's page.")] = True,
    primitives: options.Primitives = None,
    who: dig.Who = None,
    host: Annotated[
        str,
        dig.option(
            "--host", "ADDRESS", "0.0.0.0 lets the network in; by default, no other computer.", _NETWORK
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int,
        typer.Option("--port", min=0, max=65535, help="0 takes any that is free.", rich_help_panel=_NETWORK),
    ] = 8347,
    url: Annotated[
        str | None, dig.option("--url", "URL", "The address that others use, such as a proxy's.", _NETWORK)
    ] = None,
    certificate: Annotated[Path | None, _file("--certificate", "Serve HTTPS with this PEM file.")] = None,
    key: Annotated[Path | None, _file("--key", "The certificate's private key.")] = None,
) -> None:
    """Run a site from a browser: pages for the manager and the expert, and for each crew's phone."""
    # Arrow's own allocator would hold on to some 100 MB of a large site, here and in the worker.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from compose.dig.journal import Entry
    from compose.primitives.library import Library
    from compose.web import server

    Library(primitives or ())  # a mistake in them is told here, not on some later page
    path = server.site_in(site / "simulated.db" if demo and site.is_dir() else site)
    who = who or Entry(0, "", {}).who
    if demo and not path.exists():
        with options.progress("Making a simulated site"):
            _simulate(path, who)
    server.serve(path, primitives or (), who, host, port, url, (certificate, key), browser, options.say)


def _simulate(path: Path, who: str) -> None:
    """Each hole carries its answer, so that one person can play the crew."""
    from compose.dig import DigProject
    from compose.ordnance import VECTORS, simulate_site

    frame, answer = simulate_site(anomalies=400, seed=1, target_share=0.07, details=True), "simulated answer"
    frame[answer] = frame["target"].map({1: "target: ", 0: "empty: "}) + frame["item"]
    survey = frame.drop(columns=["target", "item", "overlapped", "recorded"])
    DigProject.create(
        path, survey, expert="expert", primitives=["uxo"], vectors=VECTORS, carry=[answer], who=who
    )
