"""The register of seeds: items buried to test the ranking and the crews. A failure stays on record."""

from dataclasses import dataclass

import numpy as np

from compose.dig.state import EMPTY, OUTCOMES, TARGET, State

PASS, FAIL, PENDING = "pass", "fail", "pending"


@dataclass(frozen=True)
class Seed:
    id: str
    rank: int | None  # when it was listed, counting the holes dug before it
    probability: float | None
    result: str
    verdict: str
    why: str  # it failed


def register(state: State) -> list[Seed]:
    return [_seed(state, row) for row in np.flatnonzero(state.flags["qc"]).tolist()]


def _seed(state: State, row: int) -> Seed:
    result, outcome = state.results.get(row), OUTCOMES[state.outcomes[row]]
    place = state.low_seeds.get(row) or state.listed.get(row, {})
    probability = place.get("probability", result and result.probability)
    faults = []
    if row in state.low_seeds or (probability is not None and probability <= state.line[row]):
        faults.append(f"ranked at {probability:.2g}, below the stop line")
    # Only a correction of the record clears this. A second visit that finds the seed does not.
    said = [remark for remark in state.remarks.get(row, ()) if remark.result.outcome]
    corrected = [remark.entry.body.get("corrects") and remark.result.outcome == TARGET for remark in said[1:]]
    if any(
        r.result.outcome == EMPTY and not slip for r, slip in zip(said, [*corrected, False], strict=False)
    ):
        faults.append("recorded empty")
    verdict = FAIL if faults else PASS if outcome == TARGET else PENDING
    return Seed(
        state.ids[row],
        place.get("rank"),
        probability and float(f"{probability:.3g}"),
        outcome,
        verdict,
        " and ".join(faults),
    )
