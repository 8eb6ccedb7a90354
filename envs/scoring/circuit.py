"""A term laid out as the scalars that were built on the way to it, with how it responds to each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from compose.envs.board import Board
from compose.envs.scoring.blocks import tiled
from compose.envs.scoring.objectives import Objective, Slopes
from compose.primitives.expression import Apply, Const, Expression, apply
from compose.primitives.kinds import Array, Operand
from compose.primitives.operators import MULTIPLY

FLIPS = 0.01  # the share of wrong labels that is allowed for, so that a few cannot bend a boundary
RIDGE = 0.004  # leaves about a tenth of the rows in doubt even under a flawless rule, to steer by
_STEEPEST = 1e30  # a row with a steeper slope, or none, sits on a pole and says nothing
_NUDGE = 1e-6  # of a value, for finite differences in float64


@dataclass(slots=True, eq=False)
class Site:
    """One built value or constant, where it stands in the term."""

    node: Expression
    parent: Site | None
    place: int  # among the parent's arguments
    values: Any = None
    arguments: Sequence[Any] = ()  # the values that made it
    children: Sequence[Site] = ()
    slope: Any = None  # of the term in this value, on each row

    @property
    def weighted(self) -> bool:
        """Whether it is the u of k*u."""
        return self.parent is not None and is_scaled(self.parent.node)

    def replaced(self, node: Expression) -> Expression:
        """The whole term with another node here, and all that was built on this one built again."""
        if self.parent is None:
            return node
        above: Any = self.parent.node
        if self.weighted and self.place and is_scaled(node):
            return self.parent.replaced(scaled(above.arguments[0].value, node))
        arguments = (*above.arguments[: self.place], node, *above.arguments[self.place + 1 :])
        return self.parent.replaced(Apply(above.primitive, arguments))


def is_scaled(node: Expression) -> bool:
    """Whether it is k*u."""
    return isinstance(node, Apply) and node.primitive == MULTIPLY and isinstance(node.arguments[0], Const)


def scaled(factor: float, node: Any) -> Expression:
    """factor*node, with one constant."""
    if is_scaled(node):
        factor, node = factor * node.arguments[0].value, node.arguments[1]
    return apply(MULTIPLY, factor, node)


class Circuit:
    """Comparisons, reductions and bound primitives count as given: nothing inside them is a site."""

    def __init__(self, board: Board, term: Expression, objective: Objective) -> None:
        self.board, self.term, self.objective = board, term, objective
        self.sites: list[Site] = []  # each before those that it is built from
        self.root = self._lay_out(term, None, 0)
        self.constants = [site for site in self.sites if isinstance(site.node, Const)]
        self.examined = objective.examine(self.root.values[None])
        self.promise = float(self.examined.promise[0])
        board.spend(len(self.sites) * board.problem.rows, calls=len(self.sites) + 6, candidates=1)

    def _lay_out(self, node: Expression, parent: Site | None, place: int) -> Site:
        self.sites.append(site := Site(node, parent, place))
        if isinstance(node, Const):
            site.values = node.value
        elif isinstance(node, Apply) and _smooth(node):
            slots = list(enumerate(zip(node.primitive.arguments, node.arguments, strict=True)))
            site.children = [self._lay_out(a, site, i) for i, (slot, a) in slots if isinstance(slot, Operand)]
            settings = [a.value for _, (slot, a) in slots if not isinstance(slot, Operand)]  # type: ignore[union-attr]
            site.arguments = node.primitive.arrange([child.values for child in site.children], settings)
            site.values = node.primitive(*site.arguments).astype(np.float64, copy=False)
        else:
            site.values = self.board.values(node).astype(np.float64)
        return site

    def rebuilt(self, site: Site, block: Array) -> Array:
        """The parent's values, for each line of `block` in this site's place."""
        return self._call(site.parent, {site.place: block.ravel()}, len(block), np.float32)

    def with_constants(self, trials: Array) -> Array:
        """(trials, rows): the term for each line of constants."""
        rows = self.board.problem.rows
        changed = {site: line.repeat(rows) for site, line in zip(self.constants, trials.T, strict=True)}
        for site in reversed(self.sites):
            if new := {child.place: changed[child] for child in site.children if child in changed}:
                changed[site] = self._call(site, new, len(trials), np.float64).ravel()
        return changed[self.root].reshape(len(trials), rows)

    def _call(self, site: Any, new: dict[int, Array], count: int, dtype: type) -> Array:
        arguments = [
            new[place]
            if place in new
            else tiled(old.astype(dtype, copy=False), count)
            if isinstance(old, np.ndarray)
            else old
            for place, old in enumerate(site.arguments)
        ]
        self.board.spend(count * self.board.problem.rows)
        return site.node.primitive(*arguments).astype(dtype, copy=False).reshape(count, -1)

    @cached_property
    def margin(self) -> Array:
        """How far each row lies from the term's best threshold, on a scale that tames a ratio's tails.

        This also fills in each site's `slope`, as that of the margin.
        """
        values = self.root.values
        cut = values[self.examined.cuts[0]]
        cut = 0.5 * (cut + values[values > cut].min(initial=values.max()))
        if values.min() > 0 or values.max() < 0:
            margin, slope = np.log(values / cut), 1 / values
        else:
            spread = _typical(values - cut)
            margin, slope = np.arcsinh((values - cut) / spread), 1 / np.hypot(spread, values - cut)
        size = _typical(margin)
        self.root.slope = (slope / size).clip(-_STEEPEST, _STEEPEST)
        for site in self.sites[1:]:
            parent: Any = site.parent
            nudge = _NUDGE * np.abs(site.values) + 1e-30
            arguments = list(parent.arguments)
            arguments[site.place] = site.values + nudge
            site.slope = (parent.node.primitive(*arguments) - parent.values) * (parent.slope / nudge)
            site.slope[~(np.abs(site.slope) < _STEEPEST)] = 0.0
        self.board.spend(4 * len(self.sites) * len(values), calls=2 * len(self.sites) + 8)
        return margin / size

    @cached_property
    def tangent(self) -> Tangent:
        return Tangent(self)


class Tangent:
    """The loss to second order around a fitted term. Only the rows near its boundary still count."""

    def __init__(self, circuit: Circuit) -> None:
        self.labels = replace(circuit.objective.splits[circuit.examined.splits[0]], flips=FLIPS)
        self.fit = self.labels.fit(circuit.margin[None], RIDGE, tolerance=0.01)
        self.residual, self.curvature = (
            self.labels.gradient(self.fit.scores)[0],
            self.labels.curvature(self.fit.scores)[0],
        )
        # A floor keeps a direction from looking free because it moves only rows that are now sure.
        self.curvature += 0.002 * self.labels.weight
        weight = self.fit.coefficients[0, 1]
        self.weight = float(np.copysign(max(abs(weight), 0.05), weight))  # of the margin
        self.margin = circuit.margin
        circuit.board.spend(80 * len(self.margin), calls=14)

    @property
    def slopes(self) -> list[Slopes]:
        """For nominating whole terms: each is regressed on what Newton's method would have the scores be."""
        return [Slopes.of(self.curvature * self.weight * self.margin + self.residual, self.curvature)]


def _smooth(node: Apply) -> bool:
    primitive = node.primitive
    return primitive.result.shape == "scalar" and all(
        slot.shape == "scalar" and not slot.column for slot in primitive.operands
    )


def _typical(values: Array) -> float:
    """The median size, or the mean where most are 0."""
    sizes = np.abs(values)
    return float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2] or sizes.mean() or 1.0)
