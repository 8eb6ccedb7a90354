"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def compiled(function: Kernel) -> Kernel:
    """Serial, cached and free to reorder sums. Full fastmath would hide NaN."""
    options = {
        "fastmath": {"reassoc", "contract"},
        "error_model": "numpy",
        "nogil": True,
        "no_cfunc_wrapper": True,
    }
    try:
        return cast(Kernel, numba.jit(cache=True, **options)(function))  # type: ignore[call-overload]
    except RuntimeError:  # no folder for the cache is writable
        return cast(Kernel, numba.jit(**options)(function))  # type: ignore[call-overload]
