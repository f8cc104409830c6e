"""The plain learners. Each fits columns of targets on scaled columns, and has ``predict``."""

from typing import Self

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from sidelearn._checks.targets import as_columns
from sidelearn._core.base import Estimator
from sidelearn._math.kernels import reference_gamma
from sidelearn._typing import Array, Seed
from sidelearn.lupi._ridge import TunedRidge
from sidelearn.synergy._kernel_average import KernelAverage

_TARGET_GRID = 2.0**-10  # sums of such targets are exact, so rounding cannot decide a tied split
_FLOOR = 0.5  # of a column's weight, in correlations that chance gives
_ROWS_PER_LEAF_ROW = 1000  # leaves grow by a row for so many rows, which bounds a tree's size


class WeightedKernels(Estimator):
    """A `KernelAverage` on columns weighted by their correlation with the targets."""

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
        self.kernels_ = KernelAverage()
        return self.kernels_.fit_held_out(Z * self.factors_, Y, weights, units)

    def predict(self, Z: Array) -> Array:
        return self.kernels_.predict(Z * self.factors_)


class IndexKernels(Estimator):
    """A `KernelAverage` on the columns and on a ridge estimate of the targets, weighed equally.

    It suits targets that are a curved function of a linear one, as in spectra.
    """

    def fit_held_out(self, Z: Array, Y: Array, weights: Array, units: Array | None) -> Array:
        """Fit, and return leave-one-out predictions, which the index makes optimistic."""
        self.ridge_ = TunedRidge().fit(Z, Y, weights, units)
        self.factor_ = np.sqrt(reference_gamma(Y, weights) / reference_gamma(Z, weights))
        self.kernels_ = KernelAverage()
        return self.kernels_.fit_held_out(self._extend(Z), Y, weights, units)

    def _extend(self, Z: Array) -> Array:
        return np.hstack([Z, self.factor_ * self.ridge_.predict(Z)])

    def predict(self, Z: Array) -> Array:
        return self.kernels_.predict(self._extend(Z))


class Forest(Estimator):
    """A random forest, or extra trees. For class indicators it splits as a classifier does."""

    def __init__(
        self,
        n_trees: int = 100,
        *,
        classify: bool = False,
        extra: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.n_trees = n_trees
        self.classify = classify
        self.extra = extra
        self.random_state = random_state

    def fit(self, Z: Array, Y: Array, weights: Array) -> Self:
        smallest_leaf = 1 if self.classify and not self.extra else 2
        forest = (ExtraTreesRegressor if self.extra else RandomForestRegressor)(
            self.n_trees,
            max_features="sqrt" if self.classify else 1 / 3,
            min_samples_leaf=max(smallest_leaf, len(Z) // _ROWS_PER_LEAF_ROW),
            random_state=self.random_state,
        )
        targets = np.round(Y / _TARGET_GRID) * _TARGET_GRID
        self.forest_ = forest.fit(
            Z, targets[:, 0] if Y.shape[1] == 1 else targets, weights if np.ptp(weights) else None
        )
        return self

    def predict(self, Z: Array) -> Array:
        return as_columns(self.forest_.predict(Z))
