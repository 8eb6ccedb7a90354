"""A crew's phone, over plain HTTP and under a name that Chromium does not trust."""

import pandas as pd
from playwright.sync_api import expect


def reported(office):
    return [pair for line in office.site.log() for pair in line["results"].items()]


def tap(phone, id, word):
    expect(phone.locator("#id")).to_have_text(id)
    phone.get_by_role("button", name=word, exact=True).click()


def test_results_typed_offline_outlive_the_page_and_count_once(office, visit):
    office = office()
    link, (first, second, third, *_) = office.link("crew", "north", named=True), office.holes("north")
    phone = visit(link, "phone")
    assert not phone.evaluate("isSecureContext")
    expect(phone.locator("#sync")).to_have_text("✓ All sent")
    phone.get_by_label("Your name").fill("Ana")
    phone.wait_for_load_state("networkidle")
    office.go_down()
    phone.get_by_label("What was it?").fill("60 mm")
    phone.get_by_label("Note").fill("under a root")
    tap(phone, first, "Target")
    tap(phone, second, "Target")
    phone.get_by_role("button", name="Change").click()
    tap(phone, second, "Empty")

    device = phone.context
    phone.close()
    phone = device.new_page()
    phone.goto(link)
    expect(phone.locator("#sync")).to_have_text("Offline · 3 unsent")
    expect(phone.locator("#holes .unsent")).to_have_text(["target · unsent", "empty · unsent"])
    expect(phone.locator("#id")).to_have_text(third)
    assert reported(office) == []

    # The first answer is lost on its way back, after the server has recorded the result.
    def lose_the_answer(route):
        route.fetch(url=route.request.url.replace("office.test", "127.0.0.1"))
        route.abort()

    phone.route("**/result", lose_the_answer, times=1)
    office.come_up()
    expect(phone.locator("#sync")).to_have_text("✓ All sent")
    assert reported(office) == [(first, "target"), (second, "target"), (second, "empty")]
    state = office.site.state
    assert (state.results[state.rows[first]].kind, state.results[state.rows[first]].note) == (
        "60 mm",
        "under a root",
    )
    assert (state.standing[-1].who, state.standing[-1].crew) == ("Ana (crew north)", "north")


def test_a_double_tap_is_one_result_and_a_wrong_hole_comes_back(office, visit):
    office = office()
    phone, holes = visit(office.link("crew", "north"), "phone"), office.holes("north")
    expect(phone.locator("#holes b")).to_have_text(holes)
    for button in phone.locator("#results button").all():
        box = button.bounding_box()
        assert box["height"] >= 64
        assert box["y"] + box["height"] <= phone.viewport_size["height"]
    empty = phone.get_by_role("button", name="Empty", exact=True)
    expect(empty).to_be_enabled()
    empty.evaluate("button => { button.click(); button.click(); }")
    expect(phone.locator("#last")).to_contain_text(f"{holes[0]}: empty ✓")
    phone.get_by_role("button", name="Change").click()
    tap(phone, holes[0], "Not dug yet")
    expect(phone.locator("#holes .unsent")).to_have_count(0)
    assert reported(office) == [(holes[0], "empty"), (holes[0], "open")]
    assert sorted(office.holes("north")) == sorted(holes)


def test_a_refused_result_stays_until_the_crew_decides(office, visit):
    office = office()
    phone, (first, second, *_) = visit(office.link("crew", "north"), "phone"), office.holes("north")
    expect(phone.locator("#id")).to_have_text(first)
    phone.context.set_offline(True)
    office.site.record({first: "empty"})
    tap(phone, first, "Target")
    tap(phone, second, "Could not dig")
    phone.context.set_offline(False)
    expect(phone.locator("#refused")).to_contain_text(f"{first} is on record as empty, not target.")
    expect(phone.locator("#sync")).to_have_text("1 unsent")
    phone.get_by_role("button", name="Mine is right").click()
    expect(phone.locator("#sync")).to_have_text("✓ All sent")
    assert reported(office) == [(first, "empty"), (second, "could not dig"), (first, "target")]


def test_the_hole_on_view_never_changes_behind_the_crews_back(office, visit):
    office = office()
    phone, (first, second, third, *_) = visit(office.link("crew", "north"), "phone"), office.holes("north")
    expect(phone.locator("#id")).to_have_text(first)
    phone.get_by_label("Note").fill("half dug")
    office.site.review(postpone=[first])
    phone.reload()
    expect(phone.locator("#on-record")).to_contain_text("no longer on your list")
    tap(phone, first, "Target")
    expect(phone.locator("#sync")).to_have_text("✓ All sent")
    office.site.record({second: "empty"})
    phone.reload()
    expect(phone.locator("#on-record")).to_contain_text("Reported as empty")
    tap(phone, second, "Next hole")
    expect(phone.locator("#id")).to_have_text(third)
    assert reported(office) == [(first, "target"), (second, "empty")]
    assert office.site.explain(first).notes == ["half dug"]


def test_a_new_link_sends_what_a_withdrawn_one_could_not(office, visit):
    office = office()
    phone, first = visit(office.link("crew", "north"), "phone"), office.holes("north")[0]
    expect(phone.locator("#id")).to_have_text(first)
    office.served.links.withdraw(office.served.grant("crew", "north").token)
    tap(phone, first, "Empty")
    expect(phone.locator("#trouble")).to_contain_text("withdrawn")
    expect(phone.locator("#holes li")).to_have_count(0)
    phone.goto(office.link("crew", "south"))
    expect(phone.locator("#sync")).to_have_text("✓ All sent")
    assert reported(office) == []
    phone.goto(office.link("crew", "north"))
    expect(phone.locator("#sync")).to_have_text("✓ All sent")
    assert reported(office) == [(first, "empty")]


def test_the_way_to_the_next_hole_in_metres(office, visit):
    # On the 60th parallel, a thousandth of a degree of longitude is 55.6 m.
    places = {"longitude": [10 + step / 1000 for step in range(5)], "latitude": 60.0}
    frame = pd.DataFrame({"id": list("abcde"), **places, "depth": [0.3, 0.1, 0.5, 0.2, 0.9], "grade": 0.6})
    office = office(frame, crews=["north"])
    phone, first = visit(office.link("crew", "north"), "phone"), office.holes("north")[0]
    tap(phone, first, "Empty")
    expect(phone.locator("#way")).to_have_text(
        {"a": "56 m east (90°) of a", "e": "56 m west (270°) of e"}[first]
    )
    assert phone.get_by_role("link", name="map app").get_attribute("href").startswith("geo:60,10.00")
