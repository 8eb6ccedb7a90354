"""Time one piece of work in a forked process, which is stopped at a cap. Needs Linux or macOS."""

from __future__ import annotations

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

Work = Callable[[], Any]

REPEAT_SECONDS = 0.2  # quicker work is repeated for this long, and its median is taken
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Timing:
    outcome: str  # measured, scaled, capped, skipped or failed
    seconds: float | None = None  # wall clock
    cpu: float | None = None
    megabytes: float | None = None  # the rise in peak resident memory during the first call
    value: Any = None


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MAXRSS_BYTES / 1e6


def _child(prepare: Callable[[], Work], pipe: Connection, keep: bool, repeat: bool) -> None:
    work = prepare()
    pipe.send(None)
    before, megabytes = _peak_megabytes(), 0.0
    walls: list[float] = []
    cpus: list[float] = []
    until = time.perf_counter() + (REPEAT_SECONDS if repeat else 0)
    while not walls or time.perf_counter() < until:
        wall, cpu = time.perf_counter(), time.process_time()
        value = work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
        if len(walls) == 1:
            megabytes = _peak_megabytes() - before
    wall, cpu = statistics.median(walls), statistics.median(cpus)
    pipe.send(Timing("measured", wall, cpu, megabytes, value if keep else None))


def time_capped(prepare: Callable[[], Work], cap: float, keep: bool = False, repeat: bool = True) -> Timing:
    """Time the work that `prepare` returns, and with `keep` bring its value back.

    Preparation is not timed, but has a cap of its own, past which the work counts as skipped.
    A fork inherits the parent's imports, compiled code and data, so none of those is paid for again.
    """
    context = multiprocessing.get_context("fork")
    answers, pipe = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(prepare, pipe, keep, repeat))
    child.start()
    pipe.close()
    try:
        if not answers.poll(cap):
            return Timing("skipped")
        answers.recv()
        return answers.recv() if answers.poll(cap) else Timing("capped", cap)
    except EOFError:  # the child has printed its traceback, or was killed for memory
        return Timing("failed")
    finally:
        child.kill()
        child.join()
        answers.close()
