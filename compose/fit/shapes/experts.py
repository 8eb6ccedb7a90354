"""The families of primitives with a `learn` function. What labels propose is judged on other rows."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from compose.envs.problem import Problem
from compose.envs.rules import Rules
from compose.fit.shapes.copies import Rows
from compose.fit.shapes.families import Family, Fixed, Namer
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Const, Expression, Input, evaluate, fold
from compose.primitives.kinds import IMAGE, RECORDING, Array, Operand
from compose.primitives.learnt import fitted
from compose.primitives.matching import Matching
from compose.primitives.probe import check
from compose.primitives.schema import Field
from compose.primitives.spec import Primitive, printing_to_stderr

_FOLDS = 5
_MOST_SHAPES, _MOST_CALLS, _SETTINGS = 200, 64, 4  # from one `learn`; on other inputs; of each parameter


def suits(slot: Operand, field: Field) -> bool:
    tagged = slot.tag == field.tag or (slot.tag is None and field.tag != RECORDING)
    return field.shape == slot.shape and tagged and slot.column in (None, field.name)


def plain_reductions(rules: Rules, vector: Expression) -> list[Apply]:
    """Each primitive that takes only a vector, and gives a number."""
    specs = (spec for spec in rules.primitives if len(spec.arguments) == 1 and spec.result.shape == "scalar")
    return [Apply(spec, (vector,)) for spec in specs if spec.operands[0].shape == "vector"]


class Proposal(NamedTuple):
    """A call with its shape, and the primitive that reduces it if it gives a vector."""

    call: Apply
    learnt: Any
    reducer: Primitive | None

    def __call__(self, name: Namer) -> Expression:
        term = Apply(name(self.call.primitive, self.learnt), self.call.arguments)
        return Apply(self.reducer, (term,)) if self.reducer else term

    def values(self, inputs: dict[str, Array]) -> Array:
        return evaluate(self(_unnamed), inputs)


def _unnamed(parent: Primitive, learnt: Any, channels: int = 1) -> Primitive:
    return fitted(parent, parent.name, learnt, channels)


@dataclass
class Lesson:
    """One call of a primitive that has yet to learn its shape."""

    call: Apply
    reducers: Sequence[Primitive | None]
    rng: np.random.Generator

    def __post_init__(self) -> None:
        spec = self.call.primitive
        assert spec.learner
        self.learn: Callable[..., Any] = spec.learner.learn
        slots = list(inspect.signature(self.learn).parameters.values())[len(spec.operands) :]
        given = {
            slot.name: getattr(item, "value", None)
            for slot, item in zip(spec.arguments, self.call.arguments, strict=True)
        }
        offered = {"rng": self.rng} | {slot.name: given[slot.name] for slot in spec.parameters}
        self.options = {slot.name: offered[slot.name] for slot in slots if slot.name in offered}
        others = (
            slot for slot in slots if slot.name not in offered and slot.kind == slot.POSITIONAL_OR_KEYWORD
        )
        self.labels = next((slot.name for slot in others if slot.default in (slot.empty, None)), None)

    def proposals(self, inputs: dict[str, Array], labels: Array) -> list[Proposal]:
        spec, operands = self.call.primitive, []
        for slot, argument in zip(spec.arguments, self.call.arguments, strict=True):
            if isinstance(slot, Operand):
                x = evaluate(argument, inputs).copy()
                operands.append(x.reshape(len(x), isqrt(x.shape[1]), -1) if slot.tag == IMAGE else x)
        try:
            with printing_to_stderr():
                found = self.learn(*operands, **self.options, **{self.labels: labels} if self.labels else {})
                shapes = list(islice(found, _MOST_SHAPES)) if isinstance(found, Iterator) else [found]
        except Exception as error:
            raise ComposeError(
                f"Primitive {spec.name!r} could not learn from {len(labels)} rows: "
                f"{type(error).__name__}: {error}"
            ) from error
        if not shapes:
            raise ComposeError(
                f"Primitive {spec.name!r} learnt no shape from {len(labels)} rows. Yield at least one."
            )
        return [Proposal(self.call, shape, reducer) for shape in shapes for reducer in self.reducers]

    def best(self, inputs: dict[str, Array], labels: Array) -> tuple[Proposal, Array]:
        """The proposal whose values follow the labels most closely, with those values."""
        found = [(proposal, proposal.values(inputs)) for proposal in self.proposals(inputs, labels)]
        return max(found, key=lambda pair: abs(_correlation(pair[1], labels)))

    def cross_fitted(self, rows: Rows, labels: Array) -> tuple[Proposal, Array]:
        """The shape that all the real rows teach, and each row's value under one that its fold did not."""
        order = np.lexsort((self.rng.random(rows.real), labels))
        folds, values = (np.argsort(order) % _FOLDS)[rows.parents], np.zeros(len(rows))
        final, own = self.best(_part(rows, np.arange(rows.real)), labels)
        for number in range(min(_FOLDS, rows.real)):
            train, held = np.flatnonzero(folds[: rows.real] != number), np.flatnonzero(folds == number)
            proposal, known = self.best(_part(rows, train), labels[train])
            sign = -1 if _correlation(known, own[train]) < 0 else 1  # a direction has none of its own
            values[held] = sign * (proposal.values(_part(rows, held)) - _mean(known)) + _mean(own[train])
        return final, values


def _part(rows: Rows, chosen: Array) -> dict[str, Array]:
    return {name: values[chosen] for name, values in rows.inputs.items()}


def _mean(values: Array) -> float:
    return float(values[np.isfinite(values)].mean())


def _correlation(values: Array, others: Array) -> float:
    known = np.isfinite(values) & np.isfinite(others)
    return float(np.nan_to_num(np.corrcoef(values[known], others[known])[0, 1])) if known.sum() > 2 else 0.0


def own_families(
    spec: Primitive, rules: Rules, problem: Problem, rows: Rows, rng: np.random.Generator
) -> Iterator[Family]:
    choices: list[list[Expression]] = [
        [Input(field.name) for field in problem.schema.fields if suits(slot, field)]
        if isinstance(slot, Operand)
        else list(map(Const, slot.grid(_SETTINGS)))
        for slot in spec.arguments
    ]
    classes = [own for own in problem.likelihood.shares > 0.5 if 2 <= own.sum() <= len(own) - 2]
    for arguments in islice(product(*choices), _MOST_CALLS):
        call = Apply(spec, arguments)
        reducers = [
            term.primitive
            for term in plain_reductions(rules, call)
            if term.primitive.operands[0].tag in (None, spec.result.tag)
            and not term.primitive.operands[0].column
        ]
        lesson = Lesson(call, reducers if spec.result.shape == "vector" else [None], rng)
        if not lesson.reducers or (lesson.labels and not classes):
            continue
        if lesson.labels:
            proposals, values = zip(*(lesson.cross_fitted(rows, own) for own in classes), strict=True)
        else:
            proposals = tuple(lesson.proposals(_part(rows, np.arange(rows.real)), np.zeros(rows.real)))
            values = tuple(proposal.values(dict(rows.inputs)) for proposal in proposals)
        width = max(rules.kind(argument).width for argument in arguments)
        check(_unnamed(spec, proposals[0].learnt), width)
        yield Fixed(spec.name, np.array(values), proposals, proposals[0](_unnamed).size)


def taught(expression: Expression, problem: Problem, name: Namer) -> Expression:
    """A term that the user typed, with each shape in it learnt from all the rows and the last class."""
    inputs, labels = dict(problem.inputs), problem.likelihood.shares[-1] > 0.5

    def visit(node: Expression, arguments: list[Expression]) -> Expression:
        if not isinstance(node, Apply):
            return node
        call, learner = Apply(node.primitive, tuple(arguments)), node.primitive.learner
        if not learner:
            return call
        if isinstance(learner.learn, Matching):
            raise ComposeError(
                f"Only a search can fit {node.primitive.name!r}, so a typed term cannot call it."
            )
        lesson = Lesson(call, [None], np.random.default_rng(0))
        if node.primitive.result.shape == "vector":
            return lesson.proposals(inputs, labels)[0](name)
        return lesson.best(inputs, labels)[0](name)

    return fold(expression, visit)
