"""Logistic regression, averaged over penalties by approximate leave-one-out likelihood.

After Rahnama Rad and Maleki, "A Scalable Estimate of the Out-of-Sample Prediction Error via
Approximate Leave-One-Out Cross-Validation".
"""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import expit, softmax

from sidelearn._learners.base import LeaveOutLearner, Problem
from sidelearn._math.kernels import reference_gamma
from sidelearn._math.leave_out import solve_by_group
from sidelearn._typing import Array

_PENALTIES = 10.0 ** np.arange(2, -3.1, -0.5)  # over the total variance of the columns
_INTERCEPT_PENALTY = 1e-3  # keeps it finite where one class has all the weight
_MAX_COMPONENTS = 300  # principal ones, since a Newton step is cubic in their number
_MAX_COMPONENT_ROWS = 2000  # find them well enough
_MAX_STEPS = 20  # each penalty starts from the solution of the last, and needs a few
_TOLERANCE = 1e-6  # on the fall in the loss that a Newton step promises
_MAX_MOVE = 5.0  # of any row's logit in one step, so that Newton's method cannot overshoot


class LogisticAverage(LeaveOutLearner):
    """Ridge logistic regressions of one column of labels or probabilities, averaged."""

    def fit_held_out(self, problem: Problem) -> Array:
        Z, Y, weights, groups = problem
        y = Y[:, 0].clip(0, 1)
        origin = np.average(Z, axis=0, weights=weights)
        sample = (Z - origin)[:: 1 + len(Z) // _MAX_COMPONENT_ROWS]
        axes = np.linalg.svd(sample, full_matrices=False).Vh[:_MAX_COMPONENTS].T
        A = np.column_stack([(Z - origin) @ axes, np.ones(len(Z))])
        variance = 1 / reference_gamma(Z, weights)
        coef = np.zeros((len(_PENALTIES), A.shape[1]))
        held_out = np.empty((len(_PENALTIES), len(Z)))
        for k, penalty in enumerate(variance * _PENALTIES):
            ridges = np.append(np.full(axes.shape[1], penalty), _INTERCEPT_PENALTY)
            coef[k], held_out[k] = _solve(A, y, weights, ridges, coef[max(k - 1, 0)], groups)
        losses = (np.logaddexp(0, held_out) - y * held_out) @ weights
        self.shares_ = softmax(-losses * (1 if groups is None else len(np.unique(groups)) / len(y)))
        self.coef_ = axes @ coef[:, :-1].T
        self.intercept_ = coef[:, -1] - origin @ self.coef_
        return (self.shares_ @ expit(held_out))[:, None]

    def predict(self, Z: Array) -> Array:
        return expit(Z @ self.coef_ + self.intercept_) @ self.shares_[:, None]


def _solve(
    A: Array, y: Array, weights: Array, ridges: Array, coef: Array, groups: Array | None
) -> tuple[Array, Array]:
    """Minimise the weighted log loss of the logits ``A @ coef``, plus ``ridges @ coef**2 / 2``.

    Return the coefficients, and each row's logit after one Newton step without its group.
    """
    for _ in range(_MAX_STEPS):
        logits = A @ coef
        proba = expit(logits)
        root = np.sqrt(weights * np.maximum(proba * (1 - proba), 1e-10))[:, None]
        slopes = weights * (proba - y)
        gradient = A.T @ slopes + ridges * coef
        weighted = root * A
        factor = np.linalg.cholesky(weighted.T @ weighted + np.diag(ridges))
        step = cho_solve((factor, True), gradient, check_finite=False)
        coef = coef - step / max(1, np.abs(A @ step).max() / _MAX_MOVE)
        if step @ gradient < _TOLERANCE:
            break
    factors = solve_triangular(factor, weighted.T, lower=True, check_finite=False).T
    residuals = slopes[:, None] / root
    gains = np.ones((1, len(coef)))
    left_out = solve_by_group(factors, gains, residuals[None], groups, from_identity=True)[0]
    return coef, logits + ((left_out - residuals) / root)[:, 0]
