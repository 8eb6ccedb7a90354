"""The shapes' part in a fit: teach before the search, say how much that leaves it, and imitate after it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress, groupby
from math import inf

import numpy as np

from compose.envs.grammar import Grammar
from compose.envs.problem import Problem
from compose.fit.finish.project import Step
from compose.fit.settings import Settings
from compose.fit.shapes.copies import has_shape, is_image, with_copies
from compose.fit.shapes.experts import own_families, plain_reductions, suits
from compose.fit.shapes.families import Family, Fixed, Namer
from compose.fit.shapes.programs import Names, Writer
from compose.fit.shapes.sliding import MODES, sliding_families
from compose.fit.shapes.student import Student, picked
from compose.fit.shapes.teacher import grouped, teach
from compose.fit.shapes.whole import Likeness, Recordings, Template
from compose.primitives.expression import Apply, Expression, Input, Level, evaluate_all, input_names
from compose.primitives.kinds import IMAGE
from compose.primitives.matching import Matching
from compose.primitives.spec import Primitive

_REAL_ROWS, _ALL_ROWS = 1500, 1000  # the most real ones, and the least with their copies
_VALUES = 2**25  # of the real rows: long recordings leave room for fewer
_DRAWN = 40  # shapes of each primitive at the finest step, for one channel
_WIDEST = 3  # times as many
_WHOLE = {Matching.TEMPLATE: Template, Matching.LIKENESS: Likeness}
_LONGEST_WHOLE = 20_000  # values of one shape; a model file has room for a hundred such
_PROBES, _ROUNDING = 32, 1e-4  # rows, and the share of their spread by which they are moved
_LEVELS = 12  # of a category

# In nats. The labels' own are those of the fit with no term.
_CONVINCING = 3.5  # that the teacher must gain on left-out rows; random labels give this in one fit of twenty
_CONFIRMING = 1.0  # the same, where the search's own test against chance has passed too
_PLAINNESS = 0.15  # of the labels' own: what a formula without shapes may lose, and still be preferred
_CHEAPEST_LAW = 15.0  # the least that a searched formula takes, with its charges, to describe two classes
_HOPE = 8  # the search's share of its effort is that of the nats which the teacher leaves, to this power


class Course:
    """The teacher of one fit, and the terms that its student may use. `halted` says whether time is up."""

    def __init__(
        self,
        problem: Problem,
        grammar: Grammar,
        required: Sequence[Expression],
        settings: Settings,
        halted: Callable[[], bool],
        rng: np.random.Generator,
    ) -> None:
        self.room, costs = (settings.max_nodes or inf) - 1, settings.primitive_costs or {}
        # More shapes and copies pay only where a formula has room for many, or where time is no object.
        breadth = float(np.clip((settings.effort * max(self.room / 49, 1)) ** 0.5, 0.5, _WIDEST))
        most, self._drawn = _VALUES // sum(field.width for field in problem.schema.fields), breadth * _DRAWN
        self.whole, self.problem = problem, problem.sample(min(max(most, 100), _REAL_ROWS), rng)
        self.grammar, self.rng, real = grammar, rng, self.problem.rows
        rows = min(round(breadth**0.5 * _ALL_ROWS), most // 4)
        self.rows = with_copies(self.problem, max(rows - real, real // 2), rng)
        self.required = [self._fixed("required", term) for term in required]
        self.families: list[Family] = [*self.required, *self._plain(required)]
        for family in self._learnt():
            family.cost = costs.get(
                str(family.group[0] if isinstance(family.group, tuple) else family.group), 1.0
            )
            self.families.append(family)
            if halted():
                break
        self._groups = grouped(self.families, real)
        self.teacher = teach(self._groups, self.problem) if self._groups else None

    @property
    def candidates(self) -> int:
        return sum(len(family.drawn) for family in self.families)

    @property
    def _left(self) -> float:
        """The share of the labels' nats that the teacher leaves."""
        return self.teacher.loss / self.problem.null.loss if self.teacher else 1.0

    @property
    def _gain(self) -> float:
        return (1 - self._left) * self.problem.null.loss

    @property
    def convincing(self) -> bool:
        return self._gain > _CONVINCING

    @property
    def hope(self) -> float:
        """The share of its effort that a search deserves."""
        return self._left**_HOPE if self.convincing else 1.0

    @property
    def _bar(self) -> float:
        return (self._left + _PLAINNESS) * self.whole.null.loss

    @property
    def unbeatable(self) -> bool:
        """Whether no searched formula could pay its charges."""
        return self.convincing and self._bar < _CHEAPEST_LAW * (len(self.whole.likelihood.shares) - 1)

    def beats(self, step: Step) -> bool:
        """Whether the teacher knows something, and describes the labels more briefly than this result."""
        found = any(len(point.program.terms) > len(self.required) for point in step)
        if not found:
            return self.convincing
        return self._gain > _CONFIRMING and self._description(step) > self._bar

    def doubts(self, step: Step) -> bool:
        """Whether a search's result has not paid its charges, while the teacher sees nothing."""
        return self._gain <= 0 and self._description(step) > self.whole.null.loss

    def _description(self, step: Step) -> float:
        """The nats of the labels under these programs, and of their terms."""
        terms = {term for point in step for term in point.program.expressions[len(self.required) :]}
        return step[0].loss * float(self.whole.weight.sum()) + sum(map(self.grammar.charge, terms))

    def admit(self, terms: Sequence[Expression]) -> None:
        """Teach again, with terms that a search has found and that have paid their charges."""
        found = [self._fixed("found", term) for term in terms if not self._directed(term)]
        self.families += found
        self._groups += grouped(found, self.problem.rows)
        self.teacher = teach(self._groups, self.problem) if found else self.teacher

    def frontier(self, names: Names) -> list[Step]:
        assert self.teacher
        student, first = Student(self.families, self.problem.rows), [picked(f, 0) for f in self.required]
        chosen, goals = student.imitate(self.teacher, first, self.room)
        return Writer(self.teacher, goals, self.problem, names).frontier(chosen, len(first))

    def _fixed(self, group: str, term: Expression, sign: int = 0, share: float = 1.0) -> Fixed:
        values = evaluate_all([term], self.rows.inputs, len(self.rows))
        return Fixed(group, values, [partial(_itself, term)], term.size, sign, share)

    def _directed(self, term: Expression) -> bool:
        return any(self.problem.schema.by_name[name].direction for name in input_names(term))

    def _plain(self, required: Sequence[Expression]) -> Iterator[Family]:
        """The terms that no label picked: columns, hints, and the reductions that have no parameter."""
        grammar, single = self.grammar, self.problem.likelihood.outputs == 1
        for field in self.problem.schema.fields:
            if field.role == "category":
                levels, counts = np.unique(self.problem.inputs[field.name].astype(str), return_counts=True)
                common = filter(None, levels[np.argsort(-counts, kind="stable")[:_LEVELS]].tolist())
                yield from (self._fixed("columns", Level(field.name, level)) for level in common)
            elif field.role != "vector":
                yield self._fixed("columns", Input(field.name), field.direction * single)
            else:
                terms = list(filter(grammar.legal, plain_reductions(grammar, Input(field.name))))
                terms = self._beyond_rounding(terms, field.name)
                yield from (self._fixed("reductions", term, share=0.2) for term in terms)
        hints = (hint for hint in grammar.hints if hint not in required and not self._directed(hint))
        yield from (self._fixed("hints", hint) for hint in hints)

    def _beyond_rounding(self, terms: list[Apply], name: str) -> list[Apply]:
        """Not those that the last digits decide, as they do the mean of a standardised curve."""
        x = self.problem.inputs[name][:: self.problem.rows // _PROBES + 1]
        nudged = x + _ROUNDING * np.nanstd(x, axis=1, keepdims=True) * self.rng.standard_normal(x.shape)
        before, after = (np.nan_to_num(evaluate_all(terms, {name: each}, len(x))) for each in (x, nudged))
        return list(compress(terms, (after - before).std(axis=1) < 0.2 * before.std(axis=1)))

    def _learnt(self) -> Iterator[Family]:
        fields, matchings = list(filter(has_shape, self.problem.schema.fields)), {}
        for spec in self.grammar.learners:
            if spec.learner and isinstance(spec.learner.learn, Matching):
                matchings[spec] = spec.learner.learn
            else:
                yield from own_families(spec, self.grammar, self.problem, self.rows, self.rng)
        # The channels of one recording, or curves of one length, may also share one shape.
        for _, alike in groupby(fields, lambda field: (field.width, field.tag)):
            channels = list(alike)
            slots = {spec: spec.operands[0] for spec in matchings}
            own: dict[Primitive, Matching] = {
                spec: matchings[spec]
                for spec, slot in slots.items()
                if suits(slot, channels[0]) and (slot.tag == IMAGE) == is_image(channels[0])
            }
            sliding = {spec: matching for spec, matching in own.items() if matching in MODES}
            for field in channels:
                yield from sliding_families(
                    sliding, field, self.rows, int(self._drawn / len(fields) ** 0.5) + 1, self.rng
                )
            for some in [*([field] for field in channels), *[channels] * (len(channels) > 1)]:
                if own and len(some) * some[0].width <= _LONGEST_WHOLE:
                    whole = Recordings(some, self.rows)
                    yield from (_WHOLE[kind](spec, whole) for spec, kind in own.items() if kind in _WHOLE)


def _itself(term: Expression, name: Namer) -> Expression:
    return term
