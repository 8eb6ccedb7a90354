"""Tasks for a library that has no labels yet: its own formulas, planted in real or simulated rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from compose.envs import simulated
from compose.envs.board import Board
from compose.envs.grammar import Grammar
from compose.envs.planted import Goal, Task, renamed
from compose.envs.problem import Problem
from compose.envs.scoring.bank import Bank
from compose.envs.stock import leaves
from compose.envs.traits import reads_vectors
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Expression, input_names, nodes
from compose.primitives.formula import to_text
from compose.primitives.kinds import Array
from compose.primitives.library import Library
from compose.primitives.probe import quietly

FEWEST_ROWS = 30
_ROWS = 300  # of one task, half of them for its test
_DRAWS = 6  # formulas, of which the one that parts the rows most clearly is planted
_TRIES = 100
_GOAL = Goal(auc=0.97)


@dataclass(frozen=True)
class PlantedTasks:
    """Formulas drawn from the grammar, planted in the unlabelled tables in turn, or in simulated ones.

    Args:
        tables: Each with its settings, such as `vectors`.
    """

    library: Library
    tables: Sequence[tuple[pd.DataFrame, Mapping[str, Any]]] = ()
    held_out: bool = False

    def __call__(self, number: int) -> Task:
        rng = np.random.default_rng([number, self.held_out])
        if self.tables:
            frame, settings = self.tables[number % len(self.tables)]
            frame = frame.iloc[rng.permutation(len(frame))[:_ROWS]]
        else:
            vectors = any(map(reads_vectors, self.library.primitives.values()))
            frame, settings = _simulated(["x", "y"] * vectors, [] if vectors else list("abcdef"), rng)
        board = _board(frame, self.library, settings)
        bank, drawn = Bank(board, leaves(board)[:12]), []
        for _ in range(_TRIES):
            with quietly(), suppress(ComposeError):  # a setting may not suit the width that a chain reaches
                if (formula := _draw(bank, rng)) and (parted := _parted(board.problem.exact([formula])[0])):
                    drawn.append((parted[0], formula, parted[1]))
            if len(drawn) == _DRAWS:
                break
        if not drawn:
            raise ComposeError("No formula of this library varies from row to row of the table.")
        _, formula, labels = max(drawn, key=lambda each: each[0])
        return _task(f"planted {number}", frame, labels, formula, settings)


def planted_formula(name: str, formula: Expression, library: Library, number: int) -> Task | None:
    """A given formula, planted in simulated rows. None if it is undefined or constant on them."""
    vectors = {
        argument.name
        for node in nodes(formula)
        if isinstance(node, Apply)
        for slot, argument in zip(node.primitive.arguments, node.arguments, strict=True)
        if getattr(slot, "shape", "") == "vector" and hasattr(argument, "name")
    }
    names = {old: f"input{place}" for place, old in enumerate(input_names(formula))}
    scalars = [new for old, new in names.items() if old not in vectors]
    scalars += [f"other{place}" for place in range(4 * bool(scalars))]
    frame, settings = _simulated(
        sorted(map(names.__getitem__, vectors)), scalars, np.random.default_rng(number)
    )
    formula = renamed(formula, names)
    with quietly():
        parted = _parted(_board(frame, library, settings).problem.exact([formula])[0])
    return _task(name, frame, parted[1], formula, settings) if parted else None


def _simulated(
    vectors: Sequence[str], scalars: Sequence[str], rng: np.random.Generator
) -> tuple[pd.DataFrame, dict[str, Any]]:
    parts = [pd.DataFrame(rng.uniform(0.5, 5, (_ROWS, len(scalars))), columns=list(scalars))]
    for name in vectors:
        table = simulated.recordings(str(rng.choice(list(simulated.FAMILIES))), _ROWS, rng)[0]
        parts.append(pd.DataFrame(rng.permutation(table.to_numpy())).add_prefix(f"{name}_"))
    return pd.concat(parts, axis=1), {"vectors": {name: f"{name}_*" for name in vectors}}


def _board(frame: pd.DataFrame, library: Library, settings: Mapping[str, Any]) -> Board:
    problem = Problem.from_table(frame, np.arange(len(frame)) % 2, library, **settings)
    return Board(problem, Grammar(problem.schema, library))


def _draw(bank: Bank, rng: np.random.Generator) -> Expression | None:
    """Two to four moves by the grammar's odds. From a vector, the last is its reduction."""
    grammar = bank.grammar
    starts = [leaf for leaf in bank.operands if grammar.kind(leaf).width] or bank.operands
    if not starts:
        return None
    current = starts[rng.integers(len(starts))]
    for left in range(rng.integers(1, 4), -1, -1):
        width = grammar.kind(current).width
        calls = [
            call
            for call in bank.calls(current)
            if not width or call.settings in grammar.coarse(call.primitive, width)
        ]
        stays = [call for call in calls if (call.primitive.result.shape == "vector") == bool(width and left)]
        if not (calls := stays or calls):
            break
        odds = np.exp([-grammar.move_charge(call.primitive, current) for call in calls])
        call = calls[rng.choice(len(calls), p=odds / odds.sum())]
        current = call.build(current, int(rng.integers(len(call.charges))))
    return None if grammar.kind(current).width or not isinstance(current, Apply) else current


def _parted(values: Array) -> tuple[float, Array] | None:
    """The share of the variance between the two groups of the best cut in the middle half, and the groups.

    Where a table holds two kinds of rows, a formula that tells them apart has a high share.
    """
    if not (np.isfinite(values).all() and values.std() > 1e-9 * np.abs(values).max()):
        return None
    ordered, sizes = np.sort((values - values.mean()) / values.std()), np.arange(1, len(values))
    shares = ordered.cumsum()[:-1] ** 2 / (sizes * (len(values) - sizes))
    shares *= (np.diff(ordered) > 1e-6) & (np.abs(sizes / len(values) - 0.5) <= 0.25)
    cut = int(shares.argmax())
    return (float(shares[cut]), 1 * (values > np.sort(values)[cut])) if shares[cut] else None


def _task(
    name: str, frame: pd.DataFrame, labels: Array, formula: Expression, settings: Mapping[str, Any]
) -> Task:
    order = labels.argsort(kind="stable")
    train, test = np.sort(order[::2]), np.sort(order[1::2])
    parts = frame.iloc[train], labels[train], frame.iloc[test], labels[test]
    return Task(name, *parts, formula.size, to_text(formula), _GOAL, settings)
