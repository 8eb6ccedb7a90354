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
    visits: int = 0
    hope: float = -inf
    exhausted: bool = False
    children: list[Node] = field(default_factory=list)
    moves: Moves | None = None
    untried: list[int] = field(default_factory=list)  # indices into `moves`, the next one last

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
        guide: A policy that orders each node's moves; by default they are tried best-scored first.
        exploration: The weight of UCB1's bonus, against values scaled by the best so far.
        widening: A node with n visits may have n**widening children.
        root_widening: The same for the root, which needs a wide share.
        after_keep: The share of the budget spent on a second term, after keeping the best first one.
    """

    guide: Policy | None = None
    exploration: float = 0.25
    widening: float = 0.55
    root_widening: float = 0.75
    after_keep: float = 0.15
    thrift: float = 0.0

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
        while not root.exhausted and game.work < until and not game.spent:
            path = self._descend(game, root, base, charges)
            leaf = path[-1]
            if leaf is not root and self._ceiling(game, leaf) <= root.best:
                leaf.exhausted = True
            elif leaf.moves is None:
                self._expand(game, leaf, base, wide=leaf is root)
                grown.append(leaf)
            for node in path:
                node.visits += 1
                node.best = max(node.best, leaf.best)
                node.hope = max(node.hope, leaf.hope)
            if leader is root or leaf.value > leader.value:
                leader = leaf
        for node in grown:  # the tree outlives the game, and must not hold its arrays
            node.moves, node.untried = None, []
        return root, leader

    def _ceiling(self, game: Game, node: Node) -> float:
        """No extension can beat a perfect gain, less the charges that the node has run up."""
        return game.full_score - game.charged(node.state) - 1e-6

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
            index = node.untried.pop()
            if moves.charges[index] < charges.get(moves.keys[index], inf) - 1e-6:
                charges[moves.keys[index]] = moves.charges[index]
                move, value = moves[index], base + float(moves.scores[index])
                node.children.append(
                    Node(
                        game.play(node.state, move),
                        move,
                        value,
                        value,
                        hope=value - self.thrift * game.full_score * moves.charges[index],
                    )
                )
                return node.children[-1]
        return None

    def _expand(self, game: Game, node: Node, base: float, wide: bool) -> None:
        moves = node.moves = game.moves(node.state, 192 if wide else 32)
        if len(moves):
            node.best = max(node.best, base + float(moves.scores[0]))
            hopes = moves.scores - self.thrift * game.full_score * moves.charges
            node.hope = max(node.hope, base + hopes.max())
            priors = hopes if self.guide is None else self.guide(moves.features)
            node.untried = (-priors).argsort(kind="stable")[::-1].tolist()
