"""Check labels and weights."""

from typing import Any

import numpy as np
import pandas as pd

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array

MAX_CLASSES = 100


def check_weights(weight: Any, rows: int) -> Array:
    if not rows:
        raise ComposeError("The table has no rows.")
    values = np.ones(rows) if weight is None else np.array(weight, dtype=np.float64)
    values = np.full(rows, values) if values.ndim == 0 else values
    if values.shape != (rows,) or not (np.isfinite(values) & (values >= 0)).all():
        raise ComposeError(
            f"sample_weight needs one finite, non-negative number for each of the {rows} rows."
        )
    if not values.any():
        raise ComposeError("Every sample weight is zero. Give some rows a positive weight.")
    return values


def encode_labels(labels: Any, weight: Array, positive: Any = None) -> tuple[Array, Array]:
    """Each row's class number, and the classes: sorted, but with `positive` last."""
    values = np.asarray(labels)
    if values.shape != weight.shape:
        raise ComposeError(f"There are {len(weight)} rows, but the labels have shape {values.shape}.")
    try:
        codes, classes = pd.factorize(values, sort=True)
    except TypeError as error:
        raise ComposeError("The labels cannot be sorted. Make them all text or all numbers.") from error
    if (codes < 0).any():
        raise ComposeError(
            f"{(codes < 0).sum()} rows have no label (NaN), first row {codes.argmin()}. Leave them out."
        )
    present = classes[np.bincount(codes, weight) > 0]
    if len(present) < 2:
        raise ComposeError(
            f"The labels hold only one class, {present.tolist()[0]!r}. A classifier needs two or more."
        )
    if len(classes) > MAX_CLASSES:
        raise ComposeError(
            f"The labels hold {len(classes):,} classes; the limit is {MAX_CLASSES}. Are they amounts or ids?"
        )
    if positive is not None and positive not in classes.tolist():
        raise ComposeError(f"The positive class {positive!r} is not among the labels {classes.tolist()}.")
    if len(classes) == 2 and positive is not None and classes.tolist()[0] == positive:
        return 1 - codes, classes[::-1]
    return codes, classes
