import csv
import errno
import os
import sqlite3

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compose import ComposeError
from compose.files import check_output, write_atomic
from compose.tables.read import read_table
from compose.tables.write import write_table

RISKY = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "'=kept", "007", "-5", "#N/A", "1e5", 'a,"b"\nc', "Ünï"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("written")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz", ".xlsx", ".parquet"])
def test_a_table_comes_back_as_it_was_written(folder, suffix):
    frame = pd.DataFrame(
        {"=id": RISKY, "p": np.linspace(-1, 1, len(RISKY)).round(3), "dug": True, "n": 2**60}
    )
    frame.loc[2, "p"] = np.nan
    write_table(frame, folder / f"list{suffix}")
    pd.testing.assert_frame_equal(
        read_table(folder / f"list{suffix}", text=["=id"]).reset_index(drop=True), frame
    )


@given(
    ids=st.lists(
        st.text("=+-@'\",;\t a1", min_size=1).filter(lambda t: t == t.strip()), min_size=1, max_size=6
    ),
    suffix=st.sampled_from([".csv", ".tsv", ".xlsx"]),
)
def test_any_id_round_trips(folder, ids, suffix):
    write_table(pd.DataFrame({"id": ids, "probability": 0.5, "result": ""}), folder / f"ids{suffix}")
    assert read_table(folder / f"ids{suffix}", text=["id"])["id"].tolist() == ids


def test_no_cell_of_a_csv_starts_a_formula(folder):
    texts = [*RISKY[:4], " =1", "\t=1", "\r=1", "a\r=1"]
    write_table(pd.DataFrame({"=h": texts, "c": pd.Categorical(texts), "n": -1.5}), folder / "risky.csv")
    with open(folder / "risky.csv", newline="") as file:
        rows = list(csv.reader(file))
    assert len(rows) == len(texts) + 1
    assert not [cell for row in rows for cell in row[:2] if cell.strip()[0] in "=+-@"]
    assert rows[1][2] == "-1.5"


def test_every_text_in_a_workbook_is_stored_as_text(folder):
    write_table(pd.DataFrame({"=h": [*RISKY, "bell\a"]}), folder / "risky.xlsx")
    assert {cell.data_type for cell in openpyxl.load_workbook(folder / "risky.xlsx").active["A"]} == {"s"}


def test_an_unknown_format_is_refused(folder):
    with pytest.raises(ComposeError, match=r"\.xlsx"):
        write_table(pd.DataFrame({"a": [1]}), folder / "list.xls")


def test_a_full_disk_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomic(tmp_path / "model.json", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        write_atomic(tmp_path / "model.json", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model.json": b"old"}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and modes")
def test_replacing_a_file_keeps_its_links_and_privacy(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_atomic(tmp_path / "link", b"new")
    assert (tmp_path / "real").read_bytes() == b"new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("kind", ["model", "agent", "table", "page", "site"])
@pytest.mark.parametrize("held", ["model", "agent", "table", "page", "site"])
def test_a_file_is_replaced_only_by_its_own_kind(tmp_path, held, kind):
    path = tmp_path / ("old.csv" if held == "table" else "old")
    if held == "site":
        database = sqlite3.connect(path)
        database.execute("create table log (entry)")
        database.close()
    else:
        path.write_text(f'{{\n "format": "compose-{held}"}}' if held in ("model", "agent") else "a,b")
    if held == kind != "site" or (held, kind) == ("page", "table"):
        assert check_output(path, kind) is None
    else:
        with pytest.raises(ComposeError, match="already holds"):
            check_output(path, kind)


def test_an_input_is_never_replaced(tmp_path):
    (tmp_path / "in.csv").write_text("a,b")
    with pytest.raises(ComposeError, match="is an input"):
        check_output(tmp_path / ".." / tmp_path.name / "in.csv", "table", [tmp_path / "in.csv"])
    with pytest.raises(ComposeError, match="does not exist"):
        check_output(tmp_path / "nowhere" / "out.csv", "table")
