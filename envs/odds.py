"""How likely each primitive of one library is, after the steps that made its operand."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from compose.envs.building_blocks import steps_in
from compose.envs.prior import DOUBT, Prior, log_odds, main_operand
from compose.envs.traits import reads_vectors, traits
from compose.primitives.expression import Apply, Expression
from compose.primitives.kinds import Array
from compose.primitives.spec import Primitive

Steps = tuple[Primitive, ...]  # those that made an operand, the last first; () for an input

DOMAINS = ("scalar", "curve", "recording")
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
        self.domain = DOMAINS[vectors * (1 + (max(widths, default=0) >= _RECORDING))]
        self.learnt = bool(self.rivals) and any(cue.startswith(f"{self.domain}:") for cue in prior.weights)
        self._memory = _VECTOR_MEMORY if vectors else 1
        self._forecasts: dict[Steps | None, tuple[Array, Array, Array]] = {}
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
        return self._forecast(steps)[2]

    def _forecast(self, steps: Steps | None) -> tuple[Array, Array, Array]:
        """The belief in each set of weights, each one's shares, and the shares that they give together."""
        if steps not in self._forecasts:
            cues, by_rival, again = self._table
            rows = [cues[cue] for cue in self.cues(steps) if cue in cues]
            odds = by_rival[rows].sum(axis=0)  # (sets, rivals)
            played = [self.places[step.name] for step in steps or () if step.name in self.places]
            odds[:, played] += again[rows].sum(axis=0)
            learnt = self.flat * np.exp(odds - odds.max(axis=1, keepdims=True))
            each = DOUBT * self.flat + (1 - DOUBT) * learnt / learnt.sum(axis=1, keepdims=True)
            belief = np.ones(len(each))
            if self.prior.hedges and steps and steps[0].name in self.places:
                before, foreseen, _ = self._forecast(steps[1:])
                belief = before * foreseen[:, self.places[steps[0].name]]
            self._forecasts[steps] = belief, each, belief @ each / belief.sum()
        return self._forecasts[steps]

    @cached_property
    def _table(self) -> tuple[dict[str, int], Array, Array]:
        """The cues' rows. By cue and set, the weights summed for each rival, and that of playing it again."""
        sets = (self.prior.weights, *self.prior.hedges)
        cues = [*dict.fromkeys(cue for own in sets for cue in own if cue.startswith(f"{self.domain}:"))]
        table = np.stack([log_odds(own, cues, [*self.moves(None), ("again",)]) for own in sets], axis=1)
        return {cue: row for row, cue in enumerate(cues)}, table[..., :-1], table[..., -1:]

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
