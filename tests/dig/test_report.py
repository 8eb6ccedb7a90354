"""The report, in a real browser."""

import shutil

import pytest

HOSTILE = "</script><img src=x onerror=document.title='run'>"


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page()
        browser.close()


def test_the_report_is_whole_sortable_and_keeps_text_as_text(start, survey, dig_to_stop, page, tmp_path):
    frame, truth = survey(300)
    frame.loc[0, "id"], truth[HOSTILE] = HOSTILE, False
    frame.loc[1, ["a", "b", "c"]] = None
    frame = frame.assign(easting=frame.index % 17, northing=frame.index % 19, **{"<b>zone": HOSTILE})
    site = start(frame, carry=["<b>zone"], note=HOSTILE, learner=None, effort=0.1)
    status = dig_to_stop(site, truth, batch=40)
    site.report(tmp_path / "report.html")

    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "report.html").as_uri())

    def column(number):
        return page.locator(f"#anomalies td:nth-child({number})").all_text_contents()

    assert page.inner_text("#decision") == f"Stop. {status.reason}"
    assert page.inner_text("#program").startswith("log-odds")
    assert page.locator("#programs tr").count() > 2
    assert page.locator("svg[role=img]").count() == 3
    assert sorted(column(2)) == sorted(frame["id"])
    assert set(column(7)) == {"cannot analyse", "likely target", "cannot decide", "likely clutter"}
    assert all(column(10))
    for descending in (False, True):
        page.click("#anomalies th:nth-child(6)")
        shown = [float(text) for text in column(6) if text]
        assert shown == sorted(shown, reverse=descending)
    page.fill("#search", "cannot analyse")
    assert column(2) == ["001"]
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert (len(column(2)), page.locator("details:not([open])").count()) == (300, 0)
    assert page.locator("img, b").count() == 0
    assert (len(requests), errors, page.title()) == (1, [], "Dig report: site0")


def test_a_new_site_has_a_report_too(start):
    html = start(method="paper").report()
    assert "Calibration is shown once" in html
    assert 'id="map"' not in html
