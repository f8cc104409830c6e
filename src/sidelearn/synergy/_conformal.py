"""Prediction intervals and sets, from the blend's held-out predictions.

Each held-out row has a nonconformity score, which says how far its truth lay from its prediction. A
new row gets all values whose score is within a quantile of those. After Vovk, "Cross-conformal
Predictors", and Lei, G'Sell, Rinaldo, Tibshirani and Wasserman, "Distribution-free Predictive
Inference for Regression".
"""

import math
import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.stats import gmean
from scipy.stats import t as student_t

from sidelearn._base.estimators import Estimator
from sidelearn._base.rows import Rows
from sidelearn._solvers.arrays import or_ones
from sidelearn._typing import Array
from sidelearn.preprocessing import _imputation as imputation
from sidelearn.synergy._error_scale import Reference, Spread

_MIN_COMMON_ROWS = 5  # of a class that is not rare
_MIN_UNIT = 1e-6  # of the largest target; below the unit, errors stop shrinking with the value
_POWERS = np.linspace(0, 1, 5)  # of the prediction, to which the errors may be in proportion
_MIN_LOG_LIKELIHOOD_RATIO = 7.0  # for a power other than 0


class Nonconformity(Estimator):
    """The distribution of the scores. A group, or a row with its copies, counts as one row."""

    def fit(self, scores: Array, rows: Rows, missing_mass: float = 0.0) -> Self:
        """Fit. The share ``missing_mass`` of new rows has an infinite score."""
        groups = rows.group_codes()
        shares = or_ones(rows.sample_weight, len(rows)) / np.bincount(groups)[groups]
        shares = shares / shares.sum()
        order = np.argsort(scores)
        self.values_ = scores[order]
        self.levels_ = np.cumsum(shares[order]) * (1 - missing_mass)
        self.n_groups_ = 1 / (np.bincount(groups, shares) ** 2).sum()  # Kish's effective number
        self.noun_ = "rows" if rows.groups is None else "groups"
        return self

    def quantile(self, level: Any) -> float:
        """Return the score that a new row's stays within, which counts as one more among them."""
        if not (isinstance(level, Real) and 0 < float(level) < 1):
            raise ValueError(f"confidence_level must be a number between 0 and 1, not {level!r}.")
        share = float(level)
        needed = share * (self.n_groups_ + 1) / self.n_groups_ - 1e-9
        if needed > 1:
            least = math.ceil(share / (1 - share) - 1e-9)
            warnings.warn(
                f"confidence_level={share:g} needs {least} labelled {self.noun_}, and the fit held "
                f"out {self.n_groups_:.0f}. So the result is the widest that they support, for a "
                f"level of {self.n_groups_ / (self.n_groups_ + 1):.2f}. Lower it, or label more.",
                stacklevel=4,
            )
        elif needed > self.levels_[-1]:
            warnings.warn(
                f"confidence_level={share:g} is out of reach: about {1 - self.levels_[-1]:.0%} of "
                "new rows will be of a class that the fit never saw, so these are the widest sets "
                "that the labels support. Lower it, merge the rare classes, or label more.",
                stacklevel=4,
            )
        place = np.searchsorted(self.levels_[:-1], needed)
        return float(self.values_[place])


class Sets(Estimator):
    """Sets of classes. The score is 1 less the probability of the true class.

    No set holds a class that the fit never saw. The Good-Turing estimate of their share of new rows
    is the share of the labels whose class has only one row or group.

    A held-out row of a class of k rows also flatters its class: the stratified folds and the
    calibration both know that share, which the row itself raised by k / (k - 1). For a rare class,
    the odds are divided by that factor once for each.
    """

    def fit(self, rows: Rows, tested: Array, proba: Array) -> Self:
        known = rows[rows.labeled & (rows.weights > 0)]
        counts = np.bincount(np.unique(np.c_[known.y, known.group_codes()], axis=0)[:, 0])
        missing_mass = np.average(counts[known.y] == 1, weights=known.sample_weight)
        factors = np.where(counts < _MIN_COMMON_ROWS, (1 - 1 / np.maximum(counts, 2)) ** 2, 1.0)
        p = proba[np.arange(len(tested)), rows.y[tested]]
        scores = (1 - p) / (1 - p * (1 - factors[rows.y[tested]]))
        self.scores_ = Nonconformity().fit(scores, rows[tested], missing_mass)
        return self

    def predict(self, proba: Array, level: float) -> Array:
        is_likeliest = np.arange(proba.shape[1]) == proba.argmax(axis=1)[:, None]
        return is_likeliest | (1 - proba <= self.scores_.quantile(level))


class Intervals(Estimator):
    """Intervals that hold the prediction. The score is the error over the size expected of it.

    That size is a power of the predicted value, times the `Spread` of what the power leaves. The
    `Reference` gives the center, and widens the interval away from the training rows.
    """

    def fit(self, rows: Rows, predictions: Array, is_amount: bool) -> Self:
        sizes = np.abs(rows.y[rows.y != 0]) if rows.y.any() else np.ones(1)
        self.unit_ = float(max(sizes.min(), _MIN_UNIT * sizes.max()))
        self.reference_ = Reference(self.unit_ if self._best_power(rows, predictions) else None)
        centers = self.reference_.fit_held_out(rows, predictions)
        self.power_ = self._best_power(rows, centers)
        errors = np.abs(rows.y - centers) / self._size(centers) ** self.power_
        self.spread_ = Spread()
        spread = self.spread_.fit_held_out(rows, centers, errors)
        self.scores_ = Nonconformity().fit(errors / spread, rows)
        self.least_ = float(rows.y.min()) if is_amount else None
        return self

    def predict(self, X: Array, predictions: Array, deviations: Array, level: float) -> Array:
        """``deviations`` are the predictions' standard deviations over their imputed cells."""
        centers, widening = self.reference_.predict(X, predictions)
        scale = self.spread_.predict(X, centers) * self._size(centers) ** self.power_
        reach = self.scores_.quantile(level) * scale * widening
        reach = np.hypot(reach, student_t.ppf((1 + level) / 2, imputation.N_DRAWS - 1) * deviations)
        lower = np.minimum(centers - reach, predictions)
        if self.least_ is not None:  # a new amount is seldom under half the least of the old
            least = np.where(predictions > 0, np.minimum(predictions, self.least_), self.least_)
            lower = np.maximum(lower, least / 2)
        return np.column_stack([lower, np.max([centers + reach, predictions, lower], axis=0)])

    def _size(self, values: Array) -> Array:
        return 1 + np.abs(values) / self.unit_

    def _best_power(self, rows: Rows, centers: Array) -> float:
        """Return the power of the size under which Laplace errors are likeliest, or else 0."""
        scales = self._size(centers)[:, None] ** _POWERS
        scales /= gmean(scales, weights=rows.weights[:, None])
        errors = rows.weights @ (np.abs(rows.y - centers)[:, None] / scales)
        n_rows = Nonconformity().fit(centers, rows).n_groups_
        is_clear = errors.min() < errors[0] * np.exp(-_MIN_LOG_LIKELIHOOD_RATIO / n_rows)
        return float(_POWERS[errors.argmin()]) if is_clear else 0.0
