"""Steps on tables that are dense arrays or sparse matrices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from sidelearn._runtime import require_memory
from sidelearn._typing import Array

_FULL_SHARE = 0.25  # of its cells are stored, in a sparse column that is worth making dense
_MOSTLY_ZERO = 0.1  # the share of nonzero cells under which a sparse format pays


def stored_values(X: Any) -> Array:
    """Return all cells of a dense table, or those that a sparse one stores."""
    if sparse.issparse(X):
        return X.data
    return X


def is_mostly_zero(X: Any) -> bool:
    n_nonzero = np.count_nonzero(stored_values(X))
    return bool(n_nonzero < _MOSTLY_ZERO * X.shape[0] * X.shape[1])


def has_nan(X: Any) -> bool:
    # NaN spreads to the minimum, which needs no mask as large as the table.
    least = np.min(stored_values(X), initial=0)
    return bool(np.isnan(least))


def column_counts(X: Any) -> Array:
    """Return how many cells of each column a CSR matrix stores."""
    return np.bincount(X.indices, minlength=X.shape[1])


def fullest_columns(X: Any, count: int) -> Array:
    """Return the columns of a CSR matrix that store the most cells."""
    return np.argsort(-column_counts(X), kind="stable")[:count]


def full_columns(X: Any) -> tuple[Array, Array]:
    """Return the numbers and dense values of all columns but a sparse matrix's thin ones."""
    if sparse.issparse(X):
        is_full = column_counts(X) > _FULL_SHARE * X.shape[0]
        columns = np.flatnonzero(is_full)
        return columns, X[:, columns].toarray().astype(np.float64)

    if X.dtype == bool:
        X = X.view(np.uint8)
    return np.arange(X.shape[1]), X


def without_columns(X: Any, columns: Array) -> Any:
    """Return a CSR matrix of the same shape, with these columns emptied."""
    X = X.copy()
    X.data[np.isin(X.indices, columns)] = 0
    X.eliminate_zeros()
    return X


def join_columns(blocks: Sequence[Any]) -> Any:
    """Put tables side by side. The result is sparse if any of them is."""
    if not any(sparse.issparse(block) for block in blocks):
        return np.hstack(blocks)

    matrices = [sparse.csr_matrix(block) for block in blocks]
    return sparse.hstack(matrices, format="csr")


def join_rows(blocks: Sequence[Any]) -> Any:
    """Put tables below each other. The result is sparse if any of them is."""
    if not any(sparse.issparse(block) for block in blocks):
        return np.concatenate(blocks)

    matrices = [sparse.csr_matrix(block) for block in blocks]
    return sparse.vstack(matrices, format="csr")


def densify(X: Any) -> Array:
    """Return a table as a dense array, or refuse at once if that would not fit in memory."""
    if not sparse.issparse(X):
        return X

    require_memory(
        n_bytes=X.dtype.itemsize * math.prod(X.shape),
        job=f"A dense copy of a sparse matrix of shape {X.shape}",
        alternative=(
            "Pass fewer rows at a time, or reduce its columns, for example with TruncatedSVD."
        ),
    )
    return X.toarray()
