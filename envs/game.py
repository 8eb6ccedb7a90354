"""The game that every agent plays: build an expression move by move, keep it, and start another."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from compose.envs.board import Board
from compose.envs.moves import Move, Moves, survey
from compose.envs.pool import Entry, Pool
from compose.envs.scoring.blocks import Block, Group, keep_blocks_on_the_heap
from compose.envs.scoring.extend import Extender
from compose.envs.scoring.finalists import judge, threshold
from compose.envs.scoring.objectives import LogLoss, Objective, assess
from compose.envs.stock import Stock, draw_bank, stock_up
from compose.primitives.expression import Apply, Expression, nodes
from compose.primitives.probe import quietly
from compose.primitives.program import Program, Term

_START_SHARES = (0.15, 0.15, 0.45, 0.25)  # the lanes of inputs, their reshapings, pairs and seeds
_TUNING_GAIN = 3.0  # nats; a term that is further than this from paying is not worth tuning
_REMEMBERED = 50_000  # scores and objectives, so that an endless run needs bounded memory


@dataclass(frozen=True, slots=True)
class State:
    """A position. It is a value: share it, hash it, never copy it."""

    kept: tuple[Expression, ...]
    current: Expression | None
    moves_left: int


@dataclass(frozen=True)
class History:
    """What earlier rounds hand to a game."""

    seeds: tuple[Expression, ...] = ()  # good expressions, to start from and to use as operands
    expanded: frozenset[tuple[int, int]] = frozenset()  # places in the stock, not worth starting from again
    focus: Expression | None = None  # its best threshold marks the rows that count most in nominating
    worth: float = -inf  # of the best term so far


class Game:
    """One round's rules on one board. It records the best terms that it scores in `pool`.

    Args:
        budget: How many candidates may be scored before `spent` turns true.
        halted: Asked with the budget: a deadline or an interruption.
        share: Which of the starts are this game's. Games played side by side would otherwise do the same.
    """

    def __init__(
        self,
        board: Board,
        rng: np.random.Generator,
        budget: float = inf,
        history: History | None = None,
        stock: Stock | None = None,
        max_moves: int = 12,
        halted: Callable[[], bool] = bool,
        share: slice = slice(None),
    ) -> None:
        keep_blocks_on_the_heap()
        self.board, self.budget, self.halted, self._share = board, budget, halted, share
        self.stock = stock or stock_up(board)
        self.history = history or History()
        self.expanded: set[tuple[int, int]] = set()
        with quietly():
            # A wide bank scores more candidates a second, but an open-ended game is stepped by hand or by
            # a learner, and wants quick steps.
            extra = int(min(budget / 600, 2000)) if budget < inf else 0
            self._extender = Extender(draw_bank(board, self.stock, self.history.seeds, rng, extra))
        self.pool = Pool()
        self.candidates = self.expansions = self.work = 0
        # The paper's chain has one input and begins there.
        chained = not board.objective.composes_freely and len(self.stock.inputs) == 1
        self.initial = State((), self.stock.inputs[0] if chained else None, max_moves)
        self._objectives: dict[tuple[Expression, ...], Objective] = {(): board.objective}
        if (focus := self.history.focus) is not None and isinstance(board.objective, LogLoss):
            with quietly():
                values = board.problem.exact([focus])[0]
                self._objectives[()] = board.objective.focused(
                    values - threshold(values, board.problem), board.problem
                )
        self._promises: dict[tuple[tuple[Expression, ...], Expression], float] = {}

    @property
    def spent(self) -> bool:
        return self.work >= self.budget or self.halted()

    @property
    def full_score(self) -> float:
        """The value of a perfect program before any charge."""
        return self.board.objective.full_score

    def moves(self, state: State, limit: int = 32) -> Moves:
        """Score all the legal starts or extensions, and return a varied best few, best first."""
        objective, current = self._objective(state.kept), state.current
        with quietly():
            if not state.moves_left:
                moves = survey(self.board, (), objective, limit, ())
            elif current is None:
                moves = survey(self.board, self._starts, objective, limit, _START_SHARES, "start")
                self.pool.opened = True
            else:
                charge, shares = self.board.rules.charge(current), self._extender.plan(current).shares
                if not state.kept and (place := self.stock.places.get(current)):
                    self.expanded.add(place)
                blocks = self._extender.blocks(current, objective)
                moves = survey(self.board, blocks, objective, limit, shares, "extend", charge)
                moves.parent_charge, moves.parent_score = charge, lambda: self._score(state.kept, current)
        self.candidates += moves.candidates
        self.work += moves.work
        self.expansions += 1
        self.pool.offer(moves, len(state.kept), distinct=objective.composes_freely)
        return moves

    def can_keep(self, state: State) -> bool:
        return (
            bool(state.moves_left)
            and state.current is not None
            and not self.board.rules.kind(state.current).width
        )

    def play(self, state: State, move: Move | None) -> State:
        """The next state; None passes. When the game ends, the current expression is kept if it pays."""
        verb = move.verb if move else "pass"
        if move and move.expression is not None:
            state = State(state.kept, move.expression, state.moves_left)
        # A chain that is right on every row has nothing left to gain.
        solved = not self.board.objective.composes_freely and self.gain(state) > self.full_score - 1e-9
        ends = verb == "stop" or state.moves_left <= 1 or solved
        if (verb == "keep" or ends) and self.can_keep(state):
            state = self._keep(state)
        return State(state.kept, state.current, 0 if ends else state.moves_left - 1)

    def gain(self, state: State) -> float:
        """How much better than nothing the state is, before any charge."""
        gain = self._objective(state.kept).gain
        return gain if state.current is None else gain + self._promise(state.kept, state.current)

    def value(self, state: State) -> float:
        """The objective: the gain less the charges. The current expression counts with its promise."""
        return self.gain(state) - self.charged(state)

    def charged(self, state: State) -> float:
        terms = state.kept if state.current is None else (*state.kept, state.current)
        return self.board.objective.charge_rate * sum(map(self.board.rules.charge, terms))

    def program(self, state: State) -> Program:
        """The state as a classifier: the fitted sum of the kept terms, or the paper's chain."""
        objective = self._objective(state.kept)
        if not isinstance(objective, LogLoss):
            chain = (
                state.current if state.current and not self.board.rules.kind(state.current).width else None
            )
            return Program(0.0, (Term(1.0, chain),) if chain else ())
        weights = objective.fit.coefficients[1:] / objective.scales
        averages = weights * objective.centres
        terms = map(Term, weights.tolist(), state.kept, averages.tolist())
        return Program(float(objective.fit.coefficients[0] - averages.sum()), tuple(terms))

    def _keep(self, state: State) -> State:
        """Tune the current expression, and add it or its thresholded form to the sum if that pays."""
        objective, dropped = self._objective(state.kept), State(state.kept, None, state.moves_left)
        if state.current is None or not isinstance(objective, LogLoss):
            return state  # a chain is its own program
        if self._score(state.kept, state.current) < -_TUNING_GAIN:
            return dropped
        self.work += 4000
        with quietly():
            finalist = judge(self.board, state.current, objective)
        if finalist is None:
            return dropped
        term = finalist.rule if finalist.rule_gain > finalist.term_gain + 3 else finalist.term
        self.pool.add(
            Entry(term, self._score(state.kept, term), self.board.rules.charge(term)), term, len(state.kept)
        )
        return max(dropped, State((*state.kept, term), None, state.moves_left), key=self.value)

    def _objective(self, kept: tuple[Expression, ...]) -> Objective:
        if kept not in self._objectives:
            if len(self._objectives) * self.board.problem.rows > 20 * _REMEMBERED:
                self._objectives.clear()
            with quietly():
                self._objectives[kept] = self.board.given(kept)
        return self._objectives[kept]

    def _promise(self, kept: tuple[Expression, ...], expression: Expression) -> float:
        if (promise := self._promises.get((kept, expression))) is None:
            if len(self._promises) > _REMEMBERED:
                self._promises.clear()
            promise = 0.0
            if not self.board.rules.kind(expression).width:
                with np.errstate(all="ignore"):
                    block = self.board.values(expression)[None]
                    promise = max(float(assess(self._objective(kept), block)[0]), 0.0)
            self._promises[kept, expression] = promise
        return promise

    def _score(self, kept: tuple[Expression, ...], expression: Expression) -> float:
        return self._promise(kept, expression) - self.board.objective.charge_rate * self.board.rules.charge(
            expression
        )

    @cached_property
    def _starts(self) -> list[Block]:
        parts = [
            node for node in nodes(*self.board.rules.hints, *self.history.seeds) if isinstance(node, Apply)
        ]
        blocks = [*self.stock.starts[:1], *self.board.blocks(parts, 3, Group.SCALED)]
        for number, block in enumerate(self.stock.starts[1:], 1):
            stale = [(number, line) in self.history.expanded for line in range(len(block.values))]
            blocks.append(block._replace(charges=np.where(stale, inf, block.charges)))
        return [self._own(block) for block in blocks]

    def _own(self, block: Block) -> Block:
        charges = np.full(len(block.charges), inf)
        charges[self._share] = block.charges[self._share]
        return block._replace(charges=charges)
