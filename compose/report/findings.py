"""What there is to say about a model and a table, as plain data for the page, the terminal and JSON."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from compose.fit.assessment import assess, subgroups_of
from compose.fit.effects import effects
from compose.fit.scorecard import scorecard
from compose.model import Model
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Expression, Level, evaluate, input_names, nodes
from compose.primitives.formula import to_text
from compose.primitives.kinds import Array
from compose.primitives.probe import quietly
from compose.primitives.program import Inputs, Program
from compose.primitives.schema import as_frame, match_name
from compose.primitives.spec import Primitive
from compose.tables.labels import class_positions

SAMPLE_ROWS = 20_000
UNLABELLED = -1


class Evidence:
    """A table and its labels, if any. Scores use every row; pictures use a sample of a long table."""

    def __init__(self, model: Model, table: Any, labels: Any = None, subgroups: Any = None) -> None:
        self.model, self.frame = model, as_frame(table)
        if not len(self.frame):
            raise ComposeError("The table has no rows.")
        self.probability = model.predict_proba(self.frame)
        self.truth = np.full(len(self.frame), UNLABELLED)
        if labels is not None:
            if np.size(labels) != len(self.frame):
                raise ComposeError(f"There are {len(self.frame):,} rows, but {np.size(labels):,} labels.")
            given = (
                labels if isinstance(labels, pd.Series) else pd.Series(np.ravel(labels), name=model.target)
            )
            known = given.notna().to_numpy()
            self.truth[known] = class_positions(given[known], model.classes.tolist())
        self.labelled = np.flatnonzero(self.truth != UNLABELLED)
        self.subgroups = None if subgroups is None else subgroups_of(pd.DataFrame(subgroups))
        if self.subgroups is not None and (len(self.subgroups) != len(self.frame) or labels is None):
            raise ComposeError("Scores by subgroup need labels, and a subgroup for each row.")

    def _some(self, rows: Array, count: int) -> Array:
        return rows if len(rows) <= count else np.sort(np.random.default_rng(0).choice(rows, count, False))

    def _read(self, rows: Array) -> tuple[Inputs, Array]:
        return self.model.inputs(self.frame.iloc[rows]), self.truth[rows]

    @cached_property
    def sample(self) -> tuple[Inputs, Array]:
        """The inputs and labels of rows drawn at random."""
        return self._read(self._some(np.arange(len(self.frame)), SAMPLE_ROWS))

    def contrast(self, position: int) -> tuple[Inputs, Array]:
        """The inputs of rows of one class and of the others, drawn apart so that a rare class shows.

        Of ordered classes, all from that one up count as its own.
        """
        if not len(self.labelled):
            return self.sample[0], np.zeros(len(self.sample[1]), bool)
        on_its_side = np.greater_equal if self.model.link == "ordinal" else np.equal
        own = on_its_side(self.truth[self.labelled], position)
        parts = [self._some(self.labelled[side], SAMPLE_ROWS // 4) for side in (own, ~own)]
        inputs, truth = self._read(np.concatenate(parts))
        return inputs, on_its_side(truth, position)

    def scores(self) -> dict[str, Any] | None:
        if not len(self.labelled):
            return None
        rows = self.labelled
        subgroups = None if self.subgroups is None else self.subgroups.iloc[rows]
        return assess(self.truth[rows], self.probability[rows], self.model.cutoff, subgroups)

    def places(self, rows: Sequence[Any]) -> Array:
        """Where the rows with these index labels stand."""
        index = self.frame.index
        if unknown := [row for row in rows if row not in index]:
            raise ComposeError(
                f"The table has no row {unknown[0]!r}. Its rows run from {index[0]} to {index[-1]}."
            )
        return np.asarray(index.get_indexer_for(list(rows)), dtype=np.intp)

    def notable(self, count: int) -> Array:
        """Every row of a short table. Of a long one: the first, the worst misses, and all probabilities."""
        if len(self.frame) <= count:
            return np.arange(len(self.frame))
        own = self.probability[self.labelled, self.truth[self.labelled]]
        misses = self.labelled[np.argsort(own, kind="stable")[: count // 4]]
        ranked = np.argsort(self.probability[:, -1], kind="stable")
        spread = ranked[np.linspace(0, len(ranked) - 1, count // 2).astype(int)]
        return np.unique(np.concatenate([np.arange(count // 4), misses, spread]))

    def traces(self, places: Array) -> list[dict[str, Any]]:
        """For each of these rows: every intermediate value, each term's share, and the result."""
        if not len(places):
            return []
        model, frame = self.model, self.frame.iloc[places]
        inputs, classes, marks = model.inputs(frame), model.classes.tolist(), model.marks(frame)
        steps = {to_text(part): values for part, values in step_values(model.programs, inputs).items()}
        named = frame[[match_name(column, frame.columns) for column in model.columns_used]]
        named = named.set_axis(model.columns_used, axis=1)
        filled = {field.name: ~np.isfinite(field.raw(named)) for field in model.used.fields if field.fill}
        shares = [program.shares(inputs) for program in model.programs]
        log_odds = [program.evaluate(inputs) for program in model.programs]
        probability, predicted = self.probability[places], model.predict(frame).tolist()
        limits = np.stack(model.predict_interval(frame), axis=-1) if model.has_intervals else None

        def chances(row: int, outcome: Any) -> list[dict[str, Any]]:
            """Of the classes that one program speaks for."""
            return [
                {
                    "class": name,
                    "probability": float(probability[row, position]),
                    "interval": None if limits is None else limits[row, position].tolist(),
                }
                for position, name in enumerate(classes)
                if name == outcome or model.link == "ordinal"
            ]

        return [
            {
                "row": frame.index[row],
                "label": None if self.truth[place] == UNLABELLED else classes[self.truth[place]],
                "prediction": predicted[row],
                "caution": marks[row],
                "filled": [name for name, gaps in filled.items() if gaps[row].any()],
                "steps": {text: values[row].tolist() for text, values in steps.items()},
                "programs": [
                    {
                        "class": outcome,
                        "shares": shares[index][row].tolist(),
                        "log_odds": float(log_odds[index][row]),
                        "probability": float(probability[row, index - len(shares)]),
                        "probabilities": chances(row, outcome),
                    }
                    for index, outcome in enumerate(model.outcomes)
                ],
            }
            for row, place in enumerate(places)
        ]


def step_values(programs: Sequence[Program], inputs: Inputs) -> dict[Expression, Array]:
    """The value of each input and call, each after its arguments."""
    seen: dict[Expression, Array] = {}
    with quietly():
        for program in programs:
            for expression in program.expressions:
                evaluate(expression, inputs, seen)
    return seen


def describe_labels(model: Model, truth: Array, unlabelled: list[int]) -> dict[str, Any]:
    classes = model.classes.tolist()
    return {
        "target": model.target,
        "classes": classes,
        "link": model.link,
        "class_counts": np.bincount(truth, minlength=len(classes)).tolist(),
        "positive": classes[1] if len(classes) == 2 else None,
        "cutoff": model.cutoff if len(classes) == 2 else None,
        "unlabelled_rows": unlabelled,
    }


def describe_model(model: Model, evidence: Evidence | None) -> dict[str, Any]:
    """All that `explain` says, but for single rows."""
    card, methods = scorecard(model), model.facts.get("methods")
    return {
        "target": model.target,
        "classes": model.classes.tolist(),
        "link": model.link,
        "description": model.describe(),
        "legend": model.legend(),
        "programs": describe_programs(model, evidence),
        # A searched formula may happen to be one condition, and is then no plainer as a card.
        "scorecard": card if card and len(card["conditions"]) > 1 else None,
        "methods": methods if isinstance(methods, str) else None,
        "cross_validation": model.facts.get("cross_validation"),
        "scores": evidence and evidence.scores(),
        "effects": effects(model, evidence.frame) if evidence else [],
    }


def describe_programs(model: Model, evidence: Evidence | None = None) -> list[dict[str, Any]]:
    def described(program: Program) -> dict[str, Any]:
        return {
            "formula": str(program),
            "size": program.size,
            "terms": list(map(to_text, program.expressions)),
            "cuts": list(program.cuts),
        }

    return [
        {
            "class": outcome,
            **described(program),
            "findings": _term_findings(model, program, evidence),
            "frontier": [
                {
                    **described(point.program),
                    **{name: value for name, value in vars(point).items() if name != "program"},
                    "chosen": point.program == program,
                }
                for point in frontier
            ],
        }
        for outcome, program, frontier in zip(model.outcomes, model.programs, model.frontiers, strict=True)
    ]


def _term_findings(model: Model, program: Program, evidence: Evidence | None) -> list[dict[str, Any]]:
    """How much each term matters, and how far it can be trusted."""

    def odds_ratio(weight: float) -> float | None:
        """A class's weight in a softmax is one only as a difference from another class's."""
        return None if model.link == "softmax" else math.exp(min(weight, 700))

    findings, limits = [], program.intervals()
    for index, term in enumerate(program.terms):
        text, parts = to_text(term.expression), nodes(term.expression)
        interval = None if limits is None else limits[index].tolist()
        fields = [model.schema.by_name[name] for name in input_names(term.expression)]
        gaps = [field.columns[0] for field in fields if field.role == "gap"]
        gaps += [
            model.schema.by_name[x.name].columns[0] for x in parts if isinstance(x, Level) and not x.level
        ]
        findings.append(
            {
                "term": text,
                "weight": term.weight,
                "verdict": term.verdict,
                "interval": interval,
                "odds_ratio": odds_ratio(term.weight),
                "odds_ratio_interval": None
                if model.link == "softmax"
                else interval and list(map(odds_ratio, interval)),
                "rests_on_gaps_in": gaps,
            }
        )
    if evidence and findings:
        inputs = evidence.sample[0]
        with quietly():
            sways = program.shares(inputs).std(axis=0)
        for finding, sway, rate in zip(findings, sways, program.undefined(inputs).mean(axis=0), strict=True):
            finding |= {"sway": float(sway), "undefined": float(rate)}
    return findings


def functions_used(model: Model) -> list[Primitive]:
    """The primitives that the formulas call by name."""
    parts = nodes(*(expression for program in model.programs for expression in program.expressions))
    return list(dict.fromkeys(x.primitive for x in parts if isinstance(x, Apply) and not x.primitive.symbol))


def outcome_text(trace: dict[str, Any]) -> str:
    predicted = "no input, so no class" if trace["prediction"] is None else f"predicted {trace['prediction']}"
    return predicted + f", truly {trace['label']}" * (trace["label"] is not None)


def score_name(model: Model) -> str:
    return model.headings[0].partition("(")[0]


def probability_text(chance: dict[str, Any]) -> str:
    limits = " to ".join(f"{limit:.3g}" for limit in chance["interval"] or ())
    return brief(chance["probability"]) + f" ({limits})" * bool(limits)


def step_texts(trace: dict[str, Any]) -> list[str]:
    return [brief(x) + " (gap filled)" * (step in trace["filled"]) for step, x in trace["steps"].items()]


def held_out_auc(model: Model) -> str | None:
    """The cross-validated AUC that `compose fit` stored, with its interval."""
    match model.facts.get("cross_validation"):
        case {"compose": {"auc": float(area), "auc_interval": [float(low), float(high)]}}:
            return f"{area:.3f} ({low:.3f} to {high:.3f})"
    return None


def brief(value: Any, most: int = 6) -> str:
    """A number, or the ends of a vector, in a few digits."""
    if isinstance(value, list):
        if len(value) <= most:
            return f"[{', '.join(map(brief, value))}]"
        return f"[{brief(value[0])}, {brief(value[1])}, ..., {brief(value[-1])}] ({len(value)} values)"
    return (
        "undefined"
        if np.isnan(value)
        else f"{value + 0.0:.6g}"
        if abs(value) >= 1000
        else f"{value + 0.0:.4g}"
    )
