"""What the search found, as a table of standardised values. Nothing else here knows how it searches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from compose.envs.board import Board
from compose.envs.grammar import THRESHOLD_CHARGE, Grammar
from compose.envs.problem import Problem
from compose.envs.scoring.finalists import core as core
from compose.envs.scoring.finalists import judge
from compose.fit.conditions import exact_conditions
from compose.fit.explore import Findings
from compose.fit.finish.resolution import PROBES, only_rounding, with_probes
from compose.primitives.expression import (
    Apply,
    Const,
    Expression,
    evaluate,
    evaluate_all,
    input_names,
    is_flag,
    nodes,
)
from compose.primitives.kinds import Array
from compose.primitives.operators import ADD, SUBTRACT
from compose.primitives.program import TERM_OVERHEAD

_CHUNK_VALUES = 2**21
_MOST_UNDEFINED = 0.25  # of the rows; past this a term is mostly its average
_FEW_GAPS = 20  # fewer are seldom more than slips, so a term on them must be proven
_CONFIRMED = 12  # finalists that are tuned again on a large table


class Source(NamedTuple):
    """A scalar that terms reshape and combine: a column, a category, a vector's reduction or a hint."""

    expression: Expression
    charge: float
    stated: bool


class Candidate(NamedTuple):
    expression: Expression
    charge: float  # nats: minus the log of its prior probability
    sources: tuple[Source, ...]
    simple: bool = False  # a game can start with it, so the labels hardly picked it
    box: bool = False
    stated: bool = False  # a hint, a required term, or a primitive bound to columns
    gain: float = -np.inf  # nats on its own, if the search tuned it
    exact: bool = False  # one of a few conditions that decide every label between them

    def merged(self, twin: Candidate) -> Candidate:
        """With what is known of a term that has the same values."""
        return self._replace(gain=max(self.gain, twin.gain), exact=self.exact or twin.exact)


def candidates(
    found: Findings, required: Sequence[Expression], grammar: Grammar, problem: Problem
) -> list[Candidate]:
    """The required terms, then all that the search offers. `problem` has the rows that will choose."""
    finalists, simple, boxes = found.ranked, dict.fromkeys(found.simple), set(found.boxes)
    if problem.rows > Board.ROWS:  # more rows than nominated the finalists
        board = Board(problem, grammar)
        judged = (judge(board, item.term, board.given()) for item in finalists[:_CONFIRMED])
        finalists = list(filter(None, judged))
    tuned = {}
    for finalist in finalists:
        tuned[finalist.rule] = (finalist.charge + THRESHOLD_CHARGE, finalist.rule_gain)
        tuned[finalist.term] = (finalist.charge, finalist.term_gain)
    offered = [*simple, *tuned, *found.deep]
    sources, gaps = (
        _source_finder(grammar),
        (item.name for item in problem.schema.fields if item.role == "gap"),
    )
    if rare := {name for name in gaps if problem.inputs[name].sum() < _FEW_GAPS}:
        simple = {item: None for item in simple if grammar.stated(item) or rare.isdisjoint(input_names(item))}

    def described(item: Expression) -> Candidate:
        charge, gain = tuned.get(item) or (grammar.charge(item), -np.inf)
        return Candidate(
            item, charge, sources(item), item in simple, item in boxes, grammar.stated(item), gain
        )

    exact = dict.fromkeys(exact_conditions(problem))
    return [
        described(item)._replace(exact=item in exact) for item in dict.fromkeys([*required, *offered, *exact])
    ]


def _source_finder(grammar: Grammar) -> Callable[[Expression], tuple[Source, ...]]:
    @cache
    def sources(node: Expression) -> tuple[Source, ...]:
        stated = grammar.stated(node)
        if (
            isinstance(node, Apply)
            and not stated
            and all(s.shape != "vector" for s in node.primitive.operands)
        ):
            parts = [sources(argument) for argument in node.arguments if not isinstance(argument, Const)]
            return parts[0] if len(parts) == 1 else tuple(dict.fromkeys(sum(parts, ())))
        return (Source(node, grammar.charge(node), stated),)

    return sources


@dataclass(frozen=True)
class Terms:
    """Each array has one entry a term. `Candidate` describes most."""

    expressions: list[Expression]
    values: Array  # float32 (terms, rows), of weighted mean 0 and variance 1; an undefined value counts as 0
    sizes: Array  # the nodes that it adds to a program
    charges: Array
    signs: Array  # the sign that a stated direction demands of the weight, or 0
    simple: Array
    boxes: Array
    stated: Array
    tuned_gains: Array
    exact: Array
    sources: list[Source]
    uses: Array  # (most sources, terms): indices into `sources`, padded with -1
    bare: Array  # for each source and for the padding, the term that is just that source, or -1
    sums: Array  # True for a sum or a difference of several sources
    steps: Array  # True for a comparison
    kurtoses: Array  # large for a term that rests on a few outlying rows

    def __len__(self) -> int:
        return len(self.expressions)


def standardise(values: Array, weight: Array) -> tuple[Array, Array]:
    """In place. Returns each line's mean and deviation; the deviation is 0 for a constant line."""
    share = weight / weight.sum()
    means = values @ share
    for line in np.flatnonzero(~np.isfinite(means)):
        known = np.isfinite(values[line])
        means[line] = np.average(values[line, known], weights=share[known]) if known.any() else 0.0
        values[line, ~known] = means[line]
    values -= means[:, None]
    # Dividing by the largest value first keeps the squares within range, whatever the units.
    peaks = np.maximum(values.max(axis=1), -values.min(axis=1))
    varied = peaks > 1e-13 * np.abs(means)
    values *= np.where(varied, 1 / peaks, 0.0)[:, None]
    deviations = np.sqrt(np.einsum("tn,tn,n->t", values, values, share))
    values *= np.where(varied, 1 / deviations, 0.0)[:, None]
    return means, np.where(varied, deviations * peaks, 0.0)


def tabulate(offered: Sequence[Candidate], required: int, problem: Problem) -> Terms:
    """The `required` first terms and the usable rest. Of two equal up to scale, the shorter stays."""
    others = sorted(offered[required:], key=lambda item: 0 if item.stated else item.expression.size)
    listed = [*offered[:required], *others]
    values, usable, signatures = _standardised([item.expression for item in listed], problem)
    directed = {field.name: field.direction for field in problem.schema.fields if field.direction}
    directed = directed if problem.likelihood.outputs == 1 else {}
    signs = dict.fromkeys(range(required), 0)  # of the terms that stay
    firsts = dict(zip(signatures, range(required), strict=False))
    for index in usable:
        item = listed[index]
        if (twin := firsts.get(signatures[index])) is not None:
            listed[twin] = listed[twin].merged(item)
        elif (sign := _demanded_sign(item.expression, problem, directed) if directed else 0) is not None:
            signs[index], firsts[signatures[index]] = sign, index
    kept = [listed[index] for index in signs]
    numbers: dict[Source, int] = {}
    uses = np.full((max((len(item.sources) for item in kept), default=1) + 1, len(kept)), -1)
    for index, item in enumerate(kept):
        for place, source in enumerate(item.sources):
            uses[place, index] = numbers.setdefault(source, len(numbers))
    places = {item.expression: index for index, item in enumerate(kept)}
    values, share = values[list(signs)], (problem.weight / problem.weight.sum()).astype(np.float32)
    return Terms(
        [item.expression for item in kept],
        values,
        sizes=np.array([item.expression.size + TERM_OVERHEAD for item in kept], np.float32),
        charges=np.array([item.charge for item in kept]),
        signs=np.array(list(signs.values()), np.float32),
        simple=np.array([item.simple for item in kept], bool),
        boxes=np.array([item.box for item in kept], bool),
        stated=np.array([item.stated for item in kept], bool),
        tuned_gains=np.array([item.gain for item in kept]),
        exact=np.array([item.exact for item in kept], bool),
        sources=list(numbers),
        uses=uses,
        bare=np.array([*(places.get(source.expression, -1) for source in numbers), -1]),
        sums=np.array([_is_sum(item.expression) for item in kept], bool) & (uses[1] >= 0),
        steps=np.array(
            [isinstance(item.expression, Apply) and is_flag(item.expression) for item in kept], bool
        ),
        kurtoses=(np.square(values**2) @ share).clip(1).astype(np.float64),
    )


def _is_sum(expression: Expression) -> bool:
    return isinstance(expression, Apply) and expression.primitive in (ADD, SUBTRACT)


def _standardised(
    expressions: Sequence[Expression], problem: Problem
) -> tuple[Array, list[int], list[float]]:
    """The values, the indices of the usable terms, and a number that is equal for terms equal up to scale."""
    values = np.empty((len(expressions), problem.rows), np.float32)
    usable: list[int] = []
    signatures: list[float] = []
    inputs, step = with_probes(problem.inputs, problem.rows), max(_CHUNK_VALUES // problem.rows, 1)
    for start in range(0, len(expressions), step):
        chunk = expressions[start : start + step]
        probed = evaluate_all(chunk, inputs, problem.rows + PROBES)
        exact, spurious = probed[:, : problem.rows], only_rounding(probed)
        undefined = (1 - np.isfinite(exact).mean(axis=1)).tolist()
        varied = np.flatnonzero((standardise(exact, problem.weight)[1] > 0) & ~spurious).tolist()
        usable += [
            start + line for line in varied if not undefined[line] or _excused(chunk[line], undefined[line])
        ]
        values[start : start + step] = exact
        signatures += np.abs(exact @ np.cos(np.arange(problem.rows) ** 2.0)).round(7).tolist()
    return values, usable, signatures


def _excused(expression: Expression, undefined: float) -> bool:
    """An expert's function may decline a few rows. A log of zero is just a poor term."""
    experts = any(isinstance(node, Apply) and not node.primitive.general for node in nodes(expression))
    return experts and undefined <= _MOST_UNDEFINED


def _demanded_sign(expression: Expression, problem: Problem, directed: dict[str, int]) -> int | None:
    """Sweep each directed column across and past its range. None if no weight could keep the directions."""
    names = input_names(expression)
    rows = np.linspace(0, problem.rows - 1, min(problem.rows, 256)).astype(np.intp)
    signs: set[int] = set()
    for name in (name for name in names if name in directed):
        field = problem.schema.by_name[name]
        low, high = field.low[0], field.high[0]
        below = low - (high - low) if low <= 0 else low / 4
        sweep = np.union1d(np.linspace(below, 2 * high - low, 25), problem.inputs[name][rows[::8]])
        inputs = {other: np.concatenate([problem.inputs[other][rows]] * len(sweep)) for other in names}
        inputs[name] = sweep.repeat(len(rows))
        steps = np.diff(evaluate(expression, inputs).reshape(len(sweep), -1), axis=0) * directed[name]
        if not np.isfinite(steps).all():
            return None
        signs |= {sign for sign in (1, -1) if (sign * steps > 0).any()}
    return None if len(signs) > 1 else sum(signs)
