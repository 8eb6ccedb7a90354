"""The manager's side of a crew's day: lists and sheets out, and results in."""

import re
import shutil
from collections import Counter
from typing import Any

from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response

from compose.dig import sheets, words
from compose.dig.dispatch import HOLES
from compose.dig.state import OPEN, State
from compose.dig.wording import count
from compose.primitives.errors import ComposeError
from compose.web import jobs
from compose.web.manager import has_place
from compose.web.visit import FieldError, Visit, as_sent, done

_FORMATS = ("xlsx", "csv", "geojson", "kml")
_PAST_LISTS = 20  # the log has the rest


def _crews(visit: Visit, state: State) -> list[dict[str, Any]]:
    """Every crew that has had a list or has a link. "" stands for the lists that name none."""
    links = {link.name: link for link in visit.served.granted() if link.role == "crew"}
    waiting = Counter(line["crew"] for line in state.out.values())
    sizes = Counter((line["crew"], line["list"]) for line in state.listed.values())
    current = {(line["crew"], line["list"]) for line in state.out.values()}
    return [
        {
            "name": name,
            "link": links.get(name),
            "open": waiting[name],
            "holes": sum(sizes[crew, number] for crew, number in current if crew == name),
        }
        for name in sorted({crew for crew, _ in sizes if crew} | {*waiting, *links})
    ]


def page(visit: Visit) -> Response:
    state = visit.served.site.state
    past = [entry for entry in state.standing if "holes" in entry.body][::-1][:_PAST_LISTS]
    return visit.page(
        "crews",
        crews=_crews(visit, state),
        lists=[
            (entry, Counter(line.get("crew", entry.crew) for line in entry.body["holes"].values()))
            for entry in past
        ],
        address=visit.served.address,
        formats=_FORMATS if has_place(visit, state, degrees=True) else _FORMATS[:2],
        usual=HOLES,
        results={"": "", **{word: word for word in words.RESULTS}, OPEN: "not dug after all"},
    )


def hand_out(visit: Visit) -> Response:
    served, holes, budget = visit.served, visit.whole("holes"), visit.number("budget")
    crews = [*map(str, visit.fields.getlist("crew")), *visit.lines("crews", ",\n")]
    if not crews:
        raise FieldError("crews", "Choose a crew, or name a new one.")
    listed = served.worker.run(
        "Retraining, then choosing holes" if served.site.state.stale else "Choosing holes",
        jobs.hand_out,
        holes,
        budget=budget,
        crews=crews,
        at_random=bool(visit.text("random")),
        past_stop=bool(visit.text("past-stop")),
        who=visit.link.name,
        crew=crews[0] if len(crews) == 1 else None,
    )
    for crew in crews:
        served.grant("crew", crew)
    return done("crews", f"Handed out {count(listed, 'hole')}.")


def take_back(visit: Visit) -> Response:
    site, crew = visit.served.site, visit.text("crew")
    with visit.served.writing:
        state = site.state
        ids = [state.ids[row] for row, line in state.out.items() if line["crew"] == crew]
        site.review(release=ids, who=visit.link.name)
    return done("crews", f"Took back {count(len(ids), 'hole')}.")


def sheet(visit: Visit) -> Response:
    """A crew's open holes, or a past list as it was."""
    site, ending, entry = visit.served.site, visit.text("as"), visit.whole("entry")
    if ending not in _FORMATS:
        raise HTTPException(404)
    crew = None if entry else visit.text("crew")
    holes, path = site.open_holes(crew=crew, entry=entry), visit.served.folder() / f"sheet.{ending}"
    if holes.empty:
        raise ComposeError("No hole is open on that list.")
    site.write_list(holes, path)
    name = re.sub(r"[^\w.]+", "-", f"{site.name} {f'list {entry}' if entry else crew or 'open'}")
    return FileResponse(
        path, filename=f"{name}.{ending}", background=BackgroundTask(shutil.rmtree, path.parent)
    )


def record(visit: Visit) -> Response:
    site, reading, notes = visit.served.site, visit.reading(), list[str]()
    reading["note"] = notes.append
    with visit.upload("results") as table:
        tabs, passed_over = sheets.gathered(site.state, table, **reading)
        receipt = site.record(
            tabs, correct=bool(visit.text("correct")), words=visit.pairs("word"), who=visit.link.name
        )
    notices = [as_sent(text, table) for text in (*notes, *passed_over, *receipt.notices)]
    return done("crews", str(receipt), notices)


def record_one(visit: Visit) -> Response:
    for name, missing in {"id": "Give the hole's id.", "result": "Choose a result."}.items():
        if not visit.text(name):
            raise FieldError(name, missing)
    line = sheets.Report(
        visit.text("id"), visit.text("result"), note=visit.text("note"), kind=visit.text("kind")
    )
    with visit.served.writing:
        receipt = visit.served.site.record([line], correct=bool(visit.text("correct")), who=visit.link.name)
    return done("crews", str(receipt), receipt.notices)
