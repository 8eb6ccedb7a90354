"""Expressions as Python text: printing, and parsing that never runs the text."""

import ast
import difflib
import math
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NoReturn

from compose.primitives import operators
from compose.primitives.errors import ComposeError
from compose.primitives.expression import Apply, Const, Expression, Input, Level, fold, is_flag
from compose.primitives.kinds import Parameter, Setting
from compose.primitives.probe import quietly
from compose.primitives.spec import Primitive

MAX_CHARACTERS = 50_000
MAX_NESTING = 140  # so that a printed sum of 100 terms reads back

# Python's order of binding. Comparisons are always bracketed, so they count as atoms.
_SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(5)
_BINDING = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "**": _POWER}
_OPERATORS: dict[type, Primitive] = {
    ast.Add: operators.ADD,
    ast.Sub: operators.SUBTRACT,
    ast.Mult: operators.MULTIPLY,
    ast.Div: operators.DIVIDE,
    ast.Pow: operators.POWER,
    ast.Gt: operators.GREATER,
    ast.Lt: operators.LESS,
    ast.GtE: operators.AT_LEAST,
    ast.LtE: operators.AT_MOST,
}


def format_constant(value: Setting) -> str:
    """The shortest text that reads back as exactly this value."""
    return repr(value).removesuffix(".0") if isinstance(value, float) else repr(value)


def _print(node: Expression, arguments: list[tuple[str, int]]) -> tuple[str, int]:
    if isinstance(node, Input):
        return node.name, _ATOM
    if isinstance(node, Level):
        return f"({node.name} == {node.level!r})", _ATOM
    if isinstance(node, Const):
        text = format_constant(node.value)
        return text, _SIGN if text.startswith("-") else _ATOM

    def side(index: int, binding: int) -> str:
        text, own = arguments[index]
        return text if own >= binding else f"({text})"

    symbol = node.primitive.symbol
    if symbol is None:
        return f"{node.primitive.name}({', '.join(text for text, _ in arguments)})", _ATOM
    if len(arguments) == 1:
        return f"{symbol}{side(0, _POWER)}", _SIGN
    if symbol not in _BINDING:
        return f"({side(0, _SUM)} {symbol} {side(1, _SUM)})", _ATOM
    binding = _BINDING[symbol]
    gap = " " if binding == _SUM else ""
    # The right side is bracketed even in a*(b*c): floating-point arithmetic is not associative.
    return f"{side(0, binding + (binding == _POWER))}{gap}{symbol}{gap}{side(1, binding + 1)}", binding


def to_text(expression: Expression) -> str:
    return fold(expression, _print)[0]


def to_factor(expression: Expression) -> str:
    """The text of an expression that is about to be multiplied by a weight."""
    text, binding = fold(expression, _print)
    return text if binding > _PRODUCT else f"({text})"


def parse(
    text: str,
    primitives: Mapping[str, Primitive],
    shapes: Mapping[str, str],
    free: bool = False,
    measure: Callable[[Apply, Parameter, str], Setting] | None = None,
) -> Expression:
    """Read a formula. `shapes` gives each input's name and whether it is a scalar, vector or category.

    With `free`, any other name is a scalar input. `measure` reads an amount with its unit, given as text.
    """
    reader = _Reader(text, primitives, shapes, measure)
    if len(text) > MAX_CHARACTERS:
        reader.refuse(f"it is longer than the limit of {MAX_CHARACTERS:,} characters")
    try:
        with quietly():
            tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        reader.refuse(getattr(error, "msg", str(error)))
    except (RecursionError, MemoryError):
        reader.refuse(f"it is nested deeper than the limit of {MAX_NESTING}")
    if free:
        names = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
        reader.shapes = {**dict.fromkeys(names, "scalar"), **shapes}
    with quietly():
        expression = reader.read(tree, 0)
    # Reading adds factors and digits, and a model that cannot be opened again must never be made.
    if fold(expression, lambda _, depths: 1 + max(depths, default=0)) > MAX_NESTING:
        reader.refuse(f"it is nested deeper than the limit of {MAX_NESTING}")
    if expression.size > MAX_NESTING and len(to_text(expression)) > MAX_CHARACTERS:
        reader.refuse(f"it is longer than the limit of {MAX_CHARACTERS:,} characters")
    if reader.shape(expression) != "scalar":
        reader.refuse("it must give one number for each row")
    return expression


@dataclass
class _Reader:
    text: str
    primitives: Mapping[str, Primitive]
    shapes: Mapping[str, str]
    measure: Callable[[Apply, Parameter, str], Setting] | None

    def refuse(self, reason: str) -> NoReturn:
        shown = self.text if len(self.text) <= 80 else f"{self.text[:77]}..."
        raise ComposeError(f"Cannot read the formula {shown!r}: {reason}.") from None

    def shape(self, node: Expression) -> str:
        if isinstance(node, Apply):
            return "vector" if node.primitive.result.shape == "vector" else "scalar"
        if isinstance(node, Const):
            return "text" if isinstance(node.value, str) else "scalar"
        return self.shapes[node.name] if isinstance(node, Input) else "scalar"

    def known(self, name: str, names: Mapping[str, object], what: str) -> str:
        name = unicodedata.normalize("NFKC", name)
        if what == "input" and name not in names and name in self.primitives and f"{name}_" in names:
            return f"{name}_"  # a column that has a primitive's name
        if name not in names:
            near = difflib.get_close_matches(name, list(names), 3, 0.5) or list(names)[:8]
            self.refuse(f"there is no {what} {name!r} (known: {', '.join(near) or 'none'})")
        return name

    def read(self, node: ast.expr, depth: int) -> Expression:
        if depth > MAX_NESTING:
            self.refuse(f"it is nested deeper than the limit of {MAX_NESTING}")
        match node:
            case ast.Name(id=name):
                return Input(self.known(name, self.shapes, "input"))
            case ast.Constant(value=str() as value):
                return Const(value)
            case ast.Constant(value=int() | float() as value):
                return self.number(value)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self.call(operators.NEGATE, [operand], depth)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return self.call(_OPERATORS[type(op)], [left, right], depth)
            case ast.BinOp(op=ast.BitXor()):
                self.refuse("write a power with **, not ^")
            case ast.Compare(ast.Name(id=name), [ast.Eq()], [ast.Constant(value=str() as level)]):
                name = self.known(name, self.shapes, "input")
                if self.shapes[name] != "category":
                    self.refuse(f"{name!r} does not hold categories")
                return Level(name, level)
            case ast.Compare(left=left, ops=[comparison], comparators=[right]) if (
                type(comparison) in _OPERATORS
            ):
                return self.call(_OPERATORS[type(comparison)], [left, right], depth)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self.call(
                    self.primitives[self.known(name, self.primitives, "primitive")], arguments, depth
                )
        self.refuse("use only inputs, numbers, + - * / **, comparisons and calls of primitives")

    def number(self, value: float) -> Const:
        if not abs(value) < 1e308:
            self.refuse("it holds a number that is too large or undefined")
        return Const(value if isinstance(value, bool) else float(value))

    def call(self, primitive: Primitive, nodes: list[ast.expr], depth: int) -> Expression:
        label = primitive.symbol or primitive.name
        if len(nodes) != len(primitive.arguments):
            self.refuse(f"{label} takes {len(primitive.arguments)} argument(s), not {len(nodes)}")
        arguments = [self.read(node, depth + 1) for node in nodes]
        for index, (slot, argument) in enumerate(zip(primitive.arguments, arguments, strict=True)):
            if isinstance(slot, Parameter):
                if slot.meaning and self.measure and isinstance(amount := getattr(argument, "value", 0), str):
                    argument = Const(self.measure(Apply(primitive, tuple(arguments)), slot, amount))
                if not (isinstance(argument, Const) and slot.admits(argument.value)):
                    self.refuse(f"{slot.name!r} of {label} must be a constant from {slot.domain}")
                arguments[index] = Const(slot.exactly(argument.value))
            elif self.shape(argument) != slot.shape:
                self.refuse(
                    f"{label} needs a {slot.shape}, but {to_text(argument)} is a {self.shape(argument)}"
                )
            elif is_flag(argument) and primitive != operators.MULTIPLY:
                # NumPy adds booleans as "or" and will not subtract them, so make it a number in plain sight.
                arguments[index] = Apply(operators.MULTIPLY, (Const(1.0), argument))
        values = [argument.value for argument in arguments if isinstance(argument, Const)]
        if len(values) < len(arguments):
            return Apply(primitive, tuple(arguments))
        try:
            return self.number(math.fsum([primitive.function(*values)]))
        except (ArithmeticError, TypeError, AttributeError, IndexError):
            self.refuse(f"{label} is undefined for the constants that it is given")


def shorten(value: float, slack: float) -> float:
    """The number with the fewest digits within `slack` of `value`."""
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next((number for number in rounded if abs(number - value) <= slack), float(value)) + 0.0
