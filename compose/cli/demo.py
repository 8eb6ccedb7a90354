"""`compose demo`: the paper's problem, a pipeline on recordings, a real table, and a simulated dig site."""

import typer

from compose.cli.options import progress, say, say_table

app = typer.Typer()

_FRESH_RECORDINGS = 600
_FRESH_POINTS = 10_000


@app.command()
def demo() -> None:
    """Solve the paper's XOR problem, find a pipeline, fit a real table and dig a simulated site."""
    from compose.cli.dig_demo import run as dig_a_site

    say("1. The XOR problem of Bauckhage et al.", bold=True)
    _solve_xor()
    say("\n2. A pipeline, found in recordings of a machine", bold=True)
    _find_a_pipeline()
    say("\n3. A real table: the Wisconsin breast cancer biopsies, bundled with scikit-learn", bold=True)
    _fit_biopsies()
    say("\n4. A simulated ordnance site", bold=True)
    dig_a_site()
    say("\nNext, try a table of your own: compose fit TABLE --target COLUMN")


def _solve_xor() -> None:
    import numpy as np

    from compose.agents.mcts import MCTS
    from compose.envs.moves import State
    from compose.envs.tasks import xor_data, xor_game
    from compose.primitives.builtin import paper
    from compose.primitives.expression import Apply, evaluate, nodes
    from compose.primitives.formula import to_text
    from compose.primitives.library import Library

    say("Four clusters of points x, labelled +1 where the signs of the two coordinates differ.")
    say(f"Each move applies one of the paper's {len(Library(paper))} functions. MCTS plays.")
    with progress("Searching"):
        game = xor_game()
        MCTS().play(game, np.random.default_rng(0))
    tried, best = game.candidates, game.pool.best(8)
    chains = [entry.expression for entry in best if game.gain(State((), entry.expression, 0)) > 1 - 1e-9]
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


def _find_a_pipeline() -> None:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.metrics import roc_auc_score

    from compose import ComposeClassifier
    from compose.cli import bearings

    (X, y), (X_test, y_test) = (
        bearings.recordings(100, seed=0),
        bearings.recordings(_FRESH_RECORDINGS, seed=1),
    )
    say("100 simulated recordings. In half, one band throbs at a fault's rate; a louder band throbs in all.")
    say(f"The moves are an engineer's functions: {', '.join(bearings.NAMES)}.")
    with progress("Searching"):
        found = ComposeClassifier(["arithmetic", bearings], vectors={"x": "x*"}).fit(X, y)
        forest = RandomForestClassifier(300, random_state=0).fit(X, y)
    say(f"\nlog-odds(fault) = {found.program_}\n")
    learners = {"Compose": found, "Random forest on the samples": forest}
    say_table(
        ["", f"AUC on {_FRESH_RECORDINGS} fresh recordings"],
        [
            (name, f"{roc_auc_score(y_test, each.predict_proba(X_test)[:, 1]):.2f}")
            for name, each in learners.items()
        ],
        "lr",
    )


def _fit_biopsies() -> None:
    from sklearn.datasets import load_breast_cancer

    from compose.cli.fit import run_with_bars
    from compose.cli.summary import say_fit
    from compose.study import Study

    biopsies = load_breast_cancer(as_frame=True)
    table = biopsies.data.assign(diagnosis=biopsies.target_names[biopsies.target])
    say_fit(run_with_bars(Study(table, "diagnosis", positive="malignant")).report)
