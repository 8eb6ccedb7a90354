"""Write files whole or not at all, and never over something precious."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from compose.primitives.errors import ComposeError

StrPath = str | os.PathLike[str]

TABLE_SUFFIXES = {".csv", ".tsv", ".gz", ".xlsx", ".xls", ".ods", ".parquet"}
_FORMAT_FIELD = re.compile(rb'\A\s*\{.*?"format"\s*:\s*"compose[ ._-]([a-z]+)', re.DOTALL)


def write_atomic(path: StrPath, data: bytes) -> None:
    """Replace the file in one step, so that a crash or a full disk leaves the old one whole."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe or device must not be replaced
        Path(path).write_bytes(data)
        return
    target = Path(path).resolve()
    draft = target.with_name(f".compose-{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        if draft.exists():
            draft.unlink()


def stored_kind(path: Path) -> str | None:
    """Whether the file is a "site", a "model" or an "agent", judged by its first bytes."""
    with path.open("rb") as file:
        start = file.read(4096)
    if start.startswith(b"SQLite format 3"):
        return "site"
    field = _FORMAT_FIELD.match(start)
    return field[1].decode() if field else None


def check_output(path: StrPath | None, kind: str, inputs: Iterable[StrPath | None] = ()) -> None:
    """Refuse, before any work is done, an output path that cannot be written or would destroy something.

    `kind` is what will be written: "model", "agent", "site", "table", or any other word ("page", "program").
    An input or a site is never replaced. A model, an agent or a table is replaced only by another of its
    kind, and a model or an agent replaces nothing else. `None` and "-" mean standard output.
    """
    if path is None or os.fspath(path) == "-":
        return
    target = Path(path)
    if target.is_dir():
        raise ComposeError(f"{target} is a folder. Give the name of a file for the {kind}.")
    if target.exists() and not target.is_file():
        return
    folder = target.resolve().parent
    if not folder.is_dir():
        raise ComposeError(f"Cannot write {target}: the folder {target.parent} does not exist.")
    if not os.access(folder, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise ComposeError(f"Cannot write {target}: it or its folder is read-only. Choose another place.")
    if not target.exists() or target.stat().st_size == 0:
        return
    if any(source and Path(source).exists() and target.samefile(source) for source in inputs):
        raise ComposeError(f"{target} is an input of this command. Choose another name for the {kind}.")
    held = stored_kind(target) or ("table" if target.suffix.lower() in TABLE_SUFFIXES else None)
    if held == "site" or (held != kind and (held or kind in ("model", "agent", "site"))):
        content = f"a saved {held}" if held else "something else"
        raise ComposeError(f"{target} already holds {content}. Choose another name for the {kind}.")
