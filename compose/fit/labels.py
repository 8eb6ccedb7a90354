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


def encode_labels(labels: Any, weight: Array, positive: Any = None, order: Any = None) -> tuple[Array, Array]:
    """Each row's class number, and the classes: sorted or in `order`, and of two, `positive` last."""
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
    if order is not None:
        listed = pd.Index(order)
        if not listed.is_unique or not (known := pd.Index(classes).isin(listed)).all():
            fault = f"lacks {classes[~known].tolist()[0]!r}" if listed.is_unique else "has one twice"
            raise ComposeError(f"The order of the classes, {listed.tolist()}, {fault}.")
        # A class without weight has no cut point. Its rows get the number -1, and are left out anyway.
        ordered = present[listed.get_indexer(present).argsort()]
        codes, classes = pd.Index(ordered).get_indexer(classes)[codes], ordered
    if len(classes) == 2 and positive is not None and classes.tolist()[0] == positive:
        return 1 - codes, classes[::-1]
    return codes, classes


def stated_order(labels: Any, order: Any) -> Any:
    """`order`, or else that of labels which are an ordered pandas Categorical of three or more classes."""
    if order is None and getattr(getattr(labels, "dtype", None), "ordered", False) and len(set(labels)) > 2:
        return labels.dtype.categories
    return order
