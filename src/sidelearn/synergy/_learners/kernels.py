"""Kernel models on reshaped columns.

`WeightedKernels` and `IndexKernels` reshape the columns by their relation to the targets, and then
fit a `KernelAverage`. `KernelComponents` gives a linear model a kernel's features.
"""

from typing import Literal, Self

import numpy as np

from sidelearn._base.estimators import Estimator
from sidelearn._learners.base import LeaveOutLearner, Problem
from sidelearn._learners.kernels import MAX_CENTERS, KernelAverage
from sidelearn._learners.ridge import TunedRidge
from sidelearn._solvers.kernels import expansion, gram, nystrom_basis, reference_gamma
from sidelearn._solvers.scaling import RobustScaler
from sidelearn._splitting.splits import subsample
from sidelearn._typing import Array

# Columns that act only together have no correlation with the targets. So that they stay in, no
# column's weight is under this share of the correlation that chance gives, 1 / sqrt(rows).
_FLOOR = 0.5
_MIN_NORM = 1e-9  # of a scaled column that is not constant

_COMPONENT_GAMMA = 0.25  # over the total variance of the columns: a wide, smooth kernel
_CENTERS_PER_COMPONENT = 3  # so that the leading components of the centers are those of all rows
_MIN_EIGENVALUE = 1e-10  # as a share of the largest; smaller components are rounding error


class WeightedKernels(LeaveOutLearner):
    """A `KernelAverage` on columns weighted by their correlation with the targets."""

    def __init__(self, kinds: Literal["all", "rbf"] = "all", n_centers: int = MAX_CENTERS) -> None:
        self.kinds = kinds
        self.n_centers = n_centers

    def fit_held_out(self, problem: Problem) -> Array:
        """Fit, and return leave-one-out predictions, which the weights make a little optimistic."""
        self.factors_ = _relevances(problem)
        weighted = problem._replace(Z=problem.Z * self.factors_)

        self.kernels_ = KernelAverage(self.kinds, self.n_centers)
        return self.kernels_.fit_held_out(weighted)

    def predict(self, Z: Array) -> Array:
        return self.kernels_.predict(Z * self.factors_)


def _relevances(problem: Problem) -> Array:
    """Return for each column a factor in proportion to its correlation with the targets."""
    origin, mean = problem.means()
    root = np.sqrt(problem.weights)[:, None]
    A = root * (problem.Z - origin)
    B = root * (problem.Y - mean)

    norms = np.linalg.norm(A, axis=0)
    if not B.any():  # the targets are constant
        return norms > 0

    covariances = np.linalg.norm(A.T @ B, axis=1)
    relevances = covariances / np.where(norms > _MIN_NORM, norms, np.inf)
    floor = _FLOOR * np.linalg.norm(B) / np.sqrt(len(A))
    return np.hypot(relevances, floor)


class IndexKernels(LeaveOutLearner):
    """A `KernelAverage` on the columns and on a ridge estimate of the targets, weighed equally.

    It suits targets that are a curved function of a linear one, as in spectra.
    """

    def fit_held_out(self, problem: Problem) -> Array:
        """Fit, and return leave-one-out predictions, which the index makes optimistic."""
        Z, Y, weights, _ = problem
        self.ridge_ = TunedRidge().fit(Z, Y, weights, problem.row_groups)
        self.factor_ = np.sqrt(reference_gamma(Y, weights) / reference_gamma(Z, weights))
        extended = problem._replace(Z=self._with_index(Z))

        self.kernels_ = KernelAverage()
        return self.kernels_.fit_held_out(extended)

    def predict(self, Z: Array) -> Array:
        return self.kernels_.predict(self._with_index(Z))

    def _with_index(self, Z: Array) -> Array:
        index = self.factor_ * self.ridge_.predict(Z)
        return np.hstack([Z, index])


class KernelComponents(Estimator):
    """The leading principal components of an RBF kernel, on robustly scaled columns."""

    def __init__(self, n_components: int) -> None:
        self.n_components = n_components

    def fit(self, X: Array, weights: Array) -> Self:
        self.scaler_ = RobustScaler().fit(X, weights)
        Z = self.scaler_.transform(X)
        self.gamma_ = _COMPONENT_GAMMA * reference_gamma(Z, weights)

        sample, _ = subsample(weights, _CENTERS_PER_COMPONENT * self.n_components)
        self.centers_ = Z[sample]

        K = gram(self.centers_, self.gamma_, np.float64)
        basis = nystrom_basis(K, _MIN_EIGENVALUE)  # the largest components come last
        self.basis_ = basis[:, -self.n_components :]
        return self

    def transform(self, X: Array) -> Array:
        Z = self.scaler_.transform(X)
        return expansion(Z, self.centers_, self.gamma_, self.basis_)
