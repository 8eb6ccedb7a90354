"""The formula and its legend for a LaTeX document. It needs amsmath."""

import re

from compose.export.plan import AVERAGE_RULE, visible
from compose.export.tracing.steps import Step, node
from compose.export.tracing.trace import trace
from compose.model import Model
from compose.model.model import SHRUNK_RULE
from compose.primitives.expression import Apply, Const, Expression, Input, fold, nodes
from compose.primitives.formula import format_constant
from compose.primitives.kinds import Setting

_SUM, _SIGN, _PRODUCT, _POWER, _ATOM = range(5)
_LINE = 135  # characters of source, which set to about the width of a page

# For each basic operation: its notation, how tightly that binds, and how tightly each operand must.
_NOTATION = {
    "add": ("#1 + #2", _SUM, (_SUM, _PRODUCT)),
    "subtract": ("#1 - #2", _SUM, (_SUM, _PRODUCT)),
    "multiply": (r"#1 \cdot #2", _PRODUCT, (_PRODUCT, _PRODUCT)),
    "square": ("#1^{2}", _POWER, (_ATOM,)),
    "power": ("#1^{#2}", _POWER, (_ATOM, _SUM)),
    "divide": (r"\frac{#1}{#2}", _POWER, ()),
    "negative": ("-#1", _SIGN, (_PRODUCT,)),
    "sqrt": (r"\sqrt{#1}", _POWER, ()),
    "absolute": (r"\left|#1\right|", _ATOM, ()),
    "log": (r"\ln\left(#1\right)", _POWER, ()),
    "greater": (r"\left[#1 > #2\right]", _ATOM, ()),
    "greater_equal": (r"\left[#1 \ge #2\right]", _ATOM, ()),
    "less": (r"\left[#1 < #2\right]", _ATOM, ()),
    "less_equal": (r"\left[#1 \le #2\right]", _ATOM, ()),
}
_ESCAPES = {letter: f"\\{letter}" for letter in "#$%&_{}"}
_ESCAPES |= {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", '"': "''"}


def _escaped(text: object) -> str:
    return re.sub(r'"([^"]*)"', r'``\1"', visible(str(text))).translate(str.maketrans(_ESCAPES))


def _constant(value: Setting) -> tuple[str, int]:
    if isinstance(value, str | bool):
        return rf"\text{{{_escaped(value)}}}", _ATOM
    digits, _, exponent = format_constant(value).partition("e")
    text = rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits
    return text, _SIGN if digits.startswith("-") else _PRODUCT if exponent else _ATOM


def _operation(call: Apply) -> str | None:
    """The one basic operation that an everyday primitive comes to."""
    if not call.primitive.general:
        return None
    operands = [node("operand", detail=index) for index in range(len(call.arguments))]
    result = trace(call.primitive, operands)
    assert isinstance(result, Step)
    if list(result.arguments) == operands:
        return result.operation
    if list(result.arguments) == operands[::-1]:
        return result.operation.replace("greater", "less")
    return "square" if result is operands[0] * operands[0] else None


def _set(part: Expression, arguments: list[tuple[str, int]]) -> tuple[str, int]:
    if isinstance(part, Const):
        return _constant(part.value)
    if not isinstance(part, Apply):
        name = rf"\textit{{{_escaped(part.name)}}}"
        return name if isinstance(
            part, Input
        ) else rf"\left[{name} = {_constant(part.level)[0]}\right]", _ATOM
    if (notation := _NOTATION.get(_operation(part) or "")) is None:
        listed = ", ".join(text for text, _ in arguments)
        return rf"\operatorname{{{_escaped(part.primitive.name)}}}\left({listed}\right)", _POWER
    template, binding, needs = notation
    texts = [_bracketed(argument, needs[i] if needs else _SUM) for i, argument in enumerate(arguments)]
    return re.sub(r"#(\d)", lambda match: texts[int(match[1]) - 1], template), binding


def _bracketed(part: tuple[str, int], binding: int) -> str:
    return part[0] if part[1] >= binding else rf"\left({part[0]}\right)"


def write(model: Model) -> str:
    lines = []
    for outcome, program in zip(model.outcomes, model.programs, strict=True):
        event = _escaped(f"{model.target} = {outcome}")
        left = {
            "logit": rf"\operatorname{{logit}} P(\text{{{event}}})",
            "softmax": rf"s(\text{{{event}}})",
            "ordinal": "s",
        }[model.link]
        lines.append(f"&{left} = {_constant(program.intercept)[0]}")
        for term in program.terms:
            factor = _bracketed(fold(term.expression, _set), _PRODUCT)
            piece = rf" {'-' if term.weight < 0 else '+'} {_constant(abs(term.weight))[0]} \cdot {factor}"
            if len(lines[-1]) + len(piece) > _LINE:
                lines.append(r"&\qquad")
            lines[-1] += piece
    if model.link == "softmax":
        lines.append(r"&P(c) = \frac{\exp s(c)}{\sum_k \exp s(k)}")
    for label, cut in zip(model.classes.tolist(), model.programs[0].cuts, strict=False):
        event = rf"\text{{{_escaped(model.target)}}} > \text{{{_escaped(label)}}}"
        lines.append(rf"&\operatorname{{logit}} P({event}) = s" + f" - {_constant(cut)[0]}" * bool(cut))
    parts = nodes(*(expression for program in model.programs for expression in program.expressions))
    own = {
        x.primitive.name: x.primitive.doc for x in parts if isinstance(x, Apply) and not x.primitive.general
    }
    legend = model.legend()
    for name, doc in own.items():
        if doc:
            legend[name] = " ".join([*doc.split("\n\n")[0].split(), *legend.get(name, "").split()])
    text = ["\\begin{align*}", " \\\\\n".join(f"  {line}" for line in lines), "\\end{align*}"]
    if legend:
        items = (rf"  \item[{{{_escaped(name)}}}] {_escaped(rule)}" for name, rule in legend.items())
        text += ["\\begin{description}", *items, "\\end{description}"]
    if any(r"\left[" in line for line in lines):
        text.append("A condition in square brackets is 1 where it holds, and 0 elsewhere.")
    text += [SHRUNK_RULE] * (SHRUNK_RULE in model.notes())
    return "\n".join([*text, *[AVERAGE_RULE] * bool(parts)]) + "\n"
