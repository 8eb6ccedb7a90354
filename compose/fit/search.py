"""From a table to a model: the schema, the search and the finishing step."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from math import inf
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from compose.agents.base import make_agent
from compose.envs.board import Board
from compose.envs.grammar import Grammar
from compose.envs.infer import infer_schema, vector_columns, with_recordings
from compose.envs.likelihoods import Binary, Likelihood, Multinomial, Ordinal
from compose.envs.problem import Problem
from compose.fit import magnitudes
from compose.fit.clock import Clock
from compose.fit.copies import originals
from compose.fit.explore import Findings, explore
from compose.fit.finish.choose import ROWS, as_stated, finish
from compose.fit.finish.project import Step
from compose.fit.finish.terms import Candidate, candidates
from compose.fit.labels import check_weights, encode_labels, stated_order
from compose.fit.settings import Settings as Settings
from compose.fit.shapes.course import Course
from compose.fit.shapes.experts import taught
from compose.fit.shapes.programs import Names
from compose.fit.verdicts import verdicts
from compose.model import Frontier, Model
from compose.primitives.axes import parse_in_units
from compose.primitives.errors import ComposeError, ComposeWarning
from compose.primitives.expression import Apply, Const, Expression, input_names, nodes, summands
from compose.primitives.kinds import Array
from compose.primitives.library import Library
from compose.primitives.probe import quietly
from compose.primitives.program import Program, Term
from compose.primitives.schema import Schema, as_frame, match_name
from compose.primitives.spec import Primitive
from compose.primitives.values import read_gaps
from compose.tables.screen import screen

Progress = Callable[[float], None]

# The least share of its effort that a search gets beside learnt shapes: with built-ins alone, and otherwise.
_LEAST_HOPE = {False: 0.01, True: 0.1}
_PAID = 3.0  # nats beyond its charge, for a searched term to join the shapes


class LeftOutWarning(ComposeWarning):
    """A column is no input, because it would mislead."""


@dataclass(frozen=True)
class SearchReport:
    """What a fit did."""

    candidates: int = 0  # scored
    expansions: int = 0  # states whose moves were scored
    seconds: float = 0.0
    interrupted: bool = False  # by Ctrl-C or the time limit
    found: bool = False  # False if nothing predicted better than chance
    left_out: Mapping[str, str] = field(default_factory=dict)  # columns, each with the reason
    verdicts: Mapping[str, str] = field(
        default_factory=dict
    )  # why each expert's function was kept or dropped
    tree: Any = field(default=None, repr=False)  # MCTS's tree, from the game that found the best term
    copies: int = 0  # rows that were set aside as copies of others


def fit(
    table: Any,
    labels: Any,
    settings: Settings,
    weight: Any = None,
    positive: Any = None,
    progress: Progress | None = None,
    clock: Clock | None = None,
) -> tuple[Model, SearchReport]:
    """Fit labels of two or more classes. Weights are relative; a row of weight 0 is left out."""
    began, frame, order = time.time(), as_frame(table), stated_order(labels, settings.order)
    weight = check_weights(weight, len(frame))
    codes, classes = encode_labels(labels, weight, positive, order)
    if not weight.all():
        frame, codes, weight = frame[weight > 0], codes[weight > 0], weight[weight > 0]
    columns, (frame, left_out) = frame.columns.tolist(), _screened(frame, settings)
    firsts, groups, sizes = np.unique(originals(frame, codes), return_inverse=True, return_counts=True)
    if copies := len(frame) - len(firsts):
        codes, weight = codes[firsts], np.bincount(groups, weight) / sizes
        frame, more = _screened(frame.iloc[firsts], settings)  # an id that was copied too shows only now
        left_out |= more
    # Rescale to the effective number of rows, so that large or tiny weights are not taken for evidence.
    weight = weight / weight.max()
    weight *= weight.sum() / (weight @ weight)
    likelihood = _likelihood(codes, len(classes), weight, order is not None)
    model, report = _fit(frame, likelihood, settings, began, progress, clock or Clock())
    name = getattr(labels, "name", None)
    target = name if isinstance(name, str) else model.target
    model = replace(model, classes=classes, target=target, facts={"columns": columns})
    return model, replace(report, left_out=left_out, copies=copies)


def fit_soft(
    table: Any, probability: Any, weight: Any, settings: Settings, offset: Any = None
) -> tuple[Model, SearchReport]:
    """Fit probabilities. Each weight counts as that many rows; `offset` is log-odds known beforehand."""
    began, frame = time.time(), as_frame(table)
    weight = check_weights(weight, len(frame))
    target = np.array(probability, dtype=np.float64)
    known = np.zeros(len(frame)) if offset is None else np.array(offset, dtype=np.float64)
    if not (target.shape == known.shape == weight.shape and np.isfinite(known).all()):
        raise ComposeError("Give one probability, and one finite offset if any, for each row.")
    if not ((target >= 0) & (target <= 1)).all():
        raise ComposeError("Soft targets must be probabilities from 0 to 1.")
    used = weight > 0
    kept, left_out = _screened(frame if used.all() else frame[used], settings)
    model, report = _fit(
        kept, Binary(target[used], weight[used], known[used]), settings, began, None, Clock()
    )
    return replace(model, facts={"columns": frame.columns.tolist()}), replace(report, left_out=left_out)


def refit(model: Model, formula: str, table: Any, labels: Any) -> Model:
    """The model with this formula's terms instead, and their weights fitted to the labels."""
    frame = as_frame(table)
    expressions = _summands(formula, model.library, model.schema)
    schema = model.schema.only(input_names(*expressions))
    codes, ordered = pd.Index(model.classes).get_indexer(np.asarray(labels).ravel()), model.link == "ordinal"
    if len(codes) != len(frame) or (codes < 0).any():
        raise ComposeError(f"Give one label for each row, from the model's classes {model.classes.tolist()}.")
    if ordered and len(set(codes)) < len(model.classes):
        raise ComposeError(f"The cut points need rows of every class: {model.classes.tolist()}.")
    likelihood = _likelihood(codes, len(model.classes), np.ones(len(frame)), ordered)
    with quietly():
        new = _stated(expressions, Problem.of(schema, schema.read(frame), likelihood), model.library)
    # Programs that were fitted one against the rest do not mix with a softmax.
    old = zip(*model.frontiers, strict=True) if likelihood.link == model.link else ()
    steps = {max(point.size for point in step): step for step in [*old, new]}
    return replace(
        model,
        programs=tuple(point.program for point in new),
        frontiers=_frontiers([steps[size] for size in sorted(steps)]),
        library=model.library.with_shapes(_shapes([new])),
        link=likelihood.link,
        facts=model.lasting_facts(("columns",)),
    )


def _stated(terms: Sequence[Expression], problem: Problem, library: Library) -> Step:
    names = Names([*library, *problem.schema.by_name])
    return as_stated([taught(term, problem, names) for term in terms], problem)


def _likelihood(codes: Array, classes: int, weight: Array, ordered: bool) -> Likelihood:
    if classes == 2:
        return Binary(1.0 * codes, weight, np.zeros(len(codes)))
    family = Ordinal if ordered else Multinomial
    return family(1.0 * (np.arange(classes)[:, None] == codes), weight, np.zeros(len(codes)))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _fit(
    frame: pd.DataFrame,
    likelihood: Likelihood,
    settings: Settings,
    began: float,
    progress: Progress | None,
    clock: Clock,
) -> tuple[Model, SearchReport]:
    """A model of the classes 0, 1, ..."""
    library = Library(settings.primitives)
    schema = infer_schema(frame, settings.vectors, settings.columns, library)
    problem = Problem.of(schema, schema.read(frame), likelihood)
    if likelihood.outputs > 1 and any(entry.direction for entry in schema.fields):
        text = "Directions are ignored, since these classes have no order to rise through. State their order."
        warnings.warn(text, ComposeWarning, stacklevel=5)
    # Small matrices gain nothing from threads, and one thread gives the same sums everywhere.
    with clock.catching_interrupt(), _thread_pools().limit(limits=1, user_api="blas"), quietly():
        if settings.formula is None:
            steps, grammar, found = _search(problem, library, settings, began, progress, clock)
        else:
            steps, found = [_stated(_summands(settings.formula, library, schema), problem, library)], None
    model = Model(
        np.arange(len(likelihood.shares)),
        tuple(point.program for point in steps[-1]),
        _frontiers(steps),
        schema,
        library.with_shapes(_shapes(steps)),
        link=likelihood.link,
        complete=tuple(name for name in schema.columns if not read_gaps(frame[name]).any()),
    )
    return model, SearchReport(
        candidates=found.candidates if found else 0,
        expansions=found.expansions if found else 0,
        seconds=time.time() - began,
        interrupted=bool(found and found.interrupted),
        found=any(program.terms for program in model.programs),
        verdicts=verdicts(model, grammar, found) if found else {},
        tree=found.tree if found else None,
    )


def _search(
    problem: Problem,
    library: Library,
    settings: Settings,
    began: float,
    progress: Progress | None,
    clock: Clock,
) -> tuple[list[Step], Grammar, Findings]:
    schema, agent = problem.schema, make_agent(settings.agent)
    names = Names([*library, *schema.by_name])
    required = [
        taught(term, problem, names) for term in _distinct(_parsed(settings.required, library, schema))
    ]
    # Every primitive that learns is tried anyway, and its own rows must not vouch for it as a hint.
    hints = [hint for hint in _parsed(settings.hints, library, schema) if not _learns(hint)]
    needed = Program(0.0, tuple(Term(1.0, item) for item in required)).size
    if needed > (settings.max_nodes or inf):
        raise ComposeError(f"The required terms need {needed} nodes, but max_nodes is {settings.max_nodes}.")
    stated = _distinct([*required, *hints, *chain.from_iterable(map(summands, hints))])
    prior = getattr(agent, "prior", None)
    grammar = Grammar(schema, library, stated, settings.primitive_costs, settings.forbid, prior)
    seed = int(
        np.random.default_rng().integers(2**32) if settings.random_state is None else settings.random_state
    )
    factors = magnitudes.factors(problem.inputs, {*input_names(*grammar.hints), *grammar.bound_inputs})
    rescaled = {name: problem.inputs[name] * factor for name, factor in factors.items()}
    scaled, rng = replace(problem, inputs={**problem.inputs, **rescaled}), np.random.default_rng(seed)
    clock.deadline = began + 0.9 * (settings.time_limit or inf)  # the rest is for the finish
    course = None
    if any(spec.name not in grammar.unusable for spec in grammar.learners):
        course = Course(problem, grammar, required, settings, clock, rng)
        # An expert's own functions get their search however well the shapes do.
        own = any(spec.name in library and spec.name not in library.origins for spec in grammar.primitives)
        if course.unbeatable and not own:
            unsearched = Findings([], [], [], [], course.candidates, 0, None, clock())
            return course.frontier(names), grammar, unsearched
        settings = replace(settings, effort=settings.effort * max(course.hope, _LEAST_HOPE[own]))
    found = explore(Board(scaled.sample(Board.ROWS, rng), grammar), agent, settings, rng, clock, progress)
    offered = candidates(found, required, grammar, scaled.sample(ROWS, rng))
    listed = [_in_own_units(item, factors) for item in offered]
    steps = finish(listed, len(required), problem, settings.max_nodes, rng)
    if course and course.beats(steps[-1]):
        course.admit(
            [magnitudes.in_own_units(item.term, factors) for item in found.ranked if item.score > _PAID]
        )
        steps = course.frontier(names)
    elif course:  # two lenient tests against chance would pass too many random labels between them
        steps = [step for step in steps if step is steps[0] or not course.doubts(step)]
    return steps, grammar, found


def _in_own_units(item: Candidate, factors: Mapping[str, float]) -> Candidate:
    return item._replace(expression=magnitudes.in_own_units(item.expression, factors)) if factors else item


def _screened(frame: pd.DataFrame, settings: Settings) -> tuple[pd.DataFrame, dict[str, str]]:
    """The columns that will not mislead, and why the others were left out."""
    names = frame.columns.tolist()
    if not names:
        raise ComposeError("The table has no column to learn from, besides the target.")
    vectors = vector_columns(names, settings.vectors)
    facts = {match_name(name, [*vectors, *names]): fact for name, fact in (settings.columns or {}).items()}
    stated = {
        name: fact if isinstance(fact, Mapping) else getattr(fact, "__dict__", {})
        for name, fact in facts.items()
    }
    codes = [name for name, fact in stated.items() if fact.get("category") or fact.get("order") is not None]
    frame = with_recordings(frame, facts, Library(settings.primitives))
    left_out = screen(frame, [*facts, *chain.from_iterable(vectors.values())], codes)
    for name, reason in left_out.items():
        advice = f"To use it all the same, pass columns={{{name!r}: Column()}}."
        warnings.warn(f"Column {name!r} is left out: {reason}. {advice}", LeftOutWarning, stacklevel=5)
    return frame.drop(columns=list(left_out)) if left_out else frame, left_out


def _summands(formula: str, library: Library, schema: Schema) -> list[Expression]:
    return _distinct(summands(*_parsed(formula, library, schema)))


def _parsed(formulas: Sequence[str] | str | None, library: Library, schema: Schema) -> list[Expression]:
    texts = [formulas] if isinstance(formulas, str) else formulas or ()
    return [parse_in_units(text, library.primitives, schema) for text in texts]


def _distinct(terms: Iterable[Expression]) -> list[Expression]:
    return list(dict.fromkeys(term for term in terms if not isinstance(term, Const)))


def _learns(term: Expression) -> bool:
    return any(isinstance(node, Apply) and node.primitive.learner for node in nodes(term))


def _shapes(steps: Sequence[Step]) -> list[Primitive]:
    calls = nodes(*(term for step in steps for point in step for term in point.program.expressions))
    return [call.primitive for call in calls if isinstance(call, Apply) and call.primitive.parent]


def _frontiers(steps: Sequence[Step]) -> tuple[Frontier, ...]:
    return tuple(map(Frontier, zip(*steps, strict=True)))
