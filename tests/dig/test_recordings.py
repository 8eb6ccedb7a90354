"""Sites whose anomalies are recordings: arrays, files, images or a long table."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from compose import ComposeError
from compose.dig import DigProject, recordings
from compose.dig.learner import Lesson, searching
from compose.fit import search
from compose.fit.settings import Settings
from compose.primitives.cells import Cell
from tests.primitives.test_learnt import hidden


@pytest.fixture
def loud():
    """Recordings of two channels and unequal length. A target's second channel is loud."""
    rng = np.random.default_rng(0)
    target = np.arange(60) % 5 == 0
    cells = [rng.normal(0, [[1], [1 + 4 * hit]], (2, rng.integers(96, 128))) for hit in target]
    frame = pd.DataFrame({"id": [f"r{i}" for i in range(60)], "x": cells, "grade": 0.1 + 0.5 * target})
    return frame, set(frame["id"][target])


def test_files_are_read_once_and_an_anomaly_without_one_is_dug_first(dig, loud, tmp_path):
    frame, targets = loud
    (tmp_path / "field").mkdir()
    for id, cell in zip(frame["id"], frame["x"], strict=True):
        np.save(tmp_path / "field" / f"{id}.npy", cell)
    frame.assign(x=(frame["id"] + ".npy").mask(frame["id"] == "r1")).to_csv("field/s.csv", index=False)
    dig("init", "site.db", "field/s.csv", "--expert", "grade", "--primitives", "signal", "--effort", 0.01)
    (tmp_path / "field").rename(tmp_path / "gone")
    site = DigProject.open("site.db")
    assert np.array_equal(site.measurements()["x"][2].values, frame["x"][2])
    assert "x_1" in site.state.ranking.about["formula"]
    assert site.next(1)["id"].tolist() == ["r1"]
    assert set(site.next(8)["id"]) <= targets


def test_a_site_learns_shapes_anew_each_round_and_carries_its_other_terms(start, tmp_path, monkeypatch):
    X, y = hidden(80, 0)
    frame = pd.DataFrame({"id": [f"r{i}" for i in range(80)], "x": list(X), "grade": 0.1 + 0.6 * y})
    site, targets = (
        start(frame, primitives="signal", learner="compose", effort=0.02),
        set(frame["id"][y == 1]),
    )
    for _ in range(2):
        site.record({id: id in targets for id in site.next(10)["id"]})
        site = DigProject.open(tmp_path / "site0.db")
        assert "learnt from the training rows" in site.state.ranking.about["description"]
    hints, fit_soft = [], search.fit_soft
    monkeypatch.setattr(search, "fit_soft", lambda *given: hints.append(given[3].hints) or fit_soft(*given))
    lesson = Lesson(np.arange(80), y, np.ones(80))
    searching(Settings("signal"), 0.02)(frame[["x"]], lesson, 0, ["nearest1(x)", "std(diff(x))"])
    assert hints == [["std(diff(x))"]]


def test_a_long_table_gives_one_anomaly_an_id(dig, loud):
    lines = [
        (id, time, value, grade)
        for id, cell, grade in loud[0].itertuples(index=False)
        for time, value in enumerate(cell[1])
    ]
    pd.DataFrame(lines, columns=["id", "time", "x", "grade"]).to_csv("long.csv", index=False)
    told = ("--long", "id,time", "--expert", "grade", "--primitives", "signal", "--learner", "logistic")
    assert "60 anomalies" in dig("init", "site.db", "long.csv", *told)
    assert np.allclose(DigProject.open("site.db").measurements()["x"][3].values, loud[0]["x"][3][1])


def test_any_learner_takes_recordings_and_new_ones_must_be_alike(start, loud):
    frame, targets = loud
    site = start(frame[:40], primitives="signal", always="grade > 0.5")
    site.add(frame[40:].assign(grade=None))
    ungraded = site.state.probability[40:]
    assert ungraded[frame["id"][40:].isin(targets)].min() > np.median(ungraded)
    with pytest.raises(ComposeError, match="has 1 channel"):
        site.add(pd.DataFrame({"id": ["new"], "x": [np.ones(9)], "grade": 0.1}))


def test_grey_and_colour_images_share_a_site(start, tmp_path):
    paths = [str(tmp_path / f"{i}.png") for i in range(12)]
    for i, path in enumerate(paths):
        Image.new("RGB", (8, 6 + i), (20 * i, 20 * i, 20 * i * (i % 2))).save(path)
    site = start(pd.DataFrame({"id": range(12), "photo": paths, "grade": 0.1}), primitives="signal")
    stored = DigProject.open(tmp_path / "site0.db").measurements()["photo"]
    assert [cell.values.shape for cell in stored[1:3]] == [(1, 7, 8), (3, 8, 8)]
    assert len(site.next(3)) == 3


def test_an_outline_is_the_mean_and_spread_of_each_stretch():
    values = np.random.default_rng(0).normal(size=(2, 96))
    values[0, 4] = np.nan
    stretches = values.reshape(2, 32, 3)
    outline = recordings.outlined(pd.DataFrame({"x": [Cell(values)]})).to_numpy()
    assert np.allclose(outline, np.ravel([np.nanmean(stretches, 2), np.nanstd(stretches, 2)]))
