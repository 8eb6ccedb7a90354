import itertools
import math

import numpy as np
import pytest

from compose import Library

PAPER = Library("paper")
H = math.sqrt(0.5)

# Table 1 worked by hand at (3, 1), with w_a = (H, H) and w_b = (-H, H); and at -0.5.
BY_HAND = [
    *[(3, 1), (1, -3), (2, 2), (1, -1), (-1, 1), (-2, -2)],
    *[4, 3, 10, 4 * H, -2 * H],
    *[-1, 0.5, -1.5, 0.5, 0.5, -1, math.tanh(-0.5), math.exp(-0.125)],
]


@pytest.mark.parametrize("index", range(19))
def test_table_1(index):
    point = [3.0, 1.0] if index <= 10 else -0.5
    assert PAPER[f"f{index}"](np.array([point]))[0] == pytest.approx(BY_HAND[index])


def test_the_table_has_nothing_else():
    assert list(PAPER) == [f"f{index}" for index in range(19)]


def test_the_types_allow_the_known_number_of_chains():
    ends, counts = ["vector"], []
    for _ in range(5):
        pairs = itertools.product(ends, PAPER.primitives.values())
        ends = [spec.result.shape for shape, spec in pairs if spec.operands[0].shape == shape]
        counts.append(len(ends))
    assert counts == [11, 106, 956, 8296, 70256]
