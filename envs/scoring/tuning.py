"""Tune the constants inside a term. Only finite differences and scans, so any expert's function works."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from compose.envs.board import Board
from compose.envs.grammar import SCALING_CHARGE
from compose.envs.scoring.circuit import RIDGE, Circuit, Site, is_scaled
from compose.envs.scoring.objectives import CHARGE_RATE, Objective
from compose.primitives.expression import Apply, Const, Expression, nodes, with_constants
from compose.primitives.kinds import Array, Choices, Parameter, Setting
from compose.primitives.operators import ADD, SUBTRACT

_STRIDES = np.array([1, 1.8, 0.5, 0.25, 0.1])  # of a Newton step, which is only trusted for its direction
_NEWTON_STEPS = 5
_ENOUGH = 0.3  # nats; a step that promises less is not taken
_CUTS = 24  # thresholds in one scan; the next scan covers two of their gaps
_STEPS = (1 / 8, 1 / 24, 1 / 72)  # of a parameter's range: each scan covers the gaps that the last one left


def tuned(board: Board, term: Expression, objective: Objective) -> Circuit:
    """The term with better constants, and without those that it does not need."""
    circuit = Circuit(board, _scanned(board, term, objective), objective)
    while circuit.constants and circuit.promise > -np.inf:
        circuit = _descended(circuit)
        if (shorter := _without_a_constant(circuit)) is None:
            break
        circuit = shorter
    return circuit


def _descended(circuit: Circuit) -> Circuit:
    """Box-Tidwell steps: fit the term together with its derivatives, whose weights then say how far to go."""
    for _ in range(_NEWTON_STEPS):
        tangent, slopes = circuit.tangent, _slopes(circuit)
        scales = np.sqrt(slopes**2 @ tangent.curvature / tangent.curvature.sum()) + 1e-30
        features = np.vstack([tangent.margin, slopes / scales[:, None]])
        joint = tangent.labels.fit(features, RIDGE, tangent.fit.coefficients, tolerance=0.01)
        circuit.board.spend(60 * features.size, calls=12)
        if not tangent.fit.loss - joint.loss > _ENOUGH:
            break
        # Far from the optimum the term's own weight may vanish or flip.
        weight = np.copysign(max(abs(joint.coefficients[0, 1]), 0.1 * abs(tangent.weight)), tangent.weight)
        trials = _moved(circuit, _STRIDES[:, None] * (joint.coefficients[0, 2:] / scales / weight))
        promise = circuit.objective.examine(circuit.with_constants(trials)).promise
        # The order of the rows changes in steps, so the smooth fit has the benefit of the doubt.
        promise[0] += _ENOUGH
        if not promise.max() > circuit.promise:
            break
        before, circuit = circuit.promise, _adopted(circuit, trials[promise.argmax()])
        if circuit.promise < before + _ENOUGH:
            break
    return circuit


def _without_a_constant(circuit: Circuit) -> Circuit | None:
    """The term without one factor or shift, if the other constants can make up for it."""
    droppable = [number for number, site in enumerate(circuit.constants) if _neutral(site) is not None]
    if not droppable:
        return None
    root = np.sqrt(circuit.tangent.curvature)
    design = np.vstack([_slopes(circuit), circuit.margin, np.ones(len(root))]) * root
    sizes = np.linalg.norm(design, axis=1) + 1e-30
    design /= sizes[:, None]
    covariance = np.linalg.inv(design @ design.T + 1e-6 * np.eye(len(design))) / np.outer(sizes, sizes)
    steps = covariance[droppable, :-2] / covariance.diagonal()[droppable, None]
    for step, site in zip(steps, (circuit.constants[number] for number in droppable), strict=True):
        step *= -np.log(abs(site.values)) if site.weighted else -site.values
    trials = _moved(circuit, steps)
    promise = circuit.objective.examine(circuit.with_constants(trials)).promise
    circuit.board.spend(calls=12, candidates=len(trials))
    best = int(promise.argmax())
    if not promise[best] > circuit.promise - CHARGE_RATE * SCALING_CHARGE:
        return None
    site = _adopted(circuit, trials[best]).constants[droppable[best]]
    shorter = site.parent.replaced(_neutral(site)) if site.parent else None  # type: ignore[arg-type]
    if shorter is None or not circuit.board.grammar.allows(shorter):
        return None
    result = Circuit(circuit.board, shorter, circuit.objective)
    return result if result.promise > promise[best] - 1 else None


def _neutral(site: Site) -> Expression | None:
    """What is left of k*u or u + k without the constant."""
    above = site.parent.node if site.parent else None
    if not isinstance(above, Apply):
        return None
    if is_scaled(above) or above.primitive == ADD or (above.primitive == SUBTRACT and site.place):
        return above.arguments[1 - site.place]
    return None


def _slopes(circuit: Circuit) -> Array:
    """(constants, rows): the margin's slope in each constant. A factor moves by its log."""
    assert circuit.margin is not None
    return np.array([site.slope * (site.values if site.weighted else 1.0) for site in circuit.constants])


def _moved(circuit: Circuit, steps: Array) -> Array:
    now = np.array([site.values for site in circuit.constants], np.float64)
    return np.where([site.weighted for site in circuit.constants], now * np.exp(steps), now + steps)


def _adopted(circuit: Circuit, values: Array) -> Circuit:
    new = dict(zip(circuit.constants, values.tolist(), strict=True))

    def rebuild(site: Site) -> Expression:
        if site in new:
            return Const(new[site])
        if not isinstance(site.node, Apply) or not site.children:
            return site.node
        arguments = list(site.node.arguments)
        for child in site.children:
            arguments[child.place] = rebuild(child)
        return Apply(site.node.primitive, tuple(arguments))

    return Circuit(circuit.board, rebuild(circuit.root), circuit.objective)


def constant_places(node: Expression) -> Iterator[tuple[Apply, int]]:
    """Each constant's parent and position, from left to right."""
    if isinstance(node, Apply):
        for index, argument in enumerate(node.arguments):
            yield from [(node, index)] if isinstance(argument, Const) else constant_places(argument)


def _scanned(board: Board, term: Expression, objective: Objective) -> Expression:
    """Parameters and thresholds have no slope, so each is scanned, from coarse to fine."""
    for step in _STEPS:
        for number in count():
            places = list(constant_places(term))
            if number == len(places):
                break
            node, index = places[number]
            values: list[Setting] = [n.arguments[i].value for n, i in places]  # type: ignore[union-attr]
            slot = node.primitive.arguments[index]
            if isinstance(slot, Parameter):
                options = _settings_near(slot, values[number], step)
            elif node.primitive.result.shape == "flag" and len(node.arguments) == 2:
                options = _cuts_near(board.values(node.arguments[1 - index]), float(values[number]), step)
            else:
                continue
            trials = [with_constants(term, [*values[:number], o, *values[number + 1 :]]) for o in options]
            if len(trials) > 1:
                term = _best_of(board, trials, objective)
    return term


def _settings_near(parameter: Parameter, now: Setting, step: float) -> list[Setting]:
    if isinstance(parameter.domain, Choices):
        return list(dict.fromkeys([now, *(parameter.domain.values if step != _STEPS[-1] else ())]))
    low, high, scale = parameter.domain.low, parameter.domain.high, np.log if parameter.domain.log else float
    here = (scale(now) - scale(low)) / (scale(high) - scale(low))
    return list(dict.fromkeys([now, *(parameter.at(min(max(here + s, 0), 1)) for s in (-step, step))]))


def _cuts_near(values: Array, now: float, step: float) -> list[Setting]:
    levels = np.unique(values).astype(np.float64)
    cuts = 0.5 * (levels[1:] + levels[:-1])
    reach = len(cuts) * (step / _STEPS[0]) ** 2
    places = np.searchsorted(cuts, now) + np.rint(np.linspace(-1, 1, _CUTS + 1) * max(reach, 4)).astype(int)
    return [now, *cuts[np.unique(places[(places >= 0) & (places < len(cuts))])].tolist()]


def _best_of(board: Board, trials: list[Expression], objective: Objective) -> Expression:
    """The trial with the most promise; of equals, the first."""
    values = np.array([_defined(board, trial) for trial in trials])
    promise = objective.examine(values).promise
    changed = set(nodes(trials[1])) - set(nodes(trials[0]))
    board.spend(calls=6, candidates=len(trials))
    board.spend_on(changed, len(trials))
    return trials[int(np.argmax(promise >= promise.max() - 1e-6))]


def _defined(board: Board, term: Expression) -> Array:
    """Some parameter values do not suit a short vector; those simply lose."""
    return (
        board.values(term) if board.grammar.legal(term) else np.full(board.problem.rows, np.nan, np.float32)
    )
