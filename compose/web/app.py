"""Every address, and who may use it."""

import mimetypes
from collections.abc import Callable, Collection

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from compose.primitives.errors import ComposeError
from compose.tables.grid import MAX_COLUMNS
from compose.web import crew, expert, lists, manager, settings, start
from compose.web.guard import Guard
from compose.web.served import Served, version
from compose.web.visit import ASSETS, UPLOAD_MEGABYTES, Visit, refusal

Screen = Callable[[Visit], Response]
MANAGER, EXPERT, CREW = {"manager"}, {"manager", "expert"}, {"crew"}
_FORM_BYTES = 2**20  # any form that has no file


def _home(visit: Visit) -> Response:
    if not visit.served.exists:
        return start.page(visit)
    return {"manager": manager.overview, "expert": expert.review, "crew": crew.page}[visit.link.role](visit)


def _asset(visit: Visit) -> Response:
    if (name := visit.text("name")) not in ASSETS:
        raise HTTPException(404)
    kind = "text/javascript" if name.endswith(".js") else mimetypes.guess_type(name)[0]  # Windows errs on .js
    return Response(ASSETS[name], 200, {"cache-control": "private, max-age=31536000, immutable"}, kind)


def _pulse(visit: Visit) -> Response:
    """What every open page asks, every second or two."""
    served = visit.served
    doing = {"task": served.worker.task, "share": served.worker.share, "failure": served.failure}
    return JSONResponse(doing | {"version": version(served.site.state) if served.exists else ""})


_ROUTES: list[tuple[str, str, Screen, Collection[str]]] = [
    ("GET", "/", _home, EXPERT | CREW),
    ("GET", "/asset", _asset, EXPERT | CREW),
    ("GET", "/pulse", _pulse, EXPERT),
    ("GET", "/holes", crew.holes, CREW),
    ("POST", "/result", crew.record, CREW),
    ("GET", "/review", expert.review, EXPERT),
    ("POST", "/review", expert.decide, EXPERT),
    ("GET", "/program", expert.program, EXPERT),
    ("POST", "/retrain", expert.retrain, EXPERT),
    ("POST", "/upload", start.upload, MANAGER),
    ("POST", "/preview", start.preview, MANAGER),
    ("POST", "/create", start.create, MANAGER),
    ("GET", "/plot", manager.plot, MANAGER),
    ("GET", "/log", manager.log, MANAGER),
    ("POST", "/undo", manager.undo, MANAGER),
    ("POST", "/close", manager.close, MANAGER),
    ("POST", "/file", manager.prepare, MANAGER),
    ("GET", "/file", manager.file, MANAGER),
    ("GET", "/crews", lists.page, MANAGER),
    ("POST", "/lists", lists.hand_out, MANAGER),
    ("POST", "/take-back", lists.take_back, MANAGER),
    ("GET", "/sheet", lists.sheet, MANAGER),
    ("POST", "/sheet", lists.record, MANAGER),
    ("POST", "/hole", lists.record_one, MANAGER),
    ("GET", "/settings", settings.page, MANAGER),
    ("POST", "/settings", settings.save, MANAGER),
    ("POST", "/add", settings.add, MANAGER),
    ("POST", "/grant", settings.grant, MANAGER),
    ("POST", "/withdraw", settings.withdraw, MANAGER),
    ("GET", "/qr", settings.qr_code, MANAGER),
]
_UPLOADS = {start.upload, lists.record, settings.add}


def _route(served: Served, method: str, path: str, screen: Screen, roles: Collection[str]) -> Route:
    most = _FORM_BYTES + UPLOAD_MEGABYTES * 10**6 * (screen in _UPLOADS)

    async def answer(request: Request) -> Response:
        link = request.scope["link"]
        if link.role not in roles:
            raise HTTPException(403, f"That is not open to this {link.role}'s link.")
        if method == "GET":
            return await run_in_threadpool(screen, Visit(served, link, request.query_params))
        if "transfer-encoding" in request.headers:
            raise HTTPException(411, "A request must state its length.")
        if int(request.headers.get("content-length", 0)) > most:
            raise HTTPException(
                413, f"That is more than the limit of {most // 10**6 - (most > _FORM_BYTES)} MB."
            )
        async with request.form(max_files=1, max_fields=2 * MAX_COLUMNS) as form:
            return await run_in_threadpool(screen, Visit(served, link, form))

    return Route(path, answer, methods=[method])


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        said = "There is no such page." if error.status_code in (404, 405) else error.detail
        return refusal(request.scope, error.status_code, said)
    if isinstance(error, ComposeError):
        return refusal(request.scope, 400, str(error), getattr(error, "field", ""))
    return refusal(request.scope, 500, "Something went wrong in Compose. The server's terminal says what.")


def build(served: Served) -> Guard:
    app = Starlette(
        routes=[_route(served, *route) for route in _ROUTES],
        exception_handlers=dict.fromkeys((HTTPException, ComposeError, Exception), _refuse),
    )
    return Guard(app, served)
