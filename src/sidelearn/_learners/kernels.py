"""Kernel ridge regression, averaged over kernels and ridges by leave-one-out error.

`KernelAverage` takes the columns as they are. `WeightedKernels` and `IndexKernels` first reshape
them by their relation to the targets. `KernelComponents` gives a linear model a kernel's features.
"""

from typing import Literal, Self

import numpy as np
from scipy.linalg import solve_triangular

from sidelearn._base.estimators import Estimator
from sidelearn._learners.base import KernelLearner, LeaveOutLearner, Problem
from sidelearn._learners.ridge import TunedRidge
from sidelearn._runtime import row_blocks
from sidelearn._solvers.kernels import expansion, gram, nystrom_basis, reference_gamma
from sidelearn._solvers.ridge import RidgePath, kernel_path, ridge_path
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._splitting.splits import subsample
from sidelearn._typing import Array

_KINDS = ("linear", "rbf", "laplacian")
# RBF coefficients, over the total variance of the columns.
_GAMMAS = (0.1, 0.5)
_NARROW_GAMMA = 2.5  # joins them where there are rows enough to fill so fine a kernel
_ROWS_PER_COLUMN_FOR_NARROW = 10
_MAX_LAPLACIAN_COLUMNS = 200  # its distances are no matrix product, and so are slow
_CS = 10.0 ** np.arange(-2, 6.1, 0.5)  # inverse ridges, from a constant fit to an interpolation
_INTERCEPT = 10.0  # added to each kernel, so that the ridge barely holds a constant back
# Beyond, a sample of this size spans a Nyström approximation. With more rows than that, the
# Gaussian process supplies the fine detail.
MAX_CENTERS = 160
_MIN_WEIGHT = 1e-3  # below which a kernel is not worth its time in a prediction

# Columns that act only together have no correlation with the targets. So that they stay in, no
# column's weight is under this share of the correlation that chance gives, 1 / sqrt(rows).
_FLOOR = 0.5

_GAMMA = 0.25  # over the total variance of the columns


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
        self.origin_ = np.average(Z, axis=0, weights=weights)
        self.intercept_ = np.average(Y, axis=0, weights=weights)
        Z = Z - self.origin_
        Y = Y - self.intercept_
        sample, _ = subsample(weights, self.n_centers)
        self.centers_ = Z[sample]
        kernels = self._list_kernels(reference_gamma(Z, weights), len(Z))
        matrices = (self._matrices(Z, [kernel])[:, 0] for kernel in kernels)
        paths = [_path(K, sample, Y, weights, groups) for K in matrices]
        coef, _, held_out, inflation = (np.array(part) for part in zip(*paths, strict=True))

        shares = problem.shares(((held_out - Y) ** 2).mean(axis=3) * inflation[..., None])
        kept = shares.sum(axis=1) > _MIN_WEIGHT
        shares = shares[kept, :, None, None] / shares[kept].sum()
        self.kernels_ = [kernel for kernel, keep in zip(kernels, kept, strict=True) if keep]
        self.dual_coef_ = (shares * coef[kept]).sum(axis=1)
        return self.intercept_ + (shares * held_out[kept]).sum(axis=(0, 1))

    def _list_kernels(self, unit: float, n_rows: int) -> list[tuple[str, float]]:
        n_columns = self.centers_.shape[1]
        smooth = [("rbf", gamma * unit) for gamma in _GAMMAS]
        if self.kinds == "rbf":
            return smooth
        kernels = [("linear", unit), *smooth]
        if n_rows >= _ROWS_PER_COLUMN_FOR_NARROW * n_columns:
            kernels.append(("rbf", _NARROW_GAMMA * unit))
        if n_columns <= _MAX_LAPLACIAN_COLUMNS:
            typical = np.sqrt(2) * np.abs(self.centers_).mean(axis=0).sum()
            kernels.append(("laplacian", 1 / (typical or 1.0)))
        return kernels

    def _matrices(self, Z: Array, kernels: list[tuple[str, float]]) -> Array:
        from sidelearn._solvers.compiled import stack_kernels

        Z, centers = np.ascontiguousarray(Z), np.ascontiguousarray(self.centers_)
        kinds = np.array([_KINDS.index(kind) for kind, _ in kernels])
        coefficients = np.array([coefficient for _, coefficient in kernels])
        return stack_kernels(Z, centers, Z @ centers.T, kinds, coefficients, _INTERCEPT)

    def predict(self, Z: Array) -> Array:
        coef = self.dual_coef_.reshape(-1, len(self.intercept_))
        Y = np.empty((len(Z), coef.shape[1]))
        for block in row_blocks(len(Z), 8 * len(coef), megabytes=2):
            K = self._matrices(Z[block] - self.origin_, self.kernels_)
            Y[block] = K.reshape(len(K), -1) @ coef
        return Y + self.intercept_


def _path(K: Array, sample: Array, Y: Array, weights: Array, groups: Array | None) -> RidgePath:
    """Return the ridge regressions on the centers ``sample``."""
    if len(sample) == len(K):
        return kernel_path(K, Y, weights, _CS, groups)
    among_centers = K[sample] + 1e-12 * K[sample].trace() * np.eye(len(sample))
    basis = solve_triangular(np.linalg.cholesky(among_centers), np.eye(len(sample)), lower=True).T
    path = ridge_path(K @ basis, Y, weights, _CS, groups)
    return path._replace(coef=basis @ path.coef)


class WeightedKernels(LeaveOutLearner):
    """A `KernelAverage` on columns weighted by their correlation with the targets."""

    def __init__(self, kinds: Literal["all", "rbf"] = "all", n_centers: int = MAX_CENTERS) -> None:
        self.kinds = kinds
        self.n_centers = n_centers

    def fit_held_out(self, problem: Problem) -> Array:
        """Fit, and return leave-one-out predictions, which the weights make a little optimistic."""
        Z, Y, weights, _ = problem
        root = np.sqrt(weights)[:, None]
        A = root * (Z - np.average(Z, axis=0, weights=weights))
        B = root * (Y - np.average(Y, axis=0, weights=weights))
        norms = np.linalg.norm(A, axis=0)
        relevance = np.linalg.norm(A.T @ B, axis=1) / np.where(norms > 1e-9, norms, np.inf)
        floor = _FLOOR * np.linalg.norm(B) / np.sqrt(len(Z))
        self.factors_ = np.hypot(relevance, floor) if B.any() else norms > 0
        self.kernels_ = KernelAverage(self.kinds, self.n_centers)
        return self.kernels_.fit_held_out(problem._replace(Z=Z * self.factors_))

    def predict(self, Z: Array) -> Array:
        return self.kernels_.predict(Z * self.factors_)


class IndexKernels(LeaveOutLearner):
    """A `KernelAverage` on the columns and on a ridge estimate of the targets, weighed equally.

    It suits targets that are a curved function of a linear one, as in spectra.
    """

    def fit_held_out(self, problem: Problem) -> Array:
        """Fit, and return leave-one-out predictions, which the index makes optimistic."""
        Z, Y, weights, _ = problem
        self.ridge_ = TunedRidge().fit(Z, Y, weights, problem.row_groups)
        self.factor_ = np.sqrt(reference_gamma(Y, weights) / reference_gamma(Z, weights))
        self.kernels_ = KernelAverage()
        return self.kernels_.fit_held_out(problem._replace(Z=self._extend(Z)))

    def _extend(self, Z: Array) -> Array:
        return np.hstack([Z, self.factor_ * self.ridge_.predict(Z)])

    def predict(self, Z: Array) -> Array:
        return self.kernels_.predict(self._extend(Z))


class KernelComponents(Estimator):
    """The leading principal components of an RBF kernel, on robustly scaled columns."""

    def __init__(self, n_components: int) -> None:
        self.n_components = n_components

    def fit(self, X: Array, weights: Array) -> Self:
        self.scaler_ = RobustScaler().fit(X, weights)
        Z = self.scaler_.transform(X)
        self.gamma_ = _GAMMA * reference_gamma(Z, weights)
        self.centers_ = Z[subsample(weights, 3 * self.n_components)[0]]
        basis = nystrom_basis(gram(self.centers_, self.gamma_, np.float64), 1e-10)
        self.basis_ = basis[:, -self.n_components :]
        return self

    def transform(self, X: Array) -> Array:
        return expansion(self.scaler_.transform(X), self.centers_, self.gamma_, self.basis_)
