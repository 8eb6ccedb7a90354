"""`compose demo`: the paper's problem, a real table, and a simulated dig site."""

from typing import TYPE_CHECKING

import typer

from compose.cli.options import progress, say, say_table

if TYPE_CHECKING:
    from compose.agents.mcts import Node
    from compose.envs.game import Game
    from compose.primitives.expression import Expression

app = typer.Typer()

_CHAINS_SHOWN = 8
_FRESH_POINTS = 10_000


@app.command()
def demo() -> None:
    """Solve the paper's XOR problem, a real table and a simulated dig site."""
    from compose.cli.dig_demo import run as dig_a_site

    say("1. The XOR problem of Bauckhage et al.", bold=True)
    _solve_xor()
    say("\n2. A real table: the Wisconsin breast cancer biopsies, bundled with scikit-learn", bold=True)
    _fit_biopsies()
    say("\n3. A simulated ordnance site", bold=True)
    dig_a_site()
    say("\nNext, try a table of your own: compose fit TABLE --target COLUMN")


def _solve_xor() -> None:
    import numpy as np

    from compose.agents.mcts import MCTS
    from compose.envs.tasks import xor_data, xor_game
    from compose.primitives.builtin import paper
    from compose.primitives.expression import Apply, evaluate, nodes
    from compose.primitives.formula import to_text
    from compose.primitives.library import Library

    say("Four clusters of points x, labelled +1 where the signs of the two coordinates differ.")
    say(f"Each move applies one of the paper's {len(Library(paper))} functions. MCTS plays.")
    with progress("Searching"):
        game = xor_game()
        tree = MCTS().play(game, np.random.default_rng(0))
    tried, chains = game.candidates, _perfect_chains(game, tree)
    points, labels = xor_data(_FRESH_POINTS, seed=1)
    steps = [[node.primitive for node in nodes(chain) if isinstance(node, Apply)] for chain in chains]
    say(f"\nChains that are right on every training point, after trying {tried:,}", bold=True)
    say_table(
        ["chain", "moves", f"right on {_FRESH_POINTS:,} fresh points"],
        [
            (to_text(chain), len(moves), f"{np.mean(evaluate(chain, {'x': points}, {}) == labels):.1%}")
            for chain, moves in zip(chains, steps, strict=True)
        ],
        "lrr",
    )
    say()
    used = {function.name: function.doc for moves in steps for function in moves}
    say_table(["", ""], sorted(used.items(), key=lambda item: int(item[0][1:])))


def _perfect_chains(game: "Game", root: "Node") -> list["Expression"]:
    """The shortest solutions one move from the tree, which itself keeps one chain of each output."""
    chains: list[Expression] = []
    level = [root]
    while level and len(chains) < _CHAINS_SHOWN:
        for node in level:
            if game.gain(node.state) < game.full_score - 1e-9:
                moves = game.moves(node.state)
                states = (game.play(node.state, moves[index]) for index in range(len(moves)))
                chains += [s.current for s in states if s.current and game.gain(s) > game.full_score - 1e-9]
        level = [child for node in level for child in node.children]
    return chains[:_CHAINS_SHOWN]


def _fit_biopsies() -> None:
    from sklearn.datasets import load_breast_cancer

    from compose.cli.study import Study
    from compose.cli.summary import say_fit
    from compose.fit.metrics import CutoffRule
    from compose.fit.search import Settings

    biopsies = load_breast_cancer(as_frame=True)
    table = biopsies.data.assign(diagnosis=biopsies.target_names[biopsies.target])
    study = Study.of(table, "diagnosis", positive="malignant")
    _, result = study.run(Settings(), study.folds(5, seed=0), CutoffRule())
    say_fit(result)
