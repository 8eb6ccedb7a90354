"""From terms that worked to a prior: their habits, their parameters and their building blocks."""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from zlib import crc32

from compose.agents.compression import folded, recurring_blocks
from compose.agents.imitation import Choice, learn_weights, surprise
from compose.agents.saved import Solution
from compose.envs.building_blocks import blocks_of
from compose.envs.odds import DOMAINS, Odds
from compose.envs.prior import Prior, Weights, main_operand, settings_of, shipped_prior
from compose.envs.traits import reads_vectors
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Const, Expression, Input, Level, fold, nodes
from compose.primitives.formula import MAX_CHARACTERS, parse, to_text
from compose.primitives.kinds import Operand, Setting
from compose.primitives.library import Library
from compose.primitives.operators import MULTIPLY
from compose.primitives.spec import Primitive

_MOST_VALUES = 200  # kept of each parameter, the latest
_FOLDS = 3
_NEVER = -20.0  # log odds


def anonymous(term: Expression) -> str:
    """Its text with inputs called a, b, c and so on, with no factors, and 1 for other constant operands."""
    names: dict[Expression, Input] = {}
    letters = (letter * times for times in count(1) for letter in "abcdefghjk")

    def visit(node: Expression, arguments: list[Expression]) -> Expression:
        if isinstance(node, Input | Level):
            return names.setdefault(node, Input(next(letters)))
        if isinstance(node, Const):
            return node
        if node.primitive == MULTIPLY and isinstance(arguments[0], Const):
            return arguments[1]
        pairs = zip(node.primitive.arguments, arguments, strict=True)
        blank = (Const(1.0) if isinstance(s, Operand) and isinstance(a, Const) else a for s, a in pairs)
        return Apply(node.primitive, tuple(blank))

    return to_text(fold(term, visit))


def shapes_in(text: str, library: Library) -> dict[str, str]:
    """Without a table: the names that a formula uses as vectors or as categories."""
    shapes = {}
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):  # `parse` says what is wrong
        for node in ast.walk(ast.parse(text.strip()[:MAX_CHARACTERS], mode="eval")):
            match node:
                case ast.Call(func=ast.Name(id=name), args=arguments) if name in library.primitives:
                    for slot, argument in zip(library.primitives[name].arguments, arguments, strict=False):
                        if isinstance(argument, ast.Name) and getattr(slot, "shape", "") == "vector":
                            shapes[argument.id] = "vector"
                case ast.Compare(left=ast.Name(id=name), ops=[ast.Eq()]):
                    shapes[name] = "category"
    return shapes


def read_formula(text: str, library: Library) -> Expression:
    return parse(text, library.primitives, shapes_in(text, library), free=True)


def usable(solutions: Iterable[Solution], library: Library) -> Iterator[tuple[Solution, Expression]]:
    """Those that this library can express, each with its term."""
    for solution in solutions:
        with suppress(ComposeError):
            yield solution, read_formula(solution.formula, library)


def learn_prior(solutions: Iterable[Solution], library: Library, blocks: bool = True) -> Prior:
    """A prior that hedges three bets: the next problem is one of these again, it is a new one of their
    field, or it is of another field, of which only the shipped prior knows anything.
    """
    terms, start, primitives = list(usable(solutions, library)), shipped_prior(), _moves(library)
    sourced = [(solution.source, solution.weight, term) for solution, term in terms]
    patterns = recurring_blocks(sourced, primitives) if blocks else {}
    found = list(blocks_of(patterns, primitives))
    # For a new problem, five solutions of one form are one example, not five.
    forms = Counter(_form(term) for _, term in terms)
    distinct = [(_scaled(solution, 1 / forms[_form(term)]), term) for solution, term in terms]
    if found:  # a tree may take a block or its parts, so a term teaches both, at half its weight each
        terms = [(_scaled(s, 0.5), written) for s, term in terms for written in (term, folded(term, found))]
    values: dict[str, dict[object, Setting]] = defaultdict(dict)
    for solution, term in terms:
        for node in (node for node in nodes(term) if isinstance(node, Apply)):
            for parameter, value in zip(node.primitive.parameters, settings_of(node), strict=True):
                values[f"{node.primitive.name}.{parameter.name}"][solution.source, value] = value
    again = learn_weights(list(_choices(terms, [*primitives, *found], start)), start)
    field = learn_weights(list(_choices(distinct, primitives, start)), start)
    latest = {name: [*seen.values()][-_MOST_VALUES:] for name, seen in values.items()}
    return Prior(again, latest, patterns, [_without(weights, found) for weights in (field, start.weights)])


def _form(term: Expression) -> tuple[str, ...]:
    return tuple(sorted(node.primitive.name for node in nodes(term) if isinstance(node, Apply)))


def _scaled(solution: Solution, factor: float) -> Solution:
    return solution.model_copy(update={"weight": solution.weight * factor})


def _without(weights: Weights, blocks: Sequence[Primitive]) -> Weights:
    """With no chance left for the blocks."""
    never = {f"{block.name}()": _NEVER for block in blocks}
    cues = [f"{domain}: {cue}" for domain in DOMAINS for cue in ("always", "any operand") if never]
    return {**weights, **{cue: {**weights.get(cue, {}), **never} for cue in cues}}


def savings(solutions: Sequence[Solution], library: Library) -> tuple[float, float]:
    """Nats that the habits save on a solution, beside the shipped prior: on those that taught them, and by
    cross-validation over the sources.
    """
    primitives, sources = _moves(library), list(dict.fromkeys(s.source for s in solutions))

    def saved(taught: Sequence[Solution], tested: Sequence[Solution]) -> float:
        terms, priors = list(usable(tested, library)), (shipped_prior(), learn_prior(taught, library, False))
        before, after = (surprise(_choices(terms, primitives, prior)) for prior in priors)
        return float(before - after)

    sources.sort(key=lambda source: crc32(source.encode()))  # tasks of one sort may come in turns
    parts = [[s for s in solutions if s.source in sources[part::_FOLDS]] for part in range(_FOLDS)]
    held_out = sum(saved([s for s in solutions if s not in part], part) for part in parts)
    total = sum(solution.weight for solution in solutions) or 1.0
    return saved(solutions, solutions) / total, held_out / total


def _moves(library: Library) -> list[Primitive]:
    """A primitive that learns a shape from the rows is no move."""
    return [primitive for primitive in library.primitives.values() if not primitive.learner]


def _choices(
    terms: Iterable[tuple[Solution, Expression]], primitives: Sequence[Primitive], prior: Prior
) -> Iterator[Choice]:
    @cache
    def odds_for(vectors: bool, width: int) -> Odds:
        return Odds(primitives, vectors, [width] * bool(width), prior)

    for solution, term in terms:
        for node in (node for node in nodes(term) if isinstance(node, Apply)):
            odds = odds_for(reads_vectors(node.primitive), solution.width)
            if node.primitive.name in odds.places:
                yield Choice(odds, odds.steps(main_operand(node)), node.primitive, solution.weight)
