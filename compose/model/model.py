"""A fitted model: everything that prediction needs, with neither numba nor scikit-learn."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compose.files import write_atomic
from compose.model.frontier import Frontier
from compose.primitives.expression import Apply, Expression, evaluate
from compose.primitives.formula import to_text
from compose.primitives.kinds import Array
from compose.primitives.library import Library, Source
from compose.primitives.probe import quietly
from compose.primitives.program import Inputs, Program
from compose.primitives.schema import Schema, as_frame

UNDEFINED_RULE = "A term that is undefined for a row adds its training average, and the row is marked."


@dataclass(frozen=True, eq=False)
class Model:
    """With two classes there is one program, the log-odds of the last; with more, one for each class."""

    classes: Array
    programs: tuple[Program, ...]
    frontiers: tuple[Frontier, ...]
    schema: Schema
    library: Library
    target: str = "target"
    cutoff: float = 0.5  # with two classes, the probability above which the last is predicted
    facts: Mapping[str, Any] = field(default_factory=dict)  # JSON notes that travel with the model

    @cached_property
    def used(self) -> Schema:
        """The part of the schema that the programs read."""
        return self.schema.only({name for program in self.programs for name in program.input_names})

    @property
    def columns_used(self) -> list[str]:
        return self.used.columns

    @property
    def outcomes(self) -> list[Any]:
        """The class whose log-odds each program gives."""
        return self.classes[-len(self.programs) :].tolist()

    def inputs(self, table: Any) -> Inputs:
        """The inputs as the formula sees them, with gaps filled."""
        return self.used.read(as_frame(table))

    def decision_function(self, table: Any) -> Array:
        inputs = self.inputs(table)
        log_odds = [program.evaluate(inputs) for program in self.programs]
        return log_odds[0] if len(log_odds) == 1 else np.column_stack(log_odds)

    def predict_proba(self, table: Any) -> Array:
        """(rows, classes). With more than two classes, each program's probability over their sum."""
        log_odds = self.decision_function(table)
        if log_odds.ndim == 1:
            both = np.stack([log_odds, -log_odds])
            with quietly():
                np.exp(both, out=both)
            both += 1
            return np.reciprocal(both, out=both).T
        logs = -np.logaddexp(0, -np.clip(log_odds, -1e300, None))
        odds = np.exp(logs - logs.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def predict(self, table: Any) -> Array:
        probability = self.predict_proba(table)
        if len(self.classes) == 2:
            return self.classes[(probability[:, 1] > self.cutoff).astype(np.intp)]
        return self.classes[probability.argmax(axis=1)]

    def marks(self, table: Any) -> list[str]:
        """For each row: why its prediction needs care, or ""."""
        frame = as_frame(table)
        inputs, cautions = self.inputs(frame), self.used.cautions(frame)
        for program in self.programs:
            undefined = zip(program.expressions, program.undefined(inputs).T, strict=True)
            cautions += [(f"{to_text(expression)} is undefined", rows) for expression, rows in undefined]
        marks = np.full(len(frame), "", dtype=object)
        for text, rows in dict(cautions).items():
            marks[rows] = [f"{mark}; {text}" if mark else text for mark in marks[rows]]
        return marks.tolist()

    def trace(self, table: Any) -> pd.DataFrame:
        """For each row: every input and intermediate value, each term's share, the result and any mark."""
        frame = as_frame(table)
        inputs = self.inputs(frame)
        steps: dict[str, Any] = dict(inputs)
        seen: dict[Expression, Array] = {}
        with quietly():
            for program in self.programs:
                for expression in program.expressions:
                    evaluate(expression, inputs, seen)
        steps |= {to_text(node): values for node, values in seen.items() if isinstance(node, Apply)}
        steps = {name: list(values) if values.ndim == 2 else values for name, values in steps.items()}
        probability = self.predict_proba(frame)[:, -len(self.programs) :]
        results: list[tuple[str, Any]] = []
        for index, (outcome, program) in enumerate(zip(self.outcomes, self.programs, strict=True)):
            suffix = f" [{outcome}]" if len(self.programs) > 1 else ""
            shares = zip(program.terms, program.shares(inputs).T, strict=True)
            results.append((f"intercept{suffix}", program.intercept))
            results += [(f"share of {term}{suffix}", share) for term, share in shares]
            results += [
                (f"log-odds{suffix}", program.evaluate(inputs)),
                (f"probability{suffix}", probability[:, index]),
            ]
        named = dict([*results, ("marks", self.marks(frame))])
        steps = {f"input {name}" if name in named else name: values for name, values in steps.items()}
        return pd.DataFrame(steps | named, index=frame.index)

    def legend(self) -> dict[str, str]:
        """The rules that are not arithmetic, for each input that has any."""
        return {field.name: "; ".join(field.rules()) for field in self.used.fields if field.rules()}

    def describe(self, width: int = 100) -> str:
        """The formula, broken between terms, with its legend."""
        lines = []
        for outcome, program in zip(self.outcomes, self.programs, strict=True):
            lines.append(f"log-odds({self.target} = {outcome}) =")
            for piece in program.pieces():
                if len(lines[-1]) + len(piece) >= width:
                    lines.append("   ")
                lines[-1] += f" {piece}"
        if not any(program.terms for program in self.programs):
            return "\n".join([*lines, "  Nothing was found that predicts better than chance."])
        legend = self.legend()
        margin = max(map(len, legend), default=0)
        return "\n".join(
            [*lines, *(f"  {name:{margin}}  {rule}" for name, rule in legend.items()), f"  {UNDEFINED_RULE}"]
        )

    def select(self, size: int) -> Model:
        """The model that uses each frontier's longest program of at most `size` nodes."""
        programs = tuple(frontier.within(size) for frontier in self.frontiers)
        return (
            self
            if programs == self.programs
            else replace(self, programs=programs, facts=self.lasting_facts())
        )

    def lasting_facts(self, names: Sequence[str] = ("columns", "support", "luck")) -> dict[str, Any]:
        """The facts that still hold for another program. Scores do not."""
        return {name: self.facts[name] for name in names if name in self.facts}

    def to_json(self) -> str:
        from compose.model.file import dump

        return dump(self)

    @staticmethod
    def from_json(text: str | bytes, primitives: Source = (), origin: str = "The model") -> Model:
        from compose.model.file import restore

        return Model(*restore(text, Library(primitives), origin))

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomic(Path(path), self.to_json().encode())

    @staticmethod
    def load(path: str | os.PathLike[str], primitives: Source = ()) -> Model:
        """Open a saved model. The user's own primitives must be given again: the file holds no code."""
        from compose.model.file import MAX_BYTES

        with open(path, "rb") as file:
            return Model.from_json(file.read(MAX_BYTES + 1), primitives, str(path))
