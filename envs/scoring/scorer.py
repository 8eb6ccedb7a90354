"""Score one family of moves. The result depends only on the arguments, so any worker may do it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from compose.envs.board import Board
from compose.envs.scoring.bank import Bank, Call
from compose.envs.scoring.blocks import NOTHING, Group, Scored, shortlist
from compose.envs.scoring.chains import repeats, varied
from compose.envs.scoring.circuit import Circuit
from compose.envs.scoring.edits import Editor
from compose.envs.scoring.objectives import CHARGE_RATE
from compose.envs.scoring.reductions import Reducer
from compose.envs.scoring.screening import Operands, nominees
from compose.envs.scoring.signomials import signomials
from compose.envs.scoring.tuning import tuned
from compose.envs.stock import Stock, unary
from compose.primitives.expression import Apply, Expression, Input, nodes
from compose.primitives.kinds import Array
from compose.primitives.probe import quietly

Kept = tuple[Expression, ...]

_PARTNERS = 16  # of each sort, tried exactly with every primitive
_PROMOTION = 5.0  # nats beyond its own charge that a reduction must gain on the preview to go on
_LAW_INPUTS = 5  # in a sum of products, or one more than the term has; each more halves the search's reach
_PROMOTED = 4  # of the candidates tried on a part of the rows, the most that go on to all of them


class Task(NamedTuple):
    method: str  # of `Scorer`
    arguments: tuple[Any, ...]


class Result(NamedTuple):
    tuned: Scored  # the state's own term, where it was tuned first
    moves: Scored


class Scorer:
    def __init__(self, board: Board, stock: Stock) -> None:
        self.board, self.stock, self.grammar = board, stock, board.grammar

    def __reduce__(self) -> tuple[Any, ...]:
        return Scorer, (self.board, self.stock)

    def run(self, task: Task) -> tuple[Any, float, int]:
        """The task's result, its work and its candidates. The boards' own counts stay as they were."""
        boards = [self.board, *([self.board.preview] if self.stock.vectors else [])]
        before = [board.count_from(0.0, 0) for board in boards]
        with quietly():
            result = getattr(self, task.method)(*task.arguments)
        counts = [board.count_from(*old) for board, old in zip(boards, before, strict=True)]
        return result, sum(work for work, _ in counts), sum(candidates for _, candidates in counts)

    def starts(self, kept: Kept, limit: int) -> Result:
        """The inputs and what the expert stated come first, so that a start without a gain has its turn."""
        board, stock, objective = self.board, self.stock, self.board.given(kept)
        given = [*(n for n in nodes(*self.grammar.hints) if not self.grammar.kind(n).width), *stock.leading]
        built = [*stock.flags, *stock.folded[:limit], *stock.reshaped[:limit], *stock.pairs[: 2 * limit]]
        first = shortlist(board, board.blocks(given), objective, limit, new_order=True)
        rest = shortlist(
            board, board.blocks(built, Group.COMPOSED), objective, limit, 4 * limit, new_order=True
        )
        return Result(NOTHING, Scored.joined([first, rest]))

    def edits(self, kept: Kept, term: Expression, limit: int, sort: str, leaders: Kept) -> Result:
        """The term with its constants tuned, and the best moves of one family from that."""
        board, objective = self.board, self.board.given(kept)
        circuit = tuned(board, term, objective)
        if circuit.promise == -np.inf:
            return Result(NOTHING, NOTHING)
        slopes = circuit.tangent.slopes
        if sort == "edits":
            blocks = self._editor.edited(circuit, [self._near], limit, wide=False)
        elif sort == "regroupings":
            blocks = self._editor.regrouped(circuit, self._near, repeat=True)
        else:
            edited = self._editor.edited(
                circuit, [self._far, self._own(circuit.term, leaders)], limit, wide=True
            )
            blocks = chain(edited, self._editor.regrouped(circuit, self._far, repeat=False))
        found = shortlist(board, blocks, objective, limit, 4 * limit, slopes, new_order=True)
        return Result(shortlist(board, board.blocks([circuit.term]), objective, 1), found)

    def signomials(self, kept: Kept, term: Expression, size: int, steps: int) -> Result:
        """The term made anew as a sum of products, with the inputs that it seems to lack."""
        board, objective = self.board, self.board.given(kept)
        circuit = Circuit(board, term, objective)
        if circuit.promise == -np.inf:
            return Result(NOTHING, NOTHING)
        own = {site.node for site in circuit.sites}.intersection(self.stock.leading)
        named = (nominee.operand for nominee in nominees(circuit, [self._inputs], 6 * _LAW_INPUTS))
        lacking = list(dict.fromkeys(item for item in named if item not in own))
        sums = signomials(circuit, lacking[: max(_LAW_INPUTS - len(own), 1)], size, steps)
        sums = filter(self.grammar.allows, sums)
        return Result(NOTHING, shortlist(board, board.blocks(sums, Group.REPEAT), objective, _PROMOTED))

    def tuning(self, kept: Kept, term: Expression) -> Result:
        """The term with its parameters refined, as a move of its own."""
        objective = self.board.given(kept)
        refined = tuned(self.board, term, objective).term
        return Result(
            NOTHING, shortlist(self.board, self.board.blocks([refined], Group.CONSTANT), objective, 1)
        )

    def _own(self, term: Expression, leaders: Kept) -> Operands:
        """The values built so far, here or in the leading terms, and the short ones again on other inputs."""
        built: list[Expression] = [
            n for n in nodes(term, *leaders) if isinstance(n, Apply) and not self.grammar.kind(n).width
        ]
        chains = [n for n in nodes(term) if n in built and self._is_short(n)]
        built += [
            new for short in chains for new in repeats(short, self.grammar, self.stock.inputs[:_PARTNERS])
        ]
        self.board.spend_on(built)
        return Operands.of(self.board, list(filter(self.grammar.allows, built)))

    def reductions(self, kept: Kept, vector: Expression, limit: int) -> Result:
        """On all the rows, and at every setting of the fine grid."""
        calls = [call for call in self.partners.calls(vector) if call.primitive.result.shape != "vector"]
        base = self.grammar.charge(vector)
        blocks = self.partners.applied(vector, self.board.values(vector), calls)
        charged = (block._replace(charges=block.charges + base) for block in blocks)
        return Result(NOTHING, shortlist(self.board, charged, self.board.given(kept), limit, new_order=True))

    def reduced(self, vectors: Sequence[Expression]) -> list[Array]:
        return self.reducer.reduced(vectors)

    def judged(self, kept: Kept, vector: Expression, table: Array) -> Scored:
        """Those of a vector's reductions that show a gain on the preview, scored on all the rows."""
        preview, base = self.board.preview, self.grammar.charge(vector)
        blocks = self.reducer.blocks(vector, table)
        floor = _PROMOTION - CHARGE_RATE * base
        best = shortlist(preview, blocks, preview.given(kept), 2, 6, new_order=True, least=floor)
        return self.promoted(kept, best) if best.expressions else NOTHING

    def insertions(self, kept: Kept, term: Expression, vector: Expression) -> Result:
        """One more step on a vector that the term reads, or one less."""
        steps = [call.build(vector, index) for call, index, coarse in self.steps(vector) if coarse]
        shorter = [node for node in getattr(vector, "arguments", ()) if self.grammar.kind(node).width]
        return self.previewed(
            kept, [new for step in (*shorter, *steps) for new in varied(term, vector, step)], term
        )

    def previewed(self, kept: Kept, terms: Sequence[Expression], known: Expression) -> Result:
        """Try costly terms on a part of the rows, and the best on all. `known` is computed already."""
        preview, old = self.board.preview, set(nodes(known))
        terms = list(filter(self.grammar.allows, terms))
        preview.spend_on([node for node in nodes(*terms) if node not in old])
        best = shortlist(
            preview, preview.blocks(terms, Group.COMPOSED), preview.given(kept), _PROMOTED, len(terms)
        )
        return Result(NOTHING, self.promoted(kept, best))

    def promoted(self, kept: Kept, previewed: Scored) -> Scored:
        self.board.spend_on(nodes(*previewed.expressions))
        blocks = (
            b
            for e, g in zip(previewed.expressions, previewed.groups, strict=True)
            for b in self.board.blocks([e], g)
        )
        return shortlist(self.board, blocks, self.board.given(kept), _PROMOTED, new_order=True)

    def steps(self, built: Expression) -> list[tuple[Call, int, bool]]:
        """The moves that give a vector, each with whether its setting is a coarse one."""
        width, found = self.grammar.kind(built).width, []
        for call in self.partners.calls(built):
            if call.primitive.result.shape == "vector":
                coarse = not width or call.settings in self.grammar.coarse(call.primitive, width)
                if coarse or call.settings in self.grammar.finer(call.primitive, width):
                    found += [(call, index, coarse) for index in range(len(call.charges))]
        return found

    def bank(self, built: Expression) -> Bank:
        """The operands that a move on this value may bring in."""
        return self.partners if self.grammar.kind(built).width else self._wide_bank

    @cached_property
    def _wide_bank(self) -> Bank:
        return Bank(self.board, self._near.expressions)

    def _is_short(self, built: Expression) -> bool:
        """Whether it is cheap to repeat: a few steps on one or two columns."""
        leaves = [leaf for leaf in nodes(built) if not isinstance(leaf, Apply)]
        return (
            built.size < 8 and len(leaves) <= 2 and not any(self.grammar.kind(leaf).width for leaf in leaves)
        )

    @property
    def _operands(self) -> list[Expression]:
        """What a step on a vector may take beside it."""
        bound = map(Input, sorted(self.grammar.bound_inputs))
        return list(dict.fromkeys([*bound, *self.stock.vectors[:8], *self.stock.inputs[:4]]))

    @cached_property
    def partners(self) -> Bank:
        return Bank(self.board, self._operands)

    @cached_property
    def reducer(self) -> Reducer:
        return Reducer(self.board.preview, self._operands)

    @cached_property
    def _editor(self) -> Editor:
        stock, bound = self.stock, map(Input, sorted(self.grammar.bound_inputs))
        partners = [*bound, *stock.leading[:_PARTNERS], *stock.flags[: 2 * _PARTNERS]]
        return Editor(self.board, list(dict.fromkeys(partners)))

    @cached_property
    def _inputs(self) -> Operands:
        return Operands.of(self.board, self.stock.leading)

    @cached_property
    def _near(self) -> Operands:
        stock = self.stock
        likely = [*stock.leading, *stock.inputs[:160], *stock.folded[:120], *stock.flags[:24], *stock.pairs]
        return Operands.of(self.board, list(dict.fromkeys([*likely, *self._hinted])))

    @property
    def _hinted(self) -> list[Expression]:
        return [node for node in nodes(*self.grammar.hints) if not self.grammar.kind(node).width]

    @cached_property
    def _far(self) -> Operands:
        """The third ply: each pair under each primitive of one operand."""
        blocks = [*unary(self.board, self.stock.pairs)]
        expressions = [block.build(index) for block in blocks for index in range(len(block.values))]
        reshaped = self.stock.reshaped
        values = np.concatenate([self.board.stack(reshaped), *(block.values for block in blocks)])
        charges = np.concatenate(
            [list(map(self.grammar.charge, reshaped)), *(block.charges for block in blocks)]
        )
        return Operands([*reshaped, *expressions], values, charges)
