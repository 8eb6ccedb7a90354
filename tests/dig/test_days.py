"""A real site's days, through the Python interface."""

import numpy as np
import pandas as pd
import pytest

from compose import ComposeError
from compose.dig import Costs, DigProject


def test_two_crews_never_get_one_hole_and_lists_can_be_printed_again(start):
    site = start()
    first, second = site.next(5, crew="north"), site.next(5, crew="south")
    assert len({*first["id"], *second["id"]}) == 10
    pd.testing.assert_frame_equal(site.open_holes(crew="south"), second)
    site.record(first.assign(result=["target", "", None, "empty", " "]))
    assert site.open_holes(crew="north")["id"].tolist() == first["id"][[1, 2, 4]].tolist()
    assert not set(site.next(5)["id"]) & {*first["id"], *second["id"]}
    pd.testing.assert_frame_equal(site.open_holes(entry=2), first)


def test_a_repeat_changes_nothing_and_a_conflict_needs_a_correction(start, tmp_path):
    site = start()
    site.record({"007": True, "008": np.False_, "009": 0})
    stored = (tmp_path / "site0.db").read_bytes()
    assert site.record({"007": "Target", "008": "no"}).repeated == 2
    with pytest.raises(ComposeError, match="007 is on record as target"):
        site.record({"010": True, "007": False})
    assert (tmp_path / "site0.db").read_bytes() == stored
    site.record({"007": False, "009": "open"}, correct=True)
    assert (site.status().dug, site.status().found, site.status().spent) == (2, 0, 400)


@pytest.mark.parametrize(
    ("id", "result", "message"),
    [
        ("7", "empty", "Row 2: .*no anomaly '7'. Is it '007'"),
        ("003", "frag", "Row 2: What does 'frag' mean"),
        ("001", "empty", "Row 2: 001 is given both"),
        (None, "target", "Row 2: .*no anomaly ''"),
    ],
)
def test_one_bad_row_records_nothing_and_is_named(start, id, result, message):
    site = start()
    with pytest.raises(ComposeError, match=message):
        site.record(pd.DataFrame({"id": ["001", "002", id], "result": ["target", "empty", result]}))
    assert site.status().dug == 0


def test_a_full_stop_after_a_result_changes_nothing(start):
    assert start().record({"001": "Empty."}).empty == 1


def test_the_crews_words_are_remembered(start, tmp_path):
    start().record({"001": "Frag"}, words={"frag": "empty", "60 mm": True})
    site = DigProject.open(tmp_path / "site0.db")
    site.record({"002": "frag", "003": "60 MM"})
    assert (site.status().dug, site.status().found) == (3, 1)
    with pytest.raises(ComposeError, match="keeps its own meaning"):
        site.set(words={"target": "empty"})


def test_a_hole_that_could_not_be_dug_stays_in_the_ground(start):
    site = start()
    before = site.status().expected_remaining
    (top,) = site.next(1)["id"]
    site.record({top: "could not dig"})
    status = site.status()
    assert (status.dug, status.spent, status.could_not_dig, status.open) == (0, 0, [top], [])
    assert status.expected_remaining == pytest.approx(before)
    assert top not in site.next(200, past_stop=True)["id"].tolist()
    site.review(release=[top])
    assert site.next(5)["id"].tolist() == [top]


def test_force_postpone_and_release(start):
    site = start()
    ranked = site.anomalies()["id"].tolist()
    site.review(force=[ranked[-1]], postpone=[ranked[0]])
    assert site.next(2)["id"].tolist() == [ranked[-1], ranked[1]]
    site.review(release=ranked[:2])
    assert site.next(2)["id"].tolist() == ranked[:2]


def test_no_measurements_means_always_dug(start, survey, dig_to_stop):
    frame, truth = survey()
    frame.loc[5, ["a", "b", "c", "grade"]] = np.nan, np.inf, np.nan, 0.0
    frame.loc[6, "a"] = np.nan
    site = start(frame)
    assert site.next(1).loc[0, ["id", "category"]].tolist() == ["005", "cannot analyse"]
    assert (site.anomalies()["category"] == "cannot analyse").sum() == 1
    site.review(postpone=["005"])
    while len(holes := site.next()):
        site.record({id: truth[id] for id in holes["id"]})
    assert not site.status().stop
    assert "waiting for release: 005" in site.status().reason
    site.review(release=["005"])
    assert dig_to_stop(site, truth).stop


def test_holes_already_dug_are_imported(start, survey):
    frame, truth = survey()
    frame["dug"] = [("UXO" if truth[id] else "empty") if id < "100" else None for id in frame["id"]]
    site = start(frame.drop(columns="grade"), expert=(), result="dug", words={"uxo": "target"})
    assert (site.status().dug, site.status().found) == (100, sum(list(truth.values())[:100]))
    holes = site.next(5)["id"]
    assert holes.min() >= "100"
    assert sum(truth[id] for id in holes) >= 4


def test_new_and_resurveyed_anomalies(start, survey):
    frame = survey()[0]
    site = start(frame)
    last = site.anomalies()["id"].iloc[-1]
    again = pd.DataFrame({"ID": [last, "x"], "a": [3, -3], "b": [3, -3], "C": [0, 0], "grade": [0.95, None]})
    with pytest.raises(ComposeError, match=f"already has {last}"):
        site.add(again)
    with pytest.raises(ComposeError, match="no column 'b'"):
        site.add(again.drop(columns="b"), resurvey=True)
    site.add(again, resurvey=True)
    assert site.status().anomalies == 201
    assert site.next(1)["id"].tolist() == [last]


def test_a_new_price_leaves_what_was_spent(start):
    site = start(costs=Costs(dig=100, miss=1000))
    site.record({"001": False})
    site.set(dig_cost=300)
    site.record({"002": False})
    assert (site.status().spent, site.status().saved) == (400, 198 * 300)
    assert "above 0.3" in site.status().checks[0][1]


@pytest.mark.parametrize(
    "rules", [{"dig_cost": -1}, {"miss_cost": 100}, {"recall": 95}, {"threshold": np.nan}, {"methd": "paper"}]
)
def test_senseless_settings_are_refused(start, rules):
    with pytest.raises(ComposeError):
        start().set(**rules)


def test_undo_restores_each_earlier_state_and_the_log_keeps_all(start, survey):
    site = start(who="Ana")
    steps = [
        lambda: site.next(5, crew="north"),
        lambda: site.record({"001": True}, note="by phone"),
        lambda: site.add(survey(3)[0].assign(id=list("xyz"))),
        lambda: site.set(miss_cost=900),
        site.close,
    ]
    seen = []
    for step in steps:
        seen.append((site.status(), site.anomalies().to_csv()))
        step()
    while seen:
        site.undo()
        assert (site.status(), site.anomalies().to_csv()) == seen.pop()
    with pytest.raises(ComposeError, match="nothing to undo"):
        site.undo()
    log = site.log()
    assert [line["undone"] for line in log] == [False] + [True] * 5 + [False] * 5
    assert (log[0]["who"], log[1]["crew"], log[2]["note"]) == ("Ana", "north", "by phone")


def test_close_freezes_the_site_and_lists_what_is_open(start):
    site = start()
    holes = site.next(3)["id"].tolist()
    final = site.close()
    assert (final.stop, final.closed, final.open) == (True, True, holes)
    assert "against the advice" in final.reason
    for command in (site.next, lambda: site.record({"001": True}), lambda: site.set(dig_cost=1), site.close):
        with pytest.raises(ComposeError, match="is closed"):
            command()


@pytest.mark.parametrize(("ids", "message"), [(["a", "b", "a"], "Rows 0 and 2"), (["a", None, "b"], "Row 1")])
def test_each_anomaly_needs_its_own_id(start, survey, ids, message):
    with pytest.raises(ComposeError, match=message):
        start(survey(3)[0].assign(id=ids))
