import signal

import pytest

from benchmarks import timing
from benchmarks.capped import Timing
from benchmarks.report import rebuild
from benchmarks.store import Store


def test_a_capped_fit_spares_what_needs_it_and_larger_tables(monkeypatch):
    paths = {
        "Fit": lambda table: signal.pause if table.X.shape[1] > 10 else lambda: len,
        "Predict": lambda table: lambda: table.model(table.X),
    }
    monkeypatch.setattr(timing, "PATHS", paths)
    monkeypatch.setattr(timing, "FIT_CAP", 3.0)
    monkeypatch.setattr(timing, "_warm_up", lambda: None)
    grid = timing.Grid()
    outcomes = [
        [cell["outcome"] for cell in grid.measure(*shape)] for shape in [(20, 11), (30, 10), (30, 11)]
    ]
    assert outcomes == [["capped", "skipped"], ["measured", "measured"], ["skipped", "skipped"]]


def test_part_of_a_forest_is_scaled_up_and_marked():
    scaled = timing._per_unit("Forest fit", Timing("measured", 2.0, 2.0), 10_000, 100)
    assert (timing.trees_timed(10_000, 100), scaled.outcome, scaled.seconds) == (10, "scaled", 60)
    assert timing._per_unit("Forest fit", Timing("measured", 2.0, 2.0), 200, 10).outcome == "measured"


@pytest.mark.parametrize(
    ("outcome", "seconds", "shown"),
    [
        ("measured", 0.000_052, "52 µs"),
        ("measured", 0.25, "250 ms"),
        ("scaled", 2400.0, "≈ 2,400 s"),
        ("capped", 60.0, "> 60 s"),
        ("failed", None, "failed"),
    ],
)
def test_a_cell_says_how_it_was_measured(outcome, seconds, shown, tmp_path):
    store = Store(tmp_path)
    cell = {"path": "Fit", "rows": 2000, "columns": 10, **vars(Timing(outcome, seconds))}
    store.save("timing", "2000x10", [cell])
    assert f"| 2,000 | 10 | {shown} |" in rebuild(store, "<!-- timing -->\n<!-- /timing -->", tmp_path)
