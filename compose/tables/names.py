"""Find a column by its name, however that is spelled."""

import difflib
from collections.abc import Iterable, Sequence

import pandas as pd

from compose.primitives.errors import ComposeError
from compose.tables.spelling import fold


def find_column(frame: pd.DataFrame, name: str) -> str:
    """The table's own spelling of a column name, whatever its letter case, spaces and underscores."""
    return name if name in frame.columns else find_names(frame.columns.tolist(), [name])[0]


def find_names(columns: Sequence[str], names: Iterable[str]) -> list[str]:
    """For each name, the one column that it means."""
    spellings: dict[str, list[str]] = {}
    for column in columns:
        spellings.setdefault(name_key(column), []).append(column)
    found = []
    for name in names:
        matches = spellings.get(name_key(name))
        if not matches:
            raise ComposeError(f"The table has no column {name!r}. {_advice(name, columns)}")
        if len(matches) > 1 and name not in matches:
            raise ComposeError(
                f"{name!r} could be the column {' or '.join(map(repr, matches))}. Spell it exactly."
            )
        found.append(name if name in matches else matches[0])
    return found


def _advice(name: str, columns: Sequence[str]) -> str:
    keys = {name_key(column): column for column in columns}
    if near := difflib.get_close_matches(name_key(name), keys):
        return f"Did you mean {' or '.join(repr(keys[key]) for key in near)}?"
    more = f" and {len(columns) - 12:,} more" if len(columns) > 12 else ""
    return f"Its columns are {', '.join(repr(str(column)[:40]) for column in columns[:12])}{more}."


def name_key(name: object) -> str:
    return fold(str(name).replace("_", " "))
