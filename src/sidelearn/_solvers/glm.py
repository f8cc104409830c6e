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
_MIN_CURVATURE = 1e-10  # of a row's loss, since we divide by its root


def principal_axes(centered: Array) -> Array:
    """Return the leading principal axes of some rows, as columns."""
    stride = 1 + len(centered) // _MAX_COMPONENT_ROWS
    _, _, axes = np.linalg.svd(centered[::stride], full_matrices=False)
    return axes[:_MAX_COMPONENTS].T


def glm_path(
    Z: Array,
    derivatives: Derivatives,
    weights: Array,
    penalties: Array,
    groups: Array | None,
) -> tuple[Array, Array, Array]:
    """Minimise the weighted losses plus ``penalty * v * |coef|^2 / 2``, v being Z's variance.

    The penalties should fall. Return the (columns, penalties) coefficients, the intercepts, and by
    penalty each row's score by the fit without its group.
    """
    origin = np.average(Z, axis=0, weights=weights)
    centered = Z - origin
    axes = principal_axes(centered)
    A = np.column_stack([centered @ axes, np.ones(len(Z))])
    scaled_penalties = penalties / kernels.reference_gamma(Z, weights)

    coef = np.zeros(A.shape[1])
    path = np.empty((len(penalties), A.shape[1]))
    held_out = np.empty((len(penalties), len(Z)))
    for k, penalty in enumerate(scaled_penalties):
        ridges = np.full(A.shape[1], penalty)
        ridges[-1] = _INTERCEPT_PENALTY
        coef, held_out[k] = _solve(A, derivatives, weights, ridges, coef, groups)
        path[k] = coef

    slopes = axes @ path[:, :-1].T
    intercepts = path[:, -1] - origin @ slopes
    return slopes, intercepts, held_out


def _solve(
    A: Array,
    derivatives: Derivatives,
    weights: Array,
    ridges: Array,
    coef: Array,
    groups: Array | None,
) -> tuple[Array, Array]:
    """Improve ``coef``. Return it, and each row's score after one Newton step without its group."""
    for _ in range(_MAX_STEPS):
        scores = A @ coef
        first, second = derivatives(scores)
        slopes = weights * first
        gradient = A.T @ slopes + ridges * coef

        curvatures = weights * np.maximum(second, _MIN_CURVATURE)
        root = np.sqrt(curvatures)[:, None]
        weighted = root * A
        hessian = weighted.T @ weighted + np.diag(ridges)

        factor = np.linalg.cholesky(hessian)
        step = cho_solve((factor, True), gradient, check_finite=False)
        largest_move = np.abs(A @ step).max()
        coef = coef - step / max(1, largest_move / _MAX_MOVE)
        if step @ gradient < _TOLERANCE:
            break

    return coef, step_without_rows(scores, slopes, root, weighted, factor, groups)


def step_without_rows(
    scores: Array,
    slopes: Array,
    root: Array,
    weighted: Array,
    factor: Array,
    groups: Array | None,
) -> Array:
    """Return each row's score after one Newton step of the fit without its group.

    ``slopes`` are the first derivatives of the rows' weighted losses, and the column ``root`` holds
    the roots of the second. ``weighted`` is that times the features, and ``factor`` is the Cholesky
    factor of the penalised Hessian.
    """
    whitened = solve_triangular(factor, weighted.T, lower=True, check_finite=False).T
    residuals = slopes[:, None] / root
    left_out = ridge.leave_out(whitened, residuals, groups)

    changes = (left_out - residuals) / root
    return scores + changes[:, 0]
