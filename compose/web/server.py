"""Listening: on which address, for which site, and until when."""

import ipaddress
import os
import signal
import socket
import ssl
import sys
import threading
import webbrowser
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import uvicorn

from compose.dig.journal import Journal
from compose.dig.wording import some
from compose.files import stored_kind
from compose.primitives.errors import ComposeError
from compose.web.app import build
from compose.web.served import Served

_SWITCH = (
    0.0005  # seconds; a result gives up the interpreter at each query, and waits this long to get it back
)


def site_in(place: Path) -> Path:
    """The site's file, which need not exist. A folder stands for its one site, or a new one of its name."""
    if not place.is_dir():
        if not place.exists():
            Journal(place).check_unused()
        return place
    files = sorted(path for path in place.iterdir() if path.is_file() and os.access(path, os.R_OK))
    sites = [path for path in files if stored_kind(path) == "site"]
    if len(sites) > 1:
        raise ComposeError(f"{place} holds several sites: {some([path.name for path in sites])}. Name one.")
    return sites[0] if sites else place / f"{place.resolve().name or 'site'}.db"


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise ComposeError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port or --host."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small answer waits 40 ms
    return listener


def reachable(host: str) -> str:
    """What others type to reach a server that listens on this address."""
    if not ipaddress.ip_address(host).is_unspecified:
        return f"[{host}]" if ":" in host else host
    up = {name for name, card in psutil.net_if_stats().items() if card.isup}
    cards = [card for name, cards in psutil.net_if_addrs().items() if name in up for card in cards]
    ours = [ipaddress.ip_address(card.address) for card in cards if card.family == socket.AF_INET]
    return str(
        next((one for one in ours if not (one.is_loopback or one.is_link_local)), socket.gethostname())
    )


def _public(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url.lower().rstrip("/"))
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not any(parts[2:]):
            return parts.geturl()
    raise ComposeError(f"--url takes an address with no path, such as https://dig.example.org, not {url!r}.")


def serve(
    path: Path,
    primitives: Sequence[str],
    who: str,
    host: str,
    port: int,
    url: str | None,
    tls: tuple[Path | None, Path | None],
    browse: bool,
    say: Callable[[str], None],
) -> None:
    """Run until interrupted. `tls` is a certificate and its key."""
    listener, scheme = _listen(host, port), "https" if any(tls) else "http"
    bound, port = listener.getsockname()[:2]
    address = _public(url) if url else f"{scheme}://{reachable(bound)}:{port}"
    served = Served(path, primitives, address)
    try:
        served.warm()
        guard, token = build(served), served.links.grant("manager", who).token
        config = uvicorn.Config(
            guard,
            ssl_certfile=tls[0],
            ssl_keyfile=tls[1],
            lifespan="off",
            ws="none",
            log_level="error",
            access_log=False,  # it would hold the links
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        try:
            config.load()
        except (ssl.SSLError, AssertionError) as error:
            raise ComposeError("--certificate and --key take a matching pair of PEM files.") from error
        say(f"Serving {path}{'' if served.exists else ', which does not exist yet'}. Ctrl+C stops it.")
        say(f"Keep the manager's link to yourself:\n\n  {address}/{token}/\n")
        if ipaddress.ip_address(bound).is_loopback and not url:
            say("Only this computer can open it. For crews' phones, add --host 0.0.0.0.")
        elif address.startswith("http:"):
            say("This is plain HTTP, which others on the network can read. --certificate adds TLS.")
        if browse:
            threading.Thread(
                target=webbrowser.open, args=[f"{address}/{guard.ticket(token)}"], daemon=True
            ).start()
        threading.Thread(target=served.watch, daemon=True).start()
        sys.setswitchinterval(_SWITCH)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too clears the scratch folder
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
    finally:
        served.stop()
