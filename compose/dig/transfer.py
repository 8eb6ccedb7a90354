"""Whether a model from another site fits this one: by its measurements at first, and then by the digs."""

import math

import numpy as np
import pandas as pd

from compose.dig.equations import Array
from compose.dig.state import EMPTY, TARGET, State
from compose.dig.wording import count, some
from compose.model import Model

_STRANGE = 0.2  # of anomalies outside a model's training range; like sites of 100 rows give 0.02 a column
_FEWEST_HOLES = 20
_SURPRISE = math.log(
    1000
)  # nats by which a model must lose; it is asked after every list, so the bar is high
_ADVICE = "The digs will overrule it, but expect a poor order at first."


def misfit(model: Model, frame: pd.DataFrame) -> str | None:
    """What the measurements alone show."""
    if not any(program.terms for program in model.programs):
        return (
            f"The earlier model found nothing better than chance, so it grades all anomalies alike. {_ADVICE}"
        )
    strange = {text: rows.mean() for text, rows in model.used.cautions(frame) if rows.mean() > _STRANGE}
    if not strange:
        return None
    where = some([f"{text} for {share:.0%} of the anomalies" for text, share in strange.items()], 3)
    return f"The earlier model does not fit this site: {where}. {_ADVICE}"


def refuted(state: State) -> list[str]:
    """The earlier models that foretold the holes dug worse than one rate for them all would have."""
    said = []
    for position, assessment in enumerate(state.layout["assessments"]):
        grades = state.grades[:, position]
        dug = state.having(EMPTY, TARGET) & ~state.flags["qc"] & ~state.reviewed & np.isfinite(grades)
        if "model" in assessment and dug.sum() >= _FEWEST_HOLES:
            hit, p = state.having(TARGET)[dug], grades[dug]
            if _loss(p, hit) - _loss(np.full(len(p), hit.mean()), hit) > _SURPRISE:
                said.append(
                    f"The earlier model does not fit this site: it expected {p.sum():.1f} targets in the "
                    f"{count(len(p), 'hole')} dug, {hit.sum():,} were found, and it foretold them "
                    "worse than chance."
                )
    return said


def _loss(probability: Array, hit: Array) -> float:
    return float(-np.log(np.where(hit, probability, 1 - probability).clip(1e-3)).sum())
