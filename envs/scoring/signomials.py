"""A term made anew as a sum of products of its own values.

Against a threshold, most laws are such a sum: v*s/(k + s) > m is v - m*k/s > m. The parts only work
together, so no chain of single edits leads there. A best-first search over sets of products does.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import count
from typing import NamedTuple

import numpy as np

from compose.envs.board import Board
from compose.envs.grammar import CONSTANT_CHARGE, OPERATOR_CHARGE
from compose.envs.likelihoods import Binary
from compose.envs.scoring.circuit import Circuit, is_scaled, scaled
from compose.envs.stock import unary
from compose.primitives.expression import Apply, Const, Expression, apply, is_flag
from compose.primitives.kinds import Array
from compose.primitives.operators import ADD, DIVIDE, MULTIPLY, SUBTRACT

_FACTORS, _PARTS = 4, 6  # of a product, and of a sum: more would not fit in a term
_WRAPPED = 80  # of the simplest products, which go under each primitive of one operand
_POWER_COST, _OTHER_COST = 0.5, 1.0  # of such a primitive, in factors; it decides which products are listed
_NEAR, _FAR = 256, 64  # rows: those nearest the term's boundary decide, and a few others keep the sum sane
_TESTED = 96  # of those rows, the least sure, on which all products are tested
_RIDGE = 1e-5  # the parts of a law nearly cancel, so their weights are large
_BRANCHES = 2  # tried for each part; more spend the steps on near twins
_RESULTS = 6
_FIT_CALLS, _TEST_CALLS = 14, 16  # their work, as measured


class Products(NamedTuple):
    """Products and quotients of some bases. Each array has a line a product, simplest first."""

    bases: Sequence[Expression]
    factors: Array  # indices into the bases, then into their inverses; padded with the index after those
    values: Array
    costs: Array
    charges: Array

    @staticmethod
    def of(bases: Sequence[Expression], values: Array, costs: Array, charges: Array, size: int) -> Products:
        one_sign = (values.min(axis=1) > 0) | (values.max(axis=1) < 0)  # a pole among the rows is no law
        lines = np.vstack([values, 1 / values, np.ones_like(values[:1])])
        costs = np.concatenate([costs, np.where(one_sign, costs + 1e-3, np.inf), [0]])
        charges = np.concatenate([charges, charges, [-OPERATOR_CHARGE]]) + OPERATOR_CHARGE
        single = np.argsort(costs[:-1], kind="stable")[: np.isfinite(costs[:-1]).sum()]
        levels = [single[:, None]]
        for _ in range(_FACTORS - 1):
            # The bases come simplest first, so the last factor of a longer product is one of the first few.
            last = single[: 2 * _WRAPPED]
            old, new = np.nonzero(levels[-1][:, -1:] % len(bases) > last % len(bases))
            longer = np.column_stack([levels[-1][old], last[new]])
            levels.append(longer[np.argsort(costs[longer].sum(axis=1), kind="stable")[:size]])
        factors = np.vstack(
            [np.pad(x, ((0, 0), (0, _FACTORS - x.shape[1])), constant_values=len(lines) - 1) for x in levels]
        )
        factors = factors[np.argsort(costs[factors].sum(axis=1), kind="stable")[: 2 * size]]
        made = reduce(np.multiply, (lines[column] for column in factors.T))
        centred = made - made.mean(axis=1, keepdims=True)
        spreads = np.sqrt(np.einsum("mn,mn->m", centred, centred))
        marks = np.abs(centred @ np.cos(np.arange(made.shape[1]) ** 2)) / spreads  # equal for twins
        varies = np.flatnonzero(np.isfinite(marks) & (spreads > 1e-4 * np.abs(made[:, 0])))
        kept = np.sort(varies[np.unique(marks[varies].round(5), return_index=True)[1]])[:size]
        factors = factors[kept]
        total = charges[factors].sum(axis=1) - OPERATOR_CHARGE
        return Products(bases, factors, made[kept], costs[factors].sum(axis=1), total)

    def build(self, index: int, weight: float = 1.0) -> Expression:
        sides = [divmod(factor, len(self.bases)) for factor in self.factors[index, ::-1].tolist()]
        above, below = ([self.bases[base] for side, base in sides if side == which] for which in (0, 1))
        start = reduce(partial(apply, MULTIPLY), above) if above else Const(weight)
        product = reduce(partial(apply, DIVIDE), below, start)
        return scaled(weight, product) if above and (weight != 1 or is_flag(product)) else product

    def sum(self, parts: Sequence[int], weights: Array) -> Expression:
        """In units of its first part, which is one with a numerator if it has any."""
        order = sorted(range(len(parts)), key=lambda i: self.factors[parts[i]].min() >= len(self.bases))
        total = self.build(parts[order[0]])
        for place in order[1:]:
            weight = float(weights[place] / weights[order[0]])
            total = apply(ADD if weight > 0 else SUBTRACT, total, self.build(parts[place], abs(weight)))
        return total


def signomials(circuit: Circuit, inputs: Sequence[Expression], size: int, steps: int) -> Iterator[Expression]:
    """The best sums among `size` products of the term's values and these inputs, after `steps` fits."""
    board, labels = circuit.board, circuit.tangent.labels
    by_doubt = np.argsort(np.abs(circuit.margin), kind="stable")
    rows = np.concatenate([by_doubt[:_NEAR], by_doubt[_NEAR :: len(by_doubt) // _FAR + 1]])
    labels = replace(
        labels, target=labels.target[rows], weight=labels.weight[rows], offset=labels.offset[rows]
    )
    products = _products(circuit, inputs, rows, size)
    scales = np.abs(products.values - products.values.mean(axis=1, keepdims=True)).mean(axis=1)
    values = (products.values - products.values.mean(axis=1, keepdims=True)) / scales[:, None]
    costs = products.charges + OPERATOR_CHARGE + CONSTANT_CHARGE
    board.spend(40 * values.size, calls=400)
    for _, parts, weights in heapq.nsmallest(_RESULTS, _best_first(board, labels, values, costs, steps)):
        yield products.sum(parts, weights / scales[list(parts)])


def _products(circuit: Circuit, inputs: Sequence[Expression], rows: Array, size: int) -> Products:
    board, grammar = circuit.board, circuit.board.grammar

    def listed(costs: dict[Expression, float], size: int) -> Products:
        bases = sorted(costs, key=costs.__getitem__)
        lines, charges = board.stack(bases)[:, rows].astype(np.float64), list(map(grammar.charge, bases))
        return Products.of(bases, lines, np.array(sorted(costs.values())), np.array(charges), size)

    sites = [site for site in circuit.sites if not (isinstance(site.node, Const) or is_scaled(site.node))]
    leaves = dict.fromkeys([*(site.node for site in sites if not site.children), *inputs], 1.0)
    plain = listed(leaves, _WRAPPED)
    upright = [i for i, factors in enumerate(plain.factors) if factors.min() < len(leaves)]
    inner = {plain.build(i): float(plain.costs[i]) for i in upright}
    costs = {site.node: 1 + _OTHER_COST for site in sites[1:]} | leaves
    for block in unary(board, [item for item in inner if grammar.allows(item) and not is_flag(item)]):
        for index in np.flatnonzero(np.isfinite(np.einsum("mn,mn->m", block.values, block.values))).tolist():
            node = block.build(index)
            assert isinstance(node, Apply)
            (operand,) = (argument for argument in node.arguments if not isinstance(argument, Const))
            power = grammar.habits(node.primitive).joint_power is not None
            costs.setdefault(node, inner[operand] + (_POWER_COST if power else _OTHER_COST))
    board.spend(calls=2 * len(costs))
    return listed(costs, size)


def _best_first(
    board: Board, labels: Binary, values: Array, costs: Array, steps: int
) -> Iterator[tuple[float, tuple[int, ...], Array]]:
    """Fit the most promising set of lines, then estimate each set that is one line more, fewer or other.

    It gives each fitted set with its loss and costs, and its weights.
    """
    by_row, ticket = np.ascontiguousarray(values.T, np.float32), count()
    waiting: list[tuple[float, int, tuple[int, ...], Array]] = [(0.0, next(ticket), (), np.zeros(1))]
    seen = {frozenset[int]()}
    for _ in range(steps if len(values) else 0):
        if not waiting:
            return
        estimate, _, parts, start = heapq.heappop(waiting)
        features = values[list(parts)]
        fit = labels.fit(features, _RIDGE, start, tolerance=0.05)
        total, weights = fit.loss + fit.penalty + float(costs[list(parts)].sum()), fit.coefficients[0]
        board.spend(calls=_FIT_CALLS)
        if not np.isfinite(total):
            continue
        if parts and waiting and min(total - estimate, total - waiting[0][0]) > 3:  # it promised too much
            heapq.heappush(waiting, (total, next(ticket), parts, weights))
            continue
        if parts:
            yield total, parts, weights[1:]
        # A line's score test, with the weights free to follow; then the same with one part held at 0.
        rows = np.argsort(fit.scores[0] * (2 * labels.target - 1))[: _TESTED if fit.loss < _TESTED else None]
        residual = labels.gradient(fit.scores)[0, rows]
        curvature = labels.curvature(fit.scores)[0, rows] + 2e-4 * labels.weight[rows]
        design, lines = np.vstack([np.ones(len(rows)), features[:, rows]]), by_row[rows]
        covariance = np.linalg.inv((design * curvature) @ design.T + _RIDGE * np.eye(len(design)))
        products = np.vstack([residual, design * curvature]).astype(np.float32) @ lines
        whole, follow = curvature.astype(np.float32) @ np.square(lines, out=lines), covariance @ products[1:]
        slope = products[0] - (design @ residual - _RIDGE * weights) @ follow
        novel = np.maximum(whole - np.einsum("km,km->m", follow, products[1:]), 1e-6 * whole) + _RIDGE
        held = np.concatenate([[0], 1 / covariance.diagonal()[1:]])[:, None]  # line 0 drops nothing
        slopes, novels = slope + follow * (held * weights[:, None]), novel + follow**2 * held
        without = total + 0.5 * held[:, 0] * weights**2 - np.concatenate([[0], costs[list(parts)]])
        floors = total - fit.loss - np.concatenate([[0], costs[list(parts)]])
        estimates = np.maximum(without[:, None] - 0.5 * slopes**2 / novels, floors[:, None]) + costs
        estimates[:, list(parts)] = np.inf
        board.spend(lines.size, calls=_TEST_CALLS, candidates=estimates.size)
        best = np.argpartition(estimates, min(_BRANCHES, len(values)) - 1, axis=1)[:, :_BRANCHES].tolist()
        for dropped in range(len(parts) >= _PARTS, len(parts) + 1):
            rest = tuple(part for place, part in enumerate(parts, 1) if place != dropped)
            for line in [*best[dropped], *([None] if dropped and rest else [])]:
                new = rest if line is None else (*rest, line)
                estimate = without[dropped] if line is None else estimates[dropped, line]
                if estimate < np.inf and frozenset(new) not in seen:
                    seen.add(frozenset(new))
                    added = [] if line is None else [slopes[dropped, line] / novels[dropped, line]]
                    moved = weights - (0 if line is None else added[0] * follow[:, line])
                    moved = (moved - covariance[dropped] * (moved[dropped] * held[dropped, 0])).tolist()
                    start = np.array([w for place, w in enumerate(moved) if not 0 < place == dropped] + added)
                    heapq.heappush(waiting, (estimate, next(ticket), new, start))
