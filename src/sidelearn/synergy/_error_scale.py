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

_MAX_SPREAD_ROWS = 600  # that `Spread` learns from, which bounds its time and size
# Both as shares of the typical error. Too small an estimate would make one score huge.
_LEAST_SPREAD = 0.3
_ADDED_SPREAD = 0.3

_MAX_CENTERS = 300  # few enough to factorise their kernel at each prediction, and not to store it
_N_FOLDS = 10  # so that a held-out row has nearly all others to learn from
_MAX_DEVIATIONS = 4.0  # bounds a scaled cell, and so what one wild cell can add to an interval


class Spread(Estimator):
    """A Gaussian process of the held-out errors, on the columns and the prediction.

    It regresses their roots, so that one large error cannot decide it.
    """

    def fit_held_out(self, rows: Rows, predictions: Array, errors: Array) -> Array:
        """Fit, and return each row's spread by a fit without its group."""
        roots = np.sqrt(errors)
        self.unit_ = float(np.average(roots, weights=rows.weights)) or 1.0
        Y = roots[:, None] / self.unit_

        inputs = np.column_stack([rows.X, predictions])
        self.scaler_ = RobustScaler().fit(inputs, rows.sample_weight)
        Z = self.scaler_.transform(inputs)

        sample, _ = subsample(np.ones(len(rows)), _MAX_SPREAD_ROWS)
        self.process_ = GaussianProcess()
        held_out = self.process_.fit_held_out(Problem.of(rows[sample], Z[sample], Y[sample]))

        estimates = self.process_.predict(Z)
        estimates[sample] = held_out
        return self._from_roots(estimates)

    def predict(self, X: Array, predictions: Array) -> Array:
        n_columns = len(self.scaler_.mean_) - 1  # those after them are target encodings
        inputs = np.column_stack([X[:, :n_columns], predictions])
        roots = self.process_.predict(self.scaler_.transform(inputs))
        return self._from_roots(roots)

    def _from_roots(self, roots: Array) -> Array:
        relative = np.maximum(roots[:, 0], np.sqrt(_LEAST_SPREAD)) ** 2
        return self.unit_**2 * (relative + _ADDED_SPREAD)


class Reference(Estimator):
    """A Gaussian process on ``X`` alone.

    Parameters
    ----------
    log_unit : float or None
        It regresses ``arcsinh(y / log_unit)``, a logarithm that allows 0 and any sign; or else y.

    Attributes
    ----------
    centers_, targets_, weights_, groups_ : ndarray
        The sample of rows that it learns from.
    max_variance_ : float
        v*.
    share_ : float
        The share of m in an interval's center.
    error_ : float
        The held-out mean square error of those centers, on the scale of the process.
    """

    def __init__(self, log_unit: float | None = None) -> None:
        self.log_unit = log_unit

    def fit_held_out(self, rows: Rows, predictions: Array) -> Array:
        """Fit, and return the held-out center of each row's interval."""
        self.scaler_ = Standardizer().fit(rows.X, rows.sample_weight)
        self.target_scaler_ = Standardizer().fit(self._link(rows.y), rows.sample_weight)
        Z = self._scale(rows.X)
        y = self._scale_target(rows.y)
        p = self._scale_target(predictions)

        sample, _ = subsample(np.ones(len(rows)), _MAX_CENTERS)
        self._fit_process(Problem.of(rows[sample], Z[sample], y[sample, None]))
        mean, variance = self._held_out_posterior(rows, Z, sample)
        self.max_variance_ = variance.max()

        self.share_ = 0.0
        if self.log_unit:
            covariance = rows.weights @ ((y - p) * (mean - p))
            slope = covariance / (rows.weights @ (mean - p) ** 2 or 1.0)
            self.share_ = np.clip(slope, 0, 1)

        centers = p + self.share_ * (mean - p)
        self.error_ = np.average((y - centers) ** 2, weights=rows.weights) or 1.0
        if self.share_ == 0:
            return predictions
        return self._unscale_target(centers)

    def predict(self, X: Array, predictions: Array) -> tuple[Array, Array]:
        """Return the center of each row's interval, and the factor by which to widen it."""
        mean, variance = self._posterior(self._scale(X), np.arange(len(self.centers_)))
        p = self._scale_target(predictions)
        centers = p + self.share_ * (mean - p)

        unseen_share = 1 - self.max_variance_ / np.maximum(variance, self.max_variance_)
        further_error = np.abs(mean - centers) + np.sqrt(variance.clip(0))
        widening = np.sqrt(1 + unseen_share * further_error**2 / self.error_)

        if self.share_ == 0:
            return predictions, widening
        return self._unscale_target(centers), widening

    def _fit_process(self, problem: Problem) -> None:
        self.centers_ = problem.Z
        self.targets_ = problem.Y
        self.weights_ = problem.weights
        self.groups_ = problem.groups
        self.log_settings_ = tune(
            self.centers_,
            self.targets_,
            self.weights_,
            self.groups_,
            block_rows=_MAX_CENTERS,
        )

    def _held_out_posterior(self, rows: Rows, Z: Array, sample: Array) -> tuple[Array, Array]:
        """Return each row's mean and variance, given the rows of the ``sample`` in other folds."""
        rng = np.random.RandomState(0)
        folds = deal_folds(rows.strata, rows.groups_or_copies(), _N_FOLDS, rng)

        mean = np.empty(len(rows))
        variance = np.empty(len(rows))
        for train, test in folds_as_splits(folds):
            known = np.isin(sample, train)
            if not known.any():  # a single group has no other to learn from
                known[:] = True
            mean[test], variance[test] = self._posterior(Z[test], known)
        return mean, variance

    def _posterior(self, Z: Array, known: Array) -> tuple[Array, Array]:
        """Return the mean and the variance at some rows, given the ``known`` centers."""
        settings = Settings.from_logs(self.log_settings_)
        centers = self.centers_[known] * settings.relevances
        root = covariance_root(centers, self.weights_[known], take(self.groups_, known), settings)
        whitened_targets = solve_triangular(root, self.targets_[known, 0], lower=True)

        mean = np.empty(len(Z))
        variance = np.empty(len(Z))
        for block in row_blocks(len(Z), 24 * _MAX_CENTERS):
            A = Z[block] * settings.relevances
            whitened = solve_triangular(root, kernel(centers, A, settings), lower=True)
            mean[block] = whitened_targets @ whitened

            norms = (A**2).sum(axis=1)
            prior_variance = settings.rough + settings.smooth + settings.linear * norms + 1
            variance[block] = prior_variance - (whitened**2).sum(axis=0)
        return mean, variance

    def _scale(self, X: Array) -> Array:
        """Give the columns a total variance of 1, and drop the target encodings after them."""
        n_columns = len(self.scaler_.mean_)
        Z = self.scaler_.transform(X[:, :n_columns])
        return Z.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS) / np.sqrt(n_columns)

    def _link(self, y: Array) -> Array:
        """Return values as a column, on the log scale if there is one."""
        if self.log_unit:
            y = np.arcsinh(y / self.log_unit)
        return y[:, None]

    def _scale_target(self, y: Array) -> Array:
        return self.target_scaler_.transform(self._link(y))[:, 0]

    def _unscale_target(self, scaled: Array) -> Array:
        """Undo `_scale_target`. Only on a log scale does a center differ from the prediction."""
        logs = self.target_scaler_.inverse_transform(scaled)
        return np.sinh(logs) * self.log_unit
