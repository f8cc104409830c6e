"""The inner loops that numba compiles, and the `jit` decorator that compiles them.

Importing numba is slow, so import this module inside the function that needs it. It holds:

- The sigmoid and the Gaussian kernel. With numpy's ``exp`` they would take half the time of a
  prediction. They use ``exp(x) = (p / q) ** n``, for the Padé approximant p / q of ``exp(x / n)``,
  which needs one division and no call, so that the compiler can vectorize it.
- The kernels of Gaussian processes and their gradients, from the rows' inner products and squared
  norms. One call can compute several kernels, because numpy's overhead dominates for a single row.
- The tridiagonal form of a symmetric matrix, which solves a ridge problem for every penalty at half
  the cost of an eigendecomposition.
- Prediction by trees that are stored as arrays of nodes.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from tempfile import TemporaryFile
from typing import Any

import numba
import numpy as np
from scipy.linalg import lapack

from sidelearn._typing import Array

Scales = tuple[float, float, float, float]  # of distances, and of the three kernels that are added

_CACHE_BYTES = 4 * 2**20  # more than all of the compiled code takes

_FLOOR = -45.0  # of an exponent

_STACK_FLOOR = -700.0  # of an exponent; smaller ones give subnormal numbers, which are slow

_BLOCK = 64  # LAPACK's work space, in columns


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, without the GIL, and cache the code on disk if that is possible."""
    njit = partial(numba.njit, function, nogil=True, error_model="numpy", fastmath={"contract"})
    # numba raises RuntimeError if no folder is writable. NUMBA_DISABLE_JIT leaves no ``stats``.
    with suppress(RuntimeError, OSError, AttributeError):
        cached: Any = njit(cache=True)
        _require_space(cached.stats.cache_path)
        return cached
    return njit()


@cache
def _require_space(folder: str) -> None:
    """Raise OSError on a full disk now, since numba would raise it in the middle of a fit."""
    with TemporaryFile(dir=folder) as file:
        file.write(bytes(_CACHE_BYTES))


@jit
def _pade(r: Any, real: Any) -> tuple[Any, Any]:
    """Return p and q of the [6/6] approximant of exp(r), in the precision ``real``."""
    s = r * r
    even = real(1) + s * (real(5 / 44) + s * (real(1 / 792) + s * real(1 / 665280)))
    odd = r * (real(1 / 2) + s * (real(1 / 66) + s * real(1 / 15840)))
    return even + odd, even - odd


@jit
def sigmoid(values: Array) -> None:
    """Apply ``1 / (1 + exp(-x))`` to a vector in place, to within a few rounding errors of 1."""
    real = values.dtype.type
    for t in range(len(values)):
        r = values[t] * real(0.125)
        r = r if r < real(5) else real(5)
        p, q = _pade(r if r > real(-5) else real(-5), real)
        for _ in range(3):
            p = p * p
            q = q * q
        values[t] = p / (p + q)


@jit
def decay(x: float, floor: float) -> float:
    """Return exp(x) for x held between ``floor`` and 0. Down to -50, it has 13 correct digits."""
    x = x if x < 0.0 else 0.0
    p, q = _pade((x if x > floor else floor) * (1 / 64), np.float64)
    value = p / q
    for _ in range(6):
        value *= value
    return value


@jit
def gaussian(products: Array, row_terms: Array, column_terms: Array, floor: float) -> None:
    """Replace each product by ``exp(product + its row's term + its column's)``, at most 1."""
    for i in range(products.shape[0]):
        row = products[i]
        for j in range(len(row)):
            x = row[j] + row_terms[i] + column_terms[j]
            row[j] = decay(x, floor)


@jit
def _distance(product: float, norms: float, reach: float) -> float:
    # Rounding error would give equal rows a distance of 1e-8, which the rough kernel shows.
    square = norms * (1 - 1e-14) - 2 * product
    return reach * np.sqrt(square if square > 0.0 else 0.0)


@jit
def to_kernel(products: Array, row_norms: Array, column_norms: Array, scales: Scales) -> None:
    """Replace each product by the kernel."""
    reach, rough, smooth, linear = scales
    for i in range(len(products)):
        row = products[i]
        for j in range(len(row)):
            r = _distance(row[j], row_norms[i] + column_norms[j], reach)
            polynomial = rough + smooth * (1 + r + r * r * (1 / 3))
            row[j] = polynomial * decay(-r, _FLOOR) + linear * row[j] + 1


@jit
def to_slopes(
    products: Array, norms: Array, W: Array, reach: float, rough: float, smooth: float
) -> Array:
    """Replace each product by W times how fast the Matérn terms fall as r^2 / 2 rises.

    Return the sums by column of W times the rough kernel, and of W times the smooth one.
    """
    sums = np.zeros((2, len(W)))
    by_rough, by_smooth = sums[0], sums[1]
    for i in range(len(products)):
        row = products[i]
        for j in range(len(row)):
            r = _distance(row[j], norms[i] + norms[j], reach)
            weighted = W[i, j] * decay(-r, _FLOOR)
            by_rough[j] += weighted
            by_smooth[j] += weighted * (1 + r + r * r * (1 / 3))
            # The rough kernel's slope is infinite at 0, where its factor in the gradient is 0.
            row[j] = weighted * (rough / (r if r > 0.01 else 0.01) + smooth * (1 + r) * (1 / 3))
    return sums


@jit
def stack_kernels(
    Z: Array, centers: Array, products: Array, kinds: Array, coefficients: Array, intercept: float
) -> Array:
    """Return (rows, kernels, centers). The kinds are 0 for linear, 1 for RBF, 2 for Laplacian."""
    K = np.empty((len(Z), len(kinds), len(centers)))
    center_norms = (centers * centers).sum(axis=1)
    for i in range(len(Z)):
        norm = (Z[i] * Z[i]).sum()
        for k in range(len(kinds)):
            for j in range(len(centers)):
                if kinds[k] == 0:
                    K[i, k, j] = coefficients[k] * products[i, j] + intercept
                    continue
                distance = 0.0
                if kinds[k] == 1:
                    distance = max(norm + center_norms[j] - 2 * products[i, j], 0.0)
                else:
                    for column in range(Z.shape[1]):
                        distance += abs(Z[i, column] - centers[j, column])
                K[i, k, j] = np.exp(max(-coefficients[k] * distance, _STACK_FLOOR)) + intercept
    return K


def tridiagonalize(matrix: Array) -> tuple[Array, Array, Array]:
    """Return the diagonal and subdiagonal of T, and the orthogonal Q of ``matrix = Q T Q'``."""
    work = _BLOCK * len(matrix)
    reflectors, diagonal, below, factors, _ = lapack.dsytrd(matrix.T, lower=True, lwork=work)
    Q = np.eye(len(matrix))
    Q[1:, 1:] = lapack.dorgqr(reflectors[1:, :-1], factors, lwork=work)[0]
    return diagonal, below, Q


@jit
def whiten(diagonal: Array, below: Array, ridge: float, values: Array, out: Array) -> None:
    """Put ``inv(L) @ values`` into ``out``, where L L' is a semidefinite T plus the ridge."""
    link = 0.0
    for i in range(len(diagonal)):
        # No pivot is below the ridge, but for rounding.
        factor = 1 / np.sqrt(max(diagonal[i] + ridge - link * link, ridge))
        before = out[i - 1] if i else values[0]
        source = values[i]
        row = out[i]
        for j in range(len(row)):
            row[j] = factor * (source[j] - link * before[j])
        link = below[i] * factor if i < len(below) else 0.0


@jit
def add_leaves(Z: Array, trees: tuple[Array, ...], totals: Array) -> None:
    """Add to each row's ``totals`` the values of its leaves. A leaf has a negative feature."""
    roots, children, features, thresholds, values = trees
    for root in roots:
        for i in range(len(Z)):
            node = root
            while features[node] >= 0:
                node = children[node, 1 if Z[i, features[node]] > thresholds[node] else 0]
            for k in range(values.shape[1]):
                totals[i, k] += values[node, k]


@jit
def add_packed_leaves(Z: Array, trees: tuple[Array, ...], totals: Array) -> None:
    """Do the same for the arrays of `sidelearn.synergy._learners.trees.PackedTrees`."""
    starts, roots, children, features, thresholds, values = trees
    for tree in range(len(roots)):
        for i in range(len(Z)):
            node = roots[tree]
            while node >= 0:
                fork = starts[tree, 0] + node
                node = children[fork, 1 if Z[i, features[fork]] > thresholds[fork] else 0]
            for k in range(values.shape[1]):
                totals[i, k] += values[starts[tree, 1] - 1 - node, k]
