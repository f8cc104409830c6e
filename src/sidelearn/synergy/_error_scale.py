"""The size of error to expect of a regression at each row, which sets the width of its interval.

`Spread` learns that size from the held-out errors. `Reference` adds what those cannot show.

Held-out errors say nothing of rows beyond those that were held out. A Gaussian process does. If it
has the posterior mean m and variance v at a row, a prediction p there may be off by a further
``|m - p| + sqrt(v)``. Up to the largest variance v* of a held-out row, the held-out errors already
contain that, so only the share ``1 - v*/v`` of its square is added to their mean square.

Where errors grow with the target, the blend's squared loss attends to the largest values alone, and
its predictions of small ones can be off by a large factor. The process then works on a log scale,
and intervals are centred on the mean of p and m that has the least held-out error on that scale.
"""

import numpy as np
from scipy.linalg import solve_triangular

from sidelearn._base.estimators import Estimator
from sidelearn._base.rows import Rows
from sidelearn._learners.base import Problem
from sidelearn._runtime import row_blocks
from sidelearn._solvers.arrays import take
from sidelearn._solvers.gaussian_process import Settings, covariance_root, kernel, tune
from sidelearn._solvers.scaling import RobustScaler, Standardizer
from sidelearn._splitting.splits import deal_folds, folds_as_splits, subsample
from sidelearn._typing import Array
from sidelearn.synergy._learners.gaussian_process import GaussianProcess

_MAX_ROWS = 600  # that it learns from
# Both as shares of the typical error. Too small an estimate would make one score huge.
_LEAST = 0.3
_ADDED = 0.3

_MAX_CENTERS = 300  # few enough to factorise their kernel at each prediction, and not to store it
_N_FOLDS = 10
_MAX_DEVIATIONS = 4.0  # bounds a scaled cell, and so what one wild cell can add to an interval


class Spread(Estimator):
    """A Gaussian process of the held-out errors, on the columns and the prediction.

    It regresses their roots, so that one large error cannot decide it.
    """

    def fit_held_out(self, rows: Rows, predictions: Array, errors: Array) -> Array:
        """Fit, and return each row's spread by a fit without its group."""
        roots = np.sqrt(errors)[:, None]
        self.unit_ = float(np.average(roots[:, 0], weights=rows.weights)) or 1.0
        inputs = np.column_stack([rows.X, predictions])
        self.scaler_ = RobustScaler().fit(inputs, rows.sample_weight)
        Z = self.scaler_.transform(inputs)
        sample, _ = subsample(np.ones(len(rows)), _MAX_ROWS)
        self.process_ = GaussianProcess()
        problem = Problem.of(rows[sample], Z[sample], roots[sample] / self.unit_)
        held_out = self.process_.fit_held_out(problem)
        estimates = self.process_.predict(Z)
        estimates[sample] = held_out
        return self._from_roots(estimates)

    def predict(self, X: Array, predictions: Array) -> Array:
        n_columns = len(self.scaler_.mean_) - 1  # those after them are target encodings
        Z = self.scaler_.transform(np.column_stack([X[:, :n_columns], predictions]))
        return self._from_roots(self.process_.predict(Z))

    def _from_roots(self, roots: Array) -> Array:
        return self.unit_**2 * (np.maximum(roots[:, 0], np.sqrt(_LEAST)) ** 2 + _ADDED)


class Reference(Estimator):
    """A Gaussian process on ``X`` alone.

    Parameters
    ----------
    log_unit : float or None
        It regresses ``arcsinh(y / log_unit)``, a logarithm that allows 0 and any sign; or else y.
    """

    def __init__(self, log_unit: float | None = None) -> None:
        self.log_unit = log_unit

    def fit_held_out(self, rows: Rows, predictions: Array) -> Array:
        """Fit, and return the held-out center of each row's interval."""
        self.scaler_ = Standardizer().fit(rows.X, rows.sample_weight)
        self.target_scaler_ = Standardizer().fit(self._link(rows.y), rows.sample_weight)
        Z = self._scale(rows.X)
        y, p = (self.target_scaler_.transform(self._link(v))[:, 0] for v in (rows.y, predictions))
        sample, _ = subsample(np.ones(len(rows)), _MAX_CENTERS)
        problem = Problem.of(rows[sample], Z[sample], y[sample, None])
        self.centers_, self.targets_, self.weights_, self.groups_ = problem
        self.log_settings_ = tune(*problem, block_rows=_MAX_CENTERS)

        mean, variance = np.empty((2, len(rows)))
        folds = deal_folds(rows.strata, rows.groups_or_copies(), _N_FOLDS, np.random.RandomState(0))
        for train, test in folds_as_splits(folds):
            known = np.isin(sample, train)
            known |= not known.any()  # a single group has no other to learn from
            mean[test], variance[test] = self._posterior(Z[test], known)
        self.max_variance_ = variance.max()
        slope = rows.weights @ ((y - p) * (mean - p)) / (rows.weights @ (mean - p) ** 2 or 1.0)
        self.share_ = np.clip(slope, 0, 1) if self.log_unit else 0.0
        p += self.share_ * (mean - p)
        self.error_ = np.average((y - p) ** 2, weights=rows.weights) or 1.0
        return self._unlink(p) if self.share_ else predictions

    def predict(self, X: Array, predictions: Array) -> tuple[Array, Array]:
        """Return the center of each row's interval, and the factor by which to widen it."""
        mean, variance = self._posterior(self._scale(X), np.arange(len(self.centers_)))
        p = self.target_scaler_.transform(self._link(predictions))[:, 0]
        p += self.share_ * (mean - p)
        share = 1 - self.max_variance_ / np.maximum(variance, self.max_variance_)
        further = np.abs(mean - p) + np.sqrt(variance.clip(0))
        widening = np.sqrt(1 + share * further**2 / self.error_)
        return self._unlink(p) if self.share_ else predictions, widening

    def _posterior(self, Z: Array, known: Array) -> Array:
        """Return the mean and the variance at some rows, given the ``known`` centers."""
        settings = Settings.from_logs(self.log_settings_)
        centers = self.centers_[known] * settings.relevances
        root = covariance_root(centers, self.weights_[known], take(self.groups_, known), settings)
        whitened = solve_triangular(root, self.targets_[known, 0], lower=True)
        moments = np.empty((2, len(Z)))
        for block in row_blocks(len(Z), 24 * _MAX_CENTERS):
            A = Z[block] * settings.relevances
            V = solve_triangular(root, kernel(centers, A, settings), lower=True)
            prior = settings.rough + settings.smooth + settings.linear * (A**2).sum(axis=1) + 1
            moments[:, block] = whitened @ V, prior - (V**2).sum(axis=0)
        return moments

    def _scale(self, X: Array) -> Array:
        """Give the columns a total variance of 1, and drop the target encodings after them."""
        n_columns = len(self.scaler_.mean_)
        Z = self.scaler_.transform(X[:, :n_columns])
        return Z.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS) / np.sqrt(n_columns)

    def _link(self, y: Array) -> Array:
        return (np.arcsinh(y / self.log_unit) if self.log_unit else y)[:, None]

    def _unlink(self, scaled: Array) -> Array:
        return np.sinh(self.target_scaler_.inverse_transform(scaled)) * self.log_unit
