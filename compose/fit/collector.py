"""Keep Python's garbage collector out of the search."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Games make so many passing objects that scans of the whole process would take a tenth of their time.

    Wrap only a bounded piece of work. A collector that was off stays off.
    """
    running = gc.isenabled()
    if running:  # another thread may be about to turn it on again
        gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()
