"""Linear models: ridge, lasso, logistic and Cox regression.

None picks one penalty. Each is fitted along a path of penalties, and those fits are averaged with
shares that fall with their leave-one-out error. On few rows that is steadier than the best alone.
"""

import warnings
from typing import Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

from sidelearn._learners.base import Learner, LeaveOutLearner, Problem
from sidelearn._solvers import cox, kernels, ridge
from sidelearn._solvers.glm import glm_path
from sidelearn._typing import Array

_CS = 10.0 ** np.arange(-2, 6.1, 0.5)  # inverse ridges, from a constant fit to an interpolation
_INTERCEPT = 10.0  # the square of a constant column, large so that the ridge barely holds it back
_LASSO_PENALTIES = np.geomspace(1, 0.03, 16)  # as shares of the least that leaves no column
_MAX_ACTIVE_SHARE = 0.5  # of the rows; a lasso with more columns is not sparse

_PENALTIES = 10.0 ** np.arange(2, -3.1, -0.5)  # from a constant fit to a nearly free one

# Over the total variance of the columns: from a nearly constant fit to a nearly free one.


class RidgeAverage(LeaveOutLearner):
    """Ridge regression."""

    def fit_held_out(self, problem: Problem) -> Array:
        Z, Y, weights, groups = problem
        origin = np.average(Z, axis=0, weights=weights)
        mean = np.average(Y, axis=0, weights=weights)
        unit = np.sqrt(kernels.reference_gamma(Z, weights))
        H = np.column_stack([(Z - origin) * unit, np.full(len(Z), np.sqrt(_INTERCEPT))])
        path = ridge.ridge_path(H, Y - mean, weights, _CS, groups)
        losses = ((path.held_out + mean - Y) ** 2).mean(axis=2)
        shares = problem.shares(losses * path.inflation[:, None])
        coef = np.tensordot(shares, path.coef, 1)
        self.coef_ = unit * coef[:-1]
        self.intercept_ = mean + np.sqrt(_INTERCEPT) * coef[-1] - origin @ self.coef_
        return mean + np.tensordot(shares, path.held_out, 1)

    def predict(self, Z: Array) -> Array:
        return Z @ self.coef_ + self.intercept_


class LassoAverage(Learner):
    """The lasso, for each target apart. It suits a few useful columns among very many.

    While the lasso keeps its columns and their signs, it is linear in the targets. So its
    leave-one-out residuals follow from the leverages of those columns, as in least squares.
    """

    def fit(self, problem: Problem) -> Self:
        Z, Y, weights, _ = problem
        origin = np.average(Z, axis=0, weights=weights)
        mean = np.average(Y, axis=0, weights=weights)
        root = np.sqrt(weights)[:, None]
        A = np.asfortranarray(root * (Z - origin))
        self.coef_ = np.column_stack([_lasso(A, b, problem) for b in (root * (Y - mean)).T])
        self.intercept_ = mean - origin @ self.coef_
        return self

    def predict(self, Z: Array) -> Array:
        return Z @ self.coef_ + self.intercept_


def _lasso(A: Array, b: Array, problem: Problem) -> Array:
    """Return the averaged coefficients, for centred rows times the roots of their weights."""
    largest = np.abs(A.T @ b).max() / len(A)
    if largest < 1e-12:
        return np.zeros(A.shape[1])
    with warnings.catch_warnings():  # near copies of a column are slow to settle, and harmless
        warnings.simplefilter("ignore", ConvergenceWarning)
        path = lasso_path(A, b, alphas=largest * _LASSO_PENALTIES, tol=1e-3, max_iter=200)[1].T
    path = path[np.count_nonzero(path, axis=1) <= _MAX_ACTIVE_SHARE * len(A)]
    losses = []
    for coef in path:
        basis = np.linalg.qr(np.column_stack([np.sqrt(problem.weights), A[:, coef != 0]])).Q
        held_out = ridge.leave_out(basis, (b - A @ coef)[:, None], problem.groups)
        losses.append(held_out.ravel() ** 2 / problem.weights)
    return problem.shares(np.array(losses)) @ path


class LogisticAverage(LeaveOutLearner):
    """Ridge logistic regressions of one column of labels or probabilities, averaged."""

    def fit_held_out(self, problem: Problem) -> Array:
        Z, Y, weights, groups = problem
        y = Y[:, 0].clip(0, 1)

        def derivatives(logits: Array) -> tuple[Array, Array]:
            proba = expit(logits)
            return proba - y, proba * (1 - proba)

        self.coef_, self.intercept_, logits = glm_path(Z, derivatives, weights, _PENALTIES, groups)
        losses = (np.logaddexp(0, logits) - y * logits) @ weights
        self.shares_ = softmax(-losses * (1 if groups is None else len(np.unique(groups)) / len(y)))
        return (self.shares_ @ expit(logits))[:, None]

    def predict(self, Z: Array) -> Array:
        return expit(Z @ self.coef_ + self.intercept_) @ self.shares_[:, None]


class Cox(LeaveOutLearner):
    """Cox's model of each cause, which predicts curves at the ``times``. See `cox_by_cause`."""

    def __init__(self, times: Array, n_causes: int, n_periods: int = 1) -> None:
        self.times = times
        self.n_causes = n_causes
        self.n_periods = n_periods

    def fit_held_out(self, problem: Problem) -> Array:
        fit = cox.cox_by_cause(*problem, self.times, self.n_causes, self.n_periods)
        self.coef_, self.intercept_, self.baseline_, held_out = fit
        return cox.cox_curves(held_out, self.baseline_)

    def predict(self, Z: Array) -> Array:
        return cox.cox_curves(np.tensordot(Z, self.coef_, 1) + self.intercept_, self.baseline_)
