import gzip
import io
import re
import sys
from contextlib import nullcontext

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compose import ComposeError
from compose.primitives.errors import ComposeWarning
from compose.tables import delimited, grid, source
from compose.tables.dates import read_dates
from compose.tables.read import find_column, read_table
from compose.tables.screen import screen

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
        return read_table(path, **{"note": lambda _: None} | options)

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
    "trailing minus": CLEAN.replace("-1.125", "1.125-"),
    "whole numbers with a point": CLEAN.replace("34", "34.0"),
    **{
        f"gap {gap}": CLEAN.replace("29,,", f"29,{gap},")
        for gap in ("NA", "n/a", "?", "-", "NULL", "#DIV/0!")
    },
    "comments": "".join(f"# gain {i}: high\n" for i in range(300)) + "# a, b, c, d, e\n" + CLEAN,
    "a comment among the rows": CLEAN.replace("Bo,", "# second ward\nBo,"),
    "footnotes": CLEAN + "\n* estimated\nSource: clinic, 2024\n",
    "padded footnote": CLEAN + ",,,,\nSource: the clinic,,,,\n",
    "units": CLEAN.replace("smoker\n", "smoker\n,years,kg,EUR/year,-\n"),
    "no units": CLEAN.replace("smoker\n", "smoker\n,-,-,-,\n"),
    "a line under the names": CLEAN.replace("smoker\n", "smoker\n" + ",".join(["----"] * 5) + "\n"),
    "aligned with spaces": EXPECTED.to_csv(sep=" ", index=False, na_rep="NA")
    .replace("5 ", "5    ")
    .replace("\n", " \n  "),
    "totals": CLEAN + "Total,221,,,\n",
    "a Markdown fence": f"```csv\n{CLEAN}```\n",
    "ctrl-z": CLEAN + "\x1a",
    "no last line end": CLEAN.rstrip(),
    "money": EXPECTED.assign(income=EXPECTED["income"].map("${:,.2f}".format)).to_csv(index=False),
    "currency code": EXPECTED.assign(income=EXPECTED["income"].map("EUR {}".format)).to_csv(index=False),
    "per cent and a unit": GERMAN.replace("5;", "5 %;", 1)
    .replace(",25;", ",25 %;")
    .replace(",125;", ",125 %;")
    .replace(";66,0;", ";66,0 %;"),
    "excel with a footnote": workbook(data=[*ROWS, [], ["Source: the clinic"]]),
    "parquet of a sample": EXPECTED.set_axis([9, 4, 7, 1, 3]).to_parquet(),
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
    "line 3 has an unclosed quote": 'a,note\n1,ok\n2,"big pipe\n3,ok\n4,"small pipe\n5,ok\n',
    "row 6, which starts with 'Cy', has a width of 2": CLEAN.removesuffix(",66,52000,yes\n"),
    "row 1 looks like a case": CLEAN.partition("\n")[2],
    "--no-header the columns are x0 to x2": "red,big,e\nred,small,p\nblue,big,e\n",
    "'2.418' in row 3 of column 'rent' could be": "rent\ty\n862\t0\n2.418\t1\n",
    "'1.794' in row 2 of column 'rent' could be": "rent,y\n1.794,1\n519,0\n2.418,1\n",
    "'1.663' in row 2 of column 'mass' could be": "ph,mass\n6.5,1.663\n7.25,580\n7.1,2.418\n",
    "-999 in row 5 of column 'age'": CLEAN.replace("62", "-999"),
    "--encoding cp1251": "температура,пульс\n36,70\n".encode("cp1251"),
    "the sheets 'spring', 'autumn'. Choose one with --sheet": workbook(spring=ROWS, autumn=ROWS),
    "the formula in cell B2, of column 'b', has no saved": workbook(
        data=[["a", "b"], [1, "=A2"], [2, "=A3"]]
    ),
    "row 7 ('Total') looks like a row of totals": CLEAN + "Total,48,,,\n",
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
    monkeypatch.setattr(source, "MAX_BYTES", 1000)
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
    assert load(workbook(data=[["a", "b"], ["0,5", "1.234"], ["1,5", 678]]))["b"].tolist() == [1234, 678]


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


@pytest.mark.parametrize(
    ("form", "line"),
    {
        "comments": "rows 1 to 301, above the column names",
        "a comment among the rows": "the comments in row 4",
        "footnotes": "rows 8 to 9, the notes below",
        "units": "row 2, which holds units",
        "totals": "row 7, the totals",
        "ctrl-z": "Ctrl-Z",
        "money": "'income' ($)",
        "windows": "--encoding",
    }.items(),
)
def test_what_is_passed_over_is_said(load, form, line):
    with pytest.warns(ComposeWarning, match=re.escape(line)):
        load(SAME[form], note=None)


@pytest.mark.parametrize("name", ["Temp °C", "Größe", "µg/l", "m²", "£", "âge", "±1", "Año", "€ net", "Ø"])
def test_one_windows_letter_in_a_header(load, name):
    assert list(load(f"{name},b\n1,2\n3,4\n".encode("cp1252"))) == [name, "b"]


def test_each_option_settles_its_doubt(load):
    assert list(load("рост,вес\n1,2\n".encode("cp1251"), encoding="cp1251")) == ["рост", "вес"]
    rents = "rent\ty\n862\t0\n2.418\t1\n"
    assert load(rents, decimal=",")["rent"].tolist() == [862, 2418]
    assert load(rents, decimal=".")["rent"].tolist() == [862, 2.418]
    assert load("1.5,0\n2.5,1\n", header=False).to_dict("list") == {"x0": [1.5, 2.5], "x1": [0, 1]}
    assert list(load("1.5,0\n2.5,1\n", header=True)) == ["1.5", "0"]
    book = workbook(
        one=[["a", "b"], [1.25, 2]], Two=[["a", "b"], [3.125, 4]], key=[["name", "means"], ["a", "age"]]
    )
    assert load(book, sheet="two", decimal=",")["a"].tolist() == [3.125]
    assert load(book, target="means")["name"].tolist() == ["a"]
    gaps = "a,b\n-999.0,99\n5.5,3\n99,-999\n"
    assert load(gaps, gaps=["-999", "B=99"]).fillna(0).to_dict("list") == {"a": [0, 5.5, 99], "b": [0, 3, 0]}
    assert load(gaps, gaps=[""])["a"].tolist() == [-999, 5.5, 99]


@pytest.mark.parametrize(
    ("readings", "value", "doubted"),
    [
        (np.linspace(-5, 40, 50), -9999, True),
        (np.linspace(-5, 40, 50), -99.9, True),
        (np.arange(18, 90), 999, True),
        (np.arange(50) % 5, 99, True),
        (np.arange(40, 95), 99, False),
        (np.geomspace(5, 600, 50).round(), 999, False),
        (np.linspace(-900, 900, 50), -999, False),
    ],
)
def test_a_run_of_nines_is_doubted_only_where_no_reading_could_lie(load, readings, value, doubted):
    data = pd.DataFrame({"x": [*readings, value, value], "y": 1}).to_parquet()
    with pytest.raises(ComposeError, match="--gap") if doubted else nullcontext():
        assert load(data)["x"].iloc[-1] == value


def test_codes_and_labels_keep_their_spelling(load):
    codes = ["01067", "1067", "1.10", "1.1"]
    frame = load("a,b\n" + "".join(f"{code},{code}\n" for code in codes), categories=["a"], target="b")
    assert frame.to_dict("list") == {"a": codes, "b": codes}
    assert load("a,b\n1,1.0\n2,0\n", target="b")["b"].tolist() == [1, 0]


def test_a_label_called_na(load):
    def labels(words, **options):
        return load("a,y\n" + "".join(f"1.5,{word}\n" for word in words), target="y", **options)["y"]

    for words in (["EU", "APAC"] * 20 + ["NA"] * 3, ["Europe", "Asia", "NA"] * 9):
        with pytest.raises(ComposeError, match=r"label 'NA'.*--gap NA"):
            labels(words)
        assert labels(words, gaps=[""]).tolist() == words
        assert labels(words, gaps=["NA"]).nunique() == 2
    for words in (["yes", "no", "NA"] * 9, ["0", "1", "NA"] * 9, ["ill", "well"] * 20 + ["NA"] * 2):
        assert labels(words).isna().sum() == words.count("NA")


def test_the_row_names_of_r(load):
    frame = load('"dose" "ward"\n"1" 2.5 "east wing"\n"2" NA "west"\n"5" 4 "west"\n').fillna(0)
    assert frame.to_dict("list") == {
        "Unnamed: 0": [1, 2, 5],
        "dose": [2.5, 0, 4],
        "ward": ["east wing", "west", "west"],
    }


def test_the_header_that_numpy_writes(load):
    assert load("# made by a script\n# a b\n1.5 2\n2.5 3\n").to_dict("list") == {"a": [1.5, 2.5], "b": [2, 3]}


def test_stray_quotes_cost_no_row(load):
    frame = load('a,note\n1,"Big" pipe\n2,a 5" nail\n3,"two\nlines"\n4,ok\n')
    assert frame["note"].tolist() == ["Big pipe", 'a 5" nail', "two\nlines", "ok"]


def test_a_merged_value_fills_its_cells(load):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in (["Survey"], ["ward", "left", "right"], ["east", 1, 2], [None, 3, None], ["west", 5, 6]):
        book.active.append(row)
    for cells in ("A1:C1", "A3:A4", "B4:C4"):
        book.active.merge_cells(cells)
    book.save(data)
    expected = {"ward": ["east", "east", "west"], "left": [1, 3, 5], "right": [2, 3, 6]}
    assert load(data.getvalue()).to_dict("list") == expected


def test_a_named_index_is_no_input_and_an_order_is_kept(load):
    grade = pd.Categorical(["low", "high", "low"], ["low", "high"], ordered=True)
    frame = load(pd.DataFrame({"grade": grade}, pd.Index([0.5, 9.5, 3.5], name="position")).to_parquet())
    assert list(screen(frame)) == ["position"]
    assert frame["grade"].dtype == grade.dtype


def test_a_file_of_many_parts_reads_as_one(load, monkeypatch):
    monkeypatch.setattr(delimited, "_BYTES_PER_COLUMN", 2**12)
    rows = [f'{i},"a,{i % 7}",{i / 8}' for i in range(30_000)]
    rows[20_000] += ",,"
    text = "n,word,x\n" + "\n".join(rows)
    expected = pd.read_csv(io.StringIO(text.replace(",,", "")))
    pd.testing.assert_frame_equal(load(text).reset_index(drop=True), expected)
    with pytest.raises(ComposeError, match="row 30002, which starts with '7'"):
        load(text + "\n7,b\n8,c,9")


@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        (["24/01/02", "23/05/06"], "could start or end with the year"),
        (["5 Jan", "7 Feb"], "a month and a year"),
        (["2024-01-31", "10:30"], "a month and a year"),
        (["25/01/55", "02/03/57"], "either century"),
    ],
)
def test_dates_that_leave_something_open_are_refused(cells, fault):
    with pytest.raises(ComposeError, match=fault):
        read_dates(pd.Series(cells))


@pytest.mark.parametrize("form", ["%y/%m/%d", "%d.%m.%y", "%m/%d/%y", "%d-%b-%y", "%d/%m/%y %H:%M"])
def test_a_column_shows_where_its_short_year_stands(form):
    days = pd.Series(pd.date_range("2023-11-20", periods=90, tz="UTC"))
    assert read_dates(days.dt.strftime(form)).tolist() == days.tolist()


def test_a_time_of_day_counts_from_midnight():
    assert (read_dates(pd.Series(["10:30", "1:15 pm", "12:00 am"])) / pd.Timedelta(hours=1)).round(
        6
    ).tolist() == [10.5, 13.25, 0]


@pytest.mark.parametrize(
    "text",
    [
        "name,a\nAnn,1\nBo,2\nCy Lee,\n",
        "id,a,b\nP1,ND,ND\nP2,2,3\nP3,4,5\n",
        "a,b,y\n<0.5,<0.1,1\n2,3,0\n4,5,1\n",
        "#id,a\n#1,2\n#2,3\n#3,4\n",
        "0,1,y\n0.3,1.2,a\n0.1,0,b\n0.5,2,a\n",
        "ward\nBay 1\nBay 2\nBay 3\n",
    ],
)
def test_no_case_is_taken_for_units_notes_or_names(load, text):
    assert len(load(text)) == 3
