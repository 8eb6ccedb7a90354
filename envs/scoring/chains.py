"""Chains of steps on a vector, and the ways to vary one."""

from collections.abc import Callable, Hashable, Iterator, Sequence

from compose.envs.grammar import Grammar
from compose.primitives.expression import Apply, Const, Expression, Input, fold, nodes


def varied(term: Expression, old: Expression, new: Expression) -> Iterator[Expression]:
    """The term with `new` in all the places of `old`, then in each of them alone."""

    def each(node: Expression) -> Iterator[Expression]:
        if node == old:
            yield new
        elif isinstance(node, Apply):
            for index, argument in enumerate(node.arguments):
                for changed in each(argument):
                    yield Apply(
                        node.primitive, (*node.arguments[:index], changed, *node.arguments[index + 1 :])
                    )

    yield from dict.fromkeys([substituted(term, old, new), *each(term)])


def substituted(term: Expression, old: Expression, new: Expression) -> Expression:
    def visit(node: Expression, arguments: list[Expression]) -> Expression:
        return Apply(node.primitive, tuple(arguments)) if isinstance(node, Apply) else node

    return fold(term, visit, {old: new})


def repeats(chain: Expression, grammar: Grammar, inputs: Sequence[Expression]) -> Iterator[Expression]:
    """The chain again: on another input of the same kind, or with another setting of one step."""
    for node in nodes(chain):
        if isinstance(node, Input):
            others = [other for other in inputs if grammar.kind(other) == grammar.kind(node)]
        elif isinstance(node, Apply) and node.primitive.parameters and node.primitive in grammar.primitives:
            operands = [argument for argument in node.arguments if not isinstance(argument, Const)]
            width = max(grammar.kind(operand).width for operand in operands)
            others = [
                Apply(node.primitive, node.primitive.arrange(operands, list(map(Const, settings))))
                for settings in (grammar.coarse(node.primitive, width) if width else ())
            ]
        else:
            continue
        yield from (substituted(chain, node, other) for other in others if other != node)


def kinship(
    chain: Expression, is_vector: Callable[[Expression], bool]
) -> tuple[list[Hashable], list[Hashable]]:
    """Keys to file a chain under, and keys under which to find its near twins: the chains that differ from
    it in the input or in one step's settings, or that lack one of its steps.
    """
    steps: list[Hashable] = []
    blanks: list[Hashable] = []
    while isinstance(chain, Apply) and (below := next(filter(is_vector, chain.arguments), None)):
        others = tuple(argument for argument in chain.arguments if argument is not below)
        steps.append((chain.primitive.name, others))
        blanks.append(others and chain.primitive.name)
        chain = below
    whole = (*steps, chain)
    shared: list[Hashable] = [(*whole[:i], blank, *whole[i + 1 :]) for i, blank in enumerate(blanks) if blank]
    shared.append((*steps, None))
    return [whole, *shared], [*shared, *((*whole[:i], *whole[i + 1 :]) for i in range(len(steps)))]
