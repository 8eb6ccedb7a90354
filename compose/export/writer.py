"""Print steps as expressions, from one table for each language."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from compose.export.plan import Plan, given_scores, probabilities, visible
from compose.export.tracing.steps import Step, ordered
from compose.model import Model

_COMPARISON, _SUM, _PRODUCT, _SIGN, _ATOM = range(5)
_BINDING = {"add": _SUM, "subtract": _SUM, "multiply": _PRODUCT, "divide": _PRODUCT, "negative": _SIGN}
_BINDING |= dict.fromkeys(("greater", "greater_equal", "equal"), _COMPARISON)
_LINE = 90  # characters of an expression before it gets a variable of its own

# Python, C and Excel write these alike, and bind them in the same order.
OPERATORS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "equal": "{0} == {1}",
}


@dataclass(frozen=True)
class Language:
    templates: Mapping[str, str]  # {0}, {1}: the arguments; {all}: their list; {count}: the last one's length
    leaf: Callable[[Step], str]


class Text(NamedTuple):
    text: str
    binding: int = _ATOM
    depth: int = 0


class Writer:
    """`store(step, text, uses)` may put a step in a variable or cell, and then returns its name."""

    def __init__(
        self, language: Language, outputs: Iterable[Step], store: Callable[[Step, Text, int], str | None]
    ) -> None:
        self.texts: dict[Step, Text] = {}
        outputs = list(outputs)
        steps = ordered(outputs)
        uses = Counter([*outputs, *(argument for current in steps for argument in current.arguments)])
        for current in steps:
            text = self._spell(current, language)
            name = None if current.operation == "constant" else store(current, text, uses[current])
            self.texts[current] = Text(name) if name else text

    def __getitem__(self, output: Step) -> str:
        return self.texts[output].text

    def _spell(self, current: Step, language: Language) -> Text:
        if not current.arguments:
            text = language.leaf(current)
            return Text(text, _SIGN if text.startswith("-") else _ATOM)
        parts = [self.texts[argument] for argument in current.arguments]
        binding = _BINDING.get(current.operation, _ATOM)
        # The right side is bracketed even in a + (b + c): floating-point arithmetic is not associative.
        texts = [
            part.text if binding == _ATOM or part.binding >= binding + (place == 0) else f"({part.text})"
            for place, part in enumerate(parts, start=1 - len(parts))
        ]
        template = language.templates[current.operation]
        text = template.format(*texts, all=", ".join(texts), count=len(current.arguments[-1].arguments))
        return Text(text, binding, max(part.depth for part in parts) + template.count("("))


class Assignment(NamedTuple):
    step: Step
    name: str
    text: str
    comment: str


def assignments(plan: Plan, language: Language) -> tuple[list[Assignment], list[str]]:
    """Straight-line code for the log-odds: its variables in order, then each program's expression."""
    names = {share: (f"term{index}", text) for index, (share, text) in enumerate(plan.shares, start=1)}
    for index, (name, value) in enumerate(plan.inputs.items()):
        stem = f"x{index}_{re.sub(r'[^A-Za-z0-9]+', '_', name)[:40]}"
        cells = (
            {f"{stem}_{i}": cell for i, cell in enumerate(value)}
            if isinstance(value, list)
            else {stem: value}
        )
        names = {cell: (label, "") for label, cell in cells.items()} | names
    return straight(language, plan.log_odds, names)


def link(model: Model, language: Language) -> tuple[list[Assignment], list[str]]:
    """Straight-line code from the programs' values to each class's probability."""
    return straight(language, probabilities(model, given_scores(model)), {})


def straight(
    language: Language, outputs: list[Step], names: Mapping[Step, tuple[str, str]]
) -> tuple[list[Assignment], list[str]]:
    lines: list[Assignment] = []

    def store(current: Step, text: Text, uses: int) -> str | None:
        shared = uses > 1 and current.arguments
        if not (
            current in names or shared or len(text.text) > _LINE or current.operation in ("array", "weights")
        ):
            return None
        name, comment = names.get(current, (f"t{len(lines)}", ""))
        lines.append(Assignment(current, name, text.text, visible(comment)))
        return name

    writer = Writer(language, outputs, store)
    return lines, [writer[output] for output in outputs]
