"""The site file: an append-only, versioned log in SQLite. It holds data only, never code."""

import getpass
import json
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path, PurePath
from typing import Any

from compose.primitives.errors import ComposeError

VERSION = 2  # the tables are those of version 1, which kept each ranking in the entry of a command
APPLICATION_ID = int.from_bytes(b"CDIG")
_PATIENCE = 60.0  # seconds to wait for another writer

_SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
    """CREATE TABLE log (number INTEGER PRIMARY KEY, kind TEXT NOT NULL, body TEXT NOT NULL,
       time TEXT NOT NULL, who TEXT NOT NULL, crew TEXT NOT NULL, note TEXT NOT NULL,
       checksum INTEGER NOT NULL)""",
    """CREATE TABLE attachments (number INTEGER NOT NULL REFERENCES log, name TEXT NOT NULL,
       checksum INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (number, name))""",
    *(
        f"CREATE TRIGGER no_{verb}_{table} BEFORE {verb} ON {table} "
        "BEGIN SELECT RAISE(ABORT, 'a site is append-only'); END"
        for table in ("log", "attachments")
        for verb in ("update", "delete")
    ),
)


def _user() -> str:
    with suppress(KeyError, OSError):  # an account with no name
        return getpass.getuser()
    return "unknown"


class Damage(sqlite3.DatabaseError):
    """The file is not as it was written."""


@dataclass(frozen=True)
class Entry:
    """One command."""

    number: int
    kind: str
    body: dict[str, Any]
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    who: str = field(default_factory=_user)
    crew: str = ""
    note: str = ""


class Transaction:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def entries(self, after: int = 0, last: int = 2**63 - 1) -> list[Entry]:
        entries = []
        query = "SELECT * FROM log WHERE number > ? AND number <= ? ORDER BY number"
        rows = self._connection.execute(query, (after, last))
        for expected, (number, kind, body, *signature, checksum) in enumerate(rows, after + 1):
            if number != expected or _checksum(kind, body, *signature) != checksum:
                raise Damage(f"entry {expected} is not as it was written")
            entries.append(Entry(number, kind, json.loads(body), *signature))
        return entries

    def attachment(self, number: int, name: str) -> bytes:
        query = "SELECT checksum, data FROM attachments WHERE number = ? AND name = ?"
        checksum, data = self._connection.execute(query, (number, name)).fetchone() or (None, b"")
        if not isinstance(data, bytes) or zlib.crc32(data) != checksum:
            raise Damage(f"the {name} of entry {number} is not as it was written")
        return data

    def having(self, name: str) -> list[int]:
        """The entries that have this attachment."""
        query = "SELECT number FROM attachments WHERE name = ? ORDER BY number"
        return [number for (number,) in self._connection.execute(query, (name,))]

    def append(self, entry: Entry) -> None:
        body = json.dumps(entry.body, allow_nan=False, separators=(",", ":"))
        texts = (entry.kind, body, entry.time, entry.who, entry.crew, entry.note)
        self._connection.execute(
            "INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (entry.number, *texts, _checksum(*texts))
        )

    def attach(self, number: int, name: str, data: bytes) -> None:
        row = (number, name, zlib.crc32(data), data)
        self._connection.execute("INSERT INTO attachments VALUES (?, ?, ?, ?)", row)


def _checksum(*texts: str) -> int:
    return zlib.crc32("\0".join(map(str, texts)).encode())


def address(path: PurePath) -> str:
    """The file's URI. SQLite takes no host, so a Windows share's server becomes part of the path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


class Journal:
    """Opens the file for one transaction at a time, so nothing is held between commands."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        self.path = Path(path).absolute()

    def check_unused(self, locked: bool = False) -> None:
        # An interrupted `init` leaves a file that SQLite empties on taking the lock, which is no loss.
        undecided = not locked and Path(f"{self.path}-journal").exists()
        if self.path.exists() and self.path.stat().st_size and not undecided:
            raise ComposeError(f"{self.name} already exists, and is left as it is. Choose another name.")
        if not self.path.parent.is_dir():
            raise ComposeError(f"Cannot create {self.name}: there is no folder {self.path.parent}.")

    @contextmanager
    def creating(self) -> Iterator[Transaction]:
        with self._transaction("rwc", "BEGIN IMMEDIATE") as connection:
            self.check_unused(locked=True)
            for statement in _SCHEMA:
                connection.execute(statement)
            yield Transaction(connection)

    @contextmanager
    def opened(self, write: bool = False) -> Iterator[Transaction]:
        if not self.path.is_file():
            raise ComposeError(f"There is no site {self.name}. Start one with `compose dig init`.")
        # Readers also open it "rw": they may have to roll back a writer that was killed.
        with self._transaction("rw", "BEGIN IMMEDIATE" if write else "BEGIN") as connection:
            application, version, pages, page_size = (
                connection.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "page_count", "page_size")
            )
            if application != APPLICATION_ID:
                raise ComposeError(f"{self.name} is not a Compose site.")
            if version > VERSION:
                raise ComposeError(
                    f"{self.name} has format version {version}, newer than {VERSION}. Upgrade Compose."
                )
            if self.path.stat().st_size < pages * page_size:  # SQLite would pad the last page with zeros
                raise Damage("its last page is incomplete")
            changes = connection.total_changes
            yield Transaction(connection)
            if version < VERSION and connection.total_changes > changes:  # a file only read stays as it is
                connection.execute(f"PRAGMA user_version = {VERSION}")

    @contextmanager
    def _transaction(self, mode: str, begin: str) -> Iterator[sqlite3.Connection]:
        uri = f"{address(self.path)}?mode={mode}"
        try:
            with closing(sqlite3.connect(uri, _PATIENCE, isolation_level=None, uri=True)) as connection:
                connection.execute(begin)
                yield connection
                connection.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            raise ComposeError(self._explain(error)) from error
        except UnicodeDecodeError as error:  # SQLite quotes a damaged schema in its message
            raise ComposeError(self._explain(Damage("its text is garbled"))) from error

    def _explain(self, error: sqlite3.DatabaseError) -> str:
        match getattr(error, "sqlite_errorname", "").split("_")[1:2]:
            case ["NOTADB"]:
                return f"{self.name} is not a Compose site."
            case ["BUSY" | "LOCKED"]:
                return f"Another program holds {self.name}, so nothing was changed. Try again."
            case ["FULL" | "IOERR" | "READONLY" | "CANTOPEN"]:
                return (
                    f"Cannot use {self.name} ({error}), so nothing was changed. "
                    "Check that the disk is not full, and that you may write to the file and its folder."
                )
        if isinstance(error, sqlite3.OperationalError):
            return f"Cannot use {self.name}, so nothing was changed. SQLite says: {error}."
        return f"{self.name} is damaged or was cut short ({error}). Restore it from a copy."
