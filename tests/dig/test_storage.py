"""The site file: versioned, append-only, and free of code."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from compose import ComposeError
from compose.dig import DigProject
from compose.dig.journal import address

EXAMPLE = Path(__file__).parent / "site-v1.sqlite"


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(statement)


@pytest.fixture
def path(tmp_path):
    return shutil.copy(EXAMPLE, tmp_path / "site.db")


def test_a_site_of_format_1_opens_and_goes_on(path):
    site = DigProject.open(path)
    status = site.status()
    assert (status.anomalies, status.dug, status.found, status.spent) == (32, 3, 2, 600)
    assert (status.could_not_dig, status.postponed, len(status.open)) == (["010"], ["011"], 4)
    commands = ["init", "record", "review", "add", "set", "record", "undo", "next"]
    assert [line["command"] for line in site.log()] == commands
    assert "log-odds" in site.report()
    assert site.explain("011").reasons
    assert path.read_bytes() == EXAMPLE.read_bytes()

    sheet = pd.read_csv(EXAMPLE.with_name("sheet-v1.csv"), dtype=str)
    assert site.record(sheet.assign(result="frag")).empty == 4
    assert (site.setback, site.state.stale) == (None, False)
    assert len(site.next(3)) == 3
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (2,)
    site.undo(), site.undo()
    assert DigProject.open(path).status() == site.status() == status


@pytest.mark.skipif(sys.platform == "win32", reason="needs a share")
def test_sqlite_can_open_the_address_of_a_windows_share(path):
    """Here, a path that starts with two slashes stands in for the share."""
    share = PureWindowsPath("/" + path.as_posix())
    assert share.drive.startswith("\\\\")
    with closing(sqlite3.connect(f"{address(share)}?mode=rw", uri=True)) as connection:
        assert connection.execute("SELECT count(*) FROM log").fetchone() == (8,)


def test_create_never_overwrites(start, tmp_path):
    (tmp_path / "site0.db").write_text("precious")
    with pytest.raises(ComposeError, match="already exists"):
        start()
    assert (tmp_path / "site0.db").read_text() == "precious"


def test_a_mistyped_path_creates_nothing(tmp_path):
    with pytest.raises(ComposeError, match="There is no site"):
        DigProject.open(tmp_path / "sight.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("content", [b"", b"id,a\n1,2\n" * 100, None])
def test_a_foreign_file_is_refused_and_untouched(tmp_path, content):
    path = tmp_path / "other.db"
    execute(path, "CREATE TABLE log (x)") if content is None else path.write_bytes(content)
    before = path.read_bytes()
    with pytest.raises(ComposeError, match="not a Compose site"):
        DigProject.open(path)
    assert path.read_bytes() == before


def test_a_newer_file_is_refused(path):
    execute(path, "PRAGMA user_version = 3")
    with pytest.raises(ComposeError, match="version 3, newer than 2"):
        DigProject.open(path)


@pytest.mark.parametrize("kept", [50, 4096, 10_000, -4096, -1])
def test_a_truncated_file_is_refused(path, kept):
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ComposeError, match=r"cut short|not a Compose site"):
        DigProject.open(path)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@example(3932, 128)
@given(st.integers(0, EXAMPLE.stat().st_size - 1), st.integers(1, 255))
def test_a_changed_byte_is_harmless_or_refused(tmp_path, place, flip):
    data = bytearray(EXAMPLE.read_bytes())
    data[place] ^= flip
    (tmp_path / "hurt.db").write_bytes(data)
    try:
        seen = DigProject.open(tmp_path / "hurt.db").anomalies()
    except ComposeError:
        return
    assert seen.equals(DigProject.open(EXAMPLE).anomalies())


@pytest.mark.parametrize(
    "statement", ["DELETE FROM log", "UPDATE log SET who = 'x'", "DELETE FROM attachments"]
)
def test_the_log_is_append_only(path, statement):
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        execute(path, statement)


def test_status_and_log_import_nothing_heavy(path):
    script = (
        "import sys; from compose.cli.main import app\n"
        "for command in ('status', 'log'): app(['dig', command, sys.argv[1]], standalone_mode=False)\n"
        "sys.exit(', '.join({'pandas', 'scipy', 'sklearn', 'numba', 'pyarrow'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
