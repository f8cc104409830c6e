"""A few features that span the smooth functions of the columns, for a linear learner."""

from typing import Self

import numpy as np

from sidelearn._core.base import Estimator
from sidelearn._core.sampling import subsample
from sidelearn._core.scaling import RobustScaler
from sidelearn._math.kernels import expansion, gram, reference_gamma
from sidelearn._math.linalg import eigh
from sidelearn._typing import Array

_GAMMA = 0.25  # over the total variance of the columns


class KernelComponents(Estimator):
    """The leading principal components of an RBF kernel, on robustly scaled columns."""

    def __init__(self, n_components: int) -> None:
        self.n_components = n_components

    def fit(self, X: Array, weights: Array) -> Self:
        self.scaler_ = RobustScaler().fit(X, weights)
        Z = self.scaler_.transform(X)
        self.gamma_ = _GAMMA * reference_gamma(Z, weights)
        self.centers_ = Z[subsample(weights, 3 * self.n_components)[0]]
        values, vectors = eigh(gram(self.centers_, self.gamma_, np.float64))
        kept = np.flatnonzero(values > 1e-10 * values[-1])[-self.n_components :]
        self.basis_ = vectors[:, kept] / np.sqrt(values[kept])
        return self

    def transform(self, X: Array) -> Array:
        return expansion(self.scaler_.transform(X), self.centers_, self.gamma_, self.basis_)
