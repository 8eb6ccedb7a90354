"""A run's progress as a CSV file, TensorBoard events and a picture. All are rebuilt from the checkpoints."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from compose.files import write_atomic
from compose.report.page import BLUE, MUTED, ORANGE, drawing

Line = Mapping[str, float]  # steps, training, held_out


@contextmanager
def logging_to(folder: Path) -> Iterator[Callable[[Line], None]]:
    """Start the logs afresh, so that a killed run leaves no doubled or torn line. Yields what adds a line."""
    lines: list[Line] = []
    events = None
    if find_spec("tensorboard"):  # part of the rl extra, which tabular Q does without
        from tensorboard.summary import Writer

        for stale in (folder / "tensorboard").glob("events.out.tfevents.*"):
            stale.unlink()
        # An absolute path, since TensorBoard would read a name such as "s3://x" as an address.
        events = Writer(str(folder.resolve() / "tensorboard"))

    def add(line: Line) -> None:
        lines.append(line)
        write_atomic(folder / "progress.csv", pd.DataFrame(lines).to_csv(index=False).encode())
        if events:
            for name in ("training", "held_out"):
                events.add_scalar(name, line[name], int(line["steps"]))
            events.flush()

    try:
        yield add
    finally:
        if events:
            events.close()


def learning_curve(lines: Sequence[Line], yardsticks: Mapping[str, float], title: str, measure: str) -> bytes:
    """A PNG image."""
    log, image = pd.DataFrame(lines), io.BytesIO()
    with drawing(7.2, 3.6) as figure:
        axes = figure.subplots()
        axes.plot(log.steps, log.training, ".-", color=ORANGE, linewidth=1, label="training tasks")
        axes.plot(log.steps, log.held_out, ".-", color=BLUE, label="held-out tasks")
        for (name, level), dashes in zip(yardsticks.items(), ("--", ":"), strict=False):
            axes.axhline(level, color=MUTED, linestyle=dashes, linewidth=1, label=f"{name}, held out")
        axes.set(xlabel="steps", ylabel=measure, title=title, xlim=(0, None))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        figure.legend(loc="outside right center")
        figure.savefig(image, format="png", dpi=130)
    return image.getvalue()
