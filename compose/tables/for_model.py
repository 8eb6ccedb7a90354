"""Read a new table the way that a model's training table was read."""

from collections.abc import Iterable
from typing import Unpack

import pandas as pd

from compose.files import StrPath
from compose.model import Model
from compose.primitives.errors import ComposeError
from compose.tables.dates import read_dates
from compose.tables.read import find_names, read_table
from compose.tables.reading import Reading
from compose.tables.spelling import GAPS, NUMBER


def read_for_model(
    path: StrPath, model: Model, target: str | None = None, **reading: Unpack[Reading]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The whole table, and the columns that the model uses, under the model's names for them."""
    used = model.columns_used
    # A few rows of a column of words may happen to look like numbers, so the model decides.
    words = {field.columns[0] for field in model.schema.fields if _has_words(field.levels)}.intersection(used)
    labels = [target] if target else []
    worded_labels = labels if _has_words(map(str, model.classes)) else []
    table = read_table(path, text=[*words, *worded_labels], needed=[*used, *labels], **reading)
    dates = {field.columns[0] for field in model.schema.fields if field.role == "date"}
    try:
        spellings = find_names(table.columns.tolist(), used)
    except ComposeError as error:
        raise ComposeError(f"The model's formula needs a column that {path} lacks. {error}") from error
    inputs = {}
    for name, spelling in zip(used, spellings, strict=True):
        column = table[spelling]
        if name in words:
            column = column.mask(column.astype("string").str.lower().isin(GAPS))
        inputs[name] = read_dates(column) if name in dates else column
    return table, pd.DataFrame(inputs, index=table.index)


def _has_words(values: Iterable[str]) -> bool:
    return any(value and not NUMBER.fullmatch(value) for value in values)
