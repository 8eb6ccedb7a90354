"""Trained policies that suit any table, evaluated with NumPy, and the agent that plays one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from math import inf, prod
from typing import ClassVar

import numpy as np

from compose.envs.game import Game
from compose.envs.moves import State
from compose.envs.traits import TRAITS
from compose.envs.view import EPISODE_MOVES, MOVE_FEATURES, STATE_FEATURES, View, Viewer, in_context
from compose.primitives.kinds import Array

Values = Callable[[View], Array]  # for each choice of a view, its log odds

# The widths of each network's layers. "state" gives a bonus common to all moves, then keep, then stop.
NETWORKS = {
    "moves": (len(MOVE_FEATURES), 48, 48, 1),
    "state": (len(STATE_FEATURES), 32, 32, 3),
    "critic": (len(STATE_FEATURES), 32, 32, 1),
}
TEMPERATURE = 0.04  # the difference in return that counts as one nat of log odds
_BOREDOM = 1.5  # nats that a choice loses, times the root of how often it was played from its state
_ENDLESS_EPISODES = 2000  # in a game that has no budget
_IMPROVEMENT = MOVE_FEATURES.index("improvement")


def untrained_direct() -> Array:
    """(1, MOVE_FEATURES): a move is worth its immediate gain; of equals, the likelier is worth more; and a
    likely step on a vector is worth more than stopping.
    """
    weights = np.zeros((1, len(MOVE_FEATURES)), np.float32)
    weights[0, list(map(MOVE_FEATURES.index, ("improvement", "added charge", "is vector")))] = 0.5, -0.3, 0.15
    return weights


@dataclass(frozen=True, eq=False)
class NetworkPolicy:
    """One small network scores every move, so the number and order of the slots mean nothing to it.

    The arrays have the names that torch gives them, such as "moves.0.weight". "context" brings the state
    into that first layer, and "direct" is a linear path past the network.
    """

    arrays: Mapping[str, Array]
    temperature: float = TEMPERATURE

    @staticmethod
    def shapes(*networks: str) -> dict[str, tuple[int, ...]]:
        return {
            f"{network}.{2 * layer}.{part}": shape
            for network in networks
            for layer, (inputs, outputs) in enumerate(pairwise(NETWORKS[network]))
            for part, shape in (("weight", (outputs, inputs)), ("bias", (outputs,)))
        } | {
            "context.weight": (NETWORKS["moves"][1], len(STATE_FEATURES)),
            "direct.weight": (1, len(MOVE_FEATURES)),
        }

    @classmethod
    def untrained(cls) -> NetworkPolicy:
        arrays = {name: np.zeros(shape, np.float32) for name, shape in cls.shapes("moves", "state").items()}
        return cls(arrays | {"direct.weight": untrained_direct()})

    def run(self, network: str, values: Array, context: Array | float = 0.0) -> Array:
        for layer in range(0, 2 * len(NETWORKS[network]) - 2, 2):
            weight, bias = (self.arrays[f"{network}.{layer}.{part}"] for part in ("weight", "bias"))
            values = np.maximum(values, 0) @ weight.T + bias if layer else values @ weight.T + bias + context
        return values

    def _scores(self, rows: Array, context: Array | float = 0.0) -> Array:
        return (self.run("moves", rows, context) + rows @ self.arrays["direct.weight"].T)[:, 0]

    def __call__(self, features: Array) -> Array:
        return self._scores(in_context(features))

    def values(self, view: View) -> Array:
        state = self.run("state", view.summary)
        scores = self._scores(view.features, self.arrays["context.weight"] @ view.summary)
        return np.concatenate([scores + state[0], state[1:]]) / self.temperature


@dataclass(frozen=True, eq=False)
class CellPolicy:
    """A Q-table that carries over to new tables. A move's value is the sum of its cells in three tilings:
    by what it does to the data, by its primitive and the steps before, and by its primitive and parameters.
    """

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
    FIRST_TILING: ClassVar = _MOVE_CELLS + 2 * prod(len(edges) + 1 for edges in _STATE_EDGES.values())
    _SEQUELS, _SETTINGS = 16_381, 1021  # cells of the other two, which are hashed
    CELLS: ClassVar = FIRST_TILING + _SEQUELS + _SETTINGS

    @classmethod
    def cells(cls, view: View) -> Array:
        """(choices, 3)."""
        rows, summary = view.features, view.summary
        ending = cls._MOVE_CELLS + 2 * _cell(summary, STATE_FEATURES, cls._STATE_EDGES)
        effect = np.append(_cell(rows, MOVE_FEATURES, cls._MOVE_EDGES), [ending, ending + 1])
        primitive = np.append(_hashed(rows[:, _TRAITS]), [1, 2])
        before = _hashed(np.ceil(4 * summary[_HISTORY]), len(TRAITS)) + 7 * (summary[_GAIN] > 0.2)
        quarters = np.append(np.floor(2 * rows[:, _SETTING]) @ [1, 5], [0, 0]).astype(np.int64)
        sequel, setting = (primitive + before) % cls._SEQUELS, (primitive + 3 * quarters) % cls._SETTINGS
        return np.column_stack([effect, cls.FIRST_TILING + sequel, cls.CELLS - 1 - setting])

    def __call__(self, features: Array) -> Array:
        return self.arrays["values"][_cell(in_context(features), MOVE_FEATURES, self._MOVE_EDGES)]

    def values(self, view: View) -> Array:
        return self.arrays["values"][self.cells(view)].sum(axis=1) / TEMPERATURE


_TRAITS = list(map(MOVE_FEATURES.index, TRAITS))
_SETTING = [MOVE_FEATURES.index("setting 1"), MOVE_FEATURES.index("setting 2")]
_HISTORY, _GAIN = slice(STATE_FEATURES.index("depth"), None), STATE_FEATURES.index("gain")
_MULTIPLIERS = np.array([pow(48_271, power + 2, 2**31 - 1) for power in range(4 * len(TRAITS))])


def _hashed(counts: Array, first: int = 0) -> Array:
    return counts.astype(np.int64) @ _MULTIPLIERS[first : first + counts.shape[-1]]


def _cell(features: Array, names: tuple[str, ...], bins: Mapping[str, tuple[float, ...]]) -> Array:
    places = [np.searchsorted(edges, features[..., names.index(name)]) for name, edges in bins.items()]
    return np.asarray(np.ravel_multi_index(places, [len(edges) + 1 for edges in bins.values()]))


def greedy_values(view: View) -> Array:
    """Take the best start, then the best move while it improves on the last, then stop."""
    return np.append(view.features[:, _IMPROVEMENT] / TEMPERATURE, [-inf, 0.0 if view.mask[-2] else -inf])


def random_values(seed: int) -> Values:
    """Any legal choice, with equal chances."""
    rng = np.random.default_rng(seed)
    return lambda view: 1e6 * rng.random(len(view.mask))


def play_episodes(
    game: Game, values: Values, rng: np.random.Generator, scored: bool | None = None
) -> Iterator[State]:
    """Follow a policy again and again, and yield each episode's last state.

    The first episode takes its favourite choices. A choice then loses odds each time that it is played, so
    that episodes differ. `Viewer` explains `scored`.
    """
    viewer = Viewer(game, scored=scored)
    start = replace(game.initial, moves_left=min(game.initial.moves_left, EPISODE_MOVES))
    played: dict[State, Array] = {}
    while viewer(start).mask[:-2].any():
        state = start
        while state.moves_left:
            if game.spent:
                return
            view = viewer(state)
            counts = played.setdefault(state, np.zeros(len(view.mask)))
            odds = np.where(view.mask, values(view) - _BOREDOM * np.sqrt(counts), -inf)
            if not (state.kept or view.mask[-2]):  # to stop now would end with nothing
                odds[-1] = -inf
            choice = int(rng.choice(np.flatnonzero(view.mask & (odds == odds.max()))))
            counts[choice] += 1
            state = viewer.play(state, view.move(choice))
        yield state


@dataclass
class PolicyAgent:
    """Plays a trained policy alone: no tree, and no more learning. `Viewer` explains `scored`."""

    policy: NetworkPolicy | CellPolicy
    scored: bool | None = None

    def play(self, game: Game, rng: np.random.Generator) -> None:
        episodes = play_episodes(game, self.policy.values, rng, self.scored)
        for _ in islice(episodes, _ENDLESS_EPISODES if game.budget == inf else None):
            game.work += 1000  # an episode that scores nothing must still bring the end nearer
