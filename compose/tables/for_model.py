"""Read a new table the way that a model's training table was read."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Unpack

import pandas as pd

from compose.files import StrPath
from compose.model import Model
from compose.primitives.errors import ComposeError
from compose.primitives.schema import Field, text_name
from compose.tables.cells import Cells
from compose.tables.dates import read_dates
from compose.tables.names import find_names, name_key
from compose.tables.reading import Reading
from compose.tables.table import Table, naming


def read_for_model(
    path: StrPath,
    model: Model,
    target: str | None = None,
    *,
    also: Iterable[str] = (),
    as_text: bool = False,
    **reading: Unpack[Reading],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The whole table, and the columns that the model uses, under the model's names for them.

    In the whole table the labels and the columns in `also` are interpreted. Other cells keep their spelling,
    as numbers where that loses nothing, or all `as_text`, which is quicker.
    """
    used = model.columns_used
    with naming(path):
        table = Table(path, reading, used)
    _refuse_shifted(path, table.names, model)
    try:
        spellings = find_names(table.names, used)
    except ComposeError as error:
        raise ComposeError(f"The model's formula needs a column that {path} lacks. {error}") from error
    # A column's own field comes before the one that only flags its gaps.
    fields = {
        name: (field, i) for field in reversed(model.schema.fields) for i, name in enumerate(field.columns)
    }
    roles = {spelling: _role(table, *fields[name]) for name, spelling in zip(used, spellings, strict=True)}
    with naming(path):
        channels = [s for name, s in zip(used, spellings, strict=True) if fields[name][0].in_cells]
        inputs = table.frame(roles, channels=channels)[spellings].set_axis(used, axis=1)
        shown: dict[str, Callable[[str], Cells]] = dict.fromkeys(
            table.names, table.stored if as_text else table.carried
        )
        for name in find_names(table.names, also):
            shown[name] = _role(table, *fields[name]) if name in fields else table.values
        for name in table.names:
            if target and name_key(name) == name_key(target):
                shown[name] = _label_role(table, model)
            elif name in table.source.index and name.startswith("__index_level_"):
                del shown[name]
        whole = table.frame(shown, last_use=True)
    for name, spelling in zip(used, spellings, strict=True):
        field = fields[name][0]
        if field.role == "date":
            inputs[name] = read_dates(inputs[name])
        elif field.role in ("number", "vector") and not (as_text or field.in_cells) and spelling in whole:
            cells = whole[spelling]
            if cells.dtype.kind == "O" and not cells.astype("string").str.match(r"0\d").any():  # not 01067
                whole[spelling] = inputs[name]
    return whole, inputs


def _refuse_shifted(path: StrPath, names: list[str], model: Model) -> None:
    """The columns of an array are called x0, x1, ... by us, and often x1, x2, ... by its owner."""
    trained = list(map(text_name, model.facts.get("columns", ())))
    keys, count = set(map(name_key, names)), len(trained)
    if trained == [f"x{i}" for i in range(count)] and f"x{count}" in keys and "x0" not in keys and count:
        raise ComposeError(
            f"The model knows its columns by position, as x0 to x{count - 1}, but those of {path} run from "
            "x1. Rename them to match."
        )


def _role(table: Table, field: Field, position: int) -> Callable[[str], Cells]:
    """A few rows of words may happen to look like numbers, so the model decides."""
    if field.levels and not field.by_value:
        return partial(table.codes, known=field.levels)
    if field.in_cells:
        return partial(table.values, seen=(min(field.low), max(field.high)))
    if field.role in ("number", "vector"):
        return partial(table.values, seen=(field.low[position], field.high[position]))
    return partial(table.values, seen=(-float("inf"), float("inf")))


def _label_role(table: Table, model: Model) -> Callable[[str], Cells]:
    classes = model.classes.tolist()
    if isinstance(classes[0], str):
        return partial(table.labels, known=classes)
    return partial(table.values, seen=(min(classes), max(classes)))
