"""What goes on a list, for whom, in what order, and with what reasons."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logit

from compose import Column, ComposeError
from compose.dig import Assessment, DigProject, places, space
from compose.dig.space import Measurements


def length(path):
    return np.hypot(*np.diff(path[["easting", "northing"]].to_numpy(), axis=0).T).sum()


@pytest.fixture
def spread(survey):
    rng = np.random.default_rng(0)
    return survey(400)[0].assign(easting=rng.uniform(0, 1000, 400), northing=rng.uniform(0, 200, 400))


def test_each_crew_gets_an_area_of_its_own(start, spread):
    site = start(spread)
    day = site.next(15, crews=["a", "b", "c"])
    spans = day.groupby("crew")["easting"].agg(["min", "max", "size"]).sort_values("min")
    assert spans["size"].tolist() == [15] * 3
    assert (spans["min"].to_numpy()[1:] > spans["max"].to_numpy()[:-1] - 50).all()
    site.record(day.assign(result="empty"))
    alone = site.next(15, crew="b")
    assert np.ptp(alone["easting"][~alone["reasons"].str.contains("at random|unlike")]) < 600


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 7))
def test_the_walk_is_nearly_the_shortest(seed, holes):
    ground = np.random.default_rng(seed).random((holes, 2))
    table = pd.DataFrame(ground, columns=["easting", "northing"])
    (route,) = places.routes(Measurements(table, {"carry": list(table)}), np.arange(holes), 1)
    paths = ground[np.array(list(itertools.permutations(range(holes))))]
    assert sorted(route) == list(range(holes))
    assert length(table.iloc[route]) <= 1.2 * np.linalg.norm(np.diff(paths, axis=1), axis=2).sum(axis=1).min()


def test_a_list_keeps_to_its_budget(start, survey):
    frame = survey()[0].assign(price=np.resize([100, 250, 400], 200))
    site = start(frame, cost="price")
    assert 5000 - 400 < frame.set_index("id")["price"][site.next(budget=5000)["id"]].sum() <= 5000
    assert len(start().next(budget=5100)) == 25
    with pytest.raises(ComposeError, match="more than the budget"):
        site.next(budget=50)


def test_a_miss_can_cost_more_at_some_holes(start, survey):
    frame = survey()[0]
    school = frame["id"][frame["a"].idxmin()]
    site = start(frame.assign(stake=np.where(frame["id"] == school, 1e7, np.nan)), miss="stake")
    assert school in site.next(3)["id"].tolist()
    assert site.explain(school).reasons[0].text == "its own costs"
    assert "its own costs" not in str(site.explain("000"))


@pytest.mark.parametrize(
    ("rule", "holds"),
    [
        ("grade >= 0.5", lambda f: f["grade"] >= 0.5),
        ("c > 1 and (zone == 'school' or depth == 2)", lambda f: (f["c"] > 1) & (f.index % 4 % 2 == 0)),
        ("level >= 'medium'", lambda f: f["c"] > 1.5),
    ],
)
def test_a_standing_rule_is_dug_first_and_holds_for_new_anomalies(start, survey, rule, holds):
    frame = survey()[0].assign(
        zone=np.resize(["school", "field", "field", "field"], 200), depth=np.arange(200) % 4
    )
    frame["level"] = pd.cut(frame["c"], [-9, 1.5, 2, 9], labels=["low", "medium", "high"]).astype(str)
    site = start(frame[:100], expert=["grade", "level"], carry=["zone", "depth"])
    site.set(always=[rule])
    site.add(frame[100:])
    holes = site.next(int(holds(frame).sum()))
    assert set(holes["id"]) == set(frame["id"][holds(frame)])
    assert holes["reasons"].str.startswith(f"always dug where {rule}").all()


@pytest.mark.parametrize(
    "told", [{"always": ["a + 1"]}, {"always": "open('x')"}, {"hints": ["d"]}, {"agent": "x"}]
)
def test_what_cannot_be_followed_is_refused_and_not_stored(start, told):
    site = start()
    with pytest.raises(ComposeError):
        site.set(**told)
    assert len(site.log()) == 1


def test_the_search_is_told_what_the_site_knows(dig, start):
    site = start(learner=None, required=["a*c"], columns={"a": Column(unit="m")}, effort=0.05)
    assert "a*c" in site.state.ranking.about["terms"]
    dig("set", "site0.db", "--require", "b", "--rising", "A", "--agent", "greedy")
    assert {"a*c", "b"} <= set(site.state.ranking.about["terms"])
    assert site.state.rules.search["columns"] == {"a": {"unit": "m", "direction": "rising"}}
    dig("set", "site0.db", "--forget", "required")
    assert set(DigProject.open("site0.db").state.rules.search) == {"columns", "agent"}


def test_a_site_with_no_grades_starts_from_every_group(start):
    rng = np.random.default_rng(0)
    group = rng.permutation(np.repeat(range(6), [400, 60, 15, 10, 8, 7]))
    frame = pd.DataFrame(6 * np.eye(6)[group] + rng.normal(0, 0.5, (500, 6))).assign(id=range(500))
    assert set(group[start(frame, expert=()).next(8)["id"].astype(int)]) == set(range(6))


def test_near_copies_do_not_fill_a_list_by_uncertainty(start, survey):
    frame = survey()[0]
    doubtful = start(frame, order="uncertainty").next(1)["id"][0]
    copies = frame[frame["id"] == doubtful].sample(30, replace=True).assign(id=[f"c{i}" for i in range(30)])
    copies["a"] += np.random.default_rng(0).normal(0, 0.01, 30)
    holes = start(pd.concat([frame, copies], ignore_index=True), order="uncertainty").next(9)["id"]
    assert (holes.str.startswith("c") | (holes == doubtful)).sum() <= 1


def test_reasons_add_up_to_the_decision_and_name_like_holes(dig, start, survey, dig_to_stop):
    frame, truth = survey(300)
    site = start(frame, learner=None, effort=0.05)
    dig_to_stop(site, truth, batch=60)
    table = site.anomalies().set_index("id")
    for id in site.near_line(10):
        why = site.explain(id)
        weights = [reason.weight for reason in why.reasons]
        assert sum(weights) == pytest.approx(logit(why.probability) - logit(0.04), abs=0.2)
        assert weights == sorted(weights, key=abs, reverse=True)
        assert table["reasons"][id].startswith("against: ")
        assert [like.result for like in why.like] == [table["result"][like.id] for like in why.like]
        assert why.measurements["a"] == pytest.approx(frame.set_index("id")["a"][id], rel=1e-5)
    assert dig("explain", "site0.db", id).startswith(f"{id}: leave.")


def test_an_earlier_model_is_checked_against_this_site(start, survey):
    frame, truth = survey(300)
    known = frame.assign(dug=list(truth.values()))
    earlier = Assessment(model=start(known, result="dug").export())
    frame, truth = survey(300, seed=1)
    frame = frame.drop(columns="grade")
    (warning,) = start(frame.assign(a=frame["a"] * 100), expert=earlier).status().warnings
    assert "does not fit this site: a outside the training range" in warning
    for upside_down in (False, True):
        site = start(frame, expert=earlier)
        assert not site.status().warnings
        site.record({id: truth[id] != upside_down for id in site.next(60)["id"]})
        assert len(site.status().warnings) == upside_down


def test_a_tight_group_is_probed_before_the_fringe():
    found = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        points = rng.normal(size=(600, 15))
        points[:8, :2] = rng.normal(3.3, 0.3, (8, 2))
        found += space.unlike(points, np.arange(500), np.arange(500, 600), 3, rng).min() < 8
    assert found >= 9
