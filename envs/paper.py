"""The game of Bauckhage et al.: one chain of functions, whose output must equal the label."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, log

import numpy as np

from compose.envs.board import Board
from compose.envs.families import USUAL_CHARGE, Family
from compose.envs.game import Game, Request
from compose.envs.moves import Move, Moves, State
from compose.envs.scoring.bank import Bank
from compose.envs.scoring.blocks import Group, Scored
from compose.envs.scoring.kernel import VIEWS
from compose.envs.stock import Stock, leaves
from compose.primitives.expression import Expression
from compose.primitives.probe import quietly
from compose.primitives.program import Program, Term

_PER_MOVE = 0.1  # of accuracy, as in the paper


class PaperGame(Game):
    """The score is the share of rows whose output equals their label, -1 or +1, less 0.1 a move."""

    def __init__(self, board: Board, budget: float = inf, max_moves: int = 6) -> None:
        inputs = leaves(board)
        vectors = [leaf for leaf in inputs if board.grammar.kind(leaf).width]
        super().__init__(
            board, budget, Stock([leaf for leaf in inputs if leaf not in vectors], vectors), max_moves
        )
        self._bank, self._labels = Bank(board, inputs), np.where(board.problem.target > 0.5, 1, -1)
        self._noise = np.random.default_rng(0).uniform(size=board.problem.rows)
        self.initial = State((), inputs[0] if len(inputs) == 1 else None, max_moves)
        self.charge_rate = _PER_MOVE / log(max(len(self.grammar.primitives), 2))

    @property
    def full_score(self) -> float:
        return 1.0

    def families(self, state: State) -> list[Family]:
        return [Family("edits", USUAL_CHARGE, 1000)] if state.moves_left else []

    def score(self, requests: Sequence[Request], limit: int = 32) -> list[Moves]:
        return [self._scored(state, limit) for state, _ in requests]

    def _scored(self, state: State, limit: int) -> Moves:
        chains = self._bank.operands
        with quietly():
            if (current := state.current) is not None:
                calls = self._bank.calls(current)
                chains = [call.build(current, index) for call in calls for index in range(len(call.charges))]
            outputs = [self.board.values(chain).reshape(len(self._noise), -1) for chain in chains]
            keys = np.array([(self._noise @ out) @ np.cos(np.arange(out.shape[1])) for out in outputs]).round(
                3
            )
        accuracy = np.array([self._promise((), chain) for chain in chains])
        charges = np.array(list(map(self._charge, chains)))
        gains, groups = accuracy[:, None].repeat(VIEWS, axis=1), np.full(len(chains), Group.RESHAPE)
        moves = self._moves(state, Scored(chains, accuracy, charges, gains, keys, keys, groups), limit)
        self._record(state, moves, moves.scored.expressions)
        self.work, self.candidates = self.work + 50 * len(chains) + 100, self.candidates + len(chains)
        self.expansions += 1
        return moves

    def _charge(self, chain: Expression) -> float:
        """Every function is as likely as any other."""
        return (chain.size - 1) * _PER_MOVE / self.charge_rate

    def _net(self, scored: Scored, vectors: np.ndarray) -> np.ndarray:
        return scored.promise - self.charge_rate * scored.charges

    def play(self, state: State, move: Move | None) -> State:
        """A chain is its own program, so keeping changes nothing. One that is always right ends the game."""
        after = State(
            (), move.expression if move and move.expression else state.current, state.moves_left - 1
        )
        ends = (move and move.verb == "stop") or self.gain(after) > 1 - 1e-9
        return State((), after.current, 0) if ends else after

    def gain(self, state: State) -> float:
        return 0.0 if state.current is None else self._promise((), state.current)

    def charged(self, state: State) -> float:
        return 0.0 if state.current is None else self.charge_rate * self._charge(state.current)

    def program(self, state: State) -> Program:
        chain = state.current
        return Program(0.0, (Term(1.0, chain),) if chain and not self.grammar.kind(chain).width else ())

    def _evaluated(self, kept: tuple[Expression, ...], expression: Expression) -> float:
        if self.grammar.kind(expression).width:
            return 0.0
        return float(
            np.average(self.board.values(expression) == self._labels, weights=self.board.problem.weight)
        )
