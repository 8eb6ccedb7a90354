"""The log in words."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from compose.dig.journal import Entry
from compose.dig.state import EMPTY, TARGET, State, lines_of
from compose.dig.wording import count, some

_FLAG_VERBS = {
    "forced": ("no longer forced", "forced"),
    "postponed": ("no longer postponed", "postponed"),
    "suspect": ("trusted", "suspect"),
    "qc": ("not seeds", "seeds"),
    "recheck": ("no longer to recheck", "to recheck"),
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
    told = results | body.get("remarks", {})
    if kinds := Counter(line["kind"] for line in told.values() if "kind" in line):
        said.append("kinds: " + ", ".join(f"{kind} ({number:,})" for kind, number in kinds.items()))
    said += [f"note on {id}: {line['note']}" for id, line in told.items() if "note" in line]
    said += [text.rstrip(".") for text in body.get("notices", ())]
    if "low_seeds" in body:
        said.append(f"seeds below the stop line: {some(list(body['low_seeds']))}")
    if body.get("corrects"):
        said.append("a correction")
    if "draw" in body:
        said.append(f"drew {len(body['draw']['ids']):,} of {body['draw']['remainder']:,} at random")
    if "holes" in body:
        said.append(f"handed out {count(len(body['holes']), 'hole')}")
        if len(crews := dict.fromkeys(line["crew"] for line in lines_of(entry).values())) > 1:
            said[-1] += f" to {', '.join(crews)}"
        if chances := [line["chance"] for line in body["holes"].values() if "chance" in line]:
            said.append(f"{len(chances):,} drawn at random, each with probability {chances[0]:.3g}")
    if "decision" in body:
        said.append(body["decision"]["reason"])
    return "; ".join(said)


def lines(entries: Sequence[Entry], state: State) -> list[dict[str, Any]]:
    rounds, standing = state.rounds, {entry.number for entry in state.standing}
    return [
        {
            "entry": entry.number,
            "time": entry.time,
            "who": entry.who,
            "crew": entry.crew,
            "command": entry.kind,
            "what": summary(entry) + "; retrained" * (entry.number in rounds),
            "note": entry.note,
            "undone": entry.kind != "undo" and entry.number not in standing,
            "results": {id: result["outcome"] for id, result in entry.body.get("results", {}).items()},
            "notes": {
                id: told["note"]
                for part in ("results", "remarks")
                for id, told in entry.body.get(part, {}).items()
                if "note" in told
            },
            "holes": list(entry.body.get("holes", ())),
            "program": rounds.get(entry.number, {}).get("formula"),
        }
        for entry in entries
    ]


def programs(state: State) -> list[dict[str, Any]]:
    """Each round whose program differs from the one before, latest first."""
    rounds: list[dict[str, Any]] = []
    dug: set[str] = set()
    terms: list[str] = []
    for entry in state.standing:
        dug |= {
            id for id, result in entry.body.get("results", {}).items() if result["outcome"] in (EMPTY, TARGET)
        }
        if about := state.rounds.get(entry.number):
            formula = about["formula"] or about["learner"]
            if not rounds or formula != rounds[-1]["formula"]:
                gained, lost = (
                    [t for t in a if t not in b]
                    for a, b in ((about["terms"], terms), (terms, about["terms"]))
                )
                rounds.append(
                    {
                        "entry": entry.number,
                        "dug": len(dug),
                        "formula": formula,
                        "gained": gained,
                        "lost": lost,
                    }
                )
            terms = about["terms"]
    return rounds[::-1]
