"""Decompositions of symmetric matrices, which Ctrl-C can interrupt if they are large."""

import numpy as np
from scipy import linalg

from sidelearn._runtime import interruptibly
from sidelearn._typing import Array

# scipy's LAPACK calls are faster than numpy's, but hold the GIL, and with it Ctrl-C.
MAX_CHOLESKY_ROWS = 2500


def eigh(matrix: Array, single: bool = False) -> tuple[Array, Array]:
    """Return the rising eigenvalues and the eigenvectors, with ``single`` perhaps in float32."""
    if single and len(matrix) <= MAX_CHOLESKY_ROWS:
        rounded = matrix.T.astype(np.float32, copy=False)
        return linalg.eigh(rounded, driver="evd")
    return interruptibly(lambda: np.linalg.eigh(matrix), len(matrix))


def lower_root(matrix: Array) -> Array:
    """Return the Cholesky factor of a positive definite matrix, from its lower half."""
    if len(matrix) <= MAX_CHOLESKY_ROWS:
        return linalg.cholesky(matrix.T, check_finite=False).T
    return interruptibly(lambda: np.linalg.cholesky(matrix), len(matrix))


def solve_definite(matrix: Array, values: Array) -> Array:
    """Solve a symmetric system that is positive definite, but perhaps for rounding."""
    if len(matrix) <= MAX_CHOLESKY_ROWS:
        _, solution, failed = linalg.lapack.dposv(matrix.T, values)
        if not failed:
            return solution
    return interruptibly(lambda: np.linalg.solve(matrix, values), len(matrix))


def add_to_diagonal(matrix: Array, values: Array | float) -> None:
    """Add to the diagonal of a square matrix, in place."""
    matrix.flat[:: len(matrix) + 1] += values


def shrinkage(values: Array, Cs: Array) -> Array:
    """Return ``1 / (values + 1 / C)`` by C, for the rising eigenvalues of a Gram matrix.

    A ridge below their rounding error would blow that error up, so it is raised to it.
    """
    rounding = np.finfo(float).eps * values[-1]
    ridges = np.maximum(1 / Cs, rounding)
    return 1 / (values + ridges[:, None])
