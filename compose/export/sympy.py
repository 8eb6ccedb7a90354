"""A Python module that builds the formula as SymPy expressions: the mathematics alone, without the legend."""

import math

from compose.export.plan import Plan, plain_classes, summary
from compose.export.tracing.steps import Step, node
from compose.export.tracing.trace import Value
from compose.export.writer import OPERATORS, Language, straight
from compose.model import Model
from compose.primitives.expression import Level
from compose.primitives.formula import to_text
from compose.primitives.schema import Field

_MODULE = '''\
"""A classifier exported by Compose, as SymPy expressions. They fill no gap and replace no undefined term."""

{summary}

import sympy

CLASSES = {classes!a}
# The inputs, by their names in the formula. One for a category is 1 where it holds, and 0 elsewhere.
symbols = {{name: sympy.Symbol(name, real=True) for name in {names!a}}}

{steps}
scores = [{scores}]  # the value of each formula above
{link}
'''
_ONE_FORMULA = """\
above = [1 / (1 + sympy.exp(cut - scores[0])) for cut in {cuts}]
probabilities = [more - less for more, less in zip([1, *above], [*above, 0])]  # in the order of CLASSES"""
_ONE_EACH = """\
odds = [{odds} for score in scores]
probabilities = [value / sum(odds) for value in odds]  # in the order of CLASSES"""


class _SymbolicPlan(Plan):
    """Each input is a "symbol" step, whatever it is read from."""

    def __init__(self, model: Model) -> None:
        self.names: dict[str, None] = {}
        super().__init__(model)

    def _symbol(self, name: str) -> Step:
        self.names[name] = None
        return node("symbol", detail=name)

    def _input(self, field: Field) -> Value:
        if field.role == "vector":
            return [self._symbol(f"{field.name}[{index}]") for index in range(field.width)]
        return self._symbol(field.name)

    def _indicator(self, field: Field, level: str) -> Step:
        return self._symbol(to_text(Level(field.name, level)))


def _number(value: float) -> str:
    if math.isfinite(value):
        return repr(value).removesuffix(".0")
    return repr(value).replace("inf", "sympy.oo").replace("nan", "sympy.nan")


def _leaf(leaf: Step) -> str:
    if leaf.operation == "symbol":
        return f"symbols[{leaf.detail!a}]"
    return (
        f"({', '.join(map(_number, leaf.detail))})" if leaf.operation == "weights" else _number(leaf.detail)
    )


_NAMES = {name: name for name in ("floor", "sqrt", "exp", "log", "sin", "cos", "tanh")}
_NAMES |= {
    "power": "Pow",
    "minimum": "Min",
    "maximum": "Max",
    "absolute": "Abs",
    "arctan": "atan",
    "equal": "Eq",
}
_NAMES |= {"logical_and": "And", "logical_or": "Or", "logical_not": "Not"}
_SYMPY = Language(
    {
        **OPERATORS,
        **{operation: f"sympy.{name}({{all}})" for operation, name in _NAMES.items()},
        "fmod": "(sympy.sign({0}) * sympy.Mod(sympy.Abs({0}), sympy.Abs({1})))",
        "expm1": "(sympy.exp({0}) - 1)",
        "log1p": "sympy.log(1 + ({0}))",
        "log10": "sympy.log({0}, 10)",
        "isnan": "sympy.false",
        "isfinite": "sympy.true",
        "finite_or": "({0})",
        "where": "sympy.Piecewise(({1}, {0}), ({2}, True))",
        "array": "({all})",
        "dot": "sum(weight * item for weight, item in zip({0}, {1}))",
    },
    _leaf,
)


def write(model: Model) -> str:
    plan = _SymbolicPlan(model)
    lines, scores = straight(_SYMPY, plan.log_odds, {})
    if len(scores) == 1:
        link = _ONE_FORMULA.format(cuts=f"[{', '.join(map(_number, model.programs[0].cuts or [0]))}]")
    else:
        link = _ONE_EACH.format(
            odds="sympy.exp(score)" if model.link == "softmax" else "1 / (1 + sympy.exp(-score))"
        )
    return _MODULE.format(
        summary="\n".join(f"# {line}" for line in summary(model)),
        classes=plain_classes(model),
        names=list(plan.names),
        steps="".join(f"{line.name} = {line.text}\n" for line in lines),
        scores=", ".join(f"sympy.S({text})" for text in scores),
        link=link,
    )
