"""The manager's and the expert's screens."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from playwright.sync_api import expect

from benchmarks.web import ask
from compose.cli.main import main
from compose.ordnance import VECTORS, simulate_site
from compose.primitives.errors import ComposeError
from compose.web import columns, curves, jobs, server
from compose.web.worker import Bench

SCREENS = ("", "crews", "review?queue=ranked", "program", "log", "settings")
# The least contrast between any visible text and its ground, by WCAG's formula.
CONTRAST = """() => {
  const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const light = (rgb) => [0.2126, 0.7152, 0.0722].reduce((sum, weight, i, _, c = rgb[i] / 255) =>
    sum + weight * (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4), 0.05);
  const ground = (node, rgb = parts(getComputedStyle(node).backgroundColor)) =>
    rgb[3] === 0 ? ground(node.parentElement) : rgb;
  return Math.min(...[...document.querySelectorAll("body *")]
    .filter((node) => node.checkVisibility() && [...node.childNodes].some((child) => child.data?.trim()))
    .map((node) => light(parts(getComputedStyle(node).color)) / light(ground(node)))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


def error_of_command(arguments, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["compose", "dig", *arguments])
    with pytest.raises(SystemExit, match="2"):
        main()
    return capsys.readouterr().err.strip().removeprefix("Error: ")


def test_a_bad_upload_gets_the_commands_message_beside_the_field(
    office, visit, tmp_path, monkeypatch, capsys
):
    office = office()
    monkeypatch.chdir(tmp_path)
    tab, (first, second, *_) = visit(office.manager + "crews"), office.holes("north")
    tab.get_by_label("Replace results").check()
    tab.get_by_text("The crews' own words").first.click()
    tab.locator("[name=word]").fill("nail=empty")
    error, before = tab.locator("[data-field=results] #error"), office.path.read_bytes()
    files = {"empty.csv": "", "cut.xlsx": "PK\3\4", "monday.csv": f"id,result\n{first},nail\n{second},frag\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        tab.locator("[name=results]").set_input_files(name)
        tab.get_by_role("button", name="Record the sheet").click()
        command = ["record", "site.db", name, "--word", "nail=empty"]
        expect(error).to_have_text(error_of_command(command, monkeypatch, capsys))
        expect(tab.locator("[name=results]")).to_be_focused()
        expect(tab.locator("[name=word]")).to_have_value("nail=empty")
        expect(tab.get_by_label("Replace results")).to_be_checked()
    assert office.path.read_bytes() == before
    expect(tab.locator("[data-field=word]")).to_contain_text("This is --word.")
    tab.locator("[name=word]").fill("nail=empty\nfrag=empty")
    tab.get_by_role("button", name="Record the sheet").click()  # the file is still chosen
    expect(tab.locator("#said")).to_contain_text("Recorded 0 targets and 2 empty")
    tab.locator("[name=results]").set_input_files(
        {"name": "own.py", "mimeType": "text/csv", "buffer": b"id,result"}
    )
    tab.get_by_role("button", name="Record the sheet").click()
    expect(error).to_contain_text("own.py is not a table")


@pytest.mark.parametrize(("size", "scheme"), [("desktop", "light"), ("phone", "dark")])
def test_every_screen_keeps_text_as_text_and_can_be_read(office, visit, survey, size, scheme):
    odd = '"><img src=x onerror=oops()>&amp;{{7*7}}'
    frame = survey[0].assign(id=survey[0]["id"] + odd, **{odd: odd}).rename(columns={"a": f"a{odd}"})
    office = office(frame, carry=[odd], crews=[odd])
    first = office.holes(odd)[0]
    form = {"id": first, "result": "target", "key": odd, "kind": odd, "note": odd, "who": odd}
    assert ask(office.link("crew", odd) + "result", form)[0] == 200
    office.site.retrain()
    office.link("expert", odd)
    tab = visit(office.manager, size, color_scheme=scheme)
    for link in (*(office.manager + screen for screen in SCREENS), office.link("crew", odd)):
        tab.goto(link)
        if "program" not in link:
            expect(tab.locator("main")).to_contain_text(odd)
        assert tab.locator("img[src=x]").count() == 0
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth"), link
        assert tab.evaluate(CONTRAST) >= 4.5, link
        unnamed = "fields => fields.filter((field) => !field.labels.length && !field.ariaLabel).length"
        assert tab.locator("input:not([type=hidden]), select, textarea").evaluate_all(unnamed) == 0


def test_the_manager_records_one_hole_and_mends_it(office, visit):
    office = office()
    tab, hole = visit(office.manager + "crews"), office.holes("north")[0]
    form = tab.get_by_role("form", name="Record one hole")
    for result in ("target", "empty"):
        form.get_by_label("Its id").fill(hole)
        form.locator("[name=result]").select_option(result)
        form.get_by_role("button").click()
        expect(tab.locator("#said")).to_contain_text("Recorded 1 target")
    expect(form.locator("[data-field=correct] #error")).to_contain_text("on record as target")
    form.get_by_label("Replace its result").check()
    form.get_by_role("button").click()
    expect(tab.locator("#said")).to_contain_text("1 empty")
    assert [(line["who"], line["results"]) for line in office.site.log()[2:]] == [
        ("Mara", {hole: "target"}),
        ("Mara", {hole: "empty"}),
    ]


def test_a_grade_that_the_expert_upholds_is_no_longer_doubtful(office, visit, survey):
    frame = survey[0].copy()
    frame.loc[frame["a"].idxmin(), "grade"] = 0.9
    office, odd = office(frame, crews=["north"]), frame["id"][frame["a"].idxmin()]
    tab = visit(office.link("expert", "Eli") + f"review?id={odd}")
    tab.get_by_role("button", name="The grade stands").click()
    expect(tab.locator("#said")).to_have_text(f"The grade of {odd} stands.")
    assert office.site.state.standing[-1].body == {"grades": {odd: 0.9}}
    assert odd not in set(office.site.inconsistent()["id"])


def test_undo_takes_back_only_what_the_manager_saw(office):
    office = office()
    office.site.record({office.holes("north")[0]: "empty"})
    for form in ({"entry": 2}, {}):
        status, answer = ask(office.manager + "undo", form)
        assert (status, office.site.state.head) == (400, 3)
        assert "nothing was undone" in answer["error"]


# A primitive that, once it meets the whole site, waits for a minute at most or crashes, as a file tells it.
OWN = """
import os, pathlib, time
from compose import Scalar, primitive

@primitive
def twice(x: Scalar) -> Scalar:
    orders = pathlib.Path(__file__).with_name("orders")
    for _ in range(600 * (len(x) == 200)):
        if orders.read_text() == "crash":
            os._exit(1)
        if orders.read_text() == "go":
            break
        time.sleep(0.1)
    return 2 * x
"""


def test_recording_goes_on_while_retraining_runs_and_when_it_fails(office, visit, tmp_path):
    own, orders = tmp_path / "own.py", tmp_path / "orders"
    own.write_text(OWN)
    orders.write_text("go")
    office = office(primitives=[str(own)], always=["twice(a) > 99"], watch=True)
    tab, crew, holes = visit(office.manager), office.link("crew", "north"), office.holes("north")
    orders.write_text("wait")
    ask(crew + "result", {"id": holes[0], "result": "target", "key": "first"})
    tab.get_by_role("button", name="Retrain now").click()
    expect(tab.locator("#working progress")).to_have_attribute("value", "0.9")
    assert ask(crew + "result", {"id": holes[1], "result": "empty", "key": "second"})[0] == 200
    expect(tab.locator("#dug")).to_contain_text("2 of")
    expect(tab.locator("#working")).to_have_text("Retraining…")
    orders.write_text("crash")
    expect(tab.locator("#failure")).to_contain_text("The background process ended")
    assert ask(crew + "result", {"id": holes[2], "result": "empty", "key": "third"})[0] == 200
    orders.write_text("go")
    tab.get_by_role("button", name="Try again").click()
    expect(tab.locator(".checks")).to_contain_text("The ranking has seen every result.")
    expect(tab.locator("#failure")).to_be_hidden()
    assert office.site.status().dug == 3


def test_settings_leave_alone_what_somebody_else_changed(office, visit):
    office = office()
    tab = visit(office.manager + "settings")
    office.site.set(miss_cost=9000)
    tab.get_by_label("Always dig where").fill("grde >= 0.5")
    tab.get_by_role("button", name="Save").click()
    expect(tab.locator("[data-field=always] #error")).to_contain_text("grde")
    tab.get_by_label("Always dig where").fill("grade >= 0.5")
    tab.get_by_role("button", name="Save").click()
    expect(tab.locator("#said")).to_contain_text("Changed: always")
    rules = office.site.state.rules
    assert (rules.always, rules.miss_cost) == (["grade >= 0.5"], 9000)


def test_curves_are_suggested_only_where_neighbours_move_together():
    frame = simulate_site(100).join(pd.DataFrame(np.random.default_rng(0).random((100, 9))).add_prefix("m"))
    options = columns.as_options(columns.described(frame))
    assert (options["id"], options["expert"]) == ("id", ["expert"])
    assert options["vectors"] == {name: list(frame.filter(like=f"{name}_")) for name in VECTORS}


@given(arrays(float, (3, 6), elements=st.floats(-1e9, 1e9) | st.just(np.nan)))
def test_a_chart_draws_each_known_point_within_its_frame(values):
    lines = curves.chart("curve", values, ["target", "empty"])["lines"][::-1]
    for (_, path), curve in zip(lines, values, strict=True):
        points = [part.split() for part in path.replace("h0", "").replace("L", "M").split("M")[1:]]
        heights = np.array([float(y) for _, y in points])
        assert len(heights) == np.isfinite(curve).sum()
        assert ((heights >= 0) & (heights <= curves.HEIGHT)).all()
        assert (np.diff(heights[np.argsort(curve[np.isfinite(curve)])]) <= 0).all()


def test_the_expert_sees_recordings_and_images(office, visit, survey):
    frame, rng = survey[0][:30].copy(), np.random.default_rng(0)
    frame["x"] = [rng.normal(size=(2, 900 + i)) for i in range(30)]
    frame["photo"] = [rng.random((6, 8, 3)) for _ in range(30)]
    office = office(frame, primitives=["signal"])
    office.site.record({"001": "target"})
    tab = visit(office.manager + "review?id=000")
    expect(tab.locator(".curves figcaption b")).to_have_text(["x_0", "x_1"])
    expect(tab.locator(".curves figcaption").first).to_contain_text(
        f"to {max(frame['x'][row][0].max() for row in (0, 1)):.3g}"
    )
    assert tab.locator("#measured img").evaluate_all("all => all.map((one) => one.naturalWidth)") == [8, 8]


def test_an_upload_opens_no_file_on_the_server(survey, tmp_path):
    np.save(tmp_path / "private.npy", np.arange(64.0))
    frame = survey[0].assign(x=str(tmp_path / "private.npy"))
    frame.to_csv(tmp_path / "upload.csv", index=False)
    options = columns.as_options(columns.described(frame))
    assert options["carry"] == ["x"]
    bench = Bench(tmp_path / "site.db", ["signal"], print)
    with pytest.raises(ComposeError, match="Column 'x' names files"):
        jobs.draft(bench, bench.path, tmp_path / "upload.csv", {}, options | {"carry": []})


def test_a_folder_stands_for_its_one_site(office, tmp_path):
    assert server.site_in(tmp_path) == tmp_path / f"{tmp_path.name}.db"
    path = office().path
    assert server.site_in(tmp_path) == path
    (tmp_path / "copy.db").write_bytes(path.read_bytes())
    with pytest.raises(ComposeError, match=r"several sites: copy\.db, site\.db"):
        server.site_in(tmp_path)


def test_mistakes_on_the_command_line(office, tmp_path, monkeypatch, capsys):
    office = office()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "survey.csv").write_text("id,a\n" * 100)
    for arguments, message in {
        f"site.db --port {office.port}": "Choose another --port",
        "survey.csv --port 0": "survey.csv is not a Compose site.",
        "absent/site.db": "there is no folder",
        "site.db --port 0 --url office.test/dig": "--url takes an address",
        "site.db --port 0 --certificate survey.csv": "a matching pair of PEM files",
    }.items():
        assert message in error_of_command(["serve", "--no-browser", *arguments.split()], monkeypatch, capsys)
