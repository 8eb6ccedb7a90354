import contextlib
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.tasks import formula_size
from compose import ComposeError
from compose.envs.scoring.tuning import constant_places
from compose.primitives.expression import evaluate, evaluate_all, with_constants
from compose.primitives.formula import MAX_CHARACTERS, MAX_NESTING, parse, to_text
from compose.primitives.probe import quietly


@pytest.fixture(scope="session")
def read(build):
    model = build()
    return lambda text: parse(text, model.library.primitives, model.schema.shapes)


@settings(max_examples=150)
@given(data=st.data())
def test_a_printed_expression_reads_back_as_itself(data, formulas, read):
    expression = read(data.draw(formulas))
    assert read(to_text(expression)) == expression
    assert pickle.loads(pickle.dumps(expression)) == expression
    values = [parent.arguments[index].value for parent, index in constant_places(expression)]
    assert with_constants(expression, values) == expression


@settings(max_examples=100)
@given(data=st.data())
def test_what_is_printed_is_what_predicts_and_what_is_counted(data, formulas, build, table):
    model = build(*data.draw(st.lists(formulas, max_size=3)))
    (program,) = model.programs
    assert program.size == formula_size(str(program))
    with quietly():
        printed = np.broadcast_to(eval(str(program), dict(model.library), model.inputs(table)), len(table))
    finite = np.isfinite(printed)
    assert np.array_equal(printed[finite], model.decision_function(table)[finite])
    assert np.isfinite(model.predict_proba(table)).all()
    undefined = np.array(["undefined" in mark for mark in model.marks(table)])
    assert np.array_equal(undefined, program.undefined(model.inputs(table)).any(axis=1))


@pytest.mark.parametrize(
    "text",
    ["a - (b - a)", "a/(b*a)", "a/b*a", "-a**2", "(-a)**2", "a**(-2)", "(a**b)**a", "a**(b**a)", "-(a + b)"],
)
def test_precedence_is_pythons(text, read, table):
    inputs = {name: table[name].to_numpy() for name in "ab"}
    assert to_text(read(text)) == text
    with quietly():
        assert np.array_equal(evaluate(read(text), inputs), eval(text, {}, inputs))


def test_many_expressions_in_slices_of_rows_give_the_same_values(build, table, monkeypatch):
    model = build("log(a)", "std(diff(curve))*b", "at(diff(curve), 1)", "ward == 'north'")
    expressions, inputs = model.programs[0].expressions, model.inputs(table)
    monkeypatch.setattr("compose.primitives.expression._SHARED_VALUES", 1)
    expected = [evaluate(expression, inputs) for expression in expressions]
    np.testing.assert_allclose(evaluate_all(expressions, inputs, len(table)), expected, rtol=1e-12)


def test_comparisons_add_as_numbers(read):
    both = evaluate(read("(a > 0) + (b > 0)"), {"a": np.ones(1), "b": np.ones(1)})
    assert both.tolist() == [2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "syntax"),
        ("a +", "syntax"),
        ("a\0", "null"),
        ("a^2", r"with \*\*"),
        ("mean_bp", "no input 'mean_bp' .known: mean_BP"),
        ("logg(a)", "no primitive 'logg' .known: log"),
        ("log(a, b)", "takes 1 argument"),
        ("log(x=a)", "use only"),
        ("log(*a)", "use only"),
        ("log(curve)", "needs a scalar"),
        ("mean(a)", "needs a vector"),
        ("curve", "one number for each row"),
        ("ward + 1", "is a category"),
        ("a == 'north'", "does not hold categories"),
        ("0 < a < 1", "use only"),
        ("hinge(a, 4, 'lo')", "'knot' of hinge"),
        ("hinge(a, 0.5, 'lo')", "'knot' of hinge"),
        ("hinge(a, b, 'lo')", "'knot' of hinge"),
        ("hinge(a, 1, 'mid')", "'side' of hinge"),
        ("a*1e999", "too large"),
        ("a*1" + "0" * 400, "too large"),
        ("a*9**9**9**9", "undefined"),
        ("a*(-8)**0.5", "undefined"),
        ("a*log(-1)", "undefined"),
        ("a + 1/0", "undefined"),
        ("a.real", "use only"),
        ("curve[0]", "use only"),
        ("(lambda: a)()", "use only"),
        ("__import__('os')", "no primitive"),
        ("-" * (MAX_NESTING + 1) + "a", "nested deeper"),
        ("-" * 15_000 + "a", "nested deeper"),
        ("a" + "+a" * 9_000, "nested deeper"),
        ("(" * 5_000 + "a" + ")" * 5_000, "nested"),
        ("a" + " " * MAX_CHARACTERS, "longer than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_formula_gets_its_cause(text, message, read):
    with pytest.raises(ComposeError, match=message) as caught:
        read(text)
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize("step", ["log({})", "(({} > 0) + 1)", "(a - {})"])
def test_whatever_is_accepted_near_the_nesting_limit_can_be_saved_and_read(step, read):
    text, accepted = "a", []
    with contextlib.suppress(ComposeError):
        while True:
            accepted.append(read(text := step.format(text)))
    assert len(accepted) > 30
    assert read(to_text(accepted[-1])) == accepted[-1]


WORDS = "a b curve ward log min hinge level mean diff 0 1 -1 0.5 1e308 2j True None 'lo' b'x' ... f'{a}'"
MARKS = "( ( ( ) ) ) , , + - * / ** // % @ > < == != [ ] . if else not and := \\ \n # \ud800 \ufb01"
TOKENS = f"{WORDS} {MARKS}".split(" ")


@settings(max_examples=600)
@given(text=st.lists(st.sampled_from(TOKENS), max_size=9).map(" ".join) | st.text(max_size=20))
def test_no_text_raises_anything_but_our_error(text, read):
    with contextlib.suppress(ComposeError):
        expression = read(text)
        assert read(to_text(expression)) == expression


@settings(max_examples=300)
@given(data=st.data())
def test_no_damaged_formula_raises_anything_but_our_error(data, formulas, read):
    text = data.draw(formulas)
    start = data.draw(st.integers(0, len(text)))
    text = text[:start] + data.draw(st.sampled_from(TOKENS)) + text[start + data.draw(st.integers(0, 3)) :]
    with contextlib.suppress(ComposeError):
        expression = read(text)
        assert read(to_text(expression)) == expression


def test_an_expression_from_another_process_is_found_in_a_set(read):
    expression = read("log(a)/b")
    echo = "import pickle, sys; sys.stdout.buffer.write(pickle.dumps(pickle.load(sys.stdin.buffer)))"
    run = subprocess.run([sys.executable, "-c", echo], input=pickle.dumps(expression), capture_output=True)
    assert pickle.loads(run.stdout) in {expression}


def test_the_graph_shares_repeated_steps(build):
    graph = build("log(a)*log(a)", "log(a)/b").programs[0].to_networkx()
    assert set(graph) == {"a", "b", "log(a)", "log(a)*log(a)", "log(a)/b", "log-odds"}
    assert graph.edges["log(a)", "log(a)*log(a)"]["positions"] == [0, 1]
    assert graph.edges["log(a)/b", "log-odds"]["weight"] == -0.5
    assert graph.nodes["log(a)"]["doc"] == "Natural logarithm."
