"""A crew's phone: its own holes, and its results. `crew.js` keeps what could not be sent."""

import math
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from compose.dig import places, words
from compose.dig.sheets import Report
from compose.dig.state import RECHECK, State
from compose.dig.survey import as_text
from compose.primitives.errors import ComposeError
from compose.web.visit import Visit

_PAST_LISTS = 2  # whose results stay on the phone, to be corrected
_LONGEST_NAME = 60
# Plain HTTP allows no service worker. The page holds no holes, so the browser may keep it to open offline.
_KEEP = "private, max-age=2592000"


def page(visit: Visit) -> Response:
    response = visit.page("crew", results=words.RESULTS)
    response.headers["cache-control"] = _KEEP
    return response


def rows_of(state: State, crew: str) -> list[int]:
    """The crew's holes in walking order: those to dig, and those reported from its current lists."""
    own = {row: line for row, line in state.listed.items() if line["crew"] == crew}
    current = sorted({line["list"] for line in own.values()})[-_PAST_LISTS:]
    current += {line["list"] for line in state.out.values() if line["crew"] == crew}
    rows = [
        row
        for row, line in own.items()
        if line["list"] in current and (row in state.out or row in state.results or state.flags[RECHECK][row])
    ]
    return sorted(rows, key=lambda row: (own[row]["list"], own[row]["place"]))


def _reported(state: State, row: int) -> dict[str, str]:
    result, remarks = state.results.get(row), state.remarks.get(row, ())
    waiting = RECHECK if state.flags[RECHECK][row] and row not in state.out else ""
    return {
        "result": result.outcome if result else waiting,
        "kind": words.kind_of(result) if result else "",
        "note": next((remark.result.note for remark in reversed(remarks) if remark.result.note), ""),
    }


def holes(visit: Visit) -> Response:
    site = visit.served.site
    state = site.state
    rows, carry = rows_of(state, visit.link.name), state.layout["carry"]
    carried = site.measurements().iloc[rows][carry]
    place = places.coordinates(carried, carry)
    points = list(zip(*(axis.tolist() for axis in place.values()), strict=True)) or [()] * len(rows)
    listed: list[dict[str, Any]] = [
        {
            "id": state.ids[row],
            "list": state.listed[row]["list"],
            "category": state.listed[row]["category"],
            "facts": [
                [name, text] for name, cell in zip(carry, cells, strict=True) if (text := as_text(cell))
            ],
            "at": point if point and math.isfinite(sum(point)) else None,
            **_reported(state, row),
        }
        for row, cells, point in zip(rows, carried.astype(object).to_numpy().tolist(), points, strict=True)
    ]
    degrees = bool(places.coordinates(carried, carry, degrees=True))
    return JSONResponse({"holes": listed, "degrees": degrees, "closed": bool(state.closed)})


def record(visit: Visit) -> Response:
    """The answer comes once the result is on the disk. It leaves out the notices, which would name seeds."""
    site, crew, id, key = visit.served.site, visit.link.name, visit.text("id"), visit.text("key")
    if not key or not visit.text("result"):
        raise ComposeError("A result needs its word and its key.")
    name, own_key = visit.text("who")[:_LONGEST_NAME], f"{crew}/{key}"
    with visit.served.writing:
        state = site.state
        if own_key not in state.keys:
            # One answer for another crew's hole and for none at all, so that a link learns nothing of them.
            if state.listed.get(state.rows.get(id, -1), {}).get("crew") != crew:
                raise HTTPException(403, f"{id} is not on a list of crew {crew}. Tell the manager.")
            site.record(
                [Report(id, visit.text("result"), note=visit.text("note"), kind=visit.text("kind"))],
                key=own_key,
                correct=bool(visit.text("correct")),
                own_only=True,
                crew=crew,
                who=f"{name} (crew {crew})" if name else f"crew {crew}",
            )
    return JSONResponse({"recorded": key})
