"""The site that one server serves, and what goes on behind its pages."""

import gc
import tempfile
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from compose.dig.project import DigProject
from compose.dig.report import map_picture, progress_picture
from compose.dig.state import State
from compose.primitives.errors import ComposeError
from compose.web import jobs
from compose.web.links import Link, Links, Role
from compose.web.worker import Worker, give_back_memory

if TYPE_CHECKING:
    from compose.web.start import Draft

Value = TypeVar("Value")
_GLANCE = 1.0  # seconds between looks at the file, which the command line may have changed


def version(state: State) -> str:
    """It changes whenever anything on a page could."""
    return f"{state.head}.{state.ranked_by}"


class Served:
    def __init__(self, path: Path, primitives: Sequence[str], address: str) -> None:
        self.path, self.address = path, address  # the address that links begin with
        self.links, self.worker = Links(path), Worker(path, primitives)
        self.draft: Draft | None = None
        self.failure = ""  # why the last retraining failed
        self.files: dict[str, Path] = {}  # the latest report and exports, by ending
        # Threads that met in SQLite instead would sleep ever longer, and plan their entries twice.
        self.writing = threading.Lock()
        self._drawing = threading.Lock()  # matplotlib's settings are shared by all threads
        self._scratch = tempfile.TemporaryDirectory(prefix="compose-", ignore_cleanup_errors=True)
        self._site: DigProject | None = None
        self._kept: dict[str, tuple[Hashable, Any]] = {}
        self._wanted, self._stopping = False, False
        self._wake = threading.Event()

    @property
    def exists(self) -> bool:
        return self._site is not None or (self.path.is_file() and self.path.stat().st_size > 0)

    @property
    def site(self) -> DigProject:
        if self._site is None:
            self._site = DigProject.open(self.path, auto_retrain=False)
        return self._site

    @property
    def began(self) -> str:
        """When the site was made, which tells it from an earlier one in the same file."""
        return self.kept("began", None, lambda: self.site.state.standing[0].time)

    def admit(self, token: str) -> Link | None:
        link = self.links.find(token)
        return link if link and (not link.site or (self.exists and link.site == self.began)) else None

    def grant(self, role: Role, name: str) -> Link:
        return self.links.grant(role, name, self.began)

    def granted(self) -> list[Link]:
        return [link for link in self.links.all() if link.site in ("", self.began)]

    def kept(self, name: str, key: Hashable, make: Callable[[], Value]) -> Value:
        """What `make` gives, worked out again only when the key has changed."""
        if name not in self._kept or self._kept[name][0] != key:
            self._kept[name] = key, make()
        return self._kept[name][1]

    def folder(self) -> Path:
        """An empty folder that only this account can read. It goes when the server stops."""
        return Path(tempfile.mkdtemp(dir=self._scratch.name))

    def _retrain(self) -> None:
        try:
            self.worker.run("Retraining", jobs.retrain)
        except ComposeError as error:
            self.failure = str(error)

    def retrain_soon(self) -> None:
        self._wanted, self.failure = True, ""
        self._wake.set()

    def picture(self, name: str) -> str | None:
        """The report's "map", or its curve of finds."""
        with self._drawing:
            gc.collect()  # the last figure is a cycle, which holds a copy of every anomaly's place
            state = self.site.state
            if name == "map":
                return self.kept(name, version(state), lambda: map_picture(state, self.site.measurements()))
            return self.kept("finds", version(state), lambda: progress_picture(state))

    def warm(self) -> None:
        """Read each new survey at once, and load the plotting library, so that no page has to."""
        if self.exists:
            self.kept("warm", self.site.state.surveys[-1], self._warm)

    def _warm(self) -> None:
        self.site.explain(self.site.state.ids[0])
        self.picture("")
        gc.freeze()  # a sweep through all that is loaded by now would stall some request for 0.15 s

    def watch(self) -> None:
        """Retrain when asked, or when the site says that it is due. A failure waits for the next change."""
        seen = 0
        while not self._stopping:
            wanted, self._wanted = self._wanted, False
            with suppress(ComposeError):  # pages say so if the file cannot be read
                self.warm()
                give_back_memory()
                if self.exists and not (state := self.site.state).stale:
                    self.failure = ""
                elif self.exists and (wanted or state.head != seen):
                    seen = state.head
                    if wanted or self.site.due:
                        self._retrain()
            self._wake.wait(_GLANCE)
            self._wake.clear()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        self.worker.stop()
        self._scratch.cleanup()
