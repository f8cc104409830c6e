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

_ROUNDING = 1e-9  # so that a level of 0.9 needs exactly 9 rows
_MIN_COMMON_ROWS = 5  # of a class that is not rare
_MIN_UNIT = 1e-6  # of the largest target; below the unit, errors stop shrinking with the value
_POWERS = np.linspace(0, 1, 5)  # of the prediction, to which the errors may be in proportion
_MIN_LOG_LIKELIHOOD_RATIO = 7.0  # for a power other than 0; chance seldom gives so much


def _row_shares(rows: Rows) -> tuple[Array, float]:
    """Return each row's share, where a group counts as one row, and Kish's number of groups."""
    groups = rows.group_codes()
    group_sizes = np.bincount(groups)[groups]
    shares = or_ones(rows.sample_weight, len(rows)) / group_sizes
    shares = shares / shares.sum()

    group_shares = np.bincount(groups, shares)
    return shares, 1 / (group_shares**2).sum()


class Nonconformity(Estimator):
    """The distribution of the scores. A group, or a row with its copies, counts as one row.

    Attributes
    ----------
    values_, levels_ : ndarray
        The sorted scores, and the share of new rows that is expected within each.
    n_groups_ : float
        The effective number of independent scores.
    noun_ : str
        What a warning calls those.
    """

    def fit(self, scores: Array, rows: Rows, missing_mass: float = 0.0) -> Self:
        """Fit. The share ``missing_mass`` of new rows has an infinite score."""
        shares, self.n_groups_ = _row_shares(rows)
        order = np.argsort(scores)
        self.values_ = scores[order]
        self.levels_ = np.cumsum(shares[order]) * (1 - missing_mass)

        self.noun_ = "rows"
        if rows.groups is not None:
            self.noun_ = "groups"
        return self

    def quantile(self, level: Any) -> float:
        """Return the score that a new row's stays within, which counts as one more among them."""
        if not (isinstance(level, Real) and 0 < float(level) < 1):
            raise ValueError(f"confidence_level must be a number between 0 and 1, not {level!r}.")

        share = float(level)
        needed = share * (self.n_groups_ + 1) / self.n_groups_ - _ROUNDING
        if needed > 1:
            self._warn_of_few_labels(share)
        elif needed > self.levels_[-1]:
            self._warn_of_unseen_classes(share)

        position = np.searchsorted(self.levels_[:-1], needed)
        return float(self.values_[position])

    def _warn_of_few_labels(self, level: float) -> None:
        n_needed = math.ceil(level / (1 - level) - _ROUNDING)
        supported = self.n_groups_ / (self.n_groups_ + 1)
        warnings.warn(
            f"confidence_level={level:g} needs {n_needed} labelled {self.noun_}, and the fit held "
            f"out {self.n_groups_:.0f}. So the result is the widest that they support, for a "
            f"level of {supported:.2f}. Lower it, or label more.",
            stacklevel=5,
        )

    def _warn_of_unseen_classes(self, level: float) -> None:
        unseen = 1 - self.levels_[-1]
        warnings.warn(
            f"confidence_level={level:g} is out of reach: about {unseen:.0%} of new rows will be "
            "of a class that the fit never saw, so these are the widest sets that the labels "
            "support. Lower it, merge the rare classes, or label more.",
            stacklevel=5,
        )


class Sets(Estimator):
    """Sets of classes. The score is 1 less the probability of the true class.

    No set holds a class that the fit never saw. The Good-Turing estimate of their share of new rows
    is the share of the labels whose class has only one row or group.

    A held-out row of a class of k rows also flatters its class: the stratified folds know that
    share, which the row itself raised by k / (k - 1). For a rare class, the odds are divided by
    that factor. Without it, sets of level 0.85 hold 0.80 of the rows of 15 classes with 60 labels.
    """

    def fit(self, rows: Rows, tested: Array, proba: Array) -> Self:
        """Fit to the held-out probabilities of the rows at the positions ``tested``."""
        labeled = rows[rows.labeled & (rows.weights > 0)]
        pairs = np.unique(np.column_stack([labeled.y, labeled.group_codes()]), axis=0)
        counts = np.bincount(pairs[:, 0])  # of each class's groups
        missing_mass = np.average(counts[labeled.y] == 1, weights=labeled.sample_weight)

        rare_factors = 1 - 1 / np.maximum(counts, 2)
        odds_factors = np.where(counts < _MIN_COMMON_ROWS, rare_factors, 1.0)

        # The score is 1 - p, after the odds p / (1 - p) are multiplied by their factor.
        codes = rows.y[tested]
        p = proba[np.arange(len(tested)), codes]
        scores = (1 - p) / (1 - p * (1 - odds_factors[codes]))

        self.scores_ = Nonconformity().fit(scores, rows[tested], missing_mass)
        return self

    def predict(self, proba: Array, level: float) -> Array:
        in_set = 1 - proba <= self.scores_.quantile(level)

        likeliest = proba.argmax(axis=1)
        in_set[np.arange(len(proba)), likeliest] = True
        return in_set


class Intervals(Estimator):
    """Intervals that hold the prediction. The score is the error over the size expected of it.

    That size is a power of the predicted value, times the `Spread` of what the power leaves. The
    `Reference` gives the center, and widens the interval away from the training rows.
    """

    def fit(self, rows: Rows, predictions: Array, is_amount: bool) -> Self:
        """Fit to the rows' held-out predictions. An amount cannot be negative."""
        self.unit_ = _unit(rows.y)

        self.reference_ = Reference()
        if self._best_power(rows, predictions) > 0:
            self.reference_ = Reference(log_unit=self.unit_)
        centers = self.reference_.fit_held_out(rows, predictions)

        self.power_ = self._best_power(rows, centers)
        errors = np.abs(rows.y - centers) / self._size(centers) ** self.power_

        self.spread_ = Spread()
        spread = self.spread_.fit_held_out(rows, centers, errors)
        self.scores_ = Nonconformity().fit(errors / spread, rows)

        self.least_ = None
        if is_amount:
            self.least_ = float(rows.y.min())
        return self

    def predict(self, X: Array, predictions: Array, deviations: Array, level: float) -> Array:
        """``deviations`` are the predictions' standard deviations over their imputed cells."""
        centers, widening = self.reference_.predict(X, predictions)
        scale = self.spread_.predict(X, centers) * self._size(centers) ** self.power_
        from_errors = self.scores_.quantile(level) * scale * widening

        t_quantile = student_t.ppf((1 + level) / 2, imputation.N_DRAWS - 1)
        half_width = np.hypot(from_errors, t_quantile * deviations)

        lower = np.minimum(centers - half_width, predictions)
        if self.least_ is not None:  # a new amount is seldom under half the least of the old
            least = np.where(predictions > 0, np.minimum(predictions, self.least_), self.least_)
            lower = np.maximum(lower, least / 2)

        upper = np.max([centers + half_width, predictions, lower], axis=0)
        return np.column_stack([lower, upper])

    def _size(self, values: Array) -> Array:
        return 1 + np.abs(values) / self.unit_

    def _best_power(self, rows: Rows, centers: Array) -> float:
        """Return the power of the size under which Laplace errors are likeliest, or else 0."""
        # With a geometric mean of 1, the likelihood is the sum of scaled errors to the power -n.
        scales = self._size(centers)[:, None] ** _POWERS
        scales /= gmean(scales, weights=rows.weights[:, None])
        errors = np.abs(rows.y - centers)
        by_power = rows.weights @ (errors[:, None] / scales)

        _, n_groups = _row_shares(rows)
        clearly_less = by_power[0] * np.exp(-_MIN_LOG_LIKELIHOOD_RATIO / n_groups)
        if by_power.min() < clearly_less:
            return float(_POWERS[by_power.argmin()])
        return 0.0


def _unit(y: Array) -> float:
    """Return the size of the smallest target that is not 0."""
    sizes = np.abs(y[y != 0])
    if not len(sizes):
        return 1.0
    return float(max(sizes.min(), _MIN_UNIT * sizes.max()))
