"""What is particular to each target."""

import itertools
import re
import runpy
import subprocess
import sys
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from openpyxl.formula import Tokenizer
from scipy import special

from compose import ComposeError, Scalar, primitive
from compose.export import excel, export
from tests.export.engines import assert_agrees, load_python, model_of, need, queried, recalculated
from tests.export.samples import HOSTILE, curves

TABLE = pd.DataFrame({"Mean BP": [70, 90, np.nan], "bili": [0.5, 0, 4], "ward": ["north", "=south", None]})
TERMS = ["min(Mean_BP, 85)/100", "log(bili)", "(ward == '=south')"]


@primitive
def log_gamma(x: Scalar) -> Scalar:
    """Log of the gamma function."""
    return special.gammaln(x)


@pytest.fixture(scope="module")
def hostile():
    frame = pd.DataFrame({name: [1.0, 2.0] for name in [*HOSTILE, r"\input{x} $a^b$ &amp; \N"]})
    frame["kind"] = ["]} \\end{align*} #1", '"]; evil -> x']
    names = [field.name for field in model_of(frame, []).schema.fields[:-1]]
    return model_of(frame, [*names, *(f"(kind == {x!r})" for x in frame["kind"])], target="50% <b>_"), frame


def test_a_primitive_without_steps_is_refused_only_where_it_must_run():
    model = model_of(TABLE, ["log_gamma(bili)"], primitives=log_gamma)
    for target in ("c", "excel", "sql", "sympy"):
        with pytest.raises(ComposeError, match=r"'log_gamma' cannot be exported .*gammaln"):
            export(model, target)
    assert "Log of the gamma function." in export(model, "latex")
    assert "Log of the gamma function." in export(model, "Graphviz")
    with pytest.raises(ComposeError, match="Choose one of python, c"):
        export(model, "fortran")


FILTERS = """
from typing import Annotated
from scipy import signal, special
from compose import Range, Scalar, Vector, primitive

@primitive(name="lowpass")
def smoothed(x: Vector, cutoff: Annotated[float, Range(0.05, 0.9)]) -> Vector:
    return signal.lfilter(*signal.butter(2, cutoff), x, axis=1)[:, 1:]

@primitive(vectorize=True)
def bessel(x: float) -> float:
    return float(special.j0(x))
"""


def test_python_imports_what_it_cannot_trace_and_finds_the_file_after_a_move(tmp_path):
    (first := tmp_path / "first").mkdir()
    (first / "my filters.py").write_text(FILTERS)
    frame, vectors = curves(np.random.default_rng(0), ["u"], 12)
    terms = ["bessel(mean(lowpass(diff(u), 0.3)))", "mean(lowpass(lowpass(u, 0.5), 0.2))"]
    model = model_of(frame, terms, primitives=["signal", first / "my filters.py"], vectors=vectors)
    assert_agrees("python", [(model, frame)], tmp_path)
    (first / "risk.py").write_text(export(model, "python"))
    moved = runpy.run_path(str(first.rename(tmp_path / "second") / "risk.py"))
    np.testing.assert_allclose(moved["predict_proba"](frame), model.predict_proba(frame), atol=1e-12)


def test_python_refuses_to_import_a_function_that_has_no_file_of_its_own():
    @primitive
    def inner(x: Scalar) -> Scalar:
        return special.gammaln(x)

    with pytest.raises(ComposeError, match=r"'inner' cannot be traced.*top level of a \.py file"):
        export(model_of(TABLE, ["inner(bili)"], primitives=inner), "python")


def test_python_reads_codes_that_are_numbers_and_times_that_are_text(tmp_path):
    training = pd.DataFrame({"zip": pd.Categorical(["01067", "x"]), "stay": pd.to_timedelta([1, 9], "D")})
    model = model_of(training, ["(zip == '01067')", "stay"])
    frame = pd.DataFrame(
        {"zip": [1067, "1067", 1067.0, None], "stay": ["10:30", "2 days 04:00:00", "1:05 pm", 3]}
    )
    assert_agrees("python", [(model, frame)], tmp_path)


def test_sql_reads_numbers_that_are_text_and_gives_null_for_words():
    model = model_of(TABLE, TERMS)
    typed = TABLE.astype(object).fillna("").astype(str).assign(probability=1)
    wanted = model.predict_proba(TABLE)[:, 1]
    np.testing.assert_allclose(queried(model, typed).compose_probability.astype(float), wanted, atol=1e-12)
    mistyped = queried(model, typed.assign(bili=["high", "1-2", "3 mg"]))
    assert mistyped[["compose_probability", "compose_prediction"]].isna().all(axis=None)
    with pytest.raises(Exception, match="no such column"):
        queried(model, TABLE.drop(columns="ward"))


@pytest.mark.parametrize(
    ("programs", "fields"),
    [
        ([["min(a, 2)/b", "log(a)*(b > 1)", "(ward == 'x')"]], {}),
        ([["a**b"], ["abs(a - b)"], []], {"link": "softmax"}),
        ([["sqrt(a)"], ["exp(b)"], []], {}),
        ([["square(a)", "b"]], {"link": "ordinal", "cuts": (0.0, 1.5)}),
    ],
)
def test_sympy_gives_the_probabilities_as_expressions(programs, fields, tmp_path):
    pytest.importorskip("sympy")
    frame = pd.DataFrame({"a": [0.5, 3.0], "b": [2.0, 0.25], "ward": ["x", "y"]})
    model = model_of(frame, *programs, **fields)
    (tmp_path / "formula.py").write_text(export(model, "sympy"))
    module = runpy.run_path(str(tmp_path / "formula.py"))
    for row, wanted in zip(frame.itertuples(), model.predict_proba(frame), strict=True):
        known = {"a": row.a, "b": row.b, "(ward == 'x')": int(row.ward == "x")}
        values = {symbol: known[name] for name, symbol in module["symbols"].items()}
        assert [float(p.subs(values)) for p in module["probabilities"]] == pytest.approx(wanted)


def test_python_takes_any_form_of_table_and_needs_only_numpy(tmp_path):
    model = model_of(TABLE, TERMS)
    predict, wanted = load_python(model, tmp_path)["predict_proba"], model.predict_proba(TABLE)
    respelled = TABLE.rename(columns={"Mean BP": " mean  bp"}).convert_dtypes()
    for table in (
        respelled,
        TABLE.to_dict("list"),
        TABLE.to_dict("records"),
        TABLE.astype(object).fillna("").astype(str),
    ):
        np.testing.assert_allclose(predict(table), wanted, atol=1e-12)
    np.testing.assert_allclose(predict(TABLE.iloc[0].to_dict()), wanted[:1], atol=1e-12)
    with pytest.raises(ValueError, match="'bili'"):
        predict(TABLE.assign(bili="high"))
    with pytest.raises(ValueError, match="'ward'"):
        predict(TABLE.drop(columns="ward"))
    check = "import exported, sys; sys.exit(bool({'compose', 'pandas'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", check], cwd=tmp_path, check=True)


def test_excel_is_one_formula_where_that_fits():
    headings, cells = (line.split("\t") for line in export(model_of(TABLE, TERMS), "excel").splitlines())
    assert headings == ["Mean BP", "bili", "ward", "probability of target = 1", "prediction"]
    assert set(re.findall(r"\b[A-Z]\d\b", cells[3])) == {"A2", "B2", "C2"}


def test_excel_keeps_within_its_limits_on_a_long_program(monkeypatch):
    frame, vectors = curves(np.random.default_rng(0), ["u"], 150)
    terms = ["peak_position(smooth(u))", "kurtosis(diff(u))", "band_power(u, 0.01)"]
    model = model_of(frame, terms, primitives="signal", vectors=vectors)
    formulas = excel.lay_out(model).row(1_048_576)
    assert max(map(len, formulas)) <= 8192
    for formula in formulas:
        marks = ({"OPEN": 1, "CLOSE": -1}.get(token.subtype, 0) for token in Tokenizer(formula).items)
        assert max(itertools.accumulate(marks)) <= 64
    monkeypatch.setattr(excel, "MAX_COLUMNS", 200)
    with pytest.raises(ComposeError, match="does not fit"):
        export(model, "excel")


def test_excel_follows_infinities_and_near_ties(tmp_path):
    frame = pd.DataFrame(itertools.product([0, 0.1, 0.2, -1, 709, 1e200], repeat=3), columns=["a", "b", "c"])
    terms = [
        ["min(a/(b*c), 3)", "(log(a) < b)", "exp(-a/b)", "(1/b > exp(a))"],
        ["(a + b > 0.3)", "(a + b <= 0.3)", "a/(1/b)"],
        ["max(sqrt(a) - c*c, -2)", "min(a**b, 2)", "(1/a - 1/b > 0)"],
    ]
    assert_agrees("excel", [(model_of(frame, *terms), frame)], tmp_path)


def test_a_workbook_holds_the_rows_and_shows_mistyped_ones_as_errors(hostile, tmp_path):
    from openpyxl import load_workbook

    cases = [(model_of(TABLE, TERMS), TABLE), hostile]
    paths = [tmp_path / name for name in ("plain.xlsx", "hostile.xlsx", "typed.xlsx")]
    for path, (model, frame) in zip(paths, cases, strict=False):
        path.write_bytes(excel.workbook(model, frame))
    book = load_workbook(paths[0])
    book.active["A2"], book.active["B3"] = "70", "high"
    book.save(paths[2])
    *sheets, typed = recalculated(paths, tmp_path)
    for (model, frame), (headings, *rows) in zip(cases, sheets, strict=True):
        assert list(headings[:-2]) == model.columns_used
        np.testing.assert_allclose([row[-2] for row in rows], model.predict_proba(frame)[:, 1], atol=1e-9)
    assert sheets[0][2][2] == "=south"
    assert [row[3] for row in typed[1:3]] == [sheets[0][1][3], "#VALUE!"]


def test_a_workbook_keeps_codes_as_text(tmp_path):
    frame = pd.DataFrame({"zip": pd.Categorical(["01067", "1067", "1.10", "1.1"])})
    model = model_of(frame, ["(zip == '01067')", "(zip == '1.10')"])
    (tmp_path / "codes.xlsx").write_bytes(excel.workbook(model, frame))
    ((_, *rows),) = recalculated([tmp_path / "codes.xlsx"], tmp_path)
    assert [row[0] for row in rows] == frame.zip.tolist()
    np.testing.assert_allclose([row[1] for row in rows], model.predict_proba(frame)[:, 1], atol=1e-9)


def test_latex_sets_arithmetic_as_mathematics():
    model = model_of(
        TABLE, [(-2e-7, "square(bili - 1)/sqrt(bili)"), (3.0, "(bili < -2)*(bili - (1 - bili))")]
    )
    text = export(model, "latex").replace(r"\textit{bili}", "b").replace(r"\left", "").replace(r"\right", "")
    assert r"- 2 \times 10^{-7} \cdot \frac{(b - 1)^{2}}{\sqrt{b}}" in text
    assert r"+ 3 \cdot [b < -2] \cdot (b - (1 - b))" in text


def test_latex_states_the_link():
    ordered = model_of(TABLE, ["bili"], link="ordinal", classes=["low", "mid", "high"], cuts=(0.0, 1.5))
    assert r"P(\text{target} > \text{mid}) = s - 1.5" in export(ordered, "latex")
    assert r"\frac{\exp s(c)}" in export(model_of(TABLE, ["bili"], [], [], link="softmax"), "latex")


def test_latex_keeps_names_as_text(hostile, tmp_path):
    text = export(hostile[0], "latex")
    assert text.count(r"\end{align*}") == 1
    assert r"\input" not in text
    assert not re.search(r"(?<!\\)[%$#]", text)
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{text}\end{{document}}", "utf-8"
    )
    subprocess.run(
        [need("pdflatex"), "-halt-on-error", "a.tex"], cwd=tmp_path, check=True, capture_output=True
    )


def test_graphviz_draws_names_as_text(hostile):
    source = export(hostile[0], "dot").encode()
    picture = ET.fromstring(subprocess.run([need("dot"), "-Tsvg"], input=source, capture_output=True).stdout)
    texts = [element.text for element in picture.iterfind(".//{*}text")]
    assert "kind == '\"]; evil -> x'" in texts
    assert any(r"\input{x} $a^b$ &amp; \N" in text for text in texts)
    assert len(picture.findall(".//{*}g[@class='node']")) == len(hostile[0].programs[0].terms) + 1
