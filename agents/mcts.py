"""Monte Carlo tree search for one best answer."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from math import inf, log1p
from typing import TYPE_CHECKING, Any

import numpy as np

from compose.agents.base import Policy
from compose.envs.families import USUAL_CHARGE, Family
from compose.envs.game import Game
from compose.envs.moves import Move, Moves, State
from compose.primitives.errors import Halted
from compose.primitives.kinds import Array

if TYPE_CHECKING:
    import networkx as nx

_MOVES = 20  # kept of each family
_LEAST_BATCH = 12_000  # work; steps on vectors are cheaper several at a time
_BLIND_TURNS = 4  # for the first weight, where there are vectors: their steps seldom earn partial credit
_BATCH_SHARE = 0.02  # of the work so far: what workers can share, and how late a find is followed up


@dataclass(slots=True, eq=False)
class Node:
    """A state that the search has visited."""

    move: Move | None  # the move that led here
    value: float
    visits: int = 0
    best: float = -inf  # the best value in this subtree: we want one answer, not a good average
    children: list[Node] = field(default_factory=list)

    def to_networkx(self) -> nx.DiGraph:
        """The tree below this node. Nodes are numbered from 0, and have a label, visits, value and best."""
        import networkx as nx

        graph = nx.DiGraph()
        pending: list[tuple[Node, int | None]] = [(self, None)]
        while pending:
            node, parent = pending.pop()
            number = len(graph)
            label = str(node.move or "root").removeprefix("start ").removeprefix("extend ")
            graph.add_node(number, label=label, visits=node.visits, value=node.value, best=node.best)
            if parent is not None:
                graph.add_edge(parent, number)
            pending += [(child, number) for child in reversed(node.children)]
        return graph


@dataclass(slots=True, eq=False)
class _Fork:
    """A choice at one state: among its families of moves, or among the scored moves of one family."""

    node: Node
    state: State
    options: list[Any]  # families, or moves with their values
    priorities: Array  # (weights, options): of the best untried family at or below each option
    fatigue: Array  # the log of one more than each option's visits
    shared: dict[object, Family]  # by the whole tree: a family's charge lives on only in the priorities
    below: dict[int, _Fork] = field(default_factory=dict)


Path = list[tuple[_Fork, int]]


@dataclass
class MCTS:
    """One tree, in which scoring a family of moves takes the place of a rollout.

    A family's priority is the log of its prior plus a weight times its state's evidence, and each branch
    backs up the best priority below it. A descent takes the branch with the most priority less `exploration`
    times the log of its visits, so visits follow prior * exp(weight * evidence): PUCT in log form. Descents
    take the weights in turn. At 0 they try the cheapest description first, which is all that helps where no
    step earns partial credit; at the largest they climb.

    Args:
        guide: A policy that orders each family's scored moves.
        weights: Of the evidence, which is minus the log of the share of the loss that a state leaves.
        exploration: For each weight.
    """

    guide: Policy | None = None
    weights: tuple[float, ...] = (0.0, 15.0, 50.0, 150.0)
    exploration: tuple[float, ...] = (0.0, 0.5, 1.0, 2.0)

    def play(self, game: Game, rng: np.random.Generator) -> Node:
        """Search until the game is spent, and return the tree."""
        root = self._opened(game, Node(None, game.value(game.initial)), game.initial, {})
        turns = np.zeros(len(self.weights))  # the work done under each weight
        charges: dict[float, float] = {}  # the lowest charge at which each output was reached
        with suppress(Halted):
            while not game.spent and (paths := self._select(game, root, turns)):
                requests = [
                    (fork.state, fork.options[option]) for fork, option in (path[-1] for path in paths)
                ]
                for path, moves in zip(paths, game.score(requests, _MOVES), strict=True):
                    self._expand(game, path, moves, charges)
                    _back_up(path, max(moves.parent_score, moves.scores.max(initial=-inf)))
        return root.node

    def _select(self, game: Game, root: _Fork, turns: Array) -> list[Path]:
        """A batch of untried families. Each leaves the frontier at once, so that none is taken twice."""
        paths, room = [], max(min(_LEAST_BATCH, 1 + game.work / 8), _BATCH_SHARE * game.work)
        while room > 0 and root.priorities.max(initial=-inf) > -inf:
            turn = int(turns.argmin())
            path = self._descend(game, root, turn)
            fork, option = path[-1]
            # No move can beat a perfect gain less the charges already run up.
            if game.full_score - game.charged(fork.state) > root.node.best + 1e-6:
                paths.append(path)
                work = fork.options[option].work
                turns[turn] += work / (_BLIND_TURNS if game.stock.vectors and not turn else 1)
                room -= work
            fork.priorities[:, option] = -inf
            _back_up(path)
        return paths

    def _descend(self, game: Game, root: _Fork, turn: int) -> Path:
        path, fork = [], root
        while True:
            option = int((fork.priorities[turn] - self.exploration[turn] * fork.fatigue).argmax())
            path.append((fork, option))
            if option in fork.below:
                fork = fork.below[option]
            elif isinstance(fork.options[option], Family):
                return path
            else:
                move, value = fork.options[option]
                fork.node.children.append(child := Node(move, value, best=value))
                fork.below[option] = opened = self._opened(
                    game, child, game.play(fork.state, move), fork.shared
                )
                _back_up(path)
                if root.priorities.max() == -inf:
                    return [*path, (opened, 0)]
                path, fork = [], root

    def _opened(self, game: Game, node: Node, state: State, shared: dict[object, Family]) -> _Fork:
        families = game.families(state)
        charge = 0.0 if state.current is None else game.grammar.charge(state.current)
        priorities = self._priorities(
            game, np.array([node.value]), charge + np.array([f.charge for f in families])
        )
        options = [shared.setdefault((family.sort, family.detail), family) for family in families]
        return _Fork(node, state, options, priorities, np.zeros(len(families)), shared)

    def _expand(self, game: Game, path: Path, moves: Moves, charges: dict[float, float]) -> None:
        """Hang the moves below their family, but for those whose output a cheaper path has reached."""
        fork, option = path[-1]
        if moves.parent_score > fork.node.value:  # tuning has improved the state itself
            values = np.array([fork.node.value, moves.parent_score])
            fork.priorities += np.diff(self._priorities(game, values, 0.0))
            fork.node.value = moves.parent_score
        new = []
        for index, (key, charge) in enumerate(zip(moves.keys, moves.charges.tolist(), strict=True)):
            if charge < charges.get(key, inf) - 1e-6:
                charges[key] = charge
                new.append(index)
        if not new or fork.state.moves_left < 2:
            return
        priorities = self._priorities(game, moves.scores[new], moves.charges[new] + USUAL_CHARGE)
        if self.guide is not None:
            priorities[:, np.argsort(-self.guide(moves.features)[new], kind="stable")] = -np.sort(-priorities)
        options = [(moves[index], float(moves.scores[index])) for index in new]
        fork.below[option] = _Fork(
            fork.node, fork.state, options, priorities, np.zeros(len(new)), fork.shared
        )

    def _priorities(self, game: Game, values: Array, charges: Array | float) -> Array:
        """(weights, options). A value below 0 is no more than luck, and so no evidence."""
        evidence = -np.log(1.001 - values.clip(0, game.full_score) / game.full_score)
        return np.outer(self.weights, evidence) - charges


def _back_up(path: Path, value: float | None = None) -> None:
    """Pass the best priorities to the root. A value makes it a visit."""
    for fork, option in reversed(path):
        if below := fork.below.get(option):
            fork.priorities[:, option] = below.priorities.max(axis=1, initial=-inf)
        if value is not None:
            fork.fatigue[option] = log1p(np.exp(fork.fatigue[option]))
            if isinstance(fork.options[option], Family):
                fork.node.visits += 1
                fork.node.best = max(fork.node.best, value)
