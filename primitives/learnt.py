"""Primitives that learn a shape from the training rows. Once fitted, each is an ordinary primitive."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from compose.primitives.declare import wrapped
from compose.primitives.errors import ComposeError
from compose.primitives.formula import format_constant
from compose.primitives.kinds import Array, Operand
from compose.primitives.spec import Learner, Primitive, Shape

MAX_VALUES = 1_000_000  # of one shape
_LISTED = 16  # values; the legend counts those of a longer array


@dataclass(frozen=True, eq=False)
class WithShape:
    """A function with its last argument fixed."""

    function: Callable[..., Any]
    shape: Shape

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments, self.shape)


def fitted(parent: Primitive, name: str, learnt: Any, channels: int = 1) -> Primitive:
    """The primitive with what it has learnt. A template may span several `channels`, an argument each."""
    assert parent.learner
    shape, arguments = _as_shape(parent.name, learnt), parent.arguments * channels
    call = wrapped(WithShape(parent.function, shape), arguments, parent.result, parent.learner.by_row)
    return replace(
        parent, name=name, function=call, arguments=arguments, learner=None, parent=parent, shape=shape
    )


def parts(shape: Shape | None) -> tuple[Array, ...]:
    return () if shape is None else shape if isinstance(shape, tuple) else (shape,)


def stored(spec: Primitive) -> tuple[str, int, Any]:
    """Its parent's name, its channels and its shape, as plain data. Several arrays are keyed by place."""
    assert spec.parent
    lists = [part.tolist() for part in parts(spec.shape)]
    shape = (
        {str(place): item for place, item in enumerate(lists)} if isinstance(spec.shape, tuple) else lists[0]
    )
    return spec.parent.name, len(spec.arguments) // len(spec.parent.arguments), shape


def restored(parent: Primitive, name: str, channels: int, shape: Any) -> Primitive:
    if not parent.learner:
        raise ComposeError(
            f"Primitive {parent.name!r} no longer learns a shape. Restore its earlier definition."
        )
    return fitted(parent, name, tuple(shape.values()) if isinstance(shape, dict) else shape, channels)


def _as_shape(name: str, learnt: Any) -> Shape:
    """Copies that cannot change, in the types that a model file gives back."""
    try:
        arrays = [np.array(part) for part in (learnt if isinstance(learnt, tuple) else [learnt])]
    except ValueError:  # rows of unequal length
        arrays = []
    if not arrays or any(part.dtype.kind not in "fiub" or not np.isfinite(part).all() for part in arrays):
        raise ComposeError(f"Primitive {name!r} must learn an array of finite numbers, or a tuple of them.")
    if sum(part.size for part in arrays) > MAX_VALUES:
        raise ComposeError(f"Primitive {name!r} has learnt more than the limit of {MAX_VALUES:,} values.")
    arrays = [np.array(part.tolist()) for part in arrays]
    for part in arrays:
        part.flags.writeable = False
    return tuple(arrays) if isinstance(learnt, tuple) else arrays[0]


def rule(spec: Primitive) -> str:
    """A fitted primitive's line in the legend."""

    def told(part: Array) -> str:
        if part.size > _LISTED:
            return f"{' by '.join(map(str, part.shape))} values"
        listed = ", ".join(map(format_constant, part.ravel().tolist()))
        return f"[{listed}]" if part.ndim else listed

    assert spec.parent
    assert spec.parent.learner
    names = getattr(spec.parent.learner.learn, "parts", None) or [""] * len(parts(spec.shape))
    learnt = "; ".join(
        f"{name} {told(part)}".strip() for name, part in zip(names, parts(spec.shape), strict=True)
    )
    return f"{spec.parent.name}, learnt from the training rows: {learnt}"


def _project(x: Array, weights: Array) -> Array:
    return x @ weights


def projection(name: str, learn: Callable[..., Any] | None = None) -> Primitive:
    """A weighted sum of a vector. Its weights are all that a saved model needs of a linear transformer."""
    doc = "A weighted sum of the values: one output of a linear transformer, up to a constant."
    return Primitive(
        name, _project, (Operand("x", "vector"),), Operand("return", "scalar"), doc, learner=Learner(learn)
    )


def is_projection(spec: Primitive) -> bool:
    return spec.function is _project


@dataclass(frozen=True)
class _Unsupervised:
    transformer: Any

    def __call__(self, x: Array) -> Iterator[Array]:
        return _weights(self.transformer, x, None)


@dataclass(frozen=True)
class _Supervised:
    transformer: Any

    def __call__(self, x: Array, y: Array) -> Iterator[Array]:
        return _weights(self.transformer, x, y.astype(int))


def from_transformer(transformer: Any) -> Primitive:
    """A linear transformer of scikit-learn, such as PCA(3), as a primitive named after its class."""
    from sklearn.utils import get_tags

    steps = [step for _, step in getattr(transformer, "steps", [(None, transformer)])]
    learn = _Supervised if any(get_tags(step).target_tags.required for step in steps) else _Unsupervised
    return projection(type(steps[-1]).__name__.lower(), learn(transformer))


def _weights(transformer: Any, x: Array, y: Array | None) -> Iterator[Array]:
    from sklearn.base import clone

    transformer = clone(transformer)
    unseeded = (
        key for key, value in transformer.get_params().items() if "random_state" in key and value is None
    )
    transformer.set_params(**dict.fromkeys(unseeded, 0)).fit(x, y)
    centre, scale, width = x.mean(axis=0), x.std() or 1.0, x.shape[1]
    origin = np.asarray(transformer.transform(centre[None]))
    probes = (np.eye(min(256, width - start), width, start) for start in range(0, width, 256))
    weights = np.vstack([transformer.transform(centre + scale * probe) - origin for probe in probes]) / scale
    moved = np.asarray(transformer.transform(x)) - origin
    if not np.allclose((x - centre) @ weights, moved, atol=1e-6 * np.abs(moved).max()):
        raise ValueError("the transformer is not linear, so it cannot be stored as weights")
    return iter(weights.T)
