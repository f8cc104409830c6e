"""Scalings of columns: standard, robust, and mixed with ranks.

Unlike scikit-learn's scalers, they take sample weights, NaN and sparse rows alike, and cannot
overflow on columns of any magnitude.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse

from sidelearn._runtime import row_blocks
from sidelearn._solvers import arrays
from sidelearn._solvers.arrays import densify, or_ones
from sidelearn._storage import Part
from sidelearn._typing import Array

# Values are held within this many standard deviations, so that their squares stay finite.
LIMIT = 1e12
# A spread under this share of a column's magnitude is rounding error.
_ROUNDING = 1e-13
_LEVELS = (0, 0.1, 0.5, 0.9, 1)
_NORMAL_RANGE = 2.56  # from the 10% to the 90% quantile of a standard normal column
_STEP_UNIT = 0.7  # of the step between a flag's values, which then differ as two normal ones do
_MIN_VOCABULARY = 100  # sparse columns, which are then words, bits or pixels
_SAME_UNIT = 5.0  # the factor within which their steps lie, if they are in one unit
_SQUASH = 4.0  # the bound on robustly scaled values

_RANK_LEVELS = np.linspace(0, 1, 31)
_UNIT_RANGE = np.sqrt(12)  # of a uniform column with a variance of 1


class Standardizer(Part):
    """Give each column mean 0 and variance 1, or with ``enabled=False`` change nothing.

    Unlike ``StandardScaler`` it never squares raw values, which can overflow, and it sends a
    constant column to 0 for every row, so that the column's unit cannot matter in new rows.
    Such a column has an infinite ``scale_``.
    """

    mean_: Array

    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled

    def fit(self, X: Array, weights: Array | None = None) -> Self:
        return self.fit_moments(X.shape[1], lambda: arrays.measured_moments(X, weights))

    def fit_moments(self, n_columns: int, moments: Callable[[], tuple[Array, Array]]) -> Self:
        self.mean_ = np.zeros(n_columns)
        self.scale_ = np.ones(n_columns)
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

    def transform(self, X: Any) -> Any:
        if not self.enabled:
            return X
        if not sparse.issparse(X):
            return self._scale_cells(X, slice(None))
        # Only the centred columns fill up.
        centered = np.flatnonzero(self.mean_)
        scaled = arrays.without_columns(sparse.csr_matrix(X), centered)
        scaled.data = self._scale_cells(scaled.data, scaled.indices)
        filled = sparse.csr_matrix(self._scale_cells(X[:, centered].toarray(), centered))
        parts = filled.data, centered[filled.indices], filled.indptr
        return scaled + sparse.csr_matrix(parts, shape=X.shape)

    def _scale_cells(self, values: Array, columns: Array | slice) -> Array:
        with np.errstate(over="ignore"):
            scaled = np.subtract(values, self.mean_[columns], dtype=np.float64, order="C")
            scaled /= self.scale_[columns]
        return scaled.clip(-LIMIT, LIMIT, out=scaled)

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


class RobustScaler(Standardizer):
    """Scale columns so that neither outliers, nor rare flags, nor near-blank pixels dominate.

    ``mean_`` is the median. ``scale_`` is the 10-90% range in normal units; the standard
    deviation where that range is 0; and for a two-valued column 0.7 of its range. The columns of a
    vocabulary have their `sparse_column_units`. The scaled value z is then squashed to
    ``z / sqrt(1 + (z / 4)**2)``.
    """

    def fit(self, X: Any, weights: Array | None = None) -> Self:
        _, deviation = arrays.measured_moments(X, weights)
        describe = _describe_sparse if sparse.issparse(X) else _describe
        (least, low, median, high, most), two_valued = describe(X, weights)
        spread = high / _NORMAL_RANGE - low / _NORMAL_RANGE
        spread = np.where(spread > _ROUNDING * np.abs(median), spread, deviation)
        spread = np.where(two_valued, _STEP_UNIT * most - _STEP_UNIT * least, spread)
        if X.shape[1] >= _MIN_VOCABULARY:
            units = sparse_column_units(X, weights, median)
            if np.count_nonzero(units) >= _MIN_VOCABULARY:
                spread = np.where(units > 0, units, spread)
        self._set_moments(median, spread * (deviation > 0))
        return self

    def _scale_cells(self, values: Array, columns: Array | slice) -> Array:
        scaled = super()._scale_cells(values, columns)
        scaled /= np.sqrt(1 + (scaled / _SQUASH) ** 2)
        return scaled

    def rescale(self, X: Any) -> Array:
        return self.transform(densify(X))

    def inverse_transform(self, scaled: Array) -> Array:
        slack = np.maximum(1 - (scaled / _SQUASH) ** 2, np.finfo(float).eps)
        return super().inverse_transform(scaled / np.sqrt(slack))


def sparse_column_units(X: Any, weights: Array | None, medians: Array) -> Array:
    """Return a unit for each sparse column, one that is mostly at its median, and else 0.

    The standard deviation of such a column shrinks as it gets rarer, so it would make the rarest
    count most. Its unit comes instead from its *step*: the geometric mean of how far its other
    values are from the median.

    Many sparse columns with similar steps are a vocabulary, whose sizes can be compared: a word
    that a text repeats matters more. They share one unit, but for any column that is far off.
    """
    shares, steps = _shares_and_steps(X, or_ones(weights, X.shape[0]), medians)
    is_sparse = (shares > 0) & (shares < 0.5)
    if is_sparse.sum() >= _MIN_VOCABULARY:
        usual = np.median(steps[is_sparse])
        is_alike = is_sparse & (steps < _SAME_UNIT * usual) & (steps > usual / _SAME_UNIT)
        if is_alike.sum() > 0.8 * is_sparse.sum():
            steps[is_alike] = usual
    return np.where(is_sparse, _STEP_UNIT * steps, 0.0)


def _shares_and_steps(X: Any, weights: Array, medians: Array) -> tuple[Array, Array]:
    """Return by column the share of the weight that is off the median, and its step."""
    n_columns = X.shape[1]
    totals = np.full(n_columns, weights.sum())
    off = np.zeros(n_columns)
    logs = np.zeros(n_columns)
    dense_columns = np.arange(n_columns)
    if sparse.issparse(X):
        dense_columns = np.flatnonzero(medians)
        cells = arrays.without_columns(sparse.csr_matrix(X), dense_columns).tocoo()
        off += np.bincount(cells.col, weights[cells.row], n_columns)
        logs += np.bincount(cells.col, weights[cells.row] * np.log(np.abs(cells.data)), n_columns)

    for block in row_blocks(len(dense_columns), 32 * X.shape[0]):
        columns = dense_columns[block]
        values = densify(X[:, columns])
        distances = np.abs(values / 2 - medians[columns] / 2)  # in halves, which cannot overflow
        is_off = distances > _ROUNDING * np.abs(medians[columns])
        totals[columns] = weights @ ~np.isnan(values)
        off[columns] = weights @ is_off
        logs[columns] = weights @ np.log(np.where(is_off, distances, 1)) + np.log(2) * off[columns]

    with np.errstate(invalid="ignore", over="ignore"):  # a constant column has no step
        return np.round(off / totals, 9), np.exp(logs / off)


def _describe(X: Array, weights: Array | None) -> tuple[Array, Array]:
    """Return each column's quantiles at `_LEVELS`, and whether it has at most two values."""
    quantiles = np.nan_to_num(arrays.column_quantiles(X, weights, _LEVELS))
    inside = (quantiles[0] < X) & (quantiles[-1] > X)
    return quantiles, ~(inside if weights is None else inside[weights > 0]).any(axis=0)


def _describe_sparse(X: Any, weights: Array | None) -> tuple[Array, Array]:
    """Return the same. Only the extremes differ from 0 in a column that is 90% zeros."""
    weights = or_ones(weights, X.shape[0])
    X = X[weights > 0]
    weights = weights[weights > 0]
    quantiles = np.zeros((len(_LEVELS), X.shape[1]))
    np.minimum.at(quantiles[0], X.indices, X.data)
    np.maximum.at(quantiles[-1], X.indices, X.data)
    least, most = quantiles[0, X.indices], quantiles[-1, X.indices]
    inside = (least < X.data) & (most > X.data) & (X.data != 0)
    both_signs = (quantiles[0] < 0) & (quantiles[-1] > 0)
    two_valued = ~both_signs & (np.bincount(X.indices, inside, X.shape[1]) == 0)
    stored = np.bincount(X.indices, np.repeat(weights, np.diff(X.indptr)), X.shape[1])
    fuller = np.flatnonzero(stored > 0.99 * _LEVELS[1] * weights.sum())
    for block in row_blocks(len(fuller), 8 * len(weights)):
        columns = fuller[block]
        quantiles[:, columns], two_valued[columns] = _describe(X[:, columns].toarray(), weights)
    return quantiles, two_valued


def affine_scaler(offsets: Array, units: Array) -> Standardizer:
    """Return a scaler with these fixed offsets and units; the identity if they change nothing."""
    scaler = Standardizer(bool(offsets.any() or (units != 1).any()))
    scaler.mean_ = offsets
    scaler.scale_ = units
    return scaler


def fit_scaler(
    scale: bool | str, X: Array, weights: Array | None, kernel: str = "rbf"
) -> Standardizer:
    """Fit the scaler that `resolve_scale` named.

    Even unscaled, a linear kernel needs its columns brought near 0.
    """
    if scale == "robust":
        return RobustScaler().fit(X, weights)
    if not scale and kernel == "linear":
        offsets = arrays.far_offsets(*arrays.column_moments(X, weights))
        return affine_scaler(offsets, np.ones(X.shape[1]))
    scaler = Standardizer(bool(scale)).fit(X, weights)
    if sparse.issparse(X):  # thin columns are not centred, so that the rows stay sparse
        is_full = np.isin(np.arange(X.shape[1]), arrays.full_columns(X)[0])
        scaler.mean_ = np.where(is_full, scaler.mean_, 0.0)
    return scaler


class RankScaler(Part):
    """Mixes each robustly scaled column with its ranks, which get the ``share``.

    A kernel has one width for a whole column. Ranks make it narrow where values crowd, and wide
    where they are scarce. The rest of the mix keeps distances in the tails.
    """

    def __init__(self, share: float) -> None:
        self.share = share

    def fit(self, X: Array, weights: Array | None = None) -> Self:
        self.scaler_ = RobustScaler().fit(X, weights)
        self.curves_ = []
        if self.share:
            Z = self.scaler_.transform(X)
            quantiles = arrays.column_quantiles(Z, weights, _RANK_LEVELS.tolist())
            for k, column in enumerate(quantiles.T):
                knots, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
                if len(knots) > 3:  # a flag has two values, and perhaps a quantile between them
                    ranks = np.bincount(codes, _RANK_LEVELS) / counts
                    self.curves_.append((k, knots, (ranks - 0.5) * _UNIT_RANGE))
        return self

    def transform(self, X: Array) -> Array:
        Z = self.scaler_.transform(X)
        for k, knots, ranks in self.curves_:
            Z[:, k] += self.share * (np.interp(Z[:, k], knots, ranks) - Z[:, k])
        return Z


class VaryingColumns(Part):
    """Applies a scaler to the columns that vary, and drops the others.

    Trees draw a share of all columns, and other learners count them, so even zeros would matter.
    """

    def __init__(self, scaler: Any) -> None:
        self.scaler = scaler

    def fit(self, X: Array, weights: Array | None = None) -> Self:
        self.columns_ = varying_columns(X, weights)
        self.scaler.fit(X[:, self.columns_], weights)
        return self

    def transform(self, X: Array) -> Array:
        return self.scaler.transform(X[:, self.columns_])


def varying_columns(X: Any, weights: Array | None = None) -> Array:
    """Return the numbers of the columns that are not constant; if there are none, the first."""
    varies = np.isfinite(Standardizer().fit(X, weights).scale_)
    return np.flatnonzero(varies) if varies.any() else np.zeros(1, dtype=np.intp)
