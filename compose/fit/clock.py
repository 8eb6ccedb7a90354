"""When a search must stop early: a deadline, or Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf
from typing import Any

import numpy as np

from compose.primitives.errors import Halted
from compose.primitives.expression import Apply, Expression, nodes
from compose.primitives.kinds import Array
from compose.primitives.spec import WATCHER, Primitive

_FIRST_ROWS = 256  # of a call whose speed is not known yet
_SLICE = 0.05  # seconds: under a deadline, a longer call is made in parts
_GRACE = 0.5  # seconds in which even a search that is out of time may look at its inputs


@dataclass
class Clock:
    """Call it to ask whether to stop."""

    deadline: float = inf
    interrupted: bool = False
    _row_seconds: dict[Primitive, float] = field(default_factory=dict)
    _watched_since: float = 0.0
    _in_a_call: bool = False

    def __call__(self) -> bool:
        return self.interrupted or time.time() > self.deadline

    @contextmanager
    def catching_interrupt(self) -> Iterator[None]:
        """The first Ctrl-C ends the search at a safe point; a second one is raised as usual."""

        def note(number: int, frame: Any) -> None:
            self.interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)
            if self._in_a_call:  # it may never return
                raise Halted

        ours = threading.current_thread() is threading.main_thread()
        ours = ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if ours:
            signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)

    @contextmanager
    def watching_primitives(self) -> Iterator[None]:
        """Within this, a call of an expert's function raises `Halted` once it is time to stop."""
        self._watched_since, token = time.time(), WATCHER.set(self._call)
        try:
            yield
        finally:
            WATCHER.reset(token)

    def _call(
        self, primitive: Primitive, function: Callable[..., Array], arguments: tuple[Any, ...]
    ) -> Array:
        if self.deadline == inf:
            return self._halting(function, arguments)
        rows = max(len(argument) if isinstance(argument, np.ndarray) else 1 for argument in arguments)
        parts, done = [], 0
        while done < rows:
            pace = self._row_seconds.get(primitive)
            step, began = _FIRST_ROWS if pace is None else int(_SLICE / pace) + 1, time.time()
            part = [a[done : done + step] if isinstance(a, np.ndarray) else a for a in arguments]
            parts.append(self._halting(function, part))
            self._row_seconds[primitive] = (time.time() - began + 1e-6) / min(step, rows - done)
            done += step
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _halting(self, function: Callable[..., Array], arguments: Sequence[Any]) -> Array:
        if self() and time.time() > self._watched_since + _GRACE:
            raise Halted
        self._in_a_call = True
        try:
            return function(*arguments)
        finally:
            self._in_a_call = False

    def affordable(self, terms: Iterable[Expression], rows: int, seconds: float) -> list[Expression]:
        """The first terms whose calls fit into the time, and all those that make no slow call."""
        paid: set[Expression] = set()
        kept = []
        for term in terms:
            calls = [node for node in nodes(term) if isinstance(node, Apply) and node not in paid]
            cost = rows * sum(self._row_seconds.get(call.primitive, 0.0) for call in calls)
            if cost <= seconds:
                seconds -= cost
                paid.update(calls)
                kept.append(term)
        return kept
