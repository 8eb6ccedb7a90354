"""The legal moves from a state, in families that are not scored yet."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from compose.envs.archive import Archive
from compose.envs.moves import State
from compose.envs.prior import main_operand, settings_of
from compose.envs.scoring.blocks import MAX_TERM_SIZE
from compose.envs.scoring.chains import repeats, varied
from compose.envs.scoring.scorer import Scorer, Task
from compose.primitives.expression import Apply, Const, Expression, nodes
from compose.primitives.operators import ADD, DIVIDE, MULTIPLY, SUBTRACT
from compose.primitives.probe import quietly


class Family(NamedTuple):
    """Moves from one state that would be scored together."""

    sort: Literal[
        "starts",
        "tuning",
        "edits",
        "regroupings",
        "wide edits",
        "signomials",
        "insertions",
        "step",
        "repeats",
        "reductions",
    ]
    charge: float  # minus the log of their prior, given the state
    work: float  # an estimate, for filling a batch
    likely: bool = True
    detail: Any = None


# A step on a vector is a family of its own, with the grammar's charge: about this. The others are charged
# as much, and more by the log of how much less prior they cover for their work.
USUAL_CHARGE = 3.0
_STARTS = Family("starts", 0.0, 3000)
_EDITS = Family("edits", USUAL_CHARGE, 5000)
_REGROUPINGS = Family("regroupings", USUAL_CHARGE, 5000, likely=False)
_WIDE_EDITS = Family("wide edits", USUAL_CHARGE + 3, 15_000, likely=False)
# Each has the number of products, and of fits.
_SIGNOMIALS = [
    Family("signomials", USUAL_CHARGE + 3, 40_000, likely=False, detail=(1000, 200)),
    Family("signomials", USUAL_CHARGE + 6, 200_000, likely=False, detail=(2000, 700)),
]
_INSERTIONS = Family("insertions", USUAL_CHARGE + 5, 20_000, likely=False)
_REDUCTIONS = Family("reductions", USUAL_CHARGE + 4, 5000)
_REPEATS = Family("repeats", USUAL_CHARGE + 0.5, 2000)
_TUNING = Family("tuning", USUAL_CHARGE, 6000)
_ARITHMETIC_LATE = 4.0  # nats: what a pipeline lacks is more often a step than a sum
_STEP_WORK = 700
_FINER = 3.0  # nats: a setting between two coarse ones waits until a gain shows, or the coarse ones run out
_ECHO = 4.0  # nats: the moves from a vector that shows nothing new have mostly been tried from its twin
_LEADERS = 8  # of the best terms so far, whose parts a wide edit may bring in
_STARTS_KEPT = 48  # at least, of the inputs and of the rest
_DRAWS = 50  # tries at a legal move; units may rule out most


class Families:
    def __init__(self, scorer: Scorer, archive: Archive) -> None:
        self.scorer, self.archive, self.grammar, self.stock = scorer, archive, scorer.grammar, scorer.stock
        self._steps: dict[object, tuple[Any, ...]] = {}
        self._signomials = (
            _SIGNOMIALS if {ADD, SUBTRACT, MULTIPLY, DIVIDE} <= {*self.grammar.primitives} else []
        )

    def of(self, current: Expression | None) -> list[Family]:
        if current is None:
            return [_STARTS]
        steps = self._steps_from(current)
        if not self.grammar.kind(current).width:
            vectors = [node for node in nodes(current) if self.grammar.kind(node).width]
            edits = [_EDITS, _REGROUPINGS, _WIDE_EDITS]
            if not vectors:
                return [*edits, *self._signomials, *steps]
            late = [family._replace(charge=family.charge + _ARITHMETIC_LATE) for family in edits]
            return [_TUNING, *(_INSERTIONS._replace(detail=vector) for vector in vectors), *late, *steps]
        families = [*steps, _REDUCTIONS, _REPEATS]
        if wait := _ECHO * self.archive.echoes(current) + _FINER * sum(map(self._is_finer, nodes(current))):
            return [family._replace(charge=family.charge + wait) for family in families]
        return families

    def _is_finer(self, step: Expression) -> bool:
        if not isinstance(step, Apply) or step.primitive not in self.grammar.primitives:
            return False
        width = self.grammar.kind(main_operand(step)).width
        return bool(width) and settings_of(step) in self.grammar.finer(step.primitive, width)

    def task(self, state: State, family: Family, limit: int) -> Task | None:
        """What scores the family's moves that give a scalar, if it has any."""
        kept, current = state.kept, state.current
        match family.sort:
            case "starts":
                return Task("starts", (kept, max(limit, _STARTS_KEPT)))
            case "tuning":
                return Task("tuning", (kept, current))
            case "edits" | "regroupings":
                return Task("edits", (kept, current, limit, family.sort, ()))
            case "wide edits":
                leaders = tuple(entry.expression for entry in self.archive.best(_LEADERS, each=2))
                return Task("edits", (kept, current, limit, family.sort, leaders))
            case "signomials":
                return Task("signomials", (kept, current, *family.detail))
            case "insertions":
                return Task("insertions", (kept, current, family.detail))
            case "reductions":
                return Task("reductions", (kept, current, limit // 3 + 1))
            case "repeats" if terms := self._repeated(current, "scalar"):
                return Task("previewed", (kept, terms, current))
        return None

    def vectors(self, state: State, family: Family) -> list[Expression]:
        """The results of the family's moves that give a vector."""
        made: list[Expression] = []
        if family.sort == "starts":
            hinted = (node for node in nodes(*self.grammar.hints) if self.grammar.kind(node).width)
            return list(dict.fromkeys([*self.stock.vectors[:_STARTS_KEPT], *hinted]))
        if family.sort == "step":
            call, index = family.detail
            made = [call.build(state.current, index)]
        elif family.sort == "repeats":
            made = self._repeated(state.current, "vector")
        return [vector for vector in made if vector.size < MAX_TERM_SIZE - 3 and self.grammar.allows(vector)]

    def draw(self, current: Expression | None, rng: np.random.Generator) -> Expression | None:
        """The result of one move, with equal chances for each primitive on each built value and operand."""
        if current is None:
            inputs = [*self.stock.inputs, *self.stock.vectors]
            return inputs[rng.integers(len(inputs))] if inputs else None
        with quietly():
            options = [
                (built, call) for built in nodes(current) for call in self.scorer.bank(built).calls(built)
            ]
        ends = np.cumsum([len(call.charges) for _, call in options])
        for _ in range(_DRAWS if options else 0):
            built, call = options[np.searchsorted(ends, rng.integers(ends[-1]), side="right")]
            result = next(varied(current, built, call.build(built, int(rng.integers(len(call.charges))))))
            if result.size <= MAX_TERM_SIZE and self.grammar.allows(result):
                return result
        return None

    def _repeated(self, chain: Expression | None, shape: str) -> list[Expression]:
        """Each primitive of two vectors, on a chain and its repeat."""
        joins = [
            primitive
            for primitive in self.grammar.primitives
            if [slot.shape for slot in (*primitive.operands, primitive.result)] == ["vector", "vector", shape]
        ]
        if not joins or not isinstance(chain, Apply):
            return []
        return [
            Apply(join, join.arrange([chain, other], list(map(Const, settings))))
            for other in repeats(chain, self.grammar, self.stock.vectors[:8])
            for join in joins
            for settings in self.grammar.coarse(join, self.grammar.kind(chain).width)
        ]

    def _steps_from(self, built: Expression) -> list[Family]:
        bound = getattr(built, "name", None) in self.grammar.bound_inputs
        if (key := (self.grammar.kind(built), bound and built)) not in self._steps:
            with quietly():
                steps = self.scorer.steps(built)
            charges = np.array([call.charges[index] + _FINER * (not coarse) for call, index, coarse in steps])
            added = self.grammar.in_context([(call.primitive, call.settings) for call, _, _ in steps])
            self._steps[key] = steps, charges, added
        steps, charges, added = self._steps[key]
        return [
            Family("step", charge, _STEP_WORK, coarse, (call, index))
            for (call, index, coarse), charge in zip(steps, (charges + added(built)).tolist(), strict=True)
        ]
