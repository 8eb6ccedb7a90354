"""A model read as a card: conditions with their points, and the risk at each total."""

import math
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from compose.model import Model
from compose.primitives.expression import Apply, Const, Expression, Input, Level, is_flag
from compose.primitives.formula import format_constant, to_text
from compose.primitives.links import both_sides
from compose.primitives.operators import AT_LEAST, AT_MOST, GREATER, LESS
from compose.primitives.schema import Field

MOST_POINTS = 5  # for one condition
_WORDS = {GREATER: "above", LESS: "below", AT_LEAST: "at least", AT_MOST: "at most"}


def scorecard(model: Model) -> dict[str, Any] | None:
    """None unless every term is a condition, and the weights are small whole multiples of one unit."""
    program = model.programs[0]
    if len(model.classes) > 2 or not program.terms or not all(map(is_flag, program.expressions)):
        return None
    weights = [Decimal(repr(term.weight)).as_integer_ratio() for term in program.terms]
    denominator = math.lcm(*(below for _, below in weights))
    whole = [above * denominator // below for above, below in weights]
    divisor = math.gcd(*whole)
    if not 0 < max(map(abs, whole)) <= MOST_POINTS * divisor:
        return None
    points, unit = [number // divisor for number in whole], divisor / denominator
    totals = {0}
    for number in points:
        totals |= {total + number for total in totals}
    risks = both_sides(program.intercept + unit * np.array(sorted(totals), float))[1]
    blank = model.inputs(pd.DataFrame(None, [0], model.columns_used))
    return {
        "event": f"{model.target} = {model.classes[1]}",
        "conditions": [
            {
                "condition": _in_words(expression, model),
                "term": to_text(expression),
                "points": number,
                "holds_if_blank": bool(share),
            }
            for expression, number, share in zip(
                program.expressions, points, program.shares(blank)[0], strict=True
            )
        ],
        "risks": [
            {"points": total, "risk": risk, "positive": risk > model.cutoff}
            for total, risk in zip(sorted(totals), risks.tolist(), strict=True)
        ],
        "log_odds_per_point": unit,
    }


def percent(risk: float) -> str:
    """Never 0% or 100%, and with no more digits than a score can bear."""
    if risk < 0.001 or risk > 0.995:
        return "<0.1%" if risk < 0.5 else ">99%"
    return f"{risk:.1%}" if risk < 0.095 else f"{risk:.0%}"


def _in_words(condition: Expression, model: Model) -> str:
    fields = model.schema.by_name
    match condition:
        case Level(name, level):
            return f"{fields[name].columns[0]} is {level or 'missing'}"
        case Apply(primitive, (Input(name), Const(float(limit)))) if primitive in _WORDS:
            field = fields[name]
            column = field.columns[0]
            if field.role == "gap":
                return f"{column} is {'missing' if primitive(1.0, limit) else 'recorded'}"
            if field.role == "ordered":
                holding = (level for rank, level in enumerate(field.levels) if primitive(rank, limit))
                return f"{column} is {' or '.join(holding)}"
            words = f"{_WORDS[primitive]} {_amount(field, limit)}"
            if (field.low[0], limit, field.high[0]) == (0, 0, 1) and primitive in (GREATER, AT_MOST):
                return f"{column}: {'yes' if primitive == GREATER else 'no'} ({words})"
            return f"{column} {words}"
        case Apply(primitive, (subject, other)) if primitive in _WORDS:
            return f"{to_text(subject)} {_WORDS[primitive]} {to_text(other)}"
    return to_text(condition)


def _amount(field: Field, value: float) -> str:
    if field.role == "date" and field.low[0] <= value <= field.high[0]:
        return str(pd.to_datetime(value, unit="D").round("s")).removesuffix(" 00:00:00")
    return f"{format_constant(value)} {'days' if field.role == 'duration' else field.unit or ''}".rstrip()
