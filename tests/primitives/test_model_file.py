import contextlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compose import ComposeError, Library
from compose.model import Model
from compose.model.file import MAX_BYTES, VERSION

EXAMPLE = Path(__file__).with_name("model_version_1.json")


@given(data=st.data())
def test_a_reloaded_model_is_the_same_model(data, formulas, build, table, library):
    model = build(*data.draw(st.lists(formulas, max_size=3)))
    again = Model.from_json(model.to_json(), library["hinge"])
    awkward = pd.concat([table, table.assign(a=0, b=-1e200, ward="new"), table.assign(a=np.nan)])
    assert np.array_equal(again.predict_proba(awkward), model.predict_proba(awkward))
    assert (again.frontiers, again.schema, again.describe()) == (
        model.frontiers,
        model.schema,
        model.describe(),
    )


@pytest.mark.parametrize("classes", [(False, True), (0, 1), (0.0, 1.0), (-0.5, 2.0), ("0", "1"), (3, 5, 9)])
def test_labels_keep_their_type(build, table, classes, tmp_path):
    model = replace(build("a", classes=classes), cutoff=0.2, facts={"auc": 0.9})
    model.save(tmp_path / "model.json")
    again = Model.load(tmp_path / "model.json")
    assert list(map(repr, again.predict(table).tolist())) == list(map(repr, model.predict(table).tolist()))
    assert (again.cutoff, again.facts) == (0.2, {"auc": 0.9})


def test_the_stored_example_still_opens_and_predicts():
    """Never write this file again: it stands for every model that users have saved in version 1."""
    gates = {f"g{index}": [value, value] for index, value in enumerate([1, 2, 4, 8, 16, 32])}
    rows = pd.DataFrame(
        {"a": [np.e, -1], "b": [2, 2], "mean BP": [70, None], "ward": ["north", "x"], **gates}
    )
    model = Model.load(EXAMPLE)
    # -1.5 + 0.5*(log(a)/b) - 0.5*min(mean_BP, 85) - 1.5*(ward == 'north') - 2.5*at(diff(curve), 0.5)
    by_hand = [-1.5 + 0.25 - 35 - 1.5 - 10, -1.5 + 0.25 - 0.5 * model.schema.by_name["mean_BP"].fill[0] - 10]
    assert model.decision_function(rows) == pytest.approx(by_hand)
    assert model.predict(rows).tolist() == ["no", "no"]


ORDERED = EXAMPLE.with_name("model_version_2.json")


def test_the_stored_example_of_version_2_still_opens_and_predicts():
    """Never write this file again either. Its score is 1.395 + 1.54*a - 1*b, cut at 0, 1.51 and 3.513."""
    model, row = Model.load(ORDERED), pd.DataFrame({"a": [1.0], "b": [0.5]})
    above = 1 / (1 + np.exp(np.array([0, 1.51, 3.513]) - 2.435))
    assert model.predict_proba(row)[0] == pytest.approx(-np.diff([1, *above, 0]))
    assert model.predict(row).tolist() == ["moderate"]
    assert model.programs[0].intervals()[0] == pytest.approx([1.284, 1.796], abs=1e-3)
    assert [term.verdict for term in model.programs[0].terms] == ["supported"] * 2


def edited(**changes):
    return json.dumps(json.loads(EXAMPLE.read_text()) | changes)


def first_input(**changes):
    first, *others = json.loads(EXAMPLE.read_text())["inputs"]
    return edited(inputs=[first | changes, *others])


def one_term(formula):
    return edited(programs=[{"intercept": 0, "terms": [[1, formula, 0]]}])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "", "not a Compose model"),
        (lambda: "a,b\n1,2\n", "not a Compose model"),
        (lambda: b"\x80\x04\x95 a pickle", "not a Compose model"),
        (lambda: "[" * 100_000, "not a Compose model"),
        (lambda: edited(format="compose-agent"), "not a Compose model"),
        (lambda: edited(version=VERSION + 1, novelty=1), "Upgrade Compose"),
        (lambda: edited(cutoff=2), "damaged at cutoff"),
        (lambda: edited(classes=["a", "b", "c"]), "do not match its classes"),
        (lambda: edited(classes=["a", "a"]), "damaged"),
        (lambda: edited(libraries=["later"]), "does not have"),
        (lambda: edited(primitives=["mine"]), "--primitives"),
        (lambda: first_input(fill=[]), "damaged at inputs.0"),
        (lambda: first_input(name="a"), "damaged"),
        (lambda: first_input(low=[float("nan")] * 6), "damaged"),
        (lambda: one_term("2"), "reads no input"),
        (lambda: one_term("open('x')"), "model.json.*no primitive 'open'"),
        (lambda: " " * (MAX_BYTES + 1), "larger than the limit"),
    ],
)
def test_a_faulty_file_is_refused_by_name(make, message):
    with pytest.raises(ComposeError, match=message) as caught:
        Model.from_json(make(), origin="model.json")
    assert "model.json" in str(caught.value)


def test_a_file_cut_anywhere_is_refused():
    text = EXAMPLE.read_text().rstrip()
    for length in range(0, len(text), 7):
        with pytest.raises(ComposeError, match="cut short"):
            Model.from_json(text[:length])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_saved_again_by_an_editor_opens(encoding, tmp_path):
    (tmp_path / "model.json").write_text(EXAMPLE.read_text(), encoding=encoding, newline="\r\n")
    assert Model.load(tmp_path / "model.json").programs == Model.load(EXAMPLE).programs


def test_a_file_cannot_name_code_to_run(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for key in ("libraries", "primitives"):
        with pytest.raises(ComposeError):
            Model.from_json(edited(**{key: [str(script)]}))
    assert not (tmp_path / "ran").exists()


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


ODD = [None, True, -1, 0, 1e308, -1e308, 10**30, float("nan"), "", "a", "curve", "if", "vector", "category"]


@settings(max_examples=400)
@given(st.integers(0, 10_000), st.sampled_from([*ODD, "gap", "date", [], {}, [0], ["a"], [[]], ...]))
def test_no_damage_raises_anything_but_our_error(table, place, value):
    file = json.loads(EXAMPLE.read_text())
    parent, key = (found := list(places(file)))[place % len(found)]
    if value is ...:
        del parent[key]
    else:
        parent[key] = value
    with contextlib.suppress(ComposeError):
        model = Model.from_json(json.dumps(file))
        assert np.isfinite(model.predict_proba(table)).all()
        assert len(model.trace(table)) == len(table)
        assert model.describe()


SOURCE = """
import numpy as np
from compose import Scalar, primitive

@primitive
def mine({signature}) -> Scalar:
    {body}
"""


@pytest.fixture
def reopen(build, tmp_path):
    """Save a model with one definition of a primitive, and open it with another."""

    def reopen(body, signature="x: Scalar, y: Scalar"):
        path = tmp_path / "mine.py"
        path.write_text(SOURCE.format(signature="x: Scalar, y: Scalar", body="return np.minimum(x, 85) / y"))
        text = build("mine(mean_BP, b)", library=Library(path)).to_json()
        path.write_text(SOURCE.format(signature=signature, body=body))
        return Model.from_json(text, path)

    return reopen


@pytest.mark.parametrize(
    "body",
    [
        "return np.minimum(x, 85) / y  # now with a comment",
        '"""A docstring."""; capped = np.where(x > 85, 85, x); return capped * (1 / y)',
    ],
)
def test_a_rewording_is_not_a_change(reopen, body):
    assert str(reopen(body).programs[0]) == "-1.5 + 0.5*mine(mean_BP, b)"


@pytest.mark.parametrize(
    "body",
    [
        "return np.minimum(x, 85.1) / y",
        "return np.minimum(x, 85) / y * 1.001",
        "return -np.minimum(x, 85) / y",
        "return np.minimum(y, 85) / x",
        "return np.where(x > 95, np.nan, np.minimum(x, 85) / y)",
    ],
)
def test_a_change_of_behaviour_is_noticed(reopen, body):
    with pytest.raises(ComposeError, match="'mine' no longer gives the results"):
        reopen(body)


def test_a_change_of_signature_is_noticed(reopen):
    with pytest.raises(ComposeError, match="mine takes 1 argument"):
        reopen("return x", "x: Scalar")


def test_the_users_primitive_must_be_given_again(build):
    with pytest.raises(ComposeError, match=r"own primitive\(s\) hinge"):
        Model.from_json(build("hinge(a, 1, 'hi')").to_json())


def test_a_file_that_would_take_long_to_check_is_refused_at_once():
    terms = [[1, f"a + {index}", 0] for index in range(200_000)]
    with pytest.raises(ComposeError, match="limit"):
        Model.from_json(edited(programs=[{"intercept": 0, "terms": terms}]))


@settings(max_examples=300)
@given(st.integers(0, 10_000), st.sampled_from([*ODD, "softmax", "logit", [], {}, [0], ...]))
def test_no_damage_to_cuts_or_intervals_raises_anything_but_our_error(place, value):
    file, row = json.loads(ORDERED.read_text()), pd.DataFrame({"a": [1.0], "b": [0.5]})
    parent, key = (found := list(places(file)))[place % len(found)]
    if value is ...:
        del parent[key]
    else:
        parent[key] = value
    with contextlib.suppress(ComposeError):
        model = Model.from_json(json.dumps(file)).select(50)
        assert model.predict_proba(row).sum() == pytest.approx(1)
        assert np.isfinite(model.predict_interval(row)).all()
        assert model.describe()
