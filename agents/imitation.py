"""Learn a prior from formulas that worked: a softmax over the moves, and the parameters' values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from compose.envs.odds import Odds, Steps
from compose.envs.prior import Prior, Weights, log_odds
from compose.primitives.kinds import Array
from compose.primitives.spec import Primitive

# The spread of a weight before any example. By cross-validation over the fields of the shipped prior, 0.3
# to 0.45 predict a new field's pipelines equally well. A name has no neighbours to share its evidence with.
TRAIT_SPREAD, NAME_SPREAD = 0.3, 0.6
_NEGLIGIBLE = 0.01


class Choice(NamedTuple):
    """One move of a formula."""

    odds: Odds  # among what it was chosen
    steps: Steps | None
    primitive: Primitive
    weight: float = 1.0


def surprise(choices: Iterable[Choice]) -> float:
    """Minus the log probability of the choices, in nats, under the priors of their odds."""
    return sum(
        -weight * np.log(odds.shares(steps)[odds.places[f.name]]) for odds, steps, f, weight in choices
    )


def learn_weights(choices: Sequence[Choice], start: Prior, names: bool = True) -> Weights:
    """The likeliest weights, given the choices and a normal prior around those of `start`."""
    counts: dict[tuple[Odds, Steps | None], Array] = {}
    for odds, steps, primitive, weight in choices:
        for context in dict.fromkeys([steps, None]):
            counts.setdefault((odds, context), np.zeros(len(odds.rivals)))[odds.places[primitive.name]] += (
                weight
            )
    weights: dict[str, dict[str, float]] = defaultdict(
        dict, {cue: dict(marks) for cue, marks in start.weights.items()}
    )
    for domain in dict.fromkeys(odds.domain for odds, _ in counts):
        own = {key: count for key, count in counts.items() if key[0].domain == domain}
        for cue, mark, change in _changes(own, start, names):
            weights[cue][mark] = round(weights[cue].get(mark, 0.0) + change, 2)
    return dict(weights)


def _changes(
    counts: Mapping[tuple[Odds, Steps | None], Array], start: Prior, names: bool
) -> Iterator[tuple[str, str, float]]:
    cue_lists = [odds.cues(steps) for odds, steps in counts]
    move_lists = [odds.moves(steps) for odds, steps in counts]
    cue_names, cues = _indicators(cue_lists, names)  # (contexts, cues)
    mark_names, marks = _indicators([move for moves in move_lists for move in moves], names)  # (moves, marks)
    sizes = list(map(len, move_lists))
    context, firsts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum([0, *sizes[:-1]])
    chosen = np.concatenate(list(counts.values()))
    totals = np.add.reduceat(chosen, firsts)
    base = np.log(np.concatenate([odds.flat for odds, _ in counts]))
    pairs = zip(cue_lists, move_lists, strict=True)
    base += np.concatenate([log_odds(start.weights, *pair).sum(axis=0) for pair in pairs])
    named = np.logical_or.outer(*([name.endswith("()") for name in side] for side in (cue_names, mark_names)))
    spreads = np.where(named, NAME_SPREAD, TRAIT_SPREAD)

    def loss(flat: Array) -> tuple[float, Array]:
        logits = base + np.einsum(
            "mk,mk->m", (cues @ (spreads * flat.reshape(spreads.shape)))[context], marks
        )
        logits -= np.maximum.reduceat(logits, firsts)[context]
        logits -= np.log(np.add.reduceat(np.exp(logits), firsts))[context]
        errors = np.add.reduceat((totals[context] * np.exp(logits) - chosen)[:, None] * marks, firsts)
        return 0.5 * flat @ flat - chosen @ logits, flat + (spreads * (cues.T @ errors)).ravel()

    found = minimize(loss, np.zeros(spreads.size), jac=True, method="L-BFGS-B", options={"ftol": 1e-6})
    changes = spreads * found.x.reshape(spreads.shape)
    for row, column in np.argwhere(np.abs(changes) > _NEGLIGIBLE).tolist():
        yield cue_names[row], mark_names[column], float(changes[row, column])


def _indicators(lists: Sequence[Sequence[str]], names: bool) -> tuple[list[str], Array]:
    known = sorted({item for items in lists for item in items if names or not item.endswith("()")})
    return known, np.array([[item in items for item in known] for items in map(set, lists)], np.float64)
