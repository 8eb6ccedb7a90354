"""The default's guards, and the random digs."""

from fractions import Fraction
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

from compose import ComposeError
from compose.dig import DigProject, remainder, stopping, verification


def test_the_default_finds_the_targets_and_saves_money(start, survey, dig_to_stop):
    frame, truth = survey(500)
    site = start(frame)
    status = dig_to_stop(site, truth)
    missed = sum(truth.values()) - status.found
    assert missed <= 1
    assert status.interval[0] <= missed <= status.interval[1]
    assert status.dug <= 250
    assert status.spent + status.saved == 500 * 200
    assert site.next().empty


@pytest.mark.parametrize("expert", ["reversed", "useless", "dismissive"])
def test_a_bad_expert_does_not_stop_the_site_early(start, survey, dig_to_stop, expert):
    frame, truth = survey(500)
    grade = {
        "reversed": 1 - frame["grade"],
        "useless": np.random.default_rng(1).random(500),
        "dismissive": 0.0,
    }
    status = dig_to_stop(start(frame.assign(grade=grade[expert])), truth)
    assert status.found >= 0.95 * sum(truth.values())
    assert status.dug <= 400


def test_a_site_with_no_target_is_never_called_clean_on_the_models_word(start, survey, dig_to_stop):
    frame, truth = survey(100)
    assert dig_to_stop(start(frame), dict.fromkeys(truth, False), batch=50).dug == 100


def test_a_target_or_a_quality_item_below_the_line_reopens_the_site(start, survey, dig_to_stop):
    frame, truth = survey(400)
    site = start(frame)
    dig_to_stop(site, truth)
    left = site.anomalies().query("result == 'not dug'")["id"].tolist()
    site.record({left[-1]: True})
    assert not site.status().stop
    site.undo()
    site.set(qc=[left[50]])
    assert f"below the stop line ({left[50]})" in site.status().reason
    assert site.next(20)["id"].tolist() == left[:20]
    site.undo()
    dig_to_stop(site, truth | {left[50]: True})
    assert site.anomalies().set_index("id")["result"][left[50]] == "target"


def test_empty_holes_from_the_bottom_do_not_make_a_stop(start, survey):
    site = start(survey(400)[0])
    site.record(dict.fromkeys(site.next(6)["id"], True))
    site.record(dict.fromkeys(site.anomalies()["id"][-150:], False))
    assert any("yield can be judged" in text for met, text in site.status().checks if not met)


def test_lists_hold_random_digs_with_their_true_probabilities(start, survey):
    frame = survey(400)[0]
    site = start(frame)
    below = site.anomalies().query("probability <= 0.04")["id"]
    site.next(20)
    (line,) = (line for line in site.state.out.values() if "chance" in line)
    assert line["chance"] == 1 / len(below)
    drawn = site.next(30, at_random=True)["id"]
    assert set(drawn) <= set(below)
    assert site.anomalies().set_index("id")["chance of draw"][drawn].tolist() == [30 / (len(below) - 2)] * 30


def test_the_remainder_answers_to_the_random_digs(start, survey, tmp_path, dig_to_stop):
    frame, truth = survey(600)
    site = start(frame)
    before = dig_to_stop(site, truth)
    assert (site.state.digs.purpose == "random").sum() >= 30
    site = DigProject.open(tmp_path / "site0.db", auto_retrain=False)  # so the ranking stays as it is
    drawn = site.next(60, at_random=True)["id"].tolist()
    site.record(dict.fromkeys(drawn, False))
    assert site.status().expected_remaining < before.expected_remaining
    site.record(dict.fromkeys(drawn[:6], True), correct=True)
    assert site.status().expected_remaining > 5 * before.expected_remaining
    assert not site.status().stop


def test_a_ranking_no_better_than_chance_never_stops_a_site(start, survey, dig_to_stop):
    frame = survey(300)[0]
    truth = dict(zip(frame["id"], np.random.default_rng(2).random(300) < 0.03, strict=True))
    assert dig_to_stop(start(frame), truth, batch=50).dug == 300


def test_chance_is_beaten_by_luck_at_most_one_time_in_twenty():
    rng, lucky = np.random.default_rng(0), 0
    for _ in range(200):
        said, hit = rng.beta(1, 9, 300), rng.random(300) < 0.1
        lucky += any(
            remainder.evidence_against_chance(said[:n], hit[:n]) > np.log(20) for n in range(20, 300, 40)
        )
    assert lucky <= 10
    assert remainder.evidence_against_chance(said, rng.random(300) < said) > np.log(20)


@given(st.integers(1, 400), st.integers(1, 400))
def test_what_empty_random_digs_prove(anomalies, digs):
    digs = min(digs, anomalies)
    empty = hypergeom.pmf(0, anomalies, np.arange(anomalies + 1), digs)
    most = remainder.most_left(anomalies, digs, 0.9537)
    assert most == np.flatnonzero(empty > 1 - 0.9537).max()


@pytest.mark.parametrize("scale", [lambda p: p, lambda p: 3 * p - 7])
def test_a_high_grade_is_dug_though_its_measurements_say_clutter(start, survey, dig_to_stop, scale):
    frame, truth = survey(500)
    odd = (frame["a"] + frame["b"]).nsmallest(3).index
    frame.loc[odd, "grade"] = 0.5
    site = start(frame.assign(grade=scale(frame["grade"])))
    dig_to_stop(site, truth, batch=40)
    assert site.state.having("empty")[odd].all()


def test_high_grades_that_digs_refute_may_stay(start, survey):
    frame = survey(1000)[0]
    site = start(frame)
    top = frame["id"][frame["grade"].nlargest(100).index].tolist()
    site.record(dict.fromkeys(top[:50], False))
    assert stopping.graded_high(site.state).sum() >= 45
    site.record(dict.fromkeys(top[50:60], False))
    assert not stopping.graded_high(site.state).any()


def test_a_group_unlike_any_dug_is_found(start, survey, dig_to_stop):
    frame, truth = survey(600)
    group = pd.DataFrame(np.random.default_rng(0).normal([-2, -2, 3.5], 0.2, (6, 3)), columns=list("abc"))
    group = group.assign(id=list("uvwxyz"), grade=0.01)
    site = start(pd.concat([frame, group], ignore_index=True))
    dig_to_stop(site, truth | dict.fromkeys(group["id"], True), batch=30)
    assert site.state.finds[-6:].all()


def test_seeds_are_never_finds(start, survey, dig_to_stop):
    frame, truth = survey(300)
    real = [id for id in truth if truth[id]][:3]
    frame["seed"] = [truth[id] and id not in real for id in truth]
    status = dig_to_stop(start(frame, qc="seed", recall=0.95), truth, batch=60)
    assert (status.found, status.dug, sum(status.seeds.values())) == (3, 300, frame["seed"].sum())


def test_a_failed_seed_stays_on_record(start, survey, dig_to_stop):
    frame, truth = survey(400)
    order = frame["id"][(frame["a"] + frame["b"]).sort_values().index].tolist()
    low, lost, good = order[100], order[-4], frame["id"][frame["grade"].idxmax()]
    site = start(frame.assign(seed=frame["id"].isin([low, lost, good])), qc="seed")
    status = dig_to_stop(site, truth | {low: True, lost: False, good: True}, batch=50)
    register = {seed.id: seed for seed in site.seeds()}
    assert "below the stop line" in register[low].why
    assert (register[lost].why, register[good].verdict) == ("recorded empty", "pass")
    assert register[good].rank < 50 < register[low].rank
    assert "2 seeds failed" in status.reason


def test_the_headline_names_what_stays_in_the_ground(start, survey, dig_to_stop):
    frame, truth = survey(300)
    site = start(frame)
    (top,) = site.next(1)["id"]
    site.record({top: "blocked"})
    reason = dig_to_stop(site, truth, batch=50).reason
    assert "No anomaly left" not in reason
    assert f"could not be dug: {top} (probability 0." in reason


def test_the_manuals_loop_ends_when_a_likely_hole_is_postponed(start, survey):
    frame, truth = survey(100)
    site, truth = start(frame), pd.Series(truth)
    top = site.anomalies()["id"].iloc[0]
    site.review(postpone=[top])

    def loop():
        for _ in range(20):
            assert not site.status().stop
            site.record(truth[site.next(40)["id"]])

    with pytest.raises(ComposeError, match=rf"postponed \({top}\)"):
        loop()


@given(st.integers(0, 2000), st.sampled_from(["0.8", "0.9", "0.95", "0.99"]))
def test_the_fewest_targets_that_refute_the_statement(found, recall):
    fewest = next(left for left in range(1, 1000) if Fraction(found, found + left) < Fraction(recall))
    assert verification.fewest_that_refute(found, float(recall)) == fewest


def test_the_worked_example_of_verification():
    assert 480 * verification.share_to_dig(77, 0.95, 0.95) == pytest.approx(250, abs=5)


@pytest.mark.parametrize(
    ("found", "left", "remainder"), [(460, 40, 3000), (70, 10, 400), (0, 3, 100), (19, 2, 50)]
)
def test_repeated_looks_are_wrong_at_most_one_time_in_twenty(found, left, remainder):
    """The exact chance, in the worst case: each look that fails removes one target and no clutter."""

    @cache
    def wrong(found, left, remainder):
        if 20 * found >= 19 * (found + left):
            return 0.0
        drawn = int(np.ceil(verification.share_to_dig(found, 0.95, 0.95) * remainder))
        empty = hypergeom.pmf(0, remainder, left, drawn)
        return empty + (1 - empty) * wrong(found + 1, left - 1, remainder - 1)

    assert 0 < wrong(found, left, remainder) <= 0.05


def test_verification_digs_what_it_forecasts_and_a_target_starts_it_again(start, survey, dig_to_stop):
    frame, truth = survey(500)
    site = start(frame)
    before = dig_to_stop(site, truth)
    site.set(recall=0.95)
    forecast = site.status()
    assert not forecast.stop
    assert forecast.verification_cost == 200 * forecast.verification_holes

    ranked = site.anomalies()["id"].tolist()[before.dug :]
    holes = site.next(500)
    assert len(holes) == forecast.verification_holes
    assert holes["reasons"].str.startswith("drawn at random").all()
    assert np.mean([ranked.index(id) for id in holes["id"]]) == pytest.approx(len(ranked) / 2, rel=0.1)
    site.undo()
    assert site.next(500)["id"].tolist() == holes["id"].tolist()

    site.record(dict.fromkeys(holes["id"][1:], False))
    assert not site.status().stop
    site.record({holes["id"][0]: False})
    assert site.status().stop
    assert "95% confidence, at least 95% of the targets" in site.status().reason
    site.set(recall=0.99)
    assert not site.status().stop
    site.undo()
    site.record({holes["id"][0]: True}, correct=True)
    assert not site.status().stop
    assert not site.next(5)["reasons"].str.contains("random").any()
