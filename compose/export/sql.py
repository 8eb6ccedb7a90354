"""One SELECT for SQLite, PostgreSQL and DuckDB. NULL stands for an undefined value."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from compose.export.errors_only import failing_on_words, with_errors
from compose.export.plan import (
    Plan,
    caution_text,
    foldings,
    given_scores,
    plain_classes,
    probabilities,
    refuse_recordings,
    shown_classes,
    summary,
    visible,
)
from compose.export.tracing.derived import above, both, either, equal, floor, larger
from compose.export.tracing.steps import FALSE, Step, lift, node, ordered, substituted, where
from compose.export.writer import OPERATORS, Language, Text, Writer
from compose.model import Model
from compose.primitives.errors import ComposeError

MAX_COLUMNS = 1600  # of one SELECT in PostgreSQL
_LINE, _REPEATED = 100, 12  # characters from which a step gets a column: always, and if it is used twice
_FENCE = 4  # stages between those that a planner may not merge: merging repeats each column at every use
_LARGEST = "1.797e308"

_NAMES = {"absolute": "ABS", "arctan": "ATAN", "coalesce": "COALESCE", "flag_or": "COALESCE"}
_NAMES |= {name: name.upper() for name in ("floor", "sin", "cos", "tanh", "sign")}
# PostgreSQL and DuckDB raise an error where SQLite gives NULL, so each domain is tested first.
_TEMPLATES = {
    **OPERATORS,
    **{operation: f"{name}({{all}})" for operation, name in _NAMES.items()},
    "equal": "{0} = {1}",
    "divide": "{0} / NULLIF({1}, 0)",
    "fmod": "(({0}) - ({1}) * TRUNC(({0}) / NULLIF({1}, 0)))",
    "sqrt": "CASE WHEN {0} >= 0 THEN SQRT({0}) END",
    "log": "CASE WHEN {0} > 0 THEN LN({0}) END",
    "log10": "CASE WHEN {0} > 0 THEN LOG10({0}) END",
    "exp": "CASE WHEN {0} < -708 THEN 0e0 WHEN {0} < 709.78 THEN EXP({0}) END",
    "power": "CASE WHEN {0} > 0 OR {1} > 0 THEN POWER({0}, {1}) END",
    "minimum": "CASE {0} < {1} WHEN TRUE THEN {0} WHEN FALSE THEN {1} END",
    "maximum": "CASE {0} > {1} WHEN TRUE THEN {0} WHEN FALSE THEN {1} END",
    "where": "CASE {0} WHEN TRUE THEN {1} WHEN FALSE THEN {2} END",
    "logical_and": "({0} AND {1})",
    "logical_or": "({0} OR {1})",
    "logical_not": "(NOT {0})",
    "iferror": f"CASE WHEN ABS({{0}}) <= {_LARGEST} THEN {{0}} ELSE {{1}} END",
    "iserror": f"COALESCE(ABS({{0}}) > {_LARGEST}, TRUE)",
    "join": "{0} || {1}",
    "drop_two": "SUBSTR({0}, 3)",
    # Cells are read through their text, which is the one way that every type and database shares.
    "text": "COALESCE(CAST({0} AS TEXT), '')",
    "tidy": "TRIM({0})",
    "lower": "LOWER({0})",
    "replace": "REPLACE({all})",
    "part": "SUBSTR({all})",
    "is_gap": "({0} IN ('', 'nan', 'inf', '-inf', 'infinity', '-infinity'))",
    "amount": "CASE WHEN {0} IN ('true', 'false') THEN CAST({0} = 'true' AS INTEGER) "
    "WHEN LTRIM(REPLACE(REPLACE(SUBSTR({0}, 2), 'e-', ''), 'e+', ''), '0123456789.e') = '' "
    "AND LTRIM({0}, '+-.') BETWEEN '0' AND '9z' THEN CAST({0} AS DOUBLE PRECISION) END",
}


def _name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _constant(value: object) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''").replace("\0", "") + "'"
    if isinstance(value, float):  # with an exponent, a number is a double and not a decimal
        return "NULL" if not math.isfinite(value) else repr(value) if "e" in repr(value) else f"{value!r}e0"
    return str(value).upper()


def _text(value: str | int) -> Step:
    return node("constant", detail=value)


def _leaf(leaf: Step) -> str:
    # Qualified, since SQLite takes an unknown name in quotes for a string.
    return f"cases.{_name(leaf.detail)}" if leaf.operation == "field" else _constant(leaf.detail)


class _Reader:
    """Turns the plan's leaves into steps on text."""

    def __init__(self, plan: Plan, results: Sequence[str]) -> None:
        self.plan, self.results = plan, results

    def __call__(self, outputs: Sequence[Step]) -> list[Step]:
        steps = ordered(outputs)
        return substituted(
            outputs, {x: read for x in steps if not x.arguments and (read := self._read(x)) is not None}
        )

    def _read(self, leaf: Step) -> Step | None:
        plan, value = self.plan, leaf.detail
        if leaf.operation == "log_odds":
            return node("field", detail=self.results[value])
        if leaf.operation == "blank":
            return node("is_gap", _cell(plan.numbers[value]), flag=True)
        if leaf.operation == "cell":
            column = plan.numbers[value[0]]
            read = _days if plan.roles[column] == "date" else _amount
            return where(node("is_gap", _cell(column), flag=True), value[1], read(_cell(column)))
        if leaf.operation == "code":
            amount = _amount(_cell(plan.texts[value.column]))
            amounts = {*value.amounts, float(f"{value.amounts[-1]:.15g}")}  # SQLite's text has 15 digits
            return node(
                "flag_or", reduce(either, (equal(amount, x) for x in sorted(amounts))), FALSE, flag=True
            )
        if leaf.operation == "level":
            text = self._tidied(plan.texts[value.column], value.key, value.any_case)
            return node("equal", text, _text(value.key), flag=True)
        return None

    @staticmethod
    def _tidied(column: str, key: str, any_case: bool) -> Step:
        """The cell as `Match` wants it. SQLite's LOWER knows only ASCII."""
        swaps = dict.fromkeys("\t\n\r\N{NO-BREAK SPACE}", " ") | (foldings([key]) if any_case else {})
        if " " in key:  # each run of spaces becomes one
            swaps |= {" ": "⟦⟧", "⟧⟦": "", "⟦⟧": " "}
        text = node("text", node("field", detail=column))
        for old, new in swaps.items():
            text = node("replace", text, _text(old), _text(new))
        return node("lower", node("tidy", text)) if any_case else node("tidy", text)


def _cell(column: str) -> Step:
    return node("lower", node("tidy", node("text", node("field", detail=column))))


def _amount(text: Step) -> Step:
    return node("amount", text)


def _days(text: Step) -> Step:
    """An ISO date, with or without a time of day, as days since 1970. No date function is common to all."""

    def part(start: int, length: int = 2) -> Step:
        return _amount(node("part", text, _text(start), _text(length)))

    early = where(above(3, part(6)), 1, 0)  # years are counted from March, so that a leap day comes last
    year, month = part(1, 4) - early, part(6) + 12 * early - 3
    days = 365 * year + floor(year / 4) - floor(year / 100) + floor(year / 400) + floor((153 * month + 2) / 5)
    seconds = node(
        "coalesce", 3600 * part(12) + 60 * part(15) + node("coalesce", part(18), lift(0.0)), lift(0.0)
    )
    dashed = both(
        *(node("equal", node("part", text, _text(x), _text(1)), _text("-"), flag=True) for x in (5, 8))
    )
    return where(dashed, days + part(9) - 719_469 + seconds / 86400, math.nan)


def _expression(output: Step) -> str:
    """The step as one value. Its shared parts are the columns of a chain of one-row tables."""
    steps = ordered([output])
    repeated = {
        argument
        for current in steps
        for place, argument in enumerate(current.arguments)
        if _TEMPLATES[current.operation].count(f"{{{place}}}") > 1
    }
    names: dict[Step, str] = {}
    stage_of: dict[Step, int] = {}
    needs: dict[Step, set[Step]] = {}  # the columns that each step's text names
    stages: dict[int, dict[Step, str]] = defaultdict(dict)

    def store(current: Step, text: Text, uses: int) -> str | None:
        needs[current] = {
            x for part in current.arguments for x in ([part] if part in names else needs.get(part, ()))
        }
        limit = _REPEATED if uses > 1 or current in repeated else _LINE
        if len(text.text) <= limit or current is output or not current.arguments:
            return None
        names[current] = f"t{len(names)}"
        stage_of[current] = 1 + max((stage_of[x] for x in needs[current]), default=0)
        stages[stage_of[current]][current] = f"{text.text} AS {names[current]}"
        return names[current]

    result = Writer(Language(_TEMPLATES, _leaf), [output], store)[output]
    if not stages:
        return result
    tables, wanted = [], needs[output]
    for stage in sorted(stages, reverse=True):
        carried = wanted - stages[stage].keys()
        columns = [", ".join(sorted(names[x] for x in carried))] * bool(carried) + list(
            stages[stage].values()
        )
        if len(carried) + len(stages[stage]) > MAX_COLUMNS:
            raise ComposeError(
                f"This model does not fit in the {MAX_COLUMNS:,} columns of a query. "
                "Choose a smaller program, or export to python or c."
            )
        listed = ",\n    ".join(columns)
        source = f"\n  FROM s{stage - 1}" * (stage > 1)
        tables.append(f"s{stage} AS {'MATERIALIZED ' * (stage % _FENCE == 0)}(SELECT\n    {listed}{source})")
        wanted = carried.union(*(needs[x] for x in stages[stage]))
    return "(WITH\n  " + ",\n  ".join(reversed(tables)) + f"\n  SELECT {result} FROM s{len(stages)})"


def _select(names: Sequence[str], outputs: Sequence[Step], source: str) -> str:
    added = "".join(
        f",\n{_expression(output)} AS {name}" for name, output in zip(names, outputs, strict=True)
    )
    return f"SELECT cases.*{added}\nFROM {source}"


def _prediction(model: Model, chances: list[Step], blank: Step) -> Step:
    labels = [node("constant", detail=label) for label in plain_classes(model)]
    if len(chances) == 1:
        choice = node("where", above(chances[0], model.cutoff), labels[1], labels[0])
    else:
        choice, best = labels[-1], reduce(larger, chances)
        for chance, label in zip(chances[-2::-1], labels[-2::-1], strict=True):
            choice = node("where", equal(chance, best), label, choice)
    return choice if blank is FALSE else node("where", blank, lift(math.nan), choice)


def write(model: Model) -> str:
    def numbered(stem: str, count: int) -> list[str]:
        return [f"compose_{stem}" + f"_{index + 1}" * (count > 1) for index in range(count)]

    refuse_recordings(model, "SQL")
    plan, shown = Plan(model, only_text=True, in_columns=True), shown_classes(model)
    score_names, chance_names = numbered("score", len(model.programs)), numbered("probability", len(shown))
    read, marks = _Reader(plan, score_names), plan.cautions()
    scores = read(failing_on_words(with_errors(plan.log_odds, rounds=False)))
    chances = read(with_errors(probabilities(model, given_scores(model))[-len(shown) :], rounds=False))
    blank, *conditions = read(with_errors([plan.blank(), *marks.values()]))
    verdicts = {
        "compose_prediction": _prediction(
            model, [node("field", detail=name) for name in chance_names], blank
        ),
        "compose_caution": caution_text(marks, conditions) if marks else _text(""),
    }
    fence = "MATERIALIZED " * (len(shown) > 1)  # or each class would compute every score again
    query = (
        f"WITH compose_scores AS {fence}(\n{_select(score_names, scores, 'cases')}\n"
        f"), compose_probabilities AS {fence}(\n{_select(chance_names, chances, 'compose_scores AS cases')}\n"
        f")\n{_select(list(verdicts), list(verdicts.values()), 'compose_probabilities AS cases')}"
    )
    about = [
        "A classifier exported by Compose. It reads the table or view called cases, and adds columns to it.",
        "",
        *summary(model),
        "",
        *(
            visible(f"{name} is that of {model.target} = {x}.")
            for name, x in zip(chance_names, shown, strict=True)
        ),
    ]
    return "".join(f"-- {line}".rstrip() + "\n" for line in about) + query + ";\n"
