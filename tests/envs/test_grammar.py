"""The prior: costs, forbidden nestings, and how finely parameters are tried."""

from math import exp, inf, log

import numpy as np
import pandas as pd
import pytest

from benchmarks import pipelines, sensor
from compose import ComposeClassifier, ComposeError, Library
from compose.envs.grammar import Grammar
from compose.envs.moves import State
from compose.envs.prior import DOUBT, SHIPPED, Prior
from compose.envs.problem import Problem
from compose.envs.tasks import table_game
from compose.envs.traits import traits
from compose.primitives.expression import Apply, Const, nodes
from compose.primitives.formula import parse

X = pd.DataFrame(np.random.default_rng(0).uniform(0.2, 2, (300, 3)), columns=list("abc"))


def grammar_of(**settings):
    return table_game(X, X.a > 1, **settings).grammar


def charge(grammar, text):
    return grammar.charge(parse(text, Library("arithmetic").primitives, grammar.schema.shapes))


def test_the_primitives_share_one_probability():
    grammar = grammar_of(primitive_costs={"exp": 10, "min": 0.1})
    assert 0.6 < sum(exp(-grammar.move_charge(primitive)) for primitive in grammar.primitives) <= 1


def test_a_cost_divides_the_prior():
    grammar = grammar_of(primitive_costs={"exp": 20})
    assert charge(grammar, "exp(a)") - charge(grammar, "log(a)") == pytest.approx(log(20), abs=0.1)


@pytest.mark.parametrize(("dear", "cheap"), [("abs", "square"), ("square", "abs")])
def test_of_equal_rules_the_likelier_is_printed(dear, cheap):
    clf = ComposeClassifier(primitive_costs={dear: 30}).fit(X, (X.a - X.b).abs() > 0.5)
    assert cheap in str(clf.program_)
    assert dear not in str(clf.program_)


def test_a_forbidden_nesting_is_impossible_at_any_depth():
    grammar = grammar_of(forbid=["exp(exp(x))"])
    assert charge(grammar, "exp(exp(a))") == charge(grammar, "b*exp(c + exp(a))") == inf
    assert charge(grammar, "exp(a)*exp(b)") < inf


def test_no_term_holds_a_forbidden_nesting():
    def nested(clf):
        terms = [term for point in clf.frontier_ for term in point.program.expressions]
        outer = [
            node for node in nodes(*terms) if isinstance(node, Apply) and node.primitive.name == "square"
        ]
        return any(getattr(n, "primitive", None) and n.primitive.name == "min" for n in nodes(*outer))

    y = (np.minimum(X.a, X.b) - X.c) ** 2 > 0.2
    assert nested(ComposeClassifier(primitive_costs={"abs": 1000}, effort=0.1).fit(X, y))
    assert not nested(
        ComposeClassifier(primitive_costs={"abs": 1000}, forbid="square(min(a, b))", effort=0.1).fit(X, y)
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"primitive_costs": {"expp": 2}}, "Did you mean 'exp'"),
        ({"primitive_costs": {"exp": 0}}, "positive number"),
        ({"primitive_costs": ["exp"]}, "a mapping"),
        ({"forbid": ["exp"]}, "one call inside another"),
        ({"forbid": ["exp(sin(x))"]}, "no primitive 'sin'"),
    ],
)
def test_a_mistaken_prior_gets_one_clear_error(settings, message):
    with pytest.raises(ComposeError, match=message):
        ComposeClassifier(**settings).fit(X, X.a > 1)


def test_coarse_settings_leave_no_band_or_window_out():
    table, labels, vectors, _ = pipelines.task("knocks", 0, 20, 0)
    grammar = table_game(table, labels, [sensor], vectors).grammar
    by_name = {primitive.name: primitive for primitive in grammar.primitives}
    centres = np.array(grammar.coarse(by_name["bandpass"], 512)).ravel()
    assert len(centres) <= 8
    assert (
        np.abs(np.linspace(0.05, 0.45, 100)[:, None] - centres).min(axis=1).max() <= 0.06
    )  # about half a band
    windows = grammar.coarse(by_name["peak"], 512)
    assert sum(width == 0.03 for _, width in windows) > 25 > 6 > sum(width == 0.3 for _, width in windows)


def on_recordings(prior, library=sensor):
    table, labels, vectors, _ = pipelines.task("knocks", 0, 20, 0)
    library = Library(["arithmetic", library])
    schema = Problem.from_table(table, labels, library, vectors).schema
    grammar = Grammar(schema, library, prior=prior)
    return grammar, lambda text: parse(text, library.primitives, schema.shapes)


@pytest.mark.parametrize(
    ("name", "has", "lacks"),
    [
        ("bandpass", ["linear", "selects a band", "tuned"], ["smooths", "narrows"]),
        ("lowpass", ["linear", "smooths"], ["selects a band", "sharpens"]),
        ("diff", ["linear", "sharpens"], ["smooths", "tuned"]),
        ("envelope", ["rectifies", "never negative"], ["linear", "pointwise"]),
        ("spectrum", ["spectral", "narrows", "timeless"], ["rectifies"]),
        ("decibels", ["logarithmic", "pointwise"], ["never negative"]),
        ("kurtosis", ["gain-free", "order-free", "sees spikes"], ["local"]),
        ("level", ["linear", "local"], ["order-free"]),
    ],
)
def test_traits_are_measured(name, has, lacks):
    found = {trait.partition(" ")[2] for trait in traits(getattr(sensor, name).spec)}
    assert found >= set(has)
    assert found.isdisjoint(lacks)


def test_a_habit_moves_the_charge_in_its_context_alone():
    habit = Prior({"recording: after step selects a band": {"step rectifies": 3.0}})
    (flat, read), (learnt, _) = on_recordings(Prior()), on_recordings(habit)
    usual, unusual = read("rms(envelope(bandpass(x, 0.2)))"), read("rms(envelope(lowpass(x, 0.1)))")
    assert learnt.charge(usual) < flat.charge(usual) - 1.5
    assert learnt.charge(unusual) == pytest.approx(flat.charge(unusual))
    band = usual.arguments[0].arguments[0]
    steps = [f for f in learnt.primitives if not (f.general or f.parameters)]
    assert sum(exp(-learnt.move_charge(f, band)) for f in steps) < 1
    rise = learnt.move_charge(sensor.diff.spec, band) - flat.move_charge(sensor.diff.spec, band)
    assert 0 < rise < -log(DOUBT)


def test_a_parameter_is_cheaper_near_the_values_that_it_took():
    (flat, read), (learnt, _) = (
        on_recordings(Prior()),
        on_recordings(Prior(values={"bandpass.centre": [0.2] * 9})),
    )
    near, far = read("rms(bandpass(x, 0.21))"), read("rms(bandpass(x, 0.4))")
    assert learnt.charge(near) + 1 < flat.charge(near) == flat.charge(far) < learnt.charge(far)


def test_the_shipped_prior_knows_no_name_and_likes_common_practice():
    assert "()" not in SHIPPED.read_text()
    (flat, read), (shipped, _) = on_recordings(Prior()), on_recordings(None)
    usual, odd = "rms(envelope(bandpass(x, 0.2)))", "rms(despike(normalise(normalise(x))))"
    assert shipped.charge(read(usual)) < flat.charge(read(usual)) - 1
    assert shipped.charge(read(odd)) > flat.charge(read(odd)) + 1


def test_a_step_is_offered_at_the_charge_that_its_result_bears():
    table, labels, vectors, _ = pipelines.task("knocks", 0, 20, 0)
    game = table_game(table, labels, [sensor], vectors)
    band = Apply(sensor.bandpass.spec, (game.stock.vectors[0], Const(0.2)))
    steps = [
        family for family in game.families(State((), band, 5)) if family.sort == "step" and family.likely
    ]
    results = [call.build(band, index) for call, index in (family.detail for family in steps)]
    added = [game.grammar.charge(result) - game.grammar.charge(band) for result in results]
    assert [family.charge for family in steps] == pytest.approx(added)
