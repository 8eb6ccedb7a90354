"""A traced function's steps give what NumPy or plain Python gives, or the function is refused by name."""

import math
from math import exp

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from compose import ComposeError, Scalar, Vector, primitive
from compose.export.tracing.derived import ELEMENTWISE, REDUCTIONS, in_order
from compose.export.tracing.steps import compute, node, total
from compose.export.tracing.trace import trace
from compose.primitives.probe import quietly

EDGES = np.array([0, 1, -1, 2, -2, 0.5, 1.5, 2.5, -2.5, 0.1, 7, 1e-9, 300, -300, np.nan])


def leaves_for(rows):
    return {node("sample", detail=index): column for index, column in enumerate(rows.T)}


def assert_traces(function, rows):
    spec, leaves = function.spec, leaves_for(rows)
    vector = spec.operands[0].shape == "vector"
    result = trace(spec, [list(leaves)] if vector else list(leaves))
    found = np.column_stack(
        np.broadcast_arrays(*compute(result if isinstance(result, list) else [result], leaves))
    )
    with quietly():
        wanted = spec(rows) if vector else spec(*rows.T)
    np.testing.assert_allclose(found.astype(float), wanted.reshape(len(rows), -1), rtol=1e-11, atol=1e-13)


def of_vector(function, result=Scalar):
    def wrapper(x: Vector):
        return function(x)

    wrapper.__annotations__["return"] = result
    return primitive(wrapper)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    return np.vstack([rng.choice(EDGES, (300, 7)), rng.normal(size=(30, 7))])


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_each_elementwise_function_is_numpys(name, rows):
    ufunc = getattr(np, name, None) or getattr(special, name)
    logical = name.startswith("bitwise") or name == "invert"
    assert_traces(of_vector(lambda x: ufunc(*((x > 0) if logical else x).T[: ufunc.nin])), rows)


def test_a_row_may_be_reduced_as_an_image():
    def patch(x):
        image = x[:, :6].reshape(-1, 2, 3)
        return (image - image.mean(axis=(1, 2), keepdims=True))[:, :, :2].max(axis=(-1, 1))

    assert_traces(of_vector(patch), np.random.default_rng(0).normal(size=(9, 7)))


@pytest.mark.parametrize("name", REDUCTIONS)
def test_each_reduction_is_numpys(name, rows):
    reduction = np.linalg.norm if name == "norm" else getattr(np, name)
    options = {"quantile": {"q": 0.3}, "percentile": {"q": 95}}.get(name, {})
    assert_traces(of_vector(lambda x: reduction(x, axis=1, **options)), rows)


def _masked(x):
    y = np.zeros_like(x)
    y[x > 0] = np.log(x[x > 0])
    y[:, 0] += 1
    return y


def _running(x):
    result = np.zeros(x.shape)
    for shift in range(3):
        result += np.roll(np.asarray(x, dtype=float), shift, axis=1)
    return result


IDIOMS = {
    "masks": _masked,
    "in place": _running,
    "guarded division": lambda x: np.divide(1, x, out=np.zeros_like(x), where=x != 0),
    "crossings": lambda x: np.diff(x > 0, axis=1),
    "second difference": lambda x: np.diff(x, 2),
    "gradient": lambda x: np.gradient(x, axis=1),
    "sort": lambda x: np.sort(x, axis=1)[:, ::-1],
    "running peak": lambda x: np.maximum.accumulate(x, axis=1),
    "at the peak": lambda x: np.take_along_axis(x[:, ::-1], x.argmax(axis=1)[:, None], axis=1),
    "fancy index": lambda x: x[np.arange(len(x)), x.argmin(axis=1)][:, None],
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x, 3, axis=1).mean(axis=2),
    "padding": lambda x: np.pad(x, ((0, 0), (1, 1)), mode="edge") - np.pad(x, ((0, 0), (1, 1))),
    "stacking": lambda x: np.column_stack(
        [x.std(axis=1, ddof=1), np.trapezoid(x), x.dot(np.arange(x.shape[1]))]
    ),
    "einsum": lambda x: np.einsum("ij,ij->i", x, x)[:, None] / x.max(axis=1, keepdims=True),
    "spectrum": lambda x: np.abs(np.fft.rfft(x, axis=1)[:, 1:]) ** 2,
    "table": lambda x: np.interp(x, [0, 1, 2], [5, 3, 4]) + np.polyval([1, 2, 3], x),
    "choices": lambda x: np.select([x > 1, x > 0], [x.clip(None, 2), x.round(1)], np.nan_to_num(x)),
    "whole": lambda x: np.nan_to_num(x).astype(int) + np.average(x, 1, np.arange(x.shape[1]))[:, None],
}


@pytest.mark.parametrize("name", IDIOMS)
def test_numpy_idioms(name, rows):
    assert_traces(of_vector(IDIOMS[name], Vector), rows)


def _capped(value):
    return max(min(value, 3), -3)


def test_one_row_functions_keep_pythons_branches_and_errors(rows):
    @primitive(vectorize=True)
    def score(a: float, b: float, c: float) -> float:
        points = (a > 1) + (b > 1) + 2 * int(c > 1)
        if math.log(a) > 0 or not c:
            points += round(_capped(b)) + exp(c * 3)
        try:
            return float(points) / b if 0 <= c < 2 else math.ceil(c) + b**0.5
        except ZeroDivisionError:
            return -1

    assert_traces(score, rows[:, :3])


def _knows_the_difference(x):
    return x[:, 0] + isinstance(x, np.ndarray)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: special.gammaln(x[:, 0]), "it calls gammaln"),
        (lambda x: np.argsort(x, axis=1)[:, 0], "it calls numpy.argsort"),
        (lambda x: x[:, 0].astype(np.float32), "it computes in float32"),
        (lambda x: np.array([sorted(row)[0] for row in x]), "too many branches"),
        (_knows_the_difference, "give other results"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(function, reason, rows):
    with pytest.raises(ComposeError, match=f"'wrapper' cannot be exported .*{reason}"):
        assert_traces(of_vector(function), rows)


@given(st.integers(1, 300))
def test_sums_round_as_numpys_do(width):
    rows = np.random.default_rng(width).lognormal(0, 5, (4, width))
    leaves = leaves_for(rows)
    assert compute([total(list(leaves))], leaves)[0].tolist() == rows.sum(axis=1).tolist()


@given(st.integers(1, 40))
def test_the_sorting_network_sorts(width):
    rows = np.random.default_rng(width).choice(EDGES, (50, width))
    leaves = leaves_for(rows)
    np.testing.assert_array_equal(np.column_stack(compute(in_order(list(leaves)), leaves)), np.sort(rows))
