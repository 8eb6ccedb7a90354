"""The web app at scale: `python -m benchmarks.web`. It runs the real command on the loopback address."""

import argparse
import http.client
import json
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import psutil

from compose.dig import DigProject
from compose.ordnance import VECTORS, simulate_site
from compose.web.links import Links

PAGES = (
    "",
    "crews",
    "review?queue=doubtful",
    "review?queue=near",
    "review?queue=ranked&from=50000",
    "program",
    "log",
    "log?to=50",
    "settings",
    "plot?name=finds",
    "plot?name=map",
)
# The command, which ends by itself in ten minutes if whoever started it is gone.
_COMMAND = (
    "import os, threading; from compose.cli.main import main\n"
    "limit = threading.Timer(600, os._exit, [1]); limit.daemon = True; limit.start(); main()"
)


class Server:
    """`compose dig serve` in a process of its own. `link` is the manager's."""

    def __init__(self, site: Path, *options: str, port: int = 0) -> None:
        arguments = ["dig", "serve", str(site), "--no-browser", "--port", str(port), *options]
        self.process = subprocess.Popen([sys.executable, "-c", _COMMAND, *arguments], stdout=subprocess.PIPE)
        assert self.process.stdout
        printed = (re.search(r"https?://\S+", line.decode()) for line in self.process.stdout)
        self.link = next(filter(None, printed))[0]
        self.address, self.port = self.link.rsplit("/", 2)[0], urlsplit(self.link).port

    def close(self, kill: bool = False) -> None:
        self.process.kill() if kill else self.process.terminate()
        self.process.communicate(timeout=30)


def ask(url: str, form: Any = None, headers: dict[str, str] | None = None) -> tuple[int, Any]:
    """The status, and the body as JSON or text. A `form` is posted."""
    parts, sent = urlsplit(url), {"content-type": "application/x-www-form-urlencoded"} | (headers or {})
    body = urlencode(form) if isinstance(form, dict) else form
    with closing(http.client.HTTPConnection(parts.netloc, timeout=300)) as connection:
        connection.request("GET" if form is None else "POST", f"{parts.path}?{parts.query}", body, sent)
        answer = connection.getresponse()
        text = answer.read().decode(errors="replace")
    return answer.status, json.loads(text) if answer.getheader("content-type") == "application/json" else text


def _timed(url: str, form: Any = None) -> float:
    began = time.perf_counter()
    status, body = ask(url, form)
    assert status == 200, (url, body)
    return time.perf_counter() - began


def _make(path: Path, anomalies: int) -> dict[str, bool]:
    """A simulated ordnance site, a tenth dug and with 2,000 more entries of one result each in its log."""
    frame = simulate_site(anomalies, seed=0)
    truth = dict(zip(frame["id"], (frame.pop("target") == 1).tolist(), strict=True))
    if not path.exists():
        DigProject.create(path, frame, expert="expert", primitives=["uxo"], vectors=VECTORS)
        site = DigProject.open(path, auto_retrain=False)
        site.record({id: truth[id] for id in site.next(anomalies // 10)["id"]})
        for id in site.next(anomalies // 50, crew="early")["id"]:
            site.record({id: truth[id]}, crew="early")
        site.retrain()
    return truth


def _watch_memory(server: Server, peak: list[float], over: threading.Event) -> None:
    """The server and its worker together: resident, and with the libraries that they share counted once."""
    process = psutil.Process(server.process.pid)
    while not over.wait(0.05):
        with suppress(psutil.NoSuchProcess):
            each = [one.memory_info() for one in (process, *process.children(recursive=True))]
            resident, files = sum(one.rss for one in each), [one.shared for one in each]  # needs Linux
            peak[:] = max(peak[0], resident / 1e6), max(peak[1], (resident - sum(files) + max(files)) / 1e6)


def measure(path: Path, anomalies: int) -> None:
    truth = _make(path, anomalies)
    times: dict[str, list[float]] = {}
    cpu: dict[str, float] = {}
    peak, over = [0.0, 0.0], threading.Event()
    with closing(Server(path)) as server, ThreadPoolExecutor(9) as pool:
        try:
            pool.submit(_watch_memory, server, peak, over)
            process = psutil.Process(server.process.pid)
            names = [f"crew {number}" for number in range(8)]
            _timed(server.link + "lists", {"crews": ",".join(names), "holes": 40, "past-stop": "yes"})
            tokens = {link.name: link.token for link in Links(path).all()}
            crews = [f"{server.address}/{tokens[name]}/" for name in names]
            waiting = {c: [h["id"] for h in ask(c + "holes")[1]["holes"] if not h["result"]] for c in crews}

            def record(crew: str, label: str) -> None:
                id = waiting[crew].pop()
                form = {"id": id, "result": "target" if truth[id] else "empty", "key": secrets.token_hex()}
                times.setdefault(label, []).append(_timed(crew + "result", form))

            def while_busy(work: Callable[[], object], label: str, crew: str) -> None:
                busy = pool.submit(work)
                while len(waiting[crew]) > 10 and not busy.done():
                    record(crew, label)
                    time.sleep(0.3)
                busy.result()

            # A result comes before each page, so that no page is answered from what was kept.
            for turn in range(5):
                for url in (*(server.link + page for page in PAGES), crews[0], crews[0] + "holes"):
                    record(crews[turn], "a result")
                    label = url.removeprefix(server.link).replace(crews[0], "crew's ") or "overview"
                    began = sum(process.cpu_times()[:2])
                    times.setdefault(label.strip(), []).append(_timed(url))
                    cpu[label.strip()] = max(cpu.get(label.strip(), 0), sum(process.cpu_times()[:2]) - began)
            for _ in range(5):
                list(pool.map(lambda crew: record(crew, "a result, eight at once"), crews))
            next_list = {"crews": "late", "past-stop": "yes"}
            while_busy(
                lambda: _timed(server.link + "lists", next_list), "a result, while retraining", crews[5]
            )
            at_work = peak.copy()
            report = {"as": "html"}
            while_busy(
                lambda: times.setdefault("(writing the report)", [_timed(server.link + "file", report)]),
                "a result, beside the report",
                crews[6],
            )
        finally:
            over.set()
    print(f"{anomalies:,} anomalies. Targets: a page 0.3 s, a result 0.1 s, memory 1,000 MB.")
    print(f"{'seconds':34}{'median':>8}{'worst':>8}{'worst CPU':>11}")
    for label, seconds in times.items():
        print(
            f"{label:34}{statistics.median(seconds):8.3f}{max(seconds):8.3f}",
            f"{cpu[label]:10.2f}" if label in cpu else "",
        )
    for label, (resident, once) in {"at work": at_work, "with the report": peak}.items():
        print(f"Peak memory {label}: {resident:,.0f} MB resident, {once:,.0f} MB with shared files once")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--anomalies", type=int, default=100_000)
    parser.add_argument("--site", type=Path, help="keep the site in this file, and use it if it is there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(options.site or Path(folder, "site.db"), options.anomalies)
