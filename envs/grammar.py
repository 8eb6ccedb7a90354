"""The prior over expressions. Minus its log is an expression's charge, in nats.

The charge does three jobs: it orders the moves that MCTS tries, it is the gain that luck could explain, and
it sets a term's prior weight in the finish.
"""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from math import inf, isfinite, log
from numbers import Real

import numpy as np

from compose.envs.prior import DOUBT, Prior, Steps, cues, main_operand, settings_of
from compose.envs.resolution import coarse_to_fine
from compose.envs.rules import Rules
from compose.envs.traits import reads_vectors, traits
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
HINT_CHARGE = 0.5  # a hint is one candidate, not one of many

_EXPERTS_MASS = 2.0  # a function that someone chose for the field is likelier than everyday arithmetic
_GRID_OVERLAP = 0.7  # neighbouring parameter values give much the same term, so n count as n**0.7
_TIE_BREAK = 0.02  # of equal rules, a*b/c reads better than c/a/b
_RECORDING = 64  # samples; on a shorter curve, filters and spectra mean little, so it has habits of its own
_MEMORY = {"scalar": 1, "curve": 4, "recording": 4}  # steps that a move's charge may depend on


class Grammar(Rules):
    """The rules, and how likely each legal move is.

    Args:
        hints: Formulas that the expert expects to matter.
        costs: By a primitive's name, how many times less likely it is than it would be.
        forbid: Nestings such as "exp(exp(x))": the inner primitive may stand nowhere inside the outer.
        prior: Which moves tend to follow which. A trained agent supplies its own.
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
        self._forbidden: dict[str, set[str]] = {}
        for text in [forbid] if isinstance(forbid, str) else forbid or ():
            outer, inner = _nesting(text, library)
            self._forbidden.setdefault(outer, set()).add(inner)
        self._bound = {spec.name for spec in self.primitives if all(slot.column for slot in spec.operands)}
        self._widest = max((field.width for field in schema.fields), default=1)
        self._vector_widths = sorted({len(f.columns) for f in schema.fields if f.role == "vector"})
        self.prior = prior or Prior()
        self._vector_domain = "recording" if self._widest >= _RECORDING else "curve"
        self._memory = {
            vectors: _MEMORY[domain] * self.prior.knows(domain)
            for vectors, domain in ((False, "scalar"), (True, self._vector_domain))
        }
        self._reads_vectors = {spec.name: reads_vectors(spec) for spec in self.primitives}
        self._shares: dict[tuple[bool, Steps | None], dict[Primitive, float]] = {}
        self._setting_charges: dict[tuple[Primitive, tuple[Setting, ...]], float] = {}
        self._move_charges: dict[object, float] = {}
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

    def move_charge(
        self, primitive: Primitive, after: Expression | None = None, settings: tuple[Setting, ...] = ()
    ) -> float:
        """For choosing this primitive and its parameters, but not its operands.

        Args:
            after: The operand that it is applied to. Without it, the charge is that on any operand.
            settings: The parameters' values. Without them, the charge is that of a typical setting.
        """
        steps = self._steps(after, self._memory[self._reads_vectors.get(primitive.name, False)])
        key = (primitive.name, steps, settings if self.prior.values else ())
        if (charge := self._move_charges.get(key)) is None:
            charge = self._move_charges[key] = self._move_charge(primitive, steps, key[2])
        return charge

    def context(self, after: Expression) -> Steps | None:
        """Operands with equal contexts give each move on them the same charge."""
        return self._steps(after, self._memory[bool(self.kind(after).width)])

    @staticmethod
    def _steps(after: Expression | None, memory: int) -> Steps | None:
        if after is None or not memory:
            return None
        steps: Steps = ()
        while isinstance(after, Apply) and len(steps) < memory:
            steps, after = (*steps, after.primitive), main_operand(after)
        return steps

    def _move_charge(self, primitive: Primitive, steps: Steps | None, settings: tuple[Setting, ...]) -> float:
        if primitive not in self._settings:
            return OPERATOR_CHARGE
        if primitive.name in self._bound:
            choice = max(log(2 * self._costs.get(primitive.name, 1.0)), 0.0)
        else:
            choice = log(1 + 1 / self._shares_of(reads_vectors(primitive), steps)[primitive])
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

    def _shares_of(self, vectors: bool, steps: Steps | None) -> dict[Primitive, float]:
        if (vectors, steps) not in self._shares:
            rivals, shares = self.rivals(vectors)
            if self._memory[vectors]:
                odds = np.array(self.prior.log_odds(*self.described(vectors, steps)))
                learnt = shares * np.exp(odds - odds.max())
                shares = DOUBT * shares + (1 - DOUBT) * learnt / learnt.sum()
            self._shares[vectors, steps] = dict(zip(rivals, shares.tolist(), strict=True))
        return self._shares[vectors, steps]

    def rivals(self, vectors: bool) -> tuple[list[Primitive], Array]:
        """The primitives that read vectors, or the others, and their shares before any habit."""
        rivals = [f for f in self.primitives if reads_vectors(f) == vectors and f.name not in self._bound]
        masses = np.array(list(map(self._mass, rivals)))
        return rivals, masses / masses.sum()

    def described(self, vectors: bool, steps: Steps | None) -> tuple[list[str], list[tuple[str, ...]]]:
        """A choice as a prior sees it: the cues, and the marks of each rival."""
        domain = self._vector_domain if vectors else "scalar"
        before = None if steps is None else list(map(self.marks, steps))
        moves = [(*self.marks(f), *["again"] * (f in (steps or ()))) for f in self.rivals(vectors)[0]]
        return cues(domain, before), moves

    def marks(self, primitive: Primitive) -> tuple[str, ...]:
        """Its measured traits, and last its name, to which only a user's own prior gives any weight."""
        return *traits(primitive, self._vector_widths), f"{primitive.name}()"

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
        settings = settings_of(node) if self.prior.values else ()
        charge = self.move_charge(node.primitive, main_operand(node), settings)
        for slot, argument in zip(node.primitive.arguments, node.arguments, strict=True):
            if isinstance(slot, Operand) and not slot.column:
                charge += self.charge(argument)
        return charge

    def allows(self, expression: Expression) -> bool:
        """Whether a search may propose it."""
        return (expression in self._hinted or self.legal(expression)) and self.charge(expression) < inf

    def forget(self) -> None:
        super().forget()
        for remembered in (self._charges, self._move_charges, self._setting_charges):
            remembered.clear()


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
