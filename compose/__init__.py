"""Compose: short, traceable classifiers built from an expert's functions."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from compose.classifier import ComposeClassifier as ComposeClassifier
    from compose.classifier import load as load
    from compose.primitives.columns import Column as Column
    from compose.primitives.declare import primitive as primitive
    from compose.primitives.errors import ComposeError as ComposeError
    from compose.primitives.errors import ComposeWarning as ComposeWarning
    from compose.primitives.kinds import Along as Along
    from compose.primitives.kinds import Bound as Bound
    from compose.primitives.kinds import Choices as Choices
    from compose.primitives.kinds import Image as Image
    from compose.primitives.kinds import Range as Range
    from compose.primitives.kinds import Recording as Recording
    from compose.primitives.kinds import Scalar as Scalar
    from compose.primitives.kinds import Tag as Tag
    from compose.primitives.kinds import Vector as Vector
    from compose.primitives.library import Library as Library
    from compose.primitives.program import Program as Program
    from compose.study import Study as Study

if not os.path.isdir(os.path.join(__path__[0], "envs")):  # a clone without symlinks
    __path__.append(os.path.dirname(__path__[0]))

# Names load on first use, so that light commands never pay for numba or scikit-learn.
_HOMES = {
    "classifier": ("ComposeClassifier", "load"),
    "primitives.columns": ("Column",),
    "primitives.declare": ("primitive",),
    "primitives.errors": ("ComposeError", "ComposeWarning"),
    "primitives.kinds": (
        "Along",
        "Bound",
        "Choices",
        "Image",
        "Range",
        "Recording",
        "Scalar",
        "Tag",
        "Vector",
    ),
    "primitives.library": ("Library",),
    "primitives.program": ("Program",),
    "study": ("Study",),
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'compose' has no attribute {name!r}")
    return getattr(import_module(f"compose.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
