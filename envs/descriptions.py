"""A move in numbers: its primitive's traits, its parameters, its other operand, and the steps before it."""

from collections.abc import Sequence

import numpy as np

from compose.envs.game import Game
from compose.envs.moves import State
from compose.envs.prior import main_operand, position, settings_of
from compose.envs.traits import TRAITS, trait_flags
from compose.primitives.expression import Apply, Const, Expression, nodes
from compose.primitives.kinds import Array, Setting
from compose.primitives.spec import Primitive

STEP_FEATURES = (*TRAITS, "setting 1", "setting 2", "operand gain", "operand first", "operand used", "again")
HISTORY_FEATURES = ("depth", *(f"{when} {trait}" for when in ("last", "earlier") for trait in TRAITS))
_SETTINGS = len(TRAITS)
_DEPTH = 4  # steps that a policy is told of


class Describer:
    def __init__(self, game: Game) -> None:
        self._game = game
        self._flags: dict[str, Array] = {}
        self._gains: dict[Expression, float] = {}
        self._histories: dict[tuple[str, ...], Array] = {}

    def step(
        self,
        primitive: Primitive | None,
        settings: Sequence[Setting] = (),
        operand: Expression | None = None,
        first: bool = False,
    ) -> Array:
        """STEP_FEATURES, but for the last two. A start from an input has no primitive, only an operand."""
        row = np.zeros(len(STEP_FEATURES), np.float32)
        if primitive:
            row[:_SETTINGS] = self._traits(primitive)
            for place, (parameter, value) in enumerate(zip(primitive.parameters[:2], settings, strict=False)):
                row[_SETTINGS + place] = 2 * position(parameter, value) - 1
        row[-4:-2] = self._gain(operand), first
        return row

    def changes(self, current: Expression | None, results: Sequence[Expression]) -> list[Array]:
        """STEP_FEATURES of the step that each scored move adds, wherever in the expression that is."""
        old: set[Expression] = set() if current is None else set(nodes(current))
        played = {node.primitive.name for node in old if isinstance(node, Apply)}
        rows = []
        for result in results:
            if not isinstance(result, Apply):
                rows.append(self.step(None, operand=result))
                continue
            step = result if current in result.arguments else _new_step(result, old) or result
            others = [argument for argument in step.arguments if not isinstance(argument, Const)]
            others.remove(next((argument for argument in others if argument in old), others[0]))
            other = others[0] if others else None
            rows.append(self.step(step.primitive, settings_of(step), other, other is step.arguments[0]))
            rows[-1][-2:] = other in old, step.primitive.name in played
        return rows

    def history(self, current: Expression | None) -> Array:
        """HISTORY_FEATURES."""
        steps: list[Primitive] = []
        while isinstance(current, Apply) and len(steps) < _DEPTH:
            steps.append(current.primitive)
            current = main_operand(current)
        if (key := tuple([step.name for step in steps])) not in self._histories:
            flags = np.zeros((_DEPTH, len(TRAITS)), np.float32)
            for row, step in zip(flags, steps, strict=False):
                row[:] = self._traits(step)
            self._histories[key] = np.concatenate([[len(steps) / _DEPTH], flags[0], flags[1:].max(axis=0)])
        return self._histories[key]

    def _traits(self, primitive: Primitive) -> Array:
        if primitive.name not in self._flags:
            self._flags[primitive.name] = trait_flags(primitive, self._game.grammar.widths)
        return self._flags[primitive.name]

    def _gain(self, operand: Expression | None) -> float:
        """The root of what a column gains on its own; 0 for any other operand."""
        game = self._game
        if operand is None or isinstance(operand, Apply) or game.grammar.kind(operand).width:
            return 0.0
        if operand not in self._gains:
            self._gains[operand] = min(game.gain(State((), operand, 0)) / game.full_score, 1) ** 0.5
        return self._gains[operand]


def _new_step(node: Expression, old: set[Expression]) -> Apply | None:
    """The innermost application that is new and reads something old."""
    if not isinstance(node, Apply) or node in old:
        return None
    inner = next(filter(None, (_new_step(argument, old) for argument in node.arguments)), None)
    return inner or (None if old.isdisjoint(node.arguments) else node)
