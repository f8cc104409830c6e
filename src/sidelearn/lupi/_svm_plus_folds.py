"""Held-out scores of the squared SVM+, with one decomposition for all settings and folds.

The symbols are those of `solve_squared_hinge`. With w the weights, and U diag(s) U' equal to
``sqrt(w) (P + 1) sqrt(w)``, its G is ``F diag(s / (g + C s)) F'`` for ``F = U / sqrt(w)``. Taking
the rows h out of the problem adds ``G[:, h] inv(B[h, h]) G[h, :]`` to what is left of G, where
``B = diag(1 / (C w)) - G``.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

from sidelearn._solvers.arrays import eigh
from sidelearn._typing import Array, Splits
from sidelearn.lupi._svm_plus_solver import signed_kernel
from sidelearn.svm._path import DualSolver

_CACHED_KERNELS = 32


def held_out_decisions(
    K: Array,
    P: Array | None,
    targets: Array,
    weights: Array,
    settings: list[tuple[float, float]],
    splits: Splits,
) -> Iterator[list[Array]]:
    """Yield for each (C, g) the (test rows, machines) decision values on each split.

    No training set may repeat a row. Every matrix has a last row and column of zeros, for the
    solver's free variable.
    """
    n = len(K)
    left_out = [np.setdiff1d(np.arange(n), train) for train, _ in splits]
    spectrum = None if P is None else _Spectrum(P, weights)
    kernel_of = lru_cache(_CACHED_KERNELS)(
        lambda k: np.pad(signed_kernel(K, 1, targets[:, k]), (0, 1))
    )
    tested = [K[test].astype(np.float64) + 1 for _, test in splits]
    solver = DualSolver(np.empty((n + 1, n + 1), np.float32))
    target = np.append(np.ones(n), 0.0)
    lower = np.append(np.zeros(n), -np.inf)
    # Each solve starts from the solution of the setting before.
    betas = np.zeros((len(splits), targets.shape[1], n + 1))
    for C, g in settings:
        if g and spectrum is not None:
            slacks = spectrum.slack_matrices(C, g, left_out)
        else:
            slacks = iter(
                [np.diag(np.append(1 / (C * weights), 0).astype(np.float32))] * len(splits)
            )
        decisions = []
        for G, held, machines, kernel in zip(slacks, left_out, betas, tested, strict=True):
            upper = np.full(n + 1, np.inf)
            upper[held] = 0
            for k, beta in enumerate(machines):
                np.add(G, kernel_of(k), out=solver.K)
                solver.solve(target, lower, upper, beta, _restart(solver.K, beta))
            decisions.append(kernel @ (machines[:, :n].T * targets))
        yield decisions


def _restart(Q: Array, beta: Array) -> Array:
    """Rescale a start to the size that suits Q best, and return its product with Q."""
    fitted = (Q @ beta.astype(np.float32)).astype(np.float64)
    curvature = beta @ fitted
    factor = beta[:-1].sum() / curvature if curvature > 0 else 0.0
    beta *= factor
    return factor * fitted


class _Spectrum:
    """The decomposition s and F of the privileged kernel, from which every G follows."""

    def __init__(self, P: Array, weights: Array) -> None:
        root = np.sqrt(weights)[:, None]
        values, vectors = eigh(root * (P + 1) * root.T)
        self.values = np.maximum(values, 0)
        self.factors = np.pad(vectors / root, ((0, 1), (0, 0)))
        self.single = self.factors.astype(np.float32)
        self.squares = self.factors**2

    def slack_matrices(self, C: float, g: float, left_out: list[Array]) -> Iterator[Array]:
        """Yield G, in single precision, without each set of rows, whose entries mean nothing."""
        of_G = self.values / (g + C * self.values)
        of_B = g / C / (g + C * self.values)
        # G and -B differ only on the diagonal, and the smaller of them has the less rounding.
        sign, gains = (1, of_G) if of_G.sum() < of_B.sum() else (-1, of_B)
        half = self.single * np.sqrt(gains).astype(np.float32)
        G = half @ half.T
        G *= sign
        np.fill_diagonal(G, self.squares @ of_G)
        reduced = np.empty_like(G)
        for held in left_out:
            if not len(held):
                yield G
                continue
            factor = self.factors[held] * np.sqrt(of_B)
            inverse_root = lapack.dtrtri(np.linalg.cholesky(factor @ factor.T), lower=True)[0]
            update = inverse_root.astype(np.float32) @ G[held]
            np.matmul(update.T.copy(), update, out=reduced)
            reduced += G
            yield reduced
