"""A new site in three steps: the table, its columns, and how they were read. Only then is it made."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from starlette.responses import Response

from compose.dig.grades import SCALES, Assessment
from compose.dig.journal import Journal
from compose.dig.rules import Costs
from compose.files import write_atomic
from compose.primitives.errors import ComposeError
from compose.tables.reading import Reading
from compose.web import jobs
from compose.web.columns import PARTS, RUN_PARTS, Column, as_options
from compose.web.served import Served
from compose.web.visit import FieldError, Visit, as_sent, blaming, done, url


@dataclass(frozen=True)
class Draft:
    table: Path
    reading: Reading
    rows: int
    columns: list[Column]
    typed: dict[str, str] = field(default_factory=dict)  # the form, for whoever goes back to it
    site: Path | None = None
    preview: dict[str, Any] = field(default_factory=dict)

    @property
    def folders(self) -> set[Path]:
        return {path.parent for path in (self.table, self.site) if path}


def _replace(served: Served, draft: Draft | None) -> None:
    old, served.draft = served.draft, draft
    for folder in old.folders - (draft.folders if draft else set()) if old else ():
        shutil.rmtree(folder, ignore_errors=True)


def page(visit: Visit) -> Response:
    draft = visit.served.draft
    reached = 1 if not draft else 3 if draft.site else 2
    step = min(visit.whole("step") or reached, reached)
    choices = {"parts": PARTS, "run_parts": RUN_PARTS, "scales": SCALES, "costs": Costs()}
    return visit.page("start", draft=draft, step=step, **choices)


def upload(visit: Visit) -> Response:
    served, reading = visit.served, visit.reading()
    Journal(served.path).check_unused()
    with visit.upload("table") as table:
        rows, columns = served.worker.run("Reading the table", jobs.look_at, table, reading)
        kept = table.rename(served.folder() / table.name)
    typed = {name: visit.text(name) for name in ("decimal", "gap")}
    _replace(served, Draft(kept, reading, rows, columns, typed))
    return done(url("./", step=2))


def _draft(visit: Visit) -> Draft:
    """The draft that the visitor's page showed, and no other."""
    draft = visit.served.draft
    if not draft or visit.text("draft") not in [folder.name for folder in draft.folders]:
        raise ComposeError("The upload that this page shows is gone. Reload the page.")
    return draft


def preview(visit: Visit) -> Response:
    served, draft = visit.served, _draft(visit)
    columns = [column._replace(part=visit.text(f"part{i}")) for i, column in enumerate(draft.columns)]
    with blaming("columns"):
        options = as_options(columns)
    scale, lower, words = visit.text("scale") or None, bool(visit.text("lower")), visit.lines("words", ",")
    options["expert"] = [Assessment(name, None, None, scale, words, lower) for name in options["expert"]]
    if formula := visit.text("formula"):
        options["expert"].append(Assessment(formula=formula, scale=scale, lower_is_likelier=lower))
    for name in ("dig_cost", "miss_cost"):
        if (price := visit.number(name)) is None:
            raise FieldError(name, "Give a price.")
        options[name] = price
    options |= {"words": visit.pairs("word"), "who": visit.link.name}
    reading, cells = draft.reading.copy(), visit.reading()
    reading["decimal"], reading["gaps"] = cells["decimal"], cells["gaps"]
    site = served.folder() / served.path.name
    with blaming("", draft.table):
        read = served.worker.run("Ranking the anomalies", jobs.draft, site, draft.table, reading, options)
    read["warnings"] = [as_sent(text, draft.table) for text in read["warnings"]]
    typed = {name: visit.text(name) for name in visit.fields}
    _replace(served, Draft(draft.table, reading, draft.rows, columns, typed, site, read))
    return done(url("./", step=3))


def create(visit: Visit) -> Response:
    served = visit.served
    with served.writing:
        Journal(served.path).check_unused()
        if not (draft := _draft(visit)).site:
            raise ComposeError("Check how the table is read first.")
        write_atomic(served.path, draft.site.read_bytes())
        _replace(served, None)
    return done("./", f"The site is saved as {served.path.name}.")
