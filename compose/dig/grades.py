"""First-pass assessments: reading them on their own scales, and turning them into log-odds."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from compose.dig.equations import Amount, Array, logit
from compose.dig.state import State
from compose.dig.wording import some
from compose.envs.infer import infer_schema
from compose.model import Model
from compose.primitives.errors import ComposeError
from compose.primitives.expression import evaluate, input_names
from compose.primitives.formula import parse
from compose.primitives.library import Library
from compose.primitives.probe import quietly
from compose.primitives.schema import Vectors, plain, read_categories, read_numbers
from compose.tables.read import find_column
from compose.tables.spelling import GAPS

SCALES = ("probability", "percent", "score", "rank")
_TOP = {"probability": 1, "percent": 100}
_LADDERS = (
    "none|very low|low|medium|moderate|high|very high",
    "very unlikely|unlikely|possible|unsure|likely|probable|very likely|certain",
    "no|maybe|unsure|yes",
    "clutter|likely clutter|cannot decide|unsure|likely target|target",
    "false|true",
)

Stored = Mapping[str, Any]  # an assessment as the site keeps it, with its scale settled


@dataclass(frozen=True)
class Assessment:
    """One source of grades: a column, a formula over the measurements, or an earlier site's model.

    Args:
        scale: "probability", "percent", "score" (only the order counts) or "rank" (1 is the likeliest).
            By default it is read from the values, and refused where they leave it in doubt.
        words: For grades in words, all of them from the least to the most likely.
        lower_is_likelier: The numbers run the other way.
    """

    column: str | None = None
    formula: str | None = None
    model: Model | str | os.PathLike[str] | None = None
    scale: str | None = None
    words: Sequence[str] = ()
    lower_is_likelier: bool = False

    def settle(self, frame: pd.DataFrame, library: Library) -> Stored:
        if sum(source is not None for source in (self.column, self.formula, self.model)) != 1:
            raise ComposeError("An assessment is one column, one formula or one model.")
        if self.scale not in (None, *SCALES):
            raise ComposeError(f"The scale is one of {', '.join(SCALES)}, not {self.scale!r}.")
        stored: dict[str, Any] = {"lower": self.lower_is_likelier or self.scale == "rank"}
        if self.formula is not None:
            return stored | {"name": "formula", "formula": self.formula, "scale": self.scale or "score"}
        if self.model is not None:
            model = self.model if isinstance(self.model, Model) else Model.load(self.model, library)
            if len(model.classes) != 2:
                raise ComposeError("A model that stands in for grades must have two classes.")
            return stored | {"name": "earlier model", "model": model.to_json(), "scale": "probability"}
        name = find_column(frame, str(self.column))
        stored |= {"name": name, "column": name}
        numbers = frame[name].dtype.kind in "fiu"  # then a few stand for all
        cells = frame[name].dropna().iloc[:100] if numbers else frame[name]
        texts = {plain(text) for text in set(read_categories(cells, ()))} - {""}
        if not texts - GAPS:
            raise ComposeError(f"Column {name!r} holds no grades.")
        words = [plain(word) for word in self.words]
        numeric = sum(bool(re.match(r"[-+.]?\d", text)) for text in texts) >= len(texts) / 2
        if not numeric or texts - GAPS <= set(words):
            lower = self.lower_is_likelier and not words
            return stored | {"scale": "words", "words": words or _ladder(name, texts), "lower": lower}
        signed = frame.attrs.get("signs", {}).get(name) == "%" or all(t.endswith("%") for t in texts - GAPS)
        if self.scale is None and signed:
            return stored | {"scale": "percent"}
        return stored | {"scale": self.scale or _scale(name, _numbers(frame[name]), self.lower_is_likelier)}


def _ladder(name: str, texts: set[str]) -> list[str]:
    for words in (ladder.split("|") for ladder in _LADDERS):
        if texts - GAPS <= set(words):
            return words
    raise ComposeError(
        f"In what order do the grades in column {name!r} run ({some(sorted(texts), 12)})? List them from the "
        'least to the most likely: --words "first,...,last", or Assessment(words=[...]).'
    )


def _scale(name: str, grades: pd.Series, direction_known: bool) -> str:
    known = grades.dropna()
    unit = known.between(0, 1)
    if unit.all():
        return "probability"
    if unit.mean() > 0.9 and (known[unit] % 1 > 0).mean() > 0.5:
        row = known.index[~unit][0]
        raise ComposeError(
            f"Column {name!r} looks like probabilities, but row {row} has {known[row]:g}. Correct it, or say "
            "what the scale is: --scale percent or score, or Assessment(scale=...)."
        )
    ranked = any((known == known.rank(method=ties)).all() for ties in ("average", "min", "max"))
    counted = (
        (known % 1 == 0).all() and known.nunique() > 0.9 * len(known) and known.between(0, len(grades)).all()
    )
    if ranked or counted or re.search("rank|priorit|order", name, re.IGNORECASE):
        if direction_known:
            return "rank"
        raise ComposeError(
            f"Column {name!r} looks like ranks, which can run either way. Say --scale rank if 1 is the "
            "likeliest, or --scale score if higher is likelier; in Python, Assessment(scale=...)."
        )
    return "percent" if known.between(0, 100).all() and known.max() > 20 else "score"


def _numbers(column: pd.Series) -> pd.Series:
    if column.dtype.kind not in "fiub":
        texts = [text.removesuffix("%") for text in read_categories(column, ())]
        column = pd.Series(
            [None if plain(t) in GAPS else t for t in texts], column.index, object, column.name
        )
    numbers = read_numbers(column)
    return pd.Series(np.where(np.isfinite(numbers), numbers, np.nan), column.index)


def read_values(assessment: Stored, column: pd.Series) -> Array:
    """Grades as numbers on the assessment's scale, with NaN for a gap. A word is its place in the list."""
    scale = assessment["scale"]
    if scale == "words":
        texts = pd.Series([plain(text) for text in read_categories(column, ())])
        values = texts.map({word: place for place, word in enumerate(assessment["words"])}).to_numpy(float)
        wrong, wanted = np.isnan(values) & ~texts.isin([*GAPS, ""]).to_numpy(), ", ".join(assessment["words"])
    else:
        values, wanted = _numbers(column).to_numpy(), f"a {scale}, 0 to {_TOP.get(scale)}"
        wrong = ((values < 0) | (values > _TOP[scale])) if scale in _TOP else np.zeros(len(values), bool)
    if wrong.any():
        row = int(wrong.argmax())
        raise ComposeError(
            f"Row {column.index[row]} has the grade {column.tolist()[row]!r}, but {assessment['name']!r} "
            f"takes {wanted}."
        )
    return values


def read(assessment: Stored, frame: pd.DataFrame, library: Library, vectors: Vectors) -> Array:
    if "column" in assessment:
        return read_values(assessment, frame[find_column(frame, assessment["column"])])
    if "model" in assessment:
        return earlier_model(assessment, library).predict_proba(frame)[:, 1]
    values = computed(assessment["formula"], frame, library, vectors)
    return read_values(assessment, pd.Series(values, frame.index))


def earlier_model(assessment: Stored, library: Library) -> Model:
    return Model.from_json(assessment["model"], library, "The earlier model")


def computed(formula: str, frame: pd.DataFrame, library: Library, vectors: Vectors) -> Array:
    """The formula's value for each row. Gaps are not filled, so a row that lacks an input has none."""
    schema = infer_schema(frame, vectors, reserved=library)
    expression = parse(formula, library.primitives, schema.shapes)
    with quietly():
        inputs = {name: schema.by_name[name].raw(frame) for name in input_names(expression)}
        return np.broadcast_to(evaluate(expression, inputs), len(frame)).astype(float)


def normal_scores(values: Array) -> Array:
    """The normal quantiles of the values' ranks. Gaps stay gaps."""
    scores, known = np.full(len(values), np.nan), ~np.isnan(values)
    _, levels, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    scores[known] = ndtri((counts.cumsum() - (counts - 1) / 2) / (len(levels) + 1))[levels]
    return scores


def believed(probability: Amount) -> Array:
    """A stated probability in log-odds. Experts are not safe past 0.02 or 0.98, where it counts for less."""
    stated, moderate = logit(probability, 1e-4), logit(probability, 0.02)
    return moderate + 0.15 * (stated - moderate)


def log_odds(state: State) -> Array:
    """(anomalies, assessments): what each grade says before any hole is dug."""
    columns = np.empty_like(state.grades)
    for index, assessment in enumerate(state.layout["assessments"]):
        grades, sign = state.grades[:, index], -1 if assessment["lower"] else 1
        if assessment["scale"] in _TOP:
            columns[:, index] = sign * believed(grades / _TOP[assessment["scale"]])
        else:  # a first guess, that about one in seven is a target; the digs correct it
            columns[:, index] = 1.2 * sign * normal_scores(grades) - 2.2
    columns[state.reviewed] = columns[state.reviewed, :1]
    return columns


def combine(log_odds: Array) -> Array:
    """The mean of the assessments that each anomaly has; NaN if it has none."""
    return pd.DataFrame(log_odds).mean(axis=1).to_numpy(float)


def as_given(state: State, row: int) -> str:
    """An anomaly's grades, as the experts would recognise them."""
    texts = []
    for assessment, grade in zip(state.layout["assessments"], state.grades[row].tolist(), strict=True):
        if not np.isnan(grade):
            words = assessment.get("words")
            text = words[int(grade)] if words else f"{grade:.{6 if grade % 1 == 0 else 3}g}"
            texts.append(text + "%" * (assessment["scale"] == "percent"))
    return f"{texts[0]} (reviewed)" if state.reviewed[row] else ", ".join(texts)


def describe(assessment: Stored) -> str:
    if words := assessment.get("words"):
        return f"{assessment['name']}: words, {(' > ' if assessment['lower'] else ' < ').join(words)}"
    direction = "lower" if assessment["lower"] else "higher"
    return f"{assessment.get('formula', assessment['name'])}: {assessment['scale']}, {direction} is likelier"
