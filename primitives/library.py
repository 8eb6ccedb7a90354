"""A library: the primitives that one search may use."""

from __future__ import annotations

import hashlib
import importlib
import os
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from compose.primitives import builtin
from compose.primitives.errors import ComposeError
from compose.primitives.kinds import RECORDING
from compose.primitives.learnt import from_transformer
from compose.primitives.spec import USER_MODULE, Primitive, printing_to_stderr, spec_of

Source: TypeAlias = str | os.PathLike[str] | Callable[..., Any] | ModuleType | Iterable[Any]

BUILT_IN = tuple(module.name for module in pkgutil.iter_modules(builtin.__path__))


class Library(Mapping[str, Callable[..., Any]]):
    """A mapping from name to function, gathered from library names, .py files, modules and primitives."""

    def __init__(self, sources: Source = ()) -> None:
        self.primitives: dict[str, Primitive] = {}
        self.origins: dict[str, str] = {}  # the built-in library that a name came from, if any
        self._add(sources)

    def _add(self, source: Any, origin: str | None = None) -> None:
        if isinstance(source, Library):
            for name, spec in source.primitives.items():
                if not spec.parent:  # a shape stays with its model, so that it cannot leak into another fit
                    self._add(spec, source.origins.get(name))
        elif isinstance(source, str) and source in BUILT_IN:
            self._add(importlib.import_module(f"{builtin.__name__}.{source}"), source)
        elif isinstance(source, str | os.PathLike):
            self._add(_run_file(Path(source)))
        elif isinstance(source, ModuleType):
            found = [
                item for item in vars(source).values() if isinstance(getattr(item, "spec", None), Primitive)
            ]
            if not found:
                label = getattr(source, "__file__", source.__name__)
                raise ComposeError(f"{label} declares no primitive. Put @primitive above each function.")
            self._add(found, origin)
        elif hasattr(source, "fit") and hasattr(source, "transform") and not isinstance(source, type):
            self._add(from_transformer(source))
        elif isinstance(source, Iterable):
            for item in source:
                self._add(item, origin)
        else:
            spec = spec_of(source)
            known = self.primitives.setdefault(spec.name, spec)
            if (known.function, known.learner) == (spec.function, spec.learner):
                if origin:
                    self.origins.setdefault(spec.name, origin)
            elif bool(origin) == (spec.name in self.origins):
                raise ComposeError(
                    f"Two primitives are called {spec.name!r}. Rename yours, or use @primitive(name=...)."
                )
            elif not origin:  # the user's own shadows a built-in, whichever came first
                self.primitives[spec.name] = spec
                del self.origins[spec.name]

    def with_shapes(self, fitted: Iterable[Primitive]) -> Library:
        """A model's library, which also holds the primitives that were fitted for it."""
        library = Library(self)
        library.primitives |= {spec.name: spec for spec in (*self.shapes, *fitted)}
        return library

    @property
    def shapes(self) -> list[Primitive]:
        return [spec for spec in self.primitives.values() if spec.parent]

    @property
    def takes_vectors(self) -> bool:
        return any(slot.shape == "vector" for spec in self.primitives.values() for slot in spec.operands)

    @property
    def asked(self) -> set[str | None]:
        """The types that its primitives take. Built-in ones look at gaps only where there are any."""
        return {
            slot.tag
            for name, spec in self.primitives.items()
            for slot in spec.operands
            if slot.tag != RECORDING or name not in self.origins
        }

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return self.primitives[name].function

    def __iter__(self) -> Iterator[str]:
        return iter(self.primitives)

    def __len__(self) -> int:
        return len(self.primitives)

    def __repr__(self) -> str:
        return f"Library({', '.join(self)})"


def _run_file(path: Path) -> ModuleType:
    """Import a user's file, once for each version of its text."""
    import cloudpickle

    if path.suffix != ".py" or not path.is_file():
        raise ComposeError(
            f"{str(path)!r} is neither a .py file nor a built-in library ({', '.join(BUILT_IN)})."
        )
    source = path.read_bytes()
    name = f"{USER_MODULE}{hashlib.sha256(bytes(path.resolve()) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            with printing_to_stderr():
                exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            cause = error if isinstance(error, ComposeError) else f"{type(error).__name__}: {error}"
            raise ComposeError(f"Cannot load {path}: {cause}") from error
        cloudpickle.register_pickle_by_value(module)
    return sys.modules[name]
