"""Run each export as its user would: import it, compile it, or recalculate it in a spreadsheet."""

import ctypes
import re
import runpy
import shutil
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook, load_workbook

from compose.envs.infer import infer_schema
from compose.export import export
from compose.export.plan import is_prepared
from compose.model import Frontier, FrontierPoint, Model
from compose.primitives.formula import parse
from compose.primitives.library import Library
from compose.primitives.program import Program, Term


def model_of(frame, *programs, primitives="arithmetic", vectors=None, classes=None, cuts=(), **fields):
    """A model with one program for each list of formulas, or of (weight, formula) pairs."""
    library = Library(primitives)
    schema = infer_schema(frame, vectors, reserved=library)

    def term(index, item):
        weight, text = item if isinstance(item, tuple) else (0.3 * (-1) ** index, item)
        return Term(weight, parse(text, library.primitives, schema.shapes), 0.17 * (index + 1))

    built = tuple(Program(-0.2, tuple(term(*pair) for pair in enumerate(terms)), cuts) for terms in programs)
    frontiers = tuple(Frontier((FrontierPoint(program, 0.5),)) for program in built)
    labels = np.array(classes or range(max(2, len(built), len(cuts) + 1)))
    return Model(labels, built, frontiers, schema, library, **fields)


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def load_python(model, folder):
    path = folder / "exported.py"
    path.write_text(export(model, "python"), encoding="utf-8")
    return runpy.run_path(str(path))


def run_python(cases, folder):
    modules = [(load_python(model, folder), frame) for model, frame in cases]
    return [
        (m["predict_proba"](frame), m["predict"](frame).tolist(), m["cautions"](frame))
        for m, frame in modules
    ]


def run_c(cases, folder):
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    results = []
    for index, (model, frame) in enumerate(cases):
        source, built = folder / f"{index}.c", folder / f"{index}.so"
        source.write_text(export(model, "c"), encoding="utf-8")
        subprocess.run([need("gcc"), *flags, source, "-o", built, "-lm"], check=True)
        results.append(_call(ctypes.CDLL(str(built)), model, frame))
    return results


def _call(library, model, frame):
    def names(symbol):
        pointer = ctypes.cast(getattr(library, symbol), ctypes.POINTER(ctypes.c_char_p))
        return [name.decode() for name in iter(iter(pointer).__next__, None)]

    number_columns, text_columns = names("compose_number_columns"), names("compose_text_columns")
    marks, chances, labels, cautions = names("compose_caution_texts"), [], [], []
    for row in frame.to_dict("records"):
        numbers = [np.nan if pd.isna(row[x]) else in_days(row[x]) for x in number_columns]
        for field in filter(is_prepared, model.used.fields):
            numbers += _prepared(library, field, field.raw(pd.DataFrame([row]))[0])
        numbers = (ctypes.c_double * len(numbers))(*numbers)
        texts = [None if pd.isna(row[x]) else str(row[x]).encode() for x in text_columns]
        texts = (ctypes.c_char_p * len(texts))(*texts)
        out, flags = (ctypes.c_double * len(model.classes))(), (ctypes.c_int * len(marks))()
        library.compose_predict_proba(numbers, texts, out)
        chances.append(list(out))
        labels.append([*model.classes.tolist(), None][library.compose_predict(numbers, texts)])
        assert library.compose_cautions(numbers, texts, flags) == sum(flags)
        cautions.append("; ".join(mark for mark, flag in zip(marks, flags, strict=True) if flag))
    assert names("compose_classes") == list(map(str, model.classes))
    return np.array(chances), labels, cautions


def _prepared(library, field, samples):
    if field.layout.image or field.layout.filling == "none":
        return samples.tolist()
    given, values = (ctypes.c_double * len(samples))(*samples), (ctypes.c_double * field.width)()
    library.compose_fill(given, len(samples), values, field.width, field.layout.filling == "stretch")
    return list(values)


def in_days(cell):
    if isinstance(cell, pd.Timestamp | pd.Timedelta):
        return (cell.timestamp() if isinstance(cell, pd.Timestamp) else cell.total_seconds()) / 86400
    return cell


def queried(model, frame):
    """The query's result on the table, in SQLite."""
    spans = {name: column.map(in_days) for name, column in frame.items() if column.dtype.kind == "m"}
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute("SELECT EXP(1)")
        except sqlite3.OperationalError:
            pytest.skip("this SQLite lacks the mathematical functions")
        frame.assign(**spans).to_sql("cases", database, index=False)
        cursor = database.execute(export(model, "sql"))
        return pd.DataFrame(cursor.fetchall(), columns=[x[0] for x in cursor.description], dtype=object)


def run_sql(cases, folder):
    tables = (queried(model, frame) for model, frame in cases)
    return [
        (
            _all_classes(table.filter(regex="^compose_probability").to_numpy(float)),
            table.compose_prediction.tolist(),
            table.compose_caution.tolist(),
        )
        for table in tables
    ]


def _all_classes(chances):
    return np.column_stack([1 - chances, chances]) if chances.shape[1] == 1 else chances


def recalculated(paths, folder):
    """The rows of each workbook's first sheet, after LibreOffice has computed them."""
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = [need("soffice"), profile, "--headless", "--convert-to", "xlsx", "--outdir", folder / "done"]
    subprocess.run([*command, *paths], check=True, capture_output=True, timeout=600)
    books = (load_workbook(folder / "done" / path.name, data_only=True, read_only=True) for path in paths)
    return [list(book.worksheets[0].values) for book in books]


def pasted(model, frame, path):
    """Paste the export at A1, type the rows under the headings, and fill the formulas down."""
    from openpyxl.formula.translate import Translator

    headings, formulas = (line.split("\t") for line in export(model, "excel").split("\n")[:2])
    book, inputs = Workbook(), len(model.columns_used)
    book.active.append(headings)
    fills = [Translator(formula, "A2") for formula in formulas[inputs:]]
    for offset, row in enumerate(frame[model.columns_used].to_numpy(object).tolist()):
        cells = [None if pd.isna(cell) or cell in (np.inf, -np.inf) else cell for cell in row]
        book.active.append(cells + [fill.translate_formula(row_delta=offset) for fill in fills])
    book.save(path)
    return path


def run_excel(cases, folder):
    paths = [pasted(model, frame, folder / f"{index}.xlsx") for index, (model, frame) in enumerate(cases)]
    results = []
    for (model, _), (headings, *rows) in zip(cases, recalculated(paths, folder), strict=True):
        start, count = len(model.columns_used), len(model.classes) - (len(model.classes) == 2)
        assert list(headings[:start]) == model.columns_used
        chances = np.array([row[start : start + count] for row in rows], dtype=object)
        chances = np.where([[isinstance(x, str) for x in row] for row in chances], np.nan, chances).astype(
            float
        )
        labels = [None if row[start + count] == "" else row[start + count] for row in rows]
        cautions = [dict(zip(headings, row, strict=False)).get("caution") or "" for row in rows]
        results.append((_all_classes(chances), labels, cautions))
    return results


ENGINES = {"python": run_python, "c": run_c, "excel": run_excel, "sql": run_sql}


def assert_agrees(target, cases, folder):
    for (model, frame), (chances, labels, cautions) in zip(
        cases, ENGINES[target](cases, folder), strict=True
    ):
        wanted = model.predict_proba(frame)
        wrong = ~(np.abs(chances - wanted) <= 1e-9).all(axis=1)
        assert not wrong.any(), f"{model.programs}\n{frame[model.columns_used][wrong].head()}"
        top = np.sort(wanted, axis=1)
        clear = top[:, -1] - top[:, -2] > 1e-9
        assert np.array(labels, object)[clear].tolist() == model.predict(frame)[clear].tolist()
        blanks = (re.findall(r"(?:^|; )([^;]* (?:is blank|has a gap))", mark) for mark in model.marks(frame))
        assert cautions == list(map("; ".join, blanks))
