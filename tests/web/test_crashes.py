import http.client
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.context import SpawnProcess

from benchmarks.web import Server, ask
from compose import ComposeError
from compose.dig import DigProject
from compose.web.links import Links
from compose.web.worker import Worker


def test_eight_crews_lose_and_double_nothing_while_the_server_is_killed(survey, tmp_path):
    (frame, truth), path, names = survey, tmp_path / "site.db", [f"crew {number}" for number in range(8)]
    site = DigProject.create(path, frame, expert="grade", learner="logistic")
    site.next(12, crews=names)
    site, acknowledged, progress = DigProject.open(path, auto_retrain=False), [], threading.Semaphore(0)
    holes = {name: list(site.open_holes(crew=name)["id"]) for name in names}
    tokens = {name: Links(path).grant("crew", name, site.state.standing[0].time).token for name in names}
    server = Server(path)
    address, deadline = server.address, time.monotonic() + 240

    def send(name, form):
        while time.monotonic() < deadline:
            with suppress(OSError, http.client.HTTPException):
                return ask(f"{address}/{tokens[name]}/result", form)
            time.sleep(0.1)

    def dig(name):
        """Each hole gets a slip, its correction, and then the slip again, as if its answer had been lost."""
        for id in holes[name]:
            slip = {"id": id, "result": "empty" if truth[id] else "target", "key": f"slip {id}", "correct": 1}
            right = slip | {"result": "target" if truth[id] else "empty", "key": f"right {id}"}
            for form in (slip, right, slip):
                assert send(name, form) == (200, {"recorded": form["key"]})
                acknowledged.append(f"{name}/{form['key']}")
                progress.release()

    try:
        with ThreadPoolExecutor(8) as pool:
            crews = [pool.submit(dig, name) for name in names]
            for _ in range(2):
                assert all(progress.acquire(timeout=60) for _ in range(70))
                server.close(kill=True)
                promised = set(acknowledged)
                assert promised <= set(site.state.keys)
                assert len(site.state.keys) < 8 * 12 * 2, "the crews had finished before the kill"
                site.review(force=site.near_line(1))  # the command line works on beside them
                server = Server(path, port=server.port)
            for crew in crews:
                crew.result()
    finally:
        server.close()
    reported = [pair for line in site.log() for pair in line["results"].items()]
    for id in (id for ids in holes.values() for id in ids):
        words = ["empty", "target"] if truth[id] else ["target", "empty"]
        assert [word for hole, word in reported if hole == id] == words


def test_a_stop_ends_a_worker_that_is_just_starting(tmp_path, monkeypatch):
    worker, starting, start = Worker(tmp_path / "site.db", []), threading.Event(), SpawnProcess.start
    started = []

    def slowly(process):
        starting.set()
        time.sleep(0.2)
        start(process)
        started.append(process)

    monkeypatch.setattr(SpawnProcess, "start", slowly)
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(worker.run, "Nothing", id)
        starting.wait()
        worker.stop()
        assert isinstance(job.exception(), ComposeError)
    assert not started[0].is_alive()
