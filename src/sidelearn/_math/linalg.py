"""Matrix decompositions that Ctrl-C need not wait for."""

import numpy as np
from scipy.linalg import cholesky, lapack

from sidelearn._runtime.parallel import interruptibly
from sidelearn._typing import Array

MAX_CHOLESKY_ROWS = 2500  # scipy's LAPACK calls hold the GIL, and with it Ctrl-C


def eigh(matrix: Array) -> tuple[Array, Array]:
    """Return the rising eigenvalues of a symmetric matrix, and its eigenvectors."""
    return interruptibly(lambda: np.linalg.eigh(matrix), len(matrix))


def lower_root(matrix: Array) -> Array:
    """Return the Cholesky factor of a positive definite matrix, from its lower half."""
    if len(matrix) <= MAX_CHOLESKY_ROWS:
        return cholesky(matrix.T, check_finite=False).T  # twice as fast as numpy's
    return interruptibly(lambda: np.linalg.cholesky(matrix), len(matrix))


def solve_definite(matrix: Array, values: Array) -> Array:
    """Solve a symmetric system that is positive definite, but perhaps for rounding."""
    if len(matrix) <= MAX_CHOLESKY_ROWS:
        _, solution, failed = lapack.dposv(matrix.T, values)
        if not failed:
            return solution
    return interruptibly(lambda: np.linalg.solve(matrix, values), len(matrix))


def shrinkage(values: Array, Cs: Array) -> Array:
    """Return ``1 / (values + 1 / C)`` by C, for the rising eigenvalues of a Gram matrix.

    A ridge below their rounding error would blow that error up, so it is raised to it.
    """
    ridges = np.maximum(1 / Cs, np.finfo(float).eps * values[-1])
    return 1 / (values + ridges[:, None])
