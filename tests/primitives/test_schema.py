import keyword
from datetime import date, time, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compose import Column, ComposeError
from compose.envs.infer import MAX_COLUMNS, infer_schema
from compose.primitives.formula import parse, shorten, to_text
from compose.primitives.schema import as_frame


def inputs_of(training, new=None, **facts):
    frame = pd.DataFrame(training)
    read = infer_schema(frame, **facts).read(frame if new is None else pd.DataFrame(new))
    return {name: values.tolist() for name, values in read.items()}


@given(st.lists(st.text(max_size=6) | st.sampled_from(["log", "if", "a b", "a_b", "ﬁ", "fi"]), unique=True))
def test_any_column_gets_its_own_name_in_a_formula(names):
    schema = infer_schema(pd.DataFrame(np.eye(2, len(names)), columns=names), reserved=["log"])
    assert len(schema.by_name) == len(names)
    for name in schema.by_name:
        assert name != "log"
        assert not keyword.iskeyword(name)
        assert to_text(parse(name, {}, schema.shapes)) == name


def test_a_valid_name_is_kept_whatever_the_order():
    assert inputs_of({"a b": [1], "a_b": [2]}) == {"a_b_": [1], "a_b": [2]}


def test_gaps_count_as_the_training_median_and_frequent_ones_are_an_input():
    training = {"x": [1, 2, 9, *[None] * 5], "y": [1, 2, 3, 4, 5, 6, 7, None]}
    read = inputs_of(training, {"x": [np.nan, np.inf, 100], "y": [None, 0, 0]})
    assert read == {"x": [2, 2, 100], "x_missing": [1, 1, 0], "y": [4, 0, 0]}


@pytest.mark.parametrize("dtype", ["int8", "Int64", "Float32", "object", "str", "int64[pyarrow]"])
def test_numbers_read_alike_in_any_type(dtype):
    table = {"x": pd.Series([1, 0, 1]).astype(dtype), "y": [0.5, 1, 2]}
    assert inputs_of(table)["x"] == [1, 0, 1]
    assert inputs_of(table, vectors={"v": "*"}) == {"v": [[1, 0.5], [0, 1], [1, 2]]}


@pytest.mark.parametrize("dtype", ["object", "boolean"])
def test_booleans_with_gaps_are_numbers(dtype):
    assert inputs_of({"x": pd.Series([True, None, True, False], dtype=dtype)}) == {"x": [1, 1, 1, 0]}


def test_categories_forgive_case_and_spaces_but_keep_genotypes_apart():
    training = {"x": ["Yes", "yes ", "No", None], "gene": ["AA", "Aa", "aa", "A/a"]}
    assert inputs_of(training) == {"x": ["Yes", "Yes", "No", ""], "gene": training["gene"]}
    assert inputs_of(training, {"x": [" NO"], "gene": ["aa "]}) == {"x": ["No"], "gene": ["aa"]}


def test_a_code_is_the_same_category_as_an_integer_or_a_float():
    read = inputs_of({"ward": [1, 2]}, {"ward": [2.0, np.nan]}, columns={"Ward": Column(category=True)})
    assert read == {"ward": ["2", ""]}


def test_dates_are_days():
    assert inputs_of({"day": pd.to_datetime(["1970-01-02"])}, {"day": ["1970-02-01"]}) == {"day": [31]}


def test_a_glob_keeps_the_tables_order_and_a_list_its_own():
    table = {"g10": [1], "x": [2], "G2": [3]}
    assert inputs_of(table, vectors={"v": "g*"}) == {"v": [[1, 3]], "x": [2]}
    assert inputs_of(table, vectors={"v": ["x", "g10"]}) == {"v": [[2, 1]], "G2": [3]}


@pytest.mark.parametrize("wanted", [range(2), [0, 1], np.arange(2), "x[01]", pd.Index(["x0", "x1"])])
def test_an_arrays_vector_is_given_by_positions(wanted):
    schema = infer_schema(as_frame(np.eye(3)), {"v": wanted})
    assert [field.columns for field in schema.fields] == [("x0", "x1"), ("x2",)]


def test_wavelengths_as_column_names_form_a_vector():
    frame = pd.DataFrame(np.eye(3), columns=[850.0, 852.5, 855.0])
    assert infer_schema(as_frame(frame), {"v": frame.columns[1:]}).fields[0].columns == ("852.5", "855.0")


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"vectors": {"v": "gate_*"}}, "matches 0"),
        ({"vectors": {"v": ["a", "nope"]}}, "no column 'nope'"),
        ({"vectors": {"v": ["a", "ward"]}}, "'ward' must hold numbers"),
        ({"vectors": {"a": "g*"}}, "has the name of a column"),
        ({"vectors": "g*"}, "vectors="),
        ({"vectors": {"v": 3}}, "glob or a list"),
        ({"vectors": {"v": "g*"}, "columns": {"g0": Column(unit="m")}}, "part of the vector 'v'"),
        ({"vectors": {"v": "g*"}, "columns": {"v": Column(category=True)}}, "cannot hold categories"),
        ({"vectors": {"v": "g*"}, "columns": {"v": Column(direction="rising")}}, "have a direction"),
        ({"columns": ["a"]}, "columns="),
        ({"columns": {"nope": Column()}}, "no column 'nope'"),
        ({"columns": {"a": {"units": "m"}}}, "Describe column 'a'"),
        ({"columns": {"a": "m"}}, "Describe column 'a'"),
        ({"columns": {"a": Column(unit="zork")}}, "not a unit"),
        ({"columns": {"ward": Column(direction="rising")}}, "holds categories"),
    ],
)
def test_a_faulty_statement_about_the_table_is_refused(table, facts, message):
    with pytest.raises(ComposeError, match=message):
        infer_schema(table, **facts)


def test_too_many_or_repeated_columns_are_refused():
    with pytest.raises(ComposeError, match="the limit is 20,000"):
        infer_schema(as_frame(np.zeros((1, MAX_COLUMNS + 1))))
    with pytest.raises(ComposeError, match="Several columns are called 'a'"):
        infer_schema(pd.DataFrame([[1, 2]], columns=["a", "a"]))


@given(st.floats(-1e9, 1e9), st.floats(0, 10))
def test_a_shortened_number_stays_within_its_slack(value, slack):
    assert abs(shorten(value, slack) - value) <= slack


def test_prediction_matches_columns_by_name_and_needs_only_those_it_uses(build, table):
    model = build("a/mean_BP")
    shuffled = table[["mean BP", "a"]].rename(columns={"mean BP": " Mean  bp"})
    assert np.array_equal(model.decision_function(shuffled), model.decision_function(table))
    with pytest.raises(ComposeError, match="no column 'a'"):
        model.predict(table.drop(columns="a"))
    with pytest.raises(ComposeError, match=r"'a' must hold numbers, but row 0 has '<0\.5'"):
        model.predict(table.assign(a="<0.5"))


def test_rows_unlike_the_training_rows_are_marked(build, table):
    model = build("log(a)", "ward == 'north'")
    rows = pd.DataFrame({"a": [1, -1, 1], "ward": ["north", "north", "south"]})
    assert model.marks(rows) == [
        "",
        "a outside the training range; log(a) is undefined",
        "unseen category in ward",
    ]
    assert model.decision_function(rows).tolist() == [-2, -1.5 + 0.25 - 0.5, -1.5]


@pytest.mark.parametrize("formulas", [(), ("log(a)", "mean(diff(curve))", "ward == 'north'")])
@pytest.mark.parametrize("classes", [(0, 1), ("a", "b", "c")])
def test_no_rows_give_no_results(build, table, formulas, classes):
    model = build(*formulas, classes=classes)
    assert model.predict_proba(table[:0]).shape == (0, len(classes))
    assert model.marks(table[:0]) == []
    assert model.trace(table[:0]).empty


def test_a_trace_adds_up(build, table):
    trace = build("log(a - 1)", "std(diff(curve))").trace(table)
    shares = trace.filter(like="share of").sum(axis=1)
    assert np.allclose(trace["intercept"] + shares, trace["log-odds"])
    assert np.allclose(np.stack(trace["diff(curve)"]), np.diff(table.filter(like="g")))


def test_an_ordered_category_counts_as_its_rank_and_can_have_a_direction():
    grades = ["low", "high", None, "mid", "low"]
    frame = pd.DataFrame({"a": pd.Categorical(grades, ["low", "mid", "high"], ordered=True), "b": grades})
    facts = {"a": Column(direction="rising"), "b": Column(order=["low", "mid", "high"], direction="rising")}
    for field in (schema := infer_schema(frame, columns=facts)).fields:
        assert (field.read(frame).tolist(), field.direction) == ([0, 2, 1, 1, 0], 1)
        assert "'low' is 0, 'mid' is 1, 'high' is 2" in field.rules()
    new = pd.DataFrame({"a": ["HIGH ", "extreme"], "b": "mid"})
    assert schema.read(new)["a"].tolist() == [2, 1]
    assert dict(schema.cautions(new))["unseen category in a"].tolist() == [False, True]
    with pytest.raises(ComposeError, match="row 3 has 'mid'"):
        infer_schema(frame, columns={"b": Column(order=["low", "high"])})


@pytest.mark.parametrize(
    "cells",
    [
        pd.to_timedelta([6, 18], "h"),
        pd.Series([timedelta(hours=6), timedelta(hours=18)], dtype=object),
        [time(6), time(18)],
        ["0 days 06:00:00", "0 days 18:00:00"],
        ["6:00", "6:00 PM"],
    ],
)
def test_lengths_of_time_are_days(cells):
    frame = pd.DataFrame({"stay": cells})
    assert infer_schema(frame).read(frame)["stay"].tolist() == [0.25, 0.75]


def test_date_objects_are_days():
    frame = pd.DataFrame({"seen": [date(1970, 1, 3), date(1971, 1, 1)]})
    assert infer_schema(frame).read(frame)["seen"].tolist() == [2, 365]


@pytest.mark.parametrize(
    ("trained", "met", "expected"),
    [
        ([0.1, 0.2], np.float32([0.1, 0.2]), ["0.1", "0.2"]),
        ([0.1, 0.2], np.float32([0.1, 0.2]).astype(float), ["0.1", "0.2"]),
        (np.float32([0.1, 0.2]), [0.1, 0.2], ["0.1", "0.2"]),
        ([1067, 2], ["01067", "2.0"], ["1067", "2"]),
        (["1067", "2"], ["01067", "2.0"], ["01067", "2"]),
        (["01067", "1.1", "1.10"], [1067, 1.1], ["01067", "1.1"]),
    ],
)
def test_numbers_match_a_code_by_value_and_text_by_spelling(trained, met, expected):
    schema = infer_schema(pd.DataFrame({"code": trained}), columns={"code": Column(category=True)})
    assert schema.read(pd.DataFrame({"code": met}))["code"].tolist() == expected
