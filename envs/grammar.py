"""The prior over expressions. Minus its log is an expression's charge, in nats.

The charge does three jobs: it orders the moves that MCTS tries, it is the gain that luck could explain, and
it sets a term's prior weight in the finish.
"""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from math import inf, isfinite, log
from numbers import Real

from compose.envs.resolution import coarse_to_fine
from compose.envs.rules import Rules
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Const, Expression, nodes
from compose.primitives.kinds import Operand, Setting
from compose.primitives.library import Library
from compose.primitives.operators import DIVIDE
from compose.primitives.schema import Schema
from compose.primitives.spec import Primitive

OPERATOR_CHARGE = 2.5  # for +, * or > beside a constant: what the arithmetic library asks for them
CONSTANT_CHARGE = 3.0  # a constant has about twenty values that the labels can tell apart
SCALING_CHARGE = CONSTANT_CHARGE + OPERATOR_CHARGE  # for "k*"
THRESHOLD_CHARGE = 3.5  # for turning a term into a yes-or-no rule
HINT_CHARGE = 0.5  # a hint is one candidate, not one of many

_EXPERTS_MASS = 2.0  # a function that someone chose for the field is likelier than everyday arithmetic
_GRID_OVERLAP = 0.7  # neighbouring parameter values give much the same term, so n count as n**0.7
_TIE_BREAK = 0.02  # of equal rules, a*b/c reads better than c/a/b


class Grammar(Rules):
    """The rules, and how likely each legal move is.

    Args:
        hints: Formulas that the expert expects to matter.
        costs: By a primitive's name, how many times less likely it is than it would be.
        forbid: Nestings such as "exp(exp(x))": the inner primitive may stand nowhere inside the outer.
    """

    def __init__(
        self,
        schema: Schema,
        library: Library,
        hints: Iterable[Expression] = (),
        costs: Mapping[str, float] | None = None,
        forbid: Iterable[str] | None = None,
    ) -> None:
        super().__init__(schema, library)
        self.hints = tuple(hints)
        self.column_charge = log(max(len(schema.fields), 2))
        self._costs = {_known(name, library): _cost(name, cost) for name, cost in (costs or {}).items()}
        self._forbidden: dict[str, set[str]] = {}
        for text in [forbid] if isinstance(forbid, str) else forbid or ():
            outer, inner = _nesting(text, library)
            self._forbidden.setdefault(outer, set()).add(inner)
        self._bound = {spec.name for spec in self.primitives if all(slot.column for slot in spec.operands)}
        self._widest = max((len(field.columns) for field in schema.fields), default=1)
        self._move_charges: dict[Primitive, float] = {}
        self._charges: dict[Expression, float] = {}
        self._hinted = {node: self.column_charge for node in nodes(*self.hints) if isinstance(node, Apply)}
        self._hinted |= dict.fromkeys(self._hinted.keys() & self.hints, HINT_CHARGE)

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

    def move_charge(self, primitive: Primitive) -> float:
        """For choosing this primitive and its parameters, but not its operands."""
        if primitive not in self._move_charges:
            self._move_charges[primitive] = self._move_charge(primitive)
        return self._move_charges[primitive]

    def _move_charge(self, primitive: Primitive) -> float:
        if primitive not in self._settings:
            return OPERATOR_CHARGE
        if primitive.name in self._bound:
            choice = max(log(2 * self._costs.get(primitive.name, 1.0)), 0.0)
        else:
            rivals = (
                other
                for other in self.primitives
                if _takes_vectors(other) == _takes_vectors(primitive) and other.name not in self._bound
            )
            choice = log(1 + sum(map(self._mass, rivals)) / self._mass(primitive))
        if _takes_vectors(primitive):
            settings = log(max(len(self.coarse(primitive, self._widest)), 1))
        else:
            settings = _GRID_OVERLAP * log(len(self.settings(primitive)))
        return choice + settings + _TIE_BREAK * (primitive == DIVIDE)

    def _mass(self, primitive: Primitive) -> float:
        return (1.0 if primitive.general else _EXPERTS_MASS) / self._costs.get(primitive.name, 1.0)

    def charge(self, expression: Expression) -> float:
        """Minus the log of the expression's prior; infinite if it holds a forbidden nesting."""
        if not isinstance(expression, Apply):
            return CONSTANT_CHARGE if isinstance(expression, Const) else self.column_charge
        if (charge := self._charges.get(expression)) is None:
            charge = self._charges[expression] = self._hinted.get(expression) or self._charge(expression)
        return charge

    def _charge(self, node: Apply) -> float:
        banned = self._forbidden.get(node.primitive.name)
        if banned and any(
            isinstance(n, Apply) and n.primitive.name in banned for n in nodes(*node.arguments)
        ):
            return inf
        charge = self.move_charge(node.primitive)
        for slot, argument in zip(node.primitive.arguments, node.arguments, strict=True):
            if isinstance(slot, Operand) and not slot.column:
                charge += self.charge(argument)
        return charge

    def allows(self, expression: Expression) -> bool:
        """Whether a search may propose it."""
        return (expression in self._hinted or self.legal(expression)) and self.charge(expression) < inf

    def forget(self) -> None:
        super().forget()
        self._charges.clear()


def _takes_vectors(primitive: Primitive) -> bool:
    return any(slot.shape == "vector" for slot in primitive.operands)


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
