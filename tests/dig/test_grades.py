import numpy as np
import pandas as pd
import pytest

from compose import ComposeError
from compose.dig import Assessment, listing

WORDS = ["low", "medium", "high"]


def likeliest(site):
    return [id for id, _ in listing.extremes(site.state, 10)[0]]


@pytest.fixture
def frame(survey):
    return survey()[0]


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda p: p, {}),
        (lambda p: 100 * p, {}),
        (lambda p: (100 * p).map("{:.0f}%".format), {}),
        (lambda p: 10 * p - 3, {}),
        (lambda p: 1 - p, {"lower_is_likelier": True}),
        (lambda p: p.rank(ascending=False), {"scale": "rank"}),
        (lambda p: p.rank(), {"scale": "score"}),
    ],
)
def test_every_scale_finds_the_same_top(start, frame, convert, options):
    site = start(frame.assign(grade=convert(frame["grade"])), expert=Assessment("grade", **options))
    assert likeliest(site) == frame.sort_values("grade", ascending=False, kind="stable")["id"][:10].tolist()


def test_percentages_mean_the_same_as_probabilities(start, frame):
    plain, percent = start(frame).next(), start(frame.assign(grade=100 * frame["grade"])).next()
    assert percent["probability"].tolist() == pytest.approx(plain["probability"].tolist(), abs=1e-4)


def test_words_with_gaps_and_stray_capitals(start, frame):
    words = pd.cut(frame["grade"], [-1, 0.2, 0.5, 1], labels=WORDS).astype(object)
    high = set(frame["id"][words == "high"])
    words[words == "high"] = " HIGH"
    words[frame["grade"] < 0.02] = None
    site = start(frame.assign(grade=words))
    assert set(likeliest(site)) <= high
    assert len(site.anomalies()) == len(frame)


@pytest.mark.parametrize(
    ("convert", "question"),
    [
        (lambda p: p.rank(method="first"), "looks like ranks"),
        (lambda p: p.rank(method="min").where(p > 0.02).rank(method="min"), "looks like ranks"),
        (lambda p: pd.cut(p, 3, labels=list("ABC")), "In what order"),
        (lambda p: p.where(p.index != 7, 55), "row 7 has 55"),
        (lambda p: p.astype(object).where(p.index != 7, "0.5?"), r"row 7 has '0.5\?'"),
        (lambda p: p * np.nan, "no grades"),
    ],
)
def test_doubt_is_a_question_and_leaves_no_file(start, frame, tmp_path, convert, question):
    with pytest.raises(ComposeError, match=question):
        start(frame.assign(grade=convert(frame["grade"])))
    assert not list(tmp_path.iterdir())


def test_the_users_own_words_hold_for_review_too(start, frame):
    frame["grade"] = pd.cut(frame["grade"], [-1, 0.2, 0.5, 1], labels=list("CBA"))
    site = start(frame, expert=Assessment("grade", words=list("CBA")))
    assert set(likeliest(site)) <= set(frame["id"][frame["grade"] == "A"])
    site.review({"003": "a"})
    assert "grade a (reviewed)" in site.anomalies().set_index("id")["reasons"]["003"]
    with pytest.raises(ComposeError, match="takes c, b, a"):
        site.review({"003": "D"})


def test_a_formula_stands_in_for_grades_now_and_later(start, frame):
    site = start(frame.drop(columns="grade"), expert=Assessment(formula="a + b"))
    assert likeliest(site) == frame["id"][(frame["a"] + frame["b"]).nlargest(10).index].tolist()
    site.add(pd.DataFrame({"id": ["new"], "a": [4], "b": [4], "c": [0]}))
    assert likeliest(site)[0] == "new"
    with pytest.raises(ComposeError, match="Cannot read the formula"):
        start(frame, expert=Assessment(formula="__import__('os').getcwd()"))


def test_assessments_are_combined_and_fill_each_others_gaps(start, survey):
    frame = survey(4)[0].assign(grade=[0.9, 0.9, 0.2, None], second=[10, 90, 20, 70])
    assert likeliest(start(frame, expert=["grade", "second"])) == ["001", "003", "000", "002"]


def test_slips_are_listed_as_inconsistent(start, frame):
    low, high = frame["grade"].nsmallest(20).index[-1], frame["grade"].nlargest(5).index[-1]
    assert start(frame).inconsistent().empty
    frame.loc[[low, high], "grade"] = 0.9, 0.02
    odd = start(frame).inconsistent().set_index("id")["looks"]
    assert odd.to_dict() == {frame["id"][low]: "too high", frame["id"][high]: "too low"}
