"""Newton's method for generalised linear models.

`glm_path` fits ridge-penalised ones, with the approximate leave-one-out predictions of Rahnama Rad
and Maleki, "A Scalable Estimate of the Out-of-Sample Prediction Error via Approximate Leave-One-Out
Cross-Validation".
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from sidelearn._solvers import kernels, ridge
from sidelearn._typing import Array

# From the rows' linear scores to the first and second derivatives of their losses.
Derivatives: TypeAlias = Callable[[Array], tuple[Array, Array]]

_INTERCEPT_PENALTY = 1e-3  # keeps it finite where one class has all the weight
_MAX_COMPONENTS = 300  # principal ones, since a Newton step is cubic in their number
_MAX_COMPONENT_ROWS = 2000  # find them well enough
_MAX_STEPS = 20  # each penalty starts from the solution of the last, and needs a few
_TOLERANCE = 1e-6  # on the fall in the loss that a Newton step promises
_MAX_MOVE = 5.0  # of any row's score in one step, so that Newton's method cannot overshoot


def principal_axes(centered: Array, count: int = _MAX_COMPONENTS) -> Array:
    """Return the leading principal axes of some rows, as columns."""
    sample = centered[:: 1 + len(centered) // _MAX_COMPONENT_ROWS]
    return np.linalg.svd(sample, full_matrices=False).Vh[:count].T


def glm_path(
    Z: Array, derivatives: Derivatives, weights: Array, penalties: Array, groups: Array | None
) -> tuple[Array, Array, Array]:
    """Minimise the weighted losses plus ``penalty * v * |coef|^2 / 2``, v being Z's variance.

    The penalties should fall. Return the (columns, penalties) coefficients, the intercepts, and by
    penalty each row's score by the fit without its group.
    """
    origin = np.average(Z, axis=0, weights=weights)
    axes = principal_axes(Z - origin)
    A = np.column_stack([(Z - origin) @ axes, np.ones(len(Z))])
    coef = np.zeros((len(penalties), A.shape[1]))
    held_out = np.empty((len(penalties), len(Z)))
    for k, penalty in enumerate(penalties / kernels.reference_gamma(Z, weights)):
        ridges = np.append(np.full(axes.shape[1], penalty), _INTERCEPT_PENALTY)
        coef[k], held_out[k] = _solve(A, derivatives, weights, ridges, coef[max(k - 1, 0)], groups)
    slopes = axes @ coef[:, :-1].T
    return slopes, coef[:, -1] - origin @ slopes, held_out


def _solve(
    A: Array, loss: Derivatives, weights: Array, ridges: Array, coef: Array, groups: Array | None
) -> tuple[Array, Array]:
    """Return the coefficients, and each row's score after one Newton step without its group."""
    for _ in range(_MAX_STEPS):
        scores = A @ coef
        first, second = loss(scores)
        root = np.sqrt(weights * np.maximum(second, 1e-10))[:, None]
        slopes = weights * first
        gradient = A.T @ slopes + ridges * coef
        weighted = root * A
        factor = np.linalg.cholesky(weighted.T @ weighted + np.diag(ridges))
        step = cho_solve((factor, True), gradient, check_finite=False)
        coef = coef - step / max(1, np.abs(A @ step).max() / _MAX_MOVE)
        if step @ gradient < _TOLERANCE:
            break
    return coef, step_without_rows(scores, slopes, root, weighted, factor, groups)


def step_without_rows(
    scores: Array, slopes: Array, root: Array, weighted: Array, factor: Array, groups: Array | None
) -> Array:
    """Return each row's score after one Newton step of the fit without its group.

    ``slopes`` are the first derivatives of the rows' weighted losses, and the column ``root`` holds
    the roots of the second. ``weighted`` is that times the features, and ``factor`` is the Cholesky
    factor of the penalised Hessian.
    """
    factors = solve_triangular(factor, weighted.T, lower=True, check_finite=False).T
    residuals = slopes[:, None] / root
    left_out = ridge.leave_out(factors, residuals, groups)
    return scores + ((left_out - residuals) / root)[:, 0]
