"""Kernel matrices and kernel expansions."""

import numpy as np
from sklearn.utils.extmath import row_norms

from sidelearn._runtime.memory import row_blocks
from sidelearn._typing import Array

# exp(-45) is far below any tolerance, and far above the denormal numbers that slow a processor.
_MIN_EXPONENT = -45.0
LINEAR = 0.0  # the gamma that stands for the linear kernel


def reference_gamma(X: Array, weights: Array | None = None) -> float:
    """Return the RBF coefficient at which a typical pair of rows has kernel exp(-2)."""
    if not X.size:
        return 1.0
    deviations = X - np.average(X, axis=0, weights=weights)
    variance = np.average((deviations**2).sum(axis=1), weights=weights)
    return float(1 / variance) if variance > 0 else 1.0


def _origin(centers: Array) -> Array:
    """Return a point amid the centers. Measuring from it limits cancellation in distances."""
    return np.median(centers[:: 1 + len(centers) // 64], axis=0)


def squared_distances(X: Array, centers: Array | None = None, dtype: type = np.float64) -> Array:
    """Return squared distances between rows and centers, or among the rows."""
    origin = _origin(X if centers is None else centers)
    left = X - origin
    right = left if centers is None else centers - origin
    left_norms, right_norms = row_norms(left, squared=True), row_norms(right, squared=True)
    # Two more columns put the norms into the matrix product.
    left = np.column_stack([left, left_norms, np.ones(len(left))])
    right = np.column_stack([-2 * right, np.ones(len(right)), right_norms])
    distances: Array = np.empty((len(left), len(right)), dtype=dtype)
    for block in row_blocks(len(left), 8 * len(right), megabytes=4):
        distances[block] = np.maximum(left[block] @ right.T, 0)
    if centers is None:
        np.fill_diagonal(distances, 0)
    return distances


def rbf(distances: Array, gamma: float, out: Array | None = None) -> Array:
    """Return exp(-gamma * distances), in the precision of ``distances``."""
    exponent = np.multiply(distances, -float(gamma), out=out)
    return np.exp(np.clip(exponent, _MIN_EXPONENT, 0.0, out=exponent), out=exponent)


def gram(X: Array, gamma: float, dtype: type = np.float32) -> Array:
    """Return the kernel matrix of the rows."""
    if gamma == LINEAR:
        return X.astype(dtype) @ X.astype(dtype).T
    distances = squared_distances(X, dtype=dtype)
    return rbf(distances, gamma, out=distances)


def expansion(X: Array, centers: Array, gamma: float, coef: Array) -> Array:
    """Return ``kernel(X, centers) @ coef``, in blocks that stay in the processor's cache."""
    if gamma == LINEAR:
        return X @ (centers.T @ coef)
    from sidelearn._math.exponential import gaussian

    origin = _origin(centers)
    result = np.empty((len(X), *coef.shape[1:]))
    centers = centers - origin
    directions = 2 * gamma * centers.T
    column_terms = -gamma * row_norms(centers, squared=True)
    row_bytes = 8 * (len(centers) + X.shape[1])
    for block in row_blocks(len(X), row_bytes, megabytes=max(0.4, row_bytes / 2**14)):
        rows = X[block] - origin
        kernel = rows @ directions
        gaussian(kernel, -gamma * row_norms(rows, squared=True), column_terms, _MIN_EXPONENT)
        result[block] = kernel @ coef
    return result
