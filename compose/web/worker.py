"""A second process for slow work. It cannot hold up a request, and its crash takes nothing with it."""

import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import psutil
import pyarrow

from compose.dig.project import DigProject
from compose.primitives.errors import ComposeError

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
_LOW_PRIORITY = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)  # on Windows, or else a niceness
_MOST_IDLE_BYTES = 400e6  # a process that has grown past this is worth the seconds that a new one takes


def give_back_memory() -> None:
    """Allocators keep what a large table has freed. This trims Arrow's, and the system's where it can."""
    for pool in (pyarrow.default_memory_pool(), pyarrow.system_memory_pool()):
        pool.release_unused()


@dataclass
class Bench:
    """What every job is given."""

    path: Path
    primitives: Sequence[str]
    progress: Callable[[float], None]

    @cached_property
    def site(self) -> DigProject:
        site = DigProject.open(self.path, primitives=self.primitives, auto_retrain=False)
        site.measurements()
        give_back_memory()
        return site


class Worker:
    """Runs one job at a time. The process starts with the first, and again after a crash."""

    def __init__(self, path: Path, primitives: Sequence[str]) -> None:
        self._setting = path, primitives
        self._lock = threading.Lock()
        self._starting = threading.Lock()  # a stop may come from another thread while the process starts
        self._process: BaseProcess | None = None
        self._stopped = False
        self.task = ""  # what it is doing, in words
        self.share: float | None = None  # of the task that is done, if the job can tell

    def run(
        self,
        task: str,
        job: Callable[Concatenate[Bench, Arguments], Value],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Value:
        """Wait for the job's value. However it fails, the error is a ComposeError."""
        with self._lock:
            self.task, self.share = task, None
            try:
                with self._starting:
                    process = self._started()
                self._pipe.send((job, arguments, keywords))
                while (message := self._pipe.recv())[0] == "progress":
                    self.share = message[1]
                if psutil.Process(process.pid).memory_info().rss > _MOST_IDLE_BYTES:
                    self._end()
            except (EOFError, OSError, psutil.NoSuchProcess) as error:
                self._end()
                raise ComposeError("The background process ended, perhaps for lack of memory.") from error
            finally:
                self.task = ""
        if message[0] == "error":
            raise ComposeError(message[1])
        return message[1]

    def _started(self) -> BaseProcess:
        if self._stopped:
            raise ComposeError("The server is stopping.")
        if not (self._process and self._process.is_alive()):
            context = multiprocessing.get_context("spawn")  # a fork would copy other threads' locks
            self._pipe, theirs = context.Pipe()
            process = context.Process(target=_work, args=(theirs, *self._setting))
            process.start()
            self._process = process
            theirs.close()
        return self._process

    def _end(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()

    def stop(self) -> None:
        """A job that is cut short changes nothing, since each writes in one transaction."""
        with self._starting:
            self._stopped = True
        self._end()


def _work(pipe: Connection, path: Path, primitives: Sequence[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the server to answer
    with suppress(psutil.AccessDenied):  # it is lower already
        psutil.Process().nice(_LOW_PRIORITY)
    threading.Thread(target=_leave_with_the_server, daemon=True).start()

    def progress(share: float) -> None:
        give_back_memory()
        pipe.send(("progress", share))

    bench = Bench(path, primitives, progress)
    with suppress(EOFError, BrokenPipeError):
        while True:
            job, arguments, keywords = pipe.recv()
            pipe.send(_outcome(job, bench, *arguments, **keywords))


def _outcome(job: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> tuple[str, Any]:
    try:
        return "value", job(*arguments, **keywords)
    except (ComposeError, OSError) as error:
        return "error", str(error)
    except Exception as error:
        traceback.print_exc()
        return "error", f"{type(error).__name__}: {error}"


def _leave_with_the_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(0)
