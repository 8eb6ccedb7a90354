"""The expert's desk: doubtful grades, the holes near the line, and the program."""

from typing import Any

import numpy as np
from starlette.responses import Response

from compose.dig import grades, history, recordings
from compose.dig.equations import expit
from compose.dig.order import in_order
from compose.dig.ranking import OPINIONS
from compose.dig.reasons import Explanation
from compose.dig.state import EMPTY, OUTCOMES, TARGET, State
from compose.dig.survey import as_text
from compose.primitives.errors import ComposeError
from compose.web import curves
from compose.web.served import version
from compose.web.visit import FieldError, Visit, blaming, done, url

QUEUES = {"doubtful": "Doubtful", "near": "Near the line", "ranked": "By rank", "held": "Overruled"}
_QUEUE = 20  # anomalies listed at once


def _doubtful(visit: Visit, state: State) -> dict[str, dict[str, str]]:
    """Worked out once for each ranking. Those that have been dealt with since then drop out."""
    served = visit.served
    odd = served.kept(
        "doubtful", state.ranked_by, lambda: served.site.inconsistent(_QUEUE).to_dict("records")
    )
    waiting = ~state.reviewed & ~state.having(EMPTY, TARGET)
    return {line["id"]: line for line in odd if waiting[state.rows[line["id"]]]}


def _queue(visit: Visit, state: State, queue: str, doubtful: list[str]) -> list[int] | np.ndarray:
    if queue == "ranked":
        return visit.served.kept(
            "ranked", version(state), lambda: in_order(state, ~state.having(EMPTY, TARGET))
        )
    if queue == "held":
        held = (state.flags["forced"] | state.flags["postponed"] | state.reviewed) & ~state.having(
            EMPTY, TARGET
        )
        return np.flatnonzero(held)
    return [
        state.rows[id] for id in (doubtful if queue == "doubtful" else visit.served.site.near_line(_QUEUE))
    ]


def _standing(state: State, row: int) -> dict[str, Any]:
    crew = state.out.get(row, {}).get("crew")
    return {
        "id": state.ids[row],
        "grade": grades.as_given(state, row),
        "probability": float(state.probability[row]),
        "marks": [name for name in ("forced", "postponed", "recheck", "suspect") if state.flags[name][row]]
        + [f"with crew {crew}" if crew else "handed out"] * (row in state.out),
    }


def review(visit: Visit) -> Response:
    site = visit.served.site
    state = site.state
    doubtful = _doubtful(visit, state)
    queue = visit.text("queue") if visit.text("queue") in QUEUES else "doubtful" if doubtful else "near"
    rows, first = _queue(visit, state, queue, list(doubtful)), (visit.whole("from") or 1) - 1
    listed = [_standing(state, int(row)) for row in rows[first : first + _QUEUE]]
    ids, chosen, missing = [line["id"] for line in listed], None, ""
    if id := visit.text("id") or (ids and ids[0]):
        try:
            chosen = _anomaly(visit, state, site.explain(id))
        except ComposeError as error:
            missing = str(error)
    at = ids.index(chosen["id"]) if chosen and chosen["id"] in ids else -1
    return visit.page(
        "review",
        queues=QUEUES,
        queue=queue,
        listed=listed,
        first=first,
        size=_QUEUE,
        total=len(rows),
        doubtful=doubtful,
        anomaly=chosen,
        following=next(iter(ids[at + 1 :]), ""),
        sought=visit.text("id") if missing else "",
        missing=missing,
    )


def _anomaly(visit: Visit, state: State, explanation: Explanation) -> dict[str, Any]:
    row, ranking, layout = state.rows[explanation.id], state.ranking, state.layout
    rows = [row, *(state.rows[like.id] for like in explanation.like)]
    table = visit.served.site.measurements().iloc[rows]
    recorded, results = recordings.columns_of(layout), [OUTCOMES[state.outcomes[at]] for at in rows[1:]]
    in_curves = {name for columns in (recorded, *layout["vectors"].values()) for name in columns}
    read = [name for name in explanation.measurements if name not in recorded]
    charts = [
        curves.chart(name, table[columns].to_numpy(float), results)
        for name, columns in layout["vectors"].items()
    ]
    for name in (name for name, image in recorded.items() if not image):
        charts += curves.channels(name, list(table[name]), results)
    others = [name for name in table.columns if name not in in_curves and name not in read]
    ranked = row < len(ranking.log_odds) and not state.flags["unreadable"][row]
    terms = (
        zip(ranking.about["terms"], ranking.values[row].tolist(), ranking.shares[row].tolist(), strict=True)
        if ranked
        else ()
    )
    opinions = (
        zip(OPINIONS, expit(ranking.opinions[row].astype(float)).tolist(), strict=True) if ranked else ()
    )
    return _standing(state, row) | {
        "explanation": explanation,
        "heaviest": max((abs(reason.weight) for reason in explanation.reasons), default=0) or 1,
        "terms": [(term, _figure(value), share) for term, value, share in terms],
        "opinions": [(source, p) for source, p in opinions if p == p],
        "grades": [grades.as_given(state, at) for at in rows],
        "read": {name: list(map(_figure, table[name])) for name in read},
        "others": {
            name: list(map(as_text if name in layout["carry"] else _figure, table[name])) for name in others
        },
        "curves": charts,
        "images": {name: list(map(curves.thumbnail, table[name])) for name in recorded if recorded[name]},
        "scale": layout["assessments"] and layout["assessments"][0],
    }


def _figure(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) and value == value else as_text(value)


def decide(visit: Visit) -> Response:
    site, id, upheld = visit.served.site, visit.text("id"), visit.text("upheld")
    action, grade = ("regrade", upheld) if upheld else (visit.text("action"), visit.text("grade"))
    if action not in ("regrade", "force", "postpone", "release"):
        raise FieldError("", "Choose to regrade, force, postpone or release.")
    change: dict[str, Any] = {"grades": {id: grade}} if action == "regrade" else {action: [id]}
    with visit.served.writing, blaming("grade" if action == "regrade" else ""):
        head = site.state.head
        site.review(**change, who=visit.link.name, note=visit.text("note"))
        last = site.state.standing[-1]
    visit.served.retrain_soon()
    said = f"Changed: {history.summary(last)}." if last.number > head else "It was so already."
    said = f"The grade of {id} stands." if upheld else said
    place = {"queue": visit.text("queue"), "from": visit.text("from")}
    return done(url("review", **place, id=visit.text("following") or id), said)


def program(visit: Visit) -> Response:
    site = visit.served.site
    return visit.page("program", programs=visit.served.kept("programs", site.state.ranked_by, site.programs))


def retrain(visit: Visit) -> Response:
    visit.served.retrain_soon()
    return done("")
