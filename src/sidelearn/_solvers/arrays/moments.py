"""The weighted means, standard deviations and quantiles of columns.

No raw value is squared, since that could overflow.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays.optional import or_ones
from sidelearn._solvers.arrays.tables import stored_values
from sidelearn._typing import Array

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
    if weights.min() == weights.max() and not np.isnan(values).any():  # all rows then count alike
        values = np.sort(np.ascontiguousarray(values), axis=1)
        cumulative = np.cumsum(weights)[np.newaxis]
    else:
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
