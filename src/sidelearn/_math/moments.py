"""Means and standard deviations of columns, without squaring raw values."""

from typing import Any

import numpy as np
from scipy import sparse

from sidelearn._runtime.memory import row_blocks
from sidelearn._typing import Array


def column_moments(X: Any, weights: Array | None) -> tuple[Array, Array]:
    """Return each column's weighted mean and standard deviation, reading ``X`` in blocks."""
    n_rows, n_columns = X.shape
    weights = np.ones(n_rows) if weights is None else np.asarray(weights, dtype=np.float64)
    used = np.flatnonzero(weights)
    if sparse.issparse(X):
        return _sparse_moments(X[used].tocoo().astype(np.float64), weights[used])
    parts = []
    for block in row_blocks(len(used), 8 * n_columns, megabytes=max(1, n_columns / 1024)):
        rows = used[block]
        parts.append(_dense_moments(np.asarray(X[rows], np.float64, order="C"), weights[rows]))
    return merge_moments(parts)


def _dense_moments(X: Array, weights: Array) -> tuple[Array, Array, float]:
    unit = np.maximum(np.abs(X).max(axis=0), np.finfo(float).tiny)
    X = X / unit
    shares = weights / weights.sum()
    mean = X[0] + shares @ (X - X[0])  # exact for a constant column
    return mean * unit, np.sqrt(shares @ (X - mean) ** 2) * unit, weights.sum()


def merge_moments(parts: list[tuple[Array, Array, float]]) -> tuple[Array, Array]:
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
