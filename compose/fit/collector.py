"""Keep Python's garbage collector out of the search."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_YOUNG = 200_000  # new objects; a default fit on a table makes fewer


@contextmanager
def collector_paused() -> Iterator[None]:
    """Games make so many passing objects that scans of the whole process would take a tenth of their time.

    Long work must call `collect_young` now and then. A collector that was off stays off.
    """
    running = gc.isenabled()
    if running:  # another thread may be about to turn it on again
        gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


def collect_young() -> None:
    """Free the cycles among new objects, once there are many. Older ones are not scanned again."""
    if gc.get_count()[0] > _YOUNG:
        gc.collect(0)
