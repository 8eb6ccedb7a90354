"""For the Python export: a primitive that cannot be traced is called, from where the user defined it."""

import inspect
import sys
from pathlib import Path
from typing import Any

import numpy as np

from compose.export.plan import Plan
from compose.export.tracing.steps import Step, node
from compose.export.tracing.trace import Value
from compose.model import Model
from compose.primitives.errors import ComposeError
from compose.primitives.learnt import stored
from compose.primitives.probe import quietly
from compose.primitives.spec import Primitive

_IMPORTS = '''
from importlib import import_module
from pathlib import Path

from compose import Library
from compose.primitives.learnt import restored


def _file(path):
    """The copy beside this module if there is one, so that the two can travel together."""
    beside = Path(__file__).with_name(Path(path).name)
    return beside if beside.is_file() and not beside.samefile(__file__) else path


_PRIMITIVES = Library([{sources}]).primitives
{shapes}

def _call(name, *arguments):
    return _PRIMITIVES[name](*arguments).astype(float)

'''


class ImportingPlan(Plan):
    """Adds the steps "call", "by_row" for a vector argument, "item" of a vector result, and "literal"."""

    def __init__(self, model: Model) -> None:
        self.sources: dict[str, None] = {}  # as Python text, in the order of first use
        self.shapes: dict[str, None] = {}  # a line for each that was learnt
        super().__init__(model)

    def imports(self) -> str:
        return (
            _IMPORTS.format(sources=", ".join(self.sources), shapes="".join(self.shapes))
            if self.sources
            else ""
        )

    def _call(self, primitive: Primitive, arguments: list[Any]) -> Value:
        try:
            return super()._call(primitive, arguments)
        except ComposeError:
            self.sources[self._source(primitive.parent or primitive)] = None
        if primitive.parent:
            parent, channels, shape = stored(primitive)
            arguments_text = f"_PRIMITIVES[{parent!a}], {primitive.name!a}, {channels}, {shape!a}"
            self.shapes[f"_PRIMITIVES[{primitive.name!a}] = restored({arguments_text})\n"] = None
        call = node("call", _literal(primitive.name), *map(_argument, arguments))
        if primitive.result.shape != "vector":
            return call
        with quietly():
            width = primitive(*map(_sample, arguments)).shape[1]
        return [node("item", call, _literal(index)) for index in range(width)]

    def _source(self, primitive: Primitive) -> str:
        if origin := self.model.library.origins.get(primitive.name):
            return ascii(origin)
        function = inspect.unwrap(primitive.own_function)
        scope = getattr(function, "__globals__", {})
        module = sys.modules.get(name := scope.get("__name__", ""))
        declared = (getattr(item, "spec", None) for item in (vars(module) if module else scope).values())
        if name == "__main__" or "__file__" not in scope or primitive not in declared:
            raise ComposeError(
                f"Primitive {primitive.name!r} cannot be traced, so the export has to import it. Move it to "
                "the top level of a .py file of its own, and give that file as the model's primitives."
            )
        if "." in name:  # it may import its neighbours
            return f"import_module({name!a})"
        return f"_file({Path(scope['__file__']).resolve().as_posix()!a})"


def _literal(value: Any) -> Step:
    return node("literal", detail=ascii(value))


def _argument(value: Any) -> Step:
    if isinstance(value, list):
        return node("by_row", node("array", *value))
    return value if isinstance(value, Step) else _literal(value)


def _sample(value: Any) -> Any:
    if isinstance(value, list):
        return np.linspace(1, 2, 2 * len(value)).reshape(2, -1)
    return np.array([1.0, 2.0]) if isinstance(value, Step) else value
