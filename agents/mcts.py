"""Monte Carlo tree search for one best answer."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf, log, sqrt
from typing import TYPE_CHECKING

import numpy as np

from compose.agents.base import Policy
from compose.envs.game import Game, State
from compose.envs.moves import KEEP, Move, Moves

if TYPE_CHECKING:
    import networkx as nx


@dataclass(slots=True, eq=False)
class Node:
    state: State
    move: Move | None = None  # the move that led here
    value: float = -inf  # of this state
    best: float = -inf  # the best value in this subtree: we want one answer, not a good average
    hope: float = -inf  # the same with a higher price on length; it steers the descent
    visits: int = 0
    exhausted: bool = False
    children: list[Node] = field(default_factory=list)
    moves: Moves | None = None
    untried: list[tuple[int, float]] = field(
        default_factory=list
    )  # (index into `moves`, hope), the next last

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


@dataclass
class MCTS:
    """UCT with progressive widening and max backup. Scoring a node's moves takes the place of a rollout.

    Args:
        guide: A policy that orders each node's moves; by default the most hopeful is tried first.
        exploration: The weight of UCB1's bonus, against values scaled by the best so far.
        widening: A node with n visits may have n**widening open children.
        root_widening: The same for the root, which needs a wide share.
        thrift: The share of a perfect score by which each nat of charge lowers a node's hope. Short, clean
            expressions lead to the rule more often than long near-copies of the leader.
        after_keep: The share of the budget spent on a further term, after keeping the best ones.
    """

    guide: Policy | None = None
    exploration: float = 0.25
    widening: float = 0.55
    root_widening: float = 0.75
    thrift: float = 0.025
    after_keep: float = 0.12

    def play(self, game: Game, rng: np.random.Generator) -> Node:
        """Search until the budget is spent, and return the tree."""
        share = self.after_keep if game.board.objective.composes_freely else 0.0
        root, leader = self.search(game, game.initial, game.budget * (1 - share))
        if share and game.can_keep(leader.state) and not game.spent:
            state = game.play(leader.state, KEEP)
            if state.kept:
                second, _ = self.search(game, state, game.budget)
                second.move = KEEP
                leader.children.append(second)
        return root

    def search(self, game: Game, state: State, until: float) -> tuple[Node, Node]:
        """Grow a tree from `state` while `game.work` is below `until`. Returns its root and its best node."""
        root = leader = Node(state, value=game.value(state))
        base = game.value(State(state.kept, None, state.moves_left))
        charges: dict[float, float] = {}  # the lowest charge at which each output was reached
        grown = []
        while not root.visits or not (root.exhausted or game.work >= until or game.spent):
            path = self._descend(game, root, base, charges)
            leaf = path[-1]
            # No extension can beat a perfect gain less the charges already run up.
            if leaf is not root and game.full_score - game.charged(leaf.state) < root.best + 1e-6:
                leaf.exhausted = True
            elif leaf.moves is None:
                self._expand(game, leaf, base, wide=leaf is root)
                grown.append(leaf)
            _back_up(path)
            if leader is root or leaf.value > leader.value:
                leader = leaf
        for node in grown:  # the tree outlives the game, and must not hold its arrays
            node.moves, node.untried = None, []
        return root, leader

    def _descend(self, game: Game, root: Node, base: float, charges: dict[float, float]) -> list[Node]:
        """Walk down by UCB1 to a new node, or to one that turns out to have nothing left to try."""
        path = [node := root]
        bonus = self.exploration * max(root.best - base, 0.05 * game.full_score)
        while node.moves is not None:
            open_children = [child for child in node.children if not child.exhausted]
            allowed = node.visits ** (self.root_widening if node is root else self.widening)
            if len(open_children) < allowed and (child := self._new_child(game, node, base, charges)):
                return [*path, child]
            if not open_children:
                node.exhausted = True
                break
            scale = bonus * sqrt(log(node.visits))
            node = max(open_children, key=lambda child: child.hope + scale / sqrt(child.visits))
            path.append(node)
        return path

    def _new_child(self, game: Game, node: Node, base: float, charges: dict[float, float]) -> Node | None:
        """The next untried move whose output no cheaper path has reached."""
        moves = node.moves
        while moves is not None and node.untried:
            index, hope = node.untried.pop()
            if moves.charges[index] < charges.get(moves.keys[index], inf) - 1e-6:
                charges[moves.keys[index]] = moves.charges[index]
                move, value = moves[index], base + float(moves.scores[index])
                node.children.append(Node(game.play(node.state, move), move, value, value, hope))
                return node.children[-1]
        return None

    def _expand(self, game: Game, node: Node, base: float, wide: bool) -> None:
        moves = node.moves = game.moves(node.state, 192 if wide else 32)
        if len(moves):
            hopes = base + moves.scores - (self.thrift * game.full_score) * moves.charges
            order = (-(hopes if self.guide is None else self.guide(moves.features))).argsort(kind="stable")[
                ::-1
            ]
            node.untried = list(zip(order.tolist(), hopes[order].tolist(), strict=True))
            node.best = max(node.best, base + float(moves.scores[0]))
            node.hope = max(node.hope, node.untried[-1][1])


def _back_up(path: list[Node]) -> None:
    best, hope = path[-1].best, path[-1].hope
    for node in path:
        node.visits += 1
        node.best, node.hope = max(node.best, best), max(node.hope, hope)
