"""Small pictures of how the classes lie after each step. A page has dozens, so they are bare SVG paths."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from compose.fit import metrics
from compose.primitives.expression import nodes
from compose.primitives.formula import to_text
from compose.primitives.kinds import Array
from compose.primitives.probe import quietly
from compose.primitives.program import Inputs, Program
from compose.report.findings import brief, step_values

WIDTH, HEIGHT = 144, 72  # pixels
_BINS, _DOTS, _CURVE_POINTS, _CURVES = 24, 120, 72, 500

Mark = tuple[int, Literal["bars", "dots", "band", "line"], str]  # the side (1: the class itself), kind, path


@dataclass(frozen=True)
class Panel:
    title: str
    marks: list[Mark]
    ends: tuple[str, str]  # written under the picture
    auc: float | None = None
    is_sum: bool = False


def term_panels(
    program: Program, inputs: Inputs, own: Array, most: int, shown: Array | None = None
) -> list[list[Panel]]:
    """For each term, until there are `most` panels: its steps, then the log-odds with it added.

    Curves are those of the rows `shown`, or else each side's quartiles.
    """
    groups: list[list[Panel]] = []
    with quietly():
        sums = program.intercept + program.shares(inputs).cumsum(axis=1)
        for index, term in enumerate(program.terms):
            if sum(map(len, groups)) >= most:
                break
            values = step_values([replace(program, terms=(term,))], inputs)
            panels = [_panel(to_text(part), values[part], own, shown) for part in nodes(term.expression)]
            title = "log-odds" if index == len(program.terms) - 1 else "sum so far"
            groups.append([*panels, replace(_panel(title, sums[:, index], own), is_sum=True)])
    return groups


def _panel(title: str, values: Array, own: Array, shown: Array | None = None) -> Panel:
    values = values.reshape(len(values), -1)
    if values.shape[1] > 2 and shown is not None and np.isfinite(values[shown]).all():
        return _traces(title, values[shown], own[shown])
    defined = np.isfinite(values).all(axis=1)
    if not defined.any():
        return Panel(title, [], ("undefined", ""))
    values, own = values[defined], own[defined]
    sides = [(side, rows) for side, rows in enumerate((values[~own], values[own])) if len(rows)]
    if values.shape[1] == 2:
        return _scatter(title, values, sides)
    if values.shape[1] > 2:
        return _curves(title, sides)
    low, high = _span(values)
    shares = [(side, _histogram(_placed(rows[:, 0], low, high))) for side, rows in sides]
    scale = (HEIGHT / 2 - 1) / max(share.max() for _, share in shares)
    marks: list[Mark] = [(side, "bars", _bars(share * scale * (-1 if side else 1))) for side, share in shares]
    area = metrics.auc(own.astype(int), values.repeat(2, axis=1))
    return Panel(title, marks, (_short(low), _short(high)), max(area.value, 1 - area.value) if area else None)


def _short(value: float) -> str:
    return brief(float(f"{value:.3g}"))


def _span(values: Array) -> tuple[float, float]:
    """The range without its outer hundredths, so that one wild value does not flatten the rest."""
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    return (low, high) if low < high else (values.min(), values.max())


def _placed(values: Array, low: float, high: float) -> Array:
    return np.nan_to_num((values / 2 - low / 2) / (high / 2 - low / 2), nan=0.5).clip(0, 1)


def _histogram(places: Array) -> Array:
    return np.histogram(places, _BINS, (0, 1))[0] / len(places)


def _bars(heights: Array) -> str:
    pitch = WIDTH // _BINS
    return "".join(
        f"M{index * pitch} {HEIGHT // 2}v{height:.1f}h{pitch - 1}V{HEIGHT // 2}z"
        for index, height in enumerate(heights)
        if height
    )


def _points(across: Array, up: Array) -> list[str]:
    return [f"{x * WIDTH:.1f} {2 + (1 - y) * (HEIGHT - 4):.1f}" for x, y in zip(across, up, strict=True)]


def _scatter(title: str, values: Array, sides: list[tuple[int, Array]]) -> Panel:
    spans = [_span(column) for column in values.T]
    marks: list[Mark] = []
    for side, rows in sides:
        rows = rows[np.random.default_rng(0).permutation(len(rows))[:_DOTS]]
        across, up = (_placed(column, *span) for column, span in zip(rows.T, spans, strict=True))
        marks.append((side, "dots", "".join(f"M{point}h0" for point in _points(0.02 + 0.96 * across, up))))
    return Panel(title, marks, (_short(spans[0][0]), _short(spans[0][1])))


def _stretches(width: int) -> Array:
    """Where each stretch starts that is drawn as one point."""
    count = min(width, _CURVE_POINTS)
    return np.arange(count) * width // count


def _traces(title: str, rows: Array, own: Array) -> Panel:
    """One above the other, on one scale. Each stretch keeps its lowest and highest value."""
    columns, low, high = _stretches(rows.shape[1]), float(rows.min()), float(rows.max())
    marks: list[Mark] = []
    for lane, (row, side) in enumerate(zip(rows, own.tolist(), strict=True)):
        ends = np.column_stack([np.minimum.reduceat(row, columns), np.maximum.reduceat(row, columns)])
        points = _points(
            (columns / columns[-1]).repeat(2), (lane + _placed(ends.ravel(), low, high)) / len(rows)
        )
        marks.append((int(side), "line", f"M{' '.join(points)}"))
    return Panel(title, marks, (f"{_short(low)} to {_short(high)}", ""))


def _curves(title: str, sides: list[tuple[int, Array]]) -> Panel:
    width = sides[0][1].shape[1]
    columns, bands = _stretches(width), []
    for _, rows in sides:
        lower, middle, upper = np.quantile(rows[:: len(rows) // _CURVES + 1], [0.25, 0.5, 0.75], axis=0)
        middle = np.add.reduceat(middle, columns) / np.diff(columns, append=width)
        bands.append(
            np.array([np.minimum.reduceat(lower, columns), middle, np.maximum.reduceat(upper, columns)])
        )
    low, high = float(np.min(bands)), float(np.max(bands))
    marks: list[Mark] = []
    for (side, _), band in zip(sides, bands, strict=True):
        lower, middle, upper = (_points(columns / columns[-1], line) for line in _placed(band, low, high))
        marks += [
            (side, "band", f"M{' '.join(lower + upper[::-1])}z"),
            (side, "line", f"M{' '.join(middle)}"),
        ]
    return Panel(title, marks, (f"{_short(low)} to {_short(high)}", ""))
