"""Kernel ridge regression, averaged over kernels and ridges by leave-one-out error."""

from typing import Literal

import numpy as np
from scipy.linalg import solve_triangular

from sidelearn._learners.base import CS, INTERCEPT, KernelLearner, Problem
from sidelearn._runtime import row_blocks
from sidelearn._solvers.kernels import reference_gamma
from sidelearn._solvers.ridge import RidgePath, kernel_path, ridge_path
from sidelearn._splitting.splits import subsample
from sidelearn._typing import Array

Kernel = tuple[str, float]  # its kind, and its coefficient

# Beyond, a sample of this size spans a Nyström approximation. With more rows than that, the
# Gaussian process supplies the fine detail.
MAX_CENTERS = 160

_GAMMAS = (0.1, 0.5)  # RBF coefficients, over the total variance of the columns
_NARROW_GAMMA = 2.5  # joins them where there are rows enough to fill so fine a kernel
_ROWS_PER_COLUMN_FOR_NARROW = 10
_MAX_LAPLACIAN_COLUMNS = 200  # its distances are no matrix product, and so are slow
_MIN_WEIGHT = 1e-3  # below which a kernel is not worth its time in a prediction
_JITTER = 1e-12  # of the trace of the centers' kernel, which equal centers make singular


class KernelAverage(KernelLearner):
    """Averages linear, RBF and Laplacian kernel ridge fits. Columns must be scaled.

    Attributes
    ----------
    kernels_ : list of (kind, coefficient)
    dual_coef_ : ndarray of shape (n_kernels, n_centers, n_targets)
        Each kernel's coefficients, already weighted and summed over the ridges.
    """

    def __init__(self, kinds: Literal["all", "rbf"] = "all", n_centers: int = MAX_CENTERS) -> None:
        self.kinds = kinds
        self.n_centers = n_centers

    def fit_held_out(self, problem: Problem) -> Array:
        Z, Y, weights, groups = problem
        self.origin_, self.intercept_ = problem.means()
        Z = Z - self.origin_
        Y = Y - self.intercept_

        sample, _ = subsample(weights, self.n_centers)
        self.centers_ = Z[sample]
        kernels = self._list_kernels(reference_gamma(Z, weights), len(Z))

        paths = []
        for kernel in kernels:
            K = self._matrices(Z, [kernel])[:, 0]
            paths.append(_path(K, sample, Y, weights, groups))

        # These are indexed by kernel, and then by C.
        coef = np.array([path.coef for path in paths])
        held_out = np.array([path.held_out for path in paths])
        inflation = np.array([path.inflation for path in paths])
        losses = ((held_out - Y) ** 2).mean(axis=3)
        shares = problem.shares(losses * inflation[..., None])

        kept = np.flatnonzero(shares.sum(axis=1) > _MIN_WEIGHT)
        shares = shares[kept, :, None, None] / shares[kept].sum()
        self.kernels_ = [kernels[k] for k in kept]
        self.dual_coef_ = (shares * coef[kept]).sum(axis=1)
        return self.intercept_ + (shares * held_out[kept]).sum(axis=(0, 1))

    def predict(self, Z: Array) -> Array:
        n_targets = len(self.intercept_)
        coef = self.dual_coef_.reshape(-1, n_targets)

        Y = np.empty((len(Z), n_targets))
        for block in row_blocks(len(Z), 8 * len(coef), megabytes=2):
            K = self._matrices(Z[block] - self.origin_, self.kernels_)
            Y[block] = K.reshape(len(K), -1) @ coef
        return Y + self.intercept_

    def _list_kernels(self, unit: float, n_rows: int) -> list[Kernel]:
        """Return the kernels to try. ``unit`` is 1 over the total variance of the columns."""
        smooth = [("rbf", gamma * unit) for gamma in _GAMMAS]
        if self.kinds == "rbf":
            return smooth

        n_columns = self.centers_.shape[1]
        kernels = [("linear", unit), *smooth]
        if n_rows >= _ROWS_PER_COLUMN_FOR_NARROW * n_columns:
            kernels.append(("rbf", _NARROW_GAMMA * unit))

        if n_columns <= _MAX_LAPLACIAN_COLUMNS:
            typical_distance = np.sqrt(2) * np.abs(self.centers_).mean(axis=0).sum()
            kernels.append(("laplacian", 1 / (typical_distance or 1.0)))
        return kernels

    def _matrices(self, Z: Array, kernels: list[Kernel]) -> Array:
        """Return the kernels between rows and centers, by row, kernel and center."""
        from sidelearn._solvers.compiled import KERNEL_KINDS, stack_kernels

        Z = np.ascontiguousarray(Z)
        centers = np.ascontiguousarray(self.centers_)
        kinds = np.array([KERNEL_KINDS[kind] for kind, _ in kernels])
        coefficients = np.array([coefficient for _, coefficient in kernels])
        return stack_kernels(Z, centers, Z @ centers.T, kinds, coefficients, INTERCEPT)


def _path(K: Array, sample: Array, Y: Array, weights: Array, groups: Array | None) -> RidgePath:
    """Return the ridge regressions on the centers ``sample``."""
    if len(sample) == len(K):
        return kernel_path(K, Y, weights, CS, groups)

    # The Nyström features are K inv(L)', where L L' is the kernel among the centers.
    identity = np.eye(len(sample))
    among_centers = K[sample]
    root = np.linalg.cholesky(among_centers + _JITTER * among_centers.trace() * identity)
    basis = solve_triangular(root, identity, lower=True).T

    path = ridge_path(K @ basis, Y, weights, CS, groups)
    return path._replace(coef=basis @ path.coef)
