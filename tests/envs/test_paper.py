"""Bauckhage et al.: Table 1, Equation 5 and the XOR problem."""

import numpy as np
import pytest

from compose.agents.mcts import MCTS
from compose.envs.moves import State
from compose.envs.tasks import xor_data, xor_game
from compose.primitives.expression import Apply, evaluate
from compose.primitives.formula import to_text

SHORTEST = {"f16(f7(f1(x)))", "f16(f12(f7(x)))", "f12(f16(f7(x)))"}


def longer(game, chains):
    rules = game.grammar
    return [
        Apply(f, (chain,))
        for chain in chains
        for f in rules.primitives
        if rules.result(f, (rules.kind(chain),))
    ]


def test_the_types_allow_exactly_the_counted_chains():
    game = xor_game()
    chains, counts = [game.initial.current], []
    for _ in range(5):
        chains = longer(game, chains)
        counts.append(len(chains))
    assert counts == [11, 106, 956, 8_296, 70_256]


def test_three_chains_of_three_are_perfect_and_none_is_shorter():
    game = xor_game()
    chains, perfect = [game.initial.current], set()
    for _ in range(3):
        chains = longer(game, chains)
        perfect |= {to_text(chain) for chain in chains if game.gain(State((), chain, 0)) > 1 - 1e-9}
    assert perfect == SHORTEST


@pytest.mark.parametrize("seed", range(20))
def test_mcts_finds_a_shortest_perfect_chain(seed):
    game = xor_game(seed)
    MCTS().play(game, np.random.default_rng(seed))
    best = game.pool.best(1)[0].expression
    assert to_text(best) in SHORTEST
    points, labels = xor_data(1000, seed=1000 + seed)
    assert (evaluate(best, {"x": points}) == labels).all()


def test_a_shift_is_a_new_state():
    game = xor_game()
    chain = longer(game, [game.initial.current])[7]
    moves = game.moves(State((), chain, 3))
    assert {"f13(f7(x))", "f14(f7(x))"} <= {to_text(moves[index].expression) for index in range(len(moves))}
