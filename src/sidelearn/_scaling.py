"""Standardisation that holds for columns of any magnitude."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from sidelearn._resources import row_blocks
from sidelearn._typing import Array
from sidelearn._validation import densify

# Values are held within this many standard deviations, so that their squares stay finite.
_LIMIT = 1e12
# A spread under this share of a column's magnitude is rounding error.
_ROUNDING = 1e-13


class Standardizer(BaseEstimator):
    """Give each column mean 0 and variance 1, or with ``enabled=False`` change nothing.

    Unlike ``StandardScaler`` it never squares raw values, which can overflow, and it sends a
    constant column to 0 for every row, so that the column's unit cannot matter in new rows.
    """

    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled

    def fit(self, X: Array, weights: Array | None = None) -> Self:
        n_rows, n_columns = X.shape
        self.mean_, self.scale_ = np.zeros(n_columns), np.ones(n_columns)
        if not self.enabled:
            return self
        shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
        used = np.flatnonzero(shares)
        blocks = [used[block] for block in row_blocks(len(used), 32 * n_columns)]

        def read(rows: Array) -> Array:
            return np.asarray(densify(X[rows]), dtype=np.float64)

        peak = np.max([np.abs(read(rows)).max(axis=0) for rows in blocks], axis=0)
        unit = np.where(peak > 0, peak, 1.0)
        origin = read(used[:1])[0] / unit  # makes a constant column sum to exactly 0
        mean = origin + sum(shares[rows] @ (read(rows) / unit - origin) for rows in blocks)
        spread = np.sqrt(sum(shares[rows] @ (read(rows) / unit - mean) ** 2 for rows in blocks))
        self.mean_ = mean * unit
        self.scale_ = np.where(spread > _ROUNDING, spread * unit, np.inf)
        return self

    def transform(self, X: Array) -> Array:
        if not self.enabled:
            return X
        with np.errstate(over="ignore"):
            scaled = np.subtract(X, self.mean_, dtype=np.float64, order="C")
            scaled /= self.scale_
        return np.clip(scaled, -_LIMIT, _LIMIT, out=scaled)

    def inverse_transform(self, scaled: Array) -> Array:
        return scaled * np.where(np.isfinite(self.scale_), self.scale_, 0.0) + self.mean_
