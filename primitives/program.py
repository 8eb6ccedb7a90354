"""A program: an intercept plus a few weighted terms, giving log-odds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from compose.primitives.expression import (
    Apply,
    Const,
    Expression,
    evaluate,
    fold,
    input_names,
    keep_blocks_on_the_heap,
)
from compose.primitives.formula import format_constant, to_factor, to_text
from compose.primitives.kinds import Array
from compose.primitives.naming import NamedTerm, as_primitive
from compose.primitives.probe import quietly

if TYPE_CHECKING:
    import networkx as nx

_CHUNK = 65_536  # values at a time, so that intermediate ones stay in the cache; a column counts four times
TERM_OVERHEAD = 3  # the nodes of "+ weight*"
Z_95 = 1.96

Verdict: TypeAlias = Literal["supported", "tentative"]


@dataclass(frozen=True, slots=True)
class Term:
    weight: float
    expression: Expression
    average: float = 0.0  # the term's mean share in training: what it adds where it is undefined
    verdict: Verdict | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{format_constant(self.weight)}*{to_factor(self.expression)}"

    def as_primitive(self, name: str, *, bind: bool = False) -> NamedTerm:
        """The term, without its weight, as a primitive for another table. See `naming.as_primitive`."""
        return as_primitive(self.expression, name, bind=bind)


@dataclass(frozen=True, slots=True)
class Uncertainty:
    """How far a program may lie from the truth."""

    # The lines of the Cholesky factor of a covariance: that of the errors in each logit at the terms'
    # averages, and then in each weight as a share of itself. So it is free of the columns' units.
    factor: tuple[tuple[float, ...], ...]
    omitted: float  # the deviation, in log-odds, of what the terms cannot express
    shrunk: bool  # whether the weights lie noticeably nearer 0 than maximum likelihood would put them

    @property
    def matrix(self) -> Array:
        return np.array([line + (0.0,) * (len(self.factor) - len(line)) for line in self.factor])


@dataclass(frozen=True, slots=True)
class Program:
    intercept: float
    terms: tuple[Term, ...] = ()
    cuts: tuple[float, ...] = ()  # between ordered classes: rising, and the first is 0
    uncertainty: Uncertainty | None = field(default=None, compare=False)

    def intervals(self) -> Array | None:
        """(terms, 2): the 95% limits of each weight, which allow for the search. None if they are unknown."""
        if self.uncertainty is None:
            return None
        weights = np.array([term.weight for term in self.terms])
        errors = np.linalg.norm(self.uncertainty.matrix[len(self.cuts) or 1 :], axis=1) * np.abs(weights)
        return weights[:, None] + np.outer(errors, [-Z_95, Z_95])

    @property
    def size(self) -> int:
        """The operators, calls, names and constants of the printed formula."""
        return 1 + sum(TERM_OVERHEAD + term.expression.size for term in self.terms)

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return tuple(term.expression for term in self.terms)

    @property
    def input_names(self) -> list[str]:
        return input_names(*self.expressions)

    def pieces(self) -> list[str]:
        """The intercept and each signed term, for breaking the formula across lines."""
        signed = (f"- {text[1:]}" if text[0] == "-" else f"+ {text}" for text in map(str, self.terms))
        return [format_constant(self.intercept), *signed]

    def __str__(self) -> str:
        return " ".join(self.pieces())

    def __repr__(self) -> str:
        return f"Program({str(self)!r})"

    def _raw_shares(self, inputs: Mapping[str, Array]) -> list[Array]:
        seen: dict[Expression, Any] = {}
        return [term.weight * evaluate(term.expression, inputs, seen) for term in self.terms]

    def undefined(self, inputs: Mapping[str, Array]) -> Array:
        """(rows, terms): where a term has no finite value."""
        with quietly():
            return ~np.isfinite(
                np.array(self._raw_shares(inputs)).reshape(len(self.terms), row_count(inputs)).T
            )

    def shares(self, inputs: Mapping[str, Array]) -> Array:
        """(rows, terms): what each term adds to the log-odds."""
        with quietly():
            raw = np.array(self._raw_shares(inputs)).reshape(len(self.terms), row_count(inputs)).T
        return np.where(np.isfinite(raw), raw, [term.average for term in self.terms])

    def evaluate(self, inputs: Mapping[str, Array]) -> Array:
        """The log-odds of each row, added up in the printed order."""
        total = np.full(row_count(inputs), self.intercept)
        names = self.input_names
        step = 64 * max(_CHUNK // max([4, *(inputs[name][:1].size for name in names)]) // 64, 1)
        keep_blocks_on_the_heap()
        with quietly():
            for start in range(0, len(total), step):
                rows = slice(start, start + step)
                shares = self._raw_shares({name: inputs[name][rows] for name in names})
                for term, share in zip(self.terms, shares, strict=True):
                    finite = np.isfinite(share)
                    total[rows] += share if finite.all() else np.where(finite, share, term.average)
        return total

    def to_networkx(self) -> nx.DiGraph:
        """The pipeline, from inputs to "log-odds". Nodes are named by their formulas.

        Each node has a `label`, a `role` (input, constant, primitive or output) and a `doc`. Edges
        into a primitive list the argument `positions` that they fill; those into the output have a `weight`.
        """
        import networkx as nx

        graph = nx.DiGraph()

        def visit(node: Expression, arguments: list[str]) -> str:
            text = to_text(node)
            if not isinstance(node, Apply):
                graph.add_node(
                    text, label=text, role="constant" if isinstance(node, Const) else "input", doc=""
                )
                return text
            primitive = node.primitive
            graph.add_node(
                text, label=primitive.symbol or primitive.name, role="primitive", doc=primitive.doc
            )
            for argument in arguments:
                graph.add_edge(
                    argument, text, positions=[i for i, a in enumerate(arguments) if a == argument]
                )
            return text

        graph.add_node("log-odds", label="log-odds", role="output", doc="", intercept=self.intercept)
        for term in self.terms:
            graph.add_edge(fold(term.expression, visit), "log-odds", weight=term.weight)
        return graph


class Inputs(dict[str, Array]):
    """The arrays that a formula sees, by name. It knows its row count even when it needs none."""

    def __init__(self, arrays: Mapping[str, Array], rows: int) -> None:
        super().__init__(arrays)
        self.rows = rows


def logits(programs: Sequence[Program], inputs: Mapping[str, Array]) -> Array:
    """(logits, rows): the score of each program, or of the only one less each of its cuts."""
    scores, cuts = np.array([program.evaluate(inputs) for program in programs]), programs[0].cuts
    return scores - np.array(cuts)[:, None] if cuts else scores


def row_count(inputs: Mapping[str, Array]) -> int:
    return inputs.rows if isinstance(inputs, Inputs) else len(next(iter(inputs.values())))
