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

LINEAR = 0.0  # the gamma that stands for the linear kernel

# exp(-45) is far below any tolerance, and far above the denormal numbers that slow a processor.
_MIN_EXPONENT = -45.0
_FEW_ROWS = 4  # whose distances come sooner from differences than from a matrix product
_ORIGIN_ROWS = 64  # whose median is central enough, and quick to find


def reference_gamma(X: Array, weights: Array | None = None) -> float:
    """Return the RBF coefficient at which a typical pair of rows has kernel exp(-2).

    That is 1 over the total variance of the columns, or 1 if they have none.
    """
    if not X.size:
        return 1.0

    if sparse.issparse(X):
        _, spreads = column_moments(X, weights)
        variance = (spreads**2).sum()
    else:
        deviations = X - np.average(X, axis=0, weights=weights)
        variance = np.average((deviations**2).sum(axis=1), weights=weights)

    if variance > 0:
        return float(1 / variance)
    return 1.0


def squared_distances(X: Array, centers: Array | None = None, dtype: type = np.float64) -> Array:
    """Return squared distances between rows and centers, or among the rows."""
    if centers is None:
        among_rows = squared_distances(X, X, dtype)
        np.fill_diagonal(among_rows, 0)
        return among_rows

    if sparse.issparse(X) or sparse.issparse(centers):
        blocks = _sparse_distances(X, centers)
    else:
        blocks = _dense_distances(X, centers)

    distances: Array = np.empty((X.shape[0], centers.shape[0]), dtype=dtype)
    for block, values in blocks:
        distances[block] = values
    return distances


def _origin(centers: Array) -> Array:
    """Return a point amid the centers. Measuring from it limits cancellation in distances."""
    stride = 1 + len(centers) // _ORIGIN_ROWS
    return np.median(centers[::stride], axis=0)


def _dense_distances(X: Array, centers: Array) -> Iterator[tuple[slice, Array]]:
    """Yield blocks of rows, and their squared distances."""
    origin = _origin(centers)
    left = X - origin
    right = left
    if centers is not X:
        right = centers - origin

    # Two more columns put the norms into the matrix product.
    left_norms = row_norms(left, squared=True)
    right_norms = row_norms(right, squared=True)
    left = np.column_stack([left, left_norms, np.ones(len(left))])
    right = np.column_stack([-2 * right, np.ones(len(right)), right_norms])

    for block in row_blocks(len(left), 8 * len(right), megabytes=4):
        yield block, np.maximum(left[block] @ right.T, 0)


def _sparse_distances(X: Any, centers: Any) -> Iterator[tuple[slice, Array]]:
    """Yield the same. The few full columns go the dense way, which is faster and more exact."""
    X = sparse.csr_matrix(X)
    centers = sparse.csr_matrix(centers)
    full, full_centers = full_columns(centers)
    full_rows = X[:, full].toarray()

    thin_rows = without_columns(X, full)
    thin_centers = without_columns(centers, full)
    norms = row_norms(thin_rows, squared=True)
    center_norms = row_norms(thin_centers, squared=True)
    directions = (-2 * thin_centers).T.tocsr()

    for block, distances in _dense_distances(full_rows, full_centers):
        distances += (thin_rows[block] @ directions).toarray()
        distances += norms[block, None]
        distances += center_norms
        yield block, np.maximum(distances, 0, out=distances)


def inner_products(X: Any, dtype: type = np.float64) -> Array:
    """Return ``X @ X.T`` as a dense array."""
    X = X.astype(dtype)
    if not sparse.issparse(X):
        return X @ X.T

    n_rows = X.shape[0]
    transposed = X.T.tocsr()
    products: Array = np.empty((n_rows, n_rows), dtype=dtype)
    for block in row_blocks(n_rows, 24 * n_rows):
        products[block] = (X[block] @ transposed).toarray()
    return products


def rbf(distances: Array, gamma: float, out: Array | None = None) -> Array:
    """Return exp(-gamma * distances), in the precision of ``distances``."""
    exponent = np.multiply(distances, -float(gamma), out=out)
    exponent.clip(_MIN_EXPONENT, 0.0, out=exponent)
    return np.exp(exponent, out=exponent)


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

    if sparse.issparse(X) or sparse.issparse(centers):
        return _sparse_expansion(X, centers, gamma, coef)

    if len(X) <= _FEW_ROWS:
        distances = cdist(X, centers, "sqeuclidean")
        return rbf(distances, gamma) @ coef

    return _dense_expansion(X, centers, gamma, coef)


def _sparse_expansion(X: Any, centers: Any, gamma: float, coef: Array) -> Array:
    result = np.empty((X.shape[0], *coef.shape[1:]))
    for block, distances in _sparse_distances(X, centers):
        kernel = rbf(distances, gamma, out=distances)
        result[block] = kernel @ coef
    return result


def _dense_expansion(X: Array, centers: Array, gamma: float, coef: Array) -> Array:
    """The exponent is ``2 gamma x'c - gamma |x|² - gamma |c|²``, for a row x and a center c."""
    from sidelearn._solvers.compiled import gaussian

    origin = _origin(centers)
    centers = centers - origin
    directions = 2 * gamma * centers.T
    column_terms = -gamma * row_norms(centers, squared=True)

    row_bytes = 8 * (len(centers) + X.shape[1])
    megabytes = max(0.4, 64 * row_bytes / 2**20)  # a product of under 64 rows is slow

    result = np.empty((len(X), *coef.shape[1:]))
    for block in row_blocks(len(X), row_bytes, megabytes):
        rows = X[block] - origin
        row_terms = -gamma * row_norms(rows, squared=True)
        kernel = rows @ directions
        gaussian(kernel, row_terms, column_terms, _MIN_EXPONENT)
        result[block] = kernel @ coef
    return result


def nystrom_basis(K: Array, tolerance: float) -> Array:
    """Return B such that the features ``kernel(X, centers) @ B`` approximate the kernel.

    K is the kernel of the centers. Eigenvalues under ``tolerance`` of its largest are dropped.
    """
    values, vectors = eigh(K)
    kept = values > tolerance * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])
