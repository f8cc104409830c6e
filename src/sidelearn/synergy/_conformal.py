"""Prediction intervals and sets, from the blend's held-out answers.

Each held-out row has a *miss*, which says how far its truth lay from its answer. A new row gets all
values whose miss is within a quantile of those. After Vovk, "Cross-conformal Predictors", and Lei,
G'Sell, Rinaldo, Tibshirani and Wasserman, "Distribution-free Predictive Inference for Regression".
"""

import math
import warnings
from numbers import Real
from typing import Any, Self

import numpy as np

from sidelearn._checks.weights import or_ones
from sidelearn._core.base import Estimator
from sidelearn._core.rows import Rows
from sidelearn._typing import Array
from sidelearn.synergy._spread import Spread


class Misses(Estimator):
    """The distribution of the misses. A group, or a row with its copies, counts as one row."""

    def fit(self, misses: Array, rows: Rows) -> Self:
        units = rows.units()
        units = np.arange(len(rows)) if units is None else np.unique(units, return_inverse=True)[1]
        shares = or_ones(rows.sample_weight, len(rows)) / np.bincount(units)[units]
        shares = shares / shares.sum()
        order = np.argsort(misses)
        self.values_ = misses[order]
        self.levels_ = np.cumsum(shares[order])
        self.n_units_ = 1 / (np.bincount(units, shares) ** 2).sum()  # equal ones tell as much
        self.unit_ = "rows" if rows.groups is None else "groups"
        return self

    def quantile(self, level: Any) -> float:
        """Return the miss that a new row's stays within, which counts as one more among them."""
        if not (isinstance(level, Real) and 0 < float(level) < 1):
            raise ValueError(
                f"confidence_level must be a number between 0 and 1, such as 0.9, not {level!r}."
            )
        share = float(level)
        needed = share * (self.n_units_ + 1) / self.n_units_ - 1e-9
        if needed > 1:
            least = math.ceil(share / (1 - share) - 1e-9)
            warnings.warn(
                f"confidence_level={share:g} needs {least} labelled {self.unit_}, and the fit held "
                f"out {self.n_units_:.0f}. So the answer is the widest that they support, for a "
                f"level of {self.n_units_ / (self.n_units_ + 1):.2f}. Lower it, or label more.",
                UserWarning,
                stacklevel=4,
            )
        place = np.searchsorted(self.levels_[:-1], needed)
        return float(self.values_[place])


class Sets(Estimator):
    """Sets of classes. A miss is the probability that the true class lacked."""

    def fit(self, rows: Rows, proba: Array) -> Self:
        self.misses_ = Misses().fit(1 - proba[np.arange(len(rows)), rows.y], rows)
        return self

    def predict(self, proba: Array, level: float) -> Array:
        is_likeliest = np.arange(proba.shape[1]) == proba.argmax(axis=1)[:, None]
        return is_likeliest | (1 - proba <= self.misses_.quantile(level))


class Intervals(Estimator):
    """Intervals about a prediction. A miss is the error over the size expected of it."""

    def fit(self, rows: Rows, predictions: Array, is_amount: bool) -> Self:
        errors = np.abs(rows.y - predictions)
        self.spread_ = Spread()
        self.misses_ = Misses().fit(errors / self.spread_.fit_held_out(rows, predictions), rows)
        self.least_ = float(rows.y.min()) if is_amount else None
        return self

    def predict(self, X: Array, predictions: Array, level: float) -> Array:
        reach = self.misses_.quantile(level) * self.spread_.predict(X, predictions)
        lower = predictions - reach
        if self.least_ is not None:  # a new amount is seldom under half the least of the old
            least = np.where(predictions > 0, np.minimum(predictions, self.least_), self.least_)
            lower = np.maximum(lower, least / 2)
        return np.column_stack([lower, np.maximum(predictions + reach, lower)])


def require_misses(estimator: Any, name: str, method: str) -> Any:
    """Return a fitted estimator's intervals or sets, which release 0.2 did not store."""
    if not hasattr(estimator, name):
        raise ValueError(
            f"{method} needs the held-out errors, which this model from release 0.2 did not keep. "
            "Refit it: call fit again."
        )
    return getattr(estimator, name)
