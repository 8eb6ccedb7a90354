"""Who may come in. The links lie beside the site, never in it, since a site gets passed on."""

import secrets
import threading
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from compose.files import write_atomic
from compose.primitives.errors import ComposeError

Role = Literal["manager", "expert", "crew"]


class Link(BaseModel, frozen=True):
    role: Role
    name: str  # of the person, or of the crew
    site: str = ""  # when the site began, so that a later one in its file is not opened; "" for the owner
    token: str = Field(default_factory=lambda: secrets.token_urlsafe(18), min_length=24)


class _File(BaseModel):
    version: Literal[1] = 1
    links: list[Link] = []


class Links:
    """The file is read at each request, so that a link withdrawn by one server is withdrawn for all."""

    def __init__(self, site: Path) -> None:
        self.path = site.with_name(f"{site.name}.links")
        self._lock = threading.Lock()

    def all(self) -> list[Link]:
        try:
            return _File.model_validate_json(self.path.read_bytes() or b"{}").links
        except FileNotFoundError:
            return []
        except ValidationError as error:
            raise ComposeError(
                f"{self.path} is damaged, or from a newer Compose. Delete it, and hand out new links."
            ) from error

    def find(self, token: str) -> Link | None:
        given = token.encode(errors="replace")
        return next((link for link in self.all() if secrets.compare_digest(link.token.encode(), given)), None)

    def grant(self, role: Role, name: str, site: str = "") -> Link:
        """The link that this person or crew has, or else a new one."""
        with self._lock:
            links = self.all()
            for link in links:
                if (link.role, link.name, link.site) == (role, name, site):
                    return link
            link = Link(role=role, name=name, site=site)
            self._save([*links, link])
            return link

    def withdraw(self, token: str) -> None:
        with self._lock:
            self._save([link for link in self.all() if link.token != token])

    def _save(self, links: list[Link]) -> None:
        self.path.touch(0o600)  # the new file takes the old one's permissions
        write_atomic(self.path, _File(links=links).model_dump_json(indent=1).encode())
