"""How likely each primitive of one library is, after the steps that made its operand."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from compose.envs.building_blocks import steps_in
from compose.envs.prior import DOUBT, Prior, main_operand
from compose.envs.traits import reads_vectors, traits
from compose.primitives.expression import Apply, Expression
from compose.primitives.kinds import Array
from compose.primitives.spec import Primitive

Steps = tuple[Primitive, ...]  # those that made an operand, the last first; () for an input

_EXPERTS_MASS = 2.0  # a function that someone chose for the field is likelier than everyday arithmetic
_RECORDING = 64  # samples; on a shorter curve, filters and spectra mean little, so it has habits of its own
_VECTOR_MEMORY = 4  # steps that a choice may depend on. On scalars it is 1, since they have so many forms


class Odds:
    """The choice among the primitives that read vectors, or among the others.

    Args:
        widths: Of the table's vectors.
        cost: How many times less likely the expert made a primitive.
    """

    def __init__(
        self,
        primitives: Sequence[Primitive],
        vectors: bool,
        widths: Sequence[int],
        prior: Prior,
        cost: Callable[[Primitive], float] = lambda _: 1.0,
    ) -> None:
        self.rivals = [
            primitive
            for primitive in primitives
            if reads_vectors(primitive) == vectors and not all(slot.column for slot in primitive.operands)
        ]
        self.places = {primitive.name: place for place, primitive in enumerate(self.rivals)}
        masses = np.array([(1.0 if f.general else _EXPERTS_MASS) / cost(f) for f in self.rivals])
        self.flat: Array = masses / masses.sum()  # the shares before any habit
        self.prior, self._widths = prior, widths
        self.domain = (
            ("recording" if max(widths, default=0) >= _RECORDING else "curve") if vectors else "scalar"
        )
        self.learnt = any(cue.startswith(f"{self.domain}:") for cue in prior.weights)
        self._memory = _VECTOR_MEMORY if vectors else 1
        self._shares: dict[Steps | None, Array] = {}
        self._marks: dict[str, tuple[str, ...]] = {}

    def steps(self, operand: Expression) -> Steps:
        steps: Steps = ()
        while isinstance(operand, Apply) and len(steps) < self._memory:
            steps, operand = (*steps, *steps_in(operand.primitive)), main_operand(operand)
        return steps[: self._memory]

    def shares(self, steps: Steps | None) -> Array:
        """Each rival's probability after these steps, or with None after any."""
        if not self.learnt:
            return self.flat
        if steps not in self._shares:
            cues, by_rival, again = self._table
            rows = [cues[cue] for cue in self.cues(steps) if cue in cues]
            odds = by_rival[rows].sum(axis=0)
            odds[[self.places[step.name] for step in steps or () if step.name in self.places]] += again[
                rows
            ].sum()
            learnt = self.flat * np.exp(odds - odds.max())
            self._shares[steps] = DOUBT * self.flat + (1 - DOUBT) * learnt / learnt.sum()
        return self._shares[steps]

    @cached_property
    def _table(self) -> tuple[dict[str, int], Array, Array]:
        """The cues' rows; their weights summed for each rival; and those of playing a primitive again."""
        cues = [cue for cue in self.prior.weights if cue.startswith(f"{self.domain}:")]
        moves = [*self.moves(None), ("again",)]
        table = np.array([self.prior.log_odds([cue], moves) for cue in cues])
        return {cue: row for row, cue in enumerate(cues)}, table[:, :-1], table[:, -1]

    def cues(self, steps: Steps | None) -> list[str]:
        """What a prior may go by, as in "recording: after step rectifies"."""
        found = ["any operand"]
        if steps is not None:
            found = ["always", f"{len(steps)} steps"]
            found += [f"after {mark}" for last in steps[:1] for mark in self._marks_of(last)]
            found += [f"since {mark}" for earlier in steps[1:] for mark in self._marks_of(earlier)]
        return [f"{self.domain}: {cue}" for cue in dict.fromkeys(found)]

    def moves(self, steps: Steps | None) -> list[tuple[str, ...]]:
        """The marks of each rival."""
        return [(*self._marks_of(f), *["again"] * (f in (steps or ()))) for f in self.rivals]

    def _marks_of(self, primitive: Primitive) -> tuple[str, ...]:
        """Its measured traits, and last its name, to which only a user's own prior gives any weight."""
        if primitive.name not in self._marks:
            self._marks[primitive.name] = *traits(primitive, self._widths), f"{primitive.name}()"
        return self._marks[primitive.name]
