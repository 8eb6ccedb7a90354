"""Simulated tables whose labels follow a random formula, for agents to practise on."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from functools import cache
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from compose.primitives.expression import Apply, Expression, Input, apply, evaluate, fold, input_names
from compose.primitives.formula import parse, to_text
from compose.primitives.kinds import Array
from compose.primitives.library import Library
from compose.primitives.probe import quietly

_NAMES = "abcde"
_BINARY = {"multiply": 0.33, "divide": 0.22, "subtract": 0.2, "add": 0.17, "min": 0.04, "max": 0.04}
_UNARY = {"square": 0.35, "abs": 0.2, "sqrt": 0.15, "log": 0.15, "exp": 0.15}
_RANGES = np.array([[-1, 1], [-1, 1], [0.5, 5], [0.5, 5], [1, 3], [0.1, 2], [1, 10]])
_TEST_ROWS = 2000
_HELD_OUT = 5  # one formula in so many is kept for evaluation

# The benchmark's rules are never drawn, in any disguise that `fingerprint` sees through.
_BENCHMARK_RULES = (
    "a/b", "a*b", "a/b**2", "a*b*c", "a**2 + b**2", "a*b*c/d", "a*b - c*d", "a*exp(-b/c)",
    "abs(a - b)/(a + b)", "log(a/b)/(c + d)", "a*b/(c - d)**2", "(a - b)**2 + (c - d)**2",
)  # fmt: skip
# Its fresh rules stand here as fingerprints, so that nobody who tunes the search has to read them.
_FRESH_RULES = (
    4882621, 186418035, 197817074, 753669188, 892263430, 935032206, 1011716026, 1239377513, 1291170966,
    2014099854, 2035175964, 2070946788, 2087658991, 2544532144, 2863811336, 2890861179, 2921165600,
    2958730423, 3242718503, 3469664904, 3616743861, 3777332001, 3788589032, 3952028402, 4181904129,
    4270899326,
)  # fmt: skip


class Goal(NamedTuple):
    """What a program must reach on the test rows for the planted formula to count as found."""

    auc: float = 0.0
    accuracy: float = 0.0


LAW_GOAL = Goal(accuracy=0.97)  # not an AUC, which would mark the right law down for being a yes-or-no rule


class Task(NamedTuple):
    """Rows to learn from, and other rows to be judged on."""

    name: str
    X: pd.DataFrame
    y: Array
    X_test: pd.DataFrame
    y_test: Array
    nodes: int = 0  # of the planted formula, if there is one
    formula: str = ""  # that formula, on this table's columns
    goal: Goal | None = None
    settings: Mapping[str, Any] = {}  # the table's own `vectors`, `columns` or `primitives`

    def judged(self, log_odds: Array) -> dict[str, Any]:
        """Of the test rows: the AUC as `test_score`, and where there is a goal, `is_success`."""
        auc, accuracy = area(self.y_test, log_odds), np.mean((log_odds > 0) == self.y_test)
        if self.goal is None:
            return {"test_score": auc}
        return {
            "test_score": auc,
            "is_success": bool(auc >= self.goal.auc and accuracy >= self.goal.accuracy),
        }


def area(labels: Array, scores: Array) -> float:
    """Under the ROC curve, for labels of 0 and 1."""
    scores = np.nan_to_num(scores)
    negatives, positives = np.sort(scores[labels == 0]), scores[labels == 1]
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(below.mean() / (2 * len(negatives)))


def fingerprint(formula: Callable[[list[Array]], Array], inputs: int) -> int:
    """Equal for formulas that order positive rows alike, or in reverse, under some naming of their inputs."""
    probe = np.random.default_rng(0).uniform(0.5, 3, (inputs, 16))
    namings = np.array(list(permutations(range(inputs))))
    with quietly():
        values = formula([probe[column].ravel() for column in namings.T]).reshape(len(namings), -1)
    orders = np.concatenate([values, -values]).argsort(axis=1, kind="stable")
    return zlib.crc32(bytes(min(orders.tolist())))


def fingerprint_of(rule: Expression) -> int:
    names = input_names(rule)
    return fingerprint(lambda columns: evaluate(rule, dict(zip(names, columns, strict=True))), len(names))


@cache
def _library() -> Library:
    return Library("arithmetic")


@cache
def _reserved() -> frozenset[int]:
    rules = (parse(text, _library().primitives, {}, free=True) for text in _BENCHMARK_RULES)
    return frozenset([*map(fingerprint_of, rules), *_FRESH_RULES])


def _grow(leaves: list[Expression], rng: np.random.Generator) -> Expression:
    def pick(odds: dict[str, float]) -> str:
        return str(rng.choice(list(odds), p=list(odds.values())))

    primitives, node = _library().primitives, leaves[0]
    if len(leaves) > 1:
        cut = rng.integers(1, len(leaves))
        node = apply(primitives[pick(_BINARY)], _grow(leaves[:cut], rng), _grow(leaves[cut:], rng))
    return apply(primitives[pick(_UNARY)], node) if rng.random() < 0.17 else node


def draw_rule(rng: np.random.Generator, held_out: bool = False, min_nodes: int = 3) -> Expression:
    """A formula of two to five inputs. No formula is drawn both for training and for evaluation."""
    while True:
        count = rng.choice([2, 3, 4, 5], p=[0.15, 0.35, 0.4, 0.1])
        leaves: list[Expression] = [Input(name) for name in _NAMES[:count]]
        if count < 5 and rng.random() < 0.25:
            leaves.append(leaves[rng.integers(count)])
        rule = _grow([leaves[index] for index in rng.permutation(len(leaves))], rng)
        while getattr(rule, "primitive", None) in [_library().primitives[n] for n in ("sqrt", "log", "exp")]:
            rule = rule.arguments[0]  # type: ignore[union-attr]  # it would change no label
        if min_nodes <= rule.size <= 12:
            mark = fingerprint_of(rule)
            if mark not in _reserved() and (mark % _HELD_OUT == 0) == held_out:
                return rule


def planted_task(rng: np.random.Generator, held_out: bool = False, min_nodes: int = 3) -> Task:
    """A table labelled by a random rule's threshold, with unused columns and perhaps flipped labels.

    Evaluation tasks have 200 rows and 10 columns. Training tasks vary in shape, balance and units,
    and some have the soft boundary of a real table. The test labels are always clean.
    """
    rows, width = (200, 10) if held_out else (int(rng.choice([100, 200, 200, 300])), int(rng.integers(6, 14)))
    share = 0.5 if held_out or rng.random() < 0.6 else rng.uniform(0.2, 0.8)
    while True:
        rule = draw_rule(rng, held_out, min_nodes)
        names = sorted(input_names(rule))
        ranges = _RANGES[rng.integers(len(_RANGES), size=1 if rng.random() < 0.5 else len(names))]
        low, high = np.resize(ranges, (width, 2)).T
        table = rng.uniform(low, high, (rows + _TEST_ROWS, width))
        if (values := _values_if_sound(rule, dict(zip(names, table.T, strict=False)), share)) is not None:
            break
    clean = values > np.quantile(values, share)
    labels = clean[:rows] ^ (rng.random(rows) < rng.choice([0, 0.05]))
    if not held_out and rng.random() < 0.2:
        ranks = values.argsort().argsort()[:rows] / len(values)
        labels = ranks + rng.logistic(0, rng.uniform(0.05, 0.2), rows) > share
    if in_other_units := not held_out and rng.random() < 0.25:
        table = (table + rng.normal(0, 2, width) * (rng.random(width) < 0.3)) * np.exp(
            rng.normal(0, 1, width)
        )
    places = rng.permutation(width)
    frame = pd.DataFrame(table[:, places], columns=[f"x{index}" for index in range(width)])
    formula = renamed(rule, dict(zip(names, frame.columns[places.argsort()], strict=False)))
    parts = frame[:rows], 1 * labels, frame[rows:], 1 * clean[rows:]
    return Task(to_text(rule), *parts, rule.size, to_text(formula) * (not in_other_units), LAW_GOAL)


def renamed(rule: Expression, names: Mapping[str, str]) -> Expression:
    def visit(node: Expression, arguments: list[Expression]) -> Expression:
        if isinstance(node, Apply):
            return Apply(node.primitive, tuple(arguments))
        return Input(names[node.name]) if isinstance(node, Input) else node

    return fold(rule, visit)


def _values_if_sound(rule: Expression, columns: dict[str, Array], share: float) -> Array | None:
    """The rule's values, unless some are undefined or an input matters so little that it is not missed."""
    with quietly():
        values = evaluate(rule, columns)
        if not np.isfinite(values).all():
            return None
        cut = np.quantile(values, share)
        for name, column in columns.items():
            others = evaluate(rule, columns | {name: column[::-1]})
            if np.mean((others > cut) != (values > cut)) < 0.1:
                return None
    return values
