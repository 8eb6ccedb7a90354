"""The saved model: versioned JSON that holds formulas as text, and no code."""

import codecs
from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import numpy as np
import pydantic
from pydantic import BaseModel, ConfigDict, ValidationError

from compose.model.frontier import Frontier, FrontierPoint
from compose.primitives import learnt
from compose.primitives.cells import MAX_CHANNELS
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Const, Expression, evaluate, input_names, nodes
from compose.primitives.formula import parse, to_text
from compose.primitives.kinds import Array
from compose.primitives.library import BUILT_IN, Library
from compose.primitives.links import Link
from compose.primitives.probe import quietly
from compose.primitives.program import Program, Term, Uncertainty, Verdict
from compose.primitives.schema import Field, Schema

if TYPE_CHECKING:
    from compose.model.model import Model

VERSION = 2
MAX_BYTES = 50_000_000
MAX_FORMULA_CHARACTERS = 1_000_000  # over all distinct terms
_PROBE_ROWS, _PROBE_RECORDINGS = 512, 32


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


# Whatever has a default came with version 2, and the default is what version 1 meant.
class _Program(_Strict):
    intercept: float
    terms: list[tuple[float, str, float]]  # weight, formula, average
    cuts: tuple[float, ...] = ()
    verdicts: list[Verdict | None] = []
    uncertainty: Uncertainty | None = None

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> "_Program":
        lengths = list(range(1, 1 + (len(self.cuts) or 1) + len(self.terms)))
        if self.uncertainty and list(map(len, self.uncertainty.factor)) != lengths:
            raise ValueError("its uncertainty does not match its terms")
        if len(self.verdicts) not in (0, len(self.terms)) or list(self.cuts) != sorted(self.cuts):
            raise ValueError("its verdicts or cut points are out of order")
        return self


class _Point(NamedTuple):
    loss: float
    program: _Program
    expected_loss: float | None = None
    held_out_loss: float | None = None
    held_out_auc: float | None = None


class _Shape(NamedTuple):
    parent: str  # the primitive that learnt it
    channels: Annotated[int, pydantic.Field(ge=1, le=MAX_CHANNELS)]
    values: Any


class _Header(BaseModel):
    format: Literal["compose-model"]
    version: Annotated[int, pydantic.Field(ge=1)]


class _File(_Header, _Strict):
    target: str
    classes: Annotated[list[bool] | list[int] | list[float] | list[str], pydantic.Field(min_length=2)]
    cutoff: Annotated[float, pydantic.Field(ge=0, le=1)]
    programs: list[_Program]
    frontiers: list[Annotated[list[_Point], pydantic.Field(min_length=1)]]
    inputs: list[Field]
    libraries: list[str]  # built in
    primitives: list[str]  # the user's own
    behaviour: dict[str, tuple[float, float]]  # see _behaviour
    facts: dict[str, Any]
    link: Link = "logit"
    complete: tuple[str, ...] = ()
    shapes: dict[str, _Shape] = {}  # by the name under which formulas call each
    projections: list[str] = []  # parents that were linear transformers, and so need no code


def dump(model: "Model") -> str:
    def stored(program: Program) -> _Program:
        terms = [(term.weight, to_text(term.expression), term.average) for term in program.terms]
        return _Program(
            intercept=program.intercept,
            terms=terms,
            cuts=program.cuts,
            verdicts=[term.verdict for term in program.terms],
            uncertainty=program.uncertainty,
        )

    calls = _calls(model.programs, model.frontiers)
    origins, shapes = model.library.origins, [call.primitive for call in calls if call.primitive.parent]
    parents = {call.primitive.parent or call.primitive for call in calls}
    labels = model.classes.tolist()
    return _File(
        format="compose-model",
        version=VERSION,
        target=model.target,
        classes=labels if all(isinstance(label, int | float) for label in labels) else list(map(str, labels)),
        cutoff=model.cutoff,
        programs=list(map(stored, model.programs)),
        frontiers=[
            [
                _Point(p.loss, stored(p.program), p.expected_loss, p.held_out_loss, p.held_out_auc)
                for p in frontier
            ]
            for frontier in model.frontiers
        ],
        inputs=list(model.schema.fields),
        libraries=list(dict.fromkeys(origins.values())),
        primitives=sorted({spec.name for spec in parents if not learnt.is_projection(spec)} - set(origins)),
        shapes={spec.name: _Shape(*learnt.stored(spec)) for spec in shapes},
        projections=sorted(spec.name for spec in parents if learnt.is_projection(spec)),
        behaviour=_behaviour(calls, model.schema),
        facts=dict(model.facts),
        link=model.link,
        complete=model.complete,
    ).model_dump_json(indent=1)


def restore(text: str | bytes, own: Library, origin: str) -> dict[str, Any]:
    """The fields of the `Model` that the text holds."""
    file = _validate(text, origin)
    if missing := [name for name in file.primitives if name not in own]:
        raise ComposeError(
            f"{origin} uses your own primitive(s) {', '.join(missing)}. A model holds no code, so "
            "give them again, with --primitives FILE.py or primitives=[...]."
        )
    library = _with_shapes(Library([file.libraries, own]), file, origin)
    schema = Schema(tuple(file.inputs))
    parsed = _parse_terms(file, library, schema, origin)

    def program(stored: _Program) -> Program:
        terms = tuple(
            Term(weight, parsed[formula], average, verdict)
            for (weight, formula, average), verdict in zip_longest(stored.terms, stored.verdicts)
        )
        return Program(stored.intercept, terms, stored.cuts, stored.uncertainty)

    frontiers = [
        Frontier(tuple(FrontierPoint(program(p), loss, *scores) for loss, p, *scores in points))
        for points in file.frontiers
    ]
    classes = np.array(file.classes, dtype=object if isinstance(file.classes[0], str) else None)
    programs = tuple(map(program, file.programs))
    calls = _calls(programs, frontiers)
    for call, (formula, (scale, pattern)) in zip(calls, _behaviour(calls, schema).items(), strict=True):
        saved_scale, saved_pattern = file.behaviour.get(formula, (scale, pattern))
        if not (np.isclose(scale, saved_scale, rtol=1e-6, atol=0) and abs(pattern - saved_pattern) < 1e-5):
            raise ComposeError(
                f"Primitive {call.primitive.name!r} no longer gives the results that it gave when {origin} "
                "was saved. Restore its earlier definition, or fit the model again."
            )
    plain = {name: getattr(file, name) for name in ("target", "cutoff", "facts", "link", "complete")}
    return dict(
        plain, classes=classes, programs=programs, frontiers=tuple(frontiers), schema=schema, library=library
    )


def _with_shapes(library: Library, file: _File, origin: str) -> Library:
    parents = library.primitives | {name: learnt.projection(name) for name in file.projections}
    try:
        return library.with_shapes(
            learnt.restored(parents[parent], name, *rest) for name, (parent, *rest) in file.shapes.items()
        )
    except (KeyError, ComposeError) as error:
        raise ComposeError(f"{origin} is damaged, or a primitive has changed. {error}") from error


def _programs(file: _File) -> list[_Program]:
    return [*file.programs, *(point.program for points in file.frontiers for point in points)]


def _parse_terms(file: _File, library: Library, schema: Schema, origin: str) -> dict[str, Expression]:
    formulas = dict.fromkeys(formula for program in _programs(file) for _, formula, _ in program.terms)
    if sum(map(len, formulas)) > MAX_FORMULA_CHARACTERS:
        raise ComposeError(
            f"{origin} has terms past the limit of {MAX_FORMULA_CHARACTERS:,} characters in all."
        )
    try:
        parsed = {formula: parse(formula, library.primitives, schema.shapes) for formula in formulas}
    except ComposeError as error:
        raise ComposeError(f"{origin} is damaged, or a primitive has changed. {error}") from error
    if any(isinstance(expression, Const) for expression in parsed.values()):
        raise ComposeError(f"{origin} is damaged: one of its terms reads no input.")
    return parsed


def _validate(text: str | bytes, origin: str) -> _File:
    if len(text) > MAX_BYTES:
        raise ComposeError(f"{origin} is larger than the limit of {MAX_BYTES // 10**6} MB for a model.")
    text = text.removeprefix("\ufeff") if isinstance(text, str) else text.removeprefix(codecs.BOM_UTF8)
    try:
        version = _Header.model_validate_json(text).version
    except ValidationError as error:
        raise ComposeError(f"{origin} is not a Compose model, or it was cut short.") from error
    if version > VERSION:
        raise ComposeError(f"{origin} has format version {version}, newer than {VERSION}. Upgrade Compose.")
    try:
        file = _File.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        raise ComposeError(
            f"{origin} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}."
        ) from error
    classes = len(file.classes)
    counts = {"logit": classes if classes > 2 else 1, "softmax": classes, "ordinal": 1}
    if (
        not len(file.programs) == len(file.frontiers) == counts[file.link]
        or {len(program.cuts) for program in _programs(file)}
        != {classes - 1 if file.link == "ordinal" else 0}
        or (file.link == "softmax" and len(set(map(len, file.frontiers))) > 1)
    ):
        raise ComposeError(f"{origin} is damaged: its programs do not match its classes.")
    if len(set(file.classes)) < len(file.classes) or len({f.name for f in file.inputs}) < len(file.inputs):
        raise ComposeError(f"{origin} is damaged: it lists a class or an input twice.")
    # Anything else would be taken for the path of a file to run.
    if unknown := set(file.libraries) - set(BUILT_IN):
        raise ComposeError(f"{origin} needs the library {min(unknown)!r}, which this Compose does not have.")
    return file


def _calls(chosen: Sequence[Program], frontiers: Sequence[Frontier]) -> list[Apply]:
    """Every call of a primitive other than plain arithmetic, inner calls first."""
    programs = [*chosen, *(point.program for frontier in frontiers for point in frontier)]
    found = nodes(*(expression for program in programs for expression in program.expressions))
    return [node for node in found if isinstance(node, Apply) and not node.primitive.general]


def _behaviour(calls: list[Apply], schema: Schema) -> dict[str, tuple[float, float]]:
    """Two numbers that sum up each call's results on fixed, made-up rows within the training range."""
    fields = [schema.by_name[name] for name in input_names(*calls)]
    rows = _PROBE_RECORDINGS if any(field.layout for field in fields) else _PROBE_ROWS
    inputs = {field.name: _made_up(field, schema.fields.index(field), rows) for field in fields}
    summaries = {}
    seen: dict[Expression, Any] = {}
    with quietly():
        for call in calls:
            values = evaluate(call, inputs, seen).ravel()
            sizes = np.abs(values[np.isfinite(values) & (values != 0)])
            scale = float(np.sort(sizes)[3 * len(sizes) // 4]) if len(sizes) else 1.0
            squashed = np.where(np.isfinite(values), np.arctan(values / scale), 2.0)
            summaries[to_text(call)] = (scale, float(squashed @ (1 + _scatter(len(values), 0))))
    return summaries


def _scatter(count: int, seed: int) -> Array:
    """Numbers in [0, 1) from integer arithmetic alone, so they never change with NumPy's generators."""
    index = np.arange(count, dtype=np.int64) + 7919 * (seed + 1)
    return (index % 65521) ** 3 * 31 % 1_000_003 / 1_000_003


def _made_up(field: Field, seed: int, rows: int) -> Array:
    draws = _scatter(rows * field.width, seed).reshape(rows, -1)
    if field.role == "category":
        levels = np.array([*field.levels, ""], dtype=object)
        return levels[(draws[:, 0] * len(levels)).astype(int)]
    if field.role == "gap":
        return np.round(draws[:, 0])
    # Half the rows lie on each side of the median, most of them near it, as in skewed data.
    ends = np.where(draws < 0.5, field.low, field.high)
    values = field.fill + (ends - field.fill) * (2 * draws - 1) ** 2
    return values if field.role == "vector" else values[:, 0]
