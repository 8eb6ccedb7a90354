"""From a table to a model: schema, rounds of games, and the finishing step, for each class."""

from __future__ import annotations

import time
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
from compose.envs.infer import infer_schema, vector_columns
from compose.envs.problem import Problem
from compose.envs.rules import Rules
from compose.fit.clock import Clock
from compose.fit.finish.choose import finish
from compose.fit.finish.draft import Finished
from compose.fit.finish.weigh import Scales
from compose.fit.labels import check_weights, encode_labels
from compose.fit.rounds import explore
from compose.fit.settings import Settings as Settings
from compose.fit.verdicts import verdicts
from compose.model import Frontier, FrontierPoint, Model
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Const, Expression, input_names, summands
from compose.primitives.formula import parse, to_text
from compose.primitives.kinds import Array
from compose.primitives.library import Library
from compose.primitives.probe import quietly
from compose.primitives.program import Program, Term
from compose.primitives.schema import Schema, as_frame, match_name
from compose.tables.screen import screen

Progress = Callable[[float], None]


@dataclass(frozen=True)
class SearchReport:
    """What a fit did."""

    candidates: int  # scored, over all rounds and classes
    expansions: int  # states whose moves were scored
    seconds: float
    interrupted: bool  # by Ctrl-C or the time limit
    found: bool  # False if nothing predicted better than chance
    left_out: Mapping[str, str]  # columns, each with the reason
    verdicts: Mapping[str, str]  # why each of the expert's functions was kept or dropped
    tree: Any = field(default=None, repr=False)  # MCTS's tree, from the game that found the best term


def fit(
    table: Any,
    labels: Any,
    settings: Settings,
    weight: Any = None,
    positive: Any = None,
    progress: Progress | None = None,
) -> tuple[Model, SearchReport]:
    """Fit labels of two or more classes. Weights are relative; a row of weight 0 is left out."""
    frame = as_frame(table)
    weight = check_weights(weight, len(frame))
    codes, classes = encode_labels(labels, weight, positive)
    # Rescale to the effective number of rows, so that large or tiny weights are not taken for evidence.
    weight = weight / weight.max()
    weight *= weight.sum() / (weight @ weight)
    targets = [1.0 * (codes == code) for code in range(len(classes))][len(classes) == 2 :]
    model, report = _fit(frame, targets, classes, weight, np.zeros(len(frame)), settings, progress)
    name = getattr(labels, "name", None)
    return replace(model, target=name if isinstance(name, str) else model.target), report


def fit_soft(
    table: Any, probability: Any, weight: Any, settings: Settings, offset: Any = None
) -> tuple[Model, SearchReport]:
    """Fit probabilities. Each weight counts as that many rows; `offset` is log-odds known beforehand."""
    frame = as_frame(table)
    weight = check_weights(weight, len(frame))
    target = np.array(probability, dtype=np.float64)
    known = np.zeros(len(frame)) if offset is None else np.array(offset, dtype=np.float64)
    if not (target.shape == known.shape == weight.shape and np.isfinite(known).all()):
        raise ComposeError("Give one probability, and one finite offset if any, for each row.")
    if not ((target >= 0) & (target <= 1)).all():
        raise ComposeError("Soft targets must be probabilities from 0 to 1.")
    return _fit(frame, [target], np.array([0, 1]), weight, known, settings, None)


def refit(model: Model, formula: str, table: Any, labels: Any) -> Model:
    """The model with this formula's terms instead, and their weights fitted to the labels."""
    frame = as_frame(table)
    expressions = _distinct(summands(*_parsed(formula, model.library, model.schema)))
    schema = model.schema.only(input_names(*expressions))
    truth = np.asarray(labels).ravel()
    if len(truth) != len(frame) or not np.isin(truth, model.classes).all():
        raise ComposeError(f"Give one label for each row, from the model's classes {model.classes.tolist()}.")
    points = []
    for outcome in model.outcomes:
        problem = Problem(
            schema, schema.read(frame), 1.0 * (truth == outcome), *np.outer([1.0, 0.0], np.ones(len(frame)))
        )
        with quietly():
            program, loss = Scales(expressions, problem).weigh(
                list(range(len(expressions))), problem.target, 0.25
            )
        points.append(FrontierPoint(program, loss / len(frame)))
    frontiers = [
        Frontier(
            tuple(
                sorted(
                    [new, *(old for old in frontier if old.size != new.size)], key=lambda point: point.size
                )
            )
        )
        for new, frontier in zip(points, model.frontiers, strict=True)
    ]
    return replace(
        model,
        programs=tuple(point.program for point in points),
        frontiers=tuple(frontiers),
        facts=model.lasting_facts(("columns",)),
    )


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _fit(
    frame: pd.DataFrame,
    targets: list[Array],
    classes: Array,
    weight: Array,
    offset: Array,
    settings: Settings,
    progress: Progress | None,
) -> tuple[Model, SearchReport]:
    began = time.time()
    library, agent = Library(settings.primitives), make_agent(settings.agent)
    if not weight.all():
        used = weight > 0
        frame, targets, weight, offset = (
            frame[used],
            [target[used] for target in targets],
            weight[used],
            offset[used],
        )
    schema, left_out = _schema(frame, settings, library)
    inputs = schema.read(frame)
    required = _distinct(_parsed(settings.required, library, schema))
    hints = _parsed(settings.hints, library, schema)
    if (needed := Program(0.0, tuple(Term(1.0, item) for item in required)).size) > (
        settings.max_nodes or inf
    ):
        raise ComposeError(f"The required terms need {needed} nodes, but max_nodes is {settings.max_nodes}.")
    rules = Rules(schema, library, _distinct([*required, *hints, *chain.from_iterable(map(summands, hints))]))
    seed = int(
        np.random.default_rng().integers(2**32) if settings.random_state is None else settings.random_state
    )
    clock, searches, results = Clock(), [], []
    # Small matrices gain nothing from threads, and one thread gives the same sums everywhere.
    with clock.catching_interrupt(), _thread_pools().limit(limits=1, user_api="blas"):
        for index, target in enumerate(targets):
            if settings.time_limit is not None:
                clock.deadline = began + settings.time_limit * (index + 0.9) / len(targets)

            def report(share: float, done: int = index) -> None:
                if progress:
                    progress((done + share) / len(targets))

            problem, rng = (
                Problem(schema, inputs, target, weight, offset),
                np.random.default_rng([seed, index]),
            )
            board = Board(problem.sample(Board.ROWS, rng), rules)
            found = explore(board, agent, settings, [seed, index], clock, report)
            searches.append(found)
            stopped = clock()
            results.append(
                finish(problem, rules, found.pool, found.ranked, required, settings.max_nodes, rng)
            )
    model = _assemble(results, classes, schema, library, frame.columns.tolist())
    return model, SearchReport(
        candidates=sum(found.candidates for found in searches),
        expansions=sum(found.expansions for found in searches),
        seconds=time.time() - began,
        interrupted=stopped,
        found=any(program.terms for program in model.programs),
        left_out=left_out,
        verdicts=verdicts(model, rules, searches),
        tree=searches[-1].tree,
    )


def _schema(frame: pd.DataFrame, settings: Settings, library: Library) -> tuple[Schema, dict[str, str]]:
    """The schema of the columns that will not mislead, and why the others were left out."""
    names = frame.columns.tolist()
    if not names:
        raise ComposeError("The table has no column to learn from, besides the target.")
    vectors = vector_columns(names, settings.vectors)
    facts = {match_name(name, [*vectors, *names]): fact for name, fact in (settings.columns or {}).items()}
    codes = [
        n
        for n, fact in facts.items()
        if (fact.get("category") if isinstance(fact, Mapping) else getattr(fact, "category", False))
    ]
    left_out = screen(frame, [*facts, *(column for members in vectors.values() for column in members)], codes)
    kept = frame.drop(columns=list(left_out)) if left_out else frame
    return infer_schema(kept, vectors, facts, library), left_out


def _parsed(formulas: Sequence[str] | str | None, library: Library, schema: Schema) -> list[Expression]:
    texts = [formulas] if isinstance(formulas, str) else formulas or ()
    return [parse(text, library.primitives, schema.shapes) for text in texts]


def _distinct(terms: Iterable[Expression]) -> list[Expression]:
    return list(dict.fromkeys(term for term in terms if not isinstance(term, Const)))


def _assemble(
    results: list[Finished], classes: Array, schema: Schema, library: Library, columns: list[str]
) -> Model:
    frontiers = tuple(
        Frontier(tuple(FrontierPoint(*point) for point in result.frontier)) for result in results
    )
    facts = {
        "columns": columns,  # in the table's order, for arrays that come without names
        "support": {to_text(term): share for result in results for term, share in result.support.items()},
        "luck": [to_text(term) for result in results for term in result.luck],
    }
    return Model(
        classes, tuple(result.program for result in results), frontiers, schema, library, facts=facts
    )
