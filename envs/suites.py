"""Fixed suites of simulated tasks, in tiers of depth, on which to compare agents."""

import numpy as np
import pandas as pd

from compose.envs import simulated
from compose.envs.planted import LAW_GOAL, Goal, Task, area, renamed
from compose.primitives.expression import evaluate, input_names
from compose.primitives.formula import parse, to_text
from compose.primitives.library import Library

SIZE = 20  # held-out tasks in each tier
_MARGIN = 0.03  # of test AUC, within which any program counts as the pipeline
_COLUMNS, _LAW_ROWS, _RECORDINGS = 6, 200, 80

# Each law is one chain of moves: 2 of them in the shallow tier, 3 or 4 in the next, and 5 in the last.
# A pipeline has 1, 2 or 3 steps before its reduction.
TIERS = {
    "laws-shallow": ("a*b", "a/b", "min(a, b)", "max(a, b)"),
    "laws-medium": ("(a + b)*c", "max(a, b)/c", "abs(a - b)*c", "square(a - b)/c"),
    "laws-deep": ("abs(a - b)*c/d", "(a*b/c + d)*e", "abs(min(a, b) - c)*d", "square(a/b - c)/d"),
    "pipelines-shallow": ("loudness bursts", "pitch level"),
    "pipelines-medium": ("loudness ramp", "pitch ramp", "pitch blips"),
    "pipelines-deep": ("loudness rate", "pitch rate", "loudness saw", "pitch saw"),
}
SUITES = {tier: (tier,) for tier in TIERS} | {
    sort: tuple(tier for tier in TIERS if tier.startswith(sort)) for sort in ("laws", "pipelines")
}


def suite_task(suite: str, number: int, held_out: bool = True) -> Task:
    """Numbers take the tiers and their families in turn. Training draws other instances of the families."""
    instance, turn = divmod(number, len(tiers := SUITES[suite]))
    families = TIERS[tier := tiers[turn]]
    rng = np.random.default_rng([list(TIERS).index(tier), instance, held_out])
    return (_law if tier.startswith("laws") else _pipeline)(families[instance % len(families)], rng)


def _law(text: str, rng: np.random.Generator) -> Task:
    library = Library("arithmetic")
    table = pd.DataFrame(rng.uniform(0.5, 5, (_LAW_ROWS + 2000, _COLUMNS))).add_prefix("x")
    law = parse(text, library.primitives, {}, free=True)
    law = renamed(law, dict(zip(input_names(law), rng.permutation(table.columns).tolist(), strict=False)))
    values = evaluate(law, {name: column.to_numpy() for name, column in table.items()})
    labels = 1 * (values > np.median(values))
    parts = table[:_LAW_ROWS], labels[:_LAW_ROWS], table[_LAW_ROWS:], labels[_LAW_ROWS:]
    return Task(text, *parts, law.size, to_text(law), LAW_GOAL, {"primitives": library})


def _pipeline(family: str, rng: np.random.Generator) -> Task:
    from compose.envs import suite_library

    library = Library(suite_library)
    table, labels, formula = simulated.recordings(family, _RECORDINGS + 200, rng)
    pipeline = parse(formula, library.primitives, {"x": "vector"})
    parts = table[:_RECORDINGS], labels[:_RECORDINGS], table[_RECORDINGS:], labels[_RECORDINGS:]
    own = area(parts[3], evaluate(pipeline, {"x": parts[2].to_numpy()}))
    settings = {"primitives": library, "vectors": simulated.VECTORS}
    return Task(family, *parts, pipeline.size, formula, Goal(max(own, 1 - own) - _MARGIN), settings)
