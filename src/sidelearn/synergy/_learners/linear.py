"""Ridge regression and the lasso, each averaged over its penalties by leave-one-out error."""

import warnings
from typing import Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

from sidelearn._learners.base import CS, INTERCEPT, Learner, LeaveOutLearner, Problem
from sidelearn._solvers import kernels, ridge
from sidelearn._typing import Array

_LASSO_PENALTIES = np.geomspace(1, 0.03, 16)  # as shares of the least that leaves no column
_MAX_ACTIVE_SHARE = 0.5  # of the rows; a lasso with more columns is not sparse
_MIN_COVARIANCE = 1e-12  # under which no column has anything to do with the target


class RidgeAverage(LeaveOutLearner):
    """Ridge regression."""

    def fit_held_out(self, problem: Problem) -> Array:
        Z, Y, weights, groups = problem
        origin, mean = problem.means()
        unit = np.sqrt(kernels.reference_gamma(Z, weights))
        constant = np.sqrt(INTERCEPT)
        H = np.column_stack([(Z - origin) * unit, np.full(len(Z), constant)])

        path = ridge.ridge_path(H, Y - mean, weights, CS, groups)
        losses = ((path.held_out + mean - Y) ** 2).mean(axis=2)
        shares = problem.shares(losses * path.inflation[:, None])

        coef = np.tensordot(shares, path.coef, axes=1)
        self.coef_ = unit * coef[:-1]
        self.intercept_ = mean + constant * coef[-1] - origin @ self.coef_
        return mean + np.tensordot(shares, path.held_out, axes=1)

    def predict(self, Z: Array) -> Array:
        return Z @ self.coef_ + self.intercept_


class LassoAverage(Learner):
    """The lasso, for each target apart. It suits a few useful columns among very many.

    While the lasso keeps its columns and their signs, it is linear in the targets. So its
    leave-one-out residuals follow from the leverages of those columns, as in least squares.
    """

    def fit(self, problem: Problem) -> Self:
        origin, mean = problem.means()
        root = np.sqrt(problem.weights)[:, None]
        A = np.asfortranarray(root * (problem.Z - origin))
        B = root * (problem.Y - mean)

        self.coef_ = np.column_stack([_averaged_lasso(A, b, problem) for b in B.T])
        self.intercept_ = mean - origin @ self.coef_
        return self

    def predict(self, Z: Array) -> Array:
        return Z @ self.coef_ + self.intercept_


def _averaged_lasso(A: Array, b: Array, problem: Problem) -> Array:
    """Return the averaged coefficients, for centred rows times the roots of their weights."""
    n_rows, n_columns = A.shape
    largest_penalty = np.abs(A.T @ b).max() / n_rows
    if largest_penalty < _MIN_COVARIANCE:
        return np.zeros(n_columns)

    # Near copies of a column converge slowly, but the predictions do not depend on that.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        _, coefs, _ = lasso_path(
            A,
            b,
            alphas=largest_penalty * _LASSO_PENALTIES,
            tol=1e-3,
            max_iter=200,
        )
    n_active = np.count_nonzero(coefs, axis=0)
    path = coefs.T[n_active <= _MAX_ACTIVE_SHARE * n_rows]

    losses = []
    for coef in path:
        active = np.column_stack([np.sqrt(problem.weights), A[:, coef != 0]])
        basis, _ = np.linalg.qr(active)
        residuals = b - A @ coef
        left_out = ridge.leave_out(basis, residuals[:, None], problem.groups)
        losses.append(left_out.ravel() ** 2 / problem.weights)

    return problem.shares(np.array(losses)) @ path
