"""Where the site stands, its log, its closing and its report."""

import shutil
from collections.abc import Sequence

from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response

from compose.dig import places
from compose.dig.journal import Entry
from compose.dig.state import State
from compose.web import jobs
from compose.web.served import version
from compose.web.visit import Visit, done, url

FILES = {
    "html": "Writing the report",
    "json": "Fitting a model for the next site",
    **dict.fromkeys(("xlsx", "csv", "geojson", "kml"), "Writing the ranking"),
}
_LOG_PAGE, _NOTICES, _RECENT = 50, 5, 200  # entries on a page; notices shown, from so many of the latest
# The report runs its own script, so it is shown as a stranger to this server, with no way to reach it.
_SANDBOX = (
    "sandbox allow-scripts allow-modals; default-src 'none'; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
)


def has_place(visit: Visit, state: State, degrees: bool = False) -> bool:
    return bool(places.coordinates(visit.served.site.measurements().iloc[:0], state.layout["carry"], degrees))


def _notices(entries: Sequence[Entry]) -> list[tuple[Entry, str]]:
    told = [(entry, text) for entry in entries[-_RECENT:] for text in entry.body.get("notices", ())]
    return told[::-1][:_NOTICES]


def overview(visit: Visit) -> Response:
    served, digs = visit.served, visit.whole("random")
    state = served.site.state
    return visit.page(
        "overview",
        status=served.kept("status", (version(state), digs), lambda: served.site.status(digs)),
        digs=digs,
        notices=_notices(state.standing),
        mapped=has_place(visit, state),
        degrees=has_place(visit, state, degrees=True),
    )


def plot(visit: Visit) -> Response:
    if not (picture := visit.served.picture(visit.text("name"))):
        raise HTTPException(404)
    return Response(picture, media_type="image/svg+xml")


def log(visit: Visit) -> Response:
    site = visit.served.site
    state = site.state
    last = min(visit.whole("to") or state.head, state.head)
    first = max(last - _LOG_PAGE, 0)
    return visit.page(
        "log",
        lines=site.log(slice(first, last))[::-1],
        undoable=state.standing[-1].number if len(state.standing) > 1 else None,
        older=first,
        newer=last + _LOG_PAGE if last < state.head else None,
    )


def undo(visit: Visit) -> Response:
    with visit.served.writing:
        undone = visit.served.site.undo(
            entry=visit.whole("entry") or 0, who=visit.link.name, note=visit.text("note")
        )
    return done("log", f"Undid {undone.rstrip('.')}.")


def close(visit: Visit) -> Response:
    with visit.served.writing:
        visit.served.site.close(who=visit.link.name, note=visit.text("note"))
    return done("./", "The site is closed.")


def prepare(visit: Visit) -> Response:
    """At 100,000 anomalies a file takes seconds, so it is asked for first, and fetched when it is ready."""
    served, ending = visit.served, visit.text("as")
    if ending not in FILES:
        raise HTTPException(404)
    path = served.folder() / f"{served.path.stem}.{ending}"
    served.worker.run(FILES[ending], jobs.write, path)
    if old := served.files.get(ending):
        shutil.rmtree(old.parent, ignore_errors=True)
    served.files[ending] = path
    return done(url("file", **{"as": ending, "show": visit.text("show")}))


def file(visit: Visit) -> Response:
    if not (path := visit.served.files.get(visit.text("as"))):
        raise HTTPException(404)
    return FileResponse(
        path,
        headers={"content-security-policy": _SANDBOX} if visit.text("show") else None,
        filename=path.name,
        content_disposition_type="inline" if visit.text("show") else "attachment",
    )
