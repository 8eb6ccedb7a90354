from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st

from compose import Choices, Library, Range, Scalar, primitive
from compose.envs.infer import infer_schema
from compose.model import Frontier, FrontierPoint, Model
from compose.primitives.formula import parse
from compose.primitives.program import Program, Term


@primitive
def hinge(x: Scalar, knot: Annotated[int, Range(-3, 3)], side: Annotated[str, Choices("lo", "hi")]) -> Scalar:
    return np.maximum(x - knot, 0) if side == "hi" else np.minimum(x - knot, 0)


@pytest.fixture(scope="session")
def library():
    return Library(["arithmetic", "signal", hinge])


@pytest.fixture(scope="session")
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(size=(40, 8)), columns=["a", "b", *(f"g{i}" for i in range(6))])
    frame["mean BP"] = np.where(np.arange(40) % 5, rng.normal(80, 10, 40), np.nan)
    frame["ward"] = rng.choice(["north", "it's <b>"], 40)
    return frame


@pytest.fixture(scope="session")
def build(table, library):
    """Make a model with the given formulas as its terms."""

    def build(*formulas, library=library, classes=("no", "yes")):
        schema = infer_schema(table, {"curve": "g*"}, reserved=library)
        terms = [
            Term(0.5 - i, parse(f, library.primitives, schema.shapes), 0.25) for i, f in enumerate(formulas)
        ]
        program = Program(-1.5, tuple(terms))
        frontier = Frontier((FrontierPoint(Program(0.1), 0.69), FrontierPoint(program, 0.4)))
        count = len(classes) if len(classes) > 2 else 1
        return Model(np.array(classes), (program,) * count, (frontier,) * count, schema, library)

    return build


@pytest.fixture(scope="session")
def formulas():
    """Valid formulas over the table, each part of which reads an input."""
    numbers = st.sampled_from(["2", "-1", "0", "0.1", "(-2.5)", "1e-07", "3e+20"])
    operators = st.sampled_from(["+", "-", "*", "/", "**", ">", "<", ">=", "<="])
    leaves = ["a", "b", "mean_BP", "mean_BP_missing", "(ward == 'north')", '(ward == "it\'s <b>")']

    def grow(inner):
        return st.one_of(
            st.builds("({} {} {})".format, inner, operators, inner | numbers),
            st.builds("({} {} {})".format, numbers.map("({})".format), operators, inner),
            st.builds("{}({})".format, st.sampled_from(["log", "sqrt", "square", "abs", "exp"]), inner),
            st.builds("min({}, {})".format, inner, inner | numbers),
            st.builds("hinge({}, {}, 'lo')".format, inner, st.integers(-3, 3)),
            inner.map("(-{})".format),
        )

    return st.recursive(st.sampled_from([*leaves, "level(diff(curve), 0.25, 0.4)"]), grow, max_leaves=8)
