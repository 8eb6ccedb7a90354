"""An expert's functions as they really write them, and what happens to them outside the search."""

import os
import subprocess
import sys
from typing import Annotated

import joblib
import numpy as np
import pytest
from typing_extensions import TypeAliasType

from compose import ComposeClassifier, ComposeError, Library, Range, Scalar, Vector, primitive
from compose.primitives.formula import parse

MINE = """
from compose import Scalar, primitive

print("loading")
SCALE = 2.0

def helper(x):
    return SCALE * x

@primitive
def gap(a: Scalar, b: Scalar) -> Scalar:
    print("called")
    return abs(helper(a) - b)

@primitive(vectorize=True)
def larger(a: float, b: float) -> float:
    return a if a > b else b
"""
X = np.random.default_rng(0).uniform(1, 5, (60, 2))


def python(code, *arguments, **options):
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_fit_with_a_file_that_prints_loads_in_a_new_process(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(MINE)
    required = ["gap(x0, x1)", "larger(x0, x1)"]
    fitted = ComposeClassifier([tmp_path / "mine.py"], required=required, effort=0.01)
    fitted.fit(X, abs(2 * X[:, 0] - X[:, 1]) > 3)
    out, err = capsys.readouterr()
    assert (out, set(err.split())) == ("", {"loading", "called"})
    joblib.dump((fitted, X), tmp_path / "fit.joblib")
    (tmp_path / "mine.py").unlink()
    code = "import joblib, sys; fit, X = joblib.load(sys.argv[1]); print(fit.decision_function(X).tolist())"
    assert python(code, tmp_path / "fit.joblib").strip() == str(fitted.decision_function(X).tolist())


def test_a_function_of_images_is_tried_at_the_width_of_the_fit():
    @primitive
    def corner(x: Vector) -> Scalar:
        return x.reshape(-1, 8, 8)[:, :4, :4].mean(axis=(1, 2))

    images = np.random.default_rng(0).normal(size=(80, 128))
    labels = corner(images[:, :64]) > 0
    search = ComposeClassifier([corner], vectors={"image": "x*"}, effort=0.05)
    assert "corner(image)" in str(search.fit(images[:, :64], labels).program_)
    with pytest.raises(ComposeError, match="13 rows of width 128"):
        search.fit(images, labels)


def test_a_parameter_behind_an_alias_object_is_searched():
    """This object is what Python 3.12's `type` statement makes."""
    power = TypeAliasType("power", Annotated[float, Range(0, 3)])

    @primitive
    def raised(x: Scalar, p: power = 1.0) -> Scalar:
        return x**p

    assert raised.spec.parameters[0].domain == Range(0, 3)


@pytest.mark.parametrize("text", ["a", "a*log(b)", "(c == 'x')", "2.5"])
def test_an_expression_prints_as_its_formula(text):
    shapes = {"a": "scalar", "b": "scalar", "c": "category"}
    assert str(parse(text, Library("arithmetic").primitives, shapes)) == text


def test_a_damaged_cache_is_compiled_again(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "from compose.envs.compiled import compiled\n@compiled\ndef twice(x):\n    return 2 * x\n"
    )
    code = f"""
import importlib, pathlib, sys
sys.path.append({str(tmp_path)!r})
import kernel
kernel.twice(4)
for pattern in ("*.nbi", "*.nbc", "nothing"):
    for file in pathlib.Path({str(tmp_path)!r}).rglob(pattern):
        file.write_bytes(b"")
    twice = importlib.reload(kernel).twice
    print(twice(4), len(twice.stats.cache_hits))
"""
    assert python(code, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}).split() == [*"808081"]
