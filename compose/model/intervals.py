"""Intervals for each row's probabilities, by the delta method on each class's log-odds."""

from collections.abc import Sequence

import numpy as np

from compose.primitives.kinds import Array
from compose.primitives.links import Link, both_sides
from compose.primitives.program import Z_95, Inputs, Program


def probability_interval(link: Link, programs: Sequence[Program], inputs: Inputs, p: Array) -> Array:
    """(2, classes, rows): the 95% limits of the probabilities `p`, which are (classes, rows)."""
    p = p.clip(1e-300, 1)
    rest = np.array([np.delete(p, index, axis=0).sum(axis=0) for index in range(len(p))])
    if link == "ordinal":
        above = p[::-1].cumsum(axis=0)[-2::-1]
        # Raising a logit moves probability, at this rate, from the class below its cut to the one above.
        flow = above * p.cumsum(axis=0)[:-1]
        moves = np.eye(len(p), len(flow), -1) - np.eye(len(p), len(flow))
        slopes = [move[:, None] * flow / scale for move, scale in zip(moves, p * rest, strict=True)]
        variance = np.array([_variance(programs[0], inputs, slope) for slope in slopes])
    else:
        variance = np.array([_variance(program, inputs, np.ones((1, inputs.rows))) for program in programs])
    reach, log_odds = Z_95 * np.sqrt(variance), np.log(p) - np.log(rest)
    limits = both_sides(np.array([log_odds - reach, log_odds + reach]))[1]
    return np.where(np.isnan(limits), [[[0.0]], [[1.0]]], limits)


def _variance(program: Program, inputs: Inputs, slopes: Array) -> Array:
    """Of a quantity that has these (logits, rows) slopes in the program's logits."""
    assert program.uncertainty is not None
    together = slopes.sum(axis=0)
    centred = (program.shares(inputs) - [term.average for term in program.terms]).T
    errors = program.uncertainty.matrix.T @ np.vstack([slopes, together * centred])
    return (errors**2).sum(axis=0) + (program.uncertainty.omitted * together) ** 2
