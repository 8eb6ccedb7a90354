"""Stopping early, faulty primitives, and workers."""

import gc
import os
import signal
import textwrap
import weakref

import joblib
import numpy as np
import pytest

from benchmarks.tasks import planted
from compose import ComposeClassifier, ComposeError, Scalar, primitive
from compose.agents.mcts import MCTS

X, y = planted("ratio", 1, 200, noise=0.1)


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
    assert clf.search_.expansions <= 2
    assert clf.score(X, y) > 0.85
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_time_limit_returns_the_best_so_far():
    clf = ComposeClassifier(effort=50_000, time_limit=0.5).fit(X, y)
    assert clf.search_.interrupted
    assert clf.score(X, y) > 0.85


def test_even_a_time_limit_that_has_passed_gives_a_first_program():
    assert ComposeClassifier(time_limit=1e-6).fit(X, y).score(X, y) > 0.8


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


def outcome(own_file, **settings):
    clf = ComposeClassifier(["arithmetic", own_file], effort=3, **settings).fit(X, y)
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


def test_the_games_of_a_round_start_from_different_expressions():
    rounds = {}

    class Looker:
        def play(self, game, rng):
            moves = game.moves(game.initial)
            rounds.setdefault(id(game.history), (game.history, []))[1].append(set(map(str, moves)))

    ComposeClassifier(agent=Looker(), effort=5).fit(X, y)
    first, second = next(iter(rounds.values()))[1]
    assert min(len(first), len(second)) > 10
    assert not first & second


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
