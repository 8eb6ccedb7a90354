import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compose import ComposeError, Library
from compose.model import Model
from compose.primitives.expression import Level, evaluate, nodes
from compose.primitives.naming import from_formula
from compose.primitives.probe import check, quietly


@given(data=st.data())
def test_a_named_term_gives_what_the_term_gave(data, formulas, build, table):
    model = build(data.draw(formulas))
    (term,) = model.programs[0].terms
    named, inputs = term.as_primitive("found"), model.inputs(table)
    leaves = [node for node in nodes(term.expression) if node.size == 1 or isinstance(node, Level)]
    with quietly():
        result = named(*(evaluate(leaf, inputs) for leaf in leaves))
        np.testing.assert_allclose(result, evaluate(term.expression, inputs), rtol=1e-12)
    assert result.dtype == np.float64


def test_its_arguments_follow_the_formula(build):
    (term,) = build("b*(ward == 'north')/at(curve, 0.5) + b").programs[0].terms
    named = term.as_primitive("found")
    assert repr(named) == "found(b, ward_north, curve) = b*ward_north/at(curve, 0.5) + b"
    assert [slot.shape for slot in named.spec.operands] == ["scalar", "scalar", "vector"]
    check(named.spec, 12)
    with pytest.raises(ComposeError, match="hints= or required="):
        term.as_primitive("found", bind=True)


def test_binding_is_chosen_or_inherited():
    def columns(named):
        return [slot.column for slot in named.spec.operands]

    assert columns(from_formula("mass/height**2", "bmi")) == [None, None]
    assert columns(from_formula("mass/height**2", "bmi", bind=True)) == ["mass", "height"]
    assert columns(from_formula("decay(L1)*depth", "deep", "uxo", vectors=["L1"])) == ["L1", None]


@pytest.mark.parametrize("travel", [copy.deepcopy, lambda named: pickle.loads(pickle.dumps(named))])
def test_it_survives_cloning_and_pickling(travel):
    library = Library(travel(from_formula("mass/square(height)", "bmi")))
    assert library["bmi"](np.array([80.0]), np.array([2.0])) == 20


def test_it_travels_as_a_file_even_when_built_on_another(build, table, tmp_path):
    inner = from_formula("log(x)/y", "inner")
    model = build("inner(a, mean(curve)) + b", library=Library(["signal", inner]))
    outer = model.programs[0].terms[0].as_primitive("outer", bind=True)
    (tmp_path / "found.py").write_text(outer.source())
    assert Library(tmp_path / "found.py").primitives["outer"].operands == outer.spec.operands
    saved = build("outer(a, curve, b)", library=Library(outer)).to_json()
    reopened = Model.from_json(saved, tmp_path / "found.py")
    assert np.array_equal(reopened.decision_function(table), model.decision_function(table))


def test_a_file_must_say_where_the_users_own_functions_are(tmp_path):
    own = tmp_path / "mine.py"
    own.write_text(
        "from compose import primitive\nhalf = primitive(vectorize=True, name='half')(lambda x: x/2)"
    )
    named = from_formula("half(a) + b", "found", own)
    with pytest.raises(ComposeError, match="calls your primitive 'half'"):
        named.source()
    (tmp_path / "found.py").write_text(named.source(own))
    assert Library(tmp_path / "found.py")["found"](np.array([4.0]), np.array([1.0])) == 3


@pytest.mark.parametrize(("formula", "name"), [("2 + 2", "four"), ("a + b", "a b"), ("a +", "broken")])
def test_what_cannot_be_named_is_refused(formula, name):
    with pytest.raises(ComposeError):
        from_formula(formula, name)
