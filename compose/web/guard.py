"""The door. A link's token is the first part of every path; no cookie exists for another page to ride on."""

import ipaddress
import secrets
import socket
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from compose.primitives.errors import ComposeError
from compose.web.served import Served
from compose.web.visit import refusal

_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",  # with none at all, browsers would hide our own forms' Origin too
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, served: Served) -> None:
        self.app, self.served = app, served
        machine = socket.gethostname().lower()
        self._public = urlsplit(served.address)
        self._names = {"localhost", machine, f"{machine.partition('.')[0]}.local", self._public.hostname}
        self._tickets: dict[str, str] = {}

    def ticket(self, token: str) -> str:
        """A stand-in that works once. Other accounts can read the arguments that a browser starts with."""
        ticket = secrets.token_urlsafe()
        self._tickets[ticket] = token
        return ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            answer = await run_in_threadpool(self._admit, scope)
        except ComposeError as error:
            answer = refusal(scope, 503, str(error))
        await (answer or self.app)(scope, receive, send_guarded)

    def _admit(self, scope: Scope) -> Response | None:
        """Note the visitor's link in `scope`, or else answer in the app's place."""
        headers = Headers(scope=scope)
        if not self._is_ours(headers.get("host", "")):
            return refusal(
                scope, 403, "This server does not go by that name. Start it with --url to add one."
            )
        if self._is_foreign(scope["method"], headers):
            return refusal(scope, 403, "Another web page sent this request, so it was refused.")
        token, slash, _ = scope["path"][1:].partition("/")
        link = self.served.admit(self._tickets.pop(token, token))
        if link is None:
            return refusal(
                scope, 403, "This link is incomplete or has been withdrawn. Ask the site's manager for yours."
            )
        if not slash or link.token != token:
            return RedirectResponse(f"/{link.token}/")
        scope.update(root_path=f"/{token}", link=link)
        return None

    def _is_ours(self, host: str) -> bool:
        """A stranger can point a name of their own at this machine, but not an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False

    def _is_foreign(self, method: str, headers: Headers) -> bool:
        """Following a link from a message is fine. Over plain HTTP, browsers say only the Origin."""
        if origin := headers.get("origin"):
            return origin.partition("://")[2] not in (headers["host"], self._public.netloc)
        followed = method == "GET" and headers.get("sec-fetch-dest") == "document"
        return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not followed
