"""A model's programs as one graph that is easy to read."""

from collections.abc import Sequence
from typing import Any

import networkx as nx

from compose.model import Model
from compose.primitives.expression import Apply, Const, Expression, nodes
from compose.primitives.formula import format_constant, to_text
from compose.report.findings import score_name

FILLS = {"input": "#eef6fb", "primitive": "#ffffff", "output": "#fdf2ea"}
_PLACES = "abcdefghijklmnopqrstuvwxyz"


def _label(call: Apply) -> tuple[str, dict[Expression, str]]:
    """The call with its constants in place and a letter for each operand, and each operand's letter."""
    operands = list(dict.fromkeys(x for x in call.arguments if not isinstance(x, Const)))
    letters: dict[Expression, str] = {
        x: "x" if len(operands) == 1 else _PLACES[i % len(_PLACES)] for i, x in enumerate(operands)
    }
    texts = [format_constant(x.value) if isinstance(x, Const) else letters[x] for x in call.arguments]
    symbol = call.primitive.symbol
    if symbol is None:
        return f"{call.primitive.name}({', '.join(texts)})", letters
    return f" {symbol} ".join(texts) if len(texts) > 1 else f"{symbol}{texts[0]}", letters


def pipeline(model: Model, programs: Sequence[int] | None = None) -> nx.MultiDiGraph:
    """Unlike `Program.to_networkx`, constants stand inside their steps, and every edge has a `label`.

    Nodes are numbered, each after its arguments, and have a `label`, a `role` and a `doc`.
    """
    chosen = range(len(model.programs)) if programs is None else programs
    graph, legend = nx.MultiDiGraph(), model.legend()
    numbers: dict[Any, int] = {}
    for part in nodes(*(x for index in chosen for x in model.programs[index].expressions)):
        number = numbers[part] = len(numbers)
        if isinstance(part, Apply):
            label, letters = _label(part)
            graph.add_node(number, label=label, role="primitive", doc=part.primitive.doc)
            for operand, letter in letters.items():
                graph.add_edge(numbers[operand], number, label=letter if len(letters) > 1 else "")
        else:
            label = to_text(part).removeprefix("(").removesuffix(")")
            graph.add_node(number, label=label, role="input", doc=legend.get(part.name, ""))
    for index in chosen:
        program, number = model.programs[index], len(graph)
        doc = f"{format_constant(program.intercept)} plus the weighted terms"
        label = score_name(model) + f" of {model.outcomes[index]}" * (model.link != "ordinal")
        graph.add_node(number, label=label, role="output", doc=doc)
        for term in program.terms:
            weight = f"\N{MULTIPLICATION SIGN} {format_constant(term.weight)}"
            graph.add_edge(numbers[term.expression], number, label=weight)
    return graph
