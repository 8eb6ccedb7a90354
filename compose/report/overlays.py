"""Each term drawn on the recordings that it reads: its window, its band, its patch or its matched shape.

Where a function looks is measured, by moving the recording a part at a time, so no expert has to say it.
"""

from collections.abc import Sequence
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from compose.model import Model
from compose.primitives.axes import Ruler, in_units, ruler
from compose.primitives.expression import Apply, Expression, evaluate, nodes
from compose.primitives.formula import to_text
from compose.primitives.kinds import IMAGE, Array, Operand
from compose.primitives.learnt import parts
from compose.primitives.matching import Matching, fits
from compose.primitives.probe import quietly
from compose.primitives.program import Inputs, Program
from compose.report.page import BLUE, GREEN, INK, ORANGE, drawing, svg

MOST_CALLS = 6  # for one formula
_ROWS, _PROBE_ROWS = 200, 6  # of each side, that are drawn; and on which a function is tried
_PARTS, _POINTS, _TONES = 100, 400, 60
_NOTHING, _SOMETHING = 0.01, 0.15  # shares of the largest response
_SHORTEST = 8  # values; fewer make no curve
_WHOLE = (Matching.TEMPLATE, Matching.LIKENESS)


class Subject(NamedTuple):
    """A call, and the vector that it reads."""

    call: Apply
    vector: Expression
    inputs: dict[str, Array]
    values: Array  # of the vector
    own: Array  # whether each row is of the formula's class
    image: bool

    def result(self, values: Array, rows: Array) -> Array:
        """The call's, on these rows with other values of the vector."""
        return evaluate(
            self.call, {name: each[rows] for name, each in self.inputs.items()}, {self.vector: values}
        )

    @property
    def matching(self) -> Matching | None:
        parent = self.call.primitive.parent
        learn = parent.learner.learn if parent and parent.learner else None
        return learn if isinstance(learn, Matching) else None

    @property
    def sides(self) -> list[tuple[Array, str]]:
        return [(rows, colour) for rows, colour in ((~self.own, BLUE), (self.own, ORANGE)) if rows.any()]


def typical_rows(program: Program, inputs: Inputs, own: Array) -> Array:
    """Of each side, the row with the median score."""
    order = np.argsort(program.evaluate(inputs), kind="stable")
    sides = (order[own[order] == side] for side in (False, True))
    return np.array([rows[len(rows) // 2] for rows in sides if len(rows)])


def overlays(
    model: Model, program: Program, inputs: Inputs, own: Array, shown: Array | None
) -> Markup | None:
    """On the rows `shown`, or else on what each side's rows have in common."""
    rows = np.concatenate([np.flatnonzero(side)[:_ROWS] for side in (own, ~own)])
    rows = rows if shown is None else shown
    some = {name: values[rows] for name, values in inputs.items()}
    with quietly():
        subjects = _subjects(model, program, some, own[rows])[:MOST_CALLS]
        if not subjects:
            return None
        across = min(2, len(subjects))
        down = -(-len(subjects) // across)
        with drawing(5 * across, 2.2 * down) as figure:
            for part, subject in zip(
                figure.subfigures(down, across, squeeze=False).flat, subjects, strict=False
            ):
                title = to_text(in_units(subject.call, model.schema))
                part.suptitle(title if len(title) < 60 else f"{title[:58]}…", x=0.02, ha="left", size=10)
                if subject.image:
                    _draw_images(part, subject)
                elif _is_filter(subject):
                    _draw_band(part.subplots(), subject, ruler(subject.vector, model.schema))
                else:
                    _draw_curves(part.subplots(), subject, ruler(subject.vector, model.schema))
            return svg(figure, "Each term on the recordings that it reads")


def _subjects(model: Model, program: Program, inputs: dict[str, Array], own: Array) -> list[Subject]:
    found = []
    for call in (node for node in nodes(*program.expressions) if isinstance(node, Apply)):
        pairs = zip(call.primitive.arguments, call.arguments, strict=True)
        vectors = [item for slot, item in pairs if isinstance(slot, Operand) and slot.shape == "vector"]
        if vectors:
            first, values = vectors[0], evaluate(vectors[0], inputs)
            tag = (
                first.primitive.result.tag
                if isinstance(first, Apply)
                else model.schema.by_name[str(first)].tag
            )
            found.append(Subject(call, first, inputs, values, own, tag == IMAGE))
    return [
        each
        for each in found
        if each.values.shape[1] >= _SHORTEST
        if each.call.primitive.result.shape != "vector" or each.call.primitive.parent or _is_filter(each)
    ]


def _attention(subject: Subject, part_of: Array) -> Array:
    """For each value: how far the result moves when its part does, against the part that moves it most."""
    rows = np.linspace(0, len(subject.values) - 1, _PROBE_ROWS).astype(int)
    values = subject.values[rows]
    # Far, and both ways, so that a highest or lowest value moves too.
    reach = np.resize([1, -1], (len(rows), 1)) * (np.nanmax(values) - np.nanmin(values) or 1.0)
    before, nudges = (
        subject.result(values, rows),
        reach * np.random.default_rng(0).uniform(1, 2, values.shape),
    )
    moves = [
        subject.result(values + nudges * (part_of == part), rows) - before
        for part in range(part_of.max() + 1)
    ]
    sizes = np.nan_to_num(np.abs(moves), posinf=0).reshape(len(moves), -1).mean(axis=1)
    return np.nan_to_num(sizes / sizes.max())[part_of]


def _best_places(subject: Subject, matching: Matching, x: Array) -> Array:
    """(dimensions, rows): where the first point of a sliding shape fits best."""
    learnt = parts(subject.call.primitive.shape)
    fit = fits(Matching.RESPONSE if matching is Matching.PREVALENCE else matching, x, learnt)
    phase, *places = np.unravel_index(fit.reshape(len(x), -1).argmax(axis=1), fit.shape[1:])
    step = int(learnt[1])
    return step * np.array(places) + step // 2 * np.array([phase % 2, phase // 2])[: len(places)][::-1]


def _plot_sides(axes: Any, across: Array, values: Array, sides: Sequence[tuple[Array, str]]) -> None:
    # A long curve is drawn by the highest and lowest value of each stretch, so that no swing is lost.
    starts = np.arange(0, len(across), len(across) // _POINTS + 1)
    for rows, colour in sides:
        low, middle, high = np.nanquantile(values[rows], [0.25, 0.5, 0.75], axis=0)
        low, high = np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
        axes.fill_between(across[starts], low, high, color=colour, alpha=0.2, lw=0)
        axes.plot(across[starts], middle[starts], color=colour, lw=1)
    axes.set_xlim(across[0], across[-1])


def _shade(axes: Any, across: Array, strength: Array) -> None:
    """Nothing is shaded where all of it counts alike."""
    if strength.min() < _NOTHING:
        marked = strength > _SOMETHING
        axes.fill_between(
            across, 0, 1, marked, step="mid", color=GREEN, alpha=0.18, transform=axes.get_xaxis_transform()
        )


def _draw_curves(axes: Any, subject: Subject, own: Ruler | None) -> None:
    values, matching, learnt = subject.values, subject.matching, parts(subject.call.primitive.shape)
    width = values.shape[1]
    across = np.linspace(own.first, own.last, width) if own else np.linspace(0, 1, width)
    axes.set_xlabel(f"{to_text(subject.vector)[:50]}, by position" + (f" ({own.unit})" if own else ""))
    shape, step, places = learnt[0] if learnt else np.empty(0), 1, None
    if matching and matching not in _WHOLE:
        step, (places,) = int(learnt[1]), _best_places(subject, matching, values)
    elif shape.ndim == 1 and 2 < len(shape) < width:  # an expert's motif
        windows = np.lib.stride_tricks.sliding_window_view(values, len(shape), axis=1)
        places = np.array(
            [np.nan_to_num(((row - shape) ** 2).sum(axis=1), nan=np.inf).argmin() for row in windows]
        )
    if places is None:
        _plot_sides(axes, across, values, subject.sides)
        if shape.size and shape.shape[-1] == width:
            weights = matching is not Matching.LIKENESS
            target = axes.twinx() if weights else axes
            target.plot(across, shape.reshape(-1, width)[0], color=INK, lw=0.7 if weights else 1.3, alpha=0.7)
            target.set_yticks([0]) if weights else None
        else:
            _shade(axes, across, _attention(subject, np.arange(width) * min(_PARTS, width) // width))
        return
    # Each row is moved until its best match lies at the usual place, or the median would blur it away.
    usual, span = int(np.median(places[subject.own] if subject.own.any() else places)), step * len(shape)
    source = np.arange(width) + (places - usual)[:, None]
    moved = np.where(
        (source >= 0) & (source < width), np.take_along_axis(values, source.clip(0, width - 1), 1), np.nan
    )
    _plot_sides(axes, across, moved, subject.sides)
    stretch = np.nanmedian(
        moved[subject.own if subject.own.any() else slice(None), usual : usual + span], axis=0
    )
    if matching and matching is not Matching.NEAREST:  # it has no level or size of its own
        shape = stretch.mean() + (shape - shape.mean()) * stretch.std() / shape.std()
    centres = np.interp(usual + step * np.arange(len(shape)) + (step - 1) / 2, np.arange(width), across)
    axes.axvspan(across[usual], across[usual + span - 1], color=GREEN, alpha=0.12, lw=0)
    axes.plot(centres, shape, "o-" if len(shape) < 20 else "-", color=INK, lw=1.4, ms=3)


def _passed(subject: Subject) -> tuple[Array, Array]:
    """Frequencies, and the share of a tone's power that the call passes. A number passes its best few."""
    frequencies, steps = np.geomspace(0.004, 0.5, _TONES), np.arange(subject.values.shape[1])
    result = subject.result(np.cos(2 * np.pi * np.outer(frequencies, steps) + 1), np.zeros(_TONES, int))
    result = np.nan_to_num(result, posinf=0, neginf=0)
    power = result.var(axis=1) if result.ndim == 2 else 1.0 * (result >= np.sort(result)[-3])
    return frequencies, power / power.max()


def _is_filter(subject: Subject) -> bool:
    spec = subject.call.primitive
    if subject.image or any(slot.meaning == "frequency" for slot in spec.parameters):
        return not subject.image
    return spec.result.shape == "vector" and bool(spec.parameters) and _passed(subject)[1].min() < _NOTHING


def _draw_band(axes: Any, subject: Subject, own: Ruler | None) -> None:
    """The vector's spectrum, shaded where the call lets a tone through."""
    width, rate, values = subject.values.shape[1], own.rate if own else 1.0, np.nan_to_num(subject.values)
    amplitudes = (
        np.abs(np.fft.rfft((values - values.mean(axis=1, keepdims=True)) * np.hanning(width))) * 4 / width
    )
    _plot_sides(
        axes,
        rate * np.fft.rfftfreq(width)[1:],
        20 * np.log10(amplitudes[:, 1:] + 1e-6 * amplitudes.max()),
        subject.sides,
    )
    frequencies, passed = _passed(subject)
    _shade(axes, rate * frequencies, passed)
    unit = own.scale("frequency")[2] if own else "cycles a sample"
    axes.set(xlabel=f"spectrum of {to_text(subject.vector)[:40]} ({unit})", ylabel="dB")


def _draw_images(figure: Any, subject: Subject) -> None:
    side, matching, learnt = (
        isqrt(subject.values.shape[1]),
        subject.matching,
        parts(subject.call.primitive.shape),
    )
    images, shape = (
        subject.values.reshape(-1, side, side),
        learnt[0] if learnt and learnt[0].ndim > 1 else None,
    )
    panels = figure.subplots(1, 3)
    marked = None
    if not learnt:
        blocks = np.arange(side) * min(side, 12) // side
        marked = (
            _attention(subject, (blocks[:, None] * (blocks[-1] + 1) + blocks).ravel()).reshape(side, side)
            > _SOMETHING
        )
    for axes, (rows, colour) in zip(panels, subject.sides[::-1], strict=False):
        axes.imshow(images[rows].mean(axis=0), "gray", vmin=images.min(), vmax=images.max())
        axes.set_title("■", color=colour, pad=2)
        if matching and matching not in _WHOLE:
            top, left = np.median(_best_places(subject, matching, images[rows]), axis=1).astype(int)
            marked = np.zeros((side, side), bool)
            marked[top : top + 3 * int(learnt[1]), left : left + 3 * int(learnt[1])] = True
        if marked is not None and marked.any() and not marked.all():
            fine = np.pad(np.kron(marked, np.ones((8, 8))), 1)
            axes.contour(
                fine, [0.5], colors=GREEN, linewidths=2, extent=(-0.5, side - 0.5) * 2, origin="lower"
            )
    if shape is not None:
        shape, reach = shape.reshape(-1, *shape.shape[-2:])[0], np.abs(shape).max()
        weights = matching not in (Matching.NEAREST, Matching.LIKENESS, None)
        panels[2].imshow(
            shape, **{"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} if weights else {"cmap": "gray"}
        )
        panels[2].set_title("learnt", pad=2)
    for axes in panels:
        axes.set_axis_off()
