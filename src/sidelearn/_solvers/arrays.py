"""Small steps on arrays: on tables that may be sparse, on class scores, and matrix decompositions.

Class scores have one column for each class. A binary decision value s is the pair (-s, s).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, lapack

from sidelearn._runtime import interruptibly
from sidelearn._typing import Array

_FULL_SHARE = 0.25  # of its cells are stored, in a sparse column that is worth making dense
_MOSTLY_ZERO = 0.1  # the share of cells that are not 0

MAX_CHOLESKY_ROWS = 2500  # scipy's LAPACK calls hold the GIL, and with it Ctrl-C


def is_mostly_zero(X: Any) -> bool:
    count = np.count_nonzero(X.data if sparse.issparse(X) else X)
    return bool(count < _MOSTLY_ZERO * X.shape[0] * X.shape[1])


def has_nan(X: Any) -> bool:
    return bool(np.isnan(np.min(X.data if sparse.issparse(X) else X, initial=0)))  # makes no mask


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


def class_scores(decision: Array) -> Array:
    """Return decision values, one column or one per class, as class scores."""
    decision = decision[:, None] if decision.ndim == 1 else decision
    return np.concatenate([-decision, decision], axis=-1) if decision.shape[-1] == 1 else decision


def signed_targets(codes: Array, n_classes: int) -> Array:
    """Return one-against-rest targets of +1 and -1: a single column for two classes."""
    return np.where(codes[:, None] == np.arange(n_classes == 2, n_classes), 1.0, -1.0)


def safe_log(proba: Array) -> Array:
    """Return the logarithm, held finite at 0."""
    return np.log(np.maximum(proba, np.finfo(proba.dtype).tiny))


def spread_columns(values: Array, seen: Array, classes: Array) -> Array:
    """Lay the columns of the classes ``seen`` out by ``classes``, with 0 for the others."""
    spread = np.zeros((len(values), len(classes)))
    spread[:, np.searchsorted(classes, seen)] = values
    return spread


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Return the rising eigenvalues of a symmetric matrix, and its eigenvectors."""
    return interruptibly(lambda: np.linalg.eigh(matrix), len(matrix))


def lower_root(matrix: Array) -> Array:
    """Return the Cholesky factor of a positive definite matrix, from its lower half."""
    if len(matrix) <= MAX_CHOLESKY_ROWS:
        return cholesky(matrix.T, check_finite=False).T  # twice as fast as numpy's
    return interruptibly(lambda: np.linalg.cholesky(matrix), len(matrix))


def solve_definite(matrix: Array, values: Array) -> Array:
    """Solve a symmetric system that is positive definite, but perhaps for rounding."""
    if len(matrix) <= MAX_CHOLESKY_ROWS:
        _, solution, failed = lapack.dposv(matrix.T, values)
        if not failed:
            return solution
    return interruptibly(lambda: np.linalg.solve(matrix, values), len(matrix))


def shrinkage(values: Array, Cs: Array) -> Array:
    """Return ``1 / (values + 1 / C)`` by C, for the rising eigenvalues of a Gram matrix.

    A ridge below their rounding error would blow that error up, so it is raised to it.
    """
    ridges = np.maximum(1 / Cs, np.finfo(float).eps * values[-1])
    return 1 / (values + ridges[:, None])
