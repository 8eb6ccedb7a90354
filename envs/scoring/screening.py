"""Score tests for thousands of operands at once: which would help, brought in gently at which built value?

Near a fitted term, adding k*v to a built value u moves the margin by k*slope*v. Multiplying u by v**k moves
it by k*slope*u*log(v), and multiplying it by 1 + k*v moves it by k*slope*u*v. Each is linear in k, so one
matrix product tests them all, with the term's weight and constants free to follow.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from compose.envs.board import Board
from compose.envs.grammar import SCALING_CHARGE
from compose.envs.scoring.circuit import Circuit, Site
from compose.envs.scoring.objectives import CHARGE_RATE
from compose.primitives.expression import Apply, Const, Expression
from compose.primitives.kinds import Array

_ROWS = 192  # those nearest the boundary; the others hardly move the loss
_FROM_ONE_TEST = 4  # nominees, so that the list stays varied
_COLLINEAR = 1e-4  # the share of a direction that float32 can still tell from the fitted ones


class Way(IntEnum):
    SUM = 0  # u + k*v
    POWER = 1  # u * v**k
    MODULATION = 2  # u * (1 + k*(v - mean))


class Nominee(NamedTuple):
    way: Way
    site: Site
    operand: Expression
    values: Array  # the operand's
    factor: float  # the k above
    charge: float  # the operand's


class Operands:
    """Scalars that a move may bring in, in the three forms that the tests need."""

    def __init__(self, expressions: Sequence[Expression], values: Array, charges: Array) -> None:
        finite = np.flatnonzero(np.isfinite(np.einsum("mn,mn->m", values, values)))
        self.expressions = [expressions[index] for index in finite.tolist()]
        self.values, self.charges = values[finite], charges[finite]
        self.plain = np.array([not isinstance(item, Apply) for item in self.expressions], bool)
        by_row = np.ascontiguousarray(self.values.T)
        logs = np.log(np.abs(by_row))
        logs -= logs.mean(axis=0)
        logs[:, ~((by_row.min(axis=0) > 0) | (by_row.max(axis=0) < 0))] = 0  # a power needs one sign
        forms = [by_row, logs, by_row - by_row.mean(axis=0)]
        self.scales = [np.sqrt(np.einsum("nm,nm->m", form, form) / len(form)) + 1e-30 for form in forms]
        self.forms = [form / scale for form, scale in zip(forms, self.scales, strict=True)]

    @cached_property
    def places(self) -> dict[Expression, int]:
        return {expression: place for place, expression in enumerate(self.expressions)}

    @cached_property
    def squares(self) -> list[Array]:
        return [form * form for form in self.forms]

    @staticmethod
    def of(board: Board, expressions: Sequence[Expression]) -> "Operands":
        charges = np.array([board.grammar.charge(expression) for expression in expressions])
        return Operands(expressions, board.stack(expressions), charges)


def nominees(circuit: Circuit, banks: Sequence[Operands], count: int) -> list[Nominee]:
    """The `count` most promising ways to bring an operand into the term."""
    tangent = circuit.tangent
    rows = np.argsort(-tangent.curvature - tangent.residual**2, kind="stable")[:_ROWS]
    root = np.sqrt(tangent.curvature[rows])
    fitted = np.array([np.ones(len(rows)), tangent.margin[rows], *(c.slope[rows] for c in circuit.constants)])
    fitted *= root
    fitted /= np.linalg.norm(fitted, axis=1, keepdims=True) + 1e-30
    sizes, axes = np.linalg.eigh(fitted @ fitted.T)
    basis = (axes[:, sizes > 1e-8] / np.sqrt(sizes[sizes > 1e-8])).T @ fitted
    residual = tangent.residual[rows] / root
    probes = np.vstack([residual - (basis @ residual) @ basis, basis])

    sites = [site for site in circuit.sites if not isinstance(site.node, Const)]
    slopes = np.array([site.slope[rows] for site in sites]) * root
    shifting = _distinct(sites, slopes)
    scaling = _distinct(sites, slopes * np.array([site.values[rows] for site in sites]))
    found: list[tuple[float, Nominee]] = []
    for way, (places, directions, norms) in zip(Way, (shifting, scaling, scaling), strict=True):
        weights = (directions[:, None] * probes).reshape(-1, len(rows)).astype(np.float32)
        for bank in banks if places else ():
            form = bank.forms[way][rows]
            products = (weights @ form).reshape(len(places), len(probes), -1)
            whole = (directions**2).astype(np.float32) @ (form * form)
            novel = whole - np.einsum("dkm,dkm->dm", products[:, 1:], products[:, 1:])
            steps = products[:, 0] / (np.maximum(novel, _COLLINEAR * whole) + 1e-30)
            gains = 0.5 * steps * products[:, 0]
            factors = steps / (tangent.weight * norms[:, None] * bank.scales[way])
            if way == Way.POWER:  # only k = 1 and k = -1 are moves, but second order may misjudge k
                gains *= np.fmax(1 - (1 - 1 / np.abs(factors)) ** 2, 0.25)
            scores = gains - CHARGE_RATE * (bank.charges + SCALING_CHARGE * (way != Way.POWER))
            circuit.board.spend(form.size * (2 + len(weights) // 24), calls=10, candidates=gains.size)
            found += [
                (
                    scores[d, m],
                    Nominee(
                        way,
                        places[d],
                        bank.expressions[m],
                        bank.values[m],
                        float(factors[d, m]),
                        bank.charges[m],
                    ),
                )
                for d, m in _best(np.where(gains > 0, scores, -np.inf), count)
            ]
    return [nominee for _, nominee in sorted(found, key=lambda pair: -pair[0])[:count]]


def _distinct(sites: list[Site], directions: Array) -> tuple[list[Site], Array, Array]:
    """All factors of a product respond alike, and all parts of a sum. The outermost stands for them."""
    norms = np.linalg.norm(directions, axis=1)
    directions = directions / norms[:, None]
    repeated = np.tril(np.abs(directions @ directions.T) > 1 - 1e-7, -1).any(axis=1)
    kept = np.flatnonzero(~repeated & (norms > 0) & np.isfinite(norms))
    return [sites[index] for index in kept.tolist()], directions[kept], norms[kept]


def _best(scores: Array, count: int) -> Iterator[tuple[int, int]]:
    if not scores.size:
        return iter(())
    each = min(max(_FROM_ONE_TEST, count // (2 * len(scores))), scores.shape[1])
    columns = np.argpartition(-scores, each - 1, axis=1)[:, :each]
    best = np.take_along_axis(scores, columns, axis=1).ravel()
    chosen = np.argsort(-best, kind="stable")[:count]
    chosen = chosen[best[chosen] > -np.inf]
    return zip((chosen // each).tolist(), columns.ravel()[chosen].tolist(), strict=True)
