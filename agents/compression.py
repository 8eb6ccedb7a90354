"""Find the chains that recur among solutions, greedily by how many moves they save, as Stitch does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from compose.envs.building_blocks import Pattern, as_blocks, blocks_of, expanded
from compose.envs.traits import reads_vectors
from compose.primitives.expression import Apply, Const, Expression, Input, nodes
from compose.primitives.kinds import Parameter
from compose.primitives.spec import Primitive

_MOST_BLOCKS = 5  # each is one more move to try from every state
_MOST_PARTS = 4
_MOST_ARGUMENTS = 2  # operands, and parameters: past that, one move has too many forms to score
_FEWEST_SOURCES, _LEAST_SHARE = 2.5, 0.15  # a chain that is rarer may be chance

_Fragment = Any  # an expression that is left open, or a tuple of a primitive and a fragment for each argument


def recurring_blocks(
    terms: Sequence[tuple[str, float, Expression]], primitives: Sequence[Primitive]
) -> dict[str, Pattern]:
    """By name, the most useful first. Each term comes with its source and its weight."""
    patterns: dict[str, Pattern] = {}
    least = max(_FEWEST_SOURCES, _LEAST_SHARE * len({source for source, _, _ in terms}))
    while len(patterns) < _MOST_BLOCKS:
        blocks = list(blocks_of(patterns, primitives))
        support: dict[tuple[Pattern, int], dict[str, float]] = defaultdict(dict)
        for source, weight, term in terms:
            for node in nodes(folded(term, blocks)):
                for fragment, parts in _fragments(node, {*primitives, *blocks}):
                    if parts > 1 and (pattern := _pattern(fragment)):
                        support[pattern, parts][source] = max(weight, support[pattern, parts].get(source, 0))
        uses = {key: total for key, sources in support.items() if (total := sum(sources.values())) >= least}
        ranked = sorted(uses, key=lambda key: -uses[key] * (key[1] - 1))
        new = (p for p, _ in ranked if p not in patterns.values() and any(blocks_of({"_": p}, primitives)))
        if (best := next(new, None)) is None:
            break
        name = "_of_".join(_heads(best))
        while name in patterns or any(primitive.name == name for primitive in primitives):
            name += "_"
        patterns[name] = best
    return patterns


def folded(term: Expression, blocks: Sequence[Primitive]) -> Expression:
    """With blocks in place of their parts, from the outside in."""
    if not isinstance(term, Apply):
        return term
    node = min([term, *as_blocks(term, blocks)], key=lambda written: written.size)
    return Apply(node.primitive, tuple(folded(argument, blocks) for argument in node.arguments))


def _fragments(node: Expression, known: set[Primitive]) -> Iterator[tuple[_Fragment, int]]:
    """The connected parts that start at this node, with their number of calls.

    A block holds steps on one vector, or scalar functions alone. A vector is judged by all its reductions at
    once, so a block that ended in one would save nothing.
    """
    if not (isinstance(node, Apply) and node.primitive in known and (sort := _sort(node.primitive))):
        return
    options = []
    for argument in node.arguments:
        alike = isinstance(argument, Apply) and _sort(argument.primitive) == sort
        options.append([(argument, 0), *(_fragments(argument, known) if alike else ())])
    for chosen in product(*options):
        if (parts := 1 + sum(count for _, count in chosen)) <= _MOST_PARTS:
            yield (node.primitive, *(fragment for fragment, _ in chosen)), parts


def _sort(primitive: Primitive) -> str | None:
    if reads_vectors(primitive):
        return "step" if primitive.result.shape == "vector" and len(primitive.operands) == 1 else None
    return "scalar" if primitive.result.shape == "scalar" else None


def _pattern(fragment: _Fragment) -> Pattern | None:
    """Equal operands share a name, and blocks are spelled out. None if it takes too much, or a constant."""
    operands: dict[Expression, str] = {}
    parameters: list[str] = []

    def body(part: _Fragment, slot: object = None) -> Expression:
        if isinstance(part, tuple):
            return Apply(part[0], tuple(map(body, part[1:], part[0].arguments)))
        if isinstance(slot, Parameter):
            parameters.append(
                slot.name + "_" * (slot.name in (*parameters, "x", "y")) * (1 + len(parameters))
            )
            return Input(parameters[-1])
        return Input(operands.setdefault(part, "xyz"[min(len(operands), 2)]))

    def stored(node: Any) -> Pattern:
        return (node.primitive.name, *map(stored, node.arguments)) if isinstance(node, Apply) else node.name

    whole = expanded(body(fragment))
    if max(len(operands), len(parameters)) > _MOST_ARGUMENTS or any(isinstance(x, Const) for x in operands):
        return None
    return stored(whole) if len(_heads(stored(whole))) <= _MOST_PARTS else None


def _heads(pattern: Any) -> list[str]:
    return (
        [] if isinstance(pattern, str) else [pattern[0], *(h for part in pattern[1:] for h in _heads(part))]
    )
