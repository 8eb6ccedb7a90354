"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

_OPTIONS = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
}


def compiled(function: Kernel) -> Kernel:
    """Serial, cached and free to reorder sums. Full fastmath would hide NaN."""
    try:
        return cast(Kernel, numba.jit(cache=True, **_OPTIONS)(function))  # type: ignore[call-overload]
    except RuntimeError:  # no folder for the cache is writable
        return cast(Kernel, numba.jit(**_OPTIONS)(function))  # type: ignore[call-overload]


def inlined(function: Kernel) -> Kernel:
    """A part of kernels, compiled into each. It must live in their module, or their cache goes stale."""
    return cast(Kernel, numba.jit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))  # type: ignore[call-overload]
