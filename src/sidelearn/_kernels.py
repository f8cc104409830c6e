"""Kernel matrices and kernel expansions."""

import numpy as np

from sidelearn._resources import row_blocks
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


def _distance_factors(X: Array, centers: Array) -> tuple[Array, Array]:
    """Return A and B such that A @ B.T holds the squared distances from rows to centers."""
    origin = np.median(centers[:: 1 + len(centers) // 64], axis=0)  # limits cancellation
    X, centers = X - origin, centers - origin
    return (
        np.column_stack([X, np.einsum("ij,ij->i", X, X), np.ones(len(X))]),
        np.column_stack([-2 * centers, np.ones(len(centers)), (centers**2).sum(axis=1)]),
    )


def squared_distances(X: Array, centers: Array | None = None, dtype: type = np.float64) -> Array:
    """Return squared distances between rows and centers, or among the rows."""
    left, right = _distance_factors(X, X if centers is None else centers)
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
    result = np.empty((len(X), *coef.shape[1:]))
    for chunk in row_blocks(len(X), 32 * (X.shape[1] + 2), megabytes=8):
        left, right = _distance_factors(X[chunk], centers)
        for block in row_blocks(len(left), 8 * len(right), megabytes=max(0.25, len(right) / 2048)):
            distances = left[block] @ right.T
            result[chunk][block] = rbf(distances, gamma, out=distances) @ coef
    return result
