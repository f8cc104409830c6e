"""Compilation of inner loops. Import this module, and those that use it, only when fitting."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    """numba's cache of compiled code. A full disk only costs the next run a compilation."""

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, without the GIL, caching the code where a folder is writable."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy", fastmath={"contract"})(function)
    with suppress(RuntimeError, AttributeError):  # no folder is writable; compilation is disabled
        compiled._cache = _OptionalCache(compiled.py_func)
    return compiled
