"""Two views of the scaled columns for a `KernelAverage`, each shaped by the targets."""

from typing import Literal

import numpy as np

from sidelearn._core.base import Estimator
from sidelearn._math.kernels import reference_gamma
from sidelearn._typing import Array
from sidelearn.lupi._ridge import TunedRidge
from sidelearn.synergy._kernel_average import KernelAverage

_FLOOR = 0.5  # of a column's weight, in correlations that chance gives


class WeightedKernels(Estimator):
    """A `KernelAverage` on columns weighted by their correlation with the targets."""

    def __init__(self, kinds: Literal["all", "rbf"] = "all") -> None:
        self.kinds = kinds

    def fit_held_out(self, Z: Array, Y: Array, weights: Array, units: Array | None) -> Array:
        """Fit, and return leave-one-out predictions, which the weights make a little optimistic."""
        root = np.sqrt(weights)[:, None]
        A = root * (Z - np.average(Z, axis=0, weights=weights))
        B = root * (Y - np.average(Y, axis=0, weights=weights))
        norms = np.linalg.norm(A, axis=0)
        relevance = np.linalg.norm(A.T @ B, axis=1) / np.where(norms > 1e-9, norms, np.inf)
        # The floor keeps the columns that act only together.
        self.factors_ = (
            np.hypot(relevance, _FLOOR * np.linalg.norm(B) / np.sqrt(len(Z)))
            if B.any()
            else norms > 0
        )
        self.kernels_ = KernelAverage(self.kinds)
        return self.kernels_.fit_held_out(Z * self.factors_, Y, weights, units)

    def predict(self, Z: Array) -> Array:
        return self.kernels_.predict(Z * self.factors_)


class IndexKernels(Estimator):
    """A `KernelAverage` on the columns and on a ridge estimate of the targets, weighed equally.

    It suits targets that are a curved function of a linear one, as in spectra.
    """

    def __init__(self, kinds: Literal["all", "rbf"] = "all") -> None:
        self.kinds = kinds

    def fit_held_out(self, Z: Array, Y: Array, weights: Array, units: Array | None) -> Array:
        """Fit, and return leave-one-out predictions, which the index makes optimistic."""
        self.ridge_ = TunedRidge().fit(Z, Y, weights, units)
        self.factor_ = np.sqrt(reference_gamma(Y, weights) / reference_gamma(Z, weights))
        self.kernels_ = KernelAverage(self.kinds)
        return self.kernels_.fit_held_out(self._extend(Z), Y, weights, units)

    def _extend(self, Z: Array) -> Array:
        return np.hstack([Z, self.factor_ * self.ridge_.predict(Z)])

    def predict(self, Z: Array) -> Array:
        return self.kernels_.predict(self._extend(Z))
