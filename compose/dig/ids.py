"""Matching typed ids with the site's, after people and spreadsheets have had their way with them."""

import math
import re
from functools import cached_property
from typing import Any

from compose.dig.state import State
from compose.dig.survey import as_text
from compose.primitives.errors import ComposeError
from compose.primitives.values import plain

_SPREADSHEET_DIGITS = 15
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_NEEDLESS_ZERO = re.compile(r"0\d+|\d+\.\d+0")


def _resaved(id: str) -> str:
    """The id as a spreadsheet saves it, having taken it for a number: 1.10 as 1.1, and 007 as 7."""
    return as_text(float(id)) if _NUMBER.fullmatch(id) else id


def kept_as_text(ids: list[str]) -> bool:
    """Whether some id still has a zero that a spreadsheet would have dropped."""
    return any(map(_NEEDLESS_ZERO.fullmatch, ids))


def same_number(typed: str, id: str) -> bool:
    numbers = _NUMBER.fullmatch(typed := typed.replace(",", ".")) and _NUMBER.fullmatch(id)
    return bool(numbers) and math.isclose(float(typed), float(id), rel_tol=10.0 ** (1 - _SPREADSHEET_DIGITS))


class Finder:
    """Letter case may differ; 7 is never taken for 007."""

    def __init__(self, state: State) -> None:
        self.state = state

    @cached_property
    def _alike(self) -> dict[str, list[str]]:
        alike: dict[str, list[str]] = {}
        for id in self.state.ids:
            alike.setdefault(plain(_resaved(id)).lstrip("0"), []).append(id)
        return alike

    def _near(self, text: str) -> list[str]:
        return self._alike.get(plain(_resaved(text)).lstrip("0"), [])

    def __call__(self, typed: Any, place: str = "") -> str:
        text = as_text(typed)
        if text in self.state.rows:
            return text
        near = self._near(text)
        if len(near) == 1 and plain(near[0]) == plain(text):
            return near[0]
        hint = f" Is it {' or '.join(map(repr, near))}? Spreadsheets drop zeros." if near else ""
        raise ComposeError(f"{place}The site has no anomaly {text!r}.{hint}")

    def perhaps_resaved(self, typed: str, place: str) -> str:
        """An id from a table that shows no sign of having kept its ids as text."""
        id = self(typed, place)
        twins = (
            [twin for twin in self._near(id) if _resaved(id) == _resaved(twin)]
            if _NUMBER.fullmatch(id)
            else []
        )
        if len(twins) > 1 and [twin for twin in twins if self.state.rows[twin] in self.state.listed] != [id]:
            raise ComposeError(
                f"{place}{id!r} could be {' or '.join(map(repr, twins))}, which a spreadsheet saves alike. "
                f"Keep the sheet's column 'dig list', or record this hole by name: {twins[-1]}=empty."
            )
        return id

    def all(self, typed: Any) -> list[str]:
        return [self(id) for id in ([typed] if isinstance(typed, str | int) else typed)]
