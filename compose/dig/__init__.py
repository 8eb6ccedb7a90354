"""The dig loop: which costly label to buy next, and when to stop buying.

A site is an append-only `journal`, and its `state` is a fold over that. One of the `methods` turns
the state into a `ranking`. `stopping` reads both to decide, and `choosing` to fill the next list, which goes
out as one of the `sheets` and comes back as `results`. `project` ties them together.
Modules on the way to `status` import nothing heavier than NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from compose.dig.grades import Assessment as Assessment
    from compose.dig.project import DigProject as DigProject
    from compose.dig.replay import simulate as simulate
    from compose.dig.rules import Costs as Costs
    from compose.dig.sheets import Report as Report
    from compose.dig.status import Status as Status

_HOMES = {
    "Assessment": "grades",
    "Costs": "rules",
    "DigProject": "project",
    "Report": "sheets",
    "Status": "status",
    "simulate": "replay",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'compose.dig' has no attribute {name!r}")
    return getattr(import_module(f"compose.dig.{_HOMES[name]}"), name)
