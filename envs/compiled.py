"""How kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

_OPTIONS = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
}


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """A file that a crash or a full disk has damaged counts as no file."""
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle raises many unrelated types
            self.flush()
            return None


def compiled(function: Kernel) -> Kernel:
    """Serial, cached and free to reorder sums. Full fastmath would hide NaN."""
    kernel = numba.jit(**_OPTIONS)(function)  # type: ignore[call-overload]
    with suppress(RuntimeError):  # no folder for the cache is writable
        kernel._cache = _Cache(function)  # as `cache=True` does, which takes no class of ours
    return cast(Kernel, kernel)


def inlined(function: Kernel) -> Kernel:
    """A part of kernels, compiled into each. It must live in their module, or their cache goes stale."""
    return cast(Kernel, numba.jit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))  # type: ignore[call-overload]
