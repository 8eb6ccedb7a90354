import copy
import pickle
import warnings
from itertools import permutations

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import compose.envs  # noqa: F401
from compose import ComposeError, Scalar, primitive
from compose.envs.moves import State
from compose.envs.traits import TRAITS
from compose.envs.view import MOVE_FEATURES, SLOTS, STATE_FEATURES
from compose.primitives.builtin import arithmetic
from compose.primitives.expression import Input, apply
from compose.primitives.formula import parse

X = np.random.default_rng(0).uniform(0.5, 5, (120, 4))
Y = X[:, 0] / X[:, 2] > 1
ARGUMENTS = {"Xor": {}, "Compose": {"X": X, "y": Y}, "Tasks": {}}
UNSCORED = [("Compose", {"scored": False}), ("Tasks", {"scored": False, "suite": "pipelines"})]
KEEP, STOP = SLOTS, SLOTS + 1


def make(name, **more):
    return gymnasium.make(f"compose/{name}-v0", **ARGUMENTS[name] | more)


@pytest.fixture(scope="module", params=[True, False], ids=["scored", "unscored"])
def table(request):
    return make("Compose", slots=SLOTS, scored=request.param)


def play(env, actions, seed=0):
    env.reset(seed=seed)
    steps = []
    for action in actions:
        steps.append(env.step(action))
        if steps[-1][2]:
            break
    return steps


def slot_rows(observation):
    return observation[: SLOTS * len(MOVE_FEATURES)].reshape(SLOTS, -1)


@pytest.mark.parametrize(("name", "more"), [*((name, {}) for name in ARGUMENTS), *UNSCORED])
def test_gymnasium_checker_has_no_warning(name, more):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(make(name, **more).unwrapped)


@pytest.mark.parametrize("chain", [(1, 7, 16), (7, 12, 16), (7, 16, 12)])
def test_the_papers_chains_end_the_episode_with_full_accuracy(chain):
    steps = play(make("Xor"), chain)
    assert [step[2] for step in steps] == [False, False, True]
    assert steps[-1][4]["score"] == pytest.approx(1)
    assert sum(step[1] for step in steps) == pytest.approx(1 - 3 * 0.1)


def test_equation_5_pays_for_repeating_sign_and_the_default_reward_does_not():
    actions = [7, 16, 16, 16, 16, 16]  # the sign of the product is wrong on every row, and of the sum on half
    for first in range(19):
        printed = [step[1] for step in play(make("Xor", reward="paper"), [first, *actions[1:]])]
        if printed[1] > 0.4:
            break
    assert printed[0] == -0.1
    assert printed[1:] == [printed[1]] * 5
    assert printed[1] > 0.4
    change = [step[1] for step in play(make("Xor"), [first, *actions[1:]])]
    assert change[2:] == pytest.approx([-0.1] * 4)


@given(st.lists(st.integers(0, STOP), min_size=12, max_size=12), st.integers(0, 99))
def test_rewards_add_up_to_the_final_value_so_none_can_be_farmed(table, actions, seed):
    bare = table.unwrapped
    table.reset(seed=seed)
    total = illegal = 0
    for action in actions:
        illegal += not bare.action_masks()[action]
        observation, reward, ended, cut, info = table.step(action)
        total += reward
        assert observation in table.observation_space
        assert info["action_mask"].any()
        if ended:
            break
    assert (ended, cut) == (True, False)
    assert total == pytest.approx(
        bare.game.value(bare.state) / bare.game.full_score - 0.1 * illegal, abs=1e-6
    )
    assert total < 1


def test_each_slot_describes_the_move_that_its_action_plays(table):
    bare = table.unwrapped
    observation, _ = table.reset(seed=3)
    start = bare.state
    for action in np.flatnonzero(bare.action_masks()[:SLOTS]):
        bare.state = start
        assert np.array_equal(bare.observation, observation)
        charge = slot_rows(observation)[action, MOVE_FEATURES.index("charge")]
        move = bare.move(action)
        table.step(action)
        assert bare.state.current == move.expression
        assert charge == pytest.approx(bare.game.grammar.charge(move.expression) / 30)


def test_no_move_has_a_fixed_slot(table):
    assert len({slot_rows(table.reset(seed=seed)[0]).sum(axis=1).argmax() for seed in range(20)}) > 8


def test_a_slot_tells_which_primitive_its_move_applies_and_the_state_which_came_last(table):
    bare, places = table.unwrapped, list(map(MOVE_FEATURES.index, TRAITS))
    table.reset(seed=0)
    bare.state = start = State((), Input("x0"), 5)
    rows = slot_rows(bare.observation)
    last = [SLOTS * len(MOVE_FEATURES) + STATE_FEATURES.index(f"last {trait}") for trait in TRAITS]
    seen = {}
    for action in np.flatnonzero(bare.action_masks()[:SLOTS]):
        bare.state = start
        if Input("x0") in getattr(result := bare.move(action).expression, "arguments", ()):
            seen.setdefault(tuple(rows[action, places]), set()).add(result.primitive.name)
            assert table.step(action)[0][last].tolist() == rows[action, places].tolist()
    assert len(seen) >= 3
    assert all(len(names) == 1 for names in seen.values())


def test_unscored_moves_are_all_on_offer_and_none_is_scored_or_forbidden():
    bare = make("Compose", scored=False, forbid="exp(log(x))").unwrapped
    bare.reset(seed=0)
    bare.state = State((), apply(arithmetic.log.spec, Input("x0")), 5)
    moves = {str(bare.move(action)) for action in np.flatnonzero(bare.action_masks()[:-2])}
    assert len(moves) == 4 * 7 + 4  # of four columns, with a/b in both orders; and each f(x) but exp
    assert "extend x3/log(x0)" in moves
    assert bare.game.candidates == 0


def test_a_vector_that_is_left_unreduced_earns_nothing():
    bare = make("Tasks", suite="pipelines-shallow", held_out=True, scored=False).unwrapped
    bare.reset(options={"task": 0})
    grammar = bare.game.grammar
    formula = parse(bare.task.formula, {f.name: f for f in grammar.primitives}, grammar.schema.shapes)
    bare.state = State((), formula.arguments[0], 3)
    assert bare.step(bare.slots + 1)[1] < -0.5


def test_observations_ignore_the_names_and_order_of_columns():
    frame = pd.DataFrame(X[:, :3], columns=list("abc"))
    best = [
        np.sort(
            slot_rows(
                make("Compose", X=frame.iloc[:, list(order)].set_axis(list("pqr"), axis=1)).reset(seed=0)[0]
            )[:, 0]
        )[-1]
        for order in list(permutations(range(3)))[:3]
    ]
    assert best == pytest.approx([best[0]] * 3, abs=1e-4)


def test_an_experts_primitive_changes_no_space(table):
    @primitive
    def softer(a: Scalar, b: Scalar) -> Scalar:
        return np.tanh(a / b)

    env = make("Compose", primitives=[softer], render_mode="ansi", slots=SLOTS, scored=table.unwrapped.scored)
    env.reset(seed=0)
    env.step(env.unwrapped.action_masks().argmax())
    assert (env.observation_space, env.action_space) == (table.observation_space, table.action_space)
    assert "softer(" in env.render()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_copy_goes_on_like_the_original(name, duplicate):
    env = make(name).unwrapped
    play(env, [1])
    twin = duplicate(env)
    assert np.array_equal(twin.step(7)[0], env.step(7)[0])


def test_a_finished_episode_takes_no_more_steps(table):
    play(table, [STOP])
    with pytest.raises(gymnasium.error.ResetNeeded):
        table.step(0)


def test_vector_env_across_processes_matches_one_in_this_process():
    outcomes = []
    for mode, options in (("sync", {}), ("async", {"context": "spawn"})):
        envs = gymnasium.make_vec("compose/Compose-v0", 2, mode, options, X=X, y=Y)
        envs.reset(seed=0)
        outcomes.append([envs.step([action, 2])[1] for action in (0, 1, KEEP, STOP, 0, 3)])
        envs.close()
    assert np.array_equal(*outcomes)
    assert np.any(outcomes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"slots": 0}, "slots"),
        ({"reward": "sum"}, "reward"),
        ({"max_moves": 0}, "max_moves"),
        ({"y": np.zeros(120)}, "two classes"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ComposeError, match=message):
        make("Compose", **arguments)
