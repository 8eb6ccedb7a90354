"""Where tasks come from. A source gives the same task for the same number."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from compose.envs.planted import Task, planted_task
from compose.envs.suites import SIZE, SUITES, suite_task
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Array
from compose.primitives.schema import as_frame

Table = Sequence[Any]  # X, y, and perhaps its own settings, such as {"vectors": ...}

ENDLESS = 2**31
MANY_TABLES = 8  # from which on whole tables are held out, not rows
_ROWS = 200
_TEST_ROWS = 2000
_FEWEST = 12  # of a class: three to fit and to test on when a third is held out, with one to spare


class Source(NamedTuple):
    task: Callable[[int], Task]
    size: int = ENDLESS


def task_source(
    tables: Sequence[Table] | None = None, suite: str | Sequence[str] | None = None, held_out: bool = False
) -> Source:
    """The user's tables, one or more suites in turns, or generated rules."""
    if tables is not None and suite:
        raise ComposeError("Tasks come from tables or from a suite, not from both.")
    if tables is not None:
        return Source(TableTasks(tables, held_out))
    names = [suite] if isinstance(suite, str) else list(suite or ["rules"])
    if unknown := [name for name in names if name not in ("rules", *SUITES)]:
        raise ComposeError(f"There is no suite {unknown[0]!r}. Choose from rules, {', '.join(SUITES)}.")
    fixed = held_out and len(names) == 1 and names[0] in SUITES
    return Source(partial(_of_suites, names, held_out), SIZE * len(SUITES[names[0]]) if fixed else ENDLESS)


def _of_suites(names: list[str], held_out: bool, number: int) -> Task:
    number, turn = divmod(number, len(names))
    if names[turn] == "rules":
        return planted_task(np.random.default_rng([number, held_out]), held_out)
    return suite_task(names[turn], number, held_out)


class _Part(NamedTuple):
    name: str
    frame: pd.DataFrame
    codes: Array  # each row's class
    usable: Array  # the classes with rows enough
    settings: Mapping[str, Any]


class TableTasks:
    """Tasks from the user's tables in turn: some rows of one, with one class against the rest.

    A quarter of many tables is held out, or else a third of each one's rows. Training never sees those, and
    evaluation sees nothing else.
    """

    def __init__(self, tables: Sequence[Table], held_out: bool = False) -> None:
        if not len(tables) or not all(isinstance(t, tuple | list) and len(t) in (2, 3) for t in tables):
            raise ComposeError("tables is a list of pairs, such as [(X, y)].")
        parts = [_part(f"table {number + 1}", *table) for number, table in enumerate(tables)]
        if len(parts) < MANY_TABLES:
            self.parts = [_rows_of(part, held_out) for part in parts]
        else:
            # One of each four neighbours, at random: tables of one sort may come together, or in turns.
            fours = np.random.default_rng(0).permuted(np.tile(np.arange(4), (len(parts) // 4, 1)), axis=1)
            held = set(np.flatnonzero(fours == 0).tolist())
            self.parts = [part for number, part in enumerate(parts) if (number in held) == held_out]

    def __call__(self, number: int, rows: int | None = None) -> Task:
        """With `rows`, up to that many are all for learning, and none is left for a test."""
        name, frame, codes, usable, settings = self.parts[number % len(self.parts)]
        rng = np.random.default_rng(number)
        event = usable[-1 if len(usable) == 2 else number // len(self.parts) % len(usable)]
        truth, share = codes == event, min(1, rows / len(frame)) if rows else min(0.7, _ROWS / len(frame))
        sides = [rng.permutation(np.flatnonzero(truth == side)) for side in (False, True)]
        cuts = [max(int(share * len(side)), min(10, len(side) // 2)) for side in sides]
        train = np.sort(np.concatenate([side[:cut] for side, cut in zip(sides, cuts, strict=True)]))
        test = np.concatenate([side[cut:][:_TEST_ROWS] for side, cut in zip(sides, cuts, strict=True)])
        name += f", class {event + 1}" * (len(usable) > 2)
        parts = frame.iloc[train], 1 * truth[train], frame.iloc[test], 1 * truth[test]
        return Task(name, *parts, settings=settings)


def _part(name: str, X: Any, y: Any, settings: Any = None) -> _Part:
    frame, codes = as_frame(X), pd.factorize(np.ravel(y), sort=True)[0]
    if not isinstance(settings := settings or {}, Mapping) or not settings.keys() <= {"vectors", "columns"}:
        raise ComposeError(f"The settings of {name} are a mapping with the keys 'vectors' and 'columns'.")
    if len(codes) != len(frame) or (codes < 0).any():
        raise ComposeError(f"Give one label for each of the {len(frame)} rows of {name}, with no gaps.")
    usable = np.flatnonzero(np.bincount(codes) >= _FEWEST)
    if len(usable) < 2:
        raise ComposeError(
            f"Training needs two classes with at least {_FEWEST} rows each, which {name} lacks."
        )
    return _Part(name, frame, codes, usable, settings)


def _rows_of(part: _Part, held_out: bool) -> _Part:
    shuffled = np.random.default_rng(0).permutation(len(part.codes))
    places = pd.Series(shuffled).groupby(part.codes[shuffled]).cumcount().to_numpy()
    chosen = np.sort(shuffled[(places % 3 == 0) == held_out])
    return part._replace(frame=part.frame.iloc[chosen], codes=part.codes[chosen])
