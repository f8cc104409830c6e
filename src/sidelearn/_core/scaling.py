"""Standardisation that holds for columns of any magnitude."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse

from sidelearn._core.base import Estimator
from sidelearn._math.moments import column_moments, far_offsets
from sidelearn._typing import Array

# Values are held within this many standard deviations, so that their squares stay finite.
LIMIT = 1e12
# A spread under this share of a column's magnitude is rounding error.
_ROUNDING = 1e-13


class Standardizer(Estimator):
    """Give each column mean 0 and variance 1, or with ``enabled=False`` change nothing.

    Unlike ``StandardScaler`` it never squares raw values, which can overflow, and it sends a
    constant column to 0 for every row, so that the column's unit cannot matter in new rows.
    Such a column has an infinite ``scale_``.
    """

    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled

    def fit(self, X: Array, weights: Array | None = None) -> Self:
        return self.fit_moments(X.shape[1], lambda: column_moments(X, weights))

    def fit_moments(self, n_columns: int, moments: Callable[[], tuple[Array, Array]]) -> Self:
        self.mean_, self.scale_ = np.zeros(n_columns), np.ones(n_columns)
        if self.enabled:
            self._set_moments(*moments())
        return self

    def _set_moments(self, mean: Array, spread: Array) -> None:
        self.mean_ = mean
        self.scale_ = np.where(spread > _ROUNDING * np.abs(mean), spread, np.inf)

    def scale_newly_varying(self, moments: Callable[[], tuple[Array, Array]]) -> None:
        """Give a scale to columns that vary for the first time. Earlier rows still map to 0."""
        if np.isinf(self.scale_).any():
            mean, spread = moments()
            spread = np.hypot(spread, mean - self.mean_)
            self._set_moments(self.mean_, np.where(np.isinf(self.scale_), spread, self.scale_))

    def transform(self, X: Array) -> Array:
        if not self.enabled:
            return X
        with np.errstate(over="ignore"):
            scaled = np.subtract(X, self.mean_, dtype=np.float64, order="C")
            scaled /= self.scale_
        return np.clip(scaled, -LIMIT, LIMIT, out=scaled)

    def rescale(self, X: Any) -> Any:
        """Standardise ``X``, but leave a sparse matrix uncentred, and so sparse."""
        if not sparse.issparse(X):
            return self.transform(X)
        X = sparse.csr_matrix(X, dtype=np.float64, copy=True)
        with np.errstate(over="ignore"):
            X.data = np.clip(X.data / self.scale_[X.indices], -LIMIT, LIMIT)
        return X

    def inverse_transform(self, scaled: Array) -> Array:
        return scaled * np.where(np.isfinite(self.scale_), self.scale_, 0.0) + self.mean_


def affine_scaler(offsets: Array, units: Array) -> Standardizer:
    """Return a scaler with these fixed offsets and units; the identity if they change nothing."""
    scaler = Standardizer(bool(offsets.any() or (units != 1).any()))
    scaler.mean_, scaler.scale_ = offsets, units
    return scaler


def kernel_scaler(scale: bool, kernel: str, X: Array, weights: Array | None) -> Standardizer:
    """Fit the scaler for a kernel. Even unscaled, a linear one needs columns brought near 0."""
    if scale or kernel != "linear":
        return Standardizer(scale).fit(X, weights)
    return affine_scaler(far_offsets(*column_moments(X, weights)), np.ones(X.shape[1]))
