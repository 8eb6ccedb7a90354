"""Run a round's games through joblib, on this machine or on a cluster."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import cloudpickle

Result = TypeVar("Result")


class Parcel:
    """Objects that many tasks need. They are pickled once, and unpickled once by each worker.

    cloudpickle sends a user's functions whole, to workers that could not import them.
    """

    def __init__(self, *contents: Any) -> None:
        self.contents = contents

    @cached_property
    def _pickled(self) -> bytes:
        return cloudpickle.dumps(self.contents)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self._pickled,)


@lru_cache(maxsize=4)
def _unpack(pickled: bytes) -> Parcel:
    return Parcel(*cloudpickle.loads(pickled))


def share_out(
    function: Callable[..., Result],
    parcels: list[Parcel],
    tasks: Iterable[tuple[Any, ...]],
    n_jobs: int | None,
) -> list[Result]:
    """Call `function(*the parcels' contents, *task)` for each task. Results come in the tasks' order."""
    from joblib import Parallel, delayed

    return Parallel(n_jobs, batch_size=1)(delayed(_call)(function, parcels, task) for task in tasks)


def _call(function: Callable[..., Result], parcels: list[Parcel], task: tuple[Any, ...]) -> Result:
    # Tasks may be threads of one process, so the first argument, which caches, is each task's own.
    first, *rest = (item for parcel in parcels for item in parcel.contents)
    return function(copy(first), *rest, *task)
