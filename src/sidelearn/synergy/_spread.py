"""The size of error to expect of a regression at each row."""

import numpy as np

from sidelearn._core.base import Estimator
from sidelearn._data.rows import Rows
from sidelearn._data.scaling import RobustScaler
from sidelearn._data.splits import subsample
from sidelearn._learners.gaussian_process import GaussianProcess
from sidelearn._typing import Array
from sidelearn.synergy._training import pose

_MAX_ROWS = 600  # that it learns from
# Both as shares of the typical error. Too small an estimate would make one score huge.
_LEAST = 0.3
_ADDED = 0.3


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
        problem = pose(rows[sample], Z[sample], roots[sample] / self.unit_)
        held_out = self.process_.fit_held_out(problem)
        estimates = self.process_.predict(Z)
        estimates[sample] = held_out
        return self._from_roots(estimates)

    def predict(self, X: Array, predictions: Array) -> Array:
        n_columns = len(self.scaler_.mean_) - 1  # those after them are scores that the labels made
        Z = self.scaler_.transform(np.column_stack([X[:, :n_columns], predictions]))
        return self._from_roots(self.process_.predict(Z))

    def _from_roots(self, roots: Array) -> Array:
        return self.unit_**2 * (np.maximum(roots[:, 0], np.sqrt(_LEAST)) ** 2 + _ADDED)
