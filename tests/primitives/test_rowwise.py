import math
import subprocess
import sys
from fractions import Fraction
from typing import Annotated

import cloudpickle
import numpy as np
import pytest

from compose import Choices, ComposeError, Range, Scalar, Vector, primitive

LIMIT = 1.0


def softened(x):
    return x / (1 + abs(x))


@primitive(vectorize=True)
def branching(a: float, b: float, k: Annotated[int, Range(1, 3)]) -> float:
    if a > b:
        return math.log(a) * k
    return softened(a) / b


@primitive(vectorize=True)
def run_length(curve: Vector, level: Scalar) -> Scalar:
    count = 0
    for value in curve:
        count += value > level
    return count


@primitive(vectorize=True)
def unsupported(a: float) -> float:
    return float(Fraction(a).limit_denominator(10))


@primitive(vectorize=True)
def hides_a_domain_error(a: float) -> float:
    return 1.0 if math.sqrt(a) > 1 else 0.0


@primitive(vectorize=True)
def above_limit(a):
    return a > LIMIT


A, B = np.random.default_rng(0).integers(-8, 9, (2, 300)) / 4


def test_rows_where_math_raises_are_undefined():
    result = branching.spec(np.array([2.0, -1.0, -1.0, 1.0]), np.array([1.0, -2.0, 0.0, 2.0]), 2)
    np.testing.assert_array_equal(result, [2 * math.log(2), np.nan, np.nan, 0.25])


def test_a_root_of_a_negative_number_is_undefined_wherever_it_leads():
    @primitive(vectorize=True)
    def roots(a, mode: Annotated[str, Choices("plain", "compared")]):
        return a**0.5 if mode == "plain" else max(a**0.5, 1)

    for mode in ("plain", "compared"):
        np.testing.assert_array_equal(roots.spec(np.array([4.0, -4.0]), mode), [2, np.nan])


@pytest.mark.parametrize(
    ("function", "arguments", "compiles"),
    [
        (branching, (A, B, 2), True),
        (branching, (A, 0.5, 1), True),
        (run_length, (A.reshape(60, 5), B[:60]), True),
        (unsupported, (A,), False),
        (hides_a_domain_error, (A,), False),
    ],
)
def test_the_search_sees_what_python_gives(function, arguments, compiles):
    single = [value.astype(np.float32) if np.ndim(value) else value for value in arguments]
    assert (function.spec.function.compiled(single) is not None) == compiles
    fast, plain = function.spec(*single), function.spec(*arguments)
    np.testing.assert_allclose(np.where(np.isfinite(fast), fast, np.nan), plain, rtol=1e-6)


def test_a_changed_constant_reaches_the_search(monkeypatch):
    block = A.astype(np.float32)
    assert np.array_equal(above_limit.spec(block), A > 1)
    monkeypatch.setitem(globals(), "LIMIT", -1.0)
    assert np.array_equal(above_limit.spec(block), A > -1)


def test_a_workers_copy_is_not_compiled_again():
    @primitive(vectorize=True)
    def local(a):
        return a if a > 0 else 0.0

    copy = cloudpickle.loads(cloudpickle.dumps(local))
    assert copy is not local
    assert copy.spec.function.compiled([A]) is local.spec.function.compiled([A]) is not None


def test_a_default_is_a_fixed_setting():
    @primitive(vectorize=True)
    def capped(visits: int, cap: float = 3.0, floor=0) -> int:
        return max(min(visits, cap), floor)

    assert [slot.name for slot in capped.spec.arguments] == ["visits"]
    assert capped.spec(np.float32([-1, 2, 9])).tolist() == [0, 2, 3]


def test_a_row_may_give_a_vector():
    @primitive(vectorize=True)
    def relative(curve: Vector) -> Vector:
        return [float(value) / float(curve[0]) for value in curve]

    np.testing.assert_array_equal(relative.spec(np.array([[2.0, 4], [0, 1]])), [[1, 2], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda a: a + "1", "raised TypeError"),
        (lambda a: "high", "raised ValueError"),
        (lambda a: [a, a], "shape"),
        (lambda a: np.random.default_rng().random(), "is random"),
    ],
)
def test_a_real_fault_is_not_taken_for_an_undefined_row(body, message):
    with pytest.raises(ComposeError, match=message):
        primitive(vectorize=True, name="faulty")(body)


def test_declaring_and_predicting_need_no_numba():
    script = (
        "import sys, numpy, compose\n"
        "f = compose.primitive(vectorize=True, name='f')(lambda a: max(a, 0))\n"
        "print(f.spec(numpy.arange(-1.0, 2)), 'numba' in sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert output.stdout == "[0. 0. 1.] False\n"
