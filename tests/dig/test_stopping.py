"""The default's guards, and the random digs."""

from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

from compose.dig import verification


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
