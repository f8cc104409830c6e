"""Keeping within memory: row blocks and size guards."""

from collections.abc import Iterator

import numpy as np
from sklearn import get_config


def row_blocks(n_rows: int, row_bytes: int, megabytes: float = 32) -> Iterator[slice]:
    """Cut rows into blocks within both ``megabytes`` and scikit-learn's ``working_memory``."""
    budget = min(megabytes, get_config()["working_memory"]) * 2**20
    size = max(1, int(budget // max(row_bytes, 1)))
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def require_memory(n_bytes: int, job: str, alternative: str) -> None:
    """Refuse a job at once if the system will not grant the memory that it needs."""
    try:
        np.empty(n_bytes, dtype=np.uint8)  # reserves addresses, and touches no page
    except MemoryError:
        raise MemoryError(
            f"{job} needs {n_bytes / 2**30:,.1f} GiB, which is not available. {alternative}"
        ) from None
