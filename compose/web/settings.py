"""Prices, rules, what the search is told, more anomalies, and who has a link."""

from typing import Any, get_args
from urllib.parse import quote

import segno
from starlette.exceptions import HTTPException
from starlette.responses import Response

from compose.dig import history
from compose.dig.rules import METHODS, ORDERS
from compose.dig.state import State
from compose.dig.wording import count
from compose.primitives.errors import ComposeError
from compose.primitives.formula import format_constant
from compose.web import jobs
from compose.web.links import Link, Role
from compose.web.visit import FieldError, Visit, as_sent, done

# An agent is a file that may hold code, so it is not among these. Nor are primitives.
_NUMBERS = ("dig_cost", "miss_cost", "recall", "confidence", "effort")
_LINES = ("always", "hints", "required")
_CHOICES = {"method": METHODS, "order": ORDERS}


def _as_typed(state: State) -> dict[str, str]:
    now = {"effort": state.layout["effort"]} | vars(state.rules) | dict(state.rules.search)
    return (
        {name: "" if now[name] is None else format_constant(now[name]) for name in _NUMBERS}
        | {name: "\n".join(now.get(name, ())) for name in _LINES}
        | {name: now[name] for name in _CHOICES}
    )


def page(visit: Visit) -> Response:
    served = visit.served
    return visit.page(
        "settings",
        now=_as_typed(served.site.state),
        choices=_CHOICES,
        people=[link for link in served.granted() if link.role != "crew"],
        seeds=served.site.seeds(),
        address=served.address,
    )


def save(visit: Visit) -> Response:
    """Only what the manager edited is sent on, so a change that somebody made meanwhile stands."""
    served, changes = visit.served, dict[str, Any]()
    for name in (*_NUMBERS, *_LINES, *_CHOICES):
        if visit.text(name) != visit.text(f"was-{name}"):
            read = visit.number if name in _NUMBERS else visit.lines if name in _LINES else visit.text
            changes[name] = read(name)
    edited = list(changes)
    changes |= {name: visit.lines(name) for name in ("qc", "suspect", "trusted")}
    edited += [name for name in changes if name not in edited and changes[name]]
    changes |= {"words": visit.pairs("word"), "who": visit.link.name, "note": visit.text("note")}
    head = served.site.state.head
    try:
        served.worker.run("Checking the settings", jobs.set_rules, changes)
    except ComposeError as error:
        raise FieldError(edited[0] if len(edited) == 1 else "", str(error)) from error
    served.retrain_soon()
    made = [entry for entry in served.site.state.standing if entry.number > head and entry.kind == "set"]
    return done("settings", f"Changed: {history.summary(made[-1])}." if made else "Nothing has changed.")


def add(visit: Visit) -> Response:
    served, resurvey = visit.served, bool(visit.text("resurvey"))
    before = len(served.site.state.ids)
    with visit.upload("table") as table:
        notes = served.worker.run(
            "Reading the table", jobs.add, table, visit.reading(), resurvey, visit.link.name
        )
    served.retrain_soon()
    said = f"Added {count(len(served.site.state.ids) - before, 'anomaly')}"
    said += ", and took the new measurements of known ones" * resurvey
    return done("settings", f"{said}.", [as_sent(text, table) for text in notes])


def _screen_of(link: Link) -> str:
    return "crews" if link.role == "crew" else "settings"


def grant(visit: Visit) -> Response:
    role: Any = visit.text("role")
    if role not in get_args(Role) or not visit.text("name"):
        raise FieldError("name", "Give a name. The log will show it beside all that is done with this link.")
    link = visit.served.grant(role, visit.text("name"))
    return done(f"{_screen_of(link)}#link-{link.role}-{quote(link.name)}", f"{link.name} has a link.")


def _named(visit: Visit) -> Link:
    if not (link := visit.served.admit(visit.text("token"))):
        raise HTTPException(400, "That link has been withdrawn already.")
    return link


def withdraw(visit: Visit) -> Response:
    if (link := _named(visit)) == visit.link:
        raise ComposeError("That is the link that you are using.")
    visit.served.links.withdraw(link.token)
    return done(_screen_of(link), f"The link of {link.name} no longer works.")


def qr_code(visit: Visit) -> Response:
    code = segno.make_qr(f"{visit.served.address}/{_named(visit).token}/")
    picture = code.svg_inline(light="white", omitsize=True)
    return Response(
        picture.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"'), media_type="image/svg+xml"
    )
