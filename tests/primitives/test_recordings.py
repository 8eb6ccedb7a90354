"""Recordings in the shapes that people have them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import wavfile

from compose import Column, ComposeClassifier, ComposeError, Recording, Scalar, primitive
from compose.model import Model
from compose.primitives.filling import filled
from compose.tables.for_model import read_for_model
from compose.tables.read import read_table
from tests.export.engines import assert_agrees

Y = np.arange(24) % 2
RAGGED = [np.random.default_rng(i).normal(3 * y, 1, (2, 20 + i)) for i, y in enumerate(Y)]


def weighed(X, formula, y=Y, primitives="signal", **settings):
    return ComposeClassifier(primitives, formula=formula, **settings).fit(X, y)


@given(st.lists(st.none() | st.floats(-9, 9), min_size=2, max_size=12).filter(any))
def test_a_gap_is_filled_from_its_own_row(cells):
    row = pd.Series(cells, dtype=float)
    wanted = row.interpolate(limit_direction="both")
    np.testing.assert_allclose(filled(row.to_numpy()[None], len(row), False)[0], wanted, atol=1e-12)


def test_every_container_gives_the_same_model(tmp_path):
    even = np.array([cell[:, :20] for cell in RAGGED])
    for index, cell in enumerate(even):
        np.save(tmp_path / f"{index}.npy", cell)
    pd.DataFrame({"x": [f"{index}.npy" for index in range(24)]}).to_csv(tmp_path / "paths.csv", index=False)
    pd.DataFrame({"x": even.tolist()}).to_parquet(tmp_path / "lists.parquet")
    files = [read_table(tmp_path / name) for name in ("paths.csv", "lists.parquet")]
    wanted = weighed(even, "mean(x_1)")
    np.testing.assert_allclose(wanted.transform(even)[:, 0], even[:, 1].mean(axis=1))
    for X in (list(even), even.tolist(), pd.DataFrame({"x": list(even)}), *files):
        np.testing.assert_allclose(weighed(X, "mean(x_1)").predict_proba(X), wanted.predict_proba(even))


@primitive
def duration(x: Recording) -> Scalar:
    return np.isfinite(x).sum(axis=1)


def test_a_primitive_can_ask_for_the_true_length():
    lengths = 20 + 10 * Y + np.arange(24) % 5
    noise = np.random.default_rng(0).normal(size=(24, 40))
    padded = np.where(np.arange(40) < lengths[:, None], noise, np.nan)
    cut = [row[:length] for row, length in zip(noise, lengths, strict=True)]
    for X, vectors in ((padded, {"x": "x*"}), (cut, None)):
        model = ComposeClassifier([duration], vectors=vectors, effort=0.01).fit(X, Y)
        assert "duration(x_raw)" in str(model.program_)
        assert model.score(X, Y) == 1


@pytest.mark.parametrize("target", ["python", "c"])
def test_ragged_recordings_are_stored_and_exported(target, tmp_path):
    frame = pd.DataFrame({"x": RAGGED, "age": np.arange(24.0) ** 1.5})
    frame.x[3][1, 4:7] = np.nan
    model = weighed(frame, "slope(x_1, 0.2, 0.4) + duration(x_0_raw) + age", primitives=["signal", duration])
    assert_agrees(target, [(Model.from_json(model.model_.to_json(), [duration]), frame)], tmp_path)


def test_a_long_table_is_gathered_by_id_in_the_order_of_time(tmp_path):
    lines = [
        {"run": f"r{i}", "t": step / 50, "a": a, "b": b, "site": "ns"[i % 2], "y": Y[i]}
        for i, cell in enumerate(RAGGED)
        for step, (a, b) in enumerate(np.nan_to_num(cell).T)
    ]
    pd.DataFrame(lines).sample(frac=1, random_state=0).to_csv(tmp_path / "long.csv", index=False)
    frame = read_table(tmp_path / "long.csv", target="y", long=["run", "t"])
    model = weighed(frame.drop(columns="y"), "at(a, 0)", frame.y).model_
    whole, inputs = read_for_model(tmp_path / "long.csv", model, long=["run", "t"])
    firsts = [RAGGED[int(name[1:])][0, 0] for name in whole.run]
    np.testing.assert_allclose(model.inputs(inputs)["a"][:, 0], firsts)


def test_sound_and_pictures_are_read_at_any_bit_depth(tmp_path):
    tone = np.sin(np.arange(64.0))
    wavfile.write(tmp_path / "0.wav", 8000, (tone * 2**14).astype(np.int16))
    wavfile.write(tmp_path / "1.wav", 8000, (tone / 2).astype(np.float32))
    Image.fromarray(np.full((9, 9), 51, np.uint8)).save(tmp_path / "0.png")
    Image.fromarray(np.full((20, 30), 13107, np.uint16)).save(tmp_path / "1.png")
    for suffix, wanted in (("wav", 0.5), ("png", 0.2)):
        paths = [tmp_path / f"{y}.{suffix}" for y in Y]
        np.testing.assert_allclose(weighed(paths, "highest(x)").transform(paths), wanted, atol=1e-3)


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ([], "it is empty"),
        (None, "it is empty"),
        ("nowhere.wav", "there is no file"),
        ("broken.wav", "broken.wav"),
        ("fast.wav", "sampling rate of 16000"),
        (np.ones((2, 9)), "has 2 channel"),
        (np.ones(1_000_001), "the limit is 1,000,000"),
    ],
)
def test_a_bad_recording_is_refused_by_its_row(cell, fault, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wavfile.write("good.wav", 8000, np.arange(9.0))
    wavfile.write("fast.wav", 16000, np.arange(9.0))
    (tmp_path / "broken.wav").write_text("no sound")
    with pytest.raises(ComposeError, match=f"row 7 .*{fault}"):
        weighed(["good.wav"] * 7 + [cell] + ["good.wav"] * 16, "mean(x)")


def test_an_axis_is_printed_and_read_in_its_unit():
    X = np.random.default_rng(0).normal(size=(24, 1, 101))
    typed = "level(diff(x), 1450 nm, 69.3 nm) + at(ranked(x), 0.5) + at(x, 2500 nm)"
    fitted = weighed(X, typed, columns={"x": Column(axis=(1100, 2500, "nm"))})
    assert list(fitted.get_feature_names_out()) == [
        "level(diff(x), 0.247, 0.05)",
        "at(ranked(x), 0.5)",
        "at(x, 1)",
    ]
    assert all(term in fitted.describe() for term in typed.split(" + "))
    sound = weighed(X, "at(spectrum(lowpass(x, 100 Hz)), 125 Hz)", columns={"x": Column(rate=1000)})
    assert list(sound.get_feature_names_out()) == ["at(spectrum(lowpass(x, 0.1)), 0.25)"]


def test_a_vector_may_keep_the_name_of_a_built_in():
    fitted = weighed(np.arange(72.0).reshape(24, 3) % 7, "mean(spectrum)", vectors={"spectrum": "x*"})
    assert list(fitted.get_feature_names_out()) == ["mean(spectrum_)"]
