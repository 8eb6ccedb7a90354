import shutil
import socket
import threading
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import uvicorn
from scipy.special import expit

from compose.dig import DigProject
from compose.web.app import build
from compose.web.served import Served

# A made-up name for 127.0.0.1, under which Chromium treats the server as it would one on a local network.
NAME = "office.test"
UNUSED = ("InitialWebUI", "PreloadTopChromeWebUI", "SpareRendererForSitePerProcess", "WebUIReloadButton")
UNUSED += ("WebUIOmniboxPopup", "WebUIOmniboxAimPopup")
# Drawing in software, and the browser's own pages, would take most of these tests' time.
LIGHT = ["--disable-gpu", "--disable-software-rasterizer", f"--disable-features={','.join(UNUSED)}"]
SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 360, "height": 680}}


@pytest.fixture(scope="session")
def survey():
    """A simulated site and its truth by id. Targets have a large a + b; the expert sees only a."""
    rng = np.random.default_rng(0)
    a, b, east, north = rng.normal(size=(4, 200)).round(2)
    ids = [f"{i:03}" for i in range(200)]
    frame = pd.DataFrame({"id": ids, "easting": 50 * east, "northing": 50 * north, "a": a, "b": b})
    frame["grade"] = expit(1.5 * a - 2).round(2)
    return frame, dict(zip(ids, (a + b > 1.7).tolist(), strict=True))


class Office:
    """The real app on uvicorn, in a thread. `site` is another's view of the file, as the command line has."""

    def __init__(self, path, stack, watch, primitives):
        listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.path = listener.getsockname()[1], path
        self.served = Served(path, primitives, f"http://{NAME}:{self.port}")
        self.guard, self.address = build(self.served), f"http://127.0.0.1:{self.port}"
        self.manager = f"{self.address}/{self.served.links.grant('manager', 'Mara').token}/"
        self.come_up(listener)
        if watch:
            threading.Thread(target=self.served.watch, daemon=True).start()
        stack.callback(self.served.stop)
        stack.callback(self.go_down)

    def come_up(self, listener=None):
        listener = listener or socket.create_server(("127.0.0.1", self.port))
        self._server = uvicorn.Server(uvicorn.Config(self.guard, lifespan="off", ws="none", log_config=None))
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._thread.start()

    def go_down(self):
        self._server.should_exit = True
        self._thread.join(30)

    @property
    def site(self):
        return DigProject.open(self.path, auto_retrain=False)

    def link(self, role, name, named=False):
        return f"{self.served.address if named else self.address}/{self.served.grant(role, name).token}/"

    def holes(self, crew):
        return list(self.site.open_holes(crew=crew)["id"])


@pytest.fixture
def office(tmp_path, survey):
    """Serves a new site, on which crews north and south have five holes each."""
    with ExitStack() as stack:

        def start(frame=None, watch=False, crews=("north", "south"), **options):
            path, options = tmp_path / "site.db", {"expert": "grade", "learner": "logistic"} | options
            DigProject.create(path, survey[0] if frame is None else frame, **options).next(5, crews=crews)
            return Office(path, stack, watch, options.get("primitives", ()))

        yield start


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright holds an event loop, which would stop the notebooks' own."""
    from playwright.sync_api import expect, sync_playwright

    executable = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable,
            args=[f"--host-resolver-rules=MAP {NAME} 127.0.0.1", "--no-proxy-server", *LIGHT],
        )


@pytest.fixture
def visit(browser):
    """Opens a link on a device of its own. The test fails on a script's error, or a request to elsewhere."""
    faults = []
    with ExitStack() as stack:

        def open_link(link, size="desktop", **options):
            device = browser.new_context(viewport=SIZES[size], **options)
            stack.callback(device.close)
            device.set_default_timeout(60_000)
            ours = (link.rsplit("/", 2)[0], "data:")
            device.on("weberror", lambda error: faults.append(error.error))
            device.on("request", lambda request: request.url.startswith(ours) or faults.append(request.url))
            tab = device.new_page()
            tab.goto(link)
            return tab

        yield open_link
    assert faults == []
