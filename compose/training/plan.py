"""What a run is to do. The same plan gives the same agent."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compose.agents.saved import Method, SavedAgent, Solution
from compose.agents.solutions import anonymous, read_formula, shapes_in
from compose.envs.dreams import FEWEST_ROWS, PlantedTasks
from compose.envs.game import Game
from compose.envs.infer import vector_columns, with_recordings
from compose.envs.planted import Task
from compose.envs.scoring.finalists import core
from compose.envs.simulated import LENGTH
from compose.envs.sources import Source as Tasks
from compose.envs.sources import Table, task_source
from compose.envs.tasks import task_game
from compose.files import StrPath
from compose.model import Model
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Expression, nodes, summands
from compose.primitives.library import Library, Source
from compose.primitives.schema import Vectors, as_frame, match_name

DEFAULT_STEPS = {"guide": 196_608, "q": 32_768, "dqn": 32_768, "ppo": 32_768}
_STAGE_STEPS = {"guide": (4096, 32_768), "q": (512, 4096), "dqn": (512, 4096), "ppo": (512, 4096)}
_MAX_STEPS = 10**8


@dataclass(frozen=True, eq=False)
class Plan:
    """The settings of a run. With no table, suite, formula or model, it plants the library's own formulas.

    Args:
        agent: "guide" to give MCTS a grammar; "q", "dqn" or "ppo" to play alone.
        steps: Moves played, or for a guide milliseconds of counted work. By default a few minutes' worth.
        tables: Pairs (X, y) to practise on. A third item holds that table's own `vectors` and `columns`.
        vectors, columns: As in a fit. Each applies to the tables that have its columns.
        formulas, models: Terms that a guide is to learn from. A model is a `Model` or its file.
        unlabelled: Tables in which to plant formulas.
        suite: The name of a suite of simulated tasks, or several.
        start: An earlier agent's file or folder, to go on from.
    """

    agent: Method = "guide"
    steps: int | None = None
    seed: int = 0
    tables: Sequence[Table] | None = None
    primitives: Source = "arithmetic"
    vectors: Vectors | None = None
    columns: Mapping[str, Any] | None = None
    formulas: Sequence[str] = ()
    models: Sequence[Model | StrPath] = ()
    unlabelled: Sequence[Any] = ()
    suite: str | Sequence[str] | None = None
    start: StrPath | None = None

    def __post_init__(self) -> None:
        if self.agent not in DEFAULT_STEPS:
            raise ComposeError(f"Cannot train {self.agent!r}. Choose from {', '.join(DEFAULT_STEPS)}.")
        if self.steps is not None and not (isinstance(self.steps, int) and 1 <= self.steps <= _MAX_STEPS):
            raise ComposeError(f"steps must be a whole number from 1 to {_MAX_STEPS:,}, not {self.steps!r}.")
        if not (isinstance(self.seed, int) and self.seed >= 0):
            raise ComposeError(f"seed must be a whole number from 0, not {self.seed!r}.")
        for name in ("formulas", "models", "unlabelled"):
            if not isinstance(getattr(self, name), list | tuple):
                raise ComposeError(f"{name} is a list, even of one.")
        if (self.tables is not None) + bool(self.unlabelled) + bool(self.suite) > 1:
            raise ComposeError("Train on labelled tables, unlabelled tables or a suite: only one of them.")
        if (self.formulas or self.models) and self.agent != "guide":
            raise ComposeError(f"Only a guide learns from formulas and models, not {self.agent!r}.")

    @property
    def subject(self) -> str:
        """What the tasks are."""
        if self.tables is not None:
            return "your tables"
        if self.suite:
            return "simulated tasks"
        if (self.formulas or self.models) and not self.unlabelled:
            return "your formulas"
        own = self.unlabelled or not all(spec.general for spec in self.library.primitives.values())
        return "planted formulas" if own else "simulated rules"

    @cached_property
    def stages(self) -> list[int]:
        """The steps of each stage. They grow, so that a short run has a learning curve too, and they do not
        depend on the total, so that a longer run begins as a shorter one.
        """
        (least, most), sizes = _STAGE_STEPS[self.agent], []
        done, wanted = 0, 1 if self.subject == "your formulas" else self.steps or DEFAULT_STEPS[self.agent]
        while done < wanted:
            sizes.append(min(max(2 ** (done.bit_length() - 2), least), most) if done else least)
            done += sizes[-1]
        return sizes

    @cached_property
    def library(self) -> Library:
        """A suite brings its own."""
        if not self.suite:
            return Library(self.primitives)
        names = [self.suite] if isinstance(self.suite, str) else self.suite
        firsts = (task_source(suite=name).task(0) for name in names)
        return Library([task.settings.get("primitives", self.primitives) for task in firsts])

    def source(self, held_out: bool) -> Tasks:
        if self.subject == "planted formulas":
            return Tasks(PlantedTasks(self.library, self._unlabelled, held_out))
        return task_source(self._tables, self.suite, held_out)

    def settings(self, task: Task) -> dict[str, Any]:
        """Of a fit on the task."""
        return {"primitives": self.library, **task.settings}

    def game(self, task: Task) -> Game:
        return task_game(task, primitives=self.library)

    @cached_property
    def earlier(self) -> SavedAgent | None:
        if self.start is None:
            return None
        agent = SavedAgent.load(self.start)
        if agent.method != self.agent:
            raise ComposeError(
                f"{self.start} holds a {agent.method!r} agent, so {self.agent!r} cannot start from it."
            )
        if self.agent == "guide" and not agent.solutions:
            raise ComposeError(f"{self.start} holds no solution to start from. Train a new guide instead.")
        return agent

    @cached_property
    def taught(self) -> list[Solution]:
        """What a guide knows before its first search."""
        known = [
            solution.model_copy(update={"source": f"earlier {solution.source}"})
            for solution in (self.earlier.solutions if self.earlier else ())
        ]
        for source, terms, width in self._given():
            # A long sum holds many terms that only trim it.
            weight, terms = min(2 / max(len(terms), 1), 1), [core(term) for term in terms]
            known += [
                Solution(source=source, formula=anonymous(term), width=width, weight=weight)
                for term in terms
                if isinstance(term, Apply)
            ]
        if self.subject == "your formulas" and not known:
            raise ComposeError("These formulas and models call no primitive, so there is nothing to learn.")
        return known

    def _given(self) -> Iterator[tuple[str, list[Expression], int]]:
        for number, text in enumerate(self.formulas, 1):
            terms = summands(read_formula(text, self.library))
            width = self._width() if "vector" in shapes_in(text, self.library).values() else 0
            yield f"formula {number}", terms, width
        for number, given in enumerate(self.models, 1):
            model = Model.load(given, self.library) if isinstance(given, str | os.PathLike) else given
            model = getattr(model, "model_", model)
            terms = [
                term
                for program in model.programs
                for term in program.expressions
                if not any(isinstance(node, Apply) and node.primitive.parent for node in nodes(term))
            ]  # a shape that was learnt from one table's rows says nothing of the next
            calls = {
                n.primitive.name for n in nodes(*terms) if isinstance(n, Apply) and not n.primitive.general
            }
            if missing := calls - {*self.library}:
                raise ComposeError(
                    f"Model {number} calls {min(missing)!r}. Add its library to the primitives."
                )
            widths = [field.width for field in model.schema.fields if field.role == "vector"]
            yield f"model {number}", terms, max(widths, default=0)

    def _width(self) -> int:
        """Of the vectors that typed formulas are meant for: those of the tasks, or a recording's."""
        if self.subject == "your formulas":
            return LENGTH
        return max(self.game(self.source(False).task(0)).grammar.widths, default=LENGTH)

    @cached_property
    def _tables(self) -> list[Table] | None:
        if self.tables is None:
            return None
        task_source(self.tables)  # checks their form
        prepared = self._prepared([(table[0], *table[2:]) for table in self.tables])
        return [(frame, table[1], own) for table, (frame, own) in zip(self.tables, prepared, strict=True)]

    @cached_property
    def _unlabelled(self) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
        prepared = self._prepared(
            [table if isinstance(table, tuple) else (table,) for table in self.unlabelled]
        )
        if any(len(frame) < FEWEST_ROWS for frame, _ in prepared):
            raise ComposeError(f"An unlabelled table needs at least {FEWEST_ROWS} rows.")
        return prepared

    def _prepared(self, tables: Sequence[Sequence[Any]]) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
        """Each table with the statements that concern it."""
        frames = [as_frame(table[0]) for table in tables]
        names = [frame.columns.tolist() for frame in frames]
        vectors = where_they_apply(
            self.vectors, names, lambda name, v, known: vector_columns(known, {name: v})
        )
        names = [[*own, *known] for own, known in zip(vectors, names, strict=True)]
        columns = where_they_apply(self.columns, names, lambda name, _, known: match_name(name, known))
        prepared = []
        for frame, table, *shared in zip(frames, tables, vectors, columns, strict=True):
            own = dict(*filter(None, table[1:]))
            settings = {
                key: {**common, **(own.get(key) or {})}
                for key, common in zip(("vectors", "columns"), shared, strict=True)
            }
            prepared.append((with_recordings(frame, settings["columns"], self.library), settings))
        return prepared

    def describe(self) -> dict[str, Any]:
        """The plan in plain values, but for its length. Of what the user gave they hold only digests."""
        library, start = self.library, self.earlier
        tables = [*(self.tables or ()), *(t if isinstance(t, tuple) else (t,) for t in self.unlabelled)]
        return {
            "agent": self.agent,
            "seed": self.seed,
            "subject": self.subject,
            "suite": [self.suite] if isinstance(self.suite, str) else [*(self.suite or ())],
            "tables": [_table_digest(*table) for table in tables],
            "primitives": list(dict.fromkeys(library.origins.get(name, name) for name in library)),
            "columns": _digest(repr((self.vectors or {}, self.columns or {})).encode()),
            "formulas": _digest(repr([*self.taught] if self.agent == "guide" else []).encode()),
            "start": start and _digest(start.to_bytes()),
        }


def where_they_apply(
    statements: Mapping[str, Any] | None, tables: Sequence[Any], check: Callable[[str, Any, Any], object]
) -> list[dict[str, Any]]:
    """For each table, the statements that pass the check on it. One that passes on none raises its error."""
    found: list[dict[str, Any]] = [{} for _ in tables]
    for name, statement in (statements or {}).items():
        errors = []
        for own, table in zip(found, tables, strict=True):
            try:
                check(name, statement, table)
                own[name] = statement
            except ComposeError as error:
                errors.append(error)
        if len(errors) == len(tables):
            raise errors[0]
    return found


def _table_digest(X: Any, *rest: Any) -> str:
    def content(part: Any) -> bytes:
        if part is None or isinstance(part, Mapping):
            return repr(part).encode()
        values = np.asarray(part)
        if values.dtype != object:
            return values.tobytes()
        return b"\0".join(content(cell) if np.ndim(cell) else repr(cell).encode() for cell in values.flat)

    frame = as_frame(X)
    parts = [*(column for _, column in frame.items()), *rest]
    return f"{len(frame)} rows, {frame.shape[1]} columns, {_digest(b''.join(map(content, parts)))}"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
