"""The column of labels: rows that lack one, its classes, and columns that give it away."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.primitives.schema import Schema
from compose.tables.spelling import fold

_PROBE_ROWS = 1000
_FEW_CLASSES = 10


def labelled_rows(frame: pd.DataFrame, target: str) -> tuple[pd.DataFrame, list[int]]:
    """The rows that have a label, and the numbers of those that have none."""
    labels = frame[target]
    missing = labels.isna() | labels.isin([""])
    if missing.all():
        raise ComposeError(f"Column {target!r} holds no labels.")
    if missing.any():
        frame, labels = frame[~missing], labels[~missing].infer_objects()
        whole = labels.dtype.kind == "f" and (labels % 1 == 0).all()
        frame = frame.assign(**{target: labels.astype("int64") if whole else labels})
    return frame, missing.index[missing].tolist()


def refuse_slips(labels: pd.Series) -> None:
    """Refuse amounts, and a third class of a single row, which is more often a typing mistake."""
    counts = labels.value_counts()
    if len(counts) > max(_FEW_CLASSES, len(labels) / 5):
        raise ComposeError(
            f"Column {labels.name!r} has {len(counts):,} different values in {len(labels):,} rows. "
            "A target must hold classes, not amounts or ids."
        )
    if len(counts) > 2 and counts.iloc[-1] == 1:
        row = labels.index[labels == counts.index[-1]][0]
        raise ComposeError(
            f"Column {labels.name!r} has the label {str(counts.index[-1])!r} only once, in row {row}. "
            f"Correct it or leave it empty. The usual labels are {_listed(counts.index[:-1])}."
        )


def usual_positive(classes: Sequence[Any]) -> Any:
    """Of two classes, "+" or else the later one, whatever their letter case: 1, True, Yes."""
    if len(classes) != 2:
        return None
    return max(classes, key=lambda name: (name == "+", fold(name) if isinstance(name, str) else name))


def find_class(classes: Sequence[Any], label: object) -> Any:
    """The class that somebody means by this spelling: `yes ` for "Yes", 1.0 for 1."""
    for key in (str, lambda name: fold(name).removesuffix(".0")):
        if matches := [known for known in classes if key(known) == key(label)]:
            return matches[0]
    raise ComposeError(f"{str(label)!r} is not one of the classes {_listed(classes)}.")


def class_positions(labels: pd.Series, classes: Sequence[Any]) -> Array:
    """Each label's position among the classes."""
    codes, spellings = pd.factorize(labels)
    positions = []
    for code, label in enumerate(spellings):
        try:
            positions.append(classes.index(find_class(classes, label)))
        except ComposeError as error:
            row = labels.index[np.argmax(codes == code)]
            raise ComposeError(f"Row {row} of column {labels.name!r}: {error}") from error
    return np.array(positions)[codes]


def _listed(classes: Iterable[Any]) -> str:
    names = [repr(str(name)) for name in classes]
    return ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")


def giveaways(frame: pd.DataFrame, truth: Array, schema: Schema) -> list[str]:
    """The columns that alone predict every label. Such a column is often a copy or a result of the label."""
    found = []
    for field in schema.fields:
        if field.role != "vector":
            values = field.read(frame)
            if _separates(values[:_PROBE_ROWS], truth[:_PROBE_ROWS]) and _separates(values, truth):
                found.append(field.columns[0])
    return list(dict.fromkeys(found))


def _separates(values: Array, truth: Array) -> bool:
    """Whether each value belongs to one class, and the classes lie apart or the values are few."""
    codes, levels = pd.factorize(values, sort=True)
    owner = np.empty(len(levels), truth.dtype)
    owner[codes] = truth
    if (owner[codes] != truth).any():
        return False
    apart = values.dtype.kind == "f" and np.count_nonzero(np.diff(owner)) < len(np.unique(owner))
    return bool(apart) or 4 * len(levels) <= len(values)
