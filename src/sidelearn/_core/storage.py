"""The format number that pickles carry. `sidelearn._legacy` says how each format changed."""

from collections.abc import Callable
from typing import Any, TypeAlias

State: TypeAlias = dict[str, Any]

FORMAT = 4
FORMAT_KEY = "_sidelearn_format"  # a pickle without it has format 1

# By format and class name, the change that brings a stored state to the next format.
MIGRATIONS: dict[tuple[int, str], Callable[[State], None]] = {}


def migrate(cls: type, stored: State) -> State:
    """Return the stored state of an instance of ``cls`` in today's format."""
    state = dict(stored)
    version = state.pop(FORMAT_KEY, 1)
    if version > FORMAT:
        raise ValueError(
            f"This {cls.__name__} was stored in format {version}, and this release reads up to "
            f"format {FORMAT}. Upgrade sidelearn."
        )
    for step in range(version, FORMAT):
        for base in cls.__mro__:
            if change := MIGRATIONS.get((step, base.__name__)):
                change(state)
    return state
