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
from compose.model.intervals import probability_interval
from compose.primitives import learnt
from compose.primitives.axes import in_units
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Expression, evaluate, nodes
from compose.primitives.formula import format_constant, to_text
from compose.primitives.kinds import Array
from compose.primitives.library import Library, Source
from compose.primitives.links import LINKS, Link
from compose.primitives.probe import quietly
from compose.primitives.program import Inputs, Program, logits
from compose.primitives.schema import Field, Schema, as_frame

UNDEFINED_RULE = "A term that is undefined for a row adds its training average, and the row is marked."
SHRUNK_RULE = "The weights are shrunk towards 0, so that they hold on new rows."
SOFTMAX_RULE = "Each class's probability is exp(its score), over the sum of these for all classes."


@dataclass(frozen=True, eq=False)
class Model:
    """Two classes have one program, the log-odds of the last. More have one each, unless ordered."""

    classes: Array
    programs: tuple[Program, ...]
    frontiers: tuple[Frontier, ...]
    schema: Schema
    library: Library
    target: str = "target"
    cutoff: float = 0.5  # with two classes, the probability above which the last is predicted
    facts: Mapping[str, Any] = field(default_factory=dict)  # JSON notes that travel with the model
    link: Link = "logit"
    complete: tuple[str, ...] = ()  # the columns that had no gap in training

    @cached_property
    def used(self) -> Schema:
        """The part of the schema that the programs read."""
        return self.schema.only({name for program in self.programs for name in program.input_names})

    @property
    def columns_used(self) -> list[str]:
        return self.used.columns

    @property
    def outcomes(self) -> list[Any]:
        """The class that each program speaks for."""
        return self.classes[-len(self.programs) :].tolist()

    @property
    def headings(self) -> list[str]:
        """The left side of each formula."""
        if self.link == "ordinal":
            return [f"score({self.target})"]
        return [f"{self._score_name}({self.target} = {outcome})" for outcome in self.outcomes]

    @property
    def _score_name(self) -> str:
        return "log-odds" if self.link == "logit" else "score"

    @property
    def has_intervals(self) -> bool:
        return all(program.uncertainty for program in self.programs)

    def inputs(self, table: Any) -> Inputs:
        """The inputs as the formula sees them, with gaps filled."""
        return self.used.read(as_frame(table))

    def decision_function(self, table: Any) -> Array:
        inputs = self.inputs(table)
        scores = [program.evaluate(inputs) for program in self.programs]
        return scores[0] if len(scores) == 1 else np.column_stack(scores)

    def _probabilities(self, inputs: Inputs) -> Array:
        return LINKS[self.link](logits(self.programs, inputs))

    def predict_proba(self, table: Any) -> Array:
        """(rows, classes)."""
        return self._probabilities(self.inputs(table)).T

    def predict_interval(self, table: Any) -> tuple[Array, Array]:
        """The lower and upper 95% limits of `predict_proba`, which allow for the search."""
        if not self.has_intervals:
            raise ComposeError("This model holds no intervals. Fit it again to get them.")
        inputs = self.inputs(table)
        with quietly():
            low, high = probability_interval(self.link, self.programs, inputs, self._probabilities(inputs))
        return low.T, high.T

    def predict(self, table: Any) -> Array:
        """Each row's class, or None for a row that is `blank`."""
        probability = self.predict_proba(table)
        chosen = probability[:, 1] > self.cutoff if len(self.classes) == 2 else probability.argmax(axis=1)
        labels, blank = self.classes[chosen.astype(np.intp)], self.blank(table)
        return np.where(blank, np.array(None), labels) if blank.any() else labels

    def blank(self, table: Any) -> Array:
        """The rows that give the formula no input at all, if training never showed it such a row."""
        frame, complete = as_frame(table), set(self.complete)
        recorded = any(field.in_cells for field in self.used.fields)  # an empty recording is refused
        rows = np.full(len(frame), not (recorded or complete.isdisjoint(self.columns_used)))
        for column in self.columns_used:
            if not rows.any():
                break
            rows &= _gaps(frame, [column])
        return rows

    def blank_marks(self) -> dict[str, list[str]]:
        """The mark for each input that training never saw blank, with the columns in which a gap earns it."""
        marks, complete = {}, set(self.complete)
        for entry in self.used.fields:
            if columns := [column for column in entry.columns if column in complete]:
                marks[f"{entry.name} has a gap" if entry.role == "vector" else f"{columns[0]} is blank"] = (
                    columns
                )
        return marks

    def marks(self, table: Any) -> list[str]:
        """For each row: why its prediction needs care, or ""."""
        frame = as_frame(table)
        inputs, cautions = self.inputs(frame), self.used.cautions(frame)
        cautions += [(text, _gaps(frame, columns)) for text, columns in self.blank_marks().items()]
        for program in self.programs:
            undefined = zip(program.expressions, program.undefined(inputs).T, strict=True)
            cautions += [(f"{to_text(expression)} is undefined", rows) for expression, rows in undefined]
        marks, codes = [""], np.zeros(len(frame), np.intp)  # each distinct mark is written once
        for text, rows in dict(cautions).items():
            places, earlier = pd.factorize(codes[rows])
            codes[rows] = len(marks) + places
            marks += [f"{marks[code]}; {text}" if code else text for code in earlier.tolist()]
        return np.array(marks, object)[codes].tolist()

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
        probability = self.predict_proba(frame).T
        probabilities = dict(zip(self.classes.tolist(), probability, strict=True))
        results: list[tuple[str, Any]] = []
        for outcome, program in zip(self.outcomes, self.programs, strict=True):
            suffix = f" [{outcome}]" if len(self.programs) > 1 else ""
            shares = zip(program.terms, program.shares(inputs).T, strict=True)
            results.append((f"intercept{suffix}", program.intercept))
            results += [(f"share of {term}{suffix}", share) for term, share in shares]
            results.append((f"{self._score_name}{suffix}", program.evaluate(inputs)))
            if self.link == "ordinal":
                results += [(f"probability [{label}]", p) for label, p in probabilities.items()]
            else:
                results.append((f"probability{suffix}", probabilities[outcome]))
        named = dict([*results, ("marks", self.marks(frame))])
        steps = {f"input {name}" if name in named else name: values for name, values in steps.items()}
        return pd.DataFrame(steps | named, index=frame.index)

    def legend(self) -> dict[str, str]:
        """The rules that are not arithmetic, for each input that has any and for each learnt shape."""
        rules = {field.name: "; ".join(field.rules()) for field in self.used.fields if field.rules()}
        calls = nodes(*(expression for program in self.programs for expression in program.expressions))
        shapes = (call.primitive for call in calls if isinstance(call, Apply) and call.primitive.parent)
        return rules | {spec.name: learnt.rule(spec) for spec in shapes}

    def notes(self) -> list[str]:
        """The legend's sentences about the whole model."""
        notes = [SOFTMAX_RULE] if self.link == "softmax" else []
        notes += [
            f"log-odds({self.target} is above {label}) = score"
            + (f" - {format_constant(cut)}" if cut else "")
            for label, cut in zip(self.classes.tolist(), self.programs[0].cuts, strict=False)
        ]
        if not any(program.terms for program in self.programs):
            return [*notes, "Nothing was found that predicts better than chance."]
        if any(program.uncertainty and program.uncertainty.shrunk for program in self.programs):
            notes.append(SHRUNK_RULE)
        return [*notes, UNDEFINED_RULE]

    def pieces(self, program: Program) -> list[str]:
        """A program's intercept and signed terms, with places on a curve in the unit of its axis."""
        terms = (replace(term, expression=in_units(term.expression, self.schema)) for term in program.terms)
        return replace(program, terms=tuple(terms)).pieces()

    def describe(self, width: int = 100) -> str:
        """The formula, broken between terms, with its legend."""
        lines = []
        for heading, program in zip(self.headings, self.programs, strict=True):
            lines.append(f"{heading} =")
            for piece in self.pieces(program):
                if len(lines[-1]) + len(piece) >= width:
                    lines.append("   ")
                lines[-1] += f" {piece}"
        legend = self.legend()
        margin = max(map(len, legend), default=0)
        rules = [f"{name:{margin}}  {rule}" for name, rule in legend.items()]
        return "\n  ".join(["\n".join(lines), *rules, *self.notes()])

    def select(self, size: int) -> Model:
        """The model that uses each frontier's longest program of at most `size` nodes."""
        programs = tuple(frontier.within(size) for frontier in self.frontiers)
        if self.link == "softmax":  # its programs only make sense beside those they were fitted with
            fits = ([point.program for point in points] for points in zip(*self.frontiers, strict=True))
            programs = tuple([fit for fit in fits if max(item.size for item in fit) <= size][-1])
        return (
            self
            if programs == self.programs
            else replace(self, programs=programs, facts=self.lasting_facts())
        )

    def lasting_facts(self, names: Sequence[str] = ("columns", "sways")) -> dict[str, Any]:
        """The facts that still hold for another program. Scores do not."""
        return {name: self.facts[name] for name in names if name in self.facts}

    def to_json(self) -> str:
        from compose.model.file import dump

        return dump(self)

    @staticmethod
    def from_json(text: str | bytes, primitives: Source = (), origin: str = "The model") -> Model:
        from compose.model.file import restore

        return Model(**restore(text, Library(primitives), origin))

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomic(Path(path), self.to_json().encode())

    @staticmethod
    def load(path: str | os.PathLike[str], primitives: Source = ()) -> Model:
        """Open a saved model. The user's own primitives must be given again: the file holds no code."""
        from compose.model.file import MAX_BYTES

        with open(path, "rb") as file:
            return Model.from_json(file.read(MAX_BYTES + 1), primitives, str(path))


def _gaps(frame: pd.DataFrame, columns: Sequence[str]) -> Array:
    """The rows with a gap in any of these columns."""
    flags = Schema(tuple(Field(f"gap{index}", (name,), "gap") for index, name in enumerate(columns)))
    return np.any(list(flags.read(frame).values()), axis=0)
