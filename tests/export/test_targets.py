"""What is particular to each target."""

import itertools
import re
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
from tests.export.engines import assert_agrees, load_python, model_of, need, recalculated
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
    for target in ("python", "c", "excel"):
        with pytest.raises(ComposeError, match=r"'log_gamma' cannot be exported .*gammaln"):
            export(model, target)
    assert "Log of the gamma function." in export(model, "latex")
    assert "Log of the gamma function." in export(model, "Graphviz")
    with pytest.raises(ComposeError, match="Choose one of python, c"):
        export(model, "fortran")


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


def test_latex_sets_arithmetic_as_mathematics():
    model = model_of(
        TABLE, [(-2e-7, "square(bili - 1)/sqrt(bili)"), (3.0, "(bili < -2)*(bili - (1 - bili))")]
    )
    text = export(model, "latex").replace(r"\textit{bili}", "b").replace(r"\left", "").replace(r"\right", "")
    assert r"- 2 \times 10^{-7} \cdot \frac{(b - 1)^{2}}{\sqrt{b}}" in text
    assert r"+ 3 \cdot [b < -2] \cdot (b - (1 - b))" in text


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
