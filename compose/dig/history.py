"""The log in words."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from compose.dig.journal import Entry
from compose.dig.wording import count, some

_FLAG_VERBS = {
    "forced": ("no longer forced", "forced"),
    "postponed": ("no longer postponed", "postponed"),
    "suspect": ("trusted", "suspect"),
    "qc": ("not quality-check items", "quality-check items"),
}


def summary(entry: Entry) -> str:
    body, said = entry.body, []
    if "undoes" in body:
        said.append(f"entry {body['undoes']} undone")
    if "anomalies" in body:
        said.append(count(len(body["anomalies"]["ids"]), "anomaly"))
    if "rules" in body and entry.kind != "init":
        said += [f"{name.replace('_', ' ')} = {value}" for name, value in body["rules"].items()]
    if "grades" in body:
        said.append(f"regraded {some(list(body['grades']))}")
    for name, values in body.get("flags", {}).items():
        for state, verb in enumerate(_FLAG_VERBS[name]):
            said += [f"{verb}: {some(ids)}"] if (ids := [i for i in values if values[i] == state]) else []
    if "released" in body:
        said.append(f"taken back from the crew: {some(body['released'])}")
    results = body.get("results", {})
    for outcome, number in Counter(result["outcome"] for result in results.values()).items():
        said.append(
            f"{number:,} {outcome} ({some([i for i in results if results[i]['outcome'] == outcome], 3)})"
        )
    if body.get("corrects"):
        said.append("a correction")
    if "draw" in body:
        said.append(f"drew {len(body['draw']['ids']):,} of {body['draw']['remainder']:,} at random")
    if "holes" in body:
        said.append(f"handed out {count(len(body['holes']), 'hole')}")
    if "decision" in body:
        said.append(body["decision"]["reason"])
    return "; ".join(said + ["retrained"] * ("round" in body))


def lines(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    undone = {entry.body.get("undoes") for entry in entries}
    return [
        {
            "entry": entry.number,
            "time": entry.time,
            "who": entry.who,
            "crew": entry.crew,
            "command": entry.kind,
            "what": summary(entry),
            "note": entry.note,
            "undone": entry.number in undone,
            "results": {id: result["outcome"] for id, result in entry.body.get("results", {}).items()},
            "holes": list(entry.body.get("holes", ())),
            "program": entry.body.get("round", {}).get("formula"),
        }
        for entry in entries
    ]
