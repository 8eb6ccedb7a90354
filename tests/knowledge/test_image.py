import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from sklearn.datasets import load_digits

from compose import ComposeClassifier
from compose.primitives.builtin import image
from tests.export.engines import assert_agrees

X = np.random.default_rng(0).uniform(size=(3, 8, 8))
STEP = np.array([[[0.0, 0, 3, 3]] * 4])


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (image.blur(X), ndimage.uniform_filter(X, (1, 2, 2))[:, 1:, 1:]),
        (image.edges(STEP)[0, 0], [0, 18**0.5, 0]),
        (image.patch(X, 0, 1, 0.25), X[:, :2, -2:].mean(axis=(1, 2))),
        (image.centre(X, "down"), [ndimage.center_of_mass(each)[0] / 7 for each in X]),
        ([image.mirror_gap(STEP, way)[0] for way in ("across", "down")], [3, 0]),
        ([image.texture(STEP, way)[0] for way in ("across", "down")], [1, 0]),
        ([image.brightness(STEP)[0], image.contrast(STEP)[0]], [1.5, 1.5]),
        (image.patch_distance(X, (X[0, 2:5, 4:7], 1))[0], 0),
    ],
)
def test_each_primitive_gives_what_it_says(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_digits_are_learnt_drawn_and_exported(tmp_path):
    digits = load_digits()
    X, y = (part[np.isin(digits.target, [3, 8])] for part in (digits.images, digits.target))
    required = ["patch(edges(blur(x)), 0.3, 0.3, 0.5)", "centre(x, 'down') + mirror_gap(x, 'across')"]
    fitted = ComposeClassifier("image", required=required, max_nodes=80, effort=0.05).fit(X[::6], y[::6])
    assert fitted.score(X, y) > 0.93
    assert "<image" in fitted.explain(X, y)
    assert_agrees("c", [(fitted.model_, pd.DataFrame({"x": list(X[:4])}))], tmp_path)
