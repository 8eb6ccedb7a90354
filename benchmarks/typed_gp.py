"""DEAP's strongly typed genetic programming on recordings, with the same library that Compose is given."""

from __future__ import annotations

import random
import time
from functools import partial
from operator import sub

import numpy as np
from deap import algorithms, base, creator, gp, tools
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression

from benchmarks import sensor
from benchmarks.pipelines import LENGTH
from benchmarks.rivals import Fitted, Floats, Labels
from compose import Library
from compose.primitives.kinds import Operand

TREES, MOST_NODES = 300, 25
GRIDS = {"cutoff": 8, "centre": 13, "position": 34}
CHARGE = 0.002  # of AUC, for each node


def _primitive_set(channels: int) -> gp.PrimitiveSetTyped:
    types = {name: type(name, (), {}) for name in ("vector", "scalar", "width", "which", *GRIDS)}
    primitives = gp.PrimitiveSetTyped("recording", [types["vector"]] * channels, types["scalar"])
    primitives.addPrimitive(sub, [types["scalar"]] * 2, types["scalar"])
    grids = {}
    for spec in Library(sensor).primitives.values():
        slots = [types[slot.shape if isinstance(slot, Operand) else slot.name] for slot in spec.arguments]
        primitives.addPrimitive(spec.function, slots, types[spec.result.shape], spec.name)
        grids |= {slot.name: slot.grid(GRIDS.get(slot.name, 0)) for slot in spec.parameters}
    for name, values in grids.items():
        for number, value in enumerate(values):
            primitives.addTerminal(value, types[name], f"{name}{number}")
    return primitives


def _grown(pset: gp.PrimitiveSetTyped, type_: type | None = None, depth: int | None = None) -> list:
    """DEAP's own generators need a leaf and a primitive of every type, which a library like this lacks."""
    type_, depth = type_ or pset.ret, random.randint(1, 4) if depth is None else depth
    leaves, steps = pset.terminals[type_], pset.primitives[type_]
    if leaves and (depth <= 0 or not steps):
        return [random.choice(leaves)]
    step = random.choice([s for s in steps if depth > 1 or leaves or type_ not in s.args])
    return [step, *(node for argument in step.args for node in _grown(pset, argument, depth - 1))]


def typed_gp(X: Floats, y: Labels, seed: int, seconds: float) -> Fitted:
    """Evolve until `seconds` of CPU time have passed. Fitness is the training AUC, in either direction."""
    until, channels = time.process_time() + seconds, X.shape[1] // LENGTH
    random.seed(seed)
    primitives = _primitive_set(channels)
    if not hasattr(creator, "Tree"):
        creator.create("Fitness", base.Fitness, weights=(1.0,))
        creator.create("Tree", gp.PrimitiveTree, fitness=creator.Fitness)

    def output(tree: gp.PrimitiveTree, rows: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return gp.compile(tree, primitives)(*np.split(rows.astype(np.float32), channels, axis=1))

    scores: dict[str, float] = {}

    def fitness(tree: gp.PrimitiveTree) -> tuple[float]:
        if (text := str(tree)) not in scores and time.process_time() < until:
            try:
                ranks = rankdata(output(tree, X))
            except (ValueError, IndexError):  # two vectors of different widths, or one halved to nothing
                ranks = np.full(len(y), np.nan)
            auc = (ranks[y == 1].mean() - (y.sum() + 1) / 2) / (len(y) - y.sum())
            scores[text] = float(np.nan_to_num(max(auc, 1 - auc) - CHARGE * len(tree)))
        return (scores.get(text, 0.0),)

    toolbox = base.Toolbox()
    toolbox.register("evaluate", fitness)
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", gp.cxOnePoint)
    toolbox.register("mutate", gp.mutUniform, expr=_grown, pset=primitives)
    for name in ("mate", "mutate"):
        toolbox.decorate(name, gp.staticLimit(len, MOST_NODES))
    population, best = [creator.Tree(_grown(primitives)) for _ in range(TREES)], tools.HallOfFame(1)
    while time.process_time() < until:
        population, _ = algorithms.eaSimple(population, toolbox, 0.5, 0.5, 1, halloffame=best, verbose=False)

    # The formula only ranks: a logistic fit on its place among the training rows supplies probabilities.
    levels = np.sort(output(best[0], X))
    place = partial(np.interp, xp=levels, fp=np.linspace(-1, 1, len(y)))
    link = LogisticRegression().fit(place(output(best[0], X))[:, None], y)

    def probability(rows: Floats) -> Floats:
        return link.predict_proba(np.nan_to_num(place(output(best[0], rows)))[:, None])[:, 1]

    return Fitted(probability, str(best[0]), len(scores))
