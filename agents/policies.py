"""Trained policies that suit any table, evaluated with NumPy, and the agent that plays one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count, islice, pairwise
from math import inf, prod
from typing import ClassVar

import numpy as np

from compose.envs.game import Game
from compose.envs.moves import State
from compose.envs.view import EPISODE_MOVES, MOVE_FEATURES, SLOTS, STATE_FEATURES, View, in_context
from compose.primitives.kinds import Array

Values = Callable[[View], Array]  # one number for each choice of a view; higher is better

# The widths of each network's layers. "state" gives a bonus common to all moves, then keep, then stop.
NETWORKS = {
    "moves": (len(MOVE_FEATURES), 48, 48, 1),
    "state": (len(STATE_FEATURES), 32, 32, 3),
    "critic": (len(STATE_FEATURES), 32, 32, 1),
}
_STARTS = 192
_ENDLESS_EPISODES = 2000  # in a game that has no budget


@dataclass(frozen=True, eq=False)
class NetworkPolicy:
    """One small network scores every move, so the number and order of the slots mean nothing to it.

    The arrays have the names that torch gives them, such as "moves.0.weight".
    """

    arrays: Mapping[str, Array]

    @staticmethod
    def shapes(*networks: str) -> dict[str, tuple[int, ...]]:
        return {
            f"{network}.{2 * layer}.{part}": shape
            for network in networks
            for layer, (inputs, outputs) in enumerate(pairwise(NETWORKS[network]))
            for part, shape in (("weight", (outputs, inputs)), ("bias", (outputs,)))
        }

    def run(self, network: str, values: Array) -> Array:
        for layer in range(0, 2 * len(NETWORKS[network]) - 2, 2):
            values = np.maximum(values, 0) if layer else values
            values = (
                values @ self.arrays[f"{network}.{layer}.weight"].T + self.arrays[f"{network}.{layer}.bias"]
            )
        return values

    def __call__(self, features: Array) -> Array:
        return self.run("moves", in_context(features))[:, 0]

    def values(self, view: View) -> Array:
        state = self.run("state", view.summary)
        return np.concatenate([self.run("moves", view.features)[:, 0] + state[0], state[1:]])


@dataclass(frozen=True, eq=False)
class CellPolicy:
    """A Q-table that carries over to new tables: moves that do much the same to the data share a cell."""

    arrays: Mapping[str, Array]  # "values" and "visits" of each cell

    _MOVE_EDGES: ClassVar = {
        "starts": (0.5,),
        "score": (0, 0.05, 0.12, 0.25, 0.4, 0.6, 0.8),
        "improvement": (-0.1, -0.03, 0, 0.03, 0.1, 0.25),
        "added charge": (0.2, 0.35, 0.55),
        "shortfall": (0.01, 0.2),
    }
    _STATE_EDGES: ClassVar = {
        "has current": (0.5,),
        "kept terms": (0.1,),
        "value": (0.05, 0.2, 0.4, 0.6, 0.8),
    }
    _MOVE_CELLS: ClassVar = prod(len(edges) + 1 for edges in _MOVE_EDGES.values())
    CELLS: ClassVar = _MOVE_CELLS + 2 * prod(len(edges) + 1 for edges in _STATE_EDGES.values())

    @classmethod
    def cells(cls, view: View) -> Array:
        """The cell of each choice."""
        ending = cls._MOVE_CELLS + 2 * _cell(view.summary, STATE_FEATURES, cls._STATE_EDGES)
        return np.append(_cell(view.features, MOVE_FEATURES, cls._MOVE_EDGES), [ending, ending + 1])

    def __call__(self, features: Array) -> Array:
        return self.arrays["values"][_cell(in_context(features), MOVE_FEATURES, self._MOVE_EDGES)]

    def values(self, view: View) -> Array:
        return self.arrays["values"][self.cells(view)]


def _cell(features: Array, names: tuple[str, ...], bins: Mapping[str, tuple[float, ...]]) -> Array:
    places = [np.searchsorted(edges, features[..., names.index(name)]) for name, edges in bins.items()]
    return np.asarray(np.ravel_multi_index(places, [len(edges) + 1 for edges in bins.values()]))


def greedy_values(view: View) -> Array:
    """Take the best start, then the best move while it improves on the last, then stop."""
    gains = view.features[:, MOVE_FEATURES.index("improvement")]
    return np.append(gains, [-inf, 0.0 if view.mask[-2] else -inf])


def random_values(seed: int) -> Values:
    """Any legal choice, with equal chances."""
    rng = np.random.default_rng(seed)
    return lambda view: rng.random(len(view.mask))


def play_episodes(
    game: Game, values: Values, rng: np.random.Generator, starts: int = SLOTS
) -> Iterator[State]:
    """Follow a policy from each start in turn, its favourite first, and yield each episode's last state.

    Once every start has had its turn, the policy's later choices are blurred, so that episodes still differ.
    """

    def ranked(view: View) -> Array:
        legal = view.mask.nonzero()[0]
        return legal[np.argsort(-values(view)[legal], kind="stable")]

    start = replace(game.initial, moves_left=min(game.initial.moves_left, EPISODE_MOVES))
    root = View(game, start, starts)
    openings = [choice for choice in ranked(root).tolist() if choice < starts]
    for sweep in count() if openings else ():
        for opening in openings:
            state = game.play(start, root.move(opening))
            while state.moves_left:
                if game.spent:
                    return
                choices = ranked(view := View(game, state))
                place = (rng.geometric(0.25) - 1) % len(choices) if sweep else 0
                state = game.play(state, view.move(int(choices[place])))
            yield state
            if (
                game.spent or start.moves_left == 1
            ):  # with one move, scoring the starts was all there is to do
                return


@dataclass
class PolicyAgent:
    """Plays a trained policy alone: no tree, and no more learning."""

    policy: NetworkPolicy | CellPolicy

    def play(self, game: Game, rng: np.random.Generator) -> None:
        episodes = play_episodes(game, self.policy.values, rng, _STARTS)
        for _ in islice(episodes, _ENDLESS_EPISODES if game.budget == inf else None):
            game.work += 1000  # an episode that scores nothing must still bring the end nearer
