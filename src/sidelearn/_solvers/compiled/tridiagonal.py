"""The tridiagonal form of a symmetric matrix.

It solves a ridge problem for every penalty, at half the cost of an eigendecomposition.
"""

import numpy as np
from scipy.linalg import lapack

from sidelearn._solvers.compiled.compiler import jit
from sidelearn._typing import Array

_BLOCK = 64  # LAPACK's work space, in columns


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
    link = 0.0  # the entry of L to the left of the diagonal
    before = values[0]  # any row will do, while the link is 0
    for i in range(len(diagonal)):
        # No pivot is below the ridge, but for rounding.
        pivot = max(diagonal[i] + ridge - link * link, ridge)
        factor = 1 / np.sqrt(pivot)

        source = values[i]
        row = out[i]
        for j in range(len(row)):
            row[j] = factor * (source[j] - link * before[j])

        before = row
        if i < len(below):
            link = below[i] * factor
