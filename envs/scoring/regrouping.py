"""A sum, or the log of a product, is a linear model of its parts. Stepwise regression makes it anew.

One edit at a time cannot turn a*sqrt(b) into square(a)*b*c, since the terms on the way are worse than either.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np

from compose.envs.board import Board
from compose.envs.grammar import OPERATOR_CHARGE, SCALING_CHARGE
from compose.envs.scoring.circuit import RIDGE, Circuit, Site, is_scaled
from compose.envs.scoring.screening import Operands, Way
from compose.primitives.expression import Apply, Const, Expression, apply, is_flag
from compose.primitives.kinds import Array
from compose.primitives.operators import ADD, DIVIDE, MULTIPLY, SUBTRACT

Parts = dict[Expression, float]  # each with its factor, or its exponent

_STEPS = 10  # forwards; enough for a product of as many inputs
_HIGHEST_POWER = 6
_TRIED = np.array([0.3, 4.0, 90.0])  # to see whether a primitive is a square or a root
_ONE = Const(1.0)


class Regrouper:
    def __init__(self, board: Board) -> None:
        self.board, self.grammar = board, board.grammar
        self.multiplies = {MULTIPLY, DIVIDE} <= set(self.grammar.primitives)
        self._unary = [
            primitive
            for primitive in self.grammar.primitives
            if [slot.shape for slot in (*primitive.operands, primitive.result)] == ["scalar"] * 2
            if not (primitive.parameters or primitive.operands[0].column)
        ]
        self._powers = {
            power: primitive
            for primitive in self._unary
            for power in (0.5, 2)
            if np.allclose(primitive(_TRIED), _TRIED**power)
        }
        self._exponents = {primitive: power for power, primitive in self._powers.items()}
        self._whole: dict[tuple[Way, Operands], Array] = {}

    def parts(self, way: Way, node: Expression, weight: float = 1.0, found: Parts | None = None) -> Parts:
        found = {} if found is None else found
        primitive, arguments = (node.primitive, node.arguments) if isinstance(node, Apply) else (None, ())
        if isinstance(node, Const):
            found[_ONE] = found.get(_ONE, 0.0) + weight * float(node.value)
        elif primitive in ((ADD, SUBTRACT) if way == Way.SUM else (MULTIPLY, DIVIDE)):
            self.parts(way, arguments[0], weight, found)
            self.parts(way, arguments[1], weight if primitive in (ADD, MULTIPLY) else -weight, found)
        elif way == Way.SUM and is_scaled(node):
            self.parts(way, arguments[1], weight * arguments[0].value, found)  # type: ignore[union-attr, operator]
        elif way == Way.POWER and primitive in self._exponents:
            self.parts(way, arguments[0], weight * self._exponents[primitive], found)
        else:
            found[node] = found.get(node, 0.0) + weight
        return found

    def groups(self, circuit: Circuit) -> Iterator[tuple[Way, Site]]:
        """The whole term, and each sum or product that is not itself a part of one."""
        for site in circuit.sites:
            for way in (Way.SUM, Way.POWER)[: 1 + self.multiplies]:
                above = site.parent.node if site.parent else None
                inside = above is not None and above not in self.parts(way, above)
                if site.parent is None or (
                    not inside and len(self.parts(way, site.node).keys() - {_ONE}) > 1
                ):
                    yield way, site

    def regrouped(self, circuit: Circuit, way: Way, site: Site, bank: Operands) -> Iterator[Expression]:
        """New values for the site, from the last models on a stepwise path."""
        parts = self.parts(way, site.node)
        form = (
            (lambda values: values) if way == Way.SUM else (lambda values: _centred(np.log(np.abs(values))))
        )
        direction = site.slope * (1.0 if way == Way.SUM else site.values)
        if whole := site.parent is None and way == Way.SUM:  # then the model is exact, and needs no rest
            direction, _ = np.ones(len(direction)), parts.pop(_ONE, None)
        fixed: Parts = {}
        lines: dict[Expression, Array] = {}
        for part, weight in parts.items():
            values = np.ones(len(direction)) if part == _ONE else self.board.values(part)
            if way == Way.SUM or (part != _ONE and (values.min() > 0 or values.max() < 0)):
                lines[part] = direction * form(values)
            elif part != _ONE:
                fixed[part] = weight  # a factor that changes its sign has no powers
        rest = circuit.margin - sum([parts[part] * line for part, line in lines.items()])
        if whole:
            rest = np.zeros(len(direction))
        elif way == Way.SUM:
            lines.setdefault(_ONE, direction)
        outer = [c.slope for c in circuit.constants if not _below(c, site)]
        if (way, bank) not in self._whole:
            self._whole[way, bank] = np.array(
                [item in self.parts(way, item) for item in bank.expressions], bool
            )
        # Plain inputs come first: one pair would outdo either of its inputs, and then shut both out.
        models: list[Parts] = []
        for eligible in (bank.plain, self._whole[way, bank])[not bank.plain.any() :]:
            path = _stepwise(circuit, [rest, *outer], lines, direction, way, bank, eligible)
            models += [model for model in path[-1:] if not models or model.keys() != models[0].keys()]
        for model in models:
            if site.parent is None:
                model.pop(_ONE, None)
            if model.keys() - {_ONE}:
                yield from self._sums(model) if way == Way.SUM else self._products(model, fixed, site)

    def repeated(self, total: Expression) -> Iterator[Expression]:
        """A sum with one primitive on each of its parts; and, of squares, its root."""
        parts = {part: weight for part, weight in self.parts(Way.SUM, total).items() if part != _ONE}
        for primitive in self._unary if len(parts) > 1 else ():
            (new,) = set(self._sums({apply(primitive, _unwrapped(p)): np.sign(w) for p, w in parts.items()}))
            yield new
            if inverse := self._powers.get(1 / self._exponents.get(primitive, np.inf)):
                yield apply(inverse, new)

    def _sums(self, parts: Parts) -> Iterator[Expression]:
        """As fitted; and in units of its first part, with and without factors that are near 1."""
        unit = next(weight for part, weight in parts.items() if part != _ONE)
        scaled = {part: weight / unit for part, weight in parts.items()}
        for slack in (1e-9, 0.15, 0.5):
            total: Expression | None = None
            for part, weight in sorted(scaled.items(), key=lambda item: item[0] == _ONE):
                if part == _ONE:
                    part = Const(abs(float(weight)))
                elif is_flag(part) or abs(np.log(abs(weight))) > slack:
                    part = apply(MULTIPLY, abs(weight), part)
                total = part if total is None else apply(ADD if weight > 0 else SUBTRACT, total, part)
            if total is not None:
                yield total

    def _products(self, parts: Parts, fixed: Parts, site: Site) -> Iterator[Expression]:
        """Exponents are rounded. For the whole term only proportions count, so any may be the unit."""
        exponents = np.array(list(parts.values()))
        units = np.ones(1) if site.parent or fixed else np.outer(np.abs(exponents), [1, 0.5]).ravel()
        options = np.concatenate([np.rint(exponents / units[:, None] * n) / n for n in (1, 2)])
        options = np.unique(options[np.abs(options).max(axis=1) <= _HIGHEST_POWER], axis=0)
        # The nearest in direction, allowing for the charge of each further power.
        misfit = 1 - (options @ exponents) ** 2 / ((options**2).sum(axis=1) * (exponents @ exponents) + 1e-30)
        for option in options[np.argsort(misfit * np.abs(options).sum(axis=1), kind="stable")[:4]].tolist():
            if product := self._product(fixed | dict(zip(parts, option, strict=True))):
                yield product

    def _product(self, parts: Parts) -> Expression | None:
        """Written by the binary digits of the exponents, so factors share one root and one square."""
        if not any(weight > 0 for weight in parts.values()):
            return None
        above = [part for part, weight in parts.items() if weight > 0 and weight % 2 >= 1]
        below = [part for part, weight in parts.items() if weight < 0 and -weight % 2 >= 1]
        halves = {part: float(np.sign(weight)) for part, weight in parts.items() if weight % 1}
        doubles = {part: float(np.trunc(weight / 2)) for part, weight in parts.items() if abs(weight) >= 2}
        for power, inner in ((0.5, halves), (2, doubles)):
            upright = any(weight > 0 for weight in inner.values())
            if base := self._product(
                {part: weight if upright else -weight for part, weight in inner.items()}
            ):
                if power not in self._powers:
                    return None
                (above if upright else below).append(apply(self._powers[power], base))
        return (
            reduce(partial(apply, DIVIDE), below, reduce(partial(apply, MULTIPLY), above)) if above else None
        )


def _stepwise(
    circuit: Circuit,
    given: list[Array],
    lines: dict[Expression, Array],
    direction: Array,
    way: Way,
    bank: Operands,
    eligible: Array,
) -> list[Parts]:
    """Add the operand with the best score test, and drop parts by Wald's test, while either pays its charge.

    `given` are always in the model, and the first of them is its unit.
    """
    board, labels, models = circuit.board, circuit.tangent.labels, []
    form, own = bank.forms[way], OPERATOR_CHARGE + SCALING_CHARGE * (way == Way.SUM) / 2
    eligible = eligible.copy()
    eligible[[bank.places[item] for item in lines if item in bank.places]] = False
    rough, start = direction.astype(np.float32), None
    for _ in range(3 * _STEPS):
        features = np.array([*given, *lines.values()])
        scales = np.abs(features).mean(axis=1) + 1e-30
        features /= scales[:, None]
        fit = labels.fit(features, RIDGE / 4, start, tolerance=0.02)
        board.spend(60 * features.size, calls=16)
        weights, factor = fit.coefficients[0, 1:], np.tril(fit.factors[0])
        whiten = np.linalg.inv(factor)
        losses = 0.5 * weights**2 / (whiten**2).sum(axis=0)[1:]
        charges = [own + (0.0 if part == _ONE else board.grammar.charge(part)) for part in lines]
        worth = losses[len(given) :] - np.multiply(charges, _KEEP)
        if len(lines) > 1 and not worth.min() > 0:
            del lines[list(lines)[dropped := int(worth.argmin())]]
            start = np.delete(fit.coefficients, 1 + len(given) + dropped, axis=1) / 2
            continue
        # Where the site is the whole term the rest is next to nothing, and only proportions count.
        unit = weights[0] / scales[0] if abs(weights[0]) > 1e-9 and np.ptp(given[0]) > 1e-4 else 1.0
        order = np.argsort(-losses[len(given) :], kind="stable")
        models.append(
            {list(lines)[i]: weights[len(given) + i] / scales[len(given) + i] / unit for i in order}
        )
        if len(models) > _STEPS or not eligible.any():
            break
        residual, curvature = labels.gradient(fit.scores)[0], labels.curvature(fit.scores)[0]
        curvature += 0.002 * labels.weight
        design = whiten @ np.vstack([np.ones(len(residual)), features]) * (curvature - 0.002 * labels.weight)
        products = (np.vstack([residual, design]).astype(np.float32) * rough) @ form
        whole = (curvature.astype(np.float32) * rough * rough) @ bank.squares[way]
        gains = 0.5 * products[0] ** 2 / np.maximum(whole - (products[1:] ** 2).sum(axis=0), 1e-4 * whole)
        board.spend(form.size, calls=10, candidates=len(gains))
        scores = np.where(eligible & (gains > 0), gains - _KEEP * (own + bank.charges), -np.inf)
        best = int(scores.argmax())
        if not scores[best] > 0:
            break
        eligible[best], start = False, fit.coefficients
        lines[bank.expressions[best]] = direction * form[:, best] * bank.scales[way][best]
    return models


_KEEP = 0.4  # of its charge that a part must show: second order undervalues it near a sharp boundary


def _unwrapped(node: Expression) -> Expression:
    """The operand of a primitive of one operand, so that another can take its place."""
    return node.arguments[0] if isinstance(node, Apply) and len(node.arguments) == 1 else node


def _below(site: Site | None, top: Site) -> bool:
    while site is not None and site is not top:
        site = site.parent
    return site is top


def _centred(values: Array) -> Array:
    return values - values.mean()
