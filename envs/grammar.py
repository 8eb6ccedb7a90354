"""The prior over expressions. Minus its log is an expression's charge, in nats.

The charge does three jobs: it orders the moves that MCTS tries, it is the gain that luck could explain, and
it sets a term's prior weight in the finish.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from math import inf, isfinite, log, prod
from numbers import Real

import numpy as np

from compose.envs.building_blocks import as_blocks, blocks_of, expanded, parts_of
from compose.envs.odds import Odds, Steps
from compose.envs.prior import Prior, main_operand, settings_of, shipped_prior
from compose.envs.resolution import coarse_to_fine
from compose.envs.rules import Rules
from compose.envs.traits import reads_vectors
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Const, Expression, nodes
from compose.primitives.kinds import Array, Operand, Setting
from compose.primitives.library import Library
from compose.primitives.operators import DIVIDE
from compose.primitives.schema import Schema
from compose.primitives.spec import Primitive

OPERATOR_CHARGE = 2.5  # for +, * or > beside a constant: what the arithmetic library asks for them
CONSTANT_CHARGE = 3.0  # a constant has about twenty values that the labels can tell apart
SCALING_CHARGE = CONSTANT_CHARGE + OPERATOR_CHARGE  # for "k*"
THRESHOLD_CHARGE = 3.5  # for turning a term into a yes-or-no rule
REPEAT_CHARGE = 1.5  # for the same steps again on a second operand, beyond what is changed in them
HINT_CHARGE = 0.5  # a hint is one candidate, not one of many

_GRID_OVERLAP = 0.7  # neighbouring parameter values give much the same term, so n count as n**0.7
_TIE_BREAK = 0.02  # of equal rules, a*b/c reads better than c/a/b


class Grammar(Rules):
    """The rules, and how likely each legal move is.

    Args:
        hints: Formulas that the expert expects to matter.
        costs: By a primitive's name, how many times less likely it is than it would be.
        forbid: Nestings such as "exp(exp(x))": the inner primitive may stand nowhere inside the outer.
        prior: Which moves tend to follow which. By default the shipped one; a trained agent has its own.
    """

    def __init__(
        self,
        schema: Schema,
        library: Library,
        hints: Iterable[Expression] = (),
        costs: Mapping[str, float] | None = None,
        forbid: Iterable[str] | None = None,
        prior: Prior | None = None,
    ) -> None:
        super().__init__(schema, library)
        self.hints = tuple(hints)
        self.column_charge = log(max(len(schema.fields), 2))
        self._costs = {_known(name, library): _cost(name, cost) for name, cost in (costs or {}).items()}
        self.forbidden: dict[str, set[str]] = {}
        for text in [forbid] if isinstance(forbid, str) else forbid or ():
            outer, inner = _nesting(text, library)
            self.forbidden.setdefault(outer, set()).add(inner)
        self._bound = {spec.name for spec in self.primitives if all(slot.column for slot in spec.operands)}
        self._widest = max((field.width for field in schema.fields), default=1)
        self.prior = prior or shipped_prior()
        usable = [spec for spec in self.primitives if spec.name not in self.unusable]
        self.blocks = list(blocks_of(self.prior.blocks, usable))
        for block in self.blocks:
            self.admit(block)
        self.widths = sorted({field.width for field in schema.fields if field.role == "vector"})
        self._odds = [
            Odds(self.primitives, vectors, self.widths, self.prior, self._cost) for vectors in (False, True)
        ]
        self._odds_of = {spec.name: odds for odds in self._odds for spec in odds.rivals}
        self._setting_charges: dict[tuple[Primitive, tuple[Setting, ...]], float] = {}
        self._move_charges: dict[object, float] = {}
        self._expanded: dict[Expression, Expression] = {}
        self._charges: dict[Expression, float] = {}
        self._hinted = {node: self.column_charge for node in nodes(*self.hints) if isinstance(node, Apply)}
        self._hinted |= dict.fromkeys(self._hinted.keys() & self.hints, HINT_CHARGE)

    @property
    def has_recordings(self) -> bool:
        return self._odds[True].domain == "recording"

    def stated(self, expression: Expression) -> bool:
        """Whether the expert named this very term, as a hint or by binding a primitive to columns."""
        if not isinstance(expression, Apply):
            return False
        return expression in self.hints or expression.primitive.name in self._bound

    def coarse(self, primitive: Primitive, width: int) -> list[tuple[Setting, ...]]:
        """As few of its settings as leave no output far from one that is tried."""
        ordered, enough = coarse_to_fine(primitive, width, self.settings(primitive))
        return ordered[:enough]

    def finer(self, primitive: Primitive, width: int) -> list[tuple[Setting, ...]]:
        """As many settings again, each in the widest gap that the others leave."""
        ordered, enough = coarse_to_fine(primitive, width, self.settings(primitive))
        return ordered[enough : 2 * enough]

    def move_charge(
        self, primitive: Primitive, after: Expression | None = None, settings: tuple[Setting, ...] = ()
    ) -> float:
        """For choosing this primitive and its parameters, but not its operands.

        Args:
            after: The operand that it is applied to. Without it, the charge is that on any operand.
            settings: The parameters' values. Without them, the charge is that of a typical setting.
        """
        odds = self._odds_of.get(primitive.name)
        steps = odds.steps(after) if odds and odds.learnt and after is not None else None
        key = (primitive.name, steps, settings if self.prior.values else ())
        if (charge := self._move_charges.get(key)) is None:
            charge = self._move_charges[key] = self._move_charge(primitive, steps, key[2])
        return charge

    def in_context(
        self, moves: Sequence[tuple[Primitive, tuple[Setting, ...]]]
    ) -> Callable[[Expression], Array]:
        """For many moves with their settings: a function of their operand, which gives what `move_charge`
        adds to each for knowing both.
        """
        fixed = np.array([self.move_charge(f, None, settings) - self.move_charge(f) for f, settings in moves])
        groups = []
        for odds in (odds for odds in self._odds if odds.learnt):
            places = np.array([odds.places.get(f.name, -1) for f, _ in moves], np.intp)
            groups += [(odds, places >= 0, places[places >= 0])] if (places >= 0).any() else []
        return partial(_added, fixed, groups)

    def _move_charge(self, primitive: Primitive, steps: Steps | None, settings: tuple[Setting, ...]) -> float:
        if primitive not in self._settings:
            return OPERATOR_CHARGE
        if primitive.name in self._bound:
            choice = max(log(2 * self._costs.get(primitive.name, 1.0)), 0.0)
        else:
            odds = self._odds_of[primitive.name]
            choice = log(1 + 1 / odds.shares(steps)[odds.places[primitive.name]])
        return choice + self._setting_charge(primitive, settings) + _TIE_BREAK * (primitive == DIVIDE)

    def _setting_charge(self, primitive: Primitive, settings: tuple[Setting, ...]) -> float:
        if (primitive, settings) not in self._setting_charges:
            if settings:
                charge = self._setting_charge(primitive, ()) - log(self.prior.density(primitive, settings))
            elif reads_vectors(primitive):
                charge = log(max(len(self.coarse(primitive, self._widest)), 1))
            else:
                charge = _GRID_OVERLAP * log(len(self.settings(primitive)))
            self._setting_charges[primitive, settings] = max(charge, 0.0)
        return self._setting_charges[primitive, settings]

    def _cost(self, primitive: Primitive) -> float:
        return prod(self._costs.get(part.name, 1.0) for part in parts_of(primitive))

    def expanded(self, expression: Expression) -> Expression:
        """In the library's own primitives, with no building block."""
        return expanded(expression, self._expanded) if self.blocks else expression

    def charge(self, expression: Expression) -> float:
        """Minus the log of the expression's prior; infinite if it holds a forbidden nesting."""
        if not isinstance(expression, Apply):
            return CONSTANT_CHARGE if isinstance(expression, Const) else self.column_charge
        if (charge := self._charges.get(expression)) is None:
            charge = self._charges[expression] = self._hinted.get(expression) or self._charge(expression)
        return charge

    def _charge(self, node: Apply) -> float:
        """That of its cheapest description, however it is written."""
        if self.blocks and (plain := self.expanded(node)) != node:
            return self.charge(plain)
        banned = self.forbidden.get(node.primitive.name)
        if banned and any(
            isinstance(n, Apply) and n.primitive.name in banned for n in nodes(*node.arguments)
        ):
            return inf
        charge = self._as_written(node)
        if self.blocks and charge < inf:
            return min([charge, *map(self._as_written, as_blocks(node, self.blocks))])
        return charge

    def _as_written(self, node: Apply) -> float:
        settings = settings_of(node) if self.prior.values else ()
        charge = self.move_charge(node.primitive, main_operand(node), settings)
        pairs = zip(node.primitive.arguments, node.arguments, strict=True)
        operands = [argument for slot, argument in pairs if isinstance(slot, Operand) and not slot.column]
        charges = list(map(self.charge, operands))
        if len(operands) == 2 and operands[0].size == operands[1].size > 1 and charges[1] < inf:
            charges[1] = min(charges[1], REPEAT_CHARGE + self._changes(*operands))
        return charge + sum(charges)

    def _changes(self, chain: Expression, repeat: Expression) -> float:
        """For the inputs and settings in which a repeat differs from its chain; infinite if a step does."""
        if chain == repeat:
            return 0.0
        if not isinstance(repeat, Apply):
            return self.charge(repeat)
        if not isinstance(chain, Apply) or chain.primitive != repeat.primitive:
            return inf
        parts = zip(repeat.primitive.arguments, chain.arguments, repeat.arguments, strict=True)
        charge = sum(self._changes(old, new) for slot, old, new in parts if isinstance(slot, Operand))
        retuned = settings_of(chain) != settings_of(repeat) and repeat.primitive in self._settings
        return charge + (self._setting_charge(repeat.primitive, ()) if retuned else 0.0)

    def allows(self, expression: Expression) -> bool:
        """Whether a search may propose it."""
        plain = self.expanded(expression)
        return (plain in self._hinted or self.legal(plain)) and self.charge(plain) < inf

    def forget(self) -> None:
        super().forget()
        for remembered in (self._charges, self._expanded, self._move_charges, self._setting_charges):
            remembered.clear()


def _added(fixed: Array, groups: list[tuple[Odds, Array, Array]], after: Expression) -> Array:
    total = fixed.copy()
    for odds, own, places in groups:
        total[own] += np.log((1 + 1 / odds.shares(odds.steps(after))) / (1 + 1 / odds.shares(None)))[places]
    return total


def _known(name: str, library: Library) -> str:
    if name not in library.primitives:
        near = get_close_matches(str(name), library.primitives, 1)
        advice = f"Did you mean {near[0]!r}?" if near else f"It has {', '.join(library.primitives)}."
        raise ComposeError(f"The library has no primitive {name!r}. {advice}")
    return name


def _cost(name: str, cost: float) -> float:
    if not (isinstance(cost, Real) and isfinite(cost) and cost > 0):
        raise ComposeError(f"The cost of {name!r} must be a positive number, where 1 is usual, not {cost!r}.")
    return float(cost)


def _nesting(text: str, library: Library) -> tuple[str, str]:
    match = re.fullmatch(r"\s*(\w+)\s*\([^()]*?(\w+)\s*\([^()]*\)[^()]*\)\s*", str(text))
    if not match:
        raise ComposeError(f"Forbid one call inside another, as in 'exp(exp(x))', not {text!r}.")
    return _known(match[1], library), _known(match[2], library)
