"""One request as a screen sees it: who asks, what they typed, and the ways to answer."""

import math
import os
import re
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import urlencode

from starlette.datastructures import ImmutableMultiDict, UploadFile
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import Scope

from compose.dig.wording import count, money, some
from compose.files import TABLE_SUFFIXES
from compose.primitives.errors import ComposeError
from compose.report.page import render
from compose.tables.reading import Reading
from compose.web.links import Link
from compose.web.served import Served, version

UPLOAD_MEGABYTES = 250  # holds 100,000 anomalies with a hundred measurements each, as text
TABLES = sorted(TABLE_SUFFIXES | {".txt", ".xlsm"})
_HERE = Path(__file__).parent
ASSETS = {path.name: path.read_bytes() for path in sorted((_HERE / "static").iterdir())}
ASSETS["report.css"] = (_HERE.parent / "report" / "style.css").read_bytes()
_RELEASE = f"{zlib.crc32(b''.join(ASSETS.values())):x}"  # browsers keep the assets until this changes


class FieldError(ComposeError):
    """A mistake, and the field beside which to show it."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def blaming(field: str, upload: Path | None = None) -> Iterator[None]:
    """Show any mistake beside this field, and call an upload by the name that its sender knows."""
    try:
        yield
    except FieldError:
        raise
    except ComposeError as error:
        raise FieldError(field, as_sent(str(error), upload)) from error


def as_sent(message: str, upload: Path | None) -> str:
    return message.replace(f"{upload.parent}{os.sep}", "") if upload else message


def refusal(scope: Scope, status: int, message: str, field: str = "") -> Response:
    """A page for a person, or JSON for a script."""
    if scope["method"] == "GET" and b"text/html" in dict(scope["headers"]).get(b"accept", b""):
        home = scope["root_path"] + "/" if "link" in scope else ""
        page = render("web/templates/refusal.html", title="Compose", message=message, home=home)
        return HTMLResponse(page, status)
    return JSONResponse({"error": message, "field": field}, status)


def url(path: str, **query: Any) -> str:
    """Every screen lies directly under the link, so addresses are relative and pages never spell it."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def done(go: str, said: str = "", notices: Sequence[str] = ()) -> Response:
    """A form's answer: where to go, and what to say there."""
    return JSONResponse({"go": go, "said": said, "notices": list(notices)})


def percent(probability: float) -> str:
    if not 0.001 <= probability <= 0.99:
        return "under 0.1%" if probability < 0.001 else "over 99%" if probability > 0.99 else ""
    return f"{100 * probability:.2g}%"


@dataclass(frozen=True)
class Visit:
    served: Served
    link: Link
    fields: ImmutableMultiDict[str, Any]  # of the form, or of the query

    def text(self, name: str) -> str:
        value = self.fields.get(name, "")
        return value.strip().replace("\r\n", "\n") if isinstance(value, str) else ""

    def lines(self, name: str, separators: str = "\n") -> list[str]:
        return [line.strip() for line in re.split(f"[{separators}]", self.text(name)) if line.strip()]

    def pairs(self, name: str) -> dict[str, str]:
        found = {}
        for line in self.lines(name):
            word, _, meaning = line.rpartition("=")
            if not word.strip():
                raise FieldError(name, f"Write each as frag=empty, not {line!r}.")
            found[word.strip()] = meaning.strip()
        return found

    def number(self, name: str) -> float | None:
        try:
            value = float(text) if (text := self.text(name)) else None
        except ValueError:
            value = math.nan
        if value is not None and not math.isfinite(value):
            raise FieldError(name, f"This takes a number, not {text!r}.")
        return value

    def whole(self, name: str) -> int | None:
        if (value := self.number(name)) is not None and (value < 1 or value % 1):
            raise FieldError(name, f"This takes a whole number, 1 or more, not {self.text(name)!r}.")
        return None if value is None else int(value)

    def reading(self) -> Reading:
        """The fields that say how a table is written. They are named as the command line's options are."""
        return Reading(
            sheet=self.text("sheet") or None,
            encoding=self.text("encoding") or None,
            decimal=self.text("decimal") or None,
            gaps=self.lines("gap"),
            header={"yes": True, "no": False}.get(self.text("header")),
        )

    @contextmanager
    def upload(self, field: str) -> Iterator[Path]:
        """The uploaded table, under its own name in a folder that lasts as long as the `with`."""
        file = self.fields.get(field)
        if not isinstance(file, UploadFile) or not file.filename:
            raise FieldError(field, "Choose a file.")
        name = re.sub(r'[\x00-\x1f<>:"|?*]', "_", PureWindowsPath(file.filename).name)[-60:]
        if Path(name).suffix.lower() not in TABLES:
            raise FieldError(field, f"{name} is not a table. Choose a CSV, TSV, Excel or Parquet file.")
        path = self.served.folder() / name
        try:
            with path.open("wb") as copy:
                shutil.copyfileobj(file.file, copy)
            with blaming(field, path):
                yield path
        finally:
            shutil.rmtree(path.parent)

    def page(self, template: str, **context: Any) -> Response:
        served = self.served
        shared = {
            "name": served.path.stem,
            "link": self.link,
            "state": (state := served.site.state if served.exists else None),
            "version": version(state) if state else "",
            "tab": template,
            "upload": {"megabytes": UPLOAD_MEGABYTES, "endings": ",".join(TABLES)},
            "asset": lambda name: url("asset", name=name, v=_RELEASE),
        }
        helpers = {"url": url, "count": count, "money": money, "some": some, "percent": percent}
        return HTMLResponse(render(f"web/templates/{template}.html", **shared | helpers | context))
