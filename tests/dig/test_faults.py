"""kill -9, a full disk and many writers, against the real commands. COMPOSE_SOAK=1 runs the long forms."""

import multiprocessing
import os
import random
import sys
import time

import pytest

from compose.dig import DigProject

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and resource limits")

# Dies just before the site's n-th writing statement, COMMIT included.
DIE_AT = """
import itertools, os, sqlite3
connect, writes, writing = sqlite3.connect, itertools.count(), False
def watch(statement):
    global writing
    writing = writing or statement == "BEGIN IMMEDIATE"
    if writing and statement.startswith(("INSERT", "COMMIT", "CREATE TABLE")) and next(writes) == {}:
        os.kill(os.getpid(), 9)
    writing = writing and statement != "COMMIT"
def connect_and_watch(*args, **kwargs):
    connection = connect(*args, **kwargs)
    connection.execute("PRAGMA cache_size = 1")  # so that unfinished pages reach the file
    connection.set_trace_callback(watch)
    return connection
sqlite3.connect = connect_and_watch
"""
DISK_HOLDS = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))"


@pytest.fixture
def launch(tmp_path):
    """Starts a command in a process of its own, forked from one that has done the slow imports."""
    context = multiprocessing.get_context("forkserver")
    heavy = ["compose.cli.main", "compose.dig.replay", "compose.dig.methods", "sklearn.linear_model"]
    context.set_forkserver_preload([*heavy, "sklearn.pipeline", "pyarrow.parquet", "pyarrow.dataset"])

    def start(*arguments, before=""):
        script = (
            f"import os, sys; os.chdir({str(tmp_path)!r}); sys.stdout = open(os.devnull, 'w')\n"
            f"sys.stderr = open('errors', 'a'); sys.argv = {['compose', 'dig', *map(str, arguments)]!r}\n"
            f"{before}\nfrom compose.cli.main import main; main()"
        )
        process = context.Process(target=exec, args=(script, {}))
        process.start()
        return process

    yield start
    assert "Traceback" not in (tmp_path / "errors").read_text()


def finish(process, within=None):
    process.join(within)
    process.kill()
    process.join()
    return process.exitcode


def test_kills_at_random_moments_lose_no_acknowledged_result(start, survey, launch, tmp_path, soak):
    frame, truth = survey(1500 if soak else 200)
    start(frame)
    rng, waiting, acknowledged, killed = random.Random(0), list(truth), {}, 0
    finish(launch("status", "site0.db"))
    began = time.perf_counter()
    assert finish(launch("record", "site0.db", f"{waiting.pop()}=empty")) == 0
    duration = time.perf_counter() - began

    for turn in range(200 if soak else 6):
        results = (
            {waiting.pop(): rng.choice(["target", "empty"]) for _ in range(3)} if rng.random() < 0.6 else {}
        )
        command = (
            ["record", "site0.db", *map("=".join, results.items())]
            if results
            else ["next", "site0.db", "-n2"]
        )
        began = time.perf_counter()
        code = finish(launch(*command), within=(rng.uniform(0.1, 1.3) if turn else 0.05) * duration)
        if code == 0 and results:  # the first timing may have fallen in a busy moment
            duration = min(duration, time.perf_counter() - began)
        assert code in (0, -9)
        killed += code == -9
        acknowledged |= results if code == 0 else {}
        log = DigProject.open(tmp_path / "site0.db").log()
        recorded = {id: outcome for line in log for id, outcome in line["results"].items()}
        assert acknowledged.items() <= recorded.items()
        assert len(set(results) & set(recorded)) in (0, len(results))
        handed = [id for line in log for id in line["holes"]]
        assert len(handed) == len(set(handed))
    assert killed


@pytest.mark.parametrize(
    ("command", "after"), [(("record", "001=target", "002=empty"), (2, 0)), (("next",), (0, 20))]
)
def test_a_kill_inside_a_transaction_leaves_all_of_the_command_or_none(
    start, launch, tmp_path, command, after
):
    before, seen = start().status(), []
    for statement in range(10):
        code = finish(launch(command[0], "site0.db", *command[1:], before=DIE_AT.format(statement)))
        status = DigProject.open(tmp_path / "site0.db").status()
        seen.append((status.dug, len(status.open)))
        if code == 0:
            break
        assert status == before or seen[-1] == after
    assert (seen[:2], seen[-1], code) == ([(0, 0)] * 2, after, 0)


def test_a_killed_init_can_be_run_again(survey, launch, tmp_path):
    survey()[0].to_csv(tmp_path / "survey.csv", index=False)
    command = ("init", "site.db", "survey.csv", "--expert", "grade", "--learner", "logistic")
    assert finish(launch(*command, before=DIE_AT.format(5))) == -9
    assert finish(launch(*command)) == 0
    assert DigProject.open(tmp_path / "site.db").status().anomalies == 200


def test_a_full_disk_is_one_message_and_changes_nothing(start, launch, tmp_path, soak):
    before, size = start().status(), os.path.getsize(tmp_path / "site0.db")
    command = ("record", "site0.db", *(f"{i:03}=empty" for i in range(100)))
    for room in range(1000, size + 8192, 1024) if soak else (1000, size + 100):
        (tmp_path / "errors").write_text("")
        assert finish(launch(*command, before=DISK_HOLDS.format(room))) == 2
        assert "disk is not full" in (tmp_path / "errors").read_text()
        assert DigProject.open(tmp_path / "site0.db").status() == before
    assert finish(launch(*command)) == 0


def test_eight_writers_at_once(start, survey, launch, soak):
    site, rounds = start(survey(1000)[0]), 15 if soak else 1
    for turn in range(rounds):
        commands = [("record", "site0.db", f"{4 * turn + i:03}=target", "999=empty") for i in range(4)]
        commands += [("next", "site0.db", "-n5", "--past-stop")] * 4
        assert [finish(process) for process in [launch(*command) for command in commands]] == [0] * 8
    assert (site.status().found, site.status().dug) == (4 * rounds, 4 * rounds + 1)
    handed = [id for line in site.log() for id in line["holes"]]
    assert len(handed) == len(set(handed)) == 20 * rounds


def test_of_two_conflicting_results_at_once_exactly_one_stands(start, launch):
    site = start()
    rivals = [launch("record", "site0.db", f"001={word}") for word in ("empty", "target")]
    codes = [finish(process) for process in rivals]
    assert sorted(codes) == [0, 2]
    assert site.status().found == codes.index(0)
