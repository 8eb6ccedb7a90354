import re
import uuid

import numpy as np
import pandas as pd
import pytest

from compose import ComposeClassifier, ComposeError
from compose.primitives.errors import ComposeWarning
from compose.tables.screen import screen

ROWS = 200
rng = np.random.default_rng(0)
DAYS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 40, ROWS), "D"))
AMOUNTS = rng.normal(5, 1, ROWS).round(2)

MISLEADING = {
    "n": (np.arange(ROWS), "row numbers"),
    "shuffled": (rng.permutation(ROWS) + 1001, "row numbers"),
    "sampled": (rng.choice(ROWS * 2, ROWS, replace=False), "row numbers"),
    "Case No.": (rng.choice(10**6, ROWS, replace=False), "serial numbers"),
    "custno": (np.arange(ROWS) ** 2 + 5000, "serial numbers"),
    "PatientID": (rng.integers(0, 50, ROWS), "ids"),
    "CUSTOMERID": (rng.choice(10**6, ROWS, replace=False), "ids"),
    "subjectid": (np.repeat(rng.choice(900, ROWS // 4, replace=False), 4), "ids"),
    "site_id": ([f"S{i % 40}" for i in range(ROWS)], "ids"),
    "row": (np.arange(ROWS, dtype=float), "row numbers"),
    "clock": ([f"{8 + i % 9}:{i % 60:02}" for i in range(ROWS)], "times of day"),
    "token": ([str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(ROWS)], "like ids"),
    "ticket": ([f"PC {i}" if i % 3 == 0 else str(7 * i) for i in range(ROWS)], "like ids"),
    "remarks": ([f"seen again after {i} days" for i in range(ROWS)], "free text"),
    "moment": (DAYS, "dates"),
    "objects": (DAYS.dt.date, "dates"),
    **{form: (DAYS.dt.strftime(form), "dates") for form in ("%Y-%m-%d", "%d/%m/%y", "%d %b %Y", "%B %d, %Y")},
    "packed": (DAYS.dt.strftime("%Y%m%d").astype(int), "dates"),
    "date": (DAYS.dt.strftime("%y%m%d").astype(int), "dates"),
    "birth date": (25_000 + rng.integers(0, 300, ROWS), "dates"),
    "visit": (45_000 + rng.integers(0, 300, ROWS), "dates"),
    "geometry": ([b"\xff" + rng.bytes(8) for _ in range(ROWS)], "occur once"),
    "one": (1.5, "same value"),
    "word": ("x", "same value"),
    "blank": (np.nan, "empty"),
}
MEASUREMENTS = {
    "sorted": np.sort(rng.normal(size=ROWS)),
    "grid": np.arange(ROWS, dtype=float),
    "price": np.sort(rng.choice(np.arange(50_000, 90_000), ROWS, replace=False)),
    "salary": rng.integers(410, 490, ROWS) * 100,
    "rank": rng.permutation(ROWS) + 1,
    "Reynolds number": rng.choice(10**5, ROWS, replace=False),
    "pipe ID": AMOUNTS,
    "pay": 45_000 + rng.integers(0, 3000, ROWS),
    "sales_to_date": rng.integers(20_000, 50_000, ROWS),
    "ID_mm": rng.choice(10**4, ROWS, replace=False),
    "bore_ID": rng.integers(10, 40, ROWS),
    "id_score": np.arange(ROWS) * 7 % 90,
    "has_id": rng.integers(0, 2, ROWS),
    "amount paid": rng.choice(10**6, ROWS, replace=False),
    "ward_id": rng.choice(["A", "B"], ROWS),
    "diagnosis code": [f"D{i % 30}" for i in range(ROWS)],
    "age in months": rng.permutation(ROWS) + 20,
    "stay": pd.to_timedelta(rng.integers(0, 10**6, ROWS), "s").astype(str),
    "lap": [f"0:{i % 60:02}:{i % 59:02}" for i in range(ROWS)],
    "acid": rng.integers(0, 9, ROWS),
    "year": rng.integers(1990, 2020, ROWS),
    "flag": rng.random(ROWS) < 0.5,
    "ticked": rng.choice(np.array(["x", None]), ROWS),
    "nullable": pd.array([None, *rng.integers(0, 9, ROWS - 1)], dtype="Int64"),
    "objects": AMOUNTS.astype(object),
    "numbers as text": AMOUNTS.astype(str),
    "doors": rng.choice(["2", "3", "4", "5more"], ROWS),
    "ages": rng.choice(["10-19", "20-29", "30-39"], ROWS),
    "income": rng.choice(["<$10k", "$10k-$20k", ">$20k"], ROWS),
    "month": rng.choice(["may", "jun"], ROWS),
    "county": [f"county {i % 40}" for i in range(ROWS)],
}


@pytest.mark.parametrize("name", MISLEADING)
def test_a_misleading_column_is_left_out_unless_asked_for(name):
    values, reason = MISLEADING[name]
    frame = pd.DataFrame({"x": AMOUNTS, name: values})
    assert list(screen(frame)) == [name]
    assert reason in screen(frame)[name]
    if name.startswith(("%d", "%B")):  # as text, they would become one category for each day
        with pytest.raises(ComposeError, match="to_datetime"):
            screen(frame, keep=[name])
    else:
        assert screen(frame, keep=[name]) == {}


def test_measurements_and_categories_are_kept():
    assert screen(pd.DataFrame(MEASUREMENTS)) == {}


@pytest.mark.parametrize("stray", ["<0.5", "n/a?", "about 5", "5 mg", "(1.2)", "1,5"])
@pytest.mark.parametrize("numbers", [AMOUNTS, rng.integers(0, 3, ROWS), rng.normal(size=5000)], ids=len)
def test_stray_text_among_numbers_is_named(stray, numbers):
    frame = pd.DataFrame({"dose": [*map(str, numbers), stray]})
    message = f"'dose' holds numbers, but row {len(numbers)} has '{stray}'"
    with pytest.raises(ComposeError, match=re.escape(message)):
        screen(frame, keep=["dose"])
    assert screen(frame, categories=["dose"]) == {}


@pytest.mark.parametrize(
    "cells",
    [
        [f"{amount}%" for amount in AMOUNTS],
        [f"${amount}" for amount in AMOUNTS],
        [f"EUR {amount}" for amount in AMOUNTS],
        [str(amount) if amount > 5.5 else "below limit" for amount in AMOUNTS],
    ],
    ids=["percent", "money", "currency code", "mostly undetected"],
)
def test_dressed_numbers_become_neither_categories_nor_ids(cells):
    with pytest.raises(ComposeError, match="holds numbers"):
        screen(pd.DataFrame({"x": cells}))


def test_a_stand_in_for_a_gap_in_a_frame_is_named():
    with pytest.warns(ComposeWarning, match="-999 in column 'dose'"):
        assert screen(pd.DataFrame({"dose": [*AMOUNTS, -999]})) == {}


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_a_column_whose_square_overflows_gives_the_same_rule(scale):
    table = pd.DataFrame({"a": np.linspace(1, 20, ROWS), "b": AMOUNTS})
    scaled, labels = table.assign(a=table["a"] * scale), table["a"] * table["b"] > 50
    assert ComposeClassifier(effort=0.2).fit(scaled, labels).score(scaled, labels) == 1
