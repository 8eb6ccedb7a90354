"""Ready-made games: the paper's XOR problem, and any table."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from compose.envs.board import Board
from compose.envs.game import Game
from compose.envs.grammar import Grammar
from compose.envs.moves import State
from compose.envs.paper import PaperGame
from compose.envs.planted import Task
from compose.envs.prior import Prior
from compose.envs.problem import Problem
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.primitives.library import Library, Source
from compose.primitives.program import Inputs
from compose.primitives.schema import Vectors

XOR_MOVES = 6


def xor_data(rows: int = 200, seed: int = 0) -> tuple[Array, Array]:
    """Four clusters at (±1, ±1) with noise of 0.2, labelled +1 where the signs differ and else -1."""
    corners = np.resize([[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]], (rows, 2))
    return corners + np.random.default_rng(seed).normal(0, 0.2, (rows, 2)), -corners.prod(axis=1).astype(int)


def table_game(
    X: Any,
    y: Any,
    primitives: Source = "arithmetic",
    vectors: Vectors | None = None,
    columns: Mapping[str, Any] | None = None,
    objective: str = "log_loss",
    max_moves: int = 12,
    budget: float = inf,
    seed: int = 0,
    primitive_costs: Mapping[str, float] | None = None,
    forbid: Sequence[str] | None = None,
    prior: Prior | None = None,
) -> Game:
    """A game on a table with two classes. A long table is sampled."""
    if objective not in ("log_loss", "paper"):
        raise ComposeError(f"There is no objective {objective!r}. Choose from log_loss, paper.")
    library = Library(primitives)
    problem = Problem.from_table(X, y, library, vectors, columns).sample(
        Board.ROWS, np.random.default_rng(seed)
    )
    board = Board(problem, Grammar(problem.schema, library, (), primitive_costs, forbid, prior))
    return (PaperGame if objective == "paper" else Game)(board, budget, max_moves=max_moves)


def task_game(task: Task, **settings: Any) -> Game:
    """The task's own settings go before those given."""
    return table_game(task.X, task.y, **settings | dict(task.settings))


class Judge:
    """Scores the programs of one game on its task's test rows."""

    def __init__(self, task: Task, game: Game) -> None:
        self._task, self._game = task, game
        self._results: dict[object, dict[str, Any]] = {}

    def __call__(self, state: State) -> dict[str, Any]:
        if (key := (state.kept, state.current)) not in self._results:
            program, rows = self._game.program(state), len(self._task.y_test)
            log_odds = program.evaluate(self._inputs) if program.terms else np.zeros(rows)
            self._results[key] = self._task.judged(log_odds)
        return self._results[key]

    @cached_property
    def _inputs(self) -> Inputs:
        return self._game.grammar.schema.read(self._task.X_test)


def xor_game(seed: int = 0, objective: str = "paper", budget: float = inf) -> Game:
    """The paper's game: chains of the 19 functions of Table 1 on the vector `x`."""
    return table_game(*xor_data(seed=seed), "paper", {"x": "x*"}, None, objective, XOR_MOVES, budget)
