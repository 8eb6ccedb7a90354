"""Rounding error is no evidence: find the terms whose whole spread comes from the inputs' last digits.

The mean of a centred recording is such a term, and so is a + b - total. A few rows are evaluated once more
with each value moved within its rounding error, which hardly moves a real term.
"""

from collections.abc import Mapping

import numpy as np

from compose.primitives.kinds import Array

PROBES = 16  # rows; a threshold on noise flips half of them, and a real one next to none
_FINEST = 1e-3  # of an input's spread. Coarser steps, as in counts and grades, are taken to be exact
_DIGITS = np.arange(16)[:, None, None]


def with_probes(inputs: Mapping[str, Array], rows: int) -> dict[str, Array]:
    """The inputs, with moved copies of some rows after the others."""
    probes = {name: values[_probed(rows)] for name, values in inputs.items()}
    numeric = [name for name, values in probes.items() if values.dtype.kind == "f"]
    if numeric:
        table = np.column_stack([probes[name] for name in numeric])
        # The move depends on the value alone, so ties stay ties and 0 stays 0.
        table += np.nan_to_num(_rounding_error(table) * np.sin(np.frexp(table)[0] * 1e9))
        ends = np.cumsum([probes[name][0].size for name in numeric])
        for name, part in zip(numeric, np.split(table, ends[:-1], axis=1), strict=True):
            probes[name] = part.reshape(probes[name].shape)
    return {name: np.concatenate([values, probes[name]]) for name, values in inputs.items()}


def only_rounding(values: Array) -> Array:
    """For (terms, rows and probes): whether a quarter of the probes moved by a fifth of the term's spread."""
    before, after = values[:, _probed(values.shape[1] - PROBES)], values[:, -PROBES:]
    spread = before.std(axis=1, keepdims=True)
    return (np.abs(after - before) > 0.2 * spread).mean(axis=1) >= 0.25


def _probed(rows: int) -> Array:
    return np.linspace(0, rows - 1, PROBES).astype(np.intp)


def _rounding_error(table: Array) -> Array:
    """Half a unit in the last place that each column keeps, in decimals, significant digits or float32."""
    magnitude = 10.0 ** np.floor(np.log10(np.abs(table) + 1e-300))
    errors = [np.abs(table) * np.where((table.astype(np.float32) == table).all(axis=0), 6e-8, 2e-16)]
    for unit in (1.0, magnitude):
        steps = table / unit * 10.0**_DIGITS
        whole = (np.abs(steps - steps.round()) <= 1e-15 * np.abs(steps)).all(axis=1)
        errors.append(0.5 * unit * np.where(whole, 10.0 ** -_DIGITS[:, 0], 0).max(axis=0) + 0 * table)
    # An outlier must not pass for spread, hence the median.
    spread = np.median(np.abs(table - np.median(table, axis=0)), axis=0)
    return np.minimum(np.max(errors, axis=0), _FINEST * spread)
