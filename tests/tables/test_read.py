import gzip
import io
import re
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compose import ComposeError
from compose.tables import grid, read
from compose.tables.dates import read_dates
from compose.tables.read import find_column, read_table

CLEAN = """\
name,age,weight,income,smoker
José Müller,34,71.5,1250000,yes
"Smith, Ann",51,80.25,32000.5,no
Bo,29,,41000,no
Al,62,-1.125,900,yes
Cy,45,66,52000,yes
"""
EXPECTED = pd.read_csv(io.StringIO(CLEAN))
GERMAN = EXPECTED.to_csv(sep=";", decimal=",", index=False)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def load(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return load


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if pd.isna(cell) else cell for cell in row])
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


ROWS = [list(EXPECTED), *EXPECTED.to_numpy().tolist()]
SAME = {
    "clean": CLEAN,
    "tabs": EXPECTED.to_csv(sep="\t", index=False),
    "bars": EXPECTED.to_csv(sep="|", index=False),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1250000,0", "1.250.000").replace("32000,5", "32.000,5"),
    "thousands spaces": GERMAN.replace("32000,5", "32\N{NARROW NO-BREAK SPACE}000,5"),
    "thousands commas": CLEAN.replace("41000", '"41,000"'),
    "separator line": "sep=;\n" + GERMAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "split accents": CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "title": "Clinic survey, spring\n\n" + CLEAN,
    "padded title": "Clinic survey,,,,\n,,,,\n" + CLEAN,
    "group names": "Who,Body,,Life,\n" + CLEAN,
    "empty rows": CLEAN.replace("Bo,", "\n  \n,,,,\nBo,") + ",,,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", ", ").replace("Smith,  ", "Smith, ").replace("\n", " \n"),
    "letter case": CLEAN.replace("900,yes", "900,YES "),
    "minus sign": CLEAN.replace("-1", "\N{MINUS SIGN}1"),
    "whole numbers with a point": CLEAN.replace("34", "34.0"),
    **{
        f"gap {gap}": CLEAN.replace("29,,", f"29,{gap},")
        for gap in ("NA", "n/a", "?", "-", "NULL", "#DIV/0!")
    },
    "excel": workbook(data=ROWS),
    "excel with notes": workbook(notes=[["Read me"]], data=[["Survey"], [], *([None, *row] for row in ROWS)]),
    "parquet": EXPECTED.to_parquet(),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_clean_table(load, form):
    pd.testing.assert_frame_equal(load(SAME[form]).reset_index(drop=True), EXPECTED)


REFUSED = {
    "it is empty": "",
    "no rows": "a,b\n",
    "row 4, which starts with 'Bo', has a width of 4, not 5": CLEAN.replace("29,,", "29,"),
    "row 5, which starts with 'Al', has a width of 6, not 5": CLEAN.replace("-1.125", "-1,125"),
    "unclosed quote": CLEAN.replace("41000,no", '41000,"no'),
    "2 columns are named 'age'": CLEAN.replace("weight", "age"),
    "row 2 has text such as 'years'": CLEAN.replace("smoker\n", "smoker\n,years,kg,EUR,\n"),
    "row 7 ('Total') looks like a row of totals": CLEAN + "Total,221,,,\n",
    "'1,250' in row 2 of column 'b' could be": 'a,b\n1,"1,250"\n2,300\n',
    "'1.250' in row 3 of column 'b' could be": "a;b\n1;300\n2;1.250\n",
    "'1.234' in row 2 of column 'c' could be": 'a,c\n0.5,1.234\n0.25,"1,5"\n',
    "compressed file is damaged": SAME["gzip"][:-12],
    "not a workbook": SAME["excel"][:300],
    "Parquet file is damaged": SAME["parquet"][:300],
    "a site or another database": b"SQLite format 3\0" + bytes(99),
    "not text, Excel or Parquet": bytes(range(256)) * 9,
    "limit is 20,000": "," * grid.MAX_COLUMNS + "\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_broken_or_ambiguous_file_gets_its_cause(load, message):
    with pytest.raises(ComposeError, match=rf"table\.csv.*{re.escape(message)}"):
        load(REFUSED[message])


def test_a_file_that_unpacks_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(read, "MAX_BYTES", 1000)
    with pytest.raises(ComposeError, match="larger than the limit"):
        load(gzip.compress(b"1,2\n" * 1000))


def test_a_stray_cell_in_a_far_corner_is_refused_before_it_fills_the_memory(load):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(data)
    with pytest.raises(ComposeError, match="reaches to cell XFD1048576"):
        load(data.getvalue())


def test_other_columns_settle_the_decimal_mark(load):
    assert load("a;b\n0,5;1.250\n1,5;300\n")["b"].tolist() == [1250, 300]
    assert load("a;b\n0,5;1,250\n1,5;300\n")["b"].tolist() == [1.25, 300]
    assert load("a,b\n1,1.250\n2,300\n")["b"].tolist() == [1.25, 300]


def test_a_stored_number_in_a_workbook_is_never_read_as_thousands(load):
    assert load(workbook(data=[["a", "b"], ["0,5", 1.234], ["1,5", 2.345]]))["b"].tolist() == [1.234, 2.345]


def test_the_index_is_the_row_that_a_spreadsheet_shows(load):
    assert load('Title\n\na,b,c\n1,"two\nlines",3\n\n4,x,6\n').index.tolist() == [4, 6]


def test_text_columns_stay_as_typed(load):
    ids = ["007", "1.10", "NA", "1e5", "a", "A"]
    assert load("ID,x\n" + "".join(f"{name},1\n" for name in ids), text=["id"])["ID"].tolist() == ids


def test_columns_that_are_only_carried_lose_nothing_and_are_never_refused(load):
    frame = load('x,code,price,n\n1,007,"1,250",5\n2,010,300,6\n', needed=["x"])
    assert frame.to_dict("list") == {
        "x": [1, 2],
        "code": ["007", "010"],
        "price": ["1,250", "300"],
        "n": [5, 6],
    }


def test_long_integers_keep_every_digit(load):
    assert load("a,b\n9007199254740993,1\n2,1\n")["a"].tolist() == [9007199254740993, 2]


def test_words_that_only_look_like_gaps_or_slips_are_kept(load):
    frame = load("pain,gene,test\nnone,AA,-\nmild,Aa,+\nNA,aa,-\n").fillna("gap")
    assert frame.to_dict("list") == {
        "pain": ["none", "mild", "gap"],
        "gene": ["AA", "Aa", "aa"],
        "test": ["-", "+", "-"],
    }


def test_unusual_headers(load):
    assert list(load(",a,b\n0,1,2\n1,3,4\n")) == ["Unnamed: 0", "a", "b"]
    assert list(load("400,410,label\n0.1,0.2,x\n0.3,0.4,y\n")) == ["400", "410", "label"]
    assert load("id,surgery\n1,partial\n2,total\n")["surgery"].tolist() == ["partial", "total"]
    assert load("dose\n1.5\n2.5\n")["dose"].tolist() == [1.5, 2.5]
    assert load("id,result,note\nA1,,\nA2,,\nA3,empty,rusty\n").shape == (3, 3)


def test_a_late_accent_in_a_long_file(load):
    for encoding in ("utf-8", "cp1252"):
        assert (
            load(("a,b\n" + "1,north\n" * 40_000 + "2,Zürich\n").encode(encoding))["b"].iloc[-1] == "Zürich"
        )


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAME["gzip"])))
    assert read_table("-")["age"].tolist() == EXPECTED["age"].tolist()


@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(2, 80), st.integers(2, 120)),
    style=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), (",", ",")]),
)
def test_numbers_survive_any_dialect(load, seed, shape, style):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=shape) * 10.0 ** rng.integers(-6, 9, shape[1])
    values[:, 1:][rng.random(values[:, 1:].shape) < 0.1] = np.nan
    text = pd.DataFrame(values).add_prefix("x").to_csv(sep=style[0], decimal=style[1], index=False)
    np.testing.assert_array_equal(load(text).to_numpy(float), values)


@given(st.binary(max_size=60) | st.text(',;\t"\n\r a1.-\0é', max_size=60))
def test_any_content_gives_a_table_or_a_message(load, content):
    try:
        frame = load(content)
    except ComposeError:
        return
    assert len(frame) > 0
    assert frame.columns.is_unique


def test_columns_are_found_whatever_their_spelling():
    frame = pd.DataFrame(columns=["Mean BP", "age", "Age"])
    assert [find_column(frame, name) for name in (" mean_bp", "Age")] == ["Mean BP", "Age"]
    with pytest.raises(ComposeError, match="Did you mean 'Mean BP'"):
        find_column(frame, "meanbp")
    with pytest.raises(ComposeError, match="could be the column 'age' or 'Age'"):
        find_column(frame, "AGE")


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2024-03-25"],
        ["01/02/2024", "25/03/2024"],
        ["2/1/2024", "3/25/2024"],
        ["01.02.2024", "2024-03-25 00:00", "25.03.2024"],
        ["1 Feb 2024", "25 March 2024"],
    ],
)
def test_dates(cells):
    assert read_dates(pd.Series(cells)).dt.strftime("%Y-%m-%d").tolist()[:2] == ["2024-02-01", "2024-03-25"]


def test_dates_of_unknown_order_are_refused():
    with pytest.raises(ComposeError, match="'01/02/2024' in row 0 of column 'seen' could start with the day"):
        read_dates(pd.Series(["01/02/2024", "03/04/2024"], name="seen"))


@pytest.mark.parametrize("spelling", ["clay.", "\uff43\uff4c\uff41\uff59"])
def test_a_full_stop_or_wide_letters_make_no_new_category(tmp_path, spelling):
    path = tmp_path / "soil.csv"
    path.write_text(f"depth,soil\n1,{spelling}\n2,clay\n3,clay\n4,sand\n", encoding="utf-8")
    assert read_table(path)["soil"].tolist() == ["clay", "clay", "clay", "sand"]
