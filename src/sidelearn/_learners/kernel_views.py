"""Two views of the scaled columns for a `KernelAverage`, each shaped by the targets."""

from typing import Literal

import numpy as np

from sidelearn._learners.base import LeaveOutLearner, Problem
from sidelearn._learners.kernel_average import MAX_CENTERS, KernelAverage
from sidelearn._learners.ridge import TunedRidge
from sidelearn._math.kernels import reference_gamma
from sidelearn._typing import Array

# Columns that act only together have no correlation with the targets. So that they stay in, no
# column's weight is under this share of the correlation that chance gives, 1 / sqrt(rows).
_FLOOR = 0.5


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

    def __init__(self, kinds: Literal["all", "rbf"] = "all", n_centers: int = MAX_CENTERS) -> None:
        self.kinds = kinds
        self.n_centers = n_centers

    def fit_held_out(self, problem: Problem) -> Array:
        """Fit, and return leave-one-out predictions, which the index makes optimistic."""
        Z, Y, weights, groups = problem
        self.ridge_ = TunedRidge().fit(Z, Y, weights, groups)
        self.factor_ = np.sqrt(reference_gamma(Y, weights) / reference_gamma(Z, weights))
        self.kernels_ = KernelAverage(self.kinds, self.n_centers)
        return self.kernels_.fit_held_out(problem._replace(Z=self._extend(Z)))

    def _extend(self, Z: Array) -> Array:
        return np.hstack([Z, self.factor_ * self.ridge_.predict(Z)])

    def predict(self, Z: Array) -> Array:
        return self.kernels_.predict(self._extend(Z))
