"""The sigmoid, and kernels from the rows' inner products and squared norms.

With numpy's ``exp`` they would take half the time of a prediction. Most use
``exp(x) = (p / q) ** n``, for the Padé approximant p / q of ``exp(x / n)``, which needs one
division and no call, so that the compiler can vectorize it. One call can compute several kernels,
because numpy's overhead dominates for a single row.
"""

from typing import Any

import numpy as np

from sidelearn._solvers.compiled.compiler import at_least, at_most, jit
from sidelearn._typing import Array

_MIN_MATERN_EXPONENT = -45.0  # within the range in which `decay` is exact
_MIN_STACK_EXPONENT = -700.0  # smaller ones give subnormal numbers, which are slow
# The rough kernel's slope is infinite at a distance of 0, where its factor in the gradient is 0.
_MIN_DISTANCE = 0.01

_LINEAR = 0
_RBF = 1
_LAPLACIAN = 2
KERNEL_KINDS = {"linear": _LINEAR, "rbf": _RBF, "laplacian": _LAPLACIAN}  # for `stack_kernels`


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
        r = at_most(values[t] * real(1 / 8), real(5))
        r = at_least(r, real(-5))

        p, q = _pade(r, real)
        for _ in range(3):  # to the power 8
            p = p * p
            q = q * q
        values[t] = p / (p + q)


@jit
def decay(x: float, floor: float) -> float:
    """Return exp(x) for x held between ``floor`` and 0. Down to -50, it has 13 correct digits."""
    x = at_least(at_most(x, 0.0), floor)
    p, q = _pade(x * (1 / 64), np.float64)

    value = p / q
    for _ in range(6):  # to the power 64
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
    return reach * np.sqrt(at_least(square, 0.0))


@jit
def to_kernel(
    products: Array,
    row_norms: Array,
    column_norms: Array,
    reach: float,
    rough: float,
    smooth: float,
    linear: float,
) -> None:
    """Replace each product by the kernel of `sidelearn._solvers.gaussian_process`."""
    for i in range(len(products)):
        row = products[i]
        for j in range(len(row)):
            r = _distance(row[j], row_norms[i] + column_norms[j], reach)
            polynomial = rough + smooth * (1 + r + r * r * (1 / 3))
            row[j] = polynomial * decay(-r, _MIN_MATERN_EXPONENT) + linear * row[j] + 1


@jit
def to_slopes(
    products: Array,
    norms: Array,
    W: Array,
    reach: float,
    rough: float,
    smooth: float,
) -> Array:
    """Replace each product by W times how fast the Matérn terms fall as r^2 / 2 rises.

    Return the sums by column of W times the rough kernel, and of W times the smooth one.
    """
    sums = np.zeros((2, len(W)))
    by_rough = sums[0]
    by_smooth = sums[1]

    for i in range(len(products)):
        row = products[i]
        for j in range(len(row)):
            r = _distance(row[j], norms[i] + norms[j], reach)
            weighted = W[i, j] * decay(-r, _MIN_MATERN_EXPONENT)
            by_rough[j] += weighted
            by_smooth[j] += weighted * (1 + r + r * r * (1 / 3))

            rough_slope = rough / at_least(r, _MIN_DISTANCE)
            smooth_slope = smooth * (1 + r) * (1 / 3)
            row[j] = weighted * (rough_slope + smooth_slope)
    return sums


@jit
def stack_kernels(
    Z: Array,
    centers: Array,
    products: Array,
    kinds: Array,
    coefficients: Array,
    intercept: float,
) -> Array:
    """Return linear, RBF or Laplacian kernels plus an intercept, as (rows, kernels, centers)."""
    K = np.empty((len(Z), len(kinds), len(centers)))
    center_norms = (centers * centers).sum(axis=1)

    for i in range(len(Z)):
        norm = (Z[i] * Z[i]).sum()
        for k in range(len(kinds)):
            for j in range(len(centers)):
                if kinds[k] == _LINEAR:
                    K[i, k, j] = coefficients[k] * products[i, j] + intercept
                    continue

                distance = 0.0
                if kinds[k] == _RBF:
                    distance = max(norm + center_norms[j] - 2 * products[i, j], 0.0)
                else:
                    for column in range(Z.shape[1]):
                        distance += abs(Z[i, column] - centers[j, column])

                exponent = max(-coefficients[k] * distance, _MIN_STACK_EXPONENT)
                K[i, k, j] = np.exp(exponent) + intercept
    return K
