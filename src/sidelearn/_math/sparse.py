"""Steps on tables that may be CSR matrices, which keep those sparse."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from sidelearn._typing import Array

_FULL_SHARE = 0.25  # of its cells are stored, in a sparse column that is worth making dense
_MOSTLY_ZERO = 0.1  # the share of cells that are not 0


def is_mostly_zero(X: Any) -> bool:
    count = np.count_nonzero(X.data if sparse.issparse(X) else X)
    return bool(count < _MOSTLY_ZERO * X.shape[0] * X.shape[1])


def has_nan(X: Any) -> bool:
    return bool(np.isnan(X.data if sparse.issparse(X) else X).any())


def column_counts(X: Any) -> Array:
    """Return how many cells of each column a CSR matrix stores."""
    return np.bincount(X.indices, minlength=X.shape[1])


def fullest_columns(X: Any, count: int) -> Array:
    return np.argsort(-column_counts(X), kind="stable")[:count]


def full_columns(X: Any) -> tuple[Array, Array]:
    """Return the numbers and dense values of all columns but a sparse matrix's thin ones."""
    if not sparse.issparse(X):
        return np.arange(X.shape[1]), X.view(np.uint8) if X.dtype == bool else X
    columns = np.flatnonzero(column_counts(X) > _FULL_SHARE * X.shape[0])
    return columns, X[:, columns].toarray().astype(np.float64)


def without_columns(X: Any, columns: Array) -> Any:
    """Return a CSR matrix of the same shape, with these columns emptied."""
    X = X.copy()
    X.data[np.isin(X.indices, columns)] = 0
    X.eliminate_zeros()
    return X


def join_columns(blocks: Sequence[Any]) -> Any:
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
    return np.hstack(blocks)


def join_rows(blocks: Sequence[Any]) -> Any:
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack([sparse.csr_matrix(block) for block in blocks], format="csr")
    return np.concatenate(blocks)
