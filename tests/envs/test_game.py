import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import pipelines, sensor
from compose import Column, Scalar, primitive
from compose.agents.mcts import MCTS
from compose.envs.moves import KEEP, STOP, Move, State
from compose.envs.scoring.finalists import judge, pruned
from compose.envs.scoring.tuning import constant_places
from compose.envs.tasks import table_game
from compose.primitives.expression import Apply, Const, input_names, nodes
from compose.primitives.formula import parse, to_text
from compose.primitives.probe import quietly


@primitive
def mix(a: Scalar, b: Scalar, c: Scalar) -> Scalar:
    return a * b - c


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 5, (200, 4)), columns=list("abcd"))
    return frame.assign(kind=rng.choice(["u", "v", "w"], 200))


@pytest.fixture(scope="module")
def game(table):
    return table_game(table, table.a / table.b > 1, ["arithmetic", mix])


def term(game, text):
    rules = game.grammar
    primitives = {spec.name: spec for spec in rules.primitives}
    if text.startswith(("x", "bandpass", "half", "envelope")):  # a formula must be a scalar
        return parse(f"rms({text})", primitives, rules.schema.shapes).arguments[0]
    return parse(text, primitives, rules.schema.shapes)


@given(st.lists(st.integers(0, 31), min_size=1, max_size=4))
def test_each_move_has_the_score_and_charge_of_its_own_expression(game, picks):
    state = game.initial
    for pick in picks:
        moves = game.moves(state)
        index = pick % len(moves)
        state = game.play(state, moves[index])
        assert term(game, to_text(state.current)) == state.current
        assert moves.charges[index] == pytest.approx(game.grammar.charge(state.current))
        values = game.board.problem.exact([state.current])
        promise = game.board.given().examine(values).promise[0]
        assert moves.scores[index] == pytest.approx(
            promise - game.charge_rate * moves.charges[index], abs=2.0
        )


def test_moves_come_best_first_and_distinct(game):
    moves = game.moves(game.play(game.initial, Move("start", term(game, "a"))))
    assert (np.diff(moves.scores) <= 0).all()
    assert len(set(moves.keys)) == len(moves) > 20
    assert set(input_names(moves[0].expression)) == {"a", "b"}


def test_keeping_pays_once_and_a_useless_term_is_dropped(game):
    start = Move("start", term(game, "a/b"))
    kept = game.play(game.play(game.initial, start), KEEP)
    again = game.play(game.play(kept, start), KEEP)
    assert len(kept.kept) == 1
    assert again.kept == kept.kept
    assert game.play(game.play(game.initial, Move("start", term(game, "d"))), KEEP).kept == ()
    assert game.play(kept, STOP).moves_left == 0


def test_the_program_of_a_state_classifies(game, table):
    state = game.play(game.play(game.initial, Move("start", term(game, "a/b"))), STOP)
    assert (
        (game.program(state).evaluate(game.board.problem.inputs) > 0) == (table.a > table.b)
    ).mean() > 0.98


@pytest.mark.parametrize(
    ("truth", "guess", "expected"),
    [
        ("a + 0.3*b*c > 5.5", "a + 2*(b*c)", [0.3]),
        ("(a - 2)**2 + (b - 3.5)**2 < 2", "square(a - 3) + square(b - 3)", [2, 3.5]),
        ("a*exp(-0.4*b) > 0.9", "a*exp(-1*b)", [-0.4]),
        ("(a > 2.2) & (b < 4.1)", "(a > 3)*(b < 3)", [2.2, 4.1]),
    ],
)
def test_tuning_finds_the_planted_constants(table, truth, guess, expected):
    game = table_game(table, table.eval(truth))
    with quietly():
        tuned = judge(game.board, term(game, guess), game.board.given()).term
    assert [node.arguments[place].value for node, place in constant_places(tuned)] == pytest.approx(
        expected, rel=0.06
    )


def test_pruning_drops_what_does_not_pay(game):
    with quietly():
        finalist = judge(game.board, term(game, "sqrt(a/b + 0.001*c)"), game.board.given())
        assert to_text(pruned(game.board, finalist, game.board.given()).term) == "a/b"


def test_no_scored_term_adds_metres_to_seconds(table):
    columns = {name: Column(unit=unit) for name, unit in zip("abcd", ["m", "s", "m", "kg"], strict=True)}
    game = table_game(table[list("abcd")], table.a + table.b > 6, columns=columns, budget=400_000)
    MCTS().play(game, np.random.default_rng(0))
    found = nodes(*game.stock.terms, *(entry.expression for entry in game.pool.best(500)))
    sums = [
        node
        for node in found
        if isinstance(node, Apply) and node.primitive.name in ("add", "subtract", "min", "max")
    ]
    units = [
        {game.grammar.kind(side).unit for side in node.arguments if not isinstance(side, Const)}
        for node in sums
    ]
    assert len(sums) > 20
    assert all(len(pair - {None}) <= 1 for pair in units)


@pytest.mark.parametrize("rare_label", [0, 1])
def test_a_sample_keeps_a_rare_class_and_the_meaning_of_log_odds(rare_label):
    y = np.where(np.arange(100_000) % 1000 == 0, rare_label, 1 - rare_label)
    problem = table_game(np.random.default_rng(0).random((len(y), 1)), y).board.problem
    assert (problem.target == rare_label).sum() == 100
    odds = problem.target.mean() / (1 - problem.target.mean())
    assert np.log(odds) - problem.offset[0] == pytest.approx(np.log(y.mean() / (1 - y.mean())))


def test_the_best_move_may_be_on_a_value_that_was_built_earlier(table):
    game = table_game(table, table.a * (table.b + table.c * table.d) > 30)
    moves = game.moves(State((), term(game, "a*(b + c)"), 3))
    assert to_text(moves[0].expression) in ("a*(b + c*d)", "a*(b + d*c)")


@pytest.mark.parametrize(
    ("law", "start"),
    [("a*b**2/c**0.5", "a"), ("a*(b**2 + c**2 + d**2)", "a*(b + c + d)")],
)
def test_one_regrouping_reaches_a_law_that_no_single_edit_does(law, start):
    table = pd.DataFrame(np.random.default_rng(1).uniform(1, 5, (500, 4)), columns=list("abcd"))
    game = table_game(table, table.eval(law) > table.eval(law).median())
    state = State((), term(game, start), 3)
    assert game.gain(game.play(state, game.moves(state, wide=True)[0])) > 0.99 * game.full_score


@pytest.mark.parametrize("law", ["a*b/(b + c)", "(a*b + c*d)/(a + c)", "a*log(b/c) - d"])
def test_a_sum_of_products_gets_a_law_right_from_a_plain_sum(law):
    table = pd.DataFrame(np.random.default_rng(1).uniform(1, 5, (500, 4)), columns=list("abcd"))
    game = table_game(table, table.eval(law) > table.eval(law).median())
    state = State((), term(game, "a + b - c + d"), 3)
    found = game.score([(state, family) for family in game.families(state) if family.sort == "signomials"])
    by_a_sum, by_an_edit = max(m.scored.promise.max() for m in found), game.moves(state).scored.promise.max()
    assert by_a_sum > 0.95 * game.full_score > by_an_edit


def test_a_repeated_chain_is_charged_for_its_changes_alone():
    table, labels, vectors, _ = pipelines.task("direction", 0, 20, 0)
    game = table_game(table, labels, ["arithmetic", sensor], vectors)
    first = "rms(envelope(bandpass(a, 0.2)))"
    other_input, other_band_too, other_step = (
        game.grammar.charge(term(game, f"{first}/{second}"))
        for second in (
            "rms(envelope(bandpass(b, 0.2)))",
            "rms(envelope(bandpass(b, 0.4)))",
            "rms(envelope(highpass(b, 0.2)))",
        )
    )
    assert game.grammar.charge(term(game, first)) < other_input < other_band_too < other_step


@given(st.integers(0, 10_000))
def test_random_moves_are_legal_and_build_on_what_is_there(game, seed):
    rng, state = np.random.default_rng(seed), game.initial
    for _ in range(4):
        before, state = state.current, game.play(state, game.random_move(state, rng))
        assert game.grammar.allows(state.current)
        assert before is None or set(input_names(before)) <= set(input_names(state.current))


def test_a_useful_step_on_a_vector_is_rewarded_and_a_useless_one_costs_nothing():
    table, labels, vectors, _ = pipelines.task("knocks", 0, 100, 0)
    game = table_game(table, labels, ["arithmetic", sensor], vectors)
    start = game.play(game.initial, Move("start", term(game, "x")))
    useful, useless = (
        game.play(start, Move("extend", term(game, t))) for t in ("bandpass(x, 0.37)", "half(x, 'first')")
    )
    assert game.value(useful) > game.value(start) + 0.5 * game.full_score
    assert game.value(useless) >= 0 == game.value(start)


def test_a_chain_is_repeated_on_a_second_input():
    rng = np.random.default_rng(0)
    labels, loudness = np.arange(100) % 2, np.exp(pipelines.Bench(rng, 300).band(0.01, 0.01))
    left, right = loudness[:100], np.where(labels[:, None], loudness[:100], loudness[100:200])
    X = np.hstack([left * rng.normal(size=left.shape), right * rng.normal(size=left.shape)])
    game = table_game(X, labels, [sensor], {"a": range(512), "b": range(512, 1024)})
    best = game.moves(State((), term(game, "envelope(a)"), 3))[0]
    assert to_text(best.expression) == "correlation(envelope(a), envelope(b))"
