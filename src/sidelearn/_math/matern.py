"""The compiled loops over pairs of rows of `sidelearn._math.gaussian_process`.

Both start from the inner products of the rows, and their squared norms.
"""

import numpy as np

from sidelearn._math.exponential import decay
from sidelearn._runtime.jit import jit
from sidelearn._typing import Array

_FLOOR = -45.0  # of an exponent


@jit
def _distance(product: float, norms: float, reach: float) -> float:
    # Rounding error would give equal rows a distance of 1e-8, which the rough kernel shows.
    square = norms * (1 - 1e-14) - 2 * product
    return reach * np.sqrt(square if square > 0.0 else 0.0)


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
    """Replace each product by the kernel."""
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
