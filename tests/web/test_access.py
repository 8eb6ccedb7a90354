import os
import stat
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.web import ask
from compose.dig import DigProject
from compose.web.app import _ROUTES

OPEN_TO = {
    "crew": {"GET /", "GET /asset", "GET /holes", "POST /result"},
    "expert": {
        "GET /",
        "GET /asset",
        "GET /pulse",
        "GET /review",
        "POST /review",
        "GET /program",
        "POST /retrain",
    },
}


def files(office):
    return {path.name: path.read_bytes() for path in office.path.parent.iterdir()}


def test_a_refused_request_changes_nothing(office):
    office = office()
    crew, expert, gone = (
        office.link("crew", "north"),
        office.link("expert", "Eli"),
        office.link("manager", "Al"),
    )
    assert ask(office.manager + "withdraw", {"token": gone.split("/")[-2]})[0] == 200
    form = {"id": office.holes("north")[0], "result": "empty", "key": "k", "action": "force", "entry": 2}
    form |= {"crews": "west", "crew": "north", "role": "manager", "name": "Al", "token": crew.split("/")[-2]}
    before = files(office)
    for method, path, _, roles in _ROUTES:
        own, body = office.manager if "manager" in roles else crew, form if method == "POST" else None
        attempts = [
            (link, {}) for link in (f"{office.address}/", gone, own[:-2] + "/", f"{office.address}/%C3%A9/")
        ]
        attempts += [
            (own, {"origin": other}) for other in ("http://elsewhere.test", "null", "http://127.0.0.1:1")
        ]
        attempts += [(own, {"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"})]
        attempts += [(own, {"host": "elsewhere.test", "origin": "http://elsewhere.test"})]
        for role, link in (("crew", crew), ("expert", expert)):
            attempts += [(link, {})] * (f"{method} {path}" not in OPEN_TO[role])
        for link, headers in attempts:
            status, answer = ask(link + path[1:], body, headers)
            assert (status, sorted(answer)) == (403, ["error", "field"]), (method, link, path, headers)
    assert files(office) == before
    assert ask(crew + "result", form, {"origin": office.address})[0] == 200
    assert ask(crew, None, {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"})[0] == 200


def test_a_crew_sees_and_records_only_its_own_holes(office):
    office = office()
    link, theirs = office.link("crew", "north"), office.holes("south")[0]
    assert [hole["id"] for hole in ask(link + "holes?crew=south")[1]["holes"]] == office.holes("north")
    before, unlisted = files(office), office.site.state.names(office.site.state.available)[0]
    for id in (theirs, unlisted, "no such hole"):
        status, answer = ask(
            link + "result", {"id": id, "result": "empty", "key": id, "crew": "south", "correct": 1}
        )
        assert (status, answer["error"]) == (403, f"{id} is not on a list of crew north. Tell the manager.")
    assert files(office) == before


def test_one_crews_key_does_not_swallow_anothers_result(office):
    office = office()
    for crew in ("north", "south"):
        ask(
            office.link("crew", crew) + "result", {"id": office.holes(crew)[0], "result": "empty", "key": "1"}
        )
    assert office.site.status().dug == 2


def test_a_crew_is_not_told_of_seeds(office):
    office = office()
    link, seed = office.link("crew", "north"), office.holes("north")[0]
    office.site.set(qc=[seed])
    assert ask(link + "result", {"id": seed, "result": "empty", "key": "k"}) == (200, {"recorded": "k"})
    assert "seed" not in str(ask(link + "holes"))
    assert f"{seed} is a seed" in ask(office.manager)[1]


def test_another_page_in_the_browser_can_neither_act_nor_read(office, browser):
    office, other = (
        office(),
        ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler),
    )  # it has only an error page
    threading.Thread(target=other.serve_forever, daemon=True).start()
    tab = browser.new_page()
    try:
        tab.goto(f"http://127.0.0.1:{other.server_port}/")
    finally:
        other.shutdown()
        other.server_close()
    for link in (office.manager, office.link("manager", "Mara", named=True)):
        before = files(office)
        assert (
            tab.evaluate("link => fetch(link + 'log').then(() => 'read', () => 'refused')", link) == "refused"
        )
        picture = (
            "link => Object.assign(new Image(), {src: link}).decode().then(() => 'read', () => 'refused')"
        )
        assert tab.evaluate(picture, link + "plot?name=map") == "refused"
        tab.set_content(
            f'<iframe name="f"></iframe><form target="f" method="post" action="{link}close"><button>'
        )
        with tab.expect_response(link + "close") as answer:
            tab.locator("button").click()
        assert (answer.value.status, files(office)) == (403, before)
    tab.close()


def test_the_browser_is_started_with_a_ticket_that_works_once(office):
    office = office()
    ticket = f"{office.address}/{office.guard.ticket(office.manager.split('/')[-2])}"
    assert [ask(ticket)[0] for _ in range(2)] == [307, 403]


def test_links_do_not_open_a_later_site_in_the_same_file(office):
    office = office()
    link = office.served.grant("crew", "north")
    earlier = office.served.links.grant("crew", "north", "2001-01-01T00:00:00+00:00")
    assert [office.served.admit(one.token) for one in (link, earlier)] == [link, None]


@pytest.mark.skipif(os.name != "posix", reason="permissions are POSIX's")
def test_links_are_private_and_stay_out_of_the_site(office):
    office = office()
    token = office.served.grant("crew", "north").token
    assert stat.S_IMODE(office.served.links.path.stat().st_mode) == 0o600
    assert token.encode() not in office.path.read_bytes()
    assert token not in DigProject.open(office.path).report()


def test_a_body_past_the_limit_is_refused_unread(office):
    office = office()
    for link, size, limit in (
        (office.manager + "sheet", 300e6, 250),
        (office.link("crew", "north") + "result", 2e6, 1),
    ):
        status, answer = ask(link, b"", {"content-length": str(int(size))})
        assert (status, answer["error"]) == (413, f"That is more than the limit of {limit} MB.")
