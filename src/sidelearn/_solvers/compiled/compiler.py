"""The `jit` decorator, and the bounds that compiled loops share.

numba's cache notices a change only in a function's own file. After a change here, delete the
``__pycache__`` folders.
"""

from collections.abc import Callable
from functools import cache
from tempfile import TemporaryFile
from typing import Any

import numba

_CACHE_BYTES = 4 * 2**20  # more than all of the compiled code takes


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, without the GIL, and cache the code on disk if that is possible."""
    try:
        cached = _njit(function, on_disk=True)
        _require_space(cached.stats.cache_path)
    except (RuntimeError, OSError, AttributeError):
        # numba raises RuntimeError if no folder is writable. NUMBA_DISABLE_JIT leaves no ``stats``.
        return _njit(function, on_disk=False)
    return cached


def _njit(function: Callable[..., Any], *, on_disk: bool) -> Any:
    return numba.njit(
        function,
        cache=on_disk,
        nogil=True,
        error_model="numpy",  # no test for a division by 0, which would stop vectorization
        fastmath={"contract"},  # fused multiply-add, and no other liberty
    )


@cache
def _require_space(folder: str) -> None:
    """Raise OSError on a full disk now, since numba would raise it in the middle of a fit."""
    with TemporaryFile(dir=folder) as file:
        file.write(bytes(_CACHE_BYTES))


@jit
def at_least(value: Any, floor: Any) -> Any:
    """Return the larger. Unlike ``max``, this compiles to one vector instruction."""
    if value > floor:
        return value
    return floor


@jit
def at_most(value: Any, ceiling: Any) -> Any:
    """Return the smaller, in the same way."""
    if value < ceiling:
        return value
    return ceiling
