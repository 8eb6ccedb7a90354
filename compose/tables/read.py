"""The one table reader: CSV and TSV (gzipped too), Excel, Parquet and standard input."""

from collections.abc import Iterable
from typing import Unpack

import pandas as pd

from compose.files import StrPath
from compose.tables.names import find_column as find_column
from compose.tables.names import find_names as find_names
from compose.tables.names import name_key
from compose.tables.reading import Reading
from compose.tables.source import sheets_of
from compose.tables.table import Table, naming


def read_table(
    path: StrPath,
    *,
    target: str | None = None,
    categories: Iterable[str | None] = (),
    text: Iterable[str] = (),
    needed: Iterable[str] | None = None,
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """Read a table as people save it. "-" is standard input. The index is each row's number in the file.

    `target` holds labels and `categories` hold codes, so 01067 stays apart from 1067 in both. Columns in
    `text` stay exactly as typed. If `needed` is given, other columns are only carried along: they are never
    refused, and never changed in a way that would show when they are written again. In the
    frame's `attrs`, "signs" has what each column's numbers wore, and "index" lists a stored pandas index.
    """
    labels, codes, text = [target] if target else [], list(filter(None, categories)), list(text)
    needed = None if needed is None else list(needed)
    with naming(path):
        table = Table(path, reading, labels or needed or text)
        asked = {
            name_key(name): role
            for names, role in (
                (needed or (), table.values),
                (text, table.text),
                (codes, table.codes),
                (labels, table.labels),
            )
            for name in names
        }
        roles = {}
        for name in table.names:
            if name in table.long and name_key(name) not in asked:
                continue
            if (
                name not in table.source.index
                or name_key(name) in asked
                or not name.startswith("__index_level_")
            ):
                roles[name] = asked.get(name_key(name), table.values if needed is None else table.carried)
        frame = table.frame(roles, last_use=True)
    frame.attrs = {"index": [name for name in table.source.index if name in roles], "signs": table.signs}
    return frame


def sheet_names(path: StrPath, every: bool = False) -> list[str | None]:
    """What to pass as `sheet` to read each table in the file, or `every` sheet that holds any cell."""
    with naming(path):
        return sheets_of(path, every)
