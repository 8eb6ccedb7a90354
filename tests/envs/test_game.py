import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compose import Column, Scalar, primitive
from compose.agents.mcts import MCTS
from compose.envs.game import Game, History
from compose.envs.moves import KEEP, STOP, Move
from compose.envs.scoring.constants import constant_places
from compose.envs.scoring.finalists import judge, pruned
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
    rules = game.board.rules
    return parse(text, {spec.name: spec for spec in rules.primitives}, rules.schema.shapes)


@given(st.lists(st.integers(0, 31), min_size=1, max_size=4))
def test_each_move_has_the_score_and_charge_of_its_own_expression(game, picks):
    state = game.initial
    for pick in picks:
        moves = game.moves(state)
        index = pick % len(moves)
        state = game.play(state, moves[index])
        assert term(game, to_text(state.current)) == state.current
        # A flag is made a number with "1*" before anything is added to it, which no move is charged for.
        if "1*(" not in to_text(state.current):
            assert moves.charges[index] == pytest.approx(game.board.rules.charge(state.current))
            assert moves.scores[index] == pytest.approx(game.value(state), abs=1.0)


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
        tuned = judge(game.board, term(game, guess), game.board.objective).term
    assert [node.arguments[place].value for node, place, _ in constant_places(tuned)] == pytest.approx(
        expected, rel=0.06
    )


def test_pruning_drops_what_does_not_pay(game):
    with quietly():
        finalist = judge(game.board, term(game, "sqrt(a/b + 0.001*c)"), game.board.objective)
        assert to_text(pruned(game.board, finalist, game.board.objective).term) == "a/b"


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
        {game.board.rules.kind(side).unit for side in node.arguments if not isinstance(side, Const)}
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


def test_focusing_on_a_mostly_constant_term_promises_no_more_than_a_perfect_score(table):
    labels = (table.b > 4.5) & (table.a > 2) | (np.arange(200) % 9 == 0)
    plain = table_game(table, labels)
    history = History(focus=term(plain, "a*(b > 4.5)"))
    game = Game(plain.board, np.random.default_rng(0), history=history, stock=plain.stock)
    assert 0 < game.moves(game.initial).scores.max() < game.full_score
