"""What a site's search is told: any of `Settings`, kept in the site as JSON."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, fields, is_dataclass, replace
from typing import Any

from compose.dig.state import State
from compose.fit.settings import Settings
from compose.primitives.columns import Column
from compose.primitives.errors import ComposeError
from compose.primitives.library import Library
from compose.primitives.schema import match_name

# By the site, or of no use to it.
_FIXED = {"primitives", "vectors", "random_state", "order", "formula", "points"}
NAMES = [item.name for item in fields(Settings) if item.name not in _FIXED]


def _is_stored(agent: Any) -> bool:
    """An agent is kept by its name or path. An object is code, and must be given each time."""
    return isinstance(agent, str | os.PathLike)


def gathered(given: Mapping[str, Any], layout: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords as changes to `Rules`, with the search's under "search". Facts add to those `known`."""
    rules = dict(given)
    search = dict(rules.pop("search", None) or {})
    search |= {name: rules.pop(name) for name in NAMES if name in rules}
    if unknown := set(search) - set(NAMES):
        raise ComposeError(f"The search has no setting {min(unknown)!r}. It has {', '.join(NAMES)}.")
    if agent := search.get("agent"):
        from compose.agents.base import AGENTS

        search["agent"] = (
            None if not _is_stored(agent) else agent if agent in AGENTS else os.path.abspath(agent)
        )
    for name in ("hints", "required"):
        if isinstance(search.get(name), str):
            search[name] = [search[name]]
    if search.get("columns"):
        columns = dict(known.get("columns", {}))
        for name, fact in search["columns"].items():
            name = match_name(name, [*layout["vectors"], *layout["features"]])
            columns[name] = columns.get(name, {}) | _stated(fact)
        search["columns"] = columns
    try:
        return rules | {"search": json.loads(json.dumps(search, default=lambda value: value.tolist()))}
    except AttributeError:
        raise ComposeError(
            "A site holds no code, so give the search's settings as text and numbers."
        ) from None


def _stated(fact: Any) -> dict[str, Any]:
    try:
        column = fact if is_dataclass(fact) else Column(**fact)
    except TypeError as error:
        raise ComposeError(f"Describe a column as Column(unit=, direction=, ...), not {fact!r}.") from error
    assert isinstance(column, Column)
    return {name: value for name, value in asdict(replace(column, type=column.tag)).items() if value}


def settings(state: State, library: Library, agent: Any) -> Settings:
    layout, told = state.layout, dict(state.rules.search)
    stated = told.pop("columns", {})
    # The columns were screened on the whole site. Naming them keeps a small sample from screening them again.
    grouped = {name for group in layout["vectors"].values() for name in group}
    columns = {}
    for name in (*layout["features"], *layout["vectors"]):
        if name not in grouped:
            fact = {"type": layout["types"].get(name)} | stated.get(name, {})
            columns[name] = Column(
                **{"category": name in layout["categories"] and "order" not in fact} | fact
            )
    told = (
        {"effort": layout["effort"]} | told | ({} if agent is None or _is_stored(agent) else {"agent": agent})
    )
    return Settings(primitives=library, vectors=layout["vectors"] or None, columns=columns, **told)
