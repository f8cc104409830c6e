"""Small steps on arrays: tables that may be sparse, class scores, decompositions and moments.

Class scores have one column for each class. A binary decision value s is the pair (-s, s). Moments
are found without squaring raw values, which could overflow.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from sidelearn._runtime import interruptibly, require_memory, row_blocks
from sidelearn._typing import Array

# Optional arrays


def take(values: Array | None, rows: Array | slice) -> Array | None:
    """Index an optional array."""
    if values is None:
        return None
    return values[rows]


def or_ones(weights: Array | None, n_rows: int) -> Array:
    """Return the weights, or without any a 1 for each row."""
    if weights is None:
        return np.ones(n_rows)
    return weights


def as_columns(y: Array) -> Array:
    """Return a vector as a matrix of one column, and a matrix as it is."""
    if y.ndim == 1:
        return y[:, np.newaxis]
    return y


# Tables that may be sparse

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


# Class scores


def class_scores(decision: Array) -> Array:
    """Return decision values, one column or one per class, as class scores."""
    decision = as_columns(decision)
    if decision.shape[-1] == 1:
        return np.concatenate([-decision, decision], axis=-1)
    return decision


def signed_targets(codes: Array, n_classes: int) -> Array:
    """Return one-against-rest targets of +1 and -1: a single column for two classes."""
    positive_classes = np.arange(n_classes)
    if n_classes == 2:
        positive_classes = positive_classes[1:]
    return np.where(codes[:, None] == positive_classes, 1.0, -1.0)


def safe_log(proba: Array) -> Array:
    """Return the logarithm, held finite at 0."""
    tiny = np.finfo(proba.dtype).tiny
    return np.log(np.maximum(proba, tiny))


def spread_columns(values: Array, seen: Array, classes: Array) -> Array:
    """Lay the columns of the classes ``seen`` out by ``classes``, with 0 for the others."""
    spread = np.zeros((len(values), len(classes)))
    spread[:, np.searchsorted(classes, seen)] = values
    return spread


# Decompositions

# scipy's LAPACK calls are faster than numpy's, but hold the GIL, and with it Ctrl-C.
MAX_CHOLESKY_ROWS = 2500


def eigh(matrix: Array, single: bool = False) -> tuple[Array, Array]:
    """Return the rising eigenvalues and the eigenvectors, with ``single`` perhaps in float32."""
    if single and len(matrix) <= MAX_CHOLESKY_ROWS:
        rounded = matrix.T.astype(np.float32, copy=False)
        return linalg.eigh(rounded, driver="evd")
    return interruptibly(lambda: np.linalg.eigh(matrix), len(matrix))


def lower_root(matrix: Array) -> Array:
    """Return the Cholesky factor of a positive definite matrix, from its lower half."""
    if len(matrix) <= MAX_CHOLESKY_ROWS:
        return linalg.cholesky(matrix.T, check_finite=False).T
    return interruptibly(lambda: np.linalg.cholesky(matrix), len(matrix))


def solve_definite(matrix: Array, values: Array) -> Array:
    """Solve a symmetric system that is positive definite, but perhaps for rounding."""
    if len(matrix) <= MAX_CHOLESKY_ROWS:
        _, solution, failed = linalg.lapack.dposv(matrix.T, values)
        if not failed:
            return solution
    return interruptibly(lambda: np.linalg.solve(matrix, values), len(matrix))


def add_to_diagonal(matrix: Array, values: Array | float) -> None:
    """Add to the diagonal of a square matrix, in place."""
    matrix.flat[:: len(matrix) + 1] += values


def shrinkage(values: Array, Cs: Array) -> Array:
    """Return ``1 / (values + 1 / C)`` by C, for the rising eigenvalues of a Gram matrix.

    A ridge below their rounding error would blow that error up, so it is raised to it.
    """
    rounding = np.finfo(float).eps * values[-1]
    ridges = np.maximum(1 / Cs, rounding)
    return 1 / (values + ridges[:, None])


# Moments

# A float32 column whose spread is under this share of its mean is constant but for rounding.
_SINGLE_ROUNDING = 2 * float(np.finfo(np.float32).eps)
_FAR = 10  # standard deviations from 0, where a column's mean costs its squares two digits
_LEVEL_ROUNDING = 1e-9  # a share of the weight this near to a quantile's level is at that level
_TINY = np.finfo(float).tiny  # the unit of a column of zeros


class _Moments(NamedTuple):
    """The columns' means and standard deviations in some rows, and the weight of those rows."""

    mean: Array
    spread: Array
    weight: float


def column_moments(X: Any, weights: Array | None) -> tuple[Array, Array]:
    """Return each column's weighted mean and standard deviation, reading ``X`` in blocks."""
    weights = np.asarray(or_ones(weights, X.shape[0]), dtype=np.float64)
    used = np.flatnonzero(weights)
    if sparse.issparse(X):
        mean, spread = _sparse_moments(X[used], weights[used])
    else:
        mean, spread = _moments_by_blocks(X, weights, used)

    barely_varies = (spread > 0) & (spread < _SINGLE_ROUNDING * np.abs(mean))
    for k in np.flatnonzero(barely_varies):
        column = X[:, [k]][used]
        if _is_single_precision(stored_values(column)):
            mean[k] = float(f"{mean[k]:.5g}")  # the same for any block of the rows
            spread[k] = 0
    return mean, spread


def measured_moments(X: Array, weights: Array | None) -> tuple[Array, Array]:
    """Return what `column_moments` does, over the cells that are not NaN."""
    if sparse.issparse(X):
        return column_moments(X, weights)

    missing = np.isnan(X)
    if not missing.any():
        return column_moments(X, weights)

    weights = or_ones(weights, len(X))
    mean, spread = column_moments(np.where(missing, 0.0, X), weights)

    has_values = weights @ ~missing > 0
    for k in np.flatnonzero(missing.any(axis=0) & has_values):
        own_weights = np.where(missing[:, k], 0, weights)
        mean[[k]], spread[[k]] = column_moments(X[:, [k]], own_weights)
    return mean, spread


def merge_moments(parts: Sequence[tuple[Any, ...]]) -> tuple[Array, Array]:
    """Combine the (mean, standard deviation, total weight) of several sets of rows."""
    means, spreads, totals = zip(*parts, strict=True)
    weights = np.array(totals)
    of_means = _dense_moments(np.array(means), weights)
    of_spreads = _dense_moments(np.array(spreads), weights)

    # The variance is the variance of the means, plus the mean square of the spreads.
    within = np.hypot(of_spreads.mean, of_spreads.spread)
    return of_means.mean, np.hypot(of_means.spread, within)


def far_offsets(mean: Array, spread: Array) -> Array:
    """Return the means that lie so far from 0 that they would use up digits, and else 0."""
    is_far = np.abs(mean) > _FAR * spread
    return np.where(is_far, mean, 0.0)


def _moments_by_blocks(X: Array, weights: Array, used: Array) -> tuple[Array, Array]:
    n_columns = X.shape[1]
    megabytes = max(1, n_columns / 1024)  # at least 128 rows, or merging would take most time

    parts = []
    for block in row_blocks(len(used), 8 * n_columns, megabytes):
        rows = used[block]
        values = np.asarray(X[rows], np.float64, order="C")
        parts.append(_dense_moments(values, weights[rows]))
    return merge_moments(parts)


def _dense_moments(X: Array, weights: Array) -> _Moments:
    unit = np.maximum(np.abs(X).max(axis=0), _TINY)
    X = X / unit
    shares = weights / weights.sum()

    mean = X[0] + shares @ (X - X[0])  # exact for a constant column
    variance = shares @ (X - mean) ** 2
    return _Moments(mean * unit, np.sqrt(variance) * unit, weights.sum())


def _sparse_moments(X: Any, weights: Array) -> tuple[Array, Array]:
    n_rows, n_columns = X.shape
    cells = X.tocoo().astype(np.float64)
    cells.sum_duplicates()
    columns = cells.col

    unit = np.full(n_columns, _TINY)
    np.maximum.at(unit, columns, np.abs(cells.data))
    values = cells.data / unit[columns]
    shares = weights[cells.row] / weights.sum()

    mean = np.bincount(columns, shares * values, n_columns)
    squares = (values - mean[columns]) ** 2
    of_stored = np.bincount(columns, shares * squares, n_columns)

    # The cells that are not stored are 0, and so are off by the mean.
    has_zeros = np.bincount(columns, minlength=n_columns) < n_rows
    stored_share = np.bincount(columns, shares, n_columns)
    zero_share = np.where(has_zeros, np.maximum(1 - stored_share, 0), 0)
    variance = of_stored + zero_share * mean**2
    return mean * unit, np.sqrt(variance) * unit


def _is_single_precision(values: Array) -> bool:
    """Tell whether values were computed in float32, even if they are now held in more bits."""
    with np.errstate(over="ignore"):
        is_exact = values.astype(np.float32) == values
    return bool(is_exact.all() and (values % 1).any())


def column_quantiles(X: Array, weights: Array | None, levels: Sequence[float]) -> Array:
    """Return each column's weighted quantiles, by level. NaN cells do not count.

    A whole weight acts as so many copies of its row. A level between two values gets their mean.
    """
    weights = or_ones(weights, len(X))
    used = np.flatnonzero(weights)
    bytes_per_column = 32 * len(used)  # four numbers for each cell

    quantiles = np.empty((len(levels), X.shape[1]))
    for columns in row_blocks(X.shape[1], bytes_per_column):
        values = X[used, columns].T
        quantiles[:, columns] = _row_quantiles(values, weights[used], levels)
    return quantiles


def _row_quantiles(values: Array, weights: Array, levels: Sequence[float]) -> Array:
    """Return by level the quantile of each row, whose cells have these weights."""
    order = np.argsort(values, axis=1)
    values = np.take_along_axis(values, order, axis=1)
    cumulative = np.cumsum(weights[order] * ~np.isnan(values), axis=1)
    total = cumulative[:, -1:]

    rows = np.arange(len(values))
    quantiles = np.empty((len(levels), len(values)))
    for k, level in enumerate(levels):
        just_below = level - _LEVEL_ROUNDING
        just_above = min(level + _LEVEL_ROUNDING, 1)
        below = np.argmax(cumulative >= just_below * total, axis=1)
        above = np.argmax(cumulative >= just_above * total, axis=1)
        quantiles[k] = values[rows, below] / 2 + values[rows, above] / 2
    return quantiles
