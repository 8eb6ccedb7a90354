"""When a search must stop early: a deadline, or Ctrl-C."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from typing import Any


@dataclass
class Clock:
    """Call it to ask whether to stop. The deadline is wall time, so it means the same in a worker."""

    deadline: float = inf
    interrupted: bool = False

    def __call__(self) -> bool:
        return self.interrupted or time.time() > self.deadline

    @contextmanager
    def catching_interrupt(self) -> Iterator[None]:
        """The first Ctrl-C ends the search at a safe point; a second one is raised as usual."""

        def note(number: int, frame: Any) -> None:
            self.interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        ours = threading.current_thread() is threading.main_thread()
        ours = ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if ours:
            signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)
