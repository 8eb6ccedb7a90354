"""Stopping early, faulty primitives, and workers."""

import gc
import os
import signal
import textwrap
import time
import weakref

import joblib
import numpy as np
import pytest

from benchmarks import pipelines, sensor
from benchmarks.tasks import planted
from compose import ComposeClassifier, ComposeError, Scalar, primitive
from compose.agents.mcts import MCTS

X, y = planted("ratio", 1, 200, noise=0.1)


@pytest.fixture(autouse=True)
def as_in_a_terminal():
    """A job that a shell starts in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("how", ["signal", "exception"])
def test_ctrl_c_returns_the_best_so_far(how):
    class Interrupted:
        def play(self, game, rng):
            game.moves(game.initial)
            if how == "exception":
                raise KeyboardInterrupt
            signal.raise_signal(signal.SIGINT)
            MCTS().play(game, rng)

    clf = ComposeClassifier(agent=Interrupted(), effort=1000).fit(X, y)
    assert clf.search_.interrupted
    assert clf.search_.expansions == 1
    assert clf.score(X, y) > 0.85
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_time_limit_returns_the_best_so_far():
    clf = ComposeClassifier(effort=50_000, time_limit=0.5).fit(X, y)
    assert clf.search_.interrupted
    assert clf.score(X, y) > 0.85


def test_even_a_time_limit_that_has_passed_gives_a_first_program():
    assert ComposeClassifier(time_limit=1e-6).fit(X, y).score(X, y) > 0.8


def test_a_slow_primitive_is_cut_short_at_the_time_limit(monkeypatch):
    """The clock is simulated: only the primitive takes time, 0.2 ms a row."""
    now = [time.time()]

    @primitive
    def slow(a: Scalar, b: Scalar) -> Scalar:
        now[0] += 2e-4 * np.size(a)
        return a / (a + b)

    monkeypatch.setattr(time, "time", lambda: now[0])
    began, clf = now[0], ComposeClassifier(["arithmetic", slow], time_limit=1).fit(X, y)
    assert clf.search_.interrupted
    assert now[0] - began < 1.5
    assert clf.score(X, y) > 0.8


def test_ctrl_c_ends_a_primitive_that_hangs():
    @primitive
    def hanging(x: Scalar) -> Scalar:
        if len(x) > 100:
            signal.raise_signal(signal.SIGINT)
            raise AssertionError("the call went on")
        return x**3

    clf = ComposeClassifier(["arithmetic", hanging]).fit(X, y)
    assert clf.search_.interrupted
    assert clf.score(X, y) > 0.75


def test_a_search_on_recordings_is_the_same_on_two_workers():
    table, labels, vectors, _ = pipelines.task("direction", 0, 60, 0)
    fits = [
        ComposeClassifier(["arithmetic", sensor], vectors=vectors, effort=0.06, n_jobs=jobs).fit(
            table, labels
        )
        for jobs in (1, 2)
    ]
    assert len({(str(clf.program_), clf.search_.candidates) for clf in fits}) == 1


def test_a_primitive_that_raises_is_named():
    @primitive
    def fussy(x: Scalar) -> Scalar:
        if len(x) > 100:
            raise RuntimeError("too many rows")
        return x**3

    with pytest.raises(ComposeError, match=r"'fussy' raised RuntimeError: too many rows"):
        ComposeClassifier([fussy]).fit(X, y)


@pytest.mark.filterwarnings("error")
def test_a_primitive_that_warns_or_declines_some_rows_is_still_used():
    @primitive(bind=True)
    def wave(x0: Scalar) -> Scalar:
        return np.sin(4 * x0) + 0 * np.log(x0 - 0.7)

    clf = ComposeClassifier([wave]).fit(X, np.sin(4 * X.x0) > 0)
    assert "wave(x0)" in str(clf.program_)
    assert np.isfinite(clf.predict_proba(X)).all()
    assert (clf.trace(X)["marks"].str.contains("undefined") == (X.x0 <= 0.7)).all()


@pytest.fixture
def own_file(tmp_path):
    """A primitive that kills the first worker to use it once `fuse` exists."""
    path = tmp_path / "own.py"
    path.write_text(
        textwrap.dedent(f"""
        import os
        from compose import Scalar, primitive

        @primitive
        def share(a: Scalar, b: Scalar) -> Scalar:
            if os.getpid() != {os.getpid()} and len(a) > 1000:
                try:
                    os.remove({str(tmp_path / "fuse")!r})
                    os._exit(1)
                except FileNotFoundError:
                    pass
            return a / (a + b)
        """)
    )
    return path


@pytest.fixture(autouse=True)
def small_batches_are_shared(monkeypatch):
    monkeypatch.setattr("compose.fit.workers._WORTH_SENDING", 0)
    monkeypatch.setattr("compose.agents.mcts._BATCH_SHARE", 0.5)


def outcome(own_file, **settings):
    clf = ComposeClassifier(["arithmetic", own_file], effort=0.1, **settings).fit(
        *planted("gravity", 1, 200, 0.05)
    )
    return str(clf.program_), clf.search_.candidates


def test_the_number_of_workers_changes_nothing(own_file):
    assert outcome(own_file, n_jobs=2) == outcome(own_file, n_jobs=1)


def test_a_dask_cluster_gives_the_same_program_though_a_worker_dies(own_file):
    distributed = pytest.importorskip("distributed")
    fuse = own_file.with_name("fuse")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster):
        fuse.touch()
        with joblib.parallel_config(backend="dask"):
            remote = outcome(own_file)
    assert not fuse.exists()
    assert remote == outcome(own_file)


@pytest.mark.parametrize("collecting", [True, False])
def test_a_fit_leaves_the_garbage_collector_as_it_was_and_frees_its_board(collecting):
    boards = []

    class Watcher:
        def play(self, game, rng):
            boards.append(weakref.ref(game.board))
            MCTS().play(game, rng)

    (gc.enable if collecting else gc.disable)()
    try:
        ComposeClassifier(agent=Watcher(), effort=0.1).fit(X, y)
        assert gc.isenabled() == collecting
        assert boards[0]() is None
    finally:
        gc.enable()


def test_a_long_search_frees_its_cycles_as_it_goes():
    class Knot:
        def __init__(self):
            self.itself = self

    class Litterer:
        def play(self, game, rng):
            game.moves(game.initial)
            first = weakref.ref(Knot())
            for _ in range(250_000):
                Knot()
            self.freed = (game.spent, first() is None)[1]

    ComposeClassifier(agent=(agent := Litterer()), effort=0.01).fit(X, y)
    assert agent.freed
