import multiprocessing
import signal

import numpy as np
import pytest

from benchmarks.capped import time_capped

pytestmark = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")


def test_the_value_and_the_memory_come_back():
    timing = time_capped(lambda: lambda: np.ones(25_000_000).sum(), cap=60, keep=True)
    assert (timing.outcome, timing.value) == ("measured", 25_000_000)
    assert timing.megabytes == pytest.approx(200, rel=0.15)


def test_work_that_never_ends_is_stopped():
    timing = time_capped(lambda: signal.pause, cap=2)
    assert (timing.outcome, timing.seconds) == ("capped", 2)
    assert not multiprocessing.active_children()


def test_preparation_that_never_ends_says_nothing_of_the_work():
    timing = time_capped(signal.pause, cap=0.1)
    assert (timing.outcome, timing.seconds) == ("skipped", None)


def test_work_that_raises_is_not_a_quick_success():
    timing = time_capped(lambda: lambda: 1 / 0, cap=60)
    assert (timing.outcome, timing.seconds) == ("failed", None)
