"""Small steps on arrays: tables that may be sparse, class scores, decompositions and moments.

Class scores have one column for each class. A binary decision value s is the pair (-s, s). Moments
are found without squaring raw values, which could overflow.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse

from sidelearn._runtime import interruptibly, require_memory, row_blocks
from sidelearn._typing import Array

_FULL_SHARE = 0.25  # of its cells are stored, in a sparse column that is worth making dense
_MOSTLY_ZERO = 0.1  # the share of cells that are not 0

MAX_CHOLESKY_ROWS = 2500  # scipy's LAPACK calls hold the GIL, and with it Ctrl-C

# A float32 column whose spread is under this share of its mean is constant but for rounding.
_SINGLE_ROUNDING = 2 * float(np.finfo(np.float32).eps)
_FAR = 10  # standard deviations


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


def eigh(matrix: Array, single: bool = False) -> tuple[Array, Array]:
    """Return the rising eigenvalues and the eigenvectors, with ``single`` perhaps in float32."""
    if single and len(matrix) <= MAX_CHOLESKY_ROWS:
        return linalg.eigh(matrix.T.astype(np.float32, copy=False), driver="evd")
    return interruptibly(lambda: np.linalg.eigh(matrix), len(matrix))


def lower_root(matrix: Array) -> Array:
    """Return the Cholesky factor of a positive definite matrix, from its lower half."""
    if len(matrix) <= MAX_CHOLESKY_ROWS:
        return linalg.cholesky(matrix.T, check_finite=False).T  # twice as fast as numpy's
    return interruptibly(lambda: np.linalg.cholesky(matrix), len(matrix))


def solve_definite(matrix: Array, values: Array) -> Array:
    """Solve a symmetric system that is positive definite, but perhaps for rounding."""
    if len(matrix) <= MAX_CHOLESKY_ROWS:
        _, solution, failed = linalg.lapack.dposv(matrix.T, values)
        if not failed:
            return solution
    return interruptibly(lambda: np.linalg.solve(matrix, values), len(matrix))


def shrinkage(values: Array, Cs: Array) -> Array:
    """Return ``1 / (values + 1 / C)`` by C, for the rising eigenvalues of a Gram matrix.

    A ridge below their rounding error would blow that error up, so it is raised to it.
    """
    ridges = np.maximum(1 / Cs, np.finfo(float).eps * values[-1])
    return 1 / (values + ridges[:, None])


def column_moments(X: Any, weights: Array | None) -> tuple[Array, Array]:
    """Return each column's weighted mean and standard deviation, reading ``X`` in blocks."""
    n_rows, n_columns = X.shape
    weights = np.ones(n_rows) if weights is None else np.asarray(weights, dtype=np.float64)
    used = np.flatnonzero(weights)
    if sparse.issparse(X):
        mean, spread = _sparse_moments(X[used].tocoo().astype(np.float64), weights[used])
    else:
        parts = []
        for block in row_blocks(len(used), 8 * n_columns, megabytes=max(1, n_columns / 1024)):
            rows = used[block]
            parts.append(_dense_moments(np.asarray(X[rows], np.float64, order="C"), weights[rows]))
        mean, spread = merge_moments(parts)
    for k in np.flatnonzero((spread > 0) & (spread < _SINGLE_ROUNDING * np.abs(mean))):
        column = X[:, [k]][used]
        if _is_single_precision(column.data if sparse.issparse(column) else column):
            mean[k] = float(f"{mean[k]:.5g}")  # the same for any block of the rows
            spread[k] = 0
    return mean, spread


def _is_single_precision(values: Array) -> bool:
    """Tell whether values were computed in float32, even if they are now held in more bits."""
    with np.errstate(over="ignore"):
        return bool((values.astype(np.float32) == values).all() and (values % 1).any())


def far_offsets(mean: Array, spread: Array) -> Array:
    """Return the means that lie so far from 0 that they would use up digits, and else 0."""
    return np.where(np.abs(mean) > _FAR * spread, mean, 0.0)


def _dense_moments(X: Array, weights: Array) -> tuple[Array, Array, float]:
    unit = np.maximum(np.abs(X).max(axis=0), np.finfo(float).tiny)
    X = X / unit
    shares = weights / weights.sum()
    mean = X[0] + shares @ (X - X[0])  # exact for a constant column
    return mean * unit, np.sqrt(shares @ (X - mean) ** 2) * unit, weights.sum()


def merge_moments(parts: Sequence[tuple[Any, ...]]) -> tuple[Array, Array]:
    """Combine the (mean, standard deviation, total weight) of several sets of rows."""
    means, spreads, weights = map(np.array, zip(*parts, strict=True))
    mean, between, _ = _dense_moments(means, weights)
    return mean, np.hypot(between, np.hypot(*_dense_moments(spreads, weights)[:2]))


def _sparse_moments(X: Any, weights: Array) -> tuple[Array, Array]:
    X.sum_duplicates()
    width = X.shape[1]
    shares = weights[X.row] / weights.sum()
    unit = np.full(width, np.finfo(float).tiny)
    np.maximum.at(unit, X.col, np.abs(X.data))
    values = X.data / unit[X.col]
    mean = np.bincount(X.col, shares * values, width)
    has_zeros = np.bincount(X.col, minlength=width) < X.shape[0]
    zeros = has_zeros * np.maximum(1 - np.bincount(X.col, shares, width), 0)
    variance = np.bincount(X.col, shares * (values - mean[X.col]) ** 2, width) + zeros * mean**2
    return mean * unit, np.sqrt(variance) * unit


def column_quantiles(X: Array, weights: Array | None, levels: Sequence[float]) -> Array:
    """Return each column's weighted quantiles, by level. NaN cells do not count.

    A whole weight acts as so many copies of its row. A level between two values gets their mean.
    """
    used = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    weights = np.ones(len(used)) if weights is None else weights[used]
    quantiles = np.empty((len(levels), X.shape[1]))
    for columns in row_blocks(X.shape[1], 32 * len(used)):
        values = X[used, columns].T
        order = np.argsort(values, axis=1)
        values = np.take_along_axis(values, order, axis=1)
        cumulative = np.cumsum(weights[order] * ~np.isnan(values), axis=1)
        total = cumulative[:, -1:]
        each = np.arange(len(values))
        for k, level in enumerate(levels):
            below = np.argmax(cumulative >= (level - 1e-9) * total, axis=1)
            above = np.argmax(cumulative >= min(level + 1e-9, 1) * total, axis=1)
            quantiles[k, columns] = values[each, below] / 2 + values[each, above] / 2
    return quantiles


def measured_moments(X: Array, weights: Array | None) -> tuple[Array, Array]:
    """Return what `column_moments` does, over the cells that are not NaN."""
    if sparse.issparse(X) or not (missing := np.isnan(X)).any():
        return column_moments(X, weights)
    weights = np.ones(len(X)) if weights is None else weights
    mean, spread = column_moments(np.where(missing, 0.0, X), weights)
    for k in np.flatnonzero(missing.any(axis=0) & (weights @ ~missing > 0)):
        (mean[k],), (spread[k],) = column_moments(X[:, [k]], weights * ~missing[:, k])
    return mean, spread


def take(values: Array | None, rows: Array | slice) -> Array | None:
    """Index an optional array."""
    return None if values is None else values[rows]


def as_columns(y: Array) -> Array:
    return y[:, np.newaxis] if y.ndim == 1 else y


def or_ones(weights: Array | None, n_rows: int) -> Array:
    return np.ones(n_rows) if weights is None else weights


def densify(X: Any) -> Array:
    if not sparse.issparse(X):
        return X
    job = f"A dense copy of a sparse matrix of shape {X.shape}"
    remedy = "Pass fewer rows at a time, or reduce its columns, for example with TruncatedSVD."
    require_memory(X.dtype.itemsize * math.prod(X.shape), job, remedy)
    return X.toarray()
