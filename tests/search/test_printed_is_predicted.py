"""What is printed is what predicts, on tables as people bring them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from benchmarks.tasks import formula_size
from compose import ComposeClassifier
from compose.model import Model

RULES = [
    "a / b > 1",
    "(a - 3) * (c - 0.001) > 0",
    "(kind == 'x y') | (b > 4)",
    "a + b + 2 * flag + noise > 7",
]


def messy(seed, rule, rows=120):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": rng.uniform(1, 5, rows),
            "b": rng.uniform(1, 5, rows),
            "c": rng.normal(0.001, 0.002, rows),
            "log": rng.poisson(2, rows),
            "flag": rng.random(rows) < 0.4,
            "kind": rng.choice(["x y", "it's", "z"], rows),
        }
    )
    labels = np.where(frame.assign(noise=rng.logistic(size=rows)).eval(rule), "yes", "no")
    frame.loc[rng.random(rows) < 0.06, "b"] = np.nan
    frame.loc[rng.random(rows) < 0.06, "kind"] = None
    return frame.rename(columns={"a": "mean BP (mm)"}), labels


def awkward(frame, seed):
    rng = np.random.default_rng(seed)
    rows = frame.astype({"log": float}).copy()
    for name in rows.columns[:4]:
        odd = rng.random(len(rows)) < 0.3
        rows.loc[odd, name] = rng.choice([0, -1, np.nan, np.inf, 1e300, -1e300, 1e-300, 1e6], odd.sum())
    rows.loc[::7, "kind"] = "unseen"
    return rows


@settings(max_examples=16)
@given(st.integers(0, 1000), st.sampled_from(RULES), st.sampled_from([9, 25, 50, None]))
def test_formula_file_and_trace_agree_with_prediction(seed, rule, max_nodes):
    X, y = messy(seed, rule)
    clf = ComposeClassifier(effort=0.2, max_nodes=max_nodes, random_state=seed).fit(X, y)
    rows = awkward(X, seed)
    sizes = [point.size for point in clf.frontier_]
    assert sizes == sorted(set(sizes))
    assert sizes[-1] == clf.program_.size <= (max_nodes or np.inf)
    for size in sizes[::-1][:3]:
        predicted = clf.select(size).decision_function(rows)
        assert formula_size(str(clf.program_)) == clf.program_.size == size
        with np.errstate(all="ignore"):
            printed = np.broadcast_to(
                eval(str(clf.program_), dict(clf.library_), dict(clf.inputs(rows))), len(rows)
            )
        finite = np.isfinite(printed)
        assert (printed[finite] == predicted[finite]).all()
        assert np.isfinite(clf.predict_proba(rows)).all()
        np.testing.assert_allclose(clf.predict_proba(rows)[:, 1], expit(predicted), atol=1e-12)
        opened = Model.from_json(clf.model_.to_json())
        assert (opened.decision_function(rows) == predicted).all()
        assert opened.programs == clf.model_.programs
        trace = clf.trace(rows)
        assert (trace["log-odds"] == predicted).all()
        assert trace["marks"][~finite & np.isfinite(predicted)].str.contains("undefined").all()


def test_the_shares_of_a_trace_add_up_and_the_graph_holds_every_step():
    X, y = messy(0, RULES[3])
    clf = ComposeClassifier().fit(X, y)
    trace, graph = clf.trace(X.iloc[[0]]), clf.program_.to_networkx()
    assert trace.filter(regex="^(share|intercept)").sum(axis=1).item() == pytest.approx(
        trace["log-odds"].item()
    )
    assert graph.in_degree("log-odds") == len(clf.program_.terms) > 1
    assert {name for name, role in graph.nodes(data="role") if role == "primitive"} <= set(trace.columns)


def test_the_same_seed_gives_the_same_program():
    X, y = messy(1, RULES[3])
    assert ComposeClassifier().fit(X, y).program_ == ComposeClassifier().fit(X, y).program_
