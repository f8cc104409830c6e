"""Scalings of columns: standard, robust, and mixed with ranks.

Unlike scikit-learn's scalers, they take sample weights, NaN and sparse rows alike, and cannot
overflow on columns of any magnitude.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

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

_TAIL = 0.1  # the share of a column at each end that a robust scale ignores
_NORMAL_RANGE = 2.56  # from the 10% to the 90% quantile of a standard normal column
_STEP_UNIT = 0.7  # of the step between a flag's values, which then differ as two normal ones do
_SQUASH = 4.0  # the bound on robustly scaled values

_MIN_VOCABULARY = 100  # sparse columns, which are then words, bits or pixels
_SAME_UNIT = 5.0  # the factor within which their steps lie, if they are in one unit
_MIN_ALIKE = 0.8  # the share of them that must lie so

_RANK_LEVELS = np.linspace(0, 1, 31)  # the quantiles between which ranks are interpolated
_UNIT_RANGE = np.sqrt(12)  # of a uniform column with a variance of 1
_MAX_FLAG_KNOTS = 3  # a flag has two values, and perhaps a quantile between them

Moments = Callable[[], tuple[Array, Array]]  # computes the means and standard deviations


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

    def fit_moments(self, n_columns: int, moments: Moments) -> Self:
        """Fit to rows that are not at hand. ``moments`` is called only if they are needed."""
        self.mean_ = np.zeros(n_columns)
        self.scale_ = np.ones(n_columns)
        if self.enabled:
            mean, spread = moments()
            self._set_moments(mean, spread)
        return self

    def _set_moments(self, mean: Array, spread: Array) -> None:
        varies = spread > _ROUNDING * np.abs(mean)
        self.mean_ = mean
        self.scale_ = np.where(varies, spread, np.inf)

    def scale_newly_varying(self, moments: Moments) -> None:
        """Give a scale to columns that vary for the first time. Earlier rows still map to 0."""
        was_constant = np.isinf(self.scale_)
        if not was_constant.any():
            return

        mean, spread = moments()
        around_old_mean = np.hypot(spread, mean - self.mean_)
        self._set_moments(self.mean_, np.where(was_constant, around_old_mean, self.scale_))

    def transform(self, X: Any) -> Any:
        if not self.enabled:
            return X
        if sparse.issparse(X):
            return self._transform_sparse(X)
        return self._scale_cells(X, slice(None))

    def _transform_sparse(self, X: Any) -> Any:
        """Only the columns that are centred fill up."""
        centered = np.flatnonzero(self.mean_)
        thin = arrays.without_columns(sparse.csr_matrix(X), centered)
        thin.data = self._scale_cells(thin.data, thin.indices)
        if not len(centered):
            thin.eliminate_zeros()  # those of the constant columns
            return thin

        values = self._scale_cells(X[:, centered].toarray(), centered)
        filled = sparse.csr_matrix(values)
        in_place = sparse.csr_matrix(
            (filled.data, centered[filled.indices], filled.indptr),
            shape=X.shape,
        )
        return thin + in_place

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
        spread = np.where(np.isfinite(self.scale_), self.scale_, 0.0)
        return scaled * spread + self.mean_


class RobustScaler(Standardizer):
    """Scale columns so that neither outliers, nor rare flags, nor near-blank pixels dominate.

    ``mean_`` is the median. ``scale_`` is the 10-90% range in normal units; the standard
    deviation where that range is 0; and for a two-valued column 0.7 of its range. The columns of a
    vocabulary have their `sparse_column_units`. The scaled value z is then squashed to
    ``z / sqrt(1 + (z / 4)**2)``.
    """

    def fit(self, X: Any, weights: Array | None = None) -> Self:
        _, deviation = arrays.measured_moments(X, weights)
        if sparse.issparse(X):
            quantiles, two_valued = _describe_sparse(X, weights)
        else:
            quantiles, two_valued = _describe(X, weights)
        least, low, median, high, most = quantiles

        # Each end is scaled before the subtraction, which could overflow.
        spread = high / _NORMAL_RANGE - low / _NORMAL_RANGE
        has_range = spread > _ROUNDING * np.abs(median)
        spread = np.where(has_range, spread, deviation)

        step = _STEP_UNIT * most - _STEP_UNIT * least
        spread = np.where(two_valued, step, spread)

        if X.shape[1] >= _MIN_VOCABULARY:
            units = sparse_column_units(X, weights, median)
            if np.count_nonzero(units) >= _MIN_VOCABULARY:
                spread = np.where(units > 0, units, spread)

        self._set_moments(median, np.where(deviation > 0, spread, 0.0))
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
    n_sparse = is_sparse.sum()

    if n_sparse >= _MIN_VOCABULARY:
        usual = np.median(steps[is_sparse])
        is_near = (steps < _SAME_UNIT * usual) & (steps > usual / _SAME_UNIT)
        is_alike = is_sparse & is_near
        if is_alike.sum() > _MIN_ALIKE * n_sparse:
            steps[is_alike] = usual

    return np.where(is_sparse, _STEP_UNIT * steps, 0.0)


def _shares_and_steps(X: Any, weights: Array, medians: Array) -> tuple[Array, Array]:
    """Return by column the share of the weight that is off the median, and its step."""
    n_rows, n_columns = X.shape
    measured_weight = np.full(n_columns, weights.sum())
    off_weight = np.zeros(n_columns)
    log_sums = np.zeros(n_columns)

    # Where the median is 0, the stored cells of a sparse matrix are those that are off it.
    dense_columns = np.arange(n_columns)
    if sparse.issparse(X):
        dense_columns = np.flatnonzero(medians)
        cells = arrays.without_columns(sparse.csr_matrix(X), dense_columns).tocoo()
        cell_weights = weights[cells.row]
        logs = np.log(np.abs(cells.data))
        off_weight += np.bincount(cells.col, cell_weights, n_columns)
        log_sums += np.bincount(cells.col, cell_weights * logs, n_columns)

    for block in row_blocks(len(dense_columns), 32 * n_rows):
        columns = dense_columns[block]
        values = densify(X[:, columns])
        halves = np.abs(values / 2 - medians[columns] / 2)  # whole distances could overflow
        is_off = halves > _ROUNDING * np.abs(medians[columns])
        measured_weight[columns] = weights @ ~np.isnan(values)
        off_weight[columns] = weights @ is_off
        if (off_weight[columns] > 0.6 * measured_weight[columns]).all():  # no step will be used
            continue

        log_halves = np.log(np.where(is_off, halves, 1))
        log_sums[columns] = weights @ log_halves + np.log(2) * off_weight[columns]

    with np.errstate(invalid="ignore", over="ignore"):  # a constant column has no step
        shares = np.round(off_weight / measured_weight, 9)  # so that a half is exactly that
        steps = np.exp(log_sums / off_weight)
    return shares, steps


class _Description(NamedTuple):
    """What a robust scale needs to know of each column."""

    quantiles: Array  # by row: the least value, the 10%, 50% and 90% quantiles, and the largest
    two_valued: Array  # whether it has at most two values


def _describe(X: Array, weights: Array | None) -> _Description:
    levels = (0, _TAIL, 0.5, 1 - _TAIL, 1)
    quantiles = np.nan_to_num(arrays.column_quantiles(X, weights, levels))

    is_inside = (quantiles[0] < X) & (quantiles[-1] > X)
    if weights is not None:
        is_inside = is_inside[weights > 0]
    return _Description(quantiles, two_valued=~is_inside.any(axis=0))


def _describe_sparse(X: Any, weights: Array | None) -> _Description:
    """Only the extremes differ from 0 in a column that is 90% zeros. The others are made dense."""
    n_rows, n_columns = X.shape
    weights = or_ones(weights, n_rows)
    X = X[weights > 0]
    weights = weights[weights > 0]

    least = np.zeros(n_columns)
    most = np.zeros(n_columns)
    np.minimum.at(least, X.indices, X.data)
    np.maximum.at(most, X.indices, X.data)
    quantiles = np.vstack([least, np.zeros((3, n_columns)), most])

    is_inside = (least[X.indices] < X.data) & (most[X.indices] > X.data) & (X.data != 0)
    n_inside = np.bincount(X.indices, is_inside, n_columns)
    has_both_signs = (least < 0) & (most > 0)
    two_valued = ~has_both_signs & (n_inside == 0)

    cell_weights = np.repeat(weights, np.diff(X.indptr))
    stored_weight = np.bincount(X.indices, cell_weights, n_columns)
    tail_weight = 0.99 * _TAIL * weights.sum()  # a little less, against rounding
    fuller = np.flatnonzero(stored_weight > tail_weight)

    for block in row_blocks(len(fuller), 8 * len(weights)):
        columns = fuller[block]
        found = _describe(X[:, columns].toarray(), weights)
        quantiles[:, columns] = found.quantiles
        two_valued[columns] = found.two_valued
    return _Description(quantiles, two_valued)


def affine_scaler(offsets: Array, units: Array) -> Standardizer:
    """Return a scaler with these fixed offsets and units; the identity if they change nothing."""
    changes_values = offsets.any() or (units != 1).any()
    scaler = Standardizer(enabled=bool(changes_values))
    scaler.mean_ = offsets
    scaler.scale_ = units
    return scaler


def fit_scaler(
    scale: bool | str,
    X: Array,
    weights: Array | None,
    kernel: str = "rbf",
) -> Standardizer:
    """Fit the scaler that an estimator's ``scale`` names: True, False or "robust"."""
    n_columns = X.shape[1]
    if scale == "robust":
        return RobustScaler().fit(X, weights)

    # Even unscaled, a linear kernel needs its columns brought near 0.
    if not scale and kernel == "linear":
        mean, spread = arrays.column_moments(X, weights)
        offsets = arrays.far_offsets(mean, spread)
        return affine_scaler(offsets, np.ones(n_columns))

    scaler = Standardizer(enabled=bool(scale)).fit(X, weights)

    # Thin columns are not centred, so that the rows stay sparse.
    if sparse.issparse(X):
        full, _ = arrays.full_columns(X)
        is_full = np.isin(np.arange(n_columns), full)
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
        self.curves_: list[tuple[int, Array, Array]] = []  # a column, its knots, and their ranks
        if not self.share:
            return self

        Z = self.scaler_.transform(X)
        quantiles = arrays.column_quantiles(Z, weights, _RANK_LEVELS.tolist())
        for k, column in enumerate(quantiles.T):
            knots, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
            if len(knots) <= _MAX_FLAG_KNOTS:
                continue

            mean_levels = np.bincount(codes, _RANK_LEVELS) / counts
            ranks = (mean_levels - 0.5) * _UNIT_RANGE
            self.curves_.append((k, knots, ranks))
        return self

    def transform(self, X: Array) -> Array:
        Z = self.scaler_.transform(X)
        for k, knots, ranks in self.curves_:
            ranked = np.interp(Z[:, k], knots, ranks)
            Z[:, k] += self.share * (ranked - Z[:, k])
        return Z


class VaryingColumns(Part):
    """Applies a scaler to the columns that vary, and drops the others.

    Trees draw a share of all columns, and other learners count them, so even zeros would matter.
    """

    def __init__(self, scaler: Standardizer | RankScaler) -> None:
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
    if not varies.any():
        return np.zeros(1, dtype=np.intp)
    return np.flatnonzero(varies)
