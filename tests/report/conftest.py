import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from compose.envs.infer import infer_schema
from compose.model import Frontier, FrontierPoint, Model
from compose.primitives.formula import parse
from compose.primitives.library import Library
from compose.primitives.program import Program, Term, Uncertainty


@pytest.fixture(scope="session")
def build():
    """A model with one program for each list of formulas. Its frontier drops the terms one by one."""

    def model(frame, *programs, classes=("no", "yes"), primitives="arithmetic", vectors=None, **fields):
        library = Library(primitives)
        schema = infer_schema(frame, vectors, reserved=library)
        frontiers = []
        for formulas in programs:
            terms = [Term(0.5, parse(text, library.primitives, schema.shapes), 0.25) for text in formulas]
            points = [
                FrontierPoint(Program(-1.0, tuple(terms[:n])), 0.7 - n / 20) for n in range(len(terms) + 1)
            ]
            frontiers.append(Frontier(tuple(points)))
        chosen = tuple(frontier[-1].program for frontier in frontiers)
        return Model(np.array(classes, object), chosen, tuple(frontiers), schema, library, **fields)

    return model


@pytest.fixture(scope="session")
def clinic(build):
    """A simulated table, a model of it, and labels drawn from the model's own probabilities."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "dose": rng.uniform(0, 9, 300).round(2),
            "weight": rng.uniform(1, 4, 300).round(2),
            "lab value": np.where(rng.random(300) < 0.2, np.nan, rng.normal(1, 1, 300).round(2)),
            "ward": rng.choice(["east", "west"], 300),
        }
    )
    frame.iloc[1] = [6.0, 2.0, np.nan, "east"]
    frame.iloc[2] = [1.0, 2.0, -1.0, "west"]
    terms = ["dose/weight", "log(lab_value)", "lab_value_missing", "(ward == 'east')"]
    model = build(frame, terms, target="ill")
    (program,), verdicts = model.programs, ["supported", "tentative", None, None]
    judged = tuple(replace(term, verdict=x) for term, x in zip(program.terms, verdicts, strict=True))
    factor = tuple((0.0,) * line + (0.2,) for line in range(5))
    model = replace(
        model, programs=(replace(program, terms=judged, uncertainty=Uncertainty(factor, 0, True)),)
    )
    labels = np.where(rng.random(300) < model.predict_proba(frame)[:, 1], "yes", "no")
    return model, frame, pd.Series(labels, name="ill")


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright holds an event loop, which would stop the notebooks' own."""
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def show(browser, tmp_path):
    """Open HTML in Chromium. The test fails if it raises, opens a dialog, or asks for any other file."""
    tab, faults, path = browser.new_page(viewport={"width": 900, "height": 700}), [], tmp_path / "page.html"
    tab.on("pageerror", faults.append)
    tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    tab.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))

    def open_page(html):
        path.write_text(html, encoding="utf-8-sig")
        tab.goto(path.as_uri())
        return tab

    yield open_page
    tab.close()
    assert faults == []
