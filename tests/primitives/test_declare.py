import pickle
from typing import Annotated, NewType

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compose import Bound, Choices, Column, ComposeError, Library, Range, Scalar, Tag, Vector, primitive
from compose.primitives.kinds import Operand, Parameter
from compose.primitives.probe import check, result_width

Curve = Annotated[Vector, Tag("Curve")]
Spectrum = NewType("Spectrum", Vector)


def late_ratio(curve: Vector) -> Scalar:
    """Late over early."""
    return curve[:, -1] / curve[:, 0]


def test_the_function_itself_comes_back_and_still_pickles():
    assert primitive(late_ratio) is late_ratio
    assert pickle.loads(pickle.dumps(late_ratio)) is late_ratio
    assert (late_ratio.spec.name, late_ratio.spec.doc) == ("late_ratio", "Late over early.")


def test_annotations_become_operands_and_parameters():
    @primitive
    def mixed(
        a: Curve,
        lag: Annotated[int, Range(1, 4)],
        b: Spectrum,
        c: Annotated[Scalar, Bound("age")],
        mode: Annotated[str, Choices("low", "high")],
        floor=1e-9,
    ) -> Annotated[Scalar, Tag("Rate")]:
        return a[:, lag] + b[:, 0] + c + floor

    assert mixed.spec.arguments == (
        Operand("a", "vector", "Curve"),
        Parameter("lag", Range(1, 4), whole=True),
        Operand("b", "vector", "Spectrum"),
        Operand("c", "scalar", None, "age"),
        Parameter("mode", Choices("low", "high")),
    )
    assert mixed.spec.result.tag == "Rate"
    assert mixed.spec.arrange("abc", [2, "low"]) == ("a", 2, "b", "c", "low")


def test_bind_ties_each_argument_to_its_name_unless_it_names_a_column():
    @primitive(bind=True)
    def shock_index(heart_rate: Scalar, pressure: Annotated[Scalar, Bound("mean BP")]) -> Scalar:
        return heart_rate / pressure

    assert [slot.column for slot in shock_index.spec.operands] == ["heart_rate", "mean BP"]


def add_in_place(x):
    x += 1
    return x


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: (x - x.mean()) / x.std(), "not row-wise"),
        (lambda x: x.argsort().argsort(), "not row-wise"),
        (np.cumsum, "not row-wise"),
        (lambda x: np.roll(x, 1), "not row-wise"),
        (lambda x: x / len(x), "not row-wise"),
        (lambda x: np.minimum(x, np.quantile(x, 0.9)), "not row-wise"),
        (lambda x: x + np.random.default_rng().normal(size=len(x)), "is random"),
        (add_in_place, "changes its input"),
        (lambda x: x.sum(), r"shape \(\) for 13 rows"),
        (lambda x: x[:, None], r"shape \(13, 1\)"),
        (np.diff, r"shape \(12,\)"),
        (lambda x: None, "shape"),
        (lambda x: x * 1j, "real numbers"),
        (lambda x: x.astype(str), "real numbers"),
        (lambda x: x.missing, "raised AttributeError"),
        (lambda x: x if x > 0 else -x, "vectorize=True"),
    ],
)
def test_a_faulty_function_is_refused_by_name(body, message):
    def faulty(x: Scalar) -> Scalar:
        return body(x)

    with pytest.raises(ComposeError, match=f"'faulty'.*{message}"):
        primitive(faulty)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: x.sum(axis=0), "reduce with axis=1"),
        (lambda x: x.max(axis=1) / x.max(), "not row-wise"),
        (lambda x: x, "one value per row"),
        (lambda x: np.nothing(x), "raised AttributeError"),
    ],
)
def test_a_faulty_reduction_is_refused(body, message):
    def faulty(x: Vector) -> Scalar:
        return body(x)

    with pytest.raises(ComposeError, match=message):
        primitive(faulty)


def test_a_fault_under_one_choice_is_found():
    def sometimes(x: Scalar, mode: Annotated[str, Choices("z", "plain", "double")]) -> Scalar:
        return {"z": x - x.mean(), "plain": x, "double": 2 * x}[mode]

    with pytest.raises(ComposeError, match="not row-wise"):
        primitive(sometimes)


def bare(x) -> Scalar: ...
def no_result(x: Scalar): ...
def plain_float(x: float) -> float: ...
def keyword_only(x: Scalar, *, y: Scalar) -> Scalar: ...
def variadic(*x: Scalar) -> Scalar: ...
def after_setting(x: Scalar, floor=0.0, y: Scalar = None) -> Scalar: ...
def only_parameters(k: Annotated[float, Range(0, 1)]) -> Scalar: ...
def unknown_type(x: "Nowhere") -> Scalar: ...  # noqa: F821
def no_whole_number(x: Scalar, k: Annotated[int, Range(0.2, 0.8)]) -> Scalar: ...


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (bare, "annotate 'x'"),
        (no_result, "annotate its result"),
        (plain_float, "vectorize=True"),
        (keyword_only, "positional"),
        (variadic, "positional"),
        (after_setting, "before any fixed setting"),
        (only_parameters, "at least one"),
        (unknown_type, "cannot be read"),
        (no_whole_number, "no whole number"),
        (lambda x: x, "cannot stand in a formula"),
        ("late", "name="),
    ],
)
def test_a_faulty_signature_is_refused_with_the_remedy(function, message):
    with pytest.raises(ComposeError, match=message):
        primitive(function)


@pytest.mark.parametrize("name", ["two words", "class", "größe", "__import__", "1st"])
def test_a_name_must_fit_in_a_formula(name):
    with pytest.raises(ComposeError, match="cannot stand in a formula"):
        primitive(name=name)(late_ratio)


def test_undefined_values_and_warnings_are_no_fault():
    @primitive
    def partial(x: Scalar) -> Scalar:
        return np.log(x - 1000)

    assert partial.spec.name == "partial"


@pytest.mark.parametrize(
    "body", [lambda x: x > 1, lambda x: (x > 1).astype(np.uint8), lambda x: [float(v > 1) for v in x]]
)
def test_any_numeric_result_behaves_as_a_number_in_the_printed_formula(body, build, table):
    @primitive
    def high(x: Scalar) -> Scalar:
        return body(x)

    model = build("high(a) + high(b)", "high(a) - high(b)", library=Library(high))
    printed = eval(str(model.programs[0]), dict(model.library), model.inputs(table))
    assert np.array_equal(printed, model.decision_function(table))


def test_a_method_is_refused():
    class Lab:
        def corrected(self, x: Scalar) -> Scalar:
            return x + 1

    with pytest.raises(ComposeError, match="plain function"):
        primitive(Lab().corrected)


def test_a_function_for_one_width_is_checked_when_it_meets_that_width():
    @primitive
    def matched(x: Vector) -> Scalar:
        return x @ np.ones(27) / x.max()

    assert (result_width(matched.spec, 27), result_width(matched.spec, 26)) == (0, None)
    with pytest.raises(ComposeError, match="not row-wise"):
        check(matched.spec, 27)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Range(1, 1),
        lambda: Range(0, np.inf),
        lambda: Range(np.nan, 1),
        lambda: Range(0, 1, log=True),
        lambda: Choices(),
        lambda: Choices([1, 2]),
        lambda: Choices(1.0, np.inf),
        lambda: Column(direction="up"),
        lambda: Column(type=Vector),
    ],
)
def test_an_impossible_statement_is_refused(build):
    with pytest.raises(ComposeError):
        build()


@given(st.floats(1e-6, 1e6), st.floats(1e-3, 1e6), st.booleans(), st.booleans(), st.floats(0, 1))
def test_a_parameter_stays_in_its_range(low, extent, log, whole, position):
    slot = Parameter("k", Range(low, low + extent + whole, log), whole)
    values = [slot.at(position), *slot.grid(7), *slot.grid(1)]
    assert all(slot.admits(value) and isinstance(value, int if whole else float) for value in values)


def test_a_grid_spans_its_range():
    assert Parameter("k", Range(1, 1000, log=True)).grid(4) == (1, 10, 100, 1000)
    assert Parameter("k", Range(1, 3), whole=True).grid(9) == (1, 2, 3)
    assert Parameter("k", Range(1000, 1001)).grid(5) == (1000, 1000.25, 1000.5, 1000.75, 1001)


FILE = """
from compose import Scalar, primitive

@primitive
def twice(x: Scalar) -> Scalar:
    return {factor} * x
"""


def test_a_library_gathers_names_files_and_functions(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(FILE.format(factor=2))
    library = Library(["arithmetic", path, primitive(late_ratio), str(path), Library("arithmetic")])
    assert set(library) == {*Library("arithmetic"), "twice", "late_ratio"}
    assert set(library.origins) == set(Library("arithmetic"))
    path.write_text(FILE.format(factor=3))
    assert (library["twice"](1), Library(path)["twice"](1)) == (2, 3)


def test_the_built_in_libraries_can_be_used_together():
    names = ["arithmetic", "paper", "signal", "uxo"]
    assert set(Library(names)) == {name for library in names for name in Library(library)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = (", "SyntaxError"),
        ("import nowhere", "nowhere"),
        ("x = 1", "declares no primitive"),
        ("import sys; sys.exit(3)", "SystemExit"),
        (FILE.format(factor="x.mean()"), "not row-wise"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, text, message):
    path = tmp_path / "mine.py"
    path.write_text(text)
    with pytest.raises(ComposeError, match=f"mine.py.*{message}"):
        Library(path)


def test_other_faulty_sources():
    @primitive(name="log")
    def mine(x: Scalar) -> Scalar:
        return np.log10(x)

    @primitive(name="log")
    def yours(x: Scalar) -> Scalar:
        return np.log2(x)

    assert Library(["arithmetic", mine])["log"] is Library([mine, "signal"])["log"] is mine
    for source, message in [
        ("arithmetics", "neither a .py file nor a built-in library"),
        (np.log, "Put @primitive above"),
        ([yours, mine], "Two primitives are called 'log'"),
        (pickle, "declares no primitive"),
    ]:
        with pytest.raises(ComposeError, match=message):
            Library(source)
