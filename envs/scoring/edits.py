"""The moves on a scalar term: a primitive applied to any value built so far, or a step removed."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from compose.envs.board import Board
from compose.envs.grammar import OPERATOR_CHARGE, SCALING_CHARGE
from compose.envs.scoring.bank import Bank
from compose.envs.scoring.blocks import Block, Group
from compose.envs.scoring.circuit import Circuit, Site, is_scaled, scaled
from compose.envs.scoring.regrouping import Regrouper
from compose.envs.scoring.reshapes import Reshapes
from compose.envs.scoring.screening import Nominee, Operands, Way, nominees
from compose.primitives.expression import Apply, Const, Expression, apply, is_flag
from compose.primitives.kinds import Array, Kind
from compose.primitives.operators import ADD, DIVIDE, MULTIPLY, SUBTRACT
from compose.primitives.units import same_dimension

_SHIFTS = np.array([-0.5, -0.2, 0.3, 1.0], np.float32)  # of a value, as shares of its size; tuning follows


class Edit(NamedTuple):
    """A new value for one site."""

    group: Group
    values: Array
    charge: float  # beyond the old value's
    build: Callable[[], Expression]


class Editor:
    """Makes the candidates. `partners` are tried with every primitive, exactly; banks are screened."""

    def __init__(self, board: Board, partners: Sequence[Expression]) -> None:
        self.board, self.grammar, self.partners = board, board.grammar, Bank(board, partners)
        self._regrouper = Regrouper(board)
        self._reshapes: dict[Kind, Reshapes] = {}
        self._operators = {ADD, SUBTRACT, MULTIPLY, DIVIDE}.intersection(self.grammar.primitives)

    def reshapes(self, built: Expression) -> Reshapes:
        if (kind := self.grammar.kind(built)) not in self._reshapes:
            self._reshapes[kind] = Reshapes.of(self.grammar, kind)
        return self._reshapes[kind]

    def edited(self, circuit: Circuit, banks: Sequence[Operands], count: int, wide: bool) -> Iterator[Block]:
        """The likely edits of every site; or, if `wide`, the less likely ones."""
        singles: dict[Site, list[Edit]] = {}
        for nominee in nominees(circuit, banks, count):
            singles.setdefault(nominee.site, []).extend(self._brought_in(nominee))

        def blocks_at(site: Site) -> list[Block]:
            edits = [*singles.get(site, ()), *(() if wide else self._removals(site))]
            return [*_gathered(edits), *self._applied(site, wide)]

        return self._terms(circuit, blocks_at)

    def regrouped(self, circuit: Circuit, bank: Operands, repeat: bool) -> Iterator[Block]:
        """Each sum and product made anew; if `repeat`, also each sum with one primitive on all parts."""
        new: dict[Site, list[Expression]] = {}
        for way, site in self._regrouper.groups(circuit):
            new.setdefault(site, []).extend(self._regrouper.regrouped(circuit, way, site, bank))
            if way == Way.SUM and repeat:
                new[site] += self._regrouper.repeated(site.node)

        def blocks_at(site: Site) -> list[Block]:
            blocks = self.board.blocks(
                filter(self.grammar.allows, dict.fromkeys(new.get(site, ()))), Group.REPEAT
            )
            self.board.spend(calls=10 * len(new.get(site, ())))
            return [
                block._replace(charges=block.charges - self.grammar.charge(site.node)) for block in blocks
            ]

        return self._terms(circuit, blocks_at)

    def _terms(self, circuit: Circuit, blocks_at: Callable[[Site], list[Block]]) -> Iterator[Block]:
        """Whole terms, from new values for their sites. All the candidates below a step share its call."""
        base = self.grammar.charge(circuit.term)
        carried: dict[Site, list[Block]] = {}
        for site in reversed(circuit.sites):
            if isinstance(site.node, Const):
                continue
            own = blocks_at(site)
            own += self._rescaled(circuit, site, own)
            blocks = [*carried.pop(site, ()), *(_placed(site, block, base) for block in own)]
            if site.parent is None:
                yield from _by_group(blocks)
            elif blocks:
                values = circuit.rebuilt(site, np.concatenate([block.values for block in blocks]))
                ends = list(accumulate(len(block.values) for block in blocks))
                carried.setdefault(site.parent, []).extend(
                    block._replace(values=values[end - len(block.values) : end])
                    for block, end in zip(blocks, ends, strict=True)
                )

    def _applied(self, site: Site, wide: bool) -> list[Block]:
        """Any primitive on the last value is a likely move; on an earlier one, only those of one operand."""
        node, values, last = site.node, site.values.astype(np.float32), site.parent is None
        if (wide and last) or (site.parent and is_scaled(node)):
            return []
        calls = [call for call in self.partners.calls(node) if call.primitive.result.shape != "vector"]
        reshapes = self.reshapes(node)
        if wide:
            calls = [call for call in calls if call.choices.size and call.primitive not in self._operators]
            reshapes = reshapes._replace(with_rate=[])
        elif not last:
            calls = [call for call in calls if not call.choices.size]
            reshapes = Reshapes([], reshapes.with_rate, [])
        blocks = [*self.partners.applied(node, values, calls), *reshapes.blocks(node, values, self.grammar)]
        if not (wide or last or is_flag(node)):
            shifts = _SHIFTS * np.abs(values).mean()
            build = lambda index: apply(ADD, node, shifts[index])  # noqa: E731
            blocks.append(
                Block(Group.CONSTANT, values + shifts[:, None], np.full(len(shifts), SCALING_CHARGE), build)
            )
        self.board.spend(sum(block.values.size for block in blocks), calls=12)
        return blocks

    def _removals(self, site: Site) -> Iterator[Edit]:
        for child in site.children:
            if not isinstance(child.node, Const):
                saved = self.grammar.charge(site.node) - self.grammar.charge(child.node)
                yield Edit(Group.REMOVE, child.values, -saved, partial(getattr, child, "node"))

    def _brought_in(self, nominee: Nominee) -> Iterator[Edit]:
        """The moves that come nearest to what a score test asks for."""
        way, site, v, operand, k, charge = nominee
        u, built = site.node, site.values
        self.board.spend(calls=3)

        def plain(primitive: object) -> Iterator[Edit]:
            for found in self._operators & {primitive}:
                cost = charge + self.grammar.move_charge(found)
                yield Edit(Group.COMPOSED, found(built, operand), cost, partial(apply, found, u, v))

        scaled_charge = charge + OPERATOR_CHARGE + SCALING_CHARGE
        if way == Way.POWER:
            yield from plain(MULTIPLY if k > 0 else DIVIDE)
        elif way == Way.SUM and same_dimension(self.grammar.kind(u).unit, self.grammar.kind(v).unit):
            join, number = ADD if k > 0 else SUBTRACT, apply(MULTIPLY, 1, u) if is_flag(u) else u
            yield Edit(
                Group.SCALED,
                built + k * operand,
                scaled_charge,
                lambda: apply(join, number, apply(MULTIPLY, abs(k), v)),
            )
            if 0.25 < abs(k) < 4:
                yield from plain(join)
        elif way == Way.MODULATION:
            yield from plain(MULTIPLY)
            mean = float(operand.mean())
            for join in () if is_flag(v) else sorted(self._operators & {MULTIPLY, DIVIDE}, key=str):
                shift = (1 if join == MULTIPLY else -1) / k - mean
                build = partial(apply, join, u, apply(ADD, v, shift))
                yield Edit(Group.CONSTANT, join(built, operand + shift), scaled_charge, build)
            for rate in self.reshapes(v).with_rate if MULTIPLY in self._operators else ():
                build = partial(apply, MULTIPLY, u, apply(rate, apply(MULTIPLY, k, v)))
                cost = scaled_charge + self.grammar.move_charge(rate)
                yield Edit(Group.SCALED, built * rate(k * operand), cost, build)

    def _rescaled(self, circuit: Circuit, site: Site, blocks: list[Block]) -> list[Block]:
        """Where a value's scale matters, each new one again, times the factor that moves the term least."""
        if not blocks or self._scale_free(site):
            return []
        whole = _joined(blocks, Group.SCALED)
        share = circuit.tangent.curvature / circuit.tangent.curvature.sum()
        old = site.slope * site.values
        centred = old - old @ share
        # Within a product the old value may move no row against another; then its level is what must stay.
        level = float(centred**2 @ share < 0.01 * (old**2 @ share))
        new = whole.values * site.slope.astype(np.float32)
        new -= (1 - level) * (new @ share.astype(np.float32))[:, None]
        target = (share * (old if level else centred)).astype(np.float32)
        factors = (new @ target) / ((new * new) @ share.astype(np.float32))
        self.board.spend(3 * new.size, calls=6)
        charges = whole.charges + (0.0 if site.weighted else SCALING_CHARGE)
        return [
            Block(
                Group.SCALED,
                factors[:, None] * whole.values,
                charges,
                lambda i: scaled(factors[i], whole.build(i)),
            )
        ]

    def _scale_free(self, site: Site) -> bool:
        """Whether scaling this value only scales the term, or shifts it."""
        while (parent := site.parent) is not None and isinstance(parent.node, Apply):
            habits = self.grammar.habits(parent.node.primitive)
            alone = len(parent.children) == 1
            if habits.powers[parent.children.index(site)] is None:
                return alone and habits.logarithmic and parent.parent is None
            site = parent
        return True


def _gathered(edits: list[Edit]) -> Iterator[Block]:
    for group in dict.fromkeys(edit.group for edit in edits):
        alike = [edit for edit in edits if edit.group == group]
        values, charges = np.array([e.values for e in alike], np.float32), np.array([e.charge for e in alike])
        yield Block(group, values, charges, lambda index, alike=alike: alike[index].build())  # type: ignore[misc]


def _placed(site: Site, block: Block, base: float) -> Block:
    return Block(
        block.group, block.values, base + block.charges, lambda index: site.replaced(block.build(index))
    )


def _joined(blocks: list[Block], group: Group) -> Block:
    starts = [0, *accumulate(len(block.values) for block in blocks)]

    def build(index: int) -> Expression:
        number = bisect_right(starts, index) - 1
        return blocks[number].build(index - starts[number])

    values, charges = np.concatenate([b.values for b in blocks]), np.concatenate([b.charges for b in blocks])
    return Block(group, values, charges, build)


def _by_group(blocks: list[Block]) -> Iterator[Block]:
    """Fewer, larger blocks."""
    for group in dict.fromkeys(block.group for block in blocks):
        yield _joined([block for block in blocks if block.group == group], group)
