"""Exported Python, C, Excel and SQL give `predict_proba` to 1e-9."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from compose import Scalar, Vector, primitive
from compose.primitives.library import BUILT_IN
from compose.primitives.naming import from_formula
from tests.export.engines import ENGINES, assert_agrees, model_of
from tests.export.samples import HOSTILE, awkward_table, calls_of, curves, random_formula


def random_programs(count=12, seed=0):
    rng = np.random.default_rng(seed)
    frame = awkward_table(rng, 60)
    for index in range(count):
        programs = [
            [random_formula(rng, rng.integers(1, 4)) for _ in range(3)]
            for _ in range(3 if index % 4 == 3 else 1)
        ]
        yield model_of(frame, *programs), frame


def built_ins():
    rng = np.random.default_rng(1)
    for library in sorted(
        set(BUILT_IN) - {"signal", "image"}
    ):  # their shapes are tested where they are learnt
        names = ["L1", "L2", "L3"] if library == "uxo" else ["u", "v"]
        frame, vectors = curves(rng, names, 2 if library == "paper" else 21)
        frame = frame.join(awkward_table(rng, len(frame)))
        calls = list(calls_of(library, names, "f9({})" if library == "paper" else "slope({}, 0.4, 0.4)"))
        for start in range(0, len(calls), 3):
            yield model_of(frame, calls[start : start + 3], primitives=library, vectors=vectors), frame


def legends():
    spellings = [
        "Straße 1",
        " STRASSE\N{NO-BREAK SPACE} 1 ",
        "éa",
        "ÉA\t",
        "AA",
        "Aa",
        " aa",
        "new",
        "",
        None,
    ]
    frame = pd.DataFrame(
        {
            "place": spellings,
            "dose": [0, -1, 0.05, 3, 9, 50, np.nan, np.nan, 1, 2],
            "seen": pd.to_datetime(["2024-01-31 06:00", None, *["1999-12-01 00:00"] * 8]),
            "smoker": [True, False] * 5,
        }
    )
    training = pd.concat([frame[frame.place != "new"]] * 5)
    levels = [f"(place == {level!r})" for level in ("Straße 1", "éa", "AA", "Aa", "aa", "ÉA")]
    terms = [*levels, "place_missing", "log(dose)", "dose_missing", (1e-4, "seen"), "seen_missing", "smoker"]
    model = model_of(training, [(0.1 * i + 0.1, x) if isinstance(x, str) else x for i, x in enumerate(terms)])
    yield replace(model, cutoff=0.93), frame
    yield model_of(training, ["place_missing", "dose_missing", "seen_missing"]), frame
    yield model_of(training, []), frame
    yield model_of(training, [], ["dose"], [], classes=["x", "y", "z"]), frame


def links():
    frame = awkward_table(np.random.default_rng(4), 30)
    yield model_of(frame, ["a", "log(b)"], ["a"], ["c", "(ward == 'north')"], link="softmax"), frame
    grades = ["none", "mild", "bad", "worst"]
    yield model_of(frame, ["a", "sqrt(b)"], link="ordinal", classes=grades, cuts=(0.0, 0.4, 2.5)), frame


def blanks():
    frame = pd.DataFrame({"a": [1, None, None, 4], "u_0": [1, 2, None, 3], "u_1": [2, None, None, 3]})
    frame["ward"] = ["north", None, " ", None]
    terms, options = ["a", "mean(u)", "(ward == 'north')"], {"vectors": {"u": "u_*"}, "primitives": "signal"}
    for complete in (tuple(frame), ("a",), ()):
        yield model_of(frame, terms, complete=complete, **options), frame
    yield model_of(frame, ["a"], [], [], link="softmax", complete=("a",)), frame


def codes():
    def model(training):
        frame = pd.DataFrame({"code": training})
        levels = model_of(frame, []).schema.fields[0].levels
        return model_of(frame, [(0.1 * i + 0.1, f"(code == {x!r})") for i, x in enumerate(levels)])

    texts = pd.DataFrame({"code": ["01067", "1067", "1.1", "1.10", "007", "7", "7.0", "0.1", "8", "x", None]})
    yield model(pd.Categorical(["01067", "1067", "1.1", "1.10", "007", "8"])), texts
    numbered = model(pd.Categorical([1067, 7, 0.1, 1.1]))
    yield numbered, texts
    yield numbered, pd.DataFrame({"code": np.array([0.1, 1.1, 7, 3], np.float32)})


def orders_and_times():
    grade = pd.Categorical(["low", "high", "mid", None] * 5, ["low", "mid", "high"], ordered=True)
    stay = pd.to_timedelta([3, 30, None, -100] * 5, unit="h")
    seen = pd.to_datetime(["2024-02-29 06:30:15", "1900-03-01 00:00:00", "2001-12-31 00:00:00", None] * 5)
    training = pd.DataFrame({"grade": grade, "stay": stay, "seen": seen})
    model = model_of(training, ["grade", "grade_missing", "stay", (1e-4, "seen")])
    yield model, training[:4].assign(grade=["LOW", " high", "other", None])


def hostile_names():
    frame = pd.DataFrame(np.random.default_rng(2).normal(size=(6, 6)).round(3), columns=HOSTILE)
    frame["kind"] = ["'" + text for text in HOSTILE]
    names = [field.name for field in model_of(frame, []).schema.fields[:6]]
    terms = [*names, *(f"(kind == {level!r})" for level in frame["kind"])]
    yield model_of(frame, terms, classes=HOSTILE[:2], target='"""\n*/ \\'), frame


@primitive(vectorize=True)
def grade(a: float, b: float) -> float:
    if a > 1 and b > 0:
        return math.sqrt(a) / b
    return min(2, math.log(abs(a)) + a % 2) if b < 1 / a else math.floor(math.atan(b))


@primitive
def features(x: Vector) -> Scalar:
    spectrum = np.abs(np.fft.rfft(np.tanh(x), axis=1))
    return (
        np.median(np.tanh(x), axis=1)
        + spectrum[:, 1] / 9
        + np.log1p(np.abs(x[:, 0]))
        + np.cos(spectrum[:, 2])
    )


def own_primitives():
    rng = np.random.default_rng(3)
    frame, vectors = curves(rng, ["u"], 6, rows=40)
    frame = frame.join(awkward_table(rng, len(frame)).replace([1e200, -1e200], 7))
    named = from_formula("grade(p, q) + log(p)", "named", ["arithmetic", grade])
    for term in ("grade(a, b)", "features(u)", "named(b, c)"):
        yield model_of(frame, [term], primitives=[grade, features, named], vectors=vectors), frame


@pytest.mark.parametrize("target", ENGINES)
def test_exports_agree_with_the_model(target, tmp_path):
    groups = (
        random_programs,
        built_ins,
        legends,
        links,
        blanks,
        codes,
        orders_and_times,
        hostile_names,
        own_primitives,
    )
    assert_agrees(target, [case for group in groups for case in group()], tmp_path)
