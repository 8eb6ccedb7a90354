"""Random formulas, and rows that are awkward for them."""

import itertools

import numpy as np
import pandas as pd

from compose.primitives.kinds import Parameter
from compose.primitives.library import Library

AWKWARD = [0, 1, -1, 2, 0.5, -3, 0.1, 0.2, 0.3, 709, -800, 1e-200, 1e200, -1e200, np.nan, np.inf]
HOSTILE = ['say "hi"', "it's */ here", "<script>alert(1)</script>", "=1+1", "{a} ??/", "größe\n%s \\"]
_UNARY = [
    "log({})",
    "sqrt({})",
    "square({})",
    "abs({})",
    "exp({})",
    "(-{})",
    "({}**2)",
    "({}**-1)",
    "({}**1.5)",
]
_BINARY = [f"({{}} {symbol} {{}})" for symbol in ("+", "-", "*", "/", "/", "**", ">", "<", ">=", "<=")]
_BINARY += ["min({}, {})", "max({}, {})"] * 2


def awkward_table(rng, rows):
    numbers = np.where(
        rng.random((rows, 3)) < 0.7, rng.choice(AWKWARD, (rows, 3)), rng.normal(0, 2, (rows, 3))
    )
    frame = pd.DataFrame(numbers, columns=["a", "b", "c"]).map(lambda x: float(f"{x:.12g}"))
    return frame.assign(ward=rng.choice(np.array(["north", "South  Wing", None], object), rows))


def random_formula(rng, depth):
    if depth == 0:
        return str(rng.choice(["a", "b", "c"] * 3 + ["(ward == 'north')", "ward_missing"]))
    if rng.random() < 0.35:
        return str(rng.choice(_UNARY)).format(random_formula(rng, depth - 1))
    other = (
        f"({rng.choice([0, 1, -2, 0.3, 3])})"
        if rng.random() < 0.3
        else random_formula(rng, rng.integers(depth))
    )
    return str(rng.choice(_BINARY)).format(*rng.permutation([random_formula(rng, depth - 1), other]))


def calls_of(library, vectors, reducer):
    """A scalar formula that calls each primitive of a library."""
    for index, spec in enumerate(Library(library).primitives.values()):
        names, scalars = itertools.cycle(vectors), itertools.cycle("abc")
        arguments = [
            repr(slot.at((0.3 + 0.37 * index) % 1))
            if isinstance(slot, Parameter)
            else slot.column or next(names if slot.shape == "vector" else scalars)
            for slot in spec.arguments
        ]
        call = f"{spec.name}({', '.join(arguments)})"
        yield reducer.format(call) if spec.result.shape == "vector" else call


def curves(rng, names, width, rows=10):
    """Decaying curves, and rows with gaps, zeros, a change of sign, ties and a huge value."""
    columns = {}
    for name in names:
        values = (rng.lognormal(0, 0.4, (rows, width)) * np.geomspace(5, 0.2, width)).round(4)
        values[0, ::2], values[1], values[2], values[3], values[4, 1] = np.nan, 0, -values[2], 2, 1e200
        values[5] = rng.integers(0, 3, width)
        columns |= {f"{name}_{index}": column for index, column in enumerate(values.T)}
    return pd.DataFrame(columns), {name: f"{name}_*" for name in names}
