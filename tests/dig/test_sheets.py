"""Sheets on their way to a crew and back: nothing is lost, and nothing lands on the wrong hole or site."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest

from compose import ComposeError
from compose.dig import DigProject, Report


def fill(path, **tabs):
    """Type into a workbook: for each tab, {row: {column: text}}."""
    book = openpyxl.load_workbook(path)
    for name, rows in tabs.items():
        columns = {cell.value: cell.column for cell in book[name][1]}
        for row, cells in rows.items():
            for column, text in cells.items():
                book[name].cell(row, columns[column], text)
    book.save(path)


@pytest.fixture
def site(start, survey):
    rng = np.random.default_rng(0)
    return start(
        survey()[0].assign(longitude=rng.uniform(10, 10.01, 200), latitude=rng.uniform(60, 60.005, 200))
    )


def test_every_tab_is_read_and_nothing_typed_is_overwritten(dig, site):
    dig("next", "site0.db", "-n", 3, "--crew", "north", "--crew", "south", "-o", "day.xlsx")
    fill("day.xlsx", north={2: {"result": "target", "kind": "60 mm"}}, south={3: {"note": "flooded"}})
    typed = Path("day.xlsx").read_bytes()
    assert "not on record" in dig("next", "site0.db", "-o", "day.xlsx", fails=True)
    dig("record", "site0.db", "day.xlsx", "--sheet", "north")
    assert "not on record" in dig("next", "site0.db", "-o", "day.xlsx", fails=True)
    assert "1 with a new note" in dig("record", "site0.db", "day.xlsx")
    assert (site.status().kinds, len(site.status().open)) == ({"60 mm": 1}, 5)
    dig("next", "site0.db", "-o", "day.xlsx")
    assert Path("day.old1.xlsx").read_bytes() == typed
    dig("export", "site0.db", "-o", "all.csv")
    dig("export", "site0.db", "-o", "all.csv")
    for shown in (dig("log", "site0.db"), Path("all.csv").read_text(), site.report()):
        assert "flooded" in shown


@pytest.mark.parametrize("where", ["column", "tab"])
def test_a_crews_own_additions_are_not_overwritten(dig, site, where):
    dig("next", "site0.db", "-n", 3, "-o", "day.xlsx")
    book = openpyxl.load_workbook("day.xlsx")
    if where == "column":
        book.active["K1"], book.active["K2"] = "weather", "rain"
    else:
        book.create_sheet("diary")["A1"] = "The truck broke down"
    book.save("day.xlsx")
    assert "Choose another name" in dig("next", "site0.db", "-o", "day.xlsx", fails=True)
    assert ("diary" in dig("record", "site0.db", "day.xlsx")) == (where == "tab")
    assert len(site.status().open) == 3


def test_ids_that_a_spreadsheet_took_for_numbers(start, survey, tmp_path):
    frame = survey(10)[0].assign(id=[f"1.{i}" for i in range(1, 11)], grade=[0.01] * 9 + [0.9])
    site = start(frame)
    site.review(force=["1.10"])
    site.next(1).assign(result="empty").to_csv(tmp_path / "list.csv", index=False)
    resaved = pd.read_csv(tmp_path / "list.csv")
    resaved.to_csv(tmp_path / "list.csv", index=False)
    for unstamped in (resaved.drop(columns="dig list"), resaved[["id", "result"]], {1.1: "empty"}):
        with pytest.raises(ComposeError, match=r"could be '1.1' or '1.10'"):
            site.record(unstamped)
    site.record(tmp_path / "list.csv")
    assert site.log()[-1]["results"] == {"1.10": "empty"}
    assert site.record({"1.1": "target"}).targets == 1


def test_another_sites_sheet_is_refused(start, survey):
    here, twin, other = start(), start(), start(survey(seed=1)[0])
    here.next()
    for sheet in (twin.next(), other.next().drop(columns="dig list")):
        with pytest.raises(ComposeError, match="not handed out by this site"):
            here.record(sheet.assign(result="empty"))
    assert here.status().dug == 0
    assert here.record(sheet[["id"]].assign(result="empty")).empty == 20


def test_a_slip_in_an_id_and_another_crews_hole_are_pointed_out(start, survey):
    site = start(survey()[0].assign(id=[f"A0{600 + i}" for i in range(200)]))
    site.review(force=["A0683"])
    north, south = site.next(1, crew="north"), site.next(1, crew="south")
    (notice,) = site.record({"A0638": "empty"}).notices
    assert notice == "A0638 was on no list. Was A0683 meant?"
    (notice,) = site.record(north.assign(id=south["id"], result="empty")).notices
    assert "handed to crew south, and reported by crew north" in notice
    assert site.status().dug == 2
    with pytest.raises(ComposeError, match="not on a list of crew south"):
        site.record({"A0683": "empty"}, crew="south", own_only=True)


def test_a_crew_that_withdraws_a_slip_keeps_the_hole(start):
    site = start()
    (hole,) = site.next(1, crew="north")["id"]
    site.record({hole: "recheck"}, crew="north", own_only=True)
    site.record({hole: "open"}, correct=True, crew="north", own_only=True)
    assert (site.open_holes(crew="north")["id"].tolist(), site.status().recheck) == ([hole], [])
    with pytest.raises(ComposeError, match="just changed the site"):
        site.undo(3)
    site.undo(4)
    assert [(line["entry"], line["undone"]) for line in site.log(slice(2, 4))] == [(3, False), (4, True)]


def test_kinds_are_tallied_and_a_new_one_is_noticed(start):
    site = start(words={"81 mm": "target"})
    site.record([Report("001", "target", kind="60 mm"), Report("002", "empty", kind="wire")])
    assert site.record([Report("003", "target", kind="60MM")]).notices == ()
    assert site.record({"004": "81 mm"}).notices == (
        "004 is the first target of its kind on this site: 81 mm.",
    )
    with pytest.raises(ComposeError, match="on record as '60 mm'"):
        site.record([Report("001", "target", kind="81 mm")])
    site.record([Report("001", "target", kind="81 mm")], correct=True)
    assert site.status().kinds == {"81 mm": 2, "60MM": 1}


def test_a_recheck_comes_back_and_its_old_sheet_changes_nothing(start):
    site = start()
    last = site.anomalies()["id"].iloc[-1]
    site.review(force=[last])
    sheet = site.next(1).assign(result="Recheck")
    site.review(release=[last])
    assert site.record(sheet).recheck == 1
    assert (site.status().recheck, site.status().dug) == ([last], 0)
    assert site.next(1)["id"].tolist() == [last]
    assert (site.record(sheet).repeated, site.status().open) == (1, [last])
    site.record({last: "empty"})
    assert (site.record(sheet).repeated, site.status().recheck, site.status().dug) == (1, [], 1)


def test_a_submission_counts_once_and_recording_need_not_retrain(start, tmp_path):
    start()
    site = DigProject.open(tmp_path / "site0.db", auto_retrain=False)
    with ThreadPoolExecutor(4) as pool:
        receipts = list(pool.map(lambda _: site.record({"001": True}, key="a", who="Ana"), range(8)))
    assert sorted(receipt.targets for receipt in receipts) == [0] * 7 + [1]
    site.record({"001": False}, correct=True, key="b")
    assert site.record({"001": True}, correct=True, key="a").repeated == 1
    assert (site.status().found, site.state.stale) == (0, True)

    def record_meanwhile(share):
        if share == 0:
            site.record({"002": True})

    assert site.retrain(record_meanwhile)
    assert site.state.stale
    assert (site.retrain(), site.state.stale, site.retrain()) == (True, False, False)


def test_the_workbook_is_ready_for_the_field(site, tmp_path):
    site.write_list(site.next(4, crew="R&D"), tmp_path / "day.xlsx")
    tab = openpyxl.load_workbook(tmp_path / "day.xlsx").active
    assert f"site0, crew R&&D, {site.log()[-1]['time'][:10]}" in tab.oddHeader.left.text
    (menu,) = tab.data_validations.dataValidation
    assert (str(menu.sqref), tab["F1"].value) == ("F2:F5", "result")
    assert menu.formula1 == '"target,empty,could not dig,recheck"'
    assert (tab.sheet_properties.pageSetUpPr.fitToPage, tab.page_setup.fitToHeight) == (True, 0)


def test_a_file_holds_what_its_name_says(dig, site, start):
    dig("export", "site0.db", "-o", "all.kml")
    dig("next", "site0.db", "-n", 5, "-o", "list.geojson")
    assert len(ElementTree.parse("all.kml").findall(".//{http://www.opengis.net/kml/2.2}Point")) == 200
    places = site.anomalies().set_index("id")[["longitude", "latitude"]]
    features = json.loads(Path("list.geojson").read_text())["features"]
    assert [point["geometry"]["coordinates"] for point in features] == places.loc[
        site.status().open
    ].values.tolist()
    plain = start()
    for command in (
        ("report", "site0.db", "r.pdf"),
        ("export", "site0.db", "a.shp"),
        ("next", "site1.db", "a.kml"),
    ):
        dig(*command[:2], "-o", command[2], fails=True)
        assert not Path(command[2]).exists()
    assert plain.status().open == []
