"""The tridiagonal form of a symmetric matrix, which serves every ridge at half the cost of eigh."""

import numpy as np
from scipy.linalg import lapack

from sidelearn._runtime.jit import jit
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
