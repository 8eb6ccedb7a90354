"""Measure Compose beside its rivals, then rebuild docs/benchmarks.md from every stored result."""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Any

from benchmarks.environments import ROOT, one_thread
from benchmarks.learners import LINE_UPS

if TYPE_CHECKING:
    from benchmarks.store import Store

PARTS = (
    "pipelines",
    "fresh-pipelines",
    "laws",
    "fresh-laws",
    "tables",
    "rules",
    "fresh",
    "checks",
    "timing",
    "commands",
    "report",
)
PAGE = ROOT / "docs" / "benchmarks.md"

Job = tuple[str, str, Callable[[], list[dict[str, Any]]]]  # part, name, measurement


def jobs(parts: list[str], store: Store, quick: bool) -> Iterator[Job]:
    from benchmarks import checks, commands, compare, timing

    for part in parts:
        for name in LINE_UPS.get(part, ()):
            yield part, name, partial(compare.run, part, name, store, quick)
        for name, check in checks.CHECKS.items() if part == "checks" else ():
            yield part, name, partial(check, quick)
        if part == "timing":
            grid = timing.Grid()
            for rows, columns in timing.QUICK_SHAPES if quick else timing.SHAPES:
                yield part, f"{rows}x{columns}", partial(grid.measure, rows, columns)
        if part == "commands":
            yield part, "start", partial(commands.measure, quick)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default: all")
    parser.add_argument(
        "--only", default="*", help="learners, checks or shapes: compose,'operon*',cores,200x10"
    )
    parser.add_argument("--quick", action="store_true", help="a few cases, kept apart from the real results")
    parser.add_argument(
        "--feynman", metavar="CSV", help="the Feynman equations (name, formula, ranges), for `laws`"
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {min(unknown)!r}; choose from {', '.join(PARTS)}")

    os.environ.update(one_thread())  # before NumPy is imported
    from benchmarks.report import rebuild
    from benchmarks.store import RESULTS, Store

    parts = options.parts or [part for part in PARTS if part != "laws" or options.feynman]
    if "laws" in parts and not options.feynman:
        parser.error("the part `laws` needs --feynman")
    os.environ["COMPOSE_FEYNMAN"] = options.feynman or ""
    store = Store(RESULTS / "quick" if options.quick else RESULTS)
    offered, only = list(jobs(parts, store, options.quick)), options.only.split(",")
    names = list(dict.fromkeys(name for _, name, _ in offered))
    for pattern in only:
        if pattern != "*" and not any(fnmatchcase(name, pattern) for name in names):
            parser.error(f"--only {pattern} matches none of: {', '.join(names)}")

    for part, name, measurement in offered:
        if any(fnmatchcase(name, pattern) for pattern in only):
            start = time.perf_counter()
            store.save(part, name, measurement())
            print(f"{part}: {name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)

    page = store.folder / PAGE.name if options.quick else PAGE
    text = rebuild(store, PAGE.read_text(encoding="utf-8"), page.parent / "images")
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(text, encoding="utf-8")
    print(page)


if __name__ == "__main__":
    main()
