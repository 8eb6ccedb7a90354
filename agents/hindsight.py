"""Train MCTS's guide by hindsight: search widely, then learn which moves led to the best term found.

A move's score says how good its expression is. The guide learns something else: whether extending it pays.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

from compose.agents.base import Policy
from compose.agents.networks import SlotNetworks, seeded
from compose.agents.policies import NetworkPolicy
from compose.envs.game import Game
from compose.envs.moves import FEATURES, Moves, State
from compose.envs.view import MOVE_FEATURES, in_context
from compose.primitives.kinds import Array

# isort: split
import torch  # after `networks`, which names the install command if it is missing

EXPANSIONS = 80  # in one game
_NEAR_BEST = 2.0  # nats: a term that falls this far short of the best earns 1/e of the credit
_REAL_STEP = 4.0  # nats: the gain over a node and its ancestors that earns full credit
_UPDATES, _BATCH = 40, 48
_SCORE, _CHARGE = FEATURES.index("score"), FEATURES.index("charge")


class Lesson(NamedTuple):
    """The moves that one search expanded."""

    features: Array  # (moves, MOVE_FEATURES)
    credit: Array  # adds up to at most 1


@dataclass
class Reviewer:
    """An agent that searches best first, by a noisy priority, and notes a lesson from each game."""

    guide: Policy | None = None
    lessons: list[Lesson] = field(default_factory=list)

    def play(self, game: Game, rng: np.random.Generator) -> None:
        boldness = rng.uniform(1, 4)
        frontier: list[
            tuple[float, int, int]
        ] = []  # less the priority, the parent's number, the move's index
        offers: list[tuple[State, Moves]] = []
        rows: list[Array] = []
        parents, own, best = [0], [-inf], []

        def expand(state: State, limit: int) -> None:
            moves = game.moves(state, limit)
            if self.guide is None:
                priority = boldness * moves.features[:, _SCORE] - 2.5 * moves.features[:, _CHARGE]
            else:
                priority = 0.4 * self.guide(moves.features)
            for index, value in enumerate((priority + 0.35 * rng.gumbel(size=len(moves))).tolist()):
                heapq.heappush(frontier, (-value, len(offers), index))
            offers.append((state, moves))
            best.append(moves.scores.max(initial=-inf))

        expand(game.initial, 192)
        reached: dict[float, float] = {}
        while frontier and len(rows) < EXPANSIONS:
            _, parent, index = heapq.heappop(frontier)
            state, moves = offers[parent]
            if moves.charges[index] < reached.get(moves.keys[index], inf) - 1e-6:
                reached[moves.keys[index]] = moves.charges[index]
                rows.append(in_context(moves.features)[index])
                parents.append(parent)
                own.append(max(own[parent], moves.scores[index]))
                expand(game.play(state, moves[index]), 32)
        for node in range(len(parents) - 1, 0, -1):
            best[parents[node]] = max(best[parents[node]], best[node])
        below = np.array(best[1:])
        credit = np.exp((below - best[0]) / _NEAR_BEST) * ((below - own[1:]) / _REAL_STEP).clip(0, 1)
        self.lessons.append(Lesson(np.reshape(rows, (-1, len(MOVE_FEATURES))), credit / max(credit.sum(), 1)))


def foresight(taught: Iterable[Lesson], policy: NetworkPolicy | None) -> float:
    """The share of the credit on the tenth of the moves that a policy, or else the score, likes best."""
    caught = total = 0.0
    for features, credit in taught:
        scores = features[:, _SCORE] if policy is None else policy.run("moves", features)[:, 0]
        caught += credit[np.argsort(-scores)[: EXPANSIONS // 10]].sum()
        total += credit.sum()
    return float(caught / max(total, 1e-9))


def imitate(
    arrays: Mapping[str, Array] | None, taught: list[Lesson], done: float, seed: int
) -> dict[str, Array]:
    """Move a softmax over each search's moves towards their credit. `done` is the share of training over."""
    features = torch.zeros(len(taught), EXPANSIONS, len(MOVE_FEATURES))
    credit, padding = torch.zeros(len(taught), EXPANSIONS), torch.ones(len(taught), EXPANSIONS)
    for row, lesson in enumerate(taught):
        count = len(lesson.credit)
        features[row, :count], credit[row, :count] = (
            torch.tensor(lesson.features),
            torch.tensor(lesson.credit),
        )
        padding[row, :count] = 0
    with seeded(seed):
        networks = SlotNetworks("moves")
        if arrays:
            networks.adopt(arrays)
        optimiser = torch.optim.Adam(networks.parameters(), 4e-3 * (1.03 - done) ** 2)
        for batch in torch.randint(len(taught), (_UPDATES, _BATCH)):
            logits = networks["moves"](features[batch])[..., 0] - 1e4 * padding[batch]
            optimiser.zero_grad()
            (-(credit[batch] * logits.log_softmax(dim=1)).sum() / _BATCH).backward()
            optimiser.step()
        return networks.arrays()
