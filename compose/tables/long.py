"""A long table has a line for each sample. Gather those of each id into one row of recordings."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from compose.primitives.cells import MAX_SAMPLES, Cell
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.primitives.values import read_days, read_durations, read_numbers, time_role

_JITTER = 0.1  # of a step: times this near an even grid lie on it, as rounded ones do


class Gatherer:
    """Each gathered row has the number of its id's first line."""

    def __init__(self, ids: pd.Series, times: pd.Series) -> None:
        role = time_role(times)
        moments = read_numbers(times) if role is None else 86400 * _READERS[role](times)
        self._codes, self._ids = pd.factorize(ids)
        for column, blank in ((ids, self._codes < 0), (times, ~np.isfinite(moments))):
            if blank.any():
                raise ComposeError(f"row {ids.index[blank.argmax()]} has no {column.name!r}.")
        order = np.lexsort((moments, self._codes))
        self._lines = np.split(order, np.flatnonzero(np.diff(self._codes[order])) + 1)
        self.index = ids.index[[lines.min() for lines in self._lines]]
        self._times = [moments[lines] - moments[lines[0]] for lines in self._lines]
        for lines, own in zip(self._lines, self._times, strict=True):
            if (twice := np.diff(own) == 0).any():
                line = lines[twice.argmax() + 1]
                raise ComposeError(f"row {ids.index[line]} repeats a {times.name!r} of {ids.iloc[line]!r}.")
        self._step = self._common_step()
        self._unit = str(times.name) if role is None else "s"
        starts = {float(moments[lines[0]]) for lines in self._lines}
        self._start = starts.pop() if role is None and len(starts) == 1 else 0.0

    def _common_step(self) -> float:
        steps = [_even_step(times) for times in self._times]
        even = [step for step in steps if step]
        usual = float(np.median(even or np.concatenate([*map(np.diff, self._times), [1.0]])))
        usual = min(even, key=lambda step: abs(step - usual), default=usual)
        for row, name, step, times in zip(self.index, self._ids, steps, self._times, strict=True):
            if step and abs(step / usual - 1) > _JITTER / 5:
                raise ComposeError(
                    f"recording {name!r}, from row {row}, has a sample every {step:.4g}, but others have one "
                    f"every {usual:.4g}. Resample it."
                )
            if times[-1] / usual > MAX_SAMPLES:
                raise ComposeError(f"recording {name!r}, from row {row}, spans over {MAX_SAMPLES:,} samples.")
        self._even = bool(even)
        return usual

    def gathered(
        self, frame: pd.DataFrame, inputs: Collection[str], fixed: Collection[str], channels: Collection[str]
    ) -> pd.DataFrame:
        """`inputs` whose numbers change within an id become recordings, as `channels` always do.

        Any other change is refused in `inputs` and in `fixed` columns, and drops the other columns.
        """
        groups, columns = frame.groupby(self._codes), {}
        for name, column in frame.items():
            changes = (groups[name].nunique() > 1).to_numpy()
            if name in channels or (changes.any() and name in inputs and column.dtype.kind in "fiu"):
                columns[name] = np.array(self._cells(column), object)
            elif not changes.any():
                columns[name] = groups[name].first().array
            elif name in inputs or name in fixed:
                place = changes.argmax()
                raise ComposeError(
                    f"column {name!r} changes within recording {self._ids[place]!r}, from row "
                    f"{self.index[place]}, but is no channel of numbers. Correct it, or leave it out."
                )
        return pd.DataFrame(columns, index=self.index)

    def _cells(self, column: pd.Series) -> list[Cell]:
        values, cells = read_numbers(column), []
        # Steps of 1 only count the samples, and say nothing of a rate.
        rate = 1 / self._step if self._even and self._step != 1 else None
        for row, name, lines, times in zip(self.index, self._ids, self._lines, self._times, strict=True):
            known, places = np.isfinite(values[lines]), times / self._step
            if not known.any():
                raise ComposeError(f"recording {name!r}, from row {row}, has no value of {column.name!r}.")
            if _even_step(times):
                slots = np.cumsum(np.diff(places, prepend=0).round()).astype(int)
                samples = np.full(slots[-1] + 1, np.nan)
                samples[slots] = values[lines]
            else:
                samples = np.interp(np.arange(round(places[-1]) + 1), places[known], values[lines][known])
            cells.append(Cell(samples[None], rate, self._start, self._unit))
        return cells


_READERS = {"date": read_days, "duration": read_durations}


def _even_step(times: Array) -> float | None:
    """The step of the grid that the times lie on, if they do. Some samples may be missing."""
    if len(times) < 3:
        return None
    steps = np.diff(times) / np.quantile(np.diff(times), 0.5, method="lower")
    counts = steps.round()
    even = (np.abs(steps - counts) < 2 * _JITTER).all() and counts.all() and (counts == 1).mean() > 0.7
    return float(times[-1] / counts.sum()) if even else None
