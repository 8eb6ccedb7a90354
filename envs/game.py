"""The game that every agent plays: build a term move by move, keep it, and start another."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from compose.envs.archive import Archive, Entry
from compose.envs.board import Board
from compose.envs.families import Families, Family
from compose.envs.moves import Move, Moves, State
from compose.envs.scoring.blocks import (
    NOTHING,
    Group,
    Scored,
)
from compose.envs.scoring.finalists import judge
from compose.envs.scoring.objectives import CHARGE_RATE
from compose.envs.scoring.scorer import Kept, Scorer, Task
from compose.envs.stock import Stock, stock_up
from compose.primitives.expression import Apply, Expression, evaluate, keep_blocks_on_the_heap
from compose.primitives.kinds import Array
from compose.primitives.probe import quietly
from compose.primitives.program import Program, Term

Request = tuple[State, Family]
ShareOut = Callable[[Scorer, list[Task], float], Iterable[tuple[object, float, int]]]

_BATCH = 18  # vectors that share their calls
_SAMPLE_WORK, _TUNING_WORK = 60, 1500
_SAMPLE_ROWS = 3  # on which vectors are compared
_TUNING_GAIN = 3.0  # nats; a term that is further than this from paying is not worth tuning
_REMEMBERED = 200_000  # expressions, so that an endless run needs bounded memory


def one_by_one(scorer: Scorer, tasks: list[Task], work: float) -> Iterable[tuple[object, float, int]]:
    return map(scorer.run, tasks)


class Game:
    """The rules on one board. The best terms that it scores collect in `pool`.

    Args:
        budget: How much work may be done before `spent` turns true.
        halted: Asked with the budget: a deadline, an interruption, or a search that has stopped paying.
        share_out: Runs a batch of tasks, given an estimate of their work, and gives the results in order.
    """

    charge_rate = CHARGE_RATE  # score lost for each nat of charge

    def __init__(
        self,
        board: Board,
        budget: float = inf,
        stock: Stock | None = None,
        max_moves: int = 40,
        halted: Callable[[Game], bool] | None = None,
        share_out: ShareOut = one_by_one,
    ) -> None:
        keep_blocks_on_the_heap()
        self.board, self.grammar, self.budget = board, board.grammar, budget
        self.halted, self._share_out = halted, share_out
        self.stock = stock or stock_up(board)
        self.scorer, self.pool = Scorer(board, self.stock), Archive()
        self.initial = State((), None, max_moves)
        self.work, self.candidates, self.expansions = 0.0, 0, 0
        self._promises: dict[tuple[Kept, Expression], float] = {}
        self._families = Families(self.scorer, self.pool)
        self._samples: dict[Expression, Array] = {}

    @property
    def spent(self) -> bool:
        return self.work >= self.budget or bool(self.halted and self.halted(self))

    @property
    def full_score(self) -> float:
        """The value of a perfect program before any charge."""
        return self.board.given().full_score

    def moves(self, state: State, limit: int = 32, wide: bool = False) -> Moves:
        """Score the likely moves, or all if `wide`, and return the best, best first."""
        parts = self.score(
            [(state, family) for family in self.families(state) if wide or family.likely], limit
        )
        merged = Scored.joined([NOTHING, *(part.scored for part in parts)])
        ranked = np.lexsort((merged.charges, -np.concatenate([[], *(part.scores for part in parts)])))
        _, firsts = np.unique(merged.orders[ranked], return_index=True)
        return self._moves(state, merged.take(ranked[np.sort(firsts)]), limit)

    def reductions(self, state: State) -> Moves:
        """The moves by which the current vector is judged: its best reductions, if any shows a gain."""
        assert state.current is not None
        with quietly():
            ((table,),) = self._run([Task("reduced", ([state.current],))])
            judged = self._judged(state.kept, state.current, table)
        self._promises[state.kept, state.current] = float(judged.promise[-1])
        self._record(state, moves := self._moves(state, judged.take(range(len(judged.promise) - 1))))
        return moves

    def random_move(self, state: State, rng: np.random.Generator) -> Move | None:
        """Any legal start or extension, unscored; None if there is none."""
        result = self._families.draw(state.current, rng) if state.moves_left else None
        return Move("extend" if state.current else "start", result) if result else None

    def families(self, state: State) -> list[Family]:
        """The legal moves in groups that are not scored yet, each with its charge."""
        return self._families.of(state.current) if state.moves_left else []

    def score(self, requests: Sequence[Request], limit: int = 32) -> list[Moves]:
        """Score each family. A batch is cheaper than its parts, and may be shared among workers."""
        with quietly():
            made = [self._families.vectors(*request) for request in requests]
            fresh = dict.fromkeys(vector for vectors in made for vector in vectors if self._is_news(vector))
            by_width = sorted(fresh, key=lambda vector: self.grammar.kind(vector).width)
            batches = [by_width[start : start + _BATCH] for start in range(0, len(fresh), _BATCH)]
            own = [self._families.task(*request, limit) for request in requests]
            tasks = [*(Task("reduced", (batch,)) for batch in batches), *filter(None, own)]
            results = iter(self._run(tasks, sum(family.work for _, family in requests)))
            tables = {v: table for batch in batches for v, table in zip(batch, next(results), strict=True)}
            found = []
            for (state, _), task, vectors in zip(requests, own, made, strict=True):
                tuned, scalars = next(results) if task else (NOTHING, NOTHING)
                parts = [scalars, *(self._judged(state.kept, v, tables.get(v)) for v in vectors)]
                found.append(moves := self._moves(state, Scored.joined(parts)))
                self._record(state, moves)
                if tuned.expressions:
                    self._record(state, better := self._moves(state, tuned))
                    moves.parent_score = float(better.scores[0])
        self.expansions += len(requests)
        return found

    def _run(self, tasks: list[Task], work: float = 0.0) -> list[Any]:
        results = []
        for result, spent, candidates in self._share_out(self.scorer, tasks, work):
            results.append(result)
            self.work, self.candidates = self.work + spent, self.candidates + candidates
        return results

    def _is_news(self, vector: Expression) -> bool:
        if len(self._samples) * self.grammar.kind(vector).width > 2**22:
            self._samples.clear()
        self.pool.add_vector(vector, evaluate(vector, self._sample, self._samples, np.float32))
        self.work += _SAMPLE_WORK
        return not isinstance(vector, Apply) or not self.pool.echoes(vector)

    @cached_property
    def _sample(self) -> dict[str, Array]:
        rows = np.linspace(0, self.board.problem.rows - 1, _SAMPLE_ROWS).astype(np.intp)
        return {name: values[rows] for name, values in self.board.problem.inputs.items()}

    def _judged(self, kept: Kept, vector: Expression, table: Array | None) -> Scored:
        """The vector as a move, after those of its reductions that show a gain."""
        charge, best = self.grammar.charge(vector), NOTHING
        if table is not None:
            (best,) = self._run([Task("judged", (kept, vector, table))])
        net = best.promise - self.charge_rate * (best.charges - charge)
        gains = best.gains[:1] if best.expressions else np.zeros((1, best.gains.shape[1]))
        key, promise = np.array([float(hash(vector) % 2**52)]), np.array([net.max(initial=0.0)])
        own = Scored([vector], promise, np.array([charge]), gains, key, key, np.array([Group.RESHAPE]))
        return Scored.joined([best, own]) if best.expressions else own

    def _moves(self, state: State, scored: Scored, limit: int | None = None) -> Moves:
        vectors = np.array([bool(self.grammar.kind(item).width) for item in scored.expressions], bool)
        scores = self._net(scored, vectors)
        if len(scores) > 1:
            order = np.lexsort((scored.charges, -scores))[:limit]
            scored, scores, vectors = scored.take(order), scores[order], vectors[order]
        if (current := state.current) is None:
            return Moves("start", scored, scores, vectors, self.full_score)
        before = self.value(state) - self.value(State(state.kept, None, 0))
        return Moves("extend", scored, scores, vectors, self.full_score, before, self.grammar.charge(current))

    def _net(self, scored: Scored, vectors: Array) -> Array:
        scores = scored.promise - self.charge_rate * scored.charges
        return np.where(vectors, scores.clip(0), scores)  # see `charged`

    def _record(self, state: State, moves: Moves, keys: Sequence[Hashable] | None = None) -> None:
        if len(self._promises) > _REMEMBERED:
            self._promises.clear()
            self.grammar.forget()
        columns = (
            moves.scored.promise.tolist(),
            moves.scores.tolist(),
            moves.charges.tolist(),
            keys or moves.keys,
        )
        for index, (promise, score, charge, key) in enumerate(zip(*columns, strict=True)):
            self._promises[state.kept, (expression := moves.scored.expressions[index])] = max(promise, 0.0)
            if not moves.vectors[index]:
                self.pool.add(Entry(expression, score, charge), key, bool(state.kept))

    def can_keep(self, state: State) -> bool:
        return (
            bool(state.moves_left)
            and state.current is not None
            and not self.grammar.kind(state.current).width
        )

    def play(self, state: State, move: Move | None) -> State:
        """The next state; None passes. When the game ends, the current expression is kept if it pays."""
        verb = move.verb if move else "pass"
        if move and move.expression is not None:
            state = State(state.kept, move.expression, state.moves_left)
        ends = verb == "stop" or state.moves_left <= 1
        if (verb == "keep" or ends) and self.can_keep(state):
            state = self._keep(state)
        return State(state.kept, None, 0) if ends else State(state.kept, state.current, state.moves_left - 1)

    def gain(self, state: State) -> float:
        """How much better than nothing the state is, before any charge."""
        gain = self.board.given(state.kept).gain
        return gain if state.current is None else gain + self._promise(state.kept, state.current)

    def value(self, state: State) -> float:
        """The objective: the gain less the charges. The current expression counts with its promise."""
        return self.gain(state) - self.charged(state)

    def charged(self, state: State) -> float:
        """A vector on the way to a term is charged no more than it promises, so no step towards one loses."""
        charged, current = self.charge_rate * sum(map(self.grammar.charge, state.kept)), state.current
        if current is None:
            return charged
        most = self._promise(state.kept, current) if self.grammar.kind(current).width else inf
        return charged + min(self.charge_rate * self.grammar.charge(current), most)

    def program(self, state: State) -> Program:
        """The state as a classifier: the fitted sum of the kept terms."""
        objective = self.board.given(state.kept)
        intercept, *slopes = objective.fit.coefficients[0]
        weights = np.array(slopes) / objective.scales
        averages = weights * objective.centres
        terms = map(Term, weights.tolist(), state.kept, averages.tolist())
        return Program(float(intercept - averages.sum()), tuple(terms))

    def _keep(self, state: State) -> State:
        """Tune the current expression, and add it or its thresholded form to the sum if that pays."""
        dropped = State(state.kept, None, state.moves_left)
        if state.current is None or self.value(state) < self.value(dropped) - _TUNING_GAIN:
            return dropped
        self.work += _TUNING_WORK
        with quietly():
            finalist = judge(self.board, state.current, self.board.given(state.kept))
            if finalist is None:
                return dropped
            term = finalist.rule if finalist.rule_gain > finalist.term_gain + 3 else finalist.term
            entry = Entry(term, finalist.gain - self.charge_rate * finalist.charge, finalist.charge)
            self.pool.add(entry, term, bool(state.kept))
            return max(dropped, State((*state.kept, term), None, state.moves_left), key=self.value)

    def _promise(self, kept: Kept, expression: Expression) -> float:
        if (promise := self._promises.get((kept, expression))) is None:
            if len(self._promises) > _REMEMBERED:
                self._promises.clear()
            with quietly():
                promise = self._promises[kept, expression] = max(self._evaluated(kept, expression), 0.0)
        return promise

    def _evaluated(self, kept: Kept, expression: Expression) -> float:
        if not self.grammar.kind(expression).width:
            return float(self.board.given(kept).examine(self.board.values(expression)[None]).promise[0])
        ((table,),) = self._run([Task("reduced", ([expression],))])
        return float(self._judged(kept, expression, table).promise[-1])
