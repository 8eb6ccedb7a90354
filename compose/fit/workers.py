"""Share a search's tasks out through joblib, on this machine or on a cluster."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import cloudpickle

from compose.envs.game import one_by_one
from compose.envs.scoring.scorer import Scorer, Task

_WORTH_SENDING = 40_000  # work; a trip to the workers takes about a quarter of that


class Workers(ExitStack):
    """Runs batches of tasks. The workers start when the first batch is large enough to pay for them."""

    def __init__(self, n_jobs: int | None) -> None:
        super().__init__()
        self._n_jobs = n_jobs
        self._parallel: Any = None
        self._pickled = b""

    def __call__(self, scorer: Scorer, tasks: list[Task], work: float) -> Iterable[tuple[object, float, int]]:
        if work < _WORTH_SENDING or len(tasks) < 2:
            return one_by_one(scorer, tasks, work)
        from joblib import Parallel, delayed
        from joblib.parallel import get_active_backend

        backend, configured = get_active_backend()
        if (count := min(backend.effective_n_jobs(self._n_jobs or configured or 1), len(tasks))) == 1:
            return one_by_one(scorer, tasks, work)
        if self._parallel is None:
            self._parallel = self.enter_context(Parallel(self._n_jobs, batch_size=1))
            # cloudpickle sends a user's functions whole, to workers that could not import them.
            self._pickled = cloudpickle.dumps(scorer)
        shares = [cloudpickle.dumps(tasks[start::count]) for start in range(count)]
        done = [
            cloudpickle.loads(s)
            for s in self._parallel(delayed(_run)(self._pickled, share) for share in shares)
        ]
        return [done[number % count][number // count] for number in range(len(tasks))]


def _run(scorer: bytes, tasks: bytes) -> bytes:
    own = _unpacked(scorer, threading.get_ident())
    return cloudpickle.dumps([own.run(task) for task in cloudpickle.loads(tasks)])


@lru_cache(maxsize=4)
def _unpacked(scorer: bytes, thread: int) -> Scorer:
    """A scorer caches and counts, so each thread has its own."""
    return cloudpickle.loads(scorer)
