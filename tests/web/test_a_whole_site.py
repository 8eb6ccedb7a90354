"""The real command, from an empty folder to a closed site, driven in Chromium at both widths."""

from contextlib import closing

import pandas as pd
from playwright.sync_api import expect

from benchmarks.web import Server
from compose.dig import DigProject


def click(tab, control):
    """Every step must be possible on a desktop and on a phone. The two take turns at making it."""
    for width in (tab.viewport_size["width"], 1280 + 360 - tab.viewport_size["width"]):
        tab.set_viewport_size(tab.viewport_size | {"width": width})
        expect(control).to_be_visible()
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{tab.url} is too wide"
    control.click()


def press(tab, name):
    click(tab, tab.get_by_role("button", name=name, exact=True))


def go(tab, screen):
    click(tab, tab.get_by_role("navigation", name="Screens").get_by_role("link", name=screen))
    tab.wait_for_load_state()


def confirm(tab):
    click(tab, tab.locator("#confirm .primary"))


def test_from_an_empty_folder_to_the_report(visit, survey, tmp_path):
    (frame, truth), folder, table = survey, tmp_path / "meadow", tmp_path / "survey.csv"
    folder.mkdir()
    frame.rename(columns={"grade": "priority"}).to_csv(table, index=False)
    with closing(Server(folder, "--who", "Mara")) as server:
        manager = visit(server.link)
        manager.get_by_label("The table of anomalies").set_input_files(table)
        press(manager, "Read the table")
        expect(manager.get_by_label("The part of id")).to_have_value("id")
        manager.get_by_label("The part of priority").select_option("expert")
        manager.get_by_label("A hole ($)").fill("6000")
        press(manager, "See how it is read")
        expect(manager.locator("#error")).to_contain_text("A miss (5000) must cost more than a hole (6000)")
        manager.get_by_label("A hole ($)").fill("150")
        press(manager, "See how it is read")
        expect(manager.locator("#read")).to_contain_text("priority: probability, higher is likelier")
        expect(manager.locator("#read")).to_contain_text(frame["id"][frame["grade"].idxmax()])
        assert not (folder / "meadow.db").exists()
        press(manager, "Create the site")
        expect(manager.locator("#decision h1")).to_have_text("Dig on")
        site = DigProject.open(folder / "meadow.db", auto_retrain=False)
        assert (site.state.ids, site.state.rules.dig_cost) == (list(frame["id"]), 150)

        go(manager, "Crews")
        manager.locator("[name=crews]").fill("north, south")
        manager.get_by_label("Holes for each").fill("3")
        press(manager, "Hand out")
        expect(manager.locator("#said")).to_have_text("Handed out 6 holes.")
        crew = visit(
            manager.get_by_role("textbox", name="The link of north", include_hidden=True).input_value()
        )
        for id in site.open_holes(crew="north")["id"]:
            expect(crew.locator("#id")).to_have_text(id)
            press(crew, "Target" if truth[id] else "Empty")
        expect(crew.locator("#sync")).to_have_text("✓ All sent")
        expect(manager.get_by_role("region", name="north")).to_contain_text("nothing open")

        def by_sheet(name):
            with manager.expect_download() as download:
                manager.get_by_role("region", name=name).get_by_role("link", name="CSV").click()
            sheet = pd.read_csv(download.value.path(), dtype=str)
            sheet["result"] = sheet["id"].map(truth).map({True: "target", False: "empty"})
            sheet.to_csv(tmp_path / "filled.csv", index=False)
            manager.locator("[name=results]").set_input_files(tmp_path / "filled.csv")
            press(manager, "Record the sheet")
            expect(manager.locator("#said")).to_contain_text("Recorded")

        by_sheet("south")

        go(manager, "Settings")
        manager.get_by_label("Name", exact=True).fill("Eli")
        press(manager, "Make a link")
        expert = visit(
            manager.get_by_role("textbox", name="The link of Eli", include_hidden=True).input_value()
        )
        expert.get_by_role("link", name="Near the line").click()
        regraded = expert.locator("h2.id").inner_text().strip()
        expect(expert.locator("#trace")).to_contain_text(site.state.ranking.about["terms"][0])
        expect(expert.locator("#measured thead a")).to_have_count(5)
        expert.get_by_label("New grade").fill("1.5")
        press(expert, "Regrade")
        expect(expert.locator("[data-field=grade] #error")).to_contain_text("a probability, 0 to 1")
        expert.get_by_label("New grade").fill("0.9")
        expert.keyboard.press("Enter")
        expect(expert.locator("#said")).to_have_text(f"Changed: regraded {regraded}.")
        forced = expert.locator("h2.id").inner_text().strip()
        press(expert, "Force: dig it next")
        expect(expert.locator("#said")).to_have_text(f"Changed: forced: {forced}.")
        go(expert, "Program")
        expect(expert.locator(".versions")).to_contain_text("After 6 holes")

        go(manager, "Log")
        expect(manager.locator("#log tbody tr").first).to_contain_text("Eli")
        press(manager, "Undo")
        confirm(manager)
        expect(manager.locator(".undone")).to_contain_text(f"forced: {forced}")

        for _ in range(5):
            go(manager, "Crews")
            manager.get_by_label("south", exact=True).first.uncheck()
            manager.get_by_label("Holes for each").fill("70")
            press(manager, "Hand out")
            expect(manager.locator("#said, #error").last).not_to_be_empty()
            if manager.locator("#error").count():
                break
            by_sheet("north")
        expect(manager.locator("#error")).to_contain_text("Stop.")

        go(manager, "Overview")
        expect(manager.locator("#decision h1")).to_have_text("Stop")
        expect(manager.locator("#found")).to_have_text(str(sum(truth.values())))
        for plot in manager.locator("img.plot").all():
            plot.scroll_into_view_if_needed()
            plot.evaluate("picture => picture.decode()")
        press(manager, "Close the site")
        confirm(manager)
        expect(manager.locator("#decision")).to_contain_text("Closed by Mara")
        crew.reload()
        expect(crew.locator("#idle")).to_contain_text("The site is closed")
        press(manager, "Open the report")
        expect(manager.locator("#shown")).to_have_text("200 of 200 shown")

    assert {line["who"] for line in site.log()} == {"Mara", "Eli", "crew north"}
    assert all(
        (result.outcome == "target") == truth[site.state.ids[row]]
        for row, result in site.state.results.items()
    )
    assert sorted(path.name for path in folder.iterdir()) == ["meadow.db", "meadow.db.links"]
