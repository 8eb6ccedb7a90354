"""Why each of the expert's functions was kept or dropped."""

from collections.abc import Sequence

from compose.envs.rules import Rules
from compose.fit.explore import Findings
from compose.model import Model
from compose.primitives.expression import Apply, Expression, nodes
from compose.primitives.formula import to_text


def verdicts(model: Model, rules: Rules, found: Findings) -> dict[str, str]:
    """For each primitive that is not everyday arithmetic: the term it is in, or why there is none."""

    def users(expressions: Sequence[Expression]) -> dict[str, Expression]:
        """The first expression that calls each primitive."""
        calls = [
            (node, item) for item in reversed(expressions) for node in nodes(item) if isinstance(node, Apply)
        ]
        return {(node.primitive.parent or node.primitive).name: item for node, item in calls}

    specs = model.library.primitives
    names = [name for name, primitive in specs.items() if not (primitive.general or primitive.parent)]
    if not names:
        return {}
    kept = users([expression for program in model.programs for expression in program.expressions])
    tried = users([*found.simple, *found.deep])
    reasons = {}
    for name in names:
        if name in kept:
            reasons[name] = f"kept, in {to_text(kept[name])}"
        elif name in rules.unusable:
            reasons[name] = f"dropped: {rules.unusable[name]}"
        elif name in tried:
            reasons[name] = f"dropped: it adds too little for its length, as in {to_text(tried[name])}"
        elif specs[name].learner:
            reasons[name] = "dropped: its shapes add too little on rows that did not propose them"
        elif not found.simple and model.library.shapes:
            reasons[name] = "dropped: learnt shapes leave too little for a search to gain"
        else:
            reasons[name] = (
                "dropped: wherever it applies, it was undefined, constant or no better than its operands"
            )
    return reasons
