"""The page, as a browser shows it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from compose import Scalar, primitive
from compose.export import export
from compose.report.explain import notebook_html, page, steps_html

HOSTILE = ["<script>alert(1)</script>", '"><img src=x onerror=alert(2)>', "$\\frac{$ {{ 7*7 }}", "</style>漢"]


def cells(tab, selector):
    return [row.locator("td").all_inner_texts() for row in tab.locator(f"{selector} tbody tr").all()]


def test_choosing_a_row_shows_its_steps_and_shares(clinic, show):
    tab = show(page(*clinic, rows=True))
    tab.select_option("#row", index=2)
    assert "log(lab_value) is undefined" in tab.inner_text(".warning")
    assert dict(cells(tab, ".trace > :last-child"))["log(lab_value)"] == "undefined"
    tab.select_option("#row", index=1)
    assert not tab.locator(".warning").is_visible()
    steps = dict(cells(tab, ".trace > :last-child"))
    fill = clinic[0].schema.by_name["lab_value"].fill[0]
    assert (steps["dose/weight"], steps["lab_value"]) == ("3", f"{fill:g} (gap filled)")
    shares = {
        row[0].removesuffix(" (95% interval)"): float(row[1].split()[0])
        for row in cells(tab, ".trace > :first-child")
    }
    log_odds = -1 + 0.5 * (3 + np.log(fill) + 1 + 1)
    assert shares["0.5*(dose/weight)"] == 1.5
    assert shares["log-odds"] == pytest.approx(log_odds, abs=1e-3)
    assert shares["probability of yes"] == pytest.approx(1 / (1 + np.exp(-log_odds)), abs=1e-4)


def test_the_page_says_what_to_trust_and_how_each_step_separates(clinic, show):
    model, frame, labels = clinic
    tab = show(page(*clinic))
    terms = {row[5]: row for row in cells(tab, ".terms")}
    # A standard error of a fifth of 0.5 gives 0.5 -+ 0.196, and the odds ratios are their exponentials.
    assert terms["dose/weight"][:4] == ["supported", "0.5", "0.304 to 0.696", "1.65 (1.36 to 2.01)"]
    assert terms["log(lab_value)"][0] == "tentative"
    assert terms["log(lab_value)"][-1].startswith("undefined for")
    assert terms["lab_value_missing"][-1] == "rests on lab value being missing"
    assert "weights are shrunk" in tab.inner_text("body")
    panels = {
        x.locator("code").inner_text(): x.locator("b").inner_text()
        for x in tab.locator(".steps figure").all()
    }
    assert panels["dose/weight"] == f"AUC {roc_auc_score(labels, frame.dose / frame.weight):.2f}"
    assert panels["weight"] == f"AUC {roc_auc_score(labels, -frame.weight):.2f}"
    assert f"{roc_auc_score(labels, model.decision_function(frame)):.3f}" in tab.inner_text(".tiles")
    assert "Natural logarithm." in tab.get_by_label("The program as a pipeline").text_content()
    assert tab.get_by_label("Observed share against").is_visible()
    for plot in ("Loss against", "Net benefit against", "The mean probability against"):
        assert tab.get_by_label(plot).is_visible()
    tab.set_viewport_size({"width": 420, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 420


def test_users_text_stays_text(build, show):
    def twice(x: Scalar) -> Scalar:
        return 2 * x

    twice.__doc__ = HOSTILE[0]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 4)), columns=HOSTILE, index=HOSTILE * 2)
    frame["kind"] = HOSTILE * 2
    names = [field.name for field in build(frame, []).schema.fields[:4]]
    programs = [[f"twice({name})", f"(kind == {text!r})"] for name, text in zip(names, HOSTILE, strict=True)]
    model = build(frame, *programs, classes=HOSTILE, primitives=primitive(twice), target=HOSTILE[0])
    for html, scripts in (
        (page(model, frame, HOSTILE * 2, True, frame.kind), 1),
        (notebook_html(model), 0),
    ):
        tab = show(html)
        assert tab.locator("script").count() == scripts
        assert tab.locator("img").count() == 0
        assert all(f'the column "{name}"' in tab.inner_text("body") for name in HOSTILE)


def test_ordered_classes_show_every_probability(clinic, build, show):
    frame = clinic[1]
    model = build(frame, ["dose"], classes=("low", "mid", "high"), link="ordinal")
    model = replace(model, programs=(replace(model.programs[0], cuts=(0.0, 2.0)),))
    tab = show(page(model, frame, model.predict(frame), rows=True))
    tab.select_option("#row", index=1)  # a dose of 6 scores 2, which is the upper cut
    shares = {row[0]: row[1] for row in cells(tab, ".trace > :first-child")}
    assert (shares["score"], shares["probability of high"]) == ("2", "0.5")
    assert "log-odds(target is above mid) = score - 2" in tab.inner_text("body")


def test_a_card_keeps_text_as_text(build, show):
    frame = pd.DataFrame({HOSTILE[0]: HOSTILE})
    name = build(frame, []).schema.fields[0].name
    tab = show(export(build(frame, [f"({name} == {HOSTILE[1]!r})"], target=HOSTILE[3]), "card"))
    assert cells(tab, "table")[0][:2] == [f"{HOSTILE[0]} is {HOSTILE[1]}", "+1"]


def test_a_notebook_shows_the_page_in_a_frame_and_fragments_leave_it_alone(clinic, show):
    outside = "<h2 id=mine>Mine</h2>"
    style = "JSON.stringify(getComputedStyle(document.getElementById('mine')).font)"
    before = show(outside).evaluate(style)
    tab = show(
        page(*clinic, rows=True)._repr_html_() + outside + notebook_html(clinic[0]) + steps_html(*clinic)
    )
    assert tab.evaluate(style) == before
    frame = tab.frame_locator("iframe")
    frame.locator("#row").select_option(index=2)
    assert "is undefined" in frame.locator(".warning").inner_text()


def test_vectors_and_extreme_values_draw_without_a_fault(build, show):
    values = np.random.default_rng(0).normal(size=(30, 14))
    values[0], values[1], values[2] = 1e300, 0, np.nan
    frame = pd.DataFrame(values).add_prefix("c").assign(flat=1.0, below=-1.0)
    vectors = {"pair": ["c0", "c1"], "curve": [f"c{i}" for i in range(2, 14)]}
    terms = ["mean(diff(pair))", "peak(standardise(curve), 0.5, 0.4)", "flat", "log(below)", "mean(curve)"]
    model = build(frame, terms, primitives=["arithmetic", "signal"], vectors=vectors)
    for labels in (None, ["yes"] * 30, ["yes", None, "no"] * 10):
        tab = show(page(model, frame, labels, rows=True))
        assert tab.locator(".dots").count() == tab.locator(".line").count() / 3 > 0
        assert not any("nan" in path or "inf" in path for path in tab.eval_on_selector_all("path", _PATHS))


_PATHS = "paths => paths.map(path => path.getAttribute('d'))"
