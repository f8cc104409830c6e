"""Kernel matrices and kernel expansions, for dense rows or CSR matrices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import row_norms

from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import column_moments, eigh, full_columns, without_columns
from sidelearn._typing import Array

# exp(-45) is far below any tolerance, and far above the denormal numbers that slow a processor.
_MIN_EXPONENT = -45.0
LINEAR = 0.0  # the gamma that stands for the linear kernel
_FEW_ROWS = 4  # whose distances come sooner from differences than from a matrix product


def reference_gamma(X: Array, weights: Array | None = None) -> float:
    """Return the RBF coefficient at which a typical pair of rows has kernel exp(-2)."""
    if not X.size:
        return 1.0
    if sparse.issparse(X):
        variance = (column_moments(X, weights)[1] ** 2).sum()
    else:
        deviations = X - np.average(X, axis=0, weights=weights)
        variance = np.average((deviations**2).sum(axis=1), weights=weights)
    return float(1 / variance) if variance > 0 else 1.0


def _origin(centers: Array) -> Array:
    """Return a point amid the centers. Measuring from it limits cancellation in distances."""
    return np.median(centers[:: 1 + len(centers) // 64], axis=0)


def squared_distances(X: Array, centers: Array | None = None, dtype: type = np.float64) -> Array:
    """Return squared distances between rows and centers, or among the rows."""
    others = X if centers is None else centers
    is_sparse = sparse.issparse(X) or sparse.issparse(others)
    distances: Array = np.empty((X.shape[0], others.shape[0]), dtype=dtype)
    for block, values in (_sparse_distances if is_sparse else _dense_distances)(X, others):
        distances[block] = values
    if centers is None:
        np.fill_diagonal(distances, 0)
    return distances


def _dense_distances(X: Array, centers: Array) -> Iterator[tuple[slice, Array]]:
    """Yield blocks of rows, and their squared distances."""
    origin = _origin(centers)
    left = X - origin
    right = left if centers is X else centers - origin
    left_norms = row_norms(left, squared=True)
    right_norms = row_norms(right, squared=True)
    # Two more columns put the norms into the matrix product.
    left = np.column_stack([left, left_norms, np.ones(len(left))])
    right = np.column_stack([-2 * right, np.ones(len(right)), right_norms])
    for block in row_blocks(len(left), 8 * len(right), megabytes=4):
        yield block, np.maximum(left[block] @ right.T, 0)


def _sparse_distances(X: Any, centers: Any) -> Iterator[tuple[slice, Array]]:
    """Yield the same. The few full columns go the dense way, which is faster and more exact."""
    X = sparse.csr_matrix(X)
    centers = sparse.csr_matrix(centers)
    full, full_centers = full_columns(centers)
    thin = without_columns(X, full)
    thin_centers = without_columns(centers, full)
    norms = row_norms(thin, squared=True)
    center_norms = row_norms(thin_centers, squared=True)
    directions = (-2 * thin_centers).T.tocsr()
    for block, distances in _dense_distances(X[:, full].toarray(), full_centers):
        distances += (thin[block] @ directions).toarray()
        distances += norms[block, None]
        distances += center_norms
        yield block, np.maximum(distances, 0, out=distances)


def inner_products(X: Any, dtype: type = np.float64) -> Array:
    """Return ``X @ X.T`` as a dense array."""
    X = X.astype(dtype)
    if not sparse.issparse(X):
        return X @ X.T
    products: Array = np.empty((X.shape[0], X.shape[0]), dtype=dtype)
    transposed = X.T.tocsr()
    for block in row_blocks(X.shape[0], 24 * X.shape[0]):
        products[block] = (X[block] @ transposed).toarray()
    return products


def rbf(distances: Array, gamma: float, out: Array | None = None) -> Array:
    """Return exp(-gamma * distances), in the precision of ``distances``."""
    exponent = np.multiply(distances, -float(gamma), out=out)
    return np.exp(exponent.clip(_MIN_EXPONENT, 0.0, out=exponent), out=exponent)


def gram(X: Array, gamma: float, dtype: type = np.float32) -> Array:
    """Return the kernel matrix of the rows."""
    if gamma == LINEAR:
        return inner_products(X, dtype)
    distances = squared_distances(X, dtype=dtype)
    return rbf(distances, gamma, out=distances)


def expansion(X: Array, centers: Array, gamma: float, coef: Array) -> Array:
    """Return ``kernel(X, centers) @ coef``, in blocks that stay in the processor's cache."""
    if gamma == LINEAR:
        return X @ (centers.T @ coef)
    result = np.empty((X.shape[0], *coef.shape[1:]))
    if sparse.issparse(X) or sparse.issparse(centers):
        for block, distances in _sparse_distances(X, centers):
            result[block] = rbf(distances, gamma, out=distances) @ coef
        return result
    if len(X) <= _FEW_ROWS:
        return rbf(cdist(X, centers, "sqeuclidean"), gamma) @ coef
    from sidelearn._solvers.compiled import gaussian

    origin = _origin(centers)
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


def nystrom_basis(K: Array, tolerance: float) -> Array:
    """Return B such that the features ``kernel(X, centers) @ B`` approximate the kernel.

    K is the kernel of the centers. Eigenvalues under ``tolerance`` of its largest are dropped.
    """
    values, vectors = eigh(K)
    kept = values > tolerance * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])
