"""Compiled exponentials. With numpy's exp they would take half the time of a prediction.

Both use ``exp(x) = (p / q) ** n``, for the Padé approximant p / q of ``exp(x / n)``. That needs
one division and no call, so compilers vectorise it.
"""

from typing import Any

import numpy as np

from sidelearn._runtime.jit import jit
from sidelearn._typing import Array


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
